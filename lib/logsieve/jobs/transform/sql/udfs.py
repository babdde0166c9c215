"""Parses text and places rows in an embedding, which SQL cannot do. Runs on executors.

Spark passes batches as pandas objects, but the functions compute with numpy and pyarrow.
"""

from typing import Any

import numpy as np
import pyarrow as pa

from logsieve.columns.spec import Column
from logsieve.columns.spelling import Spelling, parse
from logsieve.kernels.arrays import Floats

PARSED = "number double, whole bigint, spelling int"
_BLOCK_DISTANCES = 1 << 20


def parsed(column: Column, texts: Any) -> Any:
    """Read texts with the scan's own parser. `whole` holds only where `spelling` is INTEGER."""
    codes, distinct = texts.factorize()
    # The code of a missing text is −1, which finds the null at the end.
    keys = pa.array(np.append(np.asarray(distinct, object), [None]), pa.string())
    found = parse(keys, column)
    is_whole = found.spelling == Spelling.INTEGER
    whole = np.zeros(len(keys), np.int64)
    whole[is_whole] = parse(keys.filter(is_whole), column).values
    fields = {"number": found.floats(), "whole": whole, "spelling": found.spelling.astype(np.int32)}
    return pa.table({name: values[codes] for name, values in fields.items()}).to_pandas()


def embedded(points: Floats, places: Floats, neighbors: int, *columns: Any) -> Any:
    rows = np.column_stack([column.to_numpy(np.float64) for column in columns])
    found = placed(points, places, neighbors, rows)
    return pa.table({f"d{index}": values for index, values in enumerate(found.T)}).to_pandas()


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
