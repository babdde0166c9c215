"""How differently the models of an ensemble vote (Kuncheva and Whitaker, 2003)."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from logsieve.errors import InputError
from logsieve.kernels.arrays import Floats
from logsieve.measures.target import Target, class_key
from logsieve.measures.value import CONSTANT, Measure, Undefined
from logsieve.state.votes import Votes

PAIR_MEASURES = ("disagreement", "correlation", "q", "kappa", "double_fault")
# Counts are differences of weighted sums; what is left of 0 is this small beside the total.
_ROUNDING = 1e-12


@dataclass(frozen=True)
class Ballots:
    """An ensemble's votes, whether they were scores at a threshold or named classes."""

    weight: float
    # [T, T]: the weight of the rows where both name a class, for each class, and are both right.
    by_class: list[Floats]
    right: Floats
    # [T + 1]: the weight by how many are right.
    right_count: Floats
    entropy: float
    majority_right: float
    # With two classes, `by_class` is the negative class and then the positive.
    binary: bool


def label_factors(votes: Votes, target: Target) -> Floats:
    return np.where(target.class_of.take(votes.label) == 0, target.negative_weight, 1.0)


def names_classes(votes: Votes, target: Target) -> bool:
    """Whether the columns hold classes, and not scores."""
    named = "unnamed" not in votes.sums
    if target.task == "multiclass" and not named:
        raise InputError(
            f"The label has {len(target.classes)} classes, so each --score must hold predicted "
            "classes. For scores of one class against the rest, add --positive."
        )
    if "yes" not in votes.sums or target.task == "multiclass":
        return True
    keys = [name.removeprefix("class=") for name in votes.sums if name.startswith("class=")]
    return named and target.names_classes([key for key in keys if key])


def ballots_of(votes: Votes, target: Target, as_classes: bool) -> Ballots:
    factor = label_factors(votes, target)
    weight = float(factor @ votes.weight)

    def total(name: str, labels: Any = 1) -> Floats:
        return np.tensordot(factor * labels, votes.sums[name], 1)

    if as_classes:
        by_class = {name: total(name) for name in votes.sums if name.startswith("class=")}
        right, tables = total("right"), list(by_class.values())
        if target.task == "binary":
            positive = by_class.get(f"class={class_key(target.classes[1])}", 0 * right)
            tables = [_opposite(positive, weight), positive]
        entropy, majority = float(total("entropy")), float(total("majority"))
        binary = target.task == "binary"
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
    chance = sum(table[a, a] * table[b, b] for table in ballots.by_class) / weight**2
    found |= dict.fromkeys([*right, "correlation", "q"], Undefined("multiclass_label"))
    return found | {"disagreement": max(1 - agreed, 0.0), "kappa": _kappa(agreed, chance)}


def ensemble_measures(ballots: Ballots) -> dict[tuple[str, str], Measure]:
    """By measure and basis."""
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


def commonest_vote_shares(ballots: Ballots) -> Floats:
    return np.max([np.diag(table) for table in ballots.by_class], axis=0) / ballots.weight


def _opposite(both: Floats, weight: float) -> Floats:
    """Where neither says so."""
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
