"""Accounts for every row: read, left out and why, or wrong."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

from logsieve.errors import InputError, counted
from logsieve.state.codec import Storable
from logsieve.state.contract import State

MOST_UNSEEN = 20


@dataclass(frozen=True)
class Tally(Storable, State, tag="Tally"):
    rows_read: int = 0
    # Rows that the run goes on without, by reason.
    excluded: dict[str, int] = field(default_factory=dict)
    # Rows that stop the run, by what is wrong with them, and one example of each.
    wrong: dict[str, int] = field(default_factory=dict)
    examples: dict[str, str] = field(default_factory=dict)
    # Other counts of rows, which may overlap.
    noted: dict[str, int] = field(default_factory=dict)
    # JSON fields that the first lines did not show.
    unseen: list[str] = field(default_factory=list)

    @property
    def nbytes(self) -> int:
        return 0

    @staticmethod
    def merge(parts: Sequence[Tally]) -> Tally:
        wrong = sum((Counter(part.wrong) for part in parts), Counter[str]())
        return Tally(
            sum(part.rows_read for part in parts),
            dict(sum((Counter(part.excluded) for part in parts), Counter[str]())),
            dict(wrong),
            {k: min(part.examples[k] for part in parts if k in part.examples) for k in wrong},
            dict(sum((Counter(part.noted) for part in parts), Counter[str]())),
            sorted({name for part in parts for name in part.unseen})[:MOST_UNSEEN],
        )

    @property
    def rows_used(self) -> int:
        return self.rows_read - sum(self.excluded.values())

    def refuse_if_unusable(self) -> None:
        if self.wrong:
            fault = min(self.wrong)
            raise InputError(
                f"{fault} in {counted(self.wrong[fault], 'row')} of {self.rows_read:,}, "
                f"such as {self.examples[fault]}"
            )
        if not self.rows_read:
            raise InputError("The input is empty: it has no rows.")
        if not self.rows_used:
            raise InputError(f"No row can be used: {self.exclusions()}.")

    def exclusions(self) -> str:
        return ", ".join(
            f"{counted(rows, 'row')} with {reason.replace('_', ' ')}"
            for reason, rows in sorted(self.excluded.items())
        )
