"""The one error that users are meant to see, and the phrases its messages share."""

import re
from collections.abc import Iterable
from difflib import get_close_matches

from logsieve.redaction import redacted

# Control characters could drive the terminal, and direction marks could reorder a line.
_UNSAFE = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")
INPUT_CHANGED = (
    "The input changed between two scans. Wait until it is written, or cache a DataFrame that is "
    "drawn at random."
)


class _Redacted(Exception):
    def __init__(self, *args: object) -> None:
        super().__init__(*redacted(args))


class InputError(_Redacted, ValueError):
    """A mistake in the input or the settings. The message names the cause and the way out."""


class EmptyInput(InputError):
    """A scan found no rows."""


class WriteError(_Redacted, OSError):
    """Writing failed through no mistake of the user's. The command exits with status 1."""


def printable(text: str) -> str:
    return _UNSAFE.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def suggestion(name: str, known: Iterable[str]) -> str:
    """Return " Did you mean 'x'?" for the known name nearest to `name`, or nothing."""
    by_lowered = {candidate.casefold(): candidate for candidate in known}
    nearest = get_close_matches(name.casefold(), by_lowered, n=1)
    return f" Did you mean {by_lowered[nearest[0]]!r}?" if nearest else ""


def listing(names: Iterable[object], most: int = 8) -> str:
    """Quote a few names, and say how many more there are."""
    quoted = [repr(shortened(str(name), 60)) for name in names]
    rest = f" and {len(quoted) - most:,} more" if len(quoted) > most else ""
    return ", ".join(quoted[:most]) + rest


def shortened(text: str, most: int = 120) -> str:
    """Cut a text for a message. It is redacted first, as half an address would not be known."""
    text = redacted(text)
    return text if len(text) <= most else text[: most - 1] + "…"


def counted(number: float, noun: str) -> str:
    """Return "1 row" or "1,200 rows"."""
    return f"{number:,.0f} {noun}{'' if number == 1 else 's'}"


def percent(share: float) -> str:
    """Format a share as a percentage, never with an exponent or rounded to 0% or 100%."""
    if share < 0:
        return f"-{percent(-share)}" if share <= -0.00001 else "0%"
    if 0 < share < 0.00001:
        return "<0.001%"
    if 0.9995 <= share < 1 - 1e-12:
        return ">99.9%"
    if share >= 1:
        return f"{share * 100:,.0f}%"
    return f"{share * 100:.3g}%" if share >= 0.01 else f"{share * 100:.2g}%"
