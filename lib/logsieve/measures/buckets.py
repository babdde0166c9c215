"""Cuts a histogram's fine bins into buckets and quantiles."""

import numpy as np

from logsieve.kernels.arrays import Floats, Ints, run_starts, steadied
from logsieve.state.ranges import Ranges

# Keeps a bin that lies exactly on a boundary on one side, whatever order its weight was summed in.
_NUDGE = 1e-10


def quantile_buckets(weights: Floats, buckets: int) -> Ints:
    """Give each bin one of at most `buckets` buckets of about equal weight.

    Fewer bins than buckets stand alone. So does a bin that would fill a bucket by itself, and the
    other buckets are spread over the weight that is left.
    """
    if len(weights) <= buckets:
        return np.arange(len(weights))
    shares = weights / weights.sum()
    if shares.max() * buckets < 0.999:
        return np.cumsum(run_starts(_equal_parts(weights, buckets))) - 1
    shares = steadied(shares)
    full = np.flatnonzero(shares >= 1 / buckets)
    alone = np.zeros(len(weights), bool)
    # Each such bin may also split a bucket in two, so fewer than half the buckets can go to them.
    alone[full[np.argsort(-shares[full], kind="stable")[: (buckets - 1) // 2]]] = True
    stretches = np.count_nonzero(run_starts(alone) & ~alone)
    parts = int(buckets - np.count_nonzero(alone) - (stretches - 1))
    part = _equal_parts(np.where(alone, 0, weights), parts)
    return np.cumsum(run_starts(part) | run_starts(alone) | alone) - 1


def _equal_parts(weights: Floats, parts: int) -> Ints:
    reached = np.cumsum(weights)
    middle = (reached - weights / 2) * (parts / reached[-1]) + _NUDGE
    return np.minimum(middle, parts - 1).astype(int)


def capped_buckets(ranges: Ranges, cap: int) -> tuple[Ints, Floats]:
    """Return each bin's bucket among 0, 1, ..., cap, and the values of the buckets in use."""
    values, bucket = np.unique(np.clip(np.floor(ranges.lower), 0, cap), return_inverse=True)
    return bucket, values.astype(np.float64)


def spans_of(bucket: Ints) -> tuple[Ints, Ints]:
    """Return the first and the last bin of each bucket."""
    first = np.flatnonzero(run_starts(bucket))
    return first, np.append(first, len(bucket))[1:] - 1


def quantiles(lower: Floats, upper: Floats, weights: Floats, shares: list[float]) -> Floats:
    """The least value at or below which lies each share of the weight, interpolated in its bin."""
    reached = np.cumsum(weights)
    wanted = np.array(shares) * reached[-1]
    at = np.minimum(np.searchsorted(reached, wanted * (1 - _NUDGE)), len(weights) - 1)
    within = np.clip(1 - (reached[at] - wanted) / weights[at], 0, 1)
    return lower[at] + within * (upper[at] - lower[at])
