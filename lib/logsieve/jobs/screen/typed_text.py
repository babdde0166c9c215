"""Notices numbers and dates that a typed input, such as Parquet, holds as strings."""

from __future__ import annotations

import re
import shlex
from collections.abc import Mapping, Sequence

from logsieve.columns.spec import Column, backticked
from logsieve.errors import listing
from logsieve.measures.inferred_type import are_few
from logsieve.sources.header import Header
from logsieve.sources.log import Log

# What the strings hold, the SQL type that reads them, and their pattern. Leading zeros, and more
# digits than a double keeps, mark a code and not a number.
_FORMS = (
    ("numbers", "double", r"[+-]?((0|[1-9][0-9]{0,14})(\.[0-9]*)?|\.[0-9]+)([eE][+-]?[0-9]{1,3})?"),
    ("dates", "timestamp", r"\d{4}-\d\d-\d\d([ T]\d\d:\d\d(:\d\d(\.\d+)?)?(Z|[+-]\d\d:\d\d)?)?"),
)
# Two values carry the same information whether they are levels or numbers.
_LEAST_VALUES = 3
# SQL reads these as values even where a column has that name.
_LITERALS = ("null", "true", "false")


def string_columns(log: Log, categorical: Sequence[str]) -> dict[str, str]:
    """Return the SQL name of each column or map of strings whose type the user has not chosen."""
    names = {}
    for column in log.columns:
        is_string = column.type == "text" and column.shape != "list" and not column.from_text
        if is_string and column.name not in categorical and column.name not in log.derived:
            names[column.name] = sql_name(log, column)
    return names


def sql_name(log: Header, column: Column) -> str:
    """The dots in the name of a struct's field are syntax, and in any other name text."""
    is_top_level = column.name in log.added or re.fullmatch(r"_logsieve_\d+", column.slot)
    return ".".join(map(quoted, [column.name] if is_top_level else column.name.split(".")))


def sql_name_of(name: str, columns: Mapping[str, str]) -> str | None:
    """Return the SQL for a feature that is one of `columns`, or a dimension such as tags[size]."""
    if name in columns:
        return columns[name]
    column, _, key = name.partition("[")
    if column not in columns or not key:
        return None
    escaped = re.sub(r'["\\]', r"\\\g<0>", key[:-1])
    return f'{columns[column]}["{escaped}"]'


def note_on_strings(name: str, sql_name: str, levels: Sequence[str]) -> str | None:
    """Return advice if a column's commonest levels are numbers or dates, but for a few strays."""
    for noun, sql_type, pattern in _FORMS:
        matching = [level for level in levels if re.fullmatch(pattern, level.strip())]
        strays = len(levels) - len(matching)
        if len(matching) >= _LEAST_VALUES and are_few(strays, len(levels)):
            new_name = re.sub(r"\W+", "_", f"{name} {sql_type}")
            derive = shlex.quote(f"{new_name}=try_cast({sql_name} as {sql_type})")
            return (
                f"holds {noun} as text ({listing(matching, 3)}), so it is read as a category. To "
                f"read them as {noun}, add --derive {derive}, or confirm with --categorical."
            )
    return None


def quoted(name: str) -> str:
    is_plain = re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII) and name.lower() not in _LITERALS
    return name if is_plain else backticked(name)
