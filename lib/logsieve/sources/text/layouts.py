"""Sorts a delimited input's files by their headers, so that columns can be matched by name."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

from pyspark.sql import SparkSession

from logsieve import limits
from logsieve.errors import InputError
from logsieve.sources.files import Files
from logsieve.sources.text.dialect import (
    ALIGNED,
    MOST_DESCRIPTION_ROWS,
    MOST_TITLE_ROWS,
    Dialect,
    Row,
    find_dialect,
    find_separator,
    split,
)
from logsieve.sources.text.first_lines import each_top, first_lines, refuse_undecoded

Header = tuple[str, ...]


@dataclass(frozen=True)
class Layout:
    """The files that share a header."""

    files: Files
    dialect: Dialect


def find_layouts(
    spark: SparkSession, files: Files, main: Dialect, encoding: str, label: str
) -> list[Layout]:
    """Group the files by header. A file without a header is taken to continue `main`."""
    if not main.header or len(files.found) == 1:
        return [Layout(files, main)]
    usual = tuple(main.header)
    paths: dict[Header, list[str]] = defaultdict(list)
    titles: dict[Header, set[Header]] = defaultdict(set, {usual: set(map(tuple, main.titles))})
    most_titles = MOST_DESCRIPTION_ROWS if main.sep == ALIGNED else MOST_TITLE_ROWS
    for path, top in each_top(spark, files, encoding, most_titles + 1):
        refuse_undecoded(spark, replace(files, description=path, found=[path]), top, encoding)
        *above, header = [*map(tuple, _down_to_header(top, main.sep, main, label))] or [usual]
        if top and main.sep not in top[-1]:
            _refuse_other_separator(path, top, main, label)
        paths[header].append(path)
        titles[header].update(above)
        if len(paths) > limits.HEADERS:
            raise InputError(
                f"The files of {files.description} have more than {limits.HEADERS} different "
                "headers, which is the limit. Narrow them with a glob, or save them as Parquet."
            )

    layouts = []
    for header, found in (paths or {usual: files.found}).items():
        own, dialect = files if len(paths) < 2 else files.only(found), main
        if header != usual:
            dialect = _dialect_of(spark, own, header, main.sep, encoding)
        layouts.append(Layout(own, replace(dialect, titles=[*map(list, sorted(titles[header]))])))
    return layouts


def shared_names(layouts: Sequence[Layout]) -> list[list[str]]:
    """Return each layout's names, with one spelling for those that differ only in letter case."""
    clashing = {
        lowered
        for layout in layouts
        for lowered, times in Counter(map(str.casefold, layout.dialect.names)).items()
        if times > 1
    }
    spellings: dict[str, str] = {}
    return [
        [
            name if name.casefold() in clashing else spellings.setdefault(name.casefold(), name)
            for name in layout.dialect.names
        ]
        for layout in layouts
    ]


def _down_to_header(top: Sequence[str], sep: str, main: Dialect, label: str) -> list[Row]:
    """A file's titles and then its header, or nothing if no row resembles the main header."""
    if split(top[:1], sep, main.quoting) == [main.header]:
        return [main.header or []]
    lowered = [name.casefold() for name in main.header or []]
    known, rows = set(lowered) - {""}, split(top, sep, main.quoting)
    for index, row in enumerate(rows):
        cells = [cell.casefold() for cell in row]
        shared = known.intersection(cells)
        # A row of data may hold the label's name as a value, but not in the label's own place.
        in_place = (label.casefold(),) * 2 in zip(cells, lowered, strict=False)
        has_label = bool(label) and len(row) > 1 and in_place
        if len(shared) >= max(min(len(known), len(row)) / 2, 2) or (has_label and not index):
            return rows[: index + 1]
    # Another table may share only its key. Its header has words where the rows have numbers.
    if rows and len(rows[0]) > 1 and known.intersection(map(str.casefold, rows[0])):
        has_numbers = [any(cell[-1:].isdigit() for cell in row) for row in rows]
        if len(rows) > 1 and not has_numbers[0] and all(has_numbers[1:]):
            return rows[:1]
    return []


def _refuse_other_separator(path: str, top: Sequence[str], main: Dialect, label: str) -> None:
    sep = find_separator(top, label)
    if (
        sep != main.sep
        and (main.sep, sep) != (ALIGNED, " ")
        and _down_to_header(top, sep, main, label)
    ):
        raise InputError(
            f"The fields of {path} are separated by {sep!r}, and those of other files by "
            f"{main.sep!r}. Save them alike, since their numbers may be spelled differently too."
        )


def _dialect_of(
    spark: SparkSession, files: Files, header: Header, sep: str, encoding: str
) -> Dialect:
    head = first_lines(spark, files, encoding)
    try:
        return find_dialect(head, sep, True, max(header, key=len))
    except InputError as mistake:
        raise InputError(f"In the files with the header of {files.found[0]}: {mistake}") from None
