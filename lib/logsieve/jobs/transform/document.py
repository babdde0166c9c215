"""Reads `transforms.json`, and finds the files of its large vocabularies. It needs no Spark."""

from __future__ import annotations

import json
from collections.abc import Mapping

from pydantic import TypeAdapter

from logsieve.errors import InputError
from logsieve.features.steps.pipeline import Pipeline
from logsieve.jobs.transform.steps import OPS
from logsieve.store.folders import Folder

FORMAT_VERSION = 2
JSON = "transforms.json"
# What only `apply` needs, for the rows of the fit.
HELD_OUT = "held_out"
ROWS = f"{HELD_OUT}/rows"


def read_document(folder: Folder, location: str) -> tuple[Pipeline, dict[str, list[str]]]:
    """Return the pipeline, and the names of the Parquet files in each folder."""
    if not folder.exists(JSON):
        raise InputError(
            f"{location} holds no {JSON}. Name the directory that `logsieve transform fit` wrote."
        )
    try:
        document = json.loads(folder.read(JSON))
        is_newer = document["format_version"] > FORMAT_VERSION
        pipeline = None if is_newer else TypeAdapter(Pipeline).validate_python(document)
        files = {} if is_newer else dict(document["files"])
        if document["format_version"] == 1:
            files = {folder_of(int(at)): parts for at, parts in files.items()}
    except OSError as error:
        raise InputError(f"Cannot read {location}: {error}") from None
    except (ValueError, KeyError, TypeError, AttributeError):
        raise damaged(location, f"{JSON} is not as a fit writes it") from None
    if not pipeline or any(one.op not in OPS for one in pipeline.transforms):
        raise InputError(f"{location} was written by a newer logsieve. Upgrade to apply it.")
    if "history" in pipeline.enriching:
        # Format 1 left a delay of 0s out.
        pipeline.enriching.setdefault("label_delay", "0s")
    return pipeline, files


def check_files(folder: Folder, location: str, files: Mapping[str, list[str]]) -> None:
    """A lost file would turn its levels into unseen ones, with no sign of it."""
    for path, parts in files.items():
        if parts_in(folder, path) != parts:
            raise damaged(location, f"the files in {path} are not the fit's")


def damaged(location: str, how: str) -> InputError:
    return InputError(f"{location} is damaged: {how}. Copy it again, or fit it again.")


def folder_of(table: int) -> str:
    return f"vocabularies/table={table}"


def held_folder_of(table: int) -> str:
    return f"{HELD_OUT}/values/table={table}"


def parts_in(folder: Folder, path: str) -> list[str]:
    return [name for name in folder.names(path) if not name.startswith((".", "_"))]
