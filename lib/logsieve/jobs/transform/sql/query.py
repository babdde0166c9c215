"""Gathers many SQL expressions into a few projections.

Expressions are SQL text, because building them from Column objects costs a call to the JVM for
each operator. Only slots and the literals made here go into that text, never a name or a level.
Arrays are read with `get`, since in ANSI mode `array[index]` can take a null index for −1.
"""

import math
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence

from pyspark.sql import Column as Expression
from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql.pandas.functions import pandas_udf

_SLOT = re.compile(r"_logsieve_made_\d+")
NULL = "cast(null as double)"


def number(value: float | None) -> str:
    if value is None:
        return NULL
    return f"({float(value)!r}D)" if math.isfinite(value) else f"double('{float(value)}')"


def numbers(values: Iterable[float]) -> str:
    """Write a non-empty array as one string, which Spark parses far faster than many literals."""
    listed = ",".join(repr(float(value)) for value in values)
    return f"cast(split('{listed}', ',') as array<double>)"


def text(value: str) -> str:
    """Write a string in hexadecimal, safe from quotes, ${variables} and parser settings."""
    return f"string(X'{value.encode().hex()}')"


class Query:
    """Adds named expressions to a frame. Each is computed once per row, however often used."""

    def __init__(self, frame: DataFrame) -> None:
        self._frame = frame
        self._depths: dict[str, int] = {}
        self._slots: dict[str, str] = {}
        self._sql: dict[int, list[str]] = defaultdict(list)
        self._expressions: dict[int, list[Expression]] = defaultdict(list)
        self._joins: dict[int, list[tuple[DataFrame, Expression, str]]] = defaultdict(list)

    def let(self, sql: str) -> str:
        """Name an expression. Return its slot, for use in later ones."""
        if sql not in self._slots:
            self._slots[sql], depth = self._new_slot(sql)
            self._sql[depth].append(f"{sql} as {self._slots[sql]}")
        return self._slots[sql]

    def call(self, function: Callable[..., object], returns: str, *arguments: str) -> str:
        """Name the result of a Python function of column batches. `returns` is its SQL type."""
        # The lambda hides the function's type hints, from which Spark would infer another UDF type.
        udf = pandas_udf(lambda *columns: function(*columns), returns)  # type: ignore[call-overload]
        slot, depth = self._new_slot(" ".join(arguments))
        self._expressions[depth].append(udf(*map(F.expr, arguments)).alias(slot))
        return slot

    def look_up(self, key: str, table: DataFrame, hint: str) -> str:
        """Name the key's value in a table of distinct keys and values. An absent key gives null."""
        slot, depth = self._new_slot(key)
        right = table.toDF(f"{slot}_key", slot).hint(hint)
        self._joins[depth].append((right, F.expr(f"{key} = {slot}_key"), f"{slot}_key"))
        return slot

    def search(self, edges: Sequence[float], value: str) -> str:
        """Count the ascending edges at or below the value, by binary search. Null gives null."""
        steps = len(edges).bit_length()
        # Spark orders NaN above every number, infinity too.
        padded = self.let(numbers([*edges, *[math.nan] * (2**steps - len(edges))]))
        place = f"if({value} is null, null, 0)"
        for step in (2**power for power in reversed(range(steps))):
            reached = f"{value} >= get({padded}, {place} + {step - 1})"
            place = self.let(f"{place} + if({reached}, {step}, 0)")
        return place

    def frame(self) -> DataFrame:
        """Return the original frame with a column added for every slot."""
        frame = self._frame
        for depth in sorted(set(self._depths.values())):
            if self._sql[depth]:
                frame = frame.selectExpr("*", *self._sql[depth])
            if self._expressions[depth]:
                frame = frame.select("*", *self._expressions[depth])
            for right, condition, key in self._joins[depth]:
                frame = frame.join(right, condition, "left").drop(key)
        return frame

    def _new_slot(self, sql: str) -> tuple[str, int]:
        slot = f"_logsieve_made_{len(self._depths)}"
        used = (self._depths[one] for one in _SLOT.findall(sql))
        self._depths[slot] = max(used, default=0) + 1
        return slot, self._depths[slot]
