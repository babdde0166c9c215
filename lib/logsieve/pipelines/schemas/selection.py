"""The tables of `select`."""

from logsieve.pipelines.schemas.fields import FLOAT, INT, TEXT, schema

SCHEMAS = {
    "selection": schema((TEXT, "method"), (INT, "step"), (TEXT, "feature"), (FLOAT, "score"))
}
