"""Publishes a run's tables so that OUT never passes for complete when it is not.

A run is first written whole under `_runs/<run_id>/new`. An earlier run's tables then step aside
into `_runs/<run_id>/old`, `runs` first, and the new ones move in, `runs` last. So `OUT/runs`
exists only beside all its tables, and a swap that was cut off can be undone by the next run.
"""

from __future__ import annotations

import json
from collections.abc import Mapping

import pyarrow as pa
import pyarrow.parquet as pq

from logsieve.errors import InputError, listing
from logsieve.store.folders import Folder, writing

FORMAT_VERSION = 1
REPORT = "report.html"
_STAGING = "_runs"
PART = "part-00000.parquet"


def to_parquet(table: pa.Table) -> bytes:
    sink = pa.BufferOutputStream()
    pq.write_table(table, sink)
    return bytes(sink.getvalue())


def from_parquet(content: bytes) -> pa.Table:
    return pq.ParquetFile(pa.BufferReader(content)).read()


def check_writable(folder: Folder, out: str, tables: list[str], overwrite: bool) -> list[str]:
    """Refuse an OUT that must not be touched. Return the tables of the run that it holds."""
    with writing(out):
        _undo_unfinished(folder)
        present = folder.names("")
    if not folder.exists("") or present == [_STAGING]:
        return []
    if not overwrite:
        raise InputError(f"{out} already exists. Choose another --out, or add --overwrite.")
    earlier = _earlier_tables(folder, out)
    if foreign := sorted(set(tables) & set(present) - set(earlier)):
        raise InputError(
            f"{out} holds {listing(foreign)}, which no earlier run wrote, so --overwrite will not "
            "replace it. Choose another --out."
        )
    return [name for name in earlier if name in present]


def publish(
    folder: Folder, out: str, tables: Mapping[str, pa.Table], run_id: str, overwrite: bool
) -> None:
    earlier = check_writable(folder, out, list(tables), overwrite)
    try:
        with writing(out):
            _swap_in(folder, f"{_STAGING}/{run_id}", tables, earlier)
    finally:
        _undo_unfinished(folder)


def _swap_in(
    folder: Folder, stage: str, tables: Mapping[str, pa.Table], earlier: list[str]
) -> None:
    for name, table in tables.items():
        folder.write(f"{stage}/new/{name}/{PART}", to_parquet(table))
    if "runs" in earlier:
        folder.move("runs", f"{stage}/old/runs")
    for name in set(earlier) - {"runs"}:
        folder.move(name, f"{stage}/old/{name}")
    # From here on, whatever stands in OUT under these names is this run's.
    folder.write(f"{stage}/placing.json", json.dumps(list(tables)).encode())
    for name in sorted(tables, key=lambda name: name == "runs"):
        folder.move(f"{stage}/new/{name}", name)


def _undo_unfinished(folder: Folder) -> None:
    """Put back what a cut-off swap had moved aside, and clear all staged files."""
    for run_id in folder.names(_STAGING):
        stage = f"{_STAGING}/{run_id}"
        if not set(folder.names(stage)) <= {"new", "old", "placing.json"}:
            continue
        if not folder.exists("runs"):
            if folder.exists(f"{stage}/placing.json"):
                for name in _placed(folder, stage):
                    folder.delete(name)
                folder.delete(f"{stage}/placing.json")
            for name in sorted(folder.names(f"{stage}/old"), key=lambda name: name == "runs"):
                folder.move(f"{stage}/old/{name}", name)
        folder.delete(stage)
    if folder.exists(_STAGING) and not folder.names(_STAGING):
        folder.delete(_STAGING)
        if not folder.names(""):
            folder.delete("")


def _placed(folder: Folder, stage: str) -> list[str]:
    try:
        names = json.loads(folder.read(f"{stage}/placing.json"))
    except ValueError:
        return []  # Cut off while the list itself was written, so nothing had moved in.
    return [name for name in folder.names("") if name in names]


def _earlier_tables(folder: Folder, out: str) -> list[str]:
    try:
        run = from_parquet(folder.read(f"runs/{PART}")).to_pylist()[0]
        version, tables = run["format_version"], run["tables"]
    except Exception:  # Whatever kept it from opening, it is not a table that a run wrote.
        return []
    if version > FORMAT_VERSION:
        raise InputError(
            f"{out} was written by a newer logsieve. Upgrade, or choose another --out."
        )
    return list(tables)
