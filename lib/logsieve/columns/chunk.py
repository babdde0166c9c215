"""The rows that a task's kernels see at one time."""

from collections.abc import Sequence
from typing import Protocol

import pyarrow as pa


class Chunk(Protocol):
    """An Arrow table, or an object like it that decodes a column only when it is asked for."""

    @property
    def column_names(self) -> Sequence[str]: ...

    def __len__(self) -> int: ...

    def column(self, slot: str, /) -> pa.ChunkedArray: ...


def number_of(chunk: Chunk) -> int:
    """Return a number that tells a chunk from the others of its scan, or 0 if it has none.

    The direct reader numbers its chunks, alike in all the tasks that read the same rows.
    """
    return getattr(chunk, "number", 0)
