"""Measures of a number that follow from its moments."""

import math
from dataclasses import replace

import numpy as np

from logsieve.measures.target import Target
from logsieve.measures.value import CONSTANT, ONE_CLASS, Measure, Undefined, finite
from logsieve.state.moments import Moments


def overall(by_class: Moments) -> Moments:
    return replace(by_class, label=np.zeros_like(by_class.label)).pooled()


def correlation(m2_x: float, m2_y: float, cross: float) -> Measure:
    """Pearson's r = Σw·dx·dy / √(Σw·dx² · Σw·dy²)."""
    if m2_x == 0:
        return CONSTANT
    if m2_y == 0:
        return ONE_CLASS
    spread = finite(math.sqrt(m2_x) * math.sqrt(m2_y))
    return spread if isinstance(spread, Undefined) else min(max(float(cross) / spread, -1.0), 1.0)


def fisher(by_class: Moments) -> Measure:
    """Σ n_j (μ_j − μ)² / Σ n_j σ_j² over the classes j."""
    within = float(by_class.m2_x.sum())
    with np.errstate(over="ignore", invalid="ignore"):
        means = (by_class.origin_x - by_class.origin_x[-1]) + by_class.mean_x
        means -= by_class.weight @ means / by_class.weight.sum()
        between = float(by_class.weight * means @ means) if len(by_class) > 1 else 0.0
    if within == between == 0:
        return CONSTANT
    if len(by_class) < 2:
        return ONE_CLASS
    if within == 0:
        return Undefined("no_variance_within_classes")
    return finite(between / within if math.isfinite(within) else within)


def raw_sums(by_class: Moments, target: Target) -> dict[str, Measure]:
    """n, Σx, Σy, Σx², Σy² and Σxy, weighted, over the rows where x is finite."""
    if not len(by_class):
        return dict.fromkeys(["n", "sum_x", "sum_y", "sum_xx", "sum_yy", "sum_xy"], 0.0)
    n = by_class.weight
    x, y = by_class.origin_x + by_class.mean_x, by_class.origin_y + by_class.mean_y
    unit = target.units.label if target.task == "continuous" else 1.0
    with np.errstate(over="ignore", invalid="ignore"):
        sums = {"n": n, "sum_x": n * x, "sum_xx": by_class.m2_x + n * x * x}
        of_y = {
            "sum_y": n * y * unit,
            "sum_yy": (by_class.m2_y + n * y * y) * unit * unit,
            "sum_xy": (by_class.cross + n * x * y) * unit,
        }
        found = {name: finite(parts.sum()) for name, parts in (sums | of_y).items()}
    return found | dict.fromkeys(of_y, target.not_binary) if target.task == "multiclass" else found
