"""Picks a sparse column's most promising dimensions, and gives each the state of a plain column."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from logsieve.kernels.arrays import Floats, ratio, steadied, sum_by
from logsieve.measures.gain_scale import GainScale
from logsieve.state.cells import Cells
from logsieve.state.levels import Levels
from logsieve.state.numbers import Numbers
from logsieve.state.residuals import ONLY_IN_TOTALS
from logsieve.state.sparse import Sparse

_SHRINKAGE = 4


def best_dimensions(
    sparse: Sparse, scale: GainScale, most: int, absent_is_zero: bool
) -> Iterator[tuple[str, float, Numbers | Levels]]:
    """Yield each dimension's key, score and state. Ties go by the key, so that shards agree."""
    totals = scale.target.labels.totals
    for key, numbers in sparse.crowded.items():
        yield key, np.inf, _completed(numbers, sparse, totals, absent_is_zero)
    if not len(sparse.keys):
        return
    promise = steadied(_promise(sparse, scale))
    ranking = pa.table({"promise": promise, "key": sparse.keys})
    order = [("promise", "descending"), ("key", "ascending")]
    chosen = pc.select_k_unstable(ranking, most, order).to_numpy().astype(np.intp)
    for index, (values, cells) in zip(chosen.tolist(), sparse.tables_of(chosen), strict=True):
        key = sparse.keys[index].as_py().decode(errors="backslashreplace")
        state: Numbers | Levels
        if pa.types.is_floating(values.type):
            state = _completed(sparse.numbers_of(values, cells), sparse, totals, absent_is_zero)
        else:
            absent = Levels.of(pa.nulls(1, values.type), _rest(totals, [cells.collapsed()]))
            state = Levels.merge([Levels(values, cells), absent])
        yield key, float(promise[index]), state


def _promise(sparse: Sparse, scale: GainScale) -> Floats:
    """Score all dimensions at once, by the best of three leave-one-out scores (G² − S) / (H + λ).

    The three read a dimension as a flag for its presence, as a category, and as a slope.
    """
    rows, dimensions = len(sparse.values), len(sparse.keys)
    x = np.zeros(rows)
    if pa.types.is_floating(sparse.values.type):
        x = np.nan_to_num(sparse.values.to_numpy(), posinf=0, neginf=0)
        largest = np.zeros(dimensions)
        np.maximum.at(largest, sparse.dimension, np.abs(x))
        x = ratio(x, largest[sparse.dimension])

    def total(values: Floats) -> Floats:
        return sum_by(sparse.dimension, values, dimensions)

    def score(g: Floats, s: Floats, h: Floats) -> Floats:
        return (g * g - s) / (h + _SHRINKAGE * scale.target.mean_weight)

    promise = np.zeros(dimensions)
    for residuals in scale.residuals(scale.target.by_class(sparse.cells), scale.starts[-1]):
        g, s, h = (residuals.by_row(name, rows) for name in ("r", "rr", "h"))
        z = x - ratio(total(h * x), total(h))[sparse.dimension]
        spread = np.sqrt(ratio(total(h * z * z), total(h)))[sparse.dimension]
        z = np.where(abs(z) > 1e-12, ratio(z, spread), 0)
        as_flag = score(total(g), total(s), total(h))
        as_slope = as_flag + score(total(g * z), total(s * z * z), total(h))
        promise += np.max([as_flag, total(score(g, s, h)), as_slope], axis=0)
    return promise


def _completed(numbers: Numbers, sparse: Sparse, totals: Cells, absent_is_zero: bool) -> Numbers:
    """Add the rows that do not list the dimension."""
    listed = [numbers.missing, *(zone.cells.collapsed() for zone in numbers.zones), sparse.void]
    cells = Cells.merge([_rest(totals, listed), sparse.void], [np.array([0]), np.array([1])])
    present = np.array([absent_is_zero, False])
    return Numbers.merge([numbers, Numbers.of_cells(np.zeros(2), present, cells, sparse.origins)])


def _rest(totals: Cells, parts: list[Cells]) -> Cells:
    """Return the totals minus the parts. Event counts are whole, so empty cells are exactly 0."""
    sums = {name: values for name, values in totals.sums.items() if name not in ONLY_IN_TOTALS}
    negated = [replace(part, sums={name: -part[name] for name in sums}) for part in parts]
    rest = Cells.merge([replace(totals, sums=sums), *negated])
    return rest.select((rest["events"] > 1e-9) & (rest["weight"] > 0))
