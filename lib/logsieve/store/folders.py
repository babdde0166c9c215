"""A directory on this machine, or on any file system that Hadoop reaches."""

from __future__ import annotations

import re
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import wraps
from pathlib import Path
from typing import Any, ParamSpec, Protocol, TypeVar
from urllib.parse import urlparse

from py4j.protocol import Py4JJavaError
from pyspark.sql import SparkSession

from logsieve.errors import InputError


class Folder(Protocol):
    """Paths are relative to the folder. Writing and moving create the parents they need."""

    is_local: bool

    def location(self, path: str) -> str:
        """The path in full, as Spark takes it."""

    def exists(self, path: str) -> bool: ...

    def names(self, path: str) -> list[str]:
        """What a directory holds; nothing if it is no directory."""

    def read(self, path: str) -> bytes: ...

    def write(self, path: str, content: bytes) -> None: ...

    def move(self, source: str, target: str) -> None: ...

    def delete(self, path: str) -> None: ...


def open_folder(spark: SparkSession | None, location: str) -> Folder:
    """A bare path means what it means to Spark: one on the session's default file system."""
    scheme = urlparse(location).scheme if ":/" in location else ""
    context = getattr(spark, "_sc", None)
    if scheme != "file" and getattr(context, "_jsc", None):
        hadoop = HadoopFolder(spark, location)
        if scheme or not hadoop.is_local:
            return hadoop
    elif scheme not in ("", "file"):
        raise InputError(
            f"Reaching {location} takes a running Spark session with its own JVM, which Spark "
            "Connect lacks. Use a local path."
        )
    return LocalFolder(Path("/" + location[5:].lstrip("/") if scheme else location).expanduser())


def unglobbed(path: str) -> str:
    """Spark reads every path as a glob."""
    return re.sub(r"[\\*?\[\]{}]", r"\\\g<0>", path)


def write_whole(folder: Folder, path: str, content: bytes) -> None:
    """Readers see all of a new file or none: a rename that copies still lands one whole object."""
    draft = f"{path.rpartition('/')[0]}/_writing"
    folder.write(draft, content)
    folder.move(draft, path)


@contextmanager
def writing(out: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"Cannot write to {out}: {error}") from None


class LocalFolder:
    is_local = True

    def __init__(self, root: Path) -> None:
        self._root = root

    def location(self, path: str) -> str:
        return f"file://{(self._root / path).absolute()}"

    def exists(self, path: str) -> bool:
        return (self._root / path).exists()

    def names(self, path: str) -> list[str]:
        folder = self._root / path
        with suppress(FileNotFoundError, NotADirectoryError):
            return sorted(entry.name for entry in folder.iterdir())
        return []

    def read(self, path: str) -> bytes:
        return (self._root / path).read_bytes()

    def write(self, path: str, content: bytes) -> None:
        self._with_parent(path).write_bytes(content)

    def move(self, source: str, target: str) -> None:
        (self._root / source).rename(self._with_parent(target))

    def delete(self, path: str) -> None:
        if (self._root / path).is_dir():
            shutil.rmtree(self._root / path)
        else:
            (self._root / path).unlink(missing_ok=True)

    def _with_parent(self, path: str) -> Path:
        (self._root / path).parent.mkdir(parents=True, exist_ok=True)
        return self._root / path


Given = ParamSpec("Given")
Found = TypeVar("Found")


def _as_os_error(call: Callable[Given, Found]) -> Callable[Given, Found]:
    @wraps(call)
    def calling(*given: Given.args, **named: Given.kwargs) -> Found:
        try:
            return call(*given, **named)
        except Py4JJavaError as failure:
            raise OSError(failure.java_exception.toString()) from None

    return calling


class HadoopFolder:
    def __init__(self, spark: Any, location: str) -> None:
        self._jvm = spark._jvm
        self._root = self._jvm.org.apache.hadoop.fs.Path(location)
        self._system = self._root.getFileSystem(spark._jsparkSession.sessionState().newHadoopConf())
        self.is_local = self._system.getUri().getScheme() == "file"

    def location(self, path: str) -> str:
        return str(self._system.makeQualified(self._path(path)).toString())

    @_as_os_error
    def exists(self, path: str) -> bool:
        return bool(self._system.exists(self._path(path)))

    @_as_os_error
    def names(self, path: str) -> list[str]:
        if not self._system.isDirectory(self._path(path)):
            return []
        return sorted(one.getPath().getName() for one in self._system.listStatus(self._path(path)))

    @_as_os_error
    def read(self, path: str) -> bytes:
        stream = self._system.open(self._path(path))
        try:
            return bytes(self._jvm.org.apache.commons.io.IOUtils.toByteArray(stream))
        finally:
            stream.close()

    @_as_os_error
    def write(self, path: str, content: bytes) -> None:
        stream = self._system.create(self._path(path), True)
        try:
            stream.write(content)
        finally:
            stream.close()

    @_as_os_error
    def move(self, source: str, target: str) -> None:
        self._system.mkdirs(self._path(target).getParent())
        if not self._system.rename(self._path(source), self._path(target)):
            raise OSError(f"Could not move {source} to {target} in {self._root}.")

    @_as_os_error
    def delete(self, path: str) -> None:
        self._system.delete(self._path(path), True)

    def _path(self, path: str) -> Any:
        return self._jvm.org.apache.hadoop.fs.Path(self._root, path) if path else self._root
