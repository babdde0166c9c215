"""The shapes that one feature's effect may take in the additive model, and their Newton steps.

Sums come as levels × columns, with a column for each split and outcome.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, lru_cache

import numpy as np
from scipy import sparse

from logsieve.jobs.select.candidates import Candidates
from logsieve.kernels.arrays import Floats, Ints, factorize
from logsieve.measures.gain import LONGER_SHRINKAGES

_BUCKETS = 64
# A line through a number's buckets, and two curves.
_KNOTS = (2, 5, 17)
_CURVE_SHRINKAGES = LONGER_SHRINKAGES[::2][:3]


@dataclass(frozen=True)
class Shape:
    # Levels × coefficients. None gives each level a coefficient of its own.
    basis: Floats | None
    shrinkage: float

    def step(self, g: Floats, h: Floats, coefficients: Floats | float = 0.0) -> Floats:
        """The Newton step of the coefficients, under a ridge penalty."""
        pull = self.shrinkage * coefficients
        if self.basis is None:
            return (g - pull) / (h + self.shrinkage)
        curvature = (self.basis.T * h.T[:, None, :]) @ self.basis
        curvature += self.shrinkage * np.eye(self.basis.shape[1])
        slope: Floats = (self.basis.T @ g - pull).T[..., None]
        return np.asarray(np.linalg.solve(curvature, slope)[..., 0].T)

    def effect(self, coefficients: Floats) -> Floats:
        return coefficients if self.basis is None else self.basis @ coefficients


class Coded:
    """A feature as each example's level or bucket."""

    def __init__(self, candidates: Candidates, index: int, place: Ints) -> None:
        self.is_number = candidates.findings[index].kind == "number"
        self._has_missing = False
        codes = candidates.pairs.levels(index, _BUCKETS if self.is_number else None).codes
        if self.is_number:
            self._has_missing = bool(np.isnan(candidates.pairs.values(index)).any())
            self.levels, self.codes = int(codes.max()) + 1, codes.take(place).astype(np.int32)
        else:
            # A level of one row can tell no other row anything, so they all share the dead level 0.
            codes = codes.take(place)
            repeated = np.bincount(codes).take(codes) > 1
            distinct, numbered = factorize(codes[repeated])
            self.levels, self.codes = len(distinct) + 1, np.zeros(len(codes), np.int32)
            self.codes[repeated] = numbered + 1

    def sums(self, values: Floats) -> Floats:
        """Of examples × columns, by level."""
        ones, starts = _ones_and_starts(len(self.codes))
        by_level = sparse.csc_array((ones, self.codes, starts), (self.levels, len(ones))) @ values
        by_level[0] *= self.is_number
        return by_level

    def best_shape(self, tables: Floats) -> tuple[float, Shape]:
        """The held-out loss that one step removes, to second order, and the shape that does it.

        `tables` holds the gradient and the curvature of the training rows, then of the held-out.
        """
        g, h, held_g, held_h = (part.copy() for part in np.split(self.sums(tables), 4, axis=1))

        def removed(shape: Shape) -> float:
            effect = shape.effect(shape.step(g, h))
            return float(np.vdot(effect, held_g - held_h * effect / 2))

        return max(((removed(shape), shape) for shape in self._shapes()), key=lambda s: s[0])

    def _shapes(self) -> Iterator[Shape]:
        yield from (Shape(None, shrinkage) for shrinkage in LONGER_SHRINKAGES)
        buckets = self.levels - self._has_missing
        for knots in _KNOTS:
            if self.is_number and knots < buckets:
                basis = _hats(buckets, knots, self._has_missing)
                yield from (Shape(basis, shrinkage) for shrinkage in _CURVE_SHRINKAGES)


@cache
def _hats(buckets: int, knots: int, has_missing: bool) -> Floats:
    """A piecewise linear curve over the buckets, and a coefficient apart for missing."""
    basis = np.zeros((buckets + has_missing, knots + has_missing))
    position = np.linspace(0, knots - 1, buckets)[:, None]
    basis[:buckets, :knots] = np.maximum(1 - np.abs(position - np.arange(knots)), 0)
    basis[buckets:, knots:] = 1
    return basis


@lru_cache(maxsize=1)
def _ones_and_starts(rows: int) -> tuple[Floats, Ints]:
    return np.ones(rows), np.arange(rows + 1, dtype=np.int32)
