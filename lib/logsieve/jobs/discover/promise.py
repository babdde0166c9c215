"""The interval in which a lift is likely to lie on later rows.

The test's own interval covers chance. But on a real log the same features lift a model by more in
one stretch of time than in the next, and the test is only one stretch. The search's are others.
"""

from __future__ import annotations

import math

import numpy as np
from scipy.special import stdtrit

from logsieve.kernels.arrays import Floats

# The drift is allowed for 9 times in 10.
_QUANTILE = 0.95


def drift(lifts: Floats, error: float) -> float:
    """Return how far a stretch's lift may lie from another's, as a share of the lift.

    `lifts` are those of several stretches, and `error` is how much each varies by chance alone.
    """
    if len(lifts) < 2 or (usual := float(np.abs(lifts).mean())) == 0:
        return 0.0
    apart = math.sqrt(2 * max(float(lifts.var(ddof=1)) - error**2, 0))
    return float(stdtrit(len(lifts) - 1, _QUANTILE)) * apart / usual


def interval(lift: float, reach: float, drifting: float) -> tuple[float, float]:
    """Widen lift ± reach by the `drift`. Downwards that acts as a factor, so the interval holds 0
    only if the test cannot rule out chance.
    """
    high = lift + math.hypot(reach, drifting * lift)
    if lift <= reach:
        return lift - reach, high
    return lift * math.exp(-math.hypot(math.log1p(-reach / lift), drifting)), high
