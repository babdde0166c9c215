"""A column of --derive that Arrow computes, and its inputs as SQL sees them."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from logsieve.columns.reading import Reading, is_text, type_of
from logsieve.features.expressions import Expression, decoded, evaluate, stored_columns
from logsieve.features.functions import Unsure
from logsieve.features.stages import Made, RowStage, as_arrow
from logsieve.kernels.float32 import as_written


@dataclass(frozen=True)
class Derived:
    name: str
    expression: Expression

    @cached_property
    def inputs(self) -> dict[str, pa.DataType]:
        return {column.name: column.type for column in stored_columns(self.expression)}

    def stage(self, slots: Mapping[str, str], slot: str) -> RowStage:
        return RowStage([slots[name] for name in self.inputs], [slot], self.compute)

    def compute(self, *columns: Made) -> pa.Array:
        arrays = dict(zip(self.inputs, map(as_arrow, columns), strict=False))
        for name, own in self.inputs.items():
            if arrays[name].type != own and not pa.types.is_dictionary(arrays[name].type):
                arrays[name] = arrays[name].cast(own)
        try:
            found = evaluate(self.expression, lambda column: arrays[getattr(column, "name", "")])
        except Unsure as doubt:
            raise Unsure(f"in --derive {self.name}, {doubt}") from None
        return pa.repeat(found, len(columns[0])) if isinstance(found, pa.Scalar) else found


def as_seen(reading: Reading, wanted: pa.DataType, made: Made) -> pa.Array:
    """Give a column the type in which SQL sees it. A marker is null, and a float32 its decimal."""
    array = decoded(as_arrow(made))
    if array.type == pa.float32() and wanted == pa.float64():
        array = pa.array(as_written(array.to_numpy(False)), mask=array.is_null().to_numpy(False))
    if array.type == wanted and not reading.missing and reading.suggested != "time":
        return array
    if pa.types.is_null(array.type):
        return pa.nulls(len(array), wanted)
    own = type_of(wanted)
    if own in ("float", "time") and not pa.types.is_decimal(wanted):
        kind = reading if own == "float" else replace(reading, kind="time")
        numbers = kind.numbers(array)
        is_missing = np.isnan(numbers)
        if own == "float":
            return pa.array(numbers, mask=is_missing).cast(wanted, safe=False)
        micros = np.rint(np.where(is_missing, 0, numbers) * 1e6).astype(np.int64)
        times = pa.array(micros, pa.timestamp("us", getattr(wanted, "tz", None)), mask=is_missing)
        return times.cast(wanted, safe=False)
    if own == "boolean":
        return pa.array(replace(reading, kind="boolean").numbers(array), from_pandas=True).cast(
            wanted
        )
    texts = reading.levels(array).by_row()
    if own == "text" and reading.suggested == "time":
        texts = _as_written(array, texts)
    return texts.cast(wanted)


def _as_written(array: pa.Array, in_utc: pa.Array) -> pa.Array:
    """SQL sees a text file's times as ISO 8601 text, which keeps a zone if there is one."""
    if getattr(array.type, "tz", None):
        timed = pc.replace_substring_regex(in_utc, r"^(.{10})$", r"\1 00:00:00")
        return pc.replace_substring_regex(timed, "(.)$", r"\1Z")
    if not is_text(array.type):
        return in_utc
    texts = array.cast(in_utc.type)
    is_iso = pc.match_substring_regex(texts, r"^\d{4}-\d\d-\d\d")
    return pc.if_else(pc.and_(is_iso, in_utc.is_valid()), texts, in_utc)
