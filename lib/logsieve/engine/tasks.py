"""The bodies of the map and reduce tasks. They run on executors."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Protocol

import numpy as np
import pyarrow as pa

from logsieve.columns.chunk import Chunk
from logsieve.columns.spec import Column
from logsieve.engine.batches import Batches
from logsieve.errors import InputError
from logsieve.state.codec import Storable, decode, encode
from logsieve.state.subjects import merged

# A task that holds this much state merges it, and hands it on if that did not halve it.
STATE_BYTES = 160 << 20
STATE_PARTS = 64
# Brackets a user's mistake inside the traceback that Spark carries to the driver.
MISTAKE_MARK = "<logsieve-input-error>"

Read = Callable[[Batches], Iterator[Chunk]]


class Mapper(Protocol):
    """Its states have `nbytes`, `split(shards)` and a static `merge(states)`.

    It may have `passing`, which lets the direct reader give it longer chunks.
    """

    @property
    def columns(self) -> list[Column]: ...

    def accumulate(self, chunk: Chunk) -> Any: ...


class Job(Mapper, Protocol):
    """One whose summaries are not small also has `join`, which makes one of several."""

    def finish(self, state: Any) -> Storable: ...


def map_task(job: Mapper, read: Read, shard_keys: Sequence[int], batches: Batches) -> Batches:
    _keep_freed_memory()
    with mistakes_marked():
        held: list[Any] = []
        for chunk in read(batches):
            held.append(job.accumulate(chunk))
            del chunk
            if _is_full(held):
                held = [merged(held)]
                if held[0].nbytes > STATE_BYTES / 2:
                    yield from _blobs(held.pop(), shard_keys)
        if held:
            yield from _blobs(merged(held), shard_keys)


def reduce_task(job: Job, batches: Batches) -> Batches:
    with mistakes_marked():
        for shard, state in merged_shards(batches):
            yield blob_row(shard, job.finish(state))


def join_task(join: Callable[[list[Any]], Storable], batches: Batches) -> Batches:
    if rows := sorted((row["shard"], row["blob"]) for b in batches for row in b.to_pylist()):
        yield blob_row(rows[0][0], join([decode(blob) for _, blob in rows]))


def merged_shards(batches: Batches) -> Iterator[tuple[int, Any]]:
    _keep_freed_memory()
    by_shard: dict[int, list[Any]] = {}
    for batch in batches:
        for shard, blob in zip(batch.column("shard"), batch.column("blob"), strict=True):
            held = by_shard.setdefault(shard.as_py(), [])
            held.append(decode(blob.as_py()))
            # Waiting for as much as is merged already keeps the total work linear.
            waiting = sum(state.nbytes for state in held[1:])
            if _is_full(held[1:]) and (waiting > held[0].nbytes / 2 or len(held) > 1_024):
                held[:] = [merged(held)]
    while by_shard:
        shard, held = by_shard.popitem()
        state = merged(held)
        held.clear()
        yield shard, state


def _keep_freed_memory() -> None:
    """Once glibc has freed a block this large, it keeps smaller ones for reuse (see mallopt(3)).

    Otherwise a kernel's temporary arrays fault their pages in anew, which can double its time.
    """
    np.empty(31 << 20, np.uint8)


def _is_full(states: Sequence[Any]) -> bool:
    return len(states) >= STATE_PARTS or sum(state.nbytes for state in states) > STATE_BYTES


def _blobs(state: Any, shard_keys: Sequence[int]) -> Batches:
    for key, share in zip(shard_keys, state.split(len(shard_keys)), strict=True):
        yield blob_row(key, share)


def blob_row(shard: int, state: Storable) -> pa.RecordBatch:
    return pa.record_batch({"shard": pa.array([shard], pa.int32()), "blob": [encode(state)]})


@contextmanager
def mistakes_marked() -> Iterator[None]:
    try:
        yield
    except InputError as mistake:
        raise RuntimeError(MISTAKE_MARK + json.dumps(str(mistake))) from None
