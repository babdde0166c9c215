"""The measures of a feature by name, and the decorator with which `definitions` declares them."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, TypeVar

import pyarrow as pa

from logsieve.jobs.tables import FLOAT, Field

Source = Literal["histogram", "counts", "findings"]
Function = TypeVar("Function", bound=Callable[..., Any])


@dataclass(frozen=True)
class Definition:
    field: Field
    source: Source
    compute: Callable[..., Any]
    # A "histogram" measure that also applies to a category of two levels, read as 0 and 1.
    two_levels: bool
    # A "histogram" measure that is also called for a number with no finite values.
    without_finite: bool


MEASURES: dict[str, Definition] = {}


def measure(
    source: Source,
    type: pa.DataType = FLOAT,
    *,
    column: str | None = None,
    two_levels: bool = False,
    without_finite: bool = False,
) -> Callable[[Function], Function]:
    def declare(function: Function) -> Function:
        name, meaning = column or function.__name__, inspect.getdoc(function) or ""
        field = Field(name, type, " ".join(meaning.partition("\n\n")[0].split()))
        MEASURES[name] = Definition(field, source, function, two_levels, without_finite)
        return function

    return declare
