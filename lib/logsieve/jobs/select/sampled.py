"""From the scan's row sample to examples."""

from __future__ import annotations

import numpy as np

from logsieve.jobs.screen.measures.pairs import Pairs
from logsieve.jobs.select.examples import FOLDS, Examples
from logsieve.kernels.arrays import Ints, Values, factorize, ratio
from logsieve.kernels.hashing import Hashes, mixed
from logsieve.measures.target import Target
from logsieve.state.folds import part_of
from logsieve.state.residuals import Baseline
from logsieve.state.sample import Sample

# A model's memory and time grow with the classes, so the rarest beyond these count as one.
MOST_CLASSES = 32
# These say how a row was drawn, or follow from the others.
_NOT_CONTENT = ("priority", "row", "r", "h", "hz")
_OF_ONE_CLASS = ("label", "y", "weight")


def shuffled(sample: Sample, seed: int) -> Sample:
    """In an order that depends on the seed and the rows, and not on how they arrived."""
    order = np.lexsort((sample.columns["priority"], _hashes(sample, _NOT_CONTENT)))
    return sample.take(np.random.default_rng(seed).permutation(order))


def examples_of(
    pairs: Pairs, target: Target, baseline: Baseline | None, held_out: tuple[str, ...]
) -> Examples:
    columns, size = pairs.sample.columns, len(pairs.sample)
    offset, unit, classes = None, 1.0, 0
    y: Values
    if baseline:
        offset = baseline.intercept + baseline.slope * ratio(columns["hz"], columns["h"])
    if target.task == "continuous":
        y = columns["y"] - target.mean
        offset = None if offset is None else offset - target.mean
        error = y if offset is None else y - offset
        largest = np.abs(error).max() or 1.0
        unit = largest * np.average((error / largest) ** 2, weights=pairs.weight) ** 0.5 or 1.0
        y, offset = y / unit, None if offset is None else offset / unit
    else:
        y, classes = _pooled(pairs.classes, target), min(len(target.classes), MOST_CLASSES)

    row: Ints = np.arange(size)
    if "weight_xy" in target.labels.totals.sums:
        # A merged row's two examples must not part, or each would be tested on the other.
        content = _hashes(pairs.sample, _NOT_CONTENT + _OF_ONE_CLASS)
        row = factorize((content + columns["row"].astype(np.uint64)).view(np.int64))[1]
        fold = row % FOLDS
    else:
        fold = np.empty(size, np.intp)
        fold[np.argsort(y if classes else row, kind="stable")] = row % FOLDS
    by_unit = "units" in held_out
    fold = part_of(columns["fold"], "units") if by_unit else fold
    day = part_of(columns["fold"], "time") if "time" in held_out else None
    return Examples(
        np.arange(size), y, classes, float(unit), pairs.weight, offset, row, fold, by_unit, day
    ).as_evidence()


def _pooled(classes: Ints, target: Target) -> Ints:
    if len(target.classes) <= MOST_CLASSES:
        return classes
    rank = np.argsort(np.argsort(-target.weights, kind="stable"))
    return np.minimum(rank, MOST_CLASSES - 1).take(classes)


def _hashes(sample: Sample, without: tuple[str, ...]) -> Hashes:
    hashes = np.zeros(len(sample), np.uint64)
    for name in sorted(sample.columns.keys() - set(without)):
        values = sample.columns[name]
        hashes = mixed(hashes + values.astype(f"{values.dtype.kind}8", copy=False).view(np.uint64))
    return hashes
