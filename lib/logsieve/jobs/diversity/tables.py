"""The tables of `diversity`."""

from logsieve.jobs.tables import FLOAT, RUNS, TEXT, UNDEFINED, Field, Table
from logsieve.measures.model_metrics import BLEND_MEASURES, SCORE_MEASURES, VOTE_MEASURES

_MEASURES = VOTE_MEASURES | SCORE_MEASURES | BLEND_MEASURES
_VOTES = (
    Field("basis", TEXT, "A 1 is a positive vote (`prediction`) or a right one (`correctness`)."),
    Field("threshold", FLOAT, "Scores from here up vote positive. Null if no scores vote."),
)
DIVERSITY_PAIRS = Table(
    "diversity_pairs",
    "pair of models and basis",
    (
        Field("model_a model_b", TEXT, "The two models."),
        *_VOTES,
        Field("n11 n10 n01 n00", FLOAT, "The weight where both, only A, only B or neither is 1."),
        *(Field(name, FLOAT, f"{info.meaning}.") for name, info in _MEASURES.items()),
        UNDEFINED,
    ),
)
DIVERSITY = Table(
    "diversity",
    "measure and basis",
    (
        Field("measure", TEXT, "A measure of the whole ensemble, or of its pairs."),
        *_VOTES,
        Field("value", FLOAT, "For a measure of pairs, its mean over the pairs that have it."),
        Field("reason", TEXT, "Why the value is null, if it is."),
    ),
)
TABLES = (DIVERSITY_PAIRS, DIVERSITY, RUNS)
