"""The scan of a snapshot. Each key's events are condensed to those that the future needs."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from logsieve.columns.chunk import Chunk
from logsieve.columns.spec import Column
from logsieve.engine.job import Job, Shard
from logsieve.features.expressions import decoded
from logsieve.features.history.condensing import condensed_from
from logsieve.features.history.exchange import NO_KEY, History
from logsieve.features.history.past import Events, Layout, Past
from logsieve.features.history.waiting import Marks
from logsieve.features.history.windows import Window
from logsieve.features.stages import Makers, Rows, Stage, as_arrow, as_numpy
from logsieve.jobs.transform.packs import packed
from logsieve.kernels.arrays import Ints, Values
from logsieve.kernels.hashing import Hashes, shard_places
from logsieve.state.codec import Storable
from logsieve.state.contract import State
from logsieve.state.sieve import Sieve
from logsieve.state.tally import Tally

# The column of the current values that holds their time.
AS_OF = "as_of"
# The folders of the events, and of the rows that still lack a value.
EVENTS, WAITING = "events", "waiting"


@dataclass(frozen=True)
class Condensed(Storable, tag="Condensed"):
    """One stream's events for the times from `start` on. It carries its own `Layout`."""

    wanted: list[list[str | int]]
    is_weighted: bool
    start: int
    fields: list[Values]

    @staticmethod
    def of(layout: Layout, events: Events, start: int) -> Condensed:
        wanted: list[list[str | int]] = [
            [w.name, w.kind, w.size, what] for w, what in layout.wanted
        ]
        kept = condensed_from(Past(layout, events), start)
        return Condensed(wanted, layout.is_weighted, start, [kept.key, kept.known, kept.values])

    @property
    def layout(self) -> Layout:
        return Layout([(Window(*own[:3]), own[3]) for own in self.wanted], self.is_weighted)  # type: ignore[arg-type, misc]

    @property
    def events(self) -> Events:
        return Events(*self.fields)


@dataclass(frozen=True)
class Keys(Storable, tag="Keys"):
    """The distinct keys of a history: their hashes, and an array for each of their columns."""

    hashes: Hashes
    values: list[pa.Array]

    def take(self, at: Ints) -> Keys:
        return Keys(self.hashes[at], [own.take(at) for own in self.values])

    def distinct(self) -> Keys:
        hashes, first = np.unique(self.hashes, return_index=True)
        return self.take(first[hashes != NO_KEY])


@dataclass(frozen=True)
class Pasts(Storable, State, tag="Pasts"):
    tally: Tally
    streams: list[Condensed]
    keys: list[Keys]
    # A row each for the hash, the time and the bits of the rows that still lack a value.
    waiting: Ints

    @property
    def nbytes(self) -> int:
        keys = sum(own.hashes.nbytes + sum(v.nbytes for v in own.values) for own in self.keys)
        return keys + self.waiting.nbytes + sum(own.events.nbytes for own in self.streams)

    @staticmethod
    def merge(parts: Sequence[Pasts]) -> Pasts:
        streams = [
            Condensed.of(own[0].layout, Events.together([one.events for one in own]), own[0].start)
            for own in zip(*(part.streams for part in parts), strict=True)
        ]
        keys = [
            Keys(
                np.concatenate([one.hashes for one in own]),
                [
                    pa.concat_arrays(arrays)
                    for arrays in zip(*(one.values for one in own), strict=True)
                ],
            ).distinct()
            for own in zip(*(part.keys for part in parts), strict=True)
        ]
        waiting = np.concatenate([part.waiting for part in parts], axis=1)
        return Pasts(Tally.merge([part.tally for part in parts]), streams, keys, waiting)

    def split(self, shards: int) -> list[Pasts]:
        streams = [
            [
                replace(own, fields=[f[..., at] for f in own.fields])
                for at in shard_places(own.fields[0], shards)
            ]
            for own in self.streams
        ]
        keys = [[own.take(at) for at in shard_places(own.hashes, shards)] for own in self.keys]
        waiting = shard_places(self.waiting[0].view(np.uint64), shards)
        return [
            Pasts(
                self.tally,
                [own[at] for own in streams],
                [own[at] for own in keys],
                self.waiting[:, rows],
            )
            for at, rows in enumerate(waiting)
        ]


@dataclass(frozen=True)
class Counts(Storable, tag="SnapshotCounts"):
    """A shard's tally of the whole log, the rows of each of its tables, and its events' bytes."""

    tally: Tally
    rows: dict[str, int]
    bytes: int


@dataclass(frozen=True)
class Current:
    """A table of one key's current values. The dicts have the slot of each column, by name."""

    folder: str
    key: str
    key_columns: dict[str, str]
    columns: dict[str, str]


@dataclass(frozen=True)
class SnapshotJob(Job[Pasts, Counts]):
    histories: Sequence[History]
    # The earliest time of each of their streams.
    starts: Sequence[int]
    tables: Sequence[Current]
    # The row stages that turn sums into columns, and the time of those.
    finishing: Sequence[Stage]
    as_of: int
    # Rows that lack a value are remembered from this time on.
    start: int

    @property
    def columns(self) -> list[Column]:
        slots = [slot for history in self.histories for slot in history.needs]
        slots += [slot for table in self.tables for slot in table.key_columns.values()]
        return [Column(slot, slot, "integer") for slot in slots]

    def accumulate(self, chunk: Chunk) -> Pasts:
        assert isinstance(chunk, Rows)
        pairs = [
            pair
            for one in self.histories
            for pair in zip(one.streams, one.events(chunk), strict=True)
        ]
        streams = [
            Condensed.of(stream.layout, events, start)
            for (stream, events), start in zip(pairs, self.starts, strict=True)
        ]
        keys = []
        for table in self.tables:
            values = [decoded(as_arrow(chunk[slot])) for slot in table.key_columns.values()]
            keys.append(Keys(as_numpy(chunk[table.key]), values).distinct())
        waiting = np.zeros((3, 0), np.int64)
        if (marks := Marks(self.histories)).are_needed:
            (hashes, bits, is_partial), times = (
                marks.of(chunk),
                as_numpy(chunk[self.histories[0].time]),
            )
            waiting = np.array([hashes, times, bits])[:, is_partial & (times >= self.start)]
        return Pasts(Sieve(chunk).tally, streams, keys, waiting)

    def summarise(self, state: Pasts, shard: Shard) -> Counts:
        events = [_as_stored(number, own.events) for number, own in enumerate(state.streams)]
        waiting = pa.table(list(np.ascontiguousarray(state.waiting)), ["hash", "time", "bits"])
        tables = {EVENTS: pa.concat_tables(events), WAITING: waiting}
        for table, keys in zip(self.tables, state.keys, strict=True):
            tables[table.folder] = self._current(table, keys, iter(state.streams))
        for folder, own in tables.items():
            shard.emit(packed(folder, own))
        size = sum(own.events.nbytes for own in state.streams)
        return Counts(state.tally, {name: len(own) for name, own in tables.items()}, size)

    def _current(self, table: Current, keys: Keys, streams: Iterator[Condensed]) -> pa.Table:
        times = np.full(len(keys.hashes), self.as_of)
        rows = Rows(
            pa.table({AS_OF: times}), Makers(self.finishing), {self.histories[0].time: times}
        )
        for history in self.histories:
            pasts = [Past(stream.layout, next(streams).events) for stream in history.streams]
            if history.key == table.key and history.time == self.histories[0].time:
                values = history.values(pasts, keys.hashes, as_numpy(rows[history.asked]))
                rows.known.update(zip(history.makes, values, strict=True))
        columns = dict(zip(table.key_columns, keys.values, strict=True))
        columns[AS_OF] = pa.array(times, pa.timestamp("us", "UTC"))
        return pa.table(
            columns | {name: as_arrow(rows[slot]) for name, slot in table.columns.items()}
        )


def _as_stored(stream: int, events: Events) -> pa.Table:
    offsets = np.arange(len(events) + 1) * len(events.values)
    values = pa.LargeListArray.from_arrays(offsets, events.values.T.ravel())
    fields = [np.full(len(events), stream), events.key.view(np.int64), events.known, values]
    return pa.table(fields, ["stream", "key", "known", "values"])


def stored_events(table: pa.Table, stream: int, layout: Layout) -> Events:
    own = table.filter(pc.field("stream") == stream)
    values = pc.list_flatten(own["values"]).to_numpy().reshape(len(own), len(layout.names))
    return Events(own["key"].to_numpy().view(np.uint64), own["known"].to_numpy(), values.T)
