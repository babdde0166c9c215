"""Writes a day's states to Parquet files, and merges stored days. No state passes the driver."""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar

import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from logsieve.engine.scan import collected, known_causes
from logsieve.engine.shards import dealt, shard_count, shard_keys
from logsieve.jobs.nightly.window_task import WindowJob, window_task
from logsieve.shipping import ship_package
from logsieve.store.folders import unglobbed

_COLUMNS = "date string, subject string, shard int, shards int, blob binary"
_ROUTES = "array<struct<subject:string, merge_id:int, piece:int, pieces:int, task:int>>"
# Pairs each stored row with the merges that need it. Shards and pieces are both equal ranges of one
# hash, so a shard belongs to every piece that it overlaps, whatever their two counts are.
ROUTING = """
    SELECT /*+ BROADCAST(r) */ task, merge_id, date, shards, blob
    FROM {stored} AS s JOIN {routes} AS r USING (subject)
    WHERE piece * shards < (shard + 1) * pieces AND shard * pieces < (piece + 1) * shards
"""
# The fixed cost of a merge, counted as bytes.
_OVERHEAD = 200_000


@dataclass(frozen=True)
class ToStateFiles:
    """The sink of a day's scan. It writes the states to `location/part=states`."""

    location: str
    columns: ClassVar[Sequence[pa.Field]] = (
        pa.field("date", pa.string()),
        pa.field("subject", pa.string()),
        pa.field("shards", pa.int32()),
    )

    def receive(self, rows: DataFrame, shards: int) -> DataFrame:
        # The blobs are compressed already, and large: Parquet must check its size after each.
        options = {"compression": "none", "parquet.enable.dictionary": "false"}
        options |= {f"parquet.page.size.row.check.{end}": "1" for end in ("min", "max")}
        # The folder is this run's own, but a scan that the direct reader gave up may have made it.
        rows.write.options(**options).partitionBy("part").parquet(self.location, mode="append")
        return _read(rows.sparkSession, [self.location], f"{_COLUMNS}, part string")


def reduce_files(spark: SparkSession, files: Sequence[str], job: WindowJob) -> list[Any]:
    """Return what `job.reduce` gives for each of its merges."""
    ship_package(spark)
    costs = [merge.size + _OVERHEAD for merge in job.merges]
    keys = shard_keys(min(shard_count(spark, sum(costs)), len(costs)))
    listed = json.dumps(routes(job, [keys[task] for task in dealt(costs, len(keys))]))
    table = spark.range(1).select(F.inline(F.from_json(F.lit(listed), _ROUTES)))
    with known_causes("the stored states"):
        rows = spark.sql(ROUTING, stored=_read(spark, files, _COLUMNS), routes=table)
        rows = rows.repartition(len(keys), "task").sortWithinPartitions("merge_id")
        return collected(rows.mapInArrow(partial(window_task, job), "shard int, blob binary"))


def routes(job: WindowJob, tasks: Sequence[int]) -> list[dict[str, str | int]]:
    """Return the rows of the table `routes`, given the task of each merge."""
    return [
        {"subject": m.subject, "merge_id": n, "piece": m.piece, "pieces": m.pieces, "task": task}
        for n, (m, task) in enumerate(zip(job.merges, tasks, strict=True))
    ]


def _read(spark: SparkSession, paths: Sequence[str], columns: str) -> DataFrame:
    """Whatever the session's settings, a lost or damaged file must not pass for a whole one."""
    strict = spark.read.options(ignoreMissingFiles="false", ignoreCorruptFiles="false")
    strict = strict.option("parquet.page.verify-checksum.enabled", "true")
    return strict.schema(columns).parquet(*map(unglobbed, paths))
