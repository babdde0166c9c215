"""What executors do to give chunks their computed columns. `flow.py` plans it.

    chunk --requests--> reducers --answers--> the same chunk, with the new columns

A chunk is known by its number, and a row by its place in the chunk. The direct reader reads a
chunk again. The columns of any other must travel beside the requests, as one parcel.
"""

from __future__ import annotations

import json
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import count, groupby
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from logsieve.columns.chunk import Chunk, number_of
from logsieve.columns.spec import FLAW_SLOT
from logsieve.engine.batches import Batches
from logsieve.engine.parcels import Parcel, parcels_in, to_bytes
from logsieve.engine.tasks import give_back_memory, mistakes_marked
from logsieve.errors import INPUT_CHANGED, InputError
from logsieve.features.lookups import Lookup
from logsieve.features.stages import ROW, Exchange, Makers, Rows, as_arrow
from logsieve.kernels.arrays import Mask

Read = Callable[[Batches], Iterator[Chunk]]
# Given the number of a share of the files, yields its chunks.
ReadShare = Callable[[int], Iterator[Chunk]]
# The column of Spark's rows that holds their chunk's number.
NUMBER = "_logsieve_chunk"
_CARRIED = -1


@dataclass
class _Widened:
    """A chunk with more columns, each of which is made when it is asked for."""

    number: int
    length: int
    base: Chunk | None = None
    # By slot: the table that holds it, and each row's place there, unless that is its own.
    more: dict[str, tuple[pa.Table, pa.Array | None]] = field(default_factory=dict)

    @property
    def column_names(self) -> list[str]:
        return [*(self.base.column_names if self.base else ()), *self.more]

    def __len__(self) -> int:
        return self.length

    def column(self, slot: str, rows: pa.Array | None = None) -> pa.ChunkedArray:
        """With `rows`, only their values are gathered."""
        if self.base and slot not in self.more:
            column, places = self.base.column(slot), None
        else:
            table, places = self.more[slot]
            column = table[slot]
        if rows is not None:
            places = rows if places is None else places.take(rows)
        return column if places is None else column.take(places)

    def add(self, table: pa.Table, places: pa.Array | None = None) -> None:
        self.more |= dict.fromkeys(table.column_names, (table, places))

    @staticmethod
    def of(chunk: Chunk) -> _Widened:
        if isinstance(chunk, _Widened):
            return chunk
        return _Widened(number_of(chunk), len(chunk), chunk)


@dataclass(frozen=True)
class _Narrowed:
    base: _Widened
    kept: pa.Array

    @property
    def number(self) -> int:
        return self.base.number

    @property
    def column_names(self) -> Sequence[str]:
        return self.base.column_names

    def __len__(self) -> int:
        return len(self.kept)

    def column(self, slot: str) -> pa.ChunkedArray:
        return self.base.column(slot, self.kept)


def read_shares(read_share: ReadShare, shares: Batches) -> Iterator[Chunk]:
    for batch in shares:
        for share in batch.column(0).to_pylist():
            yield from read_share(share)


def numbered(read: Read, task: Callable[[], Any], batches: Batches) -> Iterator[Chunk]:
    """`task` returns Spark's TaskContext."""
    for place, table in enumerate(read(batches)):
        yield _Widened((task().partitionId() << 32) + place, len(table), table)


def finished(
    read: Callable[[Any], Iterator[Chunk]], makers: Makers, kept: Sequence[str], given: Any
) -> Iterator[Chunk]:
    """Keep the rows for which the slots `kept` are all true, and add the row stages' columns."""
    for chunk in read(given):
        is_kept = _is_kept(Rows(chunk, makers), kept)
        if is_kept.all():
            yield Rows(chunk, makers)
        elif is_kept.any():
            yield Rows(_Narrowed(_Widened.of(chunk), pa.array(np.flatnonzero(is_kept))), makers)
        del chunk


def _is_kept(rows: Rows, kept: Sequence[str]) -> Mask:
    found = np.ones(len(rows), bool)
    for slot in kept:
        found &= pc.coalesce(as_arrow(rows[slot]), False).to_numpy(zero_copy_only=False)
    # A row that could not be read must still be reported.
    if kept and FLAW_SLOT in rows.column_names:
        found |= as_arrow(rows[FLAW_SLOT]).is_valid().to_numpy(zero_copy_only=False)
    return found


@dataclass(frozen=True)
class Shuffle:
    """The stages that share one trip to the reducers and back."""

    stages: Sequence[Exchange]
    makers: Makers
    # The slots that say which rows need answers, and for each stage whether all rows do anyway.
    kept: Sequence[str]
    asks_all: Sequence[bool]
    # Whether a later stage needs even the chunks of which no row is kept.
    keeps_all: bool
    # The slots that are needed afterwards, and that cannot be read again.
    carried: Sequence[str]
    # The shuffle keys of the reducers, and of the tasks that finish the chunks.
    shards: Sequence[int]
    homes: Sequence[int]
    read_share: ReadShare | None

    def send(self, read: Read, batches: Batches) -> Batches:
        with mistakes_marked():
            for chunk in read(batches):
                yield from (parcel.as_rows() for parcel in self._parcels(chunk))

    def _parcels(self, chunk: Chunk) -> Iterator[Parcel]:
        rows, number, places = Rows(chunk, self.makers), number_of(chunk), count()
        # The direct reader's chunks return to the task of their share of the files.
        spot = (number >> 32) + (0 if self.read_share else number % 2**32)
        home, is_kept, stamps = self.homes[spot % len(self.homes)], _is_kept(rows, self.kept), []
        for unit, (stage, asks_all) in enumerate(zip(self.stages, self.asks_all, strict=True)):
            for shard, table in stage.requests(rows, is_kept | asks_all, len(self.shards)):
                parcel = Parcel(
                    self.shards[shard], home, unit, number, next(places), to_bytes(table)
                )
                stamps.append((parcel := parcel.stamped()).stamp)
                yield parcel
        if is_kept.any() or self.keeps_all:
            about = json.dumps([len(chunk), stamps])
            table = pa.table({s: rows.column(s) for s in self.carried}, metadata={"about": about})
            to = self.shards[spot % len(self.shards)]
            yield Parcel(to, home, _CARRIED, number, 0, to_bytes(table))

    def send_facts(self, unit: int, read: Read, batches: Batches) -> Batches:
        """Send a side table. Its numbers are negative, so it sorts before the requests."""
        stage = self.stages[unit]
        assert isinstance(stage, Lookup)
        with mistakes_marked():
            for chunk in read(batches):
                rows = chunk if isinstance(chunk, Rows) else Rows(chunk, Makers(()))
                for place, (shard, table) in enumerate(stage.facts(rows, len(self.shards))):
                    to, number = self.shards[shard], -1 - rows.number
                    yield Parcel(to, 0, unit, number, place, to_bytes(table)).as_rows()

    def answer(self, batches: Batches) -> Batches:
        give_back_memory()
        with mistakes_marked():
            for (_, unit), own in groupby(parcels_in(batches), lambda one: (one.to, one.unit)):
                parcels = _answered(None if unit == _CARRIED else self.stages[unit], own)
                yield from (replace(parcel, to=parcel.home).as_rows() for parcel in parcels)

    def receive(self, batches: Batches) -> Iterator[Chunk]:
        bases = _Bases(self.read_share)
        for number, own in groupby(parcels_in(batches), lambda parcel: parcel.number):
            first, *answers = own
            carried = first.table
            about = (carried.schema.metadata or {}).get(b"about")
            length, stamps = json.loads(about) if about else (0, ())
            # A task that ran again may have met its rows in another order.
            if not about or not {answer.stamp for answer in answers} <= set(stamps):
                raise InputError(INPUT_CHANGED)
            chunk = _Widened(number, length, bases.of(number))
            chunk.add(carried)
            for unit, stage in enumerate(self.stages):
                tables = [answer.table for answer in answers if answer.unit == unit]
                table = pa.concat_tables(
                    tables or [pa.table(dict.fromkeys([ROW, *stage.makes], pa.nulls(0)))],
                    promote_options="permissive",
                )
                places = np.full(length, -1, np.int32)
                places[table[ROW].cast(pa.int32()).to_numpy()] = np.arange(len(table))
                chunk.add(table.drop_columns(ROW), pa.array(places, mask=places < 0))
            yield chunk
            del chunk


def _answered(stage: Exchange | None, requests: Iterable[Parcel]) -> Iterator[Parcel]:
    if not stage:
        yield from requests
        return
    waiting: deque[Parcel] = deque()

    def tables() -> Iterator[pa.Table]:
        for request in requests:
            waiting.append(replace(request, content=pa.py_buffer(b"")))
            yield request.table

    for table in stage.answers(tables()):
        request = waiting.popleft()
        if table is not None:
            yield replace(request, content=to_bytes(table))


class _Bases:
    """Reads the direct reader's chunks again, by their ascending numbers."""

    def __init__(self, read_share: ReadShare | None) -> None:
        self._read_share, self._share = read_share, -1
        self._chunks: Iterator[Chunk] = iter(())

    def of(self, number: int) -> Chunk | None:
        if not self._read_share:
            return None
        if number >> 32 != self._share:
            self._share = number >> 32
            self._chunks = self._read_share(self._share)
        return next(chunk for chunk in self._chunks if number_of(chunk) == number)


def to_rows(read: Read, types: Mapping[str, pa.DataType | None], batches: Batches) -> Batches:
    """Hand Spark these slots, each in the type that is given, or as it is."""

    def column(chunk: Chunk, slot: str) -> pa.ChunkedArray | pa.Array:
        if slot == NUMBER:
            return pa.repeat(number_of(chunk), len(chunk))
        own, wanted = chunk.column(slot), types[slot]
        return own if wanted is None or own.type == wanted else own.cast(wanted)

    with mistakes_marked():
        for chunk in read(batches):
            yield from pa.table({slot: column(chunk, slot) for slot in types}).to_batches(1 << 17)


def from_rows(read_share: ReadShare, batches: Batches) -> Iterator[Chunk]:
    """Give the direct reader's chunks the columns that Spark has computed, in the same order."""
    bases = _Bases(read_share)

    def parts() -> Iterator[tuple[int, pa.RecordBatch]]:
        for batch in filter(len, batches):
            numbers, starts = np.unique(batch[NUMBER].to_numpy(), return_index=True)
            stops = [*starts[1:], len(batch)]
            for number, start, stop in zip(numbers.tolist(), starts, stops, strict=True):
                yield number, batch[start:stop]

    for number, own in groupby(parts(), lambda part: part[0]):
        table = pa.Table.from_batches([batch for _, batch in own]).combine_chunks()
        chunk = _Widened(number, len(table), bases.of(number))
        chunk.add(table)
        yield chunk
        del chunk


def to_blob(batches: Batches) -> Batches:
    for batch in filter(len, batches):
        yield pa.record_batch({"blob": [to_bytes(pa.table(batch)).to_pybytes()]})
