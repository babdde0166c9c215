"""Decides, once the scan has seen every value, whether a text column held numbers."""

from dataclasses import dataclass

from logsieve.columns.spec import Column
from logsieve.columns.spelling import Spelling
from logsieve.errors import counted, listing
from logsieve.state.spellings import Spellings

# Up to this share of the values, or one value, words among numbers are taken for strays.
STRAY_SHARE = 0.05


@dataclass(frozen=True)
class Reading:
    type: str
    # What the user should know of it.
    note: str | None = None


def read_as(
    column: Column, spellings: Spellings, distinct_numbers: int, has_levels: bool
) -> Reading:
    rows = spellings.rows
    words, codes = rows[Spelling.WORD], rows[Spelling.CODE]
    numbers = rows[Spelling.INTEGER] + rows[Spelling.VALUE] + codes
    only_codes = codes and not rows[Spelling.VALUE]
    if has_levels and (only_codes or not numbers):
        return Reading("text")
    found = "float" if column.type == "integer" and rows[Spelling.VALUE] else column.type
    if not words:
        return Reading(found)

    noun = {"time": "date", "boolean": "boolean"}.get(column.type, "number")
    strays = f"{counted(words, 'value')} that no {noun} matches ({listing(spellings.words, 3)})"
    # Hashes of which one happens to be all digits are no numbers, however common that one is.
    varied = distinct_numbers > len(spellings.words)
    if not has_levels or (varied and words <= max(1, STRAY_SHARE * (numbers + words))):
        way_out = "--missing confirms that; --categorical keeps them"
        return Reading(found, f"has {strays}, read as missing. {way_out}.")
    if varied and (numbers > words or len(spellings.words) == 1):
        way_out = f"If they mean missing, name them with --missing to read it as a {noun}"
        return Reading("text", f"is read as a category, since it has {strays}. {way_out}.")
    return Reading("text")
