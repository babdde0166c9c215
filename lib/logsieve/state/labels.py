"""The label's values, as far as the scan has met them.

One pass cannot know beforehand whether a label has two values, several or millions. So numbers are
binned like any other column (exactly, while they are few), words are listed, and the measures
decide at the end what the task is.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from logsieve import limits
from logsieve.columns.spelling import number_text
from logsieve.errors import InputError, listing
from logsieve.kernels.arrays import Floats
from logsieve.state.cells import Cells, Relabel
from logsieve.state.codec import Storable
from logsieve.state.contract import Statistic
from logsieve.state.ranges import Ranges
from logsieve.state.units import Units, unit_of

CONTINUOUS_BINS = 64


@dataclass(frozen=True)
class Labels(Storable, tag="Labels"):
    """Labels are numbered: first the bins of `numbers`, then the sorted `words`."""

    numbers: Ranges
    words: list[str]
    totals: Cells

    def __len__(self) -> int:
        return len(self.numbers) + len(self.words)

    @property
    def names(self) -> list[str]:
        return [*map(number_text, self.numbers.lower), *self.words]

    @property
    def least_values(self) -> Floats:
        """The least value in each label's bin, and 0 for a word."""
        return np.append(self.numbers.lower, np.zeros(len(self.words)))

    @property
    def units(self) -> Units:
        """The units of all the sums that are counted by these labels."""
        return _units(self.numbers, [self.totals])

    @staticmethod
    def merge(parts: Sequence[Labels]) -> tuple[Labels, list[Relabel]]:
        """Return the labels of all parts, and the renumbering that each part's cells need."""
        numbers, new_bins = Ranges.union([part.numbers for part in parts])
        words = sorted({word for part in parts for word in part.words})
        refuse_too_many_classes(words)
        position = {word: len(numbers) + index for index, word in enumerate(words)}
        units = _units(numbers, [part.totals for part in parts])
        moves = [
            Relabel(
                np.concatenate([bins, np.array([position[w] for w in part.words], np.intp)]),
                np.append(part.numbers.lower - numbers.lower[bins], np.zeros(len(part.words)))
                / units.label,
                np.append(numbers.lower, np.zeros(len(words))),
                part.units,
                units,
            )
            for part, bins in zip(parts, new_bins, strict=True)
        ]
        totals = [part.totals.relabelled(move) for part, move in zip(parts, moves, strict=True)]
        return Labels(numbers, words, Cells.merge(totals)), moves


@dataclass(frozen=True)
class Totals(Storable, Statistic, tag="Totals"):
    """A segment's label totals, which every shard needs."""

    cells: Cells

    @property
    def nbytes(self) -> int:
        return self.cells.nbytes

    @staticmethod
    def merge(parts: Sequence[Totals]) -> Totals:
        return Totals(Cells.merge([part.cells for part in parts]))

    def relabelled(self, move: Relabel) -> Totals:
        return Totals(self.cells.relabelled(move))

    def split(self, shards: int) -> list[Totals]:
        return [self] * shards


def _units(numbers: Ranges, totals: Sequence[Cells]) -> Units:
    weight, events = (sum(one[name].sum() for one in totals) for name in ("weight", "events"))
    return Units(unit_of(weight / events if events else 1), unit_of(numbers.lower))


def refuse_too_many_classes(words: Sequence[str | None]) -> None:
    if len(words) > limits.CLASSES:
        raise InputError(
            f"The label has more than {limits.CLASSES:,} classes, which is the limit "
            f"({listing(words[:3])}, ...). Is it the right column?"
        )
