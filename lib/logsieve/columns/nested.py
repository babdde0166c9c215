"""Columns that hold many items in a row: lists, maps, vectors and LibSVM lines."""

from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from logsieve.columns.chunk import Chunk
from logsieve.columns.decode import Coded, contiguous, key_bytes, read_coded, read_floats
from logsieve.columns.spec import Column
from logsieve.errors import InputError, shortened
from logsieve.kernels.arrays import Floats, Ints, Mask, factorize

_LIBSVM_ITEM = r"(?i)^\d{1,18}:[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|nan|inf)$"


@dataclass(frozen=True)
class Items:
    """Row r's items lie from `bounds[r]` to `bounds[r + 1]`, and no key is twice in a row."""

    bounds: Ints
    keys: Coded


@dataclass(frozen=True)
class Dimensions(Items):
    # float64 with NaN for missing, or large_binary.
    values: pa.Array
    # Rows that are null as a whole.
    void: Mask


def read_list(chunk: Chunk, column: Column) -> tuple[Items, Floats]:
    """Return a list's items and each one's share of its row. An empty row counts as missing."""
    array = contiguous(chunk.column(column.slot))
    if column.separator:
        array = pc.split_pattern(array.cast(pa.large_string()), column.separator)
        flat = pc.utf8_trim_whitespace(array.flatten())
        column = replace(column, missing=(*column.missing, ""))
    else:
        flat = array.flatten()
    coded, row = read_coded(pa.table({column.slot: flat}), column), _parents(array)
    keys, present = len(coded.keys), coded.is_present
    row, code = row[present], coded.codes[present]
    empty = np.flatnonzero(np.bincount(row, minlength=len(chunk)) == 0)
    row, code = np.append(row, empty), np.append(code, np.full(len(empty), keys - 1))
    # A level that a row repeats is one item, or gain would predict that row from itself.
    pairs, place = factorize(row * keys + code)
    order = np.argsort(pairs // keys, kind="stable")
    pairs, repeats = pairs[order], np.bincount(place, minlength=len(pairs))[order]
    share = repeats / np.bincount(row, minlength=len(chunk))[pairs // keys]
    return Items(_bounds(pairs // keys, len(chunk)), Coded(coded.keys, pairs % keys)), share


def read_dimensions(chunk: Chunk, column: Column) -> Dimensions:
    """Read a vector or a map, without the items that mean absence: 0 in one, null in the other."""
    array = contiguous(chunk.column(column.slot))
    read = {"libsvm": _libsvm_items, "map": _map_items, "vector": _vector_items}[column.shape]
    row, keys, values = read(array)
    if column.type == "float" and pa.types.is_string(values.type):
        try:
            values = values.cast(pa.float64())
        except pa.ArrowInvalid as error:
            message = f"The vector {column.name!r} holds more than numbers: {error}"
            raise InputError(message) from None
    items = pa.table({column.slot: values})
    if column.type == "text":
        coded = read_coded(items, column)
        kept, values = coded.is_present, coded.keys.take(coded.codes)
    else:
        numbers = read_floats(items, column, widen=True) + 0.0
        kept = ~np.isnan(numbers) if column.shape == "map" else numbers != 0
        values = pa.array(np.where(np.isnan(numbers), np.nan, numbers))
    key = Column(column.name, "key", "integer" if pa.types.is_integer(keys.type) else "text")
    coded = read_coded(pa.table({"key": keys.filter(kept)}), key)
    return Dimensions(
        _bounds(row[kept], len(chunk)),
        Coded(key_bytes(coded.keys, key), coded.codes),
        values.filter(kept),
        array.is_null().to_numpy(zero_copy_only=False),
    )


def _parents(lists: pa.Array) -> Ints:
    lengths = pc.list_value_length(lists).fill_null(0).to_numpy()
    return np.repeat(np.arange(len(lists)), lengths)


def _bounds(row: Ints, rows: int) -> Ints:
    return np.append(0, np.cumsum(np.bincount(row, minlength=rows)))


def _map_items(array: pa.Array) -> tuple[Ints, pa.Array, pa.Array]:
    entry = pa.struct([array.type.key_field, array.type.item_field])
    lists = array.view(pa.list_(pa.field("entries", entry, nullable=False)))
    keys, values = lists.flatten().flatten()
    keys = keys if pa.types.is_integer(keys.type) else keys.cast(pa.string())
    return _parents(lists), keys, values


def _vector_items(array: pa.Array) -> tuple[Ints, pa.Array, pa.Array]:
    """A list of floats, or a Spark ML vector's struct, which has no indices if it is dense."""
    is_struct = pa.types.is_struct(array.type)
    values = pc.struct_field(array, "values") if is_struct else array
    row = _parents(values)
    index = np.arange(len(row)) - _bounds(row, len(array))[row]
    if is_struct:
        indices = pc.struct_field(array, "indices")
        is_sparse = indices.is_valid().to_numpy(zero_copy_only=False)
        index[is_sparse[row]] = indices.flatten().to_numpy()
    return row, pa.array(index), values.flatten()


def _libsvm_items(lines: pa.Array) -> tuple[Ints, pa.Array, pa.Array]:
    split = pc.ascii_split_whitespace(lines)
    tokens = split.flatten()
    filled = pc.not_equal(tokens, "")
    row, tokens = _parents(split)[filled.to_numpy(zero_copy_only=False)], tokens.filter(filled)
    if len(broken := tokens.filter(pc.invert(pc.match_substring_regex(tokens, _LIBSVM_ITEM)))):
        raise InputError(f"{shortened(broken[0].as_py())!r} is not a LibSVM item, index:value.")
    halves = pc.split_pattern(tokens, ":").flatten()
    indices = halves[::2].cast(pa.int64())
    index = indices.to_numpy()
    if ((np.diff(index) <= 0) & (np.diff(row) == 0)).any():
        codes = factorize(index)[1]
        if len(factorize(row * len(index) + codes)[0]) < len(index):
            raise InputError("A LibSVM line gives the same index twice.")
    return row, indices, halves[1::2].cast(pa.float64())
