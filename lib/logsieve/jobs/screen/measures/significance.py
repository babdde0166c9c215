"""The χ² tail as a logarithm, so that strong features still differ. Runs on the driver."""

import math

from scipy import special


def log10_p(chi2: float, dof: int) -> float:
    """log10 of the upper tail Q(dof/2, χ²/2), finite however large χ² is."""
    a, x = dof / 2, chi2 / 2
    tail = float(special.gammaincc(a, x))
    if tail > 1e-280:
        return math.log10(tail)
    # Q = x^a e^−x / Γ(a) / (x+1−a − 1(1−a)/(x+3−a − 2(2−a)/(x+5−a − ...))). This far out the
    # fraction settles within a few terms.
    rest = 0.0
    for term in range(60, 0, -1):
        rest = term * (term - a) / (x + 2 * term + 1 - a - rest)
    return (a * math.log(x) - x - math.lgamma(a) - math.log(x + 1 - a - rest)) / math.log(10)
