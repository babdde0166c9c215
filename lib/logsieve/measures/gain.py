"""Gain: the loss that a feature removes on rows that were not used to estimate it.

Each row is predicted from other rows of its level, shrunk toward the starting prediction. The basis
says which rows: all the others (`rows`), the other folds of units (`units`), or the earlier days
(`time`). Each form has a closed formula that adds up over levels, so every shard sums its own. The
result is the loss removed, in the loss's own units, for each strength of shrinkage. The
second-order form on held-out folds is the kernel `held_out_steps`.
"""

import numpy as np

from logsieve.kernels import loops
from logsieve.kernels.arrays import Floats, Ints, ratio
from logsieve.measures.target import Target
from logsieve.state.cells import Cells
from logsieve.state.folds import part_of

BUCKET_COUNTS = (4, 16, 64, 256)
SHRINKAGES = 4.0 ** np.arange(7)
LONGER_SHRINKAGES = 4.0 ** np.arange(8)


def exact(cells: Cells, levels: int, target: Target) -> Floats:
    """Σ w ln(q/p) for unweighted rows, by leave-one-out under a Dirichlet prior of strength m.

    p is the class's prior, and q = (others in the cell + m·p) / (others in the level + m).
    """
    unit, weight = (target.weights / target.events).take(cells.label), cells["weight"]
    others_in_cell = ratio(weight - unit, _prior_without_one(target).take(cells.label))
    others_in_level = cells.by_row("weight", levels).take(cells.row) - unit
    return loops.log_ratios(weight, others_in_cell, others_in_level, _strengths(target))


def exact_starting_loss(target: Target) -> float:
    # The only row of a class would cost an infinite loss.
    prior = np.where(target.events > 1, _prior_without_one(target), target.shares)
    return float(-target.weights @ np.log(prior))


def second_order(residuals: Cells, levels: int, shrinkages: Floats) -> Floats:
    """Leave-one-out gain from a second-order expansion of the loss, for any weights or start.

    It is Σ (G²−S)/D − (H/n)((n−2)G²+S)/(2D²) over the levels of n > 1 rows, where G = Σr, H = Σh,
    S = Σr² and D = H − H/n + λ.
    """
    g, h, s, n = (residuals.by_row(name, levels) for name in ("r", "h", "rr", "rows"))
    g, h, s, n = (values[n > 1] for values in (g, h, s, n))
    reward, cost, others = g * g - s, h / n * ((n - 2) * g * g + s) / 2, h - h / n
    return np.array([((reward - cost / d) / d).sum() for d in (others + lam for lam in shrinkages)])


def on_basis(cells: Cells, totals: Cells, basis: str) -> Cells:
    """Number from 0 the folds that this basis tells apart, and add up those that it does not."""
    assert cells.fold is not None
    assert totals.fold is not None
    folds = np.unique(totals.fold)
    _, place = np.unique(part_of(folds, basis), return_inverse=True)
    fold = _looked_up(cells.fold, folds, place.astype(np.int32))
    if np.array_equal(place, np.arange(len(folds))):
        return Cells(cells.row, cells.label, cells.sums, fold)
    return Cells.of(cells.row, cells.label, cells.sums, fold)


def training_priors(totals: Cells, basis: str, classes: int) -> Floats:
    """Return by fold and class its share in the training folds. `totals` are `on_basis`."""
    assert totals.fold is not None
    weight = np.zeros((int(totals.fold.max()) + 1, classes))
    weight[totals.fold, totals.label] = totals["weight"]
    none = np.zeros((1, classes))
    training = np.cumsum(np.vstack([none, weight[:-1]]), axis=0)
    if basis != "time":
        training += np.cumsum(np.vstack([none, weight[:0:-1]]), axis=0)[::-1]
    return ratio(training, training.sum(axis=1, keepdims=True))


def exact_held_out(cells: Cells, priors: Floats, basis: str, target: Target) -> Floats:
    """As `exact`, but with each fold predicted from its training folds, and for any weights."""
    assert cells.fold is not None
    table = cells.row, cells.label, cells.fold, cells["weight"]
    strengths = _strengths(target) * target.mean_weight
    return loops.held_out_log_ratios(*table, priors, basis == "time", strengths)


def exact_held_out_loss(totals: Cells, priors: Floats) -> float:
    prior = priors[totals.fold, totals.label]
    return float(-totals["weight"][prior > 0] @ np.log(prior[prior > 0]))


def _strengths(target: Target) -> Floats:
    """Return the prior's strength m for each shrinkage λ. With two classes, m = λ / (p(1−p))."""
    return SHRINKAGES * len(target.classes) / (1 - target.shares @ target.shares)


def _prior_without_one(target: Target) -> Floats:
    unit = target.weights / target.events
    return (target.weights - unit) / (target.weight - unit)


def _looked_up(keys: Ints, ascending: Ints, answers: Ints) -> Ints:
    """Find each key in a sorted array. A table of answers is faster than a search for each."""
    first, last = int(ascending[0]), int(ascending[-1])
    if last - first > len(keys):
        return answers.take(np.searchsorted(ascending, keys))
    table = answers.take(np.searchsorted(ascending, np.arange(first, last + 1)))
    return table.take(keys - first if first else keys)
