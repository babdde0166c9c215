"""Decides, once the scan has seen every value, whether a text column held numbers."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from logsieve.columns.spec import Column
from logsieve.columns.spelling import Spelling, is_dressed_number
from logsieve.errors import InputError, counted, listing
from logsieve.state.spellings import MOST_WORDS, Spellings

# Words among numbers count as missing if they are at most this share of the values, or just one.
_STRAY_SHARE = 0.05


@dataclass(frozen=True)
class InferredType:
    type: str
    # A warning about how the column was read, to follow its name.
    note: str | None = None


def read_as(
    column: Column, spellings: Spellings, distinct_numbers: int, has_levels: bool
) -> InferredType:
    rows = spellings.rows
    words, codes = rows[Spelling.WORD], rows[Spelling.CODE]
    numbers = rows[Spelling.INTEGER] + rows[Spelling.VALUE] + codes
    if has_levels and codes and not rows[Spelling.VALUE]:
        return InferredType("text", _stray_codes(codes, numbers) if not words else None)
    found = "float" if column.type == "integer" and rows[Spelling.VALUE] else column.type
    if not words:
        return InferredType(found if numbers or not has_levels else "text")

    noun = {"time": "date", "boolean": "boolean"}.get(column.type, "number")
    strays = f"{counted(words, 'value')} that no {noun} matches ({listing(spellings.words, 3)})"
    # A column of hashes is not numeric just because one common hash happens to be all digits.
    varied = distinct_numbers > len(spellings.words)
    if not has_levels or (varied and are_few(words, numbers + words)):
        way_out = "--missing confirms that; --categorical keeps them"
        return InferredType(found, f"has {strays}, read as missing. {way_out}.")
    # The words are the first in sort order, where digits come before letters.
    dressed = [word for word in spellings.words if is_dressed_number(word)]
    if noun == "number" and (dressed if numbers else len(dressed) == MOST_WORDS):
        return InferredType(
            "text",
            f"is read as a category, since its numbers carry signs or units that differ "
            f"({listing(dressed, 3)}). Write them bare and in one unit, or confirm with "
            "--categorical.",
        )
    are_hashes = all(re.fullmatch(r"(?i)(?=.*\d)[\da-z]+", word) for word in spellings.words)
    if (numbers > words and (varied or not are_hashes)) or (varied and len(spellings.words) == 1):
        way_out = f"If they mean missing, name them with --missing to read it as a {noun}"
        if listed := re.fullmatch(r"\d+([|^;])\d+(\1\d+)*", spellings.words[0]):
            way_out = f"If they are lists, add --lists '{column.name}={listed[1]}'"
        return InferredType("text", f"is read as a category, since it has {strays}. {way_out}.")
    return InferredType("text")


def check_words(
    read_as_numbers: Mapping[str, Spellings], reader: str = "a transform", way_out: str = ""
) -> list[str]:
    """Return a warning for each numeric column with a few words in it. Refuse one with many."""
    warnings, mistakes = [], []
    for name, spellings in sorted(read_as_numbers.items()):
        words = spellings.rows[Spelling.WORD]
        values = spellings.rows.sum() - spellings.rows[Spelling.MISSING]
        found = f"Column {name!r} has {counted(words, 'word')} ({listing(spellings.words, 3)})"
        if not are_few(words, values):
            mistakes.append(
                f"{found} in {counted(values, 'value')}, where {reader} needs numbers. If they "
                f"mean missing, name them with --missing.{way_out}"
            )
        elif words:
            warnings.append(f"{found} among its numbers, read as missing. --missing confirms that.")
    if mistakes:
        raise InputError("\n".join(mistakes))
    return warnings


def are_few(strays: float, values: float) -> bool:
    return strays <= max(1, _STRAY_SHARE * values)


def _stray_codes(codes: float, numbers: float) -> str | None:
    if codes == numbers or not are_few(codes, numbers):
        return None
    return (
        f"is read as a category, since it has {counted(codes, 'value')} such as 007, 1e5 or an "
        "integer past 64 bits among its integers. --categorical confirms that."
    )
