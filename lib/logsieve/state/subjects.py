"""The state of a job that keeps one state for each subject, such as a model, and each segment."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from logsieve.state.codec import Storable
from logsieve.state.labels import Labels
from logsieve.state.segments import WHOLE, refuse_too_many_segments
from logsieve.state.tally import Tally


@dataclass(frozen=True)
class SubjectStates(Storable, tag="SubjectStates"):
    """Every task lists the same subjects in the same order, each with the segments that it met.

    A state has `nbytes`, `relabelled(move)` and a static `merge(states)`. One that also has
    `split(shards)` is spread over the shards (None for no share); any other goes whole to one.
    """

    tally: Tally
    labels: Labels
    states: dict[str, dict[str, Any]]

    @property
    def nbytes(self) -> int:
        return sum(s.nbytes for segments in self.states.values() for s in segments.values())

    @staticmethod
    def merge(parts: Sequence[SubjectStates]) -> SubjectStates:
        labels, moves = Labels.merge([part.labels for part in parts])
        states = {}
        for subject in parts[0].states:
            by_segment: dict[str, list[Any]] = {}
            for part, move in zip(parts, moves, strict=True):
                for segment, state in part.states[subject].items():
                    by_segment.setdefault(segment, []).append(state.relabelled(move))
            refuse_too_many_segments(len(by_segment))
            states[subject] = {key: held[0].merge(held) for key, held in by_segment.items()}
        return SubjectStates(Tally.merge([part.tally for part in parts]), labels, states)

    def split(self, shards: int) -> list[SubjectStates]:
        shares: list[dict[str, dict[str, Any]]] = [{} for _ in range(shards)]
        for index, (subject, segments) in enumerate(self.states.items()):
            for share in shares:
                share[subject] = {}
            for segment, state in segments.items():
                if hasattr(state, "split"):
                    for share, piece in zip(shares, state.split(shards), strict=True):
                        share[subject] |= {} if piece is None else {segment: piece}
                else:
                    shares[index % shards][subject][segment] = state
        return [SubjectStates(self.tally, self.labels, share) for share in shares]

    def with_whole(self, subject: str) -> dict[str, Any]:
        """The subject's state for all rows, and then for each segment."""
        segments = dict(sorted(self.states[subject].items()))
        if not segments or WHOLE in segments:
            return segments
        held = list(segments.values())
        return {WHOLE: held[0].merge(held), **segments}


def merged(states: Sequence[Any]) -> Any:
    """Of states whose labels are numbered alike. A lone one is returned as it is."""
    return states[0] if len(states) == 1 else states[0].merge(states)
