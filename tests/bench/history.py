"""--history against the same columns from hand-written Spark windows."""

import argparse
import sys
from functools import partial

import numpy as np
import pyarrow as pa

from logsieve.options.enriching import seconds_of
from logsieve.options.log import LogSettings
from logsieve.sources.preparing import open_log
from tests.bench import harness, logs

KEYS = ("user", "item", "user,category")
WINDOWS = ("1h", "7d", "all")


def part(rng, rows, heavy=0.0):
    """Fourteen days of 200,000 users and 20,000 items. One user has the share `heavy`."""
    user = np.where(rng.random(rows) < heavy, 0, rng.integers(1, 200_000, rows))
    item = rng.integers(0, 20_000, rows)
    micros = 1_714_521_600 * 10**6 + rng.integers(0, 14 * 86_400, rows) * 10**6
    columns = {"user": user, "item": item, "category": item % 50, "click": rng.random(rows) < 0.1}
    return pa.table(columns | {"ts": pa.array(micros, pa.timestamp("us", "UTC"))})


def by_logsieve(spark, path):
    settings = LogSettings(
        label="click", time="ts", history=KEYS, history_window=WINDOWS, label_delay="0s"
    )
    open_log(spark, path, settings).frame.write.format("noop").mode("overwrite").save()


def by_hand(spark, path):
    """Its prior is a constant, which spares it the scan that a prior without a leak needs."""
    columns = []
    for key in KEYS:
        for window in WINDOWS:
            start = "unbounded" if window == "all" else seconds_of(window)
            frame = f"range between {start} preceding and 1 preceding"
            over = f"over (partition by {key} order by t {frame})"
            rows, clicks = f"count(y) {over}", f"nvl(sum(y) {over}, 0)"
            columns += [rows, clicks, f"({clicks} + 2) / ({rows} + 20)"]
        columns.append(f"t - max(t) {over}")
    log = spark.read.parquet(path).selectExpr("*", "unix_seconds(ts) as t", "double(click) as y")
    named = (f"{sql} as c{at}" for at, sql in enumerate(columns))
    log.selectExpr("*", *named).write.format("noop").mode("overwrite").save()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=4_000_000)
    parser.add_argument("--rounds", type=int, default=3)
    given = parser.parse_args()
    even = logs.cached("visits", given.rows, part)
    skewed = logs.cached("visits-skewed", given.rows, partial(part, heavy=0.5))
    spark = harness.start_spark()
    small = logs.cached("visits", 400_000, part)
    by_logsieve(spark, small), by_hand(spark, small)
    contenders = {
        "--history": partial(by_logsieve, spark, even),
        "hand-written windows": partial(by_hand, spark, even),
        "--history, one user on half of the rows": partial(by_logsieve, spark, skewed),
    }
    times = harness.medians(contenders, given.rounds, warm_up=False)
    harness.report_times(times)
    ours, theirs, with_skew = times.values()
    met = [
        harness.report("--history / hand-written", ours / theirs, most=1),
        harness.report("skewed / even", with_skew / ours, most=1.5),
    ]
    sys.exit(not all(met))
