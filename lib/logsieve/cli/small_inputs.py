"""Starts the JVM sooner for an input that is read before optimised code would pay."""

import glob
import os
from collections.abc import Iterator, Sequence
from itertools import accumulate, chain

_SMALL_BYTES = 32 << 20
# So that many tiny files are not all listed twice.
_LEAST_FILE_BYTES = 64 << 10


def prefer_quick_start(inputs: Sequence[str]) -> None:
    """Only for a process that ends with this one job. The user's own JVM options come later."""
    found = [[path] if os.path.exists(path) else glob.glob(path) for path in inputs]
    sizes = (max(size, _LEAST_FILE_BYTES) for paths in found for size in _sizes(paths))
    if all(found) and all(total <= _SMALL_BYTES for total in accumulate(sizes)):
        given = os.environ.get("SPARK_SUBMIT_OPTS", "")
        os.environ["SPARK_SUBMIT_OPTS"] = f"-XX:TieredStopAtLevel=1 {given}"


def _sizes(paths: Sequence[str]) -> Iterator[int]:
    for path in paths:
        inside = (os.path.join(top, name) for top, _, names in os.walk(path) for name in names)
        yield from map(os.path.getsize, filter(os.path.isfile, chain([path], inside)))
