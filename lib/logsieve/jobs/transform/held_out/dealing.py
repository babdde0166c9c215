"""Deals the rows of a fit to folds or periods, and records them so that `apply` knows them."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql.types import BooleanType, DoubleType, LongType

from logsieve.columns.zones import SECOND
from logsieve.computed.clocks import look_at, on_one_scale
from logsieve.engine.flow import frame_of, in_frame
from logsieve.engine.scan import known_causes
from logsieve.errors import InputError
from logsieve.features.history.definition import hashes_of
from logsieve.features.stages import SqlStage
from logsieve.features.steps import held_out, identity
from logsieve.features.steps.pipeline import HeldOut
from logsieve.jobs.periods import periods_of
from logsieve.jobs.run import Run
from logsieve.jobs.transform.columns import with_stage
from logsieve.jobs.transform.held_out.rows import (
    FOLD,
    INSTANT,
    ROW_KEY,
    are_alike,
    key_sql,
    source,
    with_hashes,
    with_instant,
    with_key,
)
from logsieve.jobs.transform.options import FitSettings
from logsieve.jobs.transform.vocabularies import Checkpoint
from logsieve.sources.log import Log
from logsieve.sources.sql.query import numbers
from logsieve.state.periods import Periods

_DEFAULT_FOLDS = 5
_LABELLED, _UNIT, _TIME, _KNOWN = (f"_logsieve_{n}" for n in ("labelled", "unit", "time", "known"))


@dataclass(frozen=True)
class Dealt:
    """How the fit's rows were dealt. A fold never tells a row's label."""

    held: HeldOut
    # Each row's hashes and its fold.
    rows: DataFrame
    # For each fold, the folds that it learns from.
    sources: list[list[int]]
    # The log with the slot FOLD.
    log: Log


def deal(run: Run, held: HeldOut, settings: FitSettings, checkpoint: Checkpoint) -> Dealt:
    periods = periods_of(run)
    if (settings.delay or settings.label_time) and not (periods or settings.history):
        flag = "--label-time" if settings.label_time else "--label-delay"
        raise InputError(f"{flag} needs rows of different times. Name the column with --time.")
    held = replace(held, time=periods.column.name if periods else None)
    log, hashes = with_hashes(run.log, held, [*held.columns, held.label])
    reading, label = source(log, held, held.label)
    log = with_stage(log, _LABELLED, BooleanType(), partial(identity.has_value, reading), label)
    names = dict(zip(hashes, [*held.slots(held.columns), "label"], strict=True))

    def recorded(log: Log, **more: str) -> DataFrame:
        named = names | {FOLD: "fold"} | {slot: name for name, slot in more.items()}
        rows = frame_of(log, [*named, _LABELLED]).where(_LABELLED)
        return checkpoint(rows.selectExpr(*(f"{slot} as {name}" for slot, name in named.items())))

    run.scans.append({"purpose": "rows", "reader": "general", "reader_why": "Spark stores them"})
    with run.step("rows", "Recording the rows"), known_causes(log.description):
        if not periods:
            log = with_key(log, held, held.columns)
            return _in_folds(log, held, settings, hashes[-1], recorded)
        timed = _with_times(log, held, periods, settings)
        rows = recorded(timed, instant=INSTANT, start=_TIME, known=_KNOWN)
        return _in_time(log, held, periods, rows, settings.delay * SECOND)


def _in_folds(
    log: Log, held: HeldOut, settings: FitSettings, label: str, record: Callable[[Log], DataFrame]
) -> Dealt:
    count, needs = settings.folds or _DEFAULT_FOLDS, [ROW_KEY]
    if unit := settings.unit and log.single(settings.unit, "--unit").name:
        reading, slot = source(log, held, unit)
        log = with_stage(log, _UNIT, LongType(), partial(hashes_of, reading), slot)
        needs.append(_UNIT)
    dealt = with_stage(log, FOLD, LongType(), partial(held_out.dealt, count, settings.seed), *needs)
    rows, hashes = record(dealt), held.slots(held.columns)
    sizes = [size for _, size in rows.groupBy("fold").count().collect()]
    if unit and len(sizes) == 1:
        raise InputError(
            f"--unit {unit} puts all rows into one fold, so none can be held out. Name a "
            "column with more values, or leave --unit out."
        )
    held, fold = (
        replace(held, folds=count, rows=sum(sizes), are_alike=are_alike(rows, hashes)),
        "fold",
    )
    if held.are_alike and not unit:
        # Equal rows are dealt one by one, in a way that does not depend on the order of the log.
        place = "row_number() over (partition by key, label order by key)"
        fold = f"pmod(xxhash64({settings.seed}, key, label, {place}), {count})"
        rows = rows.selectExpr("*", f"{key_sql(hashes)} as key")
        apart = SqlStage(fold, {"key": ROW_KEY, "label": label}, [FOLD], sees_all_rows=True)
        dealt = (in_frame(log) if log.kept else log).computing([apart], {FOLD: LongType()})
    others = [[other for other in range(count) if other != own] for own in range(count)]
    return Dealt(held, rows.selectExpr(*hashes, "label", f"int({fold}) as fold"), others, dealt)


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
    log = with_instant(log, held, periods.column.name)
    period = partial(held_out.period_of, periods, None)
    return with_stage(log, FOLD, LongType(), period, periods.column.slot)


def _in_time(log: Log, held: HeldOut, periods: Periods, rows: DataFrame, delay: int) -> Dealt:
    """A period learns from the earlier ones whose labels have all arrived when it starts."""
    measures = {"rows": "count(*)", "last": "bigint(max(instant))"}
    measures |= {"start": "min(start)", "end": "max(greatest(start, known))"}
    spans = rows.groupBy("fold").agg(*(F.expr(sql).alias(n) for n, sql in measures.items()))
    found = sorted(spans.collect())
    sources = [
        [
            at
            for at, earlier in enumerate(found[:place])
            if None in (earlier.end, own.start) or earlier.end + delay < own.start
        ]
        for place, own in enumerate(found)
    ]
    held = replace(
        held,
        folds=len(found),
        rows=sum(one.rows for one in found),
        last=max((one.last for one in found if one.last is not None), default=None),
    )
    known = [one.fold for one in found]
    fold = f"int(array_position({numbers(known or [0])}, double(fold)) - 1) as fold"
    place = partial(held_out.period_of, periods, known)
    log = with_stage(log, FOLD, LongType(), place, periods.column.slot)
    return Dealt(held, rows.selectExpr(*held.slots(held.columns), "label", fold), sources, log)
