"""The kernel of a history: events in the order in which they became known, and their windows.

Sums are exact until they are rounded once. So a value does not depend on the order of the rows, on
events that have left its window, or on whether a task, a tile or a server computed it.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
import pyarrow as pa

from logsieve.columns.zones import SECOND
from logsieve.features.history.windows import Window
from logsieve.kernels import loops
from logsieve.kernels.arrays import Floats, Ints, Mask, Values, factorize, run_starts
from logsieve.kernels.hashing import Hashes

Measure = Literal["weight", "total", "min", "max", "distinct", "gap"]
# Later than any time, and safe to subtract a window from.
FOREVER = 2**62
# Past this, a sum of amounts could overflow.
_LARGEST = 1e290
# Short arrays sort faster in one call than by the two passes that suit long ones.
_FEW = 2_000


@dataclass(frozen=True)
class Events:
    key: Hashes
    # When each event became known, in microseconds.
    known: Ints
    # A row for each of `Layout.names`.
    values: Floats

    def __len__(self) -> int:
        return len(self.key)

    @property
    def nbytes(self) -> int:
        return self.key.nbytes + self.known.nbytes + self.values.nbytes

    @staticmethod
    def together(parts: Sequence[Events]) -> Events:
        if len(parts) == 1:
            return parts[0]
        fields = zip(*((one.key, one.known, one.values) for one in parts), strict=True)
        return Events(*(np.concatenate(arrays, axis=-1) for arrays in fields))

    def __getitem__(self, at: Ints | Mask | slice) -> Events:
        return Events(self.key[at], self.known[at], self.values[:, at])

    def in_order(self) -> Events:
        is_later = (self.key[1:] > self.key[:-1]) | (
            (self.key[1:] == self.key[:-1]) & (self.known[1:] >= self.known[:-1])
        )
        return self if is_later.all() else self[order_of(self.key, self.known)]


@dataclass(frozen=True)
class Layout:
    """What is kept of one kind of event, to give these measures of these windows."""

    wanted: Sequence[tuple[Window, Measure]]
    # Whether each event has a weight of its own. If not, it weighs 1.
    is_weighted: bool = False

    @cached_property
    def amounts(self) -> list[tuple[str, int]]:
        """What is added up, and its half-life or 0. Counting events always comes first."""
        summed = (self.amount(*one) for one in self.wanted if one[1] in ("weight", "total"))
        return list(dict.fromkeys([("count", 0), *summed]))

    def amount(self, window: Window, measure: Measure) -> tuple[str, int]:
        name = "count" if measure == "weight" and not self.is_weighted else measure
        return name, window.size if window.kind == "decay" else 0

    @cached_property
    def half_lives(self) -> set[int]:
        return {life for _, life in self.amounts if life}

    @cached_property
    def has_value(self) -> bool:
        return any(measure in ("min", "max", "distinct") for _, measure in self.wanted)

    @cached_property
    def names(self) -> list[str]:
        names = [f"{name}_{life // SECOND}s" if life else name for name, life in self.amounts]
        return names + ["value"] * self.has_value

    def events(
        self, key: Hashes, known: Ints, total: Floats | None, weight: Floats | None = None
    ) -> Events:
        """Make events. One whose total or weight is not finite is left out."""
        given = {"weight": weight, "total": total}
        tests = [np.abs(own) < _LARGEST for own in given.values() if own is not None]
        if tests and not (is_usable := np.logical_and.reduce(tests)).all():
            key, known = key[is_usable], known[is_usable]
            given = {n: None if own is None else own[is_usable] for n, own in given.items()}
        values = np.ones((len(self.names), len(key)))
        # Time is cut into half-lives, and an amount is referred to the start of its.
        growth = {life: np.exp2(known % life / life) for life in self.half_lives}
        for row, (name, life) in zip(values, self.amounts, strict=False):
            if name != "count":
                row[:] = given[name]
            if life:
                row *= growth[life]
        if self.has_value:
            values[-1] = given["total"]
            values[-1] += 0.0
        return Events(key, known, values)

    def nothing(self) -> Events:
        return Events(np.zeros(0, np.uint64), np.zeros(0, np.int64), np.zeros((len(self.names), 0)))

    def to_table(self, events: Events) -> pa.Table:
        columns = dict(zip(self.names, np.ascontiguousarray(events.values), strict=True))
        return pa.table({"key": events.key.view(np.int64), "known": events.known, **columns})

    def from_table(self, table: pa.Table) -> Events:
        key, known, *values = (table[name].to_numpy() for name in ("key", "known", *self.names))
        return Events(key.view(np.uint64), known, np.array(values, np.float64))


class Past:
    """Answers what the keys' windows held at some times."""

    def __init__(self, layout: Layout, events: Events) -> None:
        self.layout, self.events = layout, events.in_order()
        self._runs: dict[int, tuple[Ints, Ints]] = {}

    def at(self, key: Hashes, times: Ints) -> list[Floats]:
        """Return each wanted measure. The queries must ascend by key, and then by time."""
        events, (first, last) = self.events, self.ranges(key)
        high = loops.preceding(events.known, first, last, times)
        bounds: dict[Window, tuple[Ints, Ints, Floats | None]] = {}
        found = []
        for window, measure in self.layout.wanted:
            if not len(events):
                is_count = measure in ("weight", "total", "distinct")
                found.append(np.full(len(key), 0.0 if is_count else np.nan))
            elif measure == "gap":
                gap = times - events.known[high - 1]
                is_near = (high > first) & (gap <= (window.size or FOREVER))
                found.append(np.where(is_near, gap / SECOND, np.nan))
            elif window.kind == "decay":
                found.append(self._decayed(window, measure, first, high, times))
            else:
                if window not in bounds:
                    bounds[window] = self.bounds(window, first, last, high, times)
                found.append(self._within(window, measure, high, *bounds[window]))
        return found

    def ranges(self, key: Hashes) -> tuple[Ints, Ints]:
        """Return where the events of each key start and stop."""
        if len(key) < _FEW:
            return self.events.key.searchsorted(key), self.events.key.searchsorted(key, "right")
        starts = np.flatnonzero(run_starts(key))
        sizes = np.diff(starts, append=len(key))
        first, last = (self.events.key.searchsorted(key[starts], s) for s in ("left", "right"))
        return first.repeat(sizes), last.repeat(sizes)

    def bounds(
        self, window: Window, first: Ints, last: Ints, high: Ints, times: Ints
    ) -> tuple[Ints, Ints, Floats | None]:
        """Return where a window starts, from where its events count in full, and how many of
        those between do. They are the events of one instant, which share what is left of N.
        """
        if window.kind == "span":
            first = loops.preceding(self.events.known, first, last, times - window.size)
        if window.kind != "last" or not len(self.events):
            return first, first, None
        counted, (starts, run) = self._counted, self.runs(1)
        older = np.maximum(counted[high] - window.size, counted[first])
        oldest = run[np.minimum(counted.searchsorted(older, "right"), len(run)) - 1]
        low = np.where(high > first, starts[oldest], first)
        whole = np.where(counted[low] == older, low, starts[oldest + 1])
        return low, whole, counted[whole] - older

    def runs(self, width: int) -> tuple[Ints, Ints]:
        """Group each key's events by periods of this width. Return their bounds, and each one's."""
        if width not in self._runs:
            is_first = run_starts(self.events.key) | run_starts(self.events.known // width)
            self._runs[width] = np.flatnonzero(np.append(is_first, True)), np.cumsum(is_first) - 1
        return self._runs[width]

    @cached_property
    def _counted(self) -> Floats:
        return np.concatenate([np.zeros(1), np.cumsum(self.events.values[0])])

    @cached_property
    def previous(self) -> Ints:
        """The place of the last earlier event with the same value, or −1. Without one, the end."""
        values = self.events.values[-1]
        order = np.argsort(values, kind="stable")
        found = np.empty(len(values), np.int64)
        found[order] = np.where(run_starts(values[order]), -1, np.roll(order, 1))
        return np.where(np.isnan(values), len(values), found)

    def _within(
        self, window: Window, what: Measure, high: Ints, low: Ints, whole: Ints, left: Floats | None
    ) -> Floats:
        values = self.events.values
        if what in ("min", "max"):
            sign = 1 if what == "max" else -1
            return sign * loops.range_maxima(sign * values[-1], low, high) + 0.0
        if what == "distinct":
            # An event counts for a stretch of the queries: those that hold it and not its previous.
            places = np.arange(len(self.events))
            first = high.searchsorted(places, "right")
            first = np.maximum(first, low.searchsorted(self.previous, "right"))
            stop = np.maximum(low.searchsorted(places, "right"), first)
            gained, lost = (np.bincount(own, minlength=len(low) + 1) for own in (first, stop))
            return np.cumsum(gained - lost)[:-1].astype(np.float64)
        amounts = values[self.layout.amounts.index(self.layout.amount(window, what))]
        total = loops.range_sums(amounts, whole, high)
        if left is not None and len(cut := np.flatnonzero(left)):
            low, whole = low[cut], whole[cut]
            tied = self._counted[whole] - self._counted[low]
            total[cut] += loops.range_sums(amounts, low, whole) * left[cut] / tied
        return total

    def _decayed(
        self, window: Window, what: Measure, first: Ints, high: Ints, times: Ints
    ) -> Floats:
        events, life = self.events, window.size
        amounts = events.values[self.layout.amounts.index(self.layout.amount(window, what))]
        starts, run = self.runs(life)
        period = events.known[starts[:-1]] // life
        sums = loops.range_sums(amounts, starts[:-1], starts[1:])
        has_any, latest = high > first, run[high - 1]
        earlier = loops.faded(events.key[starts[:-1]], period, sums, latest)
        total = loops.range_sums(amounts, np.where(has_any, starts[latest], high), high)
        age = np.where(has_any, times - period[latest] * life, 0)
        return np.where(has_any, (total + earlier) * np.exp2(-age / life), 0.0)


def order_of(key: Hashes, times: Values) -> Ints:
    """Return the positions that sort by key, and then by time."""
    if len(key) < _FEW:
        return np.lexsort((times, key))
    distinct, code = factorize(key.view(np.int64))
    rank = np.empty(len(distinct), np.int64)
    rank[np.argsort(distinct.view(np.uint64))] = np.arange(len(distinct))
    by_time = np.argsort(times)
    packed = rank.take(code.take(by_time)) << 32 | np.arange(len(key))
    packed.sort()
    return by_time.take(packed & 0xFFFFFFFF)


def spread(low: Ints, high: Ints) -> tuple[Ints, Ints]:
    """List every place of these ranges, and the range of each."""
    sizes = high - low
    owner = np.repeat(np.arange(len(low)), sizes)
    return np.arange(len(owner)) + (high - np.cumsum(sizes)).take(owner), owner
