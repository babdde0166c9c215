"""Bins of the number line that do not depend on row order.

A value's key is its float64 bits with the lowest `shift` dropped, so bins are narrow near zero and
wide far from it. The shift is the smallest that leaves at most `limit` occupied keys. That is a
property of the set of values alone, which is why any order of merges ends in the same bins.
"""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from logsieve.kernels.arrays import Ints, Values, factorize, pieces, run_starts
from logsieve.kernels.float32 import from_widened
from logsieve.state.codec import Storable

# Every distinct value has its own bin. For int64 this is finer than a shift of 0.
EXACT = -1
_TABLE_BITS = 21


@dataclass(frozen=True)
class Ranges(Storable, tag="Ranges"):
    """Disjoint bins in ascending order, each with the least and greatest value seen in it."""

    limit: int
    shift: int
    lower: Values
    upper: Values

    def __len__(self) -> int:
        return len(self.lower)

    @property
    def is_exact(self) -> bool:
        return np.array_equal(self.lower, self.upper)

    def as_written(self) -> Ranges:
        """Return the bins of widened float32 values with the decimals that those stand for."""
        return replace(self, lower=from_widened(self.lower), upper=from_widened(self.upper))

    @staticmethod
    def of(values: Values, limit: int) -> tuple[Ranges, Ints]:
        """Bin values that hold no NaN. Also return each value's bin."""
        shift = _least_shift(values, limit)
        keys, draft_bin = factorize(bin_keys(values, shift))
        lower = np.empty(len(keys), values.dtype)
        if shift == EXACT:
            lower[draft_bin] = values
            upper = lower
        else:
            lower[:], upper = values.max(), np.full_like(lower, values.min())
            np.minimum.at(lower, draft_bin, values)
            np.maximum.at(upper, draft_bin, values)
        ranges, [final_bin] = Ranges.union([Ranges(limit, shift, lower, upper)])
        return ranges, final_bin.take(draft_bin)

    @staticmethod
    def union(parts: Sequence[Ranges]) -> tuple[Ranges, list[Ints]]:
        """Bin all the parts' bins together. Also return where each part's bins went."""
        filled = [part for part in parts if len(part)] or parts
        lower = np.concatenate([part.lower for part in filled]) + 0  # −0.0 becomes 0.0
        upper = np.concatenate([part.upper for part in filled]) + 0
        limit = parts[0].limit
        # A stable sort merges runs that are already in order.
        order = np.argsort(lower, kind="stable")
        shift = _fitting_shift(lower[order], max(part.shift for part in parts), limit)
        starts = run_starts(bin_keys(lower[order], shift))
        new_bin = np.empty(len(lower), np.intp)
        new_bin[order] = np.cumsum(starts) - 1
        first = np.flatnonzero(starts)
        merged = Ranges(limit, shift, lower[order[first]], np.maximum.reduceat(upper[order], first))
        return merged, pieces(new_bin, map(len, parts))


def bin_keys(values: Values, shift: int) -> Ints:
    """Return keys that are equal within a bin. Those of negative values run backwards."""
    if shift == EXACT and values.dtype.kind == "i":
        return values
    keys = np.add(values, 0.0, dtype=np.float64).view(np.uint64)
    keys >>= np.uint64(max(shift, 0))
    return keys.view(np.int64)


def _least_shift(values: Values, limit: int) -> int:
    """Return a lower bound of the shift, from a sample, which never needs more than the whole."""
    if len(values) <= limit:
        return EXACT
    sample = values[:: max(len(values) // (3 * limit), 1)]
    # Marking keys in a table puts them in order at a fraction of a sort's cost, if they are coarse
    # enough to fit one and still too many.
    keys = bin_keys(sample, 0).view(np.uint64)
    low, high = int(keys.min()), int(keys.max())
    if (shift := (high - low).bit_length() - _TABLE_BITS) > 0:
        seen = np.zeros((high >> shift) - (low >> shift) + 1, bool)
        seen[(keys >> np.uint64(shift)).view(np.int64) - (low >> shift)] = True
        if len(occupied := np.flatnonzero(seen) + (low >> shift)) > limit:
            return shift + _bits_to_drop(occupied, limit)
    return _fitting_shift(np.sort(pa.array(sample).unique().to_numpy()), EXACT, limit)


def _fitting_shift(ascending: Values, shift: int, limit: int) -> int:
    keys = bin_keys(ascending, shift)
    if np.count_nonzero(run_starts(keys)) <= limit:
        return shift
    if shift == EXACT:
        return _fitting_shift(ascending, 0, limit)
    return shift + _bits_to_drop(keys, limit)


def _bits_to_drop(keys: Ints, limit: int) -> int:
    """Two neighbours stay apart until the shift passes the highest bit in which they differ."""
    differences = (keys[1:] ^ keys[:-1]).view(np.uint64)

    def fits(bits: int) -> bool:
        return bool(np.count_nonzero(differences >= np.uint64(1 << bits)) < limit)

    return bisect_left(range(64), True, key=fits)
