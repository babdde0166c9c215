"""Saves and loads a fit: `transforms.json`, and Parquet tables of whatever grows with the log."""

from __future__ import annotations

import json
from dataclasses import asdict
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
    VOCABULARIES,
    check_files,
    folder_of,
    parts_in,
    read_document,
)
from logsieve.jobs.transform.emitted import Checkpoint
from logsieve.jobs.transform.packs import PACKS
from logsieve.store.directories import FileDirectory
from logsieve.store.folders import full_path, open_folder, unglobbed
from logsieve.version import __version__

CONTENT = "fitted transforms"
SCRATCH = "scratch"


def checkpoint_in(out: FileDirectory) -> Checkpoint:
    """Checkpoint to files, which unlike a local checkpoint survive the loss of an executor."""
    numbers = count()

    def checkpoint(frame: DataFrame) -> DataFrame:
        path = out.location(f"{SCRATCH}/{next(numbers)}")
        frame.write.parquet(path)
        return frame.sparkSession.read.schema(frame.schema).parquet(unglobbed(path))

    return checkpoint


def save(fitted: FittedPipeline, out: FileDirectory) -> None:
    paths = [*map(folder_of, fitted.tables)]
    if numbered := [table.withColumn("table", F.lit(at)) for at, table in fitted.tables.items()]:
        together = reduce(lambda some, more: some.unionByName(more), numbered)
        together.write.partitionBy("table").parquet(out.location(VOCABULARIES))
    if fitted.packs is not None:
        fitted.packs.write.parquet(out.location(HELD_OUT))
        paths.append(HELD_OUT)
    out.folder.delete(out.staged(SCRATCH))
    files = {path: parts_in(out.folder, out.staged(path)) for path in paths}
    out.folder.write(out.staged(JSON), _document(fitted.pipeline, files))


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
        files.pop(HELD_OUT, None)
    check_files(folder, location, files)

    def read(own: str, columns: str) -> DataFrame:
        return spark.read.schema(columns).parquet(unglobbed(f"{path}/{own}"))

    numbers = [one.params["table"] for one in pipeline.transforms if "table" in one.params]
    tables = {at: read(folder_of(at), vocabularies.COLUMNS) for at in numbers}
    return FittedPipeline(pipeline, tables, read(HELD_OUT, PACKS) if HELD_OUT in files else None)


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
