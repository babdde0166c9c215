"""Fetches new columns for the rows of a sample that is drawn already. Executors run this.

A history depends only on a row's time and keys. So their hash is an address, by which a later scan
finds each sampled row again, however it splits the log.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from logsieve.columns.chunk import Chunk
from logsieve.columns.decode import contiguous, read_floats
from logsieve.columns.reading import Reading
from logsieve.columns.spec import Column
from logsieve.engine.job import Job
from logsieve.features.history.definition import hashes_of
from logsieve.features.stages import Made, as_arrow
from logsieve.kernels.arrays import Floats, Ints, Mask, Values
from logsieve.kernels.hashing import Hashes, mixed
from logsieve.state.codec import Storable
from logsieve.state.contract import State
from logsieve.state.periods import Periods, as_seconds, read_times
from logsieve.state.sieve import Sieve

# Holds a row's place among the wanted addresses, or −1.
PLACE = "_logsieve_place"


@dataclass(frozen=True)
class Addresses:
    periods: Periods
    keys: dict[Column, Reading]

    @property
    def columns(self) -> list[Column]:
        return [self.periods.column, *self.keys]

    def __call__(self, chunk: Chunk) -> dict[str, Values]:
        """Return each row's time in `seconds`, and its hash of each key."""
        found = {"seconds": self._seconds(chunk)}
        for key, reading in self.keys.items():
            hashes = hashes_of(reading, contiguous(chunk.column(key.slot)))
            found[f"key {key.name}"] = hashes.view(np.int64)
        return found

    def _seconds(self, chunk: Chunk) -> Floats:
        times = read_times(Sieve(chunk), self.periods.column, is_named=False)
        return as_seconds(times, self.periods.form)

    def found(self, wanted: Hashes, time: Made, *keys: Hashes) -> list[Mask | Ints]:
        """Find one row for each of the ascending addresses. Return if a row is one, and which."""
        seconds = self._seconds(pa.table({self.periods.column.slot: as_arrow(time)}))
        address = address_of(seconds, keys)
        place = wanted.searchsorted(address).clip(max=len(wanted) - 1)
        rows = np.flatnonzero(wanted.take(place) == address)
        places, first = np.unique(place.take(rows), return_index=True)
        found = np.full(len(address), -1, np.int32)
        found[rows.take(first)] = places
        return [found >= 0, found]


def address_of(seconds: Floats, keys: Sequence[Hashes]) -> Hashes:
    address = mixed(np.nan_to_num(seconds, nan=np.inf).view(np.uint64))
    for hashes in keys:
        address = mixed(address + hashes)
    return address


def drawn(readings: Sequence[Reading], share: float, *columns: Made) -> Mask:
    """Choose about this share of the rows by their content, so that copies stay together."""
    hashes = np.zeros(len(columns[0]), np.uint64)
    for reading, column in zip(readings, columns, strict=True):
        array = as_arrow(column)
        is_plain = pa.types.is_floating(array.type) or pa.types.is_temporal(array.type)
        own = np.nan_to_num(reading.numbers(array)).view(np.uint64) if is_plain else None
        hashes = mixed(hashes ^ (hashes_of(reading, array) if own is None else own))
    return hashes < np.uint64(share * 2.0**64)


@dataclass(frozen=True)
class Fetched(Storable, State, tag="Fetched"):
    # Places among the wanted addresses, and for each new column the values at those places.
    places: Ints
    values: list[Values]

    @property
    def nbytes(self) -> int:
        return self.places.nbytes + sum(own.nbytes for own in self.values)

    @staticmethod
    def merge(parts: Sequence[Fetched]) -> Fetched:
        places, first = np.unique(np.concatenate([p.places for p in parts]), return_index=True)
        by_column = zip(*(part.values for part in parts), strict=True)
        return Fetched(places, [np.concatenate(own).take(first) for own in by_column])

    def split(self, shards: int) -> list[Fetched]:
        dealt = (np.flatnonzero(self.places % shards == shard) for shard in range(shards))
        return [Fetched(self.places[at], [own.take(at) for own in self.values]) for at in dealt]


@dataclass(frozen=True)
class FetchJob(Job[Fetched, Fetched]):
    new: Sequence[Column]

    @property
    def columns(self) -> list[Column]:
        return [Column(PLACE, PLACE, "integer"), *self.new]

    def accumulate(self, chunk: Chunk) -> Fetched:
        places = chunk.column(PLACE).to_numpy()
        rows = np.flatnonzero(places >= 0)
        with np.errstate(over="ignore"):
            values = [read_floats(chunk, one).take(rows).astype(np.float32) for one in self.new]
        return Fetched(places.take(rows), values)
