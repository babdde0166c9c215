"""One column of scores for one class against the rest: ROC, PR and calibration."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from logsieve.kernels.arrays import Floats, sum_by
from logsieve.measures.buckets import quantile_buckets, spans_of
from logsieve.measures.jackknife import Jackknife, Metric, over
from logsieve.measures.roc import concordance
from logsieve.measures.target import Target
from logsieve.state.histogram import Histogram
from logsieve.state.ranges import Ranges
from logsieve.state.units import unit_of

CURVE_POINTS = 1_000


@dataclass(frozen=True)
class Curve:
    """The weight of the negatives and of the positives in each score bin, in ascending order."""

    ranges: Ranges
    negative: Floats
    positive: Floats

    @staticmethod
    def of(histogram: Histogram, positive_class: int, target: Target) -> Curve:
        cells, bins = target.by_class(histogram.cells), len(histogram.ranges)
        is_positive = cells.label == positive_class
        negative = sum_by(cells.row, cells["weight"] * ~is_positive, bins)
        positive = sum_by(cells.row, cells["weight"] * is_positive, bins)
        return Curve(histogram.ranges, negative, positive)

    @property
    def is_probability(self) -> bool:
        return bool(self.ranges.lower[0] >= 0 and self.ranges.upper[-1] <= 1)

    def rank_metrics(
        self, coarse: Histogram, positive_class: int, jackknife: Jackknife, **keys: Any
    ) -> list[Metric]:
        """Return AUC and PR-AUC from the fine bins, with their replicates from the coarse ones."""
        cells, bins = coarse.cells, len(coarse.ranges)
        place = (jackknife.classes(cells) == positive_class) * bins + cells.row
        sides = np.split(jackknife.sum(cells, "weight", place, 2 * bins), 2, axis=1)
        found = [
            replace(
                Metric.of(name, measure(self.negative, self.positive), "one_class", **keys),
                left_out=measure(*sides)[1:],
            )
            for name, measure in (("auc", _auc), ("pr_auc", _average_precision))
        ]
        # Pairs inside a bin of several scores could fall either way.
        negative, positive = (side / unit_of(side) for side in (self.negative, self.positive))
        unknown = (negative * positive)[self.ranges.lower != self.ranges.upper].sum()
        reach = over(unknown / 2, negative.sum() * positive.sum())
        area = _auc(self.negative, self.positive)
        bracket = {"auc_low": area - reach, "auc_high": area + reach}
        return found + [Metric.of(name, end, "one_class", **keys) for name, end in bracket.items()]

    def points(self, **keys: Any) -> list[dict[str, Any]]:
        """Return the rows of `curves`, from the highest threshold down. Every point is exact."""
        fp, tp = np.cumsum(self.negative[::-1]), np.cumsum(self.positive[::-1])
        at = np.arange(len(tp))
        if len(at) > CURVE_POINTS:
            # FPR + TPR is the distance along the curve, by which points are kept evenly.
            travelled = np.nan_to_num([over(fp, fp[-1]), over(tp, tp[-1])]).sum(axis=0).round(10)
            marks = np.linspace(0, travelled[-1], CURVE_POINTS)
            at = np.unique(np.searchsorted(travelled, marks))
        counts = {"tp": tp[at], "fp": fp[at], "fn": tp[-1] - tp[at], "tn": fp[-1] - fp[at]}
        rates = {"tpr": over(tp[at], tp[-1]), "fpr": over(fp[at], fp[-1])}
        rates["precision"] = tp[at] / (tp[at] + fp[at])
        return _rows({"threshold": self.ranges.lower[::-1][at], **counts, **rates}, keys)

    def calibration(self, buckets: int, **keys: Any) -> list[dict[str, Any]]:
        weight = self.negative + self.positive
        first, last = spans_of(quantile_buckets(weight, buckets))
        score = weight * (self.ranges.lower + self.ranges.upper) / 2
        total, expected, seen = (np.add.reduceat(v, first) for v in (weight, score, self.positive))
        columns = {
            "bucket_index": np.arange(len(first)),
            "lower": self.ranges.lower[first],
            "upper": self.ranges.upper[last],
            "count": total,
            "mean_score": expected / total,
            "rate": seen / total,
            "calibration": over(expected, seen),
        }
        return _rows(columns, keys)


def _auc(negative: Floats, positive: Floats) -> Floats:
    negative, positive = negative / unit_of(negative), positive / unit_of(positive)
    return over(concordance(negative, positive), negative.sum(axis=-1) * positive.sum(axis=-1))


def _average_precision(negative: Floats, positive: Floats) -> Floats:
    """Σ precision × the recall gained, at each distinct score."""
    fp, tp = (np.cumsum(side[..., ::-1], axis=-1) for side in (negative, positive))
    precision = np.nan_to_num(over(tp, tp + fp))
    return over((precision * positive[..., ::-1]).sum(axis=-1), tp[..., -1])


def _rows(columns: dict[str, Any], keys: dict[str, Any]) -> list[dict[str, Any]]:
    listed = {name: np.ma.masked_where(np.isnan(v), v).tolist() for name, v in columns.items()}
    rows = zip(*listed.values(), strict=True)
    return [keys | dict(zip(listed, row, strict=True)) for row in rows]
