"""The narrow scans that come before a job's own, if there is a history or a join."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from logsieve import limits
from logsieve.columns.chunk import Chunk
from logsieve.columns.decode import read_coded
from logsieve.columns.spec import Column
from logsieve.columns.spelling import parse
from logsieve.engine.job import Job, Shard
from logsieve.errors import InputError
from logsieve.features.clocks import NO_TIME
from logsieve.features.history.condensing import condensed_from
from logsieve.features.history.definition import HOUR
from logsieve.features.history.exchange import History
from logsieve.features.history.past import FOREVER, Events, Past
from logsieve.features.stages import Made, Rows, as_arrow, as_floats, as_numpy
from logsieve.kernels.arrays import Floats, Ints, factorize, sum_by
from logsieve.kernels.hashing import seeded_by
from logsieve.state.codec import Storable
from logsieve.state.contract import State
from logsieve.state.entries import Roles, read_entries
from logsieve.state.sieve import Sieve
from logsieve.state.spellings import Spellings
from logsieve.state.subjects import SubjectStates
from logsieve.state.tally import Tally

SAMPLED_ROWS = 20_000


@dataclass(frozen=True)
class Survey(Storable, State, tag="Survey"):
    """What must be known of a log before its histories are computed."""

    tally: Tally
    label: SubjectStates | None
    # The earliest and the latest time, and the longest wait until an event was known.
    first: int
    last: int
    wait: int
    # The label's totals by hour, in `Events`' fields.
    hours: list[Ints | Floats]
    # A random sample of rows, in the order of their `draw`s. `sampled` has a row for each slot.
    draw: Floats
    sampled: Ints
    # By the name of each text that is read as a number.
    spellings: dict[str, Spellings]

    @property
    def nbytes(self) -> int:
        return self.sampled.nbytes + sum(field.nbytes for field in self.hours)

    @staticmethod
    def merge(parts: Sequence[Survey]) -> Survey:
        labels = [part.label for part in parts if part.label]
        draw = np.concatenate([part.draw for part in parts])
        kept = np.argsort(draw)[:SAMPLED_ROWS]
        return Survey(
            Tally.merge([part.tally for part in parts]),
            SubjectStates.merge(labels) if labels else None,
            min(part.first for part in parts),
            max(part.last for part in parts),
            max(part.wait for part in parts),
            [np.concatenate(own, -1) for own in zip(*(part.hours for part in parts), strict=True)],
            draw[kept],
            np.concatenate([part.sampled for part in parts], 1)[:, kept],
            {n: Spellings.merge([part.spellings[n] for part in parts]) for n in parts[0].spellings},
        )

    @property
    def events(self) -> Events:
        return Events(*self.hours)  # type: ignore[arg-type]


@dataclass(frozen=True)
class SurveyJob(Job[Survey, Survey]):
    """Strings are slots. The sample holds `time`, and then the 64 bits of each `sampled`."""

    time: str
    sampled: Sequence[str]
    lags: Sequence[str]
    label: Roles | None
    prior: History | None
    # The texts that are read as numbers.
    numbers: Sequence[Column] = ()

    @property
    def columns(self) -> list[Column]:
        slots = [self.time, *self.sampled, *self.lags, *(self.prior.needs if self.prior else ())]
        label = self.label.columns if self.label else []
        return [*(Column(s, s, "integer") for s in slots), *label, *self.numbers]

    def accumulate(self, chunk: Chunk) -> Survey:
        assert isinstance(chunk, Rows)
        sieve, times = Sieve(chunk), as_numpy(chunk[self.time])
        tally, label, hours = sieve.tally, None, []
        if self.label:
            label = SubjectStates(Tally(), read_entries(Sieve(chunk), self.label).labels, {})
        if self.prior:
            [events] = self.prior.events(chunk)
            hours = _fields(self.prior, events)
        waits = [np.nanmax(as_floats(chunk[slot]), initial=0) for slot in self.lags]
        draw = seeded_by(times[:: len(times) // 4_096 + 1], 0).random(len(times))
        rows = np.flatnonzero(draw < 1.1 * SAMPLED_ROWS / len(times))
        rows = rows[np.argsort(draw[rows])][:SAMPLED_ROWS]
        sampled = [
            as_numpy(chunk[slot])[rows].view(np.int64) for slot in (self.time, *self.sampled)
        ]
        first, last = times.min(initial=FOREVER, where=times != NO_TIME), times.max()
        wait = int(max(waits, default=0))
        spellings = {one.name: _spellings(chunk, one) for one in self.numbers}
        return Survey(
            tally,
            label,
            int(first),
            int(last),
            wait,
            hours,
            draw[rows],
            np.array(sampled),
            spellings,
        )

    def summarise(self, state: Survey, shard: Shard) -> Survey:
        if not self.prior:
            return state
        return replace(state, hours=_fields(self.prior, state.events))


def _spellings(chunk: Chunk, column: Column) -> Spellings:
    coded = read_coded(chunk, column)
    return Spellings.of(coded.keys, parse(coded.keys, column).spelling, coded.rows)


def _fields(prior: History, events: Events) -> list[Ints | Floats]:
    values = events.values
    if len(events) and np.abs(values).sum() < 2**53 and (values == np.rint(values)).all():
        # Whole numbers add up exactly in any order, so they need no sorting.
        known, place = factorize(events.known // HOUR)
        sums = np.array([sum_by(place, row, len(known)) for row in values])
        events = Events(events.key[: len(known)], known * HOUR, sums)
    past = Past(prior.streams[0].layout, events)
    if len(events) and len(past.runs(1)[0]) > limits.HISTORY_HOURS:
        raise InputError(
            f"--time falls in more than {limits.HISTORY_HOURS:,} different hours, which is the "
            "limit. Is it a time, or a number of seconds?"
        )
    hours = condensed_from(past, -FOREVER)
    return [hours.key, hours.known, hours.values]


@dataclass(frozen=True)
class GapJob(Job[Tally, Tally]):
    """Counts the rows in which each slot is not null, as `wrong`, with its least text."""

    slots: Sequence[str]

    @property
    def columns(self) -> list[Column]:
        return [Column(slot, slot, "text") for slot in self.slots]

    def accumulate(self, chunk: Chunk) -> Tally:
        found = {slot: own for slot in self.slots if len(own := chunk.column(slot).drop_null())}
        examples = {slot: pc.min(own).as_py() for slot, own in found.items()}
        return Tally(len(chunk), {}, {slot: len(own) for slot, own in found.items()}, examples)


def unmatched(key: Made, found: Made) -> pa.Array:
    return pc.if_else(as_arrow(found).is_null(), as_arrow(key).fill_null("(missing)"), None)


def earlier_than(limit: int, times: Made) -> pa.Array:
    times = as_numpy(times)
    return pc.if_else((times < limit) & (times != NO_TIME), "", pa.scalar(None, pa.string()))


def as_timestamps(times: Made) -> pa.Array:
    return pa.array(times := as_numpy(times), pa.timestamp("us", "UTC"), mask=times == NO_TIME)
