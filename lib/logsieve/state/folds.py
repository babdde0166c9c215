"""Assigns rows to the folds on which gain is held out: five by unit, and one for each period.

A row's fold is its period × 5 + its unit's fold, so that either can be read from it.
"""

from dataclasses import replace

import numpy as np

from logsieve import limits
from logsieve.columns.decode import read_quantity
from logsieve.columns.spec import Column
from logsieve.errors import InputError
from logsieve.kernels.arrays import Ints, factorize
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


def refuse_too_many_periods(periods: Ints) -> None:
    if len(factorize(periods)[0]) > limits.PERIODS:
        raise InputError(
            f"--time has more than {limits.PERIODS:,} days or distinct numbers, which is the "
            "limit. For seconds since 1970, use --derive 'day=floor(seconds / 86400)' --time day."
        )


def read_periods(sieve: Sieve, column: Column) -> Ints:
    """Return each row's period: the UTC day of a time, or a number rounded down."""
    values, words = read_quantity(sieve.chunk, column)
    if column.type == "text":
        as_time = replace(column, type="time", from_text=True)
        seconds, not_times = read_quantity(sieve.chunk, as_time)
        values, words = np.where(words, seconds / 86_400, values), words & not_times
    elif column.type == "time":
        values = values / 86_400
    wrong = words | (np.abs(values) > 1e17)
    sieve.refuse(f"--time: {column.name!r} is neither a date nor a number", wrong, column)
    sieve.exclude("no_time", np.isnan(values))
    periods = np.floor(np.where(sieve.usable, values, 0)).astype(np.int64)
    refuse_too_many_periods(periods[sieve.usable])
    return periods
