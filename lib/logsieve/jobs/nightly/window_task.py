"""What executors do for a window: one subject's stored days to its summary, a piece at a time."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Any

from logsieve.engine.batches import Batches
from logsieve.engine.job import Shard
from logsieve.engine.tasks import blob_row, mistakes_marked
from logsieve.errors import InputError
from logsieve.jobs.diversity.task import ENSEMBLE
from logsieve.jobs.evaluate.task import EvaluationJob, EvaluationSummary
from logsieve.jobs.nightly.drift import Drift
from logsieve.jobs.screen.measures.summary import SegmentSummary, summarise
from logsieve.measures.gain_scale import GainScale
from logsieve.measures.target import LabelRules
from logsieve.measures.task import resolve_target
from logsieve.state.codec import Storable, decode
from logsieve.state.contract import merged
from logsieve.state.day import BySegment, in_period
from logsieve.state.features import Feature
from logsieve.state.labels import Labels
from logsieve.state.levels import Levels
from logsieve.state.subjects import SubjectStates


@dataclass(frozen=True)
class Work:
    """One piece of a subject, over its own days. Only level counts have several pieces."""

    subject: str
    dates: Sequence[str]
    size: int
    piece: int = 0
    pieces: int = 1
    # None for a model or the ensemble.
    feature: Feature | None = None
    # An earlier date to hold the last one against, which need not lie in the window.
    reference: str | None = None

    @property
    def needed(self) -> set[str]:
        return {*self.dates, *filter(None, [self.reference])}


@dataclass(frozen=True)
class FeatureShare(Storable, tag="FeatureShare"):
    segments: dict[str, SegmentSummary]
    drift: Drift | None


@dataclass(frozen=True)
class WindowJob:
    works: Sequence[Work]
    # By date: the rows under the features, and those under the models.
    heads: Mapping[str, SubjectStates]
    scored: Mapping[str, SubjectStates]
    rules: LabelRules
    buckets: int
    top_dimensions: int
    evaluation: EvaluationJob | None

    def reduce(
        self, work: Work, stored: Mapping[str, list[BySegment]]
    ) -> FeatureShare | EvaluationSummary | SubjectStates:
        """`stored` is by date."""
        if not work.feature:
            states = SubjectStates.merge(
                [_day(self.scored[date], work.subject, stored[date]) for date in work.dates]
            )
            if work.subject == ENSEMBLE or not self.evaluation:
                return states
            return replace(self.evaluation, group=None).summarise(states, Shard())

        days = {date: _day(self.heads[date], work.subject, stored[date]) for date in work.needed}
        drift = None
        if work.reference:
            compared = (work.reference, work.dates[-1])
            before, after = (_whole(days[date], work.subject) for date in compared)
            drift = Drift.of(before, after, [self.scale_of(date) for date in compared])
        if not self.can_judge(work.dates):
            return FeatureShare({}, drift)
        states, rules = self.merged([days.pop(date) for date in work.dates])
        summary = summarise(states, rules, [work.feature], self.buckets, self.top_dimensions)
        return FeatureShare(summary.segments, drift)

    def merged(self, days: Sequence[SubjectStates]) -> tuple[SubjectStates, LabelRules]:
        """As a scan of them all with --time would count them, and the rules of that scan."""
        if len(days) == 1:
            return days[0], self.rules
        dated = [replace(day, states=in_period(day.states, n)) for n, day in enumerate(days)]
        rules = replace(self.rules, held_out=(*self.rules.held_out, "time"))
        return SubjectStates.merge(dated), rules

    def can_judge(self, dates: Sequence[str]) -> bool:
        """Whether these days hold more than one class between them."""
        try:
            resolve_target(Labels.merge([self.heads[date].labels for date in dates])[0], self.rules)
        except InputError:
            return False
        return True

    def scale_of(self, date: str) -> GainScale:
        """Of that day alone, which may have lost a class."""
        rules = replace(self.rules, one_class_ok=True)
        return GainScale(resolve_target(self.heads[date].labels, rules), rules)


def window_task(job: WindowJob, batches: Batches) -> Batches:
    """The stored rows come with the number of their `work`, and sorted by it."""
    with mistakes_marked():
        for number, rows in groupby(_rows(batches), lambda row: row["work"]):
            work = job.works[number]
            stored, needed = defaultdict[str, list[BySegment]](list), work.needed
            for row in (row for row in rows if row["date"] in needed):
                states = decode(row["blob"])
                if row["shards"] % work.pieces:  # The stored shard reaches beyond this piece.
                    split = {key: one.split(work.pieces) for key, one in states.states.items()}
                    states = BySegment({key: each[work.piece] for key, each in split.items()})
                stored[row["date"]].append(states)
            yield blob_row(number, job.reduce(work, stored))


def _rows(batches: Batches) -> Iterator[dict[str, Any]]:
    for batch in batches:
        blobs = batch.column("blob")
        for row, blob in zip(batch.drop_columns("blob").to_pylist(), blobs, strict=True):
            yield row | {"blob": blob.as_buffer()}


def _day(head: SubjectStates, subject: str, shards: Sequence[BySegment]) -> SubjectStates:
    segments: dict[str, list[Any]] = {}
    for shard in shards:
        for key, state in shard.states.items():
            segments.setdefault(key, []).append(state)
    joined = {
        key: Levels.of_shards(held)
        if len(held) > 1 and isinstance(held[0], Levels)
        else merged(held)
        for key, held in segments.items()
    }
    return replace(head, states=head.states | {subject: joined})


def _whole(day: SubjectStates, subject: str) -> Any:
    return merged(list(day.states[subject].values()))
