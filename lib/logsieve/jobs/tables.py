"""How a table's columns are declared."""

import pyarrow as pa

TEXT, FLOAT, INT = pa.string(), pa.float64(), pa.int64()
TEXTS, REASONS = pa.list_(TEXT), pa.map_(TEXT, TEXT)


def schema(*groups: tuple[pa.DataType, str]) -> pa.Schema:
    fields = [(name, kind) for kind, names in groups for name in names.split()]
    return pa.schema([(name, TEXT) for name in ("run_id", "label", "segment")] + fields)
