"""A set of rows' excess loss, from sums that add up over rows. Executors run this too.

Each row has a weight w and a figure d: its loss, its loss less the baseline's, or y − p. Arrays of
sums end in two axes: the side (reference or judged), and these sums.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

import numpy as np

from logsieve.kernels.arrays import Floats, Ints, Mask, ratio, sum_by

Against = Literal["reference", "baseline", "calibration"]
REFERENCE, JUDGED = 0, 1
# Σ1, Σw, Σwd, Σw²d², Σw²d, Σw², Σw²·Var(d) if the score is right, Σwp(1 − p), and Σwp.
SUMS = ("rows", "w", "d", "dd", "wd", "ww", "v", "curvature", "p")
ROWS, W, D, DD, WD, WW, V, H, P = range(len(SUMS))
LEAST_ROWS = 20
# A slice is new if its share of the rows has grown this many times from nearly nothing.
_NEW = 5


@dataclass(frozen=True)
class Excess:
    """For calibration, `value` is Σw(y − p), which has either sign."""

    value: Floats
    variance: Floats
    # What the value grows with: the weight, or for calibration the curvature.
    size: Floats
    is_known: Mask

    @property
    def z(self) -> Floats:
        return self.is_known * ratio(self.value, np.sqrt(self.variance))

    def beyond(self, other: Excess) -> Excess:
        """Take off what as many of the other rows have."""
        scale = ratio(self.size, other.size)
        variance = self.variance + scale**2 * other.variance
        return Excess(self.value - scale * other.value, variance, self.size, other.is_known)


@dataclass(frozen=True)
class Judge:
    against: Against
    # The sums of all the rows in question.
    whole: Floats

    def is_new(self, sums: Floats) -> Mask:
        before, after = sums[..., REFERENCE, ROWS], sums[..., JUDGED, ROWS]
        expected = after * ratio(self.whole[REFERENCE, ROWS], self.whole[JUDGED, ROWS])
        return (before < LEAST_ROWS) & (expected >= _NEW * (before + 1))

    def reference_of(self, sums: Floats) -> Floats:
        """A new slice has hardly any reference rows of its own, so all of them stand in."""
        return np.where(
            self.is_new(sums)[..., None], self.whole[REFERENCE], sums[..., REFERENCE, :]
        )

    def excess(self, sums: Floats) -> Excess:
        own = sums[..., JUDGED, :]
        value, variance, is_known = own[..., D], scatter(own), own[..., ROWS] >= LEAST_ROWS
        if self.against == "calibration":
            return Excess(value, variance, own[..., H], is_known)
        if self.against == "reference":
            old = self.reference_of(sums)
            scale = ratio(own[..., W], old[..., W])
            # A few reference rows may scatter too little by chance.
            pooled = ratio((variance + scatter(old)) * old[..., WW], own[..., WW] + old[..., WW])
            variance = variance + scale**2 * np.maximum(scatter(old), pooled)
            value, is_known = value - scale * old[..., D], is_known & (old[..., ROWS] >= LEAST_ROWS)
        return Excess(value, variance, own[..., W], is_known)

    def evidence(self, sums: Floats, rest: Floats | None = None) -> Floats:
        """Return by how many standard errors rows are bad, and also worse than the rest."""
        own = self.excess(sums)
        gap = own.beyond(self.excess(self.whole - sums if rest is None else rest))
        sign = np.sign(own.value) if self.against == "calibration" else 1
        return np.minimum(sign * own.z, sign * gap.z)


def summed(group: Ints, groups: int, columns: Iterable[Floats]) -> Floats:
    """Add up each of the SUMS by group, into an array of groups × SUMS."""
    return np.stack([sum_by(group, column, groups) for column in columns], axis=-1)


def scatter(sums: Floats) -> Floats:
    """Return the variance of Σwd. Rare clicks may be absent, so the score's own is its floor."""
    mean = ratio(sums[..., D], sums[..., W])
    seen = sums[..., DD] - 2 * mean * sums[..., WD] + mean**2 * sums[..., WW]
    return np.maximum(np.maximum(seen, sums[..., V]), 1e-9 * np.abs(sums[..., DD]))
