"""What the scan keeps of an ensemble. Its size follows the models and labels, never the rows.

Every array's first axis is the label, since which class is positive is known only at the end.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from logsieve.kernels.arrays import Floats, Ints, pieces
from logsieve.state.cells import Relabel
from logsieve.state.codec import Storable
from logsieve.state.contract import Statistic
from logsieve.state.scores import LEAST_PROBABILITY
from logsieve.state.units import rescaled

# The first model's share in the blends that are tried.
BLEND_WEIGHTS = np.linspace(0, 1, 11)
# Rows at a time, so that a model's blends with all later ones stay in the processor's cache.
_BLOCK = 1_024
# This many probabilities multiply without underflow, and then share one logarithm.
_FACTORS = 16


@dataclass(frozen=True)
class Votes(Storable, Statistic, tag="Votes"):
    """The moments and agreement of T models. The `sums` add up, and a part may lack any:

    yes         [T, T]      weight of the rows where both models' scores reach the threshold
    yes_count   [T + 1]     weight by how many do
    blend_1     [11, T, T]  log loss of the blends of a ≤ b, if the label is the positive class
    blend_0                 and if it is the negative one
    outside     [T]         weight of the scores outside [0, 1]
    right, right_count      as `yes` and `yes_count`, for naming the label's class
    class=NAME  [T, T]      weight of the rows where both name this class
    entropy, majority       Σw of the named classes' entropy, and of their majority being right
    unnamed                 weight of the rows whose scores cannot be classes
    """

    label: Ints
    weight: Floats
    # The means and the centred sums of products, of the T scores and the label, in its unit.
    mean: Floats
    products: Floats
    sums: dict[str, Floats]

    @property
    def nbytes(self) -> int:
        return self.products.nbytes + sum(values.nbytes for values in self.sums.values())

    @staticmethod
    def of_label(label: int, values: Floats, weight: Floats, sums: dict[str, Floats]) -> Votes:
        """`values` is [variables, rows], for rows that share one label."""
        with np.errstate(over="ignore", invalid="ignore"):
            # Measured from a value that was seen, a constant model's deviations are exactly 0.
            deviation = values - values[:, :1]
            shift = deviation @ weight / weight.sum()
            deviation -= shift[:, None]
            deviation *= np.sqrt(weight)
            mean, products = values[:, 0] + shift, deviation @ deviation.T
        by_label = {name: np.asarray(total)[None] for name, total in sums.items()}
        return Votes(np.array([label]), weight.sum()[None], mean[None], products[None], by_label)

    @staticmethod
    def merge(parts: Sequence[Votes]) -> Votes:
        label, group = np.unique(np.concatenate([p.label for p in parts]), return_inverse=True)
        places = pieces(group, (len(part.label) for part in parts))
        sums: dict[str, Floats] = {}
        for part, place in zip(parts, places, strict=True):
            for name, values in part.sums.items():
                total = sums.setdefault(name, np.zeros((len(label), *values.shape[1:])))
                np.add.at(total, place, values)
        weights, means, products = (
            np.concatenate([getattr(part, name) for part in parts])
            for name in ("weight", "mean", "products")
        )
        pooled = [
            pooled_moments(weights[at], means[at], products[at])
            for at in (group == index for index in range(len(label)))
        ]
        weight, mean, product = map(np.array, zip(*pooled, strict=True))
        return Votes(label, weight, mean, product, sums)

    def relabelled(self, move: Relabel) -> Votes:
        old, new = move.old_units.label, move.new_units.label
        mean, products = rescaled(self.mean, old, new), rescaled(self.products, old, new, 2)
        return replace(self, label=move.label.take(self.label), mean=mean, products=products)


def pooled_moments(
    weights: Floats, means: Floats, products: Floats
) -> tuple[float, Floats, Floats]:
    with np.errstate(over="ignore", invalid="ignore"):
        shift = weights @ (means - means[0]) / weights.sum()
        apart = means - means[0] - shift
        between = (apart.T * weights) @ apart
        return float(weights.sum()), means[0] + shift, products.sum(axis=0) + between


def agreement(name: str, says: Floats, weight: Floats) -> dict[str, Floats]:
    """Weigh the rows by the pairs that say 1, and by how many do. `says` is [models, rows]."""
    count = np.bincount(says.sum(axis=0).astype(np.intp), weight, len(says) + 1)
    return {name: (says * weight) @ says.T, f"{name}_count": count.astype(np.float64)}


def named_class_sums(
    named: Ints, truth: int, names: Sequence[str], weight: Floats
) -> dict[str, Floats]:
    """`named` is [models, rows] of places among `names`, and `truth` is the label's place."""
    sums = agreement("right", (named == truth).astype(np.float64), weight)
    models, rows = named.shape
    entropy, most, leaders, right = (np.zeros(rows) for _ in range(4))
    for place in np.flatnonzero(np.bincount(named.ravel())).tolist():
        says = (named == place).astype(np.float64)
        sums[f"class={names[place]}"] = (says * weight) @ says.T
        votes = says.sum(axis=0)
        entropy -= votes / models * np.log(np.maximum(votes, 1) / models)
        leaders = np.where(votes > most, 1, leaders + (votes == most))
        most, right = np.maximum(most, votes), votes if place == truth else right
    return sums | {"entropy": weight @ entropy, "majority": weight @ ((right == most) / leaders)}


def blend_losses(chance: Floats, weight: Floats | None) -> Floats:
    """Σ −w ln(s·a + (1 − s)·b) for each share s and pair a ≤ b of `chance`'s [models, rows]."""
    chance = np.clip(chance, LEAST_PROBABILITY, 1)
    models, rows = chance.shape
    losses = np.zeros((len(BLEND_WEIGHTS), models, models))
    for start in range(0, rows, _BLOCK):
        block = np.ascontiguousarray(chance[:, start : start + _BLOCK])
        block_weight = None if weight is None else weight[start : start + _BLOCK]
        own = _loss(block, block_weight)
        losses[0] += own
        losses[-1] += own[:, None]
        for a in range(models - 1):
            blend = block[a + 1 :].copy()
            step = (block[a] - blend) * BLEND_WEIGHTS[1]
            for share in range(1, len(BLEND_WEIGHTS) - 1):
                blend += step
                losses[share, a, a + 1 :] += _loss(blend, block_weight)
    return losses


def _loss(chance: Floats, weight: Floats | None) -> Floats:
    if weight is not None:
        return -np.log(chance) @ weight
    if chance.shape[1] % _FACTORS == 0:
        chance = chance.reshape(len(chance), _FACTORS, -1).prod(axis=1)
    return -np.log(chance).sum(axis=1)
