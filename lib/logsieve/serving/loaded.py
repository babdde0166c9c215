"""A stored fit that adds its columns to a dict, a pandas DataFrame or an Arrow table."""

from __future__ import annotations

import threading
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from copy import deepcopy
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa

from logsieve.columns.reading import LevelTexts, Reading
from logsieve.errors import InputError, listing
from logsieve.features.clocks import NO_TIME
from logsieve.features.derived import Derived, as_seen
from logsieve.features.expressions import from_json
from logsieve.features.functions import Unsure
from logsieve.features.history.definition import Definition, asked_at
from logsieve.features.history.exchange import History
from logsieve.features.lookups import Table, key_of, taken
from logsieve.features.recipe import Derivation, Part, SideTable
from logsieve.features.stages import Made, Makers, Rows, RowStage, Stage, as_arrow, as_numpy, needed
from logsieve.features.steps.chain import Chain
from logsieve.features.steps.inputs import later_inputs
from logsieve.features.steps.level_ops import Vocabulary
from logsieve.features.steps.pipeline import Pipeline
from logsieve.serving.histories import Live, answering, observe
from logsieve.serving.values import AlikeColumns, Given, check_words

AnyRows = TypeVar("AnyRows")


@dataclass(frozen=True)
class Snapshot:
    """What a snapshot gives a fit. `tables` has each side table by its subject."""

    recipe: Sequence[Part]
    tables: Mapping[str, Table] = field(default_factory=dict)
    live: Live | None = None
    late: Collection[str] = ()


class Loaded:
    """What `logsieve.transform.load` returns. It can be pickled, and shared between threads."""

    def __init__(
        self,
        pipeline: Pipeline,
        supplied: Collection[str] | None = (),
        snapshot: Snapshot | None = None,
    ) -> None:
        """With `supplied` None, the rows must bring whatever only Spark can derive."""
        self._pipeline, self._supplied, self._given_snapshot = pipeline, supplied, snapshot
        self._snapshot = snapshot or Snapshot(pipeline.derivations, late=pipeline.late)
        self._lock = threading.Lock()
        # A column's slot is its name. `_shown` has the slot of what the caller gets for it.
        self._stages: dict[str, Stage] = {}
        self._shown: dict[str, str] = {}
        self._readings: dict[str, Reading] = {}
        self._numeric: dict[str, Reading] = {}
        self._histories: dict[str, History] = {}
        # By their slots, the steps that only look up one of the caller's columns.
        self._looked_up: dict[str, tuple[Reading, Vocabulary]] = {}
        for part in self._snapshot.recipe:
            self._add(part)
        self._added = {name.casefold() for name in self._shown}
        self._add_steps()
        wanted = pipeline.only or self._shown
        self._shown = {name: self._shown[name] for name in wanted if name in self._shown}
        self._makers = Makers(self._stages.values())
        self._makers.shared |= set(self._shown.values())
        late = {*self._snapshot.late}
        self._inputs = self._leaves(
            [slot for name, slot in self._shown.items() if name not in late]
        )
        self._optional = self._leaves([*self._shown.values(), *self._observed])
        self._refuse_sql()
        # What an event needs: its keys and time, and with each value whatever goes with that.
        histories = self._histories.values()
        self._of_events = self._leaves([slot for one in histories for slot in (one.key, one.asked)])
        self._of_values = [
            (
                self._leaves([own.name]),
                self._leaves([one.name for one in part.readings]),
                own.name in late,
            )
            for part in self._snapshot.recipe
            if isinstance(part, Definition)
            and (own := part.label.reading if part.label else part.subject)
        ]
        self._own = [name for name in self._readings if name in self._makers.of]

    def __reduce__(self) -> tuple[Any, ...]:
        with self._lock:
            snapshot = self._given_snapshot
            snapshot = snapshot and replace(snapshot, live=deepcopy(snapshot.live))
        return Loaded, (self._pipeline, self._supplied, snapshot)

    @property
    def columns(self) -> list[str]:
        """The names of the new columns: derived, joined, history, and those of the steps."""
        return list(self._shown)

    @property
    def inputs(self) -> list[str]:
        """The names of the columns that the rows must have."""
        return list(self._inputs)

    def transform(self, rows: AnyRows) -> AnyRows:
        """Return a copy of one row's dict, a DataFrame or an Arrow table, with the new columns.

        A derived, joined or history column that the rows have already is taken as it is.
        """
        given = Given(rows, "transform")
        if taken := [given.by_folded[name] for name in self._taken.keys() & given.by_folded]:
            raise InputError(f"The rows have {listing(taken)} already, which the steps would add.")
        columns = self._rows(given, self._inputs)
        shown = self._shown
        if brought := given.by_folded.keys() & self._added:
            shown = {name: slot for name, slot in shown.items() if name.casefold() not in brought}
        with self._lock if self._histories else nullcontext(), _plain_errors():
            if given.is_one_row:
                self._read_row(given.rows, columns.known)
            made = dict(zip(shown, columns.all_of(shown.values()), strict=True))
        found: Any = rows
        if given.is_one_row:
            return {**found, **{name: self._scalar(name, own) for name, own in made.items()}}  # type: ignore[return-value]
        arrays = {name: self._array(name, own) for name, own in made.items()}
        if given.is_arrow:
            return type(found).from_arrays(
                [*found.columns, *arrays.values()], [*given.names, *arrays]
            )
        import pandas as pd

        more = pd.DataFrame(
            {name: own.to_pandas() for name, own in arrays.items()}, range(len(found))
        )
        return pd.concat([found, more.set_axis(found.index)], axis=1)

    def observe(self, rows: Any) -> None:
        """Add events to the histories: one row's dict, a DataFrame or an Arrow table.

        A label counts from its arrival, as in training. If it is not known yet, leave it out, and
        observe the same row again with it. Events may come in any order.
        """
        given, live = Given(rows, "observe"), self._snapshot.live
        if not live or not (histories := list(self._histories.values())):
            raise InputError(
                "This fit has no history to observe for. Load it with a snapshot of a fit that has "
                "--history: load(FITTED, snapshot=SNAPSHOT)."
            )
        required = self._required_of_events(given)
        with self._lock, _plain_errors():
            at = partial(asked_at, self._makers, histories[0].time)
            observe(histories, live, partial(self._rows, given, required), given.row, at)

    def __repr__(self) -> str:
        return f"<a fit that makes {listing(self.columns)} from {listing(self.inputs)}>"

    def _add(self, part: Part) -> None:
        if isinstance(part, Derivation) and (not part.tree or part.name in (self._supplied or ())):
            return
        for reading in part.readings:
            self._readings.setdefault(reading.name, reading)
        if isinstance(part, Derivation):
            self._add_derived(part)
        elif isinstance(part, SideTable):
            self._add_join(part, self._snapshot.tables[part.subject])
        elif live := self._snapshot.live:
            plan = part.plan({reading.name: reading.name for reading in part.readings})
            own = plan.histories
            self._histories |= {history.makes[0]: history for history in own}
            answers = [answering(history, live) for history in own]
            for stage in plan.stages(answers[0], answers[1] if plan.prior else None):
                self._stages.setdefault(stage.makes[0], stage)
            for name, slot in plan.outputs.items():
                self._stage(name, [slot], lambda values: values)
                self._shown[name] = slot
            if part.subject and not part.is_category:
                self._numeric.setdefault(part.subject.name, part.subject)
            self._stage(
                "_logsieve_time",
                [part.time.reading.name, plan.history.time],
                partial(_check_times, part),
            )

    def _add_derived(self, part: Derivation) -> None:
        derived, slots = Derived(part.name, from_json(part.tree or {})), {}
        for reading in part.inputs:
            convert = partial(as_seen, reading, derived.inputs[reading.name])
            slots[reading.name] = self._stage(
                f"{part.name} reads {reading.name}", [reading.name], convert
            )
            if reading.kind == "number":
                self._numeric.setdefault(reading.name, reading)
        self._shown[part.name] = self._stage(
            part.name, [*slots.values()] or [_ANY], derived.compute
        )

    def _add_join(self, part: SideTable, table: Table) -> None:
        needs = [
            self._stage(
                f"{part.subject} key", [k.name for k in part.keys], partial(key_of, part.keys)
            )
        ]
        if part.time:
            needs.append(
                self._stage(f"{part.subject} time", [part.time.reading.name], part.time.ticks)
            )
        place = self._stage(f"{part.subject} place", needs, table.find)
        for name, own in (part.seen | part.stored).items():
            self._stage(name, [place], partial(taken, table.column(own)))
        for name, own in part.seen.items():
            self._shown[name] = self._stage(
                f"{name} as shown", [place], partial(taken, table.column(own))
            )

    def _add_steps(self) -> None:
        inputs, pipeline = later_inputs(self._pipeline), self._pipeline
        for part in self._snapshot.recipe:
            for own in part.spelled if isinstance(part, SideTable) else ():
                if fitted := inputs.get(own.name):
                    inputs[own.name] = replace(fitted, decimal=own.decimal, day_first=own.day_first)
        chain = Chain(lambda name: (name, inputs[name]))
        for at, one in enumerate(pipeline.transforms):
            step, name = chain.add_step(at, one), one.columns[0]
            is_plain = name in inputs and name not in self._stages and not inputs[name].missing
            if is_plain and one.reads == "level" and isinstance(step.function, Vocabulary):
                self._looked_up[chain.outputs[one.outputs[0]][0]] = inputs[name], step.function
            for name in (name for name in one.columns if name in inputs):
                self._readings[name] = inputs[name]
                self._numeric |= {name: inputs[name]} if one.reads == "number" else {}
        self._alike: dict[str, AlikeColumns] = {}
        quick = {(reading.name, "level") for reading, _ in self._looked_up.values()}
        for slot, (name, reads) in chain.inputs.items():
            if name not in self._stages and (name, reads) not in quick:
                alike = AlikeColumns(unnamed := replace(inputs[name], name=""), reads)
                self._alike.setdefault(f"{reads} {unnamed}", alike).slots[name] = slot
        self._stages |= chain.stages
        self._shown |= {name: slot for name, (slot, _) in chain.outputs.items()}
        self._taken = {name.casefold(): name for name in chain.outputs}
        self._wholes = {
            n for one in pipeline.transforms for n in one.outputs if one.output_type == "integer"
        }

    def _stage(self, slot: str, needs: Sequence[str], function: Any) -> str:
        self._stages[slot] = RowStage(needs, [slot], function)
        return slot

    @property
    def _observed(self) -> list[str]:
        return [slot for history in self._histories.values() for slot in history.needs]

    def _leaves(self, slots: Sequence[str]) -> list[str]:
        """Return the caller's columns that these slots need, in the order of their first use."""
        own = [name for name in self._readings if name not in self._makers.of]
        found = set(needed(list(self._stages.values()), slots, own)[1])
        return [name for name in own if name in found]

    def _refuse_sql(self) -> None:
        derived = {
            name.strip(): sql for name, _, sql in (d.partition("=") for d in self._pipeline.derive)
        }
        read = {name.partition(".")[0] for name in self._optional} | {*self._optional}
        wanted = [name for name in derived if name in read]
        if self._supplied is not None and (
            lacking := [n for n in wanted if n not in self._supplied]
        ):
            raise InputError(
                f"The fit derives {listing(lacking)} by SQL, which only Spark can run "
                f"({lacking[0]}={derived[lacking[0]]}). Pass that column in with each row, and say "
                f"so with load(..., supplied={wanted!r})."
            )

    def _required_of_events(self, given: Given) -> list[str]:
        """A label may come with only the keys and the time. Any other event must be whole."""

        def is_there(name: str) -> bool:
            is_null = given.is_one_row and given.rows.get(name, True) is None
            return given.has(name) and not is_null

        values = [
            (all(map(is_there, own)), more, is_late) for own, more, is_late in self._of_values
        ]
        is_late_part = any(has_it and is_late for has_it, _, is_late in values)
        more = (more for has_it, more, is_late in values if has_it or not (is_late or is_late_part))
        return [*self._of_events, *(name for names in more for name in names)]

    def _rows(self, given: Given, required: Collection[str]) -> Rows:
        chunk = _Columns(given, self._readings, self._numeric, required)
        known = {name: chunk.read(name) for name in self._own if name.casefold() in given.by_folded}
        rows = Rows(chunk, self._makers, known)
        if self._histories and given.has(self._stages["_logsieve_time"].needs[0]):
            rows["_logsieve_time"]
        return rows

    def _read_row(self, row: Mapping[str, Any], known: dict[str, Made]) -> None:
        """Add the slots that one row's plain values give quicker than their stages would."""
        for alike in self._alike.values():
            known |= alike.read(row, self._numeric)
        for slot, (reading, vocabulary) in self._looked_up.items():
            if (level := reading.plain_level(row.get(reading.name))) is not None:
                known[slot] = vocabulary.of(level)

    def _scalar(self, name: str, made: Made) -> Any:
        if not isinstance(made, np.ndarray):
            return (made.texts[made.codes[0]] if isinstance(made, LevelTexts) else made[0]).as_py()
        value = made.item()
        return None if value != value else int(value) if name in self._wholes else value

    def _array(self, name: str, made: Made) -> pa.Array:
        array = as_arrow(made)
        if name in self._wholes:
            return array.cast(pa.int64())
        return array.cast(pa.string()) if isinstance(made, LevelTexts) else array


# Stands for any column, where only the number of rows matters.
_ANY = "_logsieve_any"


@dataclass(frozen=True)
class _Columns:
    """The caller's rows as a chunk. A column that is not `required` is null if they lack it."""

    given: Given
    readings: Mapping[str, Reading]
    numeric: Mapping[str, Reading]
    required: Collection[str]
    column_names = ()

    def __len__(self) -> int:
        return len(self.given)

    def read(self, name: str) -> pa.Array:
        if name not in self.required and not self.given.has(name):
            return pa.nulls(len(self))
        array = self.given.column(self.readings[name])
        if reading := self.numeric.get(name):
            check_words(reading, array)
        return array

    def column(self, slot: str) -> pa.ChunkedArray:
        return pa.chunked_array([self.read(slot)])


def _check_times(definition: Definition, given: Made, ticks: Made) -> Made:
    """Refuse a time that is not missing, but cannot be read as the log's were."""
    reading, array = definition.time.reading, as_arrow(given)
    is_unread = as_numpy(ticks) == NO_TIME
    if is_unread.any() and len(odd := reading.levels(array.filter(is_unread)).by_row().drop_null()):
        raise InputError(
            f"Column {reading.name!r} holds {odd[0].as_py()!r}, which is no time as the log had "
            "them. Pass a datetime."
        )
    return ticks


@contextmanager
def _plain_errors() -> Iterator[None]:
    try:
        with np.errstate(all="ignore"):
            yield
    except (Unsure, pa.ArrowException) as error:
        raise InputError(f"The rows hold a value that cannot be used: {error}.") from None
