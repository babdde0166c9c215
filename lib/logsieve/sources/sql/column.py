"""Reads a log's columns in SQL, with the values that the scan sees.

A level is text that does not depend on the format: the integer 7, the double 7.0 and a text
file's 7.0 are all "7".
"""

from dataclasses import replace
from functools import partial

from pyspark.sql.types import DoubleType, LongType

from logsieve.columns.spec import Column, Kind
from logsieve.columns.spelling import Spelling, marker_values, whole_key_pattern
from logsieve.sources.sql.calls import parsed
from logsieve.sources.sql.query import Query, number, text
from logsieve.state.spellings import Spellings

_CLOCK = "hour({0}) * 3600 + minute({0}) * 60 + double(extract(second from {0}))"
_SECONDS = {
    "date": "unix_date({0}) * 86400D",
    "timestamp": "unix_micros({0}) / 1e6D",
    "timestamp_ntz": "unix_date(date({0})) * 86400D + " + _CLOCK,
    "time": _CLOCK,
}
_ENDS_IN_ZONE = r"(?i)\d:\d\d.*(z|utc|gmt|[+-]\d\d:?(\d\d)?)\s*$"
_PARSED: dict[str, DoubleType | LongType] = {
    "number": DoubleType(),
    "whole": LongType(),
    "spelling": LongType(),
}


class SqlColumn:
    """One column. `sql_type` is its type in the frame, and `kind` is how its text is to be read.

    With `widens`, a float32 keeps its bits instead of becoming the decimal that it stands for.
    With `as_stored`, a key keeps its spelling, and bytes are always written in hexadecimal.
    """

    def __init__(
        self,
        query: Query,
        column: Column,
        sql_type: str,
        kind: Kind,
        widens: bool = False,
        as_stored: bool = False,
    ) -> None:
        self._query, self._type, self.kind = query, sql_type.partition("(")[0], kind
        self._is_text = column.from_text or column.type == "text"
        self._parsed_slot: str | None = None
        self._widens, self._as_stored = widens, as_stored
        if self._is_text and kind in ("time", "boolean") and column.type in ("integer", "text"):
            column = replace(column, type="time" if kind == "time" else "boolean")
        self.spec = column

    @property
    def needs_no_sql(self) -> bool:
        """Whether a scan of the raw column finds the same levels as `as_level` gives."""
        if self._is_text:
            return self.kind == "text" and self._type == "string"
        return self.spec.type == "integer"

    def as_text(self) -> str:
        """Return a text column unchanged, except that its missing markers become null."""
        value = self._raw_text()
        if self.spec.from_text and marker_values(self.spec):
            # The marker -200 also means -200.0, which only the parser can tell.
            return self._query.let(f"if({self._is_parsed_as_missing()}, null, {value})")
        markers = ", ".join(map(text, self.spec.missing))
        return self._query.let(f"if({value} in ({markers}), null, {value})" if markers else value)

    def as_number(self) -> str:
        """Return the column as a double that is never NaN. Times are seconds since 1970."""
        if self._is_text:
            return self._query.let(f"nanvl({self._parsed()}.number, null)")
        value = _SECONDS.get(self._type, "double({0})").format(self._typed())
        value = self._query.let(f"nanvl({self._unless_marked(value)}, null)")
        is_decimal = self._type == "float" and not self._widens
        return shortest_decimal(self._query, value) if is_decimal else value

    def as_decimal(self) -> str:
        """Return a number to nine places. Unlike a double, this tells all integers apart."""
        readings = [self.as_number()]
        if self._is_text:
            found = self._parsed()
            readings.insert(0, f"if({found}.spelling = {Spelling.INTEGER:d}, {found}.whole, null)")
        if self._type == "decimal" or (self.spec.type == "integer" and not self._is_text):
            readings = [f"if({self.as_number()} is null, null, {self.spec.slot})"]
        return f"coalesce({', '.join(f'try_cast({one} as decimal(38, 9))' for one in readings)})"

    def is_marked(self) -> str | None:
        """Return whether a typed value is a missing marker, or None if no value can be one."""
        slot = self.spec.slot
        if self._is_text:
            value, markers = self._raw_text(), [*map(text, self.spec.missing)]
        elif self.spec.type == "integer":
            value, markers = slot, self._whole_markers()
        else:
            value, markers = _SECONDS.get(self._type, "double({0})").format(slot), self._markers()
        return f"{value} in ({', '.join(markers)})" if markers else None

    def names_a_zone(self) -> str:
        """Return whether a time that is written as text has a zone or an offset."""
        return f"{self._raw_text()} rlike {text(_ENDS_IN_ZONE)}" if self._is_text else "false"

    def as_level(self) -> str:
        if self._is_text and (self.kind == "text" or self._type == "decimal"):
            return self.as_text()
        if self.spec.type == "time":
            level = self._time_level()
        elif self.spec.type == "boolean":
            level = f"string({self.as_number()} = 1)"
        elif self._is_text:
            found = self._parsed()
            level = (
                f"case {found}.spelling when {Spelling.INTEGER:d} then string({found}.whole) "
                f"when {Spelling.VALUE:d} then {_number_level(self.as_number())} end"
            )
        elif self.spec.type == "integer":
            level = f"string({self._typed()})"
        else:
            level = f"if({self.as_number()} is null, null, {self._float_level()})"
        if self._is_text:
            level = (
                f"coalesce({level}, if({self._is_parsed_as_missing()}, null, {self._raw_text()}))"
            )
        return self._query.let(level)

    def as_key(self) -> str:
        """Return values that are equal where those of `columns.decode.read_keys` are."""
        if self.spec.may_spell_numbers:
            return self.as_plain_level()
        if self._is_text:
            return self.as_text()
        return self._typed() if self.spec.type == "integer" else self.as_level()

    def as_plain_level(self) -> str:
        """Return the level, with the text 7.0 as 7. Every other text stays as it is written."""
        if not self._is_text:
            return self.as_level()
        if self._as_stored:
            return self.as_text()
        pattern = text(whole_key_pattern(self.spec.decimal))
        return self._query.let(f"regexp_replace({self.as_text()}, {pattern}, '$1')")

    def as_output(self, spellings: Spellings | None) -> str:
        """Return a text file's column in the type that all its values have, or else as text."""
        if not spellings or spellings.rows[Spelling.WORD]:
            return self.as_text()
        if spellings.rows[Spelling.VALUE]:
            by_type = {"time": "timestamp_micros(bigint(rint({} * 1e6D)))", "boolean": "{} = 1"}
            return by_type.get(self.spec.type, "{}").format(self.as_number())
        if spellings.rows[Spelling.CODE] or not spellings.rows[Spelling.INTEGER]:
            return self.as_text()
        return f"if({self._is_parsed_as_missing()}, null, {self._parsed()}.whole)"

    def _raw_text(self) -> str:
        """Bytes are the text that they spell in UTF-8, or else hexadecimal."""
        slot = self.spec.slot
        if self._type != "binary":
            return f"string({slot})"
        if self._as_stored:
            return f"hex({slot})"
        # Spark 3.5 cannot test for UTF-8. A regex decodes its input, which alters any bad bytes.
        mark = text("\ufffd")
        decoded = f"binary(regexp_replace(string({slot}), {mark}, {mark}))"
        return self._query.let(f"if({decoded} = {slot}, string({slot}), hex({slot}))")

    def _is_parsed_as_missing(self) -> str:
        return f"{self._parsed()}.spelling = {Spelling.MISSING:d}"

    def _parsed(self) -> str:
        if not self._parsed_slot:
            parser = partial(parsed, self.spec)
            self._parsed_slot = self._query.call(parser, [self._raw_text()], _PARSED)
        return self._parsed_slot

    def _typed(self) -> str:
        slot = self.spec.slot
        if self.spec.type != "integer":
            return slot
        whole = self._whole_markers()
        return f"if({slot} in ({', '.join(whole)}), null, {slot})" if whole else slot

    def _unless_marked(self, value: str) -> str:
        if self.spec.type == "integer" or not (markers := self._markers()):
            return value
        return f"if({value} in ({', '.join(markers)}), null, {value})"

    def _whole_markers(self) -> list[str]:
        """Compare integers with their markers as integers: a double cannot tell long ids apart."""
        return [f"{int(v)}L" for v in marker_values(self.spec) if abs(v) < 2**63 and v == int(v)]

    def _markers(self) -> list[str]:
        narrowed = "float" if self._type == "float" else "double"
        return [f"double({narrowed}({number(marker)}))" for marker in marker_values(self.spec)]

    def _float_level(self) -> str:
        slot = self.spec.slot
        if self._type == "decimal":
            whole = f"string(try_cast({slot} as decimal(38, 0)))"
            return f"if({slot} % 1 = 0, {whole}, string({self.as_number()}))"
        return _number_level(slot if self._widens else self.as_number())

    def _time_level(self) -> str:
        """Format the time in UTC by arithmetic, since Spark would use the session's time zone."""
        micros = self._query.let(f"try_cast(rint({self.as_number()} * 1e6D) as bigint)")
        within = self._query.let(f"pmod({micros}, 86400000000)")
        day = f"string(date_from_unix_date(int(({micros} - {within}) div 86400000000)))"
        parts = [f"{within} div 3600000000", f"{within} div 60000000 % 60"]
        parts += [f"{within} div 1000000 % 60", f"{within} % 1000000"]
        clock = f"format_string(' %02d:%02d:%02d.%06d', {', '.join(parts)})"
        return f"concat({day}, if({within} = 0, '', replace({clock}, '.000000', '')))"


def shortest_decimal(query: Query, widened: str) -> str:
    """Turn a widened float32 into the decimal that it stands for, as `kernels.float32` does.

    Casting through a string would be simpler, but Java before 19 prints too many digits for some
    values, which would then miss the edges that the fit found. Only extreme values go that way.
    """
    # The factor keeps the logarithm of a power of two from falling just below a whole number.
    exponent = f"floor(log2(abs({widened}) * 1.000000001D))"
    # A step in this decimal place is at least the gap between float32 values. The next is less.
    places = f"floor(log10(2D) * (23 - {exponent}))"
    places = query.let(f"if(abs({widened}) between 1e-13D and 1e28D, {places}, null)")
    cases = []
    for count in (places, f"({places} + 1)"):
        scale = query.let(f"pow(10D, abs({count}))")
        fraction, whole = (
            f"rint({widened} * {scale}) / {scale}",
            f"rint({widened} / {scale}) * {scale}",
        )
        rounded = query.let(f"if({count} >= 0, {fraction}, {whole})")
        cases.append(f"when float({rounded}) = float({widened}) then {rounded}")
    return query.let(f"case {' '.join(cases)} else double(string(float({widened}))) end")


def _number_level(value: str) -> str:
    is_whole = f"{value} = rint({value}) and abs({value}) < 9e18D"
    return f"if({is_whole}, string(bigint({value})), string({value}))"
