"""A 64-bit hash that is the same in every process, release and machine."""

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from logsieve.kernels.arrays import Ints, Values, places_by, run_starts

Hashes = NDArray[np.uint64]

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)
_LOW_BYTES = np.array([(1 << 8 * count) - 1 for count in range(9)], np.uint64)
# Keys that are hashed together, so that the temporary arrays stay in the processor's cache.
_BLOCK = 8_192
# Arrow's hash table takes up to 160 bytes a key, so many keys are looked up in pieces.
_MOST_AT_ONCE, _PIECE = 1 << 20, 100_000


def stable_hash(keys: pa.Array) -> Hashes:
    """Hash int64 or large_binary keys. Null hashes like 0 or the empty string."""
    if pa.types.is_integer(keys.type):
        return mixed(keys.fill_null(0).to_numpy().view(np.uint64))
    hashes = np.empty(len(keys), np.uint64)
    for start in range(0, len(keys), _BLOCK):
        block = keys.slice(start, _BLOCK)
        block = block.fill_null(b"") if block.null_count else block
        hashes[start : start + _BLOCK] = _hash_bytes(block)
    return hashes


def sampled_levels(keys: pa.Array) -> Ints:
    """Levels as the row sample holds them: their hashes, and 0 for missing."""
    return stable_hash(keys).view(np.int64) * keys.is_valid().to_numpy(False)


def shard_places(hashes: Hashes, shards: int) -> list[Ints]:
    """For each shard, the ascending positions of the hashes that belong to it."""
    shard = ((hashes >> np.uint64(32)) * np.uint64(shards) >> np.uint64(32)).astype(np.uint16)
    return places_by(shard, shards)


def distinct(keys: pa.Array) -> tuple[pa.Array, Ints]:
    """The distinct keys in the order that they first appear, and each key's place among them."""
    if len(keys) <= _MOST_AT_ONCE:
        encoded = keys.dictionary_encode(null_encoding="encode")
        return encoded.dictionary, encoded.indices.to_numpy()
    first = np.empty(len(keys), np.int32)
    # Mixed again, because the keys of one shard share their high bits.
    for places in shard_places(mixed(stable_hash(keys)), -(-len(keys) // _PIECE)):
        codes = keys.take(places).dictionary_encode(null_encoding="encode").indices.to_numpy()
        first[places] = places[run_starts(np.maximum.accumulate(codes))].take(codes)
    is_first = first == np.arange(len(keys), dtype=np.int32)
    place = np.cumsum(is_first, dtype=np.int32) - 1
    return keys.take(np.flatnonzero(is_first)), place.take(first)


def seeded_by(content: Values, seed: int) -> np.random.Generator:
    """Random numbers that differ between chunks, and repeat if a task is retried."""
    words = np.arange(len(content), dtype=np.uint64)
    words += content.astype(np.float64).view(np.uint64)
    return np.random.default_rng([seed, int(mixed(words).sum())])


def mixed(words: Hashes) -> Hashes:
    """The SplitMix64 finaliser."""
    words = words + _GOLDEN
    words = (words ^ (words >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    words = (words ^ (words >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return words ^ (words >> np.uint64(31))


def _hash_bytes(keys: pa.Array) -> Hashes:
    """Sum the mixed 8-byte words of each key, each salted by how many bytes remain."""
    _, offset_buffer, data = keys.buffers()
    offsets = np.frombuffer(offset_buffer, np.int64, len(keys) + 1, keys.offset * 8)
    padded = np.zeros(offsets[-1] - offsets[0] + 8, np.uint8)
    padded[:-8] = np.frombuffer(data or b"", np.uint8)[offsets[0] : offsets[-1]]
    word_at: Hashes = np.ndarray(len(padded) - 7, "<u8", padded.data, strides=(1,))

    start, remaining = offsets[:-1] - offsets[0], np.diff(offsets)
    words = np.maximum((remaining + 7) >> 3, 1)
    first_word = np.cumsum(words) - words
    if words.max() > 1:
        within = (np.arange(words.sum()) - np.repeat(first_word, words)) << 3
        start, remaining = np.repeat(start, words) + within, np.repeat(remaining, words) - within
    content = word_at[start] & _LOW_BYTES[np.minimum(remaining, 8)]
    hashes = mixed(content + remaining.view(np.uint64) * _GOLDEN)
    return hashes if len(hashes) == len(keys) else np.add.reduceat(hashes, first_word)
