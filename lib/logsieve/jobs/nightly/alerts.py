"""Raises an alert where a day's gauge differs from the days before it.

Each is compared with its own earlier values, because no fixed threshold would do: a healthy column
of ad ids has a PSI above 1 every night.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date, timedelta
from math import log, sqrt
from statistics import median
from typing import Any

from logsieve.errors import counted, listing, percent
from logsieve.jobs.nightly.earlier_days import days_of_column
from logsieve.jobs.nightly.usual import Series, Usual, usual_levels
from logsieve.measures.model_metrics import HIGHER, LOWER, METRICS
from logsieve.state.day import LEAST_DAYS, Day, Gauge

# To alert, a gauge must lie this many standard deviations from its median.
_DEVIATIONS = 4.5
# One that has become useless, such as an AUC of 0.5, need lie only this many.
_DEVIATIONS_IF_USELESS = 1.75
# It is useless if it keeps under this share of its usual distance from that value.
_LEFT_IF_USELESS = 0.2
# A gauge that usually lies fewer standard deviations from that value has nothing to lose.
_LEAST_WORTH = 1.5
# A gain has lucky days, whereas a leak is far out. So a rise in it must lie this many out.
_DEVIATIONS_OF_A_LEAK = 9.0
# A few days say little about a gauge's variance, so the prior variance weighs as this many days.
_PRIOR_DAYS = 3
# The variance that n days show may be far too low, so it is raised by this ÷ n. That is done for
# the gauges that have most chances to alert: the many of features, and those with the lower bar.
_DOUBT = 3
# A segment moves more from day to day than the whole does. Its least changes are this much larger.
_RESTLESSNESS = {"volume": 2.5, "label_rate": 2.0, "model_metric": 2.0}
_USUAL_RESTLESSNESS = 1.5
_WEEKDAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")

# What tells a gauge from the others of its day.
Key = tuple[str | None, ...]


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
    # What else alerted that this change would explain, each in a sentence.
    symptoms: Sequence[str] = ()

    @property
    def change(self) -> str:
        """What its gauge did, as in "AUC of p fell to 0.52"."""
        assert self.measure
        rule, owner = RULES[self.measure], self.feature or self.model
        value, usual = self.value or 0.0, self.expected or 0.0
        subject = f"{rule.noun} of {owner}" if owner else rule.noun
        return f"{subject} {'rose' if value > usual else 'fell'} to {rule.spell(value)}"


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
    # The value at which a model or a feature says nothing about the label.
    useless: float | None = None
    # If set, a positive gauge cannot stray far downward, so a fall is judged by its logarithm.
    is_ratio: bool = False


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
    "unlabelled_share": Rule(
        "missing_labels", "share of rows without a label", None, lambda _: 0.1, spell=percent
    ),
    "label_mean": _relative("label_rate", "label's mean", 0.15, is_ratio=True),
    "mean_score": _relative("model_metric", "mean score", 0.15, is_ratio=True),
    "coverage": _relative("coverage", "coverage", 0.1, spell=percent),
    "gain": Rule(
        "gain",
        "gain from the earlier day's rates",
        lambda usual: max(usual, 0) / 2 + 0.001,
        lambda usual: max(usual, 0) + 0.02,
        spell=percent,
        useless=0.0,
    ),
    "psi": Rule("psi", "PSI", None, lambda root: 0.3 + root / 2, sqrt, "{:.3f}".format, heals=True),
    "magnitude": Rule("scale", "typical size", lambda _: log(3), lambda _: log(3), log),
    "unseen_share": Rule(
        "unseen_levels", "share of unseen levels", None, lambda _: 0.1, spell=percent, heals=True
    ),
} | {
    name: _relative(
        "model_metric", info.title, info.alert, info.better, useless=0.5 if "auc" in name else None
    )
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


def alerts_of(gauges: Sequence[Gauge], day: date, earlier: Mapping[Key, Series]) -> list[Alert]:
    """Compare each of a day's gauges with its earlier values."""
    # Over this many segments, the higher bar is passed by chance as often as the usual one once.
    segments = len({gauge.segment for gauge in gauges} - {None})
    bar_of_segments = sqrt(_DEVIATIONS**2 + 2 * log(max(segments, 1)))
    alerts = []
    for gauge in gauges:
        bar = _DEVIATIONS if gauge.segment is None else bar_of_segments
        if (series := earlier.get(gauge.series)) and (alert := _alert(gauge, day, series, bar)):
            alerts.append(alert)
    return [a for a in alerts if not _follows_the_label(a, gauges, earlier)]


def _follows_the_label(
    alert: Alert, gauges: Sequence[Gauge], earlier: Mapping[Key, Series]
) -> bool:
    """Tell whether a mean score moved with the label's mean, as a healthy model's does."""
    key = ("calibration", None, alert.model, None, alert.segment)
    if alert.measure != "mean_score" or key not in earlier:
        return False
    usual = median(past.value for _, past in earlier[key])
    least = METRICS["calibration"].alert * usual
    return any(gauge.series == key and abs(gauge.value - usual) < least for gauge in gauges)


def _alert(gauge: Gauge, day: date, series: Series, bar: float) -> Alert | None:
    rule, noise = _rule_and_noise(gauge, series)
    # A gauge that compares two days has no value on the first day.
    least = LEAST_DAYS - 1 if rule.alert in ("gain", "psi", "unseen_levels") else LEAST_DAYS
    if len(series) < least:
        return None
    middle = rule.scale(median(past.value for _, past in series))
    slack = max(noise, min(way(middle) for way in (rule.fall, rule.rise) if way) / _DEVIATIONS)
    levels, last_week = usual_levels(series, day, rule.scale, slack, rule.heals)
    # A return to the level of an earlier era is no news. Nor is last week's, unless it was a loss.
    known = levels if rule.alert in ("coverage", "missing_labels") else levels + last_week
    if not (levels and all(_departs(gauge, usual, rule, noise, bar) for usual in known)):
        return None
    values = [past.value for past in levels[-1].like]
    subject = gauge.feature, gauge.model, gauge.measure
    alert = Alert(rule.alert, "", *subject, gauge.value, median(values), gauge.segment)
    low, high = rule.spell(min(values)), rule.spell(max(values))
    kind = _WEEKDAYS[day.weekday()] if levels[-1].is_weekly else "day"
    span = low if low == high else f"{low} to {high}"
    why = f"The {alert.change}. On {counted(len(values), f'earlier {kind}')} it was {span}."
    return replace(alert, why=why)


def _rule_and_noise(gauge: Gauge, series: Series) -> tuple[Rule, float]:
    """Return the rule for this value, and the sampling error on that rule's scale."""
    rule, values = RULES[gauge.measure], [past.value for _, past in series]
    middle = median(values)
    noise = max(gauge.error, median(past.error for _, past in series))
    if not (rule.is_ratio and rule.fall and min(values) > 0 and 0 <= gauge.value < middle):
        return rule, noise
    least = -log(1 - rule.fall(1))

    def scale(value: float) -> float:
        return log(max(value, middle / 1_000))

    return replace(rule, fall=lambda _: least, rise=lambda _: least, scale=scale), noise / middle


def _departs(gauge: Gauge, usual: Usual, rule: Rule, noise: float, bar: float) -> bool:
    change = rule.scale(gauge.value) - usual.centre
    if not (least := rule.rise if change > 0 else rule.fall):
        return False
    smallest = least(usual.centre)
    if gauge.segment is not None:
        smallest *= _RESTLESSNESS.get(rule.alert, _USUAL_RESTLESSNESS)
    prior = noise**2 + (smallest / _DEVIATIONS) ** 2
    spread = sqrt((_PRIOR_DAYS * prior + usual.scatter) / (_PRIOR_DAYS + usual.days - 1))
    if gauge.feature or rule.useless is not None:
        spread = max(
            spread, sqrt(usual.scatter / max(usual.days - 1, 1) * (1 + _DOUBT / usual.days))
        )
    if rule.useless is not None:
        worth, left = usual.centre - rule.useless, gauge.value - rule.useless
        if change > 0:
            change = max(min(change, left), 0)
            spread *= _DEVIATIONS_OF_A_LEAK / _DEVIATIONS
        elif worth < _LEAST_WORTH * spread:
            return False
        elif left < _LEFT_IF_USELESS * worth:
            spread *= _DEVIATIONS_IF_USELESS / _DEVIATIONS
    return abs(change) > max(smallest, bar * max(spread, noise) * sqrt(1 + 1 / usual.days))
