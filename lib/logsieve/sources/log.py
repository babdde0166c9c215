"""An opened input: its rows, its columns by name, and the files that hold the same rows."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from pyspark.sql import Column as Expression
from pyspark.sql import DataFrame
from pyspark.sql.types import DataType

from logsieve.columns.spec import Column
from logsieve.errors import InputError, listing, suggestion
from logsieve.features.recipe import Part
from logsieve.features.stages import Stage, sees_all_rows
from logsieve.sources.files import Absence
from logsieve.sources.lineage import Lineage
from logsieve.sources.plan.scans import frame_splits
from logsieve.sources.splits import Splits, WhyNot
from logsieve.state.periods import Periods


@dataclass(frozen=True)
class Gap:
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


class Timeline(NamedTuple):
    """The latest time of a log, and the longest wait until an event was known, in microseconds."""

    last: int
    wait: int


@dataclass(frozen=True)
class Log:
    # The rows, with each column named by its slot. `engine.flow.frame_of` also gives the columns
    # of `stages`, and leaves out the rows that are not `kept`.
    frame: DataFrame
    columns: list[Column]
    description: str = "DataFrame"
    # Columns that cannot be read, each with the reason.
    unusable: dict[str, str] = field(default_factory=dict)
    # Of a table that has versions, the one that `frame` is pinned to.
    version: str | None = None
    # The values of the partition columns of an input that was opened by path, by name.
    partitions: dict[str, list[str]] = field(default_factory=dict)
    # Columns that some of the files lack.
    absences: dict[str, Absence] = field(default_factory=dict)
    # Warnings about the input as a whole.
    cautions: list[str] = field(default_factory=list)
    # Added to messages: what narrowed the rows, and what may explain an unknown column.
    filtered: str = ""
    naming_hint: str = ""
    # Columns that cannot be read without a flag such as --decimal, each with its error message.
    ambiguous: dict[str, str] = field(default_factory=dict)
    # Text columns in which a missing marker such as NA may be a real value, each with the marker.
    marked: dict[str, str] = field(default_factory=dict)
    # Warnings on how columns were read: a name, and the sentence that follows "Column 'name'".
    notes: list[tuple[str, str]] = field(default_factory=list)
    # Text columns whose first values are mostly words.
    worded: frozenset[str] = frozenset()
    # The columns as SQL should see them, under their real names.
    view: Callable[[], list[Expression]] = list
    # The label column of a format that has one, such as LibSVM.
    label: str | None = None
    # Rows that have the same value in this slot must reach the same chunk.
    together: str | None = None
    # What each column of --derive reads.
    derived: dict[str, Lineage] = field(default_factory=dict)
    # The slot that SQL sees under the name of each column of --derive, --join and --history.
    added: dict[str, str] = field(default_factory=dict)
    # The names of the columns that each --join gave, by the option's text.
    joined: dict[str, list[str]] = field(default_factory=dict)
    # The options that read the label as --history did, even in a log that holds only one class.
    history_label: dict[str, str] = field(default_factory=dict)
    # By column, a sentence to add to its verdict if it turns out strong.
    caveats: dict[str, str] = field(default_factory=dict)
    gaps: list[Gap] = field(default_factory=list)
    match_rates: dict[str, float] = field(default_factory=dict)
    # What each scan that opening the log took was for.
    scans: list[str] = field(default_factory=list)
    # What computes more slots, in order, and the Spark type of each that a column or SQL may use.
    stages: tuple[Stage, ...] = ()
    stage_types: dict[str, DataType] = field(default_factory=dict)
    # The log's rows are those of `frame` in which all these slots are true.
    kept: tuple[str, ...] = ()
    # By `SideTable.subject`, the tables that are joined.
    sides: dict[str, Log] = field(default_factory=dict)
    # How many rows `frame` has, if a scan has counted them.
    rows: int | None = None
    # What --derive, --join and --history have added, in order.
    recipe: tuple[Part, ...] = ()
    # The columns that are known only after their row's time, such as --label-time.
    late: frozenset[str] = frozenset()
    # The time as a scan reads it, if a history takes its plain numbers for seconds.
    as_time: Column | None = None
    timeline: Timeline | None = None
    # The columns that tell when the event happened. The first is the one in use.
    time_names: tuple[str, ...] = ()
    # If the user did not name that column, a sentence that says why it was taken.
    time_why: str = ""
    # Set by the first job that asks for them: see `jobs.periods`.
    periods: Periods | None = None
    # By column, the markers that --missing gave. `view` knows only those of the format.
    markers: dict[str, tuple[str, ...]] = field(default_factory=dict)
    # Set while the columns of a stored fit are made again, if it has `Pipeline.reading` 1.
    reads_as_stored: bool = False

    @property
    def times(self) -> list[Column]:
        named = [self.single(name, "--time") for name in self.time_names]
        return [self.as_time, *named] if named and self.as_time else named

    @property
    def types(self) -> dict[str, DataType]:
        return {field.name: field.dataType for field in self.frame.schema.fields} | self.stage_types

    @property
    def needs_all_rows(self) -> bool:
        """Whether a stage must see even the rows that a later filter leaves out."""
        return any(map(sees_all_rows, self.stages))

    def computing(self, stages: Iterable[Stage], types: Mapping[str, DataType] = {}) -> Log:
        """Add those of the stages that it lacks."""
        made = {slot for stage in self.stages for slot in stage.makes}
        stages = [stage for stage in stages if not made.issuperset(stage.makes)]
        return replace(
            self, stages=(*self.stages, *stages), stage_types={**self.stage_types, **types}
        )

    def where(self, condition: Expression) -> Log:
        """Keep the rows that meet a condition on `frame`. A history still sees the others."""
        if not self.needs_all_rows:
            return replace(self, frame=self.frame.where(condition))
        slot = f"_logsieve_kept_{len(self.kept)}"
        return replace(self, frame=self.frame.withColumn(slot, condition), kept=(*self.kept, slot))

    @property
    def time(self) -> Column | None:
        return next(iter(self.times), None)

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.columns] + list(self.unusable)

    def splits(self, slots: Sequence[str]) -> Splits | WhyNot:
        """Describe how to read these slots of `frame` without Spark, or say why that is unsafe.

        The answer is derived from the frame's own plan, so it is never stale.
        """
        if any(column.decoded and column.slot not in self.stage_types for column in self.columns):
            return WhyNot("the input is text. Saved as Parquet, it would be read faster")
        # Each name costs a call to the JVM, so pass the shorter list.
        unread = set(self.frame.columns) - set(slots)
        is_most = len(unread) < len(slots)
        return frame_splits(self.frame.drop(*unread) if is_most else self.frame.selectExpr(*slots))

    def warnings(self, label: str) -> list[str]:
        """Return the warnings about the input, for a run with this label."""
        if label not in self.absences:
            return self.cautions
        return [*self.cautions, f"The label {label!r} {self.absences[label]}"]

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
