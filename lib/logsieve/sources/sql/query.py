"""Writes SQL as text, since building it from Column objects costs a call to the JVM for each part.

Only slots and the literals made here go into that text, never a name or a level.
"""

import math
import re
from collections import defaultdict
from collections.abc import Iterable

from pyspark.sql import DataFrame

_SLOT = re.compile(r"_logsieve_\w+")


def number(value: float) -> str:
    return f"({float(value)!r}D)" if math.isfinite(value) else f"double('{float(value)}')"


def numbers(values: Iterable[float]) -> str:
    """Write a non-empty array as one string, which Spark parses far faster than many literals."""
    listed = ",".join(repr(float(value)) for value in values)
    return f"cast(split('{listed}', ',') as array<double>)"


def text(value: str) -> str:
    """Write a string in hexadecimal, safe from quotes, ${variables} and parser settings."""
    return f"string(X'{value.encode().hex()}')"


class Query:
    """Adds named expressions to a frame. Each is computed once per row, however often used."""

    def __init__(self, frame: DataFrame) -> None:
        self._frame = frame
        # A slot uses only slots of a lower depth, so those of one depth share a projection.
        self._depths: dict[str, int] = {}
        self._layers: dict[int, list[str]] = defaultdict(list)

    def let(self, sql: str) -> str:
        """Name an expression. Return its slot, for use in later ones."""
        slot = f"_logsieve_let_{len(self._depths)}"
        depth = 1 + max((self._depths.get(used, 0) for used in _SLOT.findall(sql)), default=0)
        self._depths[slot] = depth
        self._layers[depth].append(f"{sql} as {slot}")
        return slot

    def frame(self) -> DataFrame:
        frame = self._frame
        for _, layer in sorted(self._layers.items()):
            frame = frame.selectExpr("*", *layer)
        return frame
