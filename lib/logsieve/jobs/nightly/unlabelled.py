"""Counts the features of the rows that have no label, which a screen leaves out.

A night needs them to tell late labels from lost rows, and to measure drift on all that arrived.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from logsieve.columns.chunk import Chunk
from logsieve.columns.spec import Column
from logsieve.engine.job import Job
from logsieve.jobs.screen.task import Context, ScreenJob
from logsieve.measures.target import LabelRules
from logsieve.state.entries import Roles, read_entries
from logsieve.state.sieve import Sieve
from logsieve.state.subjects import LabelStates

_ZERO = Column("zero", "_logsieve_zero", "integer")


@dataclass(frozen=True)
class UnlabelledJob(Job[Any, Any]):
    """Screens those rows as if their label were 0. A chunk that has none gives no state."""

    roles: Roles
    screen: ScreenJob

    @staticmethod
    def of(screen: ScreenJob, roles: Roles) -> UnlabelledJob:
        label = replace(roles, label=_ZERO), LabelRules(_ZERO.name)
        context = Context(screen.context.segment)
        return UnlabelledJob(roles, ScreenJob([label], screen.features, context=context))

    @property
    def columns(self) -> list[Column]:
        return [self.roles.label, *(column for column in self.screen.columns if column != _ZERO)]

    def accumulate(self, chunk: Chunk) -> LabelStates | None:
        sieve = Sieve(chunk)
        read_entries(sieve, self.roles)
        if (rows := sieve.left_out.get("no_label")) is None:
            return None
        columns = {column.slot: chunk.column(column.slot).filter(rows) for column in self.columns}
        columns[_ZERO.slot] = np.zeros(np.count_nonzero(rows), np.int64)
        return self.screen.accumulate(pa.table(columns))

    def by_columns(self, count: int) -> list[UnlabelledJob]:
        return [replace(self, screen=screen) for screen in self.screen.by_columns(count)]

    def side_by_side(self, states: Sequence[LabelStates]) -> LabelStates:
        return self.screen.side_by_side(states)
