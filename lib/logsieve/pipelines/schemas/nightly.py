"""The tables that only `nightly` writes."""

from logsieve.pipelines.schemas.fields import FLOAT, TEXT, schema

SCHEMAS = {
    "alerts": schema(
        (TEXT, "feature model alert measure"), (FLOAT, "value expected"), (TEXT, "why")
    ),
    "daily": schema((TEXT, "feature model measure"), (FLOAT, "value")),
}
