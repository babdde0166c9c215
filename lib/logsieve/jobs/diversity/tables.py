"""The tables of `diversity`."""

from logsieve.jobs.tables import FLOAT, INT, RUNS, TEXT, UNDEFINED, Field, Table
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
BLEND = Table(
    "blend",
    "model, if the scores are probabilities or predicted numbers",
    (
        Field("model", TEXT, "The model's name."),
        Field("weight", FLOAT, "Its share of the advised blend. It is 1 if one model is enough."),
        Field("loss", FLOAT, "Its own log loss, or its RMSE for a continuous label."),
        Field("blend_loss", FLOAT, "That of the advised blend, on held-out rows."),
        Field("gain", FLOAT, "The share of the best model's loss that the best blend removes."),
        Field("ci_low ci_high", FLOAT, "The 95% interval of that gain."),
        Field("basis", TEXT, "What was held out: `rows`, or later periods (`time`)."),
        Field("rows", INT, "The size of the row sample that all of these come from."),
    ),
)
TABLES = (BLEND, DIVERSITY_PAIRS, DIVERSITY, RUNS)
