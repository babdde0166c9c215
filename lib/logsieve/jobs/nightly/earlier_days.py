"""Which stored days a night builds on: those with its settings, and for each column its type."""

from __future__ import annotations

import hashlib
import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from datetime import date, timedelta
from functools import cached_property
from typing import Any

from logsieve.errors import InputError, listing
from logsieve.features.history.windows import seconds_of
from logsieve.jobs.nightly.addresses import address_of
from logsieve.jobs.nightly.day_input import fit_of, with_those_of_fit
from logsieve.jobs.nightly.day_task import DayPlan
from logsieve.jobs.nightly.options import NightlySettings
from logsieve.measures.target import TRUTHS, class_key
from logsieve.options.enriching import A_DATAFRAME, Enriching
from logsieve.options.fields import flag
from logsieve.options.log import Reading
from logsieve.redaction import redacted
from logsieve.sources.log import Log
from logsieve.sources.roles import expand
from logsieve.state.day import Day, Gauge
from logsieve.store.days import DayStore, is_same

# Alerts compare a day with up to this many earlier ones.
_COMPARED_DAYS = 28
# A column that would fill this many of a day's rows does not leave them all empty by chance.
_SURELY_FILLED = 20
# The options that change what a day's states mean. Every reading option does, except that
# --derive and --missing count column by column, and --json-field only adds columns.
_SHAPE_READING = [n for n in Reading.model_fields if n not in ("derive", "missing", "json_field")]
# This key of a day's settings holds a side table's address, which is not itself compared.
_SIDE_TABLE = "side_table"
_IF_MOVED = " If the side table only has a new address, add --moved for one run."
_SHAPE_ROWS = (
    "label positive task weight impressions clicks negative_rate segment_by unit seed "
    "date_column baseline"
)
_SHAPE_MODELS = (
    "threshold classes trained_rate group at group_weight ap_divisor ndcg_gain "
    "empty_queries unreturned null_scores"
)


@dataclass(frozen=True)
class EarlierDays:
    """The stored days before `date`. `shaping` is always what `shaping_settings` returns."""

    store: DayStore
    settings: NightlySettings
    date: date
    # The night's labels, with the one in question first.
    labels: Sequence[str] = ()

    @cached_property
    def window(self) -> list[str]:
        return _dates_up_to(self.date, self.settings.window)

    @cached_property
    def _earlier(self) -> list[Day]:
        before = [begun for begun in self.store.dates() if begun < str(self.date)]
        wanted = sorted({*before[-_COMPARED_DAYS:], *(set(before) & set(self.window))})
        return [day for day in map(self._read, wanted) if day]

    def _read(self, stored: str) -> Day | None:
        """A label may be added. A day that has none of the night's labels is left to be refused."""
        if not (day := self.store.read(stored)):
            return None
        by_label = {own.settings["label"]: own for own in (day, *day.other_labels)}
        return by_label.get(self.labels[0]) if by_label.keys() & set(self.labels) else day

    @property
    def names(self) -> list[str]:
        """The name of every column that the log has had."""
        before = (date for date in reversed(self.store.dates()) if date < str(self.date))
        return next((day.names for date in before if (day := self.store.read(date))), [])

    def side_tables(self, log: Log, time: str | None) -> dict[str, Any]:
        """Return the settings that say where each joined column came from.

        A table keeps the name under which it was first stored, however its address changes later.
        """
        found: dict[str, Any] = {}
        for given, columns in log.joined.items():
            [join] = Enriching.model_validate({"join": given}).join
            source = None if join.source == A_DATAFRAME else join.source
            address = address_of(log.frame.sparkSession, source, self.store.root)
            for column in columns:
                key = f"{_SIDE_TABLE} {column}"
                table = {"name": address[0] if address else A_DATAFRAME, "address": address}
                then = next(
                    (d.settings[key] for d in self._earlier[::-1] if key in d.settings), None
                )
                if then and (self.settings.moved or is_same(then["address"], address)):
                    table = {"name": then["name"], "address": address or then["address"]}
                found[key] = table
                found[f"join {column}"] = str(join.model_copy(update={"input": table["name"]}))
                found |= {f"time {column}": time} if join.asof else {}
        return redacted(found)

    def mergeable_days(self, shaping: dict[str, Any], warnings: list[str]) -> list[Day]:
        """Return the earlier days that were stored under these settings.

        Any other day is an error if it lies in this run's last window and is not read again.
        """
        dates = self.settings.dates
        final = _dates_up_to(dates[-1], self.settings.window)
        first_read = str(dates[0] - timedelta(self.settings.restate))
        others = {day.date: why for day in self._earlier if (why := _difference(day, shaping))}
        if staying := [stored for stored in others if stored in final and stored < first_read]:
            raise InputError(
                f"The day {staying[0]} was stored {others[staying[0]]}, and cannot be merged with "
                f"this one. Read the window again with --date {staying[0]}..{dates[-1]}, or choose "
                f"another --out.{_IF_MOVED if others[staying[0]].startswith('with --join') else ''}"
            )
        if left_out := [stored for stored in others if stored in self.window]:
            warnings.append(
                f"{listing(left_out)} were stored under other settings, and are left out."
            )
        days = [day for day in self._earlier if day.date not in others]
        if old := [d.date for d in days if d.date in self.window and _lacks_window(d, shaping)]:
            warnings.append(
                f"An earlier release stored {listing(old)}. If each date has its own folder, "
                "its --derive windows saw only one day's rows, and they now read every day. Read "
                f"those days again with --date {old[0]}..{self.date}."
            )
        return days

    def original_gauges(self, shaping: dict[str, Any]) -> list[Gauge]:
        """Return the stored gauges of a day that --restate reads again, and else none.

        Every new day lacks its late clicks, so it must be compared with days that lacked theirs.
        """
        day = self._read(str(self.date)) if self.date < self.settings.dates[0] else None
        return day.gauges if day and not _difference(day, shaping) else []


def shaping_settings(
    log: Log, settings: NightlySettings, plan: DayPlan, time: str | None
) -> dict[str, Any]:
    """Return the settings that change what the day's states mean, by "option" or "option column".

    Two days merge if they agree on the keys that both have, so a column or a model may be added.
    """
    names = f"{_SHAPE_ROWS} {_SHAPE_MODELS}" if plan.evaluation else _SHAPE_ROWS
    shaping = {name: getattr(settings, name) for name in (*names.split(), *_SHAPE_READING)}
    shaping["label"] = plan.screen.labels[0][1].name
    shaping |= {f"window {name}": True for name, own in log.derived.items() if own.has_window}
    fit = fit_of(log.frame.sparkSession, settings)
    for one in reversed(with_those_of_fit(settings, fit)):
        shaping |= _of_computed_columns(one, time if one is settings else one.time)
    if fit:
        learnt = json.dumps([asdict(one) for one in fit.transforms], sort_keys=True)
        digest = hashlib.sha256(learnt.encode()).hexdigest()[:12]
        shaping |= {f"fitted {name}": digest for name in fit.outputs}
    markers = [marker.partition("=") for marker in settings.missing]
    shaping["missing"] = sorted("".join(m) for m in markers if not (m[0] and m[1]))
    for name in {column.name for column in plan.job.columns}:
        own = (
            value for of, equals, value in markers if equals and of.casefold() == name.casefold()
        )
        shaping[f"missing {name}"] = sorted(own)
    categorical = expand(log, settings.categorical, "--categorical")
    for feature in plan.screen.features:
        shaping[f"categorical {feature.name}"] = feature.name in categorical
        shaping[f"cap {feature.name}"] = feature.cap
        shaping[f"lists {feature.name}"] = feature.column.separator
    return redacted(shaping)


def _of_computed_columns(settings: NightlySettings, time: str | None) -> dict[str, Any]:
    derived = (given.partition("=") for given in settings.derive)
    found: dict[str, Any] = {f"derive {name.strip()}": sql.strip() for name, _, sql in derived}
    # A shorter window may be added. The longest bounds the prior and `since_last`.
    reach = max(settings.windows, key=seconds_of) if settings.longest_window else "all"
    if settings.history_refresh:
        reach += f" and --history-refresh {settings.history_refresh}"
    of_each = {"label_delay": settings.label_delay, "time": time, "history_window": reach}
    of_each["label_time"] = settings.label_time
    for history in settings.history:
        found |= {f"{option} {history}": value for option, value in of_each.items()}
    return found


def days_of_column(name: str, days: Sequence[Day]) -> list[Day]:
    """Return the days on which the column has the type of its newest values.

    A column that is added to a table on 3 May shows as all null on earlier days. Those days are
    left out too, unless the column is so rare that an empty day is to be expected.
    """
    present = [day for day in days if name in day.columns]
    filled = [day for day in present if day.columns[name].coverage != 0]
    newest = (filled or present)[-1].columns[name]
    alike = [day for day in present if day.columns[name].found_type == newest.found_type]
    if not filled or not (coverage := filled[0].columns[name].coverage):
        return alike
    return [
        day
        for day in alike
        if day.date >= filled[0].date or coverage * day.head.tally.rows_used < _SURELY_FILLED
    ]


def with_same_classes(stored: Sequence[Day], day: Day, settings: NightlySettings) -> list[Day]:
    """Return the stored days whose label means what this day's does, unlike 0/1 and -1/1.

    A day may lack a class by chance. With --positive or a numeric --task, no value is strange.
    """
    if settings.positive is not None or settings.task in ("regression", "ranking"):
        return list(stored)
    now, classes = _class_events(day), [_class_events(one) for one in stored]
    is_binary = 2 * sum(len(one) <= 2 for one in classes) >= len(classes)

    def is_alike(other: Day, then: Counter[str]) -> bool:
        fewer, more = sorted((then, now), key=len)
        if len(fewer) == len(more) == 2:
            return fewer.keys() == more.keys()
        if is_binary and 2 in (len(fewer), len(more)):
            # Further values would turn two classes into another task.
            two, rest = (fewer, more) if len(fewer) == 2 else (more, fewer)
            return not _surely_lacks(two, rest)
        is_renamed = _surely_lacks(then, now) and _surely_lacks(now, then)
        return not (is_renamed and (other.head.labels.words or day.head.labels.words))

    return [one for one, then in zip(stored, classes, strict=True) if is_alike(one, then)]


def _class_events(day: Day) -> Counter[str]:
    labels, events = day.head.labels, Counter[str]()
    for name, count in zip(
        labels.names, labels.totals.by_label("events", len(labels)), strict=True
    ):
        events[str(TRUTHS.get(name.casefold(), class_key(name)))] += round(count)
    return +events


def _surely_lacks(day: Counter[str], other: Counter[str]) -> bool:
    """Return whether classes of the other day are too frequent to be absent by chance."""
    absent = sum(events for name, events in other.items() if name not in day)
    return absent > 1 and absent * day.total() >= _SURELY_FILLED * other.total()


def _dates_up_to(last: date, count: int) -> list[str]:
    return [str(last - timedelta(back)) for back in reversed(range(count))]


def _difference(day: Day, shaping: dict[str, Any]) -> str | None:
    """Describe the first setting in which the stored day differs, if there is one."""
    for key, now in shaping.items():
        option, _, column = key.partition(" ")
        if option != _SIDE_TABLE and redacted(then := day.settings.get(key, now)) != now:
            name = f"{flag(option)} of {column!r}" if column else flag(option)
            return f"with {name} {_as_text(then)}, where it is now {_as_text(now)}"
    return None


def _lacks_window(day: Day, shaping: dict[str, Any]) -> bool:
    """Return whether the day derived a column by a window, before that was recorded."""
    names = [key.removeprefix("window ") for key in shaping if key.startswith("window ")]
    return any(f"derive {n}" in day.settings and f"window {n}" not in day.settings for n in names)


def _as_text(value: Any) -> str:
    if isinstance(value, bool) or value in (None, []):
        return "set" if value else "not set"
    return f"as {value!r}"
