"""Chooses how rows reach the kernels: through Spark, or from Parquet files directly."""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial

import pyarrow as pa
import pyarrow.parquet as pq
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from logsieve import session
from logsieve.columns.spec import FLAW_SLOT, UNSEEN_SLOT, Column
from logsieve.engine.batches import JOINED, Packs, read_packed
from logsieve.engine.job import Job, R, S
from logsieve.engine.parquet import open_file, read_row_groups
from logsieve.engine.shards import dealt, task_bytes
from logsieve.engine.tasks import Read
from logsieve.errors import InputError
from logsieve.sources.log import Log, WhyNot

_PACKED_TYPES = ("boolean", "tinyint", "smallint", "int", "bigint", "float", "double", "string")
_LEAST_IN_PACK, _MOST_IN_PACK = 4, 200
_LEAST_TASK_BYTES = 1 << 20
_FOOTERS_AT_ONCE = 16


@dataclass(frozen=True)
class Reader:
    name: str
    why: str
    # `mapInArrow` runs over this frame, and `read` turns its batches into the log's chunks.
    frame: DataFrame
    read: Read


def choose_reader(log: Log, job: Job[S, R], wanted: str) -> Reader:
    if wanted == "general":
        return _general(log, job, "asked for")
    try:
        return _direct(log, job, asked=wanted == "direct")
    except WhyNot as obstacle:
        if wanted == "direct":
            raise InputError(f"--reader direct cannot be used: {obstacle}.") from None
        return _general(log, job, str(obstacle))


def packed(frame: DataFrame) -> tuple[DataFrame, Packs]:
    """Pack columns of one type into an array, which Spark hands to Python faster.

    Strings are the slowest, so they travel concatenated, beside an array of their lengths.
    """
    by_type, packs, added = defaultdict[str, list[str]](list), {}, []
    for slot, kind in frame.dtypes:
        by_type[kind].append(slot)
    for kind in _PACKED_TYPES:
        for start in range(0, len(by_type[kind]) - _LEAST_IN_PACK + 1, _MOST_IN_PACK):
            name = f"_logsieve_{kind}_{start}"
            items = packs[name] = by_type[kind][start : start + _MOST_IN_PACK]
            if kind == "string":
                added.append(f"concat_ws('', {', '.join(items)}) AS {name}{JOINED}")
                items = [f"octet_length({slot})" for slot in items]
            added.append(f"array({', '.join(items)}) AS {name}")
    inside = {slot for slots in packs.values() for slot in slots}
    return frame.selectExpr(*(slot for slot in frame.columns if slot not in inside), *added), packs


def _general(log: Log, job: Job[S, R], why: str) -> Reader:
    slots = list(dict.fromkeys(column.slot for column in job.columns))
    slots += [slot for slot in (FLAW_SLOT, UNSEEN_SLOT) if slot in log.frame.columns]
    frame = log.frame.selectExpr(*slots)
    if together := log.together if log.together in slots else None:
        frame = frame.repartition(together).sortWithinPartitions(together)
    frame, packs = packed(frame)
    return Reader("general", why, frame, partial(read_packed, packs, together))


def _direct(log: Log, job: Job[S, R], asked: bool) -> Reader:
    spark, columns = log.frame.sparkSession, job.columns
    if any(column.slot == log.together for column in columns):
        raise WhyNot("--group shuffles the rows")
    files = log.splits()
    if isinstance(files, WhyNot):
        raise files
    is_local = session.is_local(spark) and all(p.startswith("/") for p in files)
    if not asked and not is_local:
        raise WhyNot("the master or the files are not local")
    why = "asked for" if asked else "plain local Parquet files"
    read = partial(read_row_groups, columns, job.bounded_slots)
    return Reader("direct", why, _assignments(spark, files, columns), read)


@dataclass(frozen=True, order=True)
class _RowGroup:
    size: int
    path: str
    index: int


def _assignments(spark: SparkSession, paths: Sequence[str], columns: Sequence[Column]) -> DataFrame:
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
        raise WhyNot(f"pyarrow cannot open {path} ({error})") from None


def _are_alike(one: pq.FileMetaData, other: pq.FileMetaData) -> bool:
    return one.schema.equals(other.schema) and one.metadata == other.metadata


def _plain_places(path: str, footer: pq.FileMetaData, columns: Sequence[Column]) -> list[int]:
    try:
        types = {field.name: field.type for field in footer.schema.to_arrow_schema()}
    except pa.ArrowException as error:
        raise WhyNot(f"pyarrow cannot open {path} ({error})") from None
    paths = [footer.schema.column(index).path for index in range(footer.num_columns)]
    stored = {name: index for index, name in enumerate(paths)}
    if len({name.casefold() for name in paths}) < len(paths):
        raise WhyNot(f"two columns of {path} share a name")
    old_calendar = b"org.apache.spark.legacyDateTime" in (footer.metadata or {})
    for column in columns:
        if column.from_text or column.name not in types or column.name not in stored:
            raise WhyNot(f"column {column.name!r} is not stored as such in {path}")
        if (
            footer.schema.column(stored[column.name]).physical_type == "INT96"
            or (column.type == "time" and old_calendar)
            or not _is_plain(types[column.name], column)
        ):
            raise WhyNot(f"Spark and pyarrow may read the type of {column.name!r} differently")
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
