"""Lets SQL see a text file's dates as ISO 8601, the one spelling that it can cast and order."""

from __future__ import annotations

import re
from collections.abc import Sequence

from pyspark.sql import Column as Expression
from pyspark.sql import functions as F

from logsieve.columns.times import MONTHS, time_patterns

_ISO = re.compile(r"\d{4}-\d\d-\d\d($|[T ]\d\d:[\d:.]+(Z|[+-][\d:]+)?$)")


def other_forms(texts: Sequence[str], day_first: bool | None) -> tuple[str, ...]:
    """The patterns of those dates that are not ISO 8601 as they stand."""
    others = [text.lower() for text in texts if not _ISO.match(text)]
    return tuple(p for p in time_patterns(day_first) if any(re.match(p, one) for one in others))


def iso_text(text: Expression, forms: Sequence[str]) -> Expression:
    """A text in none of the `forms` stays as it is."""
    lowered, written = F.lower(text), text
    for pattern in forms:
        # Java allows no underscore in a group's name.
        unnamed = re.sub(r"\?P<\w+>", "", pattern)
        groups = re.compile(pattern).groupindex
        parts = {name: F.regexp_extract(lowered, unnamed, at) for name, at in groups.items()}
        rewritten = F.concat(_date(parts), _clock(parts))
        written = F.when(lowered.rlike(unnamed), rewritten).otherwise(written)
    return written


def _number(digits: Expression) -> Expression:
    return F.concat(F.lit("0"), digits).cast("int")


def _date(parts: dict[str, Expression]) -> Expression:
    year, month = _number(parts["year"]), parts["month"]
    century = F.when(F.length(parts["year"]) > 2, 0).when(year < 69, 2000).otherwise(1900)
    named = F.find_in_set(month, F.lit(",".join(MONTHS)))
    month = F.when(named > 0, named).otherwise(_number(F.regexp_replace(month, r"\D", "")))
    return F.format_string("%04d-%02d-%02d", year + century, month, _number(parts["day"]))


def _clock(parts: dict[str, Expression]) -> Expression:
    hour, half = _number(parts["hour"]), parts["half"]
    hour = F.when(half == "", hour).otherwise(hour % 12 + (half == "pm").cast("int") * 12)
    second = F.when(parts["second"] == "", "00").otherwise(F.translate(parts["second"], ",", "."))
    offset = (parts["sign"], parts["zone_hour"], _number(parts["zone_minute"]))
    zone = F.when(parts["sign"] != "", F.format_string("%s%s:%02d", *offset))
    zone = zone.when(parts["utc"] != "", "Z").otherwise("")
    clock = F.format_string(" %02d:%s:%s%s", hour, parts["minute"], second, zone)
    return F.when(parts["hour"] == "", "").otherwise(clock)
