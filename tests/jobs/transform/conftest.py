import numpy as np
import pandas as pd
import pytest

import logsieve


@pytest.fixture(scope="session")
def table():
    """A small log with gaps, ties, a skewed count and a rare level."""
    rng, n = np.random.default_rng(0), 600
    site = rng.choice(
        ["a", "b", "B", "c'\\", "点击", "rare"], n, p=[0.4, 0.3, 0.1, 0.1, 0.095, 0.005]
    )
    x = rng.normal(5, 2, n).round(6)
    return pd.DataFrame(
        {
            "id": np.arange(n),
            "y": (rng.random(n) < 0.15 + 0.4 * (site == "a")).astype(int),
            "amount": (rng.lognormal(0, 1, n) + 3 * (site == "b")).round(6),
            "w": rng.integers(1, 4, n) / 2,
            "x": np.where(rng.random(n) < 0.1, np.nan, x),
            "z": (x + rng.normal(0, 1, n)).round(6),
            "visits": np.floor(rng.lognormal(1, 1.2, n)).astype(int),
            "site": np.where(rng.random(n) < 0.08, None, site),
            "ad": rng.integers(-3, 80, n),
        }
    )


@pytest.fixture(scope="session")
def applied(spark):
    """Fit on one log and apply to it, or to a later one. The rows come back by `id`."""

    def run(data, steps, later=None, out_of_fold=False, **options):
        fitted = logsieve.transform.fit(data, steps, **options)
        frame = logsieve.transform.apply(
            data if later is None else later, fitted, out_of_fold=out_of_fold
        )
        return frame.toPandas().sort_values("id", ignore_index=True)

    return run
