"""A row sample that also holds lists, and the dimensions of vectors and maps. Executors run this.

Which dimensions are worth holding is known only after the first scan, so this takes a second.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from logsieve.columns.chunk import Chunk
from logsieve.columns.nested import read_dimensions, read_list
from logsieve.columns.spec import Column
from logsieve.engine.job import Job
from logsieve.jobs.screen.measures.summary import dimension_name
from logsieve.jobs.screen.task import ScreenJob
from logsieve.kernels.arrays import Floats, Ints, Values
from logsieve.kernels.hashing import mixed, sampled_levels
from logsieve.state.features import Decoded, subject
from logsieve.state.sample import Sample
from logsieve.state.subjects import LabelStates


@dataclass(frozen=True)
class SampleJob(Job[LabelStates, LabelStates]):
    screen: ScreenJob
    # By column, the keys of the dimensions to hold.
    dimensions: Mapping[str, Sequence[str]]

    @property
    def columns(self) -> list[Column]:
        return self.screen.columns

    def accumulate(self, chunk: Chunk) -> LabelStates:
        state = replace(self.screen, features=[]).accumulate(chunk)
        samples = [s for one in state.by_label for s in one.segments("sample", Sample).values()]
        for sample in samples:
            drawn = sample.columns["row"]
            rows = pa.table({slot: chunk.column(slot).take(drawn) for slot in chunk.column_names})
            for feature in self.screen.features:
                column = feature.column
                if column.shape == "list":
                    lots = mixed(sample.columns["priority"].view(np.uint64)) / 2.0**64
                    sample.columns[subject("levels", column.name)] = _one_item(rows, column, lots)
                elif column.shape != "single":
                    sample.columns.update(_dense(rows, column, self.dimensions[column.name]))
                else:
                    own = Decoded(rows, feature).sampled(np.arange(len(rows)))
                    sample.columns.update({subject(k, column.name): v for k, v in own.items()})
        return state


def _one_item(rows: pa.Table, column: Column, lots: Floats) -> Ints:
    """Draw one item of each list. On average that equals the screen's share for each item."""
    items, share = read_list(rows, column)
    item = np.searchsorted(np.cumsum(share), np.arange(len(rows)) + lots)
    item = np.clip(item, items.bounds[:-1], items.bounds[1:] - 1)
    return sampled_levels(items.keys.keys.take(items.keys.codes.take(item)))


def _dense(rows: pa.Table, column: Column, keys: Sequence[str]) -> dict[str, Values]:
    read = read_dimensions(rows, column)
    wanted = pa.array([key.encode() for key in keys], read.keys.keys.type)
    place = pc.index_in(read.keys.keys, wanted).fill_null(-1).to_numpy().take(read.keys.codes)
    row, kept = np.repeat(np.arange(len(rows)), np.diff(read.bounds)), place >= 0
    table: Values
    if pa.types.is_floating(read.values.type):
        kind, values = "numbers", read.values.to_numpy()
        table = np.full((len(keys), len(rows)), np.nan if column.shape == "map" else 0.0)
        table[:, read.void] = np.nan
    else:
        kind, values = "levels", sampled_levels(read.values)
        table = np.zeros((len(keys), len(rows)), np.int64)
    table[place[kept], row[kept]] = values[kept]
    names = (subject(kind, dimension_name(column.name, key)) for key in keys)
    return dict(zip(names, table, strict=True))
