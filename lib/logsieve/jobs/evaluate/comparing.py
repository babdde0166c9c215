"""Compares each model with the baseline, metric by metric, on the same rows."""

from __future__ import annotations

from dataclasses import dataclass
from math import sqrt
from typing import Any

import numpy as np

from logsieve.jobs.evaluate.clustering import Spread, pulls_of, spread_of
from logsieve.jobs.evaluate.measures.assessment import Assessment
from logsieve.jobs.evaluate.task import EvaluationJob
from logsieve.jobs.tables import Rows
from logsieve.kernels.arrays import Floats
from logsieve.measures.copies import Copies
from logsieve.measures.jackknife import LEAST_BLOCKS, Metric, standard_error
from logsieve.measures.model_metrics import METRICS
from logsieve.measures.value import Undefined
from logsieve.state.segments import segment_name

# By model, and then by segment.
Assessments = dict[str, dict[str, Assessment]]
# A calibration is no better or worse for lying less than this much nearer to 1, or further from it.
_SAME_CALIBRATION = 0.02
# These may rest on a handful of rows, and their interval would then reach beyond all that can be.
_SHARES = ("precision", "recall", "tpr", "fpr", "f1", "auc", "pr_auc")
_WIDEST_OF_A_SHARE = 0.4


@dataclass(frozen=True)
class Dealing:
    """How the rows were dealt to the jackknife's blocks."""

    by_unit: bool
    # The blocks form a grid with this many lines, if there is a time.
    stretches: int = 0
    # How many times copies overstate the evidence of rows that were dealt at random.
    copies: float = 1.0

    @staticmethod
    def of(job: EvaluationJob, copies: Copies | None) -> Dealing:
        return Dealing(bool(job.unit), len(job.stretches or ()), copies.factor if copies else 1)

    def basis(self, stretches: int | None) -> str:
        if stretches:
            return "units_and_time" if self.by_unit else "time"
        return "units" if self.by_unit else "sample"

    def spread(self, left_out: Floats, weights: Floats | None) -> Spread | Undefined:
        error = standard_error(left_out)
        if isinstance(error, Undefined):
            return error
        if not self.stretches or weights is None:
            return Spread(error * sqrt(self.copies), len(left_out) - 1)
        grid = weights.reshape(self.stretches, -1)
        # A unit lies in a block of each stretch, so many blocks do not mean many units.
        if self.by_unit and np.count_nonzero(grid.any(axis=0)) < LEAST_BLOCKS:
            return Undefined("too_few_units")
        return spread_of(pulls_of(left_out, grid), grid, self.by_unit, self.copies)


def comparisons(found: Assessments, baseline: str, dealing: Dealing) -> Rows:
    rows = []
    for name in (name for name in found if name != baseline):
        for key, assessment in found[name].items():
            others = {(m.name, *sorted(m.keys.items())): m for m in found[baseline][key].metrics}
            keys = {"model": name, "baseline": baseline, "segment": segment_name(key)}
            for metric in assessment.metrics:
                other = others.get((metric.name, *sorted(metric.keys.items())))
                if other and (METRICS[metric.name].better or metric.name == "calibration"):
                    row = {"metric": metric.name, **_compare(metric, other, dealing)}
                    rows.append(keys | metric.keys | row)
    return rows


def _compare(challenger: Metric, baseline: Metric, dealing: Dealing) -> dict[str, Any]:
    """Return the paired difference, with Student's 95% interval over the jackknife's blocks."""
    row: dict[str, Any] = {"value": challenger.value, "baseline_value": baseline.value}
    row |= {"verdict": "cannot tell", "basis": dealing.basis(dealing.stretches)}
    if isinstance(challenger.value, Undefined):
        return row | {"reason": challenger.value.reason}
    if isinstance(baseline.value, Undefined):
        return row | {"reason": baseline.value.reason}
    row["difference"] = difference = challenger.value - baseline.value
    spread = dealing.spread(challenger.left_out - baseline.left_out, challenger.block_weights)
    if isinstance(spread, Undefined):
        return row | {"reason": spread.reason}
    row |= {"basis": dealing.basis(spread.stretches), "stretches": spread.stretches}
    if challenger.name in _SHARES and spread.reach > _WIDEST_OF_A_SHARE:
        is_short = spread.stretches and spread.degrees < LEAST_BLOCKS - 1
        return row | {"reason": "too_few_periods" if is_short else "too_few_rows"}
    row |= {"ci_low": difference - spread.reach, "ci_high": difference + spread.reach}
    if challenger.name == "calibration":
        return row | _calibration_verdict(challenger, baseline, dealing)
    lead = difference * METRICS[challenger.name].better
    is_rounding = abs(lead) <= 1e-12 * abs(baseline.value)
    return row | _verdict(lead, [(spread, 0 if is_rounding else lead)])


def _calibration_verdict(challenger: Metric, baseline: Metric, dealing: Dealing) -> dict[str, Any]:
    """Judge which logarithm lies nearer to 0. |b| > |c| just if b − c and b + c have one sign.

    Both signs must be clear. The first alone is all but certain if one model is the other scaled,
    and yet a busier day would make the higher one the better.
    """
    with np.errstate(divide="ignore", invalid="ignore"):
        own, other = (np.log(np.array([m.value, *m.left_out])) for m in (challenger, baseline))
        lead, factors = float(abs(other[0]) - abs(own[0])), (other - own, other + own)
    if not abs(lead) > _SAME_CALIBRATION:
        return {}
    tests = []
    for factor in factors:
        spread = dealing.spread(factor[1:], challenger.block_weights)
        if isinstance(spread, Undefined):
            return {}
        tests.append((spread, factor[0]))
    return _verdict(lead, tests)


def _verdict(lead: float, tests: list[tuple[Spread, float]]) -> dict[str, Any]:
    """Every test, of a distance from 0 with its spread, must pass."""
    p_value = max(spread.p_value(distance) for spread, distance in tests)
    within = max((spread.within or spread).p_value(distance) for spread, distance in tests)
    verdict = "cannot tell" if p_value >= 0.05 else "better" if lead > 0 else "worse"
    return {"verdict": verdict, "p_value": p_value, "p_value_within": within}
