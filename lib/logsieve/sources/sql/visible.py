"""Shows a log's columns to the user's SQL: under their names, with the values that the scan sees.

A marker of --missing is null there. A float32 is its decimal, where Spark would widen it and find
0.7 to be below 0.7. No Python takes part, so Spark still prunes partitions by a filter.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import pyarrow as pa
from pyspark.sql import Column as Expression
from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql.types import DataType, FloatType

from logsieve.columns.spec import Column, backticked
from logsieve.columns.spelling import ENDS_IN_OFFSET, IDENTITY, is_marker, marked_amounts
from logsieve.sources.lineage import mentions
from logsieve.sources.log import Log
from logsieve.sources.sql.column import is_marked, with_decimals
from logsieve.sources.typed import leaves


def visible(
    log: Log, sql: str | None = None, shows_all: bool = False
) -> tuple[DataFrame, list[Expression]]:
    """Return a frame of the log's rows, and the expressions of the columns that it holds.

    Only the columns that `sql` may read are worked on, since a log can be wide. The others are left
    out, unless it `shows_all`.
    """
    added = {name: slot for name, slot in log.added.items() if slot not in log.stage_types}
    shown = log.view(None if shows_all else sql)
    shown += [F.col(slot).alias(name) for name, slot in added.items()]
    changed = {
        column.name: column
        for column in log.columns
        if column.shape == "single"
        and column.slot not in log.stage_types
        and (column.is_float32 or column.name in log.markers)
        and (sql is None or mentions(sql, column.name))
    }
    if not changed:
        return log.frame, shown

    types, narrow = log.types, []
    for at, field in enumerate(log.frame.select(*shown).schema.fields):
        for column, path, seen_type in _columns_in(field.name, field.dataType, changed):
            value = shown[at]
            for step in path:
                value = value.getField(step)
            sql_type = types[column.slot].simpleString()
            marked = _is_marked(log, column, sql_type, value)
            is_narrow = column.is_float32 and isinstance(seen_type, FloatType)
            if is_narrow and not log.reads_as_stored:
                narrow.append(column.slot)
                value = F.col(f"{column.slot}_decimal")
            elif is_narrow and not path and field.name not in log.added:
                value = value.cast("string").cast("double")
            if marked is not None:
                value = F.when(~marked, value)
            if path:
                value = shown[at].withField(".".join(map(backticked, path)), value)
            shown[at] = value.alias(field.name)
    return with_decimals(log.frame, [*dict.fromkeys(narrow)]), shown


def _columns_in(
    name: str, of: DataType, columns: dict[str, Column]
) -> Iterator[tuple[Column, tuple[str, ...], DataType]]:
    """Yield those of the columns that are this one or its fields, each with its path and type."""
    for path, own in leaves((), of):
        if column := columns.get(".".join([name, *path])):
            yield column, path, own


def _is_marked(log: Log, column: Column, sql_type: str, seen: Expression) -> Expression | None:
    """Return whether a row holds a marker of --missing, or None if no row can."""
    if log.reads_as_stored or column.name not in log.markers:
        return None
    column = replace(column, missing=log.markers[column.name])
    folders = log.partitions.get(column.name)
    if folders and not is_marker(pa.array(folders, pa.string()), column).any():
        return None
    sql = is_marked(column, sql_type)
    if not sql:
        return None
    if not column.from_text or not (amounts := marked_amounts(column)):
        return F.expr(sql)
    # As in `spelling.is_marker`, another spelling of the marker's value counts too.
    if column.type == "time":
        value = _seconds(seen)
    elif column.type == "boolean":
        value = seen.cast("double")
    else:
        plain = f"try_cast(translate({column.slot}, '{column.decimal}', '.') as double)"
        is_text = log.frame.select(seen).dtypes[0][1] == "string"
        value = F.expr(plain) if is_text else seen.cast("double")
        if column.type != "float":
            value = F.when(~F.col(column.slot).cast("string").rlike(IDENTITY), value)
    return F.expr(sql) | F.coalesce(value.isin(*map(float, amounts)), F.lit(False))


def _seconds(iso: Expression) -> Expression:
    """Read ISO 8601 text as the scan does: in UTC, unless it names a zone."""
    zone = F.when(iso.rlike(f"(?i)z$|{ENDS_IN_OFFSET}"), "").when(iso.contains(":"), "Z")
    return F.try_to_timestamp(F.concat(iso, zone.otherwise(" 00:00:00Z"))).cast("double")
