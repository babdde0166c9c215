"""Times the screen against Spark SQL and a chain of MLlib calls. Each peer runs once."""

import argparse
from functools import partial

import logsieve
from tests.bench import harness, logs, peers
from tests.bench.screen import LOGS, TYPES, check_agreement

NAMES = ("clicks", "wide")


def run(spark, name, scale):
    rows, make_part, _ = LOGS[name]
    rows = int(rows * scale)
    path = logs.cached(name, rows, make_part)
    log, screen = spark.read.parquet(path), partial(logsieve.screen, path, "click")
    types = {column: TYPES[kind] for column, kind in log.drop("click").dtypes}
    features, few = screen().features, log.limit(20_000)
    times = harness.medians({"screen": screen}, 3)

    peers.spark_queries(few, types)
    times["Spark SQL"] = harness.seconds(
        lambda: check_agreement(features, peers.spark_queries(log, types), rows)
    )
    peers.mllib_chain(few)
    times["MLlib chain"] = harness.seconds(lambda: peers.mllib_chain(log))
    print(f"{name}: {rows:,} rows")
    harness.report_times(times)
    for peer in ("Spark SQL", "MLlib chain"):
        print(f"  {peer + ' / screen':<42}{times[peer] / times['screen']:>9.2f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--log", choices=NAMES, action="append")
    parser.add_argument("--scale", type=float, default=1.0, help="share of the usual rows")
    given = parser.parse_args()
    session = harness.start_spark()
    for log_name in given.log or NAMES:
        run(session, log_name, given.scale)
