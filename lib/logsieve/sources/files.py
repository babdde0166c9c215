"""Lists an input's files through Spark, so that any file system it reaches will do."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from urllib.parse import unquote

from pyspark.sql import DataFrameReader, SparkSession
from pyspark.sql.types import StringType, StructField, StructType

from logsieve import session
from logsieve.columns.spec import Column, slot_at
from logsieve.errors import InputError, listing
from logsieve.store.folders import open_folder, unglobbed

_FORMATS = {"parquet": "parquet", "pq": "parquet", "orc": "orc", "avro": "avro"}
_FORMATS |= {"json": "json", "jsonl": "json", "ndjson": "json", "csv": "csv", "tsv": "csv"}
_FORMATS |= {"libsvm": "libsvm", "svm": "libsvm", "svmlight": "libsvm"}
_COMPRESSED = re.compile(r"\.(gz|bz2|deflate|snappy|lz4|zst)$")
_UNREADABLE = ("zip", "xz", "tar", "7z", "xlsx", "xls")
_TABLE_MARKERS = {
    "_delta_log": "delta",
    ".hoodie": "hudi",
    "metadata/version-hint.text": "iceberg",
}


@dataclass(frozen=True)
class Files:
    description: str
    # The paths or globs to give Spark, and the files that it finds there.
    paths: list[str]
    found: list[str]
    # Partition columns such as day=2024-01-02, each with its values.
    partitions: dict[str, list[str]]
    # The folder above the partition folders, if `paths` lie below it.
    base: str | None = None

    def only(self, found: list[str]) -> Files:
        """Narrow the input to some of its files, and keep its partition columns."""
        folders = found[0].split("/")[:-1]
        named = [unquote(folder.partition("=")[0]) if "=" in folder else "" for folder in folders]
        first = next(iter(self.partitions), None)
        base = "/".join(folders[: named.index(first)]) if first in named else None
        paths = [unglobbed(_with_scheme(path)) for path in found]
        return replace(self, paths=paths, found=found, base=base and _with_scheme(base))

    def reader(self, spark: SparkSession) -> DataFrameReader:
        return spark.read.option("basePath", self.base) if self.base else spark.read

    def schema(self, names: Sequence[str]) -> StructType:
        """Type every column as text. Spark would otherwise read the folder id=007 as 7."""
        return StructType([StructField(name, StringType()) for name in (*names, *self.partitions)])

    def partition_slots(self, start: int) -> list[str]:
        return [slot_at(start + index) for index in range(len(self.partitions))]

    def partition_columns(self, start: int) -> tuple[list[Column], dict[str, list[str]]]:
        slots = dict(zip(self.partition_slots(start), self.partitions, strict=True))
        columns = [Column(name, slot, "text") for slot, name in slots.items()]
        return columns, {slot: self.partitions[name] for slot, name in slots.items()}

    def format_by_name(self) -> str | None:
        endings = {_COMPRESSED.sub("", p.lower()).rpartition(".")[2]: p for p in self.found}
        for ending in set(_UNREADABLE) & set(endings):
            raise InputError(
                f"Spark cannot read {endings[ending]}. Unpack it, or save it as CSV or Parquet."
            )
        formats = {_FORMATS[ending]: path for ending, path in endings.items() if ending in _FORMATS}
        if len(formats) > 1:
            names = listing(os.path.basename(path) for path in formats.values())
            raise InputError(
                f"The input {self.description} mixes formats ({names}). Narrow it with a glob."
            )
        return next(iter(formats), None)


def list_files(spark: SparkSession, inputs: Sequence[str], description: str) -> Files:
    paths = [_as_spark_path(spark, path) for path in inputs]
    listed = spark.read.text(paths)
    found = sorted(re.sub("^file:/+", "/", unquote(uri)) for uri in listed.inputFiles())
    if not found:
        raise InputError(
            f"The input {description} is empty: it holds no files with data. Spark skips those "
            "whose names start with _ or a dot."
        )
    partitions = {
        name: sorted(
            {
                unquote(value)
                for path in found
                for key, _, value in (folder.partition("=") for folder in path.split("/")[:-1])
                if unquote(key) == name and value != "__HIVE_DEFAULT_PARTITION__"
            }
        )
        for name in listed.columns[1:]
    }
    return Files(description, paths, found, partitions)


def refuse_table_formats(spark: SparkSession, inputs: Sequence[str]) -> None:
    """Refuse the files of a Delta, Iceberg or Hudi table, which still hold its deleted rows."""
    if session.is_connect(spark):
        return
    for path in inputs[:100]:
        folder = open_folder(spark, path)
        kinds = [kind for marker, kind in _TABLE_MARKERS.items() if folder.exists(marker)]
        kinds += ["iceberg" for name in folder.names("metadata") if name.endswith(".metadata.json")]
        if kinds:
            raise InputError(
                f"{path} is a {kinds[0].title()} table, and its files are not its rows. Read it "
                f"with --format {kinds[0]}, or as table:NAME."
            )


def _as_spark_path(spark: SparkSession, path: str) -> str:
    """Escape an existing local path, and resolve it from Python's directory, not the JVM's."""
    if "://" in path or not session.is_local(spark) or not open_folder(spark, path).is_local:
        return path
    path = os.path.expanduser(path.removeprefix("file:"))
    base, pattern = (os.path.abspath(path), "") if os.path.exists(path) else (os.getcwd(), path)
    return os.path.join(unglobbed(base), pattern) if pattern else unglobbed(base)


def _with_scheme(found: str) -> str:
    """Mark a local path as local, since the session's default file system may be HDFS."""
    return f"file:{found}" if found.startswith("/") else found
