"""The direct reader's task: Parquet row groups straight into Arrow, past the JVM.

A column is decoded only when a kernel asks for it. It is then still in the processor's cache, and
a chunk can be long however wide the log is.

A file that pyarrow might read otherwise than Spark raises WhyNot, and the scan starts again with
the general reader. A page that fails its checksum stops the run instead, because Spark may not
check it.
"""

from __future__ import annotations

import json
import pickle
from bisect import bisect_left
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, partial
from itertools import chain, count, groupby
from typing import NamedTuple
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from logsieve.columns.chunk import Chunk
from logsieve.columns.decode import contiguous
from logsieve.engine.batches import CHUNK_BYTES, CHUNK_ROWS, Batches
from logsieve.errors import InputError
from logsieve.features.expressions import (
    Expression,
    Partition,
    Stored,
    constants,
    evaluate,
    stored_columns,
)
from logsieve.features.functions import Unsure
from logsieve.sources.splits import Scan, Split, Splits, WhyNot

# Given some rows, the slots that the job reads one at a time and keeps little of.
BoundedSlots = Callable[[Chunk], Collection[str]]
# A split, with the number of its scan.
Piece = tuple[int, Split]

# Past this, joining row groups costs more than it saves.
_ENOUGH_ROWS = 400_000
# In a row group this short, asking for each column costs more than decoding it.
_FEW_ROWS = 5_000
# A chunk's files stay open, so it may have only so many row groups.
_MOST_GROUPS = 256
# What a footer takes in memory, for each column of each row group.
_FOOTER_BYTES = 1_024
# Spark's old calendar agrees with Arrow's from 1900 on.
_DAYS_TO_1900 = -25_567
# Old versions of pyarrow write an INT96 before 1970 with a negative time of day. Spark reads it
# as it was meant, and pyarrow 584 years later, in this range of microseconds (2100 to 2555).
_MISREAD_INT96 = (4_102 * 10**12, 18_461 * 10**12)


@dataclass(frozen=True)
class _Layout:
    """Where and how a file stores a scan's columns. Files that agree on this can share a chunk."""

    scan_number: int
    # By number, because the name a.b would also select the field b of a struct a. A column that
    # is null throughout the file has no place.
    places: Mapping[Stored, int]
    fields: Sequence[pa.Field]
    texts: Sequence[int]
    is_julian: bool
    arrow_int96: Sequence[int]


@dataclass(frozen=True)
class _Load:
    """How much of a row a task holds at once."""

    # The columns are divided among this many tasks.
    parts: int
    # This many of all columns are read one at a time, and little is kept of them.
    bounded: int = 0


@dataclass(frozen=True)
class _RowGroup:
    split: Split
    layout: _Layout
    reader: pq.ParquetReader
    index: int
    rows: int

    def read(self, places: Sequence[int]) -> pa.Table:
        with _reading(self.split):
            return self.reader.read_row_group(self.index, places, use_threads=False)

    def size(self, load: _Load) -> int:
        """Estimate the bytes that a task holds of it at once."""
        info = self.reader.metadata.row_group(self.index)
        texts = [info.column(place).total_uncompressed_size for place in self.layout.texts]
        held = max(sum(texts), 8 * self.rows * (len(self.layout.places) - load.bounded))
        return max([held // load.parts, *texts]) + _FOOTER_BYTES * info.num_columns


class _Rows:
    """A chunk: the rows of some row groups that meet the scan's condition."""

    def __init__(
        self,
        scan: Scan,
        groups: Sequence[_RowGroup],
        decoded: Callable[[], Mapping[int, pa.ChunkedArray]] = dict,
        lengths: Sequence[int] | None = None,
    ) -> None:
        """`decoded` gives the columns that are read at once, and `lengths` their rows by group."""
        self._scan, self._groups, self._decoded = scan, groups, cache(decoded)
        self._lengths = lengths or [group.rows for group in groups]
        self.number = 0
        self._kept: pa.Array | None = None
        if scan.condition:
            meets = self._computed(scan.condition).combine_chunks()
            if meets.true_count < len(meets):
                self._kept = pc.indices_nonzero(meets)

    @property
    def column_names(self) -> list[str]:
        return list(self._scan.values)

    def __len__(self) -> int:
        return sum(self._lengths) if self._kept is None else len(self._kept)

    def column(self, slot: str) -> pa.ChunkedArray:
        values = self._computed(self._scan.values[slot])
        return values if self._kept is None else self._narrowed(values, self._kept)

    @staticmethod
    def _narrowed(values: pa.ChunkedArray, kept: pa.Array) -> pa.ChunkedArray:
        """Take from each part by itself, since `values.take` would first copy them into one."""
        starts = np.cumsum([0, *map(len, values.chunks)])
        rows = kept.to_numpy().view(np.int64)
        by_part = np.split(rows, np.searchsorted(rows, starts[1:-1]))
        parts = zip(values.chunks, by_part, starts, strict=False)
        taken = [pc.take(part, own - start, boundscheck=False) for part, own, start in parts]
        return pa.chunked_array(taken, values.type)

    def _computed(self, expression: Expression) -> pa.ChunkedArray:
        with _reading(self._groups[0].split):
            if isinstance(expression, Stored | Partition):
                return self._read(expression)
            values = evaluate(expression, cache(lambda column: contiguous(self._read(column))))
        is_one = isinstance(values, pa.Scalar)
        return pa.chunked_array([pa.repeat(values, sum(self._lengths)) if is_one else values])

    def _read(self, column: Stored | Partition) -> pa.ChunkedArray:
        if isinstance(column, Partition):
            return self._partition_values(column)
        layout = self._groups[0].layout
        if (place := layout.places.get(column)) is None:
            return pa.chunked_array([pa.nulls(sum(self._lengths), column.type)])
        if (values := self._decoded().get(place)) is None:
            parts = [part for g in self._groups for part in g.read([place]).column(0).chunks]
            values = pa.chunked_array(parts)
        if values.type != column.type and not pa.types.is_dictionary(values.type):
            values = values.cast(column.type)
        if layout.is_julian and _has_old_dates(values):
            raise WhyNot(f"{column.name!r} holds dates before 1900 in Spark's old calendar")
        if place in layout.arrow_int96 and _has_times_within(values, *_MISREAD_INT96):
            raise WhyNot(f"{column.name!r} holds INT96 times that pyarrow may read wrongly")
        return values

    def _partition_values(self, column: Partition) -> pa.ChunkedArray:
        by_group = constants([g.split.partition[column.index] for g in self._groups], column.type)
        if column.type == pa.string():
            by_group = by_group.dictionary_encode()
        return pa.chunked_array([by_group.take(np.repeat(np.arange(len(by_group)), self._lengths))])


def no_slots(_: Chunk) -> Collection[str]:
    return ()


def read_task(
    splits: Splits,
    shares: Sequence[bytes],
    bounded_slots: BoundedSlots,
    slots: Collection[str],
    share: int,
    parts: int = 1,
) -> Iterator[Chunk]:
    """Read one of the shares, each of which is a pickled list of pieces.

    The columns may be divided into `parts`, of which this reads `slots`. The chunks of all parts
    begin and end at the same rows, and have the same numbers.
    """
    groups = _row_groups(splits, pickle.loads(shares[share]))
    if not (first := next(groups, None)):
        return
    # A request to a remote store is slow to begin, so all columns are fetched in one.
    load, at_once = _Load(parts), bool(splits.file_systems.remote)
    if not at_once and first.rows <= CHUNK_ROWS:
        rows = _Rows(splits.scans[first.layout.scan_number], [first])
        load = _Load(parts, len(bounded_slots(rows)) if rows else 0)
    numbering = count(share << 32)
    for run in _runs(chain([first], groups), load):
        scan = splits.scans[run[0].layout.scan_number]
        for chunk in filter(len, _chunks(scan, run, slots, load, at_once)):
            chunk.number = next(numbering)
            yield chunk
            del chunk  # Or it would stay in memory while the next is read.


def _runs(groups: Iterable[_RowGroup], load: _Load) -> Iterator[list[_RowGroup]]:
    """Gather row groups that fit one chunk together."""
    held: list[_RowGroup] = []
    rows = size = 0
    for group in groups:
        own = group.size(load)
        is_full = rows >= _ENOUGH_ROWS or len(held) == _MOST_GROUPS
        overflows = rows + group.rows > CHUNK_ROWS or size + own > CHUNK_BYTES
        if held and (is_full or overflows or not _are_alike(group, held[-1])):
            yield held
            held, rows, size = [], 0, 0
        held.append(group)
        rows, size = rows + group.rows, size + own
    yield held


def _are_alike(one: _RowGroup, other: _RowGroup) -> bool:
    return one.layout is other.layout or one.layout == other.layout


def _chunks(
    scan: Scan, groups: Sequence[_RowGroup], slots: Collection[str], load: _Load, at_once: bool
) -> Iterator[_Rows]:
    first, whole = groups[0], _Load(load.parts)
    if first.rows > CHUNK_ROWS or first.size(load) > CHUNK_BYTES:
        # A part of a row group can only be decoded with all of its columns at once.
        places = _places(scan, first.layout, slots)
        batches = max(-(-first.size(whole) // CHUNK_BYTES), -(-first.rows // CHUNK_ROWS))
        rows = -(-first.rows // batches)
        with _reading(first.split):
            for batch in first.reader.iter_batches(rows, [first.index], places, use_threads=False):
                columns = [pa.chunked_array([column]) for column in batch.columns]
                decoded = dict(zip(places, columns, strict=True))
                yield _Rows(scan, groups, decoded.copy, [len(batch)])
        return
    are_short = sum(group.rows for group in groups) < _FEW_ROWS * len(groups)
    if (at_once or are_short) and sum(group.size(whole) for group in groups) <= CHUNK_BYTES:
        yield _Rows(scan, groups, partial(_at_once, groups, _places(scan, first.layout, slots)))
    else:
        yield _Rows(scan, groups)


def _at_once(groups: Sequence[_RowGroup], places: Sequence[int]) -> dict[int, pa.ChunkedArray]:
    table = pa.concat_tables(group.read(places) for group in groups)
    return dict(zip(places, table.columns, strict=True))


def _places(scan: Scan, layout: _Layout, slots: Iterable[str]) -> list[int]:
    return sorted({layout.places[c] for c in _needed(scan, slots) if c in layout.places})


def _needed(scan: Scan, slots: Iterable[str]) -> set[Stored]:
    expressions = [scan.condition, *(scan.values[slot] for slot in slots)]
    return {column for expression in expressions for column in stored_columns(expression)}


class GroupSize(NamedTuple):
    """What a footer says of a row group."""

    middle: int
    rows: int
    # The bytes that the scan needs of it. Only a piece's first row group also has them by slot.
    size: int
    by_slot: dict[str, int]


def survey(splits: Splits, pieces: Sequence[Piece]) -> list[list[GroupSize]]:
    """Check that pieces can be read, and return the row groups of each."""
    found: dict[tuple[int, str, int], dict[int, GroupSize]] = {}
    for group in _row_groups(splits, pieces):
        info = group.reader.metadata.row_group(group.index)
        layout, scan = group.layout, splits.scans[group.layout.scan_number]
        sizes = {
            place: info.column(place).total_compressed_size for place in layout.places.values()
        }
        own = found.setdefault((layout.scan_number, group.split.uri, group.split.start), {})
        slots = () if own else scan.values
        by_slot = {slot: sum(sizes[p] for p in _places(scan, layout, [slot])) for slot in slots}
        own.setdefault(
            group.index, GroupSize(_middle(info), group.rows, sum(sizes.values()), by_slot)
        )
    return [list(found.get((number, s.uri, s.start), {}).values()) for number, s in pieces]


def survey_task(splits: Splits, pieces: Sequence[Piece], batches: Batches) -> Batches:
    """Run `survey` on an executor, and yield its answer or its obstacle as JSON."""
    answer: object
    try:
        answer = survey(splits, pieces)
    except WhyNot as obstacle:
        answer = str(obstacle)
    for _ in batches:
        yield pa.record_batch({"answer": [json.dumps(answer)]})


def _row_groups(splits: Splits, pieces: Iterable[Piece]) -> Iterator[_RowGroup]:
    """Open each piece's file. It closes when the last of its row groups is dropped."""
    known: tuple[pq.FileMetaData, _Layout] | None = None
    for (number, uri), of_file in groupby(pieces, lambda piece: (piece[0], piece[1].uri)):
        own = [split for _, split in of_file]
        with _reading(own[0]):
            source = splits.file_systems.open(uri)
            if source.size() != own[0].file_size:
                raise WhyNot(f"{unquote(uri)} has changed since Spark listed it")
            footer = pq.read_metadata(source)
            if not (known and known[1].scan_number == number and _same_schema(footer, known[0])):
                known = footer, _layout(splits.scans[number], number, footer, own[0])
            layout, reader = known[1], pq.ParquetReader()
            infos = list(map(footer.row_group, range(footer.num_row_groups)))
            # Only a very large row group is streamed, because the buffer of pyarrow 17 can fail.
            is_large = any(info.total_byte_size > CHUNK_BYTES for info in infos)
            reader.open(
                source,
                metadata=footer,
                read_dictionary=layout.texts,
                buffer_size=1 << 18 if is_large else 0,
                pre_buffer=bool(splits.file_systems.remote),
                coerce_int96_timestamp_unit="us",
                page_checksum_verification=True,
            )
        groups = sorted((_middle(g), at, g.num_rows) for at, g in enumerate(infos) if g.num_rows)
        for split in own:
            first, last = (bisect_left(groups, (split.start + n,)) for n in (0, split.length))
            for _, index, rows in groups[first:last]:
                yield _RowGroup(split, layout, reader, index, rows)


def _same_schema(one: pq.FileMetaData, other: pq.FileMetaData) -> bool:
    is_same_writer = one.created_by == other.created_by and one.metadata == other.metadata
    return is_same_writer and one.schema.equals(other.schema)


def _middle(group: pq.RowGroupMetaData) -> int:
    """Return a byte inside a row group. Any one will do, so long as every task picks the same."""
    first, last = group.column(0), group.column(group.num_columns - 1)
    return (first.data_page_offset + last.data_page_offset) // 2


def _layout(scan: Scan, number: int, footer: pq.FileMetaData, split: Split) -> _Layout:
    def spelled(name: str) -> str:
        return name if scan.case_sensitive else name.lower()

    # A nested column has several leaves, each with a place. A plain one is a leaf of its own.
    leaves = [footer.schema.column(place) for place in range(footer.num_columns)]
    plain = {leaf.path: place for place, leaf in enumerate(leaves) if leaf.path == leaf.name}
    fields: dict[str | int, list[pa.Field]] = {}
    for field in footer.schema.to_arrow_schema():
        fields.setdefault(spelled(field.name), []).append(field)
        if field_id := (field.metadata or {}).get(b"PARQUET:field_id"):
            fields.setdefault(int(field_id), []).append(field)

    places, stored = {}, []
    for column in sorted(_needed(scan, scan.values), key=lambda column: column.name):
        if column.field_id is not None and not any(isinstance(key, int) for key in fields):
            raise WhyNot(f"{unquote(split.uri)} has no field ids")
        found = fields.get(spelled(column.name) if column.field_id is None else column.field_id, [])
        if len(found) > 1:
            raise WhyNot(f"two columns of {unquote(split.uri)} are named {column.name!r}")
        if not found and column.is_required:
            raise WhyNot(f"{unquote(split.uri)} lacks {column.name!r}, which the table fills in")
        if not found or found[0].type == pa.null():
            continue
        place = plain.get(found[0].name)
        if place is None or not _reads_alike(found[0].type, leaves[place], column.type):
            raise WhyNot(
                f"{unquote(split.uri)} stores {column.name!r} as {found[0].type}, which Spark and "
                "pyarrow may read differently. Without that column, reading is faster"
            )
        places[column] = place
        stored.append(found[0])
    texts = [place for place in places.values() if leaves[place].physical_type == "BYTE_ARRAY"]
    int96 = [place for place in places.values() if leaves[place].physical_type == "INT96"]
    is_by_arrow = footer.created_by.startswith("parquet-cpp")
    is_julian = _is_julian(footer, scan)
    return _Layout(number, places, stored, texts, is_julian, int96 if is_by_arrow else [])


def _reads_alike(stored: pa.DataType, leaf: pq.ColumnSchema, wanted: pa.DataType) -> bool:
    """Whether casting what pyarrow reads gives the values that Spark reads as `wanted`."""
    if pa.types.is_dictionary(stored):
        stored = stored.value_type
    if wanted in (pa.string(), pa.binary()):
        return stored in (pa.string(), pa.large_string(), pa.binary(), pa.large_binary())
    if pa.types.is_timestamp(stored):
        is_nanoseconds = leaf.physical_type == "INT64" and "nanoseconds" in str(leaf.logical_type)
        return wanted == pa.int64() if is_nanoseconds else pa.types.is_timestamp(wanted)
    if pa.types.is_integer(stored) and pa.types.is_integer(wanted):
        sign_bit = 1 if pa.types.is_unsigned_integer(stored) else 0
        return stored.bit_width + sign_bit <= wanted.bit_width
    if pa.types.is_decimal(stored) and pa.types.is_decimal(wanted):
        is_fixed = leaf.physical_type != "BYTE_ARRAY"
        return is_fixed and stored.scale == wanted.scale and stored.precision <= wanted.precision
    widened = [(pa.uint64(), pa.decimal128(20, 0)), (pa.float32(), pa.float64())]
    return (stored, wanted) in widened or (stored == wanted and not pa.types.is_duration(stored))


def _is_julian(footer: pq.FileMetaData, scan: Scan) -> bool:
    """Whether Spark may shift a file's old dates, because it was written in the old calendar."""
    marks = footer.metadata or {}
    if not (version := marks.get(b"org.apache.spark.version")):
        return scan.julian_by_default
    flags = (b"org.apache.spark.legacyDateTime", b"org.apache.spark.legacyINT96")
    return version < b"3.1" or any(flag in marks for flag in flags)


def _has_old_dates(values: pa.ChunkedArray) -> bool:
    if not pa.types.is_temporal(values.type) or not (first := pc.min(values)).is_valid:
        return False
    ticks_per_day = 1 if values.type == pa.date32() else 86_400 * 10**6
    return first.value < _DAYS_TO_1900 * ticks_per_day


def _has_times_within(values: pa.ChunkedArray, start: int, end: int) -> bool:
    micros = values.cast(pa.int64())
    return bool(pc.any(pc.and_(pc.greater(micros, start), pc.less(micros, end))).as_py())


@contextmanager
def _reading(split: Split) -> Iterator[None]:
    try:
        yield
    except Unsure as doubt:
        raise WhyNot(f"in {unquote(split.uri)}, {doubt}") from None
    except (OSError, pa.ArrowException) as error:
        if "CRC checksum verification failed" in str(error):
            raise InputError(
                f"{unquote(split.uri)} is damaged: a page does not match its checksum. Restore the "
                "file, or write it again."
            ) from None
        raise WhyNot(f"pyarrow cannot read {unquote(split.uri)} ({error})") from None
