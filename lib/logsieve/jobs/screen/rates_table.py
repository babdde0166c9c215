"""The rows of `feature_rates`: the label by bucket, in the same buckets for every segment.

Segments cannot be compared in `contingency`. That table backs each segment's own measures, so each
segment has its own quantiles, its own heaviest levels, and even its own `kind` there.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np
from scipy import special

from logsieve.columns.decode import key_texts
from logsieve.jobs.screen.measures.feature_summary import NumberSummary
from logsieve.jobs.screen.measures.findings import Findings
from logsieve.jobs.screen.rows import number_buckets
from logsieve.jobs.tables import Rows
from logsieve.kernels.arrays import Floats, ratio
from logsieve.measures.target import Target
from logsieve.state.cells import Cells
from logsieve.state.segments import WHOLE, segment_name

_MOST_LEVELS = 30
_MOST_CLASSES = 8
# The upper end of a 95% interval.
_LEVEL = 0.975
_Z = float(special.ndtri(_LEVEL))


def rate_rows(by_segment: Mapping[str, Sequence[Findings]]) -> Rows:
    """Return every segment's rows, with the features in their order over all rows."""
    layouts = [(whole, _buckets(whole)) for whole in by_segment[WHOLE]]
    rows: Rows = []
    for key, findings in by_segment.items():
        own = {found.name: found for found in findings}
        for whole, buckets in layouts:
            found = own.get(whole.name)
            if found and (cells := _cells(found, whole.kind, buckets)):
                keys = {"feature": found.name, "segment": segment_name(key)}
                rows += [keys | row for row in _rates(cells, buckets, found, whole.target)]
    return rows


def _buckets(found: Findings) -> Rows:
    if isinstance(found.summary, NumberSummary):
        return number_buckets(found.summary)
    texts = key_texts(found.summary.top.keys, found.feature.column)
    levels = [text for text in texts if text is not None][:_MOST_LEVELS]
    rest = [{"bucket_kind": "other"}, {"bucket_kind": "missing"}]
    return [{"bucket_kind": "value", "level": level} for level in levels] + rest


def _cells(found: Findings, kind: str, buckets: Rows) -> Cells | None:
    """Return None if a text column holds numbers in this segment and words overall, or reverse."""
    if kind == "number":
        return found.number.shared_buckets if found.number else None
    if not found.category:
        return None
    other = len(buckets) - 2
    place = {bucket["level"]: index for index, bucket in enumerate(buckets[:other])}
    place[None] = other + 1
    texts = key_texts(found.category.top.keys, found.feature.column)
    return found.category.cells_in([place.get(text, other) for text in texts], other, found.target)


def _rates(cells: Cells, buckets: Rows, found: Findings, whole: Target) -> Rows:
    target, rules, size = found.target, found.scale.rules, len(buckets)
    means = (_student if target.task == "continuous" else _wilson)(
        target.in_units(cells), size, target
    )
    count = cells.by_row("weight", size)
    # The last column of `means` is that of the positive class, or of a continuous label.
    columns: list[tuple[int, str | None]] = [(-1, None)]
    if target.task == "multiclass":
        heaviest = np.argsort(-whole.weights, kind="stable")[:_MOST_CLASSES]
        shown = {whole.classes[index] for index in heaviest}
        columns = [(column, name) for column, name in enumerate(target.classes) if name in shown]
    baseline = [None] * size
    # A residual is w(y − p), which gives the mean of p, unless it was centred within its group.
    if rules.has_baseline and not rules.has_groups:
        residual = ratio(cells.by_row("r", size), count) * target.units.label
        baseline = (means[0][:, -1] - residual).tolist()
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


def _wilson(cells: Cells, buckets: int, target: Target) -> tuple[Floats, Floats, Floats]:
    """Return each class's share in each bucket, and the ends of its interval.

    Wilson's interval is taken on the events really seen, and the weights then rescale its odds.
    """
    own, own_each, rest, rest_each = _sides(cells, buckets, target)
    _, usual_own, _, usual_rest = _sides(target.in_units(target.totals), 1, target)
    own_each = np.where(own > 0, own_each, usual_own)
    rest_each = np.where(rest > 0, rest_each, usual_rest)
    seen, others = ratio(own, own_each), ratio(rest, rest_each)
    reach = _Z * np.sqrt(ratio(seen * others, seen + others) + _Z**2 / 4)

    def end(sign: int) -> Floats:
        above = np.maximum(seen + _Z**2 / 2 + sign * reach, 0) * own_each
        below = np.maximum(others + _Z**2 / 2 - sign * reach, 0) * rest_each
        return ratio(above, above + below)

    return ratio(own, own + rest), end(-1), end(1)


def _sides(cells: Cells, buckets: int, target: Target) -> tuple[Floats, Floats, Floats, Floats]:
    """Return a class's total weight and its weight per event, and the same for all other classes.

    With uneven weights, an event weighs Kish's Σw² ÷ Σw. A merged row counts as its single events.
    """
    is_merged = "weight_xy" in target.labels.totals.sums
    names = ("weight", "events") if is_merged else ("weight_sq", "weight")
    own = [cells.dense(name, buckets, len(target.classes)) for name in ("weight", *names)]
    rest = [sums.sum(axis=1, keepdims=True) - sums for sums in own]
    return own[0], ratio(*own[1:]), rest[0], ratio(*rest[1:])


def _student(cells: Cells, buckets: int, target: Target) -> tuple[Floats, Floats, Floats]:
    """Return each bucket's mean and Student's interval, on Kish's effective number of rows."""
    weight, weight_sq, y, y_w, yy_w = (
        cells.by_row(name, buckets) for name in ("weight", "weight_sq", "y", "y_w", "yy_w")
    )
    rise, rows = ratio(y, weight), ratio(weight**2, weight_sq)
    squares = np.maximum(yy_w - 2 * rise * y_w + rise**2 * weight_sq, 0)
    freedom = np.where(rows > 1.5, rows - 1, np.nan)
    reach = special.stdtrit(freedom, _LEVEL) * ratio(np.sqrt(squares * rows / freedom), weight)
    mean, reach = target.mean + rise * target.units.label, reach * target.units.label
    return mean[:, None], (mean - reach)[:, None], (mean + reach)[:, None]
