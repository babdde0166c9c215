"""Recovers what a killed run of logsieve 0.1.0 left. That release swapped results by renaming."""

from __future__ import annotations

import json
import re
from contextlib import suppress
from dataclasses import dataclass

from logsieve.store.folders import Folder


def table_stages(folder: Folder) -> list[str]:
    stages = [f"_runs/{name}" for name in folder.names("_runs")]
    return [stage for stage in stages if set(folder.names(stage)) <= {"new", "old", "placing.json"}]


def undo_table_swaps(folder: Folder) -> None:
    """Put back the tables that were moved to `old`. `placing.json` lists those that moved in."""
    for stage in table_stages(folder):
        if not folder.exists("runs"):
            if folder.exists(f"{stage}/placing.json"):
                with suppress(ValueError):  # If the list is cut short, nothing had moved in.
                    for name in json.loads(folder.read(f"{stage}/placing.json")):
                        folder.delete(name)
                folder.delete(f"{stage}/placing.json")
            for name in sorted(folder.names(f"{stage}/old"), key=lambda name: name == "runs"):
                folder.merge(f"{stage}/old/{name}", name)
        folder.delete(stage)
        folder.delete_if_empty("_runs")


@dataclass(frozen=True)
class DirectorySwap:
    """A transform was staged in `_<name>.new-<id>`, and the earlier one moved to `_<name>.old`."""

    parent: Folder
    name: str

    def remains(self) -> list[str]:
        staged = re.escape(f"_{self.name}.new-") + "[0-9a-f]{12}"
        found = [name for name in self.parent.names("") if re.fullmatch(staged, name)]
        if self.parent.exists(f"_{self.name}.old/_logsieve.json"):
            found.append(f"_{self.name}.old")
        return found

    def settle(self) -> None:
        """Put the earlier result back or, if the new one is in place, only the user's own files."""
        parent, old, remains = self.parent, f"_{self.name}.old", self.remains()
        if old in remains:
            manifest = parent.read(f"{old}/_logsieve.json")
            is_replaced = parent.exists(f"{self.name}/_logsieve.json")
            skipped = json.loads(manifest)["names"] if is_replaced else []
            for name in set(parent.names(old)) - {*skipped, "_logsieve.json"}:
                parent.merge(f"{old}/{name}", f"{self.name}/{name}")
            parent.merge(f"{old}/_logsieve.json", f"{self.name}/_logsieve.json")
        for name in remains:
            parent.delete(name)
