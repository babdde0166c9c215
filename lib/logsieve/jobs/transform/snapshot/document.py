"""`snapshot.json`, which describes a snapshot's Parquet tables. It needs no Spark."""

from __future__ import annotations

import hashlib
import json
from dataclasses import asdict, dataclass
from typing import Annotated

from pydantic import Field, TypeAdapter

from logsieve.features.recipe import Part
from logsieve.features.steps.pipeline import Pipeline
from logsieve.jobs.transform.document import read_json
from logsieve.store.folders import Folder
from logsieve.version import __version__

FORMAT_VERSION = 1
JSON = "snapshot.json"
# The folders of each key's current values, and of the side tables.
CURRENT, TABLES = "current", "tables"


@dataclass(frozen=True)
class About:
    """Its fields are the keys of the JSON. Times are in microseconds."""

    # See `digest_of`.
    fit: str
    recipe: list[Annotated[Part, Field(discriminator="kind")]]
    late: list[str]
    # For each stream of each history and then of its prior: its number, and the earliest time that
    # it can answer for.
    streams: list[tuple[int, int]]
    # How far a row's time may lie before the latest events.
    patience: int
    # About how much memory it takes in a server.
    bytes: int
    # The names of the Parquet files in each folder.
    files: dict[str, list[str]]

    def as_json(self) -> str:
        versions = {"format_version": FORMAT_VERSION, "logsieve_version": __version__}
        return json.dumps(versions | asdict(self), ensure_ascii=False, indent=1)


def digest_of(pipeline: Pipeline) -> str:
    """Fits with the same derived, joined and history columns can share a snapshot."""
    recipe = [pipeline.derive, pipeline.joined, pipeline.enriching]
    return hashlib.sha256(json.dumps(recipe, sort_keys=True).encode()).hexdigest()[:16]


def read(folder: Folder, location: str) -> About:
    parse = TypeAdapter(About).validate_python
    return read_json(folder, location, JSON, "snapshot", FORMAT_VERSION, parse)
