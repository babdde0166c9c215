"""Measures of two features together, from the row sample."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from logsieve.jobs.screen.measures.findings import Findings
from logsieve.kernels.arrays import Floats, Ints, Values, factorize, ratio, sum_by
from logsieve.measures.buckets import quantile_buckets
from logsieve.measures.gain import BUCKET_COUNTS
from logsieve.measures.target import Target
from logsieve.measures.value import CATEGORICAL, CONSTANT, Measure
from logsieve.models.examples import sampled_weights
from logsieve.state.cells import Cells
from logsieve.state.features import subject
from logsieve.state.sample import Sample

# SU is costly, so two features must first agree roughly on this many pairs of rows.
_PROBES = 128
_LEAST_PROBES = 20
_MOST_CANDIDATES = 10
# A small sample is shuffled several times, because chance varies more there.
_SHUFFLED_ROWS = 20_000
_MOST_SHUFFLES = 16
_STEADY = 0.98


@dataclass(frozen=True)
class SampledLevels:
    # Each row's level or bucket, numbered from 0.
    codes: Ints
    entropy: float


class Pairs:
    """The sampled features, which methods take by their index in `names`.

    In information measures, a number counts by its bucket and missing counts as a level.
    """

    def __init__(
        self, sample: Sample, findings: Sequence[Findings], target: Target, buckets: int
    ) -> None:
        self.sample, self._buckets = sample, buckets
        self._found = [f for f in findings if self._column(f, f.kind) is not None]
        self.names = [found.name for found in self._found]
        self.copies = findings[0].scale.rules.copies if findings else 1.0
        self.place = {name: index for index, name in enumerate(self.names)}
        self.classes = target.class_of.take(sample.columns["label"])
        self.weight = sampled_weights(sample, target)
        self._shares = self.weight / self.weight.sum()
        self._levels: dict[tuple[int, int], SampledLevels] = {}

    def _column(self, found: Findings, kind: str) -> Floats | None:
        state = "numbers" if kind == "number" else "levels"
        return self.sample.columns.get(subject(state, found.name))

    def values(self, index: int) -> Values:
        """Return a number's values with NaN for missing, or a category's hashes with 0 for it."""
        found = self._found[index]
        values, cap = self._column(found, found.kind), found.feature.cap
        assert values is not None
        return np.clip(np.floor(values), 0, cap) if cap and found.kind == "number" else values

    def as_number(self, index: int) -> Floats:
        """Return a number's values, or a two-level category as 0 and 1."""
        found = self._found[index]
        if found.number and (numbers := self._column(found, "number")) is not None:
            return numbers
        hashes = self.values(index)
        return np.where(hashes == 0, np.nan, hashes == hashes[np.argmax(hashes != 0)])

    def levels(self, index: int, buckets: int | None = None) -> SampledLevels:
        """Return each row's level. A number's buckets ascend, and missing comes after them."""
        buckets = buckets or self._buckets
        if (index, buckets) not in self._levels:
            found, values = self._found[index], self.values(index)
            if found.kind == "number":
                present, cap = ~np.isnan(values), found.feature.cap
                distinct, place = np.unique(values[present], return_inverse=True)
                weights = sum_by(place, self.weight[present], len(distinct))
                bucket = quantile_buckets(weights, cap + 1 if cap else buckets)
                codes = np.full(len(values), bucket.max(initial=-1) + 1)
                codes[present] = bucket[place]
            else:
                codes = factorize(values.astype(np.int64, copy=False))[1]
            self._levels[index, buckets] = SampledLevels(codes, self._entropy(codes))
        return self._levels[index, buckets]

    def follows_rows(self, name: str) -> bool:
        """Whether a feature is a row number: unique whole numbers, in the order of the rows."""
        found, columns = self._found[self.place[name]], self.sample.columns
        if not found.number or (values := self._column(found, "number")) is None:
            return False
        # Floats have no level counts, so the sample must tell whether they are unique.
        whole = np.unique(values[values == np.floor(values)])
        if not (found.is_unique if found.category else len(whole) >= _STEADY * len(values)):
            return False
        order = np.lexsort((columns["row"], columns["origin"]))
        is_next = (np.diff(columns["origin"][order]) == 0) & (np.diff(columns["row"][order]) > 0)
        earlier, later = values[order][:-1][is_next], values[order][1:][is_next]
        steps = max(np.count_nonzero(later > earlier), np.count_nonzero(later < earlier))
        return bool(steps >= max(_STEADY * len(later), _LEAST_PROBES))

    def pearson(self, a: int, b: int) -> Measure:
        """Return r over the rows where both features are finite."""
        if not (self._found[a].number and self._found[b].number):
            return CATEGORICAL
        return CONSTANT if np.isnan(r := self._correlations[a, b]) else float(r)

    def information(self, a: int, b: int) -> tuple[float, Measure]:
        """Return the mutual information (MI) and the symmetric uncertainty (SU)."""
        first, second = self.levels(a), self.levels(b)
        both = first.entropy + second.entropy
        mi = max(both - self._joint_entropy(first.codes, second.codes), 0.0)
        return mi, min(2 * mi / both, 1.0) if both > 1e-12 else CONSTANT

    def beyond_chance(self, a: SampledLevels, b: SampledLevels) -> tuple[float, float]:
        """Return MI minus its mean over shuffles, and that as a share of its maximum.

        Any two columns of many levels have an SU near 1 in a sample, shuffled or not. The exact
        expectation would cost the product of their numbers of levels.
        """
        mi = a.entropy + b.entropy - self._joint_entropy(a.codes, b.codes)
        shuffled = (b.codes.take(order) for order in self._shuffles)
        of_shuffles = [self._entropy(c) - self._joint_entropy(a.codes, c) for c in shuffled]
        chance, most = a.entropy + float(np.mean(of_shuffles)), (a.entropy + b.entropy) / 2
        excess = max(mi - chance, 0.0)
        return excess, min(excess / (most - chance), 1.0) if most > chance + 1e-9 else 0.0

    def twin(self, index: int, among: Sequence[int], least: float) -> tuple[str, str, float] | None:
        """Name the first of `among` that this feature repeats, with the measure and its value."""
        if not among:
            return None
        for other in np.array(among)[np.abs(self._correlations[index, among]) >= least].tolist():
            # r ignores missing rows, so a feature that is missing elsewhere is no repeat.
            if self._shares @ (self._finite[index] != self._finite[other]) <= 1 - least:
                return self.names[other], "r", float(self._correlations[index, other])
        own = self._as_gain_sees(index)
        # Pair each row with the last row of its level. A twin is equal within those pairs too.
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
            if (su := self.beyond_chance(own, others[other])[1]) >= least:
                return self.names[other], "SU", su
        return None

    def _as_gain_sees(self, index: int) -> SampledLevels:
        """A number of few values may be the code of a category, so each value stands alone."""
        number, finest = self._found[index].number, BUCKET_COUNTS[-1]
        return self.levels(index, finest if number and number.bins <= finest else None)

    def _joint_entropy(self, first: Ints, second: Ints) -> float:
        shares = Cells.of(first, second, {"events": self._shares})["events"]
        return float(-shares @ np.log(shares))

    def _entropy(self, codes: Ints) -> float:
        shares = sum_by(codes, self._shares, int(codes.max(initial=0)) + 1)
        shares = shares.take(np.flatnonzero(shares > 0))
        return float(-shares @ np.log(shares))

    @cached_property
    def _shuffles(self) -> list[Ints]:
        rng, rows = np.random.default_rng(0), len(self.weight)
        count = min(math.ceil(_SHUFFLED_ROWS / rows), _MOST_SHUFFLES)
        return [rng.permutation(rows) for _ in range(count)]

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
        """The r of every pair, from four matrix products. It is NaN where it is undefined."""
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
