"""What executors do for a window: merge a subject's stored days, and summarise the result."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import pyarrow as pa

from logsieve.columns.chunk import Chunk
from logsieve.columns.spec import Column
from logsieve.engine.job import Job, Shard
from logsieve.errors import InputError
from logsieve.jobs.diversity.task import ENSEMBLE
from logsieve.jobs.evaluate.task import EvaluationJob, EvaluationSummary
from logsieve.jobs.nightly.day_blocks import DayBlocks
from logsieve.jobs.nightly.drift import Drift, Side
from logsieve.jobs.screen.measures.summary import SegmentSummary, summarise
from logsieve.measures.gain_scale import GainScale
from logsieve.measures.target import LabelRules, Target
from logsieve.measures.task import resolve_target
from logsieve.state.cells import Cells
from logsieve.state.codec import Storable, decode, encoded
from logsieve.state.contract import State, merged
from logsieve.state.day import UNLABELLED, BySegment, in_period, of_segment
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
class StoredDays(Storable, State, tag="StoredDays"):
    """Stored states on their way to their merges. They stay compressed until their merge's turn."""

    # For each blob, the shard that does its merge, the merge's number and its date.
    places: list[list[Any]]
    # Each is an array of one blob.
    blobs: list[pa.Array]

    @property
    def nbytes(self) -> int:
        return sum(blob.nbytes for blob in self.blobs)

    @staticmethod
    def merge(parts: Sequence[StoredDays]) -> StoredDays:
        places = [place for part in parts for place in part.places]
        return StoredDays(places, [blob for part in parts for blob in part.blobs])

    def split(self, shards: int) -> list[StoredDays]:
        shares = [StoredDays([], []) for _ in range(shards)]
        for place, blob in zip(self.places, self.blobs, strict=True):
            shares[place[0]].places.append(place)
            shares[place[0]].blobs.append(blob)
        return shares


@dataclass(frozen=True)
class Merged(Storable, tag="Merged"):
    # By the merge's number.
    found: dict[str, Any]


@dataclass(frozen=True)
class WindowJob(Job[StoredDays, Merged]):
    """A job whose rows are those of the state files: a shard of a subject's states on one date."""

    merges: Sequence[Merge]
    # By date, the label totals of the rows that the features use, and of those the models use.
    heads: Mapping[str, SubjectStates]
    scored: Mapping[str, SubjectStates]
    # By date and segment, the totals of the rows without a label, for the days that counted them.
    unlabelled: Mapping[str, Mapping[str, Cells]]
    rules: LabelRules
    buckets: int
    top_dimensions: int
    evaluation: EvaluationJob | None
    # The segments whose drift is measured, besides that of all rows.
    watched: Sequence[str] = ()
    # The blocks of the models' intervals, if they are compared over several days.
    day_blocks: DayBlocks | None = None
    # The shard of the scan that does each merge.
    shards: Sequence[int] = ()
    # Set if every task reads all the files: the shard whose blobs this one keeps.
    part: int | None = None
    _judged: dict[tuple[str, ...], bool] = field(default_factory=dict)
    _scales: dict[tuple[str, str], GainScale | None] = field(default_factory=dict)

    @property
    def columns(self) -> list[Column]:
        texts = [Column(name, name, "text") for name in ("date", "subject", "blob")]
        return [*texts, *(Column(name, name, "integer") for name in ("shard", "shards"))]

    @cached_property
    def _routes(self) -> dict[str, list[tuple[int, int, Merge]]]:
        """By subject, the shard and the number of each merge."""
        routes = defaultdict(list)
        for number, shard in enumerate(self.shards):
            routes[self.merges[number].subject].append((shard, number, self.merges[number]))
        return routes

    def accumulate(self, chunk: Chunk) -> StoredDays:
        """Shards and pieces are both equal ranges of one hash, whatever their two counts are."""
        found = StoredDays([], [])
        keys = (chunk.column(name).to_pylist() for name in ("date", "subject", "shard", "shards"))
        blobs = chunk.column("blob")
        for row, (date, subject, shard, shards) in enumerate(zip(*keys, strict=True)):
            if not (routes := self._routes.get(subject)) or date not in routes[0][2].needed:
                continue
            pieces = len(routes)
            reached = range(shard * pieces // shards, -(-(shard + 1) * pieces // shards))
            if not (own := [piece for piece in reached if self.part in (None, routes[piece][0])]):
                continue
            blob = blobs.slice(row, 1).chunk(0).cast(pa.large_binary())
            split = None
            if shards % pieces:  # The stored shard reaches beyond one piece.
                states = decode(blob[0].as_buffer()).states
                split = {key: state.split(pieces) for key, state in states.items()}
            for piece in own:
                if split:
                    blob = encoded(BySegment({k: one[piece] for k, one in split.items()}), "lz4")
                found.places.append([*routes[piece][:2], date])
                found.blobs.append(blob.cast(pa.large_binary()))
        return found

    def whole_column_parts(
        self, rows: int, cores: int, widths: Mapping[str, float]
    ) -> list[WindowJob]:
        """With a shard for each core, a task picks its own blobs, and none crosses the JVM."""
        shards = sorted(set(self.shards))
        return [replace(self, part=shard) for shard in shards] if len(shards) == cores else []

    def settled(self, state: StoredDays) -> tuple[StoredDays, Merged]:
        return StoredDays([], []), self.summarise(state, Shard())

    def side_by_side(self, states: Sequence[StoredDays]) -> StoredDays:
        return StoredDays.merge(states)

    def join_shards(self, results: Sequence[Merged]) -> Merged:
        return Merged({number: own for result in results for number, own in result.found.items()})

    def summarise(self, state: StoredDays, shard: Shard) -> Merged:
        blobs: dict[int, dict[str, list[pa.Buffer]]] = defaultdict(lambda: defaultdict(list))
        for (_, number, date), blob in zip(state.places, state.blobs, strict=True):
            blobs[number][date].append(blob[0].as_buffer())
        found = {}
        for number, by_date in blobs.items():
            stored = {date: [decode(blob) for blob in own] for date, own in by_date.items()}
            found[str(number)] = self._reduce(self.merges[number], stored)
        return Merged(found)

    def _reduce(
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

        segments = {date: _joined(stored[date]) for date in merge.needed}
        drift = self._drift(merge, segments) if merge.reference else {}
        if not self.can_judge(merge.dates):
            return MergedFeature({}, drift)
        days = [_day(self.heads[d], merge.subject, segments.pop(d)) for d in merge.dates]
        states, rules = self.merged(days)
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
        if (key := tuple(dates)) not in self._judged:
            try:
                resolve_target(Labels.merge([self.heads[d].labels for d in dates])[0], self.rules)
                self._judged[key] = True
            except InputError:
                self._judged[key] = False
        return self._judged[key]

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
        day = _day(self.scored[date], subject, _joined(shards))
        if self.day_blocks and subject != ENSEMBLE:
            return self.day_blocks.states(date, day, subject)
        return day

    def sides(self, dates: Sequence[str], key: str) -> list[Side]:
        """Return the two days of a comparison, or fewer if one of them cannot be measured."""
        sides, are_counted = [], all(date in self.unlabelled for date in dates)
        for date in dates:
            totals = of_segment(self.unlabelled[date], key) if are_counted else []
            if scale := self.scale_of(date, key):
                sides.append(Side(scale, Cells.merge(totals) if totals else None))
        return sides

    def _drift(self, merge: Merge, days: Mapping[str, dict[str, Any]]) -> dict[str, Drift]:
        compared, found = (merge.reference or "", merge.dates[-1]), {}
        for key in (WHOLE, *self.watched):
            if len(sides := self.sides(compared, key)) == 2:
                states = [_part(_labelled(days[date]), key) for date in compared]
                states += [
                    _part(_unlabelled(days[date]), key) if side.unlabelled else None
                    for date, side in zip(compared, sides, strict=True)
                ]
                found[key] = Drift.of(states, sides)
        return found


def _joined(shards: Sequence[BySegment]) -> dict[str, Any]:
    """Return by segment the states of a subject's stored shards of one day."""
    segments: dict[str, list[Any]] = {}
    for shard in shards:
        for key, state in shard.states.items():
            segments.setdefault(key, []).append(state)
    return {
        key: Levels.of_shards(own) if len(own) > 1 and isinstance(own[0], Levels) else merged(own)
        for key, own in segments.items()
    }


def _day(head: SubjectStates, subject: str, segments: dict[str, Any]) -> SubjectStates:
    """Join a subject's states of one day's labelled rows to that day's label totals."""
    return replace(head, states=head.states | {subject: _labelled(segments)})


def _labelled(segments: dict[str, Any]) -> dict[str, Any]:
    return {key: own for key, own in segments.items() if not key.startswith(UNLABELLED)}


def _unlabelled(segments: dict[str, Any]) -> dict[str, Any]:
    return {key[1:]: own for key, own in segments.items() if key.startswith(UNLABELLED)}


def _part(segments: dict[str, Any], key: str) -> Any:
    """Return the state of all rows or of one segment. In this piece it may have no level."""
    if not (own := of_segment(segments, key)):
        return None
    state = merged(own)
    return state.as_levels() if isinstance(state, Sparse) else state
