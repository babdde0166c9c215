"""Finds a delimited file's separator, quoting and header from its first lines."""

import csv
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal

from logsieve import limits
from logsieve.errors import InputError, counted, shortened

# In order of preference, where several fit equally well.
_SEPARATORS = ("\t", "\x01", ";", "|", ",", " ")
MOST_TITLE_ROWS = 30
# Stands for the separator of a table whose columns are lined up by any run of spaces and tabs.
ALIGNED = "  "
# Patterns for both Python and Java: one field of such a table, and what precedes its first field.
# NIST's files open with a long description, and start their header with "Data:".
ALIGNED_FIELD = r'"[^"]*"|[^ \t\r]+'
ALIGNED_PREFIX = "^Data:[ \t]"
MOST_DESCRIPTION_ROWS = 100
# Longer fields are cut, since the csv module's own limit can only be raised for the whole process.
_LONG_RUN = 20_000

Row = list[str]
# Spreadsheets double a quote inside a value, Spark puts a backslash before it, and Hive's quotes
# are plain text. Redshift and MySQL quote nothing, and put a backslash before a separator.
Quoting = Literal["doubled", "backslash", "none", "escaped"]
ESCAPED_LINE_BREAK = (
    "The line ends in a backslash, which escapes a line break inside a value. That cannot be read: "
    "unload the table as CSV or Parquet."
)


@dataclass(frozen=True)
class Dialect:
    sep: str
    quoting: Quoting
    multiline: bool
    # If every row ends in a separator, `width` counts that empty last field and `names` does not.
    names: list[str]
    width: int
    # As they stand in the file: the rows above the header, the header, and the first rows of data.
    # A row of totals counts as a title.
    titles: list[Row]
    header: Row | None
    rows: list[Row]


def find_dialect(head: Sequence[str], sep: str | None, has_header: bool, label: str) -> Dialect:
    """Work out the dialect from the first lines. The header is expected to name `label`."""
    sep = sep or find_separator(head, label)
    _refuse_too_wide(max(map(len, split(head[:1], sep, "doubled")), default=0))
    quoting = "none" if sep == ALIGNED else _find_quoting(head, sep)
    rows = split(head, sep, quoting)
    if not rows:
        raise InputError("The input is empty: it has no rows.")
    # The last row may be cut short inside a quoted line break.
    whole = (
        rows
        if sep == ALIGNED or _is_well_quoted(head, sep, quoting, may_be_cut=False)
        else rows[:-1]
    )
    multiline = any("\n" in cell for row in whole for cell in row)
    titles, header = [], None
    if has_header:
        start = _aligned_header_row(head, label) if sep == ALIGNED else _header_row(rows, label)
        titles, header, rows = rows[:start], rows[start], rows[start + 1 :]
    width = len(header) if header else _usual_width(rows)
    _refuse_too_wide(width)
    for row in rows[:-1] or rows:
        if len(row) != width:
            raise _mismatch(row, rows, sep, width, has_header)
    rows = [row for row in rows if len(row) == width and row != header]
    names = _unique_names(header or [""] * width)
    is_nameless = not header[-1] if header else sep == " "
    if is_nameless and width > 1 and not any(row[-1] for row in rows):
        names.pop()
    return Dialect(sep, quoting, multiline, names, width, titles, header, rows)


def find_separator(head: Sequence[str], label: str) -> str:
    sample = head[: 200 if sum(map(len, head[:200])) < 200_000 else MOST_TITLE_ROWS + 10]
    fits = {sep: _fit(split(sample, sep, "doubled"), label) for sep in _SEPARATORS}
    best = max(fits, key=lambda sep: fits[sep])
    # A run of spaces may also hold an empty field, or lie inside a value between two tabs.
    run = {" ": r"^[ \t]|[ \t]{2}\S", "\t": r"\d  +[-+.]?\d"}.get(best, r"\S  +\S")
    if not any(re.search(run, line) for line in sample[-MOST_TITLE_ROWS:]):
        return best
    aligned = _fit(split(sample, ALIGNED, "none"), label)
    wins_ties = best in (" ", "\t") and aligned[2] > 0
    return ALIGNED if aligned > fits[best] or (wins_ties and aligned == fits[best]) else best


def split(lines: Sequence[str], sep: str, quoting: Quoting) -> list[Row]:
    """Split lines into fields, and drop the blank rows."""
    rows: list[Row] = []
    if sep == ALIGNED:
        fields = (re.findall(ALIGNED_FIELD, re.sub(ALIGNED_PREFIX, "", line)) for line in lines)
        return [[cell.strip('"').strip() for cell in row] for row in fields if row]
    # A quote that is never closed may outgrow the module's limit. The scan reports it.
    with suppress(csv.Error):
        rows.extend([cell.strip() for cell in row] for row in _read(lines, sep, quoting, False))
    return [row for row in rows if any(row)]


def _read(lines: Sequence[str], sep: str, quoting: Quoting, strict: bool) -> Iterator[Row]:
    mark = re.escape(sep)

    def prepared(line: str) -> str:
        if len(line) > _LONG_RUN:
            line = re.sub(rf'[^"{mark}]+', lambda run: run[0][:_LONG_RUN], line)
        if quoting == "backslash":
            line = re.sub(r'\\(["\\])', lambda found: '""' if found[1] == '"' else "\\", line)
        if quoting == "escaped":
            # A backslash before anything else, as in \N, is itself.
            line = re.sub(rf"""(\\[\\"'{mark}])|\\""", lambda found: found[1] or "\\\\", line)
        if strict and sep != " ":
            line = re.sub(rf'" +({mark}|$)', r'"\1', line)
        return line + "\n"

    return csv.reader(
        map(prepared, lines),
        delimiter=sep,
        skipinitialspace=sep != " ",
        quoting=csv.QUOTE_NONE if quoting in ("none", "escaped") else csv.QUOTE_MINIMAL,
        escapechar="\\" if quoting == "escaped" else None,
        strict=strict,
    )


def _is_well_quoted(lines: Sequence[str], sep: str, quoting: Quoting, may_be_cut: bool) -> bool:
    try:
        for _ in _read([line for line in lines if '"' in line], sep, quoting, strict=True):
            pass
    except csv.Error as error:
        return may_be_cut and "end of data" in str(error)
    return True


def _find_quoting(head: Sequence[str], sep: str) -> Quoting:
    if any(f"\\{sep}" in line for line in head):
        # In a path such as C:\logs\ the backslash is plain, and the rows then fit as they are.
        plain, escaped = (_evenness(split(head, sep, one)) for one in ("doubled", "escaped"))
        if escaped > plain:
            return "escaped"
    if _is_well_quoted(head, sep, "doubled", may_be_cut=False):
        return "doubled"
    is_escaped = any('\\"' in line for line in head)
    if is_escaped and _is_well_quoted(head, sep, "backslash", may_be_cut=True):
        return "backslash"
    is_regular = len({line.count(sep) for line in head}) == 1
    return "none" if is_regular and '"' not in head[0] else "doubled"


def _refuse_too_wide(width: int) -> None:
    if width > limits.TEXT_COLUMNS:
        raise InputError(
            f"The input has {width:,} columns; the limit is {limits.TEXT_COLUMNS:,} in a text "
            "file. Save it as LibSVM, or as Parquet with a list of floats."
        )


def _usual_width(rows: Sequence[Row]) -> int:
    return Counter(map(len, reversed(rows))).most_common(1)[0][0] if rows else 0


def _evenness(rows: Sequence[Row]) -> float:
    width = _usual_width(rows)
    return sum(len(row) == width for row in rows) / max(len(rows), 1)


def _fit(rows: Sequence[Row], label: str) -> tuple[bool, bool, float]:
    """Score a separator: whether it splits rows, whether it reveals the label, and how evenly."""
    width = _usual_width(rows)
    if width < 2:
        return False, False, 0
    named = any(len(row) > 1 and _holds(row, label) for row in rows[:MOST_TITLE_ROWS])
    return True, named, _evenness(rows)


def _holds(row: Row, label: str) -> bool:
    return bool(label) and label.casefold() in map(str.casefold, row)


def _header_row(rows: Sequence[Row], label: str) -> int:
    """The first well-filled row, or the one of the usual width that names the label."""
    width, top = _usual_width(rows), list(enumerate(rows[:MOST_TITLE_ROWS]))
    filled = [(index, row) for index, row in top if sum(map(bool, row)) > width / 2]
    named = [(index, row) for index, row in filled if _holds(row, label)]
    fitting = [(index, row) for index, row in named if len(row) == width]
    # Under a header that lacks a name, a row of data may hold the label's name as a value.
    return (named[:1] if named and named[0][0] == 0 else fitting or named or filled or top)[0][0]


def _aligned_header_row(head: Sequence[str], label: str) -> int:
    """Find the header below a description: it tops a table, and has the label or "Data:"."""
    lines = [line for line in head if split([line], ALIGNED, "none")]
    rows = split(lines, ALIGNED, "none")
    width = _usual_width(rows)
    for index, row in enumerate(rows[:MOST_DESCRIPTION_ROWS]):
        is_announced = _holds(row, label) or lines[index].startswith("Data:")
        is_table = all(len(below) == width for below in rows[index : index + 6])
        if is_announced and is_table:
            # Rows of the same width above it are data, in which a value equals the label's name.
            if index > 1 and all(len(above) == width for above in rows[:index]):
                break
            return index
    return _header_row(rows, label)


def _mismatch(row: Row, rows: Sequence[Row], sep: str, width: int, has_header: bool) -> InputError:
    if sep == " " and sum("" in one[:-1] for one in rows) > len(rows) / 2:
        return InputError(
            f"The columns are lined up with runs of spaces, as in {shortened(sep.join(rows[-1]))!r}"
            ". Read them with --sep spaces, and write a marker such as NA in each empty cell."
        )
    expected = f"the header has {counted(width, 'name')}" if has_header else f"most have {width}"
    way_out = f"Check the separator (read as {sep!r}; see --sep) and the quotes."
    if sep == ALIGNED:
        way_out = (
            "The columns were read as lined up with spaces. Write a marker such as NA in each "
            "empty cell, quote values that hold spaces, and put any description above a header."
        )
    if row[-1].endswith("\\"):
        way_out = ESCAPED_LINE_BREAK
    if has_header and _usual_width(rows) == len(row) == width + 1:
        way_out = "If the rows start with a row number, add a name for it to the header."
        if not any(one[-1] for one in rows):
            way_out = f"The rows end in {sep!r}, so end the header with one too."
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
