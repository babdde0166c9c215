"""The uncertainty of a mean whose rows move together within stretches of time, or within units.

The rows lie in a grid of blocks: a line for each stretch, and a column for each share of the units
(or of the rows, dealt at random). A block's *pull* is how far it moves the mean: its share of the
weight × (its own mean − the mean of all).
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from math import hypot, inf, sqrt

import numpy as np
from scipy import special

from logsieve.kernels.arrays import Floats, ratio
from logsieve.state.units import unit_of

# Below this effective number, as with a split of 89% to 11%, the rows count as one stretch.
_LEAST_STRETCHES = 1.25


@dataclass(frozen=True)
class Spread:
    """A standard error, with its degrees of freedom."""

    error: float
    degrees: float
    # How many stretches of time it rests on, or None if it does not allow for time.
    stretches: int | None = None
    # With stretches, the spread that leaves out how they differ.
    within: Spread | None = None

    @property
    def reach(self) -> float:
        """Half the width of Student's 95% interval."""
        return self.error * float(special.stdtrit(self.degrees, 0.975))

    def p_value(self, distance: float) -> float:
        t = abs(distance) / self.error if self.error else inf if distance else 0.0
        return float(2 * special.stdtr(self.degrees, -t))


def pulls_of(left_out: Floats, weights: Floats) -> Floats:
    """Return the pulls, from a metric's values without each block that has any weight."""
    filled, pulls = weights > 0, np.zeros(weights.shape)
    rest = 1 - weights[filled] / weights.sum()
    pulls[filled] = rest * (np.average(left_out, weights=rest) - left_out)
    return pulls


def spread_of(pulls: Floats, weights: Floats, has_units: bool, copies: float = 1) -> Spread:
    """Allow for the stretches, unless nearly all rows lie in one, and for any units.

    The units add what their variance holds beyond that of single blocks, which the stretches count
    (two-way clustering). Few stretches can agree by chance, so the interval is never narrower
    than that of the units, or of the rows. `copies` is how many times those overstate evidence.
    """
    scale, shares = unit_of(pulls), weights / weights.sum()
    pulls, of_stretch = pulls / scale, shares.sum(axis=1)
    by_block = _jackknife(pulls.ravel(), shares.ravel())
    floor = _jackknife(pulls.sum(axis=0), shares.sum(axis=0)) if has_units else by_block
    within = Spread(floor.error * sqrt(copies) * scale, floor.degrees)
    if not spans_stretches(of_stretch):
        return within
    degrees = max(_effective(of_stretch) - 1, 1)
    own = Spread(sqrt(max(floor.error**2 - by_block.error**2, 0)) * scale, floor.degrees)
    both = _added(Spread(_jackknife(pulls.sum(axis=1), of_stretch).error * scale, degrees), own)
    widest = max(both, within, key=lambda spread: spread.reach)
    return replace(widest, stretches=int(np.count_nonzero(of_stretch)), within=within)


def spans_stretches(shares: Floats) -> bool:
    """Tell from each stretch's share of the weight whether there is more than one to speak of."""
    return _effective(shares) >= _LEAST_STRETCHES


def _effective(shares: Floats) -> float:
    return 1 / float(shares @ shares)


def _jackknife(pulls: Floats, shares: Floats) -> Spread:
    """Leaving a cluster out moves the mean by its pull ÷ (1 − its share)."""
    count = int(np.count_nonzero(shares))
    moves = ratio(pulls, 1 - shares)
    return Spread(sqrt((count - 1) / count * float(moves @ moves)), max(count - 1, 1))


def _added(a: Spread, b: Spread) -> Spread:
    """Add the squares of the reaches (Banerjee), which keeps the coverage at any degrees."""
    if not (a.error and b.error):
        return a if a.error else b
    error = hypot(a.error, b.error)
    return Spread(error, float(special.stdtridf(0.975, hypot(a.reach, b.reach) / error)))
