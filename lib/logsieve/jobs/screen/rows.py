"""Lays a screen's findings out as the rows of its tables."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta
from itertools import combinations
from typing import Any

import numpy as np

from logsieve.columns.decode import key_texts
from logsieve.columns.spelling import number_text
from logsieve.jobs.screen.measures.findings import Findings
from logsieve.jobs.screen.measures.level_summary import LevelSummary
from logsieve.jobs.screen.measures.number_summary import NumberSummary
from logsieve.jobs.screen.measures.pairs import Pairs
from logsieve.jobs.screen.measures.shortlist import Judged
from logsieve.jobs.tables import Rows
from logsieve.measures.association import smoothed_shares
from logsieve.measures.target import Target
from logsieve.measures.value import Undefined
from logsieve.state.cells import Cells

_MOST_FOUND = 100
# With more classes than this, `contingency` leaves out its empty cells.
_MOST_DENSE_CLASSES = 32


def screen_tables(judged: Sequence[Judged], target: Target) -> dict[str, Rows]:
    """Of one segment, whose features come in order of rank."""
    findings = [one.found for one in judged]
    confusions = [_confusion(found, target) for found in findings if target.task == "binary"]
    return {
        "features": [_feature(one, rank) for rank, one in enumerate(judged, 1)],
        "moments": [{"feature": f.name, **f.number.sums} for f in findings if f.number],
        "contingency": [row for found in findings for row in _contingency(found, target)],
        "feature_confusion": [row for row in confusions if row],
    }


def pair_rows(pairs: Pairs, top: int, interactions: Mapping[tuple[int, int], float]) -> Rows:
    """Every pair of the top features, and the pairs that the search found."""
    listed = dict.fromkeys(sorted(interactions, key=lambda pair: -interactions[pair])[:_MOST_FOUND])
    listed |= dict.fromkeys(combinations(range(min(top, len(pairs.names))), 2))
    return [
        {
            "feature_a": pairs.names[a],
            "feature_b": pairs.names[b],
            "pearson": pairs.pearson(a, b),
            **dict(zip(("mi", "su"), pairs.information(a, b), strict=True)),
            "interaction_gain": interactions.get((a, b), Undefined("none_found")),
            "basis": "sample",
            "exact": pairs.sample.is_whole,
        }
        for a, b in listed
    ]


def _feature(judged: Judged, rank: int) -> dict[str, Any]:
    found, lift = judged.found, judged.gain_over_parent
    return found.measures | {
        "feature": found.name,
        "kind": found.kind,
        "type": "list" if found.feature.column.shape == "list" else found.inferred.type,
        "rank": rank,
        "verdict": judged.verdict,
        "why": judged.why,
        "redundant_with": judged.redundant_with or Undefined("not_redundant"),
        "gain_over_parent": Undefined("not_a_cross") if lift is None else lift,
        "coarse": found.is_coarse,
    }


def _contingency(found: Findings, target: Target) -> Rows:
    if found.category and found.kind == "category":
        buckets, cells = _level_buckets(found, found.category, target)
    else:
        assert found.number
        buckets, cells = number_buckets(found.number)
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


def number_buckets(number: NumberSummary) -> tuple[Rows, Cells]:
    buckets: Rows = [
        {
            "bucket_kind": "value",
            "lower": float(lower),
            "upper": float(upper),
            "level": number_text(lower) if lower == upper else None,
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
        rule, fp, tp = f"x {cut.operator} {_as_text(cut.value, found)}", cut.fp, cut.tp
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


def _as_text(value: float, found: Findings) -> str:
    if found.inferred.type != "time":
        return number_text(value)
    try:
        return str(datetime(1970, 1, 1) + timedelta(seconds=value))
    except OverflowError:
        return number_text(value)
