"""How a scan's work is shared out: among map tasks, and among reducers by shuffle keys."""

import re
from itertools import count

from pyspark.sql import DataFrame, SparkSession

from logsieve import session

_BYTES_PER_SHARD = 128 << 20
_SMALL_INPUT = 4 << 20
_UNITS = ["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"]


def task_bytes(columns: int) -> int:
    """Return the most bytes of Parquet that one task of the direct reader should read.

    A short task is cheap to retry. But every task emits a state for each column, however few its
    rows, so the tasks of a wide log must be longer.
    """
    return max(512 << 20, columns * (8 << 20))


def shard_count(spark: SparkSession, size: float | None) -> int:
    """Return enough shards for each to fit in memory, up to `spark.sql.shuffle.partitions`."""
    most, cores = session.shuffle_partitions(spark), session.cores(spark)
    if size is None:
        return min(most, 4 * cores)
    if size < _SMALL_INPUT:
        return 1
    return min(most, cores * -(-int(size) // (_BYTES_PER_SHARD * cores)))


def shard_keys(shards: int) -> list[int]:
    """Return one key for each partition of Spark's hash shuffle.

    With the keys 0, 1, 2, ... a third of the partitions would idle while others got several. If
    Spark ever changes its hash, only the balance suffers.
    """
    keys: dict[int, int] = {}
    for key in count():
        keys.setdefault(murmur3(key) % shards, key)
        if len(keys) == shards:
            break
    return list(keys.values())


def murmur3(value: int) -> int:
    """Spark's `hash` of an int: MurmurHash3 x86_32 with seed 42."""

    def rotated(word: int, by: int) -> int:
        word %= 2**32
        return (word << by | word >> 32 - by) % 2**32

    word = rotated(42 ^ rotated(value * 0xCC9E2D51, 15) * 0x1B873593, 13) * 5 + 0xE6546B64
    word = word % 2**32 ^ 4
    for factor, by in ((0x85EBCA6B, 16), (0xC2B2AE35, 13)):
        word = (word ^ word >> by) * factor % 2**32
    word ^= word >> 16
    return word - 2**32 if word >= 2**31 else word


def estimated_bytes(frame: DataFrame) -> float | None:
    """Return the optimiser's estimate of a frame's size. It reports an unknown size as 8 EiB."""
    if not session.is_connect(frame.sparkSession):  # Far faster than printing a wide plan.
        size = int(str(frame._jdf.queryExecution().optimizedPlan().stats().sizeInBytes()))
        return float(size) if size < 1024 ** _UNITS.index("EiB") else None
    # Spark uncaches the plan of a temporary view when it drops it, so this one must be our own.
    view = frame.where("'logsieve' = 'logsieve'")
    plan = frame.sparkSession.sql("EXPLAIN COST SELECT * FROM {log}", log=view).collect()[0][0]
    found = re.search(rf"sizeInBytes=([\d.]+) ({'|'.join(_UNITS[:-1])})", plan.split("\n", 2)[1])
    return float(found[1]) * 1024 ** _UNITS.index(found[2]) if found else None
