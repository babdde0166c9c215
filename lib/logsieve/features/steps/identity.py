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


def hash_of(reading: Reading, place: int, column: Made) -> Ints:
    """Fractions count as float32 and times as whole seconds, since exports lose the rest."""
    array = as_arrow(column)
    if reading.kind in ("text", "number"):
        levels = reading.levels(array)
        hashes = LevelTexts(pc.utf8_trim(levels.texts, " "), levels.codes).hashes()
    if reading.kind != "text":
        x = reading.numbers(array) + 0.0
        rounded = np.floor(x) if reading.kind == "time" else x.astype(np.float32).astype(np.float64)
        of_number = np.where(np.isnan(x), np.uint64(0), mixed(rounded.view(np.uint64)))
        is_fraction = np.isfinite(x) & (x != np.floor(x))
        hashes = np.where(is_fraction, of_number, hashes) if reading.kind == "number" else of_number
    return mixed(hashes + np.uint64(place)).view(np.int64)


def key_of(*hashes: Made) -> Ints:
    """Join the hashes of a row's columns. `held_out.rows.key_sql` does the same in SQL."""
    return reduce(np.bitwise_xor, map(as_numpy, hashes))


def instant_of(reading: Reading, column: Made) -> Floats:
    """Return a number that grows with the time. Text that is no date gives NaN."""
    reading = replace(reading, kind="time") if reading.kind == "text" else reading
    return np.floor(reading.numbers(as_arrow(column)))


def has_value(reading: Reading, column: Made) -> pa.Array:
    levels = reading.levels(as_arrow(column))
    return levels.texts.is_valid().take(levels.codes)
