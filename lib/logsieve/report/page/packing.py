"""The tables as the page carries them: cut to size, as gzipped JSON columns in base64."""

from __future__ import annotations

import base64
import gzip
import json
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from logsieve.report.text import Tables

_OF_EACH_NIGHT = ("daily", "alerts")
# What a row is of. Cut by their second member, pairs stay a whole matrix.
_SUBJECTS = ("feature", "model", "feature_b", "model_b")


@dataclass(frozen=True)
class Packed:
    name: str
    rows: int
    kept: int
    text: str


def with_nights(tables: Tables, nights: Mapping[str, Tables]) -> Tables:
    """With `daily` and `alerts` of every night, and its `date` in them."""
    joined = dict(tables)
    for name in _OF_EACH_NIGHT:
        dated = [
            night[name].add_column(0, "date", pa.repeat(date, len(night[name])))
            for date, night in nights.items()
            if name in night
        ]
        if dated:
            # A later release may have added columns.
            joined[name] = pa.concat_tables(dated, promote_options="default")
    return joined


def packed_tables(tables: Tables, most_rows: int) -> list[Packed]:
    # What a reader looks up first: the features with an alert, and then the strongest.
    listed = [tables[name]["feature"] for name in ("alerts", "features") if name in tables]
    first = pa.chunked_array([chunk for names in listed for chunk in names.chunks], pa.string())
    packed = []
    for name, table in tables.items():
        kept = _fitted(table, first.drop_null(), most_rows)
        columns = ",".join(f"[{json.dumps(n)},{_json(kept[n])}]" for n in kept.column_names)
        zipped = gzip.compress(f"[{columns}]".encode(), compresslevel=6, mtime=0)
        packed.append(Packed(name, len(table), len(kept), base64.b64encode(zipped).decode()))
    return packed


def _fitted(table: pa.Table, first: pa.ChunkedArray, most_rows: int) -> pa.Table:
    """All rows' figures go before any segment's, and no feature or model is cut in the middle."""
    if len(table) <= most_rows:
        return table
    subjects = [name for name in _SUBJECTS if name in table.column_names]
    subject = table[subjects[0]] if subjects else table["segment"]
    order = pa.chunked_array(first.chunks + subject.drop_null().chunks, pa.string()).unique()
    place = pc.index_in(subject, order).fill_null(-1).to_numpy() + 1
    turn = place + (len(order) + 1) * table["segment"].is_valid().to_numpy()
    return table.filter(np.cumsum(np.bincount(turn))[turn] <= most_rows)


def _json(column: pa.ChunkedArray) -> str:
    values = column.to_pylist()
    if pa.types.is_map(column.type):
        values = [dict(value) if value else None for value in values]
    text = json.dumps(values, separators=(",", ":"), default=str)
    if pa.types.is_floating(column.type):
        # JSON has no word for infinity, but a browser reads this number as it.
        return text.replace("Infinity", "1e999").replace("NaN", "null")
    return text
