"""Lists an input's files through Spark, so that any file system it reaches will do."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import takewhile
from urllib.parse import unquote

from py4j.protocol import Py4JJavaError
from pyspark.errors import AnalysisException, PySparkException
from pyspark.sql import Column as Expression
from pyspark.sql import DataFrame, DataFrameReader, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.types import StringType, StructField, StructType

from logsieve import session
from logsieve.columns.spec import Column, backticked, slot_at
from logsieve.errors import EmptyInput, InputError, counted, listing
from logsieve.locations import with_file_scheme, without_file_scheme
from logsieve.sources.plan.scans import listed_files
from logsieve.store.folders import open_folder, unglobbed
from logsieve.store.loading import PART

_FORMATS = {"parquet": "parquet", "pq": "parquet", "orc": "orc", "avro": "avro"}
_FORMATS |= {"json": "json", "jsonl": "json", "ndjson": "json", "csv": "csv", "tsv": "csv"}
_FORMATS |= {"libsvm": "libsvm", "svm": "libsvm", "svmlight": "libsvm"}
_COMPRESSED = re.compile(r"\.(gz|bz2|deflate|snappy|lz4|zst)$")
_UNREADABLE = ("zip", "xz", "tar", "7z", "xlsx", "xls")
# What exports leave beside their data: Athena's x.csv.metadata and its manifest, Redshift's
# manifest, checksums and a README.
_BESIDE_DATA = re.compile(
    r"(?i)(\.(metadata|crc|md5|sha1|sha256|md)|manifest|/(manifest\.json|readme(\.txt)?)"
    r"|[0-9a-f]{12}-manifest\.csv)$"
)
# Folders such as 2024/05/01/13, in which streams deliver one table.
_DATED_FOLDERS = re.compile(r"/(19|20)\d\d[-\d/]*$")
_RUNS = re.compile(rf"(.*/)runs/(date=[^/]*/)?{PART}")
# By format, the folder that a table of it has at its root, and the ending of some files in that.
_TABLE_MARKERS = {
    "delta": ("_delta_log", ""),
    "hudi": (".hoodie", ""),
    "iceberg": ("metadata", ".metadata.json"),
}
# Below so many inputs, tables are looked for.
_MOST_ROOTS = 100
_GLOB = re.compile(r"(?<!\\)[*?\[{]")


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
    # Files below the paths that Spark passes over, because of the folders that they are in.
    # After `list_files`, only those of another kind than the input's are left.
    unread: list[str] = field(default_factory=list)

    def only(self, found: list[str]) -> Files:
        """Narrow the input to some of its files, and keep its partition columns."""
        folders = found[0].split("/")[:-1]
        named = [depth for depth, folder in enumerate(folders) if "=" in folder]
        base = "/".join(folders[: named[-len(self.partitions)]]) if self.partitions else None
        paths = [unglobbed(with_file_scheme(path)) for path in found]
        return replace(self, paths=paths, found=found, base=base and with_file_scheme(base))

    def reader(self, spark: SparkSession) -> DataFrameReader:
        # Spark writes a checksum for each page of a Parquet file, but checks it only on request.
        reader = spark.read.option("parquet.page.verify-checksum.enabled", True)
        return reader.option("basePath", self.base) if self.base else reader

    def schema(self, names: Sequence[str]) -> StructType:
        """Type every column as text. Spark would otherwise read the folder id=007 as 7."""
        return StructType([StructField(name, StringType()) for name in (*names, *self.partitions)])

    def typed_frame(self, spark: SparkSession, kind: str) -> DataFrame:
        """Read files that carry their own types. The partition columns come last, as text."""
        # Without mergeSchema, a column that one file lacks may vanish.
        frame = self.reader(spark).format(kind).option("mergeSchema", True).load(self.paths)
        fields = frame.schema.fields
        return self.read(spark, kind, fields) if self.partitions else frame

    def read(self, spark: SparkSession, kind: str, fields: Sequence[StructField]) -> DataFrame:
        """Read these stored columns, and then the partition columns as text."""
        partitions = {name.lower() for name in self.partitions}
        stored = [column for column in fields if column.name.lower() not in partitions]
        schema = StructType([*stored, *self.schema([]).fields])
        return self.reader(spark).format(kind).schema(schema).load(self.paths)

    def cautions(self) -> list[str]:
        if not self.unread:
            return []
        return [f"The input also holds {_named(self.unread)} of another kind, left unread."]

    def partitions_in_slots(self, start: int) -> list[Expression]:
        """Select the partition columns of a frame of these files, as the slots from `start` on."""
        columns, _ = self.partition_columns(start)
        return [F.col(backticked(column.name)).alias(column.slot) for column in columns]

    def partition_columns(self, start: int) -> tuple[list[Column], dict[str, list[str]]]:
        slots = {slot_at(at): name for at, name in enumerate(self.partitions, start)}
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
    """Return the files that Spark reads at these paths, with their partition columns."""
    paths = [_as_spark_path(spark, path) for path in inputs]
    checked = _refuse_table_formats(spark, map(_fixed_part, paths))
    files = None
    if len(paths) > 1 or _GLOB.search(paths[0]):
        # Only below a base path does Spark take the inputs' own folders for partitions.
        with suppress(PySparkException, Py4JJavaError):
            files = _listed(spark, Files(description, paths, [], {}, _common_folder(paths)))
    if not files or not files.partitions or files.unread:
        files = _listed(spark, Files(description, paths, [], {}))
    files = _settled(files)
    if not files.found:
        raise EmptyInput(
            f"The input {description} is empty: it holds no files with data. Spark skips those "
            "whose names start with _ or a dot."
        )
    _refuse_table_formats(spark, {path.rpartition("/")[0] for path in files.found}, checked)
    return files


def _settled(files: Files) -> Files:
    """Leave out what is no data. Read the data that Spark would pass over, or refuse the input."""
    is_named = {_fixed_part(path) for path in files.paths}.__contains__
    found = [path for path in files.found if is_named(path) or not _BESIDE_DATA.search(path)]
    # An earlier run may have written its tables below the input.
    outs = tuple({match[1] for path in files.unread if (match := _RUNS.fullmatch(path))})
    unread = [p for p in files.unread if not _BESIDE_DATA.search(p) and not p.startswith(outs)]
    if unread and not files.partitions and _are_one_table(files.paths, found, unread):
        found, unread = sorted(found + unread), []
    if found != files.found:
        files = files.only(found) if found else replace(files, found=[])
    kinds = set(map(_kind, found))
    if data := [path for path in unread if not found or _kind(path) in kinds]:
        top = _fixed_part(files.paths[0])
        way_out = f"To read them too, name their folders as inputs, as in '{top}/*'."
        if files.partitions:
            own = f"{next(iter(files.partitions))}=*"
            way_out = f"Move them into a partition's folder, or leave them out with '{top}/{own}'."
        elif found:
            way_out += f" To leave them out, give a glob of files, such as '{top}/{_glob(found)}'."
        raise InputError(
            f"Spark would pass over {_named(data)} of {files.description}: it reads a folder's own "
            f"files, or else those in its partition folders. {way_out}"
        )
    return replace(files, unread=unread)


def _are_one_table(paths: Sequence[str], found: Sequence[str], below: Sequence[str]) -> bool:
    """Whether the files in subfolders surely belong to the input. An archive/ may hold copies."""
    # All that lies in a partition belongs to it, as in Hive's dt=1/HIVE_UNION_SUBDIR_1.
    if all("=" in os.path.basename(path) for path in paths):
        return True
    folders = [os.path.dirname(path) for path in below]
    tops = {_DATED_FOLDERS.sub("", folder) for folder in folders}
    return not found and len(tops) == 1 and all(map(_DATED_FOLDERS.search, folders))


def _kind(path: str) -> str:
    """Return a file's format by its name, or else its ending."""
    ending = os.path.splitext(_COMPRESSED.sub("", path.lower()))[1][1:]
    return _FORMATS.get(ending, "" if ending.isdigit() else ending)


def _glob(found: Sequence[str]) -> str:
    name = os.path.basename(found[0])
    return f"*{ending}" if (ending := os.path.splitext(name)[1]) else f"{name[0]}*"


def _listed(spark: SparkSession, files: Files) -> Files:
    frame = files.reader(spark).text(files.paths)
    names = frame.columns[1:]
    if not (listed := listed_files(frame)):
        everything = spark.read.option("recursiveFileLookup", True).text(files.paths)
        listed = [*map(unquote, frame.inputFiles())], [*map(unquote, everything.inputFiles())]
    offered, seen = map(_data_files, listed)
    # The values only suggest the columns' types. Those in the rows come from Spark.
    values: dict[str, set[str]] = {name: set() for name in names}
    found = []
    for path in sorted(offered):
        folders = (folder.partition("=") for folder in path.split("/")[:-1])
        own = {unquote(name).lower(): unquote(value) for name, _, value in folders}
        # Spark offers a file that lies beside the partition folders, but does not read it.
        if all(name.lower() in own for name in names):
            found.append(path)
            for name in names:
                values[name].add(own[name.lower()])
    partitions = {name: sorted(values[name] - {"__HIVE_DEFAULT_PARTITION__"}) for name in names}
    return replace(files, found=found, partitions=partitions, unread=sorted(seen - {*found}))


def _data_files(uris: Iterable[str]) -> set[str]:
    """Leave out Parquet's summary files, such as _metadata, which Spark lists but does not read."""
    paths = map(without_file_scheme, uris)
    return {path for path in paths if not os.path.basename(path).startswith("_")}


def _named(paths: Sequence[str]) -> str:
    names = listing(dict.fromkeys("/".join(path.split("/")[-3:]) for path in paths), 2)
    return f"{counted(len(paths), 'file')} ({names})"


@dataclass(frozen=True)
class Absence:
    """The files that lack a column, of `total` files. As text, it follows the column's name."""

    lacking: Sequence[str]
    total: int

    def __str__(self) -> str:
        return (
            f"is not in {len(self.lacking):,} of the {self.total:,} files, such as "
            f"{os.path.basename(self.lacking[0])}, and is missing in their rows."
        )


def absences(groups: Sequence[tuple[Sequence[str], Iterable[str]]]) -> dict[str, Absence]:
    """Given groups of files and their columns, return the files that lack each, where some do."""
    held = [(files, dict.fromkeys(names)) for files, names in groups]
    total = sum(len(files) for files, _ in groups)
    return {
        name: Absence(lacking, total)
        for name in dict.fromkeys(name for _, names in held for name in names)
        if (lacking := [file for files, names in held if name not in names for file in files])
    }


def _fixed_part(path: str) -> str:
    """Return a path up to its first glob, without the escapes that `unglobbed` adds."""
    if glob := _GLOB.search(path):
        path = path[: glob.start()].rpartition("/")[0]
    return re.sub(r"\\(.)", r"\1", path).rstrip("/")


def _common_folder(paths: Sequence[str]) -> str:
    by_depth = zip(*(_fixed_part(path).split("/") for path in paths), strict=False)
    return "/".join(names[0] for names in takewhile(lambda names: len({*names}) == 1, by_depth))


def _refuse_table_formats(
    spark: SparkSession, paths: Iterable[str], checked: Iterable[str] = ()
) -> list[str]:
    """Refuse paths in a Delta, Iceberg or Hudi table, whose files still hold its deleted rows.

    Return the folders that were looked at.
    """
    roots = sorted({root for path in paths for root in _possible_roots(path)} - {*checked})
    for root in roots[:_MOST_ROOTS]:
        if kind := table_format(spark, root):
            raise InputError(
                f"{root} is a {kind.title()} table, and its files are not its rows. Read it there "
                f"with --format {kind}, or as table:NAME, and choose partitions with --where."
            )
    return roots


def _possible_roots(path: str) -> list[str]:
    """Where a table that holds `path` would start: above its partitions, or its data folder."""
    stem = re.sub(r"(/[^/]*=[^/]*)+(/[^/]*\.parquet)?$|/[^/]*\.parquet$", "", path)
    roots = [stem, stem.rpartition("/")[0], f"{stem}/".rpartition("/data/")[0]]
    return [root for root in roots if re.search(r"[^/:]$", root)]


def table_format(spark: SparkSession, root: str) -> str | None:
    """Return "delta", "iceberg" or "hudi" if such a table starts at this folder."""
    if session.is_connect(spark):  # The client may not reach the files, so the server looks.
        for kind, (marker, ending) in _TABLE_MARKERS.items():
            with suppress(AnalysisException):
                pattern = f"{unglobbed(root)}/{marker}/*{ending}"
                if spark.read.format("binaryFile").load(pattern).inputFiles():
                    return kind
        return None
    with suppress(OSError):  # The user need not be allowed to see the folders above the input.
        folder = open_folder(spark, root)
        for kind, (marker, ending) in _TABLE_MARKERS.items():
            if folder.exists(marker) and (
                not ending or any(name.endswith(ending) for name in folder.names(marker))
            ):
                return kind
    return None


def _as_spark_path(spark: SparkSession, path: str) -> str:
    """Escape an existing local path, and resolve it from Python's directory, not the JVM's."""
    if "://" in path or not session.is_local(spark) or not open_folder(spark, path).is_local:
        return path
    path = os.path.expanduser(without_file_scheme(path))
    base, pattern = (os.path.abspath(path), "") if os.path.exists(path) else (os.getcwd(), path)
    return os.path.join(unglobbed(base), pattern) if pattern else unglobbed(base)
