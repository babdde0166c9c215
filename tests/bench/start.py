"""From the shell to a result on a small log, against starting Spark and counting its rows."""

import argparse
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow.csv
import pyarrow.parquet as pq

from tests.bench import harness, logs

ROWS, DAY = 10_000, "2024-06-01"
BARE = """
import sys
from pyspark.sql import SparkSession
spark = SparkSession.builder.master("local[*]").config("spark.ui.enabled", "false").getOrCreate()
assert spark.read.load(*sys.argv[1:3], header=True).count() == int(sys.argv[3])
"""


def python(*arguments, status=0):
    done = subprocess.run([sys.executable, *map(str, arguments)], capture_output=True, check=False)
    assert done.returncode == status, done.stderr.decode()


def short_csv(folder, columns, rows=96):
    """Small whole numbers, as in a table of gene expression."""
    values = np.random.default_rng(0).integers(-2, 3, (columns - 1, rows))
    table = {"click": np.arange(rows) % 2, **{f"g{at}": own for at, own in enumerate(values)}}
    pyarrow.csv.write_csv(pyarrow.table(table), path := Path(folder, f"{columns}.csv"))
    return path


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    rounds = parser.parse_args().rounds
    with tempfile.TemporaryDirectory() as folder:
        log, out = Path(folder, "clicks.csv"), Path(folder, "out")
        rows, days = logs.clicks_part(np.random.default_rng(0), ROWS), Path(folder, "days")
        pyarrow.csv.write_csv(rows, log)
        (days / f"dt={DAY}").mkdir(parents=True)
        pq.write_table(rows, days / f"dt={DAY}" / "log.parquet")
        of_csv = ["-m", "logsieve", "screen", "--label=click", "--overwrite", f"--out={out}"]
        narrow, wide = (short_csv(folder, columns) for columns in (5, 4_027))
        night = ["-m", "logsieve", "nightly", days, "--label=click", f"--date={DAY}"]
        screen = [*of_csv, log]
        contenders = {
            "start and count the CSV": partial(python, "-c", BARE, log, "csv", ROWS),
            "logsieve screen": partial(python, *screen),
            "start and count the day": partial(python, "-c", BARE, days, "parquet", ROWS),
            "logsieve nightly": partial(python, *night, "--date-column=dt", f"--out={out}-night"),
            "96 rows of 5 columns": partial(python, *of_csv, narrow),
            "96 rows of 4,027 columns": partial(python, *of_csv, wide),
            "--help": partial(python, *screen, "--help"),
            "an unknown flag": partial(python, *screen, "--bukets=4", status=2),
            "a wrong value": partial(python, *screen, "--buckets=many", status=2),
        }
        times = harness.medians(contenders, rounds)
    harness.report_times(times)
    bare, whole, bare_day, one_night, of_narrow, of_wide, *quick = times.values()
    met = [
        harness.report("screen / start and count", whole / bare, most=1.5),
        harness.report("nightly / start and count", one_night / bare_day, most=2),
        harness.report("wide CSV / narrow CSV", of_wide / of_narrow, most=2),
        harness.report("slowest answer without Spark, s", max(quick), most=1),
    ]
    sys.exit(not all(met))
