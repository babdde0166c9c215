"""Works out what a snapshot must hold for a fit's columns, and the scan that gathers it."""

from __future__ import annotations

import re
import time
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from pyspark.sql.types import StringType

from logsieve.columns.zones import SECOND
from logsieve.features.history.definition import HOUR, Definition, asked_at
from logsieve.features.history.exchange import History
from logsieve.features.lookups import key_of
from logsieve.features.recipe import Part
from logsieve.features.stages import Makers, RowStage, needed
from logsieve.features.steps.pipeline import Pipeline
from logsieve.jobs.transform.columns import with_stage
from logsieve.jobs.transform.snapshot.document import CURRENT
from logsieve.jobs.transform.snapshot.task import Current, SnapshotJob
from logsieve.jobs.transform.steps import claim_names
from logsieve.sources.header import Header
from logsieve.sources.lineage import holds
from logsieve.sources.log import Log


def served_recipe(log: Header, pipeline: Pipeline) -> list[Part]:
    """Keep the parts, and of a history the columns, that the fit's own columns need."""
    wanted, kept = {*pipeline.columns, *pipeline.inputs}, []
    for part in reversed(log.recipe):
        names = [name for name in part.names if any(holds(name, one) for one in wanted)]
        if names or not pipeline.added:
            kept.append(
                replace(part, only=names if pipeline.only else [])
                if isinstance(part, Definition)
                else part
            )
            wanted.update(reading.name for reading in part.readings)
    return kept[::-1]


def patience(log: Log) -> int:
    """A row may be an hour late, or as late as its label when it is observed with that."""
    return HOUR + (log.horizon.wait if log.horizon else 0)


def plan(log: Log, definitions: Sequence[Definition]) -> tuple[Log, SnapshotJob, list[int]]:
    """Also return the job's number for each stream of each definition. Some share a prior."""
    horizon = log.horizon
    assert horizon
    own = [_histories(log, definition) for definition in definitions]
    histories = list({one.makes[0]: one for some in own for one in some}.values())
    streams = [(one.makes[0], at) for one in histories for at in range(len(one.streams))]
    numbers = [
        streams.index((one.makes[0], at))
        for some in own
        for one in some
        for at in range(len(one.streams))
    ]

    tables, taken = dict[str, Current](), set[str]()
    for definition, [history, *_] in zip(definitions, own, strict=True):
        if history.key not in tables:
            log, slots = _with_keys(log, definition)
            [name] = claim_names([re.sub(r"\W", "_", "_".join(slots)).strip("_") or "all"], taken)
            tables[history.key] = Current(f"{CURRENT}/{name}", history.key, slots, {})
        tables[history.key].columns.update({name: log.added[name] for name in definition.names})

    # A stray time in the far future must not make the present too old to ask about.
    last = min(horizon.last, int(time.time() * SECOND))
    start, ticks, step = last - patience(log), histories[0].time, definitions[0].refresh or SECOND
    starts = [
        asked_at(Makers(log.stages), ticks, one, start) for one in histories for _ in one.streams
    ]
    columns = [slot for table in tables.values() for slot in table.columns.values()]
    finishing, _ = needed(
        [one for one in log.stages if isinstance(one, RowStage)], columns, {ticks}
    )
    as_of = (last // step + 1) * step
    return log, SnapshotJob(histories, starts, [*tables.values()], finishing, as_of, start), numbers


def _histories(log: Header, definition: Definition) -> list[History]:
    return definition.plan(
        {one.name: log.single(one.name, "").slot for one in definition.readings}
    ).histories


def _with_keys(log: Log, definition: Definition) -> tuple[Log, dict[str, str]]:
    """Return the slot of each part of the key. A text file's are spelled as they are compared."""
    slots = {}
    for reading in definition.keys:
        column = log.single(reading.name, "")
        slots[reading.name] = slot = f"{column.slot}_as_key" if column.from_text else column.slot
        if column.from_text:
            log = with_stage(log, slot, StringType(), partial(key_of, [reading]), column.slot)
    return log, slots
