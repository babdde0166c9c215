"""The stored days. docs/nightly.md gives the layout.

Each run writes a directory of its own, which counts once its day file is there. Of a date's
complete runs the last to start stands, so two runs never mix and a rerun never counts twice.
"""

from __future__ import annotations

import json
import re
import time
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import replace

import pyarrow as pa

from logsieve.errors import InputError
from logsieve.state.codec import decode, encode
from logsieve.state.day import Day
from logsieve.store.folders import Folder, write_whole
from logsieve.store.lock import exclusive
from logsieve.store.results import from_parquet, to_parquet

STATE_VERSION = 1
_DAY_FILE = re.compile(r"day\.v(\d+)\.arrow")
_RUN = re.compile(r"run=(\d+)-(\d+)-.+")
_UNPUBLISHED = "unpublished.json"
# An unfinished run this old was killed. A younger one may still be at work.
_ABANDONED_SECONDS = 86_400

# Replaces a date's tables. It is given the check that the lock still holds.
Publish = Callable[[str, Mapping[str, pa.Table], Callable[[], None]], None]


class DayStore:
    def __init__(self, folder: Folder) -> None:
        self._folder = folder
        self._days: dict[str, Day] = {}

    def dates(self) -> list[str]:
        """Those that any run has begun."""
        return [name[5:] for name in self._folder.names("") if name.startswith("date=")]

    def read(self, date: str) -> Day | None:
        """The day that stands, with its files as Spark finds them."""
        if not (run := self.standing(date)):
            return None
        if run not in self._days:
            file = next(filter(None, map(_DAY_FILE.fullmatch, self._folder.names(run))))
            where = self._folder.location(run)
            if int(file[1]) > STATE_VERSION:
                raise InputError(f"{where} was stored by a newer logsieve. Upgrade to read it.")
            try:
                day = decode(self._folder.read(f"{run}/{file[0]}"))
            except (pa.ArrowException, OSError, StopIteration) as error:
                raise InputError(
                    f"The stored day {where} cannot be read ({error}). Run --date {date} again."
                ) from None
            self._days[run] = self.located(run, day)
        return self._days[run]

    def standing(self, date: str) -> str | None:
        return next((run for run in reversed(self._runs(date)) if self._is_complete(run)), None)

    def begin(self, date: str, run_id: str) -> str:
        """The new run's directory. Its number, and no clock, puts it after the earlier ones."""
        numbers = [int(_parts(run)[1]) for run in self._runs(date)]
        run = f"date={date}/run={max(numbers, default=0) + 1:06}-{int(time.time())}-{run_id}"
        self._folder.write(f"{run}/_begun", b"")
        return run

    def location(self, run: str) -> str:
        return self._folder.location(f"{run}/scan")

    def scanned_files(self, run: str) -> list[str]:
        """Also drops the summaries, which hold the row sample."""
        self._folder.delete(f"{run}/scan/part=summaries")
        names = self._folder.names(f"{run}/scan/part=states")
        return [f"scan/part=states/{name}" for name in names if name.startswith("part-")]

    def located(self, run: str, day: Day) -> Day:
        return replace(day, files=[self._folder.location(f"{run}/{file}") for file in day.files])

    def commit(self, run: str, day: Day, tables: Mapping[str, pa.Table]) -> None:
        """The tables rest here until they are published, by this run or else by the next."""
        for name, table in tables.items():
            self._folder.write(f"{run}/tables/{name}.parquet", to_parquet(table))
        self._folder.write(f"{run}/{_UNPUBLISHED}", json.dumps(list(tables)).encode())
        write_whole(self._folder, f"{run}/day.v{STATE_VERSION}.arrow", encode(day, "zstd"))

    def abandon(self, run: str) -> None:
        with suppress(OSError):
            self._folder.delete(f"{run}/day.v{STATE_VERSION}.arrow")
            self._folder.delete(run)

    def settle(self, dates: Iterable[str], publish: Publish) -> None:
        """Publish the standing runs that are not published yet, and clear away the others."""
        unsettled = [date for date in dates if self._is_unsettled(date)]
        if not unsettled:
            return
        with exclusive(self._folder) as check:
            for date in unsettled:
                run = self.standing(date)
                if run and self._folder.exists(f"{run}/{_UNPUBLISHED}"):
                    names = json.loads(self._folder.read(f"{run}/{_UNPUBLISHED}"))
                    files = {n: self._folder.read(f"{run}/tables/{n}.parquet") for n in names}
                    publish(date, {n: from_parquet(file) for n, file in files.items()}, check)
                    self._folder.delete(f"{run}/{_UNPUBLISHED}")
                    self._folder.delete(f"{run}/tables")
                for other in self._spent(date):
                    self._folder.delete(other)

    def _is_unsettled(self, date: str) -> bool:
        run = self.standing(date)
        return bool(self._spent(date) or (run and self._folder.exists(f"{run}/{_UNPUBLISHED}")))

    def _spent(self, date: str) -> list[str]:
        runs = {run: self._is_complete(run) for run in self._runs(date)}
        standing = max((run for run in runs if runs[run]), default=None)
        return [
            run
            for run, is_complete in runs.items()
            if run != standing
            and (is_complete or time.time() - int(_parts(run)[2]) > _ABANDONED_SECONDS)
        ]

    def _runs(self, date: str) -> list[str]:
        return [f"date={date}/{n}" for n in self._folder.names(f"date={date}") if _RUN.fullmatch(n)]

    def _is_complete(self, run: str) -> bool:
        return any(map(_DAY_FILE.fullmatch, self._folder.names(run)))


def _parts(run: str) -> re.Match[str]:
    found = _RUN.search(run)
    assert found
    return found
