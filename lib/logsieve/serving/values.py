"""Reads a column as numbers or as levels, with the values that `SqlColumn` gives in Spark."""

from __future__ import annotations

import math
import sys
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import date, datetime, timedelta
from decimal import Decimal
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from logsieve.columns.decode import key_texts, read_floats
from logsieve.columns.spec import Column, ColumnType
from logsieve.columns.spelling import Spelling, marker_values
from logsieve.errors import InputError, counted, listing
from logsieve.jobs.transform.inputs import LaterInput
from logsieve.kernels.arrays import Floats, Ints
from logsieve.measures.inferred_type import STRAY_SHARE
from logsieve.sources.sql.calls import parsed

_EPOCH = datetime(1970, 1, 1)
_ONLY_ROW = np.zeros(1, np.intp)
_LARGEST = int(sys.float_info.max)

# A value's type, and its number or its text. None is missing.
_Typed = tuple[ColumnType, Any]


@dataclass(frozen=True)
class DistinctValues:
    """A column as its distinct values, and each row's place among them. None is missing."""

    values: Sequence[Any]
    codes: Ints

    @staticmethod
    def of_value(value: Any) -> DistinctValues:
        return DistinctValues([value], _ONLY_ROW)

    @staticmethod
    def of_array(array: pa.Array) -> DistinctValues:
        array = _in_microseconds(array)
        if pa.types.is_null(array.type):
            return DistinctValues([None], np.zeros(len(array), np.intp))
        array = array if pa.types.is_dictionary(array.type) else array.dictionary_encode()
        distinct = array.dictionary
        # Python's floats would lose that these are float32.
        is_narrow = distinct.type in (pa.float32(), pa.float16())
        values = list(distinct.to_numpy(False)) if is_narrow else distinct.to_pylist()
        return DistinctValues(
            [*values, None], array.indices.cast(pa.int64()).fill_null(len(values)).to_numpy()
        )

    def mapped(self, numbers: Sequence[float | None]) -> Floats:
        """Give each row the number of its value. None becomes NaN."""
        return np.array(numbers, np.float64).take(self.codes)


def _in_microseconds(array: pa.Array) -> pa.Array:
    if not pa.types.is_timestamp(array.type) or array.type.unit != "ns":
        return array
    micros = pc.floor_temporal(array.cast(pa.timestamp("ns")), unit="microsecond")
    return micros.cast(pa.timestamp("us"))


def _kind_for_arrow(own: pa.DataType) -> ColumnType | None:
    """Return the type as which `read_floats` reads it. It would round integers, and so markers."""
    if pa.types.is_timestamp(own) or pa.types.is_date32(own):
        return "time"
    if pa.types.is_boolean(own):
        return "boolean"
    return "float" if own in (pa.float32(), pa.float64()) or pa.types.is_decimal(own) else None


def number_level(value: float) -> str | None:
    """Write a number as Spark does: a whole one as an integer, and any other as Java would."""
    if math.isnan(value):
        return None
    if math.isinf(value):
        return "Infinity" if value > 0 else "-Infinity"
    if value == int(value) and abs(value) < 9e18:
        return str(int(value))
    if 1e-3 <= abs(value) < 1e7:
        return repr(value)
    # Java writes at least two true digits, so the least double is 4.9E-324.
    digits, _, exponent = np.format_float_scientific(value, min_digits=1).partition("e")
    return f"{digits}E{int(exponent)}"


@dataclass(frozen=True)
class Reader:
    """Reads one input column as the fit did."""

    name: str
    fitted: LaterInput
    _markers: dict[str, frozenset[float]] = field(default_factory=dict)

    def numbers(self, column: pa.Array | DistinctValues) -> Floats:
        widens = self.fitted.widens
        if isinstance(column, pa.Array) and (kind := _kind_for_arrow(column.type)):
            return read_floats(pa.table({"x": _in_microseconds(column)}), self._spec(kind), widens)
        column = self._coded(column)
        values = column.values
        numbers = [None if isinstance(v, str) else self._typed(v, widens)[1] for v in values]
        if not any(isinstance(value, str) for value in values):
            return column.mapped(numbers)
        found = self._parsed(self._respelled([v if isinstance(v, str) else None for v in values]))
        spelling, typed = found["spelling"].to_numpy(), np.array(numbers, np.float64)
        self._check_words(column, np.where(np.isnan(typed), spelling, Spelling.VALUE))
        return np.where(np.isnan(typed), found["number"].to_numpy(), typed).take(column.codes)

    def levels(self, column: pa.Array | DistinctValues) -> DistinctValues:
        column = self._coded(column)
        values, kind = column.values, self.fitted.kind
        if kind == "text" and {*map(type, values)} <= {str, type(None)}:
            texts = [None if value in self.fitted.missing else value for value in values]
            return DistinctValues(self._respelled(texts), column.codes)
        typed: list[_Typed] = [
            ("text", v) if isinstance(v, str) else self._typed(v, False) for v in values
        ]
        if kind != "text" and any(isinstance(value, str) for value in values):
            found = self._parsed([value if isinstance(value, str) else None for value in values])
            fields = (array.to_pylist() for array in found.values())
            typed = [*map(self._parsed_value, typed, *fields)]
        levels = [None if value is None else self._level(own, value) for own, value in typed]
        if times := [at for at, (own, _) in enumerate(typed) if own == "time" and levels[at]]:
            keys = pa.array([round(typed[at][1] * 1e6) for at in times], pa.int64())
            for at, level in zip(times, key_texts(keys, self._spec("time")), strict=True):
                levels[at] = level
        return DistinctValues(self._respelled(levels), column.codes)

    def _coded(self, column: pa.Array | DistinctValues) -> DistinctValues:
        """Return the column with each text as a `str` that can be encoded."""
        if isinstance(column, pa.Array):
            try:
                column = DistinctValues.of_array(column)
            except (OverflowError, ValueError, pa.ArrowException) as error:
                raise self._refusal(f"values that cannot be read: {error}") from None
            if bytes not in map(type, column.values):
                return column
        return DistinctValues([*map(self._text_or_other, column.values)], column.codes)

    def _text_or_other(self, value: Any) -> Any:
        try:
            if isinstance(value, str):
                value.encode()
            elif isinstance(value, bytes | bytearray | memoryview):
                return value.hex().upper() if self.fitted.is_hexadecimal else str(value, "utf-8")
        except UnicodeDecodeError:
            return value.hex().upper()
        except UnicodeEncodeError:
            raise self._refusal(
                "text with a lone surrogate. Decode it in the encoding that it was written in."
            ) from None
        return value

    def _typed(self, value: Any, widens: bool) -> _Typed:
        """Return a value's type, and its number unless it is missing. An integer stays exact."""
        kind: ColumnType
        number: float
        if isinstance(value, Decimal) and value.is_finite() and value == value.to_integral_value():
            kind, number = "integer", self._whole(value)
        elif isinstance(value, float | Decimal):
            kind, number = "float", float(value)
        elif isinstance(value, bool | np.bool_):
            kind, number = "boolean", float(value)
        elif isinstance(value, int | np.integer) and not isinstance(value, np.timedelta64):
            kind, number = "integer", self._whole(int(value))
        elif value is None or type(value).__name__ in ("NAType", "NaTType"):
            return "float", None
        elif isinstance(value, np.floating):
            is_marked = float(str(value)) in self._marked("float")
            return "float", None if is_marked else float(value if widens else str(value))
        elif isinstance(value, np.datetime64):
            if not isinstance(value.astype("datetime64[Y]").item(), date | None):
                raise self._refusal(f"the time {value}, outside the years 1 to 9999.")
            return self._typed(value.astype("datetime64[us]").item(), widens)
        elif isinstance(value, date):
            time = value if isinstance(value, datetime) else datetime(*value.timetuple()[:3])
            since = time.replace(tzinfo=None) - _EPOCH - (time.utcoffset() or timedelta())
            kind, number = "time", since // timedelta(microseconds=1) / 1e6
        else:
            raise self._refusal(
                f"a {type(value).__name__}, where a step needs a number, text, boolean or time."
            )
        return kind, None if number in self._marked(kind) else number

    def _whole(self, value: int | Decimal) -> int:
        if not -_LARGEST <= value <= _LARGEST:
            raise self._refusal("a number too large for a double. If it is an id, pass it as text.")
        return int(value)

    def _level(self, kind: ColumnType, value: Any) -> str | None:
        """A time only gets a stand-in here, since Arrow writes all of them faster at once."""
        if kind == "text":
            return None if value in self.fitted.missing else str(value)
        if kind == "boolean":
            return "true" if value else "false"
        return number_level(value) if kind == "float" else str(value)

    def _parsed_value(self, given: _Typed, number: float, whole: int, spelling: int) -> _Typed:
        kind = self.fitted.kind
        if spelling == Spelling.INTEGER:
            return "integer", whole
        if spelling == Spelling.VALUE:
            return "float" if kind == "number" else kind, number
        return ("text", None) if given[0] == "text" and spelling == Spelling.MISSING else given

    def _respelled(self, texts: list[str | None]) -> list[str | None]:
        truths = self.fitted.truths
        return [text and truths.get(text.lower(), text) for text in texts] if truths else texts

    def _parsed(self, texts: Sequence[str | None]) -> dict[str, pa.Array]:
        kind = self.fitted.kind
        spec = self._spec("text" if kind == "number" else kind)
        spec = replace(spec, missing=(*spec.missing, *self.fitted.blanks))
        return parsed(spec, pa.array(texts, pa.string()))

    def _refusal(self, held: str) -> InputError:
        return InputError(f"Column {self.name!r} holds {held}")

    def _check_words(self, column: DistinctValues, spelling: Ints) -> None:
        if not (words := np.flatnonzero(spelling == Spelling.WORD)).size:
            return
        rows = np.bincount(spelling.take(column.codes), minlength=len(Spelling))
        found = f"Column {self.name!r} has {counted(rows[Spelling.WORD], 'word')} "
        examples = listing((column.values[at] for at in words.tolist()), 3)
        found += f"({examples}) where a step needs numbers"
        if rows[Spelling.WORD] > max(1, STRAY_SHARE * (rows.sum() - rows[Spelling.MISSING])):
            raise InputError(f"{found}. If they mean missing, pass None.")
        if rows[Spelling.WORD]:
            warnings.warn(f"{found}, read as missing.", stacklevel=2)

    def _spec(self, kind: ColumnType) -> Column:
        return Column(self.name, "x", kind, missing=self.fitted.missing)

    def _marked(self, kind: ColumnType) -> frozenset[float]:
        if kind not in self._markers:
            self._markers[kind] = frozenset(marker_values(self._spec(kind)))
        return self._markers[kind]
