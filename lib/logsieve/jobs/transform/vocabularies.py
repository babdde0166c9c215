"""Tables from a level to its value: inside the recipe while small, and else on the executors."""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Any, ClassVar

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession, Window
from pyspark.sql import functions as F

from logsieve.jobs.transform.sql.query import Query, number, numbers, text

ENCODED = ("ordinal", "count", "count_rank", "woe", "target")
COLUMNS = "level string, value double, folds array<double>"

# Makes a frame's rows last without its being computed again.
Keep = Callable[[DataFrame], DataFrame]

# Spark searches a map from its start, so only a short one is faster than a join.
_MAP_LEVELS = 32
# A broadcast table passes through the driver.
_BROADCAST_LEVELS = 250_000
# One task sorts this many sooner than Spark can share the work out.
ONE_TASK_LEVELS = 1_000_000


@dataclass(frozen=True)
class ToVocabularies:
    """The sink of a fit's scan. It leaves the vocabularies with Spark, off the driver."""

    keep: Keep
    columns: ClassVar[Sequence[pa.Field]] = (
        pa.field("vocabulary", pa.int32()),
        pa.field("level", pa.string()),
        pa.field("value", pa.float64()),
        pa.field("folds", pa.list_(pa.float64())),
    )

    def receive(self, rows: DataFrame, shards: int) -> DataFrame:
        return self.keep(rows)


def encoded(
    query: Query,
    spark: SparkSession,
    params: Mapping[str, Any],
    tables: Mapping[int, DataFrame],
    key: str,
    fold: str | None,
) -> str:
    """The value of a level, or of a number's bucket. With a fold, that from the other folds."""
    column, literal = ("folds", numbers) if fold else ("value", number)
    suffix = "_folds" if fold else ""
    values = params.get("values" + suffix, [])
    if "edges" in params:
        listed = query.let(f"array({', '.join(map(literal, values))})")
        found = f"get({listed}, {query.search(params['edges'], key)})" if values else "null"
    elif "table" in params:
        hint = "broadcast" if params["size"] <= _BROADCAST_LEVELS else "merge"
        found = query.look_up(key, tables[params["table"]].select("level", column), hint)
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


def in_order(levels: Sequence[str], as_numbers: bool) -> list[int]:
    """The places of the levels, sorted as `numbered` sorts them."""

    def key(place: int) -> tuple[bool, float, str]:
        try:
            value = float(levels[place]) if as_numbers else np.nan
        except ValueError:
            value = np.nan
        return (True, 0.0, levels[place]) if np.isnan(value) else (False, value, levels[place])

    return sorted(range(len(levels)), key=key)


def ranked(table: DataFrame, counts: Sequence[float], ranks: Sequence[float]) -> DataFrame:
    """Put in place of each of these rising counts its rank."""
    # Spark searches the map from its start, which is where most levels' counts are.
    rank = f"try_element_at(map_from_arrays({numbers(counts)}, {numbers(ranks)}), value)"
    return table.selectExpr("level", f"{rank} as value", "folds")


def numbered(table: DataFrame, size: int, as_numbers: bool, keep: Keep) -> DataFrame:
    """Number the sorted levels from 0."""
    order = [F.expr("try_cast(level as double)").asc_nulls_last()] * as_numbers + [F.col("level")]
    if size <= ONE_TASK_LEVELS:
        # One partition, but by a key, or Spark would warn of it at every use.
        place = F.row_number().over(Window.partitionBy(F.col("level").isNull()).orderBy(*order))
        return table.coalesce(1).withColumn("value", place - 1.0)
    placed = table.orderBy(*order)
    placed = keep(placed.selectExpr("*", "monotonically_increasing_id() as id"))
    # The id holds the partition above its 33 lowest bits, and the place within it in them.
    part = "int(shiftright(id, 33))"
    sizes = dict(map(tuple, placed.groupBy(F.expr(part)).count().collect()))
    starts = numbers(accumulate((sizes.get(at, 0) for at in range(max(sizes))), initial=0))
    return placed.selectExpr(
        "level", f"get({starts}, {part}) + (id & {2**33 - 1}) as value", "folds"
    )
