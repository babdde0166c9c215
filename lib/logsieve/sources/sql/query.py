"""Writes SQL as text, since building it from Column objects costs a call to the JVM for each part.

Only slots and the literals made here go into that text, never a name or a level.
"""

import math
from collections.abc import Iterable


def number(value: float) -> str:
    return f"({float(value)!r}D)" if math.isfinite(value) else f"double('{float(value)}')"


def numbers(values: Iterable[float]) -> str:
    """Write a non-empty array as one string, which Spark parses far faster than many literals."""
    listed = ",".join(repr(float(value)) for value in values)
    return f"cast(split('{listed}', ',') as array<double>)"


def text(value: str) -> str:
    """Write a string in hexadecimal, safe from quotes, ${variables} and parser settings."""
    return f"string(X'{value.encode().hex()}')"
