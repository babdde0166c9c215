"""What a gauge usually is on a day of the week, and how far it strays, from the earlier days."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import date
from itertools import takewhile
from statistics import median

from logsieve.state.day import Gauge

# After this many alerts in a row, the new value counts as usual.
PATIENCE = 3
# The median absolute deviation of a normal variable, in standard deviations.
_MAD = 0.6745
# In standard deviations: how far off a weekday must lie to get a level of its own.
_OWN_LEVEL = 2.0
# A day counts as lying at most so many standard deviations out, so that one odd day hides nothing.
_FARTHEST = 4.0
# Until a weekday has come this often, its last value may be its rhythm or an accident.
_WEEKS_TO_KNOW = 3

# A gauge's value on each earlier day, oldest first.
Series = Sequence[tuple[date, Gauge]]


@dataclass(frozen=True)
class Usual:
    """One level at which a gauge may lie. `centre` and `scatter` are on the rule's scale."""

    centre: float
    # The gauges that the centre rests on, and whether they are only those of the same weekday.
    like: Sequence[Gauge]
    is_weekly: bool
    # The sum of the squared distances of so many days from their own centres.
    scatter: float
    days: int


def usual_levels(
    series: Series, day: date, scale: Callable[[float], float], slack: float, heals: bool
) -> tuple[list[Usual], list[Usual]]:
    """Return the level of each era, and that of a week ago if it may be the weekday's own.

    `slack` is the least standard deviation that the gauge is taken to have.
    """
    eras = _eras(series, heals)
    # A lone alert says nothing of the level. Those that begin a later era do.
    calm = [
        [(when, g) for at, (when, g) in enumerate(era) if not g.alerted or (n and at < PATIENCE)]
        for n, era in enumerate(eras)
    ]
    by_weekday: dict[int, list[tuple[float, Gauge]]] = {}
    for era, own in zip(eras, calm, strict=True):
        base = median(scale(gauge.value) for _, gauge in own) if own else None
        for when, gauge in era:
            if base is not None:
                by_weekday.setdefault(when.weekday(), []).append((scale(gauge.value) - base, gauge))
    if not by_weekday:
        return [], []
    spread = _spread([gap for own in by_weekday.values() for gap, _ in own], slack)
    offsets = {key: _offset([gap for gap, _ in own], spread) for key, own in by_weekday.items()}
    offset = offsets.get(day.weekday(), 0.0)
    same_weekday = [gauge for _, gauge in by_weekday.get(day.weekday(), [])]

    def plain(days: Series) -> list[float]:
        return [scale(gauge.value) - offsets[when.weekday()] for when, gauge in days]

    centres = [median(plain(own)) if own else 0.0 for own in calm]
    gaps = [
        v - c for era, own, c in zip(eras, calm, centres, strict=True) if own for v in plain(era)
    ]
    # A fault that is still going on must not widen the bar for its own next night.
    ongoing = len(list(takewhile(lambda own: own[1].alerted, reversed(eras[-1]))))
    if calm[-1] and ongoing < len(eras[-1]):
        del gaps[len(gaps) - ongoing :]
    reach = _FARTHEST * _spread(gaps, 0.7 * slack)
    scatter = sum(min(abs(gap), reach) ** 2 for gap in gaps)
    levels = []
    for own, centre in zip(calm, centres, strict=True):
        alike = same_weekday if offset else [g for when, g in own if not offsets[when.weekday()]]
        if own:
            like = alike or [gauge for _, gauge in own]
            levels.append(Usual(centre + offset, like, bool(offset), scatter, len(gaps)))
    if not 0 < len(same_weekday) < _WEEKS_TO_KNOW:
        return levels, []
    return levels, [
        Usual(scale(same_weekday[-1].value), same_weekday[-1:], True, scatter, len(gaps))
    ]


def _eras(series: Series, heals: bool) -> list[Series]:
    """Split a series where a change began that lasted. A gauge that `heals` has only one era."""
    starts, streak = [0], 0
    for at, (_, gauge) in enumerate(series, 1):
        streak = streak + 1 if gauge.alerted else 0
        if streak == PATIENCE and not heals:
            starts.append(at - PATIENCE)
            streak = 0
    return [series[start:end] for start, end in zip(starts, [*starts[1:], None], strict=True)]


def _spread(gaps: Sequence[float], slack: float) -> float:
    """Estimate a standard deviation that a few odd days do not raise."""
    return max(median(map(abs, gaps)) / _MAD, slack)


def _offset(gaps: Sequence[float], spread: float) -> float:
    """Return how far a weekday lies from the others, if most of its days agree on that."""
    offset = median(gaps)
    agreeing = sum(abs(gap - offset) <= abs(offset) / 2 for gap in gaps)
    is_rhythm = agreeing >= 2 and 2 * agreeing > len(gaps) and abs(offset) > _OWN_LEVEL * spread
    return offset if is_rhythm else 0.0
