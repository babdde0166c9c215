"""What executors do for an evaluation: chunks to states, and a shard's states to assessments."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from logsieve.columns.chunk import Chunk
from logsieve.columns.decode import read_hashes
from logsieve.columns.spec import Column
from logsieve.engine.job import Job, Shard
from logsieve.errors import InputError
from logsieve.jobs.evaluate.copies import drawn_from, fingerprints
from logsieve.jobs.evaluate.measures.assessment import Assessment, ClassRules, assess
from logsieve.jobs.evaluate.measures.curves import Curve
from logsieve.jobs.evaluate.measures.ranking import RankingRules, Sums, group_sums
from logsieve.jobs.evaluate.scored_rows import Model, Scored, Scoring, read_scored
from logsieve.jobs.evaluate.stretches import Stretches
from logsieve.kernels.arrays import Floats, Ints, Values
from logsieve.kernels.hashing import Hashes, mixed
from logsieve.measures.target import LabelRules, Target
from logsieve.measures.task import usable_target
from logsieve.state.codec import Storable
from logsieve.state.contract import Statistic
from logsieve.state.copies import Fingerprints, read_units
from logsieve.state.entries import Entries
from logsieve.state.labels import Labels
from logsieve.state.lists import Lists
from logsieve.state.scores import ModelState
from logsieve.state.segments import WHOLE
from logsieve.state.sieve import Sieve
from logsieve.state.subjects import SubjectStates
from logsieve.state.tally import Tally

# --exact-auc cuts a score column into this many ranges, and deals them to the reducers.
_RANGES = 1_024
# The units' variance rests on this many blocks, as does a segment that lies in one stretch.
_LEAST_BLOCKS_IN_STRETCH = 16

# By model, and then by segment.
GroupSums = dict[str, dict[str, Sums]]


@dataclass(frozen=True)
class EvaluationSummary(Storable, tag="EvaluationSummary"):
    tally: Tally
    labels: Labels
    # By model, and then by segment.
    assessments: dict[str, dict[str, Assessment]] = field(default_factory=dict)
    group_sums: GroupSums = field(default_factory=dict)
    # For --exact-auc, by slot: cuts of about equal weight, of each column whose bins were merged.
    range_cuts: dict[str, Floats] = field(default_factory=dict)
    fingerprints: Fingerprints | None = None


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
    # With these, the blocks form a grid: as many for each stretch of time.
    stretches: Stretches | None = None
    seeks_copies: bool = False

    @property
    def columns(self) -> list[Column]:
        time = self.stretches.periods.column if self.stretches else None
        others = (self.group, self.unreturned, self.unit, time)
        return self.scoring.columns + [column for column in others if column]

    def for_intervals(self, stretches: Stretches | None) -> EvaluationJob:
        """Return the job that also allows for these stretches of time, and for copies."""
        job = replace(self, seeks_copies=not self.unit)
        if not stretches:
            return job
        each = blocks_of_each(len(stretches), self.blocks)
        return replace(job, stretches=stretches, blocks=each * len(stretches))

    def accumulate(self, chunk: Chunk) -> SubjectStates:
        sieve = Sieve(chunk)
        of_rows: dict[str, Values] = {}
        if self.unreturned:
            of_rows["unreturned"] = np.nan_to_num(sieve.amount(self.unreturned, absent=None))
        scored = read_scored(sieve, self.scoring)
        block = self._blocks(chunk)
        segments = scored.segments
        states: dict[str, dict[str, Statistic]] = {}
        if self.label.task != "ranking":
            by_block = {key: self._in_blocks(rows, block) for key, rows in segments}
            for model in self.scoring.models:
                states[f"model {model.name}"] = {
                    k: self._model_state(model, scored, rows, by_block[k]) for k, rows in segments
                }
        if self.group:
            hashes, in_group = read_hashes(chunk, self.group)
            sieve.note("no_group", ~in_group)
            of_rows |= {"group": hashes.view(np.int64), "block": self._claims(block, hashes)}
            grouped = [(key, rows.select(in_group.take(rows.row))) for key, rows in segments]
            for model in self.scoring.models:
                of_rows["score"] = scored.scores[model.columns[0].slot]
                states[f"lists {model.name}"] = {k: self._lists(of_rows, e) for k, e in grouped}
        if self.seeks_copies:
            states |= fingerprints(sieve, self.scoring)
        return SubjectStates(sieve.tally, scored.entries.labels, states)

    def _blocks(self, chunk: Chunk) -> Ints:
        """Deal each row to a jackknife block of its stretch, by its unit or else at random."""
        if self.blocks == 1:
            return np.zeros(len(chunk), np.intp)
        units = read_units(chunk, self.unit, self.seed, self.scoring.models[0].columns[0])
        each = self.blocks // len(self.stretches) if self.stretches else self.blocks
        block = (units % np.uint64(each)).astype(np.intp)
        return block + each * self.stretches.read(chunk) if self.stretches else block

    def _claims(self, block: Ints, groups: Hashes) -> Values:
        """Return each row's claim on its group's block. The least wins, modulo the blocks.

        A group that spans stretches goes to any one of them. Its first would hold nearly all users.
        """
        if not self.stretches:
            return block.astype(np.uint8)
        turn = mixed(groups + block.astype(np.uint64)) % np.uint64(2**16 // self.blocks)
        return (turn.astype(np.intp) * self.blocks + block).astype(np.uint16)

    def _in_blocks(self, entries: Entries, block: Ints) -> Entries:
        """Renumber each label as label × blocks + block, and keep only the sums that count rows."""
        label = entries.label.astype(np.intp) * self.blocks + block.take(entries.row)
        return replace(entries, label=label, sums=entries.row_sums())

    def _model_state(
        self, model: Model, scored: Scored, entries: Entries, by_block: Entries
    ) -> ModelState:
        if model.names_classes:
            predicted = scored.classes[model.columns[0].slot]
            return ModelState.of_classes(predicted, by_block, self.blocks)
        scores = [scored.scores[column.slot] for column in model.columns]
        return ModelState.of_scores(scores, entries, by_block, self.blocks, self.classes.thresholds)

    def _lists(self, of_rows: dict[str, Values], entries: Entries) -> Lists:
        items: dict[str, Values] = {name: v.take(entries.row) for name, v in of_rows.items()}
        items |= entries.row_sums()
        items["label"] = entries.label.astype(np.int16)
        return Lists(max(self.ranking.at, default=0), items).condensed()

    def summarise(self, state: SubjectStates, shard: Shard) -> EvaluationSummary:
        summary = EvaluationSummary(state.tally, state.labels, fingerprints=drawn_from(state))
        try:
            target = usable_target(state.tally, state.labels, self.label)
        except InputError:
            return summary  # The driver meets the same error, and reports it without a failed task.
        for model in self.scoring.models:
            if segments := state.with_whole(f"model {model.name}", ModelState):
                summary.assessments[model.name] = assess(model, segments, target, self.classes)
                summary.range_cuts.update(_range_cuts(model, segments[WHOLE], target))
            if self.group:
                summary.group_sums[model.name] = {
                    key: group_sums(lists, target, self.ranking, self.blocks)
                    for key, lists in state.with_whole(f"lists {model.name}", Lists).items()
                }
        return summary


def blocks_of_each(stretches: int, blocks: int) -> int:
    """Return how many blocks a stretch gets, where rows without a time would get `blocks`."""
    return max(blocks // stretches, _LEAST_BLOCKS_IN_STRETCH)


def added_sums(parts: Sequence[GroupSums]) -> GroupSums:
    """Add up the sums of shards or days, which share no group."""
    added: GroupSums = {}
    for name, segments in (item for part in parts for item in part.items()):
        for key, sums in segments.items():
            totals = added.setdefault(name, {}).setdefault(key, {})
            totals |= {total: totals.get(total, 0) + values for total, values in sums.items()}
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
