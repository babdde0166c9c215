"""The scan of a fit. Executors accumulate states, and reduce them to statistics."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from logsieve.columns.chunk import Chunk
from logsieve.columns.decode import Coded, read_coded, read_floats
from logsieve.columns.spec import Column
from logsieve.columns.spelling import parse
from logsieve.engine.job import Job, Shard
from logsieve.errors import InputError
from logsieve.jobs.transform.fit.statistics import Request, Statistics, TargetEncoder, compute
from logsieve.kernels.arrays import Floats
from logsieve.kernels.hashing import seeded_by
from logsieve.measures.target import LabelRules
from logsieve.state.cells import Cells
from logsieve.state.codec import Storable
from logsieve.state.contract import Statistic
from logsieve.state.entries import Entries, Roles, read_entries
from logsieve.state.histogram import FEATURE_BINS
from logsieve.state.labels import CONTINUOUS_BINS, Labels, Totals
from logsieve.state.levels import Levels
from logsieve.state.numbers import Numbers
from logsieve.state.ranges import Ranges
from logsieve.state.sample import Sample
from logsieve.state.segments import WHOLE
from logsieve.state.sieve import Sieve
from logsieve.state.spellings import Spellings
from logsieve.state.subjects import LabelStates, SubjectStates
from logsieve.state.tally import Tally

# Quantiles are exact up to _FINE_BINS distinct values. A task can hold _FINE_COLUMNS histograms
# of that size, so with more columns all get the screen's smaller ones.
_FINE_BINS, _FINE_COLUMNS = 65_536, 100
# Without quantiles, a histogram only has to give the minimum and the maximum.
_FEW_BINS = 16


@dataclass(frozen=True)
class FitSummary(Storable, tag="FitSummary"):
    """One shard's results. The tallies count the whole log, and `labelled` the label's rows."""

    tally: Tally
    labelled: Tally | None = None
    mistake: str | None = None
    # By the request's key.
    statistics: dict[str, Statistics] = field(default_factory=dict)
    # By the column's name.
    spellings: dict[str, Spellings] = field(default_factory=dict)


@dataclass(frozen=True)
class FitJob(Job[LabelStates, FitSummary]):
    """Keeps two sets of states: one of all rows, unweighted, and one of the rows with a label."""

    requests: Sequence[Request]
    # Text columns whose spellings to count, besides those that the requests read as numbers.
    checked: Sequence[Column] = ()
    label: tuple[Roles, LabelRules] | None = None
    fold: Column | None = None
    # For each fold, the folds that it learns from.
    sources: Sequence[Sequence[int]] = ()
    seed: int = 0
    # By subject, the values at which a crowded histogram is divided.
    cuts: Mapping[str, Sequence[float]] = field(default_factory=dict)

    @property
    def columns(self) -> list[Column]:
        roles = self.label[0].columns if self.label else []
        fold = [self.fold] if self.fold else []
        requested = [column for request in self.requests for column in request.columns]
        return [*roles, *fold, *requested, *self.checked]

    def accumulate(self, chunk: Chunk) -> LabelStates:
        sieve, entries = Sieve(chunk), _every_row(len(chunk))
        sides = [(SubjectStates(sieve.tally, entries.labels, {}), entries)]
        if self.label:
            sieve = Sieve(chunk)
            entries = read_entries(sieve, self.label[0])
            if self.fold:
                fold = read_floats(chunk, self.fold).astype(np.int64)
                entries = replace(entries, fold=fold.take(entries.row))
            held = SubjectStates(sieve.tally, entries.labels, {})
            held.states["totals"] = {WHOLE: Totals(entries.totals())}
            sides.append((held, entries))

        reader = _Reader(chunk, sides[0][0])
        fine = {
            request.subject
            for request in self.requests
            if request.needs_quantiles and not request.is_supervised
        }
        fine_bins = _FINE_BINS if len(fine) <= _FINE_COLUMNS else FEATURE_BINS
        # The reader caches one column, so sorting by column decodes each only once.
        for request in sorted(self.requests, key=lambda request: request.columns[0].slot):
            held, entries = sides[-1] if request.is_supervised else sides[0]
            if request.subject not in held.states:
                bins = fine_bins if request.subject in fine else _FEW_BINS
                held.states[request.subject] = {WHOLE: self._state(request, reader, entries, bins)}
        for column in self.checked:
            reader.coded(column)
            if column.from_text:
                reader.numbers(column)
        return LabelStates([held for held, _ in sides])

    def _state(self, request: Request, reader: _Reader, entries: Entries, bins: int) -> Statistic:
        if request.state == "levels":
            coded = reader.coded(request.columns[0])
            return Levels.of(coded.keys, entries.count(coded.codes))
        if request.state == "numbers":
            values, cuts = reader.numbers(request.columns[0]), self.cuts.get(request.subject, ())
            if request.is_supervised:
                return Numbers.of_rows(values, entries, cuts)
            finite = np.where(np.isfinite(values), values, np.nan)
            return Numbers.of_rows(finite, entries, cuts, bins)
        columns = [reader.numbers(column) for column in request.columns]
        thinned = np.concatenate([values[:: len(values) // 4_096 + 1] for values in columns])
        size = request.params["sample_rows"]
        sample = Sample.draw(entries, seeded_by(thinned, self.seed), size, size)
        rows = sample.columns["row"]
        sample.columns.update({f"x{at}": values.take(rows) for at, values in enumerate(columns)})
        return sample

    def summarise(self, state: LabelStates, shard: Shard) -> FitSummary:
        """Compute the statistics, and emit this shard's part of each vocabulary to the sink."""
        plain, labelled = state.by_label[0], state.by_label[-1]
        summary = FitSummary(plain.tally, labelled.tally if self.label else None)
        for subject, held in plain.states.items():
            if isinstance(spellings := held.get(WHOLE), Spellings):
                summary.spellings[subject.removeprefix("spellings ")] = spellings
        try:
            plain.tally.refuse_if_unusable()
            encoder = (
                TargetEncoder.of(labelled, self.label[1], self.sources) if self.label else None
            )
            for request in self.requests:
                if held := (labelled if request.is_supervised else plain).states[request.subject]:
                    summary.statistics[request.key], rows = compute(request, held[WHOLE], encoder)
                    shard.emit(rows)
        except InputError as mistake:
            # The driver raises it. Raising it here would fail the task, which Spark would retry.
            return FitSummary(plain.tally, mistake=str(mistake))
        return summary


class _Reader:
    """Reads a chunk's columns, and counts the spellings of text that it reads as numbers."""

    def __init__(self, chunk: Chunk, held: SubjectStates) -> None:
        self._chunk, self._states = chunk, held.states
        self._last: tuple[Column, Coded] | None = None

    def coded(self, column: Column) -> Coded:
        if not self._last or self._last[0] != column:
            self._last = (column, read_coded(self._chunk, column))
        return self._last[1]

    def numbers(self, column: Column) -> Floats:
        if not column.from_text:
            return read_floats(self._chunk, column)
        coded = self.coded(column)
        parsed = parse(coded.keys, column)
        spellings = Spellings.of(coded.keys, parsed.spelling, coded.rows)
        self._states[f"spellings {column.name}"] = {WHOLE: spellings}
        return parsed.floats().take(coded.codes)


def _every_row(rows: int) -> Entries:
    """Return an entry for every row, as if all rows had the same label."""
    totals = Cells(np.zeros(1, np.int32), np.zeros(1, np.int32), {"events": np.array([rows * 1.0])})
    labels = Labels(Ranges.of(np.zeros(1), CONTINUOUS_BINS)[0], [], totals)
    return Entries(np.arange(rows, dtype=np.int32), np.zeros(rows, np.int32), {}, None, labels)
