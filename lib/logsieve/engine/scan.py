"""One pass: map chunks to states, shuffle them by shard, and reduce each shard to a result.

No state reaches the driver. It gets only the results, which do not grow with the log.
"""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any, Generic

import pyarrow as pa
from py4j.protocol import Py4JJavaError
from pyspark.errors import PySparkException
from pyspark.sql import DataFrame
from pyspark.sql.pandas.types import from_arrow_schema

from logsieve import session
from logsieve.engine.job import Job, R, S
from logsieve.engine.readers import Reader, direct_reader, general_reader
from logsieve.engine.shards import shard_count, shard_keys
from logsieve.engine.sinks import Sink
from logsieve.engine.tasks import (
    MAPPED,
    MISTAKE_MARK,
    OBSTACLE_MARK,
    REDUCED,
    RESULTS,
    Answer,
    reduce_task,
)
from logsieve.errors import EmptyInput, InputError
from logsieve.shipping import ship_package
from logsieve.sources.failures import reading_mistakes
from logsieve.sources.log import Log
from logsieve.sources.splits import WhyNot
from logsieve.state.codec import decode


@dataclass(frozen=True)
class Scanned(Generic[R]):
    # One for each shard, unless the sink joined some of them.
    answers: list[Answer]
    # The rows that the job emitted, as the sink stored them.
    emitted: DataFrame
    shards: int
    reader: Reader

    @property
    def results(self) -> list[R]:
        """What `job.summarise` returned."""
        return [answer.result for answer in self.answers]

    @property
    def kernel(self) -> str:
        """`compiled` if every task had the compiled kernel, and else `numpy`."""
        return "numpy" if any("numpy" in one.kernels for one in self.answers) else "compiled"


def scan(
    log: Log, job: Job[S, R], sink: Sink, *, reader: str, shards: int | None, size: float | None
) -> Scanned[R]:
    """Run a job over every row of a log. `size` is about how many bytes its states may reach."""
    spark = log.frame.sparkSession
    ship_package(spark)
    keys = shard_keys(shards or shard_count(spark, size))
    why = "asked for"
    if reader != "general":
        try:
            with known_causes(log.description):
                direct = direct_reader(
                    log, job, why if reader == "direct" else "plain Parquet files"
                )
            return _scanned(log, job, sink, direct, keys)
        except WhyNot as obstacle:  # Raised by the planning, or by a task that met an odd file.
            if reader == "direct":
                raise InputError(f"--reader direct cannot be used: {obstacle}.") from None
            why = str(obstacle)
    return _scanned(log, job, sink, general_reader(log, job, why), keys)


def _scanned(log: Log, job: Job[S, R], sink: Sink, reader: Reader, keys: list[int]) -> Scanned[R]:
    states = reader.frame.mapInArrow(partial(reader.task, keys), MAPPED)
    schema = pa.schema([*REDUCED, *sink.columns])
    reduced = states.repartition(len(keys), "shard").mapInArrow(
        partial(reduce_task, job, schema, keys), from_arrow_schema(schema)
    )
    with known_causes(log.description):
        rows = sink.receive(reduced, len(keys))
        # Filter only if the job emits rows. A filter makes Spark derive constraints from the whole
        # plan below it, which is very slow for a wide text file.
        blobs = rows.where(f"part = '{RESULTS}'") if sink.columns else rows
        answers = collected(blobs.select("shard", "blob"))
    if not answers:
        raise EmptyInput(f"The input {log.description} is empty: it has no rows{log.filtered}.")
    return Scanned(answers, rows.where(f"part IS DISTINCT FROM '{RESULTS}'"), len(keys), reader)


def collected(blobs: DataFrame) -> list[Any]:
    """Bring a frame of blobs to the driver, and decode them in the order of their shards."""
    rows = sorted(session.rows_of(blobs), key=lambda row: row["shard"])
    return [decode(bytes(row["blob"])) for row in rows]


@contextmanager
def known_causes(subject: str) -> Iterator[None]:
    """Turn a failed task into the mistake behind it, if there is one."""
    with reading_mistakes(subject):
        try:
            yield
        except (PySparkException, Py4JJavaError) as failure:
            raise_known_cause(str(failure))
            raise


def raise_known_cause(failure: str) -> None:
    """Spark carries only the text of a task's error. Ours is a mark, and the message as JSON."""
    for mark, error in {MISTAKE_MARK: InputError, OBSTACLE_MARK: WhyNot}.items():
        if (start := failure.find(f'{mark}"')) >= 0:
            raise error(json.JSONDecoder().raw_decode(failure, start + len(mark))[0]) from None
    # A task's own code cannot mark this, as Spark imports its packages before it runs.
    if absent := re.search(r"No module named '(\w+)", failure):
        raise InputError(
            f"The executors' Python has no {absent[1]}. A scan needs numpy and pyarrow there, and "
            "training also scikit-learn and the model's own package. Install it, or set "
            "PYSPARK_PYTHON before the Spark session starts."
        ) from None
