"""Gain on later periods, where nothing about a period's labels may be known in advance.

The prediction without the feature has only the earlier periods to set its rate and its slope. So a
feature that tells a bad day from a good one gains, and a mere name of the day does not. The
totals here have one cell for each period.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from logsieve.kernels.arrays import Floats, ratio
from logsieve.state.cells import Cells


@dataclass(frozen=True)
class Timeline:
    """What all rows together say of each period."""

    # The correction of the starting prediction that the earlier periods call for.
    intercept: Floats
    slope: Floats
    # The loss of that corrected prediction, in all periods but the first.
    loss: float
    # The variance of the periods' own rates, beyond what their rows' sampling explains.
    variance: float

    @staticmethod
    def of(totals: Cells, ridge: float) -> Timeline:
        """`ridge` is the weight with which the slope stays as it is while rows are few."""
        h, hz, hzz, r, rz = (totals[name] for name in ("h", "hz", "hzz", "r", "rz"))
        before = np.cumsum([h, hz, hzz, r, rz], axis=1)[:, :-1]
        all_h, all_hz, all_hzz, all_r, all_rz = np.pad(before, ((0, 0), (1, 0)))
        z = ratio(all_hz, all_h)
        prior = ridge * float(ratio(hzz.sum(), h.sum()))
        slope = ratio(all_rz - z * all_r, np.maximum(all_hzz - z * all_hz, 0) + prior)
        intercept = ratio(all_r, all_h) - slope * z
        curvature = intercept**2 * h + 2 * intercept * slope * hz + slope**2 * hzz
        loss = totals["loss"] - intercept * r - slope * rz + curvature / 2

        # DerSimonian and Laird's estimate.
        squares = ratio((r - h * ratio(r.sum(), h.sum())) ** 2, h).sum()
        chance = (len(h) - 1) * ratio(totals["rr"].sum(), h.sum())
        variance = ratio(np.maximum(squares - chance, 0), h.sum() - ratio(h @ h, h.sum()))
        return Timeline(intercept, slope, float(loss[1:].sum()), float(variance))
