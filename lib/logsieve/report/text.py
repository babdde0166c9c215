"""Names and values from a log, made safe to print."""

import re

from rich.text import Text

# Control characters could drive the terminal, and direction marks could reorder a line.
_UNSAFE = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")


def printable(text: str) -> str:
    return _UNSAFE.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def plain(text: str, style: str = "") -> Text:
    """Rich reads no markup in a `Text`."""
    return Text(printable(text), style=style)


def number(value: float | None, pattern: str) -> str:
    return "–" if value is None else format(value, pattern)
