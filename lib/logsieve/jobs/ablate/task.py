"""A screen whose row sample may be too large for one reducer. Executors run this.

The sample is divided by columns. Each part holds the same rows, goes to a reducer of its own, and
is packed there into one or two bytes a value.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from logsieve.columns.chunk import Chunk
from logsieve.columns.spec import Column
from logsieve.engine.job import Job, Shard
from logsieve.jobs.screen.measures.summary import ScreenSummary
from logsieve.jobs.screen.task import ScreenJob
from logsieve.kernels.arrays import Ints, Values
from logsieve.kernels.hashing import mixed
from logsieve.models.packed import Packed
from logsieve.state.codec import Storable
from logsieve.state.features import subject
from logsieve.state.sample import Sample
from logsieve.state.segments import WHOLE
from logsieve.state.subjects import LabelStates

# Rows that agree in all of these are interchangeable. The last one is compared first.
_ORDER = ("priority", "weight", "y", "label", "fold", "unit", "content", "seconds")


class Marks(Protocol):
    """Gives each row of a chunk some more values, by name, which the sample keeps."""

    @property
    def columns(self) -> list[Column]: ...

    def __call__(self, chunk: Chunk) -> dict[str, Values]: ...


@dataclass(frozen=True)
class Drawn(Storable, tag="Drawn"):
    """One shard's result. `rows` is the sample without its features, if the shard had a part."""

    screen: ScreenSummary
    rows: Sample | None
    columns: dict[str, Packed]


@dataclass(frozen=True)
class DrawingJob(Job[LabelStates, Drawn]):
    screen: ScreenJob
    parts: int
    marks: Marks | None = None

    @property
    def columns(self) -> list[Column]:
        return [*self.screen.columns, *(self.marks.columns if self.marks else [])]

    def accumulate(self, chunk: Chunk) -> LabelStates:
        state = self.screen.accumulate(chunk)
        [states] = state.by_label
        sample = states.segments("sample", Sample).get(WHOLE)
        states.states.update({"sample": {}} | {f"part {at}": {} for at in range(self.parts)})
        if not sample:
            return state
        rows, parts = dict(sample.columns), [dict[str, Ints]() for _ in range(self.parts)]
        content = np.zeros(len(sample), np.uint64)
        for at, feature in enumerate(self.screen.features):
            names = (subject(kind, feature.name) for kind in ("numbers", "levels"))
            own = [(name, rows.pop(name)) for name in names if name in rows]
            content = mixed(content + own[0][1].view(np.uint64))
            # Only the whole log can tell whether a text file's column holds numbers.
            parts[at % self.parts].update(own if feature.column.from_text else own[:1])
        rows["content"] = content.view(np.int64)
        if (units := self.screen.units(chunk)) is not None:
            rows["unit"] = units.take(rows["row"]).view(np.int64)
        if self.marks:
            rows |= {name: own.take(rows["row"]) for name, own in self.marks(chunk).items()}
        for at, part in enumerate(parts):
            states.states[f"part {at}"][WHOLE] = replace(sample, columns=rows | part)
        return state

    def summarise(self, state: LabelStates, shard: Shard) -> Drawn:
        rows, packed = None, {}
        for at in range(self.parts):
            if not (part := state.by_label[0].segments(f"part {at}", Sample).get(WHOLE)):
                continue
            order = np.lexsort([part.columns[name] for name in _ORDER if name in part.columns])
            order = np.random.default_rng(self.screen.seed).permutation(order)
            rows = replace(part, columns={})
            for name, values in part.columns.items():
                if name.startswith("numbers "):
                    packed[name] = Packed.of_numbers(values.take(order))
                elif name.startswith("levels "):
                    packed[name] = Packed.of_levels(values.take(order))
                else:
                    rows.columns[name] = values.take(order)
        return Drawn(self.screen.summarise(state, shard), rows, packed)
