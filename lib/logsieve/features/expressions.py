"""Spark's SQL expressions as trees that Arrow computes, in a scan's task or in a server.

`sources/plan/expressions.py` builds the trees from Spark's plan, and `functions.py` has each
function. Logic has three values, and a branch is computed only for the rows that take it.
"""

from __future__ import annotations

import re
from base64 import b64decode
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property
from typing import Any, TypeAlias

import pyarrow as pa
import pyarrow.compute as pc

from logsieve.features.functions import FUNCTIONS, Context, Unsure, Values

# By their names in Spark's JSON.
_TYPES = {
    "void": pa.null(),
    "boolean": pa.bool_(),
    "byte": pa.int8(),
    "short": pa.int16(),
    "integer": pa.int32(),
    "long": pa.int64(),
    "float": pa.float32(),
    "double": pa.float64(),
    "string": pa.string(),
    "binary": pa.binary(),
    "date": pa.date32(),
    "timestamp": pa.timestamp("us", "UTC"),
    "timestamp_ntz": pa.timestamp("us"),
    **{
        f"interval {span}": pa.duration("us")
        for span in ("day", "hour", "minute", "second", "day to second")
    },
}
# They compute each argument only for some of the rows.
BRANCHING = ("And", "Or", "If", "CaseWhen", "Coalesce")


@dataclass(frozen=True)
class Stored:
    """An input column. In files it is found by its field id if it has one, and null if absent."""

    name: str
    type: pa.DataType
    field_id: int | None = None
    # Whether the table would fill in something other than null where a file lacks it.
    is_required: bool = False


@dataclass(frozen=True)
class Partition:
    """One of a split's partition values."""

    index: int
    type: pa.DataType


@dataclass(frozen=True)
class Constant:
    value: Any
    type: pa.DataType

    @cached_property
    def scalar(self) -> pa.Scalar:
        return constants([self.value], self.type)[0]


@dataclass(frozen=True)
class Call:
    # The name of Spark's class: a key of FUNCTIONS, or one of BRANCHING.
    function: str
    arguments: tuple[Expression, ...]
    type: pa.DataType
    # For "InSet".
    members: tuple[Any, ...] = ()
    zone: str = "UTC"
    # Whether a bad value is an error, as in ANSI mode. If not, it gives null.
    is_strict: bool = False

    @cached_property
    def context(self) -> Context:
        members = constants(self.members, self.arguments[0].type) if self.members else None
        return Context(self.type, self.zone, self.is_strict, members)


Expression: TypeAlias = Stored | Partition | Constant | Call
Read = Callable[[Stored | Partition], Values]


def arrow_type(described: object) -> pa.DataType | None:
    """Convert a type in Spark's JSON form, if it is a plain one."""
    if decimal := re.fullmatch(r"decimal\((\d+),(\d+)\)", str(described)):
        return pa.decimal128(int(decimal[1]), int(decimal[2]))
    return _TYPES.get(str(described))


def constants(values: Sequence[Any], kind: pa.DataType) -> pa.Array:
    """Convert Spark's internal values, as JSON holds them.

    A date is a count of days, a decimal is text, and bytes are in base 64.
    """
    if pa.types.is_decimal(kind):
        values = [None if value is None else Decimal(value) for value in values]
    elif pa.types.is_floating(kind):
        values = [None if value is None else float(value) for value in values]
    elif kind == pa.binary():
        values = [None if value is None else b64decode(value) for value in values]
    return pa.array(values, kind)


def stored_columns(expression: Expression | None) -> Iterator[Stored]:
    if isinstance(expression, Stored):
        yield expression
    elif isinstance(expression, Call):
        for argument in expression.arguments:
            yield from stored_columns(argument)


def evaluate(expression: Expression, read: Read, rows: Values | None = None) -> Values:
    """Compute it for the rows that are marked true, or for all. Raises `Unsure`."""
    if isinstance(expression, Constant):
        return expression.scalar
    if not isinstance(expression, Call):
        return read(expression)
    try:
        if expression.function in BRANCHING:
            return _branched(expression, read, rows)
        function = FUNCTIONS[expression.function]
        arguments = [evaluate(argument, read, rows) for argument in expression.arguments]
        if not function.takes_dictionaries:
            arguments = [*map(decoded, arguments)]
        if rows is not None and function.may_fail:
            arguments = [
                one
                if isinstance(one, pa.Scalar)
                else pc.if_else(rows, one, pa.scalar(None, one.type))
                for one in arguments
            ]
        found = function.compute(expression.context, *arguments)
        return found if found.type == expression.type else found.cast(expression.type)
    except pa.ArrowException as error:
        raise Unsure(f"{expression.function} fails ({error})") from None


def decoded(values: Values) -> Values:
    return values.cast(values.type.value_type) if pa.types.is_dictionary(values.type) else values


def _branched(call: Call, read: Read, rows: Values | None) -> Values:
    def among(more: Values) -> Values:
        return more if rows is None else pc.and_(rows, more)

    first = decoded(evaluate(call.arguments[0], read, rows))
    if call.function in ("And", "Or"):
        is_and = call.function == "And"
        is_open = pc.coalesce(first if is_and else pc.invert(first), True)
        second = evaluate(call.arguments[1], read, among(is_open))
        return (pc.and_kleene if is_and else pc.or_kleene)(first, second)

    def rest(start: int, taken: Values) -> Values:
        left = call.arguments[start:]
        if len(left) > 1:
            return evaluate(Call(call.function, left, call.type), read, among(taken))
        return (
            decoded(evaluate(left[0], read, among(taken))) if left else pa.scalar(None, call.type)
        )

    if call.function == "Coalesce":
        return pc.coalesce(first, rest(1, pc.is_null(first)))
    holds = pc.coalesce(first, False)
    value = decoded(evaluate(call.arguments[1], read, among(holds)))
    return pc.if_else(holds, value, rest(2, pc.invert(holds)))


def to_json(expression: Expression) -> dict[str, Any]:
    own = expression.type
    is_decimal = pa.types.is_decimal(own)
    names = (name for name, known in _TYPES.items() if known == own)
    node: dict[str, Any] = {
        "type": f"decimal({own.precision},{own.scale})" if is_decimal else next(names)
    }
    if isinstance(expression, Stored):
        return node | {"column": expression.name}
    if isinstance(expression, Constant):
        return node | {"value": expression.value}
    assert isinstance(expression, Call)
    node |= {"function": expression.function, "arguments": [*map(to_json, expression.arguments)]}
    node |= {"members": [*expression.members]} if expression.members else {}
    node |= {"zone": expression.zone} if expression.zone != "UTC" else {}
    return node | ({"is_strict": True} if expression.is_strict else {})


def from_json(node: dict[str, Any]) -> Expression:
    """Raises KeyError for a function that a later release added."""
    own = arrow_type(node["type"])
    if "column" in node:
        return Stored(node["column"], own)
    if "function" not in node:
        return Constant(node["value"], own)
    if node["function"] not in (*FUNCTIONS, *BRANCHING):
        raise KeyError(node["function"])
    arguments, members = tuple(map(from_json, node["arguments"])), tuple(node.get("members", ()))
    zone, is_strict = node.get("zone", "UTC"), node.get("is_strict", False)
    return Call(node["function"], arguments, own, members, zone, is_strict)
