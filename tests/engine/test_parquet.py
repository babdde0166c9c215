import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from logsieve import InputError
from logsieve.columns.decode import read_coded
from logsieve.columns.spec import Column
from logsieve.engine import parquet
from logsieve.jobs.screen.task import Context, ScreenJob
from logsieve.measures.target import LabelRules
from logsieve.state.entries import Roles
from logsieve.state.features import Feature

Y, X, TEXT = Column("y", "_y", "integer"), Column("x", "_x", "float"), Column("t", "_t", "text")
JOB = ScreenJob(
    [(Roles(Y), LabelRules("y"))], [Feature(X, True, False), Feature(TEXT, False, True)]
)


def log(rows, classes=2):
    number = np.arange(rows)
    return pa.table({"t": [f"v{n % 7}" for n in number], "x": number / 3, "y": number % classes})


def read(files, bounded_slots=lambda rows: ()):
    listed = [[str(f), list(range(pq.read_metadata(f).num_row_groups))] for f in files]
    assignment = pa.record_batch({"assignment": [json.dumps(listed)]})
    return list(parquet.read_row_groups(JOB.columns, bounded_slots, iter([assignment])))


def values(chunks, column):
    return [value for chunk in chunks for value in chunk.column(column.slot).to_pylist()]


@pytest.mark.parametrize(("group_rows", "few_rows"), [(100, 0), (100, 500), (900, 0)])
def test_row_groups_are_joined_or_cut_to_chunks(monkeypatch, tmp_path, group_rows, few_rows):
    monkeypatch.setattr(parquet, "_FEW_ROWS", few_rows)
    monkeypatch.setattr(parquet, "CHUNK_ROWS", 350)
    pq.write_table(log(900), tmp_path / "log", row_group_size=group_rows)
    chunks = read([tmp_path / "log"])
    assert [len(chunk) for chunk in chunks] == [300] * 3
    for column in (Y, X, TEXT):
        assert values(chunks, column) == log(900)[column.name].to_pylist()


def test_files_that_store_a_type_differently_share_no_chunk(tmp_path):
    files = [tmp_path / name for name in "abc"]
    for file, kind in zip(files, (pa.int8(), pa.int8(), pa.int64()), strict=True):
        pq.write_table(log(10).set_column(2, "y", log(10)["y"].cast(kind)), file)
    chunks = read(files)
    assert [len(chunk) for chunk in chunks] == [20, 10]
    assert values(chunks, Y) == [0, 1] * 15


def test_only_small_histograms_let_a_chunk_grow(monkeypatch, tmp_path):
    monkeypatch.setattr(parquet, "CHUNK_BYTES", 45_000)
    for classes, lengths in ((2, [2_000] * 2), (50, [1_000] * 4)):
        pq.write_table(log(4_000, classes), tmp_path / "log", row_group_size=1_000)
        assert [len(chunk) for chunk in read([tmp_path / "log"], JOB.bounded_slots)] == lengths
    by_segment = ScreenJob(JOB.labels, JOB.features, context=Context(segment=TEXT))
    assert not by_segment.bounded_slots(log(10).rename_columns(["_t", "_x", "_y"]))


@pytest.mark.parametrize("rows", [1_000, 10_000])
def test_a_damaged_column_is_named_by_its_file(tmp_path, rows):
    pq.write_table(log(rows), tmp_path / "log")
    content = (tmp_path / "log").read_bytes()
    (tmp_path / "log").write_bytes(content[:4] + b"\xff" * 40 + content[44:])
    with pytest.raises(InputError, match=r"Cannot read .*log"):
        values(read([tmp_path / "log"]), TEXT)


def test_whatever_bytes_lie_under_a_null_integer_count_as_missing():
    stored = pa.array([7, -(2**63), 2**63 - 1, 7, 2**62, 9])
    valid = pa.array([True, False, True, True, False, True]).buffers()[1]
    array = pa.Array.from_buffers(pa.int64(), 6, [valid, stored.buffers()[1]])
    for part in (array, array[1:], array[4:5]):
        coded = read_coded(pa.table({Y.slot: part}), Y)
        assert coded.keys.take(coded.codes).to_pylist() == part.to_pylist()
