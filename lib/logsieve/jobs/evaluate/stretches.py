"""Cuts a log into stretches of time, whose rows may move together. Executors run this."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from logsieve.columns.chunk import Chunk
from logsieve.kernels.arrays import Ints
from logsieve.state.periods import Periods
from logsieve.state.sieve import Sieve


@dataclass(frozen=True)
class Stretches:
    """The run's periods, numbered from 0 without gaps."""

    periods: Periods
    # Each stretch's own number among the periods.
    starts: tuple[int, ...]

    def __len__(self) -> int:
        return len(self.starts)

    @staticmethod
    def of(periods: Periods | None) -> Stretches | None:
        if periods is None:
            return None
        numbers = range(len(periods.starts)) or periods.steps
        return Stretches(replace(periods, is_named=False), tuple(numbers))

    def read(self, chunk: Chunk) -> Ints:
        """Return each row's stretch. No row is lost: one without a time counts in the first."""
        return np.searchsorted(self.starts[1:], self.periods.read(Sieve(chunk)), "right")
