"""How a result table is stored as Parquet, and how the tables of complete runs are read back."""

from __future__ import annotations

from collections.abc import Iterable

import pyarrow as pa
import pyarrow.parquet as pq

from logsieve.errors import InputError
from logsieve.redaction import redacted_tables
from logsieve.store.folders import Folder

Tables = dict[str, pa.Table]

FORMAT_VERSION = 1
REPORT = "report.html"
PART = "part-00000.parquet"
_TRENDS = ("daily", "alerts")
_MOST_NIGHTS = 90


def to_parquet(table: pa.Table) -> bytes:
    sink = pa.BufferOutputStream()
    pq.write_table(table, sink, write_page_checksum=True)
    return bytes(sink.getvalue())


def from_parquet(content: bytes) -> pa.Table:
    return pq.ParquetFile(pa.BufferReader(content), page_checksum_verification=True).read()


def table_path(name: str, date: str | None) -> str:
    return f"{name}/date={date}" if date else name


def require_known_format(version: int, out: str) -> None:
    if version > FORMAT_VERSION:
        raise InputError(f"{out} was written by a newer logsieve. Upgrade to use it.")


def read_result(folder: Folder, out: str) -> tuple[Tables, dict[str, Tables]]:
    """Return the newest run's tables and, for `nightly`, the trend tables of each recent date."""
    dates = [name[5:] for name in folder.names("runs") if name.startswith("date=")]
    nights = {d: run for d in dates[-_MOST_NIGHTS:] if (run := read_run(folder, out, d, _TRENDS))}
    if tables := read_run(folder, out, max(nights, default=None)):
        return tables, nights
    raise InputError(f"{out} holds no complete run: it has no table `runs`. Give a job's --out.")


def read_run(
    folder: Folder, out: str, date: str | None, names: Iterable[str] | None = None
) -> Tables:
    """Return `runs` and the named tables (by default all), or nothing if the run is incomplete."""

    def read(name: str) -> pa.Table:
        path = f"{table_path(name, date)}/{PART}"
        content = folder.read(path)
        try:
            return from_parquet(content)
        except (OSError, pa.ArrowException) as error:
            raise OSError(f"{path} is damaged ({error})") from None

    try:
        runs = read("runs")
        run = runs.to_pylist()[0]
        version, listed = run["format_version"], run["tables"]
    except (OSError, LookupError):
        return {}
    require_known_format(version, out)
    try:
        tables = {name: read(name) for name in listed if names is None or name in names}
        return redacted_tables(tables | {"runs": runs})
    except OSError as error:
        raise InputError(f"A table in {out} cannot be read: {error}") from None
