"""The tables of `select`."""

from logsieve.jobs.screen.tables import FEATURE_RATES, FEATURES
from logsieve.jobs.tables import BOOL, FLOAT, INT, RUNS, TEXT, Field, Table

SELECTION = Table(
    "selection",
    "",
    (
        Field("method", TEXT, ""),
        Field("step", INT, ""),
        Field("feature", TEXT, ""),
        Field("score", FLOAT, ""),
        Field("score_name", TEXT, ""),
        Field("gain", FLOAT, ""),
        Field("gain_model gain_basis", TEXT, ""),
        Field("helps", BOOL, ""),
        Field("rows subsets", INT, ""),
        Field("basis", TEXT, ""),
        Field("exact", BOOL, ""),
    ),
)
TABLES = (SELECTION, FEATURES, FEATURE_RATES, RUNS)
