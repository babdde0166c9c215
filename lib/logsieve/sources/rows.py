"""Where a log's rows come from: a Spark frame, and the stages that compute more slots from it."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from pyspark.sql import Column as Expression
from pyspark.sql import DataFrame
from pyspark.sql.types import DataType

from logsieve.features.stages import Stage, sees_all_rows

if TYPE_CHECKING:
    from typing_extensions import Self


@dataclass(frozen=True, kw_only=True)
class RowSource:
    # The rows, with each column named by its slot. `engine.flow.frame_of` also gives the columns
    # of `stages`, and leaves out the rows that are not `kept`.
    frame: DataFrame
    # The slots that `frame` also has as the items of FIELDS_SLOT, if it has that column.
    fields: Sequence[str] = ()
    # What computes more slots, in order, and the Spark type of each that a column or SQL may use.
    stages: tuple[Stage, ...] = ()
    stage_types: dict[str, DataType] = field(default_factory=dict)
    # The log's rows are those of `frame` in which all these slots are true.
    kept: tuple[str, ...] = ()
    # Rows that have the same value in this slot must reach the same chunk.
    together: str | None = None
    # How many rows `frame` has, if a scan has counted them.
    rows: int | None = None
    # Of a table that has versions, the one that `frame` is pinned to.
    version: str | None = None
    # The values of the partition columns of an input that was opened by path, by name.
    partitions: dict[str, list[str]] = field(default_factory=dict)

    @property
    def types(self) -> dict[str, DataType]:
        return {field.name: field.dataType for field in self.frame.schema.fields} | self.stage_types

    @property
    def needs_all_rows(self) -> bool:
        """Whether a stage must see even the rows that a later filter leaves out."""
        return any(map(sees_all_rows, self.stages))

    @property
    def next_kept(self) -> str:
        """The slot for one more condition of `kept`."""
        return f"_logsieve_kept_{len(self.kept)}"

    def computing(self, stages: Iterable[Stage], types: Mapping[str, DataType] = {}) -> Self:
        """Add those of the stages that it lacks."""
        made = {slot for stage in self.stages for slot in stage.makes}
        stages = [stage for stage in stages if not made.issuperset(stage.makes)]
        return replace(
            self, stages=(*self.stages, *stages), stage_types={**self.stage_types, **types}
        )

    def where(self, condition: Expression) -> Self:
        """Keep the rows that meet a condition on `frame`. A history still sees the others."""
        if not self.needs_all_rows:
            return replace(self, frame=self.frame.where(condition))
        slot = self.next_kept
        return replace(self, frame=self.frame.withColumn(slot, condition), kept=(*self.kept, slot))
