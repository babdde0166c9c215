"""Gives the tables that an earlier release stored today's form. No other code knows the old forms.

A new column needs no work here: it comes from the job's declarations, and is null in older runs.
"""

from __future__ import annotations

from collections.abc import Mapping

import pyarrow as pa
import pyarrow.compute as pc

from logsieve.jobs.decisions import of_job
from logsieve.measures.value import IN_THE_MODEL

# Releases that lacked the verdict `IN_THE_MODEL` stored `noise`, with these words in `why`.
_KNOWN_TO_BASELINE = "it says nothing that the baseline does not know"


def upgraded(stored: Mapping[str, pa.Table]) -> dict[str, pa.Table]:
    """Return a run's tables with every declared column. Today's tables come back as they are."""
    tables = dict(stored)
    if not (declared := of_job(tables, "tables", "TABLES")):
        return tables
    schemas = {table.name: table.schema for table in declared}
    if "diversity_pairs" in tables and "blend" not in tables:
        tables["blend"] = schemas["blend"].empty_table()
        listed = [[*names, "blend"] for names in tables["runs"]["tables"].to_pylist()]
        tables["runs"] = _replaced(tables["runs"], "tables", pa.array(listed))
    if "features" in tables:
        tables["features"] = _with_todays_verdicts(tables["features"])
    return {
        name: _completed(table, schemas[name]) if name in schemas else table
        for name, table in tables.items()
    }


def _completed(table: pa.Table, schema: pa.Schema) -> pa.Table:
    """Add the columns that it lacks, as nulls. Those that are not declared stay, at the end."""
    for field in schema:
        if field.name not in table.column_names:
            table = table.append_column(field, pa.nulls(len(table), field.type))
    return table.select(list(dict.fromkeys([*schema.names, *table.column_names])))


def _with_todays_verdicts(features: pa.Table) -> pa.Table:
    is_noise = pc.equal(features["verdict"], "noise")
    is_known = pc.and_(is_noise, pc.match_substring(features["why"], _KNOWN_TO_BASELINE))
    return _replaced(features, "verdict", pc.if_else(is_known, IN_THE_MODEL, features["verdict"]))


def _replaced(table: pa.Table, name: str, column: pa.Array | pa.ChunkedArray) -> pa.Table:
    field = table.field(name)
    return table.set_column(table.column_names.index(name), field, column.cast(field.type))
