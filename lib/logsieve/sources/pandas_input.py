"""Turns a pandas DataFrame into a Spark one, whatever its columns hold."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.errors import PySparkException
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.pandas.types import from_arrow_type

from logsieve import session
from logsieve.columns.spec import slot_at

# Spark has no unsigned integers. It reads a Parquet file's uint64 as this decimal too.
_SIGNED = {
    pa.uint8(): pa.int16(),
    pa.uint16(): pa.int32(),
    pa.uint32(): pa.int64(),
    pa.uint64(): pa.decimal128(20, 0),
}


def from_pandas(spark: SparkSession, table: pd.DataFrame) -> DataFrame:
    """NaN, NA and NaT become null, and a time without a zone stays as it is written."""
    arrays = {slot_at(at): spark_ready(values) for at, (_, values) in enumerate(table.items())}
    return session.frame_of(spark, pa.table(arrays)).toDF(*map(str, table.columns))


def spark_ready(values: pd.Series) -> pa.Array | pa.ChunkedArray:
    """Return a column in an Arrow type that Spark has, or else as the text that pandas prints."""
    if isinstance(values.dtype, pd.SparseDtype):
        values = values.sparse.to_dense()
    try:
        array = _converted(pa.array(values, from_pandas=True))
        from_arrow_type(array.type)
    except (pa.ArrowException, PySparkException, TypeError, OverflowError):
        # Mixed objects, the intervals of `pd.cut`, periods, and integers past 64 bits.
        texts = [str(value) for value in values]
        return pa.array(texts, pa.string(), mask=values.isna().to_numpy())
    return array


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
    return array.cast(_spark_type(array.type), safe=False)


def _spark_type(of: pa.DataType) -> pa.DataType:
    if pa.types.is_list(of) or pa.types.is_large_list(of) or pa.types.is_fixed_size_list(of):
        return pa.list_(_spark_type(of.value_type))
    if pa.types.is_struct(of):
        return pa.struct([field.with_type(_spark_type(field.type)) for field in of])
    if pa.types.is_timestamp(of):
        return pa.timestamp("us", "UTC" if of.tz else None)
    if pa.types.is_duration(of):
        return pa.duration("us")
    return pa.float32() if of == pa.float16() else _SIGNED.get(of, of)
