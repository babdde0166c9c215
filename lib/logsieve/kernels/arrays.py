"""Array types, and the grouping of integer keys that every kernel rests on."""

import heapq
from collections.abc import Iterable, Sequence
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from logsieve.kernels import loops, numpy_loops

Floats = NDArray[np.float64]
Ints = NDArray[np.integer[Any]]
Mask = NDArray[np.bool_]
# int64 or float64. Integers stay integers, because a float cannot tell 19-digit ids apart.
Values = NDArray[Any]

# Workers keep this heap's pages, where Arrow's own pool gives those of a large array back at once.
KEPT_POOL = pa.system_memory_pool()

sum_by = loops.sum_by
factorize, ranked = numpy_loops.factorize, numpy_loops.ranked
ratio, run_starts = numpy_loops.ratio, numpy_loops.run_starts


def pieces(values: Values, sizes: Iterable[int]) -> list[Values]:
    """Cut an array into consecutive pieces of these sizes."""
    return [values[start:end] for start, end in pairwise(accumulate(sizes, initial=0))]


def places_by(group: Ints, groups: int = 0) -> list[Ints]:
    """Return the positions of each group's members, in ascending order."""
    places, sizes = loops.grouped(group, max(groups, int(group.max()) + 1 if len(group) else 0))
    return pieces(places.astype(np.intp), sizes)


def dealt(costs: Sequence[float], tasks: int) -> list[int]:
    """Return a task for each piece of work: the costliest first, to the least loaded task."""
    loads, places = [(0.0, task) for task in range(tasks)], [0] * len(costs)
    for number in sorted(range(len(costs)), key=lambda number: -costs[number]):
        load, places[number] = loads[0]
        heapq.heapreplace(loads, (load + costs[number], places[number]))
    return places


def steadied(values: Values) -> Floats:
    """Round to 11 digits, so that sums that differ only by their order compare as equal."""
    mantissa, exponent = np.frexp(values)
    return np.ldexp(np.round(mantissa * 2.0**36), exponent - 36)
