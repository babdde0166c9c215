"""The direct reader's task: Parquet row groups straight into Arrow, past the JVM."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence

import pyarrow as pa
import pyarrow.fs
import pyarrow.parquet as pq

from logsieve.columns.spec import Column
from logsieve.errors import InputError
from logsieve.scan.tasks import CHUNK_BYTES, CHUNK_ROWS, Batches


def open_file(path: str) -> pa.NativeFile:
    """`path` is a local path, or a URI that pyarrow has a file system for."""
    if path.startswith("/"):
        return pa.OSFile(path)
    scheme, _, rest = path.partition("://")
    system, inner = pyarrow.fs.FileSystem.from_uri(f"{scheme.replace('s3a', 's3')}://{rest}")
    return system.open_input_file(inner)


def read_row_groups(columns: Sequence[Column], assignments: Batches) -> Batches:
    """Each row of `assignments` is JSON: a list of [path, row groups]."""
    for batch in assignments:
        for assignment in batch.column(0).to_pylist():
            for path, groups in json.loads(assignment):
                try:
                    yield from _read(path, groups, list({c.name: c for c in columns}.values()))
                except (OSError, pa.ArrowInvalid) as error:
                    raise InputError(f"Cannot read {path}: {error}") from None


def _read(path: str, groups: list[int], columns: list[Column]) -> Iterator[pa.RecordBatch]:
    names, slots = [column.name for column in columns], [column.slot for column in columns]
    with open_file(path) as source:
        footer = pq.read_metadata(source)
        stored = {footer.schema.column(i).path: i for i in range(footer.num_columns)}
        as_text = [
            n for n in names if footer.schema.column(stored[n]).physical_type == "BYTE_ARRAY"
        ]
        file = pq.ParquetFile(
            source, metadata=footer, read_dictionary=as_text, pre_buffer=False, buffer_size=1 << 18
        )
        # By number, because the name a.b would also select the field b of a struct a.
        wanted = [stored[name] for name in names]
        for group in groups:
            for batch in _read_group(file, group, wanted):
                yield batch.select(names).rename_columns(slots)
                del batch  # Or it would stay in memory while the next one is read.


def _read_group(file: pq.ParquetFile, group: int, columns: list[int]) -> Iterator[pa.RecordBatch]:
    info = file.metadata.row_group(group)
    stored_bytes = sum(info.column(column).total_uncompressed_size for column in columns)
    size = max(stored_bytes, 8 * len(columns) * info.num_rows)
    pieces = max(-(-size // CHUNK_BYTES), -(-info.num_rows // CHUNK_ROWS))
    if pieces > 1:
        rows = -(-info.num_rows // pieces)
        return file.reader.iter_batches(rows, [group], columns, use_threads=False)
    # Read whole, it decodes one column at a time and not all at once.
    return iter(file.reader.read_row_group(group, columns, use_threads=False).to_batches())
