"""The scans that count equal rows: to record the rows of a fit, and to find them in another log.

Rows that have the same key meet in one reducer.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from logsieve.columns.chunk import Chunk
from logsieve.columns.spec import Column
from logsieve.engine.job import Job, Shard
from logsieve.features.steps.identity import key_of
from logsieve.jobs.transform.packs import packed
from logsieve.kernels.arrays import Values, places_by, run_starts
from logsieve.kernels.hashing import mixed, shard_places
from logsieve.state.codec import Storable
from logsieve.state.contract import State
from logsieve.state.copies import SAMPLED_ROWS, Fingerprints

# The name of the packs that hold a fit's rows.
ROWS = "rows"
# So many equal rows are no copies of one event.
CROWD = 100
# How the rows of a fold give its size, its last time, and the span in which its labels arrived.
_OF_A_FOLD = {"count": np.add, "instant": np.fmax, "start": np.fmin, "end": np.fmax}

# Arrays of 64-bit values, by name. Those named hash_0, hash_1, ... are the parts of `key`.
Columns = dict[str, Values]


@dataclass(frozen=True)
class DistinctRows(Storable, State, tag="DistinctRows"):
    """Each distinct row once, with its `key` and its `count`."""

    columns: Columns

    @staticmethod
    def of(rows: Columns) -> DistinctRows:
        digest = np.zeros(len(rows["key"]), np.uint64)
        for name in sorted(rows.keys() - {"count", *_hashes(rows)}):
            digest = mixed(digest ^ rows[name].view(np.uint64))
        order = np.argsort(digest)
        order = order[rows["count"].take(order) > 0]
        starts = np.flatnonzero(run_starts(digest.take(order)))
        counts = np.add.reduceat(rows["count"].take(order), starts)
        return DistinctRows(_taken(rows, order.take(starts)) | {"count": counts})

    @property
    def nbytes(self) -> int:
        return sum(values.nbytes for values in self.columns.values())

    @staticmethod
    def merge(parts: Sequence[DistinctRows]) -> DistinctRows:
        return DistinctRows.of(stacked([part.columns for part in parts]))

    def split(self, shards: int) -> list[DistinctRows]:
        places = shard_places(self.columns["key"].view(np.uint64), shards)
        return [DistinctRows(_taken(self.columns, own)) for own in places]


@dataclass(frozen=True)
class RowFigures(Storable, tag="RowFigures"):
    figures: dict[str, Any]


@dataclass(frozen=True)
class RowsJob(Job[DistinctRows, RowFigures]):
    # The slot of each column, by name. Without one named `count`, each row counts once.
    slots: Mapping[str, str]
    figures_of: Callable[[Columns, Shard], dict[str, Any]]

    @property
    def columns(self) -> list[Column]:
        return [Column(name, slot, "integer") for name, slot in self.slots.items()]

    def accumulate(self, chunk: Chunk) -> DistinctRows:
        rows = {name: chunk.column(slot).to_numpy() for name, slot in self.slots.items()}
        rows["count"] = rows.get("count", np.ones(len(chunk))).astype(np.int64)
        return DistinctRows.of(rows)

    def summarise(self, state: DistinctRows, shard: Shard) -> RowFigures:
        return RowFigures(self.figures_of(state.columns, shard))


def record(rows: Columns, shard: Shard) -> dict[str, Any]:
    """Emit a fit's rows, and describe its folds."""
    stored = {name: rows[name] for name in (*_hashes(rows), "label", "fold", "count")}
    shard.emit(packed(ROWS, pa.table(stored)))
    return repeats(rows, shard) | {"folds": by_fold(rows)}


def recorded(
    hashes: Sequence[str], periods: Sequence[int], more: Sequence[str], stored: pa.Table
) -> pa.Table:
    """Give stored rows a key of these hashes, their fold, their count, and `more` of the hashes."""
    fold = stored["fold"].to_numpy()
    fold = np.searchsorted(periods[1:], fold, "right") if periods else fold
    key = key_of(*(stored[name].to_numpy() for name in hashes))
    own = {"key": key, "fold": fold, "count": stored["count"]}
    return pa.table(own | {name: stored[name] for name in more})


def by_fold(rows: Columns) -> Columns:
    folds, place = np.unique(rows["fold"], return_inverse=True)
    places = places_by(place.astype(np.uint32))
    return {"fold": folds} | {
        name: np.array([function.reduce(rows[name].take(own)) for own in places], rows[name].dtype)
        for name, function in _OF_A_FOLD.items()
        if name in rows
    }


def repeats(rows: Columns, shard: Shard) -> dict[str, Any]:
    """Count the rows that have equals, and draw those with the lowest keys."""
    order = np.argsort(rows["key"].view(np.uint64))
    counts = rows["count"].take(order)
    sizes = np.add.reduceat(counts, np.flatnonzero(run_starts(rows["key"].take(order))))
    is_unpaired = (sizes > 1) & ((sizes % 2 == 1) | (sizes >= CROWD))
    sums = np.array([sizes.sum(), sizes[sizes > 1].sum(), sizes[is_unpaired].sum()])

    # Each shard has a range of the keys, so only the first few can hold any of the lowest.
    wanted = SAMPLED_ROWS + 1 if shard.number * len(sizes) <= 2 * SAMPLED_ROWS else 0
    first = np.cumsum(counts).searchsorted(np.arange(min(wanted, sums[0])), "right")
    drawn = _taken(rows, order.take(first))
    values = np.column_stack([drawn[name] for name in (*_hashes(rows), "label")])
    # Flipping the top bit keeps that order among signed integers.
    keys = drawn["key"] ^ np.int64(-(2**63))
    sample = Fingerprints(SAMPLED_ROWS, SAMPLED_ROWS, 2**63 - 1, keys, values.astype(np.uint32))
    return {"repeats": sums, "sample": sample}


def matches(rows: Columns, shard: Shard) -> dict[str, Any]:
    """Compare how often the log has each kind of row with `fitted`, how often the fit had it."""
    own, fitted = rows["count"], np.nan_to_num(rows["fitted"])
    sums = {"matched": own[fitted > 0], "met": fitted}
    sums |= {"fewer": own < fitted, "exact": own == fitted, "more": own > fitted}
    return {name: int(values.sum()) for name, values in sums.items()}


def stacked(parts: Sequence[Columns]) -> Columns:
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def _taken(rows: Columns, places: Values) -> Columns:
    return {name: values.take(places) for name, values in rows.items()}


def _hashes(rows: Columns) -> list[str]:
    return [name for name in rows if name.startswith("hash_")]
