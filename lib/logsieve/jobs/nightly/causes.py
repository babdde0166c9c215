"""Turns the alerts of one cause into one alert, which says where it is and lists its symptoms."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import median

from logsieve.errors import counted, listing
from logsieve.jobs.nightly.alerts import RULES, Alert, Key
from logsieve.jobs.nightly.usual import Series
from logsieve.measures.model_metrics import HEADLINES
from logsieve.state.day import Day, Gauge

# A change lies in one segment if it is this many times as large there as over all rows.
_CONFINED = 1.5
# An alert can be a symptom only of one that comes before it. A column that changed comes first.
_ORDER = (
    "volume",
    "missing_labels",
    "label_rate",
    "coverage",
    "unseen_levels",
    "psi",
    "scale",
    "gain",
    "model_metric",
)
# These move with the label's rate. Those of ranking do not.
_FOLLOW_THE_LABEL = (
    "gain",
    "calibration",
    "log_loss",
    "normalised_entropy",
    "rmse",
    "mae",
    "accuracy",
)
_SHARES = ("coverage", "unseen_share", "unlabelled_share")
# Two changes in a share of the rows that differ by less may be one change.
_SAME_SHARE = 0.03
_MOST_SYMPTOMS = 3


@dataclass(frozen=True)
class Causes:
    day: Day
    gauges: Sequence[Gauge]
    earlier: Mapping[Key, Series]
    segment_by: str | None
    # Returns the `diagnose` command for a model.
    command: Callable[[str], str | None]

    def folded(self, alerts: Sequence[Alert]) -> list[Alert]:
        """Keep a change either as one of all rows, or as one of the segments that hold it."""
        of_all = [alert for alert in alerts if alert.segment is None]
        local = [alert for alert in alerts if alert.segment is not None]
        for owner in dict.fromkeys(map(_owner, of_all)):
            overall = [alert for alert in of_all if _owner(alert) == owner]
            places = {alert.segment for alert in local if _owner(alert) == owner}
            if places and all(self._lies_in(alert, places) for alert in overall):
                of_all = [alert for alert in of_all if alert not in overall]
            else:
                local = [alert for alert in local if _owner(alert) != owner]
        found = [self._with_advice(*group) for group in self._grouped(of_all)]
        for segment in dict.fromkeys(alert.segment for alert in local):
            groups = self._grouped([alert for alert in local if alert.segment == segment])
            found += [self._in_segment(*group) for group in groups]
        return found

    def _grouped(self, alerts: Sequence[Alert]) -> list[list[Alert]]:
        """Return each cause, followed by the alerts that it would explain."""
        groups = [[alert] for alert in alerts if not alert.measure]
        for alert in sorted((alert for alert in alerts if alert.measure), key=self._place):
            for group in groups:
                if self._explains(group[0], alert) or (
                    _owner(alert) in map(_owner, group) and alert.feature
                ):
                    group.append(alert)
                    break
            else:
                groups.append([alert])
        return groups

    def _place(self, alert: Alert) -> tuple[bool, int, bool]:
        """A cross comes after its columns, and a model after all features, with its AUC first."""
        is_later = bool(alert.model or self._parents(alert))
        return is_later, _ORDER.index(alert.alert), alert.measure not in ("auc", "mean_score")

    def _explains(self, cause: Alert, alert: Alert) -> bool:
        if _owner(cause) == _owner(alert) or cause.feature in self._parents(alert):
            return True
        if cause.feature:
            is_same_join = cause.alert == alert.alert == "coverage" and bool(alert.feature)
            if is_same_join:
                return abs(_moved(cause) - _moved(alert)) < _SAME_SHARE
            return alert.alert == "model_metric" and cause.alert != "column_added"
        if cause.alert not in ("volume", "missing_labels", "label_rate"):
            return False
        if alert.measure in _FOLLOW_THE_LABEL:
            return True
        if cause.alert == "label_rate":  # Clicks that are lost also blur the ranking.
            return alert.alert == "model_metric" and alert.measure != "mean_score"
        if alert.measure in _SHARES:
            return abs(_moved(alert)) < abs(_moved(cause)) + _SAME_SHARE
        if cause.alert == "volume":
            return alert.measure in ("label_mean", "psi", "mean_score")
        return alert.measure in ("label_mean", "mean_score")

    def _parents(self, alert: Alert) -> list[str]:
        column = self.day.columns.get(alert.feature or "")
        return column.parents if column else []

    def _in_segment(self, cause: Alert, *symptoms: Alert) -> Alert:
        alert = _with_symptoms(cause, symptoms)
        why = f"Where {self.segment_by} is {listing([cause.segment])}: {alert.why}"
        cost = self._worst(cause.segment, {a.model for a in (cause, *symptoms) if a.model})
        if cost and cost.series != self._gauge(cause).series:
            why += f" {self._figures(cost)}"
        return replace(alert, why=why)

    def _with_advice(self, cause: Alert, *symptoms: Alert) -> Alert:
        """Say where to look, if a model got worse."""
        alert = _with_symptoms(cause, symptoms)
        hit = next((one for one in (cause, *symptoms) if one.alert == "model_metric"), None)
        if not (hit and hit.model):
            return alert
        parts = [g for g in self._parts(hit) if g.measure in HEADLINES and self._fall(g) > 0]
        if parts and self._lies_in(hit, {(worst := max(parts, key=self._fall)).segment}):
            where = f"{self.segment_by} is {listing([worst.segment])}"
            return replace(
                alert, why=f"{alert.why} It is worst where {where}: {self._figures(worst)}"
            )
        if command := self.command(hit.model):
            return replace(
                alert, why=f"{alert.why} To find for whom {hit.model} got worse, run: {command}"
            )
        return alert

    def _lies_in(self, alert: Alert, segments: set[str | None]) -> bool:
        parts = [gauge for gauge in self._parts(alert) if gauge.segment in segments]
        return any(self._change(gauge) >= _CONFINED * self._size(alert) for gauge in parts)

    def _parts(self, alert: Alert) -> list[Gauge]:
        key = (alert.measure, alert.feature, alert.model)
        return [g for g in self.gauges if g.series[:3] == key and g.segment is not None]

    def _gauge(self, alert: Alert) -> Gauge:
        key = (alert.measure, alert.feature, alert.model, alert.segment)
        return next(g for g in self.gauges if (*g.series[:3], g.segment) == key)

    def _worst(self, segment: str | None, models: set[str | None]) -> Gauge | None:
        """Return the first headline metric of the model that lost most in a segment."""
        own = [g for g in self.gauges if g.segment == segment and g.measure in HEADLINES]
        own = [g for g in own if self._usual(g) is not None and (g.model in models or not models)]
        first = next((name for name in HEADLINES if any(g.measure == name for g in own)), None)
        return max((g for g in own if g.measure == first), key=self._fall, default=None)

    def _figures(self, gauge: Gauge) -> str:
        noun, usual = RULES[gauge.measure].noun, self._usual(gauge)
        return f"The {noun} of {gauge.model} there is {gauge.value:.3g}, and usually {usual:.3g}."

    def _usual(self, gauge: Gauge) -> float | None:
        past = [one.value for _, one in self.earlier.get(gauge.series, []) if not one.alerted]
        return median(past) if past else None

    def _size(self, alert: Alert) -> float:
        return self._change(self._gauge(alert)) if alert.measure else float("inf")

    def _change(self, gauge: Gauge) -> float:
        usual, scale = self._usual(gauge), RULES[gauge.measure].scale
        return 0.0 if usual is None else abs(scale(gauge.value) - scale(usual))

    def _fall(self, gauge: Gauge) -> float:
        """Return how much worse than usual a model's metric is."""
        usual, better = self._usual(gauge), HEADLINES[gauge.measure].better
        return 0.0 if usual is None else (usual - gauge.value) * better or self._change(gauge)


def _with_symptoms(cause: Alert, symptoms: Sequence[Alert]) -> Alert:
    model = next((one.model for one in (cause, *symptoms) if one.model), None)
    why = cause.why
    if symptoms:
        changes = [f"the {one.change}" for one in symptoms[:_MOST_SYMPTOMS]]
        if more := len(symptoms) - len(changes):
            changes.append(f"{counted(more, 'more figure')} changed")
        why += f" With it, {'; '.join(changes)}."
    return replace(cause, why=why, model=model, symptoms=[one.why for one in symptoms])


def _moved(alert: Alert) -> float:
    """Return the share of the rows that came or went, or whose value did."""
    value, usual = alert.value or 0.0, alert.expected or 0.0
    return (value - usual) / (max(value, usual) if alert.alert == "volume" else 1)


def _owner(alert: Alert) -> tuple[str | None, ...]:
    return alert.feature, alert.model, None if alert.feature or alert.model else alert.alert
