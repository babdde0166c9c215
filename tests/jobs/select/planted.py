"""Logs whose truth is known, and `select` without Spark."""

from functools import partial
from unittest import mock

import numpy as np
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
