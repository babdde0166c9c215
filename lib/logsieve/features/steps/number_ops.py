"""The steps on numbers, in numpy. Missing is NaN."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial, reduce

import numpy as np

from logsieve.features.steps.embedding import placed
from logsieve.features.steps.pipeline import EMBEDDINGS, ENCODINGS, FARTHEST, ROUNDING, Params
from logsieve.kernels.arrays import Floats

Step = Callable[[Sequence[Floats]], Sequence[Floats]]
_OPERATORS: dict[str, Callable[[Floats, Floats], Floats]] = {
    "add": np.add,
    "subtract": np.subtract,
    "multiply": np.multiply,
    "divide": lambda a, b: a / np.where(b == 0, np.nan, b),
}


def number_step(op: str, params: Params) -> Step:
    """Return the function from a step's columns to its outputs, with its tables made ready."""
    if op == "cross":
        return lambda columns: [reduce(_OPERATORS[name], columns) for name in params["operator"]]
    if op == "row_stats":
        return partial(_row_stats, params["stats"])
    if op in EMBEDDINGS:
        points, places = np.array(params["points"], float), np.array(params["places"], float)
        center, spread = np.array([params["center"], params["spread"]], float)
        return lambda own: _embedded(own, int(params["neighbors"]), points, places, center, spread)
    function = _one_to_one(op, params)
    return lambda columns: [function(columns[0])]


def _one_to_one(op: str, params: Params) -> Callable[[Floats], Floats]:
    def fitted(*names: str) -> Floats:
        return np.array([params.get(name) for name in names], np.float64)

    edges = np.array(params.get("edges", ()), np.float64)
    match op:
        case "identity":
            return lambda x: x
        case "log1p":
            return lambda x: np.log1p(np.where(x > -1, x, np.nan))
        case "expm1" | "sqrt" | "square":
            return getattr(np, op)
        case "clip":
            low, high = fitted("lower", "upper")
            return lambda x: np.where(x < low, low, np.where(x > high, high, x))
        case "binarize":
            return lambda x: np.where(np.isnan(x), np.nan, x > params["threshold"])
        case "bin":
            return lambda x: np.where(np.isnan(x), np.nan, edges.searchsorted(x, "right"))
        case "scale":
            center, spread = fitted("center", "spread")
            return lambda x: (x - center) / spread
        case "impute":
            (low, high), (median, value) = (
                params.get("fences") or (np.nan, np.nan),
                fitted("median", "value"),
            )
            return lambda x: np.where(
                np.isnan(x), value, np.where((x < low) | (x > high), median, x)
            )
        case "rank":
            knots, ranks = (np.array(params[name], np.float64) for name in ("knots", "ranks"))
            if not len(knots):
                return lambda x: x * np.nan
            return lambda x: np.where(np.isnan(x), np.nan, np.interp(x, knots, ranks, 0, 1))
    assert op in ENCODINGS
    missing, unseen = fitted("missing", "unseen")
    values = np.array(params["values"] or [unseen] * (len(edges) + 1), np.float64)
    values[np.isnan(values)] = unseen
    return lambda x: np.where(np.isnan(x), missing, values.take(edges.searchsorted(x, "right")))


def _row_stats(names: Sequence[str], columns: Sequence[Floats]) -> list[Floats]:
    rows = np.sort(np.stack(columns, axis=1), axis=1)
    is_present, each = ~np.isnan(rows), np.arange(len(rows))
    n = is_present.sum(axis=1)
    # Sums are taken about one of the row's values, so that equal values have a variance of 0.
    origin = np.where(np.isfinite(rows[:, 0]), rows[:, 0], 0)
    shift = np.sum(rows - origin[:, None], axis=1, where=is_present) / n

    def moment(power: int) -> Floats:
        apart = rows - origin[:, None] - shift[:, None]
        return np.sum(apart**power, axis=1, where=is_present) / n

    def spread() -> Floats:
        return np.where((variance := moment(2)) > ROUNDING * origin * origin, variance, np.nan)

    def mode() -> Floats:
        place = np.arange(rows.shape[1])
        starts = np.where(rows != np.roll(rows, 1, axis=1), place, 0)
        return rows[each, (place - np.maximum.accumulate(starts, axis=1)).argmax(axis=1)]

    stats: dict[str, Callable[[], Floats]] = {
        "mean": lambda: origin + shift,
        "median": lambda: rows[each, (n - 1) // 2] / 2 + rows[each, n // 2] / 2,
        "mode": mode,
        "max": lambda: rows[each, n - 1],
        "min": lambda: rows[:, 0],
        "skewness": lambda: moment(3) / spread() ** 1.5,
        "kurtosis": lambda: moment(4) / spread() ** 2 - 3,
    }
    return [stats[name]() for name in names]


def _embedded(
    columns: Sequence[Floats],
    neighbors: int,
    points: Floats,
    places: Floats,
    center: Floats,
    spread: Floats,
) -> list[Floats]:
    scaled = (np.stack(columns, axis=1) - center) / spread
    is_usable = np.abs(scaled) < FARTHEST
    found = placed(points, places, neighbors, np.where(is_usable, scaled, 0))
    return list(np.where(is_usable.any(axis=1, keepdims=True), found, np.nan).T)
