"""The tables of `screen`."""

from logsieve.jobs.screen.measures.registry import MEASURES
from logsieve.jobs.tables import BOOL, FLOAT, INT, RUNS, TEXT, UNDEFINED, Field, Table

_FEATURE = Field("feature", TEXT, "The feature's name.")
_BUCKET = (
    _FEATURE,
    Field("bucket_index", INT, "The bucket's position, from 0."),
    Field("bucket_kind", TEXT, "`value`, `missing`, or `other` for the levels not listed."),
    Field("lower upper", FLOAT, "The least and the greatest value in a number's bucket."),
    Field("level", TEXT, "A category's level, or the value of a bucket that holds only one."),
)

FEATURES = Table(
    "features",
    "feature",
    (
        _FEATURE,
        Field("kind", TEXT, "`number` or `category`. An integer is whichever gains more."),
        Field("type", TEXT, "`integer`, `float`, `boolean`, `time`, `text` or `list`."),
        Field("rank", INT, "The place by `gain`, from 1, or by `gain_over_baseline` if it is set."),
        Field("verdict why", TEXT, "The finding, such as `keep` or `noise`, and its reason."),
        Field(
            "caveat",
            TEXT,
            "The part of `why` that warns against trusting the gain, if there is one.",
        ),
        Field("time_unit", TEXT, "For a time since 1970, its unit: `s`, `ms`, `us` or `ns`."),
        Field("redundant_with", TEXT, "The stronger feature that a `redundant` one repeats."),
        *(measure.field for measure in MEASURES.values()),
        UNDEFINED,
    ),
)
MOMENTS = Table(
    "moments",
    "numeric feature",
    (
        _FEATURE,
        Field("n", FLOAT, "The weight of the rows where the feature, x, is finite."),
        Field("sum_x sum_y", FLOAT, "Their weighted sums. With two classes, y is 0 or 1."),
        Field("sum_xx sum_yy sum_xy", FLOAT, "Their weighted sums of squares and products."),
        UNDEFINED,
    ),
)
CONTINGENCY = Table(
    "contingency",
    "feature, bucket and class",
    (
        *_BUCKET,
        Field("class", TEXT, "The label's class, or a quantile bucket of a continuous label."),
        Field("count events", FLOAT, "The cell's count with weights, and without them."),
        Field("woe", FLOAT, "With two classes, the bucket's weight of evidence."),
        Field("smoothed", BOOL, "Whether a cell was empty, so that `woe` adds 0.5 to both."),
    ),
)
FEATURE_RATES = Table(
    "feature_rates",
    "feature and bucket, with the same buckets in every segment",
    (
        *_BUCKET,
        Field("class", TEXT, "With more than two classes, each of the 8 heaviest gets a row."),
        Field("count", FLOAT, "The weight of the bucket's rows."),
        Field("label_mean", FLOAT, "The label's mean in the bucket, or the share of `class`."),
        Field("ci_low ci_high", FLOAT, "Its 95% interval: Wilson's for classes, or Student's."),
        Field("baseline_mean", FLOAT, "The recalibrated baseline's mean. Null under `--group`."),
    ),
)
FEATURE_CONFUSION = Table(
    "feature_confusion",
    "feature, if the label has two classes",
    (
        _FEATURE,
        Field("rule", TEXT, "Which rows are called positive, such as `x >= 3`."),
        Field("tp fp fn tn", FLOAT, "The weighted true and false positives and negatives."),
        Field("precision recall", FLOAT, "tp ÷ (tp + fp), and tp ÷ (tp + fn)."),
        UNDEFINED,
    ),
)
FEATURE_PAIRS = Table(
    "feature_pairs",
    "pair of top features, over all segments",
    (
        Field("feature_a feature_b", TEXT, "The stronger feature, and the weaker one."),
        Field("pearson", FLOAT, "Pearson's r between them, where both are finite."),
        Field("mi su", FLOAT, "Their mutual information in nats, and symmetric uncertainty."),
        Field("interaction_gain", FLOAT, "What `--search-crosses` found the two to add together."),
        Field("basis", TEXT, "Always `sample`: pairs are measured on the row sample."),
        Field("exact", BOOL, "Whether the sample holds every row."),
        UNDEFINED,
    ),
)
TABLES = (FEATURES, MOMENTS, CONTINGENCY, FEATURE_RATES, FEATURE_CONFUSION, FEATURE_PAIRS, RUNS)
