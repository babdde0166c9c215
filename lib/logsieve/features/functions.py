"""Spark's common SQL functions in Arrow, each with Spark's meaning.

NaN equals NaN, and is greater than every other number. Where Spark would fail, or might give
another value, a function raises `Unsure`. A scan then leaves the work to Spark.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from logsieve.columns.zones import SECOND, to_instants, to_wall

# A value for each row, or one for all.
Values: TypeAlias = "pa.Array | pa.Scalar"
_WALL, _INSTANT, _DAY = pa.timestamp("us"), pa.timestamp("us", "UTC"), 86_400 * SECOND
_CLOCK = r"[ T](?:[01]\d|2[0-3]):[0-5]\d(?::[0-5]\d(?:\.\d{1,6})?)?"
_ISO = rf"^\d{{4}}-\d\d-\d\d(?:{_CLOCK}(?:Z|[+-](?:0\d|1[0-7]):[0-5]\d)?)?$"
_UNITS = {"yyyy": "year", "yy": "year", "mm": "month", "mon": "month", "dd": "day"}
_DAY_UNITS = ("year", "quarter", "month", "week")


class Unsure(Exception):
    """Says what kept Arrow from computing an expression as Spark would."""


@dataclass(frozen=True)
class Context:
    result: pa.DataType
    zone: str
    is_strict: bool
    members: pa.Array | None


@dataclass(frozen=True)
class Function:
    # Takes the context and the arguments.
    compute: Callable[..., Values]
    # Given the result's type and the arguments' types, tells whether it has Spark's meaning.
    accepts: Callable[..., bool] = lambda *_: True
    # The arguments from this place on must be constants.
    constants_from: int | None = None
    may_fail: bool = True
    takes_dictionaries: bool = False


def _any(values: Values) -> bool:
    return bool((values if isinstance(values, pa.Scalar) else pc.any(values)).as_py())


def _null_where(rows: Values, values: Values) -> Values:
    return pc.if_else(rows, pa.scalar(None, values.type), values)


def _by_numpy(function: Callable[..., Any], result: pa.DataType, *values: Values) -> Values:
    """Apply a function of numbers to the rows in which no argument is null."""
    is_null = reduce(pc.or_, map(pc.is_null, values)) if any(map(_has_nulls, values)) else None
    filled = [
        pc.coalesce(one, pa.scalar(1, one.type)) if _has_nulls(one) else one for one in values
    ]
    arrays = [one.as_py() if isinstance(one, pa.Scalar) else one.to_numpy() for one in filled]
    with np.errstate(all="ignore"):
        found = pa.array(function(*arrays)).cast(result)
    return found if is_null is None else _null_where(is_null, found)


def _has_nulls(values: Values) -> bool:
    return not values.is_valid if isinstance(values, pa.Scalar) else values.null_count > 0


# Comparisons


def _by_level(test: Callable[[Values], Values], values: Values) -> Values:
    """Test each distinct text once, where a column comes with a dictionary."""
    if not pa.types.is_dictionary(values.type):
        return test(values)
    return test(values.dictionary).take(values.indices)


def _in_set(context: Context, values: Values) -> Values:
    members = context.members
    assert members is not None

    def test(values: Values) -> Values:
        is_found = pc.is_in(values, members.cast(values.type), skip_nulls=True)
        otherwise = pa.scalar(None if members.null_count else False, pa.bool_())
        return pc.if_else(pc.is_null(values), None, pc.if_else(is_found, True, otherwise))

    return _by_level(test, values)


def _compared(function: str, _: Context | None, left: Values, right: Values) -> Values:
    if pa.types.is_floating(left.type):
        # Where either side is NaN, the comparison is that of the two flags "is NaN".
        flags = [pc.is_nan(left), pc.is_nan(right)]
        plain = pc.call_function(function, [left, right])
        return pc.if_else(pc.or_(*flags), pc.call_function(function, flags), plain)
    if isinstance(right, pa.Scalar):
        return _by_level(lambda values: pc.call_function(function, [values, right]), left)
    return pc.call_function(function, [left, right])


def _null_safe_equal(context: Context, left: Values, right: Values) -> Values:
    both_null = pc.and_(pc.is_null(left), pc.is_null(right))
    return pc.coalesce(_compared("equal", context, left, right), both_null)


def _extreme(function: str, _: Context, *values: Values) -> Values:
    def of_two(best: Values, other: Values) -> Values:
        wins = pc.coalesce(_compared(function, None, other, best), pc.is_null(best))
        return pc.if_else(wins, other, best)

    return reduce(of_two, values)


# Numbers


def _wide(values: Values) -> Values:
    """Give a decimal the room that a product or a quotient of two needs."""
    return values.cast(pa.decimal256(37, values.type.scale))


def _half_up(values: Values, result: pa.DataType) -> Values:
    return pc.round(values, result.scale, round_mode="half_towards_infinity").cast(result)


def _arithmetic(name: str, context: Context, *values: Values) -> Values:
    if pa.types.is_decimal(context.result):
        return _half_up(pc.call_function(name, [*map(_wide, values)]), context.result)
    is_whole = not pa.types.is_floating(context.result)
    return pc.call_function(f"{name}_checked" if is_whole else name, values)


def _divided(name: str, context: Context, left: Values, right: Values) -> Values:
    is_zero = pc.equal(right, pa.scalar(0, right.type))
    if context.is_strict and _any(pc.and_(is_zero, pc.is_valid(left))):
        raise Unsure("it divides by zero")
    right = _null_where(is_zero, right) if _any(is_zero) else right
    if name == "divide":
        return _arithmetic(name, context, left, right)
    if pa.types.is_decimal(left.type):
        left, right = left.cast(pa.int64()), right.cast(pa.int64())
    if name == "div":
        return pc.divide_checked(left.cast(pa.int64()), right.cast(pa.int64()))

    def remainder(a: Any, b: Any) -> Any:
        rest = np.fmod(a, b)
        return rest if name == "remainder" else np.where(rest < 0, np.fmod(rest + b, b), rest)

    if name == "pmod" and _any(pc.less(right, pa.scalar(0, right.type))):
        raise Unsure("pmod has a negative divisor")
    return _to_decimal(_by_numpy(remainder, left.type, left, right), context.result)


def _to_decimal(values: Values, result: pa.DataType) -> Values:
    if not pa.types.is_decimal(result):
        return values
    return _half_up(values.cast(pa.decimal256(76, getattr(values.type, "scale", 0))), result)


def _whole(mode: str, context: Context, values: Values) -> Values:
    if pa.types.is_integer(values.type):
        return values
    wide = _wide(values) if pa.types.is_decimal(values.type) else values
    return pc.round(wide, 0, round_mode=mode).cast(context.result)


def _round(context: Context, values: Values, places: pa.Scalar) -> Values:
    if not 0 <= places.as_py() <= 12:
        raise Unsure("round has too many places, or fewer than none")
    if not pa.types.is_floating(values.type):
        return _to_decimal(values, context.result)
    scale = 10.0 ** places.as_py()

    def half_up(x: Any) -> Any:
        """Spark rounds a double's shortest decimal, so 1.005 becomes 1.01."""
        steps, is_whole = np.floor(np.abs(x) * scale), ~np.isfinite(x) | (x == np.floor(x))
        if np.any((steps > 1e14) & ~is_whole):
            raise Unsure("round needs more digits than a double has")
        steps += np.abs(x) >= (steps + 0.5) / scale
        return np.where(is_whole, x, np.copysign(steps / scale, x)) + 0.0

    return _by_numpy(half_up, context.result, values)


def _logarithm(name: str, least: float, _: Context, values: Values) -> Values:
    found = pc.call_function("ln" if name == "log2" else name, [values])
    found = pc.divide(found, float(np.log(2))) if name == "log2" else found
    return _null_where(pc.less_equal(values, least), found)


def _power(base: Any, exponent: Any) -> Any:
    is_nan = np.isnan(exponent) | ((np.abs(base) == 1) & np.isinf(exponent))
    return np.where(is_nan, np.nan, np.power(base, exponent))


# Times


def _micros(values: Values) -> Values:
    if values.type == pa.date32():
        return pc.multiply_checked(values.cast(pa.int32()).cast(pa.int64()), _DAY)
    return values.cast(pa.int64())


def _wall(context: Context, values: Values) -> Values:
    """Return a date or a time as the clock in the session's zone shows it."""
    if values.type != _INSTANT or context.zone == "UTC":
        return _micros(values).cast(_WALL)
    return _by_numpy(partial(to_wall, zone=context.zone), _WALL, _micros(values))


def _from_wall(context: Context, wall: Values) -> Values:
    if context.result == pa.date32():
        return _floored(_DAY, context, wall).cast(pa.int32()).cast(pa.date32())
    if context.result == _WALL or context.zone == "UTC":
        return _micros(wall).cast(context.result)
    return _by_numpy(partial(to_instants, zone=context.zone), _INSTANT, _micros(wall))


def _floored(ticks: int, _: Context, values: Values) -> Values:
    return _by_numpy(lambda micros: micros // ticks, pa.int64(), _micros(values))


def _unix_timestamp(context: Context, times: Values, _: Values) -> Values:
    """Versions of Spark round a fraction of a second before 1970 differently."""
    seconds, micros = _floored(SECOND, context, times), _micros(times)
    if _any(pc.and_(pc.less(micros, 0), pc.not_equal(pc.multiply(seconds, SECOND), micros))):
        raise Unsure("unix_timestamp has a fraction of a second before 1970")
    return seconds


def _part(name: str, context: Context, values: Values) -> Values:
    return pc.call_function(name, [_wall(context, values)])


def _truncated(context: Context, unit: pa.Scalar, values: Values) -> Values:
    name = _UNITS.get(given := str(unit).lower(), given)
    if name not in _DAY_UNITS + ("day", "hour", "minute", "second") * (context.result == _INSTANT):
        raise Unsure(f"the unit {given!r} is not known")
    wall = _wall(context, values)
    floor = pc.floor_temporal(wall, unit=name)
    if name in ("hour", "minute", "second"):  # An hour that the clock shows twice keeps its offset.
        return pc.subtract(values, pc.subtract(wall, floor))
    return _from_wall(context, floor)


def _days_later(sign: int, _: Context, dates: Values, days: Values) -> Values:
    moved = pc.add_checked(dates.cast(pa.int32()), pc.multiply_checked(days, sign))
    return moved.cast(pa.int32())


def _later(context: Context, times: Values, interval: Values) -> Values:
    is_zoned = times.type == _INSTANT and context.zone != "UTC"
    if is_zoned and _any(pc.greater_equal(pc.abs(interval.cast(pa.int64())), _DAY)):
        raise Unsure("it adds days in a time zone, where a day may have 23 or 25 hours")
    return pc.add_checked(times, interval)


def _ticks_to_time(per_tick: int, _: Context, ticks: Values) -> Values:
    if pa.types.is_floating(ticks.type):
        finite = _null_where(pc.invert(pc.is_finite(ticks)), ticks.cast(pa.float64()))
        return pc.trunc(pc.multiply(finite, float(per_tick))).cast(pa.int64())
    if pa.types.is_decimal(ticks.type):
        return pc.multiply(_wide(ticks), pa.scalar(per_tick, pa.decimal256(7))).cast(pa.int64())
    return pc.multiply_checked(ticks.cast(pa.int64()), per_tick)


def _in_zone(convert: Callable[..., Any], _: Context, times: Values, zone: pa.Scalar) -> Values:
    try:
        return _by_numpy(partial(convert, zone=zone.as_py()), _INSTANT, _micros(times))
    except (KeyError, ValueError):
        raise Unsure(f"the zone {zone} is not known") from None


# Casts


def _readable(context: Context, texts: Values, pattern: str) -> Values:
    """Keep the texts of this pattern. The others are null if they are plainly words."""
    is_other = pc.invert(pc.match_substring_regex(texts, pattern))
    if not _any(is_other):
        return texts
    others = texts.filter(is_other)
    special = r"(?i)\d|nan|inf|epoch|now|day|morrow|^\s|\s$"
    if context.is_strict or _any(pc.match_substring_regex(others, special)):
        raise Unsure(f"the text {others[0].as_py()!r} is not a plain {context.result}")
    return _null_where(is_other, texts)


def _cast_text(context: Context, texts: Values) -> Values:
    result = context.result
    if pa.types.is_integer(result):
        return _readable(context, texts, r"^-?\d+$").cast(result)
    if pa.types.is_decimal(result):
        plain = _readable(context, texts, r"^-?\d{1,38}(\.\d{1,30})?$")
        return _half_up(plain.cast(pa.decimal256(76, 30)), result)
    if pa.types.is_floating(result):
        return _readable(context, texts, r"^-?(\d+\.?\d*|\.\d+)([eE][+-]?\d{1,2})?$").cast(result)
    texts = _readable(context, texts, _ISO)
    has_zone = pc.match_substring_regex(texts, r":.*[Z+-]")
    if result == _INSTANT and _any(has_zone):
        local = _from_wall(context, _null_where(has_zone, texts).cast(_WALL))
        return pc.coalesce(local, _null_where(pc.invert(has_zone), texts).cast(_INSTANT))
    texts = pc.replace_substring_regex(texts, r"(Z|[+-]\d\d:\d\d)$", "")
    return _from_wall(context, texts.cast(_WALL))


def _cast(context: Context, values: Values) -> Values:
    own, result = values.type, context.result
    if own in (pa.string(), pa.large_string()) and result != pa.string():
        return _cast_text(context, values)
    if own == _INSTANT and pa.types.is_integer(result):
        return _floored(SECOND, context, values)
    if own == _INSTANT and result == pa.float64():
        return pc.divide(_micros(values).cast(result, safe=False), 1e6)
    if result == _INSTANT and not pa.types.is_temporal(own):
        return _ticks_to_time(SECOND, context, values)
    if pa.types.is_temporal(result):
        return _from_wall(context, _wall(context, values))
    if pa.types.is_decimal(own) and pa.types.is_floating(result):
        # Arrow's own cast can miss the nearest float.
        return values.cast(pa.string()).cast(result)
    if pa.types.is_integer(result) and _kind(own) in ("float", "decimal"):
        return _whole("towards_zero", context, values)
    if pa.types.is_decimal(result):
        return _to_decimal(values.cast(pa.int8()) if own == pa.bool_() else values, result)
    # Like Spark, round a long that no double holds.
    return values.cast(result, safe=not pa.types.is_floating(result))


def _kind(of: pa.DataType) -> str:
    kinds = {"integer": pa.types.is_integer, "float": pa.types.is_floating}
    kinds |= {"decimal": pa.types.is_decimal, "boolean": pa.types.is_boolean}
    kinds |= {"text": pa.types.is_string, "instant": _INSTANT.equals, "date": pa.types.is_date}
    return next((kind for kind, test in kinds.items() if test(of)), "wall" if of == _WALL else "")


_NUMBERS, _TIMES = ("integer", "float", "decimal"), ("instant", "date", "wall")
_CASTS = {
    "integer": (*_NUMBERS, "boolean", "text", "instant"),
    "float": ("integer", "float", "boolean", "instant"),
    "decimal": (*_NUMBERS, "instant"),
    "boolean": (*_NUMBERS, "text"),
    "text": (*_NUMBERS, *_TIMES),
    "instant": (*_TIMES, "integer", "float"),
    "date": (*_TIMES, "text"),
    "wall": _TIMES,
}


# Text


def _in_case(name: str, _: Context, texts: Values) -> Values:
    found, is_other = (
        pc.call_function(f"ascii_{name}", [texts]),
        pc.invert(pc.string_is_ascii(texts)),
    )
    if not _any(is_other):
        return found
    # Arrow would map one letter to one, where Java and Python make SS of ß.
    others = texts.filter(is_other).dictionary_encode()
    cased = pa.array(map(getattr(str, name), others.dictionary.tolist()), texts.type)
    return pc.replace_with_mask(found, is_other.fill_null(False), cased.take(others.indices))


def _substring(_: Context, texts: Values, position: pa.Scalar, length: pa.Scalar) -> Values:
    start, count = position.as_py() - (position.as_py() > 0), max(length.as_py(), 0)
    if start < 0 <= start + count:
        return pc.utf8_slice_codeunits(texts, start, 2**31)
    return pc.utf8_slice_codeunits(texts, start, start + count)


def _substring_index(_: Context, texts: Values, separator: pa.Scalar, count: pa.Scalar) -> Values:
    if len(mark := separator.as_py()) != 1 or not 0 < abs(number := count.as_py()) < 100:
        raise Unsure("substring_index needs one character, and a count from 1 to 99")
    mark = f"\\x{{{ord(mark):x}}}"
    parts = f"(?P<kept>(?:[^{mark}]*{mark}){{{abs(number) - 1}}}[^{mark}]*)"
    pattern = f"(?s)^{parts}{mark}" if number > 0 else f"(?s)^.*{mark}{parts}$"
    return pc.coalesce(pc.struct_field(pc.extract_regex(texts, pattern), "kept"), texts)


def _concat_ws(_: Context, separator: Values, *texts: Values) -> Values:
    def of_two(left: Values, right: Values) -> Values:
        return pc.coalesce(pc.binary_join_element_wise(left, right, separator), left, right)

    return _null_where(pc.is_null(separator), pc.coalesce(reduce(of_two, texts), ""))


def _replace(_: Context, texts: Values, old: pa.Scalar, new: pa.Scalar) -> Values:
    return pc.replace_substring(texts, old.as_py(), new.as_py()) if old.as_py() else texts


def _of(*kinds: str) -> Callable[..., bool]:
    return lambda _, *arguments: all(_kind(one) in kinds for one in arguments)


def _first(*kinds: str) -> Callable[..., bool]:
    return lambda _, first, *__: _kind(first) in kinds


def _plain(
    compute: Callable[..., Values],
    accepts: Callable[..., bool] = lambda *_: True,
    constants_from: int | None = None,
    takes_dictionaries: bool = False,
) -> Function:
    """Describe a function that needs no context, and that no value makes fail."""
    return Function(lambda _, *x: compute(*x), accepts, constants_from, False, takes_dictionaries)


def _matching(name: str) -> Function:
    return _plain(lambda texts, part: getattr(pc, name)(texts, part.as_py()), _of("text"), 1)


def _trimming(name: str) -> Function:
    return _plain(lambda texts: getattr(pc, name)(texts, " "), lambda *types: len(types) == 2)


def _doubles(function: Callable[..., Any]) -> Function:
    return _plain(partial(_by_numpy, function, pa.float64()), _of("float"))


_COMPARISONS = {"EqualTo": "equal", "LessThan": "less", "GreaterThan": "greater"}
_COMPARISONS |= {"LessThanOrEqual": "less_equal", "GreaterThanOrEqual": "greater_equal"}
_ARITHMETIC = {"Add": "add", "Subtract": "subtract", "Multiply": "multiply"}
_ARITHMETIC |= {"UnaryMinus": "negate", "Abs": "abs"}
_DIVISIONS = {"Divide": "divide", "IntegralDivide": "div", "Remainder": "remainder", "Pmod": "pmod"}
_LOGARITHMS = {"Log": ("ln", 0.0), "Log10": ("log10", 0.0), "Log2": ("log2", 0.0)}
_LOGARITHMS |= {"Log1p": ("log1p", -1.0)}
_PARTS = {name: name.lower() for name in ("Year", "Quarter", "Month", "Hour", "Minute", "Second")}
_PARTS |= {"DayOfMonth": "day", "DayOfYear": "day_of_year", "WeekDay": "day_of_week"}
_PARTS |= {"WeekOfYear": "iso_week"}
_TICKS = {"Seconds": SECOND, "Millis": 1_000, "Micros": 1}
_SINCE_1970 = Function(_unix_timestamp, _first("instant"))

# By the name of Spark's class.
FUNCTIONS: dict[str, Function] = {
    **{
        name: Function(partial(_compared, own), may_fail=False, takes_dictionaries=True)
        for name, own in _COMPARISONS.items()
    },
    "EqualNullSafe": Function(_null_safe_equal, may_fail=False, takes_dictionaries=True),
    # Spark's sets of floats have their own rules for NaN and -0.0.
    "InSet": Function(
        _in_set,
        _of("integer", "decimal", "boolean", "text", *_TIMES),
        may_fail=False,
        takes_dictionaries=True,
    ),
    "Not": _plain(pc.invert),
    "IsNull": _plain(pc.is_null, takes_dictionaries=True),
    "IsNotNull": _plain(pc.is_valid, takes_dictionaries=True),
    "IsNaN": _plain(lambda values: pc.coalesce(pc.is_nan(values), False)),
    "NaNvl": _plain(lambda x, other: pc.if_else(pc.is_nan(x), other, x)),
    "Greatest": Function(partial(_extreme, "greater"), may_fail=False),
    "Least": Function(partial(_extreme, "less"), may_fail=False),
    "Cast": Function(_cast, lambda result, own: _kind(result) in _CASTS.get(_kind(own), ())),
    **{n: Function(partial(_arithmetic, own), _of(*_NUMBERS)) for n, own in _ARITHMETIC.items()},
    **{n: Function(partial(_divided, own), _of(*_NUMBERS)) for n, own in _DIVISIONS.items()},
    "Floor": Function(partial(_whole, "down")),
    "Ceil": Function(partial(_whole, "up")),
    "Round": Function(_round, lambda result, *_: result != pa.float32(), 1),
    **{n: Function(partial(_logarithm, *own), may_fail=False) for n, own in _LOGARITHMS.items()},
    **{
        name: _doubles(getattr(np, name.lower())) for name in ("Sqrt", "Exp", "Expm1", "Sin", "Cos")
    },
    "Signum": _doubles(lambda x: np.where(x == 0, x, np.sign(x))),
    "Pow": _doubles(_power),
    **{name: Function(partial(_part, own), _of(*_TIMES)) for name, own in _PARTS.items()},
    "DayOfWeek": _plain(lambda days: pc.day_of_week(days, count_from_zero=False, week_start=7)),
    "DateDiff": Function(lambda _, a, b: pc.subtract_checked(*(d.cast("int32") for d in (a, b)))),
    "DateAdd": Function(partial(_days_later, 1)),
    "DateSub": Function(partial(_days_later, -1)),
    "TruncDate": Function(lambda c, dates, unit: _truncated(c, unit, dates), constants_from=1),
    "TruncTimestamp": Function(_truncated, lambda result, *_: result == _INSTANT),
    "TimeAdd": Function(_later, _first("instant", "wall")),
    "MultiplyDTInterval": Function(
        lambda _, *values: pc.multiply_checked(*values), lambda *types: _kind(types[2]) == "integer"
    ),
    **{f"Unix{name}": Function(partial(_floored, per)) for name, per in _TICKS.items()},
    **{
        f"{name}ToTimestamp": Function(partial(_ticks_to_time, per)) for name, per in _TICKS.items()
    },
    "UnixDate": Function(partial(_floored, _DAY)),
    "UnixTimestamp": _SINCE_1970,
    "ToUnixTimestamp": _SINCE_1970,
    "FromUTCTimestamp": Function(partial(_in_zone, to_wall), constants_from=1),
    "ToUTCTimestamp": Function(partial(_in_zone, to_instants), constants_from=1),
    "Lower": Function(partial(_in_case, "lower"), _of("text"), may_fail=False),
    "Upper": Function(partial(_in_case, "upper"), _of("text"), may_fail=False),
    "Length": _plain(pc.utf8_length, _of("text")),
    "Substring": Function(_substring, _first("text"), 1, may_fail=False),
    "SubstringIndex": Function(_substring_index, _first("text"), 1),
    "Concat": _plain(lambda *texts: pc.binary_join_element_wise(*texts, ""), _of("text")),
    "ConcatWs": Function(_concat_ws, _of("text"), may_fail=False),
    "StringReplace": Function(_replace, _of("text"), 1, may_fail=False),
    "StringTrim": _trimming("utf8_trim"),
    "StringTrimLeft": _trimming("utf8_ltrim"),
    "StringTrimRight": _trimming("utf8_rtrim"),
    "StartsWith": _matching("starts_with"),
    "EndsWith": _matching("ends_with"),
    "Contains": _matching("match_substring"),
}
