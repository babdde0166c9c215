"""Finds the files that hold a frame's rows, and the filter that Spark would apply to them.

This works from an allow-list: scans of Parquet, Delta and Iceberg files, under unions, filters and
projections that Arrow can compute. Anything else, and any surprise, is a WhyNot.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any
from urllib.parse import unquote

import pyarrow as pa
from py4j.protocol import Py4JError
from pyspark.sql import DataFrame, SparkSession

from logsieve import session
from logsieve.errors import shortened
from logsieve.features.expressions import Call, Expression, Partition, Stored, arrow_type
from logsieve.sources.plan import delta, iceberg, jvm
from logsieve.sources.plan.expressions import projected, translated
from logsieve.sources.plan.hadoop import file_systems
from logsieve.sources.plan.jvm import Java
from logsieve.sources.splits import Scan, Split, Splits, WhyNot

_PARQUET = "org.apache.spark.sql.execution.datasources.parquet.ParquetFileFormat"
# These choose files or concern writing, and change no value that is read.
_HARMLESS_OPTIONS = re.compile(
    r"paths?|basepath|mergeschema|recursivefilelookup|pathglobfilter|modified(before|after)"
    r"|(parquet\.)?compression|serialization\.format|(datetime|int96)rebasemode"
    r"|(version|timestamp)asof|parquet\.page\.verify-checksum\.enabled",
    re.IGNORECASE,
)
_UNUSUAL_SETTINGS = (
    "spark.sql.files.ignoreCorruptFiles",
    "spark.sql.files.ignoreMissingFiles",
    "spark.sql.parquet.int96TimestampConversion",
)
_COLUMN_FEATURES = {"EXISTS_DEFAULT": "a default value", "__COLLATIONS": "a collation"}
_SAVE_IT = "Saved as Parquet, the same rows would be read faster"


def frame_splits(frame: DataFrame) -> Splits | WhyNot:
    """Describe where a frame's rows are stored, or say why only Spark can produce them."""
    spark = frame.sparkSession
    if session.is_connect(spark):
        return WhyNot("Spark Connect does not show its plans. A classic session would be faster")
    try:
        query = frame._jdf.queryExecution()
        # Optimising can be slow, as for a pandas table, so look at what is read first.
        for leaf in jvm.items(query.analyzed().collectLeaves()):
            if leaf.nodeName() not in _RELATIONS:
                raise WhyNot(f"the input is a {leaf.nodeName()}, not Parquet files. {_SAVE_IT}")
        plan = query.sparkPlan()
        scans = _renamed(_scans(spark, plan), jvm.ids(plan), frame.columns)
        return Splits(scans, file_systems(spark, (s.uri for scan in scans for s in scan.splits)))
    except WhyNot as obstacle:
        return obstacle
    except Exception as surprise:  # The general reader is always right, or gives Spark's error.
        return WhyNot(f"Spark's plan was not understood ({shortened(repr(surprise))})")


def listed_files(frame: DataFrame) -> tuple[list[str], list[str]] | None:
    """For a frame read from paths, return its input files, and all that Spark saw below the paths.

    Unlike `frame.inputFiles()`, this makes no call for each file. None if Spark does not say.
    """
    if session.is_connect(frame.sparkSession):
        return None
    try:
        index = frame._jdf.queryExecution().analyzed().relation().location()
        inputs = jvm.plain(frame.sparkSession, index.inputFiles())
        return [unquote(uri) for uri in inputs], jvm.texts(index.leafFiles().keySet())
    except Py4JError:
        return None


def _scans(spark: SparkSession, node: Java) -> list[Scan]:
    """Describe a physical plan. The scans' values are keyed by the ids of its output."""
    kind = jvm.class_name(node)
    if kind in _LEAVES:
        return _LEAVES[kind](spark, node)
    if kind == "UnionExec":
        children = jvm.items(node.children())
        return [s for c in children for s in _renamed(_scans(spark, c), jvm.ids(c), jvm.ids(node))]
    if kind == "FilterExec":
        return [_filtered(spark, scan, node) for scan in _scans(spark, node.child())]
    if kind == "ProjectExec":
        return [
            replace(s, values=projected(spark, node, s.values)) for s in _scans(spark, node.child())
        ]
    raise WhyNot(f"the plan has a {node.nodeName()} step, which only Spark can run. {_SAVE_IT}")


def _file_scan(spark: SparkSession, node: Java) -> list[Scan]:
    relation = node.relation()
    file_format = relation.fileFormat()
    is_delta = file_format.getClass().getName() == delta.FILE_FORMAT
    if not is_delta and file_format.getClass().getName() != _PARQUET:
        raise WhyNot(f"the format is {jvm.class_name(file_format)}, not plain Parquet")
    options = jvm.plain(spark, relation.options())
    if unknown := [name for name in options if not _HARMLESS_OPTIONS.fullmatch(name)]:
        raise WhyNot(f"the read option {unknown[0]} is one that only Spark follows")
    for setting in _UNUSUAL_SETTINGS:
        if _is_on(spark, setting):
            raise WhyNot(f"{setting} is on, which only Spark follows")
    modes = [value for name, value in options.items() if name.lower().endswith("rebasemode")]
    modes += [
        spark.conf.get(f"spark.sql.parquet.{k}RebaseModeInRead") for k in ("datetime", "int96")
    ]

    files = [
        f for task in jvm.plain(spark, node.inputRDD().filePartitions()) for f in task["files"]
    ]
    stored = {field["name"]: field for field in jvm.fields(node.requiredSchema())}
    if is_delta:
        delta.refuse_unproven(file_format, stored)
    has_ids = any("parquet.field.id" in field["metadata"] for field in stored.values())
    if has_ids and _is_on(spark, "spark.sql.parquet.fieldId.read.enabled"):
        raise WhyNot("the schema names Parquet field ids, which only Spark follows")
    partitions = [field["name"] for field in jvm.fields(relation.partitionSchema())]
    values: dict[str, Expression] = {}
    for key, field in zip(jvm.ids(node), jvm.fields(node), strict=True):
        name = field["name"]
        if name in partitions:
            values[key] = Partition(partitions.index(name), _column_type(field))
        elif name in stored:
            values[key] = Stored(name, _column_type(stored[name]))
        else:
            raise WhyNot(f"column {name!r} is not stored in the files")
    splits = [
        Split(f["filePath"], f["start"], f["length"], f["fileSize"], f["partitionValues"]["values"])
        for f in files
    ]
    if is_delta:
        values = delta.as_stored(file_format, values)
    is_julian = any(str(mode).upper() == "LEGACY" for mode in modes)
    return [Scan(splits, values, None, _is_on(spark, "spark.sql.caseSensitive"), is_julian)]


def _batch_scan(spark: SparkSession, node: Java) -> list[Scan]:
    if node.scan().getClass().getName() != iceberg.SCAN:
        raise WhyNot(f"the input is read by a {jvm.class_name(node.scan())}. {_SAVE_IT}")
    values = {
        key: Stored(field["name"], _column_type(field))
        for key, field in zip(jvm.ids(node), jvm.fields(node), strict=True)
    }
    return [iceberg.scan_of(spark, node, values)]


# The leaves of an analysed plan that are worth planning, and the physical ones that can be read.
_RELATIONS = {"LogicalRelation", "DataSourceV2Relation"}
_LEAVES: dict[str, Callable[[SparkSession, Java], list[Scan]]] = {
    "FileSourceScanExec": _file_scan,
    "BatchScanExec": _batch_scan,
}


def _filtered(spark: SparkSession, scan: Scan, node: Java) -> Scan:
    condition = translated(spark, node.condition(), scan.values)
    if scan.condition:
        condition = Call("And", (scan.condition, condition), pa.bool_())
    return replace(scan, condition=condition)


def _renamed(scans: list[Scan], old: list[str], new: list[str]) -> list[Scan]:
    pairs = list(zip(old, new, strict=True))
    return [replace(scan, values={to: scan.values[key] for key, to in pairs}) for scan in scans]


def _column_type(field: Mapping[str, Any]) -> pa.DataType:
    for key, feature in _COLUMN_FEATURES.items():
        if key in field["metadata"]:
            raise WhyNot(f"column {field['name']!r} has {feature}. Without it, reading is faster")
    if (kind := arrow_type(field["type"])) is None:
        raise WhyNot(f"column {field['name']!r} has no plain type. Without it, reading is faster")
    return kind


def _is_on(spark: SparkSession, setting: str) -> bool:
    return str(spark.conf.get(setting)).strip().lower() == "true"
