"""--derive, --join and --history against a plain screen, and against hand-written windows."""

import argparse
import sys
import tempfile
from functools import partial

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import logsieve
from logsieve.computed.preparing import open_log
from logsieve.computed.surveys import GapJob
from logsieve.engine.scan import scan
from logsieve.engine.sinks import TO_DRIVER
from logsieve.features.history.windows import seconds_of
from logsieve.options.log import LogSettings
from logsieve.state.tally import Tally
from tests.bench import harness, logs

KEYS = ("user", "item", "user,category")
WINDOWS = ("1h", "7d", "all")
START, DAYS = 1_714_521_600, 14


def times(seconds):
    return pa.array((START + seconds) * 10**6, pa.timestamp("us", "UTC"))


def part(rng, rows, heavy=0.0):
    """Fourteen days of 200,000 users and 20,000 items. One user has the share `heavy`."""
    user = np.where(rng.random(rows) < heavy, 0, rng.integers(1, 200_000, rows))
    item = rng.integers(0, 20_000, rows)
    columns = {"user": user, "item": item, "category": item % 50, "click": rng.random(rows) < 0.1}
    return pa.table(columns | {"ts": times(rng.integers(0, DAYS * 86_400, rows))})


def timed_clicks(rng, rows):
    log = logs.clicks_part(rng, rows).append_column("user", [rng.integers(0, 100_000, rows)])
    return log.append_column("ts", times(np.sort(rng.integers(0, DAYS * 86_400, rows))))


def by_logsieve(spark, path):
    """Every new column is made in the tasks, as for any job, and then dropped."""

    class Read(GapJob):
        def accumulate(self, chunk):
            return Tally(min(len(chunk.column(slot)) for slot in self.slots))

    options = {"history": KEYS, "history_window": WINDOWS, "label_delay": "0s"}
    log = open_log(spark, path, LogSettings(label="click", time="ts", **options))
    scan(log, Read([*log.added.values()]), TO_DRIVER, reader="direct", shards=1, size=None)


def windows():
    """Their prior is a constant, which spares them the scan that a prior without a leak needs."""
    columns = []
    for key in KEYS:
        for window in WINDOWS:
            start = "unbounded" if window == "all" else seconds_of(window)
            frame = f"range between {start} preceding and 1 preceding"
            over = f"over (partition by {key} order by t {frame})"
            rows, clicks = f"count(y) {over}", f"coalesce(sum(y) {over}, 0)"
            columns += [rows, clicks, f"({clicks} + 2) / ({rows} + 20)"]
        columns.append(f"t - max(t) {over}")
    return [f"{sql} as c{at}" for at, sql in enumerate(columns)]


def by_hand(spark, path):
    log = spark.read.parquet(path).selectExpr("*", "unix_seconds(ts) as t", "double(click) as y")
    log.selectExpr("*", *windows()).write.format("noop").mode("overwrite").save()


def by_duckdb(path):
    log = f"select *, epoch(ts)::bigint as t, click::double as y from '{path}/*.parquet'"
    duckdb.sql(
        f"select sum(columns(*)) from (select {', '.join(windows())} from ({log}))"
    ).fetchall()


def beside_a_screen(rows, rounds):
    path, rng = logs.cached("timed-clicks", rows, timed_clicks), np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as folder:
        facts = {"user": np.arange(100_000), "age": rng.integers(18, 90, 100_000)}
        facts |= {"plan": rng.choice([*"abc"], 100_000)}
        pq.write_table(pa.table(facts), f"{folder}/users.parquet")
        versions = facts | {"c8": pq.read_table(path, columns=["c8"])["c8"][:100_000]}
        versions["since"] = times(rng.choice(DAYS * 86_400, 100_000, replace=False))
        pq.write_table(pa.table(versions).drop_columns("user"), f"{folder}/versions.parquet")
        options = {
            "--derive hour(ts)": ({"derive": "h=hour(ts)"}, 1.25),
            "--derive that only Spark knows": ({"derive": "h=bit_count(user)"}, 1.5),
            "--history user": ({"history": "user", "label_delay": "0s"}, 1.8),
            "--join": ({"join": f"{folder}/users.parquet on user"}, 1.4),
            "--join asof": ({"join": f"{folder}/versions.parquet on c8 asof since"}, 1.4),
        }
        screen = partial(logsieve.screen, path, "click", reader="direct")
        contenders = {name: partial(screen, **own) for name, (own, _) in options.items()}
        harness.report_times(took := harness.medians({"screen": screen, **contenders}, rounds))
    return [
        harness.report(f"{name} / screen", took[name] / took["screen"], most=most)
        for name, (_, most) in options.items()
    ]


def beside_windows(spark, rows, rounds):
    even, small = (logs.cached("visits", size, part) for size in (rows, 400_000))
    skewed = logs.cached("visits-skewed", rows, partial(part, heavy=0.5))
    by_logsieve(spark, small), by_hand(spark, small)
    contenders = {
        "3 keys, 3 windows": partial(by_logsieve, spark, even),
        "one user on half of the rows": partial(by_logsieve, spark, skewed),
    }
    once = {
        "hand-written windows": partial(by_hand, spark, even),
        "DuckDB's windows": partial(by_duckdb, even),
        "ten times the rows": partial(
            by_logsieve, spark, logs.cached("visits", 10 * rows, part, 80)
        ),
    }
    took = harness.medians(contenders, rounds, False) | harness.medians(once, 1, False)
    harness.report_times(took)
    ours, with_skew, theirs, _, large = took.values()
    return [
        harness.report("--history / hand-written", ours / theirs, most=0.25),
        harness.report("skewed / even", with_skew / ours, most=1.5),
        harness.report("ten times the rows", large / ours, most=11),
        harness.report("a worker's peak, MB", harness.worker_peak_megabytes(), most=1_500),
    ]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=4_000_000)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--only", choices=["screen", "windows"])
    given = parser.parse_args()
    spark = harness.start_spark()
    met = [] if given.only == "screen" else beside_windows(spark, given.rows, given.rounds)
    met += [] if given.only == "windows" else beside_a_screen(given.rows, given.rounds)
    sys.exit(not all(met))
