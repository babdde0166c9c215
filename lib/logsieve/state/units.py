"""Keeps sums of squares within a double's range, for weights or labels near 1e200 or 1e-200.

Distances along the label are measured in the label's unit, and the sums of squared weights in the
square of the weight's unit. Plain sums of weights stay as they are, since tables report them.

A unit is a power of two, so dividing by it is exact, and it is 1 for every magnitude from about
1e-30 to 1e30. It follows from a state's label totals, so it is not stored, and states of different
units are converted when their labels are merged.
"""

import math
from dataclasses import dataclass

import numpy as np

from logsieve.kernels.arrays import Floats

_BAND_BITS = 200
# The sums that hold w², and the power of the label's unit in each sum that has one.
SQUARED_WEIGHT_SUMS = ("weight_sq", "weight_xy", "y_w", "yy_w", "rr")
_LABEL_POWERS = dict.fromkeys(["y", "y_w", "r", "hz"], 1)
_LABEL_POWERS |= dict.fromkeys(["yy", "yy_w", "rr", "hzz", "rz", "loss", "squared"], 2)


def unit_of(values: Floats | float) -> float:
    """Return the unit for the largest finite magnitude among the values."""
    largest = np.max(np.abs(values), initial=0, where=np.isfinite(values))
    return 2.0 ** (_BAND_BITS * round(math.frexp(largest)[1] / _BAND_BITS))


@dataclass(frozen=True)
class Units:
    weight: float = 1.0
    label: float = 1.0

    def converted(self, name: str, sums: Floats, new: "Units") -> Floats:
        """Return the cells' sums of this name in other units."""
        sums = rescaled(sums, self.label, new.label, _LABEL_POWERS.get(name, 0))
        return rescaled(sums, self.weight, new.weight, 2 if name in SQUARED_WEIGHT_SUMS else 0)


def rescaled(values: Floats, old: float, new: float, power: int = 1) -> Floats:
    """Multiply by (old ÷ new) ** power, which need not itself fit in a double."""
    bits = power * (math.frexp(old)[1] - math.frexp(new)[1])
    return np.ldexp(values, bits) if bits else values
