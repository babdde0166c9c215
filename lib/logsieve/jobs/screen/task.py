"""What executors do for a screen: chunks to states, and one shard's states to summaries."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from logsieve.columns.chunk import Chunk, number_of
from logsieve.columns.decode import read_keys
from logsieve.columns.spec import Column
from logsieve.engine.job import Job, Shard
from logsieve.errors import InputError
from logsieve.jobs.screen.measures.summary import LabelSummary, ScreenSummary, joined, summarise
from logsieve.kernels.arrays import Floats, Ints, Mask, dealt
from logsieve.kernels.hashing import Hashes, seeded_by
from logsieve.measures.target import LabelRules
from logsieve.measures.task import resolve_target
from logsieve.state.contract import Statistic
from logsieve.state.copies import Candidates, Fingerprinter, Fingerprints, Identity, read_units
from logsieve.state.entries import Entries, Roles, read_entries
from logsieve.state.features import Decoded, Feature, subject
from logsieve.state.folds import read_folds
from logsieve.state.labels import Labels, Totals
from logsieve.state.periods import Periods
from logsieve.state.residuals import Baseline, for_features, read_baseline, with_residuals
from logsieve.state.sample import Sample
from logsieve.state.segments import WHOLE, by_segment, sampled_segment
from logsieve.state.sieve import Sieve
from logsieve.state.subjects import LabelStates, SubjectStates
from logsieve.state.tally import Tally

_FEW_CLASSES = 4
# The most that one task keeps of its rows' labels, for all the parts that it runs.
_SHARED_BYTES = 320 << 20
# The rows × features that one of those parts should count, where folds multiply the cells.
_PART_VALUES = 16_000_000
# With fewer features for a core, reading every label costs more than the shuffle that it saves.
_LEAST_FEATURES = 16
# A feature takes time by its bytes on disk, and as much for each row as for this many bytes.
_ROW_WIDTH = 0.5


@dataclass(frozen=True)
class Context:
    """The columns that assign a row to a segment, a held-out fold and a group."""

    segment: Sequence[Column] = ()
    unit: Column | None = None
    periods: Periods | None = None
    group: Column | None = None
    # If set, a row without a unit forms one with its copies.
    copies: Identity | None = None

    @property
    def columns(self) -> list[Column]:
        time = self.periods.column if self.periods else None
        compared = self.copies.columns if self.copies else []
        return [*self.segment, *filter(None, (self.unit, time, self.group)), *compared]


@dataclass(frozen=True)
class _Labelled:
    """What one label says of a chunk's rows. It is the same for all features."""

    tally: Tally
    labels: Labels
    # These two are keyed by segment.
    totals: dict[str, Statistic]
    entries: dict[str, Entries]
    # The sampled rows, without their features.
    sample: Sample | None
    usable: Mask
    unlabelled: Ints

    @property
    def nbytes(self) -> int:
        return sum(held.nbytes for held in (*self.entries.values(), self.sample) if held)


_Shared = tuple[list[_Labelled], Fingerprinter | None]


@dataclass(frozen=True)
class ScreenJob(Job[LabelStates, ScreenSummary]):
    labels: Sequence[tuple[Roles, LabelRules]]
    features: Sequence[Feature]
    buckets: int = 16
    top_dimensions: int = 1_000
    context: Context = Context()
    baseline: Baseline | None = None
    sample_rows: int = 0
    sample_quota: int = 0
    seed: int = 0
    # If set, the scan also draws the rows that show whether the log has copies.
    identity: Identity | None = None
    # Set if the job is divided by columns: each feature's part, and the part that this job is.
    owners: Sequence[int] = ()
    part: int = 0
    # Set by `on_whole_columns`. The memory holds what the task's parts share, by chunk number.
    has_all_rows: bool = False
    memory: dict[int, _Shared] | None = None
    # For each label's name, the columns that --derive ties to a row's own label.
    leaks: Mapping[str, frozenset[str]] = field(default_factory=dict)
    # The string columns of a typed input that are not declared categories, with their SQL names.
    strings: Mapping[str, str] = field(default_factory=dict)
    # By column, a sentence to add to its verdict if it is strong.
    caveats: Mapping[str, str] = field(default_factory=dict)

    @cached_property
    def _own(self) -> Sequence[Feature]:
        owners = zip(self.features, self.owners, strict=False)
        return [one for one, owner in owners if owner == self.part] or self.features

    @property
    def _draws(self) -> bool:
        """Whether this part has a share in the fingerprints. Otherwise part 0 draws them alone."""
        return self.has_all_rows or not self.part

    @property
    def columns(self) -> list[Column]:
        of_labels = [column for roles, _ in self.labels for column in roles.columns]
        of_features = [c for feature in self._own for c in feature.parents or [feature.column]]
        baseline = [self.baseline.column] if self.baseline else []
        compared = self.identity.columns if self.identity and self._draws else []
        return of_labels + self.context.columns + baseline + of_features + compared

    def bounded_slots(self, first_rows: Chunk) -> set[str]:
        """Name the histogram-only columns, unless classes, folds or segments multiply cells."""
        classes = sum(
            len(read_entries(Sieve(first_rows), roles).labels) for roles, _ in self.labels
        )
        if self.context.columns or classes > _FEW_CLASSES:
            return set()
        return {feature.column.slot for feature in self.features if feature.kinds == ["numbers"]}

    def by_columns(self, count: int) -> list[ScreenJob]:
        return self._divided([at % count for at in range(len(self.features))])

    def _divided(self, owners: Sequence[int]) -> list[ScreenJob]:
        return [replace(self, owners=owners, part=part) for part in sorted(set(owners))]

    def whole_column_parts(
        self, rows: int, cores: int, widths: Mapping[str, float]
    ) -> list[ScreenJob]:
        passes = self._whole_column_passes(rows, cores)
        if not passes or max(widths.values()) * cores >= sum(widths.values()):
            return []
        costs = [
            _ROW_WIDTH + sum(widths[column.slot] for column in one.parents or [one.column])
            for one in self.features
        ]
        return self._divided(dealt(costs, passes * cores))

    def _whole_column_passes(self, rows: int, cores: int) -> int:
        context, each = self.context, len(self.features) // cores
        has_folds = bool(context.unit or context.periods or context.copies)
        if not (has_folds or self.baseline or context.segment):
            return int(each >= _LEAST_FEATURES)
        row_bytes = len(self.labels) * (10 + 12 * has_folds + 32 * bool(self.baseline))
        if each < _LEAST_FEATURES // 2 or rows * row_bytes > _SHARED_BYTES:
            return 0
        return min(-(-rows * each // _PART_VALUES), each)

    def on_whole_columns(self, memory: dict[int, Any] | None) -> ScreenJob:
        return replace(self, has_all_rows=True, memory=memory, sample_quota=self.sample_rows)

    def settled(self, state: LabelStates) -> tuple[LabelStates, ScreenSummary]:
        """Summarise the features. The samples of all parts must still meet in a reducer."""
        features = {subject(kind, one.name) for one in self._own for kind in one.kinds}

        def only(subjects: Callable[[str], bool]) -> LabelStates:
            return LabelStates(
                [
                    replace(
                        own, states={s: v if subjects(s) else {} for s, v in own.states.items()}
                    )
                    for own in state.by_label
                ]
            )

        measured = only(lambda name: name in features or name == "totals")
        return only(lambda name: name not in features), self.summarise(measured, Shard())

    def side_by_side(self, states: Sequence[LabelStates]) -> LabelStates:
        """Every part counts all rows, but lists only its own features."""
        by_label = []
        for parts in zip(*(state.by_label for state in states), strict=False):
            united = {name: held for part in parts for name, held in part.states.items()}
            if self.identity:
                united["fingerprints"] = drawn = parts[0].states["fingerprints"]
                if isinstance(drawn.get(WHOLE), Candidates):
                    each = [part.segments("fingerprints", Candidates)[WHOLE] for part in parts]
                    united["fingerprints"] = {WHOLE: Candidates.side_by_side(each, self.identity)}
            if united["sample"]:
                samples = [part.segments("sample", Sample)[WHOLE] for part in parts]
                united["sample"] = {WHOLE: Sample.side_by_side(samples)}
            noted = {name: rows for part in parts for name, rows in part.tally.noted.items()}
            tally = replace(parts[0].tally, noted=noted)
            by_label.append(replace(parts[0], tally=tally, states=united))
        return LabelStates(by_label)

    def accumulate(self, chunk: Chunk) -> LabelStates:
        labelled, drawing = self._shared(chunk)
        by_label = [self._without_features(one) for one in labelled]
        for feature in self._own:
            decoded = drawing.decoded(feature) if drawing else Decoded(chunk, feature)
            is_plain = feature.column.shape == "single" and not feature.parents
            for states, rows in zip(by_label, labelled, strict=True):
                if is_plain and (lacking := decoded.missing(rows.unlabelled)):
                    states.tally.noted[subject("missing_without_label", feature.name)] = lacking
                for key, entries in rows.entries.items():
                    for kind, state in decoded.states(entries).items():
                        states.states[subject(kind, feature.name)][key] = state
                for sample in states.segments("sample", Sample).values():
                    for kind, values in decoded.sampled(sample.columns["row"]).items():
                        sample.columns[subject(kind, feature.name)] = values
        if drawing:
            drawn = drawing.candidates(self._compared) if self.has_all_rows else drawing.state()
            by_label[0].states["fingerprints"][WHOLE] = drawn
        return LabelStates(by_label)

    def _shared(self, chunk: Chunk) -> _Shared:
        """Read the labels and draw rows for fingerprints, unless an earlier part did."""
        if self.memory and number_of(chunk) in self.memory:
            labelled, drawing = self.memory[number_of(chunk)]
            return labelled, drawing and drawing.for_part(chunk)
        units, drawing = self.units(chunk), None
        labelled = [self._read(Sieve(chunk), units, *label) for label in self.labels]
        if self.identity and self._draws and labelled[0].usable.any():
            drawing = Fingerprinter(chunk, self.identity, labelled[0].usable)
            if self.has_all_rows:
                drawing.bound()
        if self.memory is not None:
            kept = sum(one.nbytes for held, _ in self.memory.values() for one in held)
            if kept < _SHARED_BYTES:
                self.memory[number_of(chunk)] = labelled, drawing and drawing.for_part(pa.table({}))
        return labelled, drawing

    @cached_property
    def _compared(self) -> list[int]:
        """The places in `Identity.all` of this part's features. Part 0 also has all the rest."""
        assert self.identity
        owners = dict(zip(self.features, self.owners, strict=False))
        return [at for at, one in enumerate(self.identity.all) if owners.get(one, 0) == self.part]

    def _without_features(self, rows: _Labelled) -> SubjectStates:
        """Return a label's states with a place for each feature, which `accumulate` then fills."""
        # States go to shards by position. So all parts' samples meet if they precede the features,
        # and listing those kind by kind spreads each kind evenly.
        states: dict[str, dict[str, Statistic]] = {"totals": rows.totals, "sample": {}}
        if rows.sample is not None:
            states["sample"][WHOLE] = replace(rows.sample, columns=dict(rows.sample.columns))
        if self.identity:
            states["fingerprints"] = {}
        for kind in ("numbers", "spellings", "levels", "sparse"):
            states |= {subject(kind, f.name): {} for f in self._own if kind in f.kinds}
        return SubjectStates(replace(rows.tally, noted=dict(rows.tally.noted)), rows.labels, states)

    def units(self, chunk: Chunk) -> Hashes | None:
        """Return each row's unit, or None if the job holds out no units."""
        unit, copies = self.context.unit, self.context.copies
        if not (unit or copies):
            return None
        return read_units(chunk, unit, self.seed, self.labels[0][0].label, copies)

    def _read(
        self, sieve: Sieve, units: Hashes | None, roles: Roles, rules: LabelRules
    ) -> _Labelled:
        chunk, context = sieve.chunk, self.context
        fold = read_folds(sieve, units, context.periods)
        scored = group = None
        if self.baseline:
            scored = (self.baseline, read_baseline(sieve, self.baseline.column))
        if context.group:
            coded = read_keys(chunk, context.group)
            group = coded.codes
            sieve.exclude("no_group", group == len(coded.keys) - 1)
        entries = read_entries(sieve, roles)
        if fold is not None:
            entries = replace(entries, fold=fold.take(entries.row))
        if scored or group is not None:
            entries = with_residuals(entries, *self._outcomes(entries, rules), scored, group)

        segments = by_segment(sieve, entries, context.segment)
        sample = None
        if self.sample_rows and len(entries.row):
            rng = seeded_by(_fingerprint(entries), self.seed)
            sample = Sample.draw(entries, rng, self.sample_rows, self.sample_quota)
            sample.columns["origin"] = np.full(len(sample), rng.integers(2**31), np.int32)
            if any(self.owners):
                sample.columns["chunk"] = np.full(len(sample), number_of(chunk))
            if context.segment:
                of_row = np.zeros(len(chunk), np.int64)
                for key, rows in segments:
                    of_row[rows.row] = sampled_segment(key)
                sample.columns["segment"] = of_row.take(sample.columns["row"])
        return _Labelled(
            sieve.tally,
            entries.labels,
            {key: Totals(rows.totals()) for key, rows in segments},
            {key: for_features(rows) for key, rows in segments},
            sample,
            sieve.usable,
            np.flatnonzero(sieve.left_out.get("no_label", ())),
        )

    def _outcomes(self, entries: Entries, rules: LabelRules) -> tuple[Floats, Floats]:
        """Return each entry's y, and its weight with negative sampling undone.

        A chunk with both classes picks the same positive class as the whole log will. A chunk with
        one class cannot, but with a baseline `rules` name the positive class, and within groups
        such a chunk has no residuals anyway.
        """
        y, weight = entries.label_values(), entries.weights
        logistic = self.baseline and self.baseline.is_logistic
        if not (logistic or entries.labels.words or rules.positive or rules.negative_rate):
            return y, weight
        try:
            target = resolve_target(entries.labels, replace(rules, one_class_ok=bool(logistic)))
            y = target.class_of.take(entries.label).astype(np.float64)
        except InputError:  # This chunk lacks the positive class, or the run will be refused.
            y = np.zeros(len(y))
        return y, weight / np.where(y == 0, rules.negative_rate or 1, 1)

    def summarise(self, state: LabelStates, shard: Shard) -> ScreenSummary:
        summaries = []
        for states, (_, rules) in zip(state.by_label, self.labels, strict=True):
            try:
                summary = summarise(states, rules, self._own, self.buckets, self.top_dimensions)
            except InputError:
                # The driver will raise the same error, which spares the user a failed Spark task.
                totals = {
                    key: held.cells for key, held in states.with_whole("totals", Totals).items()
                }
                summary = LabelSummary(states.tally, states.labels, totals, {}, None)
            summaries.append(summary)
        drawn = state.by_label[0].segments("fingerprints", Fingerprints).get(WHOLE)
        return ScreenSummary(summaries, drawn)

    def join_shards(self, shards: Sequence[ScreenSummary]) -> ScreenSummary:
        """Join the features. Each shard already has the whole tally and the label's totals."""
        summaries = []
        for index, (_, rules) in enumerate(self.labels):
            shares = [shard.by_label[index] for shard in shards]
            head = replace(shares[0], sample=next((s.sample for s in shares if s.sample), None))
            if head.segments:  # It is empty if the label is unusable, which the driver reports.
                head = joined(head, [s.segments for s in shares], rules, self.top_dimensions)
            summaries.append(head)
        drawn = next((shard.fingerprints for shard in shards if shard.fingerprints), None)
        return ScreenSummary(summaries, drawn)


def _fingerprint(entries: Entries) -> Ints:
    """Return numbers that identify a chunk by its labels, as entries are sorted by label."""
    return entries.row[:: max(len(entries.row) // 4_096, 1)]
