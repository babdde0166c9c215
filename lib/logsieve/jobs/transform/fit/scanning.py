"""A scan whose reducers leave their vocabularies with Spark, and send the driver only summaries."""

from __future__ import annotations

from functools import partial

from pyspark.sql import DataFrame

from logsieve import session
from logsieve.engine.readers import Reader
from logsieve.engine.scan import known_causes, shuffled
from logsieve.errors import InputError
from logsieve.jobs.transform import vocabularies
from logsieve.jobs.transform.fit.task import FitJob, FitSummary
from logsieve.jobs.transform.fit.vocabulary_task import vocabulary_task
from logsieve.sources.log import Log
from logsieve.state.codec import decode

_ROWS = f"vocabulary int, {vocabularies.COLUMNS}, summary binary"


def scan_with_vocabularies(
    log: Log,
    job: FitJob,
    reader: str,
    shards: int | None,
    size: float | None,
    keep: vocabularies.Keep,
) -> tuple[list[FitSummary], DataFrame, Reader]:
    """The frame holds the levels of every ask, whose key is in the column `vocabulary`."""
    states, chosen, _ = shuffled(log, job, reader, shards, size)
    with known_causes(log.description):
        rows = keep(states.mapInArrow(partial(vocabulary_task, job), _ROWS))
        blobs = session.rows_of(rows.where("summary is not null").select("summary"))
    if not blobs:
        raise InputError(f"The input {log.description} is empty: it has no rows{log.filtered}.")
    summaries: list[FitSummary] = [decode(bytes(row["summary"])) for row in blobs]
    if mistakes := [summary.mistake for summary in summaries if summary.mistake]:
        raise InputError(min(mistakes))
    return summaries, rows.drop("summary"), chosen
