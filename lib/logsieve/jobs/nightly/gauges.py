"""The figures of a day that need no other day."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from math import sqrt

from logsieve.jobs.nightly.alerts import RULES
from logsieve.measures.jackknife import Metric, standard_error
from logsieve.measures.target import Target
from logsieve.measures.value import Undefined
from logsieve.state.day import Day, Gauge


def day_gauges(day: Day, target: Target, metrics: Mapping[str, Sequence[Metric]]) -> list[Gauge]:
    """`metrics` is by model, of that day alone."""
    tally = day.head.tally
    rows = tally.rows_used

    def coverage(share: float, **owner: str) -> Gauge:
        error = sqrt(share * (1 - share) / rows)
        return Gauge("coverage", share, error, owner.get("feature"), owner.get("model"))

    gauges = [Gauge("rows", float(rows), 1 / sqrt(rows))]
    if target.task == "continuous":
        variance = target.totals["yy"].sum() / target.weight
        gauges.append(Gauge("label_mean", target.mean, sqrt(variance / rows)))
    elif target.task == "binary":
        # By the events of each class, which holds under negative sampling too.
        spread = sqrt(sum(1 / events for events in target.events if events))
        gauges.append(Gauge("label_mean", target.mean, target.mean * (1 - target.mean) * spread))
    for name, column in day.columns.items():
        if column.coverage is not None:
            gauges.append(coverage(column.coverage, feature=name))
    for name in day.models:
        assert day.scored
        unscored = day.scored.tally.noted.get(f"no_score:{name}", 0)
        gauges.append(coverage(1 - unscored / tally.rows_read, model=name))
        gauges += _model_gauges(name, metrics.get(name, ()))
    return gauges


def _model_gauges(model: str, metrics: Sequence[Metric]) -> list[Gauge]:
    """Of a metric with several depths or thresholds, the first."""
    found: dict[str, Gauge] = {}
    for metric in metrics:
        if metric.name in RULES and metric.keys.get("class") is None:
            error = standard_error(metric.left_out)
            if not isinstance(metric.value, Undefined):
                known = 0.0 if isinstance(error, Undefined) else error
                found.setdefault(metric.name, Gauge(metric.name, metric.value, known, model=model))
    found.pop("rows", None)
    # At a threshold of 0.5, a click model's accuracy only mirrors the label's rate.
    if "auc" in found:
        found.pop("accuracy", None)
    return list(found.values())
