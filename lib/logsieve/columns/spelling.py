"""Reads texts as numbers, and says for each how sure that reading is."""

import re
from dataclasses import dataclass
from enum import IntEnum

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from logsieve.columns.spec import Column
from logsieve.columns.times import parse_times
from logsieve.kernels.arrays import Ints, Mask, Values

# What may set off thousands, by the decimal mark.
THOUSANDS = {".": ",'’\u00a0\u202f", ",": ".'’ \u00a0\u202f"}
# Parts of patterns.
SIGN = "[-+−]?"
GAP = "[ \u00a0\u202f]?"
DIGITS = "[0-9]+(?:[.,'’ \u00a0\u202f][0-9]+)*"
CURRENCY = "(?:[A-Z]{0,2}[$]|[€£¥￥₹₩₽₺])"
# Letters right after digits are usually part of an id, so only the common units may stand there.
UNIT = (
    f"(?:%|{CURRENCY}|°[CF]?|[kmc]?m|[km]?g|m?s|min|h|px|[kKMG]B|[元秒岁]"
    "|(?<=[ \u00a0\u202f])[A-Za-zµ][a-zA-Z/²³.]{0,11})"
)


class Spelling(IntEnum):
    MISSING = 0
    # Fits in 64 bits and loses nothing as an integer.
    INTEGER = 1
    # Can only be a measured value: 1.5, 1e-05, inf; or the column's dates or booleans.
    VALUE = 2
    # Parses as a number, but would lose its identity: 00123, 623049e6, a 20-digit id.
    CODE = 3
    WORD = 4


@dataclass(frozen=True)
class Parsed:
    spelling: Ints
    # int64 if every number is an integer, else float64. Meaningless where `is_number` is not set.
    values: Values

    @property
    def is_number(self) -> Mask:
        return (self.spelling != Spelling.MISSING) & (self.spelling != Spelling.WORD)

    def floats(self) -> Values:
        return np.where(self.is_number, self.values, np.nan)


def parse(texts: pa.Array, column: Column) -> Parsed:
    """Read `texts` as the column's type: times, booleans, or else numbers."""
    texts = texts.cast(pa.large_string())
    spelling = np.where(_mask(texts.is_valid()), Spelling.WORD, Spelling.MISSING)
    if column.type == "time":
        values = parse_times(texts, column.day_first)
    elif column.type == "boolean":
        truths = pa.array(["false", "true"], pa.large_string())
        found = pc.index_in(pc.utf8_lower(texts), truths)
        values = found.cast(pa.float64()).to_numpy(zero_copy_only=False)
    else:
        return _parse_numbers(texts, spelling, column.decimal)
    return Parsed(np.where(np.isnan(values), spelling, Spelling.VALUE), values)


def number_text(value: float) -> str:
    """The shortest text that reads back as the value, without a trailing .0."""
    return str(value).removesuffix(".0")


def number_patterns(decimal: str) -> list[tuple[Spelling, str]]:
    """Each to follow a `SIGN`, in any letter case. The first that matches decides."""
    mark = re.escape(decimal)
    grouped = rf"[1-9]\d{{0,2}}([{THOUSANDS[decimal]}]\d{{3}})+"
    return [
        (Spelling.VALUE, rf"((\d+|{grouped}){mark}\d*|{mark}\d+)(e[+-]?\d+)?|\d+e[+-]\d+"),
        (Spelling.INTEGER, rf"0|[1-9]\d{{0,18}}|{grouped}"),
        (Spelling.CODE, r"\d+(e\d+)?"),
        (Spelling.VALUE, "inf|infinity"),
    ]


def is_dressed_number(text: str) -> bool:
    """Such as 5 kg, $5, (5), 5- or >5: a number to people, and a word to `parse`."""
    dressed = rf"{SIGN}({CURRENCY}{GAP}{SIGN}{DIGITS}|{DIGITS}{GAP}({UNIT}|-))|\({DIGITS}\)"
    return bool(re.fullmatch(rf"{dressed}|[<>~≈]=? ?{DIGITS}", text))


def _parse_numbers(texts: pa.Array, spelling: Ints, decimal: str) -> Parsed:
    open_rows = np.flatnonzero(spelling == Spelling.WORD)
    for found, pattern in number_patterns(decimal):
        matches = pc.match_substring_regex(texts.take(open_rows), rf"(?i)^{SIGN}({pattern})$")
        matched = _mask(matches)
        spelling[open_rows[matched]] = found
        open_rows = open_rows[~matched]
        if not len(open_rows):
            break

    rows = np.flatnonzero(Parsed(spelling, spelling).is_number)
    plain = pc.utf8_ltrim(texts.take(rows), "+")
    if pc.any(pc.match_substring_regex(plain, f"[−{THOUSANDS[decimal]}]")).as_py():
        plain = pc.replace_substring_regex(plain, f"[{THOUSANDS[decimal]}]", "")
        plain = pc.replace_substring(plain, "−", "-")
    if decimal != ".":
        plain = pc.replace_substring(plain, decimal, ".")
    numbers = plain.cast(pa.float64()).to_numpy()
    too_long = (spelling[rows] == Spelling.INTEGER) & (np.abs(numbers) >= 2.0**63)
    spelling[rows[too_long]] = Spelling.CODE
    if (spelling[rows] == Spelling.INTEGER).all():
        numbers = plain.cast(pa.int64()).to_numpy()
    values = np.zeros(len(texts), numbers.dtype)
    values[rows] = numbers
    return Parsed(spelling, values)


def _mask(flags: pa.Array) -> Mask:
    return flags.to_numpy(zero_copy_only=False)
