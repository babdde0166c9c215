"""A directory of files. A local one needs neither Java nor pyspark."""

from __future__ import annotations

import errno
import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Protocol
from urllib.parse import urlparse

from logsieve.errors import InputError, WriteError
from logsieve.locations import is_path, with_file_scheme, without_file_scheme

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

_MISTAKEN_ERRNOS = {
    *(errno.EACCES, errno.EPERM, errno.EROFS),
    *(errno.ENOENT, errno.ENOTDIR, errno.EISDIR, errno.EEXIST, errno.ENAMETOOLONG, errno.ELOOP),
}
# Another run has just deleted the path, it may not be read, or its file system offers no sync.
_CANNOT_SYNC = {errno.ENOENT, errno.EACCES, errno.EBADF, errno.EINVAL, errno.ENOTSUP, errno.ENOSYS}
# How Hadoop's file systems and the catalogs name the same mistakes.
_MISTAKEN_IN_JAVA = re.compile(
    "AccessControl|AccessDenied|(?i:permission.denied)|Forbidden|Read-only file system"
    "|ParentNotDirectory|FileAlreadyExists|UnknownStore|NoSuchBucket|NotInMountpoint|NoSuchNamespace"
)


class Folder(Protocol):
    """Paths are relative to the folder. Writing and moving create the parents they need.

    A change is durable when its method returns, so a power cut leaves what a kill would leave.
    """

    is_local: bool

    def location(self, path: str) -> str:
        """Return the path in full, as Spark takes it."""

    def exists(self, path: str) -> bool: ...

    def is_directory(self, path: str) -> bool: ...

    def names(self, path: str) -> list[str]:
        """List a directory in sorted order. A file or a missing path has no names."""

    def read(self, path: str) -> bytes: ...

    def write(self, path: str, content: bytes) -> None: ...

    def move(self, source: str, target: str) -> None: ...

    def delete(self, path: str) -> None: ...

    def delete_if_empty(self, path: str) -> None: ...

    def sync(self, path: str) -> None:
        """Make durable whatever Spark wrote under a path."""


def resume_move(folder: Folder, source: str, target: str) -> None:
    """Move whatever `target` lacks, so that this can be repeated if it is interrupted.

    An object store moves by copying and deleting, but each file arrives whole or not at all.
    """
    if not folder.exists(target):
        folder.move(source, target)
    for name in folder.names(source):
        resume_move(folder, f"{source}/{name}", f"{target}/{name}")


def open_folder(spark: SparkSession | None, location: str) -> Folder:
    """As in Spark, a path without a scheme lies on the session's default file system."""
    scheme = urlparse(location).scheme if ":/" in location else ""
    context = getattr(spark, "_sc", None)
    if scheme != "file" and getattr(context, "_jsc", None):
        from logsieve.store.hadoop_folder import HadoopFolder  # It needs py4j.

        hadoop = HadoopFolder(spark, location)
        if scheme or not hadoop.is_local:
            return hadoop
    elif scheme not in ("", "file"):
        raise InputError(
            f"Reaching {location} takes a running Spark session with its own JVM, which Spark "
            "Connect lacks. Use a local path."
        )
    return LocalFolder(Path(without_file_scheme(location)).expanduser())


def unglobbed(path: str) -> str:
    """Escape a path for Spark, which reads every path as a glob."""
    return re.sub(r"[\\*?\[\]{}]", r"\\\g<0>", path)


def full_path(spark: SparkSession | None, location: str) -> str:
    """Return a path that means the same to Spark and Python, whose working directories differ."""
    if not is_path(location):
        raise InputError(f"A transform is kept in a directory, not in {location!r}.")
    if not open_folder(spark, location).is_local:
        return location.rstrip("/")
    return with_file_scheme(os.path.realpath(os.path.expanduser(without_file_scheme(location))))


@contextmanager
def writing(out: str, advice: str = "") -> Iterator[None]:
    """A wrong path or a missing permission is the user's mistake. Any other error is not."""
    try:
        yield
    except WriteError:
        raise
    except OSError as error:
        message = f"Cannot write to {out}: {error}{advice}"
        if error.errno in _MISTAKEN_ERRNOS or _MISTAKEN_IN_JAVA.search(str(error)):
            raise InputError(message) from None
        raise WriteError(message) from error


class LocalFolder(Folder):
    is_local = True

    def __init__(self, root: Path) -> None:
        self._root = root

    def location(self, path: str) -> str:
        return with_file_scheme(str((self._root / path).absolute()))

    def exists(self, path: str) -> bool:
        return (self._root / path).exists()

    def is_directory(self, path: str) -> bool:
        return (self._root / path).is_dir()

    def names(self, path: str) -> list[str]:
        folder = self._root / path
        with suppress(FileNotFoundError, NotADirectoryError):
            return sorted(entry.name for entry in folder.iterdir())
        return []

    def read(self, path: str) -> bytes:
        return (self._root / path).read_bytes()

    def write(self, path: str, content: bytes) -> None:
        file = self._with_parent(path)
        file.write_bytes(content)
        _fsync(file, file.parent)

    def move(self, source: str, target: str) -> None:
        moved = (self._root / source).rename(self._with_parent(target))
        _fsync(moved.parent, (self._root / source).parent)

    def delete(self, path: str) -> None:
        entry = self._root / path
        if entry.is_dir():
            shutil.rmtree(entry)
        elif os.path.lexists(entry):
            entry.unlink(missing_ok=True)
        else:
            return
        _fsync(entry.parent)

    def delete_if_empty(self, path: str) -> None:
        with suppress(OSError):
            (self._root / path).rmdir()

    def sync(self, path: str) -> None:
        top = self._root / path
        _fsync(*top.rglob("*"), top, *(self._root / above for above in Path(path).parents))

    def _with_parent(self, path: str) -> Path:
        entry = self._root / path
        if missing := [folder for folder in entry.parents if not folder.exists()]:
            entry.parent.mkdir(parents=True, exist_ok=True)
            _fsync(*(folder.parent for folder in missing))
        return entry


def _fsync(*paths: Path) -> None:
    """A new name is durable only once its directory is synced too."""
    for path in paths:
        try:
            descriptor = os.open(path, os.O_RDONLY)
            try:
                os.fsync(descriptor)
            finally:
                os.close(descriptor)
        except OSError as error:
            if error.errno not in _CANNOT_SYNC:
                raise
