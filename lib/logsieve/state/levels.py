"""The levels of a category, with the label's exact sums for each."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import accumulate

import numpy as np
import pyarrow as pa

from logsieve.kernels.arrays import KEPT_POOL, Ints, pieces, run_starts
from logsieve.kernels.hashing import distinct, shard_places, stable_hash
from logsieve.state.cells import Cells, Relabel
from logsieve.state.codec import Storable
from logsieve.state.contract import Statistic


def other_key(key_type: pa.DataType) -> pa.Scalar:
    """Return the key that pools a stored day's rarest levels: a NaN's bits, or invalid UTF-8."""
    other = 0x7FF8_6F74_6865_7221 if pa.types.is_integer(key_type) else b"\xffother"
    return pa.scalar(other, key_type)


@dataclass(frozen=True)
class Levels(Storable, Statistic, tag="Levels"):
    """Row r of `cells` is the level `keys[r]`. The null key is the missing level."""

    keys: pa.Array
    cells: Cells

    @property
    def nbytes(self) -> int:
        return self.keys.nbytes + self.cells.nbytes

    @staticmethod
    def of(keys: pa.Array, cells: Cells) -> Levels:
        """Keep the keys that have cells. The cells of one key must lie together."""
        starts = run_starts(cells.row)
        used = cells.row.compress(starts)
        if np.array_equal(used, np.arange(len(used))):
            return Levels(keys[: len(used)], cells)
        return Levels(keys.take(used), replace(cells, row=np.cumsum(starts, dtype=np.int32) - 1))

    @staticmethod
    def merge(parts: Sequence[Levels]) -> Levels:
        keys, codes = distinct(pa.concat_arrays([part.keys for part in parts], KEPT_POOL))
        if any(part.keys.null_count for part in parts):
            keys = pa.concat_arrays([keys, pa.nulls(1, keys.type)])
        new_rows = pieces(codes, (len(part.keys) for part in parts))
        return Levels(keys, Cells.merge([part.cells for part in parts], new_rows))

    @staticmethod
    def of_shards(shards: Sequence[Levels]) -> Levels:
        """Join shards without looking keys up, since they share no level but the pooled one."""
        other = [other_key(shards[0].keys.type).as_py()]
        pooled = [len(shard.keys) == 1 and shard.keys.to_pylist() == other for shard in shards]
        if sum(pooled) > 1:
            return Levels.merge(shards)
        keys = pa.concat_arrays([shard.keys for shard in shards], KEPT_POOL)
        first_rows = accumulate((len(shard.keys) for shard in shards), initial=0)
        return Levels(keys, Cells.stacked([shard.cells for shard in shards], first_rows))

    def relabelled(self, move: Relabel) -> Levels:
        return replace(self, cells=self.cells.relabelled(move))

    def take(self, rows: Ints) -> Levels:
        """Keep the given levels, in that order."""
        new_row = np.full(len(self.keys), -1)
        new_row[rows] = np.arange(len(rows))
        cells = self.cells.select(new_row.take(self.cells.row) >= 0)
        return Levels(self.keys.take(rows), cells.regrouped(new_row))

    def split(self, shards: int) -> list[Levels]:
        """Deal the levels out by their hash, so that all counts of one level meet in one shard."""
        if shards == 1:
            return [self]
        places = shard_places(stable_hash(self.keys).take(self.cells.row), shards)
        return [Levels.of(self.keys, self.cells.select(share)) for share in places]
