"""Turns off the JVM's optimising compiler for small inputs, where it costs more than it saves."""

import glob
import os
from collections.abc import Iterator, Sequence
from itertools import accumulate

_SMALL_BYTES = 32 << 20
# Each file counts as at least this large, so that the walk over many tiny files stops early.
_LEAST_FILE_BYTES = 64 << 10


def prefer_quick_start(inputs: Sequence[str]) -> None:
    """Call this only in a process that ends with its one job. The user's own JVM options win."""
    found = [[path] if os.path.exists(path) else glob.glob(path) for path in inputs]
    files = (file for paths in found for path in paths for file in _files(path))
    sizes = (max(os.path.getsize(f), _LEAST_FILE_BYTES) for f in files if os.path.isfile(f))
    # An input that matches nothing here is a table or a remote path, and may have any size.
    if all(found) and all(total <= _SMALL_BYTES for total in accumulate(sizes)):
        given = os.environ.get("SPARK_SUBMIT_OPTS", "")
        os.environ["SPARK_SUBMIT_OPTS"] = f"-XX:TieredStopAtLevel=1 {given}"


def _files(path: str) -> Iterator[str]:
    yield path
    yield from (os.path.join(top, name) for top, _, names in os.walk(path) for name in names)
