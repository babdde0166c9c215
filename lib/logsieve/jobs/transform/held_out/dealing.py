"""Deals the rows of a fit to folds or periods, and records them so that `apply` knows them."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from pyspark.sql import DataFrame
from pyspark.sql.types import BooleanType, DoubleType, LongType

from logsieve.columns.zones import SECOND
from logsieve.computed.clocks import look_at, on_one_scale
from logsieve.engine.flow import in_frame
from logsieve.engine.sinks import Sink
from logsieve.errors import InputError
from logsieve.features.history.definition import hashes_of
from logsieve.features.stages import SqlStage
from logsieve.features.steps import held_out, identity
from logsieve.features.steps.pipeline import HeldOut
from logsieve.jobs.periods import periods_of
from logsieve.jobs.run import Run
from logsieve.jobs.transform.columns import with_stage
from logsieve.jobs.transform.emitted import packs_in
from logsieve.jobs.transform.held_out.rows import (
    FOLD,
    INSTANT,
    ROW_KEY,
    are_alike,
    source,
    with_hashes,
    with_instant,
    with_key,
)
from logsieve.jobs.transform.held_out.task import (
    Columns,
    RowFigures,
    RowsJob,
    by_fold,
    record,
    stacked,
)
from logsieve.jobs.transform.options import FitSettings
from logsieve.sources.log import Log
from logsieve.state.periods import Periods

_DEFAULT_FOLDS = 5
# The hashes of distinct rows take up to about so many times the room of the log.
_GROWTH = 4
_LABELLED, _UNIT, _TIME, _KNOWN, _END = (
    f"_logsieve_{name}" for name in ("labelled", "unit", "time", "known", "end")
)


@dataclass(frozen=True)
class Dealt:
    """How the fit's rows were dealt. A fold never tells a row's label."""

    held: HeldOut
    # The packs of each row's hashes and fold.
    packs: DataFrame
    # For each fold, the folds that it learns from.
    sources: list[list[int]]
    # The log with the slot FOLD.
    log: Log


@dataclass(frozen=True)
class _Recorded:
    packs: DataFrame
    shards: list[RowFigures]
    # See `task.by_fold`.
    folds: Columns


def deal(run: Run, held: HeldOut, settings: FitSettings, sink: Sink) -> Dealt:
    periods = periods_of(run)
    if (settings.delay or settings.label_time) and not (periods or settings.history):
        flag = "--label-time" if settings.label_time else "--label-delay"
        raise InputError(f"{flag} needs rows of different times. Name the column with --time.")
    held = replace(held, time=periods.column.name if periods else None)
    log, hashes = with_hashes(
        with_key(run.log, held, held.columns), held, [*held.columns, held.label]
    )
    reading, label = source(log, held, held.label)
    log = with_stage(log, _LABELLED, BooleanType(), partial(identity.has_value, reading), label)
    slots = dict(zip([*held.slots(held.columns), "label"], hashes, strict=True))
    slots |= {"key": ROW_KEY, "fold": FOLD, "count": _LABELLED}

    def recorded(log: Log, **more: str) -> _Recorded:
        job = RowsJob(slots | more, record)
        scanned = run.scan(job, "rows", sink, log=log, growth=_GROWTH, doing="Recording the rows")
        folds = by_fold(stacked([shard.figures["folds"] for shard in scanned.results]))
        return _Recorded(packs_in(scanned.emitted), scanned.results, folds)

    if not periods:
        return _in_folds(log, held, settings, hashes[-1], recorded)
    timed = _with_times(log, held, periods, settings)
    rows = recorded(timed, instant=INSTANT, start=_TIME, end=_END)
    return _in_time(log, held, periods, rows, settings.delay * SECOND)


def _in_folds(
    log: Log, held: HeldOut, settings: FitSettings, label: str, record: Callable[[Log], _Recorded]
) -> Dealt:
    count, needs = settings.folds or _DEFAULT_FOLDS, [ROW_KEY]
    if unit := settings.unit and log.single(settings.unit, "--unit").name:
        reading, slot = source(log, held, unit)
        log = with_stage(log, _UNIT, LongType(), partial(hashes_of, reading), slot)
        needs.append(_UNIT)
    dealt = with_stage(log, FOLD, LongType(), partial(held_out.dealt, count, settings.seed), *needs)
    rows = record(dealt)
    sizes = rows.folds["count"]
    if unit and len(sizes) == 1:
        raise InputError(
            f"--unit {unit} puts all rows into one fold, so none can be held out. Name a "
            "column with more values, or leave --unit out."
        )
    held = replace(held, folds=count, rows=int(sizes.sum()), are_alike=are_alike(rows.shards))
    if held.are_alike and not unit:
        # Equal rows are dealt one by one, in a way that does not depend on the order of the log.
        place = "row_number() over (partition by key, label order by key)"
        fold = f"pmod(xxhash64({settings.seed}, key, label, {place}), {count})"
        apart = SqlStage(fold, {"key": ROW_KEY, "label": label}, [FOLD], sees_all_rows=True)
        dealt = (in_frame(log) if log.kept else log).computing([apart], {FOLD: LongType()})
        rows = record(dealt)
    others = [[other for other in range(count) if other != own] for own in range(count)]
    return Dealt(held, rows.packs, others, dealt)


def _with_times(log: Log, held: HeldOut, periods: Periods, settings: FitSettings) -> Log:
    """Add each row's period, its time, and when its label arrived if a column says so."""
    columns = [
        periods.column,
        *([log.single(settings.label_time, "--label-time")] if settings.label_time else []),
    ]
    row, *later = (look_at(log, column, "--label-time") for column in columns)
    clocks = on_one_scale(log, row, later, "--label-time")
    for slot, at in ((_TIME, 0), (_KNOWN, -1)):
        log = with_stage(log, slot, DoubleType(), clocks[at].micros, columns[at].slot)
    log = with_stage(log, _END, DoubleType(), np.fmax, _TIME, _KNOWN)
    log = with_instant(log, held, periods.column.name)
    period = partial(held_out.period_of, periods, None)
    return with_stage(log, FOLD, LongType(), period, periods.column.slot)


def _in_time(log: Log, held: HeldOut, periods: Periods, rows: _Recorded, delay: int) -> Dealt:
    """A period learns from the earlier ones whose labels have all arrived when it starts."""
    folds = rows.folds
    sources = [
        np.flatnonzero(~(folds["end"][:place] + delay >= start)).tolist()
        for place, start in enumerate(folds["start"])
    ]
    last = np.fmax.reduce(folds["instant"], initial=-np.inf)
    held = replace(
        held,
        folds=len(sources),
        periods=folds["fold"].tolist(),
        rows=int(folds["count"].sum()),
        last=int(last) if np.isfinite(last) else None,
    )
    place = partial(held_out.period_of, periods, held.periods)
    log = with_stage(log, FOLD, LongType(), place, periods.column.slot)
    return Dealt(held, rows.packs, sources, log)
