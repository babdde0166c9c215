"""One model's scored items by group, for ranking metrics. A group's items meet in one shard."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from logsieve.kernels.arrays import Floats, Ints, Mask, Values, factorize, run_starts, sum_by
from logsieve.kernels.hashing import shard_places
from logsieve.state.cells import Relabel
from logsieve.state.codec import Storable
from logsieve.state.contract import Statistic

# A group of more events keeps its top scores exactly, and the others to 16 bits of mantissa.
HUGE_GROUP = 250_000
_DROPPED_BITS = 52 - 16


@dataclass(frozen=True)
class Lists(Storable, Statistic, tag="Lists"):
    """Parallel arrays with one place for each item, or for several items that are alike."""

    # How many of a huge group's highest scores must stay exact.
    depth: int
    # Always group (a 64-bit hash), score (NaN if not returned), label and block. Also events,
    # weight and unreturned, unless they are 1, the events and 0 throughout.
    items: dict[str, Values]

    def __len__(self) -> int:
        return len(self.items["group"])

    def __getitem__(self, name: str) -> Values:
        if name in self.items:
            return self.items[name]
        if name == "weight":
            return self["events"]
        return np.ones(len(self)) if name == "events" else np.zeros(len(self))

    @property
    def nbytes(self) -> int:
        return sum(values.nbytes for values in self.items.values())

    @staticmethod
    def merge(parts: Sequence[Lists]) -> Lists:
        return _joined(parts).condensed()

    def relabelled(self, move: Relabel) -> Lists:
        label = move.label.astype(np.int16).take(self["label"])
        return replace(self, items=self.items | {"label": label})

    def select(self, places: Mask | Ints) -> Lists:
        return replace(self, items={name: values[places] for name, values in self.items.items()})

    def split(self, shards: int) -> list[Lists]:
        return [self.select(at) for at in shard_places(self["group"].view(np.uint64), shards)]

    def ordered(self) -> Lists:
        """Sort the items by group, and then by falling score. Items not returned come last."""
        by_score = np.argsort(-self["score"])
        rank = np.empty(len(self), np.int64)
        rank[by_score] = np.arange(len(self))
        # Sorting one packed integer is several times faster than a sort by two keys.
        packed = np.sort(factorize(self["group"])[1].astype(np.int64) << 32 | rank)
        return self.select(by_score.take(packed & 0xFFFFFFFF))

    def tie_starts(self) -> Mask:
        """Mark the first place of each score in each group. The lists must be ordered."""
        score = self["score"]
        bits = np.where(np.isnan(score), np.nan, score + 0.0).view(np.int64)
        return run_starts(self["group"]) | run_starts(bits)

    def condensed(self) -> Lists:
        """Bound the size of huge groups. A group only grows, so any order of merges ends alike."""
        if self["events"].sum() <= HUGE_GROUP:
            return self
        groups, group = factorize(self["group"])
        is_huge = (sum_by(group, self["events"], len(groups)) > HUGE_GROUP).take(group)
        if not is_huge.any():
            return self
        huge = self.select(is_huge).ordered()
        tie = np.cumsum(huge.tie_starts())
        below_top = tie - np.maximum.accumulate(tie * run_starts(huge["group"])) >= self.depth
        score = np.where(below_top, _rounded_down(huge["score"]), huge["score"])
        huge = replace(huge, items=huge.items | {"score": score})
        return _joined([self.select(~is_huge), huge._pooled()])

    def _pooled(self) -> Lists:
        """Pool the items that share a group, a score and a label. The lists must be ordered."""
        key = np.cumsum(self.tie_starts()) << 16 | self["label"]
        order = np.argsort(key)
        first = np.flatnonzero(run_starts(key.take(order)))
        how = {"events": np.add, "weight": np.add, "block": np.minimum, "unreturned": np.maximum}
        pooled = {name: how[name].reduceat(self[name].take(order), first) for name in how}
        return replace(self, items=self.select(order.take(first)).items | pooled)


def _joined(parts: Sequence[Lists]) -> Lists:
    names = sorted({name for part in parts for name in part.items})
    return replace(parts[0], items={n: np.concatenate([p[n] for p in parts]) for n in names})


def _rounded_down(score: Floats) -> Floats:
    mantissa, exponent = np.frexp(score)
    steps = 2.0 ** (53 - _DROPPED_BITS)
    return np.ldexp(np.floor(mantissa * steps) / steps, exponent)
