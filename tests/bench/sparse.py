"""Shows that a sparse column costs time by its non-zeros, and not by its dimensions."""

import sys
from functools import partial

import numpy as np
import pyarrow as pa

import logsieve
from tests.bench import harness, logs

PER_ROW = 20


def sparse_part(dimensions, rng, rows):
    """Each row has one key from each twentieth of the dimensions, and the low keys are common."""
    stretch = dimensions // PER_ROW
    keys = (stretch * rng.random((rows, PER_ROW)) ** 3).astype(np.int32)
    click = logs.draw_clicks(rng, (keys[:, :3] == 0).sum(axis=1) - 2.0)
    keys += np.arange(PER_ROW, dtype=np.int32) * stretch
    column = pa.MapArray.from_arrays(
        np.arange(rows + 1) * PER_ROW, keys.ravel(), np.ones(keys.size)
    )
    return pa.table({"click": click, "x": column})


if __name__ == "__main__":
    harness.start_spark()
    contenders = {}
    for dimensions, rows in ((10_000, 250_000), (1_000_000, 250_000), (1_000_000, 1_000_000)):
        path = logs.cached(f"sparse{dimensions}", rows, partial(sparse_part, dimensions))
        name = f"{dimensions:,} dimensions, {rows * PER_ROW:,} non-zeros"
        contenders[name] = partial(logsieve.screen, path, "click")
    times = harness.medians(contenders, rounds=3)
    harness.report_times(times)
    narrow, wide, long = times.values()
    met = [
        harness.report("100 times the dimensions", wide / narrow, most=2),
        harness.report("4 times the non-zeros", long / wide, most=4),
    ]
    sys.exit(not all(met))
