"""Reads `transforms.json`, and finds the files of its large vocabularies. It needs no Spark."""

from __future__ import annotations

import json

from pydantic import TypeAdapter

from logsieve.errors import InputError
from logsieve.jobs.transform.pipeline import Pipeline
from logsieve.jobs.transform.steps import OPS
from logsieve.store.folders import Folder

FORMAT_VERSION = 1
JSON = "transforms.json"


def read_document(folder: Folder, location: str) -> tuple[Pipeline, dict[int, list[str]]]:
    """Return the pipeline, and the names of each table's files in `folder_of` it."""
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
    if "history" in pipeline.enriching:
        # Format 1 left a delay of 0s out.
        pipeline.enriching.setdefault("label_delay", "0s")
    for at, parts in files.items():
        # A lost file would turn its levels into unseen ones, with no sign of it.
        if parts_in(folder, folder_of(at)) != parts:
            raise InputError(damaged.format(f"the files in {folder_of(at)} are not the fit's"))
    return pipeline, files


def folder_of(table: int) -> str:
    return f"vocabularies/table={table}"


def parts_in(folder: Folder, path: str) -> list[str]:
    return [name for name in folder.names(path) if not name.startswith((".", "_"))]
