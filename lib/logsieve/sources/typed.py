"""Columns of inputs that carry their own types: Parquet, ORC, tables and DataFrames."""

from pyspark.sql import DataFrame

from logsieve.columns.spec import Column, ColumnType, slot_at
from logsieve.sources.log import Log

_TYPES: dict[str, ColumnType] = {
    **dict.fromkeys(["tinyint", "smallint", "int", "bigint"], "integer"),
    **dict.fromkeys(["float", "double", "decimal"], "float"),
    **dict.fromkeys(["date", "timestamp", "timestamp_ntz", "time"], "time"),
    **dict.fromkeys(["string", "char", "varchar", "binary", "void"], "text"),
    "boolean": "boolean",
}
_INT64_DIGITS = 18


def typed_log(frame: DataFrame) -> Log:
    columns, unusable = [], {}
    for position, field in enumerate(frame.schema.fields):
        spark_type = field.dataType.simpleString()
        kind = _TYPES.get(spark_type.split("(")[0].split(" ")[0])
        spelled = False
        if getattr(field.dataType, "scale", None) == 0:
            # Wide whole decimals are where warehouses keep ids that overflow 64 bits.
            kind, spelled = "integer", getattr(field.dataType, "precision", 0) > _INT64_DIGITS
        if kind:
            columns.append(Column(field.name, slot_at(position), kind, spelled))
        else:
            unusable[field.name] = f"is of type {spark_type.split('<')[0]}, which is not supported"
    slots = map(slot_at, range(len(frame.columns)))
    return Log(frame.toDF(*slots), columns, unusable=unusable)
