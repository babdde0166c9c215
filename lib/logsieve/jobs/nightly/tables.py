"""The tables of `nightly`."""

from logsieve.jobs.diversity import tables as diversity
from logsieve.jobs.evaluate import tables as evaluate
from logsieve.jobs.screen import tables as screen
from logsieve.jobs.tables import BOOL, FLOAT, INT, RUNS, TEXT, TEXTS, Field, Table

ALERTS = Table(
    "alerts",
    "",
    (
        Field("feature model alert measure", TEXT, ""),
        Field("value expected", FLOAT, ""),
        Field("why", TEXT, ""),
    ),
)
DAILY = Table(
    "daily",
    "",
    (
        Field("feature model measure", TEXT, ""),
        Field("value", FLOAT, ""),
    ),
)
NIGHT_FEATURES = screen.FEATURES.extended(
    Field("psi", FLOAT, ""),
    Field("days", INT, ""),
    Field("last_date", TEXT, ""),
    Field("levels_cut", BOOL, ""),
)
NIGHT_RUNS = RUNS.extended(
    Field("dates", TEXTS, ""),
    Field("missing_dates", TEXTS, ""),
    Field("history_days", INT, ""),
    Field("failed_on", TEXTS, ""),
)
_UNCHANGED = [
    table
    for job in (screen, evaluate, diversity)
    for table in job.TABLES
    if table not in (screen.FEATURES, RUNS)
]
TABLES = (NIGHT_FEATURES, *_UNCHANGED, ALERTS, DAILY, NIGHT_RUNS)
