"""Bounds the level counts that a day stores."""

from __future__ import annotations

from math import sqrt

import numpy as np
import pyarrow as pa

from logsieve.kernels.arrays import sum_by
from logsieve.kernels.hashing import stable_hash
from logsieve.state.levels import Levels, other_key


def shard_quota(most: int, shards: int) -> int:
    """Levels are dealt by hash, so six deviations above its share, a shard has all its top ones."""
    share = most / shards
    return min(most, int(share + 6 * sqrt(share)) + 6)


def most_frequent(
    segments: dict[str, Levels], most: int
) -> tuple[dict[str, Levels], dict[str, Levels]]:
    """By segment: the missing level and the `most` with most events, and all others as one level.

    Ties go by the hash, so that every day keeps the same ones.
    """
    parts = list(segments.values())
    if sum(len(part.keys) for part in parts) <= most:
        return segments, {}
    keys = pa.concat_arrays([part.keys for part in parts]).dictionary_encode(null_encoding="encode")
    levels, level = keys.dictionary, keys.indices.to_numpy()
    surplus = len(levels) - levels.null_count - most
    if surplus <= 0:
        return segments, {}
    events = np.concatenate([part.cells.by_row("events", len(part.keys)) for part in parts])
    standing = sum_by(level, events, len(levels)) + stable_hash(levels).astype(np.uint32) / 2**32
    standing[levels.is_null().to_numpy(zero_copy_only=False)] = np.inf
    is_rare = np.zeros(len(levels), bool)
    is_rare[np.argpartition(standing, surplus - 1)[:surplus]] = True

    kept, pooled = {}, {}
    rare_rows = np.split(is_rare.take(level), np.cumsum([len(part.keys) for part in parts])[:-1])
    for (key, part), rare in zip(segments.items(), rare_rows, strict=True):
        cut = rare.take(part.cells.row)
        kept[key] = Levels.of(part.keys, part.cells.select(~cut))
        if cut.any():
            other = pa.repeat(other_key(levels.type), 1)
            pooled[key] = Levels(other, part.cells.select(cut).collapsed())
    return kept, pooled
