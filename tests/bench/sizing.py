"""Measures what a row and a blob cost, and from that estimates a cluster's time on a large log.

That log has the columns of *clicks* many times over. It is too large for tasks of whole columns, so
its tasks divide the rows, and the rows here are timed in that shape. A blob is what one map task
hands to one shard, so their number is the product of the two.
"""

import math
from functools import partial
from pathlib import Path
from unittest import mock

import logsieve
from logsieve import session
from logsieve.engine import readers
from logsieve.engine.shards import task_bytes
from tests.bench import harness, logs

MEASURED_ROWS, MEASURED_COLUMNS, TASKS, SHARDS = 4_000_000, 40, (8, 40), (8, 40)
# The shards are those of conf/spark-defaults.conf.
CLUSTER_ROWS, CLUSTER_COLUMNS, CLUSTER_CORES, CLUSTER_SHARDS = 10**10, 500, 400, 512


def seconds_per_blob(spark):
    """What remains of the time when the cost of more tasks, and of more shards, is taken off."""
    frame = spark.read.parquet(logs.cached("clicks", 20_000, logs.clicks_part))
    screen = partial(logsieve.screen, label="click")
    grid = {
        (tasks, shards): partial(screen, frame.repartition(tasks), shards=shards)
        for tasks in TASKS
        for shards in SHARDS
    }
    for _ in range(2):
        grid[TASKS[0], SHARDS[0]]()
    least, more_shards, more_tasks, most = harness.medians(grid, 1, warm_up=False).values()
    blobs = (TASKS[1] - TASKS[0]) * (SHARDS[1] - SHARDS[0])
    return (most - more_shards - more_tasks + least) / blobs


if __name__ == "__main__":
    spark = harness.start_spark()
    cores, path = session.cores(spark), logs.cached("clicks", MEASURED_ROWS, logs.clicks_part)
    widening = CLUSTER_COLUMNS / MEASURED_COLUMNS
    size = sum(file.stat().st_size for file in Path(path).iterdir())
    size *= widening * CLUSTER_ROWS / MEASURED_ROWS
    tasks = CLUSTER_CORES * math.ceil(size / task_bytes(CLUSTER_COLUMNS) / CLUSTER_CORES)
    per_blob = widening * cores * seconds_per_blob(spark)
    for_blobs = per_blob * tasks * CLUSTER_SHARDS / CLUSTER_CORES
    print(f"{CLUSTER_COLUMNS} columns: {size / 1e9:.0f} GB in {tasks:,} tasks")
    print(f"  a blob takes {per_blob * 1e3:.1f} ms of a core, and all of them {for_blobs:.0f} s")
    scored = logs.cached("scored", MEASURED_ROWS, logs.scored_part)
    screen = partial(logsieve.screen, scored, "click", features=["i*", "c?", "c??"], time="none")
    shapes = {
        "direct": screen,
        "direct, with a time": partial(screen, time="day"),
        "general": partial(screen, reader="general"),
    }
    with mock.patch.object(readers, "_WHOLE_COLUMN_BYTES", 0):
        times = harness.medians(shapes, rounds=1)
    for shape, taken in times.items():
        per_row = widening * cores * taken / MEASURED_ROWS
        for_rows = per_row * CLUSTER_ROWS / CLUSTER_CORES
        print(f"  {shape}: a row takes {per_row * 1e6:.1f} µs, and all of them {for_rows:.0f} s")
