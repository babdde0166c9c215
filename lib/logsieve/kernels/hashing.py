"""A 64-bit hash that is the same in every process, release and machine."""

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from logsieve.kernels import loops, numpy_loops
from logsieve.kernels.arrays import Ints, Values, places_by

Hashes = NDArray[np.uint64]

stable_hash, distinct, mixed = loops.stable_hash, loops.distinct, numpy_loops.mixed


def sampled_levels(keys: pa.Array) -> Ints:
    """Levels as the row sample holds them: their hashes, and 0 for missing."""
    return stable_hash(keys).view(np.int64) * keys.is_valid().to_numpy(False)


def shard_places(hashes: Hashes, shards: int) -> list[Ints]:
    """For each shard, the ascending positions of the hashes that belong to it."""
    shard = ((hashes >> np.uint64(32)) * np.uint64(shards) >> np.uint64(32)).astype(np.uint16)
    return places_by(shard, shards)


def seeded_by(content: Values, seed: int) -> np.random.Generator:
    """Random numbers that differ between chunks, and repeat if a task is retried."""
    words = np.arange(len(content), dtype=np.uint64)
    words += content.astype(np.float64).view(np.uint64)
    return np.random.default_rng([seed, int(mixed(words).sum())])
