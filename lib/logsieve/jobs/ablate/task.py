"""A screen whose row sample may be too large for one reducer. Executors run this.

The sample is divided by columns. Each part holds the same rows, goes to a reducer of its own, and
is packed there into one or two bytes a value.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from logsieve.columns.chunk import Chunk
from logsieve.columns.spec import Column
from logsieve.engine.job import Job, Shard
from logsieve.jobs.screen.measures.summary import ScreenSummary
from logsieve.jobs.screen.task import ScreenJob
from logsieve.kernels.arrays import Floats, Ints, factorize, run_starts
from logsieve.kernels.hashing import mixed
from logsieve.state.codec import Storable
from logsieve.state.features import subject
from logsieve.state.sample import Sample
from logsieve.state.segments import WHOLE
from logsieve.state.subjects import LabelStates

_MOST_CODES = 2**16 - 1
# Rows that agree in all of these are interchangeable. The last one is compared first.
_ORDER = ("priority", "weight", "y", "label", "fold", "unit", "content")


@dataclass(frozen=True)
class Packed(Storable, tag="Packed"):
    """A sampled column as small codes."""

    codes: Ints
    # A number's value for each code, ascending, and then NaN. It is None for a category.
    values: Floats | None

    @staticmethod
    def of_numbers(numbers: Floats) -> Packed:
        values, codes = np.unique(numbers, return_inverse=True)
        present = int(np.count_nonzero(~np.isnan(values)))
        merged = np.arange(present) * min(present, _MOST_CODES - 2) // max(present, 1)
        # Zero keeps a code of its own, since a model may take it for missing.
        starts = run_starts(merged) | run_starts(np.sign(values[:present]))
        values = np.append(values[:present][starts], np.nan)
        merged = np.append(np.cumsum(starts) - 1, len(values) - 1).astype(
            np.min_scalar_type(len(values) - 1)
        )
        return Packed(merged.take(codes), values)

    @staticmethod
    def of_levels(hashes: Ints) -> Packed:
        """Number the levels from the commonest on. The rarest may share the last code."""
        codes = factorize(hashes)[1]
        rank = np.argsort(np.argsort(-np.bincount(codes), kind="stable")).clip(0, _MOST_CODES)
        return Packed(rank.astype(np.min_scalar_type(rank.max())).take(codes), None)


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

    @property
    def columns(self) -> list[Column]:
        return self.screen.columns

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
