"""Chooses a run's periods from the span of its rows, in a scan of the time column alone."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from logsieve.columns.chunk import Chunk
from logsieve.columns.spec import Column
from logsieve.engine.job import Job
from logsieve.jobs.run import Run
from logsieve.kernels.arrays import Floats
from logsieve.measures.buckets import quantiles
from logsieve.state.periods import DAY, Periods, Span, as_seconds, read_times, time_form
from logsieve.state.sieve import Sieve

# Up to so many days each is a period. A longer log is cut into fewer, since each period multiplies
# the cells of a state, and more of them foresee a retrained model no better.
MOST_PERIODS, _JOINED_PERIODS = 32, 16
# A width of period, and how many times the rows must span it.
_WIDTHS = {DAY: 1.5, 3_600: 4, 60: 4}


@dataclass(frozen=True)
class SpanJob(Job[Span, Span]):
    time: Column
    is_named: bool

    @property
    def columns(self) -> list[Column]:
        return [self.time]

    def accumulate(self, chunk: Chunk) -> Span:
        sieve = Sieve(chunk)
        return Span.of(read_times(sieve, self.time, self.is_named), sieve.tally)


def periods_of(run: Run) -> Periods | None:
    """Return the periods of the run's log, or None if it has no time, or only one instant."""
    log = run.log
    if log.time and not log.periods:
        job = SpanJob(log.time, is_named=not log.time_why)
        days = log.partitions.get(log.time.name, [])
        if 1 < len(days) <= MOST_PERIODS and not log.filtered:
            # The folders' names are all the times that there are.
            span = job.accumulate(pa.table({log.time.slot: days}))
        else:
            [span] = run.scan(
                job, "span", shards=1, doing="Scanning the time, for its span"
            ).results
        span.tally.refuse_if_unusable()
        run.log = replace(log, periods=chosen(Periods(log.time, is_named=job.is_named), span))
    return run.log.periods


def in_seconds(span: Span, time: Column) -> tuple[str | None, Floats, Floats, Floats]:
    """Return how the times are spelled, and the bounds and rows of the bins that hold times."""
    ranges = span.times.ranges
    form = None if time.type == "time" else time_form(np.append(ranges.lower, ranges.upper))
    lower, upper = as_seconds(ranges.lower, form), as_seconds(ranges.upper, form)
    known = ~np.isnan(lower + upper)
    return form, lower[known], upper[known], span.times.cells.by_row("events", len(ranges))[known]


def chosen(periods: Periods, span: Span) -> Periods | None:
    """Take days, or hours or minutes for a short log, and join them if there are too many."""
    form, lower, upper, rows = in_seconds(span, periods.column)
    if not len(lower) or lower[0] == upper[-1]:
        return None
    times = np.union1d(lower, upper)
    # A few stray times must not stretch the span.
    [length] = np.diff(quantiles(lower, upper, rows, [0.01, 0.99]))
    width = 1
    if form or periods.column.type == "time":
        fitting = (w for w, least in _WIDTHS.items() if length >= least * w or not any(times % w))
        width = next(fitting, 1)
    steps = np.unique(np.floor(times / width))
    periods = replace(periods, form=form, width=width, steps=tuple(map(int, steps)))
    if 1 < len(steps) <= MOST_PERIODS and np.abs(steps).max() < 2**53:
        return periods
    starts = quantiles(lower, upper, rows, list(np.arange(_JOINED_PERIODS) / _JOINED_PERIODS))
    if len(steps) > 1:
        starts = np.floor(starts / width) * width
    starts = np.union1d(starts, times[-1:] if np.ptp(starts) == 0 else [])
    return replace(periods, starts=tuple(starts.tolist()))
