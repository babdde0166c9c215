"""A metric together with its values when one block of the rows is left out, and their interval.

Metrics are computed on arrays whose first axis is the replicate: 0 is all rows, and each later
one lacks one block. So a metric and its interval come from the same line of code.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from logsieve.kernels.arrays import Floats, Ints, Mask, sum_by
from logsieve.measures.target import Target
from logsieve.measures.value import Measure, Undefined, finite
from logsieve.state.cells import Cells
from logsieve.state.codec import Storable
from logsieve.state.units import unit_of

BLOCKS = 128
LEAST_BLOCKS = 5


@dataclass(frozen=True)
class Metric(Storable, tag="Metric"):
    name: str
    value: Measure
    left_out: Floats
    # What tells it from other metrics of its name: the columns `at`, `threshold` and `class`.
    keys: dict[str, Any]
    # The weight of every block, also of the empty ones that `left_out` skips.
    block_weights: Floats | None = None

    @staticmethod
    def of(
        name: str,
        replicates: Floats | float | Undefined,
        reason: str = "",
        **keys: float | str | None,
    ) -> Metric:
        """`reason` says why the metric would be NaN."""
        if isinstance(replicates, Undefined):
            return Metric(name, replicates, np.zeros(0), keys)
        values = np.atleast_1d(np.asarray(replicates, np.float64))
        value = Undefined(reason) if reason and np.isnan(values[0]) else finite(values[0])
        return Metric(name, value, values[1:], keys)


@dataclass(frozen=True)
class Jackknife:
    """Reads cells that are split by block as the jackknife's replicates."""

    target: Target
    blocks: int
    # The blocks that hold any rows.
    filled: Mask

    @staticmethod
    def of(cells: Cells, blocks: int, target: Target) -> Jackknife:
        return Jackknife(target, blocks, np.bincount(cells.label % blocks, minlength=blocks) > 0)

    def classes(self, cells: Cells) -> Ints:
        return self.target.class_of.take(cells.label // self.blocks)

    def sum(self, cells: Cells, name: str, place: Ints, places: int) -> Floats:
        """Add the named sum of each cell to its place, and return [replicates, places]."""
        values = self._values(cells, name)
        index = (cells.label % self.blocks).astype(np.intp) * places + place
        by_block = np.bincount(index, values, self.blocks * places).reshape(self.blocks, places)
        return replicated(by_block[self.filled].astype(np.float64))

    def block_weights(self, cells: Cells) -> Floats:
        return sum_by(cells.label % self.blocks, self._values(cells, "weight"), self.blocks)

    def total(self, cells: Cells, name: str) -> Floats:
        return self.sum(cells, name, np.zeros(len(cells), np.intp), 1)[:, 0]

    def _values(self, cells: Cells, name: str) -> Floats:
        if name == "events":
            return cells[name]
        return cells[name] * np.where(self.classes(cells) == 0, self.target.negative_weight, 1)


def weighed(metrics: Sequence[Metric], block_weights: Floats) -> list[Metric]:
    return [replace(metric, block_weights=block_weights) for metric in metrics]


def replicated(by_block: Floats) -> Floats:
    whole = by_block.sum(axis=0, keepdims=True)
    if len(by_block) < 2:
        return whole
    with np.errstate(invalid="ignore"):
        return np.concatenate([whole, whole - by_block])


def over(above: Floats, below: Floats | float) -> Floats:
    """Divide, with NaN where the divisor is 0."""
    with np.errstate(invalid="ignore", over="ignore"):
        return above / np.where(below == 0, np.nan, below)


def standard_error(left_out: Floats) -> Measure:
    """√((g − 1)/g · Σ (θ₋ᵢ − mean)²) over the g blocks."""
    if len(left_out) < LEAST_BLOCKS:
        return Undefined("too_few_units")
    if not np.isfinite(left_out).all():
        return Undefined("rests_on_one_unit")
    unit = unit_of(left_out)
    return float(np.sqrt((len(left_out) - 1) * (left_out / unit).var())) * unit
