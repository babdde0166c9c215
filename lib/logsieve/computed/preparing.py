"""Takes an input through the options that shape it, to the log that a job scans."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from pyspark.sql import SparkSession

from logsieve.computed.enriching import enriched, with_missing, with_shortfalls_counted
from logsieve.errors import InputError
from logsieve.options.log import LogSettings
from logsieve.sources.event_time import with_time
from logsieve.sources.log import Log
from logsieve.sources.opening import open_input
from logsieve.sources.roles import refuse_ambiguous
from logsieve.sources.sql.derive import with_where

# The last step that sees all rows. It adds a fit's history, or keeps a night's own day.
Step = Callable[[Log], Log]


def open_log(
    spark: SparkSession, data: Any, settings: LogSettings, step: Step | None = None
) -> Log:
    """`data` is a Spark or pandas DataFrame, an INPUT string, a path, or a list of paths."""
    name = getattr(settings, "known_name", "")
    reading = settings.model_copy(update={"label": [name]}) if name else settings
    return prepared(open_input(spark, data, reading), settings, step)


def prepared(log: Log, settings: LogSettings, step: Step | None = None) -> Log:
    """Add the new columns, and only then apply --where, so that earlier rows serve as warm-up."""
    log = with_missing(log, settings.missing, of_known_columns=True)
    log = with_time(log, settings, log.columns)
    if settings.needs_time and not log.time_names:
        raise InputError("--history and `asof` need each row's time. Name its column with --time.")
    log = enriched(log, settings.model_copy(update={"time": next(iter(log.time_names), None)}))
    if not log.time_names:
        log = with_time(log, settings, [c for c in log.columns if c.name in log.derived])
    refuse_ambiguous(log, log.times[:1])
    log = with_where(step(log) if step else log, settings.where)
    return with_shortfalls_counted(with_missing(log, settings.missing), settings.reader)
