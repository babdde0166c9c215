"""Converts between instants and the clock on the wall, as Java does. Times are in microseconds."""

from __future__ import annotations

import re
from bisect import bisect_left
from datetime import datetime, timedelta, timezone, tzinfo
from functools import lru_cache
from zoneinfo import ZoneInfo

import numpy as np

from logsieve.kernels.arrays import Ints, factorize

SECOND = 1_000_000
_DAY = 86_400
_OFFSET = re.compile(r"(?:Etc/)?(?:UTC|GMT|UT|Z)|(?:UTC|GMT|UT)?([+-])(\d\d?):?(\d\d)?")
_EPOCH = datetime(1970, 1, 1, tzinfo=timezone.utc)
# Python's dates lie between these days.
_FIRST_DAY, _LAST_DAY = -719_160, 2_932_890


@lru_cache
def zone_named(name: str) -> tzinfo:
    """Raises KeyError for a name that only Java knows, such as PST."""
    if not (fixed := _OFFSET.fullmatch(name)):
        return ZoneInfo(name)
    ahead = timedelta(hours=int(fixed[2] or 0), minutes=int(fixed[3] or 0))
    return timezone(-ahead if fixed[1] == "-" else ahead)


def to_wall(instants: Ints, zone: str) -> Ints:
    return instants + _offsets(instants, zone)


def to_instants(wall: Ints, zone: str) -> Ints:
    """A time that the clock shows twice, or skips, is read with the offset before that change."""
    before, after = (_offsets(wall + days * _DAY * SECOND, zone) for days in (-1, 1))
    if np.array_equal(before, after):
        return wall - before
    is_after = (_offsets(wall - before, zone) != before) & (_offsets(wall - after, zone) == after)
    return wall - np.where(is_after, after, before)


def _offsets(instants: Ints, zone: str) -> Ints:
    if isinstance(fixed := zone_named(zone), timezone):
        return np.full(len(instants), fixed.utcoffset(None) // timedelta(microseconds=1))
    days, place = factorize(np.clip(instants // (_DAY * SECOND), _FIRST_DAY, _LAST_DAY))
    of_days = np.array([_of_day(zone, day) for day in days.tolist()], np.int64).reshape(-1, 3)
    first, change, last = (SECOND * own.take(place) for own in of_days.T)
    return np.where(instants < change, first, last)


@lru_cache(1 << 16)
def _of_day(zone: str, day: int) -> tuple[int, int, int]:
    """Return the offset at a day's start, the second from which its last one holds, and that."""

    def offset(second: int) -> int:
        local = (_EPOCH + timedelta(seconds=second)).astimezone(zone_named(zone))
        return int((local.utcoffset() or timedelta()).total_seconds())

    seconds = range(day * _DAY, (day + 1) * _DAY)
    first, last = offset(seconds[0]), offset(seconds[-1])
    change = 0 if first == last else bisect_left(seconds, True, key=lambda s: offset(s) == last)
    return first, seconds[change], last
