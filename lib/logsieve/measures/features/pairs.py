"""Measures of two features together, from the row sample."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from logsieve.arrays import Floats, Ints, factorize, ratio, sum_by
from logsieve.measures.buckets import quantile_buckets
from logsieve.measures.features.feature import Findings
from logsieve.measures.features.gain import BUCKET_COUNTS
from logsieve.measures.target import Target
from logsieve.measures.value import CATEGORICAL, CONSTANT, Measure
from logsieve.state.sample import Sample
from logsieve.state.screen import subject

# Pairs of rows on which two features must roughly agree before their SU is worked out.
_PROBES = 128
_LEAST_PROBES = 20
_MOST_CANDIDATES = 10


@dataclass(frozen=True)
class SampledLevels:
    # Each row's level or bucket, numbered from 0.
    codes: Ints
    entropy: float


class Pairs:
    """Features are numbered as in `names`. Numbers count in buckets, and missing as a level."""

    def __init__(
        self, sample: Sample, findings: Sequence[Findings], target: Target, buckets: int
    ) -> None:
        self.sample, self._buckets = sample, buckets
        self._found = [f for f in findings if self._column(f, f.kind) is not None]
        self.names = [found.name for found in self._found]
        self.classes = target.class_of.take(sample.columns["label"])
        restored = np.where(self.classes == 0, target.negative_weight, 1)
        self.weight = sample.represented() * sample.columns["weight"] * restored
        self._shares = self.weight / self.weight.sum()
        self._levels: dict[tuple[int, int], SampledLevels] = {}

    def _column(self, found: Findings, kind: str) -> Floats | None:
        return self.sample.columns.get(
            subject("numbers" if kind == "number" else "levels", found.name)
        )

    def levels(self, index: int, buckets: int | None = None) -> SampledLevels:
        buckets = buckets or self._buckets
        if (index, buckets) not in self._levels:
            found = self._found[index]
            values = self._column(found, found.kind)
            assert values is not None
            if found.kind == "number":
                present = ~np.isnan(values)
                distinct, place = np.unique(values[present], return_inverse=True)
                bucket = quantile_buckets(
                    sum_by(place, self.weight[present], len(distinct)), buckets
                )
                codes = np.full(len(values), bucket.max(initial=-1) + 1)
                codes[present] = bucket[place]
            else:
                codes = factorize(values.astype(np.int64, copy=False))[1]
            self._levels[index, buckets] = SampledLevels(codes, self._entropy(codes))
        return self._levels[index, buckets]

    def pearson(self, a: int, b: int) -> Measure:
        """Over the rows where both are finite."""
        if not (self._found[a].number and self._found[b].number):
            return CATEGORICAL
        return CONSTANT if np.isnan(r := self._correlations[a, b]) else float(r)

    def information(self, a: int, b: int) -> tuple[float, Measure]:
        """MI and SU."""
        first, second = self.levels(a), self.levels(b)
        both = first.entropy + second.entropy
        mi = max(both - self._joint_entropy(first.codes, second.codes), 0.0)
        return mi, min(2 * mi / both, 1.0) if both > 1e-12 else CONSTANT

    def twin(self, index: int, among: Sequence[int], least: float) -> tuple[int, str, float] | None:
        """The first of `among` that this feature repeats, by which measure, and its value."""
        if not among:
            return None
        for other in np.array(among)[np.abs(self._correlations[index, among]) >= least].tolist():
            # r ignores missing rows, so a feature that is missing elsewhere is no repeat.
            if self._shares @ (self._finite[index] != self._finite[other]) <= 1 - least:
                return other, "r", float(self._correlations[index, other])
        own = self._as_gain_sees(index)
        # Each row, paired with the last row of its level. A twin is equal on those pairs too.
        last = np.empty(own.codes.max() + 1, np.intp)
        last[own.codes] = np.arange(len(own.codes))
        rows = np.flatnonzero(last[own.codes] != np.arange(len(own.codes)))
        rows = rows[:: max(len(rows) // _PROBES, 1)]
        if len(rows) < _LEAST_PROBES:
            return None
        partners, others = last[own.codes[rows]], {o: self._as_gain_sees(o) for o in among}
        likely = [
            other
            for other, levels in others.items()
            if 2 * np.count_nonzero(levels.codes[rows] == levels.codes[partners]) >= len(rows)
        ]
        likely.sort(key=lambda other: round(abs(others[other].entropy - own.entropy), 9))
        for other in sorted(likely[:_MOST_CANDIDATES], key=among.index):
            if (su := self._su_beyond_chance(own, others[other])) >= least:
                return other, "SU", su
        return None

    def _as_gain_sees(self, index: int) -> SampledLevels:
        """A number of few values may be the code of a category, so each value stands alone."""
        number, finest = self._found[index].number, BUCKET_COUNTS[-1]
        return self.levels(index, finest if number and number.bins <= finest else None)

    def _su_beyond_chance(self, a: SampledLevels, b: SampledLevels) -> float:
        """Any two columns of many levels have an SU near 1 in a sample, shuffled or not."""
        shuffled, least = np.random.default_rng(0).permutation(b.codes), (a.entropy + b.entropy) / 2
        actual, chance = (self._joint_entropy(a.codes, codes) for codes in (b.codes, shuffled))
        return min((chance - actual) / (chance - least), 1.0) if chance > least + 1e-9 else 0.0

    def _joint_entropy(self, first: Ints, second: Ints) -> float:
        cell = first * (second.max() + 1) + second
        return self._entropy(cell if cell.max() < 4 * len(cell) else factorize(cell)[1])

    def _entropy(self, codes: Ints) -> float:
        shares = sum_by(codes, self._shares, 0)
        shares = shares.take(np.flatnonzero(shares > 0))
        return float(-shares @ np.log(shares))

    @cached_property
    def _values(self) -> Floats:
        absent = np.full(len(self.weight), np.nan)
        columns = (self._column(f, "number") if f.number else None for f in self._found)
        return np.array([absent if values is None else values for values in columns])

    @cached_property
    def _finite(self) -> Floats:
        return np.isfinite(self._values).astype(np.float64)

    @cached_property
    def _correlations(self) -> Floats:
        """Of all pairs, by four matrix products; NaN where there is none."""
        numeric = np.flatnonzero(self._finite.any(axis=1))
        finite = self._finite[numeric]
        x = np.where(finite > 0, self._values[numeric], 0) / 2
        x = finite * (x - x[np.arange(len(x)), finite.argmax(axis=1), None])
        x = ratio(x, np.abs(x).max(axis=1, keepdims=True))
        weighted = x * self._shares
        n, sums = (finite * self._shares) @ finite.T, weighted @ finite.T
        squares = (weighted * x) @ finite.T
        spread = squares - ratio(sums**2, n)
        spread = np.sqrt(np.where(spread > 1e-12 * squares, spread, np.nan))
        found = np.full((len(self.names),) * 2, np.nan)
        r = (weighted @ x.T - ratio(sums * sums.T, n)) / (spread * spread.T)
        found[np.ix_(numeric, numeric)] = np.clip(r, -1, 1)
        return found
