"""The ops on numbers, in SQL. Each takes the slots of its doubles, and gives one SQL per output."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from logsieve.jobs.transform.sql import udfs
from logsieve.jobs.transform.sql.inputs import in_batches
from logsieve.jobs.transform.sql.query import NULL, Query, number, numbers

Params = Mapping[str, Any]
Op = Callable[[Query, Params, Sequence[str]], list[str]]

_SIGNS = {"add": "+", "subtract": "-", "multiply": "*"}
# A variance this small beside the squared mean is the rounding of equal values.
_ROUNDING = 1e-30
# In standard deviations, or raw units. Keeps the squares of distances finite.
_FARTHEST = 1e150


def _plain(template: str) -> Op:
    return lambda query, params, values: [template.format(*values)]


def _clip(query: Query, params: Params, values: Sequence[str]) -> list[str]:
    [x], lower, upper = values, number(params["lower"]), number(params["upper"])
    return [f"case when {x} < {lower} then {lower} when {x} > {upper} then {upper} else {x} end"]


def _binarize(query: Query, params: Params, values: Sequence[str]) -> list[str]:
    return [f"int({values[0]} > {number(params['threshold'])})"]


def _bin(query: Query, params: Params, values: Sequence[str]) -> list[str]:
    return [query.search(params["edges"], values[0])]


def _scale(query: Query, params: Params, values: Sequence[str]) -> list[str]:
    return [f"({values[0]} - {number(params['center'])}) / {number(params['spread'])}"]


def _impute(query: Query, params: Params, values: Sequence[str]) -> list[str]:
    [x] = values
    if fences := params.get("fences"):
        is_outlier = f"{x} < {number(fences[0])} or {x} > {number(fences[1])}"
        x = f"if({is_outlier}, {number(params['median'])}, {x})"
    return [f"coalesce({x}, {number(params['value'])})"]


def _rank(query: Query, params: Params, values: Sequence[str]) -> list[str]:
    """Straight lines between the knots; 0 below the first, and 1 above the last."""
    [x], knots, ranks = values, params["knots"], params["ranks"]
    if not knots:
        return [NULL]
    pairs = zip(pairwise(knots), pairwise(ranks), strict=True)
    slopes = [(high - low) / (right - left) for (left, right), (low, high) in pairs]
    knot, rank, slope = (
        f"get({query.let(numbers([0, *of]))}, {query.search(knots, x)})"
        for of in (knots, ranks, [*slopes, 0])
    )
    outside = f"when {x} < {number(knots[0])} then 0 when {x} > {number(knots[-1])} then 1"
    return [f"case {outside} else {rank} + ({x} - {knot}) * {slope} end"]


def _cross(query: Query, params: Params, values: Sequence[str]) -> list[str]:
    divided = " / ".join([values[0], *(f"nullif({value}, 0D)" for value in values[1:])])
    return [
        divided if operator == "divide" else f" {_SIGNS[operator]} ".join(values)
        for operator in params["operator"]
    ]


def _row_stats(query: Query, params: Params, values: Sequence[str]) -> list[str]:
    row = query.let(f"sort_array(array_compact(array({', '.join(values)})))")
    n = query.let(f"nullif(size({row}), 0)")

    def mean_of(term: str) -> str:
        return query.let(f"aggregate({row}, 0D, (total, x) -> total + {term}) / {n}")

    low, high = f"get({row}, 0)", f"get({row}, {n} - 1)"
    # About a value of the row, so that nothing cancels and equal values have no spread at all.
    origin = query.let(f"if(abs({low}) < double('inf'), {low}, 0D)")
    shift = mean_of(f"(x - {origin})")
    m2, m3, m4 = (mean_of(f"pow(x - {origin} - {shift}, {power})") for power in (2, 3, 4))
    spread = f"if({m2} > {number(_ROUNDING)} * {origin} * {origin}, {m2}, null)"
    # Runs of equal values, in rising order: the first of the longest is the mode.
    start = f"named_struct('last', {NULL}, 'run', 0, 'best', {NULL}, 'most', 0)"
    run = "if(x = s.last, s.run + 1, 1)"
    step = f"'last', x, 'run', {run}, 'best', if({run} > s.most, x, s.best)"
    step = f"named_struct({step}, 'most', greatest({run}, s.most))"
    stats = {
        "mean": f"{origin} + {shift}",
        "median": f"get({row}, int(({n} - 1) div 2)) / 2 + get({row}, int({n} div 2)) / 2",
        "mode": f"aggregate({row}, {start}, (s, x) -> {step}, s -> s.best)",
        "max": high,
        "min": low,
        "skewness": f"try_divide({m3}, pow({spread}, 1.5D))",
        "kurtosis": f"try_divide({m4}, pow({spread}, 2)) - 3",
    }
    return [stats[name] for name in params["stats"]]


def _embedding(query: Query, params: Params, values: Sequence[str]) -> list[str]:
    """A missing or infinite value stands at its column's mean."""
    points, places = np.array(params["points"], float), np.array(params["places"], float)
    scaled = [
        query.let(f"({x} - {number(center)}) / {number(spread)}")
        for x, center, spread in zip(values, params["center"], params["spread"], strict=True)
    ]
    usable = [f"if(abs({z}) < {number(_FARTHEST)}, {z}, null)" for z in scaled]
    fields = [f"d{index}" for index in range(places.shape[1])]
    place = in_batches(
        partial(udfs.embedded, points, places, int(params["neighbors"])),
        ", ".join(f"{field} double" for field in fields),
    )
    found = query.call(place, *(f"coalesce({z}, 0D)" for z in usable))
    is_empty = query.let(f"coalesce({', '.join(usable)}) is null")
    return [f"if({is_empty}, null, {found}.{field})" for field in fields]


NUMBER_OPS: dict[str, Op] = {
    "identity": _plain("{0}"),
    "log1p": _plain("log1p({0})"),
    "expm1": _plain("expm1({0})"),
    "sqrt": _plain("sqrt({0})"),
    "square": _plain("{0} * {0}"),
    "rank": _rank,
    "clip": _clip,
    "binarize": _binarize,
    "bin": _bin,
    "scale": _scale,
    "impute": _impute,
    "cross": _cross,
    "row_stats": _row_stats,
    **dict.fromkeys(["tsne", "lle", "spectral"], _embedding),
}
