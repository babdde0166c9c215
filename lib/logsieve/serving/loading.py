"""Opens a stored fit, and its snapshot, without Spark."""

from __future__ import annotations

import os
from collections.abc import Collection, Sequence
from dataclasses import replace

import pyarrow as pa
import pyarrow.parquet as pq

from logsieve.columns.decode import contiguous
from logsieve.errors import InputError
from logsieve.features.history.definition import Definition
from logsieve.features.history.online import Store
from logsieve.features.history.waiting import Waiting
from logsieve.features.lookups import Table
from logsieve.features.recipe import SideTable
from logsieve.features.steps.pipeline import Pipeline
from logsieve.jobs.transform.document import JSON, check_files, damaged, folder_of, read_document
from logsieve.jobs.transform.snapshot import document
from logsieve.jobs.transform.snapshot.task import EVENTS, WAITING, stored_events
from logsieve.serving.histories import Live
from logsieve.serving.loaded import Loaded, Snapshot
from logsieve.store.folders import Folder, open_folder

Location = str | os.PathLike[str]


def load(
    fitted: Location,
    supplied: Collection[str] | None,
    snapshot: Location | None = None,
    most_bytes: float = 0,
) -> Loaded:
    """With `supplied` None, every column that only Spark can derive counts as supplied."""
    location = os.fspath(fitted)
    folder = open_folder(None, location.removesuffix(JSON) or ".")
    pipeline, files = read_document(folder, location)
    transforms = []
    for one in pipeline.transforms:
        params = {key: value for key, value in one.params.items() if not key.endswith("_folds")}
        if (at := params.get("table")) is not None:
            table = _read(folder, location, folder_of(at), files[folder_of(at)], ["level", "value"])
            params |= {"levels": contiguous(table["level"]), "values": table["value"].to_numpy()}
        transforms.append(replace(one, params=params))
    state = None if snapshot is None else _snapshot(os.fspath(snapshot), pipeline, most_bytes)
    supplied = [supplied] if isinstance(supplied, str) else supplied
    return Loaded(replace(pipeline, transforms=transforms), supplied, state)


def _snapshot(location: str, pipeline: Pipeline, most_bytes: float) -> Snapshot:
    folder = open_folder(None, location)
    about = document.read(folder, location)
    if about.fit != document.digest_of(pipeline):
        raise InputError(
            f"{location} is a snapshot for a fit with other histories, joins or derived columns. "
            "Make one for this fit with `logsieve transform snapshot`."
        )
    if about.bytes > most_bytes:
        raise InputError(
            f"{location} would take {about.bytes / 1e9:,.3g} GB of memory; the limit is "
            f"{most_bytes / 1e9:,.3g} GB. Load the tables in its folder `{document.CURRENT}` into "
            "a feature store, load the fit without a snapshot, and pass those columns in with each "
            "row. Or use shorter windows, or raise `most_bytes` if the process has the room."
        )

    def table(path: str) -> pa.Table:
        return _read(folder, location, path, about.files[path])

    tables = {
        part.subject: Table(table(f"{document.TABLES}/{at}"), part.subject, part.asof)
        for at, part in enumerate(about.recipe)
        if isinstance(part, SideTable)
    }
    if not about.streams:
        return Snapshot(about.recipe, tables, None, about.late)
    events, streams, stores = table(EVENTS), iter(about.streams), dict[str, list[Store]]()
    for part in (part for part in about.recipe if isinstance(part, Definition)):
        for history in part.plan({own.name: own.name for own in part.readings}).histories:
            stores[history.makes[0]] = [
                Store(stream.layout, stored_events(events, number, stream.layout), since)
                for stream, (number, since) in zip(history.streams, streams, strict=False)
            ]
    marks, times, bits = (column.to_numpy() for column in table(WAITING).columns)
    waiting = Waiting(marks, times, bits, about.late)
    return Snapshot(about.recipe, tables, Live(stores, waiting, about.patience), about.late)


def _read(
    folder: Folder, location: str, path: str, parts: Sequence[str], columns: list[str] | None = None
) -> pa.Table:
    check_files(folder, location, {path: list(parts)})
    try:
        files = (pa.BufferReader(folder.read(f"{path}/{name}")) for name in parts)
        readers = (
            pq.ParquetFile(one, page_checksum_verification=True, coerce_int96_timestamp_unit="us")
            for one in files
        )
        return pa.concat_tables(reader.read(columns) for reader in readers)
    except (OSError, pa.ArrowException) as error:
        raise damaged(location, f"a file in {path} cannot be read ({error})") from None
