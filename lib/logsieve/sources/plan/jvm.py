"""Reads and copies the JVM's objects in few calls."""

from __future__ import annotations

import json
from functools import lru_cache
from typing import Any, TypeAlias

from pyspark.sql import SparkSession

# An object in the JVM.
Java: TypeAlias = Any


def java_class(spark: SparkSession, name: str) -> Java:
    return getattr(spark._jvm, name)  # One call, where each dot of jvm.a.b.C would be another.


def copied(case_class: Java, changes: dict[int, Any], *curried: Any) -> Java:
    """Copy a Scala case class, with new values for the fields at some positions."""
    old = map(case_class.productElement, range(case_class.productArity()))
    return case_class.copy(*(changes.get(at, value) for at, value in enumerate(old)), *curried)


def getter(spark: SparkSession, owner: str, name: str) -> Java:
    """Return a handle for a method that takes no arguments, even one that is not public."""
    found = java_class(spark, owner)._java_lang_class
    gateway: Java = spark.sparkContext._gateway
    no_types = gateway.new_array(java_class(spark, "java.lang.Class"), 0)
    method = found.getDeclaredMethod(name, no_types)
    method.setAccessible(True)
    return java_class(spark, "java.lang.invoke.MethodHandles").publicLookup().unreflect(method)


def mapped(spark: SparkSession, values: Java, *getters: Java) -> Java:
    """Apply a chain of getters to every item of a Java list, inside the JVM."""
    results = java_class(spark, "java.util.ArrayList")(values)
    operator = java_class(spark, "java.util.function.UnaryOperator")._java_lang_class
    proxies = java_class(spark, "java.lang.invoke.MethodHandleProxies")
    for handle in getters:
        results.replaceAll(proxies.asInterfaceInstance(operator, handle))
    return results


def class_name(java: Java) -> str:
    return str(java.getClass().getSimpleName())


def items(sequence: Java) -> list[Java]:
    return [sequence.apply(index) for index in range(sequence.size())]


def texts(sequence: Java) -> list[str]:
    joined = sequence.mkString("\0")
    return joined.split("\0") if joined else []


def ids(node: Java) -> list[str]:
    return [id_of(text) for text in texts(node.output())]


def id_of(attribute: str) -> str:
    """Spark prints a column as its name and a unique number: price#12, or clicks#13L."""
    return attribute.rpartition("#")[2].removesuffix("L")


def fields(schema_or_plan: Java) -> list[dict[str, Any]]:
    is_schema = class_name(schema_or_plan) == "StructType"
    schema = schema_or_plan if is_schema else schema_or_plan.schema()
    return list(json.loads(schema.json())["fields"])


def plain(spark: SparkSession, java: Java) -> Any:
    """Copy a JVM object's fields into Python's lists and dictionaries, through one JSON text."""
    return json.loads(_json_writer(spark).writeValueAsString(java))


@lru_cache(1)
def _json_writer(spark: SparkSession) -> Java:
    jackson = "com.fasterxml.jackson"
    as_text = java_class(spark, f"{jackson}.databind.module.SimpleModule")()
    for name in ("unsafe.types.UTF8String", "sql.types.Decimal", "paths.SparkPath"):
        as_text.addSerializer(
            java_class(spark, "java.lang.Class").forName(f"org.apache.spark.{name}"),
            java_class(spark, f"{jackson}.databind.ser.std.ToStringSerializer").instance,
        )
    mapper = java_class(spark, f"{jackson}.databind.ObjectMapper")()
    mapper.registerModule(java_class(spark, f"{jackson}.module.scala.DefaultScalaModule")())
    return mapper.registerModule(as_text)
