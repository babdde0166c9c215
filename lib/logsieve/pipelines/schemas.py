"""The columns of every result table. docs/tables.md says what they mean."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import pyarrow as pa

from logsieve.measures.value import Undefined

_TEXT, _FLOAT, _INT = pa.string(), pa.float64(), pa.int64()
_TEXTS, _REASONS = pa.list_(_TEXT), pa.map_(_TEXT, _TEXT)
_METRIC_KEYS = ((_INT, "at"), (_FLOAT, "threshold"), (_TEXT, "class"))
_COUNTS_AT_THRESHOLD = (
    (_TEXT, "model"),
    (_FLOAT, "threshold"),
    (_TEXT, "class"),
    (_FLOAT, "tp fp fn tn"),
)


def _schema(*groups: tuple[pa.DataType, str]) -> pa.Schema:
    fields = [(name, kind) for kind, names in groups for name in names.split()]
    return pa.schema([(name, _TEXT) for name in ("run_id", "label", "segment")] + fields)


SCHEMAS = {
    "features": _schema(
        (_TEXT, "feature kind type"),
        (_INT, "rank"),
        (_TEXT, "verdict why redundant_with"),
        (_FLOAT, "gain"),
        (_TEXT, "gain_basis"),
        (_FLOAT, "gain_rows gain_over_baseline gain_over_parent gain_evidence coverage"),
        (_INT, "levels infinite"),
        (_FLOAT, "mean std min max"),
        (pa.map_(_TEXT, _FLOAT), "quantiles"),
        (_FLOAT, "pearson pearson_buckets spearman"),
        (_TEXT, "best_transform"),
        (_FLOAT, "pearson_transformed fisher anova_f eta_squared chi2"),
        (_INT, "dof"),
        (_FLOAT, "log10_p cramers_v mi mi_adjusted su iv auc"),
        (pa.bool_(), "coarse"),
        (_REASONS, "undefined"),
    ),
    "moments": _schema(
        (_TEXT, "feature"),
        (_FLOAT, "n sum_x sum_y sum_xx sum_yy sum_xy"),
        (_REASONS, "undefined"),
    ),
    "contingency": _schema(
        (_TEXT, "feature"),
        (_INT, "bucket_index"),
        (_TEXT, "bucket_kind"),
        (_FLOAT, "lower upper"),
        (_TEXT, "level class"),
        (_FLOAT, "count events woe"),
        (pa.bool_(), "smoothed"),
    ),
    "feature_confusion": _schema(
        (_TEXT, "feature rule"),
        (_FLOAT, "tp fp fn tn precision recall"),
        (_REASONS, "undefined"),
    ),
    "feature_pairs": _schema(
        (_TEXT, "feature_a feature_b"),
        (_FLOAT, "pearson mi su interaction_gain"),
        (_TEXT, "basis"),
        (pa.bool_(), "exact"),
        (_REASONS, "undefined"),
    ),
    "metrics": _schema(
        (_TEXT, "model metric"),
        *_METRIC_KEYS,
        (_FLOAT, "value"),
        (_TEXT, "reason"),
    ),
    "comparisons": _schema(
        (_TEXT, "model baseline metric"),
        *_METRIC_KEYS,
        (_FLOAT, "value baseline_value difference ci_low ci_high"),
        (_TEXT, "verdict basis reason"),
    ),
    "confusion": _schema(*_COUNTS_AT_THRESHOLD),
    "curves": _schema(*_COUNTS_AT_THRESHOLD, (_FLOAT, "tpr fpr precision")),
    "calibration": _schema(
        (_TEXT, "model class"),
        (_INT, "bucket_index"),
        (_FLOAT, "lower upper count mean_score rate calibration"),
    ),
    "diversity_pairs": _schema(
        (_TEXT, "model_a model_b basis"),
        (_FLOAT, "threshold n11 n10 n01 n00 disagreement correlation q kappa double_fault"),
        (_FLOAT, "score_correlation residual_correlation blend_gain blend_weight"),
        (_REASONS, "undefined"),
    ),
    "diversity": _schema((_TEXT, "measure basis"), (_FLOAT, "threshold value"), (_TEXT, "reason")),
    "runs": _schema(
        (_INT, "format_version"),
        (_TEXT, "command input settings task"),
        (_TEXTS, "classes"),
        (_TEXT, "positive"),
        (_FLOAT, "label_mean total_weight baseline_calibration baseline_slope"),
        (_INT, "rows_read rows_used rows_excluded sample_rows"),
        (pa.map_(_TEXT, _INT), "excluded"),
        (_INT, "scans"),
        (_TEXTS, "scan_purposes"),
        (_TEXT, "reader reader_why"),
        (_INT, "shards"),
        (_TEXTS, "warnings tables"),
        (pa.timestamp("us", "UTC"), "started_at"),
        (_FLOAT, "seconds"),
        (pa.map_(_TEXT, _FLOAT), "timings"),
        (_TEXT, "logsieve_version spark_version"),
    ),
}


def build_table(
    schema: pa.Schema, rows: Sequence[Mapping[str, Any]], run_id: str, label: str
) -> pa.Table:
    """An undefined measure becomes null, and its reason goes into the column `undefined`."""
    records = []
    for row in rows:
        reasons = {k: v.reason for k, v in sorted(row.items()) if isinstance(v, Undefined)}
        record = {"run_id": run_id, "label": label, **row, "undefined": reasons}
        records.append(record | dict.fromkeys(reasons))
    return pa.Table.from_pylist(records, schema)
