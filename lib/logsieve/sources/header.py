"""A log's columns by name: those of the input, and those that options have added."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from pyspark.sql import Column as Expression

from logsieve.columns.spec import Column
from logsieve.errors import InputError, listing, suggestion
from logsieve.features.recipe import Part
from logsieve.sources.lineage import Lineage, mentions


@dataclass(frozen=True, kw_only=True)
class Header:
    columns: list[Column]
    # Columns that cannot be read, each with the reason.
    unusable: dict[str, str] = field(default_factory=dict)
    # Added to the message about an unknown column: what may explain it.
    naming_hint: str = ""
    # The name of each of the input's columns, and what makes its value as SQL should see it.
    shown: Sequence[tuple[str, Callable[[], Expression]]] = ()
    # By column, the markers that --missing gave. `view` knows only those of the format.
    markers: dict[str, tuple[str, ...]] = field(default_factory=dict)
    # The label column of a format that has one, such as LibSVM.
    label: str | None = None
    # What --derive, --join and --history have added, in order.
    recipe: tuple[Part, ...] = ()
    # The slot that SQL sees under the name of each of their columns.
    added: dict[str, str] = field(default_factory=dict)
    # What each column of --derive reads.
    derived: dict[str, Lineage] = field(default_factory=dict)
    # The names of the columns that each --join gave, by the option's text.
    joined: dict[str, list[str]] = field(default_factory=dict)
    # The columns that are known only after their row's time, such as --label-time.
    late: frozenset[str] = frozenset()
    # The columns that tell when the event happened. The first is the one in use.
    time_names: tuple[str, ...] = ()
    # The time as a scan reads it, if a history takes its plain numbers for seconds.
    as_time: Column | None = None

    @property
    def times(self) -> list[Column]:
        named = [self.single(name, "--time") for name in self.time_names]
        return [self.as_time, *named] if named and self.as_time else named

    @property
    def time(self) -> Column | None:
        return next(iter(self.times), None)

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.columns] + list(self.unusable)

    def view(self, sql: str | None = None) -> list[Expression]:
        """Return the input's columns under their names: all, or those that `sql` may read."""
        return [make().alias(n) for n, make in self.shown if sql is None or mentions(sql, n)]

    def matching(self, name: str) -> list[str]:
        """Return the exact matches of a name, or else those that differ only in letter case."""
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
        """Find a column that must have one value in each row."""
        column = self.find(name, flag)
        if column.shape != "single":
            raise InputError(f"{flag}: column {name!r} holds many values in a row. Use --derive.")
        return column

    def check_free(self, name: str, flag: str) -> None:
        """Refuse a name for a new column if it is taken, in any letter case."""
        if name.casefold() in (known.casefold() for known in (*self.names, *self.added)):
            raise InputError(f"{flag}: there is a column {name!r} already. Choose a new name.")

    def not_found(self, name: str, flag: str) -> InputError:
        nearest = suggestion(name, self.names) or f" The columns are {listing(self.names)}."
        return InputError(f"Column {name!r} not found ({flag}).{nearest}{self.naming_hint}")
