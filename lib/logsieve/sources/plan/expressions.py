"""Translates the expressions of Spark's plan into trees that Arrow computes, or raises WhyNot."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping
from functools import reduce

import pyarrow as pa
from py4j.protocol import Py4JError
from pyspark.sql import DataFrame, SparkSession

from logsieve import session
from logsieve.columns.zones import zone_named
from logsieve.errors import shortened
from logsieve.features.expressions import BRANCHING, Call, Constant, Expression, Stored, arrow_type
from logsieve.features.functions import FUNCTIONS
from logsieve.sources.plan import jvm
from logsieve.sources.plan.jvm import Java
from logsieve.sources.splits import WhyNot

_RENAMED = re.compile(r"(?s)(.*?#\d+L?) AS .*#\d+L?")
_UNCHANGED = ("Alias", "KnownNotNull", "KnownNullable", "PromotePrecision", "UnaryPositive")
# By their names from Spark 4.1.
_EARLIER_NAMES = {"TimestampAddInterval": "TimeAdd"}
_WITH_A_MODE = ("Cast", "Divide", "IntegralDivide", "Remainder", "Pmod")
_IN_A_ZONE = ("Cast", "Hour", "Minute", "Second", "TruncTimestamp", "TimeAdd")


def tree_of(frame: DataFrame, names: Mapping[str, str]) -> Expression:
    """Translate the one column of a frame that selects it from `mapInArrow`.

    `names` has the name that each column of that should have in the tree.
    """
    spark = frame.sparkSession
    if session.is_connect(spark):
        raise WhyNot("Spark Connect does not show its plans")

    def values(node: Java) -> dict[str, Expression]:
        if jvm.class_name(node) == "ProjectExec":
            return projected(spark, node, values(node.child()))
        if "MapInArrow" not in jvm.class_name(node):
            raise WhyNot(f"it needs a {node.nodeName()} step, which only Spark can run")
        return {
            key: Stored(names[field["name"]], arrow_type(field["type"]) or pa.struct([]))
            for key, field in zip(jvm.ids(node), jvm.fields(node), strict=True)
        }

    try:
        # Planning would turn the present time into a constant.
        pattern = jvm.java_class(spark, "org.apache.spark.sql.catalyst.trees.TreePattern")
        if frame._jdf.queryExecution().analyzed().containsPattern(pattern.CURRENT_LIKE()):
            raise WhyNot("it reads the present time or the session")
        [tree] = values(frame._jdf.queryExecution().sparkPlan()).values()
    except Py4JError as surprise:
        raise WhyNot(f"Spark's plan was not understood ({shortened(repr(surprise))})") from None
    if pa.types.is_struct(tree.type):
        raise WhyNot("it holds many values in a row")
    return tree


def is_repeatable(frame: DataFrame) -> bool:
    """Whether a frame's last projection is known to give the same values whenever it runs."""
    if session.is_connect(frame.sparkSession):
        return False
    return bool(frame._jdf.queryExecution().analyzed().deterministic())


def projected(
    spark: SparkSession, node: Java, columns: Mapping[str, Expression]
) -> dict[str, Expression]:
    """Return a projection's values by the ids of its output, given those of its input."""
    values = [
        columns[origin] if origin else translated(spark, node.projectList().apply(at), columns)
        for at, origin in enumerate(origins(node, node.child()))
    ]
    return dict(zip(jvm.ids(node), values, strict=True))


def origins(projection: Java, child: Java) -> list[str | None]:
    """For each item of a projection, the id of the column that it only copies or renames."""
    columns = {text: jvm.id_of(text) for text in jvm.texts(child.output())}
    return [
        columns.get(renamed[1] if (renamed := _RENAMED.fullmatch(text)) else text)
        for text in jvm.texts(projection.projectList())
    ]


def translated(spark: SparkSession, node: Java, columns: Mapping[str, Expression]) -> Expression:
    kind = node.nodeName()
    kind = _EARLIER_NAMES.get(kind, kind)
    if kind == "AttributeReference":
        return columns[jvm.id_of(node.toString())]
    if kind in _UNCHANGED:
        return translated(spark, node.child(), columns)
    result = arrow_type(json.loads(node.dataType().json()))
    if kind == "GetStructField":
        if not isinstance(struct := translated(spark, node.child(), columns), Stored):
            raise _not_simple(node)
        return Stored(f"{struct.name}.{node.extractFieldName()}", result or pa.struct([]))
    if result is None or kind not in {*FUNCTIONS, *BRANCHING, "Literal", "In"}:
        raise _not_simple(node)
    if kind == "Literal":
        if result == pa.binary():
            raise _not_simple(node)
        return Constant(jvm.plain(spark, node.value()), result)

    arguments = tuple(translated(spark, child, columns) for child in jvm.items(node.children()))
    if any(pa.types.is_struct(argument.type) for argument in arguments):
        raise _not_simple(node)
    if kind == "In":
        tests = [Call("EqualTo", (arguments[0], member), result) for member in arguments[1:]]
        return reduce(lambda one, other: Call("Or", (one, other), result), tests)
    if function := FUNCTIONS.get(kind):
        fixed = arguments[function.constants_from or len(arguments) :]
        if not function.accepts(result, *(argument.type for argument in arguments)) or not all(
            isinstance(one, Constant) and one.value is not None for one in fixed
        ):
            raise _not_simple(node)
    members = tuple(jvm.plain(spark, node.hset())) if kind == "InSet" else ()
    is_strict = kind in _WITH_A_MODE and node.evalMode().toString() == "ANSI"
    has_zone = kind in _IN_A_ZONE and any(getattr(one.type, "tz", 0) for one in arguments)
    zone = (
        node.zoneId().getId()
        if has_zone or (kind == "Cast" and getattr(result, "tz", 0))
        else "UTC"
    )
    try:
        is_utc = zone_named(zone) == zone_named("UTC")
    except (KeyError, ValueError):
        raise WhyNot(f"Python does not know the time zone {zone}") from None
    return Call(kind, arguments, result, members, "UTC" if is_utc else zone, is_strict)


def _not_simple(expression: Java) -> WhyNot:
    text = shortened(re.sub(r"#\d+L?", "", expression.toString()), 80)
    return WhyNot(f"only Spark can compute {text}")
