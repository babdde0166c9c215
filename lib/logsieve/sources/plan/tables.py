"""Finds the tables under a frame: pins their versions, and looks up their partitions."""

from __future__ import annotations

from py4j.protocol import Py4JError
from pyspark.errors import PySparkException
from pyspark.sql import DataFrame

from logsieve import session
from logsieve.sources.plan import delta, iceberg, jvm
from logsieve.sources.plan.expressions import origins
from logsieve.sources.plan.jvm import Java

# What a class of another version, or a missing method, raises.
_SURPRISES = (Py4JError, PySparkException, AttributeError, LookupError, TypeError, ValueError)


def pinned(frame: DataFrame) -> tuple[DataFrame, str | None]:
    """Return a frame that keeps reading today's version of each Delta or Iceberg table in it.

    Spark would otherwise look up the latest version for every scan. Also return the versions.
    """
    spark = frame.sparkSession
    if session.is_connect(spark):
        return frame, None
    versions: list[str] = []

    def rebuilt(node: Java) -> Java:
        if children := jvm.items(node.children()):
            sequence = jvm.java_class(spark, "org.apache.spark.api.python.PythonUtils").toSeq
            return node.withNewChildren(sequence([rebuilt(child) for child in children]))
        for table_format in (delta, iceberg):
            if table_format.is_table(node):
                node, version = table_format.pinned(spark, node)
                versions.append(version)
        return node

    try:
        query = frame._jdf.queryExecution()
        leaves = jvm.items(query.analyzed().collectLeaves())
        if not any(delta.is_table(leaf) or iceberg.is_table(leaf) for leaf in leaves):
            return frame, None
        # A cache holds one version already, and a changed plan would miss it.
        if any(
            one.nodeName() == "InMemoryRelation"
            for one in jvm.items(query.withCachedData().collectLeaves())
        ):
            return frame, None
        dataset = jvm.java_class(spark, frame._jdf.getClass().getName())
        rows = dataset.ofRows(spark._jsparkSession, rebuilt(query.analyzed()))
    except _SURPRISES:
        return frame, None
    return DataFrame(rows, spark), ", ".join(versions)


def catalog_column(frame: DataFrame, slot: str) -> tuple[str, str] | None:
    """Return the catalog table and the column that a slot comes from unchanged, if there is one."""
    if session.is_connect(frame.sparkSession):
        return None
    try:
        leaf, name = _origin(frame, slot)
        is_hive = leaf.nodeName() == "HiveTableRelation"
        table = leaf.tableMeta() if is_hive else leaf.catalogTable().get()
        return table.identifier().quotedString(), name
    except _SURPRISES:
        return None


def partitions_in_metadata(frame: DataFrame, slot: str) -> list[str]:
    """Return the values of a Delta or Iceberg table's partition column, or none for any other."""
    spark = frame.sparkSession
    if session.is_connect(spark):
        return []
    try:
        leaf, name = _origin(frame, slot)
        for table_format in (delta, iceberg):
            if table_format.is_table(leaf) and (
                values := table_format.partitions(spark, leaf, name)
            ):
                return sorted(value for [value] in values.distinct().collect() if value is not None)
    except _SURPRISES:
        pass
    return []


def _origin(frame: DataFrame, slot: str) -> tuple[Java, str]:
    """Follow a column down to the leaf that it copies. Raise ValueError if it is computed."""
    node = frame._jdf.queryExecution().analyzed()
    wanted = jvm.ids(node)[frame.columns.index(slot)]
    while node.children().size() == 1:
        child = node.children().head()
        if node.nodeName() == "Project":
            wanted = origins(node, child)[jvm.ids(node).index(wanted)] or ""
        node = child
    return node, jvm.fields(node)[jvm.ids(node).index(wanted)]["name"]
