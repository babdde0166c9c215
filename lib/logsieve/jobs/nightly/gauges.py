"""Measures a day: its volume, label, coverage and models, over all rows and in each segment.

A *gauge* is one number that is tracked from day to day, such as a feature's coverage.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import date
from math import sqrt
from typing import Any

import numpy as np

from logsieve.jobs.evaluate.measures.assessment import Assessment
from logsieve.jobs.nightly.alerts import RULES, Key
from logsieve.jobs.nightly.usual import Series
from logsieve.measures.jackknife import standard_error
from logsieve.measures.target import Target
from logsieve.measures.value import Undefined
from logsieve.state.cells import Cells
from logsieve.state.day import UNLABELLED, Day, Gauge, of_segment
from logsieve.state.labels import Totals
from logsieve.state.segments import WHOLE, segment_name

_MOST_SEGMENTS, _LEAST_ROWS = 50, 100
# Leaving out this share of the rows cannot move a gauge enough to alert.
_FEW_UNLABELLED = 0.05


def watched_segments(day: Day) -> list[str]:
    """Return the keys of the day's largest segments, which get gauges of their own."""
    rows = _rows_by_segment(day)
    largest = sorted(rows, key=lambda key: (-rows[key], key))[:_MOST_SEGMENTS]
    return sorted(key for key in largest if rows[key] >= _LEAST_ROWS)


def _rows_by_segment(day: Day) -> dict[str, float]:
    """Count the rows with a label and those without."""
    rows: dict[str, float] = defaultdict(float)
    labelled = ((key, own.cells) for key, own in day.head.segments("totals", Totals).items())
    for key, cells in (*labelled, *day.unlabelled.items()):
        rows[key] += float(cells["rows"].sum())
    return {key: count for key, count in rows.items() if key != WHOLE}


def day_gauges(
    day: Day, target: Target, absent: Mapping[str, Mapping[str, float]], earlier: Sequence[Day]
) -> list[Gauge]:
    """`absent` holds the weight that lacks each feature, keyed as the day's states are."""
    rows, watched = _rows_by_segment(day), watched_segments(day)
    totals, gauges = day.head.segments("totals", Totals), []
    for key in (WHOLE, *watched):
        count, others = rows.get(key, day.head.tally.rows_read), of_segment(day.unlabelled, key)
        lacking = sum(cells["rows"].sum() for cells in others)
        weight = sum(cells["weight"].sum() for cells in others)
        found = _of_rows(count, day.rows_without_label if key == WHOLE else lacking)
        if key == WHOLE or key in totals:
            own = target if key == WHOLE else _of_segment(target, totals[key].cells)
            found += _label_mean(own)
            weight += own.weight
        for name, weights in absent.items():
            lost = sum(w for k, w in weights.items() if key in (k.removeprefix(UNLABELLED), WHOLE))
            found.append(_share("coverage", max(round(1 - lost / weight, 12), 0), count, name))
        gauges += [replace(gauge, segment=segment_name(key)) for gauge in found]
    # A segment that has shrunk or vanished must still be able to alert.
    for key in {key for one in earlier[-1:] for key in watched_segments(one)} - set(watched):
        count = rows.get(key, 0.0)
        gauges.append(Gauge("rows", count, 1 / sqrt(_LEAST_ROWS), segment=segment_name(key)))
    return gauges


def series_of(days: Sequence[Day]) -> Mapping[Key, Series]:
    series: dict[Key, list[tuple[date, Gauge]]] = {}
    for day in days:
        for gauge in _comparable(day):
            # A column that was added to a table shows as all null on the days before.
            column = day.columns.get(gauge.feature or "")
            if column and column.coverage == 0 and gauge.series not in series:
                continue
            series.setdefault(gauge.series, []).append((date.fromisoformat(day.date), gauge))
    return series


def _comparable(day: Day) -> list[Gauge]:
    """Return a stored day's gauges as they would be measured now.

    Earlier releases measured only the rows with a label. Their tally gives the volume of all rows,
    but not that of a segment, nor the coverage of a column.
    """
    if any(gauge.measure == "unlabelled_share" for gauge in day.gauges):
        return day.gauges
    rows, lacking = day.head.tally.rows_read, day.rows_without_label
    kept = [gauge for gauge in day.gauges if gauge.measure != "rows" or gauge.segment is not None]
    if lacking > _FEW_UNLABELLED * rows:
        kept = [g for g in kept if g.model or g.measure not in ("rows", "coverage")]
    alerted = any(g.alerted for g in day.gauges if g.measure == "rows" and g.segment is None)
    return [*(replace(gauge, alerted=alerted) for gauge in _of_rows(rows, lacking)), *kept]


def _of_rows(rows: float, unlabelled: float) -> list[Gauge]:
    volume = Gauge("rows", float(rows), 1 / sqrt(rows))
    return [volume, _share("unlabelled_share", unlabelled / rows, rows)]


def _of_segment(target: Target, cells: Cells) -> Target:
    return target.of_segment(cells) or replace(target, labels=replace(target.labels, totals=cells))


def _label_mean(target: Target) -> list[Gauge]:
    rows, gauges = target.totals["rows"].sum(), []
    if target.task == "continuous":
        variance = target.totals["yy"].sum() / target.weight
        gauges.append(Gauge("label_mean", target.mean, sqrt(variance / rows) * target.units.label))
    elif target.task == "binary":
        # The error comes from each class's events, so it holds under negative sampling too.
        spread = sqrt(sum(1 / events for events in target.events if events))
        gauges.append(Gauge("label_mean", target.mean, target.mean * (1 - target.mean) * spread))
    return gauges


def _share(
    measure: str, share: float, rows: float, feature: str | None = None, model: str | None = None
) -> Gauge:
    return Gauge(measure, float(share), sqrt(share * (1 - share) / rows), feature, model)


def model_gauges(day: Day, model: str, segments: Mapping[str, Assessment]) -> list[Gauge]:
    """Return a model's coverage, and its metrics at their first depth or threshold."""
    assert day.scored
    tally, rows = day.head.tally, _rows_by_segment(day)
    share = 1 - day.scored.tally.noted.get(f"no_score:{model}", 0) / tally.rows_read
    gauges = [_share("coverage", share, tally.rows_used, model=model)]
    for key in (key for key in (WHOLE, *watched_segments(day)) if key in segments):
        found: dict[str, tuple[float, float]] = {}
        for one in segments[key].metrics:
            if one.name in RULES and "class" not in one.keys and isinstance(one.value, float):
                error = standard_error(one.left_out)
                if key == WHOLE or not isinstance(error, Undefined):
                    known = 0.0 if isinstance(error, Undefined) else error
                    found.setdefault(one.name, (one.value, known))
        buckets = segments[key].calibration
        if len({row.get("class") for row in buckets}) == 1:
            found["mean_score"] = _mean_score(buckets, rows.get(key, tally.rows_used))
        # At a threshold of 0.5, a click model's accuracy only mirrors the label's rate.
        if "auc" in found:
            found.pop("accuracy", None)
        gauges += [
            Gauge(n, *own, model=model, segment=segment_name(key)) for n, own in found.items()
        ]
    return gauges


def _mean_score(buckets: Sequence[Mapping[str, Any]], rows: float) -> tuple[float, float]:
    """Return the mean and its error. Unlike calibration, it does not move with the day's labels."""
    scores, weights = ([row[name] for row in buckets] for name in ("mean_score", "count"))
    mean = np.average(scores, weights=weights)
    return float(mean), sqrt(np.average((scores - mean) ** 2, weights=weights) / rows)
