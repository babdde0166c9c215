"""Assigns rows to the folds on which gain is held out: five by unit, and one for each period.

A row's fold is its period × 5 + its unit's fold, so that either can be read from it.
"""

import numpy as np

from logsieve.kernels.arrays import Ints
from logsieve.kernels.hashing import Hashes
from logsieve.state.periods import Periods
from logsieve.state.sieve import Sieve

UNIT_FOLDS = 5


def read_folds(sieve: Sieve, units: Hashes | None, periods: Periods | None) -> Ints | None:
    """`units` are those that `read_units` gives."""
    if units is None and not periods:
        return None
    fold = np.zeros(len(sieve.chunk), np.int64)
    if units is not None:
        fold += (units % np.uint64(UNIT_FOLDS)).astype(np.int64)
    if periods:
        fold += periods.read(sieve) * UNIT_FOLDS
    return fold


def part_of(fold: Ints, basis: str) -> Ints:
    period = fold // UNIT_FOLDS  # numpy divides several times as fast as it takes a remainder.
    return fold - period * UNIT_FOLDS if basis == "units" else period
