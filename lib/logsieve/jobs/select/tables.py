"""The tables of `select`. docs/select.md says what the columns mean."""

import pyarrow as pa

from logsieve.jobs.tables import FLOAT, INT, TEXT, schema

SCHEMAS = {
    "selection": schema(
        (TEXT, "method"),
        (INT, "step"),
        (TEXT, "feature"),
        (FLOAT, "score"),
        (TEXT, "score_name"),
        (FLOAT, "gain"),
        (TEXT, "gain_model gain_basis"),
        (pa.bool_(), "helps"),
        (INT, "rows subsets"),
        (TEXT, "basis"),
        (pa.bool_(), "exact"),
    )
}
