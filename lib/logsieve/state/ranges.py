"""Bins of the number line that do not depend on row order.

A value's key is its float64 bits with the lowest `shift` dropped, so bins are narrow near zero and
wide far from it. The shift is the smallest that leaves at most `limit` occupied keys. That is a
property of the set of values alone, which is why any order of merges ends in the same bins.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from logsieve.kernels import loops
from logsieve.kernels.arrays import Ints, Values, pieces, run_starts
from logsieve.kernels.float32 import from_widened
from logsieve.kernels.numpy_loops import EXACT, bin_keys
from logsieve.state.codec import Storable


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
    def of(values: Values, limit: int, at: Ints | None = None) -> tuple[Ranges, Ints]:
        """Bin `values[at]`. Also return each value's bin, which for NaN is one past the last."""
        ranges, final_bin, draft_bin = Ranges.drafted(values, at, limit)
        return ranges, final_bin.take(draft_bin)

    @staticmethod
    def drafted(values: Values, at: Ints | None, limit: int) -> tuple[Ranges, Ints, Ints]:
        """As `of`, but the bin of value i is `final_bin[draft_bin[i]]`."""
        shift = _least_shift(values, at, limit)
        draft_bin, lower, upper = loops.bin_numbers(values, at, shift)
        used = np.flatnonzero(lower <= upper)
        ranges, [bins] = Ranges.union([Ranges(limit, shift, lower[used], upper[used])])
        final_bin = np.full(len(lower) + 1, len(ranges), np.int32)
        final_bin[used] = bins
        return ranges, final_bin, draft_bin

    @staticmethod
    def union(parts: Sequence[Ranges]) -> tuple[Ranges, list[Ints]]:
        """Bin all the parts' bins together. Also return where each part's bins went."""
        filled = [part for part in parts if len(part)] or parts
        lower = np.concatenate([part.lower for part in filled]) + 0  # −0.0 becomes 0.0
        upper = np.concatenate([part.upper for part in filled]) + 0
        limit = parts[0].limit
        # A stable sort merges runs that are already in order, and is slower if there are none.
        order = np.argsort(lower, kind="stable" if len(parts) > 1 else None)
        lower = lower.take(order)
        shift = _fitting_shift(lower, max(part.shift for part in parts), limit)
        starts = run_starts(bin_keys(lower, shift))
        new_bin = np.empty(len(lower), np.intp)
        new_bin[order] = np.cumsum(starts) - 1
        first = np.flatnonzero(starts)
        merged = Ranges(limit, shift, lower.take(first), np.maximum.reduceat(upper[order], first))
        return merged, pieces(new_bin, map(len, parts))


def _least_shift(values: Values, at: Ints | None, limit: int) -> int:
    """Return a lower bound of the shift, from a sample, which never needs more than the whole."""
    count = len(values if at is None else at)
    step = max(count // (3 * limit), 1)
    sample = values[::step] if at is None else values.take(at[::step])
    if len(sample := sample[sample == sample]) <= limit:
        return EXACT
    return _fitting_shift(np.sort(sample), EXACT, limit)


def _fitting_shift(ascending: Values, shift: int, limit: int) -> int:
    keys = bin_keys(ascending, shift)
    if np.count_nonzero(run_starts(keys)) <= limit:
        return shift
    if shift == EXACT and ascending.dtype.kind == "i":  # A float's exact keys are those of 0.
        return _fitting_shift(ascending, 0, limit)
    return max(shift, 0) + _bits_to_drop(keys, limit)


def _bits_to_drop(keys: Ints, limit: int) -> int:
    """Two neighbours stay apart until the shift passes the highest bit in which they differ."""
    differences = (keys[1:] ^ keys[:-1]).view(np.uint64)
    # At most limit − 1 of the differences may survive.
    return int(np.partition(differences, -limit)[-limit]).bit_length()
