"""What time does to a diagnosis: columns that only tell it, and rows that sway with it."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from logsieve.jobs.diagnose.excess import JUDGED, REFERENCE, WW, Against, D, Judge, W, scatter
from logsieve.kernels.arrays import Floats, Ints, Values, places_by, ratio, run_starts

# Of the changes from row to row that chance would give a column, a function of time has this share.
_FEW_CHANGES = 0.1
_LEAST_PERIODS_TO_RISE = 3
_STRAYS = 0.1
# In standard errors.
_CLEARLY, _BEYOND_DOUBT = 3, 5
# The quantile of the views whose sway counts.
_FAR = 0.9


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
    """How far some means differ from each other beyond their sampling error, as a variance."""

    variance: float = 0.0
    # The variance of that estimate, if they did not differ.
    noise: float = 0.0
    dof: int = 0

    @staticmethod
    def of(means: Floats, variances: Floats, weights: Floats) -> Sway:
        """This is the method of moments, as in a meta-analysis with random effects."""
        if (dof := int(np.count_nonzero(weights)) - 1) < 1:
            return Sway()
        shares = weights / weights.sum()
        room, by_chance = 1 - shares @ shares, (shares * variances) @ (1 - shares)
        seen = shares @ (means - shares @ means) ** 2
        return Sway(float((seen - by_chance) / room), float(2 * (by_chance / room) ** 2 / dof), dof)

    @property
    def if_clear(self) -> float:
        return self.variance if self.variance > _CLEARLY * self.noise**0.5 else 0.0


def asked_side(against: Against) -> int:
    """A fault may begin among the judged periods, so a reference shows what is usual."""
    return REFERENCE if against == "reference" else JUDGED


def sway_of_mean(own: Floats, rest: Floats | None = None) -> Sway:
    """From periods × SUMS: how some rows' mean varies, or its gap to that of the `rest`."""
    means, variances = _means(own)
    if rest is None:
        return Sway.of(means, variances, own[:, W])
    of_rest = _means(rest)
    return Sway.of(means - of_rest[0], variances + of_rest[1], own[:, W] * (rest[:, W] > 0))


def sway_of_slices(by_view: Iterable[Floats]) -> float:
    """Return how far a slice's mean strays in an ordinary period, beyond what all rows share.

    Each view gives periods × buckets × SUMS. Each period is judged with the others as its
    reference. The search will pick among all views, so one that strays far counts.
    """
    sways = [sway for sums in by_view if (sway := _sway_of_buckets(sums)).dof]
    if not any(sway.variance > _BEYOND_DOUBT * sway.noise**0.5 for sway in sways):
        return 0.0
    return max(float(np.quantile([sway.variance for sway in sways], _FAR)), 0.0)


def _sway_of_buckets(sums: Floats) -> Sway:
    total, sways = sums.sum(axis=0), []
    for own in sums[sums[..., W].any(axis=1)]:
        sides = np.stack([total - own, own], axis=1)
        found = Judge("reference", sides.sum(axis=0)).excess(sides)
        means, variances = ratio(found.value, found.size), ratio(found.variance, found.size**2)
        sways.append(Sway.of(means, variances, found.size * found.is_known))
    if not (sways := [sway for sway in sways if sway.dof]):
        return Sway()
    variance, noise = np.mean([(sway.variance, sway.noise) for sway in sways], axis=0)
    return Sway(float(variance), float(noise) / max(len(sways) - 1, 1), len(sways))


def _means(sums: Floats) -> tuple[Floats, Floats]:
    """Return each period's mean and its sampling variance. A few rows may scatter too little."""
    weight, whole = sums[:, W], sums.sum(axis=0)
    pooled = ratio(sums[:, WW] * scatter(whole), whole[WW])
    return ratio(sums[:, D], weight), ratio(np.maximum(scatter(sums), pooled), weight**2)


def exposure(sums: Floats, reference: Floats) -> float:
    """Return what a sway of variance 1 adds to the variance of a slice's excess.

    `sums` is periods × sides × SUMS.
    `reference` is its reference's weight in each period. What both sides share in a period cancels.
    """
    judged = sums[:, JUDGED, W]
    return float(((judged - judged.sum() * ratio(reference, reference.sum())) ** 2).sum())
