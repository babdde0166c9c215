"""The tables of `select`."""

from logsieve.jobs.screen.tables import FEATURE_RATES, FEATURES
from logsieve.jobs.tables import BOOL, FLOAT, INT, RUNS, TEXT, TEXTS, Field, Table

SELECTION = Table(
    "selection",
    "method and chosen feature",
    (
        Field("method", TEXT, "The `--method` that chose the feature."),
        Field("step", INT, "The order in which it was chosen, from 1."),
        Field("feature", TEXT, "The feature's name."),
        Field("score", FLOAT, "The method's own figure. A merit or metric is cumulative."),
        Field("score_name", TEXT, "What `score` is, such as `added_gain`, `merit` or `auc`."),
        Field("gain", FLOAT, "The share of the held-out loss that the steps so far remove."),
        Field("gain_model", TEXT, "The model that measured `gain`: the method's, or `additive`."),
        Field("gain_basis", TEXT, "What was held out: `rows`, `units`, `time`, `units_and_time`."),
        Field("helps", BOOL, "True up to the first step that no later one clearly beats."),
        Field("rows", INT, "How many sampled rows the method used."),
        Field("subsets", INT, "How many subsets a wrapper trained."),
        Field("basis", TEXT, "Always `sample`: the methods search on the row sample."),
        Field("exact", BOOL, "Whether the method used every row of the log."),
    ),
)
_IN_USE = Field("in_use", TEXTS, "The features that `--in-use` names.")
TABLES = (SELECTION, FEATURES, FEATURE_RATES, RUNS.extended(_IN_USE))
