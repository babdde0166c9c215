"""The label's mean in each bucket of a feature, its 95% interval, and the baseline's mean."""

from __future__ import annotations

import numpy as np
from scipy import special

from logsieve.kernels.arrays import Floats, ratio
from logsieve.measures.target import Target
from logsieve.state.cells import Cells

_LEVEL = 0.975
_Z = float(special.ndtri(_LEVEL))


def label_means(cells: Cells, buckets: int, target: Target) -> tuple[Floats, Floats, Floats]:
    """The mean and the ends of its interval, as buckets × classes. `cells` are by class.

    Two classes give one column, the positive one's, and so does a continuous label.
    """
    if target.task == "continuous":
        mean, low, high = (column[:, None] for column in _student(cells, buckets, target))
        return mean, low, high
    shown = slice(target.task == "binary", None)
    mean, low, high = (shares[:, shown] for shares in _wilson(cells, buckets, target))
    return mean, low, high


def baseline_means(cells: Cells, buckets: int, label_mean: Floats) -> Floats:
    """A row's residual is w(y − p), so the mean of p is that of y less the mean residual."""
    return label_mean - ratio(cells.by_row("r", buckets), cells.by_row("weight", buckets))


def _wilson(cells: Cells, buckets: int, target: Target) -> tuple[Floats, Floats, Floats]:
    """Wilson's interval on the events really seen, with the weights then put back on its odds."""
    own, own_each, rest, rest_each = _sides(cells, buckets, target)
    _, usual_own, _, usual_rest = _sides(target.totals, 1, target)
    own_each = np.where(own > 0, own_each, usual_own)
    rest_each = np.where(rest > 0, rest_each, usual_rest)
    seen, others = ratio(own, own_each), ratio(rest, rest_each)
    reach = _Z * np.sqrt(ratio(seen * others, seen + others) + _Z**2 / 4)

    def end(sign: int) -> Floats:
        above = np.maximum(seen + _Z**2 / 2 + sign * reach, 0) * own_each
        below = np.maximum(others + _Z**2 / 2 - sign * reach, 0) * rest_each
        return ratio(above, above + below)

    return ratio(own, own + rest), end(-1), end(1)


def _sides(cells: Cells, buckets: int, target: Target) -> tuple[Floats, Floats, Floats, Floats]:
    """For each class and then for all the others: the weight, and that of one event.

    Uneven weights say less than even ones, by Kish's Σw² ÷ Σw. A merged row is its single events.
    """
    is_merged = "weight_xy" in target.labels.totals.sums
    names = ("weight", "events") if is_merged else ("weight_sq", "weight")
    own = [cells.dense(name, buckets, len(target.classes)) for name in ("weight", *names)]
    rest = [sums.sum(axis=1, keepdims=True) - sums for sums in own]
    return own[0], ratio(*own[1:]), rest[0], ratio(*rest[1:])


def _student(cells: Cells, buckets: int, target: Target) -> tuple[Floats, Floats, Floats]:
    """Student's interval, from Σw²(y − mean)² and Kish's effective number of rows."""
    weight, weight_sq, y, y_w, yy_w = (
        cells.by_row(name, buckets) for name in ("weight", "weight_sq", "y", "y_w", "yy_w")
    )
    rise, rows = ratio(y, weight), ratio(weight**2, weight_sq)
    squares = np.maximum(yy_w - 2 * rise * y_w + rise**2 * weight_sq, 0)
    freedom = np.where(rows > 1.5, rows - 1, np.nan)
    reach = special.stdtrit(freedom, _LEVEL) * ratio(np.sqrt(squares * rows / freedom), weight)
    mean = target.mean + rise
    return mean, mean - reach, mean + reach
