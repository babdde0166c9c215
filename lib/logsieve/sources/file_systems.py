"""The one place where pyarrow, on the driver or in a task, gets at an input's files."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any
from urllib.parse import unquote, urlsplit

import pyarrow as pa
import pyarrow.fs


@dataclass(frozen=True)
class FileSystems:
    """Opens files by URI. It travels inside the tasks' function, which no plan or log shows."""

    # The arguments of pyarrow's file system, for each root such as s3a://bucket. They hold secrets.
    remote: Mapping[str, Mapping[str, Any]] = field(default_factory=dict, repr=False)

    def open(self, uri: str) -> pa.NativeFile:
        parts, root = urlsplit(uri), root_of(uri)
        if root not in self.remote:
            return pa.OSFile(unquote(parts.path))
        if root not in self._connected:
            self._connected[root] = _connect(root, self.remote[root])
        bucket = parts.netloc if parts.scheme == "s3a" else ""
        return self._connected[root].open_input_file(bucket + unquote(parts.path))

    @cached_property
    def _connected(self) -> dict[str, pa.fs.FileSystem]:
        return {}

    def __reduce__(self) -> tuple[Any, ...]:
        return FileSystems, (self.remote,)  # A task makes its own connections.


def root_of(uri: str) -> str:
    return "{}://{}".format(*urlsplit(uri)[:2])


def _connect(root: str, arguments: Mapping[str, Any]) -> pa.fs.FileSystem:
    if root.startswith("s3a:"):
        region = arguments["region"] or pa.fs.resolve_s3_region(urlsplit(root).netloc)
        return pa.fs.S3FileSystem(**{**arguments, "region": region})
    try:
        return pa.fs.HadoopFileSystem(**arguments)
    except OSError as error:
        raise OSError(
            f"{error}. With libhdfs in ARROW_LIBHDFS_DIR and Hadoop's jars in CLASSPATH, it would "
            "be read faster"
        ) from None


def hdfs_arguments(root: str) -> dict[str, Any]:
    """Port 0 stands for a name service, which libhdfs looks up in Hadoop's configuration."""
    port = urlsplit(root).port
    return {"host": root.removesuffix(f":{port}"), "port": port or 0}
