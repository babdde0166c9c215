"""The direct reader's task: Parquet row groups straight into Arrow, past the JVM.

A column is decoded only when a kernel asks for it. It is then still in the processor's cache, and
a chunk can be long however wide the log is.
"""

from __future__ import annotations

import json
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain

import pyarrow as pa
import pyarrow.fs
import pyarrow.parquet as pq

from logsieve.columns.chunk import Chunk
from logsieve.columns.spec import Column
from logsieve.engine.batches import CHUNK_BYTES, CHUNK_ROWS, Batches
from logsieve.errors import InputError

# Given some rows, the slots that the job reads one at a time and keeps little of.
BoundedSlots = Callable[[Chunk], Collection[str]]

# Past this, joining row groups costs more than it saves.
_ENOUGH_ROWS = 400_000
# In a row group this short, asking for each column costs more than decoding it.
_FEW_ROWS = 5_000
# Their files stay open.
_MOST_GROUPS = 256
# Of a footer in memory, for each column of each row group.
_FOOTER_BYTES = 1_024


def open_file(path: str) -> pa.NativeFile:
    """`path` is a local path, or a URI that pyarrow has a file system for."""
    if path.startswith("/"):
        return pa.OSFile(path)
    scheme, _, rest = path.partition("://")
    system, inner = pyarrow.fs.FileSystem.from_uri(f"{scheme.replace('s3a', 's3')}://{rest}")
    return system.open_input_file(inner)


@dataclass(frozen=True)
class _RowGroup:
    path: str
    reader: pq.ParquetReader
    index: int
    rows: int
    # By slot. By number, because the name a.b would also select the field b of a struct a.
    places: dict[str, int]
    texts: frozenset[str]

    def column(self, slot: str) -> list[pa.Array]:
        with _reading(self.path):
            read = self.reader.read_row_group(self.index, [self.places[slot]], use_threads=False)
            return read.column(0).chunks

    def is_like(self, other: _RowGroup) -> bool:
        """Files may store what Spark takes for one type in different ways."""
        return self.reader is other.reader or self.reader.schema_arrow == other.reader.schema_arrow

    def size(self, bounded: Collection[str]) -> int:
        """About what the job holds of it at once, as columns or as their states."""
        info = self.reader.metadata.row_group(self.index)
        texts = sum(info.column(self.places[slot]).total_uncompressed_size for slot in self.texts)
        held = max(texts, 8 * self.rows * (len(self.places) - len(bounded)))
        return held + _FOOTER_BYTES * info.num_columns

    def whole(self) -> pa.Table:
        with _reading(self.path):
            return self.reader.read_row_group(self.index, self._wanted, use_threads=False)

    def in_pieces(self, pieces: int) -> Iterator[pa.Table]:
        rows = -(-self.rows // pieces)
        with _reading(self.path):
            batches = self.reader.iter_batches(rows, [self.index], self._wanted, use_threads=False)
            yield from map(self.by_slot, batches)

    def by_slot(self, read: pa.Table | pa.RecordBatch) -> pa.Table:
        columns = dict(zip(self._wanted, read.columns, strict=True))
        return pa.table({slot: columns[place] for slot, place in self.places.items()})

    @property
    def _wanted(self) -> list[int]:
        return sorted(set(self.places.values()))


@dataclass(frozen=True)
class _RowGroups:
    groups: Sequence[_RowGroup]

    @property
    def column_names(self) -> list[str]:
        return list(self.groups[0].places)

    def __len__(self) -> int:
        return sum(group.rows for group in self.groups)

    def column(self, slot: str) -> pa.ChunkedArray:
        return pa.chunked_array([array for group in self.groups for array in group.column(slot)])


def read_row_groups(
    columns: Sequence[Column], bounded_slots: BoundedSlots, assignments: Batches
) -> Iterator[Chunk]:
    """Each row of `assignments` is JSON: a list of [path, row groups]."""
    groups = (group for group in _row_groups(columns, assignments) if group.rows)
    if not (first := next(groups, None)):
        return
    slots = bounded_slots(_RowGroups([first])) if first.rows <= CHUNK_ROWS else ()
    held: list[_RowGroup] = []
    rows = size = 0
    for group in chain([first], groups):
        own = group.size(slots)
        if (pieces := max(-(-own // CHUNK_BYTES), -(-group.rows // CHUNK_ROWS))) > 1:
            # Pieces are decoded with all their columns.
            yield from group.in_pieces(max(pieces, -(-group.size(()) // CHUNK_BYTES)))
            continue
        is_full = rows >= _ENOUGH_ROWS or len(held) == _MOST_GROUPS
        overflows = rows + group.rows > CHUNK_ROWS or size + own > CHUNK_BYTES
        if held and (is_full or overflows or not group.is_like(held[-1])):
            yield _chunk(held)
            held, rows, size = [], 0, 0
        held.append(group)
        rows, size = rows + group.rows, size + own
    if held:
        yield _chunk(held)


def _chunk(groups: Sequence[_RowGroup]) -> Chunk:
    lazy = _RowGroups(groups)
    if len(lazy) < _FEW_ROWS * len(groups) and sum(g.size(()) for g in groups) <= CHUNK_BYTES:
        return groups[0].by_slot(pa.concat_tables(group.whole() for group in groups))
    return lazy


def _row_groups(columns: Sequence[Column], assignments: Batches) -> Iterator[_RowGroup]:
    """A file closes with the last of its row groups."""
    schema = None
    for batch in assignments:
        for path, indexes in chain.from_iterable(map(json.loads, batch.column(0).to_pylist())):
            with _reading(path):
                source = open_file(path)
                footer = pq.read_metadata(source)
                if schema is None or not footer.schema.equals(schema):
                    schema = footer.schema
                    places, texts = _layout(schema, columns)
                reader = pq.ParquetReader()
                as_text = [places[slot] for slot in texts]
                reader.open(source, metadata=footer, read_dictionary=as_text, buffer_size=1 << 18)
            for index in indexes:
                rows = footer.row_group(index).num_rows
                yield _RowGroup(path, reader, index, rows, places, texts)


def _layout(
    schema: pq.ParquetSchema, columns: Sequence[Column]
) -> tuple[dict[str, int], frozenset[str]]:
    stored = {schema.column(place).path: place for place in range(len(schema))}
    places = {column.slot: stored[column.name] for column in columns}
    texts = (s for s, place in places.items() if schema.column(place).physical_type == "BYTE_ARRAY")
    return places, frozenset(texts)


@contextmanager
def _reading(path: str) -> Iterator[None]:
    try:
        yield
    except (OSError, pa.ArrowInvalid) as error:
        raise InputError(f"Cannot read {path}: {error}") from None
