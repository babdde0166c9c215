"""A fitted list of transforms. The fields of these classes are the keys of `transforms.json`."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, Literal

from logsieve.columns.spec import ColumnType, Kind
from logsieve.features.recipe import Derivation

SUPERVISED = ("woe", "target")
EMBEDDINGS = ("tsne", "lle", "spectral")
# The ops that look each value up in a vocabulary.
ENCODINGS = ("ordinal", "count", "count_rank", *SUPERVISED)
_INTEGER_VALUED = ("binarize", "bin", "ordinal", "one_hot", "hash", "count", "count_rank")
# A variance below this share of the squared mean is only the rounding error of equal values.
ROUNDING = 1e-30
# An embedding ignores scaled values beyond this, whose squared distances would overflow.
FARTHEST = 1e150

# The fold of a row that equals rows of several folds. It gets the value of an unseen level.
UNKNOWN_FOLD = -1

Params = dict[str, Any]


@dataclass(frozen=True)
class Input:
    """How the fit read a column. A later log is read the same way, whatever its format."""

    kind: Kind
    missing: list[str]
    # Whether it is a text file's categorical column of numbers, in which 7.0 is 7.
    is_key: bool = False


@dataclass(frozen=True)
class Transform:
    """One op on one column, or on the several columns that the op combines."""

    op: str
    columns: list[str]
    outputs: list[str]
    reads: Literal["number", "level"]
    # The step's options and, after the fit, the fitted parameters.
    params: Params
    # The number of the scan that fits it, from 1. It is 0 if there is nothing to fit.
    scan: int = 0

    @property
    def output_type(self) -> ColumnType:
        if self.op == "hierarchical" or (self.op, self.reads) == ("cross", "level"):
            return "text"
        return "integer" if self.op in _INTEGER_VALUED else "float"


@dataclass(frozen=True)
class Folds:
    """In format 1, a row's fold is a hash of the seed and of its levels in these columns."""

    count: int
    columns: list[str]
    seed: int


@dataclass(frozen=True)
class HeldOut:
    """Describes the rows that woe and target were fitted on, which get values made without them."""

    # The columns by which a row is known. The label is not one of them.
    columns: list[str]
    label: str
    # How those and the label are read.
    inputs: dict[str, Input]
    rows: int = 0
    folds: int = 0
    # If the folds are periods, the column of the time, and its greatest value rounded down.
    time: str | None = None
    last: int | None = None
    # The number of each fold's period, by which the stored rows name it.
    periods: list[int] = field(default_factory=list)
    # Whether many rows are equal in all the columns, without being copies of one event.
    are_alike: bool = False

    def slots(self, names: Iterable[str]) -> list[str]:
        """Name the columns of the stored rows that hold the hashes of these columns."""
        return [f"hash_{self.columns.index(name)}" for name in names]


@dataclass(frozen=True)
class Pipeline:
    inputs: dict[str, Input]
    transforms: list[Transform]
    folds: Folds | None = None
    derive: list[str] = field(default_factory=list)
    not_missing: list[str] = field(default_factory=list)
    # Describes the run of the fit: its input, rows, scans and warnings.
    record: dict[str, Any] = field(default_factory=dict)
    # How a float32 is read. A fit that lacks this key takes 0.3 for 0.30000001192….
    float32: Literal["decimal", "widened"] = "widened"
    held_out: HeldOut | None = None
    # The names of the columns that each --join gave, by the option's text.
    joined: dict[str, list[str]] = field(default_factory=dict)
    # The other options that --join and --history need to give the same columns again.
    enriching: dict[str, Any] = field(default_factory=dict)
    # The version of the rules by which values are read. In 1, all bytes are hexadecimal, a text
    # file's keys 7 and 7.0 are two, and --derive sees missing markers and Java's text of a float32.
    reading: Literal[1, 2] = 1
    # The fit's --missing, which its --derive obeys.
    missing: list[str] = field(default_factory=list)
    # The names of its derived, joined and history columns, and how a server derives columns.
    added: list[str] = field(default_factory=list)
    derivations: list[Derivation] = field(default_factory=list)
    # The columns that are not known when a row is scored, such as the label.
    late: list[str] = field(default_factory=list)
    # If it is not empty, the only columns that are added.
    only: list[str] = field(default_factory=list)

    @property
    def columns(self) -> list[str]:
        """The name of every column that it adds."""
        return self.only or [*self.added, *self.outputs]

    @property
    def outputs(self) -> list[str]:
        return [name for transform in self.transforms for name in transform.outputs]

    @property
    def supervised_outputs(self) -> list[str]:
        return [name for one in self.transforms if one.op in SUPERVISED for name in one.outputs]
