"""The few SQL expressions that the direct reader computes, with Spark's meaning, in pyarrow.

Logic has three values: a comparison with null is null. NaN equals NaN, and is greater than every
other number.
"""

from __future__ import annotations

from base64 import b64decode
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Any, TypeAlias

import pyarrow as pa
import pyarrow.compute as pc

# A value for each row, or one for all.
Values: TypeAlias = "pa.ChunkedArray | pa.Scalar"


@dataclass(frozen=True)
class Stored:
    """A column of the files, found by its field id if it has one. It is null where it is absent."""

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


@dataclass(frozen=True)
class Call:
    # A key of FUNCTIONS, or "Cast", or "InSet".
    function: str
    arguments: tuple[Expression, ...]
    type: pa.DataType
    # For "InSet".
    members: tuple[Any, ...] = ()


Expression: TypeAlias = Stored | Partition | Constant | Call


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


def evaluate(expression: Expression, read: Callable[[Stored | Partition], Values]) -> Values:
    if isinstance(expression, Constant):
        return constants([expression.value], expression.type)[0]
    if not isinstance(expression, Call):
        return read(expression)
    arguments = [evaluate(argument, read) for argument in expression.arguments]
    if expression.function == "Cast":
        # Like Spark, round a long that no double holds.
        return arguments[0].cast(expression.type, safe=not pa.types.is_floating(expression.type))
    if expression.function == "InSet":
        members = constants(expression.members, expression.arguments[0].type)
        return _by_level(lambda values: _in_set(values, members), arguments[0])
    return FUNCTIONS[expression.function](*arguments)


def _by_level(test: Callable[[Values], Values], values: Values) -> Values:
    """Test each distinct text once, where a column comes with a dictionary."""
    if not pa.types.is_dictionary(values.type):
        return test(values)
    parts = [test(part.dictionary).take(part.indices) for part in values.chunks]
    return pa.chunked_array(parts, pa.bool_())


def _in_set(values: Values, members: pa.Array) -> Values:
    is_found = pc.is_in(values, members.cast(values.type), skip_nulls=True)
    otherwise = pa.scalar(None if members.null_count else False, pa.bool_())
    return pc.if_else(pc.is_null(values), None, pc.if_else(is_found, True, otherwise))


def _compared(function: str, left: Values, right: Values) -> Values:
    if pa.types.is_floating(left.type):
        # Where either side is NaN, the comparison is that of the two flags "is NaN".
        flags = [pc.is_nan(left), pc.is_nan(right)]
        plain = pc.call_function(function, [left, right])
        return pc.if_else(pc.or_(*flags), pc.call_function(function, flags), plain)
    if isinstance(right, pa.Scalar):
        return _by_level(lambda values: pc.call_function(function, [values, right]), left)
    return pc.call_function(function, [left, right])


def _null_safe_equal(left: Values, right: Values) -> Values:
    both_null = pc.and_(pc.is_null(left), pc.is_null(right))
    return pc.coalesce(_compared("equal", left, right), both_null)


def _case_when(*parts: Values) -> Values:
    """`parts` are conditions and their values in turn, and perhaps a last value for other rows."""
    found = parts[-1] if len(parts) % 2 else pa.scalar(None)
    for condition, value in reversed(list(zip(parts[::2], parts[1::2], strict=False))):
        found = pc.if_else(pc.coalesce(condition, False), value, found)
    return found


# By the name of Spark's class.
FUNCTIONS: dict[str, Callable[..., Values]] = {
    "And": pc.and_kleene,
    "Or": pc.or_kleene,
    "Not": pc.invert,
    "CaseWhen": _case_when,
    "IsNull": pc.is_null,
    "IsNotNull": pc.is_valid,
    "IsNaN": lambda values: pc.coalesce(pc.is_nan(values), False),
    "EqualTo": lambda left, right: _compared("equal", left, right),
    "EqualNullSafe": _null_safe_equal,
    "LessThan": lambda left, right: _compared("less", left, right),
    "LessThanOrEqual": lambda left, right: _compared("less_equal", left, right),
    "GreaterThan": lambda left, right: _compared("greater", left, right),
    "GreaterThanOrEqual": lambda left, right: _compared("greater_equal", left, right),
    # `sources/parquet.py` turns nanoseconds into timestamps with these.
    "IntegralDivide": pc.divide_checked,
    "MultiplyDTInterval": pc.multiply_checked,
    "TimeAdd": pc.add_checked,
}
