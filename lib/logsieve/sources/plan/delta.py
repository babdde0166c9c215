"""What is particular to Delta tables. Spark plans them as scans of Parquet files."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any

from py4j.protocol import Py4JError
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from logsieve.features.expressions import Expression, Stored
from logsieve.sources.plan import jvm
from logsieve.sources.plan.jvm import Java
from logsieve.sources.splits import WhyNot

FILE_FORMAT = "org.apache.spark.sql.delta.DeltaParquetFileFormat"
# The features of Delta's protocol that change nothing in a file, or that are handled here.
_KNOWN_FEATURES = {
    "columnMapping",
    "deletionVectors",
    "timestampNtz",
    "typeWidening",
    "typeWidening-preview",
    "v2Checkpoint",
    "vacuumProtocolCheck",
}
# Delta adds this column to a scan, and filters by it, if any file has a deletion vector.
_IS_DELETED = "__delta_internal_is_row_deleted"
_PHYSICAL_NAME, _FIELD_ID = "delta.columnMapping.physicalName", "delta.columnMapping.id"


def is_table(leaf: Java) -> bool:
    try:
        index = leaf.relation().location() if leaf.nodeName() == "LogicalRelation" else None
    except Py4JError:  # Only a relation of files has a location.
        return False
    return index is not None and jvm.class_name(index) == "TahoeLogFileIndex"


def pinned(spark: SparkSession, leaf: Java) -> tuple[Java, str]:
    """Turn the leaf into a time travel to the version that it would read now."""
    relation = leaf.relation()
    index = relation.location()
    snapshot = index.getSnapshot()
    # The fourth field is the snapshot, and the last says that the query travels in time.
    index = jvm.copied(index, {3: snapshot, index.productArity() - 1: True})
    relation = jvm.copied(relation, {0: index}, relation.sparkSession())
    return jvm.copied(leaf, {0: relation}), str(snapshot.version())


def partitions(spark: SparkSession, leaf: Java, name: str) -> DataFrame | None:
    """Return a partition column's value for each file, from the table's log."""
    relation = leaf.relation()
    if name not in [field["name"] for field in jvm.fields(relation.partitionSchema())]:
        return None
    stored = _mapping(relation.fileFormat()).get(name, {}).get(_PHYSICAL_NAME, name)
    files = DataFrame(relation.location().getSnapshot().allFiles().toDF(), spark)
    return files.select(F.col("partitionValues")[stored])


def refuse_unproven(file_format: Java, columns: Collection[str]) -> None:
    """`columns` are those that Spark's scan reads."""
    if unknown := set(jvm.texts(file_format.protocol().readerFeatureNames())) - _KNOWN_FEATURES:
        raise WhyNot(f"the Delta table has the feature {min(unknown)}, which only Spark follows")
    if _IS_DELETED in columns:
        raise WhyNot(
            "the Delta table has deletion vectors. After REORG TABLE ... APPLY "
            "(PURGE), it would be read faster"
        )


def as_stored(file_format: Java, values: Mapping[str, Expression]) -> dict[str, Expression]:
    """Find columns as the files name them, which stays the same when a column is renamed."""
    mapping, by_id = _mapping(file_format), file_format.columnMappingMode().name() == "id"

    def stored(value: Expression) -> Expression:
        if not isinstance(value, Stored):
            return value
        if value.name not in mapping:
            raise WhyNot(f"column {value.name!r} is not stored in the files")
        own = mapping[value.name]
        field_id = own[_FIELD_ID] if by_id else None
        return replace(value, name=own.get(_PHYSICAL_NAME, value.name), field_id=field_id)

    return {key: stored(value) for key, value in values.items()}


def _mapping(file_format: Java) -> dict[str, dict[str, Any]]:
    """Return each column's physical name and field id, which it lacks without column mapping."""
    is_mapped = file_format.columnMappingMode().name() != "none"
    fields = jvm.fields(file_format.referenceSchema())
    return {field["name"]: field["metadata"] if is_mapped else {} for field in fields}
