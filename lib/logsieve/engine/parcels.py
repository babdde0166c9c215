"""Carries Arrow tables through Spark's shuffle, as rows of bytes.

Spark hands Python 10,000 rows at a time however large they are, so a table is cut into pieces.
"""

from __future__ import annotations

import zlib
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from logsieve.engine.batches import Batches

_LABELS = {"to": "int", "home": "int", "unit": "int", "number": "long", "stamp": "long"}
PARCELS = ", ".join(f"{name} {own}" for name, own in _LABELS.items()) + ", piece long, bytes binary"
_PIECE_BYTES, _PIECE_BITS = 32 << 10, 24


@dataclass(frozen=True)
class Parcel:
    # The shuffle keys of the reducer that it goes to, and of the task that finishes its chunk.
    to: int
    home: int
    # Which of the stages that share a shuffle it is for.
    unit: int
    # Its chunk's number, and its place among that chunk's parcels.
    number: int
    place: int
    content: pa.Buffer
    # A checksum of the request, which its answer repeats.
    stamp: int = 0

    @property
    def table(self) -> pa.Table:
        return from_bytes(self.content)

    def stamped(self) -> Parcel:
        return replace(self, stamp=zlib.crc32(self.content))

    def as_rows(self) -> pa.RecordBatch:
        size = self.content.size
        offsets = np.append(np.arange(0, size, _PIECE_BYTES), size).astype(np.int32)
        count = len(offsets) - 1
        columns = {
            name: np.full(count, getattr(self, name), np.int32 if own == "int" else np.int64)
            for name, own in _LABELS.items()
        }
        columns["piece"] = (self.place << _PIECE_BITS) + np.arange(count)
        buffers = [None, pa.py_buffer(offsets), self.content]
        return pa.record_batch(
            {**columns, "bytes": pa.Array.from_buffers(pa.binary(), count, buffers)}
        )


def to_bytes(table: pa.Table, compression: str | None = None) -> pa.Buffer:
    sink = pa.BufferOutputStream()
    options = pa.ipc.IpcWriteOptions(compression=compression, use_threads=False)
    with pa.ipc.new_stream(sink, table.schema, options=options) as writer:
        writer.write_table(table)
    return sink.getvalue()


def from_bytes(content: bytes | pa.Buffer) -> pa.Table:
    return pa.ipc.open_stream(content, options=pa.ipc.IpcReadOptions(use_threads=False)).read_all()


def parcels_in(batches: Batches) -> Iterator[Parcel]:
    """Put the pieces together again. Each parcel's must arrive in their order."""
    begun: Parcel | None = None
    parts: list[pa.Buffer] = []

    def finished() -> Iterator[Parcel]:
        if begun:
            content = parts[0] if len(parts) == 1 else pa.py_buffer(b"".join(parts))
            yield replace(begun, content=content)

    for batch in filter(len, batches):
        piece, column = batch["piece"].to_numpy(), batch["bytes"]
        width = np.int64 if pa.types.is_large_binary(column.type) else np.int32
        offsets = np.frombuffer(column.buffers()[1], width)[column.offset :]
        is_first = piece % (1 << _PIECE_BITS) == 0
        starts = np.union1d(np.flatnonzero(is_first), [0]).tolist()
        labels = batch.select([*_LABELS]).take(starts).to_pylist()
        for own, start, stop in zip(labels, starts, [*starts[1:], len(batch)], strict=True):
            part = column.buffers()[2].slice(offsets[start], offsets[stop] - offsets[start])
            if is_first[start]:
                yield from finished()
                begun, parts = (
                    Parcel(**own, place=int(piece[start]) >> _PIECE_BITS, content=part),
                    [],
                )
            parts.append(part)
    yield from finished()
