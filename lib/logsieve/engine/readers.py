"""Chooses how rows reach the kernels: through Spark, or from Parquet files directly."""

from __future__ import annotations

import json
import pickle
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from logsieve import limits, session
from logsieve.columns.spelling import whole_key_pattern
from logsieve.engine.batches import CHUNK_ROWS, Batches, read_packed
from logsieve.engine.flow import Flow, Route, frame_of, packed
from logsieve.engine.job import Job, R, S
from logsieve.engine.parquet import GroupSize, Piece, no_slots, read_task, survey, survey_task
from logsieve.engine.shards import task_bytes
from logsieve.engine.tasks import map_column_parts, map_task
from logsieve.errors import InputError
from logsieve.kernels.arrays import dealt
from logsieve.sources.log import Log
from logsieve.sources.splits import Splits, WhyNot

_LEAST_TASK_BYTES = 1 << 20
_MOST_COLUMNS = 1_024
# The most that a task reads of whole columns. It may exceed `task_bytes`, as it saves a shuffle.
_WHOLE_COLUMN_BYTES = 2 << 30
# Every part opens every row group, which costs too much if they are shorter than this, and their
# columns take fewer bytes than so many doubles.
_LONG_GROUP_ROWS = 20_000
# Before a scan, the footers of so many splits are read.
_SURVEYED = 16


@dataclass(frozen=True)
class Reader:
    name: str
    why: str
    # `mapInArrow` runs `task` over this frame, once it is given the shards' keys.
    frame: DataFrame
    task: Callable[[Sequence[int], Batches], Batches]


def general_reader(log: Log, job: Job[S, R], why: str) -> Reader:
    route = Route.of(log, _slots(job))
    if len(route.stored) > limits.GENERAL_READER_COLUMNS:
        raise InputError(
            f"The run reads {len(route.stored):,} columns; the limit is "
            f"{limits.GENERAL_READER_COLUMNS:,} with the general reader ({why}). Split them with "
            "--features, or save the log as Parquet for the direct reader."
        )
    if log.together and log.together in route.slots:
        frame = frame_of(log, route.slots)
        group = next(column for column in job.columns if column.slot == log.together)
        if group.may_spell_numbers:  # As in `read_keys`, so that 7 and 7.0 meet in one chunk.
            key = F.regexp_replace(group.slot, whole_key_pattern(group.decimal), "$1")
            frame = frame.withColumn(group.slot, key)
        frame, packs = packed(frame.repartition(group.slot).sortWithinPartitions(group.slot))
        flow = Flow(frame, partial(read_packed, packs, group.slot))
    else:
        flow = route.general()
    return Reader("general", why, flow.frame, partial(map_task, job, flow.read))


def direct_reader(log: Log, job: Job[S, R], why: str) -> Reader:
    """Plan tasks that read Parquet by themselves, or raise WhyNot."""
    spark, route = log.frame.sparkSession, Route.of(log, _slots(job), is_direct=True)
    if log.together in route.slots:
        raise WhyNot("--group shuffles the rows")
    splits = log.splits(slots := route.stored)
    if isinstance(splits, WhyNot):
        raise splits
    pieces, sizes, groups = _sized_pieces(spark, splits)
    splits = splits.without_files()
    cores, affordable = session.cores(spark), sum(sizes) // _LEAST_TASK_BYTES

    may_share = route.is_plain and not splits.file_systems.remote and cores <= affordable
    if may_share and (whole := _whole_column_parts(job, len(slots), sum(sizes), groups, cores)):
        return _whole_column_reader(log, whole, why, splits, pieces)

    # A task holds a state for each of its columns, so a wide log's are divided among tasks. So are
    # those of a log with too few row groups for the cores.
    wanted = -(-len(slots) // _MOST_COLUMNS)
    if 0 < 2 * len(pieces) <= cores:
        wanted = max(wanted, min(cores, affordable) // len(pieces))
    parts = job.by_columns(wanted) if wanted > 1 and route.is_one_pass else [job]

    at_once = -(-cores // len(parts))
    waves = -(-sum(sizes) // (task_bytes(len(slots)) * at_once))
    shares: list[list[Piece]] = [
        [] for _ in range(min(waves * at_once, len(pieces), affordable) or 1)
    ]
    for piece, number in zip(pieces, dealt(sizes, len(shares)), strict=True):
        shares[number].append(piece)
    # Every pass must cut the same chunks, and only the last one has the job's columns.
    bounded = job.bounded_slots if route.is_plain else no_slots
    read = partial(read_task, splits, [pickle.dumps(share) for share in shares], bounded)
    if not route.is_one_pass:
        flow = route.direct(partial(read, slots), len(shares))
        return Reader("direct", why, flow.frame, partial(map_task, job, flow.read))
    routes = [Route.of(log, _slots(one), True) for one in parts] if len(parts) > 1 else [route]
    reads = [own.finishing(partial(read, own.stored, parts=len(parts))) for own in routes]
    count = len(shares) * len(parts)
    tasks = spark.range(count, numPartitions=count)
    return Reader("direct", why, tasks, partial(map_column_parts, parts, reads))


def _whole_column_parts(
    job: Job[S, R], columns: int, size: int, groups: Sequence[GroupSize], cores: int
) -> Sequence[Job[S, R]]:
    """Return the parts that the cores should run over all the rows, or none to divide the rows.

    `groups` is a sample of the row groups, which hold `size` bytes in all.
    """
    rows, sampled = sum(group.rows for group in groups), sum(group.size for group in groups)
    can_share = columns <= cores * _MOST_COLUMNS and size <= cores * _WHOLE_COLUMN_BYTES
    are_long = max(rows, sampled // (8 * columns)) >= _LONG_GROUP_ROWS * len(groups)
    # A row group that is longer than a chunk is decoded with all of a part's slots at once.
    fit = all(group.rows <= CHUNK_ROWS for group in groups)
    if not (cores > 1 and sampled and can_share and are_long and fit):
        return []
    sized = [group for group in groups if group.by_slot]
    sized_rows = sum(group.rows for group in sized)
    widths = {slot: sum(g.by_slot[slot] for g in sized) / sized_rows for slot in sized[0].by_slot}
    return job.whole_column_parts(rows * size // sampled, cores, widths)


def _whole_column_reader(
    log: Log, parts: Sequence[Job[S, R]], why: str, splits: Splits, pieces: list[Piece]
) -> Reader:
    """Give each core a task that runs its share of the parts in turn, each over all the rows."""
    spark, job = log.frame.sparkSession, parts[0]
    read = partial(read_task, splits, [pickle.dumps(pieces)], job.bounded_slots, parts=len(parts))
    routes = (Route.of(log, _slots(one.on_whole_columns(None)), True) for one in parts)
    reads = [partial(read, route.stored) for route in routes]
    tasks = spark.range(len(parts), numPartitions=session.cores(spark))
    return Reader("direct", why, tasks, partial(map_column_parts, parts, reads, is_whole=True))


def _slots(job: Job[S, R]) -> list[str]:
    return [column.slot for column in job.columns]


def _sized_pieces(
    spark: SparkSession, splits: Splits
) -> tuple[list[Piece], list[int], list[GroupSize]]:
    """Return the pieces of work, about how many bytes each will read, and the surveyed row groups.

    A few splits are cut into their row groups. Of many, a sample tells what share the columns take.
    """
    pieces = [(number, split) for number, scan in enumerate(splits.scans) for split in scan.splits]
    pieces.sort(key=lambda piece: (piece[0], piece[1].uri, piece[1].start))
    sample = pieces[:: -(-len(pieces) // _SURVEYED) or 1]
    found = _surveyed(spark, splits.without_files(), sample)
    groups = [group for own in found for group in own]
    sizes = [group.size for group in groups]
    if len(sample) < len(pieces):
        share = sum(sizes) / max(sum(split.length for _, split in sample), 1) or 1
        return pieces, [int(split.length * share) for _, split in pieces], groups
    pieces = [
        (number, split._replace(start=group.middle, length=1))
        for (number, split), own in zip(sample, found, strict=True)
        for group in own
    ]
    return pieces, sizes, groups


def _surveyed(
    spark: SparkSession, splits: Splits, pieces: Sequence[Piece]
) -> list[list[GroupSize]]:
    """On a cluster an executor opens the files, which also shows that executors can."""
    if session.is_local(spark):
        return survey(splits, pieces)
    task = partial(survey_task, splits, pieces)
    [row] = spark.range(1, numPartitions=1).mapInArrow(task, "answer string").collect()
    answer = json.loads(row["answer"])
    if isinstance(answer, str):
        raise WhyNot(f"on an executor, {answer}")
    return [[GroupSize(*group) for group in own] for own in answer]
