"""A sampled column in one or two bytes a value. Executors run this."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from logsieve.kernels.arrays import Floats, Ints, factorize, run_starts
from logsieve.state.codec import Storable

_MOST_CODES = 2**16 - 1


@dataclass(frozen=True)
class Packed(Storable, tag="Packed"):
    """A sampled column as small codes."""

    codes: Ints
    # A number's value for each code, ascending, and then NaN. It is None for a category.
    values: Floats | None

    @staticmethod
    def of_numbers(numbers: Floats) -> Packed:
        values, codes = np.unique(numbers, return_inverse=True)
        present = int(np.count_nonzero(~np.isnan(values)))
        merged = np.arange(present) * min(present, _MOST_CODES - 2) // max(present, 1)
        # Zero keeps a code of its own, since a model may take it for missing.
        starts = run_starts(merged) | run_starts(np.sign(values[:present]))
        values = np.append(values[:present][starts], np.nan)
        merged = np.append(np.cumsum(starts) - 1, len(values) - 1).astype(
            np.min_scalar_type(len(values) - 1)
        )
        return Packed(merged.take(codes), values)

    @staticmethod
    def of_levels(hashes: Ints) -> Packed:
        """Number the levels from the commonest on. The rarest may share the last code."""
        codes = factorize(hashes)[1]
        rank = np.argsort(np.argsort(-np.bincount(codes), kind="stable")).clip(0, _MOST_CODES)
        return Packed(rank.astype(np.min_scalar_type(rank.max())).take(codes), None)
