"""The tables of `evaluate` and `diversity`."""

from logsieve.jobs.tables import FLOAT, INT, REASONS, TEXT, schema

_METRIC_KEYS = ((INT, "at"), (FLOAT, "threshold"), (TEXT, "class"))
_COUNTS_AT_THRESHOLD = (
    (TEXT, "model"),
    (FLOAT, "threshold"),
    (TEXT, "class"),
    (FLOAT, "tp fp fn tn"),
)


SCHEMAS = {
    "metrics": schema(
        (TEXT, "model metric"),
        *_METRIC_KEYS,
        (FLOAT, "value"),
        (TEXT, "reason"),
    ),
    "comparisons": schema(
        (TEXT, "model baseline metric"),
        *_METRIC_KEYS,
        (FLOAT, "value baseline_value difference ci_low ci_high"),
        (TEXT, "verdict basis reason"),
    ),
    "confusion": schema(*_COUNTS_AT_THRESHOLD),
    "curves": schema(*_COUNTS_AT_THRESHOLD, (FLOAT, "tpr fpr precision")),
    "calibration": schema(
        (TEXT, "model class"),
        (INT, "bucket_index"),
        (FLOAT, "lower upper count mean_score rate calibration"),
    ),
    "diversity_pairs": schema(
        (TEXT, "model_a model_b basis"),
        (FLOAT, "threshold n11 n10 n01 n00 disagreement correlation q kappa double_fault"),
        (FLOAT, "score_correlation residual_correlation blend_gain blend_weight"),
        (REASONS, "undefined"),
    ),
    "diversity": schema((TEXT, "measure basis"), (FLOAT, "threshold value"), (TEXT, "reason")),
}
