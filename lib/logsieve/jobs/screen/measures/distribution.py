"""What the scan counted of one number, in the forms that its measures need."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from logsieve.kernels.arrays import Floats, Ints, ratio, sum_by
from logsieve.measures.buckets import capped_buckets, quantile_buckets, quantiles
from logsieve.measures.linear import correlation, overall
from logsieve.measures.target import Target
from logsieve.measures.value import CONSTANT, NO_ROWS, ONE_CLASS, Measure, Undefined
from logsieve.state.cells import Cells
from logsieve.state.histogram import Histogram
from logsieve.state.numbers import Numbers

# Differences this small, relative to the values, are rounding errors.
_ROUNDING = 1e-12


@dataclass(frozen=True)
class Response:
    """The label along a number's bins or buckets: Σw, Σwy and Σwy² in each."""

    weight: Floats
    y: Floats
    yy: Floats

    @staticmethod
    def of(cells: Cells, bins: int, target: Target) -> Response:
        weight = cells.by_row("weight", bins)
        if target.task == "continuous":
            return Response(weight, cells.by_row("y", bins), cells.by_row("yy", bins))
        positive = sum_by(cells.row, cells["weight"] * cells.label, bins)
        return Response(weight, positive, positive)

    def correlation(self, x: Floats) -> Measure:
        """Return the row-level r between the label and a number that is `x` in each bin."""
        if not len(x):
            return NO_ROWS
        total = self.weight.sum()
        with np.errstate(over="ignore", invalid="ignore"):
            dx = x - x[len(x) // 2]
            dx -= self.weight @ dx / total
            m2_y = self.yy.sum() - self.y.sum() * (self.y.sum() / total)
            m2_y = m2_y if m2_y > _ROUNDING * self.yy.sum() else 0.0
            return correlation(self.weight @ dx**2, m2_y, dx @ self.y)


@dataclass(frozen=True)
class FiniteBins:
    """A histogram without its bins for ±inf. Each array has one entry for each bin."""

    lower: Floats
    upper: Floats
    middle: Floats
    bucket: Ints
    response: Response


class Distribution:
    """A number's histogram and moments in one segment, against the label."""

    def __init__(self, numbers: Numbers, target: Target, buckets: int, cap: int | None) -> None:
        self.target, self._histogram = target, Histogram.chained(numbers.zones)
        self.ranges = self._histogram.ranges
        # The cells of the bins and of the missing values, by class and fold, and then by class.
        by_fold = [
            target.by_class_and_fold(own) for own in (self._histogram.cells, numbers.missing)
        ]
        self.cells, self.missing = (cells.over_all_folds() for cells in by_fold)
        self._by_fold = Cells.stacked(by_fold, [0, len(self.ranges)])
        self.response = label = Response.of(self.cells, len(self.ranges), target)
        self.class_moments = target.moments_by_class(numbers.moments)
        self.moments = overall(self.class_moments)
        # The reported bucket of each bin. Under a cap, the buckets also have values of their own.
        self.bucket, self._bucket_values = quantile_buckets(label.weight, buckets), None
        if cap is not None:
            self.bucket, self._bucket_values = capped_buckets(self.ranges, cap)
        kept = np.isfinite(self.ranges.lower)
        lower, upper = self.ranges.lower[kept].astype(float), self.ranges.upper[kept].astype(float)
        response = Response(label.weight[kept], label.y[kept], label.yy[kept])
        self.finite = FiniteBins(lower, upper, lower / 2 + upper / 2, self.bucket[kept], response)

    def count_table(self, bucket: Ints) -> tuple[Cells, int]:
        """Return the cells by bucket, class and fold, and their rows' count. Missing comes last."""
        count = int(bucket.max(initial=-1)) + 1
        return self._by_fold.regrouped(np.append(bucket, count)), count + bool(self.missing)

    def quantiles(self, shares: list[float]) -> list[float]:
        bins = self.finite
        return list(quantiles(bins.lower, bins.upper, bins.response.weight, shares).tolist())

    def ranked_label(self) -> Response:
        """Return a continuous label's ranks. Within a label bin they rise in step with y."""
        cells, label_bins = self._histogram.cells, len(self.target.labels)
        weight, y, yy = (cells.by_label(name, label_bins) for name in ("weight", "y", "yy"))
        mean = ratio(y, weight)
        variance = ratio(yy, weight) - mean**2
        spread = np.sqrt(np.where(variance > _ROUNDING * mean**2, variance, 0))
        slope = ratio(ratio(weight, weight.sum()) / np.sqrt(12), spread).take(cells.label)
        start = mid_ranks(weight).take(cells.label) - slope * mean.take(cells.label)
        rank = start * cells["weight"] + slope * cells["y"]
        squares = start * (rank + slope * cells["y"]) + slope**2 * cells["yy"]
        by_bin = (sum_by(cells.row, values, len(self.ranges)) for values in (rank, squares))
        return Response(self.response.weight, *by_bin)

    def bucket_correlation(self) -> Measure:
        """Return the r between each bucket's mean value and its label rate, weighted by rows."""
        bucket, response = self.finite.bucket, self.finite.response
        x = self.finite.middle if self._bucket_values is None else self._bucket_values[bucket]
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

    @cached_property
    def best_transform(self) -> tuple[str, float] | Undefined:
        """The transform with the highest abs(r), and that r. Ties go to the plainer one."""
        x, response = self.finite.middle, self.finite.response
        if self.target.task == "multiclass":
            return self.target.not_binary
        if not len(x):
            return NO_ROWS
        low, high = self.quantiles([0.01, 0.99])
        tried = {"identity": x, "clip": np.clip(x, low, high)}
        if self.finite.lower[0] > -1:
            tried["log1p"] = np.log1p(x)
        if self.finite.lower[0] >= 0:
            tried["sqrt"] = np.sqrt(x)
        with np.errstate(over="ignore"):
            tried |= {"square": x * x, "rank": mid_ranks(response.weight)}
        best: tuple[str, float] | None = None
        for name, values in tried.items():
            r = response.correlation(values)
            if not isinstance(r, Undefined) and (best is None or abs(r) > abs(best[1]) + 1e-9):
                best = (name, r)
        return best or (CONSTANT if len(x) < 2 else ONE_CLASS)


def mid_ranks(weights: Floats) -> Floats:
    """Return each bin's mid-rank, as a share of the whole weight."""
    return ratio(np.cumsum(weights) - weights / 2, weights.sum())
