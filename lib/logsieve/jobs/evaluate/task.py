"""What executors do for an evaluation: chunks to states, and a shard's states to assessments."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from logsieve.columns.chunk import Chunk
from logsieve.columns.decode import read_hashes
from logsieve.columns.spec import Column
from logsieve.engine.job import Job, Shard
from logsieve.errors import InputError
from logsieve.jobs.evaluate.measures.classification import (
    Assessment,
    ClassRules,
    assess,
    class_names,
)
from logsieve.jobs.evaluate.measures.curves import Curve
from logsieve.jobs.evaluate.measures.ranking import RankingRules, Sums, group_sums
from logsieve.jobs.evaluate.measures.regression import regression_metrics
from logsieve.jobs.evaluate.scored_rows import (
    Model,
    Scored,
    Scoring,
    deal_blocks,
    in_blocks,
    read_scored,
)
from logsieve.kernels.arrays import Floats, Ints, Values
from logsieve.measures.jackknife import Jackknife
from logsieve.measures.target import LabelRules, Target
from logsieve.measures.task import usable_target
from logsieve.state.codec import Storable
from logsieve.state.contract import Statistic
from logsieve.state.entries import Entries
from logsieve.state.labels import Labels
from logsieve.state.lists import Lists
from logsieve.state.scores import ModelState
from logsieve.state.segments import WHOLE
from logsieve.state.sieve import Sieve
from logsieve.state.subjects import SubjectStates
from logsieve.state.tally import Tally

_RANGES = 1_024

# By model, and then by segment.
GroupSums = dict[str, dict[str, Sums]]


@dataclass(frozen=True)
class EvaluationSummary(Storable, tag="EvaluationSummary"):
    tally: Tally
    labels: Labels
    # By model, and then by segment.
    assessments: dict[str, dict[str, Assessment]] = field(default_factory=dict)
    group_sums: GroupSums = field(default_factory=dict)
    # By slot: cuts that part a column of inexact bins into ranges of about equal weight.
    range_cuts: dict[str, Floats] = field(default_factory=dict)


@dataclass(frozen=True)
class EvaluationJob(Job[SubjectStates, EvaluationSummary]):
    scoring: Scoring
    label: LabelRules
    classes: ClassRules
    ranking: RankingRules
    group: Column | None = None
    unreturned: Column | None = None
    unit: Column | None = None
    blocks: int = 1
    seed: int = 0

    @property
    def columns(self) -> list[Column]:
        return [*self.scoring.columns, *filter(None, [self.group, self.unreturned, self.unit])]

    def accumulate(self, chunk: Chunk) -> SubjectStates:
        sieve = Sieve(chunk)
        of_rows: dict[str, Values] = {}
        if self.unreturned:
            of_rows["unreturned"] = np.nan_to_num(sieve.amount(self.unreturned, absent=None))
        scored = read_scored(sieve, self.scoring)
        block = deal_blocks(chunk, scored, self.unit, self.blocks, self.seed)
        segments = scored.segments
        states: dict[str, dict[str, Statistic]] = {}
        if self.label.task != "ranking":
            by_block = [(key, rows, in_blocks(rows, block, self.blocks)) for key, rows in segments]
            for model in self.scoring.models:
                states[f"model {model.name}"] = {
                    key: self._model_state(model, scored, *entries) for key, *entries in by_block
                }
        if self.group:
            hashes, in_group = read_hashes(chunk, self.group)
            sieve.note("no_group", ~in_group)
            of_rows |= {"group": hashes.view(np.int64), "block": block.astype(np.uint8)}
            grouped = [(key, rows.select(in_group.take(rows.row))) for key, rows in segments]
            for model in self.scoring.models:
                of_rows["score"] = scored.scores[model.columns[0].slot]
                states[f"lists {model.name}"] = {k: self._lists(of_rows, e) for k, e in grouped}
        return SubjectStates(sieve.tally, scored.entries.labels, states)

    def _model_state(
        self, model: Model, scored: Scored, entries: Entries, by_block: Entries
    ) -> ModelState:
        if model.names_classes:
            return ModelState.of_classes(
                scored.classes[model.columns[0].slot], by_block, self.blocks
            )
        scores = [scored.scores[column.slot] for column in model.columns]
        return ModelState.of_scores(scores, entries, by_block, self.blocks, self.classes.thresholds)

    def _lists(self, of_rows: dict[str, Values], entries: Entries) -> Lists:
        items: dict[str, Values] = {name: v.take(entries.row) for name, v in of_rows.items()}
        items |= entries.row_sums()
        label: Ints = entries.label.astype(np.int16)
        return Lists(max(self.ranking.at, default=0), items | {"label": label}).condensed()

    def summarise(self, state: SubjectStates, shard: Shard) -> EvaluationSummary:
        summary = EvaluationSummary(state.tally, state.labels)
        try:
            target = usable_target(state.tally, state.labels, self.label)
        except InputError:
            return summary  # The driver raises it again, without a failed task in between.
        for model in self.scoring.models:
            if segments := state.with_whole(f"model {model.name}", ModelState):
                summary.assessments[model.name] = self._assess(model, segments, target)
                summary.range_cuts.update(_range_cuts(model, segments[WHOLE], target))
            if self.group:
                summary.group_sums[model.name] = {
                    key: group_sums(lists, target, self.ranking, self.blocks)
                    for key, lists in state.with_whole(f"lists {model.name}", Lists).items()
                }
        return summary

    def _assess(
        self, model: Model, segments: dict[str, ModelState], target: Target
    ) -> dict[str, Assessment]:
        if target.task != "continuous":
            as_classes = class_names(model, segments[WHOLE], target) is not None
            return {
                key: assess(model, state, target, self.classes, as_classes)
                for key, state in segments.items()
            }
        if model.names_classes or len(model.columns) > 1:
            raise InputError(
                f"The model {model.name!r} predicts classes, but the label {self.label.name!r} is "
                "read as continuous. Add --task classification."
            )
        sums = {key: state.columns[0].sums for key, state in segments.items()}
        return {
            key: Assessment(regression_metrics(cells, Jackknife.of(cells, self.blocks, target)))
            for key, cells in sums.items()
        }


def added_sums(parts: Sequence[GroupSums]) -> GroupSums:
    """Of shards or days that share no group."""
    shares: dict[tuple[str, str], list[Sums]] = {}
    for part in parts:
        for name, segments in part.items():
            for key, sums in segments.items():
                shares.setdefault((name, key), []).extend([sums] if sums else [])
    added: GroupSums = {}
    for (name, key), held in shares.items():
        if held:
            totals = {total: np.sum([sums[total] for sums in held], 0) for total in held[0]}
            added.setdefault(name, {})[key] = totals
    return added


def _range_cuts(model: Model, state: ModelState, target: Target) -> dict[str, Floats]:
    cuts = {}
    for column, scores in zip(model.columns, state.columns, strict=False):
        histogram = scores.histogram()
        if target.task != "continuous" and not histogram.ranges.is_exact:
            curve = Curve.of(histogram, 0, target)
            reached = np.cumsum(curve.negative + curve.positive)
            marks = np.arange(1, _RANGES) / _RANGES * reached[-1]
            cuts[column.slot] = histogram.ranges.lower[np.searchsorted(reached, marks)]
    return cuts
