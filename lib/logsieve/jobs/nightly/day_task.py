"""A day's one scan for features and models: the states that it stores, and what describes them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from math import gcd, sqrt
from typing import Any

import numpy as np
import pyarrow as pa

from logsieve.engine.job import Joined, JoinedJob, Shard, SinkRows
from logsieve.jobs.diversity.task import EnsembleJob
from logsieve.jobs.evaluate.task import EvaluationJob, EvaluationSummary, added_sums
from logsieve.jobs.nightly.unlabelled import UnlabelledJob
from logsieve.jobs.screen.task import ScreenJob
from logsieve.kernels.arrays import sum_by
from logsieve.kernels.hashing import stable_hash
from logsieve.measures.inferred_type import read_as
from logsieve.measures.target import Target
from logsieve.measures.task import usable_target
from logsieve.state.cells import Cells
from logsieve.state.codec import Storable, encoded
from logsieve.state.contract import merged
from logsieve.state.day import UNLABELLED, BySegment, Day, DayColumn
from logsieve.state.features import Feature, subject
from logsieve.state.histogram import Histogram
from logsieve.state.labels import Totals
from logsieve.state.levels import Levels, other_key
from logsieve.state.numbers import Numbers
from logsieve.state.sample import Sample
from logsieve.state.segments import WHOLE
from logsieve.state.sparse import Sparse
from logsieve.state.spellings import Spellings
from logsieve.state.subjects import SubjectStates

# The first two hold rows of the log, which are never stored. The totals go in the day file.
_NOT_STORED = ("sample", "lists", "totals")
# Level counts are stored in pieces so small that a month's window need not split them each night.
STORED_PIECE_BYTES = 4 << 20


@dataclass(frozen=True)
class DaySummary(Storable, tag="DaySummary"):
    """What the driver learns of one shard. The dictionaries are by subject."""

    head: SubjectStates
    sample: Sample | None
    evaluation: EvaluationSummary | None
    # The sample of the models' scores.
    scores: Sample | None
    # By segment, the totals of the rows without a label.
    unlabelled: dict[str, Cells]
    sizes: dict[str, int] = field(default_factory=dict)
    # By subject, and then by segment.
    missing: dict[str, dict[str, Cells]] = field(default_factory=dict)
    bins: dict[str, int] = field(default_factory=dict)
    spellings: dict[str, Spellings] = field(default_factory=dict)
    # The geometric mean of a number's sizes, and the error of its logarithm.
    magnitudes: dict[str, list[float]] = field(default_factory=dict)
    # The subjects whose rarest levels were pooled.
    cut: list[str] = field(default_factory=list)

    def note(self, subject: str, segments: dict[str, Any], shard: Shard) -> None:
        states, missing = list(segments.values()), {}
        if isinstance(states[0], Numbers):
            missing = {key: numbers.missing for key, numbers in segments.items()}
        elif isinstance(states[0], Levels):
            missing = {
                key: own.cells.select(own.keys.is_null().to_numpy(False)[own.cells.row]).collapsed()
                for key, own in segments.items()
            }
        elif isinstance(states[0], Sparse) and shard.number == 0:
            missing = {key: sparse.void for key, sparse in segments.items()}
        if missing:
            self.missing.setdefault(subject, {}).update(missing)
        if _is_unlabelled(segments):
            return
        if isinstance(states[0], Spellings):
            self.spellings[subject] = Spellings.merge(states)
        elif isinstance(states[0], Numbers):
            histogram = Histogram.chained(merged(states).zones)
            self.bins[subject] = len(histogram.ranges)
            self.magnitudes[subject] = _magnitude(histogram)


@dataclass(frozen=True)
class DayPlan:
    """The jobs of a day's scan. The models are judged against the first label."""

    date: str
    screen: ScreenJob
    evaluation: EvaluationJob | None
    ensemble: EnsembleJob | None
    kept_levels: int
    # The `part` of the rows that hold this job's states.
    part: str = "states"

    def of_label(self, at: int) -> DayPlan:
        own = replace(self, screen=replace(self.screen, labels=[self.screen.labels[at]]))
        return replace(own, evaluation=None, ensemble=None, part=f"{self.part}{at}") if at else own

    @property
    def job(self) -> JoinedJob:
        unlabelled = (UnlabelledJob.of(self.screen, roles) for roles, _ in self.screen.labels)
        joined = self.screen.join(self.evaluation, self.ensemble, *unlabelled)
        return joined.summarised_by(self._summaries)

    def _summaries(self, states: list[Any], shard: Shard) -> Joined:
        """Emit the rows of the day's state files, and return a `DaySummary` for each label."""
        features, scored, votes, *unlabelled = states
        summaries = []
        for at, (own, others) in enumerate(zip(features.by_label, unlabelled, strict=True)):
            without = others and others.by_label[0]
            summaries.append(self.of_label(at)._summary(own, without, scored, votes, shard))
            scored = votes = None  # They belong to the first label.
        return Joined(summaries)

    def _summary(
        self,
        features: SubjectStates,
        unlabelled: SubjectStates | None,
        scored: SubjectStates | None,
        votes: SubjectStates | None,
        shard: Shard,
    ) -> DaySummary:
        totals = unlabelled.segments("totals", Totals) if unlabelled else {}
        summary = DaySummary(
            replace(features, states={"totals": features.states["totals"]}),
            features.segments("sample", Sample).get(WHOLE),
            self.evaluation.summarise(scored, shard) if self.evaluation and scored else None,
            votes.segments("sample", Sample).get(WHOLE) if votes else None,
            {key: own.cells for key, own in totals.items()},
        )
        subjects = [item for own in (features, scored, votes) if own for item in own.states.items()]
        for name, segments in unlabelled.states.items() if unlabelled else ():
            if not name.startswith("spellings "):
                subjects.append((name, {UNLABELLED + key: own for key, own in segments.items()}))
        for name, segments in subjects:
            if not segments or name.partition(" ")[0] in _NOT_STORED:
                continue
            summary.note(name, segments, shard)
            for number, count, stored in self._stored(name, segments, shard, summary):
                shard.emit(self._row(name, number, count, BySegment(stored)))
                size = sum(one.nbytes for one in stored.values())
                summary.sizes[name] = summary.sizes.get(name, 0) + size
        return summary

    def describe(
        self,
        shards: Sequence[DaySummary],
        settings: dict[str, Any],
        files: list[str],
        names: list[str],
    ) -> tuple[Day, Target]:
        """Refuse wrong rows. Return the day file's content, and the label of this day alone."""
        head, scored = shards[0].head, shards[0].evaluation
        rules = replace(self.screen.labels[0][1], one_class_ok=True)
        target = usable_target(head.tally, head.labels, rules)
        if scored and scored.tally.wrong:
            scored.tally.refuse_if_unusable()
        sizes: dict[str, int] = {}
        for name, size in (item for shard in shards for item in shard.sizes.items()):
            sizes[name] = sizes.get(name, 0) + size
        columns = {f.name: _day_column(f, shards, target) for f in self.screen.features}
        models = self.evaluation.scoring.models if self.evaluation else ()
        scores = {model.name: [column.name for column in model.columns] for model in models}
        totals = SubjectStates(scored.tally, scored.labels, {}) if scored else None
        sums = added_sums([shard.evaluation.group_sums for shard in shards if shard.evaluation])
        day = Day(self.date, settings, files, sizes, names, columns, head, scores, totals, sums)
        return replace(day, unlabelled=shards[0].unlabelled), target

    def _row(self, subject: str, shard: int, shards: int, states: BySegment) -> Iterator[SinkRows]:
        row = {"date": self.date, "subject": subject, "shard": shard, "shards": shards}
        arrays = {name: pa.array([value]) for name, value in (row | {"part": self.part}).items()}
        yield arrays | {"blob": encoded(states, "zstd")}

    def _stored(
        self, subject: str, segments: dict[str, Any], shard: Shard, summary: DaySummary
    ) -> Iterator[tuple[int, int, dict[str, Any]]]:
        """Yield (shard, shards, states) for each row. Shard 0 of 1 belongs to no one shard."""
        first = next(iter(segments.values()))
        if isinstance(first, Levels):
            # Hashing spreads the top levels unevenly, so a shard keeps six deviations more.
            share = self.kept_levels / shard.count
            quota = min(self.kept_levels, int(share + 6 * sqrt(share)) + 6)
            frequent, other = most_frequent(segments, quota)
            size = shard.count * sum(own.nbytes for own in frequent.values())
            pieces = 1 << (size // STORED_PIECE_BYTES).bit_length()
            each = pieces // gcd(pieces, shard.count)
            count = each * shard.count
            split = {key: own.split(count) for key, own in frequent.items() if each > 1}
            for number in range(shard.number * each, (shard.number + 1) * each):
                yield number, count, {key: own[number] for key, own in split.items()} or frequent
            if other:
                summary.cut.extend([] if _is_unlabelled(segments) else [subject])
                yield 0, 1, other
        elif isinstance(first, Sparse):
            # Every shard counts all the rows that have no vector, so only one may store them.
            nothing = np.zeros(0, np.intp)
            listed = {k: replace(s, void=s.void.select(nothing)) for k, s in segments.items()}
            yield shard.number, shard.count, listed
            if shard.number == 0:
                yield 0, 1, {key: sparse.only_void() for key, sparse in segments.items()}
        elif shard.number == 0 or not isinstance(first, Spellings):  # Every shard has those.
            yield 0, 1, segments


def _magnitude(histogram: Histogram) -> list[float]:
    """A change of unit multiplies this exactly. Zeros and infinities have no size to change."""
    sizes = np.abs(histogram.ranges.lower / 2 + histogram.ranges.upper / 2)
    rows = histogram.cells.by_row("rows", len(sizes))
    if not (counts := np.isfinite(sizes) & (sizes > 0) & (rows > 0)).any():
        return []
    logs, rows = np.log(sizes[counts]), rows[counts]
    mean = np.average(logs, weights=rows)
    return [float(np.exp(mean)), sqrt(np.average((logs - mean) ** 2, weights=rows) / rows.sum())]


def _is_unlabelled(segments: dict[str, Any]) -> bool:
    return next(iter(segments)).startswith(UNLABELLED)


def most_frequent(
    segments: dict[str, Levels], most: int
) -> tuple[dict[str, Levels], dict[str, Levels]]:
    """Split each segment's levels into those to keep, and all the others pooled as one level.

    The `most` levels with most events are kept, and so is the missing level. The hash breaks ties,
    so that every day keeps the same levels.
    """
    parts = list(segments.values())
    if sum(len(part.keys) for part in parts) <= most:
        return segments, {}
    keys = pa.concat_arrays([part.keys for part in parts]).dictionary_encode(null_encoding="encode")
    levels, level = keys.dictionary, keys.indices.to_numpy()
    surplus = len(levels) - levels.null_count - most
    if surplus <= 0:
        return segments, {}
    events = np.concatenate([part.cells.by_row("events", len(part.keys)) for part in parts])
    priority = sum_by(level, events, len(levels)) + stable_hash(levels).astype(np.uint32) / 2**32
    priority[levels.is_null().to_numpy(zero_copy_only=False)] = np.inf
    is_rare = np.zeros(len(levels), bool)
    is_rare[np.argpartition(priority, surplus - 1)[:surplus]] = True

    kept, pooled = {}, {}
    rare_rows = np.split(is_rare.take(level), np.cumsum([len(part.keys) for part in parts])[:-1])
    for (key, part), rare in zip(segments.items(), rare_rows, strict=True):
        cut = rare.take(part.cells.row)
        kept[key] = Levels.of(part.keys, part.cells.select(~cut))
        if cut.any():
            other = pa.repeat(other_key(levels.type), 1)
            pooled[key] = Levels(other, part.cells.select(cut).collapsed())
    return kept, pooled


def absent_weights(
    feature: Feature, found_type: str, shards: Sequence[DaySummary], target: Target
) -> dict[str, float] | None:
    """Return by segment the weight of the rows that lack the feature, as its states are keyed."""
    kind = "numbers" if feature.as_number and found_type != "text" else "levels"
    name = subject("sparse" if feature.kinds == ["sparse"] else kind, feature.name)
    if not (missing := [shard.missing[name] for shard in shards if name in shard.missing]):
        return None
    absent: dict[str, float] = {}
    for key, cells in (item for by_segment in missing for item in by_segment.items()):
        weighed = cells if key.startswith(UNLABELLED) else target.by_class(cells)
        absent[key] = absent.get(key, 0.0) + float(weighed["weight"].sum())
    return absent


def _day_column(feature: Feature, shards: Sequence[DaySummary], target: Target) -> DayColumn:
    column = feature.column
    numbers, spellings, levels = (
        subject(k, feature.name) for k in ("numbers", "spellings", "levels")
    )
    found: str = "text" if column.from_text else column.type
    if seen := [shard.spellings[spellings] for shard in shards if spellings in shard.spellings]:
        bins = sum(shard.bins.get(numbers, 0) for shard in shards)
        found = read_as(column, seen[-1], bins, feature.as_category).type
        # In a text file, one value with a fraction must not count as a change of type.
        found = "number" if found in ("integer", "float") else found
    coverage = None
    if (absent := absent_weights(feature, found, shards, target)) is not None:
        lacking = sum(weight for key, weight in absent.items() if not key.startswith(UNLABELLED))
        coverage = max(round(1 - lacking / target.weight, 12), 0.0)
    if column.from_text and found != "text":
        found += " in a text file"  # Its levels have other keys than those of a typed column.
    return DayColumn(
        column.type,
        column.from_text,
        column.shape,
        feature.as_number,
        feature.as_category,
        feature.cap,
        [parent.name for parent in feature.parents],
        found if column.shape == "single" else f"a {column.shape} of {found}",
        coverage,
        any(levels in shard.cut for shard in shards),
    )
