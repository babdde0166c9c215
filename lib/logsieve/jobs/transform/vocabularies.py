"""Vocabularies map levels to values. A small one is listed in the JSON, a large one is a table."""

from collections.abc import Iterable, Sequence
from itertools import accumulate

import numpy as np
from pyspark.sql import DataFrame, Window
from pyspark.sql import functions as F

from logsieve.jobs.transform.emitted import Checkpoint
from logsieve.sources.sql.query import numbers

# Only format 1 has `folds`.
COLUMNS = "level string, value double, folds array<double>"

# Up to this many levels, one task sorts faster than a distributed sort.
ONE_TASK_LEVELS = 1_000_000


def in_order(levels: Sequence[str], as_numbers: bool) -> list[int]:
    """Return the indices that sort the levels, in the same order as `numbered` sorts them."""

    def key(place: int) -> tuple[bool, float, str]:
        try:
            value = float(levels[place]) if as_numbers else np.nan
        except ValueError:
            value = np.nan
        return (True, 0.0, levels[place]) if np.isnan(value) else (False, value, levels[place])

    return sorted(range(len(levels)), key=key)


def ranked(table: DataFrame, counts: Iterable[float], ranks: Iterable[float]) -> DataFrame:
    """Replace each level's count with its rank. `counts` are the distinct counts, ascending."""
    # Spark searches the map from its start, and most levels have one of the lowest counts.
    rank = f"try_element_at(map_from_arrays({numbers(counts)}, {numbers(ranks)}), value)"
    return table.selectExpr("level", f"{rank} as value")


def numbered(table: DataFrame, size: int, as_numbers: bool, checkpoint: Checkpoint) -> DataFrame:
    """Number the sorted levels from 0."""
    by_value = F.expr("try_cast(level as double)").asc_nulls_last()
    order = [by_value, F.col("level")] if as_numbers else [F.col("level")]
    if size <= ONE_TASK_LEVELS:
        # The key is constant. Without one, Spark would warn at every use of the table.
        place = F.row_number().over(Window.partitionBy(F.col("level").isNull()).orderBy(*order))
        return table.coalesce(1).withColumn("value", place - 1.0)
    placed = table.orderBy(*order)
    placed = checkpoint(placed.selectExpr("*", "monotonically_increasing_id() as id"))
    # The id's lowest 33 bits number the row in its partition, and the others the partition.
    part = "int(shiftright(id, 33))"
    sizes = dict(map(tuple, placed.groupBy(F.expr(part)).count().collect()))
    starts = numbers(accumulate((sizes.get(at, 0) for at in range(max(sizes))), initial=0))
    return placed.selectExpr("level", f"get({starts}, {part}) + (id & {2**33 - 1}) as value")
