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
    plain, *_, with_all = times.values()
    sys.exit(not harness.report("all three / plain", with_all / plain, most=1.8))
