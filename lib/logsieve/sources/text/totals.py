"""The row of totals with which a spreadsheet or a report ends a delimited file."""

import os
import re
from collections.abc import Mapping
from dataclasses import replace

from pyspark.sql import SparkSession

from logsieve.errors import listing
from logsieve.sources.files import Files
from logsieve.sources.text.dialect import Dialect, Row, split
from logsieve.sources.text.first_lines import last_lines

_TOTAL = re.compile(
    r"(?i)((grand )?totals?|sum|summe|gesamt|totale|totaal|合计|总计|合計|итого) ?:?"
)


def find_totals(
    spark: SparkSession, files: Files, dialect: Dialect, encoding: str
) -> dict[str, Row]:
    """Return each file's last row, if it starts with a word such as Total that is no level."""
    found = {}
    for path, lines in last_lines(spark, files, encoding):
        filled = [line for line in lines if re.search(r"\w", line)]
        for last in split(filled[-1:], dialect.sep, dialect.quoting):
            at, word = next((at, cell) for at, cell in enumerate(last) if cell)
            if not _TOTAL.fullmatch(word) or last == dialect.header:
                continue
            above = split(filled[:-1], dialect.sep, dialect.quoting)
            others = [*above, *(row for row in dialect.rows if row != last)]
            if not any(row[at : at + 1] == [word] and row != dialect.header for row in others):
                found[path] = last
    return found


def without_totals(dialect: Dialect, totals: Mapping[str, Row]) -> Dialect:
    own = list(totals.values())
    rows = [row for row in dialect.rows if row not in own]
    return replace(dialect, titles=[*dialect.titles, *own], rows=rows)


def left_out_note(totals: Mapping[str, Row]) -> str:
    word = next(filter(None, next(iter(totals.values()))))
    names = listing(map(os.path.basename, totals), 3)
    return f"The last row of {names} starts with {word!r}, and was left out as a row of totals."
