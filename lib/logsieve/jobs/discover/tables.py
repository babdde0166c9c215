"""The tables of `discover`."""

from logsieve.jobs.screen.tables import FEATURE_RATES
from logsieve.jobs.tables import FLOAT, INT, RUNS, TEXT, TEXTS, Field, Table

DISCOVERED = Table(
    "discovered",
    "feature",
    (
        Field("rank", INT, "The order in which the features are added, from 1."),
        Field("feature", TEXT, "The name of the column that `transform apply` adds."),
        Field("family", TEXT, "Its kind, such as `rate`, `gap`, `residual` or `side table`."),
        Field("meaning", TEXT, "A sentence that says what it holds."),
        Field("lift", FLOAT, "What it adds to the `total_lift` of the features above it."),
        Field(
            "total_lift",
            FLOAT,
            "The share of the current model's loss that the features up to this rank remove, on "
            "rows that took no part in the choice.",
        ),
        Field(
            "ci_low ci_high",
            FLOAT,
            "The paired 95% interval of `total_lift`. With a time, it is widened by how much the "
            "lift varies between stretches of the log, and so says what to expect on later rows.",
        ),
    ),
)
DISCOVER_RUNS = RUNS.extended(
    Field("candidates", INT, "How many candidates were tried."),
    Field("in_use", TEXTS, "The features of the current model."),
    Field("model metric", TEXT, "The model that measured the lift, and its metric."),
    Field("basis", TEXT, "What the test held out: `rows`, `units`, `time` or `units_and_time`."),
    Field("test_rows", INT, "How many sampled rows it held out."),
    Field("transforms", TEXT, "The text of `OUT/transforms.yaml`, unless nothing was found."),
)
TABLES = (DISCOVERED, FEATURE_RATES, DISCOVER_RUNS)
