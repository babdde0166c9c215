"""What opening a log has found out, for the warnings, the verdicts and the record of a run."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field

from logsieve.sources.files import Absence


@dataclass(frozen=True)
class Shortfall:
    """Rows that a join or a history serves badly. They are counted once the rows are filtered."""

    # In such a row this slot holds an example to show. In every other row it is null.
    slot: str
    # Given the share of such rows and an example, returns a warning.
    warning: Callable[[float, str], str]
    # The largest share that needs no warning.
    tolerated: float
    # The side table in which the rows found no match.
    table: str | None = None
    # Their share of all rows, if that is known without a scan.
    share: float | None = None


@dataclass(frozen=True, kw_only=True)
class Remarks:
    # What messages call the input, and what they add about a filter that narrowed its rows.
    description: str = "DataFrame"
    filtered: str = ""
    # Warnings about the input as a whole.
    cautions: list[str] = field(default_factory=list)
    # Warnings on how columns were read: a name, and the sentence that follows "Column 'name'".
    notes: list[tuple[str, str]] = field(default_factory=list)
    # Columns that some of the files lack.
    absences: dict[str, Absence] = field(default_factory=dict)
    # Columns that cannot be read without a flag such as --decimal, each with its error message.
    ambiguous: dict[str, str] = field(default_factory=dict)
    # Text columns in which a missing marker such as NA may be a real value, each with the marker.
    marked: dict[str, str] = field(default_factory=dict)
    # Text columns whose first values are mostly words.
    worded: frozenset[str] = frozenset()
    # By column, a sentence to add to its verdict if it turns out strong.
    caveats: dict[str, str] = field(default_factory=dict)
    # If the user did not name the time, a sentence that says why that column was taken.
    time_why: str = ""
    # Those that are not counted yet, and by side table the share of rows that found a match.
    shortfalls: list[Shortfall] = field(default_factory=list)
    match_rates: dict[str, float] = field(default_factory=dict)
    # What each scan that opening the log took was for.
    scans: list[str] = field(default_factory=list)

    def warnings(self, label: str) -> list[str]:
        """Return the warnings about the input, for a run with this label."""
        if label not in self.absences:
            return self.cautions
        return [*self.cautions, f"The label {label!r} {self.absences[label]}"]
