"""The tables of `evaluate`."""

from logsieve.jobs.tables import FLOAT, INT, RUNS, TEXT, Field, Table

METRICS = Table(
    "metrics",
    "",
    (
        Field("model metric", TEXT, ""),
        Field("at", INT, ""),
        Field("threshold", FLOAT, ""),
        Field("class", TEXT, ""),
        Field("value", FLOAT, ""),
        Field("reason", TEXT, ""),
    ),
)
COMPARISONS = Table(
    "comparisons",
    "",
    (
        Field("model baseline metric", TEXT, ""),
        Field("at", INT, ""),
        Field("threshold", FLOAT, ""),
        Field("class", TEXT, ""),
        Field("value baseline_value difference ci_low ci_high", FLOAT, ""),
        Field("verdict basis reason", TEXT, ""),
    ),
)
CONFUSION = Table(
    "confusion",
    "",
    (
        Field("model", TEXT, ""),
        Field("threshold", FLOAT, ""),
        Field("class", TEXT, ""),
        Field("tp fp fn tn", FLOAT, ""),
    ),
)
CURVES = Table(
    "curves",
    "",
    (
        Field("model", TEXT, ""),
        Field("threshold", FLOAT, ""),
        Field("class", TEXT, ""),
        Field("tp fp fn tn", FLOAT, ""),
        Field("tpr fpr precision", FLOAT, ""),
    ),
)
CALIBRATION = Table(
    "calibration",
    "",
    (
        Field("model class", TEXT, ""),
        Field("bucket_index", INT, ""),
        Field("lower upper count mean_score rate calibration", FLOAT, ""),
    ),
)
TABLES = (METRICS, COMPARISONS, CONFUSION, CURVES, CALIBRATION, RUNS)
