"""The bodies of the map and reduce tasks. They run on executors."""

from __future__ import annotations

import ctypes
import gc
import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from itertools import chain
from typing import Any, TypeVar

import pyarrow as pa

from logsieve.columns.chunk import Chunk
from logsieve.engine.batches import Batches
from logsieve.engine.job import Job, R, S, Shard, SinkRows
from logsieve.errors import InputError
from logsieve.features.functions import Unsure
from logsieve.kernels import KERNEL
from logsieve.sources.splits import WhyNot
from logsieve.state.codec import Storable, decode, encoded
from logsieve.state.contract import State, merged

# A task that holds this much state merges it, and hands it on if that did not halve it.
STATE_BYTES = 160 << 20
STATE_PARTS = 64
# Counts shrink to a third, and the JVM spends far longer on moving a byte than LZ4 on saving it.
_COMPRESSION = "lz4" if pa.Codec.is_available("lz4") else None
_COMPRESSED_FROM = 64 << 10
# Marks a user's mistake inside the traceback that Spark carries to the driver.
MISTAKE_MARK = "<logsieve-input-error>"
# Marks the direct reader's reason for giving up in the same way.
OBSTACLE_MARK = "<logsieve-why-not>"
# The columns of a map task's output. `column_part` says which of `Job.by_columns` made the blob.
MAPPED = "shard int, blob binary, column_part int, kernel string"
# The `column_part` of a blob that holds a result from `Job.settled`, and no state.
_SETTLED = -1
# The columns of every reducer's output. A row whose `part` is RESULTS holds a shard's result.
REDUCED = pa.schema({"shard": pa.int32(), "blob": pa.binary(), "part": pa.string()})
RESULTS = "summaries"
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3

# What a reader needs to find a task's rows: Spark's batches, or the number of a share of the files.
Rows = TypeVar("Rows")


@dataclass(frozen=True)
class Answer(Storable, tag="Answer"):
    """A shard's result, and the kernels of all the tasks that it comes from."""

    result: Any
    kernels: list[str]


def map_task(
    job: Job[S, R],
    read: Callable[[Rows], Iterator[Chunk]],
    shard_keys: Sequence[int],
    rows: Rows,
    part: int = 0,
    is_whole: bool = False,
) -> Batches:
    """Turn a task's rows into states, and yield a blob of them for each shard.

    If the rows are the whole log, and their state fits in memory, the job may summarise it here.
    """
    _prepare_worker()
    with mistakes_marked():
        held: list[S] = []
        size = 0
        for chunk in read(rows):
            held.append(job.accumulate(chunk))
            del chunk
            size += held[-1].nbytes
            # A state that can be summarised here is worth twice the memory.
            limit = STATE_BYTES * (2 if is_whole else 1)
            if size > limit or len(held) >= STATE_PARTS:
                held = [merged(held)]
                if (size := held[0].nbytes) > limit - STATE_BYTES / 2:
                    size, is_whole = 0, False
                    yield from _blobs(held.pop(), shard_keys, part)
        if not held:
            return
        held = [merged(held)]
        if is_whole:
            held[0], result = job.settled(held[0])
            if result is not None:
                yield _mapped(shard_keys[part % len(shard_keys)], result, _SETTLED)
        yield from _blobs(held.pop(), shard_keys, part)


def map_column_parts(
    jobs: Sequence[Job[S, R]],
    reads: Sequence[Callable[[int], Iterator[Chunk]]],
    shard_keys: Sequence[int],
    numbers: Batches,
    is_whole: bool = False,
) -> Batches:
    """Run `map_task` for one of the shares of the rows, and some parts of `Job.by_columns` in turn.

    Each of the task's rows holds share × parts + part. With `is_whole`, one share has all the rows.
    """
    own = [number for batch in numbers for number in batch.column(0).to_pylist()]
    memory: dict[int, Any] | None = {} if len(own) > 1 else None
    for share, part in (divmod(number, len(jobs)) for number in own):
        job = jobs[part].on_whole_columns(memory) if is_whole else jobs[part]
        yield from map_task(job, reads[part], shard_keys, share, part, is_whole)


def reduce_task(
    job: Job[S, R], schema: pa.Schema, shard_keys: Sequence[int], batches: Batches
) -> Batches:
    """Merge each shard's blobs. Yield the rows that the job emits for it, and then its result."""
    kernels = {KERNEL}
    with mistakes_marked():
        for key, parts, settled in _merged_by_shard(batches, kernels):
            state = job.side_by_side(parts) if len(parts) > 1 else parts[0]
            shard = Shard(shard_keys.index(key), len(shard_keys))
            result = job.summarise(state, shard)
            answer = Answer(
                job.join_shards([result, *settled]) if settled else result, sorted(kernels)
            )
            for rows in chain(*shard.emitted, [_result_row(shard.number, answer)]):
                yield _batch(rows, schema)


def join_task(join: Callable[[list[R]], R], batches: Batches) -> Batches:
    """Join the results of several shards into one."""
    if rows := sorted((row["shard"], row["blob"]) for b in batches for row in b.to_pylist()):
        answers = [decode(blob) for _, blob in rows]
        kernels = sorted({kernel for answer in answers for kernel in answer.kernels})
        joined = Answer(join([answer.result for answer in answers]), kernels)
        yield _batch(_result_row(rows[0][0], joined), REDUCED)


def _result_row(shard: int, answer: Answer) -> SinkRows:
    return {"shard": pa.array([shard]), "blob": encoded(answer), "part": pa.array([RESULTS])}


def _batch(rows: SinkRows, schema: pa.Schema) -> pa.RecordBatch:
    length = len(next(iter(rows.values())))
    # Copied, since a slice would carry its whole table's buffers through the cast.
    arrays = [
        pa.concat_arrays([rows[column.name]]).cast(column.type)
        if column.name in rows
        else pa.nulls(length, column.type)
        for column in schema
    ]
    return pa.RecordBatch.from_arrays(arrays, schema=schema)


def _merged_by_shard(
    batches: Batches, kernels: set[str]
) -> Iterator[tuple[int, list[Any], list[Any]]]:
    """Yield each shard's key, its merged state for each part of the columns, and settled results.

    The map tasks' kernels are added to `kernels`.
    """
    _prepare_worker()
    by_shard: dict[int, dict[int, list[State]]] = {}
    for batch in batches:
        for shard, blob, part, kernel in zip(*batch.columns, strict=True):
            kernels.add(kernel.as_py())
            by_part = by_shard.setdefault(shard.as_py(), {})
            held = by_part.setdefault(part.as_py(), [])
            held.append(decode(blob.as_buffer()))
            if part.as_py() == _SETTLED:
                continue
            # Merging only once the new states rival the merged one keeps the total work linear.
            waiting = sum(state.nbytes for state in held[1:])
            is_due = waiting > held[0].nbytes / 2 or len(held) > 1_024
            # The parts of the columns share the reducer's memory.
            if is_due and (waiting > STATE_BYTES / len(by_part) or len(held) > STATE_PARTS):
                held[:] = [merged(held)]
    while by_shard:
        shard, by_part = by_shard.popitem()
        held = []  # The last list would otherwise keep its states alive.
        settled = by_part.pop(_SETTLED, [])
        yield shard, [merged(by_part.pop(part)) for part in sorted(by_part)], settled


@cache
def _prepare_worker() -> None:
    """Spare this process page faults and garbage collections, which can double a task's time."""
    # Spark collects garbage after every task, and would go through all imported modules each time.
    gc.freeze()
    # The states of a wide log are many small objects, and have no cycles to collect.
    gc.set_threshold(50_000)
    # glibc is to reuse the memory of temporary arrays, and not give it back at once (mallopt(3)).
    with suppress(AttributeError, OSError, TypeError):  # Another C library.
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_THRESHOLD, 32 << 20)
        mallopt(_M_TRIM_THRESHOLD, 512 << 20)


def give_back_memory() -> None:
    """Return what earlier tasks freed. Arrow's buffers and large arrays cannot reuse it."""
    with suppress(AttributeError, OSError, TypeError):  # Another C library.
        ctypes.CDLL(None).malloc_trim(0)


def _blobs(state: State, shard_keys: Sequence[int], part: int) -> Batches:
    is_large = state.nbytes > _COMPRESSED_FROM * len(shard_keys)
    for key, share in zip(shard_keys, state.split(len(shard_keys)), strict=True):
        yield _mapped(key, share, part, _COMPRESSION if is_large else None)


def _mapped(
    shard: int, content: Storable | State, part: int, compression: str | None = None
) -> pa.RecordBatch:
    row = blob_row(shard, content, compression)
    row = row.append_column("column_part", pa.array([part], pa.int32()))
    return row.append_column("kernel", pa.array([KERNEL]))


def blob_row(shard: int, state: Storable | State, compression: str | None = None) -> pa.RecordBatch:
    blob = encoded(state, compression)
    return pa.record_batch({"shard": pa.array([shard], pa.int32()), "blob": blob})


@contextmanager
def mistakes_marked() -> Iterator[None]:
    try:
        yield
    except InputError as mistake:
        raise RuntimeError(MISTAKE_MARK + json.dumps(str(mistake))) from None
    except (WhyNot, Unsure) as obstacle:
        raise RuntimeError(OBSTACLE_MARK + json.dumps(str(obstacle))) from None


def calling_task(function: Any, arguments: Sequence[Any], hands: int, ids: Batches) -> Batches:
    """For each id, call `function.value` on that hand of the arguments, and yield its numbers."""
    for hand in (hand for batch in ids for hand in batch.column(0).to_pylist()):
        for place in range(hand, len(arguments), hands):
            with mistakes_marked():
                numbers = [float(number) for number in function.value(arguments[place])]
            yield pa.RecordBatch.from_pydict({"place": [place], "numbers": [numbers]})
