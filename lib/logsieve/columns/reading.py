"""Reads a column as numbers or as levels, whatever type a file or a caller gives it.

A level is text that does not depend on the format: the integer 7, the double 7.0 and a text file's
7.0 are all "7". Fits, joins, histories and servers all read their columns here.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from logsieve.columns.decode import key_bytes, read_coded, read_floats
from logsieve.columns.spec import Column, ColumnType, Kind
from logsieve.columns.spelling import Spelling, marker_values, parse, whole_key_pattern
from logsieve.kernels.arrays import Floats, Ints, Mask
from logsieve.kernels.hashing import Hashes, stable_hash

TEXT = pa.large_string()
# Below this many rows, finding the distinct values costs more than it saves.
FEW_VALUES = 16
_INT64_DIGITS = 18


@dataclass(frozen=True)
class LevelTexts:
    """Each row's level, as a place among `texts`. Those may repeat, and null is missing."""

    texts: pa.Array
    codes: Ints
    # Whether no text repeats, and only the last is null.
    are_distinct: bool = False

    @staticmethod
    def of(texts: pa.Array) -> LevelTexts:
        return LevelTexts(texts, np.arange(len(texts)))

    def __len__(self) -> int:
        return len(self.codes)

    def by_row(self) -> pa.Array:
        return self.texts.take(self.codes)

    def hashes(self) -> Hashes:
        """Each row's hash, which is 0 for a missing level."""
        hashes = stable_hash(self.texts.view(pa.large_binary()))
        if self.texts.null_count:
            hashes[self.texts.is_null().to_numpy(zero_copy_only=False)] = 0
        return hashes.take(self.codes)


@dataclass(frozen=True)
class Reading:
    """How one column is meant. The type of each array says how its values are stored."""

    name: str
    # What text stands for.
    kind: Kind
    missing: tuple[str, ...] = ()
    # Of a text file's column, the type that its first lines suggest.
    suggested: ColumnType | None = None
    decimal: str = "."
    day_first: bool | None = None
    # More texts that mean missing, such as "" where a fit read numbers.
    blanks: tuple[str, ...] = ()
    # The spelling that replaces each other spelling of true and false, which is in lower case.
    truths: dict[str, str] = field(default_factory=dict)
    # Whether the text 7.0 is 7, as in a key. Every other text stays as it is written.
    is_key: bool = False
    # Whether a float32 keeps its bits, and whether all bytes are written in hexadecimal.
    widens: bool = False
    is_hexadecimal: bool = False

    @staticmethod
    def of(column: Column, kind: Kind) -> Reading:
        suggested = column.type if column.from_text else None
        return Reading(
            column.name, kind, column.missing, suggested, column.decimal, column.day_first
        )

    def numbers(self, array: pa.Array) -> Floats:
        """Return doubles, with NaN for a missing value or a word. Times are seconds since 1970."""
        if not is_text(array.type):
            return self._typed_numbers(_plain(array))
        levels = self._texts(array)
        return parse(levels.texts, self.parser).floats().take(levels.codes)

    def words(self, array: pa.Array) -> pa.Array:
        """Return the values that `numbers` reads as NaN, although they are not missing."""
        levels = self._texts(array)
        is_word = parse(levels.texts, self.parser).spelling == Spelling.WORD
        return levels.texts.take(levels.codes[is_word.take(levels.codes)])

    def wholes(self, array: pa.Array) -> tuple[Ints, Mask]:
        """Return the values that are integers, exactly, and which rows hold one."""
        levels = replace(self, kind="number").levels(array)
        is_whole = parse(levels.texts, Column("", "", "integer")).spelling == Spelling.INTEGER
        values = pc.if_else(is_whole, levels.texts, pa.scalar("0", TEXT)).cast(pa.int64())
        return values.to_numpy().take(levels.codes), is_whole.take(levels.codes)

    def levels(self, array: pa.Array) -> LevelTexts:
        if is_text(array.type):
            levels = self._texts(array)
            if self.kind != "text":
                return LevelTexts(self._respelled(self._parsed(levels.texts)), levels.codes)
            if not self.is_key:
                return levels
            pattern = whole_key_pattern(self.decimal)
            return LevelTexts(
                pc.replace_substring_regex(levels.texts, pattern, r"\1"), levels.codes
            )
        levels = self._typed_levels(_plain(array))
        return LevelTexts(self._respelled(levels.texts), levels.codes)

    def plain_level(self, value: object) -> str | None:
        """Return the level of a value that is its own, as most are. Otherwise return None.

        A server asks this first, since one call of Arrow's takes longer than looking a level up.
        """
        if type(value) is int and abs(value) < 2**63:
            text = str(value)
        elif type(value) is str and self.kind == "text" and value.isascii():
            text = value
        else:
            return None
        is_respelled = text.lower() in self.truths or (self.is_key and self.decimal in text)
        may_be_missing = self.missing or (self.blanks and type(value) is str)
        return None if is_respelled or may_be_missing else text

    def _column(self, own: ColumnType) -> Column:
        return Column(self.name, "x", own, False, self.missing, self.decimal, self.day_first)

    @property
    def parser(self) -> Column:
        """The column as which its text is parsed."""
        own = self.suggested or "text"
        if self.kind in ("time", "boolean") and own in ("integer", "text"):
            own = "time" if self.kind == "time" else "boolean"
        is_parsed = self.kind != "text" or self.suggested is not None
        missing = (*self.missing, *self.blanks)
        return Column(self.name, "x", own, is_parsed, missing, self.decimal, self.day_first)

    def _texts(self, array: pa.Array) -> LevelTexts:
        """Return text as it is written, but for markers and the spellings of true and false."""
        stored = array.type.value_type if pa.types.is_dictionary(array.type) else array.type
        if stored in (pa.binary(), pa.large_binary()):
            coded = read_coded(pa.table({"x": array}), Column(self.name, "x", "text"))
            array = _decoded(coded.keys, self.is_hexadecimal).take(coded.codes)
        if len(array) < FEW_VALUES and not (self.missing or self.blanks):
            return LevelTexts.of(self._respelled(array.cast(TEXT)))
        coded = read_coded(pa.table({"x": array}), self.parser)
        return LevelTexts(self._respelled(coded.keys.view(TEXT)), coded.codes, not self.truths)

    def _respelled(self, texts: pa.Array) -> pa.Array:
        if not self.truths:
            return texts
        if len(texts) < FEW_VALUES:
            known = self.truths
            return pa.array([one and known.get(one.lower(), one) for one in texts.tolist()], TEXT)
        place = pc.index_in(pc.ascii_lower(texts), pa.array([*self.truths], TEXT))
        return pc.coalesce(pa.array([*self.truths.values()], TEXT).take(place), texts)

    def _parsed(self, texts: pa.Array) -> pa.Array:
        """Write each value in its usual way. Words, and codes such as 007, stay as they are."""
        parser = self.parser
        found = parse(texts, parser)
        if (is_value := found.spelling == Spelling.VALUE).any():
            written = _written(found.values[is_value], parser.type)
            texts = pc.replace_with_mask(texts, is_value, written)
        if (is_whole := found.spelling == Spelling.INTEGER).any():
            # Parsed apart from the fractions, which would turn long integers into doubles.
            exact = found.values.dtype == np.int64
            values = (
                found.values[is_whole] if exact else parse(texts.filter(is_whole), parser).values
            )
            texts = pc.replace_with_mask(texts, is_whole, pa.array(values).cast(TEXT))
        return texts

    def _typed_numbers(self, array: pa.Array) -> Floats:
        own = type_of(array.type)
        if not self.missing and (own == "integer" or array.type == pa.float64()):
            return np.asarray(array.to_numpy(zero_copy_only=False), np.float64)
        if own == "integer":
            return np.asarray(self._unmarked(array).to_numpy(zero_copy_only=False), np.float64)
        return read_floats(pa.table({"x": array}), self._column(own), self.widens)

    def _unmarked(self, integers: pa.Array) -> pa.Array:
        """Compare integers with their markers as integers: a double cannot tell long ids apart."""
        markers = marker_values(self._column("integer")) if self.missing else []
        if not (whole := [str(int(one)) for one in markers if math.isfinite(one) and one % 1 == 0]):
            return integers
        return pc.if_else(pc.is_in(integers.cast(TEXT), pa.array(whole, TEXT)), None, integers)

    def _typed_levels(self, array: pa.Array) -> LevelTexts:
        codes: Ints = np.arange(len(array))
        if len(array) >= FEW_VALUES:
            encoded = array.dictionary_encode(null_encoding="encode")
            array, codes = encoded.dictionary, encoded.indices.to_numpy()
        own = type_of(array.type)
        if own in ("integer", "boolean") and len(array) < FEW_VALUES and not self.missing:
            # A call of Arrow's costs as much as a server's other work on the value.
            texts = [None if one is None else str(one).lower() for one in array.tolist()]
            return LevelTexts(pa.array(texts, TEXT), codes)
        if own == "integer":
            return LevelTexts(self._unmarked(array).cast(TEXT), codes)
        numbers = replace(self, widens=False)._typed_numbers(array)
        if self.widens and array.type == pa.float32():
            widened = self._typed_numbers(array)
            numbers = np.where(widened == np.floor(widened), widened, numbers)
        texts = _written(numbers, own)
        if pa.types.is_decimal(array.type):
            # A whole decimal may be an id that no double holds.
            exact = pc.extract_regex(array.cast(TEXT), r"^(?P<whole>-?\d+)(?:\.0*)?$")
            whole = pc.struct_field(exact, "whole")
            texts = pc.if_else(np.isnan(numbers), None, pc.coalesce(whole, texts))
        return LevelTexts(texts, codes)


def is_text(of: pa.DataType) -> bool:
    of = of.value_type if pa.types.is_dictionary(of) else of
    return of in (pa.string(), TEXT, pa.binary(), pa.large_binary(), pa.null())


def type_of(of: pa.DataType) -> ColumnType:
    if pa.types.is_integer(of):
        return "integer"
    if pa.types.is_floating(of) or pa.types.is_decimal(of):
        return "float"
    if pa.types.is_boolean(of):
        return "boolean"
    return "time" if pa.types.is_temporal(of) else "text"


def number_levels(values: Floats) -> pa.Array:
    """Write a whole number as an integer, and any other as Java does: 0.25, 1.0E-5, Infinity."""
    size = np.abs(values)
    is_whole = (values == np.floor(values)) & (size < 9e18)
    wholes = pa.array(np.where(is_whole, values, 0).astype(np.int64), mask=~is_whole).cast(TEXT)
    if is_whole.all():
        return wholes
    texts = pc.coalesce(wholes, pa.array(values, from_pandas=True).cast(TEXT))
    if (is_odd := ~is_whole & ((size < 1e-3) | (size >= 1e7))).any():
        odd = pa.array(map(_scientific, values[is_odd].tolist()), TEXT)
        texts = pc.replace_with_mask(texts, is_odd, odd)
    return texts


def joined_keys(parts: Sequence[LevelTexts]) -> LevelTexts:
    """Make one key of several. It is missing if any part is."""
    if len(parts) == 1:
        return parts[0]
    # No two lists of texts give the same key, since a part's own separators are escaped.
    escaped = [
        pc.replace_substring_regex(part.texts, r"[\\,]", r"\\\0").take(part.codes) for part in parts
    ]
    return LevelTexts.of(pc.binary_join_element_wise(*escaped, pa.scalar(", ", TEXT)))


def _scientific(value: float) -> str:
    if math.isinf(value):
        return "Infinity" if value > 0 else "-Infinity"
    # Java writes at least two true digits, so the least double is 4.9E-324.
    digits, _, exponent = np.format_float_scientific(value, min_digits=1).partition("e")
    return f"{digits}E{int(exponent)}"


def _written(values: Floats, own: ColumnType) -> pa.Array:
    if own not in ("time", "boolean"):
        return number_levels(values)
    is_missing = np.isnan(values)
    keys = np.round(np.where(is_missing, 0, values) * (1e6 if own == "time" else 1))
    return key_bytes(pa.array(keys.astype(np.int64), mask=is_missing), Column("", "", own)).view(
        TEXT
    )


def _plain(array: pa.Array) -> pa.Array:
    """Undo a dictionary, and give a type that Spark lacks the type that Spark would read."""
    if pa.types.is_dictionary(array.type):
        array = array.dictionary_decode()
    if pa.types.is_timestamp(array.type) and array.type.unit == "ns":
        micros = pc.floor_temporal(array.cast(pa.timestamp("ns")), unit="microsecond")
        return micros.cast(pa.timestamp("us"))
    if pa.types.is_decimal(array.type) and not array.type.scale:
        return array.cast(pa.int64()) if array.type.precision <= _INT64_DIGITS else array
    if array.type == pa.float16():
        return pa.array(array.to_numpy(False).astype(str).astype(np.float64), from_pandas=True)
    return array


def _decoded(keys: pa.Array, is_hexadecimal: bool) -> pa.Array:
    """Bytes are the text that they spell in UTF-8, or else hexadecimal."""

    def text(key: bytes) -> str:
        try:
            return key.hex().upper() if is_hexadecimal else key.decode()
        except UnicodeDecodeError:
            return key.hex().upper()

    if not is_hexadecimal:
        try:
            return keys.cast(TEXT)
        except pa.ArrowInvalid:
            pass
    return pa.array([None if key is None else text(key) for key in keys.tolist()], TEXT)
