"""One --history, bound to a log's columns: its columns' names, and the stages that make them."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Literal

import numpy as np
import pyarrow as pa

from logsieve.columns.reading import Reading
from logsieve.columns.zones import SECOND
from logsieve.features.clocks import NO_TIME, Clock
from logsieve.features.history.exchange import NO_KEY, History, Stream
from logsieve.features.history.past import Measure, Past
from logsieve.features.history.windows import Window
from logsieve.features.stages import (
    Made,
    Makers,
    Rows,
    RowStage,
    Stage,
    as_arrow,
    as_floats,
    as_numpy,
)
from logsieve.kernels.arrays import Floats, Ints, factorize
from logsieve.kernels.hashing import Hashes, mixed
from logsieve.measures.target import sort_key

HOUR = 3_600 * SECOND
# The prior weighs as much as this many rows.
_SMOOTHING = 20
_LEAST_PRIOR_HOURS = 24
# The one key of a history of all rows.
EVERYONE = np.uint64(1)


@dataclass(frozen=True)
class Label:
    """How a row's label counts. With `impressions`, `reading` counts the clicks."""

    reading: Reading
    impressions: Reading | None = None
    weight: Reading | None = None
    # The class that counts as 1, and whether yes and true also spell 1. None adds up numbers.
    positive: str | None = None
    as_truth: bool = True
    negative_rate: float | None = None

    @property
    def readings(self) -> list[Reading]:
        return [one for one in (self.reading, self.impressions, self.weight) if one]

    @property
    def is_weighted(self) -> bool:
        return bool(self.impressions or self.weight or self.negative_rate)

    def amounts(self, label: Made, *others: Made) -> list[Floats]:
        """Return each row's weighted label and its weight. Either is NaN if it has no label."""
        given = [own.numbers(as_arrow(x)) for own, x in zip(self.readings[1:], others, strict=True)]
        given = [np.where(values >= 0, values, np.nan) for values in given]
        count = given[0] if self.impressions else np.ones(len(label))
        if self.positive is None:
            total = self.reading.numbers(as_arrow(label))
            total = np.where(total >= 0, total, np.nan) if self.impressions else total
        else:
            levels = self.reading.levels(as_arrow(label))
            total = np.array([*map(self.value_of, levels.texts.tolist())], float).take(levels.codes)
        if self.negative_rate:
            count = total + (count - total) / self.negative_rate
        return [total * given[-1], count * given[-1]] if self.weight else [total, count]

    def value_of(self, level: str | None) -> float:
        if not level or not level.strip():
            return np.nan
        own, wanted = (sort_key(one.strip(), self.as_truth) for one in (level, self.positive or ""))
        return float(own == wanted)


@dataclass(frozen=True)
class Definition:
    """A history of the `label`, or of a `subject` column."""

    keys: list[Reading]
    time: Clock
    windows: list[str]
    label: Label | None = None
    subject: Reading | None = None
    is_category: bool = False
    # An event is known `delay` microseconds after its time, and not before any of these times.
    delay: int = 0
    known: list[Clock] = field(default_factory=list)
    # The time that a row asks about is rounded down to a multiple of so many microseconds.
    refresh: int = 0
    # If it is not empty, the only columns that it makes.
    only: list[str] = field(default_factory=list)
    kind: Literal["history"] = "history"

    @property
    def readings(self) -> list[Reading]:
        own = self.label.readings if self.label else [self.subject] if self.subject else []
        return [*self.keys, *own, *(clock.reading for clock in (self.time, *self.known))]

    @property
    def names(self) -> list[str]:
        return list(self.columns)

    @property
    def columns(self) -> dict[str, tuple[Window, str]]:
        subject = self.subject.name if self.subject else None
        found = columns_of([key.name for key in self.keys], subject, self.is_category, self.windows)
        return {name: found[name] for name in self.only or found}

    def plan(self, slots: Mapping[str, str]) -> Plan:
        """`slots` has the slot of each of the `readings`, by name."""
        plan = Plan(slots)
        time = plan.read(self.time, "ticks", [self.time.reading])
        asked = plan.add(_floored, [time], self.refresh, 0) if self.refresh else time
        key, *others = [plan.hashes(one) for one in self.keys] or [plan.add(_everyone, [time])]
        key = plan.add(combined, [key, *others]) if others else key
        known = [plan.read(clock, "ticks", [clock.reading]) for clock in self.known]
        lag = plan.add(_lag, [time, *known]) if known else None
        total = weight = None
        if self.label:
            total = plan.read(self.label, "amounts", self.label.readings, outputs=2)
            weight = f"{total}_1" if self.label.is_weighted else None
        elif self.subject:
            total = (
                plan.add(_as_subject, [plan.hashes(self.subject)])
                if self.is_category
                else plan.add(_numbers, [slots[self.subject.name]], self.subject)
            )

        stream, gaps = Stream({}, total, weight, self.delay, lag), Stream({})
        stem = _slot("past", key, asked, total, self.delay, lag)
        if any(what == "rate" for _, what in self.columns.values()):
            longest = longest_window(self.windows)
            hours = prior_hours(longest // SECOND) * HOUR if longest else 0
            prior = _prior(plan, time, asked, stream, Window("", "span" if hours else "all", hours))

        def measured(window: Window, measure: Measure) -> str:
            slot = f"{stem}_{measure}_{window.name}"
            (gaps if measure == "gap" else stream).wanted[slot] = window, measure
            return slot

        for name, (window, what) in self.columns.items():
            if what in ("rate", "mean"):
                sums = [measured(window, "total"), measured(window, "weight")]
                made = plan.add(_rate, [*sums, prior]) if what == "rate" else plan.add(_mean, sums)
            else:
                made = plan.add(as_floats, [measured(window, _MEASURES[what])])
            plan.outputs[name] = made
        plan.history = History(key, time, asked, [s for s in (stream, gaps) if s.wanted])
        return plan


_MEASURES: dict[str, Measure] = {"rows": "weight", "sum": "total", "since_last": "gap"}
_MEASURES |= {"min": "min", "max": "max", "distinct": "distinct"}


class Plan:
    """The stages of one history. A slot is named for what it holds, so histories share theirs."""

    history: History

    def __init__(self, slots: Mapping[str, str]) -> None:
        self._slots, self._stages = slots, dict[str, RowStage]()
        # The slot of each new column, by name.
        self.outputs: dict[str, str] = {}
        # The label's totals over all keys, by whole hours.
        self.prior: History | None = None

    @property
    def histories(self) -> list[History]:
        return [self.history, *([self.prior] if self.prior else [])]

    def add(self, function: Callable[..., Any], needs: Sequence[str], *given: object) -> str:
        slot = _slot(function.__name__.strip("_"), needs, given)
        self._stages[slot] = RowStage(needs, [slot], partial(function, *given))
        return slot

    def hashes(self, reading: Reading) -> str:
        stage = hashing(reading, self._slots[reading.name])
        return self._stages.setdefault(stage.makes[0], stage).makes[0]

    def read(self, how: Clock | Label, method: str, of: Sequence[Reading], outputs: int = 1) -> str:
        needs = [self._slots[reading.name] for reading in of]
        slot = _slot(method, needs, how)
        makes = [slot, *(f"{slot}_{at}" for at in range(1, outputs))]
        self._stages[slot] = RowStage(needs, makes, getattr(how, method))
        return slot

    def stages(self, history: Stage, prior: Stage | None) -> list[Stage]:
        """List the stages in order, with these two doing the work of `history` and `prior`."""
        between = [history, *([prior] if prior else [])]
        early, late, later = list[Stage](), list[Stage](), {s for one in between for s in one.makes}
        for stage in self._stages.values():
            (late if later.intersection(stage.needs) else early).append(stage)
            later.update(stage.makes if late and late[-1] is stage else ())
        return [*early, *between, *late]


def columns_of(
    keys: Sequence[str], subject: str | None, is_category: bool, windows: Sequence[str]
) -> dict[str, tuple[Window, str]]:
    """Return the window and the statistic of each new column, by name."""
    stem, found = "_".join(keys) or "all", {}
    for window in map(Window.named, windows):
        # Under a decay every event counts for something, so it has no extremes of its own.
        of_all = ["distinct"] if is_category else ["mean", "sum", "min", "max"]
        of_subject = of_all[: 0 if is_category else 2] if window.kind == "decay" else of_all
        for what in of_subject if subject else ("rows", "sum", "rate"):
            found["_".join(filter(None, [stem, "past", subject, what, window.name]))] = window, what
    if not subject:
        longest = longest_window(windows) or 0
        found[f"{stem}_since_last"] = Window(str(longest), "span", longest), "since_last"
    return found


def longest_window(windows: Sequence[str]) -> int | None:
    """In microseconds. It is None unless all windows are spans, as no time bounds the others."""
    named = [*map(Window.named, windows)]
    return max(one.size for one in named) if all(one.kind == "span" for one in named) else None


def prior_hours(longest_window: int) -> int:
    """Return how many whole hours the prior covers, given the longest window in seconds."""
    return max(-(-longest_window // 3_600), _LEAST_PRIOR_HOURS)


def prior_stage(prior: History, past: Past) -> RowStage:
    """Look the prior up in the hours of a whole log, which are few."""
    return RowStage([prior.asked], prior.makes, partial(_of_hours, prior, past))


def asked_at(makers: Makers, ticks: str, history: History, time: int) -> int:
    """Return the time about which a row asks a history, if its slot `ticks` holds this time."""
    times = np.array([time])
    return int(as_numpy(Rows(pa.table({ticks: times}), makers, {ticks: times})[history.asked])[0])


def _of_hours(prior: History, past: Past, times: Ints) -> list[Floats]:
    hours, place = factorize(times // HOUR)
    asked = np.where(hours == NO_TIME // HOUR, NO_TIME, hours * HOUR)
    return [own.take(place) for own in prior.values([past], np.full(len(hours), EVERYONE), asked)]


def _prior(plan: Plan, time: str, asked: str, labels: Stream, window: Window) -> str:
    """The prior is the rate of all keys over whole hours. It ends `delay` before a row's time."""
    hour = plan.add(_floored, [time, *filter(None, [labels.lag])], HOUR, 0)
    asked = plan.add(_floored, [asked], HOUR, labels.delay)
    stem = _slot("prior", hour, asked, labels.total, window)
    wanted: dict[str, tuple[Window, Measure]] = {
        f"{stem}_total": (window, "total"),
        f"{stem}_weight": (window, "weight"),
    }
    everyone = plan.add(_everyone, [time])
    plan.prior = History(everyone, hour, asked, [Stream(wanted, labels.total, labels.weight)])
    return plan.add(_mean, list(wanted))


def _slot(stem: str, *what: object) -> str:
    return f"_logsieve_{stem}_{hashlib.sha256(repr(what).encode()).hexdigest()[:12]}"


def _floored(width: int, back: int, time: Made, lag: Made | None = None) -> Ints:
    time = as_numpy(time)
    is_known, moved = time != NO_TIME, time - back
    if lag is not None:
        is_known &= ~np.isnan(lag := as_floats(lag))
        moved += np.nan_to_num(lag).astype(np.int64)
    return np.where(is_known, moved // width * width, NO_TIME)


def _lag(time: Made, *known: Made) -> Floats:
    """Nothing is known before it happens, so no row can see its own event."""
    times = [as_numpy(one) for one in (time, *known)]
    return np.where(np.min(times, axis=0) == NO_TIME, np.nan, np.max(times, axis=0) - times[0])


def hashes_of(reading: Reading, column: Made) -> Hashes:
    return reading.levels(as_arrow(column)).hashes()


def hashing(reading: Reading, slot: str) -> RowStage:
    """Return the stage that hashes a key's column, once for all its histories."""
    return RowStage([slot], [_slot("hashes", slot, reading)], partial(hashes_of, reading))


def combined(found: Hashes, *others: Hashes) -> Hashes:
    """Hash a key of several columns. It is missing if any of them is."""
    for own in others:
        found = np.where((found == NO_KEY) | (own == NO_KEY), NO_KEY, mixed(found) ^ own)
    return found


def _everyone(time: Made) -> Hashes:
    return np.full(len(time), EVERYONE)


def _numbers(reading: Reading, column: Made) -> Floats:
    return reading.numbers(as_arrow(column))


def _as_subject(hashes: Hashes) -> Floats:
    return np.where(hashes == NO_KEY, np.nan, hashes >> np.uint64(11))


def _mean(total: Made, weight: Made) -> Floats:
    weight = as_floats(weight)
    return np.where(weight > 0, as_floats(total) / weight, np.nan)


def _rate(total: Made, weight: Made, prior: Floats) -> Floats:
    """In the log's first hour there is no prior, so the rate is the plain one."""
    smoothed = (as_floats(total) + _SMOOTHING * prior) / (as_floats(weight) + _SMOOTHING)
    is_early = np.isnan(prior)
    return np.where(is_early, _mean(total, weight), smoothed) if is_early.any() else smoothed
