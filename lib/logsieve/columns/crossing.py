"""The category whose levels are the combinations of several columns' values."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from logsieve.columns.chunk import Chunk
from logsieve.columns.decode import Coded, key_bytes, read_coded
from logsieve.columns.spec import Column
from logsieve.columns.spelling import parse
from logsieve.kernels.arrays import Floats, factorize

_JOIN = " × "


def read_cross(chunk: Chunk, parents: Sequence[Column]) -> Coded:
    crossed = _as_text(chunk, parents[0])
    for parent in parents[1:]:
        other = _as_text(chunk, parent)
        width = len(other.keys)
        pairs, codes = factorize(crossed.codes.astype(np.int64) * width + other.codes)
        halves = crossed.keys.take(pairs // width), other.keys.take(pairs % width)
        join = pa.scalar(_JOIN.encode(), pa.large_binary())
        crossed = Coded(pc.binary_join_element_wise(*halves, join), codes)
    return Coded(pa.concat_arrays([crossed.keys, pa.nulls(1, pa.large_binary())]), crossed.codes)


def _as_text(chunk: Chunk, column: Column) -> Coded:
    """Distinct texts that stay apart when joined. Fractions are named by their band."""
    coded = read_coded(chunk, column)
    numbers = np.full(len(coded.keys), np.nan)
    if column.from_text and column.type in ("integer", "float"):
        numbers = parse(coded.keys, column).floats()
    elif column.type == "float":
        numbers = coded.keys.view(pa.float64()).to_numpy(zero_copy_only=False)
    is_fraction = np.isfinite(numbers) & (numbers != np.floor(numbers))
    texts = key_bytes(pc.if_else(is_fraction, None, coded.keys), column)
    for special in ("\\", "×", "(missing)", "~"):
        texts = pc.replace_substring(texts, special, "\\" + special)
    if is_fraction.any():
        bands, band = np.unique(_band_starts(numbers[is_fraction]), return_inverse=True)
        names = pa.array([f"~{start:.3g}".encode() for start in bands], pa.large_binary())
        texts = pc.replace_with_mask(texts, is_fraction, names.take(band))
    encoded = texts.fill_null(b"(missing)").dictionary_encode()
    return Coded(encoded.dictionary, encoded.indices.to_numpy().take(coded.codes))


def _band_starts(values: Floats) -> Floats:
    """One pass cannot know the quantiles, so the bands are fixed: 1, 1.5, 2, 3, 4, 6, ..."""
    mantissa, exponent = np.frexp(values)
    return np.ldexp(np.trunc(mantissa * 4) / 4, exponent)
