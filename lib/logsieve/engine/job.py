"""The contract between the engine and a job. Executors run all of a job's methods."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import zip_longest
from typing import Any, Protocol, TypeVar, cast

import pyarrow as pa

from logsieve.columns.chunk import Chunk
from logsieve.columns.spec import Column
from logsieve.state.codec import Storable
from logsieve.state.contract import State, merged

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

    def summarise(self, state: S, shard: Shard) -> R_co:
        """Reduce one shard of the whole log's state to a result that is small enough to collect.

        A job whose state is that small returns it as it is.
        """
        return cast(R_co, state)

    def bounded_slots(self, first_rows: Chunk) -> set[str]:
        """Return the columns whose states stay small however long a chunk is.

        The direct reader decodes those one at a time, and so can afford longer chunks.
        """
        return set()

    def by_columns(self, count: int) -> Sequence[Job[S, R_co]]:
        """Divide the job into at most `count` parts that read the same rows, but fewer columns.

        The direct reader gives the parts to different tasks, or to one task in turn.
        """
        return [self]

    def whole_column_parts(
        self, rows: int, cores: int, widths: Mapping[str, float]
    ) -> Sequence[Job[S, R_co]]:
        """Return parts to run over all the rows, as many for each core, or none to divide the rows.

        Parts that see all the rows need not shuffle their states. But each core must then read the
        label of every row. `widths` holds the bytes that each slot takes of a row on disk.
        """
        return []

    def on_whole_columns(self, memory: dict[int, Any] | None) -> Job[S, R_co]:
        """Return this part as it runs over all the rows.

        If the task runs several parts, they can share their work on a chunk through `memory`.
        """
        return self

    def settled(self, state: S) -> tuple[S, R_co | None]:
        """Summarise what need not be shuffled, as `state` holds all the rows of its columns.

        Return the state that is left, and a result for `join_shards`.
        """
        return state, None

    def join_shards(self, results: Sequence[Any]) -> R_co:
        """Join results, of which the first is a shard's. Only a job that settles needs this."""
        raise TypeError(f"{type(self).__name__} cannot join results.")

    def side_by_side(self, states: Sequence[S]) -> S:
        """Combine the states of the jobs that `by_columns` returned, which come in their order."""
        [state] = states
        return state

    def join(self, *others: Job[Any, Any] | None) -> JoinedJob:
        """Return the job that does this one and the others in one scan. None holds a place."""
        return JoinedJob([self, *others])


@dataclass(frozen=True)
class Joined(Storable, State, tag="Joined"):
    """The states of joined jobs, or their results. A job that has none yet holds None."""

    parts: list[Any]

    @property
    def nbytes(self) -> int:
        return sum(part.nbytes for part in self.parts if part is not None)

    @staticmethod
    def merge(parts: Sequence[Joined]) -> Joined:
        return Joined([merged(own) if own else None for own in _by_job(parts)])

    def split(self, shards: int) -> list[Joined]:
        split = ([None] * shards if part is None else part.split(shards) for part in self.parts)
        return [Joined(list(shares)) for shares in zip(*split, strict=True)]


@dataclass(frozen=True)
class JoinedJob(Job[Joined, Any]):
    """Jobs that share a scan: `a.join(b)` gives `Joined([a's result, b's result])`."""

    jobs: Sequence[Job[Any, Any] | None]
    summary: Callable[[list[Any], Shard], Storable] | None = None

    def summarised_by(self, summary: Callable[[list[Any], Shard], Storable]) -> JoinedJob:
        """Hand all the jobs' states to one function, in place of each job's own `summarise`."""
        return replace(self, summary=summary)

    @property
    def columns(self) -> list[Column]:
        return [column for job in self.jobs if job for column in job.columns]

    def accumulate(self, chunk: Chunk) -> Joined:
        return Joined([job and job.accumulate(chunk) for job in self.jobs])

    def summarise(self, state: Joined, shard: Shard) -> Storable:
        if self.summary:
            return self.summary(state.parts, shard)
        own = zip(self.jobs, state.parts, strict=True)
        return Joined([job and part and job.summarise(part, shard) for job, part in own])

    def by_columns(self, count: int) -> list[JoinedJob]:
        """A job that cannot be divided goes with the first part."""
        divided = (job.by_columns(count) if job else [] for job in self.jobs)
        return [replace(self, jobs=jobs) for jobs in zip_longest(*divided)]

    def side_by_side(self, states: Sequence[Joined]) -> Joined:
        by_job = zip(self.jobs, _by_job(states), strict=True)
        return Joined([job.side_by_side(own) if job and own else None for job, own in by_job])


def _by_job(states: Sequence[Joined]) -> list[list[Any]]:
    by_job = zip(*(state.parts for state in states), strict=True)
    return [[part for part in own if part is not None] for own in by_job]
