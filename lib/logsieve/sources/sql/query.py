"""Gathers many SQL expressions into a few projections.

Expressions are SQL text, because building them from Column objects costs a call to the JVM for
each operator. Only slots and the literals made here go into that text, never a name or a level.
Arrays are read with `get`, since in ANSI mode `array[index]` can take a null index for −1.
"""

import math
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql.types import DoubleType, LongType, StructField, StructType

from logsieve.shipping import ship_package
from logsieve.sources.sql.calls import Call, with_results

_SLOT = re.compile(r"_logsieve_\w+")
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


@dataclass(frozen=True)
class _Definition:
    """How a slot is computed: by `sql`, or by looking `sql` up in `table`."""

    sql: str
    # A slot uses only slots of a lower depth, so those of one depth share a projection.
    depth: int
    table: DataFrame | None = None


class Query:
    """Adds named expressions to a frame. Each is computed once per row, however often used.

    If the frame may hold the slots of an earlier query, this one needs a `name` of its own.
    """

    def __init__(self, frame: DataFrame, name: str = "made") -> None:
        self._frame, self._name = frame, name
        self._definitions: dict[str, _Definition] = {}
        self._slot_of_sql: dict[str, str] = {}
        # By depth, the Python calls and the fields of their results.
        self._calls: dict[int, list[Call]] = defaultdict(list)
        self._results: dict[int, list[StructField]] = defaultdict(list)

    def let(self, sql: str) -> str:
        """Name an expression. Return its slot, for use in later ones."""
        if sql not in self._slot_of_sql:
            self._slot_of_sql[sql] = self._define(sql)
        return self._slot_of_sql[sql]

    def call(
        self,
        function: Callable[..., Mapping[str, pa.Array]],
        arguments: Sequence[str],
        returns: Mapping[str, DoubleType | LongType],
    ) -> str:
        """Name the struct that a Python function makes of Arrow arrays, one for each argument."""
        slots = [self.let(argument) for argument in arguments]
        slot = self._define(", ".join(slots))
        depth = self._definitions[slot].depth
        self._calls[depth].append(Call(function, slots, slot))
        fields = StructType([StructField(*field) for field in returns.items()])
        self._results[depth].append(StructField(slot, fields))
        return slot

    def look_up(self, key: str, table: DataFrame, hint: str) -> str:
        """Name the key's value in a table of distinct keys and values. An absent key gives null."""
        return self._define(key, table.hint(hint))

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

    def frame(self, unwanted: Collection[str] = ()) -> DataFrame:
        """Return the original frame with a column added for every slot.

        Every column has to pass through the Python calls, and Spark cannot prune them there. So
        the `unwanted` columns are dropped first, unless an expression uses them.
        """
        used = {slot for one in self._definitions.values() for slot in _SLOT.findall(one.sql)}
        frame = self._frame.drop(*set(unwanted) - used)
        for depth, calls in sorted(self._calls.items()):
            # A pandas UDF would spare the other columns the trip, but executors may lack pandas.
            arguments = {slot for call in calls for slot in call.arguments}
            kept, schema = frame.columns, StructType([*frame.schema.fields, *self._results[depth]])
            frame = self._with_slots(frame, arguments).select(*kept, *sorted(arguments))
            ship_package(frame.sparkSession)
            frame = frame.mapInArrow(partial(with_results, kept, calls), schema)
        return self._with_slots(frame, self._definitions)

    def with_columns(self, named: Mapping[str, str]) -> DataFrame:
        """Return the frame with only these expressions added, so another query may follow."""
        added = (f"{sql} as {slot}" for slot, sql in named.items())
        return self.frame().selectExpr(*self._frame.columns, *added)

    def _define(self, sql: str, table: DataFrame | None = None) -> str:
        slot = f"_logsieve_{self._name}_{len(self._definitions)}"
        depth = max((self._definitions[used].depth for used in self._uses(sql)), default=0) + 1
        self._definitions[slot] = _Definition(sql, depth, table)
        return slot

    def _uses(self, sql: str) -> list[str]:
        return [slot for slot in _SLOT.findall(sql) if slot in self._definitions]

    def _with_slots(self, frame: DataFrame, slots: Iterable[str]) -> DataFrame:
        """Add the slots and all that they use, except those that the frame has already."""
        needed, present = set(slots), set(frame.columns)
        by_depth: dict[int, dict[str, _Definition]] = defaultdict(dict)
        for slot, one in reversed(self._definitions.items()):
            if slot in needed and slot not in present:
                needed.update(self._uses(one.sql))
                by_depth[one.depth][slot] = one
        for _, layer in sorted(by_depth.items()):
            plain = [f"{one.sql} as {slot}" for slot, one in layer.items() if one.table is None]
            frame = frame.selectExpr("*", *plain)
            for slot, one in layer.items():
                if one.table is not None:
                    key = f"{slot}_key"
                    found = one.table.toDF(key, slot)
                    frame = frame.join(found, F.expr(f"{one.sql} = {key}"), "left").drop(key)
        return frame
