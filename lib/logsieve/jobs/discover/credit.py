"""Credits a LightGBM model's gain on held-out rows to the features that its trees split on.

LightGBM's own importance is the gain on the training rows, of which noise gets its share too. Here
a split that only fits noise gains less than nothing. The figures need one prediction, where
shuffling each feature would need one for each.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy.special import expit, softmax

from logsieve.kernels.arrays import Floats, Ints, Values, sum_by
from logsieve.models.boosting import Boosted
from logsieve.models.trials import Matrix


@dataclass(frozen=True)
class Credited:
    """A model's predictions for some rows, in the place of the model. `Trials` can read them."""

    # Rows × outcomes: the number, the second class's probability, or that of each class.
    predictions: Floats
    classes_: Ints | None
    # By column: the log loss, or half the squared error, that its splits remove.
    gains: Floats

    def predict(self, _: Matrix) -> Floats:
        return self.predictions[:, 0]

    def predict_proba(self, _: Matrix) -> Floats:
        p = self.predictions
        return p if p.shape[1] > 1 else np.hstack([1 - p, p])


def credited(model: Boosted, rounds: int, x: Matrix, y: Values, weight: Floats) -> Credited:
    """Follow some rows through the model's first rounds.

    A node that shifts the score by v adds G·v + H·v²/2 to the loss, where G and H are the sums of
    its rows' gradients and curvatures. A split gains its node's figure minus those of its children.
    """
    trees = model.booster.dump_model(rounds)["tree_info"]
    leaves = model.booster.predict(x, num_iteration=rounds, pred_leaf=True, num_threads=1)
    leaves = leaves.reshape(len(y), -1)
    width, classes = model.booster.num_model_per_iteration(), model.classes_
    outcomes = y[None] if classes is None else 1.0 * (y == classes[-width:, None])
    link = np.copy if classes is None else expit if width == 1 else partial(softmax, axis=0)
    scores, gains = np.zeros((width, len(y))), np.zeros(x.shape[1])
    for first in range(0, len(trees), width):
        roots = [tree["tree_structure"] for tree in trees[first : first + width]]
        scores += [[_value(root)] for root in roots]
        p = link(scores)
        slopes = weight * (p - outcomes)
        curvatures = weight * (np.ones_like(p) if classes is None else p * (1 - p))
        for at, root in enumerate(roots):
            leaf, count = leaves[:, first + at].copy(), trees[first + at]["num_leaves"]
            sums = np.array([sum_by(leaf, own[at], count) for own in (slopes, curvatures)])
            shifts = np.zeros(count)
            _credit(root, _value(root), sums.T.tolist(), shifts, gains)
            scores[at] += shifts.take(leaf)
    return Credited(link(scores).T, classes, gains)


def _value(node: dict[str, Any]) -> float:
    return float(node["internal_value" if "split_feature" in node else "leaf_value"])


def _credit(
    node: dict[str, Any], origin: float, sums: list[list[float]], shifts: Floats, gains: Floats
) -> tuple[float, float, float]:
    """Fill in its leaves' `shifts` and add to `gains`. Return G, H and what it adds to the loss."""
    shift = _value(node) - origin
    if "split_feature" not in node:
        shifts[leaf := node.get("leaf_index", 0)] = shift
        slope, curvature = sums[leaf]
        return slope, curvature, shift * (slope + curvature * shift / 2)
    children = (_credit(node[f"{s}_child"], origin, sums, shifts, gains) for s in ("left", "right"))
    slope, curvature, below = map(sum, zip(*children, strict=True))
    own = shift * (slope + curvature * shift / 2)
    gains[node["split_feature"]] += own - below
    return slope, curvature, own
