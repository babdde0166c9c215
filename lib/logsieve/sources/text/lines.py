"""What all text formats share: reading lines, reporting bad ones, and showing columns to SQL."""

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from pyspark.sql import Column as Expression
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from logsieve import limits
from logsieve.columns.spelling import (
    CLOCK,
    ENDS_IN_OFFSET,
    MONTHS,
    SIGN,
    THOUSANDS,
    number_patterns,
)
from logsieve.sources.files import Files
from logsieve.sources.log import Log
from logsieve.sources.text.guessing import Guess

# It starts each file that Excel saves, and so also lines within files that were joined by `cat`.
BYTE_ORDER_MARK = "\ufeff"
# The column of `read_lines`.
LINE = "_logsieve_line"
LONG_LINE = f"A line is longer than the limit of {limits.LINE_BYTES // 10**6} MB"
LONG_LINE_WAY_OUT = "Each row needs a line of its own. Save longer rows as Parquet."
# No real separator, so that the CSV reader, the only one that takes an encoding, returns lines.
_NO_SEPARATOR = "\uffff"


def is_wide(encoding: str) -> bool:
    """Return whether a file in this encoding must be decoded before it can be split into lines."""
    return encoding.startswith(("utf-16", "utf-32"))


def read_lines(spark: SparkSession, files: Files, encoding: str) -> DataFrame:
    """Return LINE, without blank lines and byte-order marks, beside any partition columns."""
    options = {"sep": _NO_SEPARATOR, "quote": "", "escape": "", "encoding": encoding}
    reader = files.reader(spark).options(**options, multiLine=is_wide(encoding))
    lines = reader.schema(files.schema([LINE])).csv(files.paths)
    return lines.withColumn(LINE, F.expr(f"trim(LEADING '{BYTE_ORDER_MARK}' FROM {LINE})"))


def flaw(fault: str, line: Expression, way_out: str) -> Expression:
    """Describe a row that cannot be read, for the scan to report."""
    # The condition always holds, but Spark counts it as not deterministic. So Spark does not copy
    # the flaw into a later filter, where each line would be parsed a second time.
    file = F.when(F.spark_partition_id() >= 0, F.col("_metadata.file_name"))
    start = F.translate(line.substr(1, 120), "\n\r", "⏎")
    example = F.format_string("'%s' in %s. %s", start, file, F.lit(way_out))
    return F.struct(F.lit(fault).alias("fault"), example.alias("example"))


def long_line_flaw(line: Expression, shown: Expression) -> Expression:
    is_long = F.octet_length(line) > limits.LINE_BYTES
    return F.when(is_long, flaw(LONG_LINE, shown, LONG_LINE_WAY_OUT))


def text_log(frame: DataFrame, guesses: Sequence[Guess]) -> Log:
    return Log(
        frame=frame,
        columns=[replace(guess.column, decoded=True) for guess in guesses],
        ambiguous={guess.column.name: guess.question for guess in guesses if guess.question},
        marked={guess.column.name: guess.marker for guess in guesses if guess.marker},
        worded=frozenset(guess.column.name for guess in guesses if guess.worded),
        shown=[(guess.column.name, partial(typed_value, guess)) for guess in guesses],
    )


def typed_value(guess: Guess) -> Expression:
    """Return a column as --where and --derive see it: numbers as numbers, dates in ISO 8601."""
    column, text = guess.column, F.col(guess.column.slot)
    if column.shape != "single":
        return text
    present = ~text.isin(*column.missing)
    if column.type == "time":
        return F.when(present, iso_text(text, guess.date_forms))
    if column.type == "boolean":
        return F.when(present, F.expr(f"try_cast({column.slot} as boolean)"))
    if not guess.numeric:
        return F.when(present, text)
    # Only what the scan reads as a number: the cast alone would take 1,5 for 15, and 5d for 5.
    patterns = "|".join(pattern for _, pattern in number_patterns(column.decimal))
    is_number = text.rlike(f"(?i)^{SIGN}({patterns})$")
    signs = column.decimal + "−" + THOUSANDS[column.decimal]
    marks = "".join(f"\\u{ord(sign):04x}" for sign in signs)
    # A double would take neighbouring 19-digit ids for one, and a bigint would lose a later 1.5.
    sql_type = "double" if guess.fractional else "decimal(38, 12)"
    number = F.expr(f"try_cast(translate({column.slot}, '{marks}', '.-') as {sql_type})")
    return F.when(present & is_number, number)


def iso_text(text: Expression, forms: Sequence[str]) -> Expression:
    """Rewrite dates of these patterns in ISO 8601, which SQL can cast and order."""
    lowered, written = F.lower(text), text
    for pattern in forms:
        parts = _parts(lowered, pattern)
        rewritten = F.concat(_date(parts), _clock(parts))
        written = F.when(lowered.rlike(_unnamed(pattern)), rewritten).otherwise(written)
    return written


def utc_days_ahead(text: Expression) -> Expression:
    """Return by how many days a time's UTC date lies after the date that is written: -1, 0 or 1."""
    parts = _parts(F.lower(F.trim(text)), CLOCK)
    offset = _number(parts["zone_hour"]) * 60 + _number(parts["zone_minute"])
    offset = F.when(parts["sign"] == "-", -offset).otherwise(offset)
    minutes = _hour(parts) * 60 + _number(parts["minute"]) - offset
    return F.when(text.rlike(ENDS_IN_OFFSET), F.floor(minutes / (24 * 60))).otherwise(0)


def _unnamed(pattern: str) -> str:
    """Java allows no underscore in a group's name."""
    return re.sub(r"\?P<\w+>", "", pattern)


def _parts(text: Expression, pattern: str) -> dict[str, Expression]:
    groups = re.compile(pattern).groupindex
    return {name: F.regexp_extract(text, _unnamed(pattern), at) for name, at in groups.items()}


def _number(digits: Expression) -> Expression:
    return F.concat(F.lit("0"), digits).cast("int")


def _date(parts: dict[str, Expression]) -> Expression:
    year, month = _number(parts["year"]), parts["month"]
    century = F.when(F.length(parts["year"]) > 2, 0).when(year < 69, 2000).otherwise(1900)
    named = F.find_in_set(month, F.lit(",".join(MONTHS)))
    month = F.when(named > 0, named).otherwise(_number(F.regexp_replace(month, r"\D", "")))
    return F.format_string("%04d-%02d-%02d", year + century, month, _number(parts["day"]))


def _hour(parts: dict[str, Expression]) -> Expression:
    hour, half = _number(parts["hour"]), parts["half"]
    return F.when(half == "", hour).otherwise(hour % 12 + (half == "pm").cast("int") * 12)


def _clock(parts: dict[str, Expression]) -> Expression:
    second = F.when(parts["second"] == "", "00").otherwise(F.translate(parts["second"], ",", "."))
    offset = (parts["sign"], parts["zone_hour"], _number(parts["zone_minute"]))
    zone = F.when(parts["sign"] != "", F.format_string("%s%s:%02d", *offset))
    zone = zone.when(parts["utc"] != "", "Z").otherwise("")
    clock = F.format_string(" %02d:%s:%s%s", _hour(parts), parts["minute"], second, zone)
    return F.when(parts["hour"] == "", "").otherwise(clock)
