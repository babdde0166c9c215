"""Residuals from a prediction that each row already has: a baseline's score, or its group's mean.

With p that prediction, a row adds these sums to its cell (r is the gradient, h the curvature):

    r   w(y − p)
    h   wp(1 − p); just w for squared error
    rr  r², where the two entries of a merged row are first added up
    hz  h·z, with z the baseline on the scale where it is recalibrated

The label's totals also keep hzz, rz and the starting `loss`.
"""

from dataclasses import dataclass, replace

import numpy as np

from logsieve.columns.decode import read_quantity
from logsieve.columns.spec import Column
from logsieve.kernels.arrays import Floats, Ints, ratio, sum_by
from logsieve.state.entries import Entries
from logsieve.state.sieve import Sieve

ONLY_IN_TOTALS = ("hzz", "rz", "loss")
# Keeps the logit of a score of 0 or 1 from outweighing all others.
_LEAST_SCORE = 1e-7


@dataclass(frozen=True)
class Baseline:
    """A model's score, recalibrated as intercept + slope × (z − centre)."""

    column: Column
    is_logistic: bool
    centre: float
    intercept: float
    slope: float


def read_baseline(sieve: Sieve, column: Column) -> Floats:
    score, words = read_quantity(sieve.chunk, column)
    fault = f"The baseline {column.name!r} is not a finite number"
    sieve.refuse(fault, words | np.isinf(score), column)
    sieve.exclude("no_baseline", np.isnan(score))
    return score


def logit(score: Floats) -> Floats:
    score = np.clip(score, _LEAST_SCORE, 1 - _LEAST_SCORE)
    return np.log(score / (1 - score))


def with_residuals(
    entries: Entries,
    y: Floats,
    weight: Floats,
    scored: tuple[Baseline, Floats] | None,
    group: Ints | None,
) -> Entries:
    """Add the residual sums. `y` and `weight` are by entry; the scores and `group` by row."""
    units = entries.labels.units
    z, r, h, loss = np.zeros(len(y)), weight * (y / units.label), weight, None
    if scored:
        baseline, score = scored[0], scored[1].take(entries.row)
        z = (logit(score) if baseline.is_logistic else score) - baseline.centre
        p = baseline.intercept + baseline.slope * z
        if baseline.is_logistic:
            odds = np.exp(-np.abs(p))  # Of the less likely class, so they cannot overflow.
            loss = weight * (np.log1p(odds) + np.maximum(np.where(y > 0, -p, p), 0))
            p = np.where(p > 0, 1, odds) / (1 + odds)
            h = weight * p * (1 - p)
        r, z = weight * ((y - p) / units.label), z / units.label
    if group is not None:
        group, groups = group.take(entries.row), int(group.max(initial=0)) + 1
        some = np.zeros(groups)
        some[group] = y
        # A group whose rows all have one label says nothing about how to order them.
        varies = (sum_by(group, y != some[group], groups) > 0)[group]
        r = varies * (r - h * ratio(sum_by(group, r, groups), sum_by(group, h, groups))[group])
        h, z = varies * h, np.zeros(len(y))
        loss = None if loss is None else varies * loss
    of_row = r
    if "rows" in entries.sums:
        rows = int(entries.row.max(initial=0)) + 1
        of_row = entries.sums["rows"] * sum_by(entries.row, r, rows)[entries.row]
    loss = r * ratio(r, 2 * h) if loss is None else loss
    rr = (of_row / units.weight) ** 2
    sums = {"r": r, "h": h, "rr": rr, "hz": h * z, "hzz": h * z * z, "rz": r * z}
    return replace(entries, sums=entries.sums | sums | {"loss": loss})


def for_features(entries: Entries) -> Entries:
    sums = {name: values for name, values in entries.sums.items() if name not in ONLY_IN_TOTALS}
    return replace(entries, sums=sums)
