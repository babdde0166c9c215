"""The histogram of a number, which keeps the label's sums in each bin."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import accumulate

import numpy as np

from logsieve.kernels.arrays import Values
from logsieve.state.cells import Cells, Relabel
from logsieve.state.codec import Storable
from logsieve.state.entries import Entries
from logsieve.state.ranges import Ranges

FEATURE_BINS = 4_096
# A bin of several values is too coarse to measure if it holds more than this share of the weight.
COARSE_SHARE = 0.02


@dataclass(frozen=True)
class Histogram(Storable, tag="Histogram"):
    """Row r of `cells` is bin r of `ranges`."""

    ranges: Ranges
    cells: Cells

    @property
    def nbytes(self) -> int:
        return self.cells.nbytes + 2 * self.ranges.lower.nbytes

    @staticmethod
    def of_entries(x: Values, entries: Entries, limit: int) -> Histogram:
        """`x` holds one value for each entry, and no NaN."""
        ranges, bins = Ranges.of(x, limit)
        return Histogram(ranges, entries.cells(bins))

    @staticmethod
    def of_rows(values: Values, entries: Entries, limit: int) -> tuple[Histogram, Cells]:
        """`values` holds one for each row of the chunk. Also return the cells of those with NaN."""
        ranges, final_bin, draft_bin = Ranges.drafted(values, entries.row, limit)
        cells = entries.cells(final_bin, draft_bin)
        end = int(cells.row.searchsorted(np.int32(len(ranges))))
        missing = cells.select(slice(end, None))
        missing = replace(missing, row=np.zeros_like(missing.row))
        return Histogram(ranges, cells.select(slice(end))), missing

    @staticmethod
    def of_cells(values: Values, cells: Cells, limit: int) -> Histogram:
        """Each row of `cells` holds the one value `values[row]`."""
        ranges, final_bin, draft_bin = Ranges.drafted(values, cells.row, limit)
        return Histogram(
            ranges, Cells.of(final_bin, cells.label, cells.sums, cells.fold, draft_bin)
        )

    @staticmethod
    def merge(parts: Sequence[Histogram]) -> Histogram:
        ranges, new_bins = Ranges.union([part.ranges for part in parts])
        return Histogram(ranges, Cells.merge([part.cells for part in parts], new_bins))

    @staticmethod
    def chained(parts: Sequence[Histogram]) -> Histogram:
        """Join the histograms of ascending, disjoint zones. The result is only for measuring."""
        filled = [part for part in parts if len(part.ranges)] or parts[:1]
        if len(filled) == 1:
            return filled[0]
        lower = np.concatenate([part.ranges.lower for part in filled])
        upper = np.concatenate([part.ranges.upper for part in filled])
        first_bins = accumulate((len(part.ranges) for part in filled), initial=0)
        return Histogram(
            Ranges(len(lower), max(part.ranges.shift for part in filled), lower, upper),
            Cells.stacked([part.cells for part in filled], first_bins),
        )

    def relabelled(self, move: Relabel) -> Histogram:
        return replace(self, cells=self.cells.relabelled(move))
