"""Exact AUC by a second scan, which deals ranges of the scores to the reducers and sorts them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from logsieve.columns.chunk import Chunk
from logsieve.columns.spec import Column
from logsieve.engine.job import Job, Shard
from logsieve.jobs.evaluate.measures.curves import Curve
from logsieve.jobs.evaluate.scored_rows import Scoring, read_scored
from logsieve.kernels.arrays import Floats
from logsieve.measures.roc import concordance
from logsieve.measures.target import LabelRules
from logsieve.measures.task import usable_target
from logsieve.state.cells import Relabel
from logsieve.state.codec import Storable
from logsieve.state.contract import Statistic
from logsieve.state.histogram import Histogram
from logsieve.state.ranges import Ranges
from logsieve.state.sieve import Sieve
from logsieve.state.subjects import SubjectStates

_EVERY_VALUE = 2**62


@dataclass(frozen=True)
class SortedScores(Storable, Statistic, tag="SortedScores"):
    """A bin for every distinct score. `cuts` divide all scores into ranges of equal weight."""

    histogram: Histogram
    cuts: Floats

    @property
    def nbytes(self) -> int:
        return self.histogram.nbytes

    @staticmethod
    def merge(parts: Sequence[SortedScores]) -> SortedScores:
        return replace(parts[0], histogram=Histogram.merge([part.histogram for part in parts]))

    def relabelled(self, move: Relabel) -> SortedScores:
        return replace(self, histogram=self.histogram.relabelled(move))

    def split(self, shards: int) -> list[SortedScores]:
        ranges, cells = self.histogram.ranges, self.histogram.cells
        cuts = self.cuts[np.arange(1, shards) * len(self.cuts) // shards]
        bins = np.concatenate([[0], np.searchsorted(ranges.lower, cuts), [len(ranges)]])
        ends = np.searchsorted(cells.row, bins)
        shares = []
        for shard in range(shards):
            values = ranges.lower[bins[shard] : bins[shard + 1]]
            share = cells.select(slice(ends[shard], ends[shard + 1]))
            share = replace(share, row=share.row - int(bins[shard]))
            histogram = Histogram(Ranges(ranges.limit, ranges.shift, values, values), share)
            shares.append(SortedScores(histogram, self.cuts[:0]))
        return shares


@dataclass(frozen=True)
class RangeCounts(Storable, tag="RangeCounts"):
    # By slot and segment: the shard, its negatives, its positives, and its concordant pairs.
    counts: dict[str, dict[str, list[float]]]


@dataclass(frozen=True)
class ExactAucJob(Job[SubjectStates, RangeCounts]):
    scoring: Scoring
    label: LabelRules
    # By slot: where its ranges begin, and the class that it scores.
    cuts: dict[str, Floats]
    classes: dict[str, int]

    @property
    def columns(self) -> list[Column]:
        return self.scoring.columns

    def accumulate(self, chunk: Chunk) -> SubjectStates:
        scored = read_scored(Sieve(chunk), self.scoring)
        states: dict[str, dict[str, Statistic]] = {slot: {} for slot in self.classes}
        for key, entries in scored.segments:
            for slot in self.classes:
                score = scored.scores[slot].take(entries.row)
                histogram = Histogram.of_entries(score, entries, _EVERY_VALUE)
                states[slot][key] = SortedScores(histogram, self.cuts[slot])
        return SubjectStates(scored.tally, scored.entries.labels, states)

    def summarise(self, state: SubjectStates, shard: Shard) -> RangeCounts:
        target = usable_target(state.tally, state.labels, self.label)
        found = RangeCounts({slot: {} for slot in self.classes})
        for slot, positive_class in self.classes.items():
            for key, scores in state.with_whole(slot, SortedScores).items():
                curve = Curve.of(scores.histogram, positive_class, target)
                sides = [side / target.units.weight for side in (curve.negative, curve.positive)]
                totals = (*map(np.sum, sides), concordance(*sides))
                found.counts[slot][key] = [shard.number, *map(float, totals)]
        return found


def exact_auc(shards: Sequence[RangeCounts], slot: str, segment: str) -> float:
    """Add the concordant pairs within each shard's range to those across the ranges."""
    ranges = sorted(shard.counts[slot][segment] for shard in shards)
    _, negative, positive, within = np.array(ranges).T
    across = (np.cumsum(negative) - negative) @ positive
    return float((across + within.sum()) / (negative.sum() * positive.sum()))
