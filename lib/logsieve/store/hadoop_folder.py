"""A directory on any file system that Hadoop reaches, by way of the session's JVM."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from typing import Any

from py4j.protocol import Py4JJavaError

from logsieve.errors import InputError


@contextmanager
def _as_os_error() -> Iterator[None]:
    try:
        yield
    except Py4JJavaError as failure:
        cause = failure.java_exception.toString()
        raise (FileNotFoundError if "FileNotFound" in cause else OSError)(cause) from None


class HadoopFolder:
    """See `Folder` for what each method does."""

    def __init__(self, spark: Any, location: str) -> None:
        self._jvm = spark._jvm
        self._root = self._jvm.org.apache.hadoop.fs.Path(location)
        settings = spark._jsparkSession.sessionState().newHadoopConf()
        try:
            self._system = self._root.getFileSystem(settings)
        except Py4JJavaError as failure:
            cause = failure.java_exception.toString()
            if re.search("No FileSystem for scheme|ClassNotFound", cause):
                raise InputError(f"Spark has no file system for {location}: {cause}") from None
            raise
        self.is_local = self._system.getUri().getScheme() == "file"

    def location(self, path: str) -> str:
        return str(self._system.makeQualified(self._path(path)).toString())

    @_as_os_error()
    def exists(self, path: str) -> bool:
        return bool(self._system.exists(self._path(path)))

    @_as_os_error()
    def is_directory(self, path: str) -> bool:
        return bool(self._system.isDirectory(self._path(path)))

    def names(self, path: str) -> list[str]:
        with suppress(FileNotFoundError), _as_os_error():  # Another run may delete it meanwhile.
            if self.is_directory(path):
                listed = self._system.listStatus(self._path(path))
                return sorted(one.getPath().getName() for one in listed)
        return []

    @_as_os_error()
    def read(self, path: str) -> bytes:
        with closing(self._system.open(self._path(path))) as stream:
            return bytes(self._jvm.org.apache.commons.io.IOUtils.toByteArray(stream))

    @_as_os_error()
    def write(self, path: str, content: bytes) -> None:
        with closing(self._system.create(self._path(path), True)) as stream:
            stream.write(content)

    @_as_os_error()
    def move(self, source: str, target: str) -> None:
        self._system.mkdirs(self._path(target).getParent())
        if not self._system.rename(self._path(source), self._path(target)):
            raise OSError(f"Could not move {source} to {target} in {self._root}.")

    @_as_os_error()
    def delete(self, path: str) -> None:
        # `resume_move` would take a file that was not deleted for the new one.
        if not self._system.delete(self._path(path), True) and self.exists(path):
            raise OSError(f"Could not delete {path} in {self._root}.")

    def delete_if_empty(self, path: str) -> None:
        with suppress(Py4JJavaError):
            if self.is_directory(path):
                self._system.delete(self._path(path), False)

    def sync(self, path: str) -> None:
        """HDFS and the object stores hold several copies of a file once it is closed."""

    def _path(self, path: str) -> Any:
        return self._jvm.org.apache.hadoop.fs.Path(self._root, path) if path else self._root
