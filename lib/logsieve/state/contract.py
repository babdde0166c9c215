"""The contract that every state meets.

A state summarises some rows. Merging the states of two sets of rows gives the state of all those
rows, in whatever order they are merged. `tests/state/test_laws.py` finds every class that derives
from `State`, and fails until it has checked those laws for it.
"""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Sequence
from typing import TYPE_CHECKING, Protocol, TypeVar

from logsieve.state.cells import Relabel
from logsieve.state.codec import Encodable

if TYPE_CHECKING:
    from typing_extensions import Self


class State(Encodable, Protocol):
    """A mergeable summary of rows, which tasks can send to each other."""

    @property
    @abstractmethod
    def nbytes(self) -> int:
        """The approximate size in memory. Tasks use it to decide when to merge."""

    @classmethod
    @abstractmethod
    def merge(cls, parts: Sequence[Self]) -> Self:
        """Return the state of all the rows of these states."""

    def split(self, shards: int) -> Sequence[Self]:
        """Return a piece for each reducer, or one piece if a single reducer must see it all.

        Every task must split alike: all the counts of one level have to meet in one shard.
        """
        return [self]


class Statistic(State, Protocol):
    """The state of one subject, such as a feature or a model, counted by the label's values."""

    @abstractmethod
    def relabelled(self, move: Relabel) -> Self:
        """Renumber the label's values. Each task numbers those that it met in its own way."""


S = TypeVar("S", bound=State)


def merged(states: Sequence[S]) -> S:
    """Merge states whose labels are numbered alike. A single state is returned as it is."""
    return states[0] if len(states) == 1 else states[0].merge(states)
