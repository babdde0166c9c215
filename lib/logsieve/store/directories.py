"""Publishes into a directory: a run's tables, a night's tables, or a transform's files."""

from __future__ import annotations

import json
import re
from abc import abstractmethod
from collections.abc import Iterable, Mapping

import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession

from logsieve.errors import InputError, listing
from logsieve.store.folders import Folder, full_path, open_folder, resume_move, unglobbed
from logsieve.store.loading import (
    FORMAT_VERSION,
    PART,
    read_run,
    require_known_format,
    table_path,
    to_parquet,
)
from logsieve.store.publisher import WORK_ENTRY, Publisher, Record, require_overwrite

# Readers of Parquet skip names that start with an underscore.
_WORK = "_publishing"
_MANIFEST = "_logsieve.json"
_NIGHTLY = "_nightly"
# Readers take these as the sign of a complete result, so they are removed first and placed last.
_COMPLETE = ("runs", "transforms.json", "snapshot.json", "_SUCCESS", _MANIFEST)
# A run with this table also writes this file, from the column `transforms` of `runs`.
_DISCOVERED, _CONFIGURATION = "discovered", "transforms.yaml"
_INCOMPLETE = "incomplete.parquet"


class Directory(Publisher):
    """A stage holds `new`, which mirrors OUT, and `replaces.json`, the paths to delete there."""

    def __init__(self, folder: Folder, out: str, kind: str) -> None:
        super().__init__(out, kind)
        self.folder = folder

    def staged(self, path: str = "") -> str:
        """Return where in `folder` to stage a path of the new result."""
        return f"{_WORK}/stage_{self._id}/new/{path}".rstrip("/")

    @abstractmethod
    def _replaced(self, record: Record) -> list[str]:
        """Return the paths in OUT that the staged result replaces."""

    def _seal(self, record: Record) -> None:
        self._write_entry(f"stage_{self._id}/replaces.json", json.dumps(self._replaced(record)))

    def _refuse_foreign(self, paths: Iterable[str]) -> None:
        if foreign := sorted(paths):
            raise InputError(
                f"{self.out} holds {listing(foreign)}, which no earlier run wrote, so this run "
                "will not replace it. Move it away, or choose another --out."
            )

    def _present(self, names: Iterable[str]) -> list[str]:
        """Keep the names that OUT holds. So a damaged record cannot name a path outside it."""
        return sorted(set(names) & set(self.folder.names("")))

    def _install(self, stage: str, record: Record) -> None:
        folder, stage = self.folder, f"{_WORK}/{stage}"
        # Once anything has moved in, a second attempt must not delete it.
        if not folder.exists(f"{stage}/cleared"):
            replaced = json.loads(folder.read(f"{stage}/replaces.json"))
            for path in sorted(replaced, key=lambda path: path.split("/")[0] not in _COMPLETE):
                self._require_claim()
                folder.delete(path)
            folder.write(f"{stage}/cleared", b"")
        for name in sorted(folder.names(f"{stage}/new"), key=lambda name: name in _COMPLETE):
            self._require_claim()
            resume_move(folder, f"{stage}/new/{name}", name)

    def _is_new(self) -> bool:
        return not self.folder.exists("") or self.folder.names("") == [_WORK]

    def _release(self) -> None:
        super()._release()
        self.folder.delete_if_empty(_WORK)
        self.folder.delete_if_empty("")

    def _entries(self) -> list[str]:
        return [name for name in self.folder.names(_WORK) if re.fullmatch(WORK_ENTRY, name)]

    def _read_entry(self, name: str) -> str:
        return self.folder.read(f"{_WORK}/{name}").decode()

    def _write_entry(self, name: str, text: str) -> None:
        try:
            self.folder.write(f"{_WORK}/{name}", text.encode())
        except FileNotFoundError:  # A run that was ending has just removed the empty work area.
            self.folder.write(f"{_WORK}/{name}", text.encode())

    def _delete_entry(self, name: str) -> None:
        self.folder.delete(f"{_WORK}/{name}")


class TableDirectory(Directory):
    """One run's tables, as OUT/<table>."""

    def __init__(self, folder: Folder, out: str, names: Iterable[str], overwrite: bool) -> None:
        super().__init__(folder, out, "result tables")
        self._names, self._overwrite = list(names), overwrite
        self._names += [_CONFIGURATION] if _DISCOVERED in self._names else []

    def stage_tables(self, tables: Mapping[str, pa.Table], date: str | None = None) -> None:
        for name, table in tables.items():
            self.folder.write(self.staged(f"{table_path(name, date)}/{PART}"), to_parquet(table))
        if text := _configuration(tables):
            self.folder.write(self.staged(_CONFIGURATION), text.encode())

    def _check(self) -> list[str]:
        """Also return the tables of the run that OUT holds."""
        if self._is_new():
            return []
        for name in self.folder.names("_runs"):
            if self.folder.names(f"_runs/{name}/old"):
                raise _killed_swap(self.out, self.folder.location(f"_runs/{name}/old"))
        require_overwrite(self.out, self._overwrite)
        earlier = self._listed(None)
        self._refuse_foreign(set(self._present(self._names)) - set(earlier))
        return earlier

    def _replaced(self, record: Record) -> list[str]:
        return self._check()

    def _listed(self, date: str | None) -> list[str]:
        """Return the tables that the complete run in OUT, or that of a date, says it wrote."""
        run = read_run(self.folder, self.out, date, names=[])
        files = [_CONFIGURATION] if _configuration(run) else []
        return self._present([*run["runs"]["tables"][0].as_py(), *files]) if run else []


class NightDirectory(TableDirectory):
    """The tables of `nightly`, as OUT/<table>/date=D. `names` are all that a night may write."""

    def __init__(self, folder: Folder, out: str, names: Iterable[str]) -> None:
        super().__init__(folder, out, names, overwrite=True)
        self.kind = "nightly tables"

    def default_states(self) -> str:
        return self.folder.location("_states")

    def _check(self) -> list[str]:
        present = self.folder.names("")
        if _NIGHTLY not in present and (foreign := sorted(set(present) & set(self._names))):
            raise InputError(
                f"{self.out} holds {listing(foreign)}, which `nightly` did not write. Choose "
                "another --out."
            )
        return self._names

    def _replaced(self, record: Record) -> list[str]:
        """A user's own table may have a name that this monitor never writes, such as `metrics`."""
        date = record["date"]
        listed = self._listed(date)
        unlisted = set(self.folder.names(self.staged())) & set(self._check()) - set(listed)
        in_the_way = [p for name in unlisted if self.folder.exists(p := table_path(name, date))]
        # A night whose `runs` is lost or damaged can be run again. Its tables are known by name.
        self._refuse_foreign(
            path
            for path in in_the_way
            if listed or {n for n in self.folder.names(path) if n[0] != "."} - {PART}
        )
        return [table_path(name, date) for name in listed] + in_the_way

    def _seal(self, record: Record) -> None:
        self.folder.write(self.staged(_NIGHTLY), b"")
        super()._seal(record)


class FileDirectory(Directory):
    """Files that are read as one thing: fitted transforms, or transformed rows.

    A manifest lists what a run wrote, so that --overwrite spares the user's own files.
    """

    def __init__(self, spark: SparkSession | None, out: str, kind: str, overwrite: bool) -> None:
        self.path, self._overwrite = full_path(spark, out), overwrite
        super().__init__(open_folder(spark, self.path), out, kind)
        parent, _, name = self.path.rpartition("/")
        if not name or parent.endswith(":/"):
            raise InputError(f"--out must be a directory below the root, not {out}.")
        self._set_aside = open_folder(spark, f"{parent}/_{name}.old")

    def location(self, path: str = "") -> str:
        """Return where Spark may stage a path of the new result."""
        return f"{self.path}/{self.staged(path)}"

    def stage_rows(self, frame: DataFrame) -> None:
        frame.write.parquet(self.location())

    def read_rows(self, like: DataFrame) -> DataFrame:
        return like.sparkSession.read.schema(like.schema).parquet(unglobbed(self.path))

    def _check(self) -> list[str]:
        """Also return the names that an earlier run wrote."""
        if self._set_aside.exists(_MANIFEST):
            raise _killed_swap(self.out, self._set_aside.location(""))
        if self._is_new():
            return []
        require_overwrite(self.out, self._overwrite)
        if self.folder.is_directory("") and not self.folder.names(""):
            return []
        try:
            manifest = json.loads(self.folder.read(_MANIFEST))
            version, kind = manifest["format_version"], manifest["content"]
        except (OSError, ValueError, LookupError, TypeError):
            version, kind = FORMAT_VERSION, None
        require_known_format(version, self.out)
        if kind != self.kind:
            raise InputError(
                f"{self.out} does not hold {self.kind} of an earlier run, so --overwrite will not "
                "replace it. Choose another --out."
            )
        return self._present([*manifest["names"], _MANIFEST])

    def _replaced(self, record: Record) -> list[str]:
        earlier, in_the_way = self._check(), self._present(self.folder.names(self.staged()))
        self._refuse_foreign(name for name in set(in_the_way) - set(earlier) if name[0] != ".")
        return sorted({*earlier, *in_the_way})

    def _seal(self, record: Record) -> None:
        names = [*self.folder.names(self.staged()), _MANIFEST]
        manifest = {"format_version": FORMAT_VERSION, "content": self.kind, "names": names}
        self.folder.sync(self.staged())
        self.folder.write(self.staged(_MANIFEST), json.dumps(manifest).encode())
        super()._seal(record)

    def _install(self, stage: str, record: Record) -> None:
        """Meanwhile, a file that is not Parquet makes readers fail rather than miss some rows."""
        self.folder.write(_INCOMPLETE, b"logsieve is replacing these files, or was interrupted.\n")
        super()._install(stage, record)
        self.folder.delete(_INCOMPLETE)


def _killed_swap(out: str, earlier: str) -> InputError:
    return InputError(
        f"A run of an earlier logsieve was killed while it replaced {out}, and left the former "
        f"result in {earlier}. Move what you need out of there, delete that folder and {out}'s "
        "own tables or files, and run again."
    )


def _configuration(tables: Mapping[str, pa.Table] | None) -> str | None:
    runs = (tables or {}).get("runs")
    return runs["transforms"][0].as_py() if runs and "transforms" in runs.column_names else None
