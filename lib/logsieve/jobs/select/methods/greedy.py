"""`--method gain`: each step adds the feature that removes the most held-out loss."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache

import numpy as np

from logsieve.jobs.select.candidates import NOISE_NATS, Candidates, Choice, Path, ranked
from logsieve.jobs.select.methods.additive import Additive
from logsieve.kernels.arrays import Floats
from logsieve.models.examples import standard_error

# Each step fits this many features, the best by a second-order estimate, and keeps one of them.
_FINALISTS = 3
# This score puts a copy behind the features that merely add nothing.
_REPEAT = -1e30

# The held-out loss that a feature removes from a model, in nats.
Removed = Callable[[int], float]


def by_gain(
    candidates: Candidates, empty: Additive, start: Additive, top: int, tell: Callable[[str], None]
) -> Choice:
    """`empty` has only the baseline, and `start` also the features in use."""
    worth, steps = _Worth(candidates, empty), min(top, len(candidates.free))
    model, chosen, scores, losses = start, list[int](), [], [start.losses]
    for step in range(1, steps + 1):
        tell(f"step {step} of {steps}")
        best, added, model = worth.best_addition(model, [*candidates.in_use, *chosen])
        model = model.refitted()
        chosen.append(best)
        scores.append(max(added, 0.0) / start.loss if start.loss > 0 else 0.0)
        losses.append(model.losses)
    return Choice(chosen, scores, "added_gain", Path("additive", losses), len(start.margins))


class _Worth:
    """Estimates what a feature would add on all rows, in the sample's nats."""

    def __init__(self, candidates: Candidates, empty: Additive) -> None:
        self._candidates, sample = candidates, candidates.pairs.sample
        self._is_whole = sample.is_whole and len(empty.margins) == len(sample)
        self._exact = np.maximum(candidates.gains, 0) * empty.loss
        self._promised_alone = cache(lambda index: _sure(empty, empty.promise(index)))
        self._saved_alone = cache(lambda index: empty.losses - empty.adding(index).losses)
        self._removed_alone = lambda index: _sure(empty, self._saved_alone(index))

    def best_addition(self, model: Additive, held: Sequence[int]) -> tuple[int, float, Additive]:
        """Return the best feature, what it adds, and the model with it."""
        promised = cache(lambda index: _sure(model, model.promise(index)))
        grown = cache(model.adding)

        def removed(index: int) -> float:
            return _sure(model, model.losses - grown(index).losses)

        hopes = {
            index: self._of(index, held, promised, self._promised_alone)
            for index in self._candidates.originals_first
            if index not in held
        }
        # Pairs cost more than promises, so only those that lead are checked for their novelty.
        novelty: dict[int, float] = {}
        while fresh := [index for index in _leading(hopes) if index not in novelty]:
            novelty |= {index: self._novelty(index, held, hopes[index]) for index in fresh}
            hopes |= {index: hopes[index] * novelty[index] for index in fresh}
        added = {
            index: novelty[index] * self._of(index, held, removed, self._removed_alone)
            for index in _leading(hopes)
        }
        best = _leading(added)[0]
        likely = self._of(
            best, held, lambda i: model.loss - grown(i).loss, lambda i: self._saved_alone(i).sum()
        )
        return best, novelty[best] * float(likely), grown(best)

    def _of(self, index: int, held: Sequence[int], now: Removed, alone: Removed) -> float:
        """The sample says how much of a feature's gain is left, and the scan how large that is."""
        family, added = self._candidates.family, now(index)
        if twins := [other for other in held if family[other] == family[index]]:
            # A second term of the same feature often gains a little. That is not its twin's merit.
            added -= max(now(twins[0]), 0.0)
            if added <= NOISE_NATS:
                return _REPEAT
        if self._is_whole:
            return added
        if alone(index) > NOISE_NATS:
            return float(self._exact[index] * max(added, 0.0) / alone(index))
        return max(float(self._exact[index] + added - alone(index)), 0.0)

    def _novelty(self, index: int, held: Sequence[int], hope: float) -> float:
        """Return the share of a feature that is new, if the sample cannot show its gain."""
        if self._is_whole or hope <= 0 or self._promised_alone(index) > NOISE_NATS:
            return 1.0
        pairs = self._candidates.pairs
        alike = (pairs.beyond_chance(pairs.levels(index), pairs.levels(o))[1] for o in held)
        return 1 - max(alike, default=0.0)


def _sure(model: Additive, saved: Floats) -> float:
    """Take a standard error off a loss saved, so that luck on a few periods does not lead."""
    return float(saved.sum()) - standard_error(saved, model.losses)


def _leading(scores: dict[int, float]) -> list[int]:
    return ranked(list(scores), np.array(list(scores.values())))[:_FINALISTS]
