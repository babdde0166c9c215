"""What executors do for a window: merge a subject's stored days, and summarise the result."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby
from typing import Any

import numpy as np

from logsieve.engine.batches import Batches
from logsieve.engine.job import Shard
from logsieve.engine.tasks import blob_row, mistakes_marked
from logsieve.errors import InputError
from logsieve.jobs.diversity.task import ENSEMBLE
from logsieve.jobs.evaluate.task import EvaluationJob, EvaluationSummary
from logsieve.jobs.nightly.day_blocks import DayBlocks
from logsieve.jobs.nightly.drift import Drift
from logsieve.jobs.screen.measures.summary import SegmentSummary, summarise
from logsieve.measures.gain_scale import GainScale
from logsieve.measures.target import LabelRules, Target
from logsieve.measures.task import resolve_target
from logsieve.state.codec import Storable, decode
from logsieve.state.contract import merged
from logsieve.state.day import BySegment, in_period
from logsieve.state.features import Feature
from logsieve.state.labels import Labels, Totals
from logsieve.state.levels import Levels
from logsieve.state.segments import WHOLE
from logsieve.state.sparse import Sparse
from logsieve.state.subjects import SubjectStates


@dataclass(frozen=True)
class Merge:
    """A request to merge one subject's states over some dates.

    Level counts may be too large for one task. They are then cut by hash into `pieces`, each with a
    request of its own.
    """

    subject: str
    dates: Sequence[str]
    size: int
    piece: int = 0
    pieces: int = 1
    # None for a model or the ensemble.
    feature: Feature | None = None
    # The earlier date that the last one is compared with. It need not lie in the window.
    reference: str | None = None

    @property
    def needed(self) -> set[str]:
        return {*self.dates, self.reference} if self.reference else set(self.dates)


@dataclass(frozen=True)
class MergedFeature(Storable, tag="FeatureShare"):
    segments: dict[str, SegmentSummary]
    drift: dict[str, Drift]


@dataclass(frozen=True)
class WindowJob:
    merges: Sequence[Merge]
    # By date, the label totals of the rows that the features use, and of those the models use.
    heads: Mapping[str, SubjectStates]
    scored: Mapping[str, SubjectStates]
    rules: LabelRules
    buckets: int
    top_dimensions: int
    evaluation: EvaluationJob | None
    # The segments whose drift is measured, besides that of all rows.
    watched: Sequence[str] = ()
    # The blocks of the models' intervals, if they are compared over several days.
    day_blocks: DayBlocks | None = None
    _scales: dict[tuple[str, str], GainScale | None] = field(default_factory=dict)

    def reduce(
        self, merge: Merge, stored: Mapping[str, list[BySegment]]
    ) -> MergedFeature | EvaluationSummary | SubjectStates:
        """Do one merge. `stored` holds the subject's stored shards by date."""
        if not merge.feature:
            states = SubjectStates.merge(
                [self._scored_day(date, merge.subject, stored[date]) for date in merge.dates]
            )
            if merge.subject == ENSEMBLE or not self.evaluation:
                return states
            return replace(self.evaluation, group=None).summarise(states, Shard())

        days = {date: _day(self.heads[date], merge.subject, stored[date]) for date in merge.needed}
        drift = self._drift(merge, days) if merge.reference else {}
        if not self.can_judge(merge.dates):
            return MergedFeature({}, drift)
        states, rules = self.merged([days.pop(date) for date in merge.dates])
        summary = summarise(states, rules, [merge.feature], self.buckets, self.top_dimensions)
        return MergedFeature(summary.segments, drift)

    def merged(self, days: Sequence[SubjectStates]) -> tuple[SubjectStates, LabelRules]:
        """Return the states and the rules that one scan of these days with --time would have."""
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

    def scale_of(self, date: str, key: str) -> GainScale | None:
        """Return the scale of gain for one day. A segment of one class has none."""
        if (date, key) not in self._scales:
            rules, head = replace(self.rules, one_class_ok=True), self.heads[date]
            target: Target | None = resolve_target(head.labels, rules)
            if target and key != WHOLE:
                totals = head.segments("totals", Totals).get(key)
                target = target.of_segment(totals.cells) if totals else None
            self._scales[date, key] = GainScale(target, rules) if target else None
        return self._scales[date, key]

    def _scored_day(self, date: str, subject: str, shards: Sequence[BySegment]) -> SubjectStates:
        day = _day(self.scored[date], subject, shards)
        if self.day_blocks and subject != ENSEMBLE:
            return self.day_blocks.states(date, day, subject)
        return day

    def _drift(self, merge: Merge, days: Mapping[str, SubjectStates]) -> dict[str, Drift]:
        compared, found = (merge.reference or "", merge.dates[-1]), {}
        for key in (WHOLE, *self.watched):
            if len(scales := [s for date in compared if (s := self.scale_of(date, key))]) == 2:
                before, after = (_part(days[date], merge.subject, key) for date in compared)
                found[key] = Drift.of(before, after, scales)
        return found


def window_task(job: WindowJob, batches: Batches) -> Batches:
    """Do the merges of one task. The stored rows arrive sorted by `merge_id`."""
    with mistakes_marked():
        for number, rows in groupby(_rows(batches), lambda row: row["merge_id"]):
            merge = job.merges[number]
            stored, needed = defaultdict[str, list[BySegment]](list), merge.needed
            for row in (row for row in rows if row["date"] in needed):
                states = decode(row["blob"])
                if row["shards"] % merge.pieces:  # The stored shard reaches beyond this piece.
                    split = {key: one.split(merge.pieces) for key, one in states.states.items()}
                    states = BySegment({key: each[merge.piece] for key, each in split.items()})
                stored[row["date"]].append(states)
            yield blob_row(number, job.reduce(merge, stored))


def _rows(batches: Batches) -> Iterator[dict[str, Any]]:
    for batch in batches:
        blobs = batch.column("blob")
        for row, blob in zip(batch.drop_columns("blob").to_pylist(), blobs, strict=True):
            yield row | {"blob": blob.as_buffer()}


def _day(head: SubjectStates, subject: str, shards: Sequence[BySegment]) -> SubjectStates:
    """Join a subject's stored shards of one day to that day's label totals."""
    segments: dict[str, list[Any]] = {}
    for shard in shards:
        for key, state in shard.states.items():
            segments.setdefault(key, []).append(state)
    joined = {
        key: Levels.of_shards(own) if len(own) > 1 and isinstance(own[0], Levels) else merged(own)
        for key, own in segments.items()
    }
    return replace(head, states=head.states | {subject: joined})


def _part(day: SubjectStates, subject: str, key: str) -> Any:
    """Return the state of all rows or of one segment, which in this piece may have no level."""
    segments = day.states[subject]
    state: Any = merged([*segments.values()]) if key == WHOLE else segments.get(key)
    own: Any = state or next(iter(segments.values()))
    own = own.as_levels() if isinstance(own, Sparse) else own
    return own if state else own.take(np.zeros(0, np.intp))
