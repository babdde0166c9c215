"""The tables of `diagnose`."""

from logsieve.jobs.tables import FLOAT, INT, RUNS, TEXT, Field, Table

SLICES = Table(
    "slices",
    "slice",
    (
        Field("rank", INT, "The slice's place by `excess`, from 1. The slice `true` comes last."),
        Field("slice", TEXT, "A condition that `--where` takes. `true` stands for all rows."),
        Field("rows", INT, "Its rows, not counting those of `--reference`."),
        Field("excess", FLOAT, "Its loss beyond what was expected, summed over those rows."),
        Field("ci_low ci_high", FLOAT, "The 95% interval of the excess."),
        Field("added", FLOAT, "The excess of those of its rows that no slice above it holds."),
        Field("share", FLOAT, "`added` over the excess of all rows, where that is positive."),
        Field("cause_feature", TEXT, "The input whose change since the reference explains it."),
        Field("why", TEXT, "The finding and its cause, in words."),
    ),
)
DIAGNOSIS = Table(
    "diagnosis",
    "run",
    (
        Field("model", TEXT, "The score that was judged."),
        Field("against", TEXT, "`reference`, `baseline` or `calibration`."),
        Field("rows", INT, "The rows, not counting those of `--reference`."),
        Field("loss", FLOAT, "Their mean log loss or squared error."),
        Field(
            "expected_loss",
            FLOAT,
            "The mean loss of the reference, of the baseline, or with a refitted intercept.",
        ),
        Field("excess ci_low ci_high", FLOAT, "The excess of all rows, and its 95% interval."),
        Field("in_slices", FLOAT, "The excess of the slices, which is the sum of their `added`."),
        Field("mix", FLOAT, "With `--reference`, the rest: the shift in the mix of traffic."),
        Field("mix_feature", TEXT, "The input whose mix explains most of a rise, if one does."),
        Field("why", TEXT, "All this in words."),
    ),
)
TABLES = (SLICES, DIAGNOSIS, RUNS)
