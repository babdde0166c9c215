"""Correlations that need a number's histogram: by rank, by bucket, and after a transform."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from logsieve.kernels.arrays import Floats, Ints, Mask, ratio, sum_by
from logsieve.measures.buckets import quantiles
from logsieve.measures.linear import correlation
from logsieve.measures.target import Target
from logsieve.measures.value import CONSTANT, NO_ROWS, OVERFLOW, Measure, Undefined
from logsieve.state.cells import Cells

# Differences this small, relative to the values, are rounding.
_ROUNDING = 1e-12


@dataclass(frozen=True)
class Response:
    """The label along a number's bins or buckets: Σw, Σwy and Σwy² in each."""

    weight: Floats
    y: Floats
    yy: Floats

    @staticmethod
    def of(cells: Cells, bins: int, target: Target) -> Response:
        """`cells` are labelled by class."""
        weight = cells.by_row("weight", bins)
        if target.task == "continuous":
            return Response(weight, cells.by_row("y", bins), cells.by_row("yy", bins))
        positive = sum_by(cells.row, cells["weight"] * cells.label, bins)
        return Response(weight, positive, positive)

    def select(self, bins: Mask) -> Response:
        return Response(self.weight[bins], self.y[bins], self.yy[bins])

    def correlation(self, x: Floats) -> Measure:
        """Row-level r of the label and a number that is `x` in each bin."""
        if not len(x):
            return NO_ROWS
        total = self.weight.sum()
        with np.errstate(over="ignore", invalid="ignore"):
            dx = x - x[len(x) // 2]
            dx -= self.weight @ dx / total
            m2_y = self.yy.sum() - self.y.sum() ** 2 / total
            m2_y = m2_y if m2_y > _ROUNDING * self.yy.sum() else 0.0
            return correlation(self.weight @ dx**2, m2_y, dx @ self.y)


def mid_ranks(weights: Floats) -> Floats:
    """As shares of the whole weight."""
    return ratio(np.cumsum(weights) - weights / 2, weights.sum())


def spearman(cells: Cells, response: Response, target: Target) -> Measure:
    """r of mid-ranks. `cells` are still labelled by the label's own bins."""
    if target.task == "continuous":
        response = _ranked_label(cells, response.weight, target)
    return response.correlation(mid_ranks(response.weight))


def _ranked_label(cells: Cells, bin_weight: Floats, target: Target) -> Response:
    """Within a label bin of several values, ranks are taken to rise in step with the value."""
    weight, y, yy = (cells.by_label(name, len(target.labels)) for name in ("weight", "y", "yy"))
    mean = ratio(y, weight)
    variance = ratio(yy, weight) - mean**2
    spread = np.sqrt(np.where(variance > _ROUNDING * mean**2, variance, 0))
    slope = ratio(ratio(weight, weight.sum()) / np.sqrt(12), spread).take(cells.label)
    start = mid_ranks(weight).take(cells.label) - slope * mean.take(cells.label)
    rank = start * cells["weight"] + slope * cells["y"]
    squares = start * (rank + slope * cells["y"]) + slope**2 * cells["yy"]
    bins = len(bin_weight)
    return Response(bin_weight, sum_by(cells.row, rank, bins), sum_by(cells.row, squares, bins))


def pearson_buckets(x: Floats, bucket: Ints, response: Response) -> Measure:
    """r between each bucket's mean x and its label rate, buckets weighted by their rows."""
    if not len(x):
        return NO_ROWS
    buckets = int(bucket.max()) + 1
    weight = sum_by(bucket, response.weight, buckets)
    filled = weight > 0
    if filled.sum() < 2:
        return CONSTANT
    weight = weight[filled]
    rate = sum_by(bucket, response.y, buckets)[filled] / weight
    if np.ptp(rate) <= _ROUNDING * np.sqrt(response.yy.sum() / weight.sum()):
        return Undefined("constant_rate")
    rate -= weight @ rate / weight.sum()
    value = sum_by(bucket, response.weight * (x - x[len(x) // 2]), buckets)[filled] / weight
    return Response(weight, weight * rate, weight * rate**2).correlation(value)


def best_transform(
    lower: Floats, upper: Floats, response: Response
) -> tuple[str, float] | Undefined:
    """The transform with the highest abs(r), and that r. Ties go to the plainer one."""
    x = lower / 2 + upper / 2
    if not len(x):
        return NO_ROWS
    with np.errstate(over="ignore"):
        tried = {
            "identity": x,
            "clip": np.clip(x, *quantiles(lower, upper, response.weight, [0.01, 0.99])),
            "log1p": np.log1p(x) if lower[0] > -1 else None,
            "sqrt": np.sqrt(x) if lower[0] >= 0 else None,
            "square": x * x,
            "rank": mid_ranks(response.weight),
        }
    best: tuple[str, float] | None = None
    for name, values in tried.items():
        r = OVERFLOW if values is None else response.correlation(values)
        if not isinstance(r, Undefined) and (best is None or abs(r) > abs(best[1]) + 1e-9):
            best = (name, r)
    if best is None:
        return CONSTANT if len(x) < 2 else Undefined("one_class")
    return best
