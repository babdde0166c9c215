"""Parses texts as numbers, booleans or times, and says how each was spelled."""

import re
from dataclasses import dataclass, replace
from datetime import date
from enum import IntEnum
from functools import lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from logsieve.columns.spec import Column
from logsieve.kernels.arrays import Floats, Ints, Mask, Values

# What means missing in a text file.
MISSING_MARKERS = ("", "NA", "N/A", "n/a", "#N/A", "\\N", "\\\\N", "NULL", "null", "NaN", "nan")
# The thousands separators that go with each decimal mark.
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
# A whole number with a leading zero, or with more digits than a double tells apart.
IDENTITY = r"^(0[0-9eE]+|-?[0-9]{16,})$"
MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
_NAME = rf"(?P<month>{'|'.join(MONTHS)})[a-z]*\.?"
_YEAR = r"(?P<year>\d{4}|\d\d)"
CLOCK = (
    r"(?:(?:t|,? +)(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d(?:[.,]\d+)?))?"
    r" ?(?P<half>am|pm)? ?(?P<utc>z|utc|gmt)?"
    r"(?:(?P<sign>[+-])(?P<zone_hour>\d\d):?(?P<zone_minute>\d\d)?)?)?$"
)
# Found in a time that ends in an offset from UTC.
ENDS_IN_OFFSET = r":\d\d.*[+-]\d\d:?(\d\d)?\s*$"
_DATES = [
    r"^(?P<year>\d{4})[-/.年](?P<month>\d\d?)[-/.月](?P<day>\d\d?)日?",
    rf"^(?P<day>\d\d?)\.?[- ]{_NAME}[- ]{_YEAR}",
    rf"^{_NAME} (?P<day>\d\d?),? (?P<year>\d{{4}})",
    # Dots put the day first everywhere. The full year tells a date from a version number.
    r"^(?P<day>\d\d?)\.(?P<month>\d\d?)\.(?P<year>\d{4})",
]
_BY_DAY_FIRST = {
    True: [rf"^(?P<day>\d\d?)[-/](?P<month>\d\d?)[-/]{_YEAR}"],
    False: [rf"^(?P<month>\d\d?)[-/](?P<day>\d\d?)[-/]{_YEAR}"],
    None: [],
}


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
    spelling = np.where(texts.is_valid().to_numpy(False), Spelling.WORD, Spelling.MISSING)
    if column.type == "time":
        values = parse_times(texts, column.day_first)
    elif column.type == "boolean":
        truths = pa.array(["false", "true"], pa.large_string())
        found = pc.index_in(pc.utf8_lower(texts), truths)
        values = found.cast(pa.float64()).to_numpy(zero_copy_only=False)
    else:
        return _parse_numbers(texts, spelling, column.decimal)
    return Parsed(np.where(np.isnan(values), spelling, Spelling.VALUE), values)


def marker_values(column: Column) -> list[float]:
    """Return the values that a column's missing markers name. Whole numbers are exact ints."""
    return list(_marker_values(replace(column, name="", slot="")))


@lru_cache(256)
def _marker_values(column: Column) -> tuple[float, ...]:
    """A marker may use either decimal mark. Where both would read it, the column's own decides."""
    values = []
    for marker in column.missing:
        for decimal in (column.decimal, "," if column.decimal == "." else "."):
            parsed = parse(pa.array([marker.strip()]), replace(column, decimal=decimal))
            if parsed.is_number[0]:
                is_whole = re.fullmatch("-?[0-9]+", marker)
                values.append(int(marker) if is_whole else parsed.values[0].item())
                break
    return tuple(values)


def marked_amounts(column: Column) -> list[float]:
    """Return the values that are missing in a text file however they are spelled."""
    amounts = tuple(marker for marker in column.missing if not re.match(IDENTITY, marker))
    return marker_values(replace(column, missing=amounts))


def is_marker(texts: pa.Array, column: Column) -> Mask:
    """Mark the texts that mean missing: a marker, or another spelling of its value.

    So -200 also marks -200.0 and -2e2. Codes such as 007, and integers too long for a double, are
    identities rather than amounts, and match only as they are written.
    """
    marked = pc.is_in(texts, pa.array(column.missing, pa.string()).cast(texts.type)).to_numpy(False)
    if not column.from_text:
        return marked
    if values := marked_amounts(column):
        same = np.isin(parse(texts, column).floats(), np.array(values, np.float64))
        if column.type != "float" and same.any():
            same[same] = ~pc.match_substring_regex(texts.filter(same), IDENTITY).to_numpy(False)
        marked = marked | same
    return marked


def number_text(value: float) -> str:
    """The shortest text that reads back as the value, without a trailing .0."""
    return str(value).removesuffix(".0")


def whole_key_pattern(decimal: str) -> str:
    """Match a whole number that has a fraction of zeros. Group 1 is the key that it stands for.

    pandas writes the id 7 as 7.0 in any file where the column has a null. Other keys stay as they
    are written, since the versions 1.1 and 1.10 are two. Arrow and Spark both run this pattern.
    """
    return rf"^(0|-?[1-9][0-9]*)[{decimal}]0+$"


def number_patterns(decimal: str) -> list[tuple[Spelling, str]]:
    """Return the patterns that may follow a `SIGN`, in any case. The first to match decides."""
    mark = re.escape(decimal)
    grouped = rf"[1-9]\d{{0,2}}([{THOUSANDS[decimal]}]\d{{3}})+"
    return [
        (Spelling.VALUE, rf"((\d+|{grouped}){mark}\d*|{mark}\d+)(e[+-]?\d+)?|\d+e[+-]\d+"),
        (Spelling.INTEGER, rf"0|[1-9]\d{{0,18}}|{grouped}"),
        (Spelling.CODE, r"\d+(e\d+)?"),
        (Spelling.VALUE, "inf|infinity"),
    ]


def is_dressed_number(text: str) -> bool:
    """Return whether a word is a number with a unit or a sign, such as 5 kg, $5, (5), 5- or >5."""
    dressed = rf"{SIGN}({CURRENCY}{GAP}{SIGN}{DIGITS}|{DIGITS}{GAP}({UNIT}|-))|\({DIGITS}\)"
    return bool(re.fullmatch(rf"{dressed}|[<>~≈]=? ?{DIGITS}", text))


def _parse_numbers(texts: pa.Array, spelling: Ints, decimal: str) -> Parsed:
    open_rows = np.flatnonzero(spelling == Spelling.WORD)
    for found, pattern in number_patterns(decimal):
        matches = pc.match_substring_regex(texts.take(open_rows), rf"(?i)^{SIGN}({pattern})$")
        matched = matches.to_numpy(False)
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


def time_patterns(day_first: bool | None) -> list[str]:
    """Return the patterns of times, for lower-case text. Every capturing group has a name."""
    return [one + CLOCK for one in _DATES + _BY_DAY_FIRST[day_first]]


def day_patterns(day: date | None, day_first: bool | None) -> list[str]:
    """Return the patterns of dates narrowed to one day, or to any real one, with no groups."""
    year, month, of_month, name = r"(?:19|20)\d\d", "0?[1-9]|1[0-2]", r"[0-3]?\d", "|".join(MONTHS)
    if day:
        year, month, of_month = str(day.year), f"0?{day.month}", f"0?{day.day}"
        name = MONTHS[day.month - 1]

    def narrowed(group: re.Match[str]) -> str:
        if group[1] == "year":
            return f"(?:{year}|{year[-2:] if day else group[2][-4:]})" if "|" in group[2] else year
        return f"(?:{of_month if group[1] == 'day' else name if 'jan' in group[2] else month})"

    dates = (one.removeprefix("^") for one in _DATES + _BY_DAY_FIRST[day_first])
    return [re.sub(r"\(\?P<(\w+)>([^)]*)\)", narrowed, one) for one in dates]


def parse_times(texts: pa.Array, day_first: bool | None) -> Floats:
    """Return seconds since 1970 (in UTC, unless a zone is written), or NaN for other texts."""
    seconds = np.full(len(texts), np.nan)
    texts = pc.utf8_lower(texts)
    open_rows = np.arange(len(texts))
    for pattern in time_patterns(day_first):
        parts = pc.extract_regex(texts.take(open_rows), pattern)
        matched = parts.is_valid().to_numpy(zero_copy_only=False)
        if matched.any():
            seconds[open_rows[matched]] = _seconds(parts.drop_null())
            open_rows = open_rows[~matched]
    return seconds


def _seconds(parts: pa.StructArray) -> Floats:
    def number(name: str) -> Floats:
        digits = pc.utf8_lpad(pc.replace_substring(parts.field(name), ",", "."), 1, "0")
        return digits.cast(pa.float64()).to_numpy()

    def matches(name: str, text: str) -> Floats:
        return pc.equal(parts.field(name), text).cast(pa.float64()).to_numpy()

    named = pc.index_in(parts.field("month"), pa.array(MONTHS, parts.field("month").type))
    month = number("month") if named.null_count else named.to_numpy() + 1.0
    year, day, hour, minute, second = map(number, ["year", "day", "hour", "minute", "second"])
    short_year = pc.utf8_length(parts.field("year")).to_numpy() == 2
    year = year + short_year * np.where(year < 69, 2000, 1900)
    hour = np.where(matches("half", ""), hour, hour % 12 + 12 * matches("half", "pm"))
    zone = (1 - 2 * matches("sign", "-")) * (number("zone_hour") * 60 + number("zone_minute"))

    months = ((year - 1970) * 12 + month - 1).astype(np.int64)
    first, following = (
        (months + ahead).astype("datetime64[M]").astype("datetime64[D]").astype(np.int64)
        for ahead in (0, 1)
    )
    real = (month >= 1) & (month <= 12) & (day >= 1) & (day <= following - first)
    real &= (hour <= 24) & (minute < 60) & (second < 61)
    minutes = ((first + day - 1) * 24 + hour) * 60 + minute - zone
    return np.where(real, minutes * 60 + second, np.nan)
