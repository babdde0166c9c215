"""The gap between two models' held-out losses, and how far it can be trusted."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import stdtrit

from logsieve.kernels.arrays import Floats, Ints, Mask
from logsieve.models.examples import Examples
from logsieve.models.losses import BLOCKS
from logsieve.models.packed import Packed

Subset = frozenset[int]
# Pruning chooses on one half of the blocks, and reports on the other.
ALL, CHOOSING, CHECKING = (slice(at, BLOCKS + 1, by) for at, by in ((1, 1), (1, 2), (2, 2)))
_Z = 1.96
_FAR_BEYOND = 10
# Below about this many rows, a model can hardly split them, whatever they weigh.
_FEW_ROWS = 40


@dataclass(frozen=True)
class Gap:
    """How far one model's loss lies above another's. `reach` is half of its 95% interval."""

    above: float
    below: float
    reach: float
    # The least share of the loss that the sample could have shown.
    least: float
    # Whether more periods would narrow the interval, and more rows would not.
    needs_periods: bool

    def share_of(self, loss: float) -> tuple[float, float]:
        """Return the gap and its reach as shares of a loss.

        Models that learn nothing from a small sample agree exactly, which is no sign that the gap
        is 0. So the interval always extends to `least`.
        """
        share, reach = np.array([self.above - self.below, self.reach]) / loss if loss else (0, 0)
        return float(share), float(max(reach, self.least - abs(share)))

    def is_open(self, tolerance: float) -> bool:
        """Whether the rows or the periods are too few to trust a gap that is within tolerance."""
        most = sum(self.share_of(self.below))
        is_uneven = self.needs_periods and most > _FAR_BEYOND * tolerance
        return is_uneven or min(self.least, most) > tolerance


@dataclass(frozen=True)
class Evidence:
    """What the sample holds, as far as it bears on an interval."""

    rows: int
    # By split: how many rows it holds out, their weight, and which periods they are of.
    held_out: Sequence[int]
    weights: Floats
    periods: Mask
    units: int
    # The least share of the loss that can show in the rows, and in the periods. The latter holds
    # for the features that are constant within each period.
    least: float
    least_by_period: float
    by_period: Subset

    @staticmethod
    def of(examples: Examples, unit: Ints, columns: Sequence[Packed]) -> Evidence:
        tests, period, least = [s.test for s in examples.splits], examples.period, _least(examples)
        some_row = np.zeros(examples.periods, np.intp)
        some_row[period] = np.arange(len(period))
        peer = some_row.take(period)
        by_period = frozenset(
            index
            for index, codes in enumerate(column.codes for column in columns)
            if np.ptp(codes.take(some_row)) and np.array_equal(codes, codes.take(peer))
        )
        return Evidence(
            len(examples),
            [len(test) for test in tests],
            np.array([examples.weight.take(test).sum() for test in tests]),
            np.array([np.bincount(period[test], minlength=examples.periods) > 0 for test in tests]),
            len(np.unique(unit)),
            least,
            max(_least(replace(examples, row=period, copies=1.0).as_evidence()), least),
            by_period,
        )

    def gap(self, above: Floats, below: Floats, moved: Subset, blocks: slice) -> Gap:
        """Compare two models, given what `Losses` returns for each of the first splits.

        The variance is that from block to block, plus that from one retraining to the next. Where
        the gap varies more than that from period to period, the periods are the evidence.
        """
        splits, apart = len(above), above - below
        shares = self.weights[:splits] / self.weights[:splits].sum()
        by_block = apart[:, blocks]
        of_rows = float(shares**2 @ by_block.var(axis=1, ddof=1) / by_block.shape[1])
        a, b = (m[:, 0] if blocks == ALL else m[:, blocks].mean(axis=1) for m in (above, below))
        of_splits = float((a - b).var(ddof=1) / splits) if splits > 1 else of_rows
        by_rows, by_time = _t(self.units) ** 2 * (of_rows + of_splits), 0.0
        if (periods := int(self.periods[:splits].any(axis=0).sum())) > 1:
            excess = max(self._of_periods(apart, shares) * periods / (periods - 1) - of_rows, 0)
            by_rows = _t(self.units) ** 2 * of_rows
            by_time = max(_t(periods) ** 2 * excess, _Z**2 * (of_splits - of_rows))
        is_by_period = bool(moved & self.by_period)
        return Gap(
            float(shares @ a),
            float(shares @ b),
            (by_rows + by_time) ** 0.5,
            self.least_by_period if is_by_period else self.least,
            is_by_period or by_time > 3 * by_rows,
        )

    def _of_periods(self, apart: Floats, shares: Floats) -> float:
        """Sum the squares of how far each period pulls the gap from its mean over all splits."""
        held = self.periods[: len(apart)]
        of_split = (apart[:, :1] - shares @ apart[:, 0]) * held / held.sum(axis=1, keepdims=True)
        return float(((shares @ (apart[:, BLOCKS + 1 :] + of_split)) ** 2).sum())


def _t(count: int) -> float:
    return float(stdtrit(max(count - 1, 1), 0.975))


def _least(examples: Examples) -> float:
    """Return the share of the loss that a likelihood ratio test would need, more in few rows."""
    needed = _Z**2 / 2 * (1 + (_FEW_ROWS * examples.copies / len(np.unique(examples.row))) ** 2)
    return float(needed / max(examples.nats, needed))
