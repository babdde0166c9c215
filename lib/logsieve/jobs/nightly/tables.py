"""The tables that only `nightly` writes."""

import pyarrow as pa

from logsieve.jobs.tables import FLOAT, INT, TEXT, TEXTS, schema

SCHEMAS = {
    "alerts": schema(
        (TEXT, "feature model alert measure"), (FLOAT, "value expected"), (TEXT, "why")
    ),
    "daily": schema((TEXT, "feature model measure"), (FLOAT, "value")),
}
# The columns that it adds to the other jobs' tables.
ADDED = {
    "features": [("psi", FLOAT), ("days", INT), ("last_date", TEXT), ("levels_cut", pa.bool_())],
    "runs": [
        ("dates", TEXTS),
        ("missing_dates", TEXTS),
        ("history_days", INT),
        ("failed_on", TEXTS),
    ],
}
