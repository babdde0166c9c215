"""An opened input, and how its columns are found by name."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field

from pyspark.sql import Column as Expression
from pyspark.sql import DataFrame

from logsieve.columns.spec import Column
from logsieve.errors import InputError, listing, suggestion


@dataclass(frozen=True)
class Log:
    # Its columns are named by their slots.
    frame: DataFrame
    columns: list[Column]
    description: str = "DataFrame"
    # Columns that cannot be read, each with the reason.
    unusable: dict[str, str] = field(default_factory=dict)
    # Set only if these files, as they are, hold exactly the frame's rows.
    parquet_files: list[str] = field(default_factory=list)
    why_not_files: str = "the input is not Parquet files opened by path"
    # Added to messages: what narrowed the rows, and what may explain an unknown column.
    filtered: str = ""
    naming_hint: str = ""
    # Columns that need a word from the user before they can be read, each with the question.
    ambiguous: dict[str, str] = field(default_factory=dict)
    # Columns in whose first lines a word such as NA stood among other words, each with the word.
    marked: dict[str, str] = field(default_factory=dict)
    # What the user should know of how columns were read: each name, and the rest of a sentence.
    notes: list[tuple[str, str]] = field(default_factory=list)
    # Text columns whose first values are mostly words.
    worded: frozenset[str] = frozenset()
    # The columns as SQL should see them, under their real names.
    view: Callable[[], list[Expression]] = list
    # The label of a format that has one.
    label: str | None = None
    # The slot whose equal values must arrive together.
    together: str | None = None

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.columns] + list(self.unusable)

    def matching(self, name: str) -> list[str]:
        """The names spelled so, or else those that differ from it only in letter case."""
        exact = [known for known in self.names if known == name]
        return exact or [known for known in self.names if known.casefold() == name.casefold()]

    def find(self, name: str, flag: str) -> Column:
        matches = self.matching(name)
        if not matches:
            raise self.not_found(name, flag)
        if len(matches) > 1:
            raise InputError(f"{flag}: {len(matches)} columns are named {name!r}. Rename one.")
        if matches[0] in self.unusable:
            raise InputError(f"{flag}: column {name!r} {self.unusable[matches[0]]}.")
        return next(column for column in self.columns if column.name == matches[0])

    def single(self, name: str, flag: str) -> Column:
        """A column with one value in each row."""
        column = self.find(name, flag)
        if column.shape != "single":
            raise InputError(f"{flag}: column {name!r} holds many values in a row. Use --derive.")
        return column

    def not_found(self, name: str, flag: str) -> InputError:
        nearest = suggestion(name, self.names) or f" The columns are {listing(self.names)}."
        return InputError(f"Column {name!r} not found ({flag}).{nearest}{self.naming_hint}")
