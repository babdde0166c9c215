"""The rows of `feature_rates`: the label by bucket, in the same buckets for every segment.

`contingency` cannot serve for that. It is the table behind a segment's own measures, so each
segment there has its own quantiles, its own heaviest levels, and even its own `kind`.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np

from logsieve.columns.decode import key_texts
from logsieve.jobs.screen.measures.findings import Findings
from logsieve.jobs.screen.measures.label_means import baseline_means, label_means
from logsieve.jobs.screen.rows import number_buckets
from logsieve.jobs.tables import Rows
from logsieve.measures.gain_scale import GainScale
from logsieve.measures.target import Target
from logsieve.state.cells import Cells
from logsieve.state.segments import WHOLE, segment_name

_MOST_LEVELS = 30
# Of a label with more classes, the heaviest.
_MOST_CLASSES = 8


def rate_rows(findings: Mapping[str, Sequence[Findings]], scales: Mapping[str, GainScale]) -> Rows:
    """Both are by segment. The features come in the order of all rows."""
    whole = scales[WHOLE].target
    heaviest = np.argsort(-whole.weights, kind="stable")[:_MOST_CLASSES]
    classes = {whole.classes[index] for index in heaviest}
    layouts = {found.name: (found.kind, _buckets(found)) for found in findings[WHOLE]}
    rows: Rows = []
    for key, scale in scales.items():
        own = {found.name: found for found in findings[key]}
        for name, (kind, buckets) in layouts.items():
            if name in own and (cells := _cells(own[name], kind, buckets, scale.target)):
                keys = {"feature": name, "segment": segment_name(key)}
                rows += [keys | row for row in _rates(cells, buckets, scale, classes)]
    return rows


def _buckets(found: Findings) -> Rows:
    if found.number and found.kind == "number":
        return number_buckets(found.number)[0]
    assert found.category
    texts = key_texts(found.category.top.keys, found.feature.column)
    levels = [text for text in texts if text is not None][:_MOST_LEVELS]
    rest = [{"bucket_kind": "other"}, {"bucket_kind": "missing"}]
    return [{"bucket_kind": "value", "level": level} for level in levels] + rest


def _cells(found: Findings, kind: str, buckets: Rows, target: Target) -> Cells | None:
    """Nothing where a segment's values of a text column are not of the kind that all rows' are."""
    if kind == "number":
        return found.number.shared_buckets if found.number else None
    if not found.category:
        return None
    other = len(buckets) - 2
    place = {bucket["level"]: index for index, bucket in enumerate(buckets[:other])}
    place[None] = other + 1
    texts = key_texts(found.category.top.keys, found.feature.column)
    return Cells.merge(
        [target.by_class(found.category.top.cells), found.category.other],
        [np.array([place.get(text, other) for text in texts]), np.array([other])],
    )


def _rates(cells: Cells, buckets: Rows, scale: GainScale, classes: set[str]) -> Rows:
    target, size = scale.target, len(buckets)
    means = label_means(cells, size, target)
    count = cells.by_row("weight", size)
    baseline = [None] * size
    # Within groups the residuals are centred, and no longer say what was predicted.
    if scale.rules.has_baseline and not scale.rules.has_groups:
        baseline = baseline_means(cells, size, means[0][:, 0]).tolist()
    columns: list[tuple[int, str | None]] = [(0, None)]
    if target.task == "multiclass":
        columns = [(column, name) for column, name in enumerate(target.classes) if name in classes]
    mean, low, high = (np.where(np.isnan(v), np.array(None), v).tolist() for v in means)
    return [
        buckets[index]
        | {
            "bucket_index": index,
            "class": name,
            "count": float(count[index]),
            "label_mean": mean[index][column],
            "ci_low": low[index][column],
            "ci_high": high[index][column],
            "baseline_mean": baseline[index],
        }
        for index in np.flatnonzero(count).tolist()
        for column, name in columns
    ]
