"""Opens one day of a log."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from datetime import date, timedelta
from functools import cached_property
from typing import Any
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
from pyspark.errors import AnalysisException, UnsupportedOperationException
from pyspark.sql import SparkSession
from pyspark.sql import functions as F

from logsieve import session
from logsieve.columns.spec import FLAW_SLOT, Column
from logsieve.columns.spelling import ENDS_IN_OFFSET, day_patterns, parse_times
from logsieve.computed.enriching import with_missing
from logsieve.computed.histories import days_needed
from logsieve.computed.preparing import prepared
from logsieve.engine.flow import in_frame
from logsieve.errors import EmptyInput, InputError, listing
from logsieve.features.steps.pipeline import Pipeline
from logsieve.jobs.nightly.late_rows import days_late
from logsieve.jobs.nightly.options import NightlySettings
from logsieve.jobs.transform import storage
from logsieve.jobs.transform.main import fitted_columns_step
from logsieve.locations import TABLE, is_path, is_table
from logsieve.options.enriching import Enriching
from logsieve.options.log import LogSettings
from logsieve.sources.event_time import NO_TIME, with_time
from logsieve.sources.lineage import has_window, holds, mentions
from logsieve.sources.log import Log
from logsieve.sources.opening import open_input
from logsieve.sources.plan.tables import catalog_column, partitions_in_metadata
from logsieve.sources.sql.derive import name_and_sql, with_derived
from logsieve.sources.text.lines import utc_days_ahead
from logsieve.state.periods import DAY
from logsieve.store.folders import open_folder

# Where one of these lies beside the folders, only it knows which files count.
_LOGS_OF_FILES = {"_delta_log", ".hoodie", "_spark_metadata"}
_WAY_OUT = (
    "For 01/02/2024 add --date-order. For seconds since 1970, use "
    "--derive 'day=timestamp_seconds(seconds)' --date-column day."
)


def open_day(spark: SparkSession, data: Any, settings: NightlySettings, day: date) -> Log | None:
    """Open the rows of one date. Return None if it is plain before the scan that there are none."""
    try:
        return _with_its_past(_DayReader(spark, data, settings), day)
    except EmptyInput:
        return None


def _with_its_past(reader: _DayReader, day: date) -> Log:
    settings, name, why = reader.settings, reader.name, ""
    if not settings.needs_time:
        # The night's own date orders its window, so no other time is looked for.
        settings = settings.model_copy(update={"time": NO_TIME})
    elif settings.time is None:
        time, why = _evident_time(reader.rows([day]), settings, reader.has_folders)
        settings = settings.model_copy(update={"time": time})

    fit = fit_of(reader.spark, settings)
    histories = [one for one in with_those_of_fit(settings, fit) if one.history]
    # A window of --derive may need any other day. So may a history whose window is no span, or
    # whose events are known late.
    needs_all = any(map(has_window, settings.derive)) or not all(
        history.longest_window and not history.waits for history in histories
    )
    reach, scans, cautions = 0, list[str](), list[str]()
    for history in [] if needs_all else histories:
        late, own = 0, reader.rows([day])
        # No row is late by its own date. With a date that --derive makes, every day is read.
        is_by_date = (history.time or NO_TIME).casefold() in (name.casefold(), NO_TIME)
        if not is_by_date and (reader.has_folders or own.matching(name)):
            late, warnings = days_late(reader.dated(own, day, history), history, day)
            scans, cautions = [*scans, "late"], cautions + warnings
        reach = max(reach, late + days_needed(history))
    days = [day - timedelta(back) for back in range(reach, -1, -1)]

    is_narrowed = reader.has_folders or histories or settings.join
    log = reader.rows(days) if is_narrowed and not needs_all else reader.whole(day)
    of_fit = fitted_columns_step(settings.fitted) or (lambda log: log)

    def own_day(log: Log) -> Log:
        return _filtered(of_fit(log), reader.data, name, [day], settings.date_order)

    is_alone = reader.has_folders and not needs_all and not reader.folders(days[:-1])
    log = prepared(reader.dated(log, day, settings), settings, of_fit if is_alone else own_day)
    return replace(log, time_why=why, scans=scans + log.scans, cautions=log.cautions + cautions)


@dataclass(frozen=True)
class _DayReader:
    """Opens days of an input, by their folders if it has a folder for each date."""

    spark: SparkSession
    data: Any
    settings: NightlySettings
    _opened: dict[tuple[date, ...], Log] = field(default_factory=dict)

    @property
    def name(self) -> str:
        return self.settings.date_column or ""

    @property
    def has_folders(self) -> bool:
        return self._listed is not None

    @cached_property
    def _listed(self) -> dict[str, str] | None:
        return _dated_folders(self.spark, self.data, self.name)

    @cached_property
    def _whole(self) -> Log:
        return open_input(self.spark, self.data, self.settings)

    def folders(self, days: Sequence[date]) -> list[str]:
        listed = self._listed or {}
        wanted = _of_days(listed.values(), days, self.settings.date_order) if days else []
        return [folder for folder, value in listed.items() if value in wanted]

    def whole(self, day: date) -> Log:
        self._require(day)
        return self._whole

    def rows(self, days: Sequence[date]) -> Log:
        """Open a run of days. If --derive makes the date, the other days are still there."""
        if (key := tuple(days)) not in self._opened:
            self._require(days[-1])
            if self.has_folders:
                log = open_input(self.spark, self.folders(days), self.settings, as_text=self.name)
            elif (log := self._whole).matching(self.name):
                log = _filtered(log, self.data, self.name, days, self.settings.date_order)
            self._opened[key] = log
        return self._opened[key]

    def dated(self, log: Log, day: date, settings: LogSettings) -> Log:
        """Let the options use the date. It is no column of its own folder, so there it is added."""
        uses = [*(name_and_sql(one)[1] for one in settings.derive), settings.where or ""]
        is_used = holds(self.name, settings.time or "") or any(mentions(s, self.name) for s in uses)
        if not (self.has_folders and is_used):
            return log
        if names := log.matching(self.name):
            # Its type was not guessed, so that SQL sees it as spelled. As text, it may be a time.
            columns = [replace(c, type="text") if c.name in names else c for c in log.columns]
            return replace(log, columns=columns)
        written = unquote(self.folders([day])[0].rpartition("=")[2])
        return with_derived(log, [f"{self.name}=decode(X'{written.encode().hex()}', 'UTF-8')"])

    def _require(self, day: date) -> None:
        if self.has_folders and not self.folders([day]):
            raise EmptyInput(f"The input has no folder of {day}.")


def fit_of(spark: SparkSession, settings: NightlySettings) -> Pipeline | None:
    return storage.load(spark, settings.fitted).pipeline if settings.fitted else None


def with_those_of_fit(settings: NightlySettings, fit: Pipeline | None) -> list[NightlySettings]:
    """Return the night's settings, and then those with which its fit computes columns."""
    found = [settings]
    if fit:
        stored = {
            name: fit.enriching[name] for name in Enriching.model_fields if name in fit.enriching
        }
        derive = [*settings.derive, *fit.derive]
        of_fit = dict(Enriching.model_validate(stored), derive=list(dict.fromkeys(derive)))
        found.append(settings.model_copy(update=of_fit))
    return found


def _evident_time(own: Log, settings: NightlySettings, has_folders: bool) -> tuple[str, str]:
    """Return the time of a day's rows, and why it is that column.

    The date column gives way to any other time, since late rows make the two disagree.
    """
    name = settings.date_column or ""
    own = with_missing(own, settings.missing, of_known_columns=True)
    try:
        own = with_time(own, settings, own.columns)
    except InputError:
        own = with_time(own, settings, [c for c in own.columns if c.name not in own.matching(name)])
    if own.time:
        return own.time.name, own.time_why
    if has_folders:
        return name, f"The rows' time is {name!r}, because it partitions the log."
    return NO_TIME, ""


def date_pattern(day: date | None, order: str | None) -> str:
    """Return a regex for a day's spellings, or any day's. A time and zone after it are ignored."""
    year, short, month_day = r"(?:19|20)\d\d", r"\d\d", r"(?:0[1-9]|1[0-2])(?:0[1-9]|[12]\d|3[01])"
    if day:
        year, short, month_day = f"{day:%Y %y %m%d}".split()
    # YYYYMMDD with or without a time, and YYMMDDHH except where it could be YYYYMMDD.
    numbers = [rf"{year}{month_day}(?:\d\d){{0,3}}", rf"(?!19|20){short}{month_day}[0-2]\d"]
    spellings = [*day_patterns(day, order == "dmy" if order else None), *numbers]
    return rf"(?i)^\s*(?:{'|'.join(spellings)})(?!\d)"


def _dated_folders(spark: SparkSession, data: Any, name: str) -> dict[str, str] | None:
    """Return each folder and its date as it is spelled, or None if the input has no such folders.

    Spark could prune the whole input instead, but it would first list the files of every day, and
    merge their schemas. Which files these folders hold is still for Spark to say.
    """
    inputs = data if isinstance(data, list | tuple) else [data]
    paths = [os.fspath(item) for item in inputs if isinstance(item, str | os.PathLike)]
    if not paths or not is_path(paths[0]) or session.is_connect(spark):
        return None
    found: dict[str, str] = {}
    for path in paths:
        entries = open_folder(spark, path).names("")
        values = {entry: value for entry in entries if (value := _value_in(entry, name))}
        if not values or _LOGS_OF_FILES & {*entries}:
            return None
        found |= {f"{path.rstrip('/')}/{entry}": value for entry, value in values.items()}
    return found


def _value_in(partition: str, name: str) -> str | None:
    """Return a column's value in a partition's name, such as dt=2024-05-01/site=a."""
    pairs = (folder.partition("=") for folder in partition.split("/"))
    return next((unquote(v) for key, _, v in pairs if unquote(key).lower() == name.lower()), None)


def days_pattern(days: Sequence[date], order: str | None) -> str:
    return "(?i)" + "|".join(date_pattern(day, order).removeprefix("(?i)") for day in days)


def _of_days(values: Collection[str], days: Sequence[date], order: str | None) -> list[str]:
    """Return those of a partition column's values that spell one of the days."""
    any_day, wanted = re.compile(date_pattern(None, order)), re.compile(days_pattern(days, order))
    if not any(map(any_day.match, values)):
        raise InputError(f"--date-column: {listing(values, 3)} name no dates. {_WAY_OUT}")
    zoned = [value for value in values if re.search(ENDS_IN_OFFSET, value)]
    texts = pa.array([value.strip() for value in zoned], pa.string())
    seconds = parse_times(texts, order == "dmy" if order else None)
    in_utc = {
        value: str(np.datetime64(int(instant // DAY), "D"))
        for value, instant in zip(zoned, seconds, strict=True)
        if not np.isnan(instant)
    }
    return sorted({value for value in values if wanted.match(in_utc.get(value, value))})


def _partition_values(log: Log, data: Any, column: Column) -> list[str]:
    """Return a partition column's values, which a metastore knows without listing any folder."""
    if column.name in log.partitions:
        return log.partitions[column.name]
    if values := partitions_in_metadata(log.frame, column.slot):
        return values
    origin = catalog_column(log.frame, column.slot)
    if not origin and isinstance(data, str) and is_table(data):
        origin = data.removeprefix(TABLE), column.name
    if not origin:
        return []
    table, name = origin
    try:
        shown = log.frame.sparkSession.sql(f"SHOW PARTITIONS {table}").select("partition").collect()
    except (AnalysisException, UnsupportedOperationException):  # It has none in a metastore.
        return []
    return sorted({value for [partition] in shown if (value := _value_in(partition, name))})


def _filtered(log: Log, data: Any, name: str, days: Sequence[date], order: str | None) -> Log:
    """Keep the rows of a run of days. A metastore prunes only by a plain comparison or IN."""
    column = log.single(name, "--date-column")
    log = in_frame(log) if column.slot in log.stage_types else log
    value, stored = F.col(column.slot), log.frame.schema[column.slot].dataType.simpleString()
    frame = log.frame
    if stored in ("date", "timestamp", "timestamp_ntz"):
        zone = " 00:00:00Z" if stored == "timestamp" else ""
        start, end = (F.lit(f"{d}{zone}").cast(stored) for d in (days[0], days[-1] + timedelta(1)))
        is_wanted = (value >= start) & (value < end)
    elif partitions := _partition_values(log, data, column):
        wanted = _of_days(partitions, days, order)
        is_wanted = (
            value.isin([F.lit(one).cast(stored) for one in wanted]) if wanted else F.lit(False)
        )
    else:
        text = value.cast("string")
        # A row with no readable date would otherwise belong to no day, and vanish.
        is_unreadable = ~text.rlike(date_pattern(None, order)) & ~F.trim(text).isin(
            "", *column.missing
        )
        is_wanted, ahead = is_unreadable, utc_days_ahead(text)
        for shift in (0, 1, -1):
            written = days_pattern([day - timedelta(shift) for day in days], order)
            is_wanted |= text.rlike(written) & (ahead == shift)
        fault = F.lit(f"--date-column: {column.name!r} is not a date").alias("fault")
        example = F.format_string("'%s'. %s", text.substr(1, 60), F.lit(_WAY_OUT)).alias("example")
        flaws = [F.col(FLAW_SLOT)] if FLAW_SLOT in frame.columns else []
        flaws.append(F.when(is_unreadable, F.struct(fault, example)))
        frame = frame.withColumn(FLAW_SLOT, F.coalesce(*flaws))
    return replace(log, frame=frame).where(is_wanted)
