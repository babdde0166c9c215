"""Array types, and the grouping of integer keys that every kernel rests on."""

from collections.abc import Iterable
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from logsieve.kernels import loops, numpy_loops

Floats = NDArray[np.float64]
Ints = NDArray[np.integer[Any]]
Mask = NDArray[np.bool_]
# int64 or float64. Integers stay integers, because a float cannot tell 19-digit ids apart.
Values = NDArray[Any]

sum_by = loops.sum_by
factorize, ranked = numpy_loops.factorize, numpy_loops.ranked


def pieces(values: Values, sizes: Iterable[int]) -> list[Values]:
    """Cut an array into consecutive pieces of these sizes."""
    return [values[start:end] for start, end in pairwise(accumulate(sizes, initial=0))]


def places_by(group: Ints, groups: int = 0) -> list[Ints]:
    """Return the positions of each group's members, in ascending order."""
    return pieces(np.argsort(group, kind="stable"), np.bincount(group, minlength=groups))


def run_starts(values: Values) -> Mask:
    """Mark the first of each run of equal values."""
    starts = np.ones(len(values), bool)
    starts[1:] = values[1:] != values[:-1]
    return starts


def ratio(above: Values, below: Values) -> Floats:
    """Divide, with 0 where the divisor is 0."""
    shape = np.broadcast_shapes(np.shape(above), np.shape(below))
    return np.divide(above, below, out=np.zeros(shape), where=below != 0)


def steadied(values: Values) -> Floats:
    """Round to 11 digits, so that sums that differ only by their order compare as equal."""
    mantissa, exponent = np.frexp(values)
    return np.ldexp(np.round(mantissa * 2.0**36), exponent - 36)
