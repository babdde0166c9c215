"""Finds out how columns tell the time, from their first values, and puts them on one scale."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
from pyspark.sql.types import TimestampType

from logsieve import session
from logsieve.columns.decode import contiguous
from logsieve.columns.reading import Reading
from logsieve.columns.spec import Column
from logsieve.columns.zones import zone_named
from logsieve.engine.flow import frame_of
from logsieve.engine.scan import known_causes
from logsieve.errors import InputError
from logsieve.features.clocks import Clock, names_a_zone
from logsieve.sources.log import Log
from logsieve.sources.roles import refuse_ambiguous
from logsieve.sources.rows import RowSource
from logsieve.state.periods import TICKS_PER_SECOND, time_form

_FIRST_ROWS = 1_000
# The other values may be stand-ins for "always" and "never", such as 19700101 and 99991231.
_LEAST_SHARE = 0.25
_UNITS = {"s": "seconds", "ms": "milliseconds", "us": "microseconds", "ns": "nanoseconds"}


@dataclass(frozen=True)
class Seen:
    """What a column's values show."""

    clock: Clock
    holds_dates: bool
    # Whether any value is an instant. The others are what a clock on some wall shows.
    has_zone: bool = False
    # Some of its positive numbers, ascending, and whether they can only be integers.
    numbers: Sequence[float] = ()
    is_whole: bool = False
    # Whether its type holds only instants.
    is_instant: bool = False

    @property
    def is_counter(self) -> bool:
        """Whether it holds numbers that spell no times, such as a day's number."""
        return bool(self.numbers) and not self.clock.form

    def __str__(self) -> str:
        name = repr(self.clock.reading.name)
        if self.holds_dates:
            return f"{name} holds dates"
        if self.clock.form:
            return f"{name} holds {_in_words(self.clock.form)}"
        return f"{name} holds numbers such as {self.numbers[0]:.15g}, which spell no date"


def look_at(log: Log, column: Column, flag: str, values: pa.Array | None = None) -> Seen:
    """Judge a column by these values of it, or else by its first ones."""
    refuse_ambiguous(log, [column])
    if column.type == "boolean":
        raise InputError(f"{flag}: {column.name!r} holds true and false, which are no times.")
    as_times, as_numbers = Reading.of(column, "time"), Reading.of(column, "number")
    if column.type == "time" and not column.from_text:
        is_instant = isinstance(log.types[column.slot], TimestampType)
        return Seen(Clock(as_times), True, is_instant, is_instant=is_instant)
    if values is None:
        with known_causes(log.description):
            first = session.table_of(frame_of(log, [column.slot]).dropna().limit(_FIRST_ROWS))
        values = contiguous(first.column(0))
    numbers = as_numbers.numbers(values)
    if column.type == "time" or (
        column.type == "text" and (np.isnan(numbers) > np.isnan(as_times.numbers(values))).any()
    ):
        return Seen(Clock(as_times), True, bool(names_a_zone(values).any()))
    numbers = np.unique(numbers[numbers > 0])
    if len(numbers) > _FIRST_ROWS:
        # The extremes of each magnitude stand for all values, however rare the magnitude is.
        steps = np.diff(np.floor(20 * np.log10(np.minimum(numbers, 1e30)))) > 0
        numbers = numbers[np.append(True, steps) | np.append(steps, True)]
    form = _form(numbers.tolist(), f"{flag}: {column.name!r}")
    is_whole = pa.types.is_integer(values.type) or (len(numbers) > 0 and numbers[-1] >= 2**53)
    return Seen(
        Clock(as_numbers, form), False, form in TICKS_PER_SECOND, numbers.tolist(), is_whole
    )


def on_one_scale(
    log: RowSource, row: Seen, facts: Sequence[Seen], flag: str, side: bool = False
) -> list[Clock]:
    """Return the clocks of a row's time and of the times that it is compared with.

    Those are of the log, and then all ticks are microseconds, unless they are of a `side` table.
    """
    everyone = [row, *facts]
    for other in facts:
        if any(
            a.is_counter and (b.holds_dates or b.clock.form)
            for a, b in ((row, other), (other, row))
        ):
            ours, theirs = ("the log's ", "the table's ") if side else ("", "")
            raise InputError(
                f"{flag}: {ours}{row}, but {theirs}{other}. Make timestamps of "
                + (
                    "the log's with --derive, or of the table's with sql:SELECT."
                    if side
                    else "both with --derive."
                )
            )
    clocks = [replace(one.clock, takes_later=one is not row) for one in everyone]
    if facts and any(one.has_zone for one in everyone):
        zone = log.frame.sparkSession.conf.get("spark.sql.session.timeZone") or "UTC"
        try:
            zone_named(zone)
        except (KeyError, ValueError):
            raise InputError(
                f"{flag}: the session's time zone {zone} is not known. Set "
                "spark.sql.session.timeZone to a name such as America/Los_Angeles."
            ) from None
        clocks = [
            clock if one.is_instant else replace(clock, zone=zone)
            for clock, one in zip(clocks, everyone, strict=True)
        ]
    if side and any(one.is_counter for one in everyone):
        is_whole = all(one.is_whole for one in everyone)
        return [replace(clock, scale="integers" if is_whole else "doubles") for clock in clocks]
    is_fine = side and any(clock.form == "ns" for clock in clocks)
    return [replace(clock, scale="ns") for clock in clocks] if is_fine else clocks


def _form(numbers: Sequence[float], subject: str) -> str | None:
    if len(numbers) and numbers[-1] <= 10 * numbers[0] and (form := time_form(np.array(numbers))):
        return form
    forms = {
        value: form for value in numbers if value > 1e7 and (form := time_form(np.array([value])))
    }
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
