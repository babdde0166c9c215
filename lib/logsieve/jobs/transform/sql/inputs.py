"""A log's columns in SQL, as the numbers and the levels that the scan's kernels see.

A level is text that does not depend on the format: the integer 7, the double 7.0 and a text
file's 7.0 are all "7".
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import pyarrow as pa
from pyspark.sql import Column as Expression
from pyspark.sql.pandas.functions import pandas_udf

from logsieve.columns.spec import Column
from logsieve.columns.spelling import Spelling, parse
from logsieve.jobs.transform.recipe import Kind
from logsieve.jobs.transform.sql import udfs
from logsieve.jobs.transform.sql.query import Query, number, text

_CLOCK = "hour({0}) * 3600 + minute({0}) * 60 + double(extract(second from {0}))"
_SECONDS = {
    "date": "unix_date({0}) * 86400D",
    "timestamp": "unix_micros({0}) / 1e6D",
    "timestamp_ntz": "unix_date(date({0})) * 86400D + " + _CLOCK,
    "time": _CLOCK,
}


def in_batches(function: partial[Any], returns: str) -> Callable[..., Expression]:
    # Spark tells the kind of a function from its type hints, unless it has none and is told.
    return pandas_udf(lambda *columns: function(*columns), returns)  # type: ignore[call-overload]


class Source:
    """One column. `sql_type` is its type in the frame, and `kind` what the fit took it for."""

    def __init__(self, query: Query, column: Column, sql_type: str, kind: Kind) -> None:
        self._query, self._type, self.kind = query, sql_type.partition("(")[0], kind
        self._is_text = column.from_text or column.type == "text"
        self._parsed: str | None = None
        if self._is_text and kind in ("time", "boolean") and column.type in ("integer", "text"):
            column = replace(column, type="time" if kind == "time" else "boolean")
        self.column = column

    @property
    def is_own_level(self) -> bool:
        """Whether the kernels, given the bare column, find the levels that `level` gives."""
        if self._is_text:
            return self.kind == "text" and self._type == "string"
        return self.column.type == "integer"

    def written(self) -> str:
        """A text column as it stands, but null for its missing markers."""
        value = f"{'hex' if self._type == 'binary' else 'string'}({self.column.slot})"
        markers = ", ".join(map(text, self.column.missing))
        return self._query.let(f"if({value} in ({markers}), null, {value})" if markers else value)

    def number(self) -> str:
        """A double, never NaN. Times are seconds since 1970."""
        if self._is_text:
            return self._query.let(f"nanvl({self.parsed()}.number, null)")
        value = _SECONDS.get(self._type, "double({0})").format(self._typed())
        return self._query.let(f"nanvl({self._unless_marked(value)}, null)")

    def level(self) -> str:
        if self._is_text and (self.kind == "text" or self._type == "decimal"):
            return self.written()
        if self.column.type == "time":
            level = self._time_level()
        elif self.column.type == "boolean":
            level = f"string({self.number()} = 1)"
        elif self._is_text:
            found = self.parsed()
            level = (
                f"case {found}.spelling when {Spelling.INTEGER:d} then string({found}.whole) "
                f"when {Spelling.VALUE:d} then {_number_level(self.number())} end"
            )
        elif self.column.type == "integer":
            level = f"string({self._typed()})"
        else:
            level = f"if({self.number()} is null, null, {self._float_level()})"
        return self._query.let(f"coalesce({level}, {self.written()})" if self._is_text else level)

    def parsed(self) -> str:
        if not self._parsed:
            read = in_batches(partial(udfs.parsed, self.column), udfs.PARSED)
            self._parsed = self._query.call(read, self.written())
        return self._parsed

    def _typed(self) -> str:
        """Integers meet their markers as integers, since a double cannot tell long ids apart."""
        slot = self.column.slot
        if self.column.type != "integer":
            return slot
        whole = [f"{int(v)}L" for v in self._markers() if abs(v) < 2**63 and v == int(v)]
        return f"if({slot} in ({', '.join(whole)}), null, {slot})" if whole else slot

    def _unless_marked(self, value: str) -> str:
        if self.column.type == "integer" or not (markers := self._markers()):
            return value
        narrowed = "float" if self._type == "float" else "double"
        listed = ", ".join(f"double({narrowed}({number(marker)}))" for marker in markers)
        return f"if({value} in ({listed}), null, {value})"

    def _markers(self) -> list[Any]:
        read = [parse(pa.array([marker]), self.column) for marker in self.column.missing]
        return [one.values[0].item() for one in read if one.is_number[0]]

    def _float_level(self) -> str:
        slot = self.column.slot
        if self._type == "decimal":
            whole = f"string(try_cast({slot} as decimal(38, 0)))"
            return f"if({slot} % 1 = 0, {whole}, string({self.number()}))"
        return _number_level(slot)

    def _time_level(self) -> str:
        """In UTC, by arithmetic, since Spark would format it in the session's time zone."""
        micros = self._query.let(f"try_cast(rint({self.number()} * 1e6D) as bigint)")
        within = self._query.let(f"pmod({micros}, 86400000000)")
        day = f"string(date_from_unix_date(int(({micros} - {within}) div 86400000000)))"
        parts = [f"{within} div 3600000000", f"{within} div 60000000 % 60"]
        parts += [f"{within} div 1000000 % 60", f"{within} % 1000000"]
        clock = f"format_string(' %02d:%02d:%02d.%06d', {', '.join(parts)})"
        return f"concat({day}, if({within} = 0, '', replace({clock}, '.000000', '')))"


def _number_level(value: str) -> str:
    is_whole = f"{value} = rint({value}) and abs({value}) < 9e18D"
    return f"if({is_whole}, string(bigint({value})), string({value}))"
