"""The steps on levels. Each works out a column's distinct levels, and numpy gives them to rows."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from logsieve.jobs.transform.pipeline import Params
from logsieve.kernels.arrays import Floats, Ints
from logsieve.serving.values import DistinctValues

Step = Callable[[Sequence[DistinctValues]], Sequence[Floats | DistinctValues]]
_MISSING = "(missing)"


def level_step(op: str, params: Params) -> Step:
    """Return the function from a step's columns to its outputs, with its tables made ready."""
    if op == "cross":
        return _crossed
    if op == "hash":
        return partial(_hashed, int(params["buckets"]))
    if op == "hierarchical":
        return partial(_paths, params)
    if op == "one_hot":
        places = {level: at for at, level in enumerate(params["levels"])}
        wanted = np.arange(len(places) + (params["top"] is not None))[:, None]
        find = partial(_looked_up, places | {None: -1}, len(places))
        return lambda columns: list((find(columns[0]) == wanted).astype(np.float64))
    pairs = zip(params["levels"], params["values"], strict=True)
    known = {level: value for level, value in pairs if value is not None}
    look_up = partial(_looked_up, known | {None: params["missing"]}, params["unseen"])
    return lambda columns: [look_up(columns[0])]


def _looked_up(known: dict[str | None, float], unseen: float, column: DistinctValues) -> Floats:
    return column.mapped([known.get(level, unseen) for level in column.values])


def _crossed(columns: Sequence[DistinctValues]) -> list[DistinctValues]:
    def escaped(level: str | None) -> str:
        for special in ("\\", "×", _MISSING, "~"):
            level = level and level.replace(special, "\\" + special)
        return _MISSING if level is None else level

    texts, codes = [*map(escaped, columns[0].values)], columns[0].codes
    for other in columns[1:]:
        others = [*map(escaped, other.values)]
        pairs, codes = np.unique(codes * len(others) + other.codes, return_inverse=True)
        halves = (divmod(pair, len(others)) for pair in pairs.tolist())
        texts = [f"{texts[left]} × {others[right]}" for left, right in halves]
    return [DistinctValues(texts, codes)]


def _paths(params: Params, columns: Sequence[DistinctValues]) -> list[DistinctValues]:
    [column], separator, ends = columns, params["separator"], [*map(int, params["lengths"])]
    if not ends:
        ends = list(range(1, params["depth"] + 1))
    starts = [0] * len(ends) if params["prefixes"] else [0, *ends[:-1]]
    levels = [level or "" for level in column.values]
    parts = [[*filter(None, level.split(separator))] for level in levels] if separator else levels
    join = (separator or "").join
    return [
        DistinctValues(
            [join(own[start:end]) if len(own) >= end else None for own in parts], column.codes
        )
        for start, end in zip(starts, ends, strict=True)
    ]


def _hashed(buckets: int, columns: Sequence[DistinctValues]) -> list[Floats]:
    [column] = columns
    hashes = np.abs(_murmur3([(level or "").encode() for level in column.values])) % buckets
    is_missing = [level is None for level in column.values]
    return [np.where(is_missing, np.nan, hashes).take(column.codes)]


def _murmur3(texts: Sequence[bytes]) -> Ints:
    """Return MurmurHash3's signed 32 bits, with seed 0. All texts advance a word at a time."""

    def rotated(word: Ints, by: int) -> Ints:
        return word << np.uint32(by) | word >> np.uint32(32 - by)

    lengths = np.array([*map(len, texts)], np.intp)
    # Each text is padded with zeros to the end of its last, partial word.
    words = np.frombuffer(b"".join(text + bytes(4 - len(text) % 4) for text in texts), "<u4")
    words = rotated(words * np.uint32(0xCC9E2D51), 15) * np.uint32(0x1B873593)
    whole = lengths // 4
    starts, state = np.cumsum(whole + 1) - whole - 1, np.zeros(len(texts), np.uint32)
    active = np.arange(len(texts))
    for place in range(whole.max(initial=0)):
        active = active[whole[active] > place]
        mixed = rotated(state[active] ^ words[starts[active] + place], 13)
        state[active] = mixed * np.uint32(5) + np.uint32(0xE6546B64)
    state ^= words[starts + whole] ^ lengths.astype(np.uint32)
    for shift, factor in ((16, 0x85EBCA6B), (13, 0xC2B2AE35), (16, 1)):
        state = (state ^ state >> np.uint32(shift)) * np.uint32(factor)
    return state.view(np.int32).astype(np.int64)
