"""The tables of `ablate`."""

from logsieve.jobs.tables import BOOL, FLOAT, INT, RUNS, TEXT, TEXTS, Field, Table

_FEATURE = Field("feature", TEXT, "The feature's name, or that of a group of `--together`.")
ABLATION = Table(
    "ablation",
    "feature or group",
    (
        _FEATURE,
        Field("columns", TEXTS, "The features that moved."),
        Field("change", TEXT, "`add` for a candidate, and `drop` for a feature in use."),
        Field("lift", FLOAT, "The share of the held-out loss that it removes. Positive is good."),
        Field("ci_low ci_high", FLOAT, "The paired 95% interval of the lift."),
        Field("verdict", TEXT, "`helps`, `hurts`, `no effect` or `cannot tell`."),
        Field("gain", FLOAT, "The screen's gain of the feature alone, or the best in its group."),
        Field("loss_with loss_without", FLOAT, "The held-out loss of the two models."),
        Field("model metric", TEXT, "The model, and the metric that the loss comes from."),
        Field("basis", TEXT, "What was held out: `rows`, `units`, `time`, `units_and_time`."),
        Field("rows", INT, "How many rows the sample has."),
        Field("folds", INT, "How many folds were trained before the trial ended."),
        Field(
            "rows_needed", INT, "With `cannot tell`, about how many rows would settle it, if any."
        ),
    ),
)
PRUNING = Table(
    "pruning",
    "feature or group in use",
    (
        Field("step", INT, "The order of dropping, from 1."),
        _FEATURE,
        Field("loss_added", FLOAT, "The share that all the drops so far add to the loss."),
        Field("ci_low ci_high", FLOAT, "Its paired 95% interval."),
        Field("drop", BOOL, "True for the features that can go together, within `--tolerance`."),
    ),
)
TABLES = (ABLATION, PRUNING, RUNS)
