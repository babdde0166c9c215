"""How the screen's time and memory grow: each case against its base, with a 2 GB driver.

Every case runs in a process of its own, so that its peaks of memory are its own.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path
from unittest import mock

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

import logsieve
from logsieve import session
from logsieve.engine import scan
from tests.bench import harness, logs, peers

ROWS, WIDE_ROWS, IDS, SMALL_FILES = 4_000_000, 400_000, 50_000_000, 5_000
NEAR = 1.5


def even():
    return logs.cached("clicks", ROWS, logs.clicks_part)


def wide(columns, rows=WIDE_ROWS):
    return logs.cached(f"wide{columns}", rows, partial(logs.wide_part, columns=columns), 4)


def ids_part(rng, rows):
    """128 random bits in hex, which never repeat."""
    ids = pa.array(np.frombuffer(rng.bytes(16 * rows).hex().encode(), "S32")).cast(pa.string())
    return pa.table({"click": logs.draw_clicks(rng, np.full(rows, -2.0)), "id": ids})


def in_files(files, table, folder):
    rows = len(table) // files
    for part in range(files):
        pq.write_table(table.slice(part * rows, rows), folder / f"part-{part}.parquet")


def with_one_heavy_level(table, folder):
    heavy = np.random.default_rng(0).random(len(table)) < 0.9
    skewed = pc.if_else(heavy, "ffffffff", table["c25"])
    in_files(logs.FILES, table.drop_columns("c25").append_column("c25", skewed), folder)


def tiny_tasks(tasks):
    """A hundred rows in each task, through the general reader."""
    columns = ["int(rand(1) < 0.2) AS click", "rand(2) AS x", "string(id % 1000) AS level"]
    return lambda spark: spark.range(100 * tasks, numPartitions=tasks).selectExpr(*columns)


# The input, its options, its base, and how many times as long as its base it may take.
CASES = {
    "even": (even, {}, None, None),
    "10x rows": (lambda: logs.cached("clicks", 10 * ROWS, logs.clicks_part, 80), {}, "even", 11),
    "skew": (lambda: logs.recut("skew", even(), with_one_heavy_level), {}, "even", NEAR),
    "one file": (lambda: logs.recut("one", even(), partial(in_files, 1)), {}, "even", NEAR),
    "small files": (
        lambda: logs.recut("small", even(), partial(in_files, SMALL_FILES)),
        {},
        None,
        None,
    ),
    "200 columns": (partial(wide, 200), {}, None, None),
    "2,000 columns": (partial(wide, 2_000), {}, "200 columns", 11),
    "20,000 columns": (partial(wide, 20_000, 20_000), {}, None, None),
    "50M ids": (lambda: logs.cached("ids", IDS, ids_part, 50), {}, None, None),
    "200 tasks": (partial(tiny_tasks, 200), {"shards": 16}, None, None),
    "2,000 tasks": (partial(tiny_tasks, 2_000), {"shards": 16}, "200 tasks", 11),
}


# The most that a case may take, over what pyarrow needs only to decode its files.
TO_DECODING = {"small files": 2}


def decoded_elsewhere(path, cores):
    """In a child process, so that the driver's peak of memory stays its own."""
    if not (child := os.fork()):
        peers.decode_only(path, cores)
        os._exit(0)
    assert os.waitpid(child, 0)[1] == 0


def measure(case, rounds):
    os.environ["SPARK_DRIVER_MEMORY"] = "2g"
    make, options, *_ = CASES[case]
    data, spark = make(), harness.start_spark()
    data = data(spark) if callable(data) else data
    received = []

    def counted(blob):
        received.append(len(blob))
        return decode(blob)

    decode = scan.decode
    with tempfile.TemporaryDirectory() as out, mock.patch.object(scan, "decode", counted):
        screen = partial(logsieve.screen, label="click", out=out, overwrite=True, **options)
        for _ in range(2):
            screen(logs.cached("clicks", 20_000, logs.clicks_part))
        if isinstance(data, str):  # The page cache must be as warm for one case as for another.
            for file in Path(data).iterdir():
                with file.open("rb") as source:
                    while source.read(1 << 22):
                        pass
        received.clear()
        contenders = {case: partial(screen, data)}
        if case in TO_DECODING:
            contenders["decoding"] = partial(decoded_elsewhere, data, session.cores(spark))
        times = harness.medians(contenders, rounds, warm_up=False)
    return {
        "seconds": times[case],
        "decoding": times.get("decoding"),
        "worker": harness.worker_peak_megabytes(),
        "driver": harness.peak_megabytes(Path("/proc/self/status").read_text()),
        "received": sum(received) / rounds / 2**20,
    }


def in_own_process(case, rounds):
    CASES[case][0]()
    command = [sys.executable, "-m", "tests.bench.scale", f"--rounds={rounds}", "--alone", case]
    return json.loads(subprocess.check_output(command).splitlines()[-1])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--case", choices=CASES, action="append")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--alone", choices=CASES, help=argparse.SUPPRESS)
    given = parser.parse_args()
    if given.alone:
        print(json.dumps(measure(given.alone, given.rounds)))
        return 0
    found, met = {}, []
    for case in given.case or CASES:
        found[case] = own = in_own_process(case, given.rounds)
        print(
            f"{case}: {own['seconds']:.1f} s; the driver's Python peaks at {own['driver']:.0f} MB "
            f"and receives {own['received']:.1f} MB"
        )
        met.append(harness.report("largest Python worker, MB", own["worker"], most=1_500))
        if case in TO_DECODING:
            ratio = own["seconds"] / own["decoding"]
            met.append(harness.report("time / decoding alone", ratio, most=TO_DECODING[case]))
        *_, base, most = CASES[case]
        if base in found:
            ratio = own["seconds"] / found[base]["seconds"]
            met.append(harness.report(f"time / {base}", ratio, most=most))
            if base != "200 columns":  # The tables themselves grow with the columns.
                ratio = own["driver"] / found[base]["driver"]
                met.append(harness.report(f"driver's memory / {base}", ratio, most=1.25))
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
