"""The one place where pyarrow, on the driver or in a task, gets at an input's files."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING
from urllib.parse import unquote, urlsplit

import pyarrow as pa

from logsieve.sources.splits import WhyNot

if TYPE_CHECKING:
    from pyspark.sql import SparkSession


@dataclass(frozen=True)
class FileSystems:
    """Opens files by URI. It travels inside the tasks' function, which no plan or log shows."""

    def open(self, uri: str) -> pa.NativeFile:
        return pa.OSFile(unquote(urlsplit(uri).path))


def file_systems(spark: SparkSession, uris: Iterable[str]) -> FileSystems:
    """Return what opens these files as the session would, or raise WhyNot."""
    if others := {uri.partition(":")[0] for uri in uris} - {"file"}:
        raise WhyNot(f"the files are on {min(others)}://, which only Spark can open")
    return FileSystems()
