"""The loss that a feature removes on rows that were not used to estimate it.

Each row is predicted from the other rows of its level, shrunk toward the overall rate. That has a
closed form in the level's sums, and adds up over levels, so shards can each do their own.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from logsieve.arrays import Floats, ratio
from logsieve.measures.target import Target
from logsieve.state.cells import Cells
from logsieve.state.codec import Storable

BUCKET_COUNTS = (4, 16, 64, 256)
_SHRINKAGES = 4.0 ** np.arange(7)
_CONTINUOUS_SHRINKAGES = 4.0 ** np.arange(8)


@dataclass(frozen=True)
class Gain(Storable):
    # Of the starting loss.
    share: float
    # The loss removed, in nats on the scale of unweighted rows: what tells signal from chance.
    evidence: float


def loss_removed(cells: Cells, levels: int, target: Target) -> Floats:
    """Δ for each shrinkage, from cells labelled by class."""
    if target.task == "continuous":
        g, h, s, n = (cells.by_row(name, levels) for name in ("y", "weight", "yy_w", "rows"))
        return second_order(g, h, s, n, _CONTINUOUS_SHRINKAGES * target.mean_weight)
    if not target.is_weighted:
        return _exact(cells, levels, target)
    n, weight = cells.by_row("rows", levels), cells.by_row("weight", levels)
    shrinkages = _SHRINKAGES * target.mean_weight
    removed = np.zeros(len(shrinkages))
    for label, p in _against_the_rest(target):
        g, s = _residual_sums(cells, levels, label, p)
        removed += second_order(g, weight * p * (1 - p), s, n, shrinkages)
    return removed


def second_order(g: Floats, h: Floats, s: Floats, n: Floats, shrinkages: Floats) -> Floats:
    """Σ over levels with n > 1 of (G²−S)/D − (H/n)((n−2)G²+S)/(2D²), where D = H − H/n + λ."""
    several = n > 1
    g, h, s, n = g[several], h[several], s[several], n[several]
    reward, cost, others = g * g - s, h / n * ((n - 2) * g * g + s) / 2, h - h / n
    return np.array([((reward - cost / d) / d).sum() for d in (others + lam for lam in shrinkages)])


def best_gain(removed: Floats, mi: float, target: Target) -> Gain:
    """Take the best shrinkage. `mi` is that of the same table."""
    best = max(float(removed.max()), 0.0)
    totals = target.totals
    if target.task == "continuous":
        squares = float(totals["yy"].sum())
        dispersion = float(totals["yy_w"].sum()) / target.weight
        return Gain(min(2 * best / squares, 1.0), best / dispersion)
    against = _against_the_rest(target)
    curvature = target.weight * sum(p * (1 - p) for _, p in against)
    dispersion = sum(_residual_sums(totals, 1, *one)[1][0] for one in against) / curvature
    if not target.is_weighted:
        return Gain(best / _exact_starting_loss(target), best / dispersion)
    loss = -target.weight * sum(p * np.log(p) + (1 - p) * np.log1p(-p) for _, p in against)
    # The expansion overshoots where a level's rate is many times the overall rate, even past
    # 100%. No feature gains more on new rows than it explains on its own.
    return Gain(min(best / loss, max(mi, 0.0) / target.entropy), best / dispersion)


def _exact(cells: Cells, levels: int, target: Target) -> Floats:
    """Leave-one-out under a Dirichlet prior. With two classes its strength is λ / (p(1−p))."""
    unit = (target.weights / target.events).take(cells.label)
    weight = cells["weight"]
    others_in_cell = ratio(weight - unit, _prior_without_one(target).take(cells.label))
    others_in_level = cells.by_row("weight", levels).take(cells.row) - unit
    # A level of one row predicts the prior, and so gains nothing.
    several = np.flatnonzero(others_in_level > 0)
    weight, others_in_level = weight.take(several), others_in_level.take(several)
    excess = others_in_cell.take(several) - others_in_level
    strengths = _SHRINKAGES * len(target.classes) / (1 - target.shares @ target.shares)
    return np.array([weight @ np.log1p(excess / (others_in_level + m)) for m in strengths])


def _prior_without_one(target: Target) -> Floats:
    unit = target.weights / target.events
    return (target.weights - unit) / (target.weight - unit)


def _exact_starting_loss(target: Target) -> float:
    # The only row of a class would cost an infinite loss.
    prior = np.where(target.events > 1, _prior_without_one(target), target.shares)
    return float(-target.weights @ np.log(prior))


def _against_the_rest(target: Target) -> list[tuple[int, float]]:
    """The classes to predict one at a time, with their shares."""
    return list(enumerate(target.shares))[1 if target.task == "binary" else 0 :]


def _residual_sums(cells: Cells, levels: int, label: int, p: float) -> tuple[Floats, Floats]:
    """Σr and Σr² by level, where a physical row's r is w(y − p)."""
    residual = (cells.label == label) - p
    squares = cells["weight_sq"] * residual**2 - 2 * p * (1 - p) * cells["weight_xy"]
    sums = Cells(cells.row, cells.label, {"g": cells["weight"] * residual, "s": squares})
    return sums.by_row("g", levels), sums.by_row("s", levels)
