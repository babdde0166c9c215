"""Reduces a feature's states, on an executor, to the little that the driver needs."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from logsieve.jobs.screen.measures.distribution import Distribution
from logsieve.jobs.screen.measures.registry import MEASURES
from logsieve.kernels.arrays import Floats, Mask, Values, steadied
from logsieve.measures import roc
from logsieve.measures.association import TableSums, mutual_information, pure_share
from logsieve.measures.buckets import quantile_buckets, spans_of
from logsieve.measures.gain import BUCKET_COUNTS
from logsieve.measures.gain_scale import Gains, GainScale
from logsieve.measures.linear import raw_sums
from logsieve.measures.target import Target
from logsieve.measures.value import NO_ROWS, Measure, Undefined
from logsieve.state.cells import Cells
from logsieve.state.codec import Storable
from logsieve.state.histogram import COARSE_SHARE, Histogram
from logsieve.state.levels import Levels, other_key
from logsieve.state.numbers import Numbers
from logsieve.state.ranges import Ranges

TOP_LEVELS = 100
_RATE_BINS = 16_384


def histogram_measures(x: Distribution) -> dict[str, Any]:
    return {
        name: one.compute(x) if len(x.finite.lower) or one.without_finite else NO_ROWS
        for name, one in MEASURES.items()
        if one.source == "histogram"
    }


def _count_measures(cells: Cells, levels: int, target: Target) -> dict[str, Measure]:
    return {
        name: one.compute(cells, levels, target)
        for name, one in MEASURES.items()
        if one.source == "counts"
    }


@dataclass(frozen=True)
class Cut(Storable, tag="Cut"):
    """The rule "positive if `x <operator> value`", which calls a missing value negative."""

    operator: str
    value: float
    tp: float
    fp: float


@dataclass(frozen=True)
class NumberSummary(Storable, tag="NumberSummary"):
    measures: dict[str, Any]
    # The row of the table `moments`.
    sums: dict[str, Measure]
    table: TableSums
    gains: Gains
    pure_share: float
    coverage: float
    infinite: int
    auc: Measure
    cut: Cut | None
    # The cells by bucket and class. The missing values follow the last bucket.
    buckets: Cells
    lower: Values
    upper: Values
    # The same cells in the buckets of all rows, in which segments can be compared.
    shared_buckets: Cells
    # Where a second scan should cut, to see inside the bins that hold too many distinct values.
    finer_cuts: list[float]
    # Those bins' least values, greatest values and weights.
    coarse_bins: list[Values]
    bins: int
    # Whether each bin holds a single value.
    is_exact: bool

    @staticmethod
    def of(
        numbers: Numbers,
        scale: GainScale,
        buckets: int,
        cap: int | None,
        whole: NumberSummary | None,
    ) -> NumberSummary:
        """For a segment, `whole` is the summary of all rows."""
        target, x = scale.target, Distribution(numbers, scale.target, buckets, cap)
        ranges, bins, weight = x.ranges, len(x.ranges), x.response.weight

        gains, purity, counted = [], [], {}
        for count in sorted({min(count, bins) for count in BUCKET_COUNTS}):
            is_reported = count == buckets and cap is None
            by_fold, levels = x.count_table(
                x.bucket if is_reported else quantile_buckets(weight, count)
            )
            cells = by_fold.over_all_folds()
            removed = scale.losses_removed(by_fold, cells, levels)
            gains.append(scale.gains(removed, partial(mutual_information, cells, levels, target)))
            purity.append(pure_share(cells, levels, target))
            counted[is_reported] = cells, levels

        by_fold, levels = counted.get(True) or x.count_table(x.bucket)
        shared = counts = by_fold.over_all_folds()
        if whole:
            # A segment's bins are at least as fine as those of all rows, so each is in one bucket.
            within = np.searchsorted(whole.lower[1:], ranges.lower, "right")
            shared = Cells.merge([x.cells, x.missing], [within, np.array([len(whole.lower)])])
        first, last = spans_of(x.bucket)
        by_class = x.cells.dense("weight", bins, 2).T if target.task == "binary" else None
        is_heavy = weight > COARSE_SHARE * weight.sum()
        coarse = np.flatnonzero(is_heavy & (ranges.lower != ranges.upper))
        starts = np.union1d(coarse, coarse + 1) if len(coarse) else coarse
        return NumberSummary(
            measures=histogram_measures(x) | _count_measures(counts, levels, target),
            sums=raw_sums(x.class_moments, target),
            table=TableSums.of(counts, levels, target),
            gains=Gains.best(gains),
            pure_share=max(purity),
            coverage=float(weight.sum() / (weight.sum() + x.missing["weight"].sum())),
            infinite=int(x.cells.by_row("rows", bins)[np.isinf(ranges.lower)].sum()),
            auc=target.not_binary if by_class is None else roc.auc(*by_class),
            cut=None if by_class is None or not bins else _best_cut(ranges, by_class, target),
            buckets=counts,
            lower=ranges.lower[first],
            upper=ranges.upper[last],
            shared_buckets=shared,
            finer_cuts=ranges.lower[starts[(starts > 0) & (starts < bins)]].tolist(),
            coarse_bins=[ranges.lower[coarse], ranges.upper[coarse], weight[coarse]],
            bins=bins,
            is_exact=bool(ranges.is_exact),
        )


def _best_cut(ranges: Ranges, by_class: Floats, target: Target) -> Cut:
    if len(ranges) <= 2 and set(ranges.lower.tolist()) <= {0, 1}:
        called, rule = slice(np.count_nonzero(ranges.lower == 0), None), ("=", 1)
    else:
        called = roc.best_cut(by_class[0], by_class[1], target.weights)
        from_top = called.stop == len(ranges)
        bound = ranges.lower[called.start] if from_top else ranges.upper[called.stop - 1]
        rule = (">=" if from_top else "<=", bound.item())
    fp, tp = by_class[:, called].sum(axis=1).tolist()
    return Cut(*rule, tp, fp)


@dataclass(frozen=True)
class LevelSummary(Storable, tag="LevelSummary"):
    """A category's levels in one shard, or in several merged. It does not grow with the levels."""

    measures: dict[str, Measure]
    table: TableSums
    losses_removed: dict[str, Floats]
    pure_share: float
    # The heaviest levels, heaviest first, and then the missing one.
    top: Levels
    # All the other levels as one row, by class.
    other: Cells
    # For two classes: the weight of each, by the rate of the level that it lies in.
    rates: Histogram | None
    # For two classes: their weights in the levels whose rate is above the overall rate.
    above_rate: Floats

    @staticmethod
    def of(levels: Levels, scale: GainScale) -> LevelSummary:
        target, count = scale.target, len(levels.keys)
        by_fold = target.by_class_and_fold(levels.cells)
        levels = replace(levels, cells=levels.cells.over_all_folds())
        cells = target.by_class(levels.cells)
        rates, above_rate = None, np.zeros(2)
        if target.task == "binary":
            weights = cells.dense("weight", count, 2)
            rate = steadied(weights[:, 1] / (weights[:, 0] + weights[:, 1]))
            weighed = Cells(cells.row, cells.label, {"events": cells["weight"]})
            rates = Histogram.of_cells(rate, weighed, _RATE_BINS)
            above_rate = (rate > target.mean * (1 + 1e-9)) @ weights
        return LevelSummary(
            _count_measures(cells, count, target),
            TableSums.of(cells, count, target),
            scale.losses_removed(by_fold, cells, count),
            pure_share(cells, count, target),
            *_heaviest(levels, cells),
            rates,
            above_rate,
        )

    @staticmethod
    def merge(parts: Sequence[LevelSummary], target: Target) -> LevelSummary:
        if len(parts) == 1:
            return parts[0]
        candidates = Levels.merge([part.top for part in parts])
        top, dropped = _heaviest(candidates, target.by_class(candidates.cells))
        rates = [part.rates for part in parts if part.rates]
        return LevelSummary(
            {name: _added([part.measures[name] for part in parts]) for name in parts[0].measures},
            TableSums.merge([part.table for part in parts]),
            {
                view: np.sum([part.losses_removed[view] for part in parts], axis=0)
                for view in parts[0].losses_removed
            },
            sum(part.pure_share for part in parts),
            top,
            Cells.merge([dropped, *(part.other for part in parts)]),
            Histogram.merge(rates) if rates else None,
            np.sum([part.above_rate for part in parts], axis=0),
        )

    def cells_in(self, buckets: Sequence[int], other: int, target: Target) -> Cells:
        """Return the cells by bucket and class, given the bucket of each top level and the rest."""
        parts = [target.by_class(self.top.cells), self.other]
        return Cells.merge(parts, [np.array(buckets, np.intp), np.array([other])])

    @property
    def auc(self) -> Measure:
        """The AUC of predicting each row by its level's rate. It needs two classes."""
        assert self.rates
        return roc.auc(*self.rates.cells.dense("weight", len(self.rates.ranges), 2).T)

    @property
    def present(self) -> Mask:
        """Which of the top levels are not the missing one."""
        return self.top.keys.is_valid().to_numpy(zero_copy_only=False)

    @property
    def values(self) -> int:
        """How many levels there are besides the missing one."""
        return self.table.levels - self.top.keys.null_count


def _heaviest(levels: Levels, by_class: Cells) -> tuple[Levels, Cells]:
    """Return the top levels and the rest's cells. Ties go by a key's text, as in a CSV file."""
    weight = by_class.by_row("weight", len(levels.keys))
    missing = levels.keys.is_null().to_numpy(zero_copy_only=False)
    is_named = pc.not_equal(levels.keys, other_key(levels.keys.type)).fill_null(False)
    rows = np.flatnonzero(is_named.to_numpy(zero_copy_only=False))
    if len(rows) > TOP_LEVELS:
        least = np.partition(weight[rows], -TOP_LEVELS)[-TOP_LEVELS]
        rows = rows[weight[rows] >= least * (1 - 1e-9)]
    if len(rows):
        keys = levels.keys.take(rows)
        texts = keys.cast(pa.string()) if pa.types.is_integer(keys.type) else keys
        ranking = pa.table({"weight": steadied(weight[rows]), "key": texts})
        order = [("weight", "descending"), ("key", "ascending")]
        rows = rows[pc.select_k_unstable(ranking, TOP_LEVELS, order).to_numpy()]
    rows = np.append(rows, np.flatnonzero(missing))
    is_other = np.ones(len(weight), bool)
    is_other[rows] = False
    return levels.take(rows), by_class.select(is_other.take(by_class.row)).collapsed()


def _added(parts: Sequence[Any]) -> Any:
    """Add up the shards' parts of a measure. If one is undefined, so is the whole."""
    return next((part for part in parts if isinstance(part, Undefined)), None) or sum(parts)
