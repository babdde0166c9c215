"""Writes a directory beside OUT and then swaps the two, so that a failure leaves OUT whole.

The new content is written to `_<OUT>.new-<id>`. An earlier OUT steps aside to `_<OUT>.old`, and
the new one takes its name. The next run settles whatever a killed one left.

This is for an OUT that is read as one thing: fitted transforms, or the rows that they made. Result
tables share their OUT with stored days, and so are swapped inside it, by `results`.
"""

from __future__ import annotations

import json
import os
import re
import uuid
from collections.abc import Iterator
from contextlib import contextmanager

from pyspark.sql import SparkSession

from logsieve.errors import InputError
from logsieve.locations import is_path
from logsieve.store.folders import open_folder, writing

FORMAT_VERSION = 1
# Lists what a run wrote. Readers of Parquet skip names that start with an underscore.
MARKER = "_logsieve.json"


def full_path(spark: SparkSession | None, location: str) -> str:
    """The same place to Spark and to Python, whose working directories may differ."""
    if not is_path(location):
        raise InputError(f"A transform is kept in a directory, not in {location!r}.")
    if not open_folder(spark, location).is_local:
        return location.rstrip("/")
    return "file:" + os.path.realpath(os.path.expanduser(re.sub("^file:/*", "/", location)))


class Stage:
    """`content` says what OUT holds; --overwrite replaces only content of the same kind."""

    def __init__(self, spark: SparkSession | None, out: str, content: str, overwrite: bool) -> None:
        self.target = full_path(spark, out)
        parent, _, self._name = self.target.rpartition("/")
        if not self._name or parent.endswith(":/"):
            raise InputError(f"--out must be a directory below the root, not {out}.")
        self._out, self._content, self._overwrite = out, content, overwrite
        self._parent = open_folder(spark, parent + "/")
        self._local = parent.removeprefix("file:")
        self._old, self._news = f"_{self._name}.old", f"_{self._name}.new-"
        self._new = self._news + uuid.uuid4().hex[:12]
        # Where Spark may write.
        self.path = f"{parent}/{self._new}"

    @contextmanager
    def writing(self) -> Iterator[None]:
        """Refuses an OUT that must not be touched on entry, and publishes on a clean exit."""
        with writing(self._out):
            self._settle()
            self._check()
            self.write(MARKER, self._marker([]))
        try:
            yield
            with writing(self._out):
                if not self._parent.exists(f"{self._new}/{MARKER}"):
                    raise OSError("another run began to write there, and cleared this one's files")
                self._check()
                self.write(MARKER, self._marker(self._parent.names(self._new)))
                if self._parent.exists(self._name):
                    self._parent.move(self._name, self._old)
                self._parent.move(self._new, self._name)
        finally:
            with writing(self._out):
                self._settle()

    def write(self, path: str, content: bytes) -> None:
        with writing(self._out):
            self._parent.write(f"{self._new}/{path}", content)

    def names(self, path: str) -> list[str]:
        return self._parent.names(f"{self._new}/{path}")

    def delete(self, path: str) -> None:
        self._parent.delete(f"{self._new}/{path}")

    def _marker(self, names: list[str]) -> bytes:
        marker = {"format_version": FORMAT_VERSION, "content": self._content, "names": names}
        return json.dumps(marker).encode()

    def _check(self) -> None:
        if self._parent.exists(self._old):
            raise InputError(f"Cannot write to {self._out}: {self._old} beside it is in the way.")
        if not self._parent.exists(self._name):
            return
        if not self._overwrite:
            raise InputError(
                f"{self._out} already exists. Choose another --out, or add --overwrite."
            )
        if self._own(self._name) is None:
            raise InputError(
                f"{self._out} does not hold {self._content} of an earlier run, so --overwrite will "
                "not replace it. Choose another --out."
            )

    def _own(self, directory: str) -> list[str] | None:
        """What an earlier run wrote there. None if it is a file, or holds only other things."""
        if os.path.isdir(f"{self._local}/{directory}") and not self._parent.names(directory):
            return []
        try:
            marker = json.loads(self._parent.read(f"{directory}/{MARKER}"))
            version, content, names = marker["format_version"], marker["content"], marker["names"]
        except Exception:  # Whatever kept it from opening, no run wrote it.
            return None
        if version > FORMAT_VERSION:
            raise InputError(f"{self._out} was written by a newer logsieve. Upgrade it.")
        return names if content == self._content else None

    def _settle(self) -> None:
        """Undo a swap that was cut off, or finish it: the user's own files move to the new OUT."""
        parent = self._parent
        if parent.exists(self._old) and (own := self._own(self._old)) is not None:
            if not parent.exists(self._name):
                parent.move(self._old, self._name)
            else:
                for name in set(parent.names(self._old)) - set(own):
                    if not parent.exists(f"{self._name}/{name}"):
                        parent.move(f"{self._old}/{name}", f"{self._name}/{name}")
                parent.delete(self._old)
        for name in parent.names(""):
            if re.fullmatch(re.escape(self._news) + "[0-9a-f]{12}", name):
                parent.delete(name)
