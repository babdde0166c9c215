"""Opens one day of a log."""

from __future__ import annotations

import re
from dataclasses import replace
from datetime import date, timedelta
from typing import Any
from urllib.parse import unquote

from pyspark.sql import SparkSession
from pyspark.sql import functions as F

from logsieve import session
from logsieve.columns.spec import FLAW_SLOT
from logsieve.columns.spelling import MONTHS
from logsieve.errors import InputError, listing
from logsieve.jobs.nightly.options import NightlySettings
from logsieve.locations import is_path
from logsieve.sources.log import Log
from logsieve.sources.opening import open_log
from logsieve.store.folders import open_folder

_WAY_OUT = (
    "For 01/02/2024 add --date-order. For seconds since 1970, use "
    "--derive 'day=timestamp_seconds(seconds)' --date-column day."
)


def open_day(spark: SparkSession, data: Any, settings: NightlySettings, day: date) -> Log | None:
    """Open the rows of one date. Return None if the input has a folder for each date but this."""
    name = settings.date_column or ""
    directories = _directories(spark, data, name, day, settings.date_order)
    if directories is None:
        return _filtered(open_log(spark, data, settings), name, day, settings.date_order)
    if not directories:
        return None
    # Opened by itself, a day has its own columns, and no file of another day is touched.
    sql = " ".join([*settings.derive, settings.where or ""])
    if re.search(rf"\b{re.escape(name)}\b", sql, re.IGNORECASE):
        written = unquote(directories[0].rpartition("=")[2])
        constant = f"{name}=decode(X'{written.encode().hex()}', 'UTF-8')"
        settings = settings.model_copy(update={"derive": [constant, *settings.derive]})
    return open_log(spark, directories, settings)


def date_pattern(day: date | None, order: str | None) -> str:
    """Return a regex for a day's spellings, or any day's. A time and zone after it are ignored."""
    year, short, month, named = r"(?:19|20)\d\d", r"\d\d", r"(?:0[1-9]|1[0-2])", "|".join(MONTHS)
    of_month = r"(?:0[1-9]|[12]\d|3[01])"
    loose_month, loose_day = r"(?:0?[1-9]|1[0-2])", r"[0-3]?\d"
    if day:
        year, short, month, of_month = f"{day:%Y %y %m %d}".split()
        named, loose_month, loose_day = MONTHS[day.month - 1], f"0?{day.month}", f"0?{day.day}"
    either_year = f"(?:{year}|{short})"
    spellings = [
        rf"{year}[-/.年]{loose_month}[-/.月]{loose_day}",
        rf"{year}{month}{of_month}(?:\d\d){{0,3}}",
        # YYMMDDHH, except where it could be YYYYMMDD.
        rf"(?!19|20){short}{month}{of_month}[0-2]\d",
        rf"{loose_day}\.{loose_month}\.{year}",
        rf"{loose_day}\.?[- ](?:{named})[a-z]*\.?[- ]{either_year}",
        rf"(?:{named})[a-z]*\.? {loose_day},? {year}",
    ]
    if order:
        first, second = (loose_day, loose_month) if order == "dmy" else (loose_month, loose_day)
        spellings.append(f"{first}[-/]{second}[-/]{either_year}")
    return rf"(?i)^\s*(?:{'|'.join(spellings)})(?!\d)"


def _directories(
    spark: SparkSession, data: Any, name: str, day: date, order: str | None
) -> list[str] | None:
    """The day's directories with data in them, or None if the input is not laid out by date."""
    inputs = data if isinstance(data, list | tuple) else [data]
    paths = [str(item) for item in inputs if isinstance(item, str) or hasattr(item, "__fspath__")]
    if not paths or not is_path(paths[0]) or session.is_connect(spark):
        return None
    found = []
    for path in paths:
        folder = open_folder(spark, path)
        names = folder.names("")
        parts = {entry: unquote(entry).partition("=") for entry in names}
        values = {e: value for e, (key, _, value) in parts.items() if key.lower() == name.lower()}
        # A table format keeps its log beside the directories, and only it knows the live files.
        if not values or {"_delta_log", ".hoodie"} & set(names):
            return None
        if not any(re.match(date_pattern(None, order), value) for value in values.values()):
            raise InputError(f"--date-column: {listing(values, 3)} name no dates. {_WAY_OUT}")
        found += [
            f"{path.rstrip('/')}/{entry}"
            for entry, value in values.items()
            if re.match(date_pattern(day, order), value)
            and any(file[0] not in "_." for file in folder.names(entry))
        ]
    return found


def _filtered(log: Log, name: str, day: date, order: str | None) -> Log:
    """Spark prunes partitions by any condition on their column alone."""
    column = log.single(name, "--date-column")
    value, stored = F.col(column.slot), log.frame.schema[column.slot].dataType.simpleString()
    frame = log.frame
    if stored in ("date", "timestamp", "timestamp_ntz"):
        zone = " 00:00:00Z" if stored == "timestamp" else ""
        start, end = (F.lit(f"{day + timedelta(n)}{zone}").cast(stored) for n in (0, 1))
        is_wanted = (value >= start) & (value < end)
    else:
        text = value.cast("string")
        # A row with no readable date would otherwise belong to no day, and vanish.
        is_unreadable = ~text.rlike(date_pattern(None, order)) & ~F.trim(text).isin(
            "", *column.missing
        )
        is_wanted = text.rlike(date_pattern(day, order)) | is_unreadable
        fault = F.lit(f"--date-column: {column.name!r} is not a date").alias("fault")
        example = F.format_string("'%s'. %s", text.substr(1, 60), F.lit(_WAY_OUT)).alias("example")
        flaws = [F.col(FLAW_SLOT)] if FLAW_SLOT in frame.columns else []
        flaws.append(F.when(is_unreadable, F.struct(fault, example)))
        frame = frame.withColumn(FLAW_SLOT, F.coalesce(*flaws))
    return replace(log, frame=frame.where(is_wanted))
