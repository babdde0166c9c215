"""Holds each figure of a day against its own history.

No fixed threshold would do: a healthy column of ad ids has a PSI above 1 every night.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import log, sqrt
from statistics import fmean, median
from typing import Any

from logsieve.errors import percent
from logsieve.state.day import LEAST_DAYS, Day, Gauge

HISTORY_DAYS = 28
# After so many alerts in a row, a change has come to stay.
PATIENCE = 3
# A figure must lie this many deviations from its median.
_DEVIATIONS = 4.5
# A few days say little of the spread, so what is known beforehand counts as this many.
_PRIOR_DAYS = 3


@dataclass(frozen=True)
class Alert:
    alert: str
    why: str
    feature: str | None = None
    model: str | None = None
    measure: str | None = None
    value: float | None = None
    expected: float | None = None


@dataclass(frozen=True)
class Rule:
    alert: str
    noun: str
    # The least fall and rise that matter, on the scale, given the usual value. None if none does.
    fall: Callable[[float], float] | None
    rise: Callable[[float], float] | None
    scale: Callable[[float], float] = float
    spell: Callable[[float], str] = "{:.4g}".format
    # A figure that compares with an earlier day is usual again by itself once a change stays.
    heals: bool = False


def _by_share(alert: str, noun: str, fall: float, rise: float, **more: Any) -> Rule:
    """A change matters from these shares of the usual value on; from 0, never."""

    def share_of(part: float) -> Callable[[float], float] | None:
        return (lambda usual: part * abs(usual)) if part else None

    return Rule(alert, noun, share_of(fall), share_of(rise), **more)


def _score(noun: str, fall: float = 0, rise: float = 0) -> Rule:
    return _by_share("model_metric", noun, fall, rise)


RULES = {
    "rows": Rule("volume", "volume", lambda _: 0.4, lambda _: 0.4, log, "{:,.0f} rows".format),
    "label_mean": _by_share("label_rate", "label's mean", 0.15, 0.15),
    "coverage": _by_share("coverage", "coverage", 0.1, 0.1, spell=percent),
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
    "auc": _score("AUC", fall=0.02),
    "auc_macro": _score("macro AUC", fall=0.02),
    "group_auc": _score("group AUC", fall=0.02),
    "ndcg": _score("NDCG", fall=0.03),
    "map": _score("MAP", fall=0.05),
    "accuracy": _score("accuracy", fall=0.05),
    "calibration": _score("calibration", 0.15, 0.15),
    "normalised_entropy": _score("normalised entropy", rise=0.02),
    "log_loss": _score("log loss", rise=0.15),
    "rmse": _score("RMSE", rise=0.15),
    "mae": _score("MAE", rise=0.15),
}


def alerts_of(gauges: Sequence[Gauge], earlier: Sequence[Day]) -> dict[Gauge, Alert]:
    """`earlier` holds the stored days before theirs, oldest first."""
    if len(earlier) < LEAST_DAYS:
        return {}
    series: dict[tuple[str | None, ...], list[Gauge]] = {}
    for gauge in (gauge for day in earlier for gauge in day.gauges):
        series.setdefault(gauge.series, []).append(gauge)
    found = {gauge: _alert(gauge, series.get(gauge.series, [])) for gauge in gauges}
    return {gauge: alert for gauge, alert in found.items() if alert}


def _alert(gauge: Gauge, history: Sequence[Gauge]) -> Alert | None:
    """A return to how things were before a lasting change is no news."""
    rule = RULES[gauge.measure]
    alerts = [_against(gauge, era, rule) for era in _eras(history, rule)]
    return alerts[-1] if alerts and all(alerts) else None


def _against(gauge: Gauge, history: Sequence[Gauge], rule: Rule) -> Alert | None:
    usual = [past.value for past in history]
    if gauge.measure == "gain":
        usual = [max(value, 0) for value in usual]
    scaled = [rule.scale(value) for value in usual]
    centre, days = median(scaled), len(scaled)
    change = rule.scale(gauge.value) - centre
    if not (least := rule.rise if change > 0 else rule.fall):
        return None
    noise = max(gauge.error, median(past.error for past in history))
    prior = noise**2 + (least(centre) / _DEVIATIONS) ** 2
    scatter = sum((value - fmean(scaled)) ** 2 for value in scaled)
    variance = max((_PRIOR_DAYS * prior + scatter) / (_PRIOR_DAYS + days - 1), noise**2)
    if abs(change) <= max(least(centre), _DEVIATIONS * sqrt(variance * (1 + 1 / days))):
        return None
    low, high, expected = rule.spell(min(usual)), rule.spell(max(usual)), median(usual)
    owner = gauge.feature or gauge.model
    why = (
        f"The {rule.noun}{f' of {owner}' if owner else ''} {'rose' if change > 0 else 'fell'} to "
        f"{rule.spell(gauge.value)}. On {days} earlier days it was "
        f"{low if low == high else f'{low} to {high}'}."
    )
    return Alert(rule.alert, why, gauge.feature, gauge.model, gauge.measure, gauge.value, expected)


def _eras(history: Sequence[Gauge], rule: Rule) -> list[list[Gauge]]:
    """The usual figures from one lasting change to the next. A lone alert's is not among them."""
    eras, streak = [list[Gauge]()], list[Gauge]()
    for past in history:
        streak = [*streak, past] if past.alerted else []
        if not streak:
            eras[-1].append(past)
        elif len(streak) == PATIENCE and not rule.heals:
            eras.append(streak)
            streak = []
    # What compares two days has one figure fewer than there are days.
    least = LEAST_DAYS - (rule.alert in ("gain", "psi", "unseen_levels"))
    return [era for era in eras if len(era) >= least]
