"""What executors do for a screen: chunks to states, and one shard's states to summaries."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from logsieve.columns.chunk import Chunk, number_of
from logsieve.columns.decode import read_coded
from logsieve.columns.spec import Column
from logsieve.engine.job import Job, Shard
from logsieve.errors import InputError
from logsieve.jobs.screen.measures.summary import LabelSummary, ScreenSummary, joined, summarise
from logsieve.kernels.arrays import Floats, Ints
from logsieve.kernels.hashing import Hashes, seeded_by
from logsieve.measures.target import LabelRules
from logsieve.measures.task import resolve_target
from logsieve.state.contract import Statistic
from logsieve.state.copies import Fingerprinter, Fingerprints, Identity, read_units
from logsieve.state.entries import Entries, Roles, read_entries
from logsieve.state.features import Decoded, Feature, subject
from logsieve.state.folds import read_folds
from logsieve.state.labels import Totals
from logsieve.state.periods import Periods
from logsieve.state.residuals import Baseline, for_features, read_baseline, with_residuals
from logsieve.state.sample import Sample
from logsieve.state.segments import WHOLE, by_segment, sampled_segment
from logsieve.state.sieve import Sieve
from logsieve.state.subjects import LabelStates, SubjectStates

_FEW_CLASSES = 4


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
    # Set by `by_columns`: this job measures only `features[part::parts]`.
    part: int = 0
    parts: int = 1
    # For each label's name, the columns that --derive ties to a row's own label.
    leaks: Mapping[str, frozenset[str]] = field(default_factory=dict)
    # The string columns of a typed input that are not declared categories, with their SQL names.
    strings: Mapping[str, str] = field(default_factory=dict)
    # By column, a sentence to add to its verdict if it is strong.
    caveats: Mapping[str, str] = field(default_factory=dict)

    @property
    def _own(self) -> Sequence[Feature]:
        return self.features[self.part :: self.parts]

    @property
    def columns(self) -> list[Column]:
        of_labels = [column for roles, _ in self.labels for column in roles.columns]
        of_features = [c for feature in self._own for c in feature.parents or [feature.column]]
        baseline = [self.baseline.column] if self.baseline else []
        compared = self.identity.columns if self.identity and not self.part else []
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
        parts = min(count, len(self.features))
        return [replace(self, part=part, parts=parts) for part in range(parts)]

    def side_by_side(self, states: Sequence[LabelStates]) -> LabelStates:
        """Every part counts all rows, but lists only its own features."""
        by_label = []
        for parts in zip(*(state.by_label for state in states), strict=False):
            united = {name: held for part in parts for name, held in part.states.items()}
            if self.identity:
                united["fingerprints"] = parts[0].states["fingerprints"]
            if united["sample"]:
                samples = [part.segments("sample", Sample)[WHOLE] for part in parts]
                united["sample"] = {WHOLE: Sample.side_by_side(samples)}
            noted = {name: rows for part in parts for name, rows in part.tally.noted.items()}
            tally = replace(parts[0].tally, noted=noted)
            by_label.append(replace(parts[0], tally=tally, states=united))
        return LabelStates(by_label)

    def accumulate(self, chunk: Chunk) -> LabelStates:
        units, sieves = self.units(chunk), [Sieve(chunk) for _ in self.labels]
        read = [self._read(s, units, *label) for s, label in zip(sieves, self.labels, strict=True)]
        by_label, readers = zip(*read, strict=True)
        unlabelled = [
            (sieve, np.flatnonzero(sieve.left_out["no_label"]))
            for sieve in sieves
            if "no_label" in sieve.left_out
        ]
        drawing = None
        if self.identity and not self.part and sieves[0].usable.any():
            drawing = Fingerprinter(chunk, self.identity, sieves[0].usable)
        for feature in self._own:
            decoded = drawing.decoded(feature) if drawing else Decoded(chunk, feature)
            for sieve, rows in unlabelled if feature.column.shape == "single" else ():
                if not feature.parents and (lacking := decoded.missing(rows)):
                    sieve.tally.noted[subject("missing_without_label", feature.name)] = lacking
            for states, (segments, sample) in zip(by_label, readers, strict=True):
                for key, entries in segments:
                    for kind, state in decoded.states(entries).items():
                        states.states[subject(kind, feature.name)][key] = state
                if sample:
                    for kind, values in decoded.sampled(sample.columns["row"]).items():
                        sample.columns[subject(kind, feature.name)] = values
        if drawing:
            by_label[0].states["fingerprints"][WHOLE] = drawing.state()
        return LabelStates(list(by_label))

    def units(self, chunk: Chunk) -> Hashes | None:
        """Return each row's unit, or None if the job holds out no units."""
        unit, copies = self.context.unit, self.context.copies
        if not (unit or copies):
            return None
        return read_units(chunk, unit, self.seed, self.labels[0][0].label, copies)

    def _read(
        self, sieve: Sieve, units: Hashes | None, roles: Roles, rules: LabelRules
    ) -> tuple[SubjectStates, tuple[list[tuple[str, Entries]], Sample | None]]:
        """Return a label's states without any feature yet, its entries by segment, and a sample."""
        chunk, context = sieve.chunk, self.context
        fold = read_folds(sieve, units, context.periods)
        scored = group = None
        if self.baseline:
            scored = (self.baseline, read_baseline(sieve, self.baseline.column))
        if context.group:
            coded = read_coded(chunk, context.group)
            group = coded.codes
            sieve.exclude("no_group", group == len(coded.keys) - 1)
        entries = read_entries(sieve, roles)
        if fold is not None:
            entries = replace(entries, fold=fold.take(entries.row))
        if scored or group is not None:
            entries = with_residuals(entries, *self._outcomes(entries, rules), scored, group)

        segments = by_segment(sieve, entries, context.segment)
        states: dict[str, dict[str, Statistic]] = {}
        states["totals"] = {key: Totals(rows.totals()) for key, rows in segments}
        # States go to shards by position. So all parts' samples meet if they precede the features,
        # and listing those kind by kind spreads each kind evenly.
        sample, states["sample"] = None, {}
        if self.identity:
            states["fingerprints"] = {}
        for kind in ("numbers", "spellings", "levels", "sparse"):
            states |= {subject(kind, f.name): {} for f in self._own if kind in f.kinds}
        if self.sample_rows and len(entries.row):
            rng = seeded_by(_fingerprint(entries), self.seed)
            sample = Sample.draw(entries, rng, self.sample_rows, self.sample_quota)
            sample.columns["origin"] = np.full(len(sample), rng.integers(2**31), np.int32)
            if self.parts > 1:
                sample.columns["chunk"] = np.full(len(sample), number_of(chunk))
            if context.segment:
                of_row = np.zeros(len(chunk), np.int64)
                for key, rows in segments:
                    of_row[rows.row] = sampled_segment(key)
                sample.columns["segment"] = of_row.take(sample.columns["row"])
            states["sample"][WHOLE] = sample
        segments = [(key, for_features(rows)) for key, rows in segments]
        return SubjectStates(sieve.tally, entries.labels, states), (segments, sample)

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
                summary = summarise(states, rules, self.features, self.buckets, self.top_dimensions)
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
