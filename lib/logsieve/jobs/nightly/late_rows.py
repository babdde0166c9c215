"""Finds how long before their date a day's rows happened, since a history needs their past too."""

from __future__ import annotations

import math
from datetime import date

import numpy as np

from logsieve.computed.enriching import enriched, needed_derives, with_missing
from logsieve.engine.scan import scan
from logsieve.engine.sinks import TO_DRIVER
from logsieve.errors import counted
from logsieve.jobs.periods import SpanJob, in_seconds
from logsieve.options.log import LogSettings
from logsieve.sources.log import Log
from logsieve.state.periods import DAY

# One stray time, such as 0, must not make a night read the whole log.
MOST_DAYS_LATE = 90
# Dates may be those of a time zone that is this far behind UTC.
_ZONE = DAY / 2


def days_late(own: Log, settings: LogSettings, day: date) -> tuple[int, list[str]]:
    """Return how many earlier dates the day's rows belong to, by a scan of their time alone.

    Also return a warning if some rows are too late to be followed.
    """
    name = settings.time or ""
    own = with_missing(own, settings.missing, of_known_columns=True)
    if not own.matching(name):
        joins = [join for join in settings.join if not join.asof]
        derive = needed_derives(settings.derive, [name, *(k for j in joins for k, _ in j.key)])
        own = enriched(
            own, settings.model_copy(update={"history": [], "join": joins, "derive": derive})
        )
    time = own.single(name, "--time")
    job = SpanJob(time, is_named=False)
    [span] = scan(own, job, TO_DRIVER, reader=settings.reader, shards=1, size=None).results

    _, lower, upper, rows = in_seconds(span, time)
    if not len(rows):
        return 0, []
    start, most = float((day - date(1970, 1, 1)).days * DAY), MOST_DAYS_LATE * DAY
    if not (np.abs(upper - start) <= most).any():  # The time has an origin of its own.
        start = float(upper.max()) - DAY
    late = min(start - lower[upper >= start - most].min(), most)
    strays = rows[upper < start - most].sum()
    warning = (
        f"For {counted(strays, 'row')} of this day, {name!r} lies more than {MOST_DAYS_LATE} days "
        "back. The days before that were not read, so the history of such a row is too low."
    )
    return math.ceil((late + _ZONE) / DAY) if late > 0 else 0, [warning] if strays else []
