"""The states of whole jobs: a statistic for each subject, such as a feature, and each segment."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeVar, cast

from logsieve.state.codec import Storable
from logsieve.state.contract import State, Statistic
from logsieve.state.labels import Labels
from logsieve.state.segments import WHOLE, refuse_too_many_segments
from logsieve.state.tally import Tally

Kind = TypeVar("Kind", bound=Statistic)


@dataclass(frozen=True)
class SubjectStates(Storable, State, tag="SubjectStates"):
    """The statistics of one label's usable rows, by subject and then by segment.

    Every task lists the same subjects in the same order, each with the segments that it met.
    """

    tally: Tally
    labels: Labels
    states: dict[str, dict[str, Statistic]]

    @property
    def nbytes(self) -> int:
        return sum(s.nbytes for segments in self.states.values() for s in segments.values())

    @staticmethod
    def merge(parts: Sequence[SubjectStates]) -> SubjectStates:
        labels, moves = Labels.merge([part.labels for part in parts])
        states = {}
        for subject in parts[0].states:
            by_segment: dict[str, list[Statistic]] = {}
            for part, move in zip(parts, moves, strict=True):
                for segment, state in part.states[subject].items():
                    by_segment.setdefault(segment, []).append(state.relabelled(move))
            refuse_too_many_segments(len(by_segment))
            states[subject] = {key: held[0].merge(held) for key, held in by_segment.items()}
        return SubjectStates(Tally.merge([part.tally for part in parts]), labels, states)

    def split(self, shards: int) -> list[SubjectStates]:
        """Subjects that cannot be split go to the shards in turn. Every shard gets the totals."""
        shares = [
            SubjectStates(self.tally, self.labels, {subject: {} for subject in self.states})
            for _ in range(shards)
        ]
        for index, (subject, segments) in enumerate(self.states.items()):
            for segment, state in segments.items():
                pieces = state.split(shards)
                first = index % shards if len(pieces) == 1 else 0
                for shard, piece in enumerate(pieces, first):
                    shares[shard].states[subject][segment] = piece
        return shares

    def segments(self, subject: str, kind: type[Kind]) -> dict[str, Kind]:
        """Return a subject's statistics by segment. They are all of the class `kind`."""
        segments = self.states.get(subject, {})
        assert all(isinstance(state, kind) for state in segments.values())
        return cast(dict[str, Kind], segments)

    def with_whole(self, subject: str, kind: type[Kind]) -> dict[str, Kind]:
        """Return a subject's statistic for all rows, and then for each segment in name order."""
        segments = dict(sorted(self.segments(subject, kind).items()))
        if not segments or WHOLE in segments:
            return segments
        return {WHOLE: kind.merge(list(segments.values())), **segments}


@dataclass(frozen=True)
class LabelStates(Storable, State, tag="LabelStates"):
    """The statistics of several labels. Each label has its own usable rows."""

    by_label: list[SubjectStates]

    @property
    def nbytes(self) -> int:
        return sum(states.nbytes for states in self.by_label)

    @staticmethod
    def merge(parts: Sequence[LabelStates]) -> LabelStates:
        by_label = zip(*(part.by_label for part in parts), strict=True)
        return LabelStates([SubjectStates.merge(states) for states in by_label])

    def split(self, shards: int) -> list[LabelStates]:
        by_shard = zip(*(states.split(shards) for states in self.by_label), strict=True)
        return [LabelStates(list(shares)) for shares in by_shard]
