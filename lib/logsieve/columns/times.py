"""Dates and times as people spell them, read into seconds since 1970 (UTC unless they say)."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from logsieve.kernels.arrays import Floats

MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
_NAME = rf"(?P<month>{'|'.join(MONTHS)})[a-z]*\.?"
_YEAR = r"(?P<year>\d{4}|\d\d)"
_CLOCK = (
    r"(?:(?:t|,? +)(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d(?:[.,]\d+)?))?"
    r" ?(?P<half>am|pm)? ?(?P<utc>z|utc|gmt)?"
    r"(?:(?P<sign>[+-])(?P<zone_hour>\d\d):?(?P<zone_minute>\d\d)?)?)?$"
)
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


def time_patterns(day_first: bool | None) -> list[str]:
    """For text in lower case. Every group that captures has a name."""
    return [date + _CLOCK for date in _DATES + _BY_DAY_FIRST[day_first]]


def parse_times(texts: pa.Array, day_first: bool | None) -> Floats:
    """Return seconds, or NaN for a text that is no date. 01/02/2024 needs `day_first`."""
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
