"""An opened input: its rows, its columns by name, and the remarks on how they were read.

A function that needs only one of the three takes that one.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from logsieve.sources.header import Header
from logsieve.sources.plan.scans import frame_splits
from logsieve.sources.remarks import Remarks
from logsieve.sources.rows import RowSource
from logsieve.sources.splits import Splits, WhyNot
from logsieve.state.periods import Periods


class Horizon(NamedTuple):
    """The latest time of a log, and the longest wait until an event was known, in microseconds."""

    last: int
    wait: int


@dataclass(frozen=True, kw_only=True)
class Log(RowSource, Header, Remarks):
    # By `SideTable.subject`, the tables that are joined.
    sides: dict[str, Log] = field(default_factory=dict)
    # The options that read the label as --history did, even in a log that holds only one class.
    history_label: dict[str, str] = field(default_factory=dict)
    horizon: Horizon | None = None
    # Set by the first job that asks for them: see `jobs.periods`.
    periods: Periods | None = None
    # Set while the columns of a stored fit are made again, if it has `Pipeline.reading` 1.
    reads_as_stored: bool = False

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
