"""A pack is thousands of a table's rows as Arrow bytes, which Spark carries as a single value.

That spares Spark the work on each row and column, which would take longer than a whole scan.
"""

from collections.abc import Callable, Iterator

import pyarrow as pa

from logsieve.engine.batches import Batches
from logsieve.engine.job import SinkRows
from logsieve.engine.parcels import from_bytes, to_bytes

# A row that holds a pack names its table in `part`.
PACKS = "part string, pack binary"
_PACK_ROWS = 1 << 14


def values_part(table: int) -> str:
    """Name the packs of a woe's or a target's held-out values."""
    return f"values {table}"


def packed(part: str, table: pa.Table) -> Iterator[SinkRows]:
    for batch in table.combine_chunks().to_batches(_PACK_ROWS):
        content = to_bytes(pa.table(batch), "zstd")
        yield {"part": pa.array([part]), "pack": pa.array([content.to_pybytes()])}


def rows_in(
    schema: pa.Schema, columns_of: Callable[[pa.Table], pa.Table] | None, packs: Batches
) -> Batches:
    for table in (from_bytes(pack.as_py()) for batch in packs for pack in batch.column(0)):
        own = columns_of(table) if columns_of else table
        yield from own.rename_columns(schema.names).cast(schema).to_batches()
