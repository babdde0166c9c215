"""Searches over subsets, which know nothing but each subset's cost: lower is better."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from itertools import combinations

import numpy as np

from logsieve.kernels.arrays import steadied

Subset = frozenset[int]
# Costs compare as tuples, so a later number breaks a tie.
Cost = tuple[float, ...]

_EXHAUSTIVE_ROUND = 500
_RANDOM_ROUND = 48
# The share of its budget that a bidirectional search keeps for steps back.
_STEPS_BACK = 1 / 3


class Costs:
    """Evaluates subsets in batches, and each of them only once."""

    def __init__(self, evaluate: Callable[[list[Subset]], Sequence[Cost]], budget: int) -> None:
        self._evaluate, self._budget = evaluate, budget
        self.known: dict[Subset, Cost] = {}

    @property
    def left(self) -> int:
        return self._budget - len(self.known)

    def best(self, subsets: Iterable[Subset]) -> Subset:
        """Return the subset that costs least. A tie goes to the first."""
        subsets = list(dict.fromkeys(subsets))
        if new := [subset for subset in subsets if subset not in self.known]:
            costs = steadied(np.array(self._evaluate(new), np.float64))
            self.known.update(zip(new, map(tuple, costs.tolist()), strict=True))
        return min(subsets, key=self.known.__getitem__)


def needed(method: str, features: int, top: int) -> int:
    """Return how many subsets a search trains, including those that order its final set."""
    top = min(top, features)
    forwards, ordering = top * features - math.comb(top, 2), math.comb(top + 1, 2)
    if top == features:
        return ordering
    if method == "exhaustive":
        return math.comb(features, top) + ordering - 1
    return {
        "forward": forwards,
        "backward": math.comb(features + 1, 2),
        "bidirectional": math.ceil(forwards / (1 - _STEPS_BACK)) + ordering,
        "random": forwards + ordering,
    }[method]


def search(method: str, costs: Costs, pool: Sequence[int], top: int, seed: int) -> list[int]:
    """Return `top` features of the pool, ordered so that every prefix has a known cost."""
    if method == "backward":
        return backward(costs, pool, top)
    if method == "forward" or top == len(pool):
        return forward(costs, pool, top)
    if method == "random":
        return random(costs, pool, top, seed)
    return (exhaustive if method == "exhaustive" else bidirectional)(costs, pool, top)


def forward(costs: Costs, pool: Sequence[int], top: int) -> list[int]:
    """Add the feature that helps most, again and again."""
    order: list[int] = []
    for _ in range(top):
        order += _grown(costs, frozenset(order), pool) - set(order)
    return order


def backward(costs: Costs, pool: Sequence[int], top: int) -> list[int]:
    """Drop the feature that is missed least, down to the last. That one is the first step."""
    held, dropped = costs.best([frozenset(pool)]), list[int]()
    while len(held) > 1:
        smaller = _shrunk(costs, held, pool)
        dropped += held - smaller
        held = smaller
    return [*held, *reversed(dropped)][:top]


def bidirectional(costs: Costs, pool: Sequence[int], top: int) -> list[int]:
    """Forward, but drop features while that beats the best subset of the smaller size so far."""
    held, leaders = frozenset[int](), dict[int, Subset]()

    def leads(subset: Subset) -> bool:
        leader = leaders.get(len(subset))
        if is_better := leader is None or costs.known[subset] < costs.known[leader]:
            leaders[len(subset)] = subset
        return is_better

    def may_step_back() -> bool:
        way_up = (top - len(held) + 1) * (len(pool) - len(held) + 1)
        return len(held) > 2 and costs.left >= len(held) + way_up + math.comb(top + 1, 2)

    while len(held) < top:
        held = _grown(costs, held, pool)
        leads(held)
        held = leaders[len(held)]
        while may_step_back() and leads(smaller := _shrunk(costs, held, pool)):
            held = smaller
    return _ordered(costs, held, pool)


def exhaustive(costs: Costs, pool: Sequence[int], top: int) -> list[int]:
    """Try every subset of `top` features."""
    subsets = [frozenset(subset) for subset in combinations(pool, top)]
    for start in range(0, len(subsets), _EXHAUSTIVE_ROUND):
        costs.best(subsets[start : start + _EXHAUSTIVE_ROUND])
    return _ordered(costs, costs.best(subsets), pool)


def random(costs: Costs, pool: Sequence[int], top: int, seed: int) -> list[int]:
    """Draw subsets at random, and then redraw a random few of the best one's features.

    Draws that forget the best so far would almost never hold all the good features at once.
    """
    rng, ordering = np.random.default_rng(seed), math.comb(top + 1, 2)
    if needed("exhaustive", len(pool), top) <= min(costs.left, ordering + 2 * _RANDOM_ROUND):
        return exhaustive(costs, pool, top)

    def redrawn(subset: Subset, count: int) -> Subset:
        others = [feature for feature in pool if feature not in subset]
        kept = rng.permutation(sorted(subset)).tolist()[min(count, len(others)) :]
        return frozenset(kept + rng.permutation(others).tolist()[: top - len(kept)])

    def draws() -> range:
        return range(min(_RANDOM_ROUND, costs.left - ordering))

    best, in_vain = costs.best(redrawn(frozenset(), 0) for _ in draws()), 0
    # By then each single swap has had about two chances.
    while draws() and in_vain < 3 * top * (len(pool) - top):
        tried = [redrawn(best, int(rng.geometric(2 / 3))) for _ in draws()]
        winner = costs.best([best, *tried])
        best, in_vain = winner, in_vain + len(tried) if winner == best else 0
    return _ordered(costs, best, pool)


def _grown(costs: Costs, held: Subset, pool: Sequence[int]) -> Subset:
    return costs.best(held | {feature} for feature in pool if feature not in held)


def _shrunk(costs: Costs, held: Subset, pool: Sequence[int]) -> Subset:
    return costs.best(held - {feature} for feature in reversed(pool) if feature in held)


def _ordered(costs: Costs, subset: Subset, pool: Sequence[int]) -> list[int]:
    return forward(costs, [feature for feature in pool if feature in subset], len(subset))
