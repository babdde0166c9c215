"""Collects a log's columns as a job's tasks see them."""

import tempfile
import uuid
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from logsieve.computed.surveys import GapJob
from logsieve.engine.scan import scan
from logsieve.engine.sinks import TO_DRIVER
from logsieve.state.tally import Tally


def scanned(log, names, reader="auto"):
    """Return these columns in the order of the column `row`."""
    slots = {name: log.single(name, "").slot for name in ["row", *names]}
    with tempfile.TemporaryDirectory() as folder:

        class Collect(GapJob):
            def accumulate(self, chunk):
                table = pa.table({name: chunk.column(slot) for name, slot in slots.items()})
                pq.write_table(table, f"{folder}/{uuid.uuid4().hex}")
                return Tally(len(chunk))

        scan(log, Collect(list(slots.values())), TO_DRIVER, reader=reader, shards=1, size=None)
        found = pd.concat(pd.read_parquet(path) for path in Path(folder).iterdir())
    return found.astype(float).sort_values("row", ignore_index=True)
