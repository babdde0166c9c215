"""Times the whole screen, tables written, against Spark's own floors and its peers."""

import argparse
import sys
import tempfile

from pytest import approx

import logsieve
from logsieve.engine.flow import packed
from tests.bench import harness, logs, peers

# Rows, how to make them, and the most direct ÷ DuckDB.
LOGS = {
    "clicks": (4_000_000, logs.clicks_part, 1.0),
    "wide": (1_000_000, logs.wide_part, 0.4),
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


def run(spark, name, scale, rounds, everything):
    rows, make_part, to_duckdb = LOGS[name]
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
            "direct reader": lambda: screen("direct"),
            "DuckDB": lambda: peers.duckdb_queries(path, types),
        }
        if everything:
            contenders |= {
                "empty mapInArrow": lambda: packed(log())[0].mapInArrow(consume, "n int").collect(),
                "general reader": lambda: screen("general"),
            }
        times = harness.medians(contenders, rounds)
        result = screen("direct")
    print(f"{name}: {rows:,} rows, {result.runs.kernel[0]} kernel")
    harness.report_times(times)
    check_agreement(result.features, peers.duckdb_queries(path, types), rows)
    direct = times["direct reader"]
    met = [
        harness.report("direct / bare scan", direct / times["bare scan"], most=0.4),
        harness.report("direct / DuckDB", direct / times["DuckDB"], most=to_duckdb),
        harness.report("largest Python worker, MB", harness.worker_peak_megabytes(), most=1_500),
    ]
    if everything:
        ratio = times["general reader"] / times["empty mapInArrow"]
        met.append(harness.report("general / empty mapInArrow", ratio, most=1.2))
    return all(met)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--log", choices=LOGS, action="append")
    parser.add_argument("--scale", type=float, default=1.0, help="share of the usual rows")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--quick", action="store_true", help="without the general reader")
    given = parser.parse_args()
    spark = harness.start_spark()
    results = [
        run(spark, name, given.scale, given.rounds, not given.quick) for name in given.log or LOGS
    ]
    sys.exit(not all(results))
