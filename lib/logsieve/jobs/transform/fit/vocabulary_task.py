"""The reduce task of a fit. It runs on executors."""

from __future__ import annotations

import pyarrow as pa

from logsieve.engine.batches import Batches
from logsieve.engine.tasks import merged_shards, mistakes_marked
from logsieve.jobs.transform.fit.task import FitJob
from logsieve.state.codec import encode

_BATCH_ROWS = 1 << 16
_ROWS = pa.schema(
    {
        "vocabulary": pa.int32(),
        "level": pa.string(),
        "value": pa.float64(),
        "folds": pa.list_(pa.float64()),
        "summary": pa.binary(),
    }
)


def vocabulary_task(job: FitJob, batches: Batches) -> Batches:
    """For each shard, one row with its summary, and a row for each level of each vocabulary."""
    with mistakes_marked():
        for _, state in merged_shards(batches):
            summary, tables = job.answer(state)
            yield _rows({"summary": pa.array([encode(summary)])}, 1)
            while tables:
                key, table = tables.popitem()
                for batch in table.to_batches(_BATCH_ROWS):
                    columns = dict(zip(batch.schema.names, batch.columns, strict=True))
                    columns["vocabulary"] = pa.repeat(int(key), len(batch))
                    yield _rows(columns, len(batch))


def _rows(columns: dict[str, pa.Array], count: int) -> pa.RecordBatch:
    # Copied, since a slice would carry its whole table's buffers through the cast.
    arrays = [
        pa.concat_arrays([columns[one.name]]).cast(one.type)
        if one.name in columns
        else pa.nulls(count, one.type)
        for one in _ROWS
    ]
    return pa.RecordBatch.from_arrays(arrays, schema=_ROWS)
