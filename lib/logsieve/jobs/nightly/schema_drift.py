"""Which days each feature is judged on, where columns come, go and change their type."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from logsieve.columns.spec import Column
from logsieve.jobs.nightly.alerts import PATIENCE, Alert
from logsieve.state.day import Day, DayColumn
from logsieve.state.features import Feature

# A column that would fill this many of a day's rows does not leave them all empty by chance.
_SURELY_FILLED = 20


@dataclass(frozen=True)
class Span:
    """A feature over its own days of a window."""

    feature: Feature
    dates: tuple[str, ...]
    is_cut: bool
    # The earlier date that the newest day is held against.
    reference: str | None


def spans_of(window: Sequence[Day], earlier: Sequence[Day]) -> list[Span]:
    """`window` ends with the newest day. `earlier` are the days before that one."""
    names = dict.fromkeys(name for day in reversed(window) for name in day.columns)
    # A day of odd volume or labels would make a poor measure for the next.
    alerted = {d.date: {g.feature for g in d.gauges if g.alerted and not g.model} for d in earlier}
    spans = []
    for name in names:
        days, known = _own_days(name, window), []
        if (own := _own_days(name, [*earlier, window[-1]]))[-1] is window[-1]:
            known = own[:-1][-PATIENCE:]
        healthy = [day for day in known if not alerted[day.date] & {name, None}]
        reference = (healthy or known)[-1:]
        feature = _feature(name, [day.columns[name] for day in reference + days])
        is_cut = any(day.columns[name].is_cut for day in days)
        dates = tuple(day.date for day in days)
        spans.append(Span(feature, dates, is_cut, reference[0].date if reference else None))
    return spans


def column_alerts(day: Day, earlier: Sequence[Day]) -> list[Alert]:
    """Against the stored day before it."""
    if not earlier:
        return []
    before, alerts = earlier[-1], []
    for name in day.columns | before.columns:
        own = [one.date for one in _own_days(name, [*earlier, day])]
        if name not in day.columns:
            why = f"The column {name} is gone; {before.date} had it."
            alerts.append(Alert("column_dropped", why, name))
        elif name not in before.columns or before.date not in own:
            then, now = before.columns.get(name), day.columns[name]
            if then and _is_filled(then) and _is_filled(now):
                why = f"The column {name} went from {then.held} to {now.held}."
                alerts.append(Alert("column_retyped", why, name))
            elif _is_filled(now) or not then:
                why = f"The column {name} is new; {before.date} lacked it."
                alerts.append(Alert("column_added", why, name))
    changes = [("model_added", "is new", day, before), ("model_dropped", "is gone", before, day)]
    for alert, what, one, other in changes:
        alerts += [
            Alert(alert, f"The model {name} {what}, so the models' window starts anew.", model=name)
            for name in one.models
            if one.models[name] != other.models.get(name)
        ]
    return alerts


def _own_days(name: str, days: Sequence[Day]) -> list[Day]:
    """Those on which the column is of the type that it last had values of.

    A table shows a new column as null on its older days, so empty days before the first value
    are not its own either, unless it is so rare that they are to be expected.
    """
    present = [day for day in days if name in day.columns]
    filled = [day for day in present if _is_filled(day.columns[name])]
    held = (filled or present)[-1].columns[name].held
    own = [day for day in present if day.columns[name].held == held]
    coverage = filled[0].columns[name].coverage if filled else None
    return [
        day
        for day in own
        if not coverage
        or day.date >= filled[0].date
        or coverage * day.head.tally.rows_used < _SURELY_FILLED
    ]


def _is_filled(column: DayColumn) -> bool:
    return column.coverage != 0


def _feature(name: str, columns: Sequence[DayColumn]) -> Feature:
    """With the states that all its days kept. A text file's first lines decide which those are."""
    last: Any = columns[-1]
    kind = last.type
    as_number, as_category = (
        all(getattr(c, a) for c in columns) for a in ("as_number", "as_category")
    )
    if last.from_text and len({column.type for column in columns}) > 1:
        kind = "float" if as_number else "text"
    return Feature(
        Column(name, "", kind, last.from_text, shape=last.shape),
        as_number,
        as_category,
        last.cap,
        parents=tuple(Column(parent, "", "text") for parent in last.parents),
    )
