"""How differently models vote (Kuncheva and Whitaker, 2003), and what blending them would gain.

Shapes such as [T, T] count the T models.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from logsieve.kernels.arrays import Floats
from logsieve.measures.linear import correlation
from logsieve.measures.model_metrics import BLEND_MEASURES, SCORE_MEASURES
from logsieve.measures.target import Target, class_key
from logsieve.measures.value import CONSTANT, Measure, Undefined, finite
from logsieve.state.votes import BLEND_WEIGHTS, Votes, pooled_moments

# Counts are differences of weighted sums. Below this share of the total, they are rounding error.
_ROUNDING = 1e-12


@dataclass(frozen=True)
class Ballots:
    """An ensemble's votes, whether they were scores at a threshold or named classes."""

    weight: float
    # [T, T] for each class: the weight of the rows where both models name it.
    by_class: list[Floats]
    # [T, T]: the weight of the rows where both are right.
    right: Floats
    # [T + 1]: the weight of the rows by how many models are right.
    right_count: Floats
    entropy: float
    majority_right: float
    # With two classes, `by_class` is the negative class and then the positive.
    binary: bool


def _label_factors(votes: Votes, target: Target) -> Floats:
    """Return the factor for each label's weight that undoes negative sampling."""
    return np.where(target.class_of.take(votes.label) == 0, target.negative_weight, 1.0)


def named_values(votes: Votes) -> set[str]:
    """Return the models' distinct values if all are text or whole numbers, and else nothing."""
    sums = [name.partition("=") for name in votes.sums]
    named = {value for kind, _, value in sums if kind in ("class", "value") and value}
    return set() if "unnamed" in votes.sums else named


def ballots_of(votes: Votes, target: Target, as_classes: bool) -> Ballots:
    factor = _label_factors(votes, target)
    weight = float(factor @ votes.weight)

    def total(name: str, labels: Any = 1) -> Floats:
        return np.tensordot(factor * labels, votes.sums[name], 1)

    if as_classes:
        by_class = {name: total(name) for name in votes.sums if name.startswith("class=")}
        right, tables = total("right"), list(by_class.values())
        if binary := target.task == "binary":
            positive = by_class.get(f"class={class_key(target.classes[1])}", 0 * right)
            tables = [_opposite(positive, weight), positive]
        entropy, majority = float(total("entropy")), float(total("majority"))
        return Ballots(weight, tables, right, total("right_count"), entropy, majority, binary)

    positive = target.class_of.take(votes.label) == 1
    negatives = float((factor * ~positive) @ votes.weight)
    right = total("yes", positive) + _opposite(total("yes", ~positive), negatives)
    count = total("yes_count", positive) + total("yes_count", ~positive)[::-1]
    share = np.linspace(0, 1, len(count))
    information = -share * np.log(np.where(share > 0, share, 1))
    entropy = float(count @ (information + information[::-1]))
    majority = float(count @ (1 + np.sign(np.arange(len(count)) * 2 - (len(count) - 1))) / 2)
    yes = total("yes")
    return Ballots(weight, [_opposite(yes, weight), yes], right, count, entropy, majority, True)


def pair_measures(ballots: Ballots, basis: str, a: int, b: int) -> dict[str, Measure]:
    weight = ballots.weight
    right = _two_by_two(ballots.right, a, b, weight)
    found: dict[str, Measure] = {"double_fault": right["n00"] / weight}
    if basis == "correctness":
        return found | _of_two_by_two(right)
    if ballots.binary:
        return found | _of_two_by_two(_two_by_two(ballots.by_class[1], a, b, weight))
    agreed = sum(table[a, b] for table in ballots.by_class) / weight
    chance = sum(table[a, a] / weight * (table[b, b] / weight) for table in ballots.by_class)
    found |= dict.fromkeys([*right, "correlation", "q"], Undefined("multiclass_label"))
    return found | {"disagreement": max(1 - agreed, 0.0), "kappa": _kappa(agreed, chance)}


def ensemble_measures(ballots: Ballots) -> dict[tuple[str, str], Measure]:
    """Return the measures of the whole ensemble, by name and basis."""
    models = len(ballots.right)
    right, share = np.arange(models + 1), ballots.right_count / ballots.weight
    variance = float(share @ (right * (models - right))) / models**2
    accuracy = float(share @ right) / models
    spread = accuracy * (1 - accuracy)
    minority = float(share @ np.minimum(right, models - right))
    return {
        ("kohavi_wolpert", "correctness"): variance,
        ("interrater_kappa", "correctness"): (
            1 - models * variance / ((models - 1) * spread) if spread > _ROUNDING else CONSTANT
        ),
        ("entropy", "prediction"): ballots.entropy / ballots.weight,
        ("entropy_kuncheva", "correctness"): minority / (models - math.ceil(models / 2)),
        ("mean_accuracy", "correctness"): accuracy,
        ("majority_vote_accuracy", "correctness"): ballots.majority_right / ballots.weight,
    }


def _opposite(both: Floats, weight: float) -> Floats:
    """From the weight where both models of a pair say yes, return that where both say no."""
    return weight - np.diag(both)[:, None] - np.diag(both) + both


def _two_by_two(both: Floats, a: int, b: int, weight: float) -> dict[str, float]:
    n11, first, second = both[a, b], both[a, a], both[b, b]
    counts = {"n11": n11, "n10": first - n11, "n01": second - n11}
    counts["n00"] = weight - first - second + n11
    return {name: float(n) if n > _ROUNDING * weight else 0.0 for name, n in counts.items()}


def _of_two_by_two(counts: dict[str, float]) -> dict[str, Measure]:
    a, b, c, d = (n / sum(counts.values()) for n in counts.values())
    margins = (a + b) * (a + c) * (c + d) * (b + d)
    return {
        **counts,
        "disagreement": b + c,
        "correlation": (a * d - b * c) / math.sqrt(margins) if margins else CONSTANT,
        "q": (a * d - b * c) / (a * d + b * c) if a * d + b * c else CONSTANT,
        "kappa": _kappa(a + d, (a + b) * (a + c) + (c + d) * (b + d)),
    }


def _kappa(agreed: float, chance: float) -> Measure:
    return float((agreed - chance) / (1 - chance)) if 1 - chance > _ROUNDING else CONSTANT


@dataclass(frozen=True)
class Blends:
    """What the scores say of each pair, with no threshold."""

    # [T, T] centred sums of products, of the scores and of the residuals.
    scores: Floats
    residuals: Floats
    # [11, T, T]: the loss of each blend of a < b. NaN for a model that has no such loss.
    losses: Floats

    @staticmethod
    def of(votes: Votes, target: Target) -> Blends:
        factor, means = _label_factors(votes, target), votes.mean.copy()
        side = target.class_of.take(votes.label)
        if target.task == "binary":
            means[:, -1] = side
        scaled = votes.products * factor[:, None, None]
        weight, mean, products = pooled_moments(votes.weight * factor, means, scaled)
        with np.errstate(invalid="ignore", over="ignore"):
            scores, with_y = products[:-1, :-1], products[-1, :-1]
            residuals = scores - with_y[:, None] - with_y + products[-1, -1]
            if target.task == "continuous":
                bias = mean[:-1] - mean[-1]
                squares = residuals + weight * np.outer(bias, bias)
                s, own = BLEND_WEIGHTS[:, None, None], np.diag(squares)
                losses = s**2 * own[:, None] + 2 * s * (1 - s) * squares + (1 - s) ** 2 * own
                return Blends(scores, residuals, losses)
        losses = sum(factor[n] * votes.sums[f"blend_{side[n]}"][n] for n in range(len(side)))
        outside = votes.sums["outside"].sum(axis=0) > 0
        return Blends(scores, residuals, np.where(outside[:, None] | outside, np.nan, losses))

    @cached_property
    def _least_loss(self) -> float:
        """That of the best single model."""
        a, b = np.triu_indices(self.losses.shape[1], 1)
        return float(np.nanmin(self.losses[[0, -1]][:, a, b]))

    def measures(self, a: int, b: int) -> dict[str, Measure]:
        losses = self.losses[:, a, b]
        blend: tuple[Measure, ...]
        if np.isnan(losses).any():
            blend = (Undefined("scores_outside_0_1"),) * 3
        elif (alone := min(losses[0], losses[-1])) <= 0:
            blend = (Undefined("no_loss"),) * 3
        else:
            # If a blend only ties with one model alone, that model wins.
            order = np.array([-1, 0, *range(1, len(losses) - 1)])
            best = order[np.argmin(np.round(losses[order] / alone, 11))]
            least = self._least_loss
            over_best = finite(1 - losses[best] / least) if least > 0 else Undefined("no_loss")
            gain = finite(max(1 - losses[best] / alone, 0.0))
            blend = over_best, gain, round(float(BLEND_WEIGHTS[best]), 6)
        found = (_correlation(self.scores, a, b), _correlation(self.residuals, a, b), *blend)
        return dict(zip(SCORE_MEASURES | BLEND_MEASURES, found, strict=True))


def _correlation(products: Floats, a: int, b: int) -> Measure:
    if products[a, a] <= 0 or products[b, b] <= 0:
        return CONSTANT
    return correlation(products[a, a], products[b, b], products[a, b])
