"""A frame's rows, described so that a task can read them from Parquet files without Spark.

`plan/scans.py` builds it on the driver, and `engine/parquet.py` follows it on executors.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from logsieve.features.expressions import Expression
from logsieve.sources.file_systems import FileSystems


class WhyNot(Exception):
    """Says why the direct reader cannot be used. The general reader then takes over."""


class Split(NamedTuple):
    """A range of bytes in a file. It stands for the row groups whose middle lies in it."""

    # Percent-encoded, as in file:///log/a%20b.parquet.
    uri: str
    start: int
    length: int
    # The size that Spark saw. A file of another size is another file.
    file_size: int
    # The values of the partition columns, in the form that `expressions.constants` takes.
    partition: Sequence[Any] = ()


@dataclass(frozen=True)
class Scan:
    """Files whose rows are all computed in the same way."""

    splits: Sequence[Split]
    # By slot.
    values: Mapping[str, Expression]
    # Only the rows for which this is true are read.
    condition: Expression | None = None
    case_sensitive: bool = False
    # Whether Spark takes the dates of a file that names no calendar for Julian ones.
    julian_by_default: bool = False


@dataclass(frozen=True)
class Splits:
    """The rows of all these scans together."""

    scans: Sequence[Scan]
    file_systems: FileSystems

    def without_files(self) -> Splits:
        """Return what every task needs, besides its own share of the splits."""
        return replace(self, scans=[replace(scan, splits=()) for scan in self.scans])
