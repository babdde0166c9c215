"""Each use of the publisher behind one interface, so that one test serves them all.

A use publishes a numbered version of its result to a place. `version` says which one a reader
gets, or None if the reader can tell that there is no whole result. It fails on a mixture.
"""

import json
import shutil
from contextlib import suppress
from dataclasses import replace
from functools import cache

import pyarrow as pa
import pyarrow.parquet as pq

from logsieve.state.codec import decode
from logsieve.store.catalog import TableCatalog
from logsieve.store.days import DayStore
from logsieve.store.directories import FileDirectory, NightDirectory, TableDirectory
from logsieve.store.folders import LocalFolder, writing
from tests.jobs.nightly import stored_sample
from tests.jobs.nightly.warehouse import clicks, day, nightly, written
from tests.store.memory_catalog import MemoryCatalog

# The first day, three versions of the second, and the third.
DAYS = [clicks(n, 100 * (n + 1)).select(["click", "site"]) for n in range(5)]
OPTIONS = {"sample_rows": 0}


def tables_of(version):
    """Each version has a table and a column that the others lack."""
    names = ["features", f"only_{version}", "runs"]
    tables = {name: pa.table({"run_id": [version], f"c{version}": [0]}) for name in names}
    return tables | {
        "runs": pa.table({"run_id": [version], "format_version": [1], "tables": [names]})
    }


def complete_dates(out):
    """Return the rows read by each date that has `runs`. All its tables must be that run's."""
    found = {}
    tables = {t.name: written(out, t.name) for t in out.iterdir() if t.name[0] != "_"}
    for run in tables["runs"]:
        for name in run["tables"]:
            assert (out / name / f"date={run['date']}" / "part-00000.parquet").exists()
            ids = {row["run_id"] for row in tables[name] if row["date"] == run["date"]}
            assert ids <= {run["run_id"]}
        found[run["date"]] = run["rows_read"]
    return found


class InDirectory:
    def place(self, folder):
        return folder / "out"

    def copy(self, out, folder):
        if out.exists():
            shutil.copytree(out, folder / "out")
        return folder / "out"

    def add_foreign(self, out):
        (out / "_notes.txt").write_text("mine")

    def has_foreign(self, out):
        return (out / "_notes.txt").read_text() == "mine"

    def leftovers(self, out):
        return [*out.glob("_publishing"), *(set(out.parent.iterdir()) - {out})]

    def publish(self, out, version, overwrite=True):
        publisher = self.publisher(out, version, overwrite)
        with publisher.publishing():
            self.stage(publisher, version)

    def next_run(self, out):
        self.publisher(out, 2, overwrite=True).prepare()


class Results(InDirectory):
    def publisher(self, out, version, overwrite):
        return TableDirectory(LocalFolder(out), "out", tables_of(version), overwrite)

    def stage(self, publisher, version):
        publisher.stage_tables(tables_of(version))

    def version(self, out):
        if not (out / "runs").exists():
            return None
        tables = {t.name: pq.read_table(t) for t in out.iterdir() if t.name[0] != "_"}
        version = tables["runs"]["run_id"][0].as_py()
        assert tables == tables_of(version)
        return version


class Catalog(Results):
    def place(self, _folder):
        return MemoryCatalog()

    def copy(self, catalog, _folder):
        return MemoryCatalog(catalog.tables)

    def add_foreign(self, catalog):
        catalog.tables["p_notes"] = ([], [], None)

    def has_foreign(self, catalog):
        return "p_notes" in catalog.tables

    def leftovers(self, catalog):
        return [name for name in catalog.tables if "__" in name]

    def publisher(self, catalog, version, overwrite):
        return TableCatalog(catalog, "table:db.p", tables_of(version), overwrite)

    def version(self, catalog):
        tables = {name[2:]: one[2] for name, one in catalog.tables.items() if "__" not in name}
        tables.pop("notes", None)
        if not tables.get("runs"):
            return None
        version = tables["runs"]["run_id"][0].as_py()
        assert tables == tables_of(version)
        return version


class Fit(InDirectory):
    def publisher(self, out, _version, overwrite):
        return FileDirectory(None, str(out), "files", overwrite)

    def files(self, version):
        parts = {f"vocabularies/table=1/{version}-{n}.parquet": b"" for n in range(2)}
        return parts | {"transforms.json": str(version).encode()}

    def stage(self, publisher, version):
        for path, content in self.files(version).items():
            publisher.folder.write(publisher.staged(path), content)

    def version(self, out):
        if not (out / "transforms.json").exists():
            return None
        version = json.loads((out / "transforms.json").read_text())
        found = {str(path.relative_to(out)) for path in out.glob("vocabularies/*/*")}
        assert found == set(self.files(version)) - {"transforms.json"}
        return version


class Rows(Fit):
    def files(self, version):
        sink = pa.BufferOutputStream()
        pq.write_table(pa.table({"x": [version]}), sink)
        parts = {f"part-{version}-{n}.parquet": bytes(sink.getvalue()) for n in range(3)}
        return parts | {"_SUCCESS": b""}

    def version(self, out):
        """This reader looks at no marker, and still must never get a part of the rows."""
        with suppress(pa.ArrowInvalid, FileNotFoundError):
            if rows := pq.read_table(out).to_pylist():
                assert rows == rows[:1] * 3
                return rows[0]["x"]
        return None


class Nights(InDirectory):
    """Reruns of one date, each of which stores a day with its tables."""

    def store(self, out):
        names = {name for version in range(4) for name in tables_of(version)}
        publisher = NightDirectory(LocalFolder(out), "out", names)
        return DayStore(LocalFolder(out / "_states"), publisher, {"out": [".."], "input": []})

    def publish(self, out, version, overwrite=True):
        store = self.store(out)
        store.recover()
        with writing("out"), store.new_run(day(1), f"id{version}") as run:
            stored = replace(_stored_day(), date=day(1), names=[str(version)])
            store.commit(run, stored, tables_of(version))

    def next_run(self, out):
        self.store(out).recover()
        assert self.store(out).read(day(1)).names == [str(self.version(out))]

    def version(self, out):
        found = {path.parent.name: path for path in out.glob(f"[!_]*/date={day(1)}")}
        if "runs" not in found:
            return None
        tables = {name: pq.read_table(path, partitioning=None) for name, path in found.items()}
        version = tables["runs"]["run_id"][0].as_py()
        assert tables == tables_of(version)
        return version


@cache
def _stored_day():
    day = decode(next(stored_sample.FOLDER.rglob("day.v1.arrow")).read_bytes())
    return replace(day, gauges=[])


class RealNights(InDirectory):
    """The real job. Its versions are reruns of the second day."""

    def place(self, folder):
        nightly({day(0): DAYS[0]}, folder / "out", **OPTIONS)
        return folder / "out"

    def publish(self, out, version, overwrite=True):
        nightly({day(1): DAYS[version]}, out, **OPTIONS)

    def next_run(self, out):
        """A night of another date, whose window must hold the day that OUT's tables show."""
        nightly({day(2): DAYS[4]}, out, **OPTIONS)
        rows = complete_dates(out)
        assert rows[day(2)] == rows.get(day(1), rows[day(0)]) + len(DAYS[4])

    def version(self, out):
        rows = complete_dates(out)
        assert rows[day(0)] == len(DAYS[0])
        sizes = [len(DAYS[0]) + len(table) for table in DAYS]
        return sizes.index(rows[day(1)]) if day(1) in rows else None
