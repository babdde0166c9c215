"""Gain on later periods, where nothing about a period's labels may be known in advance.

The prediction without the feature has only the earlier periods to set its rate and its slope. So a
feature that tells a bad day from a good one gains, and a mere name of the day does not. All cells
here have one label, and their fold is the period.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from logsieve.kernels import loops
from logsieve.kernels.arrays import Floats, Ints, ratio, run_starts, sum_by
from logsieve.state.cells import Cells

# A level lies on both sides of a moment if each side holds at least this share of its weight.
_BOTH_SIDES = 0.02


@dataclass(frozen=True)
class Timeline:
    """What all rows together say of each period."""

    periods: Ints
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
        assert totals.fold is not None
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
        return Timeline(totals.fold, intercept, slope, float(loss[1:].sum()), float(variance))


class LaterSteps:
    """A feature's residuals in each period, and those that it can learn from before it."""

    def __init__(self, cells: Cells, timeline: Timeline) -> None:
        assert cells.fold is not None
        self._cells, self._periods = cells, len(timeline.periods)
        self._place = np.searchsorted(timeline.periods, cells.fold)
        self._starts = run_starts(cells.row)
        intercept = timeline.intercept.take(self._place)
        self._h, self._earlier_h = cells["h"], self._earlier("h")
        self._g = cells["r"] - intercept * self._h
        self._earlier_g = self._earlier("r") - intercept * self._earlier_h
        if "hz" in cells.sums:
            slope = timeline.slope.take(self._place)
            self._g -= slope * cells["hz"]
            self._earlier_g -= slope * self._earlier("hz")

    def removed(self, shrinkages: Floats) -> Floats:
        """Σ G·step − H·step²/2, where a level's step is G/(H + λ) of the earlier periods."""
        steps = map(self._step, shrinkages)
        return np.array([step @ (self._g - self._h * step / 2) for step in steps])

    def exposure(self, shrinkage: float) -> Floats:
        """Return Σ H·step² and then each period's Σ H·step, by which the feature bets on its rate.

        A feature that varies within a period raises some rows and lowers others, and bets little.
        """
        step = self._step(shrinkage)
        moved = self._h * step
        return np.append(moved @ step, sum_by(self._place, moved, self._periods))

    def crossings(self) -> Floats:
        """Count, for the start of each period, the levels that occur both before and after it."""
        row, earlier = self._cells.row, self._earlier_h
        whole = sum_by(row, self._h, int(row.max(initial=0)) + 1).take(row)
        at = np.flatnonzero(
            ~self._starts & (np.minimum(earlier, whole - earlier) >= _BOTH_SIDES * whole)
        )
        # Such a cell's level spans every start since that of the level's previous cell.
        opened, closed = (
            np.bincount(self._place.take(cell) + 1, minlength=self._periods + 1)
            for cell in (at - 1, at)
        )
        return np.cumsum(opened - closed).astype(np.float64)

    def _step(self, shrinkage: float) -> Floats:
        return self._earlier_g / (self._earlier_h + shrinkage)

    def _earlier(self, name: str) -> Floats:
        return loops.training_sums(self._starts, None, self._cells[name], True)
