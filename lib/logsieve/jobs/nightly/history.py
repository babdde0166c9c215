"""The stored days that a night builds on, and whether it may."""

from __future__ import annotations

from dataclasses import dataclass
from datetime import date, timedelta
from functools import cached_property
from typing import Any

from logsieve.errors import InputError, listing
from logsieve.jobs.nightly.alerts import HISTORY_DAYS
from logsieve.jobs.nightly.options import NightlySettings
from logsieve.options.declaring import flag
from logsieve.state.day import Day, Gauge
from logsieve.store.days import DayStore


def dates_up_to(last: date, count: int) -> list[str]:
    return [str(last - timedelta(back)) for back in reversed(range(count))]


@dataclass(frozen=True)
class History:
    store: DayStore
    settings: NightlySettings
    date: date

    @cached_property
    def window(self) -> list[str]:
        return dates_up_to(self.date, self.settings.window)

    @cached_property
    def _earlier(self) -> list[Day]:
        before = [begun for begun in self.store.dates() if begun < str(self.date)]
        wanted = sorted({*before[-HISTORY_DAYS:], *(set(before) & set(self.window))})
        return list(filter(None, map(self.store.read, wanted)))

    @property
    def names(self) -> list[str]:
        """Of every column that the log has had."""
        return self._earlier[-1].names if self._earlier else []

    def made_with(self, shaping: dict[str, Any], warnings: list[str]) -> list[Day]:
        """The earlier days that were stored under these settings.

        Any other is refused, unless this run's last window will be free of it.
        """
        dates = self.settings.dates
        final = dates_up_to(dates[-1], self.settings.window)
        first_read = str(dates[0] - timedelta(self.settings.restate))
        others = {day.date: why for day in self._earlier if (why := _difference(day, shaping))}
        if staying := [stored for stored in others if stored in final and stored < first_read]:
            raise InputError(
                f"The day {staying[0]} was stored {others[staying[0]]}, and cannot be merged with "
                f"this one. Read the window again with --date {staying[0]}..{dates[-1]}, or choose "
                "another --out."
            )
        if left_out := [stored for stored in others if stored in self.window]:
            warnings.append(
                f"{listing(left_out)} were stored under other settings, and are left out."
            )
        return [day for day in self._earlier if day.date not in others]

    def as_first_seen(self, shaping: dict[str, Any]) -> list[Gauge]:
        """A restated day keeps its figures, or every new day would seem to lack its late clicks."""
        day = self.store.read(str(self.date)) if self.date < self.settings.dates[0] else None
        return day.gauges if day and not _difference(day, shaping) else []


def _difference(day: Day, shaping: dict[str, Any]) -> str | None:
    for key, now in shaping.items():
        if (then := day.settings.get(key, now)) != now:
            option, _, column = key.partition(" ")
            name = flag(option) + f" of {column!r}" * bool(column)
            return f"with {name} {_as_text(then)}, where it is now {_as_text(now)}"
    return None


def _as_text(value: Any) -> str:
    if isinstance(value, bool) or value in (None, []):
        return "set" if value else "not set"
    return f"as {value!r}"
