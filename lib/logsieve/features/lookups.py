"""Looks rows up in a side table: by their key, and with `asof` by their time too.

A table that fits in a task is a `Table`. A larger one is shuffled by its key, and each reducer
holds a part of it as a `Table`.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from logsieve.columns.chunk import Chunk
from logsieve.columns.decode import contiguous
from logsieve.columns.reading import LevelTexts, Reading, joined_keys
from logsieve.errors import InputError, counted, shortened
from logsieve.features.clocks import NO_TIME
from logsieve.features.stages import ROW, Exchange, Made, Rows, as_arrow, as_levels, as_numpy
from logsieve.kernels import loops
from logsieve.kernels.arrays import Ints, Mask, run_starts
from logsieve.kernels.hashing import shard_places, stable_hash
from logsieve.state.sieve import Sieve

# The columns of a side table that hold its key as text, and the ticks from which a version holds.
KEY, SINCE = "_logsieve_key", "_logsieve_since"
# Up to so many keys are looked up one by one. Arrow would first hash all the known ones.
_FEW = 64


class Index:
    """Finds texts among distinct known ones."""

    def __init__(self, known: pa.Array) -> None:
        self._known = known.cast(pa.large_string())

    def __reduce__(self) -> tuple[object, ...]:
        return Index, (self._known,)

    @cached_property
    def _places(self) -> dict[str | None, int]:
        return {text: place for place, text in enumerate(self._known.tolist())} | {None: -2}

    def place(self, text: str | None) -> int:
        """It is −1 for an unknown text, and −2 for a missing one."""
        return self._places.get(text, -1)

    def find(self, levels: LevelTexts) -> Ints:
        """Return each row's `place`."""
        texts = levels.texts
        if len(levels.codes) <= _FEW:
            found = [self.place(texts[code].as_py()) for code in levels.codes.tolist()]
            return np.array(found, np.intp)
        places = pc.if_else(texts.is_null(), -2, pc.index_in(texts, self._known).fill_null(-1))
        return places.to_numpy().take(levels.codes)


def key_of(readings: Sequence[Reading], *columns: Made) -> LevelTexts:
    return joined_keys([own.levels(as_arrow(x)) for own, x in zip(readings, columns, strict=True)])


class Table:
    """Rows with KEY, perhaps SINCE, and any other columns. `subject` names it in messages."""

    def __init__(self, rows: pa.Table, subject: str, asof: str | None = None) -> None:
        is_usable = rows[KEY].is_valid()
        if asof:
            is_usable = pc.and_(is_usable, pc.not_equal(rows[SINCE], NO_TIME))
        rows = rows.filter(is_usable).combine_chunks()
        encoded = contiguous(rows[KEY]).dictionary_encode()
        code = encoded.indices.to_numpy()
        since = rows[SINCE].to_numpy() if asof else np.zeros(len(rows), np.int64)
        order = np.lexsort((since, code))
        self.rows, self._since, code = rows.take(order), since[order], code[order]
        self._index, self._asof = Index(encoded.dictionary), asof
        self._starts = np.append(np.flatnonzero(run_starts(code)), len(code))
        if not (is_first := run_starts(code) | run_starts(self._since)).all():
            raise self._repeated(subject, is_first)

    def find(self, keys: Made, times: Made | None = None) -> pa.Array:
        """Return each row's match: with `times`, the newest version from strictly before."""
        place = self._index.find(as_levels(keys))
        is_known = place >= 0
        if times is not None:
            first, last = self._starts[np.maximum(place, 0)], self._starts[np.maximum(place + 1, 0)]
            place = (
                loops.preceding(self._since, first, np.maximum(first, last), as_numpy(times)) - 1
            )
            is_known &= place >= first
        return pa.array(place, mask=~is_known)

    def bare(self) -> Table:
        """Return what `find` needs, so that tasks are sent only the columns that they read."""
        bare = copy(self)
        bare.rows = self.rows.select([])
        return bare

    def column(self, name: str) -> pa.Array:
        return contiguous(self.rows[name])

    def _repeated(self, subject: str, is_first: Mask) -> InputError:
        sizes = np.diff(np.append(starts := np.flatnonzero(is_first), len(is_first)))
        keys = self.rows[KEY].take(starts[sizes > 1])
        at = pc.index(keys, pc.min(keys)).as_py()
        when = f" at the same {self._asof!r}" if self._asof else ""
        versions = "" if self._asof else ", or if they are versions, add `asof THEIR_TIME`"
        return InputError(
            f"{subject}: the key {shortened(keys[at].as_py())!r} has "
            f"{counted(sizes[sizes > 1][at], 'row')}{when}, so the join would repeat the log's "
            f"rows ({counted(len(keys), 'such key')}). Keep one row for each key{versions}."
        )


def refuse_flaws(rows: Chunk, subject: str) -> None:
    for fault, example in Sieve(rows).tally.examples.items():
        raise InputError(f"{subject}: {fault}: {example}")


def taken(values: pa.Array, places: Made) -> pa.Array:
    return values.take(as_arrow(places))


@dataclass(frozen=True)
class Lookup(Exchange):
    """A join with a large table. `key` and `time` are the log's slots."""

    key: str
    time: str | None
    # The table's column for each slot that it makes.
    columns: dict[str, str]
    subject: str
    asof: str | None = None

    @property
    def needs(self) -> list[str]:
        return [self.key, *([self.time] if self.time else [])]

    @property
    def makes(self) -> list[str]:
        return list(self.columns)

    @property
    def theirs(self) -> list[str]:
        return list(dict.fromkeys([KEY, *([SINCE] if self.time else []), *self.columns.values()]))

    def only(self, slots: Collection[str]) -> Lookup:
        return replace(self, columns={slot: self.columns[slot] for slot in slots})

    def requests(self, rows: Rows, asked: Mask, shards: int) -> Iterator[tuple[int, pa.Table]]:
        columns = {ROW: np.arange(len(rows), dtype=np.int32), KEY: as_arrow(rows[self.key])}
        columns |= {SINCE: as_numpy(rows[self.time])} if self.time else {}
        return _by_key(pa.table(columns).filter(asked), shards)

    def facts(self, rows: Rows, shards: int) -> Iterator[tuple[int, pa.Table]]:
        """Yield each shard's part of a chunk of the side table. These reach it before requests."""
        refuse_flaws(rows, self.subject)
        return _by_key(pa.table({slot: as_arrow(rows[slot]) for slot in self.theirs}), shards)

    def answers(self, requests: Iterator[pa.Table]) -> Iterator[pa.Table | None]:
        facts, first = [], []
        for given in requests:
            if ROW in given.column_names:
                first.append(given)
                break
            facts.append(given)
            yield None
        table = Table(pa.concat_tables(facts), self.subject, self.asof) if facts else None
        for request in chain(first, requests):
            if table is None:
                yield None
                continue
            places = table.find(*(contiguous(request[n]) for n in request.column_names[1:]))
            found = {slot: table.column(own).take(places) for slot, own in self.columns.items()}
            yield pa.table({ROW: request[ROW], **found}).filter(places.is_valid())


def _by_key(table: pa.Table, shards: int) -> Iterator[tuple[int, pa.Table]]:
    table = table.filter(table[KEY].is_valid())
    hashes = stable_hash(contiguous(table[KEY]).cast(pa.large_binary()))
    return (
        (at, table.take(own)) for at, own in enumerate(shard_places(hashes, shards)) if len(own)
    )
