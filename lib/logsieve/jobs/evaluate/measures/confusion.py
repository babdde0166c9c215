"""Metrics of predicted classes, from the four counts of each class against the rest."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from logsieve.kernels.arrays import Floats, Ints, Mask
from logsieve.measures.jackknife import Jackknife, Metric, over
from logsieve.state.cells import Cells


@dataclass(frozen=True)
class Confusion:
    """Each count has a value for each replicate, and may have a last axis for the classes."""

    tp: Floats
    fp: Floats
    fn: Floats
    tn: Floats

    @staticmethod
    def of_calls(cells: Cells, called: Mask, actual: Mask, jackknife: Jackknife) -> Confusion:
        tn, fn, fp, tp = jackknife.sum(cells, "weight", 2 * called + actual, 4).T
        return Confusion(tp, fp, fn, tn)

    @staticmethod
    def of_classes(cells: Cells, predicted: Ints, jackknife: Jackknife) -> Confusion:
        """`predicted` is each cell's class, or the number of classes for one the label lacks."""
        actual, classes = jackknife.classes(cells), len(jackknife.target.classes)
        right = predicted == actual

        def by_class(place: Ints, counted: Mask) -> Floats:
            return jackknife.sum(cells, "weight", np.where(counted, place, classes), classes + 1)[
                :, :-1
            ]

        tp, fp, fn = by_class(actual, right), by_class(predicted, ~right), by_class(actual, ~right)
        return Confusion(tp, fp, fn, np.maximum((tp + fn).sum(axis=1)[:, None] - tp - fp - fn, 0))

    def of_class(self, index: int) -> Confusion:
        return Confusion(*(count[:, index] for count in vars(self).values()))

    def row(self, **keys: Any) -> dict[str, Any]:
        return keys | {name: float(count[0]) for name, count in vars(self).items()}

    def rates(self) -> dict[str, tuple[Floats, str]]:
        """Each rate, with the reason why it may be undefined."""
        tp, fp, fn, tn = self.tp, self.fp, self.fn, self.tn
        return {
            "precision": (over(tp, tp + fp), "nothing_called_positive"),
            "recall": (over(tp, tp + fn), "no_positives"),
            "tpr": (over(tp, tp + fn), "no_positives"),
            "fpr": (over(fp, fp + tn), "no_negatives"),
            "f1": (over(2 * tp, 2 * tp + fp + fn), "no_positives"),
        }

    def metrics(self, **keys: Any) -> list[Metric]:
        """Of one class against the rest."""
        found = [Metric.of(name, *rate, **keys) for name, rate in self.rates().items()]
        return found + _accuracy(self.tp + self.tn, self.fp + self.fn, **keys)

    def averaged_metrics(self) -> list[Metric]:
        """Over the classes that occur or are predicted. An undefined rate counts as 0."""
        occurs = self.tp + self.fp + self.fn > 0
        pooled = Confusion(*(count.sum(axis=1) for count in vars(self).values()))
        found = _accuracy(pooled.tp, pooled.fn)
        for name in ("precision", "recall", "f1"):
            total = np.nan_to_num(self.rates()[name][0]).sum(axis=1)
            found.append(Metric.of(f"{name}_macro", over(total, occurs.sum(axis=1))))
            # A prediction of a class that the label lacks is a false positive of no listed class.
            found.append(Metric.of(f"{name}_micro", over(pooled.tp, pooled.tp + pooled.fn)))
        return found


def _accuracy(right: Floats, wrong: Floats, **keys: Any) -> list[Metric]:
    return [
        Metric.of("accuracy", over(right, right + wrong), **keys),
        Metric.of("error_rate", over(wrong, right + wrong), **keys),
    ]
