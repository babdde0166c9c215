"""Turns a caller's rows into Arrow columns, which `columns.reading` then reads as a scan does."""

from __future__ import annotations

import sys
import warnings
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from datetime import date, datetime, timedelta
from decimal import Decimal
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from logsieve.columns.decode import contiguous
from logsieve.columns.reading import FEW_VALUES, LevelTexts, Reading, is_text, type_of
from logsieve.errors import InputError, counted, listing, suggestion
from logsieve.features.stages import Made
from logsieve.measures.inferred_type import are_few

_EPOCH = datetime(1970, 1, 1)
_LARGEST = int(sys.float_info.max)
_NULL = pa.nulls(1)
_PLAIN = {str: pa.large_string(), float: pa.float64(), bool: pa.bool_()}
_READ_TOGETHER = {**_PLAIN, int: pa.int64()}


class Given:
    """One row's dict, a pandas DataFrame or an Arrow table."""

    def __init__(self, rows: Any, method: str) -> None:
        self.rows, self.is_one_row = rows, isinstance(rows, Mapping)
        self.is_arrow = not self.is_one_row and isinstance(rows, pa.Table | pa.RecordBatch)
        if not (self.is_one_row or self.is_arrow or (hasattr(rows, "iloc") and rows.ndim == 2)):
            raise InputError(
                f"{method} takes one row's dict, a pandas DataFrame or an Arrow table, not a "
                f"{type(rows).__name__}."
            )
        self.names: Collection[Any] = rows.column_names if self.is_arrow else list(rows)
        self.by_folded = {str(name).casefold(): name for name in self.names}

    def __len__(self) -> int:
        return 1 if self.is_one_row else len(self.rows)

    def has(self, name: str) -> bool:
        return name.casefold() in self.by_folded or name.casefold().split(".")[0] in self.by_folded

    def row(self, at: int) -> dict[str, Any]:
        """Return a row's plain values."""
        if self.is_arrow:
            [found] = self.rows.slice(at, 1).to_pylist()
        else:
            found = self.rows if self.is_one_row else self.rows.iloc[[at]].to_dict("records")[0]
        return {
            n: v for n, v in found.items() if isinstance(v, str | int | float | date | np.generic)
        }

    def column(self, reading: Reading) -> pa.Array:
        """Find a column by its name in any letter case, or as a struct's field, such as a.b."""
        name, path = reading.name, list[str]()
        if self.is_one_row and name in self.rows:
            return _of_value(name, self.rows[name])
        own = name if name in self.names else self.by_folded.get(name.casefold())
        if own is None and self.has(name):
            top, *path = name.split(".")
            own = self.by_folded[top.casefold()]
        if own is not None:
            values = self._values(own)
            with suppress(KeyError, TypeError, pa.ArrowException):
                for field in path:
                    is_arrow = isinstance(values, pa.Array)
                    values = (
                        pc.struct_field(values, field)
                        if is_arrow
                        else [v and v[field] for v in values]
                    )
                path = []
            if not path:
                return (
                    _checked(name, values)
                    if isinstance(values, pa.Array)
                    else _of_objects(reading, values)
                )
        raise InputError(
            f"The rows lack the column {name!r}, which the fit needs. For a missing value, pass "
            f"None.{suggestion(name, map(str, self.names))}"
        )

    def _values(self, name: Any) -> pa.Array | list[Any]:
        own = self.rows[name]
        if self.is_one_row:
            return [own]
        if self.is_arrow:
            return contiguous(own) if isinstance(own, pa.ChunkedArray) else own
        if own.ndim > 1:
            raise InputError(f"Several columns are named {name!r}. Rename one.")
        infer: Callable[[Any], str] = sys.modules["pandas"].api.types.infer_dtype
        with suppress(pa.ArrowException, OverflowError, TypeError, UnicodeError):
            array = contiguous(pa.chunked_array(pa.array(own, from_pandas=True)))
            # Arrow would take a number among times for a time, and True among floats for 1.
            is_mixed = own.dtype == object and infer(own) not in (
                "string",
                "bytes",
                "integer",
                "floating",
                "boolean",
                "empty",
            )
            if not is_mixed or pa.types.is_struct(array.type):
                return array
        return list(own)


class AlikeColumns:
    """Columns that are read in the same way. One row's values in them are read as a single array.

    A call of Arrow's takes far longer than its work on one value. `slots` has each column's slot.
    """

    def __init__(self, reading: Reading, reads: str) -> None:
        self._read = reading.numbers if reads == "number" else reading.levels
        self.slots: dict[str, str] = {}

    def read(self, row: Mapping[str, Any], checked: Collection[str]) -> dict[str, Made]:
        """Leave out what `Given.column` must see: odd values, and text in a `checked` column."""
        by_type, found = defaultdict[type, list[str]](list), dict[str, Made]()
        for name in self.slots:
            if (own := type(row.get(name))) is not str or name not in checked:
                by_type[own].append(name)
        for own in by_type.keys() & _READ_TOGETHER:
            for start in range(0, len(by_type[own]), FEW_VALUES - 1):
                names = by_type[own][start : start + FEW_VALUES - 1]
                with suppress(OverflowError, UnicodeError):
                    values = [row[name] for name in names]
                    made = self._read(pa.array(values, _READ_TOGETHER[own], from_pandas=False))
                    found.update(zip(map(self.slots.__getitem__, names), _apart(made), strict=True))
        return found


def _apart(made: Made) -> Iterable[Made]:
    if isinstance(made, LevelTexts):
        return [LevelTexts(made.texts, codes) for codes in made.codes[:, None]]
    return made[:, None]


def check_words(reading: Reading, array: pa.Array) -> None:
    """Warn of a few words in a column that must hold numbers, and refuse many."""
    if not is_text(array.type) or not len(words := reading.words(array)):
        return
    examples = listing(words.unique().tolist(), 3)
    found = f"Column {reading.name!r} has {counted(len(words), 'word')} ({examples})"
    found += " where a step needs numbers"
    values = len(words) + int(np.count_nonzero(~np.isnan(reading.numbers(array))))
    if not are_few(len(words), values):
        raise InputError(f"{found}. If they mean missing, pass None.")
    warnings.warn(f"{found}, read as missing.", stacklevel=2)


def _checked(name: str, array: pa.Array) -> pa.Array:
    own = array.type.value_type if pa.types.is_dictionary(array.type) else array.type
    if pa.types.is_duration(own) or not (is_text(own) or type_of(own) != "text"):
        raise _refusal(name, f"a {own}, where a step needs a number, text, boolean or time.")
    return array


def _of_objects(reading: Reading, values: Sequence[Any]) -> pa.Array:
    """Values that no one type holds become their levels, which mean the same as text."""
    if len(values) == 1:
        return _of_value(reading.name, values[0])
    plain, texts = Reading(reading.name, "text", is_hexadecimal=reading.is_hexadecimal), {}
    for value in values:
        if (key := (type(value), repr(value))) not in texts:
            texts[key] = plain.levels(_of_value(reading.name, value)).by_row()[0].as_py()
    return pa.array([texts[type(value), repr(value)] for value in values], pa.large_string())


def _of_value(name: str, value: Any) -> pa.Array:
    if isinstance(value, np.generic) and not isinstance(value, np.datetime64 | np.timedelta64):
        value = float(str(value)) if type(value) is np.float16 else value
        if isinstance(value, np.float32):
            return pa.array([value], pa.float32())
        value = value.item() if isinstance(value, np.generic) else value
    if own := next((own for plain, own in _PLAIN.items() if isinstance(value, plain)), None):
        try:
            return pa.array([value], own, from_pandas=False) if value == value else _NULL
        except UnicodeEncodeError:
            advice = "Decode it in the encoding that it was written in."
            raise _refusal(name, f"text with a lone surrogate. {advice}") from None
    if isinstance(value, Decimal) and not (
        value.is_finite() and value == value.to_integral_value()
    ):
        return _of_value(name, float(value))
    if isinstance(value, int | Decimal):
        if not -_LARGEST <= value <= _LARGEST:
            raise _refusal(
                name, "a number too large for a double. If it is an id, pass it as text."
            )
        is_long = -(2**63) <= value < 2**63
        return pa.array([int(value)], pa.int64()) if is_long else pa.array([str(int(value))])
    if value is None or type(value).__name__ in ("NAType", "NaTType"):
        return _NULL
    if isinstance(value, bytes | bytearray | memoryview):
        return pa.array([bytes(value)], pa.binary())
    if isinstance(value, np.datetime64):
        if not isinstance(value.astype("datetime64[Y]").item(), date | None):
            raise _refusal(name, f"the time {value}, outside the years 1 to 9999.")
        return _of_value(name, value.astype("datetime64[us]").item())
    if isinstance(value, datetime):
        ahead = value.utcoffset()
        micros = (
            datetime.combine(value.date(), value.time()) - _EPOCH - (ahead or timedelta())
        ) // timedelta(microseconds=1)
        return pa.array([micros], pa.timestamp("us", None if ahead is None else "UTC"))
    if isinstance(value, date):
        return pa.array([value], pa.date32())
    held = f"a {type(value).__name__}, where a step needs a number, text, boolean or time."
    raise _refusal(name, held)


def _refusal(name: str, held: str) -> InputError:
    return InputError(f"Column {name!r} holds {held}")
