"""From the shell to a result on a small CSV, against a bare Spark start and count."""

import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow.csv

from tests.bench import harness, logs

ROWS = 10_000
BARE = """
import sys
from pyspark.sql import SparkSession
spark = SparkSession.builder.master("local[*]").config("spark.ui.enabled", "false").getOrCreate()
assert spark.read.csv(sys.argv[1], header=True).count() == int(sys.argv[2])
"""


def python(*arguments, status=0):
    done = subprocess.run([sys.executable, *map(str, arguments)], capture_output=True, check=False)
    assert done.returncode == status, done.stderr.decode()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        log, out = Path(folder, "clicks.csv"), Path(folder, "out")
        pyarrow.csv.write_csv(logs.clicks_part(np.random.default_rng(0), ROWS), log)
        screen = ["-m", "logsieve", "screen", log, "--label=click", "--overwrite", f"--out={out}"]
        contenders = {
            "Spark's start and count": partial(python, "-c", BARE, log, ROWS),
            "logsieve screen": partial(python, *screen),
            "--help": partial(python, *screen, "--help"),
            "an unknown flag": partial(python, *screen, "--bukets=4", status=2),
            "a wrong value": partial(python, *screen, "--buckets=many", status=2),
        }
        times = harness.medians(contenders, rounds=3)
    harness.report_times(times)
    bare, whole, *quick = times.values()
    met = [
        harness.report("screen / start and count", whole / bare, most=1.5),
        harness.report("slowest answer without Spark, s", max(quick), most=1),
    ]
    sys.exit(not all(met))
