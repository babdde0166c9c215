"""Finds a delimited file's separator and header from its first lines."""

from __future__ import annotations

import csv
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from logsieve import limits
from logsieve.errors import InputError, counted, shortened

# In order of preference, where several fit equally well.
_SEPARATORS = ("\t", "\x01", ";", "|", ",", " ")
_MOST_TITLE_ROWS = 30

Row = list[str]


@dataclass(frozen=True)
class Dialect:
    sep: str
    multiline: bool
    names: list[str]
    # As they stand in the file: the rows above the header, the header, and the first rows of data.
    titles: list[Row]
    header: Row | None
    rows: list[Row]


def find_dialect(head: Sequence[str], sep: str | None, has_header: bool, label: str) -> Dialect:
    """`label` is a name that the header should hold."""
    if sep is None:
        sep = max(_SEPARATORS, key=lambda one: _fit(_split(head[:200], one), label))
    rows = _split(head, sep)
    if not rows:
        raise InputError("The input is empty: it has no rows.")
    multiline = any("\n" in cell for row in rows[:-1] for cell in row)
    titles, header = [], None
    if has_header:
        start = _header_row(rows, label)
        titles, header, rows = rows[:start], rows[start], rows[start + 1 :]
    width = len(header) if header else _usual_width(rows)
    if width > limits.TEXT_COLUMNS:
        raise InputError(f"The input has {width:,} columns; the limit is {limits.TEXT_COLUMNS:,}.")
    # The last row may be cut short inside a quoted line break.
    for row in rows[:-1] or rows:
        if len(row) != width:
            raise _mismatch(row, sep, width, has_header)
    rows = [row for row in rows if len(row) == width and row != header]
    return Dialect(sep, multiline, _unique_names(header or [""] * width), titles, header, rows)


def _split(lines: Sequence[str], sep: str) -> list[Row]:
    reader = csv.reader((line + "\n" for line in lines), delimiter=sep, skipinitialspace=sep != " ")
    rows: list[Row] = []
    # A field may pass the csv module's size limit. The rows before it are sample enough.
    with suppress(csv.Error):
        rows.extend([cell.strip() for cell in row] for row in reader)
    return [row for row in rows if any(row)]


def _usual_width(rows: Sequence[Row]) -> int:
    return Counter(map(len, reversed(rows))).most_common(1)[0][0] if rows else 0


def _fit(rows: Sequence[Row], label: str) -> tuple[bool, bool, float]:
    width = _usual_width(rows)
    if width < 2:
        return False, False, 0
    named = any(len(row) > 1 and _holds(row, label) for row in rows[:_MOST_TITLE_ROWS])
    return True, named, sum(len(row) == width for row in rows) / len(rows)


def _holds(row: Row, label: str) -> bool:
    return label.casefold() in map(str.casefold, row)


def _header_row(rows: Sequence[Row], label: str) -> int:
    """The first well-filled row, or the one of the usual width that names the label."""
    width, top = _usual_width(rows), list(enumerate(rows[:_MOST_TITLE_ROWS]))
    filled = [(index, row) for index, row in top if sum(map(bool, row)) > width / 2]
    named = [(index, row) for index, row in filled if _holds(row, label)]
    fitting = [(index, row) for index, row in named if len(row) == width]
    # Under a header that lacks a name, a row of data may hold the label's name as a value.
    return (named[:1] if named and named[0][0] == 0 else fitting or named or filled or top)[0][0]


def _mismatch(row: Row, sep: str, width: int, has_header: bool) -> InputError:
    expected = f"the header has {counted(width, 'name')}" if has_header else f"most have {width}"
    way_out = f"Check the separator (read as {sep!r}; see --sep) and the quotes."
    if has_header and len(row) == width + 1:
        way_out = "If the rows start with a row number, add a name for it to the header."
    return InputError(
        f"Rows do not match the {'header' if has_header else 'other rows'}: {expected}, but this "
        f"row has {counted(len(row), 'field')}: {shortened(sep.join(row), 80)!r}. {way_out}"
    )


def _unique_names(header: Row) -> list[str]:
    """An empty name becomes _c0, _c1, ..., and a repeated one gets that as its suffix."""
    repeats = Counter(header)
    return [
        name if name and repeats[name] == 1 else f"{name}_c{position}"
        for position, name in enumerate(header)
    ]
