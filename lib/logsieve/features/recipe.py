"""How a log's computed columns are made from its own, in a form that can be stored and served."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, Literal, TypeAlias

from logsieve.columns.reading import Reading
from logsieve.features.clocks import Clock
from logsieve.features.history.definition import Definition


@dataclass(frozen=True)
class Derivation:
    """A column of --derive."""

    name: str
    sql: str
    # How to read each column that it names.
    inputs: list[Reading]
    # See `expressions.to_json`. If only Spark can compute it, there is none, and `why` says so.
    tree: dict[str, Any] | None = None
    why: str = ""
    kind: Literal["derive"] = "derive"

    @property
    def readings(self) -> list[Reading]:
        return self.inputs

    @property
    def names(self) -> list[str]:
        return [self.name]


@dataclass(frozen=True)
class SideTable:
    """The columns of one --join."""

    # Names it in messages, as in "--join users".
    subject: str
    keys: list[Reading]
    # With `asof`, the log's time, and the name of the table's.
    time: Clock | None
    asof: str | None
    # By name, the table's slot of each column as it is stored, and of each as SQL sees it.
    stored: dict[str, str] = field(default_factory=dict)
    seen: dict[str, str] = field(default_factory=dict)
    # How a text file spells the stored ones.
    spelled: list[Reading] = field(default_factory=list)
    kind: Literal["join"] = "join"

    @property
    def readings(self) -> list[Reading]:
        return [*self.keys, *([self.time.reading] if self.time else [])]

    @property
    def names(self) -> list[str]:
        return list(self.seen)


Part: TypeAlias = Derivation | SideTable | Definition
