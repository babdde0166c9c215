"""What executors do for a fit: chunks to the screen's states, and a shard's states to answers."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pyarrow as pa

from logsieve.columns.chunk import Chunk
from logsieve.columns.decode import Coded, read_coded, read_floats
from logsieve.columns.spec import Column
from logsieve.columns.spelling import parse
from logsieve.engine.job import Job, Shard, SinkRows
from logsieve.errors import InputError
from logsieve.jobs.transform.fit import answers
from logsieve.jobs.transform.fit.answers import Ask
from logsieve.jobs.transform.fit.target_encoding import Encoder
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

# Quantiles are exact up to this many distinct values, while the columns are few enough for a
# task to hold such histograms.
_FINE_BINS, _FINE_COLUMNS = 65_536, 100
# Enough for the least and the greatest value.
_FEW_BINS = 16
_BATCH_ROWS = 1 << 16


@dataclass(frozen=True)
class FitSummary(Storable, tag="FitSummary"):
    """One shard's part. Every shard has the whole tallies."""

    tally: Tally
    labelled: Tally | None = None
    mistake: str | None = None
    # By the ask's key.
    answers: dict[str, dict[str, Any]] = field(default_factory=dict)
    # By the column's name.
    spellings: dict[str, Spellings] = field(default_factory=dict)


@dataclass(frozen=True)
class FitJob(Job[LabelStates, FitSummary]):
    """Steps that need no label learn from every row, and count each row once."""

    asks: Sequence[Ask]
    # Text columns whose spellings to count, besides those that an ask reads as numbers.
    checked: Sequence[Column] = ()
    label: tuple[Roles, LabelRules] | None = None
    fold: Column | None = None
    folds: int = 0
    seed: int = 0
    # By subject: where to part a crowded histogram.
    cuts: Mapping[str, Sequence[float]] = field(default_factory=dict)

    @property
    def columns(self) -> list[Column]:
        roles = [*self.label[0].columns, *filter(None, [self.fold])] if self.label else []
        return [*roles, *(column for ask in self.asks for column in ask.columns), *self.checked]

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

        reader = _Reader(chunk, *sides[0])
        fine = {ask.subject for ask in self.asks if ask.needs_order and not ask.is_supervised}
        fine_bins = _FINE_BINS if len(fine) <= _FINE_COLUMNS else FEATURE_BINS
        # By column, so that the reader's last column serves all who ask for it.
        for ask in sorted(self.asks, key=lambda ask: ask.columns[0].slot):
            held, entries = sides[ask.is_supervised]
            if ask.subject not in held.states:
                bins = fine_bins if ask.subject in fine else _FEW_BINS
                held.states[ask.subject] = {WHOLE: self._state(ask, reader, entries, bins)}
        for column in self.checked:
            (reader.numbers if column.from_text else reader.coded)(column)
        return LabelStates([held for held, _ in sides])

    def _state(self, ask: Ask, reader: _Reader, entries: Entries, bins: int) -> Statistic:
        if ask.state == "levels":
            coded = reader.coded(ask.columns[0])
            return Levels.of(coded.keys, entries.count(coded.codes))
        if ask.state == "numbers":
            values, cuts = reader.numbers(ask.columns[0]), self.cuts.get(ask.subject, ())
            if ask.is_supervised:
                return Numbers.of_rows(values, entries, cuts)
            finite = np.where(np.isfinite(values), values, np.nan)
            return Numbers.of_rows(finite, entries, cuts, bins)
        columns = [reader.numbers(column) for column in ask.columns]
        thinned = np.concatenate([values[:: len(values) // 4_096 + 1] for values in columns])
        size = ask.params["sample_rows"]
        sample = Sample.draw(entries, seeded_by(thinned, self.seed), size, size)
        rows = sample.columns["row"]
        sample.columns.update({f"x{at}": values.take(rows) for at, values in enumerate(columns)})
        return sample

    def summarise(self, state: LabelStates, shard: Shard) -> FitSummary:
        """Also emit the shard's part of each vocabulary, with the ask's key as `vocabulary`."""
        plain, labelled = state.by_label[0], state.by_label[-1]
        summary = FitSummary(plain.tally, labelled.tally if self.label else None)
        tables: dict[str, pa.Table] = {}
        for subject, held in plain.states.items():
            if isinstance(spellings := held.get(WHOLE), Spellings):
                summary.spellings[subject.removeprefix("spellings ")] = spellings
        try:
            plain.tally.refuse_if_unusable()
            encoder = self.label and Encoder.of(labelled, self.label[1], self.folds)
            for ask in self.asks:
                if held := state.by_label[ask.is_supervised].states[ask.subject]:
                    summary.answers[ask.key], table = answers.answer(ask, held[WHOLE], encoder)
                    tables |= {} if table is None else {ask.key: table}
        except InputError as mistake:
            # The driver raises it again, without a failed task in between.
            return FitSummary(plain.tally, mistake=str(mistake))
        shard.emit(_vocabulary_rows(tables))
        return summary


def _vocabulary_rows(tables: dict[str, pa.Table]) -> Iterator[SinkRows]:
    while tables:
        key, table = tables.popitem()
        for batch in table.to_batches(_BATCH_ROWS):
            columns = dict(zip(batch.schema.names, batch.columns, strict=True))
            yield columns | {"vocabulary": pa.repeat(int(key), len(batch))}


class _Reader:
    """Reads a chunk's columns, and books the spellings of the texts that it reads as numbers."""

    def __init__(self, chunk: Chunk, held: SubjectStates, entries: Entries) -> None:
        self._chunk, self._states, self._entries = chunk, held.states, entries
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
        spellings = Spellings.of(coded.keys, parsed.spelling, self._entries.count(coded.codes))
        self._states[f"spellings {column.name}"] = {WHOLE: spellings}
        return parsed.floats().take(coded.codes)


def _every_row(rows: int) -> Entries:
    """All rows, as if they had one label."""
    totals = Cells(np.zeros(1, np.int32), np.zeros(1, np.int32), {"events": np.array([rows * 1.0])})
    labels = Labels(Ranges.of(np.zeros(1), CONTINUOUS_BINS)[0], [], totals)
    return Entries(np.arange(rows), np.zeros(rows, np.int16), {}, None, labels)
