"""Adds the columns of --history to a log."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime, timedelta

import numpy as np
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from logsieve import session
from logsieve.columns.spec import Column
from logsieve.errors import InputError, percent
from logsieve.options.enriching import ALL, Enriching, seconds_of
from logsieve.options.log import LogSettings
from logsieve.sources.failures import reading_mistakes
from logsieve.sources.history.events import SECOND, SUM, TIME, WEIGHT, Events, check_seconds
from logsieve.sources.history.sums import (
    COUNT,
    LAST,
    KeySums,
    Tiles,
    is_keyed,
    measures_for,
    running,
)
from logsieve.sources.history.timeline import Timeline, hour_of, prior_hours
from logsieve.sources.log import Gap, Log
from logsieve.sources.roles import choose_labels, lookup_key, refuse_ambiguous
from logsieve.sources.sql.clocks import read_clock

# The prior weighs as much as this many rows.
_SMOOTHING = 20
_TOLERATED_SHORT = 0.25
_PRIOR, _PRIOR_HOUR = "_logsieve_past_prior", "_logsieve_past_prior_hour"


def days_needed(settings: Enriching) -> int:
    """Return how many earlier days hold the past of a day's rows. The windows must be finite."""
    hours = prior_hours(settings.longest_window or 0) + -(-settings.delay // 3_600)
    return -(-hours // 24)


def history_names(key: Sequence[str], windows: Sequence[str]) -> list[str]:
    ends = [f"past_{what}_{window}" for window in windows for what in ("rows", "sum", "rate")]
    return ["_".join([*key, end]) for end in (*ends, "since_last")]


def with_history(log: Log, settings: LogSettings) -> Log:
    events, added = _plan(log, settings)
    with reading_mistakes(log.description):
        if events.time.type in ("integer", "float"):
            clock = read_clock(log.frame, events.time, "--time", is_whole=False)
            events = replace(events, form=clock.form)
        events, label_options = events.with_label_read(log.frame)
        narrow = events.narrow(log.frame)
        timeline = _timeline(narrow, events.time, settings)
        keys = [events.key_slots(index) for index in range(len(events.keys))]
        tiles = Tiles.of(narrow, keys, timeline)

    delay = settings.delay * SECOND
    lags = [None if one == ALL else delay + seconds_of(one) * SECOND for one in settings.windows]
    priors = session.frame_of(narrow.sparkSession, timeline.priors(delay, settings.longest_window))
    frame = events.beside(log.frame).join(
        F.broadcast(priors.toDF(_PRIOR_HOUR, _PRIOR)),
        F.expr(f"{_PRIOR_HOUR} = {hour_of(f'{TIME} - {delay}L')}"),
        "left",
    )
    are_whole = bool(events.spellings and not (settings.weight or settings.negative_rate))
    slots = iter(added.values())
    for key, heavy in zip(keys, tiles.heavy, strict=True):
        measures = measures_for(are_whole, heavy)
        sums = KeySums(key, sorted({delay, *filter(None, lags)}), measures, tiles, heavy)
        values = [one for lag in lags for one in _of_window(delay, lag, measures[-1] == COUNT)]
        values.append(_since_last(settings.longest_window))
        named = [f"if({is_keyed(key)}, {value}, null) as {next(slots)}" for value in values]
        frame = sums.added_to(frame, narrow).selectExpr(*frame.columns, *named)

    columns = [*log.columns, *(Column(name, slot, "float") for name, slot in added.items())]
    made = {}
    if events.time.type in ("integer", "float") and events.form in (None, "s"):
        # Its seconds are a time to the scan too.
        time = Column(events.time.name, f"{events.time.slot}_as_time", "time")
        columns = [time if column == events.time else column for column in columns]
        made[time.slot] = f"timestamp_micros({TIME})"
    gaps = list(log.gaps)
    if longest := max(filter(None, lags), default=None):
        warm = int(timeline.first[0]) + longest
        gaps.append(_warm_up(f"_logsieve_cold_{len(log.added)}", warm))
        made[gaps[-1].slot] = f"if({TIME} < {warm}L, '', null)"
    kept = [*log.frame.columns, *added.values(), *(f"{sql} as {s}" for s, sql in made.items())]
    return replace(
        log,
        frame=frame.selectExpr(*kept),
        columns=columns,
        added=log.added | added,
        history_label=label_options,
        gaps=gaps,
        scans=[*log.scans, "history"],
        unjoined=log.frame if log.unjoined is None else log.unjoined,
    )


def _plan(log: Log, settings: LogSettings) -> tuple[Events, dict[str, str]]:
    """Check the options against the log. Return its events, and the slot of each new column."""
    [(roles, rules), *others] = choose_labels(log, settings)
    if others:
        raise InputError("--history takes one label. Run once for each.")
    time, keys = lookup_key(log, settings.time or "", "--time", settings), []
    refuse_ambiguous(log, [time])
    for given in settings.history:
        names = [
            n.strip() for one in given for n in ([one] if log.matching(one) else one.split(","))
        ]
        keys.append(tuple(lookup_key(log, name, "--history", settings) for name in names))
    keys, added = list(dict.fromkeys(keys)), dict[str, str]()
    for key in keys:
        for name in history_names([column.name for column in key], settings.windows):
            replace(log, added=log.added | added).check_free(name, "--history")
            added[name] = f"_logsieve_history_{len(log.added) + len(added)}"
    return Events(time, keys, roles, rules, as_stored=log.reads_as_stored), added


def _timeline(events: DataFrame, time: Column, settings: Enriching) -> Timeline:
    timeline = Timeline.of(events)
    if not len(timeline.hour):
        raise InputError(f"--history needs times, and no row has one in {time.name!r} (--time).")
    if time.type in ("integer", "float"):
        shortest = min((seconds_of(one) for one in settings.windows if one != ALL), default=0)
        check_seconds(time, np.union1d(timeline.first, timeline.last).tolist(), shortest)
    return timeline


def _of_window(delay: int, lag: int | None, is_counted: bool) -> list[str]:
    """Return the SQL of a window's rows, sum and rate. Without a `lag`, it reaches to the start."""

    def within(measure: str) -> str:
        return f"({running(measure, delay)} - {running(measure, lag) if lag else 0})"

    rows, total = (
        f"if({within(COUNT)} > 0, {within(measure)}, 0D)" if is_counted else within(measure)
        for measure in (WEIGHT, SUM)
    )
    smoothed = f"({total} + {_SMOOTHING} * {_PRIOR}) / ({rows} + {_SMOOTHING})"
    return [rows, total, f"nvl({smoothed}, try_divide({total}, {rows}))"]


def _since_last(longest_window: int | None) -> str:
    is_within = f"{TIME} - {LAST} <= {longest_window * SECOND}L" if longest_window else "true"
    return f"if({is_within}, ({TIME} - {LAST}) / {SECOND}D, null)"


def _warm_up(slot: str, warm: int) -> Gap:
    def warning(share: float, _: str) -> str:
        since = datetime(1970, 1, 1) + timedelta(seconds=warm // SECOND)
        return (
            f"{percent(share)} of the rows have less history than the longest window, so their "
            f"counts are too low. They are whole from {since} UTC on. Give the input earlier days, "
            "or leave out the rows before then."
        )

    return Gap(slot, warning, _TOLERATED_SHORT)
