"""mRMR and CFS: relevance to the label from all rows, less redundancy in the sample."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from logsieve.errors import InputError
from logsieve.jobs.screen.measures.findings import Findings
from logsieve.jobs.select.candidates import NOISE_NATS, Candidates
from logsieve.kernels.arrays import Floats, steadied

# 0.0001 bit, which Peng's program adds so that it never divides by 0.
_LEAST_REDUNDANCY = 1e-4 * math.log(2)
# As in Weka's BestFirst.
_STALE_EXPANSIONS = 5
_LEAST_IMPROVEMENT = 1e-5


class Association:
    """One measure of how two columns go together. A pair is worked out when it is first asked for.

    `scaled` makes information run from 0 to 1, as symmetric uncertainty.
    """

    def __init__(self, candidates: Candidates, measure: str, scaled: bool) -> None:
        self._candidates, self.measure, self._scaled = candidates, measure, scaled
        self._pairs: dict[tuple[int, int], float] = {}
        self.relevance: Floats = np.array([self._to_label(f) for f in candidates.findings])
        defined = ~np.isnan(self.relevance)
        self.free = [index for index in candidates.free if defined[index]]
        self.in_use = [index for index in candidates.in_use if defined[index]]
        self.undefined = [candidates.pairs.names[i] for i in candidates.free if not defined[i]]
        # Noise repeats nothing, so mRMR would prefer it to a signal that shares much with another.
        self.is_noise = np.array(
            [measure == "mi_adjusted" and _may_be_chance(found) for found in candidates.findings]
        )
        if not self.free:
            raise InputError(
                "--relevance pearson needs numeric features, and a label that is a number or has "
                "two classes. Leave it out to measure information."
            )

    def between(self, a: int, b: int) -> float:
        pair = (min(a, b), max(a, b))
        if pair not in self._pairs:
            self._pairs[pair] = self._of_pair(*pair)
        return self._pairs[pair]

    def _to_label(self, found: Findings) -> float:
        if self.measure == "pearson":
            r = found.measures["pearson"]
            return abs(r) if isinstance(r, float) else math.nan
        chance = found.table.expected_mi if self.measure == "mi_adjusted" else 0.0
        excess = max(found.measures["mi"] - chance, 0.0)
        if self.measure == "mi_adjusted" and found.scale.rules.held_out:
            excess = min(excess, _lasting(found))
        most = (found.table.entropy + self._candidates.target.entropy) / 2 - chance
        # An id's MI is all chance, but for rounding.
        if excess < 1e-12:
            return 0.0
        return excess / most if self._scaled else excess

    def _of_pair(self, a: int, b: int) -> float:
        pairs = self._candidates.pairs
        if self.measure == "pearson":
            return self._correlation(a, b)
        if self.measure == "mi_adjusted":
            excess, share = pairs.beyond_chance(pairs.levels(a), pairs.levels(b))
            return share if self._scaled else excess
        mi, su = pairs.information(a, b)
        if not self._scaled:
            return mi
        return su if isinstance(su, float) else 0.0

    def _correlation(self, a: int, b: int) -> float:
        x = np.array([self._candidates.pairs.as_number(index) for index in (a, b)])
        both = np.isfinite(x).all(axis=0)
        x, weight = x[:, both], self._candidates.pairs.weight[both]
        if not both.any() or not np.ptp(x, axis=1).all():
            return 0.0
        x = (x - x[:, :1]) / np.ptp(x, axis=1, keepdims=True)
        moments = np.cov(x, aweights=weight, ddof=0)
        return float(abs(moments[0, 1]) / np.sqrt(moments[0, 0] * moments[1, 1]))


def _may_be_chance(found: Findings) -> bool:
    return found.gains.held_out("alone").evidence <= NOISE_NATS


def _lasting(found: Findings) -> float:
    """Return the information that a feature shows on later periods or unseen units.

    Chance gives far more than shuffles do where rows move together, or are copies of each other.
    """
    share = min(max(found.gains.held_out("alone").share, 0.0), 1 - 1e-9)
    if found.target.task == "continuous":
        return -math.log1p(-share) / 2
    return share * found.target.entropy


def mrmr(association: Association, top: int, quotient: bool) -> tuple[list[int], list[float]]:
    """Maximum relevance, minimum redundancy (Peng, Long and Ding, 2005).

    Redundancy is never negative, so the pairs known so far bound a score from above, and only a
    feature that still leads needs its next pair.
    """
    chosen, free, scores = list(association.in_use), np.array(association.free), []
    relevance = association.relevance[free]
    redundancy, known = np.zeros(len(free)), np.zeros(len(free), np.intp)
    taken, is_noise = np.zeros(len(free), bool), association.is_noise[free]

    def score(at: int | slice) -> Floats:
        mean = redundancy[at] / max(len(chosen), 1)
        if quotient and chosen:
            return relevance[at] / (mean + _LEAST_REDUNDANCY)
        return relevance[at] - mean

    for _ in range(min(top, len(free))):
        waits = taken if (taken | is_noise).all() else taken | is_noise
        bounds = np.where(waits, -np.inf, steadied(score(slice(None))))
        while known[at := int(np.argmax(bounds))] < len(chosen):
            redundancy[at] += association.between(int(free[at]), chosen[known[at]])
            known[at] += 1
            bounds[at] = steadied(score(at))
        scores.append(float(score(at)))
        chosen.append(int(free[at]))
        taken[at] = True
    return chosen[len(association.in_use) :], scores


def cfs(
    association: Association, top: int, family: Sequence[int] | None
) -> tuple[list[int], list[float]]:
    """Correlation-based selection (Hall, 1999), by best-first search from the features in use.

    merit = Σ r_cf / √(k + 2 Σ r_ff). That rises with a copy of a feature that outweighs the others,
    so a subset may hold only one of each `family`.
    """
    start = tuple(association.in_use)
    kin = range(len(association.relevance)) if family is None else family
    best, best_merit, stale = start, merit(association, start), 0
    waiting, expanded = [(best_merit, start)], list[set[int]]()
    while waiting and stale < _STALE_EXPANSIONS:
        subset = waiting.pop(0)[1]
        held, members = {kin[index] for index in subset}, set(subset)
        # Adding the one feature in which an expanded subset differs would repeat a child of that.
        differences = (other - members for other in expanded if len(other) == len(members))
        seen = {index for differing in differences if len(differing) == 1 for index in differing}
        expanded.append(members)
        additions = [i for i in association.free if kin[i] not in held and i not in seen]
        children = _best_children(association, subset, additions)
        stale += 1
        if children and children[0][0] > best_merit + _LEAST_IMPROVEMENT:
            (best_merit, best), stale = children[0], 0
        if len(subset) + 1 - len(start) < top:
            waiting = sorted(waiting + children, key=lambda one: -one[0])[:_STALE_EXPANSIONS]
    steps = range(len(start) + 1, len(best) + 1)
    return list(best[len(start) :]), [merit(association, best[:step]) for step in steps]


def _best_children(
    association: Association, subset: tuple[int, ...], additions: Sequence[int]
) -> list[tuple[float, tuple[int, ...]]]:
    """Return the best subsets with one more feature, as many as the search could still expand.

    A feature that could not be among them even if it shared nothing needs no pairs.
    """
    (above, below), relevance = _merit_terms(association, subset), association.relevance
    found: list[tuple[float, int]] = []
    for index in sorted(additions, key=lambda index: -relevance[index]):
        bound = steadied((above + relevance[index]) / math.sqrt(below + 1))
        if len(found) == _STALE_EXPANSIONS and bound < -found[-1][0]:
            break
        shared = sum(association.between(index, other) for other in subset)
        value = steadied((above + relevance[index]) / math.sqrt(below + 1 + 2 * shared))
        found = sorted([*found, (-float(value), index)])[:_STALE_EXPANSIONS]
    return [(-cost, (*subset, index)) for cost, index in found]


def merit(association: Association, subset: Sequence[int]) -> float:
    above, below = _merit_terms(association, subset)
    return above / math.sqrt(below) if subset else 0.0


def _merit_terms(association: Association, subset: Sequence[int]) -> tuple[float, float]:
    shared = sum(association.between(a, b) for at, a in enumerate(subset) for b in subset[:at])
    return float(association.relevance[list(subset)].sum()), len(subset) + 2 * shared
