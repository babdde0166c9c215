"""The daily states of `nightly`, stored as `date=D/run=<number>-<start>-<run_id>/`.

Each run scans into a directory of its own, which is complete once its day file is there. Of a
date's complete runs, the last to start counts, so runs never mix and a rerun never counts twice.
Nothing but such directories is ever deleted, and only in a folder that belongs to this monitor.
"""

from __future__ import annotations

import json
import re
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace

import pyarrow as pa

from logsieve.errors import InputError, listing, shortened
from logsieve.state.codec import decode, encode
from logsieve.state.day import Day
from logsieve.store.catalog import NightCatalog
from logsieve.store.directories import NightDirectory
from logsieve.store.folders import Folder, resume_move
from logsieve.store.publisher import Record

# The spellings of a path, a table or a query. A DataFrame has none.
Address = list[str]

STATE_VERSION = 2
# Says whose days a folder holds. Its first commit writes it.
_MARKER = "_monitor.json"
_MARKER_VERSION = 1
_ROLES = {"out": "--out", "input": "INPUT"}
_DATE = re.compile(r"date=\d{4}-\d\d-\d\d")
_DAY_FILE = re.compile(r"day\.v(\d+)\.arrow")
_RUN = re.compile(r"run=\d{6,}-\d{9,}-.+")
_STAGED_DAY = "_staged_day"
_NO_RUN = "removed"
# An incomplete run this old was killed. A younger one may still be at work.
_ABANDONED_SECONDS = 86_400
# How many of the newest dates are searched for what killed runs left.
_RECOVERED_DATES = 60


class DayStore:
    """Reads stored days, and publishes a new one together with its night's tables."""

    def __init__(
        self,
        folder: Folder,
        publisher: NightDirectory | NightCatalog,
        monitor: Mapping[str, Address],
        has_moved: bool = False,
    ) -> None:
        """`monitor` has the addresses "out" and "input". If it `has_moved`, they may be new."""
        self._folder, self._publisher = folder, publisher
        self._monitor, self._has_moved = monitor, has_moved
        self._days: dict[str, Day] = {}
        publisher.takes_turns, publisher.on_commit = True, self._complete

    def recover(self) -> None:
        """Refuse a folder or an OUT that is another's. Finish or delete what killed runs left."""
        self._require_own()
        self._publisher.prepare()
        for date in self.dates()[-_RECOVERED_DATES:]:
            run = self._latest(date)
            if run and self._folder.exists(left := f"{run}/unpublished.json"):
                raise InputError(
                    f"A run of an earlier logsieve was killed before it published {date}. Delete "
                    f"{self._folder.location(left)}, and run --date {date} again."
                )
            self._delete_spent_runs(date)

    def dates(self) -> list[str]:
        """Return the dates that a run has begun."""
        return [name[5:] for name in self._folder.names("") if _DATE.fullmatch(name)]

    def read(self, date: str) -> Day | None:
        """Load the latest committed state of a date."""
        if not (run := self._latest(date)):
            return None
        if run not in self._days:
            where, version = self._folder.location(run), self._version(run)
            if version > STATE_VERSION:
                raise InputError(f"{where} was stored by a newer logsieve. Upgrade to read it.")
            try:
                day = decode(self._folder.read(f"{run}/day.v{version}.arrow"))
            except (pa.ArrowException, OSError, StopIteration) as error:
                raise InputError(
                    f"The stored day {where} cannot be read ({error}). Run --date {date} again."
                ) from None
            self._days[run] = self.located(run, day)
        return self._days[run]

    @contextmanager
    def new_run(self, date: str, run_id: str) -> Iterator[str]:
        """Yield a new run's directory. Its number, not a clock, puts it after the earlier ones."""
        number = max((_number_and_start(run)[0] for run in self._runs(date)), default=0) + 1
        run = f"date={date}/run={number:06}-{int(time.time())}-{run_id}"
        self._folder.write(f"{run}/_begun", b"")
        try:
            yield run
        finally:
            with suppress(OSError):
                if not self._folder.exists(f"{run}/{_STAGED_DAY}") and not self._version(run):
                    self._folder.delete(run)

    @property
    def root(self) -> str:
        return self._folder.location("")

    def location(self, run: str) -> str:
        return self._folder.location(f"{run}/scan")

    def scanned_files(self, run: str, part: str) -> list[str]:
        """List one label's state files, and delete the summaries, which hold the row sample."""
        self._folder.delete(f"{run}/scan/part=summaries")
        names = self._folder.names(f"{run}/scan/part={part}")
        return [f"scan/part={part}/{name}" for name in names if name.startswith("part-")]

    def located(self, run: str, day: Day) -> Day:
        """Return the day with its files' paths in full, as Spark takes them."""
        files = [self._folder.location(f"{run}/{file}") for file in day.files]
        return replace(
            day, files=files, other_labels=[self.located(run, d) for d in day.other_labels]
        )

    def remove_before(self, first_kept: str) -> None:
        """Remove each earlier date's states and tables, as a night that stores nothing."""
        for date in (date for date in self.dates() if date < first_kept):
            with self._publisher.publishing(date=date, run=_NO_RUN):
                self._publisher.stage_tables({}, date)

    def commit(self, run: str, day: Day, tables: Mapping[str, pa.Table]) -> None:
        self._folder.sync(run)
        with self._publisher.publishing(date=day.date, run=run):
            if (self._latest(day.date) or run) > run:
                raise InputError(
                    f"A later run for {day.date} has ended first, and its results stand."
                )
            self._mark()
            self._publisher.stage_tables(tables, day.date)
            self._folder.write(f"{run}/{_STAGED_DAY}", encode(day, "zstd"))

    def _require_own(self) -> dict[str, Address]:
        """Return the addresses in the marker, if there is one."""
        try:
            marker = json.loads(self._folder.read(_MARKER))
        except (FileNotFoundError, NotADirectoryError, ValueError):
            self._refuse_foreign_files()
            return {}
        if marker["format_version"] > _MARKER_VERSION:
            raise InputError(f"{self.root} was stored by a newer logsieve. Upgrade to read it.")
        for role, name in _ROLES.items():
            then, now = marker[role], self._monitor[role]
            if not (self._has_moved or is_same(then, now)):
                raise InputError(
                    f"{self.root} holds the days of a monitor whose {name} is "
                    f"{shortened(then[0], 300)}, not {shortened(now[0], 300)}. Give each monitor "
                    f"an --out and --states of its own. If this is the same monitor with a new "
                    f"{name}, add --moved for one run."
                )
        return {role: marker[role] for role in _ROLES}

    def _refuse_foreign_files(self) -> None:
        """A folder with no marker must be new, or hold days, as earlier releases left it."""
        dated = [f"date={date}" for date in self.dates()]
        within = [f"{one}/{name}" for one in dated for name in self._visible(one)]
        foreign = [path for path in within if not _RUN.fullmatch(path.partition("/")[2])]
        if not within:
            foreign = [name for name in self._visible("") if name not in dated]
        if foreign:
            raise InputError(
                f"{self.root} holds {listing(foreign, 3)}, which `nightly` did not write, so it "
                "cannot keep its days there. Name a new or empty folder with --states."
            )

    def _visible(self, path: str) -> list[str]:
        unseen = (".", "lost+found", "_lock", _MARKER)
        return [name for name in self._folder.names(path) if not name.startswith(unseen)]

    def _mark(self) -> None:
        """A failed run marks nothing, so that a mistaken command cannot take over a folder."""
        stored = self._require_own()
        marked = {role: self._monitor[role] or stored.get(role, []) for role in _ROLES}
        if marked != stored:
            marker = {"format_version": _MARKER_VERSION, **marked}
            self._folder.write(_MARKER, json.dumps(marker, indent=1).encode())

    def _complete(self, record: Record) -> None:
        """Put a committed night's day file in place, or delete a removed date's runs."""
        date, run = record["date"], record["run"]
        if run == _NO_RUN:
            for removed in self._runs(date):
                self._folder.delete(removed)
            self._folder.delete_if_empty(f"date={date}")
            return
        if self._folder.exists(staged := f"{run}/{_STAGED_DAY}"):
            resume_move(self._folder, staged, f"{run}/day.v{STATE_VERSION}.arrow")
            self._folder.delete(staged)
        self._delete_spent_runs(date)

    def _delete_spent_runs(self, date: str) -> None:
        latest = self._latest(date)
        for run in self._runs(date):
            if self._version(run):
                is_spent = run < (latest or run)
            else:
                is_spent = time.time() - _number_and_start(run)[1] > _ABANDONED_SECONDS
            if is_spent:
                with suppress(OSError):  # Another night may be deleting it too.
                    self._folder.delete(run)

    def _latest(self, date: str) -> str | None:
        return next((run for run in reversed(self._runs(date)) if self._version(run)), None)

    def _runs(self, date: str) -> list[str]:
        return [f"date={date}/{n}" for n in self._folder.names(f"date={date}") if _RUN.fullmatch(n)]

    def _version(self, run: str) -> int:
        """Return the format version of a run's day file, or 0 if the run is incomplete."""
        files = map(_DAY_FILE.fullmatch, self._folder.names(run))
        return max((int(file[1]) for file in files if file), default=0)


def is_same(one: Address, other: Address) -> bool:
    """Nothing is known of a DataFrame, so it passes for any address."""
    return not (one and other) or not set(one).isdisjoint(other)


def _number_and_start(run: str) -> tuple[int, int]:
    number, start, _ = run.partition("run=")[2].split("-", 2)
    return int(number), int(start)
