"""Saves and loads a fit: `transforms.json`, and Parquet tables of whatever grows with the log."""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping
from dataclasses import asdict, replace
from functools import reduce
from itertools import count

import pyarrow as pa
import pyarrow.parquet as pq
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from logsieve import session
from logsieve.features.steps.pipeline import Pipeline
from logsieve.jobs.transform import vocabularies
from logsieve.jobs.transform.columns import FittedPipeline
from logsieve.jobs.transform.document import (
    FORMAT_VERSION,
    HELD_OUT,
    JSON,
    ROWS,
    check_files,
    folder_of,
    held_folder_of,
    parts_in,
    read_document,
)
from logsieve.store.directories import FileDirectory
from logsieve.store.folders import full_path, open_folder, unglobbed
from logsieve.version import __version__

CONTENT = "fitted transforms"
SCRATCH = "scratch"


def checkpoint_in(out: FileDirectory) -> vocabularies.Checkpoint:
    """Checkpoint to files, which unlike a local checkpoint survive the loss of an executor."""
    numbers = count()

    def checkpoint(frame: DataFrame) -> DataFrame:
        path = out.location(f"{SCRATCH}/{next(numbers)}")
        frame.write.parquet(path)
        return frame.sparkSession.read.schema(frame.schema).parquet(unglobbed(path))

    return checkpoint


def save(fitted: FittedPipeline, out: FileDirectory) -> None:
    paths = _save_tables(fitted.tables, folder_of, out)
    paths += _save_tables(fitted.held_tables, held_folder_of, out)
    if fitted.rows is not None:
        fitted.rows.write.parquet(out.location(ROWS))
        paths.append(ROWS)
    out.folder.delete(out.staged(SCRATCH))
    files = {path: parts_in(out.folder, out.staged(path)) for path in paths}
    out.folder.write(out.staged(JSON), _document(fitted.pipeline, files))


def _save_tables(
    tables: Mapping[int, DataFrame], path_of: Callable[[int], str], out: FileDirectory
) -> list[str]:
    if numbered := [table.withColumn("table", F.lit(at)) for at, table in tables.items()]:
        together = reduce(lambda some, more: some.unionByName(more), numbered)
        together.write.partitionBy("table").parquet(out.location(path_of(0).rpartition("/")[0]))
    return [*map(path_of, tables)]


def save_for_serving(fitted: FittedPipeline, location: str) -> None:
    """Write what serving needs to the driver's own disk, which executors may not see.

    Each vocabulary passes through the driver, as it must fit into a server's memory anyway.
    """
    folder, part = open_folder(None, location), "part-0.parquet"
    for at, table in fitted.tables.items():
        content, rows = pa.BufferOutputStream(), session.table_of(table.select("level", "value"))
        pq.write_table(rows, content, write_page_checksum=True)
        folder.write(f"{folder_of(at)}/{part}", content.getvalue().to_pybytes())
    files = {folder_of(at): [part] for at in fitted.tables}
    folder.write(JSON, _document(fitted.pipeline, files))


def load(spark: SparkSession, location: str) -> FittedPipeline:
    path = full_path(spark, location.removesuffix(JSON) or ".")
    folder = open_folder(spark, path)
    pipeline, files = read_document(folder, location)
    if not folder.exists(HELD_OUT):
        files = {own: parts for own, parts in files.items() if not own.startswith(HELD_OUT)}
    check_files(folder, location, files)

    def read(own: str, columns: str) -> DataFrame:
        return spark.read.schema(columns).parquet(unglobbed(f"{path}/{own}"))

    def tables(path_of: Callable[[int], str], columns: str) -> dict[int, DataFrame]:
        numbers = range(len(pipeline.transforms))
        return {at: read(path_of(at), columns) for at in numbers if path_of(at) in files}

    fitted = FittedPipeline(pipeline, tables(folder_of, vocabularies.COLUMNS))
    if not (held := pipeline.held_out) or ROWS not in files:
        return fitted
    hashes = ", ".join(f"{name} bigint" for name in (*held.slots(held.columns), "label"))
    held_tables = tables(held_folder_of, "level string, value double")
    return replace(fitted, held_tables=held_tables, rows=read(ROWS, f"{hashes}, fold int"))


def _document(pipeline: Pipeline, files: dict[str, list[str]]) -> bytes:
    versions = {"format_version": FORMAT_VERSION, "logsieve_version": __version__}
    return _laid_out({**versions, **asdict(pipeline), "files": files}).encode()


def _laid_out(document: dict[str, object]) -> str:
    """Write one line for each transform. `indent` would write one for each vocabulary entry."""

    def as_json(value: object) -> str:
        return json.dumps(value, ensure_ascii=False, allow_nan=False)

    lines = [
        f'  "{key}": [\n    ' + ",\n    ".join(map(as_json, value)) + "\n  ]"
        if key in ("transforms", "derivations") and value and isinstance(value, list)
        else f'  "{key}": {as_json(value)}'
        for key, value in document.items()
    ]
    return "{\n" + ",\n".join(lines) + "\n}\n"
