"""Times the whole screen, tables written, against Spark's own floors and three peers."""

import argparse
import sys
import tempfile

from pytest import approx

import logsieve
from logsieve.engine.readers import packed
from tests.bench import harness, logs, peers

# Rows, how to make them, the least MLlib ÷ direct, and the most direct ÷ DuckDB.
LOGS = {
    "clicks": (4_000_000, logs.clicks_part, 10, 2.0),
    "wide": (1_000_000, logs.wide_part, 35, 1.0),
}
TYPES = {"string": "text", "bigint": "integer", "double": "double"}


def consume(batches):
    for _ in batches:
        pass
    yield from ()


def check_agreement(features, peer, rows):
    """So that a peer is known to have done the work. A double's buckets differ a little."""
    assert set(peer) == set(features.feature)
    for row in features[features.kind == "category"].itertuples():
        assert peer[row.feature] == approx(row.mi, rel=1e-5, abs=1e-9)
    for row in features[features.type == "float"].itertuples():
        assert peer[row.feature] == approx(row.mi, rel=0.1, abs=peers.BINS / rows)


def run(spark, name, scale, rounds, with_slow_peers):
    rows, make_part, speedup, to_duckdb = LOGS[name]
    rows = int(rows * scale)
    path = logs.cached(name, rows, make_part)

    def log():
        return spark.read.parquet(path)

    types = {column: TYPES[kind] for column, kind in log().drop("click").dtypes}
    with tempfile.TemporaryDirectory() as out:

        def screen(reader):
            return logsieve.screen(path, "click", reader=reader, out=out, overwrite=True)

        contenders = {
            "bare scan": lambda: log().write.save(None, "noop", "append"),
            "empty mapInArrow": lambda: log().mapInArrow(consume, "n int").collect(),
            "the same, packed": lambda: packed(log())[0].mapInArrow(consume, "n int").collect(),
            "direct reader": lambda: screen("direct"),
            "general reader": lambda: screen("general"),
            "DuckDB": lambda: peers.duckdb_queries(path, types),
        }
        times = harness.medians(contenders, rounds)
        features = screen("direct").features
    print(f"{name}: {rows:,} rows")
    harness.report_times(times)
    check_agreement(features, peers.duckdb_queries(path, types), rows)
    direct, general = times["direct reader"], times["general reader"]
    met = [
        harness.report("direct / bare scan", direct / times["bare scan"], most=1.0),
        harness.report("general / empty mapInArrow", general / times["empty mapInArrow"], most=1.2),
        harness.report("direct / DuckDB", direct / times["DuckDB"], most=to_duckdb),
        harness.report("largest Python worker, MB", harness.worker_peak_megabytes(), most=1_500),
    ]
    if with_slow_peers:
        peers.spark_queries(log().limit(20_000), types)
        in_sql = harness.seconds(
            lambda: check_agreement(features, peers.spark_queries(log(), types), rows)
        )
        peers.mllib_chain(log().limit(20_000))
        in_mllib = harness.seconds(lambda: peers.mllib_chain(log()))
        harness.report_times({"Spark SQL": in_sql, "MLlib chain": in_mllib})
        met += [harness.report("MLlib / direct", in_mllib / direct, least=speedup)]
    return all(met)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--log", choices=LOGS, action="append")
    parser.add_argument("--scale", type=float, default=1.0, help="share of the usual rows")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--quick", action="store_true", help="without Spark SQL and MLlib")
    given = parser.parse_args()
    spark = harness.start_spark()
    results = [
        run(spark, name, given.scale, given.rounds, not given.quick) for name in given.log or LOGS
    ]
    sys.exit(not all(results))
