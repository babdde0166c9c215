"""Runs the real pipelines and tasks in this process, with plain lists in place of Spark."""

from collections import defaultdict
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest
from pyspark.sql import Row
from pyspark.sql.pandas.types import from_arrow_schema

import logsieve
from logsieve.engine.batches import chunks
from logsieve.engine.scan import Scanned, raise_known_cause
from logsieve.engine.sinks import ToDriver
from logsieve.engine.tasks import REDUCED, RESULTS, join_task, map_task, reduce_task
from logsieve.errors import EmptyInput
from logsieve.jobs.nightly.state_files import ToStateFiles
from logsieve.state.codec import decode


class Frame:
    """As much of a DataFrame as opening a typed input needs."""

    isStreaming = False
    sparkSession = None
    columns = property(lambda self: self.table.column_names)
    schema = property(lambda self: from_arrow_schema(self.table.schema))

    def __init__(self, table):
        self.table = table

    def toDF(self, *names):
        return Frame(self.table.rename_columns(list(names)))

    def select(self, *names):
        return Frame(self.table.select(names))

    def limit(self, rows):
        return Frame(self.table[:rows])

    def toArrow(self):
        return self.table

    def collect(self):
        return [Row(**row) for row in self.table.to_pylist()]


READER = SimpleNamespace(name="test", why="")


def shuffled(table, job, shards, parts=1, seed=0):
    """Each shard's blobs. With several `parts`, the rows are shuffled and dealt out unevenly."""
    rng = np.random.default_rng(seed)
    rows = rng.permutation(len(table)) if parts > 1 else np.arange(len(table))
    by_shard = defaultdict(list)
    for piece in np.split(rows, np.sort(rng.integers(0, len(table) + 1, parts - 1))):
        batches = (table.take(piece) if parts > 1 else table).to_batches()
        for blob in map_task(job, chunks, range(shards), iter(batches)):
            by_shard[blob["shard"][0].as_py()].append(blob)
    return by_shard.values()


def reduced(table, job, sink, shards, parts=1, seed=0):
    """The output of each reducer that got any state."""
    schema = pa.schema([*REDUCED, *sink.columns])
    return [
        pa.Table.from_batches(reduce_task(job, schema, range(shards), iter(blobs)))
        for blobs in shuffled(table, job, shards, parts, seed)
    ]


@contextmanager
def scanning(parts=1, shards=1, seed=0):
    usual_shards = shards

    def scan(log, job, sink, *, reader, shards, size):
        outputs = reduced(log.frame.table, job, sink, shards or usual_shards, parts, seed)
        if not outputs:
            raise EmptyInput("The input is empty: it has no rows.")
        if isinstance(sink, ToStateFiles):
            for part in {part for rows in outputs for part in rows["part"].to_pylist()} - {RESULTS}:
                folder = Path(sink.location.removeprefix("file://"), f"part={part}")
                folder.mkdir(parents=True)
                for index, rows in enumerate(outputs):
                    states = rows.filter(pc.field("part") == part).drop_columns("part")
                    pq.write_table(states, folder / f"part-{index}.parquet")
        blobs = [rows.to_batches()[-1] for rows in outputs]
        if isinstance(sink, ToDriver) and sink.join and len(blobs) > 2:
            blobs = [*join_task(sink.join, iter(blobs[:2])), *blobs[2:]]
        return Scanned([decode(b["blob"][0].as_py()) for b in blobs], None, len(outputs), READER)

    with mock.patch.multiple("logsieve.jobs.run", scan=scan, estimated_bytes=lambda _: None):
        try:
            yield
        except RuntimeError as failure:
            raise_known_cause(str(failure))
            raise


def run(job_function, columns, *arguments, parts=1, shards=1, seed=0, **options):
    with scanning(parts, shards, seed):
        return job_function(Frame(pa.table(columns)), *arguments, **options)


def screen(columns, label="y", **options):
    return run(logsieve.screen, columns, None if "clicks" in options else label, **options)


def evaluate(columns, label="y", **options):
    return run(logsieve.evaluate, columns, None if "clicks" in options else label, **options)


def diversity(columns, label="y", **options):
    return run(logsieve.diversity, columns, None if "clicks" in options else label, **options)


def metric(result, name, model="p", table="metrics", **keys):
    """One row's value, or the reason why it has none."""
    keys = {"segment": None, "class": None, "at": None} | keys
    [row] = rows(result, table, model=model, metric=name, **keys)
    return row if table == "comparisons" else row["reason"] or row["value"]


def rows(result, table, **matching):
    """A table's rows as dicts, or only those that have these values."""
    found = result.tables[table]
    for key, value in matching.items():
        found = found.filter(pa.array([own == value for own in found[key].to_pylist()], pa.bool_()))
    maps = [field.name for field in found.schema if pa.types.is_map(field.type)]
    return [
        row | {name: dict(row[name]) for name in maps if row[name] is not None}
        for row in found.to_pylist()
    ]


def feature(result, name="x", table="features"):
    [row] = rows(result, table, feature=name)
    return row


def measured(x, y, **options):
    """The `features` row of one column. `w` is a column of weights."""
    extra = {"w": options.pop("w")} if "w" in options else {}
    weight = {"weight": "w"} if extra else {}
    return feature(screen({"x": x, "y": y, **extra}, **weight, **options))


def assert_same_tables(result, other, ignoring=()):
    """Equal but for the run's own record, and for the order in which floats were summed."""
    assert result.tables.keys() == other.tables.keys()
    for name in result.tables.keys() - {"runs", *ignoring}:
        for left, right in zip(rows(result, name), rows(other, name), strict=True):
            for key in left.keys() - {"run_id", *ignoring}:
                expected = right[key]
                if left[key] == expected:
                    continue
                if isinstance(expected, float) or (key == "quantiles" and expected):
                    expected = pytest.approx(expected, rel=1e-9, abs=1e-11)
                assert left[key] == expected, f"{name}.{key}: {left} != {right}"
