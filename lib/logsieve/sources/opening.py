"""Opens whatever the user named as the input."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from pyspark.sql import Column as Expression
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from logsieve import session
from logsieve.errors import InputError, listing, shortened
from logsieve.locations import QUERY, TABLE, is_path, is_table
from logsieve.options.log import LogSettings
from logsieve.sources.failures import reading_mistakes
from logsieve.sources.files import Files, list_files
from logsieve.sources.log import Log
from logsieve.sources.memory_input import from_memory
from logsieve.sources.parquet import read_parquet
from logsieve.sources.plan.tables import pinned
from logsieve.sources.text.delimited import open_delimited
from logsieve.sources.text.first_lines import (
    first_lines,
    has_replacement,
    is_binary,
    refuse_undecoded,
)
from logsieve.sources.text.guessing import Guess, guess_columns
from logsieve.sources.text.jsonl import open_jsonl
from logsieve.sources.text.libsvm import looks_like_libsvm, open_libsvm
from logsieve.sources.text.lines import typed_value
from logsieve.sources.typed import typed_log

_FILE_FORMATS = (None, "parquet", "orc", "csv", "tsv", "json", "jsonl", "libsvm")
_TYPED_FORMATS = ("parquet", "orc", "avro")


def start_spark(data: Any, settings: LogSettings) -> SparkSession:
    if _is_spark_frame(data):
        return data.sparkSession
    inputs = [data, *(join.input for join in settings.join)]
    catalog = any(not _is_frame(one) and not is_path(_inputs(one)[0]) for one in inputs)
    return session.active_or_new(settings.master, catalog or is_table(settings.out))


def open_input(spark: SparkSession, data: Any, settings: LogSettings, as_text: str = "") -> Log:
    """Open the input as it is stored. SQL sees the partition column `as_text` as it is spelled."""
    description = "DataFrame" if _is_frame(data) else shortened(" ".join(_inputs(data)), 2_000)
    with reading_mistakes(shortened(description)):
        return replace(_open(spark, data, description, settings, as_text), description=description)


def _open(
    spark: SparkSession, data: Any, description: str, settings: LogSettings, as_text: str
) -> Log:
    if _is_frame(data):
        return _open_frame(data if _is_spark_frame(data) else from_memory(spark, data))
    inputs = _inputs(data)
    if is_table(inputs[0]):
        return _open_frame(spark.table(inputs[0].removeprefix(TABLE).strip()))
    if inputs[0].startswith(QUERY):
        query = inputs[0].removeprefix(QUERY).strip().rstrip(";")
        # As a subquery, it cannot be a command that changes a table.
        return _open_frame(spark.sql(f"SELECT * FROM ({query}\n)"))
    if settings.format not in _FILE_FORMATS:
        return _open_frame(spark.read.format(settings.format or "").load(inputs))

    files = list_files(spark, inputs, shortened(description))
    # With no values to guess its type from, a partition column stays text.
    hints = {n: [] if n.lower() == as_text.lower() else v for n, v in files.partitions.items()}
    log = _open_files(spark, replace(files, partitions=hints), settings)
    _refuse_other_tables(log, settings.label_spellings)
    return replace(log, partitions=files.partitions, cautions=[*files.cautions(), *log.cautions])


def _refuse_other_tables(log: Log, labels: Sequence[str]) -> None:
    """Files without the label are unlabelled rows, unless their columns make them another table."""
    names = [name for given in labels for name in log.matching(given)]
    lacking = {name: frozenset(absence.lacking) for name, absence in log.absences.items()}
    for label in filter(lacking.__contains__, names):
        bare, total = lacking[label], log.absences[label].total
        others = [name for name in lacking if name not in names]
        apart = [name for name in others if len(lacking[name] | bare) == total]
        # The newest rows may have a new column, and no label yet. They have all the rest.
        if apart and any(lacking[name] & bare for name in others if name not in apart):
            example = os.path.basename(min(bare - lacking[apart[0]]))
            raise InputError(
                f"The inputs seem to be different tables: {example} has {listing(apart, 3)}, and "
                f"no file has that beside {label!r}. Inputs are stacked, not joined. Give only the "
                f"files with {label!r}, and add another table with --join 'INPUT on KEY'."
            )


def _open_frame(frame: DataFrame) -> Log:
    frame, version = pinned(frame)
    return replace(typed_log(frame), version=version)


def _open_files(spark: SparkSession, files: Files, settings: LogSettings) -> Log:
    kind = settings.format or files.format_by_name()
    head = [] if kind in _TYPED_FORMATS else first_lines(spark, files, settings.encoding)
    kind = kind or _format_by_content(head)
    if kind in _TYPED_FORMATS:
        return _open_typed_files(spark, files, kind, settings)
    refuse_undecoded(spark, files, head, settings.encoding)
    openers = {"libsvm": open_libsvm, "json": open_jsonl, "jsonl": open_jsonl}
    log = openers.get(kind, open_delimited)(spark, files, head, settings)
    if has_replacement(head):  # The files hold that character, so the scan must not refuse it.
        log = replace(log, columns=[replace(column, verified=True) for column in log.columns])
    return log


def _format_by_content(head: Sequence[str]) -> str:
    """Tell the format from a file's first lines, for names such as Hive's 000000_0."""
    for magic, kind in (("PAR1", "parquet"), ("ORC", "orc")):
        if head[0].startswith(magic) and is_binary(head):
            return kind
    if looks_like_libsvm(head):
        return "libsvm"
    return "json" if head[0].lstrip().startswith("{") else "csv"


def _open_typed_files(spark: SparkSession, files: Files, kind: str, settings: LogSettings) -> Log:
    if kind == "parquet":
        table = read_parquet(spark, files)
        log = typed_log(table.frame)
        log = replace(log, unusable=log.unusable | table.unusable, absences=table.absences)
    else:
        log = typed_log(files.typed_frame(spark, kind))
    in_path = [column for column in log.columns if column.name in files.partitions]
    samples = {column.slot: files.partitions[column.name] for column in in_path}
    guessed = {guess.column.slot: guess for guess in guess_columns(in_path, samples, settings)}
    typed = [(g.column.name, partial(_partition_value, g, samples[s])) for s, g in guessed.items()]
    return replace(
        log,
        columns=[guessed[c.slot].column if c.slot in guessed else c for c in log.columns],
        shown=[*log.shown[: len(log.shown) - len(typed)], *typed],
    )


def _partition_value(guess: Guess, values: Sequence[str]) -> Expression:
    """Return a partition column as SQL sees it, if possible without a regular expression.

    From version 4.2, Spark prunes no partitions by a column that is computed with one.
    """
    column = guess.column
    if guess.numeric and not guess.fractional and all(map(str.isdecimal, values)):
        number = F.expr(f"try_cast({column.slot} AS decimal(38, 12))")
        return F.when(~F.col(column.slot).isin(*column.missing), number)
    return typed_value(guess)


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
