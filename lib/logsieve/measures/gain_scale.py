"""Chooses the forms of gain that a run needs, and reports each as a share of its starting loss.

A view of gain has a start and a basis. The start is `alone` (the overall rate) or `offset` (a
baseline, or the group's mean). The basis is `rows`, `units` or `time`: see the module `gain`.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product

import numpy as np

from logsieve.kernels import loops
from logsieve.kernels.arrays import Floats, ratio, sum_by
from logsieve.measures import gain
from logsieve.measures.later_gain import Timeline
from logsieve.measures.target import LabelRules, Target
from logsieve.state.cells import Cells
from logsieve.state.codec import Storable

# The place, among the shrinkages, of the one at which a feature's bets on whole periods are sized.
_USUAL_SHRINKAGE = 3


@dataclass(frozen=True)
class Gain(Storable, tag="Gain"):
    basis: str
    # The share of the starting loss that is removed. It can be negative only on the basis `time`.
    share: float
    # The loss removed, in nats on the scale of independent, unweighted rows.
    evidence: float


@dataclass(frozen=True)
class Gains(Storable, tag="Gains"):
    # By start: the gain by rows, and then on each held-out basis.
    views: dict[str, list[Gain]]
    # If its levels only cut the time into stretches, as a week's name does: how many there are.
    stretches: int = 0

    @staticmethod
    def best(options: Sequence[Gains]) -> Gains:
        """Take each view's best gain among the bucketings of one feature, coarsest first."""
        views = {}
        for start in options[0].views:
            by_basis = zip(*(option.views[start] for option in options), strict=True)
            views[start] = [max(gains, key=lambda gain: gain.share) for gains in by_basis]
        # Fine buckets of a number that rises with time may overlap a little. Coarse ones do not.
        counts = [option.stretches for option in options]
        if all(counts) or counts[0] > 2:
            return Gains(views).as_name_of_time(max(counts))
        return Gains(views)

    def as_name_of_time(self, stretches: int) -> Gains:
        """The start of a week may predict its end, but later rows lie in weeks that nobody saw."""
        nothing = Gain("time", 0.0, 0.0)
        views = {s: [nothing if g.basis == "time" else g for g in v] for s, v in self.views.items()}
        return Gains(views, stretches)

    def held_out(self, start: str) -> Gain:
        """Return the lowest held-out gain, or the gain by rows if nothing is held out."""
        views = self.views[start]
        return min(views[1:] or views, key=lambda gain: gain.share)

    @property
    def deciding(self) -> Gain:
        return self.held_out(list(self.views)[-1])

    @property
    def deciding_by_rows(self) -> Gain:
        return list(self.views.values())[-1][0]


@dataclass(frozen=True)
class GainScale:
    """Computes gain for one label, with the starting losses that all features share."""

    target: Target
    rules: LabelRules
    # A list's items have weights even where its rows do not.
    fractional: bool = False

    @property
    def starts(self) -> list[str]:
        has_offset = self.rules.has_baseline or self.rules.has_groups
        return ["alone", "offset"] if has_offset else ["alone"]

    def losses_removed(self, by_fold: Cells, cells: Cells, levels: int) -> dict[str, Floats]:
        """Return each view's loss removed, which adds up over shards.

        `by_fold` are the cells by class and fold, and `cells` are the same over all folds.
        """
        by_fold, cells, found = self.target.in_units(by_fold), self.target.in_units(cells), {}
        on_basis = {b: gain.on_basis(by_fold, self._fold_totals, b) for b in self.rules.held_out}
        for start in self.starts:
            shrinkages = self._shrinkages(start)
            if self._is_exact(start):
                found[f"{start} rows"] = gain.exact(cells, levels, self.target)
            else:
                residuals = self._residuals(cells, start)
                each = [gain.second_order(own, levels, shrinkages) for own in residuals]
                found[f"{start} rows"] = np.sum(each, axis=0)
            for basis, folded in on_basis.items():
                found |= self._held_out(folded, levels, start, basis)
        if self._is_over_logistic_baseline:
            found["ceiling"] = self._ceiling(cells, levels)
        return found

    def _held_out(self, folded: Cells, levels: int, start: str, basis: str) -> dict[str, Floats]:
        """Return one view's loss removed, and the sums that tell how far to trust it."""
        view, shrinkages = f"{start} {basis}", self._shrinkages(start)
        totals, is_exact = self._main_totals[start, basis], self._predicts_classes(start)
        timeline = self._timelines[start] if basis == "time" else None
        assert folded.fold is not None
        steps = loops.held_out_steps(
            folded.row,
            folded.fold,
            self._gradients(folded, start),
            ratio(totals["r"], totals["h"]),
            (timeline.intercept, timeline.slope) if timeline else None,
            shrinkages[:0] if is_exact else shrinkages,
            shrinkages[_USUAL_SHRINKAGE],
        )
        found = {view: steps["removed"], f"{view} scatter": steps["scatter"]}
        if is_exact:
            found[view] = gain.exact_held_out(folded, self._priors[basis], basis, self.target)
        if timeline:
            found[f"{view} exposure"] = steps["exposure"]
        if timeline and start == "alone":
            found |= {"crossings": steps["crossings"], "levels": np.array([float(levels)])}
        return found

    def gains(self, removed: dict[str, Floats], mi: Callable[[], float]) -> Gains:
        """Take each view's best shrinkage. `mi` gives that of the same table, if it is needed."""
        bases = ["rows", *self.rules.held_out]
        views = {s: [self._gain(removed, mi, s, b) for b in bases] for s in self.starts}
        if "time" in bases and removed["crossings"].max() <= 1:
            return Gains(views).as_name_of_time(int(removed["levels"][0]))
        return Gains(views)

    def _gain(
        self, removed: dict[str, Floats], mi: Callable[[], float], start: str, basis: str
    ) -> Gain:
        view = f"{start} {basis}"
        best = float(removed[view].max())
        best = best if basis == "time" else max(best, 0.0)
        dispersion = self._dispersion[start]
        if basis != "rows":
            # The rows of one unit or period err together, which shows as folds that disagree.
            scatter = float(ratio(*removed[f"{view} scatter"]))
            dispersion = max(dispersion, scatter)
        if basis == "time":
            size, bets = removed[f"{view} exposure"][0], removed[f"{view} exposure"][1:]
            dispersion += self._timelines[start].variance * float(ratio(bets @ bets, size))
        evidence = best / dispersion if dispersion else 0.0
        # The second-order form overshoots where a level's rate is many times the prediction, even
        # past 100%. No feature gains more on new rows than it explains on its own.
        most = 1.0
        if start == "offset" and self._is_over_logistic_baseline:
            best = min(best, float(removed["ceiling"][0]))
        elif basis == "rows" and self._predicts_classes(start) and not self._is_exact(start):
            most = max(mi(), 0.0) / self.target.entropy
        loss = self._losses[start, basis]
        return Gain(basis, min(best / loss, most) if loss > 0 else 0.0, evidence)

    def independent_nats(self, start: str, basis: str) -> float:
        """Return the evidence of removing the whole starting loss, if rows are independent."""
        return float(ratio(np.array(self._losses[start, basis]), np.array(self._dispersion[start])))

    def residuals(self, cells: Cells, start: str) -> list[Cells]:
        """Return the cells with the sums r, h and rr: once, or for each class against the rest."""
        return self._residuals(self.target.in_units(cells), start)

    def _residuals(self, cells: Cells, start: str) -> list[Cells]:
        if start == "offset":
            intercept, slope = self._recalibration
            sums = {n: v for n, v in cells.sums.items() if n in ("h", "hz", "hzz", "rr", "loss")}
            if "rz" in cells.sums:
                sums["rz"] = cells["rz"] - intercept * cells["hz"] - slope * cells["hzz"]
            found = [sums | {"r": cells["r"] - intercept * cells["h"] - slope * cells["hz"]}]
        elif self.target.task == "continuous":
            squares = {"rr": cells["yy_w"], "loss": cells["yy"] / 2}
            found = [{"r": cells["y"], "h": cells["weight"], **squares}]
        else:
            classes = [1] if self.target.task == "binary" else range(len(self.target.classes))
            found = [_against_the_rest(cells, c, self.target.shares[c]) for c in classes]
        counts = {name: cells[name] for name in ("events", "rows")}
        return [replace(cells, sums=sums | counts) for sums in found]

    def _main_residuals(self, cells: Cells, start: str) -> Cells:
        """Of several classes, the commonest against the rest stands for all."""
        if self.target.task == "continuous" or start == "offset":
            return self._residuals(cells, start)[0]
        label = int(self.target.shares.argmax())
        return replace(cells, sums=_against_the_rest(cells, label, self.target.shares[label]))

    def _gradients(self, cells: Cells, start: str) -> dict[str, Floats]:
        """Return just the sums r, h and hz of `_main_residuals`."""
        if self._predicts_classes(start):
            label = int(self.target.shares.argmax())
            return _of_class(cells, label, self.target.shares[label])
        sums = self._main_residuals(cells, start).sums
        return {name: sums[name] for name in ("r", "h", "hz") if name in sums}

    def _predicts_classes(self, start: str) -> bool:
        return start == "alone" and self.target.task != "continuous"

    def _is_exact(self, start: str) -> bool:
        return self._predicts_classes(start) and not (self.target.is_weighted or self.fractional)

    @property
    def _is_over_logistic_baseline(self) -> bool:
        rules = self.rules
        return rules.has_baseline and not rules.has_groups and self.target.task == "binary"

    def _shrinkages(self, start: str) -> Floats:
        longer = start == "offset" or self.target.task == "continuous"
        return (gain.LONGER_SHRINKAGES if longer else gain.SHRINKAGES) * self.target.mean_weight

    @cached_property
    def _fold_totals(self) -> Cells:
        return self.target.in_units(self.target.by_class_and_fold(self.target.labels.totals))

    @cached_property
    def _totals(self) -> dict[str, list[Cells]]:
        return {start: self._residuals(self._fold_totals, start) for start in self.starts}

    @cached_property
    def _basis_totals(self) -> dict[str, Cells]:
        totals = self._fold_totals
        return {basis: gain.on_basis(totals, totals, basis) for basis in self.rules.held_out}

    @cached_property
    def _priors(self) -> dict[str, Floats]:
        classes = len(self.target.classes)
        return {b: gain.training_priors(own, b, classes) for b, own in self._basis_totals.items()}

    @cached_property
    def _main_totals(self) -> dict[tuple[str, str], Cells]:
        """By start and basis, the residuals of all rows in each fold."""
        found = {}
        for start, (basis, totals) in product(self.starts, self._basis_totals.items()):
            own = self._main_residuals(totals, start)
            found[start, basis] = Cells.of(own.row, np.zeros_like(own.label), own.sums, own.fold)
        return found

    @cached_property
    def _timelines(self) -> dict[str, Timeline]:
        ridge = self.target.mean_weight
        return {s: Timeline.of(self._main_totals[s, "time"], ridge) for s in self.starts}

    @cached_property
    def _dispersion(self) -> dict[str, float]:
        """Σr²/Σh."""
        return {
            start: float(ratio(*(np.sum([t[name].sum() for t in each]) for name in ("rr", "h"))))
            for start, each in self._totals.items()
        }

    @cached_property
    def _losses(self) -> dict[tuple[str, str], float]:
        losses = {}
        for start, each in self._totals.items():
            losses[start, "rows"] = float(sum(totals["loss"].sum() for totals in each))
            if self._is_exact(start):
                losses[start, "rows"] = gain.exact_starting_loss(self.target)
            for basis in self.rules.held_out:
                if self._predicts_classes(start):
                    totals, priors = self._basis_totals[basis], self._priors[basis]
                    losses[start, basis] = gain.exact_held_out_loss(totals, priors)
                elif basis == "time":
                    losses[start, basis] = self._timelines[start].loss
                else:
                    losses[start, basis] = losses[start, "rows"]
        return losses

    @cached_property
    def _recalibration(self) -> Floats:
        """One Newton step of the baseline's intercept and slope, on just these rows."""
        total = {n: self._fold_totals[n].sum() for n in ("h", "hz", "hzz", "r", "rz")}
        curvature = [[total["h"], total["hz"]], [total["hz"], total["hzz"]]]
        return np.linalg.lstsq(curvature, [total["r"], total["rz"]], rcond=1e-10)[0]

    def _ceiling(self, cells: Cells, levels: int) -> Floats:
        """Estimate the most that the levels' own rates could remove, from the exact deviance."""
        [residuals] = self._residuals(cells, "offset")
        weight = cells.by_row("weight", levels)
        rate = ratio(sum_by(cells.row, cells["weight"] * cells.label, levels), weight)
        expected = np.clip(rate - ratio(residuals.by_row("r", levels), weight), 1e-12, 1 - 1e-12)
        divergence = sum(
            p * np.log(np.where(p > 0, p, 1) / q)
            for p, q in ((rate, expected), (1 - rate, 1 - expected))
        )
        # Scores that vary within the level leave less variance to explain a deviation by.
        sharpness = ratio(weight * expected * (1 - expected), residuals.by_row("h", levels))
        return np.array([(weight * divergence * sharpness).sum()])


def _of_class(cells: Cells, label: int, p: float) -> dict[str, Floats]:
    """Return the gradient and the curvature of one class against the rest."""
    r = (cells.label == label) - p
    r *= cells["weight"]
    return {"r": r, "h": cells["weight"] * (p * (1 - p))}


def _against_the_rest(cells: Cells, label: int, p: float) -> dict[str, Floats]:
    is_own, weight = cells.label == label, cells["weight"]
    return _of_class(cells, label, p) | {
        "rr": cells["weight_sq"] * (is_own - p) ** 2 - 2 * p * (1 - p) * cells["weight_xy"],
        "loss": -weight * np.where(is_own, np.log(p), np.log1p(-p)),
    }
