"""Decodes an Arrow column into numbers or levels. Both readers use it, so they cannot disagree."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from logsieve.columns.chunk import Chunk
from logsieve.columns.spec import Column
from logsieve.columns.spelling import Spelling, is_marker, marker_values, parse, whole_key_pattern
from logsieve.errors import InputError
from logsieve.kernels.arrays import Floats, Ints, Mask, factorize
from logsieve.kernels.float32 import as_written, from_widened
from logsieve.kernels.hashing import Hashes, distinct, stable_hash

_TICKS_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
# What joins the levels of a cross, and what stands there for a missing one.
CROSS_JOIN, CROSS_MISSING = " × ", "(missing)"


@dataclass(frozen=True)
class Coded:
    """A column as its distinct keys (int64 or large_binary) and each row's position among them.

    The last key is null, and stands for every kind of missing value. A key may be unused.
    """

    keys: pa.Array
    codes: Ints

    @property
    def is_present(self) -> Mask:
        return self.codes < len(self.keys) - 1

    @property
    def rows(self) -> Floats:
        """The number of rows of each key."""
        return np.bincount(self.codes, minlength=len(self.keys)).astype(np.float64)


def read_coded(chunk: Chunk, column: Column) -> Coded:
    array = chunk.column(column.slot)
    if column.from_text or column.type == "text":
        keys, codes = _encode_text(array)
        if column.decoded and not column.verified:
            _refuse_undecoded(keys, column)
    else:
        keys, codes = distinct(_as_integers(contiguous(array), column))
    if column.missing and not (kept := ~_is_marked(keys, column)).all():
        position = np.where(kept, np.cumsum(kept) - 1, kept.sum())
        keys, codes = keys.filter(kept), np.append(position, kept.sum())[codes]
    return Coded(pa.concat_arrays([keys, pa.nulls(1, keys.type)]), codes)


def read_keys(chunk: Chunk, column: Column) -> Coded:
    """Read a column of ids or levels, such as a unit or a category. Here 7.0 is 7."""
    coded = read_coded(chunk, column)
    if not column.may_spell_numbers:
        return coded
    if not pc.any(pc.match_substring(coded.keys, f"{column.decimal}0")).as_py():
        return coded
    plain = pc.replace_substring_regex(coded.keys, whole_key_pattern(column.decimal), r"\1")
    keys, position = distinct(plain)
    return Coded(pa.concat_arrays([keys, pa.nulls(1, keys.type)]), position.take(coded.codes))


def read_floats(chunk: Chunk, column: Column, widen: bool = False) -> Floats:
    """Read a typed column as float64, with NaN for missing. Times are seconds since 1970.

    A float32 becomes the decimal that it stands for. `widen` keeps its bits instead, which is
    faster, and leaves it to the caller to pass what it reports through `from_widened`.
    """
    array = contiguous(chunk.column(column.slot))
    if pa.types.is_decimal(array.type):
        # Arrow's own cast can miss the nearest float, and so split 0.3 from a typed 0.3.
        array = array.cast(pa.string()).cast(pa.float64())
    if pa.types.is_temporal(array.type):
        values = _seconds(array)
    else:
        if not pa.types.is_floating(array.type):
            array = array.cast(pa.float64(), safe=False)
        values = array.to_numpy(zero_copy_only=False)
    if column.missing:
        largest = float(np.finfo(values.dtype).max) * (1 + 1e-8)
        markers = [m for m in marker_values(column) if abs(m) <= largest or math.isinf(m)]
        values = np.where(np.isin(values, np.array(markers, values.dtype)), np.nan, values)
    return values.astype(np.float64, copy=False) if widen else as_written(values)


def read_quantity(chunk: Chunk, column: Column) -> tuple[Floats, Mask]:
    """Read a column that must hold numbers: its values, and the rows that hold a word instead."""
    if not column.from_text and column.type != "text":
        return read_floats(chunk, column), np.zeros(len(chunk), bool)
    coded = read_coded(chunk, replace(column, from_text=True))
    parsed = parse(coded.keys, column)
    return parsed.floats()[coded.codes], (parsed.spelling == Spelling.WORD)[coded.codes]


def read_hashes(chunk: Chunk, column: Column) -> tuple[Hashes, Mask]:
    """Each row's hash, and whether it has a value. An id hashes alike as text and as a number."""
    coded = read_keys(chunk, column)
    return stable_hash(key_bytes(coded.keys, column)).take(coded.codes), coded.is_present


def key_texts(keys: pa.Array, column: Column) -> list[str | None]:
    """Return keys as text for people to read. This is too slow for many keys."""
    written = key_bytes(keys, column).tolist()
    return [None if key is None else key.decode(errors="backslashreplace") for key in written]


def key_bytes(keys: pa.Array, column: Column) -> pa.Array:
    if not pa.types.is_integer(keys.type):
        return keys
    if column.type == "boolean":
        keys = keys.cast(pa.bool_())
    elif column.type == "float":
        keys = keys.view(pa.float64())
        if column.is_float32:
            written = from_widened(keys.to_numpy(False))
            keys = pa.array(written, mask=keys.is_null().to_numpy(False))
    elif column.type == "time":
        stamps = keys.view(pa.timestamp("us")).cast(pa.string())
        keys = pc.replace_substring_regex(stamps, r"( 00:00:00)?\.000000$", "")
    return keys.cast(pa.large_string()).cast(pa.large_binary())


def contiguous(array: pa.ChunkedArray) -> pa.Array:
    """Return one array. `combine_chunks` alone would copy even a single chunk."""
    return array.chunk(0) if array.num_chunks == 1 else array.combine_chunks()


def _encode_text(array: pa.ChunkedArray) -> tuple[pa.Array, Ints]:
    if pa.types.is_decimal(array.type) or pa.types.is_null(array.type):
        array = array.cast(pa.string())
    if not pa.types.is_dictionary(array.type):
        return distinct(contiguous(array.cast(pa.large_binary())))
    array = array.unify_dictionaries()
    # The parts now share one dictionary, which `combine_chunks` would compare part by part.
    parts = array.chunks or [array.combine_chunks()]
    keys = parts[0].dictionary.cast(pa.large_binary())
    indices = contiguous(pa.chunked_array([part.indices for part in parts]))
    return keys, (indices.fill_null(len(keys)) if indices.null_count else indices).to_numpy()


def _as_integers(array: pa.Array, column: Column) -> pa.Array:
    """Give every type an int64 key: a float's bits, a time's microseconds."""
    if column.type in ("integer", "boolean"):
        return array.cast(pa.int64())
    values = read_floats(pa.table({column.slot: array}), column, widen=True)
    missing = np.isnan(values)
    values = np.where(missing, 0, values) + 0.0
    if column.type == "time":
        return pa.array(np.round(values * 1e6).astype(np.int64), mask=missing)
    return pa.array(values.view(np.int64), mask=missing)


def _is_marked(keys: pa.Array, column: Column) -> Mask:
    if not pa.types.is_integer(keys.type):
        return is_marker(keys, column)
    # `read_floats` has already removed the markers of floats and times.
    markers = marker_values(column) if column.type in ("integer", "boolean") else []
    whole = [int(marker) for marker in markers if -(2**63) <= marker < 2**63 and marker % 1 == 0]
    return np.isin(keys.to_numpy(), np.array(whole, np.int64))


def _seconds(array: pa.Array) -> Floats:
    ticks = array.view(pa.int32() if array.type.bit_width == 32 else pa.int64())
    values = ticks.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
    if pa.types.is_date32(array.type):
        return values * 86_400
    return values / _TICKS_PER_SECOND[array.type.unit]


def _refuse_undecoded(keys: pa.Array, column: Column) -> None:
    damaged = keys.filter(pc.match_substring(keys, "\ufffd"))
    try:
        keys.cast(pa.large_string())
    except pa.ArrowInvalid:
        damaged = keys
    if len(damaged):
        raise InputError(
            f"Column {column.name!r} holds bytes that are not text in the file's encoding. "
            "Name the right one with --encoding, such as gbk or windows-1252."
        )


def read_cross(chunk: Chunk, parents: Sequence[Column]) -> Coded:
    """Read the category whose levels are the combinations of the parents' values."""
    crossed = _as_text(read_keys(chunk, parents[0]), parents[0])
    for parent in parents[1:]:
        other = _as_text(read_keys(chunk, parent), parent)
        width = len(other.keys)
        pairs, codes = factorize(crossed.codes.astype(np.int64) * width + other.codes)
        halves = crossed.keys.take(pairs // width), other.keys.take(pairs % width)
        join = pa.scalar(CROSS_JOIN.encode(), pa.large_binary())
        crossed = Coded(pc.binary_join_element_wise(*halves, join), codes)
    return Coded(pa.concat_arrays([crossed.keys, pa.nulls(1, pa.large_binary())]), crossed.codes)


def escaped_for_cross(texts: pa.Array) -> pa.Array:
    for special in ("\\", "×", CROSS_MISSING, "~"):
        texts = pc.replace_substring(texts, special, "\\" + special)
    return texts


def _as_text(coded: Coded, column: Column) -> Coded:
    """Read a cross's parent as texts that stay distinct when joined. Fractions are put in bands."""
    numbers = np.full(len(coded.keys), np.nan)
    if column.may_spell_numbers:
        numbers = parse(coded.keys, column).floats()
    elif column.type == "float":
        numbers = coded.keys.view(pa.float64()).to_numpy(zero_copy_only=False)
    is_fraction = np.isfinite(numbers) & (numbers != np.floor(numbers))
    texts = key_bytes(pc.if_else(is_fraction, None, coded.keys), column)
    texts = escaped_for_cross(texts)
    if is_fraction.any():
        bands, band = np.unique(_band_starts(numbers[is_fraction]), return_inverse=True)
        names = pa.array([f"~{start:.3g}".encode() for start in bands], pa.large_binary())
        texts = pc.replace_with_mask(texts, is_fraction, names.take(band))
    encoded = texts.fill_null(CROSS_MISSING.encode()).dictionary_encode()
    return Coded(encoded.dictionary, encoded.indices.to_numpy().take(coded.codes))


def _band_starts(values: Floats) -> Floats:
    """One pass cannot know the quantiles, so the bands are fixed: 1, 1.5, 2, 3, 4, 6, ..."""
    mantissa, exponent = np.frexp(values)
    return np.ldexp(np.trunc(mantissa * 4) / 4, exponent)
