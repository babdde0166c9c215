"""Gain: the loss that a feature removes on rows that were not used to estimate it.

Each row is predicted from other rows of its level, shrunk toward the starting prediction. The basis
says which rows: all the others (`rows`), the other folds of units (`units`), or the earlier days
(`time`). Each form has a closed formula that adds up over levels, so every shard sums its own. The
result is the loss removed, in the loss's own units, for each strength of shrinkage. The
second-order form on the basis `time` is in the module `later_gain`.
"""

from dataclasses import replace

import numpy as np

from logsieve.kernels import loops
from logsieve.kernels.arrays import Floats, Ints, ratio, run_starts, sum_by
from logsieve.measures.target import Target
from logsieve.state.cells import Cells
from logsieve.state.folds import UNIT_FOLDS, part_of

BUCKET_COUNTS = (4, 16, 64, 256)
SHRINKAGES = 4.0 ** np.arange(7)
LONGER_SHRINKAGES = 4.0 ** np.arange(8)


def exact(cells: Cells, levels: int, target: Target) -> Floats:
    """Σ w ln(q/p) for unweighted rows, by leave-one-out under a Dirichlet prior of strength m.

    p is the class's prior, and q = (others in the cell + m·p) / (others in the level + m).
    """
    unit = (target.weights / target.events).take(cells.label)
    weight = cells["weight"]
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


def on_basis(cells: Cells, basis: str) -> Cells:
    """Add up the folds that this basis does not tell apart, which leaves far fewer cells."""
    assert cells.fold is not None
    part = part_of(cells.fold, basis)
    fold = part if basis == "units" else part * UNIT_FOLDS
    if np.array_equal(fold, cells.fold):
        return cells
    return Cells.of(cells.row, cells.label, cells.sums, fold)


def by_basis(cells: Cells, basis: str, keep_labels: bool) -> Cells:
    """Keep only the units' or only the days' part of the folds."""
    assert cells.fold is not None
    label = cells.label if keep_labels else np.zeros_like(cells.label)
    return Cells.of(cells.row, label, cells.sums, part_of(cells.fold, basis))


def exact_held_out(cells: Cells, totals: Cells, basis: str, target: Target) -> Floats:
    """As `exact`, but with each fold predicted from its training folds, and for any weights."""
    assert cells.fold is not None
    totals = by_basis(totals, basis, True)
    assert totals.fold is not None
    folds, place = np.unique(totals.fold, return_inverse=True)
    priors = np.zeros((len(folds), len(target.classes)))
    priors[place, totals.label] = _training_shares(totals, basis)
    fold = _places(part_of(cells.fold, basis), folds)
    prior = priors.take(fold * len(target.classes) + cells.label)

    weight, starts, is_time = cells["weight"], run_starts(cells.row), basis == "time"
    in_level = loops.training_sums(starts, fold, weight, is_time)
    in_cell = loops.training_sums(starts | run_starts(cells.label), fold, weight, is_time)
    strengths = _strengths(target) * target.mean_weight
    return loops.log_ratios(weight, ratio(in_cell, prior), in_level * (prior > 0), strengths)


def exact_held_out_loss(totals: Cells, basis: str) -> float:
    totals = by_basis(totals, basis, True)
    prior = _training_shares(totals, basis)
    return float(-totals["weight"][prior > 0] @ np.log(prior[prior > 0]))


def second_order_on_units(centred: Cells, shrinkages: Floats) -> Floats:
    """Σ G·step − H·step²/2, where a level's step is G/(H + λ) of the other folds of units."""
    g, h = (_training(centred, name, "units") for name in ("r", "h"))
    steps = (g / (h + shrinkage) for shrinkage in shrinkages)
    return np.array([step @ (centred["r"] - centred["h"] * step / 2) for step in steps])


def by_fold(residuals: Cells, basis: str) -> Cells:
    """Add up the classes, and keep just the sums that a held-out gain needs."""
    needed = {name: sums for name, sums in residuals.sums.items() if name in ("r", "h", "hz")}
    return by_basis(replace(residuals, sums=needed), basis, False)


def centred(cells: Cells, totals: Cells) -> Cells:
    """Take each fold's own mean residual off. Both tables come from `by_fold`."""
    mean = ratio(totals["r"], totals["h"]).take(_matching(cells, totals, by_label=True))
    return replace(cells, sums=cells.sums | {"r": cells["r"] - cells["h"] * mean})


def scatter(centred: Cells, levels: int) -> Floats:
    """Return Σ (r − h·mean)²/h over each level's folds, and its degrees of freedom.

    Their ratio is Σr²/Σh for independent rows, and larger where a unit's rows err together.
    """
    mean = ratio(centred.by_row("r", levels), centred.by_row("h", levels)).take(centred.row)
    squares = ratio((centred["r"] - centred["h"] * mean) ** 2, centred["h"]).sum()
    folds = sum_by(centred.row, centred["h"] > 0, levels)
    return np.array([squares, np.maximum(folds - 1, 0).sum()])


def _strengths(target: Target) -> Floats:
    """Return the prior's strength m for each shrinkage λ. With two classes, m = λ / (p(1−p))."""
    return SHRINKAGES * len(target.classes) / (1 - target.shares @ target.shares)


def _prior_without_one(target: Target) -> Floats:
    unit = target.weights / target.events
    return (target.weights - unit) / (target.weight - unit)


def _training(cells: Cells, name: str, basis: str) -> Floats:
    """For each cell, sum the cells of the same row and label in its training folds."""
    starts = run_starts(cells.row) | run_starts(cells.label)
    return loops.training_sums(starts, None, cells[name], basis == "time")


def _training_shares(totals: Cells, basis: str) -> Floats:
    whole = Cells.of(totals.row, np.zeros_like(totals.label), totals.sums, totals.fold)
    everything = _training(whole, "weight", basis).take(_matching(totals, whole, by_label=False))
    return ratio(_training(totals, "weight", basis), everything)


def _matching(cells: Cells, among: Cells, by_label: bool) -> Ints:
    """Return the position in `among` of each cell's fold and label (or fold and row)."""
    assert cells.fold is not None
    assert among.fold is not None
    folds = np.unique(among.fold)
    keys = [
        (table.label if by_label else table.row).astype(np.int64) * len(folds)
        + _places(fold, folds)
        for table, fold in ((among, among.fold), (cells, cells.fold))
    ]
    return _places(keys[1], keys[0])


def _places(keys: Ints, ascending: Ints) -> Ints:
    """Find each key in a sorted array. A table of answers is faster than a search for each."""
    first, last = int(ascending[0]), int(ascending[-1])
    if last - first > len(keys):
        return np.searchsorted(ascending, keys)
    return np.searchsorted(ascending, np.arange(first, last + 1)).take(keys - first)
