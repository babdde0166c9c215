"""Chooses how rows reach the kernels: through Spark, or from Parquet files directly.

The direct reader bypasses Spark's view of the data, so it is used only where both must agree.
"""

from __future__ import annotations

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import pyarrow as pa
import pyarrow.parquet as pq
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from logsieve import session
from logsieve.columns.spec import FLAW_SLOT, UNSEEN_SLOT, Column
from logsieve.errors import InputError
from logsieve.scan.parquet import open_file, read_row_groups
from logsieve.scan.shards import dealt
from logsieve.scan.tasks import Batches, whole_groups
from logsieve.sources.log import Log

# Of compressed columns. Longer tasks emit fewer states; shorter ones lose less to a failure.
_TASK_BYTES = 512 << 20
_LEAST_TASK_BYTES = 1 << 20


@dataclass(frozen=True)
class Reader:
    name: str
    why: str
    # `mapInArrow` runs over this frame, and `read` turns its batches into the log's.
    frame: DataFrame
    read: Callable[[Batches], Batches]


@dataclass(frozen=True, order=True)
class _RowGroup:
    size: int
    path: str
    index: int


class _NotPlain(Exception):
    pass


def choose_reader(log: Log, columns: Sequence[Column], wanted: str) -> Reader:
    why = "asked for"
    if wanted != "general":
        try:
            return _direct(log, columns, asked=wanted == "direct")
        except _NotPlain as obstacle:
            if wanted == "direct":
                raise InputError(f"--reader direct cannot be used: {obstacle}.") from None
            why = str(obstacle)
    slots = list(dict.fromkeys(column.slot for column in columns))
    slots += [slot for slot in (FLAW_SLOT, UNSEEN_SLOT) if slot in log.frame.columns]
    frame = log.frame.selectExpr(*slots)
    if log.together in slots:
        frame = frame.repartition(log.together).sortWithinPartitions(log.together)
        return Reader("general", why, frame, partial(whole_groups, log.together))
    return Reader("general", why, frame, iter)


def _direct(log: Log, columns: Sequence[Column], asked: bool) -> Reader:
    spark = log.frame.sparkSession
    if any(column.slot == log.together for column in columns):
        raise _NotPlain("--group shuffles the rows")
    if not log.parquet_files:
        raise _NotPlain(log.why_not_files)
    is_local = session.is_local(spark) and all(p.startswith("/") for p in log.parquet_files)
    if not asked and not is_local:
        raise _NotPlain("the master or the files are not local")
    groups = [group for path in log.parquet_files for group in _row_groups(path, columns)]
    why = "asked for" if asked else "plain local Parquet files"
    return Reader("direct", why, _assignments(spark, groups), partial(read_row_groups, columns))


def _row_groups(path: str, columns: Sequence[Column]) -> list[_RowGroup]:
    try:
        with open_file(path) as source:
            footer = pq.read_metadata(source)
            types = {field.name: field.type for field in footer.schema.to_arrow_schema()}
    except (OSError, pa.ArrowException) as error:
        raise _NotPlain(f"pyarrow cannot open {path} ({error})") from None
    paths = [footer.schema.column(index).path for index in range(footer.num_columns)]
    stored = {name: index for index, name in enumerate(paths)}
    if len({name.casefold() for name in paths}) < len(paths):
        raise _NotPlain(f"two columns of {path} share a name")
    for column in columns:
        if column.spelled or column.name not in types or column.name not in stored:
            raise _NotPlain(f"column {column.name!r} is not stored as such in {path}")
        physical = footer.schema.column(stored[column.name]).physical_type
        old_calendar = b"org.apache.spark.legacyDateTime" in (footer.metadata or {})
        if (
            physical == "INT96"
            or (column.type == "time" and old_calendar)
            or not _is_plain(types[column.name], column)
        ):
            raise _NotPlain(f"Spark and pyarrow may read the type of {column.name!r} differently")
    return [
        _RowGroup(sum(group.column(stored[c.name]).total_compressed_size for c in columns), path, i)
        for i, group in enumerate(map(footer.row_group, range(footer.num_row_groups)))
    ]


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


def _assignments(spark: SparkSession, groups: list[_RowGroup]) -> DataFrame:
    """One partition for each task, whose one row lists its row groups. Largest go out first."""
    size, cores = sum(group.size for group in groups), session.cores(spark)
    waves = -(-size // (_TASK_BYTES * cores))
    count = max(min(waves * cores, len(groups), size // _LEAST_TASK_BYTES), 1)
    groups = sorted(groups, reverse=True)
    tasks: list[dict[str, list[int]]] = [{} for _ in range(count)]
    for group, task in zip(groups, dealt([group.size for group in groups], count), strict=True):
        tasks[task].setdefault(group.path, []).append(group.index)
    listed = json.dumps([json.dumps(sorted(task.items())) for task in tasks])
    mine = F.get(F.from_json(F.lit(listed), "array<string>"), F.col("id").cast("int"))
    return spark.range(count, numPartitions=count).select(mine.alias("assignment"))
