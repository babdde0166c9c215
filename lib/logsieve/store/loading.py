"""Opens the tables that complete runs left in OUT."""

from __future__ import annotations

from collections.abc import Iterable

import pyarrow as pa

from logsieve.errors import InputError
from logsieve.store.folders import Folder
from logsieve.store.results import FORMAT_VERSION, PART, from_parquet

Tables = dict[str, pa.Table]

_TRENDS = ("daily", "alerts")
_MOST_NIGHTS = 90


def read_result(folder: Folder, out: str) -> tuple[Tables, dict[str, Tables]]:
    """The newest run's tables. Of `nightly`, also what each recent date adds to the trends."""
    dates = [name[5:] for name in folder.names("runs") if name.startswith("date=")]
    nights = {d: run for d in dates[-_MOST_NIGHTS:] if (run := read_run(folder, out, d, _TRENDS))}
    if tables := read_run(folder, out, max(nights, default=None)):
        return tables, nights
    raise InputError(f"{out} holds no complete run: it has no table `runs`. Give a job's --out.")


def read_run(
    folder: Folder, out: str, date: str | None, names: Iterable[str] | None = None
) -> Tables:
    """`runs` and the named tables, by default all. Nothing if the run is not complete."""

    def read(name: str) -> pa.Table:
        path = f"{name}/date={date}/{PART}" if date else f"{name}/{PART}"
        return from_parquet(folder.read(path))

    try:
        runs = read("runs")
        run = runs.to_pylist()[0]
    except (OSError, pa.ArrowInvalid):
        return {}
    if run["format_version"] > FORMAT_VERSION:
        raise InputError(f"{out} was written by a newer logsieve. Upgrade to read it.")
    try:
        return {n: read(n) for n in run["tables"] if names is None or n in names} | {"runs": runs}
    except (OSError, pa.ArrowInvalid) as error:
        raise InputError(f"A table in {out} cannot be read: {error}") from None
