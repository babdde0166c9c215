"""Finds the rows of a log that took part in a fit, and the fold that each was in."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial

from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql.types import DoubleType, LongType, StringType

from logsieve.computed.joins import looking_up
from logsieve.engine.flow import frame_of, table_of
from logsieve.engine.scan import known_causes, scan
from logsieve.engine.shards import estimated_bytes
from logsieve.engine.sinks import TO_DRIVER
from logsieve.errors import EmptyInput, InputError, counted, listing
from logsieve.features.lookups import KEY, Lookup, Table
from logsieve.features.stages import SqlStage, as_floats, as_levels
from logsieve.features.steps.held_out import drawn_fold
from logsieve.features.steps.pipeline import UNKNOWN_FOLD, HeldOut
from logsieve.jobs.transform.columns import FittedPipeline, Steps, with_stage
from logsieve.jobs.transform.emitted import frame_in
from logsieve.jobs.transform.held_out.rows import (
    FOLD,
    INSTANT,
    ROW_KEY,
    are_alike,
    with_instant,
    with_key,
)
from logsieve.jobs.transform.held_out.task import (
    CROWD,
    ROWS,
    RowFigures,
    RowsJob,
    matches,
    recorded,
    repeats,
)
from logsieve.sources.log import Log

# Up to so many of the fit's rows are sent to every task.
TASK_ROWS = 1_000_000
# New rows that came as often as the fit's for so many kinds would come more often for some.
_LEAST_EXACT = 20
_COUNT, _FITTED = "_logsieve_equal_rows", "_logsieve_fitted_rows"


@dataclass(frozen=True)
class Recognised:
    log: Log
    # The slot of each row's fold. It is None if all rows get the values that serving gives.
    fold: str | None = None
    rows: int = 0
    warnings: list[str] = field(default_factory=list)


def recognise(log: Log, fitted: FittedPipeline, out_of_fold: bool | None) -> Recognised:
    """Look for the fit's rows. With `out_of_fold`, the user has said whether the log holds them."""
    pipeline, held = fitted.pipeline, fitted.pipeline.held_out
    if out_of_fold is False or not pipeline.supervised_outputs:
        return Recognised(log)
    if not held:
        return _of_format_1(log, fitted, bool(out_of_fold))
    with known_causes(log.description):
        found = _recognised(log, fitted, held, bool(out_of_fold))
        if out_of_fold and not found.rows:
            raise InputError(
                "--out-of-fold: no row of the input took part in the fit. They are known by "
                f"{listing(held.columns)}, which must hold the values that they held then."
            )
    return found


def _recognised(log: Log, fitted: FittedPipeline, held: HeldOut, is_certain: bool) -> Recognised:
    names = [name for name in held.columns if _has(log, name)]
    if not names or not _may_hold_fitted_rows(log, held, names):
        return Recognised(log)
    if (packs := fitted.packs) is None:
        raise InputError(
            "This copy of the fit lacks the folder held_out, so it serves only new rows. Use the "
            "fit's whole directory, or if the rows are new, set `out_of_fold: false`."
        )

    def fitted_rows(hashes: Sequence[str], more: Sequence[str] = ()) -> DataFrame:
        types = dict.fromkeys(["key", "fold", "count", *more], LongType())
        return frame_in(packs, ROWS, types, partial(recorded, hashes, held.periods, more))

    # What came before a row is the same for all rows that equal it.
    hashes, alike = held.slots(names), held.time not in names and held.are_alike
    if held.time not in names and names != held.columns:
        rows = Log(frame=fitted_rows(hashes, [*hashes, "label"]).drop("fold"), columns=[])
        slots = {name: name for name in rows.frame.columns}
        alike = are_alike(_scanned(rows, RowsJob(slots, repeats), 8 * held.rows * len(slots)))
    # Equal rows lie in different folds, and only their label narrows down in which.
    by_label = alike and _has(log, held.label)
    names += [held.label] * by_label
    keyed = with_key(log, held, names)
    keyed = _with_folds(keyed, held, fitted_rows(hashes + ["label"] * by_label), by_label)
    matched, are_the_fits = _compare(keyed, held)
    if not matched:
        return Recognised(log)
    if alike and not (are_the_fits or is_certain):
        doubt = (
            f"Many rows are equal in {listing(names[:-1], 5)}, so the fit's rows cannot be told "
            "from new ones, and all got the values that serving gives. To train on rows of the "
            "fit, keep a column of ids in the fit's log and in this one, or add --out-of-fold."
        )
        return Recognised(log, warnings=[doubt] if by_label else [])
    return Recognised(keyed, FOLD, matched)


def _has(log: Log, name: str) -> bool:
    try:
        return log.single(name, "--fitted").name not in log.ambiguous
    except InputError:
        return False


def _may_hold_fitted_rows(log: Log, held: HeldOut, names: Sequence[str]) -> bool:
    """A later log is told by its time alone, with no join."""
    if not held.time or held.time not in names or held.last is None:
        return True
    times = frame_of(with_instant(log, held, held.time), [INSTANT]).toDF("instant")
    return not times.where(f"instant is null or instant <= {int(held.last)}L").isEmpty()


def _scanned(log: Log, job: RowsJob, size: float | None) -> list[RowFigures]:
    try:
        return scan(log, job, TO_DRIVER, reader="auto", shards=None, size=size).results
    except EmptyInput:
        return []


def _compare(log: Log, held: HeldOut) -> tuple[int, bool]:
    """Count the rows that equal one of the fit's, and tell whether chance cannot explain them.

    It cannot if the log is the fit's, or evidently a part of it, or evidently holds all of it.
    """
    job = RowsJob({"key": ROW_KEY, "fitted": _FITTED}, matches)
    shards = _scanned(log, job, estimated_bytes(log.frame))
    found = sum((Counter(shard.figures) for shard in shards), Counter[str]())
    fewer, more = found["fewer"] or found["met"] < held.rows, found["more"]
    is_one_sided = not (fewer and more) and found["exact"] >= _LEAST_EXACT
    return found["matched"], not (fewer or more) or is_one_sided


def _with_folds(log: Log, held: HeldOut, rows: DataFrame, by_label: bool) -> Log:
    """Add each row's FOLD, and how many of the fit's rows equal it."""
    # A crowd's own labels are in the value of every fold, where each counts for little.
    of_several = f"if(sum(count) < {CROWD}, {UNKNOWN_FOLD}, null)"
    found = {FOLD: f"if(min(fold) = max(fold), min(fold), {of_several})"}
    if by_label:
        rows = rows.groupBy("key", "fold").agg(F.sum("count").alias("count"))
        cells = "sort_array(collect_list(struct(fold, count)))"
        found = {f"{FOLD}_{name}s": f"{cells}.{name}" for name in ("fold", "count")}
    columns = found | {_COUNT: "sum(count)"}
    kinds = rows.groupBy("key").agg(*(F.expr(sql).alias(slot) for slot, sql in columns.items()))
    side = kinds.selectExpr(f"string(key) as {KEY}", *columns)
    log = with_stage(log, f"{ROW_KEY}_text", StringType(), as_levels, ROW_KEY)
    lookup = Lookup(f"{ROW_KEY}_text", None, {slot: slot for slot in columns}, "the fit's rows")
    whole = Table(table_of(side), lookup.subject) if held.rows <= TASK_ROWS else None
    log = looking_up(log, lookup, Log(frame=side, columns=[]), whole)
    log = with_stage(log, _FITTED, DoubleType(), as_floats, _COUNT)
    return with_stage(log, FOLD, DoubleType(), drawn_fold, ROW_KEY, *found) if by_label else log


def _of_format_1(log: Log, fitted: FittedPipeline, out_of_fold: bool) -> Recognised:
    """Such a fit does not know its rows. It may have folds, which any row can be dealt to."""
    pipeline = fitted.pipeline
    if not out_of_fold:
        with known_causes(log.description):
            rows = frame_of(log, [log.columns[0].slot]).count()
        doubt = (
            f"The input has {counted(rows, 'row')}, as the fit had. If they are the same, each "
            f"row's own label leaks into {listing(pipeline.supervised_outputs, 3)}, since an "
            "earlier release made this fit. Fit it again."
        )
        return Recognised(log, warnings=[doubt] if rows == pipeline.record["rows"] else [])
    if not (folds := pipeline.folds):
        raise InputError(
            "--out-of-fold: an earlier release made this fit without folds. Fit again."
        )

    steps = Steps(log, fitted)
    steps.add(folds.columns)
    levels = {f"level_{at}": steps.level(name) for at, name in enumerate(folds.columns)}
    sql = f"pmod(xxhash64({int(folds.seed)}, {', '.join(levels)}), {int(folds.count)})"
    return Recognised(
        steps.log.computing([SqlStage(sql, levels, [FOLD])], {FOLD: LongType()}), FOLD
    )
