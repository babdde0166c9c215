"""What a 30-day window costs beside a single night, on a clicks log of 1M rows a day."""

import argparse
import shutil
import subprocess
import sys
import tempfile
from datetime import date, timedelta
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq

import logsieve
from tests.bench.harness import medians, report, report_times, start_spark, worker_peak_megabytes
from tests.bench.logs import FOLDER, clicks_part

DAYS, FILES = 30, 2
DATES = [str(date(2024, 6, 1) + timedelta(n)) for n in range(DAYS)]


def daily_log(rows):
    folder = FOLDER / f"days-{rows}"
    for number, when in enumerate(DATES):
        day = folder / f"dt={when}"
        if not (day / "_SUCCESS").exists():
            day.mkdir(parents=True, exist_ok=True)
            table = clicks_part(np.random.default_rng(number), rows)
            for part in range(FILES):
                piece = table.slice(part * rows // FILES, rows // FILES)
                pq.write_table(piece, day / f"part-{part}.parquet")
            (day / "_SUCCESS").touch()
    return folder


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--states", help="keep the 29 earlier days here, or take them from here")
    arguments = parser.parse_args()
    log, work = daily_log(arguments.rows), Path(tempfile.mkdtemp())
    options = {"label": "click", "date_column": "dt", "out": work / "out"}
    options["states"] = states = Path(arguments.states or work / "states")
    start_spark()
    # Days that were kept belong to the OUT of an earlier run.
    nightly = partial(logsieve.nightly, log, moved=True, **options)
    if absent := [when for when in DATES[:-1] if not list(states.glob(f"date={when}/*/day.*"))]:
        nightly(date=(absent[0], absent[-1]), window=1)

    def warm(window):
        return lambda: nightly(date=DATES[-1], window=window)

    def cold(window):
        command = [sys.executable, "-m", "logsieve", "nightly", log, "--date", DATES[-1]]
        command += [f"--{name.replace('_', '-')}={value}" for name, value in options.items()]
        command += [f"--window={window}", "--moved"]
        return lambda: subprocess.run(command, check=True, capture_output=True)

    met = []
    for how, night, rounds in (
        ("in a warm session", warm, arguments.rounds),
        ("from the shell", cold, 1),
    ):
        times = medians({f"window {n}, {how}": night(n) for n in (1, DAYS)}, rounds, night is warm)
        report_times(times)
        single, window = times.values()
        met.append(report(f"30 days / 1 day, {how}", window / single, most=2))
        if night is warm:  # Spark ends its workers once they idle.
            met.append(report("largest Python worker, MB", worker_peak_megabytes(), most=1_500))
    stored = sum(file.stat().st_size for file in states.glob(f"date={DATES[0]}/**/*"))
    print(f"  a stored day takes {stored / 1e6:.1f} MB")
    shutil.rmtree(work)
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
