"""A number as a score: its AUC and its best cut, from the weight of each class in its bins."""

import numpy as np

from logsieve.kernels.arrays import Floats
from logsieve.measures.value import NO_ROWS, ONE_CLASS, Measure


def auc(negative: Floats, positive: Floats) -> Measure:
    """The chance that a positive outscores a negative, ties counted half. Bins ascend."""
    if not len(negative):
        return NO_ROWS
    if not negative.any() or not positive.any():
        return ONE_CLASS
    return min(float(concordance(negative / negative.sum(), positive / positive.sum())), 1.0)


def concordance(negative: Floats, positive: Floats) -> Floats:
    """The weight of the pairs whose positive lies in a later bin, and half that of the ties."""
    return ((np.cumsum(negative, axis=-1) - negative / 2) * positive).sum(axis=-1)


def best_cut(negative: Floats, positive: Floats, totals: Floats) -> slice:
    """The top or bottom bins that give the highest TPR − FPR when they are called positive."""
    margin = positive / totals[1] - negative / totals[0]
    from_top, from_bottom = np.cumsum(margin[::-1]), np.cumsum(margin)
    best = int(np.argmax(np.round(np.concatenate([from_top, from_bottom]), 10)))
    bins = len(margin)
    return slice(bins - 1 - best, bins) if best < bins else slice(0, best - bins + 1)
