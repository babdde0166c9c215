"""Weight of evidence and target means, from label sums by level. Runs on executors."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from logsieve.errors import InputError
from logsieve.kernels.arrays import Floats, ratio, sum_by
from logsieve.measures.association import smoothed_shares
from logsieve.measures.target import LabelRules, Target
from logsieve.measures.task import usable_target
from logsieve.state.cells import Cells
from logsieve.state.labels import Totals
from logsieve.state.segments import WHOLE
from logsieve.state.subjects import SubjectStates


@dataclass(frozen=True)
class Encoder:
    target: Target
    # For each fold, the label in all the others.
    without: list[Target]

    @staticmethod
    def of(states: SubjectStates, rules: LabelRules, folds: int) -> Encoder:
        target = usable_target(states.tally, states.labels, rules)
        if target.task == "multiclass":
            raise InputError(
                f"woe and target need two classes or a number, but {rules.name!r} has "
                f"{len(target.classes):,} classes. Name the one to encode with --positive."
            )
        totals = states.segments("totals", Totals)[WHOLE].cells
        rests = [
            totals.select(np.flatnonzero(totals.fold != f)).over_all_folds() for f in range(folds)
        ]
        if not all(rests):
            raise InputError("All rows fall into one fold. Name a column of ids with --unit.")
        labels = [replace(target.labels, totals=rest) for rest in rests]
        return Encoder(target, [replace(target, labels=rest) for rest in labels])

    def values(self, op: str, cells: Cells, rows: int, smoothing: float) -> Floats:
        """By row: the value from all folds, then that without each. A last row is the unseen."""
        if op == "woe" and self.target.task != "binary":
            raise InputError(
                "woe needs a label with two classes, and this one is a number. Use the op target, "
                "or name a class with --positive."
            )
        parts = [(self.target, cells)] + [
            (target, cells.select(np.flatnonzero(cells.fold != fold)))
            for fold, target in enumerate(self.without)
        ]
        by_class = [(target, target.by_class(part)) for target, part in parts]
        if op == "woe":
            return np.column_stack([_woe(*part, rows + 1) for part in by_class])
        return np.column_stack([_mean(*part, rows + 1, smoothing) for part in by_class])


def _woe(target: Target, cells: Cells, rows: int) -> Floats:
    """ln(share of positives ÷ share of negatives), and 0 where there is no evidence."""
    if not target.weights.all():
        return np.zeros(rows)
    negative, positive, _ = smoothed_shares(cells, rows, target)
    return np.where(cells.by_row("weight", rows) > 0, np.log(positive / negative), 0)


def _mean(target: Target, cells: Cells, rows: int, smoothing: float) -> Floats:
    """(Σwy + m·mean) ÷ (Σw + m). A continuous label's sums are about its mean already."""
    if target.task == "continuous":
        excess = cells.by_row("y", rows)
    else:
        excess = sum_by(cells.row, cells["weight"] * (cells.label - target.mean), rows)
    return target.mean + ratio(excess, cells.by_row("weight", rows) + smoothing)
