"""The steps on levels. Each works out a column's distinct levels, and numpy gives them to rows."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from logsieve.columns.decode import CROSS_JOIN, CROSS_MISSING, escaped_for_cross
from logsieve.columns.reading import TEXT, LevelTexts
from logsieve.features.lookups import Index
from logsieve.features.steps.pipeline import Params
from logsieve.kernels.arrays import Floats, Ints, factorize

Step = Callable[[Sequence[LevelTexts]], Sequence[Floats | LevelTexts]]


def level_step(op: str, params: Params) -> Step:
    """Return the function from a step's columns to its outputs, with its tables made ready."""
    if op == "cross":
        return _crossed
    if op == "hash":
        return partial(_hashed, int(params["buckets"]))
    if op == "hierarchical":
        return partial(_paths, params)
    index = Index(pa.array(params["levels"], TEXT))
    if op == "one_hot":
        others = [-1] * (params["top"] is not None)
        return partial(_one_hot, index, np.array([*range(len(params["levels"])), *others]))
    return Vocabulary(index, with_defaults(params["values"], params))


def with_defaults(values: Sequence[float | None] | Floats, params: Params) -> Floats:
    """Append the values of a missing and of an unseen level, where `Index.find` points for them."""
    missing, unseen = np.array([params["missing"], params["unseen"]], np.float64)
    known = np.asarray(values, np.float64)
    return np.concatenate([np.where(np.isnan(known), unseen, known), [missing, unseen]])


@dataclass(frozen=True)
class Vocabulary:
    """The step that gives each level a value."""

    index: Index
    values: Floats

    def __call__(self, columns: Sequence[LevelTexts]) -> list[Floats]:
        return [self.values.take(self.index.find(columns[0]))]

    def of(self, level: str) -> Floats:
        return self.values[self.index.place(level), None]


def _one_hot(index: Index, places: Ints, columns: Sequence[LevelTexts]) -> list[Floats]:
    return list((index.find(columns[0]) == places[:, None]).astype(np.float32))


def _crossed(columns: Sequence[LevelTexts]) -> list[LevelTexts]:
    """Join and escape the levels as the screen does, so that different combinations stay apart."""
    first, *others = (escaped_for_cross(one.texts).fill_null(CROSS_MISSING) for one in columns)
    codes = columns[0].codes
    for texts, other in zip(others, columns[1:], strict=True):
        width = max(len(texts), 1)
        pairs, codes = factorize(codes.astype(np.int64) * width + other.codes)
        halves = first.take(pairs // width), texts.take(pairs % width)
        first = pc.binary_join_element_wise(*halves, pa.scalar(CROSS_JOIN, TEXT))
    return [LevelTexts(first, codes)]


def _paths(params: Params, columns: Sequence[LevelTexts]) -> list[LevelTexts]:
    [column], separator, ends = columns, params["separator"], [*map(int, params["lengths"])]
    ends = ends or list(range(1, params["depth"] + 1))
    starts = [0] * len(ends) if params["prefixes"] else [0, *ends[:-1]]
    parts, sizes = column.texts, pc.utf8_length(column.texts)
    if separator:
        parts = pc.split_pattern(column.texts.fill_null(""), separator)
        is_filled = pc.not_equal(parts.values, "").to_numpy(zero_copy_only=False)
        offsets = np.append(0, np.cumsum(is_filled))[parts.offsets.to_numpy()]
        parts = pa.LargeListArray.from_arrays(offsets, parts.values.filter(is_filled))
        sizes = np.diff(offsets)

    def part(start: int, end: int) -> pa.Array:
        if separator:
            return pc.binary_join(pc.list_slice(parts, start, end), pa.scalar(separator, TEXT))
        return pc.utf8_slice_codeunits(parts, start, end)

    return [
        LevelTexts(pc.if_else(pc.greater_equal(sizes, end), part(start, end), None), column.codes)
        for start, end in zip(starts, ends, strict=True)
    ]


def _hashed(buckets: int, columns: Sequence[LevelTexts]) -> list[Floats]:
    [column] = columns
    hashes = np.abs(murmur3(column.texts)) % buckets
    return [np.where(column.texts.is_null().to_numpy(False), np.nan, hashes).take(column.codes)]


def murmur3(texts: pa.Array) -> Ints:
    """Return MurmurHash3's signed 32 bits, with seed 0, as scikit-learn's FeatureHasher has them.

    All texts advance a word at a time.
    """

    def rotated(word: Ints, by: int) -> Ints:
        return word << np.uint32(by) | word >> np.uint32(32 - by)

    def scrambled(at: Ints, mask: Ints | np.uint32) -> Ints:
        return rotated((words[at] & mask) * np.uint32(0xCC9E2D51), 15) * np.uint32(0x1B873593)

    _, offsets, content = texts.buffers()
    bounds = np.frombuffer(offsets, np.int64, len(texts) + 1, 8 * texts.offset)
    padded = bytes(content or b"") + bytes(4)
    # The word that starts at each byte.
    words = np.ndarray(len(padded) - 3, "<u4", padded, strides=(1,))
    starts, lengths = bounds[:-1], np.diff(bounds)
    state, active = np.zeros(len(texts), np.uint32), np.arange(len(texts))
    for place in range(0, lengths.max(initial=0) - 3, 4):
        active = active[lengths[active] >= place + 4]
        mixed = rotated(state[active] ^ scrambled(starts[active] + place, ~np.uint32(0)), 13)
        state[active] = mixed * np.uint32(5) + np.uint32(0xE6546B64)
    rest = lengths % 4
    state ^= scrambled(bounds[1:] - rest, ((1 << 8 * rest) - 1).astype(np.uint32))
    state ^= lengths.astype(np.uint32)
    for shift, factor in ((16, 0x85EBCA6B), (13, 0xC2B2AE35), (16, 1)):
        state = (state ^ state >> np.uint32(shift)) * np.uint32(factor)
    return state.view(np.int32).astype(np.int64)
