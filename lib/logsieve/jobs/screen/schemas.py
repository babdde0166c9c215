"""The tables of `screen`."""

import pyarrow as pa

from logsieve.jobs.tables import FLOAT, INT, REASONS, TEXT, schema

SCHEMAS = {
    "features": schema(
        (TEXT, "feature kind type"),
        (INT, "rank"),
        (TEXT, "verdict why redundant_with"),
        (FLOAT, "gain"),
        (TEXT, "gain_basis"),
        (FLOAT, "gain_rows gain_over_baseline gain_over_parent gain_evidence coverage"),
        (INT, "levels infinite"),
        (FLOAT, "mean std min max"),
        (pa.map_(TEXT, FLOAT), "quantiles"),
        (FLOAT, "pearson pearson_buckets spearman"),
        (TEXT, "best_transform"),
        (FLOAT, "pearson_transformed fisher anova_f eta_squared chi2"),
        (INT, "dof"),
        (FLOAT, "log10_p cramers_v mi mi_adjusted su iv auc"),
        (pa.bool_(), "coarse"),
        (REASONS, "undefined"),
    ),
    "moments": schema(
        (TEXT, "feature"),
        (FLOAT, "n sum_x sum_y sum_xx sum_yy sum_xy"),
        (REASONS, "undefined"),
    ),
    "contingency": schema(
        (TEXT, "feature"),
        (INT, "bucket_index"),
        (TEXT, "bucket_kind"),
        (FLOAT, "lower upper"),
        (TEXT, "level class"),
        (FLOAT, "count events woe"),
        (pa.bool_(), "smoothed"),
    ),
    "feature_rates": schema(
        (TEXT, "feature"),
        (INT, "bucket_index"),
        (TEXT, "bucket_kind"),
        (FLOAT, "lower upper"),
        (TEXT, "level class"),
        (FLOAT, "count label_mean ci_low ci_high baseline_mean"),
    ),
    "feature_confusion": schema(
        (TEXT, "feature rule"),
        (FLOAT, "tp fp fn tn precision recall"),
        (REASONS, "undefined"),
    ),
    "feature_pairs": schema(
        (TEXT, "feature_a feature_b"),
        (FLOAT, "pearson mi su interaction_gain"),
        (TEXT, "basis"),
        (pa.bool_(), "exact"),
        (REASONS, "undefined"),
    ),
}
