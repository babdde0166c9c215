"""The contract between the engine and a job. Executors run all of a job's methods."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol, TypeVar

import pyarrow as pa

from logsieve.columns.chunk import Chunk
from logsieve.columns.spec import Column
from logsieve.state.codec import Storable
from logsieve.state.contract import State

S = TypeVar("S", bound=State)
R = TypeVar("R", bound=Storable)
R_co = TypeVar("R_co", bound=Storable, covariant=True)
# Some rows for a sink, as arrays of one length by column name. Columns left out are null.
SinkRows = Mapping[str, pa.Array]


@dataclass(frozen=True)
class Shard:
    """One reducer's place among all reducers, and its way to the scan's sink."""

    number: int = 0
    count: int = 1
    emitted: list[Iterable[SinkRows]] = field(default_factory=list)

    def emit(self, rows: Iterable[SinkRows]) -> None:
        """Send the sink rows that are too many for the driver. A generator is read lazily."""
        self.emitted.append(rows)


class Job(Protocol[S, R_co]):
    """Turns chunks of rows into states of type `S`, and each shard's state into a result."""

    @property
    @abstractmethod
    def columns(self) -> list[Column]:
        """The columns to read."""

    @abstractmethod
    def accumulate(self, chunk: Chunk) -> S:
        """Return the state of one chunk's rows."""

    @abstractmethod
    def summarise(self, state: S, shard: Shard) -> R_co:
        """Reduce one shard of the whole log's state to a result that is small enough to collect."""

    def bounded_slots(self, first_rows: Chunk) -> set[str]:
        """Return the columns whose states stay small however long a chunk is.

        The direct reader decodes those one at a time, and so can afford longer chunks.
        """
        return set()

    def by_columns(self, count: int) -> Sequence[Job[S, R_co]]:
        """Divide the job into at most `count` jobs that read the same rows, but fewer columns.

        The direct reader asks for this if the log is very wide, or has too few row groups for the
        cores.
        """
        return [self]

    def side_by_side(self, states: Sequence[S]) -> S:
        """Combine the states of the jobs that `by_columns` returned, which come in their order."""
        [state] = states
        return state
