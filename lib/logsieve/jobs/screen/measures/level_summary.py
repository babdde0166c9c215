"""Reduces one shard of a column's level counts to sums, its top levels and a profile of rates."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from logsieve.kernels.arrays import Floats, Mask, steadied
from logsieve.measures.association import TableSums, pure_share
from logsieve.measures.gain_scale import GainScale
from logsieve.measures.target import Target
from logsieve.state.cells import Cells
from logsieve.state.codec import Storable
from logsieve.state.histogram import Histogram
from logsieve.state.levels import Levels, other_key

TOP_LEVELS = 100
_RATE_BINS = 16_384


@dataclass(frozen=True)
class LevelSummary(Storable, tag="LevelSummary"):
    """Summaries of disjoint levels merge, and none grows with the number of levels."""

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
        per_fold = target.by_class_and_fold(levels.cells)
        cells, levels = (
            per_fold.over_all_folds(),
            replace(levels, cells=levels.cells.over_all_folds()),
        )
        rates, above_rate = None, np.zeros(2)
        if target.task == "binary":
            weights = cells.dense("weight", count, 2)
            rate = steadied(weights[:, 1] / (weights[:, 0] + weights[:, 1]))
            weighed = Cells(cells.row, cells.label, {"events": cells["weight"]})
            rates = Histogram.of_cells(rate, weighed, _RATE_BINS)
            above_rate = (rate > target.mean * (1 + 1e-9)) @ weights
        return LevelSummary(
            TableSums.of(cells, count, target),
            scale.losses_removed(per_fold, count),
            pure_share(cells, count, target),
            *_heaviest(levels, cells),
            rates,
            above_rate,
        )

    @staticmethod
    def merge(parts: Sequence[LevelSummary], target: Target) -> LevelSummary:
        candidates = Levels.merge([part.top for part in parts])
        top, dropped = _heaviest(candidates, target.by_class(candidates.cells))
        rates = [part.rates for part in parts if part.rates]
        return LevelSummary(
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

    @property
    def present(self) -> Mask:
        """Which of the top levels are values."""
        return self.top.keys.is_valid().to_numpy(zero_copy_only=False)

    @property
    def values(self) -> int:
        """How many levels there are besides the missing one."""
        return self.table.levels - self.top.keys.null_count


def _heaviest(levels: Levels, by_class: Cells) -> tuple[Levels, Cells]:
    """Split off the top levels. Ties go by the key's text, whether it was read as text or not."""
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
