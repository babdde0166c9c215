"""The dated tables of `nightly` in a directory: OUT/<table>/date=D."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping

import pyarrow as pa

from logsieve.errors import InputError, listing
from logsieve.store.folders import Folder, write_whole
from logsieve.store.results import PART, to_parquet

_MARK = "_nightly"


class DatedFolder:
    def __init__(self, folder: Folder, out: str, tables: Iterable[str]) -> None:
        """`tables` are all that a night may write."""
        self._folder, self._tables = folder, list(tables)
        present = folder.names("")
        if _MARK not in present and (foreign := sorted(set(present) & set(self._tables))):
            raise InputError(
                f"{out} holds {listing(foreign)}, which `nightly` did not write. Choose another "
                "--out."
            )

    @property
    def states(self) -> str:
        return self._folder.location("_states")

    def replace(self, date: str, tables: Mapping[str, pa.Table], check: Callable[[], None]) -> None:
        """`runs` goes first and comes back last, so it stands only beside its own tables."""
        self._folder.write(_MARK, b"")
        check()
        self._folder.delete(f"runs/date={date}")
        for name in sorted(self._tables, key=lambda name: name == "runs"):
            check()
            self._folder.delete(f"{name}/date={date}")
            if name in tables:
                write_whole(self._folder, f"{name}/date={date}/{PART}", to_parquet(tables[name]))
