"""The tables of `evaluate`. Counts are weighted, and a table that does not apply is empty."""

from logsieve.jobs.tables import FLOAT, INT, RUNS, TEXT, TEXTS, Field, Table

_MODEL = Field("model", TEXT, "The model's name, which is usually that of its score column.")
_CLASS = Field("class", TEXT, "The class that is judged against the rest.")
_METRIC = (
    Field("metric", TEXT, "The metric's name, such as `auc`, `log_loss` or `ndcg`."),
    Field("at", INT, "A ranking metric's depth K. Null means the whole list."),
    Field("threshold", FLOAT, "The threshold, if the metric depends on one."),
    Field("class", TEXT, "With more than two classes, the one that is judged against the rest."),
)
_COUNTS = (
    _MODEL,
    Field("threshold", FLOAT, "Scores from here up are positive. Null for predicted classes."),
    _CLASS,
    Field("tp fp fn tn", FLOAT, "The weight of true and false positives and negatives."),
)
METRICS = Table(
    "metrics",
    "model and metric",
    (
        _MODEL,
        *_METRIC,
        Field("value", FLOAT, "The metric's value."),
        Field("reason", TEXT, "Why the value is null, if it is."),
    ),
)
COMPARISONS = Table(
    "comparisons",
    "challenger and metric",
    (
        Field("model baseline", TEXT, "The challenger, and the model that `--baseline` names."),
        *_METRIC,
        Field("value baseline_value", FLOAT, "The metric of each, on the same rows."),
        Field("difference", FLOAT, "The challenger's value minus the baseline's."),
        Field("ci_low ci_high", FLOAT, "The paired 95% interval of that difference."),
        Field(
            "verdict",
            TEXT,
            "`better`, `worse` or `cannot tell`. A calibration is better nearer to 1.",
        ),
        Field("p_value", FLOAT, "The two-sided p-value behind the verdict, uncorrected."),
        Field(
            "p_value_within",
            FLOAT,
            "The p-value for just these periods, ignoring how periods vary.",
        ),
        Field(
            "basis",
            TEXT,
            "Which rows count as dependent: those of a unit (`units`), of a period (`time`), both "
            "(`units_and_time`), or none (`sample`).",
        ),
        Field("stretches", INT, "How many periods the interval rests on."),
        Field("reason", TEXT, "Why the difference or its interval is null, if it is."),
    ),
)
CONFUSION = Table("confusion", "model, threshold and class", _COUNTS)
CURVES = Table(
    "curves",
    "model, class and threshold (1,000 at most, spread evenly along the ROC curve)",
    (*_COUNTS, Field("tpr fpr precision", FLOAT, "The exact rates at that threshold.")),
)
CALIBRATION = Table(
    "calibration",
    "model, class and score bucket",
    (
        _MODEL,
        _CLASS,
        Field("bucket_index", INT, "The bucket's number, from 0 for the lowest scores."),
        Field("lower upper", FLOAT, "The least and greatest score in the bucket."),
        Field("count", FLOAT, "The weight of its rows."),
        Field("mean_score rate", FLOAT, "The predicted and the observed share of positives."),
        Field("calibration", FLOAT, "`mean_score` over `rate`, which is ideally 1."),
    ),
)
BY_DAY = Table(
    "by_day",
    "day of `--time`, model and headline metric. Only a challenger's has a comparison",
    (
        Field(
            "day",
            TEXT,
            "The UTC date, or the number that `--time` holds. Over 1,000 days are joined into "
            "longer periods, and this is the first day of one.",
        ),
        *COMPARISONS.fields,
    ),
)
OF_MODELS = (METRICS, COMPARISONS, CONFUSION, CURVES, CALIBRATION)
_FAILED_ON = Field("failed_on", TEXTS, "What `--fail-on` names, and the run found.")
TABLES = (*OF_MODELS, BY_DAY, RUNS.extended(_FAILED_ON))
