"""Times what the row sample and its pairs add to the screen, with the reader that hides least."""

import sys
import tempfile
from functools import partial

import logsieve
from tests.bench import harness, logs
from tests.bench.screen import LOGS

if __name__ == "__main__":
    harness.start_spark()
    met = []
    for name in ("clicks", "wide"):
        rows, make_part, _ = LOGS[name]
        with tempfile.TemporaryDirectory() as out:
            path = logs.cached(name, rows, make_part)
            screen = partial(logsieve.screen, path, "click", out=out, overwrite=True)
            times = harness.medians({"with": screen, "without": partial(screen, sample_rows=0)}, 3)
        print(name)
        harness.report_times(times)
        met.append(
            harness.report("with pairs / without", times["with"] / times["without"], most=1.25)
        )
    sys.exit(not all(met))
