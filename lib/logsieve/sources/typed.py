"""Columns of inputs that carry their own types: Parquet, ORC, tables and DataFrames."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial

import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql.types import ArrayType, DataType, DecimalType, MapType, StructType

from logsieve.columns.spec import Column, ColumnType, slot_at
from logsieve.errors import InputError
from logsieve.features.stages import RowStage, field_of
from logsieve.sources.log import Log

_TYPES: dict[str, ColumnType] = {
    **dict.fromkeys(["tinyint", "smallint", "int", "bigint"], "integer"),
    **dict.fromkeys(["float", "double", "decimal"], "float"),
    **dict.fromkeys(["date", "timestamp", "timestamp_ntz", "time"], "time"),
    **dict.fromkeys(["string", "char", "varchar", "binary", "void"], "text"),
    "boolean": "boolean",
}
_INT64_DIGITS = 18
# Spark has no unsigned integers.
_SIGNED = {
    pa.uint8(): pa.int16(),
    pa.uint16(): pa.int32(),
    pa.uint32(): pa.int64(),
    pa.uint64(): pa.decimal128(20, 0),
}


def typed_log(frame: DataFrame) -> Log:
    if frame.isStreaming:
        raise InputError("The input is a stream. logsieve reads finished logs.")
    names = frame.columns
    slots = [slot_at(position) for position in range(len(names))]
    shown = [(name, partial(F.col, slot)) for name, slot in zip(names, slots, strict=True)]
    return with_typed_columns(Log(frame=frame.toDF(*slots), columns=[], shown=shown), names, slots)


def with_typed_columns(log: Log, names: Sequence[str], slots: Sequence[str]) -> Log:
    """Add these slots as columns. A struct's fields become columns such as a.b."""
    types, stages, stage_types = log.types, [], {}
    columns, unusable, added = list(log.columns), dict(log.unusable), []
    for name, slot in zip(names, slots, strict=True):
        for index, (path, data_type) in enumerate(leaves((), types[slot])):
            is_vector = data_type.simpleString() == "vector"
            own_slot = f"{slot}_{index}" if path or is_vector else slot
            full_name = ".".join([name, *path])
            if not (column := _column(full_name, own_slot, data_type)):
                unusable[full_name] = (
                    f"is of type {data_type.simpleString()}, which is not supported"
                )
                continue
            columns.append(column)
            if own_slot != slot and slot in log.stage_types:
                stages.append(RowStage([slot], [own_slot], partial(field_of, path)))
                stage_types[own_slot] = getattr(data_type, "sqlType", lambda own=data_type: own)()
            elif own_slot != slot:
                value = F.col(slot)
                for step in path:
                    value = value.getField(step)
                added.append((F.unwrap_udt(value) if is_vector else value).alias(own_slot))
    frame = log.frame.select("*", *added) if added else log.frame
    return replace(log, frame=frame, columns=columns, unusable=unusable).computing(
        stages, stage_types
    )


def leaves(path: tuple[str, ...], of: DataType) -> Iterator[tuple[tuple[str, ...], DataType]]:
    if not isinstance(of, StructType):
        yield path, of
        return
    for field in of.fields:
        yield from leaves((*path, field.name), field.dataType)


def nearest_type(of: pa.DataType, single: Callable[[pa.DataType], pa.DataType]) -> pa.DataType:
    """Return the Arrow type in which Spark holds such values. `single` decides for each leaf."""
    nearest = partial(nearest_type, single=single)
    if pa.types.is_dictionary(of):
        return nearest(of.value_type)
    if pa.types.is_map(of):
        return pa.map_(nearest(of.key_type), nearest(of.item_type))
    if pa.types.is_list(of) or pa.types.is_large_list(of) or pa.types.is_fixed_size_list(of):
        return pa.list_(nearest(of.value_type))
    if pa.types.is_struct(of):
        return pa.struct([(field.name, nearest(field.type)) for field in of])
    return single(_SIGNED.get(of, of))


def _column(name: str, slot: str, of: DataType) -> Column | None:
    if of.simpleString() == "vector":
        return Column(name, slot, "float", shape="vector")
    if isinstance(of, ArrayType):
        item = _single(name, slot, of.elementType)
        if not item:
            return None
        # A list of floats is an embedding, where position matters. Any other list holds ids.
        return replace(item, shape="vector" if item.type == "float" else "list")
    if isinstance(of, MapType):
        key, value = _single(name, slot, of.keyType), _single(name, slot, of.valueType)
        if not key or not value:
            return None
        kind: ColumnType = "text" if value.from_text else value.type
        return replace(value, type=kind, from_text=False, shape="map")
    return _single(name, slot, of)


def _single(name: str, slot: str, of: DataType) -> Column | None:
    if isinstance(of, DecimalType) and of.scale == 0:
        # Wide whole decimals are where warehouses keep ids that overflow 64 bits.
        return Column(name, slot, "integer", from_text=of.precision > _INT64_DIGITS)
    kind = _TYPES.get(of.simpleString().split("(")[0].split(" ")[0])
    return Column(name, slot, kind, is_float32=of.simpleString() == "float") if kind else None
