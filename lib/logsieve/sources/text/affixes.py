"""Numbers as a spreadsheet shows them: $1,200, 12,50 €, 5%, 70 kg."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from pyspark.sql import Column as Expression
from pyspark.sql import functions as F

from logsieve.columns.spelling import CURRENCY, DIGITS, GAP, SIGN, UNIT

# Fewer values, such as "36 months" and "60 months", lose nothing as a category.
_LEAST_VALUES = 20
_LEAST_SHARE = 0.9
_WITH_AFFIX = re.compile(rf"{SIGN}(?:({CURRENCY}){GAP}{SIGN}{DIGITS}|{DIGITS}{GAP}({UNIT}))")


@dataclass(frozen=True)
class Affix:
    """A currency sign, % or a word such as kg, which stands before or after a number."""

    name: str
    leads: bool

    @property
    def _pattern(self) -> str:
        name = re.escape(self.name)
        before, after = (name + GAP, "") if self.leads else ("", GAP + name)
        return rf"^({SIGN}){before}({SIGN}{DIGITS}){after}$"

    @property
    def _exponent(self) -> str:
        return "e-2" if self.name == "%" else ""

    @property
    def note(self) -> str:
        reading = "shares: 5% is 0.05" if self._exponent else f"numbers, without {self.name!r}"
        return f"is read as {reading}."

    def removed_from(self, values: Iterable[str]) -> list[str]:
        pattern = re.compile(self._pattern)
        return [pattern.sub(rf"\1\2{self._exponent}", value) for value in values]

    def removed(self, slot: str) -> Expression:
        return F.regexp_replace(slot, self._pattern, f"$1$2{self._exponent}")


def shared_affix(values: set[str]) -> Affix | None:
    """The affix that nearly all of a column's distinct values carry."""
    affixes: list[Affix] = []
    spare = len(values) * (1 - _LEAST_SHARE)
    for value in values:
        if found := _WITH_AFFIX.fullmatch(value):
            affixes.append(Affix(found[1] or found[2], bool(found[1])))
        # Beside 5 kg, a bare 300 may be grams.
        elif (spare := spare - 1) < 0 or (re.fullmatch(SIGN + DIGITS, value) and value != "0"):
            return None
    if len(set(affixes)) != 1:
        return None
    is_sign = affixes[0].name == "%" or re.fullmatch(CURRENCY, affixes[0].name)
    return affixes[0] if is_sign or len(affixes) >= _LEAST_VALUES else None
