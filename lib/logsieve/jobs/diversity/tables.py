"""The tables of `diversity`."""

from logsieve.jobs.tables import FLOAT, RUNS, TEXT, UNDEFINED, Field, Table

DIVERSITY_PAIRS = Table(
    "diversity_pairs",
    "",
    (
        Field("model_a model_b basis", TEXT, ""),
        Field("threshold n11 n10 n01 n00 disagreement correlation q kappa double_fault", FLOAT, ""),
        Field("score_correlation residual_correlation blend_gain blend_weight", FLOAT, ""),
        UNDEFINED,
    ),
)
DIVERSITY = Table(
    "diversity",
    "",
    (
        Field("measure basis", TEXT, ""),
        Field("threshold value", FLOAT, ""),
        Field("reason", TEXT, ""),
    ),
)
TABLES = (DIVERSITY_PAIRS, DIVERSITY, RUNS)
