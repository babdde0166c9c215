"""The sparse table of sums under both histograms and level counts.

A cell is a row (a bin or a level) and a label (a class, or a bin of a numeric label). With w the
weight and d the label's distance from the least value of its bin, a cell can sum:

    events    1 for a plain row; the clicks, or the other impressions, of a merged row
    rows      physical rows; a merged row counts in one of its two cells
    weight    w
    weight_sq w²
    weight_xy a merged row's weight of clicks times its weight of other impressions
    y, yy     w·d and w·d²
    y_w, yy_w w²·d and w²·d²
    r, h, rr, hz  residuals from a baseline or a group's mean: see the module `residuals`

A sum that the others imply is left out, so an unweighted click log keeps `events` alone.
Extreme weights and labels are measured in other units: see the module `units`.
Under --unit or --time, cells are further split by fold.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from logsieve.kernels import loops
from logsieve.kernels.arrays import Floats, Ints, Mask, sum_by
from logsieve.state.codec import Storable
from logsieve.state.units import Units

_IMPLIED_BY = {"rows": "events", "weight": "events", "weight_sq": "events"}
_IMPLIED_BY |= {"y_w": "y", "yy_w": "yy"}


@dataclass(frozen=True)
class Relabel:
    """A renumbering of labels: each label's new number, and how much its d grows there."""

    label: Ints
    offset: Floats
    # The least value of each new label's bin.
    origins: Floats
    old_units: Units = field(default_factory=Units)
    new_units: Units = field(default_factory=Units)

    def of_blocks(self, blocks: int) -> Relabel:
        """Return this renumbering for labels that are numbered label × blocks + block."""
        label = (self.label[:, None] * blocks + np.arange(blocks)).ravel()
        return replace(self, label=label, offset=np.zeros(len(label)))


@dataclass(frozen=True)
class Cells(Storable, tag="Cells"):
    """Non-empty cells, ordered by row, then by label, then by fold."""

    row: Ints
    label: Ints
    sums: dict[str, Floats]
    fold: Ints | None = None

    def __len__(self) -> int:
        return len(self.row)

    def __getitem__(self, name: str) -> Floats:
        if name in self.sums:
            return self.sums[name]
        return self[_IMPLIED_BY[name]] if name in _IMPLIED_BY else np.zeros(len(self))

    @property
    def nbytes(self) -> int:
        return len(self) * 8 * (1 + len(self.sums) + (self.fold is not None))

    @staticmethod
    def of(
        row: Ints,
        label: Ints,
        sums: Mapping[str, Floats],
        fold: Ints | None = None,
        at: Ints | None = None,
    ) -> Cells:
        """Add up entries that may repeat a cell. Without `events`, each entry is one event.

        With `at`, entry i lies in the row `row[at[i]]`.
        """
        return Cells(*loops.tabulate(row, at, label, fold, sums))

    @staticmethod
    def merge(parts: Sequence[Cells], new_rows: Sequence[Ints] | None = None) -> Cells:
        """Add up tables, moving row r of each to `new_rows[part][r]`."""
        rows = [part.row for part in parts]
        if new_rows is not None:
            rows = [new.take(row) for new, row in zip(new_rows, rows, strict=True)]
        entries = _concatenated(parts, rows)
        return Cells.of(entries.row, entries.label, entries.sums, entries.fold)

    @staticmethod
    def stacked(parts: Sequence[Cells], first_rows: Iterable[int]) -> Cells:
        """Put tables below each other, each from its first row on. No two may share a row."""
        rows = [part.row + first for part, first in zip(parts, first_rows, strict=False)]
        return _concatenated(parts, rows)

    def regrouped(self, new_row: Ints) -> Cells:
        return Cells.of(new_row, self.label, self.sums, self.fold, at=self.row)

    def collapsed(self) -> Cells:
        """Add all rows up into row 0."""
        return Cells.of(np.zeros_like(self.row), self.label, self.sums, self.fold)

    def over_all_folds(self) -> Cells:
        return self if self.fold is None else Cells.of(self.row, self.label, self.sums)

    def select(self, cells: Mask | Ints | slice) -> Cells:
        if isinstance(cells, np.ndarray) and cells.dtype == bool:
            cells = cells.nonzero()[0]  # Once, and not for each array.
        sums = {name: values[cells] for name, values in self.sums.items()}
        fold = None if self.fold is None else self.fold[cells]
        return Cells(self.row[cells], self.label[cells], sums, fold)

    def relabelled(self, move: Relabel) -> Cells:
        """Renumber the labels. The result may repeat a cell until it is merged or regrouped."""
        if move.old_units != move.new_units:
            sums = {n: move.old_units.converted(n, v, move.new_units) for n, v in self.sums.items()}
            return replace(self, sums=sums).relabelled(replace(move, old_units=move.new_units))
        sums = dict(self.sums)
        if move.offset.any():
            offset = move.offset.take(self.label)
            families = [("weight", "y", "yy")]
            if "weight" in sums:
                families.append(("weight_sq", "y_w", "yy_w"))
            for weight, first, second in families:
                sums[first] = self[first] + offset * self[weight]
                sums[second] = self[second] + offset * (self[first] + sums[first])
        is_same = np.array_equal(move.label, np.arange(len(move.label)))
        label = self.label if is_same else move.label.take(self.label)
        return Cells(self.row, label, sums, self.fold)

    def by_row(self, name: str, rows: int) -> Floats:
        return sum_by(self.row, self[name], rows)

    def by_label(self, name: str, labels: int) -> Floats:
        return sum_by(self.label, self[name], labels)

    def dense(self, name: str, rows: int, labels: int) -> Floats:
        cell = self.row.astype(np.intp) * labels + self.label
        return sum_by(cell, self[name], rows * labels).reshape(rows, labels)


def _concatenated(parts: Sequence[Cells], rows: Sequence[Ints]) -> Cells:
    names = sorted({name for part in parts for name in part.sums})
    folds = [part.fold for part in parts if part.fold is not None]
    return Cells(
        np.concatenate(rows),
        np.concatenate([part.label for part in parts]),
        {name: np.concatenate([part[name] for part in parts]) for name in names},
        np.concatenate(folds) if folds else None,
    )
