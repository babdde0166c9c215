"""The reduce task of a fit. It runs on executors."""

from __future__ import annotations

from dataclasses import dataclass, field

import pyarrow as pa

from logsieve.columns.spec import Column
from logsieve.scan.tasks import Batches, reduce_task
from logsieve.state.screen import ScreenState
from logsieve.transforms.job import FitJob, FitSummary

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


@dataclass(frozen=True)
class _SettingAside:
    """The job, but with its vocabularies set aside, so that no blob has to hold them."""

    job: FitJob
    tables: dict[str, pa.Table] = field(default_factory=dict)

    @property
    def columns(self) -> list[Column]:
        return self.job.columns

    def accumulate(self, chunk: pa.Table) -> ScreenState:
        return self.job.accumulate(chunk)

    def finish(self, state: ScreenState) -> FitSummary:
        summary, tables = self.job.answer(state)
        self.tables.update(tables)
        return summary


def vocabulary_task(job: FitJob, batches: Batches) -> Batches:
    """For each shard, one row with its summary, and a row for each level of each vocabulary."""
    aside = _SettingAside(job)
    for blob in reduce_task(aside, batches):
        yield _rows({"summary": blob.column("blob")}, 1)
        while aside.tables:
            key, table = aside.tables.popitem()
            for batch in table.to_batches(_BATCH_ROWS):
                columns = dict(zip(batch.schema.names, batch.columns, strict=True))
                yield _rows(columns | {"vocabulary": pa.repeat(int(key), len(batch))}, len(batch))


def _rows(columns: dict[str, pa.Array], count: int) -> pa.RecordBatch:
    # Copied, since a slice would carry its whole table's buffers through the cast.
    arrays = [
        pa.concat_arrays([columns[one.name]]).cast(one.type)
        if one.name in columns
        else pa.nulls(count, one.type)
        for one in _ROWS
    ]
    return pa.RecordBatch.from_arrays(arrays, schema=_ROWS)
