"""The second scan's exact sums, for any combination of the slices that it measured."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import optimize, special

from logsieve.jobs.diagnose.buckets import sums_of
from logsieve.jobs.diagnose.excess import JUDGED, REFERENCE, Against, D, Judge, P, W
from logsieve.jobs.diagnose.over_time import Sway, exposure
from logsieve.jobs.diagnose.task import PARTS
from logsieve.kernels.arrays import Floats, Ints, Mask, ratio
from logsieve.state.levels import Levels
from logsieve.state.residuals import logit
from logsieve.state.segments import WHOLE
from logsieve.state.subjects import SubjectStates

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
    # The variance between periods of a typical slice's mean.
    sway: float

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

    def mean_loss(self, chosen: Chosen) -> float:
        levels = self.state.segments("by score", Levels)[WHOLE]
        cells = levels.cells
        is_own = chosen(levels.keys.to_numpy() // PARTS).take(cells.row) & (cells.fold == JUDGED)
        return float(ratio(cells["own_loss"] @ is_own, self.sums(chosen)[JUDGED, W]))

    def evidence(self, z: float, chosen: Chosen) -> float:
        """Turn standard errors of independent rows into normal ones that allow for the others."""
        inflation, dof = self._spread(chosen)
        if dof == np.inf:
            return z / inflation
        return float(np.sign(z) * -special.ndtri(special.stdtr(dof, -abs(z) / inflation)))

    def _spread(self, chosen: Chosen) -> tuple[float, float]:
        """Return how many times rows that go together widen the standard error, and its dof."""
        variance = float(self.judge().excess(self.sums(chosen)).variance)
        if not variance:
            return 1.0, np.inf
        of_rows = variance * max(self._by_units(chosen, variance), self.copies)
        of_periods, dof = self._by_periods(chosen)
        # Satterthwaite's degrees of freedom. Those of the rows are all but infinite.
        dof = dof * (1 + of_rows / of_periods) ** 2 if of_periods else np.inf
        return ((of_rows + of_periods) / variance) ** 0.5, dof

    def _by_units(self, chosen: Chosen, variance: float) -> float:
        """Return how many times the rows of a unit, by going together, raise the variance."""
        if "by unit" not in self.state.states:
            return 1.0
        parts, sums = self._parts("by unit", chosen), self.sums(chosen)
        errors = parts[..., D] - parts[..., W] * ratio(sums[:, D], sums[:, W])
        errors = errors[:, JUDGED] - errors[:, REFERENCE] * ratio(*sums[::-1, W])
        # One unit alone cannot show that it differs from the others by more than units do.
        if np.count_nonzero(parts[:, JUDGED, W]) < 10:
            return np.inf
        return float(errors @ errors) / variance

    def _by_periods(self, chosen: Chosen) -> tuple[float, float]:
        """Return the variance that periods add by differing, and its degrees of freedom."""
        if "by period" not in self.state.states:
            return 0.0, np.inf
        parts, whole = (self._parts("by period", own) for own in (chosen, in_slice(None)))
        own, of_all = Sway.of(parts, self.against), Sway.of(whole, self.against)
        usual = max(self.sway, of_all.pooled())
        variance = max(float(own.variance), usual) if usual else own.pooled()
        is_new = self.against == "reference" and self.judge().is_new(self.sums(chosen))
        reference = (whole if is_new else parts)[:, REFERENCE, W]
        return variance * exposure(parts, reference), max(float(of_all.dof), 1)

    def excess(self, chosen: Chosen) -> tuple[float, float, float]:
        """Return the excess in units of the loss, and the ends of its 95% interval."""
        found = self.judge().excess(self.sums(chosen))
        inflation, dof = self._spread(chosen)
        value, reach = float(found.value), 1.96 * float(found.variance) ** 0.5
        if inflation < np.inf:
            reach *= inflation * (special.stdtrit(dof, 0.975) / 1.96 if dof < np.inf else 1)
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
