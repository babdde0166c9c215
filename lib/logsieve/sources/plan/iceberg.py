"""What is particular to Iceberg tables, whose scans Iceberg plans by itself."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from py4j.protocol import Py4JJavaError
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from logsieve.features.expressions import Stored
from logsieve.locations import as_uri
from logsieve.sources.plan import jvm
from logsieve.sources.plan.jvm import Java
from logsieve.sources.splits import Scan, Split, WhyNot

_PACKAGE = "org.apache.iceberg"
_SQL = "org.apache.spark.sql"
SCAN = f"{_PACKAGE}.spark.source.SparkBatchQueryScan"
# Higher ids are those of metadata columns, such as _file.
_LAST_COLUMN_ID = 2**31 - 201


def is_table(leaf: Java) -> bool:
    """Whether this is an ordinary table: not encrypted, and not a view of metadata."""
    if leaf.nodeName() != "DataSourceV2Relation":
        return False
    if leaf.table().getClass().getName() != f"{_PACKAGE}.spark.source.SparkTable":
        return False
    table = leaf.table().table()
    is_plain = jvm.class_name(table.encryption()) == "PlaintextEncryptionManager"
    return is_plain and jvm.class_name(table) == "BaseTable"


def pinned(spark: SparkSession, leaf: Java) -> tuple[Java, str]:
    """Make the leaf keep reading the snapshot that it would read now."""
    if "isVersioned" not in dir(leaf) or not leaf.isVersioned():
        return _with_frozen_table(spark, leaf)
    # From Spark 4.1 a table holds one snapshot. Spark loads it again for each query, unless the
    # leaf says that it travels in time.
    tables = jvm.java_class(spark, f"{_SQL}.execution.datasources.v2.V2TableRefreshUtil")
    leaf = tables.refresh(spark._jsparkSession, leaf, True)
    version = str(leaf.table().snapshotId() or "empty")
    as_of = jvm.java_class(spark, f"{_SQL}.catalyst.analysis.AsOfVersion")(version)
    return jvm.copied(leaf, {5: jvm.java_class(spark, "scala.Some")(as_of)}), version


def _with_frozen_table(spark: SparkSession, leaf: Java) -> tuple[Java, str]:
    """Give the leaf a copy of the table whose metadata never changes.

    Time travel to the current snapshot would not do. It uses that snapshot's schema, which lacks
    the columns that were added or renamed since the last write.
    """
    live = leaf.table()
    live.newScanBuilder(leaf.options())  # This refreshes the table if the catalog would.
    table = live.table()
    operations = _class(spark, "StaticTableOperations")(table.operations().current(), table.io())
    # Spark compares tables by name, and would take a copy of the same name for the original.
    frozen = _class(spark, "BaseTable")(operations, f"{table.name()} (pinned)")
    spark_table = _class(spark, "spark.source.SparkTable")
    if live.snapshotId() is not None:
        copy = spark_table(frozen, False).copyWithSnapshotId(live.snapshotId())
    else:
        copy = (
            spark_table(frozen, live.branch(), False)
            if live.branch()
            else spark_table(frozen, False)
        )
    scan = copy.newScanBuilder(leaf.options()).build()
    inner = _getter(spark, "spark.source.SparkPartitioningAwareScan", "scan")
    [planned] = jvm.mapped(spark, [scan], inner)
    snapshot = planned.snapshot() if planned else None
    return jvm.copied(leaf, {0: copy}), str(snapshot.snapshotId()) if snapshot else "empty"


def partitions(spark: SparkSession, leaf: Java, name: str) -> DataFrame | None:
    """Return a column's value for each partition, if every file was partitioned by the column."""
    table = leaf.table().table()
    field_id = table.schema().findField(name).fieldId()
    names = {_identities(spark, spec).get(field_id) for spec in table.specs().values()}
    current = table.currentSnapshot()
    is_latest = leaf.table().snapshotId() in (None, current and current.snapshotId())
    if names != {name} or not is_latest or leaf.table().branch() or len(leaf.options()):
        return None
    kind = _class(spark, "MetadataTableType").PARTITIONS
    found = _class(spark, "spark.SparkTableUtil").loadMetadataTable(
        spark._jsparkSession, table, kind
    )
    return DataFrame(found, spark).select(F.col("partition")[name].cast("string"))


def scan_of(spark: SparkSession, node: Java, columns: Mapping[str, Stored]) -> Scan:
    """Describe a physical scan. `columns` is its output by name, without field ids.

    The filters that Iceberg cannot settle by choosing files stay in Spark's plan, above the scan.
    """
    table = node.table().table()
    groups = jvm.mapped(
        spark,
        jvm.java_class(spark, "scala.collection.JavaConverters").seqAsJavaList(
            node.inputPartitions()
        ),
        _getter(spark, "spark.source.SparkInputPartition", "taskGroup"),
        _getter(spark, "ScanTaskGroup", "tasks"),
    )
    chain = _class(spark, "relocated.com.google.common.collect.Iterables").concat(groups)
    tasks = jvm.java_class(spark, "java.util.ArrayList")()
    _class(spark, "relocated.com.google.common.collect.Iterables").addAll(tasks, chain)
    files = jvm.mapped(spark, tasks, _getter(spark, "ContentScanTask", "file"))

    def each(values: Java, *getters: Java) -> list[Any]:
        return list(jvm.plain(spark, jvm.mapped(spark, values, *getters)))

    if others := set(each(files, _getter(spark, "ContentFile", "format"))) - {"PARQUET"}:
        raise WhyNot(f"some of the Iceberg table's files are {min(others)}, not Parquet")
    if any(
        each(
            tasks,
            _getter(spark, "FileScanTask", "deletes"),
            jvm.getter(spark, "java.util.List", "size"),
        )
    ):
        raise WhyNot(
            "the Iceberg table has delete files. After rewrite_data_files, it would be read faster"
        )
    default = spark._jsparkSession.sessionState().newHadoopConf().get("fs.defaultFS")
    uris = [
        _as_uri(path, default) for path in each(files, _getter(spark, "ContentFile", "location"))
    ]
    is_remote = any(not uri.startswith("file:") for uri in uris)
    if is_remote and (reader := jvm.class_name(table.io())) != "HadoopFileIO":
        raise WhyNot(f"the Iceberg catalog opens files with {reader}, which has its own settings")
    ranges = [each(tasks, _getter(spark, "ContentScanTask", name)) for name in ("start", "length")]
    sizes = each(files, _getter(spark, "ContentFile", "fileSizeInBytes"))
    splits = [Split(*fields) for fields in zip(uris, *ranges, sizes, strict=True)]
    return Scan(splits, _with_field_ids(spark, table, node.scan(), columns))


def _with_field_ids(
    spark: SparkSession, table: Java, scan: Java, columns: Mapping[str, Stored]
) -> dict[str, Stored]:
    """Iceberg finds columns by id. Where a file lacks one, it may fill in a value of its own."""
    try:
        columns_read = _getter(spark, "spark.source.SparkScan", "projection")
    except Py4JJavaError:  # Before Spark 4.1 it has another name.
        columns_read = _getter(spark, "spark.source.SparkScan", "expectedSchema")
    [schema] = jvm.mapped(spark, [scan], columns_read)
    described = json.loads(_class(spark, "SchemaParser").toJson(schema))["fields"]
    fields = {field["name"]: field for field in described}
    filled = {source for spec in table.specs().values() for source in _identities(spark, spec)}
    filled |= {field["id"] for field in described if "initial-default" in field}
    found = {}
    for key, column in columns.items():
        field_id = fields[column.name]["id"]
        if field_id > _LAST_COLUMN_ID:
            raise WhyNot(f"column {column.name!r} is not stored in the files")
        found[key] = replace(column, field_id=field_id, is_required=field_id in filled)
    return found


def _identities(spark: SparkSession, spec: Java) -> dict[int, str]:
    """Return the names of the partition fields that copy a column, by the column's id."""
    fields = json.loads(_class(spark, "PartitionSpecParser").toJson(spec))["fields"]
    return {one["source-id"]: one["name"] for one in fields if one["transform"] == "identity"}


def _as_uri(location: str, default_file_system: str) -> str:
    """Iceberg keeps paths as they were typed: not percent-encoded, and perhaps with no scheme."""
    if location.startswith("/"):
        location = default_file_system.removesuffix("/") + location
    return as_uri(location)


def _class(spark: SparkSession, name: str) -> Java:
    return jvm.java_class(spark, f"{_PACKAGE}.{name}")


def _getter(spark: SparkSession, owner: str, name: str) -> Java:
    return jvm.getter(spark, f"{_PACKAGE}.{owner}", name)
