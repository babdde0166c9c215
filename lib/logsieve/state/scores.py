"""Everything that the scan keeps of one model's scores.

Which class is positive is known only at the end, so a sum that depends on it is kept both ways.
Some tables split each label by block of rows, for the jackknife (see `jobs/evaluate/task.py`).
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from logsieve.columns.decode import Coded
from logsieve.kernels.arrays import Floats, Ints
from logsieve.state.cells import Cells, Relabel
from logsieve.state.codec import Storable
from logsieve.state.contract import Statistic
from logsieve.state.entries import Entries
from logsieve.state.histogram import Histogram
from logsieve.state.levels import Levels
from logsieve.state.ranges import Ranges

SCORE_BINS = 65_536
# Enough for the spread of a rank metric, and for every class that a column may predict.
BLOCK_BINS = 1_024
# A probability of 0 for what happened costs −ln of this, as in scikit-learn.
LEAST_PROBABILITY = float(np.finfo(np.float64).eps)


@dataclass(frozen=True)
class Scores(Storable, tag="Scores"):
    """The histograms and sums of one column of scores."""

    # Scores below 0.5, and the others minus 1: bins are finest near 0, and must be so near 1 too.
    low: Histogram
    high: Histogram
    # All scores, split by block, in fewer bins.
    coarse: Histogram
    # By block. Row t holds the scores that reach exactly t of the thresholds.
    calls: Cells
    # By block, with one row: the weighted sums of `_probability_sums` and `_error_sums`.
    sums: Cells

    @property
    def nbytes(self) -> int:
        return self.low.nbytes + self.high.nbytes + self.coarse.nbytes

    @staticmethod
    def of(
        score: Floats, entries: Entries, by_block: Entries, thresholds: Sequence[float]
    ) -> Scores:
        """`score` holds one value for each entry."""
        weight = entries.sums.get("weight")
        terms = _probability_sums(score) | _error_sums(score, entries)
        weighted = terms if weight is None else {name: t * weight for name, t in terms.items()}
        sums = Cells.of(np.zeros(len(score), np.int8), by_block.label, by_block.sums | weighted)
        reached = np.searchsorted(np.array(thresholds), score, side="right")
        calls = Cells.of(reached, by_block.label, by_block.sums)

        if entries.offset is not None:  # The label is continuous, so ranks will not be asked for.
            nothing = np.zeros(len(score), bool)
            entries, by_block = entries.select(nothing), by_block.select(nothing)
            score = score[nothing]
        entries, is_low = replace(entries, sums=by_block.sums), score < 0.5
        ranges, bins = Ranges.of(score, BLOCK_BINS)
        return Scores(
            Histogram.of_entries(score[is_low], entries.select(is_low), SCORE_BINS),
            Histogram.of_entries(score[~is_low] - 1, entries.select(~is_low), SCORE_BINS),
            Histogram(ranges, Cells.of(bins, by_block.label, by_block.sums)),
            calls,
            sums,
        )

    @staticmethod
    def merge(parts: Sequence[Scores]) -> Scores:
        return Scores(
            Histogram.merge([part.low for part in parts]),
            Histogram.merge([part.high for part in parts]),
            Histogram.merge([part.coarse for part in parts]),
            Cells.merge([part.calls for part in parts]),
            Cells.merge([part.sums for part in parts]),
        )

    def relabelled(self, move: Relabel, blocks: int) -> Scores:
        plain, by_block = move.of_blocks(1), move.of_blocks(blocks)
        return Scores(
            self.low.relabelled(plain),
            self.high.relabelled(plain),
            self.coarse.relabelled(by_block),
            self.calls.relabelled(by_block),
            self.sums.relabelled(by_block),
        )

    def histogram(self) -> Histogram:
        high = self.high.ranges
        restored = replace(high, lower=high.lower + 1, upper=high.upper + 1)
        return Histogram.chained([self.low, Histogram(restored, self.high.cells)])


@dataclass(frozen=True)
class ModelState(Storable, Statistic, tag="ModelState", stored_names={"blocks": "folds"}):
    """A model's score columns (one, or one for each class) and the classes that it predicts."""

    blocks: int
    columns: list[Scores]
    # Split by block. A level is the predicted class's name, or the most probable column's number.
    predicted: Levels | None

    @property
    def nbytes(self) -> int:
        return sum(part.nbytes for part in (*self.columns, self.predicted) if part)

    @staticmethod
    def of_scores(
        columns: Sequence[Floats],
        entries: Entries,
        by_block: Entries,
        blocks: int,
        thresholds: Sequence[float],
    ) -> ModelState:
        """Each column holds one value for each row of the chunk."""
        scores = [column.take(entries.row) for column in columns]
        predicted = None
        if len(scores) > 1:
            cells = Cells.of(np.argmax(scores, axis=0), by_block.label, by_block.sums)
            predicted = Levels.of(pa.array(np.arange(len(scores))), cells)
        states = [Scores.of(score, entries, by_block, thresholds) for score in scores]
        return ModelState(blocks, states, predicted)

    @staticmethod
    def of_classes(column: Coded, by_block: Entries, blocks: int) -> ModelState:
        return ModelState(blocks, [], Levels.of(column.keys, by_block.count(column.codes)))

    @staticmethod
    def merge(parts: Sequence[ModelState]) -> ModelState:
        predicted = [part.predicted for part in parts if part.predicted]
        return ModelState(
            parts[0].blocks,
            [Scores.merge(held) for held in zip(*(part.columns for part in parts), strict=True)],
            Levels.merge(predicted) if predicted else None,
        )

    def relabelled(self, move: Relabel) -> ModelState:
        return ModelState(
            self.blocks,
            [scores.relabelled(move, self.blocks) for scores in self.columns],
            self.predicted.relabelled(move.of_blocks(self.blocks)) if self.predicted else None,
        )

    def in_blocks(self, new_block: Ints, blocks: int) -> ModelState:
        """Move the rows of each block b to `new_block[b]`, which is one of `blocks`."""

        def moved(cells: Cells) -> Cells:
            label, block = np.divmod(cells.label.astype(np.intp), self.blocks)
            return Cells.of(cells.row, label * blocks + new_block.take(block), cells.sums)

        columns = [
            replace(
                scores,
                coarse=replace(scores.coarse, cells=moved(scores.coarse.cells)),
                calls=moved(scores.calls),
                sums=moved(scores.sums),
            )
            for scores in self.columns
        ]
        own = self.predicted
        return ModelState(blocks, columns, replace(own, cells=moved(own.cells)) if own else None)


def _probability_sums(score: Floats) -> dict[str, Floats]:
    inside = np.clip(score, LEAST_PROBABILITY, 1 - LEAST_PROBABILITY)
    return {
        "score": np.clip(score, 0, 1),
        "loss_if_positive": -np.log(inside),
        "loss_if_negative": -np.log(1 - inside),
    }


def _error_sums(score: Floats, entries: Entries) -> dict[str, Floats]:
    if entries.labels.words:
        return {}
    y = entries.label_values()
    nonzero, has_log = y != 0, (y > -1) & (score > -1)
    with np.errstate(over="ignore", invalid="ignore", divide="ignore"):
        error = np.abs(score - y)
        return {
            "absolute": error,
            "squared": (error / entries.labels.units.label) ** 2,
            "relative": np.where(nonzero, error / np.abs(y), 0),
            "nonzero": nonzero.astype(np.float64),
            "log_squared": np.where(has_log, (np.log1p(score) - np.log1p(y)) ** 2, 0),
            "without_log": (~has_log).astype(np.float64),
        }
