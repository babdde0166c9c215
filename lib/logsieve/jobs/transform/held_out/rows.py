"""Hashes a log's rows as a fit's were hashed, and tells whether many of them are alike."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
from pyspark.sql.types import DoubleType, LongType

from logsieve.columns.reading import Reading
from logsieve.columns.spelling import MISSING_MARKERS
from logsieve.features.steps import identity
from logsieve.features.steps.inputs import truths_of
from logsieve.features.steps.pipeline import HeldOut
from logsieve.jobs.transform.columns import with_stage
from logsieve.jobs.transform.held_out.task import RowFigures
from logsieve.measures.copies import copies_in
from logsieve.sources.header import Header
from logsieve.sources.log import Log
from logsieve.state.copies import Fingerprints

ROW_KEY, INSTANT, FOLD = "_logsieve_row_key", "_logsieve_instant", "_logsieve_fold"
# Equal rows are common from this share of the rows on.
_COMMON = 0.1


def source(log: Header, held: HeldOut, name: str) -> tuple[Reading, str]:
    """Return how to read one of the identifying columns, and its slot."""
    column, read = log.single(name, "--fitted"), held.inputs[name]
    truths = truths_of("boolean", set()) if read.kind == "boolean" else {}
    # A text file cannot tell the usual markers from a missing value, so no format may.
    own = replace(Reading.of(column, read.kind), missing=tuple(read.missing), is_key=read.is_key)
    return replace(own, blanks=MISSING_MARKERS, truths=truths), column.slot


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


def are_alike(shards: Sequence[RowFigures]) -> bool:
    """Whether many of the fit's rows are equal without being copies of an event.

    A new row may then equal one of them too. `shards` have the figures of `task.repeats`.
    """
    count, repeated, unpaired = np.sum([shard.figures["repeats"] for shard in shards], axis=0)
    # Chance does not give rows only in pairs, as a second delivery of a log does.
    if repeated <= _COMMON * count or unpaired < 0.01 * repeated:
        return False
    drawn = Fingerprints.merge([shard.figures["sample"] for shard in shards])
    return copies_in(drawn, int(count)) is None
