"""Opens whatever the user named as the input."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import pyarrow as pa
from pyspark.sql import Column as Expression
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.types import StringType, StructField, StructType

from logsieve import session
from logsieve.errors import InputError, shortened
from logsieve.locations import QUERY, TABLE, is_path, is_table
from logsieve.options.log import LogSettings
from logsieve.sources.failures import reading_mistakes
from logsieve.sources.files import Files, list_files, refuse_table_formats
from logsieve.sources.log import Log
from logsieve.sources.sql import with_sql
from logsieve.sources.text.delimited import open_delimited
from logsieve.sources.text.first_lines import first_lines, refuse_undecoded
from logsieve.sources.text.guessing import guess_columns
from logsieve.sources.text.jsonl import open_jsonl
from logsieve.sources.text.libsvm import looks_like_libsvm, open_libsvm
from logsieve.sources.text.lines import typed_value
from logsieve.sources.typed import typed_log

_FILE_FORMATS = (None, "parquet", "orc", "csv", "tsv", "json", "jsonl", "libsvm")


def start_spark(data: Any, settings: LogSettings) -> SparkSession:
    if _is_spark_frame(data):
        return data.sparkSession
    catalog = not _is_frame(data) and not is_path(_inputs(data)[0])
    return session.active_or_new(settings.master, catalog or is_table(settings.out))


def open_log(spark: SparkSession, data: Any, settings: LogSettings) -> Log:
    """`data` is a Spark or pandas DataFrame, an INPUT string, a path, or a list of paths."""
    description = "DataFrame" if _is_frame(data) else shortened(" ".join(_inputs(data)), 2_000)
    with reading_mistakes(shortened(description)):
        log = replace(_open(spark, data, description, settings), description=description)
    return _with_missing(with_sql(log, settings.derive, settings.where), settings.missing)


def _open(spark: SparkSession, data: Any, description: str, settings: LogSettings) -> Log:
    if _is_frame(data):
        return typed_log(data if _is_spark_frame(data) else _lift(spark, data))
    inputs = _inputs(data)
    if is_table(inputs[0]):
        return typed_log(spark.table(inputs[0].removeprefix(TABLE).strip()))
    if inputs[0].startswith(QUERY):
        query = inputs[0].removeprefix(QUERY).strip().rstrip(";")
        # As a subquery, it cannot be a command that changes a table.
        return typed_log(spark.sql(f"SELECT * FROM ({query}\n)"))
    if settings.format not in _FILE_FORMATS:
        return typed_log(spark.read.format(settings.format or "").load(inputs))

    refuse_table_formats(spark, inputs)
    files = list_files(spark, inputs, shortened(description))
    kind = settings.format or files.format_by_name()
    head = (
        [] if kind in ("parquet", "orc", "avro") else first_lines(spark, files, settings.encoding)
    )
    kind = kind or _format_by_content(head)
    if kind in ("parquet", "orc", "avro"):
        return _open_typed_files(spark, files, kind, settings)
    refuse_undecoded(head, files, settings.encoding)
    openers = {"libsvm": open_libsvm, "json": open_jsonl, "jsonl": open_jsonl}
    return openers.get(kind, open_delimited)(spark, files, head, settings)


def _format_by_content(head: Sequence[str]) -> str:
    """Tell the format from a file's first lines, for names such as Hive's 000000_0."""
    is_binary = any("\ufffd" in line or "\0" in line for line in head)
    for magic, kind in (("PAR1", "parquet"), ("ORC", "orc")):
        if is_binary and head[0].startswith(magic):
            return kind
    if looks_like_libsvm(head):
        return "libsvm"
    return "json" if head[0].lstrip().startswith("{") else "csv"


def _open_typed_files(spark: SparkSession, files: Files, kind: str, settings: LogSettings) -> Log:
    # Without mergeSchema, a column that one file lacks may vanish.
    frame = spark.read.format(kind).option("mergeSchema", True).load(files.paths)
    if files.partitions:
        stored = [field for field in frame.schema.fields if field.name not in files.partitions]
        as_text = [StructField(name, StringType()) for name in files.partitions]
        frame = spark.read.format(kind).schema(StructType(stored + as_text)).load(files.paths)
    log = typed_log(frame)
    in_path = [column for column in log.columns if column.name in files.partitions]
    samples = {column.slot: files.partitions[column.name] for column in in_path}
    guessed = {guess.column.slot: guess for guess in guess_columns(in_path, samples, settings)}

    def view() -> list[Expression]:
        typed = [typed_value(guess).alias(guess.column.name) for guess in guessed.values()]
        return log.view()[: len(frame.columns) - len(typed)] + typed

    return replace(
        log,
        columns=[guessed[c.slot].column if c.slot in guessed else c for c in log.columns],
        stored=(log.frame, files.found) if kind == "parquet" else None,
        view=view,
    )


def _lift(spark: SparkSession, table: Any) -> DataFrame:
    """A pandas DataFrame. Its NaN and NA are nulls, whatever the column's type."""
    return session.frame_of(spark, pa.Table.from_pandas(table, preserve_index=False))


def _with_missing(log: Log, markers: Sequence[str]) -> Log:
    added: dict[str, list[str]] = {column.name: [] for column in log.columns}
    for marker in markers:
        name, equals, value = marker.partition("=")
        for target in [log.find(name, "--missing").name] if name and equals else added:
            added[target].append(value if equals else marker)
    columns = [replace(c, missing=(*c.missing, *added[c.name])) for c in log.columns]
    return replace(log, columns=columns)


def _is_spark_frame(data: Any) -> bool:
    """In Spark 3.5, Connect's DataFrame shares no base class with the classic one."""
    return hasattr(type(data), "sparkSession")


def _is_frame(data: Any) -> bool:
    return hasattr(type(data), "columns")


def _inputs(data: Any) -> list[str]:
    items = data if isinstance(data, list | tuple) else [data]
    if not items or not all(isinstance(item, str | os.PathLike) and item for item in items):
        raise InputError("The input must be a DataFrame, a path, `table:NAME` or `sql:SELECT ...`.")
    inputs = list(dict.fromkeys(map(os.fspath, items)))
    if len(inputs) > 1 and not all(map(is_path, inputs)):
        raise InputError("A table or a query must be the only input. Combine several with sql:.")
    return inputs
