"""Keeps what the reducers of a fit or a snapshot emit with Spark, off the driver."""

from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import ClassVar

import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql.types import DataType, StructField, StructType

from logsieve import session
from logsieve.engine.parcels import from_bytes
from logsieve.jobs.transform.packs import rows_in
from logsieve.shipping import ship_package

# Stores a frame's rows and returns a frame that reads them, so they are computed only once.
Checkpoint = Callable[[DataFrame], DataFrame]


@dataclass(frozen=True)
class ToCheckpoint:
    """A scan's sink. Each row holds either a level of a vocabulary, or a pack."""

    checkpoint: Checkpoint
    columns: ClassVar[Sequence[pa.Field]] = (
        pa.field("vocabulary", pa.int32()),
        pa.field("level", pa.string()),
        pa.field("value", pa.float64()),
        pa.field("pack", pa.binary()),
    )

    def receive(self, rows: DataFrame, shards: int) -> DataFrame:
        return self.checkpoint(rows)


def packs_in(emitted: DataFrame) -> DataFrame:
    return emitted.where("part is not null").select("part", "pack")


def frame_in(
    packs: DataFrame,
    part: str,
    types: Mapping[str, DataType],
    columns_of: Callable[[pa.Table], pa.Table] | None = None,
) -> DataFrame:
    """Unpack a table. `types` has its columns in order, or those that `columns_of` makes of it."""
    schema = StructType([StructField(f"_{at}", own) for at, own in enumerate(types.values())])
    in_arrow = pa.schema({one.name: session.arrow_type(one.dataType) for one in schema.fields})
    ship_package(packs.sparkSession)
    own = packs.where(F.col("part") == part).select("pack")
    return own.mapInArrow(partial(rows_in, in_arrow, columns_of), schema).toDF(*types)


def tables_in(packs: DataFrame, parts: Collection[str]) -> dict[str, pa.Table]:
    """Bring some small tables to the driver."""
    found = defaultdict(list)
    for row in session.rows_of(packs.where(F.col("part").isin(*parts))):
        found[row["part"]].append(from_bytes(bytes(row["pack"])))
    return {part: pa.concat_tables(tables) for part, tables in found.items()}
