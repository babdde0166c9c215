"""Saves and loads a fit: `transforms.json`, and a Parquet table for each large vocabulary."""

from __future__ import annotations

import json
from dataclasses import asdict
from functools import reduce
from itertools import count

from pydantic import TypeAdapter
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from logsieve import __version__
from logsieve.errors import InputError
from logsieve.jobs.transform import vocabularies
from logsieve.jobs.transform.pipeline import FittedPipeline, Pipeline
from logsieve.jobs.transform.steps import OPS
from logsieve.store.directories import FileDirectory
from logsieve.store.folders import full_path, open_folder, unglobbed

FORMAT_VERSION = 1
JSON = "transforms.json"
CONTENT = "fitted transforms"
_SCRATCH = "scratch"


def checkpoint_in(out: FileDirectory) -> vocabularies.Checkpoint:
    """Checkpoint to files, which unlike a local checkpoint survive the loss of an executor."""
    numbers = count()

    def checkpoint(frame: DataFrame) -> DataFrame:
        path = out.location(f"{_SCRATCH}/{next(numbers)}")
        frame.write.parquet(path)
        return frame.sparkSession.read.schema(frame.schema).parquet(unglobbed(path))

    return checkpoint


def save(fitted: FittedPipeline, out: FileDirectory) -> None:
    tables = [table.withColumn("table", F.lit(at)) for at, table in fitted.tables.items()]
    if tables:
        together = reduce(lambda some, more: some.unionByName(more), tables)
        together.write.partitionBy("table").parquet(out.location("vocabularies"))
    out.folder.delete(out.staged(_SCRATCH))
    document = {
        "format_version": FORMAT_VERSION,
        "logsieve_version": __version__,
        **asdict(fitted.pipeline),
        "files": {at: _parts(out.folder.names(out.staged(_folder_of(at)))) for at in fitted.tables},
    }
    out.folder.write(out.staged(JSON), _laid_out(document).encode())


def load(spark: SparkSession, location: str) -> FittedPipeline:
    path = full_path(spark, location.removesuffix(JSON) or ".")
    folder = open_folder(spark, path)
    if not folder.exists(JSON):
        raise InputError(
            f"{location} holds no {JSON}. Name the directory that `logsieve transform fit` wrote."
        )
    damaged = f"{location} is damaged: {{}}. Copy it again, or fit it again."
    try:
        document = json.loads(folder.read(JSON))
        is_newer = document["format_version"] > FORMAT_VERSION
        pipeline = None if is_newer else TypeAdapter(Pipeline).validate_python(document)
        files = {} if is_newer else {int(at): parts for at, parts in document["files"].items()}
    except OSError as error:
        raise InputError(f"Cannot read {location}: {error}") from None
    except (ValueError, KeyError, TypeError, AttributeError):
        raise InputError(damaged.format(f"{JSON} is not as a fit writes it")) from None
    if not pipeline or any(one.op not in OPS for one in pipeline.transforms):
        raise InputError(f"{location} was written by a newer logsieve. Upgrade to apply it.")
    tables = {}
    for at, parts in files.items():
        # A lost file would turn its levels into unseen ones, with no sign of it.
        if _parts(folder.names(_folder_of(at))) != parts:
            raise InputError(damaged.format(f"the files in {_folder_of(at)} are not the fit's"))
        reader = spark.read.schema(vocabularies.COLUMNS)
        tables[at] = reader.parquet(unglobbed(f"{path}/{_folder_of(at)}"))
    return FittedPipeline(pipeline, tables)


def _folder_of(table: int) -> str:
    return f"vocabularies/table={table}"


def _parts(names: list[str]) -> list[str]:
    return [name for name in names if not name.startswith((".", "_"))]


def _laid_out(document: dict[str, object]) -> str:
    """Write one line for each transform. `indent` would write one for each vocabulary entry."""

    def as_json(value: object) -> str:
        return json.dumps(value, ensure_ascii=False, allow_nan=False)

    lines = [
        f'  "{key}": [\n    ' + ",\n    ".join(map(as_json, value)) + "\n  ]"
        if key == "transforms" and isinstance(value, list)
        else f'  "{key}": {as_json(value)}'
        for key, value in document.items()
    ]
    return "{\n" + ",\n".join(lines) + "\n}\n"
