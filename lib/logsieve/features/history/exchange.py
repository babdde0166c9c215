"""Computes a history over a whole log. Only the key, the time and the subject leave a task."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pyarrow as pa

from logsieve.features.clocks import NO_TIME
from logsieve.features.history.condensing import condensed
from logsieve.features.history.past import FOREVER, Events, Layout, Measure, Past, order_of
from logsieve.features.history.windows import Window
from logsieve.features.stages import ROW, Exchange, Made, Rows, RowStage, as_floats, as_numpy
from logsieve.kernels.arrays import Floats, Ints, Mask, Values, factorize, pieces, places_by
from logsieve.kernels.hashing import Hashes, mixed, shard_places

# The hash of a missing key.
NO_KEY = np.uint64(0)
# The columns in which a row of a heavy key asks: the hash of its key and tile, and its time.
_TILE, _ASKED = "tile", "asked"
_FILTER_BITS = 22
Columns = Rows | Mapping[str, Values]


@dataclass(frozen=True)
class Stream:
    """One kind of event, such as labels or prices. The strings are slots."""

    # By the slot that it makes.
    wanted: dict[str, tuple[Window, Measure]]
    total: str | None = None
    weight: str | None = None
    # An event is known this many microseconds after its time, and then `lag` more.
    delay: int = 0
    lag: str | None = None

    @property
    def needs(self) -> list[str]:
        return [slot for slot in (self.total, self.weight, self.lag) if slot]

    @cached_property
    def layout(self) -> Layout:
        return Layout(list(self.wanted.values()), bool(self.weight))

    def events(self, key: Hashes, time: Ints, columns: Columns, at: Ints) -> Events:
        """Return the events of the rows `at`, whose keys and times are given."""
        total, weight, lag = (
            as_floats(columns[slot]).take(at) if slot else None
            for slot in (self.total, self.weight, self.lag)
        )
        known = time + self.delay
        if lag is not None:
            known += np.nan_to_num(lag).astype(np.int64)
            total = np.where(np.isnan(lag), np.nan, 0 if total is None else total)
        return self.layout.events(key, known, total, weight)


@dataclass(frozen=True)
class Tiles:
    """The rows of a heavy key are cut by time, so that several reducers share them."""

    heavy: Hashes
    # When each tile but the first starts.
    starts: Ints


@dataclass(frozen=True)
class KeyFilter:
    """Tells some keys from nearly all others, by the first bits of their hashes."""

    starts: Ints

    @staticmethod
    def of(keys: Hashes) -> KeyFilter:
        return KeyFilter(np.unique(keys >> np.uint64(64 - _FILTER_BITS)).astype(np.int32))

    def may_hold(self, keys: Hashes) -> Mask:
        table = np.zeros(1 << _FILTER_BITS, bool)
        table[self.starts] = True
        return table.take((keys >> np.uint64(64 - _FILTER_BITS)).view(np.int64))


@dataclass(frozen=True)
class History(Exchange):
    """The strings are slots: of the key's hash, the event's time, and the time that a row asks."""

    key: str
    time: str
    asked: str
    streams: Sequence[Stream]
    tiles: Tiles | None = None
    # If it is known, the keys of the rows that are kept. The events of other keys need not travel.
    kept_keys: KeyFilter | None = None
    sees_all_rows = True

    @property
    def needs(self) -> list[str]:
        own = (slot for stream in self.streams for slot in stream.needs)
        return list(dict.fromkeys([self.key, self.time, self.asked, *own]))

    @property
    def makes(self) -> list[str]:
        return [slot for stream in self.streams for slot in stream.wanted]

    def only(self, slots: Collection[str]) -> History:
        streams = (
            replace(one, wanted={s: own for s, own in one.wanted.items() if s in slots})
            for one in self.streams
        )
        return replace(self, streams=[one for one in streams if one.wanted])

    def joined(self, other: Exchange) -> History | None:
        if not isinstance(other, History):
            return None
        if (other.key, other.time, other.asked) != (self.key, self.time, self.asked):
            return None
        return replace(self, streams=[*self.streams, *other.streams])

    def events(self, rows: Rows, left_out: Callable[[Stream], Mask] | None = None) -> list[Events]:
        key, time, found = as_numpy(rows[self.key]), as_numpy(rows[self.time]), []
        is_usable = (key != NO_KEY) & (time != NO_TIME)
        for stream in self.streams:
            at = np.flatnonzero(is_usable & ~left_out(stream) if left_out else is_usable)
            found.append(stream.events(key[at], time[at], rows, at))
        return found

    def values(self, pasts: Sequence[Past], key: Hashes, times: Ints) -> list[Floats]:
        """Return a column for each of `makes`, for rows in any order."""
        if len(key) == 1 and key[0] != NO_KEY and times[0] != NO_TIME:
            return [values for past in pasts for values in past.at(key, times)]
        at = np.flatnonzero((key != NO_KEY) & (times != NO_TIME))
        at = at[order_of(key[at], times[at])]
        found = np.full((len(self.makes), len(key)), np.nan)
        answers = (values for past in pasts for values in past.at(key[at], times[at]))
        for column, values in zip(found, answers, strict=True):
            column[at] = values
        return list(found)

    def within_chunk(self) -> RowStage:
        """Return the stage that gives the same columns if one chunk holds the whole log."""

        def made(*given: Made) -> list[Floats]:
            columns = dict(zip(self.needs, map(as_numpy, given), strict=True))
            key, time = columns[self.key], columns[self.time]
            at = np.flatnonzero((key != NO_KEY) & (time != NO_TIME))
            at = at[order_of(key[at], time[at])]
            # Asked times ascend with the rows' own times. A row that cannot ask points past them.
            back = np.full(len(key), len(at))
            back[at] = np.arange(len(at))
            key, time, asked = key[at], time[at], columns[self.asked][at]
            pasts = (Past(s.layout, s.events(key, time, columns, at)) for s in self.streams)
            found = (values for past in pasts for values in past.at(key, asked))
            return [np.append(values, np.nan).take(back) for values in found]

        return RowStage(self.needs, self.makes, made)

    def requests(self, rows: Rows, asked: Mask, shards: int) -> Iterator[tuple[int, pa.Table]]:
        columns = {slot: as_numpy(rows[slot]) for slot in self.needs}
        key, is_light = columns[self.key], (columns[self.key] != NO_KEY)
        is_light &= columns[self.time] != NO_TIME
        if self.kept_keys:
            is_light &= asked | self.kept_keys.may_hold(key)
        row = np.where(asked, np.arange(len(key), dtype=np.int32), np.int32(-1))
        if self.tiles:
            is_heavy = is_light & np.isin(key, self.tiles.heavy)
            yield from self._of_tiles(self.tiles, columns, row, np.flatnonzero(is_heavy), shards)
            is_light &= ~is_heavy
        if not len(light := np.flatnonzero(is_light)):
            return
        by_shard = shard_places(key.take(light), shards)
        at, start = light.take(np.concatenate(by_shard)), 0
        table = pa.table({s: narrowed(own.take(at)) for s, own in ({ROW: row} | columns).items()})
        for shard, own in enumerate(by_shard):
            if len(own):
                yield shard, table.slice(start, len(own))
            start += len(own)

    def _of_tiles(
        self, tiles: Tiles, columns: dict[str, Values], row: Ints, at: Ints, shards: int
    ) -> Iterator[tuple[int, pa.Table]]:
        """Each tile of a key becomes a key of its own, with the events that its rows can see."""
        if not len(at):
            return
        at = at[order_of(columns[self.key][at], columns[self.time][at])]
        key, count = columns[self.key][at], len(tiles.starts) + 1
        keys, place = np.unique(key, return_inverse=True)
        tile = np.tile(np.arange(count), len(keys))
        keys = np.repeat(keys, count)
        own_keys = mixed(keys + tile.astype(np.uint64))
        shard = ((keys >> np.uint64(8)).astype(np.int64) + tile) % shards
        edges = np.concatenate([[-FOREVER], tiles.starts, [FOREVER]])

        for index, stream in enumerate(self.streams):
            past = Past(stream.layout, stream.events(key, columns[self.time][at], columns, at))
            events, whose = condensed(past, keys, edges[tile], edges[tile + 1])
            table = stream.layout.to_table(replace(events, key=own_keys[whose]))
            table = table.replace_schema_metadata({"stream": str(index)})
            yield from _by_shard(table, shard[whose])
        asks = row[at] >= 0
        times = columns[self.asked][at[asks]]
        whose = place[asks] * count + tiles.starts.searchsorted(times, "right")
        table = pa.table({ROW: row[at[asks]], _TILE: own_keys[whose], _ASKED: times})
        yield from _by_shard(table, shard[whose])

    def answers(self, requests: Iterator[pa.Table]) -> Iterator[pa.Table | None]:
        tables = list(requests)
        of_tiles: list[list[pa.Table]] = [[] for _ in self.streams]
        for table in tables:
            if ROW not in table.column_names:
                of_tiles[int(table.schema.metadata[b"stream"])].append(table)
        asking = [table for table in tables if ROW in table.column_names]
        light = [table for table in asking if self.key in table.column_names]
        heavy = [table for table in asking if self.key not in table.column_names]

        def joined(name: str, of_heavy: str | None = None) -> Values:
            parts = [one[name] for one in light] + [one[of_heavy] for one in heavy if of_heavy]
            return np.concatenate([part.to_numpy() for part in parts])

        found, row = list[pa.Array](), joined(ROW, ROW) if asking else np.zeros(0, np.int32)
        is_asked = row >= 0
        if is_asked.any():
            key = joined(self.key, _TILE)
            time = joined(self.time, _ASKED)
            order = _order_of_needed(key, time, is_asked)
            own = order[order < sum(map(len, light))] if heavy else order
            order = order if is_asked.all() else order[is_asked[order]]
            # Asked times ascend with the rows' own times.
            asks = (
                key[order],
                (time if self.asked == self.time else joined(self.asked, _ASKED))[order],
            )
            back = np.empty(len(order), np.intp)
            back[(np.cumsum(is_asked) - 1)[order]] = np.arange(len(order))
            key, time = key[own], time[own]

            def unpacked(stream: Stream, sent: list[pa.Table]) -> Events:
                parts = [stream.layout.nothing(), *map(stream.layout.from_table, sent)]
                if light:
                    parts.append(
                        stream.events(key, time, {s: joined(s) for s in stream.needs}, own)
                    )
                return Events.together([part for part in parts if len(part)] or parts)

            # Events are large, so those of only one stream are held at a time.
            found = [
                narrowed(values).take(back)
                for stream, sent in zip(self.streams, of_tiles, strict=True)
                for values in Past(stream.layout, unpacked(stream, sent)).at(*asks)
            ]

        whole = pa.table([row[is_asked], *found], [ROW, *self.makes]) if found else None
        counts = [int(own.sum()) for own in pieces(is_asked, map(len, [*light, *heavy]))]
        places = {
            id(table): (stop - count, count)
            for table, count, stop in zip([*light, *heavy], counts, np.cumsum(counts), strict=False)
        }
        for table in tables:
            start, count = places.get(id(table), (0, 0))
            yield whole.slice(start, count) if whole and count else None


def _order_of_needed(key: Hashes, time: Ints, is_asked: Mask) -> Ints:
    """Sort rows by key and time, but leave out those after the last row of their key that asks."""
    if is_asked.all():
        return order_of(key, time)
    keys, code = factorize(key.view(np.int64))
    latest = np.full(len(keys), -FOREVER)
    np.maximum.at(latest, code[is_asked], time[is_asked])
    needed = np.flatnonzero(time <= latest.take(code))
    return needed.take(order_of(key.take(needed), time.take(needed)))


def narrowed(values: Values) -> pa.Array:
    """Return doubles in the narrowest type that holds them exactly, to shorten the shuffle."""
    if values.dtype != np.float64:
        return pa.array(values)
    is_missing = np.isnan(values)
    mask = is_missing if is_missing.any() else None
    present = values if mask is None else np.where(mask, 0, values)
    with np.errstate(all="ignore"):
        for narrow in (np.uint8, np.float32):
            if all((some.astype(narrow) == some).all() for some in (present[:64], present)):
                return pa.array(present.astype(narrow), mask=mask)
    return pa.array(values, mask=mask)


def _by_shard(table: pa.Table, shard: Ints) -> Iterator[tuple[int, pa.Table]]:
    return ((number, table.take(at)) for number, at in enumerate(places_by(shard)) if len(at))
