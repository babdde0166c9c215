"""The two scans of a diagnosis: every feature alone, and then the slices. Executors run this."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from logsieve.columns.chunk import Chunk
from logsieve.columns.decode import read_floats, read_quantity
from logsieve.columns.spec import Column
from logsieve.engine.job import Job, Shard
from logsieve.errors import InputError
from logsieve.jobs.diagnose.buckets import Buckets, Slice, View, sums_of
from logsieve.jobs.diagnose.excess import JUDGED, REFERENCE, Against, Judge
from logsieve.kernels.arrays import Floats, Ints, Values, factorize
from logsieve.kernels.hashing import seeded_by
from logsieve.measures.target import LabelRules, Target, class_key
from logsieve.measures.task import resolve_target
from logsieve.state.codec import Storable
from logsieve.state.contract import Statistic
from logsieve.state.copies import Fingerprinter, Identity, read_units
from logsieve.state.entries import Entries, Roles, read_entries
from logsieve.state.features import Feature, subject
from logsieve.state.labels import Totals
from logsieve.state.levels import Levels
from logsieve.state.numbers import Numbers
from logsieve.state.periods import Periods, read_times
from logsieve.state.residuals import logit
from logsieve.state.sample import Sample
from logsieve.state.scores import LEAST_PROBABILITY
from logsieve.state.segments import WHOLE
from logsieve.state.sieve import Sieve
from logsieve.state.spellings import Spellings
from logsieve.state.subjects import SubjectStates

NOT_A_CHANCE = "not_a_chance"
# The second scan divides a slice's rows into this many parts: by score, by unit and by period.
PARTS = 512
_BINS_PER_LOGIT = 12
_KEPT = ("totals", "sample", "fingerprints")


def reading_of(target: Target) -> str:
    """Name how a label was read, so that the driver can check each chunk's guess."""
    positive = class_key(target.classes[1]) if target.task == "binary" else ""
    return f"read as {target.task} {positive}"


@dataclass(frozen=True)
class Errors:
    """Reads how wrong the model is on each row."""

    roles: Roles
    rules: LabelRules
    score: Column
    baseline: Column | None
    # True in the rows of --reference.
    reference: Column | None
    unit: Column | None
    seed: int
    periods: Periods | None = None
    # If set, a row without a unit forms one with its copies.
    copies: Identity | None = None

    @property
    def against(self) -> Against:
        return "reference" if self.reference else "baseline" if self.baseline else "calibration"

    @property
    def columns(self) -> list[Column]:
        compared = self.copies.columns if self.copies else []
        return [*self.roles.columns, *self.context, *filter(None, [self.reference]), *compared]

    @property
    def context(self) -> list[Column]:
        time = self.periods.column if self.periods else None
        return list(filter(None, (self.score, self.baseline, self.unit, time)))

    def read(self, sieve: Sieve) -> tuple[Entries, Floats, Floats, Ints | None]:
        """Return entries whose fold is their side, with each one's score, weighted loss and period.

        A chunk guesses the task and the positive class from its own labels, and notes its guess.
        """
        scores = [self._scores(sieve, one) for one in (self.score, self.baseline) if one]
        period = self.periods.read(sieve) if self.periods else None
        entries = read_entries(sieve, self.roles)
        p, q = scores[0].take(entries.row), scores[-1].take(entries.row)
        y, w, is_binary = entries.label_values(), entries.weights, False
        try:
            target = resolve_target(entries.labels, self.rules)
            sieve.note(reading_of(target), sieve.usable)
            if is_binary := target.task == "binary":
                y = target.class_of.take(entries.label).astype(np.float64)
                w = w * np.where(y == 0, target.negative_weight, 1)
        except InputError:
            sieve.note("read as nothing", sieve.usable)
            if is_binary := self.rules.positive is not None:  # The chunk lacks that class.
                y, w = 0 * y, w / (self.rules.negative_rate or 1)
        sieve.note(NOT_A_CHANCE, (np.minimum(p, q) < 0) | (np.maximum(p, q) > 1))

        sums, loss = self._sums(y, w, p, q, is_binary, entries)
        side = np.full(len(y), JUDGED)
        if self.reference:
            side[read_floats(sieve.chunk, self.reference).take(entries.row) == 1] = REFERENCE
        period = None if period is None else period.take(entries.row)
        return replace(entries, sums=sums, fold=side), p, w * loss, period

    def _sums(
        self, y: Floats, w: Floats, p: Floats, q: Floats, is_binary: bool, entries: Entries
    ) -> tuple[dict[str, Floats], Floats]:
        def loss_of(score: Floats) -> Floats:
            if not is_binary:
                return (y - score) ** 2
            chance = np.where(y == 1, score, 1 - score)
            return -np.log(np.clip(chance, LEAST_PROBABILITY, 1 - LEAST_PROBABILITY))

        loss = d = loss_of(p)
        # How far d moves if a label of two classes flips.
        swing: Floats | float = logit(p)
        if self.baseline:
            d, swing = loss - loss_of(q), swing - logit(q)
        elif not self.reference:
            d, swing = y - p, 1.0
        # The events of a merged row count as independent.
        ww = w * w / entries.sums.get("events", 1)
        sums = {"d": w * d, "dd": ww * d * d}
        if is_binary:
            variance = np.maximum(p * (1 - p), 1e-7)
            sums["v"] = ww * variance * swing**2
            sums |= {"curvature": w * variance} if self.against == "calibration" else {}
        if self.roles.weight or self.roles.impressions or self.rules.negative_rate:
            sums |= {"w": w, "ww": ww, "wd": ww * d}
        return sums | {n: v for n, v in entries.sums.items() if n in ("events", "rows")}, loss

    def _scores(self, sieve: Sieve, column: Column) -> Floats:
        score, words = read_quantity(sieve.chunk, column)
        fault = f"The score {column.name!r} is not a finite number"
        sieve.refuse(fault, words | np.isinf(score), column)
        sieve.exclude("no_score", np.isnan(score))
        return score

    def units(self, chunk: Chunk, entries: Entries) -> Ints:
        """Return a random number for each entry, which the rows of one unit share."""
        hashes = read_units(chunk, self.unit, self.seed, self.score, self.copies)
        return (hashes.take(entries.row) % np.uint64(PARTS)).astype(np.intp)


@dataclass(frozen=True)
class Surveyed(Storable, tag="Surveyed"):
    """One shard's result. `kept` has all the states that it got, but for numbers and levels."""

    kept: SubjectStates
    buckets: dict[str, Buckets]


@dataclass(frozen=True)
class SurveyJob(Job[SubjectStates, Surveyed]):
    errors: Errors
    features: Sequence[Feature]
    # Of each side's sample.
    sample_rows: int
    sample_quota: int
    identity: Identity

    @property
    def columns(self) -> list[Column]:
        return self.errors.columns + [one.column for one in self.features] + self.identity.columns

    def accumulate(self, chunk: Chunk) -> SubjectStates:
        sieve = Sieve(chunk)
        entries, p, _, period = self.errors.read(sieve)
        states: dict[str, dict[str, Statistic]] = {name: {} for name in _KEPT}
        for kind in ("numbers", "spellings", "levels"):
            states |= {subject(kind, f.name): {} for f in self.features if kind in f.kinds}
        if len(entries.row):
            samples = self._samples(chunk, entries, p, period)
            drawing = Fingerprinter(chunk, self.identity, sieve.usable)
            states["sample"].update(samples)
            states["totals"][WHOLE] = Totals(entries.totals())
            for feature in self.features:
                decoded = drawing.decoded(feature)
                for kind, state in decoded.states(replace(entries, offset=None)).items():
                    states[subject(kind, feature.name)][WHOLE] = state
                for sample in samples.values():
                    for kind, values in decoded.sampled(sample.columns["row"]).items():
                        sample.columns[subject(kind, feature.name)] = values
            states["fingerprints"][WHOLE] = drawing.state()
        return SubjectStates(sieve.tally, entries.labels, states)

    def _samples(
        self, chunk: Chunk, entries: Entries, p: Floats, period: Ints | None
    ) -> dict[str, Sample]:
        """Draw from each side, since one may be far larger. `row` numbers the entries at first."""
        sums, sides, samples = entries.sums, np.asarray(entries.fold), {}
        rng = seeded_by(sums["d"][:: len(p) // 4_096 + 1], self.errors.seed)
        own_values: dict[str, Values] = {"p": p, "half": self.errors.units(chunk, entries) % 2}
        if self.errors.baseline:
            own_values["q"] = read_quantity(chunk, self.errors.baseline)[0].take(entries.row)
        if self.errors.periods and period is not None:
            times = read_times(Sieve(chunk), self.errors.periods.column, is_named=False)
            own_values |= {"period": period, "time": times.take(entries.row)}
        drawn_by = {"weight": sums["w"]} if "w" in sums else {}
        numbered = replace(entries, row=np.arange(len(p)), sums=drawn_by)
        for side in (REFERENCE, JUDGED):
            if (is_own := np.equal(sides, side)).any():
                own = numbered if is_own.all() else numbered.select(is_own)
                sample = samples[str(side)] = Sample.draw(
                    own, rng, self.sample_rows, self.sample_quota
                )
                at = sample.columns["row"]
                sample.columns.update({f"sum {name}": v.take(at) for name, v in sums.items()})
                sample.columns.update({name: v.take(at) for name, v in own_values.items()})
                sample.columns.update(row=entries.row[at])
        return samples

    def summarise(self, state: SubjectStates, shard: Shard) -> Surveyed:
        buckets, kept = {}, {name: state.states[name] for name in _KEPT}
        if totals := state.segments("totals", Totals).get(WHOLE):
            judge = Judge(self.errors.against, sums_of(totals.cells, 1)[0])
            for feature in self.features:
                column, name = feature.column, subject("numbers", feature.name)
                if numbers := state.segments(name, Numbers).get(WHOLE):
                    written = numbers.as_written() if column.is_float32 else numbers
                    buckets[name] = Buckets.of_numbers(written)
                levels = state.segments(name := subject("levels", feature.name), Levels).get(WHOLE)
                if levels and len(levels.cells):
                    buckets[name] = Buckets.of_levels(levels, column, judge)
                name = subject("spellings", feature.name)
                kept[name] = dict(state.segments(name, Spellings))
        return Surveyed(replace(state, states=kept), buckets)


@dataclass(frozen=True)
class ConfirmJob(Job[SubjectStates, SubjectStates]):
    """Adds up all rows by pattern × PARTS + part. Bit i of a pattern says that slice i holds."""

    errors: Errors
    views: Mapping[int, View]
    slices: Sequence[Slice]

    @property
    def columns(self) -> list[Column]:
        return self.errors.columns + [view.column for view in self.views.values()]

    def accumulate(self, chunk: Chunk) -> SubjectStates:
        sieve = Sieve(chunk)
        entries, p, loss, period = self.errors.read(sieve)
        codes = {at: view.read(chunk).take(entries.row) for at, view in self.views.items()}
        pattern = np.zeros(len(p), np.intp)
        for bit, conditions in enumerate(self.slices):
            pattern += np.all([one.holds(codes[one.view]) for one in conditions], axis=0) << bit
        for view in self.views.values():
            if pa.types.is_floating((values := chunk.column(view.column.slot)).type):
                has_nan = pc.is_nan(values).fill_null(False).to_numpy()
                sieve.note(f"nan {view.column.name}", has_nan)

        weight = entries.sums.get("w", 1)
        entries = replace(entries, sums=entries.sums | {"p": weight * p, "own_loss": loss})
        bins = np.floor(logit(p) * _BINS_PER_LOGIT).astype(np.intp)
        parts: dict[str, Ints] = {"by score": bins + PARTS // 2}
        if self.errors.unit or self.errors.copies:
            parts["by unit"] = self.errors.units(chunk, entries)
        if period is not None:
            parts["by period"] = period % PARTS
        states: dict[str, dict[str, Statistic]] = {}
        for name, part in parts.items():
            keys, places = factorize(pattern * PARTS + part)
            levels = Levels.of(pa.array(keys, pa.int64()), entries.cells(places))
            states[name] = {WHOLE: levels} if len(p) else {}
        return SubjectStates(sieve.tally, entries.labels, states)
