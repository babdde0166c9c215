"""The means and centred sums of a feature x and the label y, for each label.

The sums are centred because raw sums cancel. A mean is kept as a distance from an origin, which is
one of the values seen, because a float cannot hold the mean of values near 1e12 precisely enough.
y is measured in the label's unit.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace

import numpy as np

from logsieve.kernels import loops
from logsieve.kernels.arrays import Floats, Ints, Mask, Values, factorize, sum_by
from logsieve.state.cells import Cells, Relabel
from logsieve.state.codec import Storable
from logsieve.state.entries import Entries
from logsieve.state.units import rescaled, unit_of


@dataclass(frozen=True)
class Moments(Storable, tag="Moments"):
    """One place for each label that has a finite x. m2_x is Σw·dx², and cross is Σw·dx·dy."""

    label: Ints
    events: Floats
    weight: Floats
    origin_x: Floats
    mean_x: Floats
    m2_x: Floats
    origin_y: Floats
    mean_y: Floats
    m2_y: Floats
    cross: Floats

    def __len__(self) -> int:
        return len(self.label)

    @staticmethod
    def of_rows(values: Floats, entries: Entries) -> Moments:
        """`values` holds one for each row of the chunk. Only the finite ones count."""
        given = entries.sums.get("events"), entries.sums.get("weight"), entries.offset
        found = []
        for index, span in enumerate(entries.spans):
            own = (None if array is None else array[span] for array in given)
            if moments := loops.centred_sums(values, entries.row[span], *own):
                found.append((index, *moments))
        label, *sums = np.array(found).reshape(-1, 9).T
        label = label.astype(np.int32)
        sums.insert(5, entries.labels.least_values[label] / entries.labels.units.label)
        return Moments(label, *sums)

    @staticmethod
    def of_cells(values: Values, cells: Cells, origins: Floats) -> Moments:
        """Each row of `cells` holds the one finite value `values[row]`.

        `origins` is the least value of each label's bin.
        """
        origin = values.astype(np.float64)
        remainder = np.zeros(len(values))
        if values.dtype.kind == "i":
            # Past 2^53 the conversion rounds, by less than the low 11 bits.
            low = values & 2047
            remainder = ((values - low).astype(np.float64) - origin) + low
        weight, zero = cells["weight"], np.zeros(len(cells))
        mean_y = cells["y"] / weight
        m2_y = np.maximum(cells["yy"] - mean_y * cells["y"], 0)
        x = (origin.take(cells.row), remainder.take(cells.row), zero)
        y = (origins.take(cells.label) / unit_of(origins), mean_y, m2_y)
        return Moments(cells.label, cells["events"], weight, *x, *y, zero).pooled()

    @staticmethod
    def merge(parts: Sequence[Moments]) -> Moments:
        columns = (np.concatenate([getattr(p, f.name) for p in parts]) for f in fields(Moments))
        return Moments(*columns).pooled()

    def relabelled(self, move: Relabel) -> Moments:
        old, new = move.old_units.label, move.new_units.label
        powers = {"origin_y": 1, "mean_y": 1, "m2_y": 2, "cross": 1}
        of_y = {name: rescaled(getattr(self, name), old, new, n) for name, n in powers.items()}
        return replace(self, label=move.label.take(self.label), **of_y)

    def select(self, places: Mask) -> Moments:
        return Moments(*(getattr(self, f.name)[places] for f in fields(Moments)))

    def pooled(self) -> Moments:
        """Combine the places that share a label (Chan's update, for any number of parts)."""
        if (self.label[1:] > self.label[:-1]).all():
            return replace(self, label=self.label.astype(np.int32))
        labels, group = factorize(self.label)

        def total(values: Floats) -> Floats:
            return sum_by(group, values, len(labels))

        weight = total(self.weight)

        def centred(origins: Floats, means: Floats) -> tuple[Floats, Floats, Floats]:
            origin = np.empty(len(labels))
            origin[group] = origins
            means = (origins - origin.take(group)) + means
            mean = total(self.weight * means) / weight
            return origin, mean, means - mean.take(group)

        with np.errstate(over="ignore", invalid="ignore"):
            origin_x, mean_x, dx = centred(self.origin_x, self.mean_x)
            origin_y, mean_y, dy = centred(self.origin_y, self.mean_y)
            x = (origin_x, mean_x, total(self.m2_x + self.weight * dx * dx))
            y = (origin_y, mean_y, total(self.m2_y + self.weight * dy * dy))
            cross = total(self.cross + self.weight * dx * dy)
        return Moments(labels.astype(np.int32), total(self.events), weight, *x, *y, cross)
