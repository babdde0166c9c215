"""The tables of `nightly`."""

from logsieve.jobs.diversity import tables as diversity
from logsieve.jobs.evaluate import tables as evaluate
from logsieve.jobs.screen import tables as screen
from logsieve.jobs.tables import BOOL, FLOAT, INT, RUNS, TEXT, TEXTS, Field, Table

_OWNER = Field("feature model", TEXT, "What was measured. Both are null for the day as a whole.")
ALERTS = Table(
    "alerts",
    "alert",
    (
        _OWNER,
        Field("alert", TEXT, "The kind of alert, as `--fail-on` names it."),
        Field("measure", TEXT, "The measure in `daily` that raised it, if one did."),
        Field(
            "value expected", FLOAT, "The day's value, and the median of the earlier days like it."
        ),
        Field("why", TEXT, "What changed, in a sentence."),
        Field("symptoms", TEXTS, "What else alerted that this change would explain."),
    ),
)
DAILY = Table(
    "daily",
    "measure of the day alone",
    (
        _OWNER,
        Field("measure", TEXT, "Its name, such as `rows`, `coverage`, `gain`, `psi` or `auc`."),
        Field("value", FLOAT, "Its value on this day."),
    ),
)
NIGHT_FEATURES = screen.FEATURES.extended(
    Field("psi", FLOAT, "The population stability index of the newest day against an earlier one."),
    Field("days", INT, "How many of the window's days the feature is measured on."),
    Field("last_date", TEXT, "The last of those days."),
    Field("levels_cut", BOOL, "Whether a day pooled its rarest levels, under `--kept-levels`."),
)
NIGHT_RUNS = RUNS.extended(
    Field("dates", TEXTS, "The window's stored days. The counts of rows cover all of them."),
    Field("missing_dates", TEXTS, "The window's dates that are not stored, or were left out."),
    Field("history_days", INT, "How many earlier days the alerts could compare with."),
    Field("failed_on", TEXTS, "The raised alerts that `--fail-on` names."),
)
_UNCHANGED = [
    table
    for table in (*screen.TABLES, *evaluate.OF_MODELS, *diversity.TABLES)
    if table not in (screen.FEATURES, RUNS)
]
TABLES = (NIGHT_FEATURES, *_UNCHANGED, ALERTS, DAILY, NIGHT_RUNS)
