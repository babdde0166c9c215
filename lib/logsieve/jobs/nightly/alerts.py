"""Raises an alert where a day's gauge differs from the days before it.

Each is compared with its own earlier values, because no fixed threshold would do: a healthy column
of ad ids has a PSI above 1 every night.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from math import log, sqrt
from statistics import fmean, median
from typing import Any

from logsieve.errors import listing, percent
from logsieve.jobs.nightly.earlier_days import days_of_column
from logsieve.measures.model_metrics import HIGHER, LOWER, METRICS
from logsieve.state.day import LEAST_DAYS, Day, Gauge

# After this many alerts in a row, the new value counts as usual.
PATIENCE = 3
# To alert, a gauge must lie this many standard deviations from its median.
_DEVIATIONS = 4.5
# A few days say little about a gauge's variance, so the prior variance weighs as this many days.
_PRIOR_DAYS = 3
# A segment moves more from day to day than the whole does. Its least changes are this much larger.
_RESTLESSNESS = {"volume": 2.5, "label_rate": 2.0, "model_metric": 2.0}
_USUAL_RESTLESSNESS = 1.5


@dataclass(frozen=True)
class Alert:
    alert: str
    why: str
    feature: str | None = None
    model: str | None = None
    measure: str | None = None
    value: float | None = None
    expected: float | None = None
    segment: str | None = None


@dataclass(frozen=True)
class Rule:
    """When a gauge alerts. Its values are compared after `scale`, and printed by `spell`."""

    alert: str
    noun: str
    # Given the usual value, the least fall and rise that matter. None means that none does.
    fall: Callable[[float], float] | None
    rise: Callable[[float], float] | None
    scale: Callable[[float], float] = float
    spell: Callable[[float], str] = "{:.4g}".format
    # A gauge of the change since an earlier day returns to normal by itself if the change lasts.
    heals: bool = False


def _relative(alert: str, noun: str, share: float, better: int = 0, **more: Any) -> Rule:
    """Alert on a change by this share of the usual value, unless it is for the better."""

    def least(usual: float) -> float:
        return share * abs(usual)

    fall, rise = (None if better == way else least for way in (LOWER, HIGHER))
    return Rule(alert, noun, fall, rise, **more)


def _log_rows(rows: float) -> float:
    return log(max(rows, 0.5))


RULES = {
    "rows": Rule(
        "volume", "volume", lambda _: 0.4, lambda _: 0.4, _log_rows, "{:,.0f} rows".format
    ),
    "label_mean": _relative("label_rate", "label's mean", 0.15),
    "coverage": _relative("coverage", "coverage", 0.1, spell=percent),
    "gain": Rule(
        "gain",
        "gain from the earlier day's rates",
        lambda usual: usual / 2 + 0.001,
        lambda usual: usual + 0.02,
        spell=percent,
    ),
    "psi": Rule("psi", "PSI", None, lambda root: 0.3 + root / 2, sqrt, "{:.3f}".format, heals=True),
    "unseen_share": Rule(
        "unseen_levels", "share of unseen levels", None, lambda _: 0.1, spell=percent, heals=True
    ),
} | {
    name: _relative("model_metric", info.title, info.alert, info.better)
    for name, info in METRICS.items()
    if info.alert
}


def change_alerts(day: Day, earlier: Sequence[Day]) -> list[Alert]:
    """Alert on a gap since the last stored day, and on columns and models that changed since."""
    if not earlier:
        return []
    before, alerts = earlier[-1], []
    first = date.fromisoformat(before.date) + timedelta(1)
    last = date.fromisoformat(day.date) - timedelta(1)
    if first <= last:
        gap = str(first) if first == last else f"{first}..{last}"
        why = f"Nothing is stored of {gap}. Once its log is there, run --date {gap}."
        alerts.append(Alert("missing_day", why, value=(last - first).days + 1, expected=0))
    for name in day.columns | before.columns:
        then, now = before.columns.get(name), day.columns.get(name)
        if not now:
            why = f"The column {name} is gone; {before.date} had it."
            alerts.append(Alert("column_dropped", why, name))
        elif before.date not in [one.date for one in days_of_column(name, [*earlier, day])]:
            if then and then.coverage != 0 and now.coverage != 0:
                why = f"The column {name} went from {then.found_type} to {now.found_type}."
                alerts.append(Alert("column_retyped", why, name))
            elif now.coverage != 0 or not then:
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


def label_alert(before: Day, day: Day) -> Alert:
    name = day.settings["label"]
    then, now = (listing(one.head.labels.names, 4) for one in (before, day))
    why = f"The values of the label {name} went from {then} to {now}."
    return Alert("column_retyped", why, name)


def alerts_of(gauges: Sequence[Gauge], earlier: Sequence[Day]) -> list[Alert]:
    """Compare each gauge with its values on the `earlier` days, which are oldest first."""
    if len(earlier) < LEAST_DAYS:
        return []
    series, alerts = series_of(earlier), []
    # Over this many segments, the higher bar is passed by chance as often as the usual one once.
    segments = len({gauge.segment for gauge in gauges} - {None})
    bar_of_segments = sqrt(_DEVIATIONS**2 + 2 * log(max(segments, 1)))
    for gauge in gauges:
        rule, bar = RULES[gauge.measure], _DEVIATIONS if gauge.segment is None else bar_of_segments
        eras = _eras(series.get(gauge.series, []), rule)
        found = [_against(gauge, era, rule, bar) for era in eras]
        # A return to the value of an earlier era is no news.
        if found and found[-1] and all(found):
            alerts.append(found[-1])
    return alerts


def series_of(days: Sequence[Day]) -> dict[tuple[str | None, ...], list[Gauge]]:
    series: dict[tuple[str | None, ...], list[Gauge]] = {}
    for gauge in (gauge for day in days for gauge in day.gauges):
        series.setdefault(gauge.series, []).append(gauge)
    return series


def _against(gauge: Gauge, values: Sequence[Gauge], rule: Rule, bar: float) -> Alert | None:
    usual = [past.value for past in values]
    if gauge.measure == "gain":
        usual = [max(value, 0) for value in usual]
    scaled = [rule.scale(value) for value in usual]
    centre, days = median(scaled), len(scaled)
    change = rule.scale(gauge.value) - centre
    if not (least := rule.rise if change > 0 else rule.fall):
        return None
    noise = max(gauge.error, median(past.error for past in values))
    smallest = least(centre)
    if gauge.segment is not None:
        smallest *= _RESTLESSNESS.get(rule.alert, _USUAL_RESTLESSNESS)
    prior = noise**2 + (smallest / _DEVIATIONS) ** 2
    scatter = sum((value - fmean(scaled)) ** 2 for value in scaled)
    variance = max((_PRIOR_DAYS * prior + scatter) / (_PRIOR_DAYS + days - 1), noise**2)
    if abs(change) <= max(smallest, bar * sqrt(variance * (1 + 1 / days))):
        return None
    low, high, expected = rule.spell(min(usual)), rule.spell(max(usual)), median(usual)
    owner = gauge.feature or gauge.model
    why = (
        f"The {rule.noun}{f' of {owner}' if owner else ''} {'rose' if change > 0 else 'fell'} to "
        f"{rule.spell(gauge.value)}. On {days} earlier days it was "
        f"{low if low == high else f'{low} to {high}'}."
    )
    subject = gauge.feature, gauge.model, gauge.measure
    return Alert(rule.alert, why, *subject, gauge.value, expected, gauge.segment)


def _eras(values: Sequence[Gauge], rule: Rule) -> list[list[Gauge]]:
    """Split a series at each lasting change, and leave out the values of lone alerts."""
    eras, streak = [list[Gauge]()], list[Gauge]()
    for past in values:
        streak = [*streak, past] if past.alerted else []
        if not streak:
            eras[-1].append(past)
        elif len(streak) == PATIENCE and not rule.heals:
            eras.append(streak)
            streak = []
    # A gauge that compares two days has no value on the first day.
    least = LEAST_DAYS - 1 if rule.alert in ("gain", "psi", "unseen_levels") else LEAST_DAYS
    return [era for era in eras if len(era) >= least]
