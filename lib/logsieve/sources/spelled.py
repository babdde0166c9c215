"""What delimited text and JSON Lines share: their first lines, and a log of guessed columns."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from pyspark.sql import Column as Expression
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from logsieve.errors import InputError
from logsieve.sources.files import Files
from logsieve.sources.guessing import Guess
from logsieve.sources.log import Log

HEAD_LINES = 2_000
# No real separator, so that the CSV reader, the only one that takes an encoding, returns lines.
_NO_SEPARATOR = "\uffff"


def is_wide(encoding: str) -> bool:
    """Such a file cannot be split into lines before it is decoded."""
    return encoding.startswith(("utf-16", "utf-32"))


def read_lines(spark: SparkSession, files: Files, encoding: str) -> DataFrame:
    """The column `_logsieve_line`, without blank lines, beside any partition columns."""
    options = {"sep": _NO_SEPARATOR, "quote": "", "escape": "", "encoding": encoding}
    reader = spark.read.options(**options, multiLine=is_wide(encoding))
    return reader.schema(files.schema(["_logsieve_line"])).csv(files.paths)


def first_lines(spark: SparkSession, files: Files, encoding: str) -> list[str]:
    """The top of one file that is not empty."""
    lines = read_lines(spark, files, encoding).select("_logsieve_line", F.input_file_name())
    rows = lines.limit(HEAD_LINES).collect()
    head = [(row[0] or "").rstrip("\r") for row in rows if row[1] == rows[0][1]]
    if not any(head):
        raise InputError(f"The input {files.description} is empty: it has no rows.")
    return [head[0].removeprefix("\ufeff"), *head[1:]]


def refuse_undecoded(head: Sequence[str], files: Files, encoding: str) -> None:
    if any("\ufffd" in line or "\0" in line for line in head):
        raise InputError(
            f"The input {files.description} is not {encoding} text. Name its encoding with "
            "--encoding (such as utf-16, gbk or windows-1252), or its format with --format."
        )


def flaw(fault: str, line: Expression, way_out: str) -> Expression:
    """What the scan reports of a row that cannot be read."""
    file = F.substring_index(F.input_file_name(), "/", -1)
    example = F.format_string("'%s' in %s. %s", line.substr(1, 120), file, F.lit(way_out))
    return F.struct(F.lit(fault).alias("fault"), example.alias("example"))


def spelled_log(frame: DataFrame, guesses: Sequence[Guess]) -> Log:
    return Log(
        frame,
        [replace(guess.column, decoded=True) for guess in guesses],
        ambiguous={guess.column.name: guess.question for guess in guesses if guess.question},
        marked={guess.column.name: guess.marker for guess in guesses if guess.marker},
        worded=frozenset(guess.column.name for guess in guesses if guess.worded),
        view=lambda: [typed_value(guess).alias(guess.column.name) for guess in guesses],
    )


def typed_value(guess: Guess) -> Expression:
    """Lets SQL see numbers as numbers."""
    column = guess.column
    if column.shape != "single":
        return F.col(column.slot)
    value = F.when(~F.col(column.slot).isin(*column.missing), F.col(column.slot))
    if not guess.numeric and column.type != "boolean":
        return value
    marks = ",. " if column.decimal == "," else ".,"
    # A double would take neighbouring 19-digit ids for one, and a bigint would lose a later 1.5.
    sql_type = "double" if guess.fractional else "decimal(38, 12)"
    sql_type = "boolean" if column.type == "boolean" else sql_type
    text = f"translate({column.slot}, '{marks}', '.')"
    return F.when(value.isNotNull(), F.expr(f"try_cast({text} as {sql_type})"))
