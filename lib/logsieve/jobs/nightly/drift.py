"""Measures how a feature's newest day differs from an earlier one: PSI, unseen levels and gain."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any

import numpy as np
import pyarrow as pa

from logsieve.kernels.arrays import Floats, Ints, pieces, ratio
from logsieve.measures.buckets import quantile_buckets, spans_of
from logsieve.measures.gain import LONGER_SHRINKAGES, second_order
from logsieve.measures.gain_scale import GainScale
from logsieve.state.cells import Cells
from logsieve.state.codec import Storable
from logsieve.state.day import Gauge
from logsieve.state.histogram import Histogram
from logsieve.state.levels import Levels
from logsieve.state.numbers import Numbers

_BUCKETS = 16
# For PSI, a level is pooled if the two days together give it fewer events, or a smaller share.
_LEAST_EVENTS, _LEAST_SHARE = 20, 0.001
# The second-order form overshoots on rare labels, so no level moves the log odds by more.
_LONGEST_STEP = 2.0


@dataclass(frozen=True)
class Side:
    """One of the two days. Its shares count all its rows, and its gain those with a label."""

    scale: GainScale
    unlabelled: Cells | None

    def total(self, name: str) -> float:
        others = self.unlabelled[name].sum() if self.unlabelled else 0
        return float(self.scale.target.totals[name].sum() + others)


@dataclass(frozen=True)
class Drift(Storable, tag="Drift"):
    """Sums over some of a feature's levels. Those of all the shards add up."""

    # The PSI terms and the number of the common levels, and each day's share in the rare ones.
    psi: float
    common_levels: float
    pooled: Floats
    # The newest day's share of weight in levels, other than missing, that the earlier day lacks.
    unseen: float
    # For each shrinkage, the loss that the earlier day's rates remove: on that day itself (held
    # out by row), and on the newest day, with the variance of the latter.
    fitted: Floats
    carried: Floats
    variance: Floats

    @staticmethod
    def of(states: Sequence[Any], sides: Sequence[Side]) -> Drift:
        """`states` are the two days' labelled rows, and then their others. Any may be None."""
        held = [state for state in states if state]
        if held and isinstance(held[0], Numbers):
            rows, found = _same_buckets(held)
            is_value = np.zeros(rows, bool)
        else:
            keys, found = _same_levels(held) if held else (pa.nulls(0), [])
            rows, is_value = len(keys), keys.is_valid().to_numpy(zero_copy_only=False)
        scales = [side.scale for side in sides]
        nothing = scales[0].target.labels.totals.select(slice(0))
        cells = [found.pop(0) if state else nothing for state in states]
        cells[:2] = [scale.target.by_class(own) for scale, own in zip(scales, cells, strict=False)]
        events, weight = (
            np.reshape([own.by_row(name, rows) for own in cells], (2, 2, rows)).sum(axis=0)
            for name in ("events", "weight")
        )
        shares = weight / [[side.total("weight")] for side in sides]
        is_common = (events.sum(axis=0) >= _LEAST_EVENTS) & (shares.mean(axis=0) >= _LEAST_SHARE)
        return Drift(
            _psi(shares[:, is_common], sides),
            float(is_common.sum()),
            shares @ ~is_common,
            float(shares[1] @ (is_value & (events[0] == 0))),
            *_gains(cells[:2], rows, scales),
        )

    @staticmethod
    def merge(parts: Sequence[Drift]) -> Drift:
        return Drift(*(np.sum([getattr(p, f.name) for p in parts], 0) for f in fields(Drift)))

    def gauges(self, feature: str, kind: str | None, sides: Sequence[Side]) -> list[Gauge]:
        rarity = sum(1 / side.total("rows") for side in sides)
        psi = self.psi + _psi(self.pooled[:, None], sides)
        # Alerts compare the root of PSI, so this is the root's error. It includes PSI by chance.
        found = {"psi": (psi, np.sqrt(rarity * (0.5 + self.common_levels / 16)))}
        if kind != "number":
            found["unseen_share"] = (self.unseen, np.sqrt(rarity) / 2)
        if len(self.fitted):
            day, best = sides[1].scale, self.fitted.argmax()
            loss = sum(own["loss"].sum() for own in day.residuals(day.target.totals, "alone"))
            found["gain"] = (self.carried[best] / loss, np.sqrt(self.variance[best]) / loss)
        return [
            Gauge(measure, float(value), float(error), feature, kind=kind)
            for measure, (value, error) in found.items()
        ]


def _psi(shares: Floats, sides: Sequence[Side]) -> float:
    """Σ(a − b) ln(a / b). Where one day lacks a level, both get half an event."""
    half = np.array([[0.5 / side.total("events")] for side in sides])
    a, b = shares + half * (shares == 0).any(axis=0)
    return float((a - b) @ np.log(a / b) if shares.any() else 0)


def _gains(cells: Sequence[Cells], rows: int, scales: Sequence[GainScale]) -> Floats:
    """Return `fitted`, `carried` and `variance`. A change in the overall rate affects none."""
    before, after = (scale.target for scale in scales)
    is_continuous = after.task == "continuous"
    alike = before.task == after.task and (is_continuous or before.classes == after.classes)
    if not (alike and before.events.all() and after.events.all()):
        return np.zeros((3, 0))
    shrinkages = LONGER_SHRINKAGES * before.mean_weight
    longest = np.inf if is_continuous else _LONGEST_STEP
    sums = np.zeros((3, len(shrinkages)))
    residuals = (scale.residuals(own, "alone") for scale, own in zip(scales, cells, strict=True))
    for earlier, later in zip(*residuals, strict=True):
        sums[0] += second_order(earlier, rows, shrinkages)
        pull, weight = earlier.by_row("r", rows), earlier.by_row("h", rows)
        g, h, s = (later.by_row(name, rows) for name in ("r", "h", "rr"))
        both = np.flatnonzero((weight > 0) & (h > 0))
        steps = np.clip(ratio(pull[both], weight[both] + shrinkages[:, None]), -longest, longest)
        sums[1] += steps @ g[both] - steps**2 @ h[both] / 2
        sums[2] += steps**2 @ s[both]
    return sums


def _same_levels(states: Sequence[Levels]) -> tuple[pa.Array, list[Cells]]:
    keys = pa.concat_arrays([own.keys for own in states]).dictionary_encode(null_encoding="encode")
    places = pieces(keys.indices.to_numpy(), (len(own.keys) for own in states))
    cells = [own.cells.regrouped(at) for own, at in zip(states, places, strict=True)]
    return keys.dictionary, cells


def _same_buckets(states: Sequence[Numbers]) -> tuple[int, list[Cells]]:
    """Count them all in the first one's quantile buckets, one past each end, and missing."""
    histograms = [Histogram.chained(numbers.zones) for numbers in states]
    ranges = histograms[0].ranges
    weight = histograms[0].cells.by_row("weight", len(ranges))
    cuts = ranges.lower[spans_of(quantile_buckets(weight, _BUCKETS))[0]]

    def bucket(histogram: Histogram) -> Ints:
        beyond = histogram.ranges.lower > ranges.upper[-1] if len(ranges) else 0
        return np.searchsorted(cuts, histogram.ranges.upper, "right") + beyond

    missing = np.array([len(cuts) + 2])
    return len(cuts) + 3, [
        Cells.merge([histogram.cells, numbers.missing], [bucket(histogram), missing])
        for histogram, numbers in zip(histograms, states, strict=True)
    ]
