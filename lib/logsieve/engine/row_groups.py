"""Plans the direct reader's tasks from the files' footers.

That reader bypasses Spark's view of the data, so it is refused wherever the two might disagree.
"""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.parquet as pq
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from logsieve import session
from logsieve.columns.spec import Column
from logsieve.engine.parquet import open_file
from logsieve.engine.shards import dealt, task_bytes

_LEAST_TASK_BYTES = 1 << 20
_FOOTERS_AT_ONCE = 16


class NotPlain(Exception):
    """Says why the direct reader cannot be used."""


@dataclass(frozen=True, order=True)
class _RowGroup:
    size: int
    path: str
    index: int


def assignments(spark: SparkSession, paths: Sequence[str], columns: Sequence[Column]) -> DataFrame:
    """One partition for each task, whose one row lists its row groups. Largest go out first."""
    groups = sorted(_row_groups(paths, columns), reverse=True)
    size, cores = sum(group.size for group in groups), session.cores(spark)
    waves = -(-size // (task_bytes(len(columns)) * cores))
    count = max(min(waves * cores, len(groups), size // _LEAST_TASK_BYTES), 1)
    tasks: list[dict[str, list[int]]] = [{} for _ in range(count)]
    for group, task in zip(groups, dealt([group.size for group in groups], count), strict=True):
        tasks[task].setdefault(group.path, []).append(group.index)
    listed = json.dumps([json.dumps(sorted(task.items())) for task in tasks])
    mine = F.get(F.from_json(F.lit(listed), "array<string>"), F.col("id").cast("int"))
    return spark.range(count, numPartitions=count).select(mine.alias("assignment"))


def _row_groups(paths: Sequence[str], columns: Sequence[Column]) -> Iterator[_RowGroup]:
    """Files that are stored alike are checked once, and taken to need the same share of bytes."""
    last, share = None, 0.0
    with ThreadPoolExecutor(_FOOTERS_AT_ONCE) as pool:
        for start in range(0, len(paths), _FOOTERS_AT_ONCE):
            some = paths[start : start + _FOOTERS_AT_ONCE]
            for path, footer in zip(some, pool.map(_footer, some), strict=True):
                groups = [footer.row_group(index) for index in range(footer.num_row_groups)]
                if not (last and share and _are_alike(footer, last)):
                    last, places = footer, _plain_places(path, footer, columns)
                    needed = (g.column(p).total_compressed_size for g in groups[:1] for p in places)
                    share = sum(needed) / max(groups[0].total_byte_size, 1) if groups else 0.0
                for index, group in enumerate(groups):
                    yield _RowGroup(int(group.total_byte_size * share), path, index)


def _footer(path: str) -> pq.FileMetaData:
    try:
        with open_file(path) as source:
            return pq.read_metadata(source)
    except (OSError, pa.ArrowException) as error:
        raise NotPlain(f"pyarrow cannot open {path} ({error})") from None


def _are_alike(one: pq.FileMetaData, other: pq.FileMetaData) -> bool:
    return one.schema.equals(other.schema) and one.metadata == other.metadata


def _plain_places(path: str, footer: pq.FileMetaData, columns: Sequence[Column]) -> list[int]:
    try:
        types = {field.name: field.type for field in footer.schema.to_arrow_schema()}
    except pa.ArrowException as error:
        raise NotPlain(f"pyarrow cannot open {path} ({error})") from None
    paths = [footer.schema.column(index).path for index in range(footer.num_columns)]
    stored = {name: index for index, name in enumerate(paths)}
    if len({name.casefold() for name in paths}) < len(paths):
        raise NotPlain(f"two columns of {path} share a name")
    old_calendar = b"org.apache.spark.legacyDateTime" in (footer.metadata or {})
    for column in columns:
        if column.from_text or column.name not in types or column.name not in stored:
            raise NotPlain(f"column {column.name!r} is not stored as such in {path}")
        if (
            footer.schema.column(stored[column.name]).physical_type == "INT96"
            or (column.type == "time" and old_calendar)
            or not _is_plain(types[column.name], column)
        ):
            raise NotPlain(f"Spark and pyarrow may read the type of {column.name!r} differently")
    return [stored[column.name] for column in columns]


def _is_plain(stored: pa.DataType, column: Column) -> bool:
    if pa.types.is_dictionary(stored):
        stored = stored.value_type
    if pa.types.is_timestamp(stored):
        return column.type == "time" and stored.unit != "ns"
    plain = {
        "integer": pa.types.is_signed_integer(stored) or pa.types.is_decimal128(stored),
        "float": stored in (pa.float32(), pa.float64()) or pa.types.is_decimal128(stored),
        "boolean": stored == pa.bool_(),
        "time": stored == pa.date32(),
        "text": stored in (pa.string(), pa.large_string(), pa.binary(), pa.large_binary()),
    }
    return plain[column.type]
