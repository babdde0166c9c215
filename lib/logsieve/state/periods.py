"""Reads each row's time, and cuts a log's span into the periods on which results are held out."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from logsieve.columns.decode import read_quantity
from logsieve.columns.spec import Column
from logsieve.kernels.arrays import Floats, Ints
from logsieve.state.cells import Cells
from logsieve.state.codec import Storable
from logsieve.state.contract import State
from logsieve.state.histogram import FEATURE_BINS, Histogram
from logsieve.state.ranges import Ranges
from logsieve.state.sieve import Sieve
from logsieve.state.tally import Tally

DAY = 86_400
TICKS_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
# The factor that pads a date written as a number to yyyyMMddHHmmss, and the century that it lacks.
_WRITTEN = {
    "yyyyMMdd": (10**6, 0),
    "yyyyMMddHH": (10**4, 0),
    "yyyyMMddHHmm": (10**2, 0),
    "yyyyMMddHHmmss": (1, 0),
    "yyMMddHH": (10**4, 2_000),
}
_YEAR_1990, _YEAR_2100 = 631_152_000, 4_102_444_800
# The other values may be stand-ins for an unknown time, such as 0.
_MOST = 0.95


def time_form(values: Floats) -> str | None:
    """Tell how numbers spell times from 1990 to 2100, or return None if they do not.

    The form is a pattern such as `yyyyMMdd`, or the unit of a count since 1970: s, ms, us or ns.
    """
    values = values[np.isfinite(values)]
    for form in (*_WRITTEN, *TICKS_PER_SECOND) if len(values) else ():
        seconds = as_seconds(values, form)
        if np.mean((seconds >= _YEAR_1990) & (seconds < _YEAR_2100)) >= _MOST:
            return form
    return None


def as_seconds(values: Floats, form: str | None) -> Floats:
    """Return numbers of this form as seconds since 1970, with NaN for those that spell no date."""
    if form not in _WRITTEN:
        return values / TICKS_PER_SECOND.get(form or "", 1)
    padding, century = _WRITTEN[form]
    fits = (values >= 0) & (values < 1e14 / padding) & (values == np.floor(values))
    year, rest = np.divmod(np.where(fits, values, 0).astype(np.int64) * padding, 10**10)
    month, day, hour, minute, second = (rest // 100**place % 100 for place in range(4, -1, -1))
    months = ((year + century - 1970) * 12 + month - 1).astype("datetime64[M]")
    dates = months.astype("datetime64[D]") + (day - 1)
    fits &= (month >= 1) & (month <= 12) & (dates.astype("datetime64[M]") == months)
    fits &= (hour < 24) & (minute < 60) & (second < 60)
    seconds = dates.astype(np.int64) * DAY + (hour * 60 + minute) * 60 + second
    return np.where(fits, seconds, np.nan)


def read_times(sieve: Sieve, column: Column, is_named: bool = True) -> Floats:
    """Return seconds since 1970 for dates and times, numbers as they are, and NaN for no time.

    Any other text stops the run if the user named the column, and else counts as no time.
    """
    values, words = read_quantity(sieve.chunk, column)
    if column.type == "text" and words.any():
        seconds, not_times = read_quantity(
            sieve.chunk, replace(column, type="time", from_text=True)
        )
        values, words = np.where(words, seconds, values), words & not_times
    wrong = words | np.isinf(values)
    if is_named:
        sieve.refuse(f"--time: {column.name!r} is neither a date nor a number", wrong, column)
    return np.where(wrong, np.nan, values)


@dataclass(frozen=True)
class Periods:
    """Consecutive stretches of time. By default they are the UTC days of a column of dates."""

    column: Column
    # How the column's numbers spell times: see `time_form`.
    form: str | None = None
    # The length of a period in seconds, or 1 for numbers that are no dates, such as a day's number.
    width: float = DAY
    # The multiples of `width` that hold rows, in order. Without `starts`, these are the periods.
    steps: tuple[int, ...] = ()
    # Where there would be too many of those, they are joined, and this is when each period starts.
    starts: tuple[float, ...] = ()
    # Whether the user named the column. If not, rows without a time count in the first period.
    is_named: bool = True

    @property
    def noun(self) -> str:
        """What later periods are called in a sentence."""
        return {DAY: "days", 3_600: "hours", 60: "minutes"}.get(int(self.width), "periods")

    def read(self, sieve: Sieve) -> Ints:
        """Return each row's period. Later periods have higher numbers."""
        times = as_seconds(read_times(sieve, self.column, self.is_named), self.form)
        is_absent = np.isnan(times)
        if self.is_named:
            sieve.exclude("no_time", is_absent)
        if self.starts:
            periods = np.searchsorted(self.starts[1:], times, "right")
            return np.where(is_absent, 0, periods)
        first = min(self.steps, default=0)
        return np.where(is_absent, first, np.floor(times / self.width)).astype(np.int64)


@dataclass(frozen=True)
class Span(Storable, State, tag="Span"):
    """How the rows spread over time."""

    tally: Tally
    times: Histogram

    @property
    def nbytes(self) -> int:
        return self.times.nbytes

    @staticmethod
    def of(times: Floats, tally: Tally) -> Span:
        ranges, bins = Ranges.of(times[~np.isnan(times)], FEATURE_BINS)
        return Span(tally, Histogram(ranges, Cells.of(bins, np.zeros_like(bins), {})))

    @staticmethod
    def merge(parts: Sequence[Span]) -> Span:
        tally = Tally.merge([part.tally for part in parts])
        return Span(tally, Histogram.merge([part.times for part in parts]))
