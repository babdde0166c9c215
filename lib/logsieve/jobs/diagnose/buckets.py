"""A feature's buckets with their exact sums, and the conditions on them. Executors run this."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from logsieve.columns.chunk import Chunk
from logsieve.columns.decode import key_texts, read_coded, read_quantity
from logsieve.columns.spec import Column
from logsieve.jobs.diagnose.excess import LEAST_ROWS, REFERENCE, ROWS, SUMS, Judge, summed
from logsieve.kernels.arrays import Floats, Ints, Mask, Values, run_starts
from logsieve.kernels.hashing import sampled_levels
from logsieve.measures.buckets import quantile_buckets, spans_of
from logsieve.state.cells import Cells
from logsieve.state.codec import Storable
from logsieve.state.levels import Levels
from logsieve.state.numbers import Numbers

_BUCKETS, _TAIL = 20, 0.02
_COMMONEST, _WORST = 48, 16
# Without weights, a cell leaves out the sums that equal others.
_IMPLIED_BY = {"w": "events", "ww": "events", "wd": "d", "curvature": "w"}


def sums_of(cells: Cells, rows: int) -> Floats:
    """Return an array of rows × sides × SUMS. A cell's fold is its side."""
    assert cells.fold is not None

    def column(name: str) -> Floats:
        is_implied = name not in cells.sums and name in _IMPLIED_BY
        return column(_IMPLIED_BY[name]) if is_implied else cells[name]

    place = cells.row.astype(np.intp) * 2 + cells.fold
    return summed(place, 2 * rows, map(column, SUMS)).reshape(rows, 2, len(SUMS))


@dataclass(frozen=True)
class Buckets(Storable, tag="Buckets"):
    """A number's ranges or a category's levels, followed by its other levels and by missing."""

    # A number's least and greatest value in each range. Both are None for a category.
    lower: Floats | None
    upper: Floats | None
    hashes: Ints
    texts: list[str]
    sums: Floats
    # How many levels had enough rows to be tried.
    tried: int = 0

    def __len__(self) -> int:
        return len(self.sums) - 2

    @property
    def is_number(self) -> bool:
        return self.lower is not None

    @staticmethod
    def of_numbers(numbers: Numbers) -> Buckets:
        [histogram] = numbers.zones
        ranges, none = histogram.ranges, np.zeros((1, 2, len(SUMS)))
        missing = sums_of(numbers.missing.collapsed(), 1) if len(numbers.missing) else none
        by_bin = sums_of(histogram.cells, len(ranges)) if len(ranges) else none[:0]
        rows = by_bin[..., ROWS].sum(axis=1)
        reached = np.cumsum(rows) / max(rows.sum(), 1)
        # A broken input often lies in a tail, or beyond all the reference's values.
        seen = np.cumsum(by_bin[:, REFERENCE, ROWS])
        zones = [quantile_buckets(rows, _BUCKETS), reached > _TAIL, reached > 1 - _TAIL, seen > 0]
        zones.append(seen - by_bin[:, REFERENCE, ROWS] == seen.max(initial=0))
        first, last = spans_of(np.cumsum(np.any([run_starts(zone) for zone in zones], axis=0)))
        sums = np.add.reduceat(by_bin, first) if len(first) else by_bin
        lower, upper = ranges.lower[first].astype(float), ranges.upper[last].astype(float)
        return Buckets(lower, upper, np.zeros(0, int), [], np.concatenate([sums, none, missing]))

    @staticmethod
    def of_levels(levels: Levels, column: Column, judge: Judge) -> Buckets:
        """Summarise one shard's levels. Only those with enough rows get dense sums."""
        present = levels.keys.is_valid().to_numpy(False)
        is_large = levels.cells.by_row("rows", len(present)) >= LEAST_ROWS
        large = np.flatnonzero(present & is_large)
        place = len(large) + (~present).astype(np.intp)
        place[large] = np.arange(len(large))
        sums = sums_of(levels.cells.regrouped(place), len(large) + 2)
        kept, sums = _notable(sums, judge)
        keys = levels.keys.take(large[kept])
        texts = [text or "" for text in key_texts(keys, column)]
        return Buckets(None, None, sampled_levels(keys), texts, sums, len(large))

    @staticmethod
    def of_shards(shards: Sequence[Buckets], judge: Judge) -> Buckets:
        if len(shards) == 1:
            return shards[0]
        rest = np.sum([shard.sums[-2:] for shard in shards], axis=0)
        kept, sums = _notable(np.concatenate([*(s.sums[:-2] for s in shards), rest]), judge)
        hashes = np.concatenate([shard.hashes for shard in shards])
        texts = [text for shard in shards for text in shard.texts]
        tried = sum(shard.tried for shard in shards)
        return Buckets(None, None, hashes[kept], [texts[at] for at in kept], sums, tried)

    def edges(self, is_whole: bool) -> Floats:
        """Return where each range but the first starts, as a round number if one is near."""
        assert self.lower is not None
        assert self.upper is not None
        if is_whole:
            return self.lower[1:]
        with np.errstate(invalid="ignore", over="ignore"):
            slack = np.nan_to_num(self.upper - self.lower, posinf=0) / 20
            near = np.minimum(slack[:-1], slack[1:])
            return np.array([*map(_roundest, self.upper[:-1] - near, self.lower[1:] + near)])

    def codes(self, values: Values, is_whole: bool) -> Ints:
        """Return the bucket of each number, or of each level's hash."""
        if self.is_number:
            codes = np.searchsorted(self.edges(is_whole), values, side="right")
            return np.where(np.isnan(values), len(self) + 1, codes)
        order = np.append(np.argsort(self.hashes), len(self))
        place = order.take(np.searchsorted(self.hashes[order[:-1]], values))
        is_kept = np.append(self.hashes, 0).take(place) == values
        return np.where(values == 0, len(self) + 1, np.where(is_kept, place, len(self)))


def _notable(sums: Floats, judge: Judge) -> tuple[Ints, Floats]:
    """Return the commonest and the worst levels, and the sums with all others pooled."""
    commonest = np.argsort(-sums[:-2, :, ROWS].sum(axis=1), kind="stable")[:_COMMONEST]
    kept = np.union1d(commonest, np.argsort(-judge.evidence(sums[:-2]), kind="stable")[:_WORST])
    other = np.delete(sums[:-1], kept, axis=0).sum(axis=0, keepdims=True)
    return kept, np.concatenate([sums[kept], other, sums[-1:]])


def _roundest(low: float, high: float) -> float:
    """Return a number of few digits that is above `low`, and at most `high`."""
    if not 0 < high - low < math.inf or low < 0 <= high:
        return 0.0 if low < 0 <= high else high
    for places in range(-math.ceil(math.log10(max(abs(low), abs(high)))), 330):
        if low < (rounded := round(low / 2 + high / 2, places)) <= high:
            return rounded
    return high


@dataclass(frozen=True)
class View:
    """One way to slice a column. An integer has two: as a number, and as an id."""

    column: Column
    buckets: Buckets
    is_whole: bool

    def read(self, chunk: Chunk) -> Ints:
        """Return each row's bucket."""
        if self.buckets.is_number:
            return self.codes(read_quantity(chunk, self.column)[0])
        coded = read_coded(chunk, self.column)
        return self.codes(sampled_levels(coded.keys)).take(coded.codes)

    def codes(self, values: Values) -> Ints:
        return self.buckets.codes(values, self.is_whole)


@dataclass(frozen=True, order=True)
class Condition:
    """The rows whose bucket, in the view of this number, lies from `start` to before `stop`."""

    view: int
    start: int
    stop: int

    def holds(self, codes: Ints) -> Mask:
        return (codes >= self.start) & (codes < self.stop)


Slice = tuple[Condition, ...]
