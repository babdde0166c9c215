"""The bodies of the map and reduce tasks. They run on executors."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Protocol

import pyarrow as pa
import pyarrow.compute as pc

from logsieve.columns.spec import Column
from logsieve.errors import InputError
from logsieve.state.codec import Storable, decode, encode
from logsieve.state.subjects import merged

# A chunk spreads the fixed cost of each column's kernels over many rows.
CHUNK_ROWS = 1 << 20
CHUNK_BYTES = 256 << 20
# A task that holds this much state merges it, and hands it on if that did not halve it.
STATE_BYTES = 160 << 20
STATE_PARTS = 64
# Brackets a user's mistake inside the traceback that Spark carries to the driver.
MISTAKE_MARK = "<logsieve-input-error>"

Batches = Iterator[pa.RecordBatch]


class Mapper(Protocol):
    """Its states have `nbytes`, `split(shards)` and a static `merge(states)`."""

    @property
    def columns(self) -> list[Column]: ...

    def accumulate(self, chunk: pa.Table) -> Any: ...


class Job(Mapper, Protocol):
    def finish(self, state: Any) -> Storable: ...


def map_task(
    job: Mapper, read: Callable[[Batches], Batches], shard_keys: Sequence[int], batches: Batches
) -> Batches:
    with mistakes_marked():
        held: list[Any] = []
        for chunk in chunks(read(batches)):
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


def merged_shards(batches: Batches) -> Iterator[tuple[int, Any]]:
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


def chunks(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.Table]:
    held: list[pa.RecordBatch] = []
    rows = size = 0
    for batch in batches:
        held.append(batch)
        rows, size = rows + len(batch), size + batch.get_total_buffer_size()
        # Stop short, or a batch that is nearly a chunk would wait for a second one.
        if rows + len(batch) > CHUNK_ROWS or size + batch.get_total_buffer_size() > CHUNK_BYTES:
            del batch
            yield _emptied(held)
            rows = size = 0
    if rows:
        yield pa.Table.from_batches(held)


def whole_groups(slot: str, batches: Batches) -> Batches:
    """Cut sorted batches anew, so that none ends inside a group that is smaller than a chunk."""
    held: list[pa.RecordBatch] = []
    for batch in filter(len, batches):
        keys = batch.column(slot)
        same = pc.equal(keys, keys[-1]).fill_null(False) if keys[-1].is_valid else keys.is_null()
        start = len(batch) - same.true_count
        goes_on = not start and held and held[-1].column(slot)[-1] == keys[-1]
        if not goes_on or sum(map(len, held)) > CHUNK_ROWS // 2:
            yield from _emptied([*held, batch.slice(0, start)]).combine_chunks().to_batches()
            held = []
        held.append(batch.slice(start))
    if held:
        yield from _emptied(held).combine_chunks().to_batches()


def _emptied(batches: list[pa.RecordBatch]) -> pa.Table:
    """Leaves the table as the only owner, so that its memory goes before the next is read."""
    table = pa.Table.from_batches(batches)
    batches.clear()
    return table


def _is_full(states: Sequence[Any]) -> bool:
    return len(states) >= STATE_PARTS or sum(state.nbytes for state in states) > STATE_BYTES


def _blobs(state: Any, shard_keys: Sequence[int]) -> Batches:
    for key, share in zip(shard_keys, state.split(len(shard_keys)), strict=True):
        yield blob_row(key, share)


def blob_row(shard: int, state: Storable) -> pa.RecordBatch:
    columns = {"shard": pa.array([shard], pa.int32()), "blob": pa.array([encode(state)])}
    return pa.RecordBatch.from_pydict(columns)


@contextmanager
def mistakes_marked() -> Iterator[None]:
    try:
        yield
    except InputError as mistake:
        raise RuntimeError(MISTAKE_MARK + json.dumps(str(mistake))) from None
