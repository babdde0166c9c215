"""Where the reducers of a scan send their output."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar, Protocol

import pyarrow as pa
from pyspark.sql import DataFrame

from logsieve.engine.tasks import join_task
from logsieve.state.codec import Storable

# The driver collects at most this many results of a job that can join them.
MOST_RESULTS = 8


class Sink(Protocol):
    """Receives the reducers' rows: each shard's result, and whatever the job emitted."""

    # The columns of the emitted rows, besides those of `tasks.REDUCED`.
    columns: ClassVar[Sequence[pa.Field]]

    def receive(self, rows: DataFrame, shards: int) -> DataFrame:
        """Store the rows, and return a frame of them that can be read without another scan."""
        ...


@dataclass(frozen=True)
class ToDriver:
    """Stores nothing. With `join`, executors first join many shards' results in a tree."""

    join: Callable[[list[Any]], Storable] | None = None
    columns: ClassVar[Sequence[pa.Field]] = ()

    def receive(self, rows: DataFrame, shards: int) -> DataFrame:
        while self.join and shards > MOST_RESULTS:
            shards = -(-shards // MOST_RESULTS)
            task = partial(join_task, self.join)
            rows = rows.repartition(shards, "shard").mapInArrow(task, rows.schema)
        return rows


TO_DRIVER = ToDriver()
