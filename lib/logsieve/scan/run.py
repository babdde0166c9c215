"""One pass: map chunks to states, shuffle them by shard, and reduce each shard to a summary."""

import json
import re
from dataclasses import dataclass
from functools import partial
from typing import Any

from pyspark.errors import PySparkException

from logsieve.errors import InputError
from logsieve.scan.readers import Reader, choose_reader
from logsieve.scan.shards import shard_count, shard_keys
from logsieve.scan.shipping import ship_package
from logsieve.scan.tasks import MISTAKE_MARK, Job, map_task, reduce_task
from logsieve.sources.failures import reading_mistakes
from logsieve.sources.log import Log
from logsieve.state.codec import decode

_BLOBS = "shard int, blob binary"


@dataclass(frozen=True)
class Scanned:
    # What `job.finish` returned for each shard.
    shards: list[Any]
    reader: Reader


def scan(log: Log, job: Job, reader: str, shards: int | None, size: float | None) -> Scanned:
    """`size` is about how many bytes the job's states may reach."""
    chosen = choose_reader(log, job.columns, reader)
    ship_package(log.frame.sparkSession)
    shards = shards or shard_count(log.frame.sparkSession, size)
    summaries = (
        chosen.frame.mapInArrow(partial(map_task, job, chosen.read, shard_keys(shards)), _BLOBS)
        .repartition(shards, "shard")
        .mapInArrow(partial(reduce_task, job), _BLOBS)
    )
    with reading_mistakes(log.description):
        try:
            rows = summaries.collect()
        except PySparkException as failure:
            raise_known_cause(str(failure))
            raise
    if not rows:
        raise InputError(f"The input {log.description} is empty: it has no rows{log.filtered}.")
    rows.sort(key=lambda row: row.shard)
    return Scanned([decode(bytes(row.blob)) for row in rows], chosen)


def raise_known_cause(failure: str) -> None:
    if marked := re.search(f'{MISTAKE_MARK}(".*")', failure):
        raise InputError(json.loads(marked[1])) from None
    if absent := re.search(r"No module named '(numpy|pyarrow|pandas)'", failure):
        raise InputError(
            f"The executors' Python has no {absent[1]}. Set PYSPARK_PYTHON to a Python that has "
            "numpy and pyarrow, before the Spark session starts."
        ) from None
