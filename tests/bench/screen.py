"""Times the whole screen, tables written, against Spark's own floors and its peers."""

import argparse
import sys
import tempfile

from pytest import approx

import logsieve
from logsieve import session
from logsieve.engine.flow import packed
from tests.bench import harness, logs, peers

# The rows, how to make them, and in how many files.
LOGS = {
    "clicks": (4_000_000, logs.clicks_part, logs.FILES),
    "wide": (1_000_000, logs.wide_part, logs.FILES),
    "clicks-40M": (40_000_000, logs.clicks_part, 10 * logs.FILES),
}
# The most that a screen of a log may take, over what each peer takes. None sets no target.
TARGETS = {
    "clicks": {"bare scan": 0.4, "DuckDB": None},
    "wide": {"bare scan": 0.4, "DuckDB": None},
    "clicks-40M": {"DuckDB": 1, "pyarrow only decoding": 2.5},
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
    rows, make_part, files = LOGS[name]
    rows = int(rows * scale)
    path = logs.cached(name.partition("-")[0], rows, make_part, files)

    def log():
        return spark.read.parquet(path)

    types = {column: TYPES[kind] for column, kind in log().drop("click").dtypes}
    with tempfile.TemporaryDirectory() as out:

        def screen(reader):
            return logsieve.screen(path, "click", reader=reader, out=out, overwrite=True)

        others = {
            "bare scan": lambda: log().write.save(None, "noop", "append"),
            "DuckDB": lambda: peers.duckdb_queries(path, types),
            "pyarrow only decoding": lambda: peers.decode_only(path, session.cores(spark)),
        }
        contenders = {peer: others[peer] for peer in TARGETS[name]}
        contenders["direct reader"] = lambda: screen("direct")
        everything = everything and "bare scan" in contenders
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
    met = [
        harness.report(f"direct / {peer}", times["direct reader"] / times[peer], most=most)
        for peer, most in TARGETS[name].items()
    ]
    worker = harness.worker_peak_megabytes()
    met.append(harness.report("largest Python worker, MB", worker, most=1_500))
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
