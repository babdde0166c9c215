"""Reads `transforms.json`, and finds the files of its large vocabularies. It needs no Spark."""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from pydantic import TypeAdapter

from logsieve.errors import InputError
from logsieve.features.steps.pipeline import Pipeline
from logsieve.jobs.transform.steps import OPS
from logsieve.store.folders import Folder

FORMAT_VERSION = 2
JSON = "transforms.json"
VOCABULARIES = "vocabularies"
# What only `apply` needs, for the rows of the fit.
HELD_OUT = "held_out"
_NEWER = "{} was written by a newer logsieve. Upgrade to use it."

T = TypeVar("T")


def read_document(folder: Folder, location: str) -> tuple[Pipeline, dict[str, list[str]]]:
    """Return the pipeline, and the names of the Parquet files in each folder."""

    def parse(document: Any) -> tuple[Pipeline, dict[str, list[str]]]:
        files = dict(document["files"])
        if document["format_version"] == 1:
            files = {folder_of(int(at)): parts for at, parts in files.items()}
        return TypeAdapter(Pipeline).validate_python(document), files

    pipeline, files = read_json(folder, location, JSON, "fit", FORMAT_VERSION, parse)
    if any(one.op not in OPS for one in pipeline.transforms):
        raise InputError(_NEWER.format(location))
    if "history" in pipeline.enriching:
        # Format 1 left a delay of 0s out.
        pipeline.enriching.setdefault("label_delay", "0s")
    return pipeline, files


def read_json(
    folder: Folder, location: str, name: str, command: str, version: int, parse: Callable[[Any], T]
) -> T:
    """Parse the file that describes what a command of `transform` wrote, up to this version."""
    if not folder.exists(name):
        raise InputError(
            f"{location} holds no {name}. Name the directory that `logsieve transform {command}` "
            "wrote."
        )
    try:
        document = json.loads(folder.read(name))
        if document["format_version"] <= version:
            return parse(document)
    except OSError as error:
        raise InputError(f"Cannot read {location}: {error}") from None
    except (ValueError, KeyError, TypeError, AttributeError):
        raise damaged(location, f"{name} is not as a {command} writes it") from None
    raise InputError(_NEWER.format(location))


def check_files(folder: Folder, location: str, files: Mapping[str, list[str]]) -> None:
    """A lost file would turn its levels into unseen ones, with no sign of it."""
    for path, parts in files.items():
        if parts_in(folder, path) != parts:
            raise damaged(location, f"the files in {path} are not the fit's")


def damaged(location: str, how: str) -> InputError:
    return InputError(f"{location} is damaged: {how}. Copy it again, or fit it again.")


def folder_of(table: int) -> str:
    return f"{VOCABULARIES}/table={table}"


def parts_in(folder: Folder, path: str) -> list[str]:
    return [name for name in folder.names(path) if not name.startswith((".", "_"))]
