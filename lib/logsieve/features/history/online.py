"""A history in a server: events arrive one by one, and rows ask about the present."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from datetime import datetime, timedelta

import numpy as np

from logsieve.errors import InputError
from logsieve.features.history.condensing import condensed, condensed_from
from logsieve.features.history.past import FOREVER, Events, Layout, Past, spread
from logsieve.kernels.arrays import Ints, places_by
from logsieve.kernels.hashing import Hashes

# Keys are dealt to so many shelves, so that sorting or condensing one never takes long.
_SHELVES = 256
# A shelf is condensed when it has doubled, from this size on.
_LEAST_CONDENSED = 1_024
_LEAST_RECENT, _MOST_RECENT = 128, 2_048
# A key with more events than this is answered from a condensed copy, in which about so many events
# enter or leave each window.
_BUSY, _AHEAD = 2_048, 512


@dataclass
class _Copy:
    start: int
    end: int
    events: Events
    # It is made again when it has grown to this size.
    most: int


@dataclass
class _Shelf:
    events: Events
    # The earliest time that it can answer for.
    since: int
    condensed_size: int
    # By key, the events that are not yet sorted in.
    recent: dict[int, Events] = field(default_factory=dict)
    waiting: int = 0
    copies: dict[int, _Copy] = field(default_factory=dict)

    def sort_in(self, *more: Events) -> None:
        self.events = Events.together([self.events, *self.recent.values(), *more]).in_order()
        self.recent, self.waiting = {}, 0

    def of_key(self, key: Hashes) -> Events:
        [first], [last] = (self.events.key.searchsorted(key, side) for side in ("left", "right"))
        own, recent = self.events[first:last], self.recent.get(int(key[0]))
        return own if recent is None else Events.together([own, recent])


class Store:
    """The events of one stream. It answers for any time from `since` on."""

    def __init__(self, layout: Layout, events: Events, since: int) -> None:
        self._layout = layout
        parts = (events[at].in_order() for at in places_by(_shelf_of(events.key), _SHELVES))
        self._shelves = [_Shelf(own, since, len(own)) for own in parts]
        self._grown: set[int] = set()

    def __len__(self) -> int:
        return sum(len(shelf.events) + shelf.waiting for shelf in self._shelves)

    def add(self, events: Events) -> None:
        if len(events) != 1:
            for number, shelf, at in self._by_shelf(events.key):
                shelf.sort_in(events[at])
                shelf.copies.clear()
                self._grown.add(number)
            return
        key = int(events.key[0])
        shelf = self._shelves[key % _SHELVES]
        earlier = shelf.recent.get(key)
        shelf.recent[key] = events if earlier is None else Events.together([earlier, events])
        shelf.waiting += 1
        if copy := shelf.copies.get(key):
            copy.events = Events.together([copy.events, events])
            if len(copy.events) > copy.most:
                del shelf.copies[key]
        if shelf.waiting > min(max(len(shelf.events) // 8, _LEAST_RECENT), _MOST_RECENT):
            shelf.sort_in()
            self._grown.add(key % _SHELVES)

    def condense(self, since: Callable[[], int]) -> None:
        """Condense the shelves that have doubled, for the times from `since()` on."""
        while self._grown:
            shelf = self._shelves[self._grown.pop()]
            if len(shelf.events) > max(2 * shelf.condensed_size, _LEAST_CONDENSED):
                shelf.since = max(shelf.since, since())
                shelf.events = condensed_from(
                    Past(self._layout, shelf.events), shelf.since
                ).in_order()
                shelf.condensed_size = len(shelf.events)

    def past(self, key: Hashes, times: Ints) -> Past:
        """Return the events that these rows need. Each must have a key and a time."""
        if len(key) == 1:
            return Past(self._layout, self._of_one(key, int(times[0])))
        parts = [self._layout.nothing()]
        for _, shelf, at in self._by_shelf(key):
            _require_known(shelf, int(times[at].min()))
            if len(at) > len(shelf.recent) + len(shelf.events) // 8:
                parts += [shelf.events, *shelf.recent.values()]
                continue
            keys = np.unique(key[at])
            if len(keys) == 1 and not np.ptp(times[at]):
                parts.append(self._of_one(keys, int(times[at[0]])))
                continue
            ranges = (shelf.events.key.searchsorted(keys, side) for side in ("left", "right"))
            parts.append(shelf.events[spread(*ranges)[0]])
            parts += [shelf.recent[one] for one in shelf.recent.keys() & keys.tolist()]
        return Past(self._layout, Events.together(parts))

    def _of_one(self, key: Hashes, time: int) -> Events:
        shelf = self._shelves[int(key[0]) % _SHELVES]
        _require_known(shelf, time)
        copy = shelf.copies.get(int(key[0]))
        if copy and copy.start <= time < copy.end:
            copy.events = copy.events.in_order()
            return copy.events
        if len(events := shelf.of_key(key)) <= _BUSY:
            return events
        past = Past(self._layout, events)
        # Rows may come a little out of order, so the copy reaches back too.
        start, end = -FOREVER, FOREVER
        for lag in {0, *(one.size for one, _ in self._layout.wanted if one.kind == "span")}:
            place, known = past.events.known.searchsorted(time - lag), past.events.known
            if place >= _AHEAD // 4:
                start = max(start, int(known[place - _AHEAD // 4]) + lag + 1)
            if place + _AHEAD < len(known):
                end = min(end, int(known[place + _AHEAD]) + lag + 1)
        own = condensed(past, key, np.array([start]), np.array([end]))[0].in_order()
        shelf.copies[int(key[0])] = _Copy(start, end, own, len(own) + 2 * _AHEAD)
        return own

    def _by_shelf(self, key: Hashes) -> Iterator[tuple[int, _Shelf, Ints]]:
        places = enumerate(places_by(_shelf_of(key))) if len(key) else ()
        return ((number, self._shelves[number], at) for number, at in places if len(at))


def _shelf_of(key: Hashes) -> Ints:
    return (key % np.uint64(_SHELVES)).astype(np.uint8)


def _require_known(shelf: _Shelf, time: int) -> None:
    if time < shelf.since:
        raise InputError(
            f"A row asks for the history at {written(time)}, but the events before "
            f"{written(shelf.since)} are held only as totals. Use `transform apply` for it."
        )


def written(micros: int) -> str:
    return f"{datetime(1970, 1, 1) + timedelta(seconds=max(micros // 10**6, -6e10))} UTC"
