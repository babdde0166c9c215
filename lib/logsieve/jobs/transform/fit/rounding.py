"""Keeps floating-point rounding errors out of fitted spreads and edges."""

import sys
from dataclasses import replace
from fractions import Fraction

import numpy as np

from logsieve.kernels.arrays import Floats, Ints, Mask
from logsieve.measures.buckets import spans_of
from logsieve.state.ranges import Ranges

# Values fewer than this many doubles apart, such as 0.3 and 0.1 + 0.2, count as one value.
_ROUNDING_STEPS = 8
_LARGEST = Fraction(sys.float_info.max)


def is_one_value(low: Floats, high: Floats) -> Mask:
    """Whether `low` and `high` differ only by a rounding error. An infinity is near nothing."""
    with np.errstate(invalid="ignore", over="ignore"):
        step = np.spacing(np.maximum(np.abs(low), np.abs(high)))
        return (low == high) | (high - low < _ROUNDING_STEPS * step)


def joined_bins(ranges: Ranges) -> tuple[Ranges, Ints]:
    """Join the neighbouring bins that hold one value between them. Return each bin's new index."""
    if not len(ranges):
        return ranges, np.zeros(0, np.intp)
    starts = np.append(True, ~is_one_value(ranges.upper[:-1], ranges.lower[1:]))
    run = np.cumsum(starts) - 1
    first, last = spans_of(run)
    # A long run of close values, such as consecutive ids near 2**53, is real spread.
    starts |= ~is_one_value(ranges.lower[first], ranges.upper[last])[run]
    index = np.cumsum(starts) - 1
    first, last = spans_of(index)
    return replace(ranges, lower=ranges.lower[first], upper=ranges.upper[last]), index


def interpolated(low: float, high: float, share: Fraction) -> float:
    """Compute low + share × (high − low) exactly from the numbers' decimals.

    In floating point, three tenths of the way from 0 to 1 is above 0.3, which is then in the bin
    below that edge.
    """
    start, end = as_decimal(low), as_decimal(high)
    return float(min(max(start + share * (end - start), -_LARGEST), _LARGEST))


def as_decimal(value: float) -> Fraction:
    return Fraction(repr(float(value)))
