"""Recalibrates a baseline's score against the label, from the pre-scan.

Odds that are off by a constant factor would make every feature look useful, since any feature can
correct them.
"""

import numpy as np

from logsieve.columns.spec import Column
from logsieve.errors import InputError
from logsieve.kernels.arrays import Floats
from logsieve.measures.linear import overall
from logsieve.measures.target import Target
from logsieve.state.numbers import Numbers
from logsieve.state.residuals import Baseline
from logsieve.state.segments import WHOLE
from logsieve.state.subjects import SubjectStates


def recalibrated(column: Column, state: SubjectStates, target: Target) -> tuple[Baseline, float]:
    """Return the recalibrated baseline, and the mean of its scores as they were logged."""
    score, z = (state.segments(name, Numbers)[WHOLE] for name in ("score", "logit"))
    moments = overall(target.moments_by_class(score.moments))
    mean = float(moments.origin_x[0] + moments.mean_x[0])
    if target.task == "continuous":
        unit, squares = target.units.label, moments.m2_x[0]
        if unit != 1:
            # The squares of such scores did not fit in a double, so take them from the histogram.
            ranges, cells = score.zones[0].ranges, score.zones[0].cells
            deviation = (ranges.lower / 2 + ranges.upper / 2 - mean) / unit
            squares = cells.by_row("weight", len(ranges)) @ deviation**2 * unit
        slope = float(moments.cross[0] / squares) if squares else 0.0
        return Baseline(column, False, mean, target.mean, slope), mean
    if target.task != "binary":
        raise InputError("--baseline needs two classes or a continuous label. Add --positive.")
    least, most = score.zones[0].ranges.lower[0], score.zones[0].ranges.upper[-1]
    if least < 0 or most > 1:
        raise InputError(
            f"The baseline {column.name!r} runs from {least:g} to {most:g}, and must be a "
            "probability. For a logit, use --derive 'p=1 / (1 + exp(-logit))' --baseline p."
        )
    [histogram] = z.zones
    x = (histogram.ranges.lower + histogram.ranges.upper) / 2
    negative, positive = target.by_class(histogram.cells).dense("weight", len(x), 2).T
    centre = float(np.average(x, weights=negative + positive))
    return Baseline(column, True, centre, *platt(x - centre, negative, positive)), mean


def platt(z: Floats, negative: Floats, positive: Floats) -> tuple[float, float]:
    """The intercept and slope of a logistic fit, by Newton's method with step halving."""
    design, weight = np.stack([np.ones(len(z)), z]), negative + positive

    def loss(fit: Floats) -> float:
        logits = fit @ design
        return float(positive @ np.logaddexp(0, -logits) + negative @ np.logaddexp(0, logits))

    fit = np.array([np.log(positive.sum() / negative.sum()), 0.0])
    for _ in range(25):
        p = np.exp(-np.logaddexp(0, -(fit @ design)))
        curvature = (design * weight * p * (1 - p)) @ design.T
        step = np.linalg.lstsq(curvature, design @ (positive - weight * p), rcond=1e-10)[0]
        fit = min((fit + step / 2**halvings for halvings in range(8)), key=loss)
        if np.abs(step).max() < 1e-7:
            break
    return float(fit[0]), float(fit[1])
