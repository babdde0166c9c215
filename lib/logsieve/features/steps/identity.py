"""Tells rows apart by hashes of their values, which are the same in every file format."""

from __future__ import annotations

from dataclasses import replace
from functools import reduce

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from logsieve.columns.reading import LevelTexts, Reading
from logsieve.features.stages import Made, as_arrow, as_numpy
from logsieve.kernels.arrays import Floats, Ints
from logsieve.kernels.hashing import mixed

# In seconds, about the year 8000.
_LATEST = 2e11


def hash_of(reading: Reading, place: int, column: Made) -> Ints:
    """Hash a value as it is usually spelled, since another file may hold it as text.

    Fractions count as float32 and times as whole seconds, since exports lose the rest.
    """
    array = as_arrow(column)
    if reading.kind in ("time", "boolean"):
        hashes = _spelled(reading.numbers(array), reading.kind == "time").hashes()
    else:
        levels = reading.levels(array)
        hashes = LevelTexts(pc.utf8_trim(levels.texts, " "), levels.codes).hashes()
    if reading.kind == "number":
        x = reading.numbers(array)
        of_fraction = mixed(x.astype(np.float32).astype(np.float64).view(np.uint64))
        hashes = np.where(np.isfinite(x) & (x != np.floor(x)), of_fraction, hashes)
    return mixed(hashes + np.uint64(place)).view(np.int64)


def _spelled(x: Floats, is_time: bool) -> LevelTexts:
    is_missing = ~(np.abs(x) < _LATEST)
    whole = pa.array(np.floor(np.where(is_missing, 0, x)).astype(np.int64), mask=is_missing)
    coded = pc.dictionary_encode(whole, null_encoding="encode")
    texts = coded.dictionary.cast(pa.timestamp("s") if is_time else pa.bool_())
    texts = pc.replace_substring(texts.cast(pa.large_string()), " 00:00:00", "")
    return LevelTexts(texts, coded.indices.to_numpy())


def key_of(*hashes: Made) -> Ints:
    """Join the hashes of a row's columns."""
    return reduce(np.bitwise_xor, map(as_numpy, hashes))


def instant_of(reading: Reading, column: Made) -> Floats:
    """Return a number that grows with the time. Text that is no date gives NaN."""
    reading = replace(reading, kind="time") if reading.kind == "text" else reading
    return np.floor(reading.numbers(as_arrow(column)))


def has_value(reading: Reading, column: Made) -> pa.Array:
    levels = reading.levels(as_arrow(column))
    return levels.texts.is_valid().take(levels.codes)
