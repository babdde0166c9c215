"""The general reader's task: Spark's Arrow batches, gathered into chunks."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

# A chunk spreads the fixed cost of each column's kernels over many rows.
CHUNK_ROWS = 1 << 20
CHUNK_BYTES = 256 << 20

Batches = Iterator[pa.RecordBatch]
# Maps each array column of `readers.packed` to the slots of its items. An array of strings holds
# only their lengths. Their bytes are in a second column, whose name ends in JOINED.
Packs = Mapping[str, Sequence[str]]
JOINED = "_joined"


def read_packed(packs: Packs, together: str | None, batches: Batches) -> Iterator[pa.Table]:
    """Unpack batches into chunks. Adjacent rows that are equal in `together` share a chunk."""
    batches = (_unpacked(packs, batch) for batch in batches if len(batch))
    return chunks(whole_groups(together, batches) if together else batches)


def _unpacked(packs: Packs, batch: pa.RecordBatch) -> pa.RecordBatch:
    columns, rows = dict(zip(batch.schema.names, batch.columns, strict=True)), len(batch)
    for name, slots in packs.items():
        by_row = columns.pop(name).flatten()
        if name + JOINED in columns:
            by_row = _cut(columns.pop(name + JOINED), by_row)
        by_column = by_row.take(_transposition(rows, len(slots)))
        columns |= {slot: by_column.slice(at * rows, rows) for at, slot in enumerate(slots)}
    return pa.record_batch(columns)


def _cut(joined: pa.Array, lengths: pa.Array) -> pa.Array:
    """Cut concatenated strings apart without copying them. A null length gives a null."""
    _, row_offsets, content = joined.buffers()
    width = np.int64 if pa.types.is_large_string(joined.type) else np.int32
    first = np.frombuffer(row_offsets, width, joined.offset + 1)[-1:]
    offsets = np.concatenate([first, lengths.fill_null(0).to_numpy()]).cumsum(dtype=width)
    buffers = [lengths.is_valid().buffers()[1], pa.py_buffer(offsets), content]
    return pa.Array.from_buffers(joined.type, len(lengths), buffers, lengths.null_count)


@lru_cache(8)
def _transposition(rows: int, columns: int) -> pa.Array:
    return pa.array(np.arange(rows * columns, dtype=np.int32).reshape(rows, columns).T.ravel())


def chunks(batches: Batches) -> Iterator[pa.Table]:
    held: list[pa.RecordBatch] = []
    rows = size = 0
    for batch in batches:
        held.append(batch)
        own = batch.get_total_buffer_size()
        rows, size = rows + len(batch), size + own
        # Stop short, or a batch that is nearly a chunk would wait for a second one.
        if rows + len(batch) > CHUNK_ROWS or size + own > CHUNK_BYTES:
            del batch
            yield _emptied(held)
            rows = size = 0
    if rows:
        yield pa.Table.from_batches(held)


def whole_groups(slot: str, batches: Batches) -> Batches:
    """Move the boundaries of sorted batches, so that none divides a group that fits a chunk."""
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
    """Move batches from a list into a table, so that dropping the table frees their memory."""
    table = pa.Table.from_batches(batches)
    batches.clear()
    return table
