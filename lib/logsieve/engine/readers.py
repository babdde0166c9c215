"""Chooses how rows reach the kernels: through Spark, or from Parquet files directly."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass
from functools import partial

from pyspark.sql import DataFrame

from logsieve import session
from logsieve.columns.spec import FLAW_SLOT, UNSEEN_SLOT
from logsieve.engine.batches import JOINED, Packs, read_packed
from logsieve.engine.job import Job, R, S
from logsieve.engine.parquet import read_row_groups
from logsieve.engine.row_groups import NotPlain, assignments
from logsieve.engine.tasks import Read
from logsieve.errors import InputError
from logsieve.sources.log import Log

_PACKED_TYPES = ("boolean", "tinyint", "smallint", "int", "bigint", "float", "double", "string")
_LEAST_IN_PACK, _MOST_IN_PACK = 4, 200


@dataclass(frozen=True)
class Reader:
    name: str
    why: str
    # `mapInArrow` runs over this frame, and `read` turns its batches into the log's chunks.
    frame: DataFrame
    read: Read


def choose_reader(log: Log, job: Job[S, R], wanted: str) -> Reader:
    if wanted == "general":
        return _general(log, job, "asked for")
    try:
        return _direct(log, job, asked=wanted == "direct")
    except NotPlain as obstacle:
        if wanted == "direct":
            raise InputError(f"--reader direct cannot be used: {obstacle}.") from None
        return _general(log, job, str(obstacle))


def packed(frame: DataFrame) -> tuple[DataFrame, Packs]:
    """Columns of one type as an array, which Spark hands to Python faster than its parts.

    It is slowest with strings, so those go as one, with an array of their lengths.
    """
    by_type, packs, added = defaultdict[str, list[str]](list), {}, []
    for slot, kind in frame.dtypes:
        by_type[kind].append(slot)
    for kind in _PACKED_TYPES:
        for start in range(0, len(by_type[kind]) - _LEAST_IN_PACK + 1, _MOST_IN_PACK):
            name = f"_logsieve_{kind}_{start}"
            items = packs[name] = by_type[kind][start : start + _MOST_IN_PACK]
            if kind == "string":
                added.append(f"concat_ws('', {', '.join(items)}) AS {name}{JOINED}")
                items = [f"octet_length({slot})" for slot in items]
            added.append(f"array({', '.join(items)}) AS {name}")
    inside = {slot for slots in packs.values() for slot in slots}
    return frame.selectExpr(*(slot for slot in frame.columns if slot not in inside), *added), packs


def _general(log: Log, job: Job[S, R], why: str) -> Reader:
    slots = list(dict.fromkeys(column.slot for column in job.columns))
    slots += [slot for slot in (FLAW_SLOT, UNSEEN_SLOT) if slot in log.frame.columns]
    frame = log.frame.selectExpr(*slots)
    if together := log.together if log.together in slots else None:
        frame = frame.repartition(together).sortWithinPartitions(together)
    frame, packs = packed(frame)
    return Reader("general", why, frame, partial(read_packed, packs, together))


def _direct(log: Log, job: Job[S, R], asked: bool) -> Reader:
    spark, columns = log.frame.sparkSession, job.columns
    if any(column.slot == log.together for column in columns):
        raise NotPlain("--group shuffles the rows")
    if not log.parquet_files:
        raise NotPlain(log.why_not_files)
    is_local = session.is_local(spark) and all(p.startswith("/") for p in log.parquet_files)
    if not asked and not is_local:
        raise NotPlain("the master or the files are not local")
    why = "asked for" if asked else "plain local Parquet files"
    read = partial(read_row_groups, columns, job.bounded_slots)
    return Reader("direct", why, assignments(spark, log.parquet_files, columns), read)
