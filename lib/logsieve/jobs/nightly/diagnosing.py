"""Writes the `diagnose` command that would explain a night's alert on a model."""

from __future__ import annotations

import re
from collections.abc import Sequence
from datetime import date, timedelta
from typing import Any
from urllib.parse import unquote

from logsieve import session
from logsieve.jobs.nightly.day_input import days_pattern
from logsieve.jobs.nightly.options import NightlySettings
from logsieve.jobs.screen.typed_text import quoted
from logsieve.options.enriching import Enriching
from logsieve.options.log import Reading, Rows
from logsieve.report.command import command_line
from logsieve.sources.log import Log
from logsieve.state.day import Day

# Under a week shows `diagnose` too little of how days differ.
_REFERENCE_DAYS = 7
# A pattern for every spelling of a date is long.
_DAYS_OF_A_PATTERN = 3
_ISO = "%Y-%m-%d"
_FORMATS = (_ISO, "%Y%m%d", "%Y/%m/%d", "%y%m%d", "%d.%m.%Y")
_BY_ORDER = {"dmy": ("%d/%m/%Y",), "mdy": ("%m/%d/%Y",)}
_SHARED = {*Rows.model_fields, *Reading.model_fields, *Enriching.model_fields}
_SHARED |= {"features", "categorical", "unit"}


def diagnose_command(
    data: Any,
    settings: NightlySettings,
    log: Log,
    day: date,
    earlier: Sequence[Day],
    label: str,
    model: str,
    scores: list[str],
) -> str | None:
    """`scores` are the columns of all models. Return None if this one is not a single column."""
    if model not in scores:
        return None
    where, reference = _conditions(settings, log, _reference_days(earlier), day)
    options = settings.model_dump(include=_SHARED, exclude_defaults=True)
    options |= {"label": [label]} if settings.label else {}
    options["exclude"] = [*settings.exclude, *(other for other in scores if other != model)]
    options["where"] = f"({settings.where}) AND {where}" if settings.where else where
    options |= {"score": model, "reference": reference, "out": "why"}
    return command_line("diagnose", data, options)


def _reference_days(earlier: Sequence[Day]) -> list[date]:
    """Return the latest days on which no figure of all rows alerted, if there are any."""
    quiet = [d for d in earlier if not any(g.alerted and g.segment is None for g in d.gauges)]
    return [date.fromisoformat(one.date) for one in (quiet or earlier)[-_REFERENCE_DAYS:]]


def _conditions(
    settings: NightlySettings, log: Log, before: Sequence[date], day: date
) -> tuple[str, str]:
    """Return the SQL for the rows of all these days, and for those of the days `before`.

    Dates stand in double quotes, which a shell's single quotes hold without escapes.
    """
    name = settings.date_column or ""
    column, example = quoted(name), _as_written(log, name, day)
    formats = (*_FORMATS, *_BY_ORDER.get(settings.date_order or "", ()))
    spelling = next((one for one in formats if example.startswith(f"{day:{one}}")), None)
    if not spelling:
        before = before[-_DAYS_OF_A_PATTERN:]
        where, reference = (
            days_pattern(own, settings.date_order) for own in ([*before, day], before)
        )
        return f"string({column}) rlike r'{where}'", f"string({column}) rlike r'{reference}'"
    width = len(f"{day:{spelling}}")
    text = f"left(string({column}), {width})"

    def listed(days: Sequence[date]) -> str:
        # SQL sees a date with separators as it is written, or as a time if it comes from text.
        forms = dict.fromkeys((spelling, _ISO) if width == len(str(day)) else (spelling,))
        return ", ".join(f'"{one:{form}}"' for one in days for form in forms)

    if spelling != _ISO:
        return f"{text} IN ({listed([*before, day])})", f"{text} NOT IN ({listed([day])})"
    # Spark skips files and partitions by a range.
    where = f'{column} >= "{before[0]}" AND {column} < "{day + timedelta(1)}"'
    between = (before[0] + timedelta(n) for n in range((day - before[0]).days))
    if skipped := [one for one in between if one not in before]:
        where += f" AND {text} NOT IN ({listed(skipped)})"
    return where, f'{column} < "{day}"'


def _as_written(log: Log, name: str, day: date) -> str:
    """Return one of the day's dates as the log spells it."""
    column = next((own for own in log.columns if own.name in log.matching(name)), None)
    if not column:  # A day's own folder has it only in its name.
        folders = re.findall(rf"{re.escape(name)}=([^/ ]*)", log.description, re.IGNORECASE)
        return unquote(folders[-1]) if folders else ""
    if column.type == "time" and not column.from_text:
        return f"{day} 00:00:00"
    return str(session.table_of(log.frame.select(column.slot).limit(1))[0][0])
