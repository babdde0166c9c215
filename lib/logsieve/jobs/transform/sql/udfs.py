"""Parses text and places rows in an embedding, which SQL cannot do. Runs on executors."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from logsieve.columns.decode import read_coded
from logsieve.columns.spec import Column
from logsieve.columns.spelling import Spelling, parse
from logsieve.kernels.arrays import Floats

_BLOCK_DISTANCES = 1 << 20


@dataclass(frozen=True)
class Call:
    """A function of the columns `arguments`. Its arrays become the struct column `result`."""

    function: Callable[..., Mapping[str, pa.Array]]
    arguments: Sequence[str]
    result: str


def with_results(
    kept: Sequence[str], calls: Sequence[Call], batches: Iterator[pa.RecordBatch]
) -> Iterator[pa.RecordBatch]:
    for batch in batches:
        made = batch.select(kept)
        for call in calls:
            fields = call.function(*(batch.column(slot) for slot in call.arguments))
            struct = pa.StructArray.from_arrays(list(fields.values()), list(fields))
            made = made.append_column(call.result, struct)
        yield made


def parsed(column: Column, texts: pa.Array) -> dict[str, pa.Array]:
    """Read texts as the scan does. `whole` is meaningful only where `spelling` is INTEGER."""
    column = replace(column, from_text=True, decoded=False)
    coded = read_coded(pa.table({column.slot: texts}), column)
    found = parse(coded.keys, column)
    is_whole = found.spelling == Spelling.INTEGER
    # Parsed apart from the fractions, which would turn long integers into doubles.
    whole = np.zeros(len(coded.keys), np.int64)
    whole[is_whole] = parse(coded.keys.filter(is_whole), column).values
    fields = {"number": found.floats(), "whole": whole, "spelling": found.spelling.astype(np.int64)}
    return {name: pa.array(values[coded.codes]) for name, values in fields.items()}


def embedded(
    points: Floats, places: Floats, neighbors: int, *columns: pa.Array
) -> dict[str, pa.Array]:
    rows = np.column_stack([column.to_numpy() for column in columns])
    found = placed(points, places, neighbors, rows)
    return {f"d{index}": pa.array(values) for index, values in enumerate(found.T)}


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
