"""The executors' tasks that write a day's states, and that merge stored days."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Any

import pyarrow as pa

from logsieve.engine.batches import Batches
from logsieve.engine.tasks import blob_row, merged_shards, mistakes_marked
from logsieve.jobs.nightly.day_task import DayJob
from logsieve.jobs.nightly.window_task import WindowJob
from logsieve.state.codec import decode, encode
from logsieve.state.day import BySegment

STATES, SUMMARIES = "states", "summaries"
COLUMNS = "date string, subject string, shard int, shards int, blob binary"
_SCHEMA = pa.schema(
    [
        *((name, pa.string()) for name in ("date", "subject")),
        *((name, pa.int32()) for name in ("shard", "shards")),
        ("blob", pa.binary()),
        ("part", pa.string()),
    ]
)


def store_task(job: DayJob, date: str, shard_keys: Sequence[int], batches: Batches) -> Batches:
    """Gives the stored rows, and each shard's summary as a row of another `part`."""

    def row(*values: Any) -> pa.RecordBatch:
        return pa.record_batch([[value] for value in (date, *values)], schema=_SCHEMA)

    with mistakes_marked():
        for key, state in merged_shards(batches):
            shard = list(shard_keys).index(key)
            kept, summary = job.keep(state, shard, len(shard_keys))
            for *place, states in kept:
                yield row(*place, encode(states, "zstd"), STATES)
            yield row("", shard, len(shard_keys), encode(summary), SUMMARIES)


def window_task(job: WindowJob, batches: Batches) -> Batches:
    """The stored rows come with the number of their `work`, and sorted by it."""
    with mistakes_marked():
        for number, rows in groupby(_rows(batches), lambda row: row["work"]):
            work = job.works[number]
            stored, needed = defaultdict[str, list[BySegment]](list), work.needed
            for row in (row for row in rows if row["date"] in needed):
                states = decode(row["blob"])
                if row["shards"] % work.pieces:  # The stored shard reaches beyond this piece.
                    split = {key: one.split(work.pieces) for key, one in states.states.items()}
                    states = BySegment({key: each[work.piece] for key, each in split.items()})
                stored[row["date"]].append(states)
            yield blob_row(number, job.reduce(work, stored))


def _rows(batches: Batches) -> Iterator[dict[str, Any]]:
    for batch in batches:
        blobs = batch.column("blob")
        for row, blob in zip(batch.drop_columns("blob").to_pylist(), blobs, strict=True):
            yield row | {"blob": blob.as_buffer()}
