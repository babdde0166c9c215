"""Hashes a log's rows as a fit's were hashed, and tells whether many of them are alike."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
from pyspark.sql import DataFrame
from pyspark.sql.types import DoubleType, LongType

from logsieve import session
from logsieve.columns.reading import Reading
from logsieve.columns.spelling import MISSING_MARKERS
from logsieve.features.steps import identity
from logsieve.features.steps.inputs import truths_of
from logsieve.features.steps.pipeline import HeldOut
from logsieve.jobs.transform.columns import with_stage
from logsieve.measures.copies import copies_in
from logsieve.sources.header import Header
from logsieve.sources.log import Log
from logsieve.state.copies import SAMPLED_ROWS, Fingerprints

ROW_KEY, INSTANT, FOLD = "_logsieve_row_key", "_logsieve_instant", "_logsieve_fold"
# Equal rows are common from this share of the rows on.
_COMMON = 0.1
# So many equal rows are no copies of one event.
CROWD = 100


def source(log: Header, held: HeldOut, name: str) -> tuple[Reading, str]:
    """Return how to read one of the identifying columns, and its slot."""
    column, read = log.single(name, "--fitted"), held.inputs[name]
    truths = truths_of("boolean", set()) if read.kind == "boolean" else {}
    # A text file cannot tell the usual markers from a missing value, so no format may.
    given = {"missing": tuple(read.missing), "blanks": MISSING_MARKERS, "truths": truths}
    return replace(Reading.of(column, read.kind), **given), column.slot  # type: ignore[arg-type]


def with_hashes(log: Log, held: HeldOut, names: Sequence[str]) -> tuple[Log, list[str]]:
    """Add the hash of each of these columns, and return their slots."""
    slots = []
    for name in names:
        place, (reading, slot) = [*held.columns, held.label].index(name), source(log, held, name)
        slots.append(f"_logsieve_hash_{place}")
        log = with_stage(
            log, slots[-1], LongType(), partial(identity.hash_of, reading, place), slot
        )
    return log, slots


def with_key(log: Log, held: HeldOut, names: Sequence[str]) -> Log:
    """Add ROW_KEY, which is equal in rows that are equal in these columns."""
    log, hashes = with_hashes(log, held, names)
    return with_stage(log, ROW_KEY, LongType(), identity.key_of, *hashes)


def with_instant(log: Log, held: HeldOut, time: str) -> Log:
    reading, slot = source(log, held, time)
    return with_stage(log, INSTANT, DoubleType(), partial(identity.instant_of, reading), slot)


def key_sql(hashes: Sequence[str]) -> str:
    return f"({' ^ '.join(hashes)})"


def are_alike(rows: DataFrame, hashes: Sequence[str]) -> bool:
    """Whether many of the fit's rows are equal in these columns without being copies of an event.

    A new row may then equal one of them too.
    """
    keyed = rows.selectExpr(f"{key_sql(hashes)} as key", *hashes, "label")
    sums = ["n", "if(n > 1, n, 0)", f"if(n > 1 and (n % 2 = 1 or n >= {CROWD}), n, 0)"]
    sizes = keyed.groupBy("key").count().withColumnRenamed("count", "n")
    [(count, repeated, unpaired)] = sizes.selectExpr(*(f"nvl(sum({s}), 0)" for s in sums)).collect()
    # Chance does not give rows only in pairs, as a second delivery of a log does.
    if repeated <= _COMMON * count or unpaired < 0.01 * repeated:
        return False
    first = session.table_of(keyed.orderBy("key").limit(SAMPLED_ROWS + 1))
    keys, *values = (column.to_numpy() for column in first.columns)
    drawn = Fingerprints(
        SAMPLED_ROWS, SAMPLED_ROWS, 2**63 - 1, keys, np.column_stack(values).astype(np.uint32)
    )
    return copies_in(drawn.cut_to(SAMPLED_ROWS), count) is None
