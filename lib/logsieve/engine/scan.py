"""One pass: map chunks to states, shuffle them by shard, and reduce each shard to a summary.

No task's state reaches the driver, and many shards' summaries are first joined in a tree.
"""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

from py4j.protocol import Py4JJavaError
from pyspark.errors import PySparkException
from pyspark.sql import DataFrame

from logsieve import session
from logsieve.engine.readers import Reader, choose_reader
from logsieve.engine.shards import shard_count, shard_keys
from logsieve.engine.shipping import ship_package
from logsieve.engine.tasks import MISTAKE_MARK, Job, Mapper, join_task, map_task, reduce_task
from logsieve.errors import InputError
from logsieve.sources.failures import reading_mistakes
from logsieve.sources.log import Log
from logsieve.state.codec import decode

BLOBS = "shard int, blob binary"
MOST_SUMMARIES = 8


@dataclass(frozen=True)
class Scanned:
    # What `job.finish` returned for each shard, or `job.join` for several.
    summaries: list[Any]
    shards: int
    reader: Reader


def scan(log: Log, job: Job, reader: str, shards: int | None, size: float | None) -> Scanned:
    """`size` is about how many bytes the job's states may reach."""
    blobs, chosen, keys = shuffled(log, job, reader, shards, size)
    blobs, count = blobs.mapInArrow(partial(reduce_task, job), BLOBS), len(keys)
    while hasattr(job, "join") and count > MOST_SUMMARIES:
        count = -(-count // MOST_SUMMARIES)
        blobs = blobs.repartition(count, "shard").mapInArrow(partial(join_task, job.join), BLOBS)
    with known_causes(log.description):
        summaries = collected(blobs)
    if not summaries:
        raise InputError(f"The input {log.description} is empty: it has no rows{log.filtered}.")
    return Scanned(summaries, len(keys), chosen)


def shuffled(
    log: Log, job: Mapper, reader: str, shards: int | None, size: float | None
) -> tuple[DataFrame, Reader, list[int]]:
    """The map tasks' states in a partition for each shard, the reader, and the shards' keys."""
    chosen = choose_reader(log, job, reader)
    ship_package(log.frame.sparkSession)
    keys = shard_keys(shards or shard_count(log.frame.sparkSession, size))
    blobs = chosen.frame.mapInArrow(partial(map_task, job, chosen.read, keys), BLOBS)
    return blobs.repartition(len(keys), "shard"), chosen, keys


def collected(blobs: DataFrame) -> list[Any]:
    rows = sorted(session.rows_of(blobs), key=lambda row: row["shard"])
    return [decode(bytes(row["blob"])) for row in rows]


@contextmanager
def known_causes(subject: str) -> Iterator[None]:
    """Turn a failed task into the mistake behind it, if there is one."""
    with reading_mistakes(subject):
        try:
            yield
        except (PySparkException, Py4JJavaError) as failure:
            raise_known_cause(str(failure))
            raise


def raise_known_cause(failure: str) -> None:
    if marked := re.search(f'{MISTAKE_MARK}(".*")', failure):
        raise InputError(json.loads(marked[1])) from None
    if absent := re.search(r"No module named '(numpy|pyarrow|pandas)'", failure):
        raise InputError(
            f"The executors' Python has no {absent[1]}. Set PYSPARK_PYTHON to a Python that has "
            "numpy and pyarrow, before the Spark session starts."
        ) from None
