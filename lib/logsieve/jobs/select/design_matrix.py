"""Features as the columns of a model's matrix. Executors run this too.

A category of many levels becomes its level's label rate, worked out from other rows. So an id
offers a tree no more splits than a number does, and one that says nothing gets no column at all.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from logsieve.jobs.select.examples import FOLDS, Examples, Split
from logsieve.kernels.arrays import Floats, Ints, Mask, factorize, sum_by
from logsieve.measures.gain import LONGER_SHRINKAGES

Matrix = NDArray[np.float32]

# Trees also get a flag for each of a category's commonest levels, since a level that matters only
# along with another feature has no rate of its own to show it.
_FLAGS = 8
# A level is common from this share of the training rows on.
_COMMON = 0.02
_LEAST_NATS = 1.0
_RATED_CLASSES = 8
_CLIPPED = 0.005


@dataclass(frozen=True)
class Raw:
    """One feature of the examples."""

    # The level, or a number's bucket.
    codes: Ints
    # Of a number, with NaN for missing.
    values: Matrix | None

    @staticmethod
    def of(codes: Ints, values: Floats | None, for_trees: bool) -> Raw:
        """Single precision would merge close values, so they are ranked or standardised first."""
        codes = factorize(codes)[1].astype(np.int32)
        if values is None:
            return Raw(codes, None)
        present, kept = ~np.isnan(values), np.full(len(values), np.nan, np.float32)
        if for_trees:
            kept[present] = np.unique(values[present], return_inverse=True)[1]
        elif (finite := values[np.isfinite(values)]).size:
            low, high = np.quantile(finite, [_CLIPPED, 1 - _CLIPPED], method="nearest")
            low, high = (low, high) if low < high else (finite.min(), finite.max())
            shifted = np.clip(values[present], low, high) / 2 - low / 2
            kept[present] = _standard(shifted / (shifted.max() or 1))
        return Raw(codes, kept)


def encoded(raw: Raw, examples: Examples, split: Split, for_trees: bool) -> Matrix:
    """Examples × the feature's columns, of which there may be none."""
    columns: list[NDArray[np.floating]] = []
    if raw.values is not None:
        missing = np.isnan(raw.values)
        columns.append(np.where(missing, np.float32(-1 if for_trees else 0), raw.values))
        if missing.any() and not for_trees:
            columns.append(_standard(missing.astype(np.float64)))
    counts = np.bincount(raw.codes.take(split.train), minlength=raw.codes.max() + 1)
    is_common = counts >= max(_COMMON * len(split.train), 5)
    if len(counts) == 2 and raw.values is None:
        columns.append(_standard(raw.codes.astype(np.float64)))
    elif len(counts) > 2 and (raw.values is None or not for_trees):
        columns += map(_standard, _rates(raw.codes, is_common, examples, split))
        if for_trees:
            commonest = np.argsort(-counts, kind="stable")[:_FLAGS]
            columns += [1.0 * (raw.codes == level) for level in commonest if is_common[level]]
    return np.array(columns, np.float32).reshape(len(columns), len(examples)).T


def _rates(codes: Ints, is_common: Mask, examples: Examples, split: Split) -> Iterator[Floats]:
    """For each common outcome that the levels tell something of, their shrunk rate or mean.

    A training row of a rare level gets that of the other folds. Any other row gets that of all
    training rows: a model could tell a common level's folds apart, and read the label off them.
    """
    train, levels = split.train, int(codes.max()) + 1
    fold = examples.fold.take(train)
    if examples.day is not None and not examples.by_unit:
        days, day = np.unique(examples.day.take(train), return_inverse=True)
        fold = day % FOLDS if len(days) > 1 else fold
    cell, weight = codes.take(train) * FOLDS + fold, examples.weight.take(train)

    def by_cell(values: Floats) -> Floats:
        return sum_by(cell, values, levels * FOLDS).reshape(levels, FOLDS)

    outcomes, sizes = examples.outcomes.take(train, axis=0), by_cell(weight)
    size, means = sizes.sum(axis=1, keepdims=True), weight @ outcomes / weight.sum()
    for outcome in np.argsort(-means, kind="stable")[:_RATED_CLASSES]:
        mean, sums = means[outcome], by_cell(weight * (outcomes[:, outcome] - means[outcome]))
        spread = mean * (1 - mean) if examples.classes else 1.0
        if spread < 1e-12:
            continue
        total, strengths = sums.sum(axis=1, keepdims=True), LONGER_SHRINKAGES / 4 / spread
        shifts = [(total - sums) / (size - sizes + strength) for strength in strengths]
        removed = [np.vdot(shift, sums - sizes * shift / 2) for shift in shifts]
        if removed[best := int(np.argmax(removed))] > _LEAST_NATS * spread:
            shift = (total / (size + strengths[best]))[:, 0].take(codes)
            rare = ~is_common.take(codes.take(train))
            shift[train[rare]] = shifts[best].ravel().take(cell[rare])
            yield np.log((mean + shift) / (1 - mean - shift)) if examples.classes else shift


def _standard(values: Floats) -> Floats:
    return (values - values.mean()) / (values.std() or 1)
