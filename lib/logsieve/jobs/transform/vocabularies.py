"""Vocabularies map levels to values. A small one is listed in the JSON, a large one is a table."""

import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import ClassVar

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession, Window
from pyspark.sql import functions as F

from logsieve.jobs.transform.pipeline import Params
from logsieve.sources.sql.query import Query, number, numbers, text

# Only format 1 has `folds`.
COLUMNS = "level string, value double, folds array<double>"

# Stores a frame's rows and returns a frame that reads them, so they are computed only once.
Checkpoint = Callable[[DataFrame], DataFrame]

# Spark searches a map linearly, so only a short one is faster than a join.
_MAP_LEVELS = 32
# A broadcast table passes through the driver.
_BROADCAST_LEVELS = 250_000
# Up to this many levels, one task sorts faster than a distributed sort.
ONE_TASK_LEVELS = 1_000_000


@dataclass(frozen=True)
class ToVocabularies:
    """The sink of a fit's scan. It leaves the vocabularies with Spark, off the driver."""

    checkpoint: Checkpoint
    columns: ClassVar[Sequence[pa.Field]] = (
        pa.field("vocabulary", pa.int32()),
        pa.field("level", pa.string()),
        pa.field("value", pa.float64()),
    )

    def receive(self, rows: DataFrame, shards: int) -> DataFrame:
        return self.checkpoint(rows)


def encoded(
    query: Query,
    spark: SparkSession,
    params: Params,
    tables: Mapping[int, DataFrame],
    key: str,
    fold: str | None,
) -> str:
    """Return SQL for the value of a level or of a number's bucket: out of fold, given a `fold`."""
    column, literal = ("folds", _numbers) if fold else ("value", number)
    suffix = "_folds" if fold else ""
    values = params.get("values" + suffix, [])
    if "edges" in params:
        listed = query.let(f"array({', '.join(map(literal, values))})")
        found = f"get({listed}, {query.search(params['edges'], key)})" if values else "null"
    elif "table" in params:
        table = tables[params["table"]].select("level", column)
        found = query.look_up(key, table, _join_hint(params["size"]))
    elif len(values) > _MAP_LEVELS:
        rows = [{"level": k, column: v} for k, v in zip(params["levels"], values, strict=True)]
        parsed = F.from_json(F.lit(json.dumps(rows)), f"array<struct<{COLUMNS}>>")
        table = spark.range(1, numPartitions=1).select(F.inline(parsed))
        found = query.look_up(key, table.select("level", column), "broadcast")
    else:
        pairs = [f"{text(k)}, {literal(v)}" for k, v in zip(params["levels"], values, strict=True)]
        found = f"try_element_at(map({', '.join(pairs)}), {key})" if pairs else "null"
    missing, unseen = (literal(params[name + suffix]) for name in ("missing", "unseen"))
    value = f"if({key} is null, {missing}, coalesce({found}, {unseen}))"
    return f"get({value}, {fold})" if fold else value


def held_out(query: Query, params: Params, table: DataFrame, key: str, fold: str) -> str:
    """Return SQL for a level's value in a fold. The table's levels are written as fold:level."""
    cell = query.let(f"concat_ws(':', string({fold}), {key})")
    found = query.look_up(cell, table, _join_hint(params["held_size"]))
    return f"coalesce({found}, get({_numbers(params['unseen_folds'])}, {fold}))"


def _numbers(values: Iterable[float | None]) -> str:
    return numbers(np.nan if value is None else value for value in values)


def _join_hint(size: int) -> str:
    return "broadcast" if size <= _BROADCAST_LEVELS else "merge"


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
