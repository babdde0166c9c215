from dataclasses import replace
from datetime import date, datetime
from unittest import mock

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from logsieve.columns.decode import read_coded
from logsieve.columns.spec import Column
from logsieve.engine import parquet
from logsieve.errors import InputError
from logsieve.features.expressions import Call, Constant, Stored
from logsieve.jobs.screen.task import Context, ScreenJob
from logsieve.measures.target import LabelRules
from logsieve.sources.file_systems import FileSystems
from logsieve.sources.splits import Scan, Split, Splits, WhyNot
from logsieve.state.contract import merged
from logsieve.state.entries import Roles
from logsieve.state.features import Feature
from logsieve.state.sample import Sample
from tests.engine.both_readers import change_number, chunks_of

Y, X, TEXT = Column("y", "_y", "integer"), Column("x", "_x", "float"), Column("t", "_t", "text")
TYPES = {"y": pa.int64(), "x": pa.float64(), "t": pa.string()}
JOB = ScreenJob(
    [(Roles(Y), LabelRules("y"))], [Feature(X, True, False), Feature(TEXT, False, True)]
)


def log(rows, classes=2):
    number = np.arange(rows)
    return pa.table({"t": [f"v{n % 7}" for n in number], "x": number / 3, "y": number % classes})


def read(files, bounded_slots=lambda rows: (), types=TYPES, **scan):
    """Return the chunks of whole files."""
    splits = [Split(file.as_uri(), 0, size := file.stat().st_size, size) for file in files]
    scan = Scan(splits, {f"_{name}": Stored(name, kind) for name, kind in types.items()}, **scan)
    return chunks_of(Splits([scan], FileSystems()), bounded_slots)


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


@pytest.mark.parametrize(("group_rows", "few_rows"), [(100, 0), (100, 500), (900, 0)])
def test_a_condition_narrows_every_kind_of_chunk(monkeypatch, tmp_path, group_rows, few_rows):
    monkeypatch.setattr(parquet, "_FEW_ROWS", few_rows)
    monkeypatch.setattr(parquet, "CHUNK_ROWS", 350)
    pq.write_table(log(900), tmp_path / "log", row_group_size=group_rows)
    sides = (Stored("x", pa.float64()), Constant(150, pa.float64()))
    chunks = read([tmp_path / "log"], condition=Call("GreaterThanOrEqual", sides, pa.bool_()))
    assert [len(chunk) for chunk in chunks] == [150, 300]
    for column in (Y, X, TEXT):
        assert values(chunks, column) == log(900)[450:][column.name].to_pylist()


@pytest.mark.parametrize("step", [1, 97, 4_000])
def test_however_a_file_is_cut_each_row_group_is_read_once(tmp_path, step):
    pq.write_table(log(300), path := tmp_path / "log", row_group_size=40)
    size = path.stat().st_size
    splits = [Split(path.as_uri(), start, step, size) for start in range(0, size, step)]
    scan = Scan(splits, {X.slot: Stored("x", pa.float64())})
    assert values(chunks_of(Splits([scan], FileSystems())), X) == log(300)["x"].to_pylist()


def test_a_column_is_found_by_its_field_id_or_its_name_or_is_null(tmp_path):
    fields = [pa.field(n, pa.int64(), metadata={"PARQUET:field_id": i}) for n, i in ("a7", "B8")]
    pq.write_table(pa.table([[1], [2]], pa.schema(fields)), path := tmp_path / "log")
    wanted = [("b", None), ("c", None), ("b", 7), ("a", 9)]
    columns = {str(n): Stored(name, pa.int64(), i) for n, (name, i) in enumerate(wanted)}
    split = Split(path.as_uri(), 0, size := path.stat().st_size, size)
    for case_sensitive, expected in ((False, [2, None, 1, None]), (True, [None, None, 1, None])):
        [chunk] = chunks_of(Splits([Scan([split], columns, None, case_sensitive)], FileSystems()))
        assert [chunk.column(slot)[0].as_py() for slot in columns] == expected
    with pytest.raises(WhyNot, match="has changed"):
        chunks_of(Splits([Scan([split._replace(file_size=1)], columns)], FileSystems()))


def test_only_old_dates_in_the_old_calendar_need_spark(tmp_path):
    marks = {"org.apache.spark.version": "3.5.1", "org.apache.spark.legacyDateTime": ""}
    for year, metadata in ((1500, {}), (2024, marks), (1500, marks)):
        pq.write_table(pa.table({"x": [date(year, 1, 1)]}, metadata=metadata), tmp_path / "log")
        chunks = read([tmp_path / "log"], types={"x": pa.date32()})
        if year == 1500 and metadata:
            with pytest.raises(WhyNot, match="old calendar"):
                values(chunks, X)
        else:
            assert values(chunks, X) == [date(year, 1, 1)]


def test_an_int96_before_1970_is_read_right_or_left_to_spark(tmp_path):
    """Whether pyarrow can read back what it wrote depends on its version."""
    for time in (datetime(1969, 12, 31, 23, 59, 59), datetime(1700, 1, 1, 12)):
        table = pa.table({"x": [time]})
        pq.write_table(table, tmp_path / "log", use_deprecated_int96_timestamps=True)
        chunks = read([tmp_path / "log"], types={"x": pa.timestamp("us")})
        if pq.read_table(tmp_path / "log", coerce_int96_timestamp_unit="us")["x"] == table["x"]:
            assert values(chunks, X) == [time]
        else:
            with pytest.raises(WhyNot, match="INT96"):
                values(chunks, X)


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
    by_segment = ScreenJob(JOB.labels, JOB.features, context=Context(segment=[TEXT]))
    assert not by_segment.bounded_slots(log(10).rename_columns(["_t", "_x", "_y"]))


@pytest.mark.parametrize("rows", [1_000, 10_000])
def test_a_damaged_column_is_named_by_its_file(tmp_path, rows):
    pq.write_table(log(rows), tmp_path / "log")
    content = (tmp_path / "log").read_bytes()
    (tmp_path / "log").write_bytes(content[:4] + b"\xff" * 40 + content[44:])
    with pytest.raises(WhyNot, match=r"cannot read .*log"):
        values(read([tmp_path / "log"]), TEXT)


@pytest.mark.parametrize("version", ["1.0", "2.0"])
@pytest.mark.parametrize("has_dictionary", [False, True])
@pytest.mark.parametrize("chunk_rows", [100, 10_000], ids=["streamed", "whole"])
def test_one_changed_byte_stops_the_run(monkeypatch, tmp_path, version, has_dictionary, chunk_rows):
    monkeypatch.setattr(parquet, "CHUNK_ROWS", chunk_rows)
    options = {"data_page_version": version, "use_dictionary": has_dictionary}
    path = tmp_path / "log"
    pq.write_table(log(1_000), path, compression="none", write_page_checksum=True, **options)
    assert values(read([path]), X) == log(1_000)["x"].to_pylist()
    change_number(path, 500 / 3)
    with pytest.raises(InputError, match="log is damaged"):
        values(read([path]), X)


def test_whatever_bytes_lie_under_a_null_integer_count_as_missing():
    stored = pa.array([7, -(2**63), 2**63 - 1, 7, 2**62, 9])
    valid = pa.array([True, False, True, True, False, True]).buffers()[1]
    array = pa.Array.from_buffers(pa.int64(), 6, [valid, stored.buffers()[1]])
    for part in (array, array[1:], array[4:5]):
        coded = read_coded(pa.table({Y.slot: part}), Y)
        assert coded.keys.take(coded.codes).to_pylist() == part.to_pylist()


def test_column_parts_agree_on_a_sample_that_one_of_them_cut_more_often():
    table = log(3_000).rename_columns(["_t", "_x", "_y"])
    job = replace(JOB, sample_rows=400, sample_quota=100)
    first, second = (
        [part.accumulate(table[:1_000]), part.accumulate(table[1_001:])]
        for part in job.by_columns(2)
    )
    handed_on = merged([state.split(1)[0] for state in second])
    [states] = job.side_by_side([merged(first), handed_on]).by_label
    [sample] = states.segments("sample", Sample).values()
    assert {len(values) for values in sample.columns.values()} == {len(sample)}
    assert 100 < len(sample) < 400
    [x] = [values for name, values in sample.columns.items() if name.endswith(" x")]
    assert np.array_equal(np.round(x * 3) % 2, sample.columns["y"])


def test_column_parts_agree_on_a_sample_whose_chunks_arrived_in_another_order():
    job = replace(JOB, sample_rows=400, sample_quota=400)
    chunks = []
    for number in range(2):
        table = log(3_000).rename_columns(["_t", "_x", "_y"]).slice(1_001 * number, 1_000)
        chunks.append(mock.MagicMock(wraps=table, number=number, column_names=table.column_names))
        chunks[-1].__len__.return_value = len(table)
    first, second = ([part.accumulate(chunk) for chunk in chunks] for part in job.by_columns(2))
    [states] = job.side_by_side([merged(first), merged(second[::-1])]).by_label
    [sample] = states.segments("sample", Sample).values()
    [x] = [values for name, values in sample.columns.items() if name.endswith(" x")]
    [expected] = job.side_by_side([merged(first), merged(second)]).by_label
    assert np.array_equal(np.round(x * 3) % 2, sample.columns["y"])
    for name, values in expected.segments("sample", Sample)[""].columns.items():
        assert np.array_equal(values, sample.columns[name]), name
