"""Everything that the scan keeps of a numeric column."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from logsieve.kernels.arrays import Floats, Mask, Values
from logsieve.state.cells import Cells, Relabel
from logsieve.state.codec import Storable
from logsieve.state.contract import Statistic
from logsieve.state.entries import Entries
from logsieve.state.histogram import FEATURE_BINS, Histogram
from logsieve.state.moments import Moments

Cuts = Sequence[float]


@dataclass(frozen=True)
class Numbers(Storable, Statistic, tag="Numbers"):
    """A number's moments, its histograms, and the label's sums where it is missing.

    Cuts divide the number line into zones, each with its own histogram. So no bin straddles a cut,
    and a crowded stretch gets finer bins. A value equal to a cut lies in the zone above it.
    """

    moments: Moments
    zones: list[Histogram]
    missing: Cells

    @property
    def nbytes(self) -> int:
        return sum(zone.nbytes for zone in self.zones)

    @staticmethod
    def of_rows(
        values: Floats, entries: Entries, cuts: Cuts = (), bins: int = FEATURE_BINS
    ) -> Numbers:
        """`values` holds one float for each row of the chunk, NaN where it is missing."""
        zones = [entries]
        if cuts:
            zones = [entries.select(zone) for zone in _zones(values.take(entries.row), cuts)]
        counted = [Histogram.of_rows(values, zone, bins) for zone in zones]
        missing = counted[-1][1]  # NaN sorts last.
        return Numbers(Moments.of_rows(values, entries), [one for one, _ in counted], missing)

    @staticmethod
    def of_cells(
        values: Values, present: Mask, cells: Cells, origins: Floats, cuts: Cuts = ()
    ) -> Numbers:
        """Each row of `cells` holds the one value `values[row]`, if `present[row]`."""
        finite = cells.select((present & np.isfinite(values)).take(cells.row))
        by_zone = [finite]
        if cuts or values.dtype.kind == "f":
            by_zone = [
                cells.select((present & own).take(cells.row)) for own in _zones(values, cuts)
            ]
        zones = [Histogram.of_cells(values, own, FEATURE_BINS) for own in by_zone]
        missing = cells.select(~present.take(cells.row)).collapsed()
        return Numbers(Moments.of_cells(values, finite, origins), zones, missing)

    @staticmethod
    def merge(parts: Sequence[Numbers]) -> Numbers:
        return Numbers(
            Moments.merge([part.moments for part in parts]),
            [Histogram.merge(zone) for zone in zip(*(part.zones for part in parts), strict=True)],
            Cells.merge([part.missing for part in parts]),
        )

    def as_written(self) -> Numbers:
        """Prepare a float32 column's state for measuring. The result must not be merged."""
        zones = [replace(zone, ranges=zone.ranges.as_written()) for zone in self.zones]
        return replace(self, zones=zones)

    def relabelled(self, move: Relabel) -> Numbers:
        return Numbers(
            self.moments.relabelled(move),
            [zone.relabelled(move) for zone in self.zones],
            self.missing.relabelled(move),
        )


def _zones(values: Values, cuts: Cuts) -> list[Mask]:
    zone = np.searchsorted(np.array(cuts), values, side="right")
    return [zone == index for index in range(len(cuts) + 1)]
