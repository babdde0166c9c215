"""A bounded, seeded sample of rows, drawn in the same pass by priority sampling.

A row's priority is its weight over a uniform draw. The sample holds the rows of highest priority,
and some more of each class, so that a rare class is not lost. A row that is in it because it
passed the floor τ stands for max(weight, τ) of the log (Duffield, Lund and Thorup, 2007).
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from logsieve.kernels.arrays import Floats, Ints, Values
from logsieve.state.cells import Relabel
from logsieve.state.codec import Storable
from logsieve.state.contract import Statistic
from logsieve.state.entries import Entries


@dataclass(frozen=True)
class Sample(Storable, Statistic, tag="Sample"):
    size: int
    # The most rows that one task hands on. With many tasks, each needs only a small share.
    quota: int
    # The highest priority that was left out, of all rows and by label. A continuous label has no
    # floors of its own.
    floor: float
    label_floors: Floats | None
    # priority, label, weight, y and row; r, h and hz where there is an offset; the fold where
    # there are folds; and the features' columns.
    columns: dict[str, Values]

    def __len__(self) -> int:
        return len(self.columns["priority"])

    @property
    def nbytes(self) -> int:
        return sum(values.nbytes for values in self.columns.values())

    @property
    def is_whole(self) -> bool:
        return not self._floors().any()

    @staticmethod
    def draw(entries: Entries, rng: np.random.Generator, size: int, quota: int) -> Sample:
        """Draw from a chunk. The caller then adds the features of the rows in the column `row`."""
        priority = rng.random(len(entries.row))
        np.divide(
            entries.sums.get("weight", 1), np.subtract(1, priority, out=priority), out=priority
        )
        floor, floors = _floor(priority, size, 0.0), None
        if entries.offset is None:
            each = size // (2 * max(len(entries.labels), 1))
            floors = np.array([_floor(priority[span], each, 0.0) for span in entries.spans])
        likely = np.flatnonzero(priority > (floor if floors is None else floors.min(initial=floor)))
        entries = entries.take(likely)
        columns: dict[str, Values] = {
            "priority": priority.take(likely),
            "label": entries.label.astype(np.int16),
            "weight": entries.weights,
            "y": entries.label_values(),
            "row": entries.row,
        }
        columns |= {name: entries.sums[name] for name in ("r", "h", "hz") if name in entries.sums}
        if entries.fold is not None:
            columns["fold"] = entries.fold
        return Sample(size, quota, floor, floors, columns).cut_to(size)

    @staticmethod
    def merge(parts: Sequence[Sample]) -> Sample:
        floors = [part.label_floors for part in parts if part.label_floors is not None]
        return replace(
            parts[0],
            floor=max(part.floor for part in parts),
            label_floors=np.max(floors, axis=0) if len(floors) == len(parts) else None,
            columns={n: np.concatenate([p.columns[n] for p in parts]) for n in parts[0].columns},
        ).cut_to(parts[0].size)

    @staticmethod
    def side_by_side(parts: Sequence[Sample]) -> Sample:
        """Join samples of the same rows that hold different features.

        A task may have cut its sample more often than another did. Above the highest floors, all
        of them hold the same rows. Each has the column `chunk`, by which those are put in order.
        """
        floor = max(part.floor for part in parts)
        known = [part.label_floors for part in parts if part.label_floors is not None]
        floors = np.max(known, axis=0) if len(known) == len(parts) else None
        columns: dict[str, Values] = {}
        for part in parts:
            cut = replace(part, floor=floor, label_floors=floors).cut_to(part.size)
            columns |= cut.take(np.argsort(cut.columns["chunk"], kind="stable")).columns
        del columns["chunk"]
        return replace(cut, columns=columns)

    def relabelled(self, move: Relabel) -> Sample:
        floors = None
        if self.label_floors is not None and not move.offset.any():
            floors = np.zeros(len(move.origins))
            floors[move.label] = self.label_floors
        label = move.label.astype(np.int16).take(self.columns["label"])
        columns: dict[str, Values] = self.columns | {"label": label}
        for name in columns.keys() & {"r", "hz"}:
            columns[name] = move.old_units.converted(name, columns[name], move.new_units)
        return replace(self, label_floors=floors, columns=columns)

    def split(self, shards: int) -> list[Sample]:
        return [self.cut_to(self.quota)]

    def cut_to(self, size: int) -> Sample:
        priority, label = self.columns["priority"], self.columns["label"]
        floors = self.label_floors
        if floors is not None:
            each = size // (2 * max(len(floors), 1))
            floors = np.array([_floor(priority[label == i], each, f) for i, f in enumerate(floors)])
        cut = replace(self, floor=_floor(priority, size, self.floor), label_floors=floors)
        kept: Ints = np.flatnonzero(priority > cut._floors())
        return cut if len(kept) == len(self) else cut.take(kept)

    def take(self, rows: Ints) -> Sample:
        return replace(self, columns={name: v.take(rows) for name, v in self.columns.items()})

    def represented(self) -> Floats:
        """Return how many rows of the log each sampled row stands for."""
        return np.maximum(self._floors() / self.columns["weight"], 1)

    def _floors(self) -> Floats:
        if self.label_floors is None:
            return np.full(len(self), self.floor)
        return np.minimum(self.label_floors.take(self.columns["label"]), self.floor)


def _floor(priority: Floats, size: int, floor: float) -> float:
    """The highest priority that is left out if at most `size` stay."""
    if len(priority) > 16 * size > 0:
        # Selecting is slow, so first drop what a thin slice shows to lie far too low.
        likely = priority[priority >= _floor(priority[::16].copy(), size // 8 + 16, 0.0)]
        priority = likely if len(likely) > size else priority
    if len(priority) <= size:
        return floor
    return max(float(np.partition(priority, -size - 1)[-size - 1]), floor)
