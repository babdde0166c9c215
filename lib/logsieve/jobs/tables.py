"""How a result table is declared, and how it is built from rows.

Each job declares its tables in its own `tables.py`. A declaration gives a column's name, type and
meaning, and is the source of both the Parquet schema and `docs/reference/tables.md`.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import pyarrow as pa

from logsieve.measures.value import OVERFLOW, Undefined

TEXT, FLOAT, INT, BOOL = pa.string(), pa.float64(), pa.int64(), pa.bool_()
TEXTS = pa.list_(TEXT)
Rows = list[dict[str, Any]]


@dataclass(frozen=True)
class Field:
    """A column of a result table, or several of one meaning with spaces between their names."""

    names: str
    type: pa.DataType
    meaning: str


KEYS = (
    Field("run_id", TEXT, "The id of the run that wrote the row."),
    Field("label", TEXT, "The name of the label column."),
    Field("segment", TEXT, "Null for all rows, and `(missing)` for those without a segment."),
)
UNDEFINED = Field("undefined", pa.map_(TEXT, TEXT), "The reason for each measure that is null.")


@dataclass(frozen=True)
class Table:
    """A result table. Its columns are `KEYS` and then `fields`."""

    name: str
    one_row_per: str
    fields: Sequence[Field]

    @property
    def schema(self) -> pa.Schema:
        fields = (*KEYS, *self.fields)
        return pa.schema((name, field.type) for field in fields for name in field.names.split())

    def extended(self, *fields: Field) -> Table:
        return replace(self, fields=(*self.fields, *fields))

    def build(self, rows: Sequence[Mapping[str, Any]], run_id: str, label: str) -> pa.Table:
        """An undefined measure becomes null, and its reason goes into the column `undefined`."""
        schema, given = self.schema, set().union(*rows)
        if undeclared := given - set(schema.names):
            raise TypeError(f"The table {self.name!r} does not declare {sorted(undeclared)}.")
        reasons: list[dict[str, str]] = [{} for _ in rows]
        constants = {"run_id": run_id, "label": label}
        columns = {n: [row.get(n, constants.get(n)) for row in rows] for n in schema.names}
        for name in sorted(given - {"undefined"}):
            values = columns[name]
            # NaN is what is left of a sum that overflowed. No table holds it.
            for at in [i for i, v in enumerate(values) if v != v or isinstance(v, Undefined)]:
                why = values[at] if isinstance(values[at], Undefined) else OVERFLOW
                reasons[at][name], values[at] = why.reason, None
        return pa.Table.from_pydict(columns | {"undefined": reasons}, schema)


RUNS = Table(
    "runs",
    "label",
    (
        Field("format_version", INT, "The version of the tables' format, which is 1."),
        Field("command input", TEXT, "The job, and a description of its input."),
        Field(
            "command_line", TEXT, "The command that gives this run. INPUT stands for a DataFrame."
        ),
        Field("input_version", TEXT, "The version of the table that was read, if it has versions."),
        Field("settings", TEXT, "Every option of the run, as JSON."),
        Field("task", TEXT, "How the label was read: `binary`, `multiclass` or `continuous`."),
        Field("classes", TEXTS, "The label's classes."),
        Field("positive", TEXT, "The positive one of two classes."),
        Field("label_mean total_weight", FLOAT, "The label's weighted mean, and the rows' weight."),
        Field("effective_rows", FLOAT, "How many rows of equal weight hold as much evidence."),
        Field("label_mean_error", FLOAT, "The standard error of that mean, with rows independent."),
        Field("time", TEXT, "The column that was taken as each row's time, if any."),
        Field("time_why", TEXT, "Why that column was taken, unless `--time` named it."),
        Field("periods", TEXT, "What the time was cut into, such as `days` or `hours`."),
        Field("baseline_calibration", FLOAT, "A screen's mean baseline over the mean label."),
        Field("baseline_slope", FLOAT, "The slope with which that baseline was recalibrated."),
        Field("rows_read rows_used rows_excluded", INT, "The rows read, used and left out."),
        Field("sample_rows", INT, "The size of the row sample, from which pairs are measured."),
        Field("copies", FLOAT, "About what share of the rows repeat an event, if the job looked."),
        Field("excluded", pa.map_(TEXT, INT), "The rows left out, by reason."),
        Field("match_rates", pa.map_(TEXT, FLOAT), "The share of rows that each `--join` matched."),
        Field("scans", INT, "How many times the log was read."),
        Field("scan_purposes", TEXTS, "What each scan was for."),
        Field("reader reader_why", TEXT, "`direct` or `general`, and why that one was used."),
        Field("kernel", TEXT, "`compiled`, or `numpy` if some task of the scan lacked that code."),
        Field("shards", INT, "The number of reducers."),
        Field("warnings", TEXTS, "Every warning. The decisions show the first five."),
        Field("tables", TEXTS, "The run's tables, which `--overwrite` may replace."),
        Field("started_at", pa.timestamp("us", "UTC"), "When the run started."),
        Field("seconds", FLOAT, "How long it took, up to the writing of the tables."),
        Field("timings", pa.map_(TEXT, FLOAT), "Those seconds by step."),
        Field("logsieve_version spark_version", TEXT, "The versions that ran."),
    ),
)
