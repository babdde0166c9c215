"""What --baseline, --unit and --time add to a screen of the clicks log."""

import argparse
import sys
from functools import partial

import logsieve
from tests.bench import harness, logs

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=4_000_000)
    parser.add_argument("--rounds", type=int, default=3)
    given = parser.parse_args()
    path = logs.cached("scored", given.rows, logs.scored_part)
    harness.start_spark()
    screen = partial(logsieve.screen, path, "click", features=["i*", "c?", "c??"], time="none")
    contenders = {
        "plain": screen,
        "--time": partial(screen, time="day"),
        "--baseline": partial(screen, baseline="score"),
        "--baseline --unit --time": partial(screen, baseline="score", unit="user", time="day"),
    }
    times = harness.medians(contenders, given.rounds)
    harness.report_times(times)
    plain, with_time, _, with_all = times.values()
    met = [
        harness.report("with a time / plain", with_time / plain, most=1.3),
        harness.report("with --baseline --unit and a time / plain", with_all / plain, most=2),
        harness.report("largest Python worker, MB", harness.worker_peak_megabytes(), most=1_500),
    ]
    sys.exit(not all(met))
