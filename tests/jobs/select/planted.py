"""Logs whose truth is known, and `select` without Spark."""

from functools import partial
from unittest import mock

import numpy as np
import pandas as pd
from scipy.special import expit

import logsieve
from tests import sparkless


def in_this_process(_spark, trials, subsets):
    return [trials.scored(subset) for subset in subsets]


def select(columns, label="y", seed=0, **options):
    with mock.patch("logsieve.jobs.select.methods.wrappers.on_executors", in_this_process):
        label = None if "clicks" in options else label
        return sparkless.run(partial(logsieve.select, seed=seed), columns, label, **options)


def steps(result, column="feature", **matching):
    return [row[column] for row in sparkless.rows(result, "selection", **matching)]


def chosen(columns, **options):
    return steps(select(columns, **options))


SIGNALS = {"slope", "bowl", "site", "gap"}


def planted(task="binary", rows=3_000, seed=0):
    """Four signals: a line, a curve, a category and whether a value is missing.

    `copy` repeats `slope`, and the rest are noise, of which `id` and `user` have many levels.
    """
    rng = np.random.default_rng(seed)
    slope, bowl, site = rng.normal(size=rows), rng.normal(size=rows), rng.integers(0, 12, rows)
    gap = np.where(rng.random(rows) < 0.4, np.nan, rng.normal(size=rows))
    signal = 0.9 * slope + 1.2 * abs(bowl) + np.linspace(-1, 1, 12)[site] + 1.3 * np.isnan(gap) - 2
    noisy = signal + rng.logistic(size=rows)
    labels = {
        "binary": (rng.random(rows) < expit(signal)).astype(int),
        "continuous": 1e6 + 50 * noisy,
        "multiclass": np.array(["low", "mid", "high"])[np.digitize(noisy, [-1.3, 0.5])],
    }
    return {
        "id": np.char.add("r", np.arange(rows).astype(str)),
        "user": np.char.add("u", rng.integers(0, rows // 6, rows).astype(str)),
        "noise": rng.normal(size=rows),
        "constant": np.ones(rows),
        "slope": slope,
        "copy": 3 * slope + 7,
        "bowl": bowl,
        "site": np.array(list("qwertyuiopas"))[site],
        "gap": gap,
        "y": labels[task],
    }


IDS_OF_TIME = {"ts", "row_number", "week", "month"}


def by_day(days=60, rows=150, step="1D", drift=0.0, seed=0):
    """`by_row` and `weather` matter equally, but `weather` is drawn once a day, as `luck` is.

    The rate may also drift, and each day has a part of its own that no feature explains.
    """
    rng, day = np.random.default_rng(seed), np.arange(days * rows) // rows
    by_row, (weather, luck, own) = rng.normal(size=len(day)), rng.normal(size=(3, days))[:, day]
    signal = 0.8 * by_row + 0.8 * weather + 0.3 * own + drift * (day / days - 0.5) - 0.5
    return pd.DataFrame(
        {
            "ts": pd.Timestamp("2005-01-03") + day * pd.Timedelta(step),
            "row_number": np.arange(len(day)) * 3,
            "week": np.char.add("w", (day // 7).astype(str)),
            "month": day // 15,
            "luck": luck,
            "by_row": by_row,
            "weather": weather,
            "y": rng.random(len(day)) < expit(signal),
        }
    )
