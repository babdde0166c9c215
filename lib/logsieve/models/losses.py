"""One trial: train on a fold, and measure the loss on blocks of its rows. Executors run this."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from logsieve.errors import InputError
from logsieve.kernels.arrays import Floats, Ints, Mask
from logsieve.measures.buckets import quantile_buckets
from logsieve.models.examples import Split
from logsieve.models.packed import Packed
from logsieve.models.trials import HIGHER_IS_BETTER, Matrix, Model, Raw, Trials

BLOCKS = 20
_MOST_DOUBLES = 20_000_000
# The features to train on, and the number of the split.
Trial = tuple[frozenset[int], int]


@dataclass(frozen=True)
class Unpacked(Mapping[int, Raw]):
    """The sample's features, each of which takes its full size only while it is in use."""

    columns: Sequence[Packed]
    model: Model
    buckets: int

    def __getitem__(self, index: int) -> Raw:
        codes, values = self.columns[index].codes, self.columns[index].values
        if values is None:
            return Raw(codes.astype(np.int32), None)
        if self.model.is_native:
            is_large = len(codes) * len(self) > _MOST_DOUBLES
            return Raw(codes, (_narrowed(values) if is_large else values).take(codes))
        if self.model.is_trees:  # They need only the order, which the codes have.
            ranks = np.where(np.isnan(values), np.nan, np.arange(len(values)))
            return Raw(codes, ranks.astype(np.float32).take(codes))
        counts = np.bincount(codes, minlength=len(values))[:-1].astype(np.float64)
        bucket = quantile_buckets(counts, self.buckets)
        return Raw.of(np.append(bucket, self.buckets).take(codes), values.take(codes), self.model)

    def __iter__(self) -> Iterator[int]:
        return iter(range(len(self)))

    def __len__(self) -> int:
        return len(self.columns)


def _narrowed(values: Floats) -> Matrix:
    """Halve the memory of ascending values, unless that would merge over one in a hundred."""
    with np.errstate(over="ignore"):
        narrow = values.astype(np.float32)
    return narrow if np.mean(narrow[1:] == narrow[:-1]) <= 0.01 else values


@dataclass(frozen=True)
class Losses:
    trials: Trials
    # Each example's block. The rows of a unit share one.
    block: Ints

    @property
    def width(self) -> int:
        return 1 + BLOCKS + self.trials.examples.periods

    def __call__(self, trial: Trial) -> Floats:
        """Return the loss on all held-out rows, the jackknife's value for each block, and how far
        each period pulls the loss. After those `width` figures come the features that it left idle.
        """
        trials, (subset, index) = self.trials, trial
        trials.keep_only(index)
        split = trials.examples.splits[index]
        predicted, idle = trials.held_out_and_idle(subset, index)

        def loss(rows: Mask) -> float:
            kept = np.flatnonzero(rows)
            value = trials.judged([predicted[kept]], [Split(split.train, split.test.take(kept))])
            value = 1 - value if trials.metric in HIGHER_IS_BETTER else value
            return value**2 if trials.metric == "rmse" else value

        whole = loss(np.ones(len(split.test), bool))

        def falls(group: Ints, groups: int) -> Floats:
            """Return how far the loss falls without each group. It is 0 if that has no answer."""
            group, found = group.take(split.test), np.zeros(groups)
            for left_out in np.unique(group) if np.ptp(group) else ():
                with suppress(InputError):  # The other rows have one class, and so no AUC.
                    found[left_out] = whole - loss(group != left_out)
            return found

        period, periods = trials.examples.period, trials.examples.periods
        by_period = falls(period, periods) * (1 - 1 / len(np.unique(period.take(split.test))))
        by_block = whole + (BLOCKS - 1) * falls(self.block, BLOCKS)
        return np.concatenate([[whole], by_block, by_period, idle])
