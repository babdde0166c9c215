"""Reads Parquet files into one frame, also where they disagree or hold types that Spark lacks."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import reduce

import pyarrow as pa
import pyarrow.parquet as pq
from py4j.protocol import Py4JJavaError
from pyspark.errors import PySparkException
from pyspark.sql import Column as Expression
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.pandas.types import from_arrow_type
from pyspark.sql.types import (
    ArrayType,
    BinaryType,
    DataType,
    IntegerType,
    LongType,
    StructField,
)

from logsieve import session
from logsieve.columns.spec import slot_at
from logsieve.locations import as_uri
from logsieve.sources.files import Absence, Files, absences
from logsieve.sources.plan.hadoop import file_systems
from logsieve.sources.splits import WhyNot
from logsieve.sources.typed import nearest_type

# On a cluster, the driver reads the footers of more files only if Spark cannot merge them.
_FEW_FILES = 200
_FOOTERS_AT_ONCE = 16
_OBVIOUS = {pa.bool_(), pa.int8(), pa.int16(), pa.int32(), pa.int64(), pa.float32(), pa.float64()}
_OBVIOUS |= {pa.string(), pa.date32()}


@dataclass(frozen=True)
class ParquetTable:
    frame: DataFrame
    # The columns that are not in the frame, each with the reason.
    unusable: dict[str, str] = field(default_factory=dict)
    # The columns that some files lack, each with a note that says which.
    absences: dict[str, Absence] = field(default_factory=dict)


@dataclass
class _Alike:
    """Files that have one schema."""

    files: list[str]
    types: dict[str, pa.DataType]
    # The types as Spark wrote them down, which tell a vector from a struct.
    declared: dict[str, DataType]
    # Whether Spark is sure to infer just these types, whatever its settings.
    is_obvious: bool


def read_parquet(spark: SparkSession, files: Files) -> ParquetTable:
    is_cheap = session.is_local(spark) or len(files.found) <= _FEW_FILES
    groups = _by_schema(spark, files) if is_cheap and not session.is_connect(spark) else []
    if len(groups) == 1 and groups[0].is_obvious:
        # This spares the Spark job that would infer the same schema.
        stored = [
            StructField(name, from_arrow_type(kind)) for name, kind in groups[0].types.items()
        ]
        return ParquetTable(files.read(spark, "parquet", stored))
    if not any(_needs_decoding(kind) for group in groups for kind in group.types.values()):
        try:
            return ParquetTable(files.typed_frame(spark, "parquet"), {}, _absences(groups))
        except (PySparkException, Py4JJavaError):
            groups = groups or _by_schema(spark, files)
            if not groups:
                raise
    return _assembled(spark, files, groups)


def _by_schema(spark: SparkSession, files: Files) -> list[_Alike]:
    """Group the files by their footers. Return nothing if pyarrow cannot read them all."""
    groups: dict[tuple[tuple[str, pa.DataType], ...], _Alike] = {}
    last = group = None
    try:
        systems = file_systems(spark, map(as_uri, files.found))

        def footer_of(path: str) -> pq.FileMetaData:
            with systems.open(as_uri(path)) as source:
                return pq.read_metadata(source)

        with ThreadPoolExecutor(_FOOTERS_AT_ONCE) as pool:
            for start in range(0, len(files.found), _FOOTERS_AT_ONCE):
                some = files.found[start : start + _FOOTERS_AT_ONCE]
                for path, footer in zip(some, pool.map(footer_of, some), strict=True):
                    if not (group and last and footer.schema.equals(last.schema)):
                        last, new = footer, _described(footer)
                        group = groups.setdefault(tuple(new.types.items()), new)
                    group.files.append(path)
    except (WhyNot, OSError, pa.ArrowException):
        return []
    return list(groups.values())


def _described(footer: pq.FileMetaData) -> _Alike:
    types = {column.name: column.type for column in footer.schema.to_arrow_schema()}
    for leaf in map(footer.schema.column, range(footer.num_columns)):
        # pyarrow's type is that of the table that was written. Spark sees only how it is stored.
        if leaf.path == leaf.name and leaf.physical_type == "INT96":
            types[leaf.name] = pa.timestamp("us", "UTC")
        elif leaf.path == leaf.name and leaf.logical_type.type == "TIMESTAMP":
            stored = json.loads(leaf.logical_type.to_json())
            unit = "ns" if stored["timeUnit"] == "nanoseconds" else "us"
            types[leaf.name] = pa.timestamp(unit, "UTC" if stored["isAdjustedToUTC"] else None)
    written = (footer.metadata or {}).get(b"org.apache.spark.sql.parquet.row.metadata")
    declared = json.loads(written)["fields"] if written else []
    vectors = [one for one in declared if "ml.linalg.VectorUDT" in str(one["type"])]
    is_obvious = (
        len(types) == footer.num_columns
        and _OBVIOUS.issuperset(types.values())
        and not any(one["metadata"] or not isinstance(one["type"], str) for one in declared)
        and "interval" not in str(declared)
    )
    vector_types = {one["name"]: StructField.fromJson(one).dataType for one in vectors}
    return _Alike([], types, vector_types, is_obvious)


def _needs_decoding(kind: pa.DataType) -> bool:
    return kind == pa.float16() or (pa.types.is_timestamp(kind) and kind.unit == "ns")


def _absences(groups: Sequence[_Alike]) -> dict[str, Absence]:
    names = {name.lower(): name for group in groups for name in group.types}
    return absences([(one.files, [names[name.lower()] for name in one.types]) for one in groups])


def _assembled(spark: SparkSession, files: Files, groups: Sequence[_Alike]) -> ParquetTable:
    """Read each group of files with its own types, and convert them to those that all share."""
    partitions = {name.lower() for name in files.partitions}
    names: dict[str, str] = {}
    stored: dict[str, dict[pa.DataType, str]] = {}
    for group in groups:
        for name, kind in group.types.items():
            if name.lower() not in partitions:
                first_name = names.setdefault(name.lower(), name)
                stored.setdefault(first_name, {}).setdefault(kind, group.files[0])

    declared = {name: kind for group in groups for name, kind in group.declared.items()}
    shared, unusable = {}, {}
    for name, examples in stored.items():
        if pa.float16() in examples and spark.version.startswith("3."):
            unusable[name] = "is of type float16, which needs Spark 4"
            continue
        try:
            shared[name] = declared.get(name) or _shared_type(list(examples))
        except (pa.ArrowException, PySparkException, TypeError):
            unusable[name] = _why_unusable(examples)
    frames = [
        _converted(spark, files.only(group.files) if len(groups) > 1 else files, group, shared)
        for group in groups
    ]
    frame = reduce(lambda one, other: one.union(other), frames).toDF(*shared, *files.partitions)
    return ParquetTable(frame, unusable, _absences(groups))


def _why_unusable(examples: Mapping[pa.DataType, str]) -> str:
    known = {kind: path for kind, path in examples.items() if kind != pa.null()}
    if len(known) == 1:
        return f"is of type {next(iter(known))}, which is not supported"
    folder = os.path.commonpath([os.path.dirname(path) for path in known.values()])
    places = (f"{kind} in {os.path.relpath(path, folder)}" for kind, path in known.items())
    return f"has types that conflict: {', '.join(places)}"


def _shared_type(kinds: Sequence[pa.DataType]) -> DataType:
    """Return the Spark type that holds the values of all these types, or raise."""
    schemas = [pa.schema({"column": _decoded_type(kind)}) for kind in kinds]
    shared = pa.unify_schemas(schemas, promote_options="permissive").field(0).type
    if pa.types.is_floating(shared) and len({*kinds} - {pa.null()}) > 1:
        shared = pa.float64()
    return from_arrow_type(shared, prefer_timestamp_ntz=True)


def _decoded_type(kind: pa.DataType) -> pa.DataType:
    if pa.types.is_timestamp(kind):
        return pa.timestamp("us", kind.tz)
    return pa.float64() if kind == pa.float16() else nearest_type(kind, _plain_type)


def _plain_type(kind: pa.DataType) -> pa.DataType:
    """Return the type that Spark reads where pyarrow reads `kind`, or raise TypeError."""
    if _needs_decoding(kind) or pa.types.is_time(kind):
        raise TypeError(kind)
    if pa.types.is_fixed_size_binary(kind) and not pa.types.is_decimal(kind):
        return pa.binary()
    if pa.types.is_duration(kind):
        return pa.int64()
    return {pa.large_string(): pa.string(), pa.large_binary(): pa.binary()}.get(kind, kind)


def _converted(
    spark: SparkSession, files: Files, group: _Alike, shared: Mapping[str, DataType]
) -> DataFrame:
    own = {name.lower(): kind for name, kind in group.types.items() if kind != pa.null()}
    fields: list[StructField] = []
    values = []
    for name, wanted in shared.items():
        if (kind := own.get(name.lower())) is None:
            values.append(F.lit(None).cast(wanted))
            continue
        read_as, value = _reading(kind, wanted, slot_at(len(fields)))
        fields.append(StructField(name, read_as))
        values.append(value)
    slots = [slot_at(position) for position in range(len(fields) + len(files.partitions))]
    frame = files.read(spark, "parquet", fields).toDF(*slots)
    return frame.select(*values, *slots[len(fields) :])


def _reading(kind: pa.DataType, wanted: DataType, slot: str) -> tuple[DataType, Expression]:
    """Return the type that Spark should read a stored column as, and how it becomes `wanted`."""
    if kind == pa.float16():
        return BinaryType(), _from_half(slot)
    if _needs_decoding(kind):
        micros = f"({slot} DIV 1000)"
        as_written = f"TIMESTAMP_NTZ'1970-01-01' + INTERVAL '0.000001' SECOND * {micros}"
        return LongType(), F.expr(f"timestamp_micros({micros})" if kind.tz else as_written)
    if "struct<" in str(kind):
        return wanted, F.col(slot)  # The reader matches a struct's fields by name. A cast does not.
    own = from_arrow_type(_decoded_type(kind), prefer_timestamp_ntz=True)
    if own.simpleString() == "array<void>":
        own = ArrayType(IntegerType())  # As pandas stores a column whose lists are all empty.
    if kind == pa.float32() and own != wanted:
        return own, F.col(slot).cast("string").cast(wanted)  # So that 0.3 stays 0.3.
    return own, F.col(slot).cast(wanted)


def _from_half(slot: str) -> Expression:
    """Decode the two bytes of a float16 to the shortest decimal that names it, as numpy prints."""
    bits = F.expr(f"int(conv(hex(concat(substr({slot}, 2, 1), substr({slot}, 1, 1))), 16, 10))")
    exponent, fraction = F.shiftright(bits, 10) % 32, bits % 1_024
    step = F.pow(2.0, F.greatest(exponent, F.lit(1)) - 25)
    exact = (fraction + F.when(exponent > 0, 1_024).otherwise(0)) * step

    def rounded(more_digits: int) -> Expression:
        digits = more_digits - F.ceil(F.log10(step))
        whole = F.bround(exact * F.pow(10.0, digits))
        scale = F.pow(10.0, F.abs(digits))
        return F.when(digits < 0, whole * scale).otherwise(whole / scale)

    # Below a power of two, the next float16 is half a step away.
    is_close = (fraction == 0) & (exponent > 1) & (rounded(0) < exact)
    error = F.abs(rounded(0) - exact) / F.when(is_close, step / 4).otherwise(step / 2)
    size = (
        F.when(exponent == 31, F.when(fraction == 0, float("inf")))
        .when(exact == 0.015625, 0.01563)  # The one tie whose even neighbour is too far below.
        .when((error < 1) | ((error == 1) & (fraction % 2 == 0)), rounded(0))
        .otherwise(rounded(1))
    )
    return F.when(bits < 32_768, size).otherwise(-size)
