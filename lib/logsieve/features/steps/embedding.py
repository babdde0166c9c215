"""Places rows in a fitted embedding."""

import numpy as np

from logsieve.kernels.arrays import Floats

_BLOCK_DISTANCES = 1 << 20


def placed(points: Floats, places: Floats, neighbors: int, rows: Floats) -> Floats:
    """Average the places of each row's nearest points by 1 / distance. An exact match wins."""
    result = np.empty((len(rows), places.shape[1]))
    halves = (points**2).sum(axis=1) / 2
    block = max(_BLOCK_DISTANCES // max(len(points), neighbors * points.shape[1]), 1)
    for start in range(0, len(rows), block):
        some = rows[start : start + block]
        nearest = np.argpartition(halves - some @ points.T, neighbors - 1)[:, :neighbors]
        # The dot products above lose precision for close points, so measure the distances anew.
        distance = np.linalg.norm(points[nearest] - some[:, None], axis=2)
        with np.errstate(divide="ignore"):
            weight = np.where((distance == 0).any(axis=1)[:, None], distance == 0, 1 / distance)
        weight /= weight.sum(axis=1, keepdims=True)
        result[start : start + block] = np.einsum("rn,rnd->rd", weight, places[nearest])
    return result
