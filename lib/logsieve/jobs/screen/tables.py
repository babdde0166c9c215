"""The tables of `screen`."""

import pyarrow as pa

from logsieve.jobs.tables import BOOL, FLOAT, INT, RUNS, TEXT, UNDEFINED, Field, Table

FEATURES = Table(
    "features",
    "",
    (
        Field("feature kind type", TEXT, ""),
        Field("rank", INT, ""),
        Field("verdict why redundant_with", TEXT, ""),
        Field("gain", FLOAT, ""),
        Field("gain_basis", TEXT, ""),
        Field("gain_rows gain_over_baseline gain_over_parent gain_evidence coverage", FLOAT, ""),
        Field("levels infinite", INT, ""),
        Field("mean std min max", FLOAT, ""),
        Field("quantiles", pa.map_(TEXT, FLOAT), ""),
        Field("pearson pearson_buckets spearman", FLOAT, ""),
        Field("best_transform", TEXT, ""),
        Field("pearson_transformed fisher anova_f eta_squared chi2", FLOAT, ""),
        Field("dof", INT, ""),
        Field("log10_p cramers_v mi mi_adjusted su iv auc", FLOAT, ""),
        Field("coarse", BOOL, ""),
        UNDEFINED,
    ),
)
MOMENTS = Table(
    "moments",
    "",
    (
        Field("feature", TEXT, ""),
        Field("n sum_x sum_y sum_xx sum_yy sum_xy", FLOAT, ""),
        UNDEFINED,
    ),
)
CONTINGENCY = Table(
    "contingency",
    "",
    (
        Field("feature", TEXT, ""),
        Field("bucket_index", INT, ""),
        Field("bucket_kind", TEXT, ""),
        Field("lower upper", FLOAT, ""),
        Field("level class", TEXT, ""),
        Field("count events woe", FLOAT, ""),
        Field("smoothed", BOOL, ""),
    ),
)
FEATURE_RATES = Table(
    "feature_rates",
    "",
    (
        Field("feature", TEXT, ""),
        Field("bucket_index", INT, ""),
        Field("bucket_kind", TEXT, ""),
        Field("lower upper", FLOAT, ""),
        Field("level class", TEXT, ""),
        Field("count label_mean ci_low ci_high baseline_mean", FLOAT, ""),
    ),
)
FEATURE_CONFUSION = Table(
    "feature_confusion",
    "",
    (
        Field("feature rule", TEXT, ""),
        Field("tp fp fn tn precision recall", FLOAT, ""),
        UNDEFINED,
    ),
)
FEATURE_PAIRS = Table(
    "feature_pairs",
    "",
    (
        Field("feature_a feature_b", TEXT, ""),
        Field("pearson mi su interaction_gain", FLOAT, ""),
        Field("basis", TEXT, ""),
        Field("exact", BOOL, ""),
        UNDEFINED,
    ),
)
TABLES = (FEATURES, MOMENTS, CONTINGENCY, FEATURE_RATES, FEATURE_CONFUSION, FEATURE_PAIRS, RUNS)
