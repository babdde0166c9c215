"""Scans a day into files of states, and reduces stored days. No state passes the driver."""

from __future__ import annotations

import json
from collections.abc import Sequence
from functools import partial
from typing import Any

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from logsieve.engine.scan import BLOBS, Scanned, collected, known_causes, shuffled
from logsieve.engine.shards import dealt, shard_count, shard_keys
from logsieve.engine.shipping import ship_package
from logsieve.jobs.nightly.day_task import DayJob
from logsieve.jobs.nightly.state_file_tasks import COLUMNS, SUMMARIES, store_task, window_task
from logsieve.jobs.nightly.window_task import WindowJob
from logsieve.sources.log import Log
from logsieve.store.folders import unglobbed

_ROUTES = "array<struct<subject:string, work:int, piece:int, pieces:int, task:int>>"
# What a piece of work costs beyond its bytes, in bytes.
_OVERHEAD = 200_000


def scan_to_files(
    date: str,
    location: str,
    log: Log,
    job: DayJob,
    reader: str,
    shards: int | None,
    size: float | None,
) -> Scanned:
    """Write `location/part=states`. There are no summaries if the log has no rows."""
    blobs, chosen, keys = shuffled(log, job, reader, shards, size)
    rows = blobs.mapInArrow(partial(store_task, job, date, keys), f"{COLUMNS}, part string")
    # The blobs are compressed already, and large: Parquet must look at its size after each.
    options = {"compression": "none", "parquet.enable.dictionary": "false"}
    options |= {f"parquet.page.size.row.check.{end}": "1" for end in ("min", "max")}
    with known_causes(log.description):
        rows.write.options(**options).partitionBy("part").parquet(location)
        written = _read(log.frame.sparkSession, [location], ", part string")
        return Scanned(collected(written.where(F.col("part") == SUMMARIES)), len(keys), chosen)


def reduce_files(spark: SparkSession, files: Sequence[str], job: WindowJob) -> list[Any]:
    """What `job.reduce` gives for each of its works."""
    ship_package(spark)
    costs = [work.size + _OVERHEAD for work in job.works]
    tasks = min(shard_count(spark, sum(costs)), len(costs))
    keys = shard_keys(tasks)
    routes = [
        {"subject": w.subject, "work": n, "piece": w.piece, "pieces": w.pieces, "task": keys[task]}
        for n, (w, task) in enumerate(zip(job.works, dealt(costs, tasks), strict=True))
    ]
    listed = spark.range(1).select(F.inline(F.from_json(F.lit(json.dumps(routes)), _ROUTES)))
    # Shards and pieces are both equal ranges of one hash, so any two counts of them can meet.
    overlap = "piece * shards < (shard + 1) * pieces AND shard * pieces < (piece + 1) * shards"
    with known_causes("the stored states"):
        rows = _read(spark, files).join(F.broadcast(listed), "subject").where(overlap)
        rows = rows.repartition(tasks, "task").sortWithinPartitions("work")
        rows = rows.select("work", "date", "shards", "blob")
        return collected(rows.mapInArrow(partial(window_task, job), BLOBS))


def _read(spark: SparkSession, paths: Sequence[str], more_columns: str = "") -> DataFrame:
    """Whatever the session's settings, a lost file must not pass for an empty one."""
    reader = spark.read.schema(COLUMNS + more_columns)
    reader = reader.options(ignoreMissingFiles="false", ignoreCorruptFiles="false")
    return reader.parquet(*map(unglobbed, paths))
