"""Puts the times of a log and of a side table on one scale, so that `asof` can compare them.

Where a time can be read in two ways, a row takes the earlier reading and a version the later one.
Neither reading then lets a row see the future.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql.types import DoubleType

from logsieve.columns.spec import Column
from logsieve.errors import InputError
from logsieve.sources.sql.calls import written_seconds
from logsieve.sources.sql.column import SqlColumn
from logsieve.sources.sql.query import Query
from logsieve.state.periods import TICKS_PER_SECOND, time_form

_FIRST_ROWS = 1_000
# The other values may be stand-ins for "always" and "never", such as 19700101 and 99991231.
_LEAST_SHARE = 0.25
_NANOSECONDS = TICKS_PER_SECOND["ns"]
_YEAR_10000 = 253_402_300_800
_UNITS = {"s": "seconds", "ms": "milliseconds", "us": "microseconds", "ns": "nanoseconds"}


@dataclass(frozen=True)
class Clock:
    """How a column tells the time."""

    column: Column
    sql_type: str
    holds_dates: bool
    # Whether any value is an instant. The others are what a clock on some wall shows.
    has_zone: bool = False
    # Some of its positive numbers, ascending, and how they spell times: see `time_form`.
    numbers: Sequence[float] = ()
    form: str | None = None

    @property
    def is_counter(self) -> bool:
        """Whether it holds numbers that spell no times, such as a day's number."""
        return bool(self.numbers) and not self.form

    def __str__(self) -> str:
        name = repr(self.column.name)
        if self.holds_dates:
            return f"{name} holds dates"
        if self.form:
            return f"{name} holds {_in_words(self.form)}"
        return f"{name} holds numbers such as {self.numbers[0]:.15g}, which spell no date"


def read_clock(frame: DataFrame, column: Column, flag: str, is_whole: bool) -> Clock:
    """Look at the first values of a time column, or with `is_whole` at all of them."""
    sql_type = dict(frame.dtypes)[column.slot]
    if column.type == "time" and not column.from_text:
        return Clock(column, sql_type, holds_dates=True, has_zone=sql_type == "timestamp")
    if column.type == "boolean":
        raise InputError(f"{flag}: {column.name!r} holds true and false, which are no times.")
    query = Query(frame.select(column.slot).dropna())
    reader = partial(SqlColumn, query, column, sql_type)
    number = "double(null)" if column.type == "time" else reader("number").as_number()
    is_date = is_zoned = "false"
    if column.type in ("time", "text"):
        is_date = f"{number} is null and {reader('time').as_number()} is not null"
        is_zoned = reader("time").names_a_zone()
    values = query.frame().selectExpr(f"{number} as n", f"{is_date} as d", f"{is_zoned} as z")
    if is_whole:
        # The extremes of each magnitude stand for all values, however rare the magnitude is.
        values = values.selectExpr("*", "floor(20 * log10(least(n, 1e30D))) as magnitude")
        ends = values.groupBy("magnitude", "d", "z").agg(F.expr("array(min(n), max(n)) as ends"))
        rows = ends.selectExpr("explode(ends) as n", "d", "z").collect()
    else:
        rows = values.take(_FIRST_ROWS)
    if column.type == "time" or any(row.d for row in rows):
        return Clock(column, sql_type, holds_dates=True, has_zone=any(row.z for row in rows))
    numbers = sorted({row.n for row in rows if row.n is not None and row.n > 0})
    form = _form(numbers, f"{flag}: {column.name!r}")
    return Clock(column, sql_type, False, form in TICKS_PER_SECOND, numbers, form)


def _form(numbers: Sequence[float], subject: str) -> str | None:
    forms = {value: form for value in numbers if (form := time_form(np.array([value])))}
    if not forms or len(forms) < _LEAST_SHARE * len(numbers):
        return None
    least, most = min(forms), max(forms)
    # Forms of one magnitude are no mixture: 20100105 can be read as a day or as an hour.
    if most > 10 * least:
        raise InputError(
            f"{subject} mixes {_in_words(forms[least])}, such as {least:.0f}, with "
            f"{_in_words(forms[most])}, such as {most:.0f}. Convert them to one kind, with "
            "--derive in the log or with sql:SELECT in the table."
        )
    return time_form(np.array([*forms])) or Counter(forms.values()).most_common(1)[0][0]


def _in_words(form: str) -> str:
    return f"{_UNITS[form]} since 1970" if form in _UNITS else f"dates written as {form}"


def refuse_unlike(ours: Clock, theirs: Clock, flag: str) -> None:
    if any(a.is_counter and (b.holds_dates or b.form) for a, b in ((ours, theirs), (theirs, ours))):
        raise InputError(
            f"{flag}: the log's {ours}, but the table's {theirs}. Make timestamps of the log's "
            "with --derive, or of the table's with sql:SELECT."
        )


def comparable(query: Query, own: Clock, other: Clock, is_version: bool) -> str:
    """Return a column's times as exact decimals: nanoseconds since 1970, or a counter as it is."""
    column = SqlColumn(query, own.column, own.sql_type, "time" if own.holds_dates else "number")
    if own.has_zone and not own.holds_dates:
        ticks = TICKS_PER_SECOND[own.form or ""]
        value = query.let(column.as_decimal())
        # Past the first rows a log may turn to a finer unit. Such rows would see every version.
        value = f"if({value} < {_YEAR_10000 * ticks}BD, {value}, null)"
        return _exact(f"try_cast({value} as decimal(28, 9)) * {_NANOSECONDS // ticks}")
    if not own.holds_dates and not own.form:
        return column.as_decimal()

    seconds = column.as_number()
    if own.form:
        call = query.call(partial(written_seconds, own.form), [seconds], {"seconds": DoubleType()})
        seconds = f"nanvl({call}.seconds, null)"
    micros = query.let(f"try_cast(rint({seconds} * 1e6D) as bigint)")
    if own.sql_type != "timestamp" and (own.has_zone or other.has_zone):
        local = f"unix_micros(to_utc_timestamp(timestamp_micros({micros}), current_timezone()))"
        if own.sql_type not in ("date", "timestamp_ntz"):
            # Spark would read such text in the session's zone, and the scan reads it in UTC.
            cautious = f"{'greatest' if is_version else 'least'}({micros}, {local})"
            local = f"if({column.names_a_zone()}, {micros}, {cautious})"
        micros = local
    return _exact(f"cast({micros} as decimal(20, 0)) * 1000")


def _exact(value: str) -> str:
    return f"cast({value} as decimal(38, 9))"
