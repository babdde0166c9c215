"""Writes a day's states to Parquet files, and scans stored days. No state passes the driver."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession

from logsieve import session
from logsieve.engine.scan import scan
from logsieve.engine.shards import shard_count
from logsieve.engine.sinks import TO_DRIVER
from logsieve.jobs.nightly.window_task import WindowJob
from logsieve.kernels.arrays import dealt
from logsieve.sources.log import Log
from logsieve.store.folders import unglobbed

_COLUMNS = "date string, subject string, shard int, shards int, blob binary"
# The fixed cost of one day in a merge, counted as bytes.
_OVERHEAD = 200_000
# A reducer holds the blobs of all its merges, so they may decode to about this much.
_SHARD_BYTES = 512 << 20
# On a few cores, each reads all the files itself. Planning that pays only for a large window.
_FEW_CORES, _WORTH_PLANNING, _MOST_FOR_A_CORE = 8, 64 << 20, 768 << 20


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


def scan_files(spark: SparkSession, files: Sequence[str], job: WindowJob) -> dict[str, Any]:
    """Return the result of each of the job's merges, by its number."""
    costs = [merge.size + _OVERHEAD * len(merge.dates) for merge in job.merges]
    size = sum(merge.size + _OVERHEAD for merge in job.merges)
    shards = min(max(shard_count(spark, size), size // _SHARD_BYTES), len(costs))
    reader = "general"
    cores = session.cores(spark) if size >= _WORTH_PLANNING else 0
    if cores <= _FEW_CORES and size < cores * _MOST_FOR_A_CORE:
        reader, shards = "auto", min(cores, len(costs))
    job = replace(job, shards=dealt(costs, shards))
    log = Log(
        frame=_read(spark, files, _COLUMNS), columns=job.columns, description="the stored states"
    )
    scanned = scan(log, job, TO_DRIVER, reader=reader, shards=shards, size=size)
    return job.join_shards(scanned.results).found


def _read(spark: SparkSession, paths: Sequence[str], columns: str) -> DataFrame:
    """Whatever the session's settings, a lost or damaged file must not pass for a whole one."""
    strict = spark.read.option("parquet.page.verify-checksum.enabled", "true")
    for option in ("ignoreMissingFiles", "ignoreCorruptFiles"):
        # The direct reader refuses these options, so they are given only where they are needed.
        if spark.conf.get(f"spark.sql.files.{option}") != "false":
            strict = strict.option(option, "false")
    return strict.schema(columns).parquet(*map(unglobbed, paths))
