"""Deals the jackknife blocks of a window's days anew, so that each day's rows may move together.

A stored day has blocks of its own: shares of the units, or of the rows. A window lays them out in
the grid that `evaluate` scans into, with a line for each stretch of time. Executors run this.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from logsieve.jobs.evaluate.task import GroupSums, blocks_of_each
from logsieve.kernels.arrays import Floats, Ints, sum_by
from logsieve.measures.jackknife import BLOCKS
from logsieve.state.scores import ModelState
from logsieve.state.subjects import SubjectStates


@dataclass(frozen=True)
class DayBlocks:
    stretches: int
    # Each date's stretch.
    of_date: Mapping[str, int]

    @staticmethod
    def of(dates: Sequence[str], most: int) -> DayBlocks | None:
        """Give each date a stretch, which neighbours share if there are more than `most`."""
        if (count := min(len(dates), most)) < 2:
            return None
        return DayBlocks(count, {date: at * count // len(dates) for at, date in enumerate(dates)})

    @property
    def blocks(self) -> int:
        return self.stretches * blocks_of_each(self.stretches, BLOCKS)

    def states(self, date: str, day: SubjectStates, subject: str) -> SubjectStates:
        """Return the day with the model `subject` in the window's blocks."""
        segments = day.segments(subject, ModelState).items()
        moved = {k: s.in_blocks(self._new(date, s.blocks), self.blocks) for k, s in segments}
        return replace(day, states={**day.states, subject: {**moved}})

    def group_sums(self, date: str, sums: GroupSums) -> GroupSums:
        def moved(values: Floats) -> Floats:
            return sum_by(self._new(date, len(values)), values, self.blocks)

        return {
            model: {key: {n: moved(v) for n, v in own.items()} for key, own in segments.items()}
            for model, segments in sums.items()
        }

    def _new(self, date: str, stored: int) -> Ints:
        """Return each stored block's new number. A unit keeps its column from day to day."""
        each = self.blocks // self.stretches
        return self.of_date[date] * each + np.arange(stored) % each
