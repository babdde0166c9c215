"""What the first lines of a text input say about how its columns are spelled.

Only dates, booleans and the decimal mark are settled here. Whether a column holds integers,
floats or words is left to the whole scan.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import filterfalse

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from logsieve.columns.spec import Column
from logsieve.columns.spelling import MISSING_MARKERS, Spelling, parse, time_patterns
from logsieve.options.log import Reading

# These mean missing in a column of numbers. Among words, each may be a level.
_PLACEHOLDER = re.compile(
    r"(?i)[-–—?.]+|none|nil|null|n[/.]?a\.?|<na>|\(null\)|unknown|missing|undefined|#[a-z/0]+[!?]"
)
_NUMBER = re.compile(r"[-+−]?[\d.,]*\d([eE][-+]?\d+)?")
# With fewer distinct numbers, a column loses little as a category.
_LEAST_NUMBERS = 10
# With this many distinct fractions and no word, a column is not worth counting as levels too.
_SURELY_FLOAT = 100
_PLAIN_INTEGER = re.compile("0|-?[1-9][0-9]{0,17}")
_ISO = re.compile(r"\d{4}-\d\d-\d\d($|[T ]\d\d:[\d:.]+(Z|[+-][\d:]+)?$)")


@dataclass(frozen=True)
class Guess:
    column: Column
    # Whether most of its first values are numbers.
    numeric: bool = False
    # What the user must settle before the column can be read, such as the order of a date.
    question: str | None = None
    # A marker that might be a value: NA among words, or a word such as "unknown" among numbers.
    marker: str | None = None
    # Whether most of its first values are words.
    worded: bool = False
    fractional: bool = False
    # The patterns of its first dates that are not ISO 8601.
    date_forms: tuple[str, ...] = ()


def guess_columns(
    columns: Sequence[Column], samples: Mapping[str, Sequence[str]], reading: Reading, sep: str = ""
) -> list[Guess]:
    """`samples` holds each slot's first values."""
    markers = tuple(m for m in MISSING_MARKERS if m not in reading.not_missing)
    guesses, values, placeholders = [], {}, {}
    for column in columns:
        seen = set(samples[column.slot])
        present = seen - {*markers, *reading.missing}
        own = placeholders[column.slot] = _placeholders(column.name, present, reading)
        present -= {*own}
        column = replace(column, type="integer", from_text=True, missing=(*markers, *own))
        # Plain integers skip Arrow, whose every call compiles a pattern. Very wide files need that.
        if present and all(map(_PLAIN_INTEGER.fullmatch, present)):
            guesses.append(Guess(column, numeric=True))
            continue
        values[column.slot] = pa.array(sorted(present), pa.string())
        marker = "NA" if "NA" in seen and "NA" in markers else None
        guesses.append(replace(_guess_kind(column, values[column.slot], reading), marker=marker))

    read = {guess.column.slot: guess.column for guess in guesses}
    marks = {slot: _decimal_mark(read[slot], texts) for slot, texts in values.items()}
    shown = set(marks.values()) & {".", ","}
    if "." in shown and sep != ";":
        # Beside 1.5, the value 12,5 is a list of two.
        marks = {slot: None if mark == "," else mark for slot, mark in marks.items()}
        shown = {"."}
    usual = reading.decimal or ("," if shown == {","} else "." if shown else None)
    found = []
    for guess in guesses:
        slot = guess.column.slot
        if guess.numeric:
            found.append(replace(guess, column=replace(guess.column, decimal=usual or ".")))
        elif guess.column.type == "integer":
            found.append(_guess_number(guess, values[slot], marks[slot], usual, reading, sep))
        else:
            found.append(replace(guess, marker=None))
    return [replace(g, marker=next(iter(placeholders[g.column.slot]), g.marker)) for g in found]


def _placeholders(name: str, values: set[str], reading: Reading) -> list[str]:
    """Return the words that stand for no value in a column of numbers, such as ? and None."""
    words = []
    for value in filterfalse(_NUMBER.fullmatch, values):
        if not _PLACEHOLDER.fullmatch(value) or value in reading.not_missing:
            return []
        words.append(value)
    if len(values) - len(words) < _LEAST_NUMBERS:
        return []
    return sorted(word for word in words if f"{name}={word}" not in reading.missing)


def _share_read(column: Column, texts: pa.Array) -> float:
    return float(parse(texts, column).is_number.mean()) if len(texts) else 0.0


def _guess_kind(column: Column, texts: pa.Array, reading: Reading) -> Guess:
    if _share_read(replace(column, type="boolean"), texts) > 0.5:
        return Guess(replace(column, type="boolean"))
    if not pc.any(pc.match_substring_regex(texts, r"\d[-/. ,年].*[-/. ,月].*\d")).as_py():
        return Guess(column)
    orders = [reading.date_order == "dmy"] if reading.date_order else [None, True, False]
    tried = [replace(column, type="time", day_first=order) for order in orders]
    shares = [_share_read(one, texts) for one in tried]
    best = tried[int(np.argmax(shares))]
    if max(shares) < 0.5:
        return Guess(column)
    forms = other_forms(texts.to_pylist(), best.day_first)
    if len(tried) > 1 and shares[0] < shares[1] == shares[2]:
        question = (
            f"Column {column.name!r} holds dates such as {texts[0].as_py()!r}, which may have the "
            "day or the month first. Say which with --date-order dmy or --date-order mdy."
        )
        return Guess(best, question=question, date_forms=forms)
    return Guess(best, date_forms=forms)


def _decimal_mark(column: Column, texts: pa.Array) -> str | None:
    """The mark that the values show: "?" if both marks read them, but differently."""
    if column.type != "integer" or not pc.any(pc.match_substring_regex(texts, "[.,]")).as_py():
        return None
    read = {mark: parse(texts, replace(column, decimal=mark)) for mark in ".,"}
    point, comma = (int(read[mark].is_number.sum()) for mark in ".,")
    if max(point, comma) <= len(texts) / 2:
        return None
    if point == comma:
        alike = np.array_equal(read["."].floats(), read[","].floats(), equal_nan=True)
        return None if alike else "?"
    mark = "." if point > comma else ","
    return mark if (read[mark].spelling == Spelling.VALUE).any() else None


def _guess_number(
    guess: Guess, texts: pa.Array, own: str | None, usual: str | None, reading: Reading, sep: str
) -> Guess:
    mark = reading.decimal or (own if own in (".", ",") else usual)
    column, question = replace(guess.column, decimal=mark or "."), None
    if own == "?" and not mark:
        example = next(text for text in texts.to_pylist() if "," in text or "." in text)
        if "," in example or sep == ";":
            question = (
                f"Column {column.name!r} holds numbers such as {example!r}, whose mark may set off "
                "decimals or thousands. Name the decimal mark with --decimal ',' or --decimal '.'."
            )
    parsed = parse(texts, column)
    if parsed.is_number.all() and (parsed.spelling == Spelling.VALUE).sum() >= _SURELY_FLOAT:
        column = replace(column, type="float")
    numeric = bool(len(texts)) and parsed.is_number.mean() > 0.5
    numeric &= (parsed.spelling == Spelling.VALUE).any() or Spelling.CODE not in parsed.spelling
    worded = bool((parsed.spelling == Spelling.WORD).sum() > len(texts) / 2)
    marker = guess.marker if Spelling.WORD in parsed.spelling and not numeric else None
    return Guess(column, bool(numeric), question, marker, worded, Spelling.VALUE in parsed.spelling)


def other_forms(texts: Sequence[str], day_first: bool | None) -> tuple[str, ...]:
    """The patterns of those dates that are not ISO 8601 as they stand."""
    others = [text.lower() for text in texts if not _ISO.match(text)]
    return tuple(p for p in time_patterns(day_first) if any(re.match(p, one) for one in others))
