"""Lays a screen's findings out as the rows of its tables."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import Any

import numpy as np

from logsieve.columns.decode import key_texts
from logsieve.columns.spelling import spelled_number
from logsieve.measures.association import smoothed_shares
from logsieve.measures.feature import Findings
from logsieve.measures.level_summary import LevelSummary
from logsieve.measures.number_summary import NumberSummary
from logsieve.measures.target import Target
from logsieve.measures.value import Undefined
from logsieve.measures.verdict import Thresholds, judge
from logsieve.pipelines.run import Rows
from logsieve.state.cells import Cells

TABLES = ("features", "moments", "contingency", "feature_confusion")
# With more classes than this, `contingency` leaves out its empty cells.
_MOST_DENSE_CLASSES = 32


def screen_tables(
    findings: Sequence[Findings], target: Target, thresholds: Thresholds
) -> dict[str, Rows]:
    # Rounded, so that the order of sums cannot swap two equal features.
    ranked = sorted(
        findings, key=lambda f: (-round(f.measures["gain"], 12), f.table.levels < 2, f.name)
    )
    confusions = [_confusion(found, target) for found in ranked if target.task == "binary"]
    return {
        "features": [_feature(f, rank, target, thresholds) for rank, f in enumerate(ranked, 1)],
        "moments": [{"feature": f.name, **f.number.sums} for f in ranked if f.number],
        "contingency": [row for found in ranked for row in _contingency(found, target)],
        "feature_confusion": [row for row in confusions if row],
    }


def _feature(found: Findings, rank: int, target: Target, thresholds: Thresholds) -> dict[str, Any]:
    verdict, why = judge(found, target, thresholds)
    return found.measures | {
        "feature": found.name,
        "kind": found.kind,
        "type": found.reading.type,
        "rank": rank,
        "verdict": verdict,
        "why": why,
        "gain_basis": "rows",
        "gain_evidence": found.gain.evidence,
        "coarse": found.is_coarse,
    }


def _contingency(found: Findings, target: Target) -> Rows:
    if found.category and found.kind == "category":
        buckets, cells = _level_buckets(found, found.category, target)
    else:
        assert found.number
        buckets, cells = _number_buckets(found.number)
    size = (len(buckets), len(target.classes))
    count, events = cells.dense("weight", *size), cells.dense("events", *size)
    if target.task == "binary":
        negative, positive, smoothed = smoothed_shares(cells, len(buckets), target)
        for bucket, woe, flag in zip(buckets, np.log(positive / negative), smoothed, strict=True):
            bucket |= {"woe": float(woe), "smoothed": bool(flag)}
    return [
        {
            "feature": found.name,
            "bucket_index": index,
            "class": target.classes[label],
            "count": float(count[index, label]),
            "events": float(events[index, label]),
            **buckets[index],
        }
        for index, label in np.argwhere((events > 0) | (size[1] <= _MOST_DENSE_CLASSES)).tolist()
    ]


def _number_buckets(number: NumberSummary) -> tuple[Rows, Cells]:
    buckets: Rows = [
        {
            "bucket_kind": "value",
            "lower": float(lower),
            "upper": float(upper),
            "level": spelled_number(lower) if lower == upper else None,
        }
        for lower, upper in zip(number.lower.tolist(), number.upper.tolist(), strict=True)
    ]
    has_missing = number.table.levels > len(buckets)
    return buckets + [{"bucket_kind": "missing"}] * has_missing, number.buckets


def _level_buckets(found: Findings, category: LevelSummary, target: Target) -> tuple[Rows, Cells]:
    texts = key_texts(category.top.keys, found.feature.column)
    buckets: Rows = [
        {"bucket_kind": "missing" if t is None else "value", "level": t} for t in texts
    ]
    parts = [target.by_class(category.top.cells), category.other]
    cells = Cells.merge(parts, [np.arange(len(texts)), np.array([len(texts)])])
    return buckets + [{"bucket_kind": "other"}] * bool(category.other), cells


def _confusion(found: Findings, target: Target) -> dict[str, Any] | None:
    if found.category and found.kind == "category":
        rule, (fp, tp) = "level rate > overall rate", found.category.above_rate.tolist()
    elif found.number and (cut := found.number.cut):
        rule, fp, tp = f"x {cut.operator} {_spelled(cut.value, found)}", cut.fp, cut.tp
    else:
        return None
    negatives, positives = target.weights.tolist()
    return {
        "feature": found.name,
        "rule": rule,
        "tp": tp,
        "fp": fp,
        "fn": max(positives - tp, 0.0),
        "tn": max(negatives - fp, 0.0),
        "precision": tp / (tp + fp) if tp + fp else Undefined("nothing_called_positive"),
        "recall": min(tp / positives, 1.0),
    }


def _spelled(value: float, found: Findings) -> str:
    if found.reading.type != "time":
        return spelled_number(value)
    try:
        return str(datetime(1970, 1, 1) + timedelta(seconds=value))
    except OverflowError:
        return spelled_number(value)
