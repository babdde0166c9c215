"""What executors do for a day: one scan for features and models, and the states to store."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pyarrow as pa

from logsieve.columns.chunk import Chunk
from logsieve.columns.spec import Column
from logsieve.engine.job import Job, Shard, SinkRows
from logsieve.jobs.diversity.task import EnsembleJob
from logsieve.jobs.evaluate.task import EvaluationJob, EvaluationSummary
from logsieve.jobs.nightly.frequent_levels import most_frequent, shard_quota
from logsieve.jobs.screen.task import ScreenJob
from logsieve.state.cells import Cells
from logsieve.state.codec import Storable, encode
from logsieve.state.contract import merged
from logsieve.state.day import BySegment
from logsieve.state.levels import Levels
from logsieve.state.numbers import Numbers
from logsieve.state.sample import Sample
from logsieve.state.segments import WHOLE
from logsieve.state.sparse import Sparse
from logsieve.state.spellings import Spellings
from logsieve.state.subjects import LabelStates, SubjectStates

# The `part` of the rows that hold states.
STATES = "states"
# These hold users' rows, or stand in the day's head.
_NOT_STORED = ("sample", "lists", "totals")


@dataclass(frozen=True)
class DaySummary(Storable, tag="DaySummary"):
    """What the driver learns of one shard. The dictionaries are by subject."""

    head: SubjectStates
    sample: Sample | None
    evaluation: EvaluationSummary | None
    sizes: dict[str, int] = field(default_factory=dict)
    missing: dict[str, Cells] = field(default_factory=dict)
    bins: dict[str, int] = field(default_factory=dict)
    spellings: dict[str, Spellings] = field(default_factory=dict)
    cut: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class DayJob(Job[LabelStates, DaySummary]):
    date: str
    screen: ScreenJob
    evaluation: EvaluationJob | None
    ensemble: EnsembleJob | None
    kept_levels: int

    @property
    def columns(self) -> list[Column]:
        return self.screen.columns + (self.evaluation.columns if self.evaluation else [])

    def accumulate(self, chunk: Chunk) -> LabelStates:
        """As with a second label, the models have their own usable rows and so their own states."""
        states = self.screen.accumulate(chunk).by_label
        if self.evaluation:
            states.append(self.evaluation.accumulate(chunk))
        if self.ensemble:
            states[-1].states.update(self.ensemble.accumulate(chunk).states)
        return LabelStates(states)

    def summarise(self, state: LabelStates, shard: Shard) -> DaySummary:
        """Also emit the rows of the day's state files."""
        features = state.by_label[0]
        summary = DaySummary(
            replace(features, states={"totals": features.states["totals"]}),
            features.segments("sample", Sample).get(WHOLE),
            self.evaluation.summarise(state.by_label[1], shard) if self.evaluation else None,
        )
        for states in state.by_label:
            for subject, segments in states.states.items():
                if not segments or subject.partition(" ")[0] in _NOT_STORED:
                    continue
                _describe(subject, list(segments.values()), summary)
                for number, count, held in self._stored(subject, segments, shard, summary):
                    shard.emit(self._row(subject, number, count, BySegment(held)))
                    size = sum(one.nbytes for one in held.values())
                    summary.sizes[subject] = summary.sizes.get(subject, 0) + size
        return summary

    def _row(self, subject: str, shard: int, shards: int, states: BySegment) -> Iterator[SinkRows]:
        row = {"date": self.date, "subject": subject, "shard": shard, "shards": shards}
        row |= {"blob": encode(states, "zstd"), "part": STATES}
        yield {name: pa.array([value]) for name, value in row.items()}

    def _stored(
        self, subject: str, segments: dict[str, Any], shard: Shard, summary: DaySummary
    ) -> Iterator[tuple[int, int, dict[str, Any]]]:
        """Shard 0 of 1 is what may belong to any shard, or to all."""
        first = next(iter(segments.values()))
        if isinstance(first, Levels):
            frequent, other = most_frequent(segments, shard_quota(self.kept_levels, shard.count))
            yield shard.number, shard.count, frequent
            if other:
                summary.cut.append(subject)
                yield 0, 1, other
        elif isinstance(first, Sparse):
            # Every shard holds all the void rows, and they must count once.
            nothing = np.zeros(0, np.intp)
            listed = {k: replace(s, void=s.void.select(nothing)) for k, s in segments.items()}
            yield shard.number, shard.count, listed
            if shard.number == 0:
                yield 0, 1, {key: sparse.only_void() for key, sparse in segments.items()}
        else:
            yield 0, 1, segments


def _describe(subject: str, states: list[Any], summary: DaySummary) -> None:
    if isinstance(states[0], Spellings):
        summary.spellings[subject] = Spellings.merge(states)
    elif isinstance(states[0], Numbers):
        whole = merged(states)
        summary.missing[subject] = whole.missing
        summary.bins[subject] = sum(len(zone.ranges) for zone in whole.zones)
    elif isinstance(states[0], Levels):
        absent = [
            levels.cells.select(levels.keys.is_null().to_numpy(False).take(levels.cells.row))
            for levels in states
        ]
        summary.missing[subject] = Cells.merge([cells.collapsed() for cells in absent])
