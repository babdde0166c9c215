"""What a fit learns. These classes are the stored JSON, so their fields must not change."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, Literal

SUPERVISED = ("woe", "target")
EMBEDDINGS = ("tsne", "lle", "spectral")

Kind = Literal["number", "time", "boolean", "text"]


@dataclass(frozen=True)
class Input:
    """How the fit read a column, so that a later log of any format is read alike."""

    kind: Kind
    missing: list[str]


@dataclass(frozen=True)
class Transform:
    """One step on one column, or on the several that it combines."""

    op: str
    columns: list[str]
    outputs: list[str]
    reads: Literal["number", "level"]
    # The step's options, and what was learnt.
    params: dict[str, Any]
    # The scan that fits it, from 1. 0 if it has nothing to learn.
    scan: int = 0


@dataclass(frozen=True)
class Folds:
    """A row's fold is a hash of the seed and of its levels in these columns."""

    count: int
    columns: list[str]
    seed: int


@dataclass(frozen=True)
class Recipe:
    inputs: dict[str, Input]
    transforms: list[Transform]
    folds: Folds | None = None
    derive: list[str] = field(default_factory=list)
    not_missing: list[str] = field(default_factory=list)
    # Of the fit itself, for people: its input, rows, scans and warnings.
    record: dict[str, Any] = field(default_factory=dict)

    @property
    def outputs(self) -> list[str]:
        return [name for transform in self.transforms for name in transform.outputs]
