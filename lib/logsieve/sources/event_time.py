"""Finds the column that tells when each event happened, if --time does not name it.

A column of times is the event's if it partitions the log, if its name says so, or if the rows lie
in its order. All of that is judged on the first rows, before the scan.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from logsieve import session
from logsieve.columns.decode import read_quantity
from logsieve.columns.spec import Column, backticked
from logsieve.errors import InputError, listing
from logsieve.kernels.arrays import Floats
from logsieve.options.log import LogSettings
from logsieve.sources.failures import reading_mistakes
from logsieve.sources.log import Log
from logsieve.sources.sql.derive import with_derived, with_where
from logsieve.state.periods import DAY, as_seconds, read_times, time_form
from logsieve.state.sieve import Sieve

NO_TIME = "none"
_TIME_WORDS = {"time", "timestamp", "ts", "datetime", "date", "dt", "ds", "day", "hour", "epoch"}
_TIME_WORDS |= {"at", "stamp", "t", "ymd", "日期", "时间"}
# Words that may stand beside those in the name of the event's own time.
_EVENT_WORDS = {"event", "log", "logged", "impression", "imp", "request", "req", "view", "show"}
_EVENT_WORDS |= {"shown", "served", "click", "bid", "visit", "search", "occurred", "created"}
_EVENT_WORDS |= {"order", "invoice", "transaction", "txn", "purchase", "server", "partition", "p"}
_EVENT_WORDS |= {
    "utc",
    "local",
    "unix",
    "s",
    "sec",
    "seconds",
    "ms",
    "millis",
    "us",
    "micros",
    "ns",
}
# A number with one of these names is a time even if it counts from the log's own start.
_STAMP = re.compile(r"(event ?)?(time ?stamp|ts)( \w+)?|event ?time")
# Dates in the life of a customer or a product, by which a table may well be sorted.
_OF_A_LIFE = re.compile(
    r"birth|\bdob\b|born|sign ?up|regist|joined|\bjoin|hire|expir|\bsince|found"
)
_COUNTERS = ("day", "date", "dt", "ds", "time")
_DATE_PARTS = ("year", "month", "day")
_PARTITIONS, _IN_ORDER = "it partitions the log", "the rows lie in its order"
_FIRST_ROWS = 10_000
_MOST_CANDIDATES = 100
_LEAST_ROWS_FOR_ORDER = 20
_NEARLY_ALL = 0.9
# Two columns tell the same time if they differ by no more than a time zone and a late delivery do.
_SAME_TIME = 2 * DAY


@dataclass(frozen=True)
class _Candidate:
    column: Column
    # The first rows' times, in seconds.
    seconds: Floats
    # Why it is the event's time, as the end of a sentence.
    reason: str
    is_declared: bool
    # Whether it counts in a unit of its own, which cannot be compared with a date.
    is_counter: bool = False

    @property
    def rank(self) -> tuple[bool, bool, int, int]:
        known = self.seconds[~np.isnan(self.seconds)]
        return bool((known % DAY).any()), self.is_declared, len(known), len(np.unique(known))

    def agrees_with(self, other: _Candidate) -> bool:
        apart = np.abs(self.seconds - other.seconds)
        return bool(np.mean(apart > _SAME_TIME) <= 1 - _NEARLY_ALL)


def with_time(log: Log, settings: LogSettings, among: Sequence[Column]) -> Log:
    """Record the time that the settings name, or else the evident one of these columns."""
    if settings.time is not None:
        is_off = settings.time.strip().casefold() == NO_TIME
        return log if is_off else _named(log, settings.time)
    roles = [*settings.label, settings.weight, settings.impressions, settings.clicks]
    roles += [settings.label_time, *(history.known for history in settings.history)]
    taken = {name for role in roles if role for name in log.matching(role)}
    columns = [c for c in among if c.name not in taken and _may_be_a_time(c, log)]
    if not (columns := [c for c in columns if len(log.matching(c.name)) == 1][:_MOST_CANDIDATES]):
        return log
    first = _first_rows(log, [column.slot for column in columns], settings.where)
    if found := [one for column in columns if (one := _candidate(column, first, log))]:
        return _chosen(log, found, settings)
    if parts := _parts_of_a_date(columns, first):
        why = _why(parts, "those columns spell a date", settings)
        return replace(_named(log, parts), time_why=why)
    return log


def _first_rows(log: Log, slots: Sequence[str], where: str | None) -> pa.Table:
    def first_of(rows: Log) -> pa.Table:
        with reading_mistakes(log.description):
            return session.table_of(rows.frame.select(*slots).limit(_FIRST_ROWS))

    try:
        return first_of(log)
    except InputError:
        # --where may be there to leave out a damaged partition. It is not applied otherwise,
        # because it may name a column that needs the time.
        if not where:
            raise
        return first_of(with_where(log, where))


def _named(log: Log, name: str) -> Log:
    """A name such as `year,month,day` makes a date of three columns."""
    parts = [part.strip() for part in name.split(",")]
    if len(parts) == len(_DATE_PARTS) and not log.matching(name):
        names = (backticked(log.single(part, "--time").name) for part in parts)
        numbers = ", ".join(f"try_cast({one} as int)" for one in names)
        log = with_derived(log, [f"{name}=try_cast(concat_ws('-', {numbers}) as date)"])
    return replace(log, time_names=(name,))


def _parts_of_a_date(columns: Sequence[Column], first: pa.Table) -> str | None:
    by_name = {column.name.casefold(): column for column in columns}
    if not by_name.keys() >= {*_DATE_PARTS}:
        return None
    year, month, day = (read_quantity(first, by_name[part])[0] for part in _DATE_PARTS)
    is_date = time_form(year * 10_000 + month * 100 + day) == "yyyyMMdd"
    return ",".join(by_name[part].name for part in _DATE_PARTS) if is_date else None


def _chosen(log: Log, found: Sequence[_Candidate], settings: LogSettings) -> Log:
    found = [one for one in found if not one.is_counter] or found[:1]
    # A column that never changes, such as the date of an export, contradicts no other.
    telling = [one for one in found if _varies(one, log)] or [o for o in found if o.is_declared]
    telling = telling or list(found)
    best = max(telling, key=lambda one: one.rank)
    if rivals := [one.column.name for one in telling if not one.agrees_with(best)]:
        raise InputError(
            f"The columns {listing([best.column.name, *rivals])} could each be the time of the "
            "event, and they disagree. Name the right one with --time, or add --time none if the "
            "rows have no order in time."
        )
    names = dict.fromkeys(one.column.name for one in (best, *found) if one.agrees_with(best))
    why = _why(best.column.name, best.reason, settings)
    return replace(log, time_names=tuple(names), time_why=why)


def _why(name: str, reason: str, settings: LogSettings) -> str:
    or_none = "" if settings.needs_time else ", and --time none treats the rows as unordered"
    return f"The rows' time is {name!r}, because {reason}. --time names another column{or_none}."


def _words(name: str) -> list[str]:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name.rpartition(".")[2])
    joined = r"(?<=[a-z]{3})(?=(timestamp|time|date)\b)(?<!date)"
    return re.findall(r"[^\W_]+", re.sub(joined, " ", spaced.lower()))


def _may_be_a_time(column: Column, log: Log) -> bool:
    words = _words(column.name)
    if column.slot in log.stage_types:
        return False
    if column.shape != "single" or column.type == "boolean" or _OF_A_LIFE.search(" ".join(words)):
        return False
    is_named = bool(_TIME_WORDS & {*words}) or column.name.casefold() in _DATE_PARTS
    return is_named or column.type == "time" or column.name in log.partitions


def _candidate(column: Column, first: pa.Table, log: Log) -> _Candidate | None:
    words, times = _words(column.name), read_times(Sieve(first), column, is_named=False)
    is_dated = column.type == "time" or (column.type == "text" and _holds_words(first, column))
    form = None if is_dated else time_form(times)
    seconds = as_seconds(times, form)
    known = seconds[~np.isnan(seconds)]
    # The time of an outcome, such as a click, is missing wherever there was none.
    if not len(known) or len(known) < _NEARLY_ALL * len(seconds):
        return None
    if not (is_dated or form or _STAMP.fullmatch(" ".join(words))):
        return _counter(column, seconds, log)
    if column.name in log.partitions:
        return _Candidate(column, seconds, _PARTITIONS, True)
    if _TIME_WORDS & {*words} and {*words} <= _TIME_WORDS | _EVENT_WORDS:
        return _Candidate(column, seconds, "its name says so", True)
    if len(known) >= _LEAST_ROWS_FOR_ORDER and _is_in_order(known):
        return _Candidate(column, seconds, _IN_ORDER, False)
    return None


def _counter(column: Column, numbers: Floats, log: Log) -> _Candidate | None:
    """A plain number named `day` may count the log's days, or be the day of a week or a month."""
    if column.name.casefold() not in _COUNTERS or log.matching("month"):
        return None
    if len(log.partitions.get(column.name, [])) > 1:
        return _Candidate(column, numbers, _PARTITIONS, is_declared=True, is_counter=True)
    steps = np.diff(numbers)
    if len(numbers) >= _LEAST_ROWS_FOR_ORDER and (steps >= 0).all() and steps.any():
        return _Candidate(column, numbers, _IN_ORDER, is_declared=False, is_counter=True)
    return None


def _holds_words(first: pa.Table, column: Column) -> bool:
    return bool(read_quantity(first, column)[1].any())


def _is_in_order(times: Floats) -> bool:
    """Whether times run one way from row to row, as within each user, or over the whole."""
    steps = np.sign(np.diff(times))
    if abs(steps.sum()) >= (2 * _NEARLY_ALL - 1) * np.count_nonzero(steps):
        return True
    ranks = np.searchsorted(np.sort(times), times)
    return bool(abs(np.corrcoef(ranks, np.arange(len(times)))[0, 1]) >= _NEARLY_ALL)


def _varies(candidate: _Candidate, log: Log) -> bool:
    in_path = log.partitions.get(candidate.column.name, [])
    return len(in_path) > 1 or bool(np.nanmin(candidate.seconds) < np.nanmax(candidate.seconds))
