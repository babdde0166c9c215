"""Fetches new columns for the rows of a sample that is drawn already. Executors run this.

A history depends only on a row's time and keys. So their hash is an address, by which a later scan
finds each sampled row again, however it splits the log.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from logsieve.columns.chunk import Chunk
from logsieve.columns.decode import read_floats
from logsieve.columns.spec import Column
from logsieve.engine.job import Job
from logsieve.kernels.arrays import Ints, Values
from logsieve.kernels.hashing import mixed
from logsieve.state.codec import Storable
from logsieve.state.contract import State
from logsieve.state.features import Decoded, Feature
from logsieve.state.periods import Periods, as_seconds, read_times
from logsieve.state.sieve import Sieve


@dataclass(frozen=True)
class Addresses:
    periods: Periods
    keys: Sequence[Feature]

    @property
    def columns(self) -> list[Column]:
        return [self.periods.column, *(key.column for key in self.keys)]

    def __call__(self, chunk: Chunk) -> dict[str, Values]:
        """Return each row's `address`, and its time in `seconds`."""
        times = read_times(Sieve(chunk), self.periods.column, is_named=False)
        address = mixed(np.nan_to_num(times, nan=np.inf).view(np.uint64))
        for key in self.keys:
            address = mixed(address + Decoded(chunk, key).hashes())
        return {"address": address.view(np.int64), "seconds": as_seconds(times, self.periods.form)}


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
    addresses: Addresses
    # In ascending order.
    wanted: Ints
    new: Sequence[Column]

    @property
    def columns(self) -> list[Column]:
        return [*self.addresses.columns, *self.new]

    def accumulate(self, chunk: Chunk) -> Fetched:
        places, rows = self.found_in(chunk)
        return Fetched(places, [values_at(chunk, one, rows) for one in self.new])

    def found_in(self, chunk: Chunk) -> tuple[Ints, Ints]:
        """Return the places of the wanted addresses that a chunk holds, and a row of each."""
        address = self.addresses(chunk)["address"]
        place = self.wanted.searchsorted(address).clip(max=len(self.wanted) - 1)
        rows = np.flatnonzero(self.wanted.take(place) == address)
        places, first = np.unique(place.take(rows), return_index=True)
        return places, rows.take(first)


def values_at(chunk: Chunk, column: Column, rows: Ints) -> Values:
    with np.errstate(over="ignore"):
        return read_floats(chunk, column).take(rows).astype(np.float32)
