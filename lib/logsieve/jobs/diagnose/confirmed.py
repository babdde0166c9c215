"""The second scan's exact sums, for any combination of the slices that it measured."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import optimize, special

from logsieve.jobs.diagnose.buckets import sums_of
from logsieve.jobs.diagnose.excess import JUDGED, REFERENCE, Against, D, Judge, P, W
from logsieve.jobs.diagnose.over_time import asked_side, exposure, sway_of_mean
from logsieve.jobs.diagnose.task import PARTS
from logsieve.kernels.arrays import Floats, Ints, Mask, ratio
from logsieve.state.levels import Levels
from logsieve.state.residuals import logit
from logsieve.state.segments import WHOLE
from logsieve.state.subjects import SubjectStates

# The least sway of all rows, as a share of that of a slice.
_SHARED = 0.25
# Says for each pattern whether its rows are meant.
Chosen = Callable[[Ints], Mask]


def in_slice(bit: int | None, outside: Sequence[int] = ()) -> Chosen:
    """Choose the rows of one slice, or of all with None, that lie in none of the others."""
    own, others = 0 if bit is None else 1 << bit, sum(1 << other for other in outside)
    return lambda patterns: (patterns & (own | others)) == own


@dataclass(frozen=True)
class Confirmed:
    against: Against
    is_binary: bool
    state: SubjectStates
    # How many times copies of events overstate the evidence.
    copies: float
    # The variance of a slice's mean from period to period, as the sample shows it.
    sway: float

    @property
    def loss_name(self) -> str:
        return "log loss" if self.is_binary else "squared error"

    def _parts(self, name: str, chosen: Chosen) -> Floats:
        """Return the chosen rows' sums as parts × sides × SUMS."""
        levels = self.state.segments(name, Levels)[WHOLE]
        keys = levels.keys.to_numpy()
        cells = levels.cells.select(chosen(keys // PARTS).take(levels.cells.row))
        return sums_of(cells.regrouped(keys % PARTS), PARTS)

    def sums(self, chosen: Chosen) -> Floats:
        return self._parts("by score", chosen).sum(axis=0)

    def judge(self, outside: Sequence[int] = ()) -> Judge:
        return Judge(self.against, self.sums(in_slice(None, outside)))

    def z(self, chosen: Chosen) -> float:
        """Return these rows' excess in standard errors, were the rows independent."""
        return float(self.judge().excess(self.sums(chosen)).z)

    def mean_loss(self, chosen: Chosen) -> float:
        levels = self.state.segments("by score", Levels)[WHOLE]
        cells = levels.cells
        is_own = chosen(levels.keys.to_numpy() // PARTS).take(cells.row) & (cells.fold == JUDGED)
        return float(ratio(cells["own_loss"] @ is_own, self.sums(chosen)[JUDGED, W]))

    def inflation(self, chosen: Chosen) -> float:
        """Return how many times copies, and the rows of a unit, widen the standard error."""
        if "by unit" not in self.state.states:
            return 1.0
        parts, sums = self._parts("by unit", chosen), self.sums(chosen)
        errors = parts[..., D] - parts[..., W] * ratio(sums[:, D], sums[:, W])
        errors = errors[:, JUDGED] - errors[:, REFERENCE] * ratio(*sums[::-1, W])
        # One unit alone cannot show that it differs from the others by more than units do.
        if np.count_nonzero(parts[:, JUDGED, W]) < 10:
            return np.inf
        factor = float(ratio(errors @ errors, self.judge().excess(sums).variance))
        return max(factor, self.copies) ** 0.5

    def swaying(self, chosen: Chosen, among: Chosen) -> float:
        """Return the variance that periods add to the gap between a slice and the other rows."""
        if "by period" not in self.state.states:
            return 0.0
        own, whole = (self._parts("by period", rows) for rows in (chosen, among))
        side = asked_side(self.against)
        sway = sway_of_mean(own[:, side], (whole - own)[:, side]).if_clear
        return max(sway, self.sway) * self._exposure(chosen)

    def evidence(self, chosen: Chosen) -> float:
        """Return by how many normal standard errors these rows' excess differs from 0."""
        error, dof = self._error(chosen, self.inflation(chosen))
        t = self.z(chosen) * float(ratio(*error))
        return (
            t if dof == np.inf else float(np.sign(t) * -special.ndtri(special.stdtr(dof, -abs(t))))
        )

    def _error(self, chosen: Chosen, inflation: float) -> tuple[Floats, float]:
        """Return the excess's standard error were rows independent and as it is, and its dof."""
        independent = float(self.judge().excess(self.sums(chosen)).variance)
        of_rows, of_periods, dof = independent and independent * inflation**2, 0.0, np.inf
        if "by period" in self.state.states:
            side = asked_side(self.against)
            own, whole = (
                self._parts("by period", one)[:, side] for one in (chosen, in_slice(None))
            )
            shared = sway_of_mean(whole)
            # If slices sway, whole periods do too, however alike a few of them happen to be.
            usual = max(shared.if_clear, self.sway and shared.variance, self.sway * _SHARED)
            if sway := max(sway_of_mean(own).if_clear, usual):
                of_periods = sway * self._exposure(chosen)
                # Satterthwaite's degrees of freedom. Those of the rows are all but infinite.
                dof = max(shared.dof, 1) * (1 + of_rows / of_periods) ** 2 if of_periods else dof
        return np.sqrt([independent, of_rows + of_periods]), dof

    def _exposure(self, chosen: Chosen) -> float:
        own = self._parts("by period", chosen)
        is_new = self.against == "reference" and self.judge().is_new(self.sums(chosen))
        reference = self._parts("by period", in_slice(None)) if is_new else own
        return exposure(own, reference[:, REFERENCE, W])

    def excess(self, chosen: Chosen) -> tuple[float, float, float]:
        """Return the excess in units of the loss, and the ends of its 95% interval."""
        found = self.judge().excess(self.sums(chosen))
        inflation = self.inflation(chosen)
        (_, error), dof = self._error(chosen, inflation if inflation < np.inf else 1)
        value, reach = float(found.value), float(error * special.stdtrit(min(dof, 1e9), 0.975))
        if self.against != "calibration":
            return value, value - reach, value + reach
        removed = self._removed(chosen) if self.is_binary else value**2 / float(found.size)
        margin = reach / abs(value) if value else 0.0
        return removed, removed * max(1 - margin, 0) ** 2, removed * (1 + margin) ** 2

    def _removed(self, chosen: Chosen) -> float:
        """Return the log loss that one more intercept removes, from narrow bins of the score."""
        bins = self._parts("by score", chosen)[:, JUDGED]
        bins = bins[bins[:, W] > 0]
        z, clicks = logit(bins[:, P] / bins[:, W]), (bins[:, D] + bins[:, P]).sum()

        def added(shift: float) -> float:
            return bins[:, W] @ (np.logaddexp(0, z + shift) - np.logaddexp(0, z)) - shift * clicks

        return -float(optimize.minimize_scalar(added, bounds=(-40, 40), method="bounded").fun)
