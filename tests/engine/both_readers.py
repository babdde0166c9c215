"""Reads a frame's rows both ways. The direct reader runs in this process, with no Spark job."""

import pickle
import struct
from collections import Counter

import pyarrow as pa

from logsieve.engine.parquet import read_task
from logsieve.sources.plan.scans import frame_splits
from logsieve.sources.splits import WhyNot


def chunks_of(splits, bounded_slots=lambda rows: ()):
    pieces = [(number, split) for number, scan in enumerate(splits.scans) for split in scan.splits]
    slots = list(splits.scans[0].values)
    return list(read_task(splits, [pickle.dumps(pieces)], bounded_slots, slots, 0))


def direct_rows(frame):
    """Return the frame's rows as the direct reader gets them, or raise its WhyNot."""
    splits = frame_splits(frame)
    if isinstance(splits, WhyNot):
        raise splits
    return [row for chunk in chunks_of(splits) for row in _rows(chunk, frame.columns)]


def spark_rows(frame):
    """Return the frame's rows as Spark hands them to the general reader."""
    return [row for batch in frame._collect_as_arrow() for row in _rows(batch, frame.columns)]


def assert_same_rows(rows, others):
    """Compared as text, so that NaN equals NaN, and 0.0 differs from -0.0."""
    one, other = Counter(map(repr, rows)), Counter(map(repr, others))
    assert one == other, f"{min(one - other, default=None)} != {min(other - one, default=None)}"


def rows_by_both(log, *names):
    """Return these columns of a log, or all, once both readers are seen to agree on them."""
    columns = [log.find(name, "") for name in names] or log.columns
    frame = log.frame.select(*(column.slot for column in columns))
    rows = spark_rows(frame)
    assert_same_rows(direct_rows(frame), rows)
    return rows


def change_number(path, number):
    """Damage an uncompressed file: one byte makes this double enormous."""
    content, stored = path.read_bytes(), struct.pack("<d", number)
    assert content.count(stored) == 1
    path.write_bytes(content.replace(stored, stored[:-1] + b"\x50"))


def _rows(chunk, names):
    columns = [chunk.column(name) for name in names]
    plain = [c.cast(pa.int64()) if pa.types.is_timestamp(c.type) else c for c in columns]
    return zip(*(column.to_pylist() for column in plain), strict=True)
