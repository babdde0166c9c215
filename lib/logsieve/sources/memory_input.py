"""Turns a pandas, Polars or Arrow table into a Spark DataFrame, whatever its columns hold."""

from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.errors import PySparkException
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.pandas.types import from_arrow_type

from logsieve import session
from logsieve.columns.spec import slot_at
from logsieve.errors import InputError
from logsieve.sources.typed import nearest_type

_NEAREST = {
    pa.float16(): pa.float32(),
    pa.date64(): pa.date32(),
    pa.string_view(): pa.string(),
}
_UNCONVERTED = (pa.ArrowException, PySparkException, TypeError, OverflowError)


def from_memory(spark: SparkSession, table: Any) -> DataFrame:
    """pandas' NaN, NA and NaT become null, and a time without a zone stays as it is written."""
    if isinstance(table, pd.DataFrame):
        names, arrays = table.columns, [_of_pandas(values) for _, values in table.items()]
    else:
        table = _as_arrow(table)
        names, arrays = table.column_names, [_of_arrow(values) for values in table.columns]
    slotted = pa.table({slot_at(at): array for at, array in enumerate(arrays)})
    return session.frame_of(spark, slotted).toDF(*map(str, names))


def _as_arrow(table: Any) -> pa.Table:
    # Polars' LazyFrame has no rows yet, and its DataFrame's own conversion avoids Arrow's views.
    table = table.collect() if hasattr(type(table), "collect") else table
    table = table.to_arrow() if hasattr(type(table), "to_arrow") else table
    if not hasattr(table, "__arrow_c_stream__"):
        raise InputError(
            f"The input is a {type(table).__name__}, which cannot be read as an Arrow table. Give "
            "a Spark, pandas or Polars DataFrame, or write it as Parquet."
        )
    return pa.table(table)


def _of_arrow(values: pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
    try:
        return _converted(values)
    except _UNCONVERTED:
        return _printed(pd.Series(values.to_pylist(), dtype=object))


def _of_pandas(values: pd.Series) -> pa.Array | pa.ChunkedArray:
    if isinstance(values.dtype, pd.SparseDtype):
        values = values.sparse.to_dense()
    try:
        return _converted(pa.array(values, from_pandas=True))
    except _UNCONVERTED:
        # Mixed objects, the intervals of `pd.cut`, periods, and integers past 64 bits.
        return _printed(values)


def _printed(values: pd.Series) -> pa.Array:
    """Return a column for which Spark has no type as the text that Python prints."""
    return pa.array([str(value) for value in values], pa.string(), mask=values.isna().to_numpy())


def _converted(array: pa.Array | pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
    if pa.types.is_dictionary(array.type):
        array = array.cast(array.type.value_type)
    if isinstance(array.type, pa.BaseExtensionType):
        raise TypeError("Spark would see only how the values are stored.")
    if array.type == pa.float16():
        # By way of the shortest decimal, so that 0.3 stays 0.3. There are few distinct values.
        distinct, place = np.unique(array.to_numpy(zero_copy_only=False), return_inverse=True)
        return pa.array(distinct.astype(str).astype(np.float64)[place], from_pandas=True)
    if array.type == pa.uint64() and (pc.max(array).as_py() or 0) < 2**63:
        return array.cast(pa.int64())
    if pa.types.is_timestamp(array.type) and array.type.unit == "ns":
        # Round down, where the cast would move a time before 1970 up into the next day.
        utc = array.cast(pa.timestamp("ns"))
        array = pc.floor_temporal(utc, unit="microsecond").cast(array.type)
    wanted = nearest_type(array.type, _spark_type)
    from_arrow_type(wanted)  # It raises if Spark has no such type.
    return array.cast(wanted, safe=False)


def _spark_type(of: pa.DataType) -> pa.DataType:
    if pa.types.is_timestamp(of):
        return pa.timestamp("us", "UTC" if of.tz else None)
    if pa.types.is_duration(of):
        return pa.duration("us")
    return _NEAREST.get(of, of)
