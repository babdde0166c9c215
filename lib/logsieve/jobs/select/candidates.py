"""The features to choose from, and what a method returns."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from logsieve.jobs.screen.measures.findings import Findings
from logsieve.jobs.screen.measures.pairs import Pairs
from logsieve.jobs.select.examples import Examples
from logsieve.kernels.arrays import Floats, Ints, steadied
from logsieve.measures.target import Target

# Loss removed, up to which a step may be chance. The screen calls a feature noise by the same bar.
NOISE_NATS = 5.0
# More features have stopped helping once all the rest would add less than this share of the gain.
_NEGLIGIBLE = 0.01


@dataclass(frozen=True)
class Candidates:
    """Features are numbered in the order of the input's columns."""

    # Exact, from all rows.
    findings: Sequence[Findings]
    target: Target
    pairs: Pairs
    examples: Examples
    in_use: list[int]
    # By name, the stronger feature that the screen found each to repeat.
    repeats: Mapping[str, str]
    seed: int

    @cached_property
    def free(self) -> list[int]:
        """Those that may be chosen."""
        taken = set(self.in_use)
        return [i for i, f in enumerate(self.findings) if f.table.levels > 1 and i not in taken]

    @cached_property
    def family(self) -> Ints:
        """A feature and those that repeat it have the same number here."""
        place = {name: index for index, name in enumerate(self.pairs.names)}
        return np.array([place[self.repeats.get(name, name)] for name in place])

    @cached_property
    def originals_first(self) -> list[int]:
        """The free features, so that a tie between copies goes to the one that the screen kept."""
        return sorted(self.free, key=lambda index: bool(self.family[index] != index))

    @cached_property
    def gains(self) -> Floats:
        """Each feature's own, over the baseline and on the hardest basis that the run has."""
        return np.array([found.gains.deciding.share for found in self.findings])

    @cached_property
    def by_promise(self) -> tuple[list[int], list[int]]:
        """The free features by their gain: those that repeat no other, and those that do."""
        seen, firsts, repeats = set(self.family[self.in_use]), list[int](), list[int]()
        for index in ranked(self.originals_first, self.gains[self.originals_first]):
            (repeats if self.family[index] in seen else firsts).append(index)
            seen.add(self.family[index])
        return firsts, repeats


@dataclass(frozen=True)
class Path:
    """A model's held-out loss in nats: at the start, and after each step."""

    model: str
    losses: Sequence[float]

    @property
    def gains(self) -> list[float]:
        start = self.losses[0]
        return [1 - loss / start if start > 0 else 0.0 for loss in self.losses[1:]]

    @property
    def helping(self) -> int:
        """The fewest steps that do about as well as any number of them."""
        best = min(self.losses)
        slack = max(NOISE_NATS, _NEGLIGIBLE * (self.losses[0] - best))
        return next(steps for steps, loss in enumerate(self.losses) if loss <= best + slack)


@dataclass(frozen=True)
class Choice:
    features: Sequence[int]
    scores: Sequence[float]
    score_name: str
    path: Path
    rows: int
    subsets: int | None = None
    warnings: Sequence[str] = ()


def ranked(features: Sequence[int], scores: Floats) -> list[int]:
    """Best first. Ties, also those blurred by the order of a sum, go to the earlier feature."""
    return [features[at] for at in np.argsort(-steadied(scores), kind="stable")]
