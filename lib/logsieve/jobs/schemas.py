"""The columns of every result table. docs/tables.md says what they mean."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import pyarrow as pa

from logsieve.jobs.evaluate import tables as evaluate
from logsieve.jobs.nightly import tables as nightly
from logsieve.jobs.screen import schemas as screen
from logsieve.jobs.select import tables as select
from logsieve.jobs.tables import FLOAT, INT, TEXT, TEXTS, schema
from logsieve.measures.value import Undefined

SCHEMAS = {
    **screen.SCHEMAS,
    **evaluate.SCHEMAS,
    **select.SCHEMAS,
    **nightly.SCHEMAS,
    "runs": schema(
        (INT, "format_version"),
        (TEXT, "command input settings task"),
        (TEXTS, "classes"),
        (TEXT, "positive"),
        (FLOAT, "label_mean total_weight baseline_calibration baseline_slope"),
        (INT, "rows_read rows_used rows_excluded sample_rows"),
        (pa.map_(TEXT, INT), "excluded"),
        (INT, "scans"),
        (TEXTS, "scan_purposes"),
        (TEXT, "reader reader_why"),
        (INT, "shards"),
        (TEXTS, "warnings tables"),
        (pa.timestamp("us", "UTC"), "started_at"),
        (FLOAT, "seconds"),
        (pa.map_(TEXT, FLOAT), "timings"),
        (TEXT, "logsieve_version spark_version"),
    ),
}
NIGHTLY_SCHEMAS = {
    name: pa.schema([*columns, *nightly.ADDED.get(name, [])]) for name, columns in SCHEMAS.items()
}


def build_table(
    columns: pa.Schema, rows: Sequence[Mapping[str, Any]], run_id: str, label: str
) -> pa.Table:
    """An undefined measure becomes null, and its reason goes into the column `undefined`."""
    records = []
    for row in rows:
        reasons = {k: v.reason for k, v in sorted(row.items()) if isinstance(v, Undefined)}
        record = {"run_id": run_id, "label": label, **row, "undefined": reasons}
        records.append(record | dict.fromkeys(reasons))
    return pa.Table.from_pylist(records, columns)
