"""Names and values from a log, made safe to print."""

import re

from rich import box
from rich.table import Table
from rich.text import Text

# Control characters could drive the terminal, and direction marks could reorder a line.
_UNSAFE = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")


def printable(text: str) -> str:
    return _UNSAFE.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def plain(text: str, style: str = "") -> Text:
    """Rich reads no markup in a `Text`."""
    return Text(printable(text), style=style)


def open_table() -> Table:
    return Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0))


def more(hidden: int, table: str) -> list[Text]:
    return [Text(f"… and {hidden:,} more in the table `{table}`", "dim")] * (hidden > 0)


def number(value: float | None, pattern: str) -> str:
    return "–" if value is None else format(value, pattern)
