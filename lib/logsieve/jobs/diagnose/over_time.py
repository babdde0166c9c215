"""What time does to a diagnosis: columns that only tell it, and rows that move with their period.

Arrays of sums by period end in three axes: the period, the side, and `SUMS`.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from logsieve.jobs.diagnose.excess import JUDGED, REFERENCE, Against, D, W, scatter
from logsieve.kernels.arrays import Floats, Ints, Values, places_by, ratio, run_starts

# Of the changes from row to row that chance would give a column, a function of time has this share.
_FEW_CHANGES = 0.1
_LEAST_PERIODS_TO_RISE = 3
_STRAYS = 0.1
# In standard errors.
_CLEARLY = 3


def follows_time(codes: Ints, order: Ints) -> bool:
    """Tell whether rows of one time share their bucket, as they do for an hour or a weekday."""
    shares = np.bincount(codes) / len(codes)
    changes = np.mean(np.diff(codes.take(order)) != 0)
    return bool(changes < _FEW_CHANGES * (1 - shares @ shares))


def never_recurs(codes: Ints, order: Ints) -> bool:
    """Tell whether each bucket fills one stretch of time, as a week's name does."""
    return bool(run_starts(codes.take(order)).sum() <= len(np.unique(codes)))


def runs_with_time(values: Values, period: Ints) -> bool:
    """Tell whether a number lies beyond each period's values in the next, as a row number does."""
    known = np.isfinite(values)
    if known.mean() < 1 - _STRAYS:
        return False
    by_period = places_by(np.unique(period[known], return_inverse=True)[1])
    ends = [np.quantile(values[known].take(rows), [_STRAYS, 1 - _STRAYS]) for rows in by_period]
    low, high = np.transpose(ends)
    is_rising, is_falling = (high[:-1] < low[1:]).all(), (low[:-1] > high[1:]).all()
    return len(ends) >= _LEAST_PERIODS_TO_RISE and bool(is_rising or is_falling)


@dataclass(frozen=True)
class Sway:
    """How far the mean of a set of rows differs between periods, beyond its sampling error."""

    variance: Floats
    # The variance of that estimate, if the periods did not differ.
    noise: Floats
    dof: Floats

    @staticmethod
    def of(sums: Floats, against: Against) -> Sway:
        """A fault may begin among the judged periods, so only a reference's are asked."""
        own = sums[..., REFERENCE if against == "reference" else JUDGED, :]
        weight = own[..., W]
        whole = weight.sum(axis=-1, keepdims=True)
        shares, means = ratio(weight, whole), ratio(own[..., D], weight)
        gaps = means - (shares * means).sum(axis=-1, keepdims=True)
        # Each period's sampling variance, times its share. A few rows may scatter too little.
        sampling = ratio(scatter(own.sum(axis=-2, keepdims=True)), whole**2) * (weight > 0)
        sampling = np.maximum(sampling, ratio(scatter(own), weight * whole))
        by_chance = (sampling * (1 - shares)).sum(axis=-1)
        room, dof = 1 - (shares**2).sum(axis=-1), np.maximum((weight > 0).sum(axis=-1) - 1, 0)
        room = np.where(dof > 0, room, 0)
        variance = ratio((shares * gaps**2).sum(axis=-1) - by_chance, room)
        return Sway(variance, 2 * ratio(ratio(by_chance, room) ** 2, dof), dof)

    def pooled(self) -> float:
        """Average sets of rows by their precision. It is 0 unless periods clearly differ."""
        precision = ratio(np.ones(np.shape(self.noise)), self.noise)
        mean = float(ratio((precision * self.variance).sum(), precision.sum()))
        return mean if mean * precision.sum() ** 0.5 > _CLEARLY else 0.0


def exposure(sums: Floats, reference: Floats) -> float:
    """Return what a sway of variance 1 adds to the variance of a slice's excess.

    `reference` is its reference's weight in each period. What both sides share in a period cancels.
    """
    judged = sums[:, JUDGED, W]
    return float(((judged - judged.sum() * ratio(reference, reference.sum())) ** 2).sum())
