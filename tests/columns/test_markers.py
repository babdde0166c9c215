"""A --missing marker names a value, however the log spells it."""

import numpy as np
import pyarrow as pa
import pytest
from pytest import approx

import logsieve
from logsieve.columns.decode import read_coded, read_floats, read_quantity
from logsieve.columns.spec import Column
from tests.sparkless import evaluate, feature, metric, rows, screen


def kept(values, *markers, kind="integer", from_text=True, **spec):
    column = Column("x", "x", kind, from_text, markers, **spec)
    present = read_coded(pa.table({"x": values}), column).is_present
    return [value for value, is_kept in zip(values, present, strict=True) if is_kept]


@pytest.mark.parametrize("marker", ["-200", "-200.0", "-200,0", "-2e2", "−200", " -200"])
def test_every_spelling_of_a_marker_marks_every_spelling_of_its_value(marker):
    spellings = ["-200", "-200.0", "-200.00", "-2e2", "-2.0E+02", "−200"]
    assert kept([*spellings, "200", "-200.5", "a"], marker) == ["200", "-200.5", "a"]
    assert kept(["-200,0", "-200", "2,5"], marker, decimal=",") == ["2,5"]
    assert kept([-200, 3], marker, from_text=False) == [3]
    assert kept([-200.0, 3.5], marker, kind="float", from_text=False) == [3.5]


def test_codes_and_long_ids_keep_their_identity():
    assert kept(["7", "007", "7.0"], "7") == ["007"]
    assert kept(["7", "007"], "007") == ["7"]
    assert kept(["0", "0e1234", "0.0"], "0") == ["0e1234"]
    assert kept(["00", "1.5"], "0", kind="float") == ["1.5"]
    ids = [2**63 - 2, 2**63 - 3]
    assert kept(list(map(str, ids)), str(ids[0])) == [str(ids[1])]
    assert kept(ids, str(ids[0]), from_text=False) == [ids[1]]


def test_times_and_booleans_are_values_too():
    times = ["1970-01-01 00:00:00", "1970/1/1", "2024-05-01"]
    assert kept(times, "1970-01-01", kind="time") == ["2024-05-01"]
    assert kept(["FALSE", "true"], "false", kind="boolean") == ["true"]


@pytest.mark.parametrize("marker", ["-999.9", "3.4028235e38", "-inf"])
def test_a_float32_is_compared_in_its_own_precision(marker):
    table = pa.table({"x": np.array([float(marker), 0.3, np.inf], np.float32)})
    column = Column("x", "x", "float", missing=(marker, "1e300"))
    np.testing.assert_array_equal(read_floats(table, column), [np.nan, 0.3, np.inf])


def test_a_typed_text_column_that_must_hold_numbers():
    column = Column("x", "x", "text", missing=("-1",))
    values, words = read_quantity(pa.table({"x": ["-1.0", "2"]}), column)
    np.testing.assert_array_equal(values, [np.nan, 2])
    assert not words.any()


def test_labels_weights_and_scores():
    log = {
        "y": ["1.5", "2.5", "-200.0", "3.5", "9.5", "9.5"],
        "w": ["1", "1", "1", "2", "-2e2", "1"],
        "p": ["2.5", "2.5", "1", "2.5", "1", "-200.00"],
    }
    options = {"weight": "w", "missing": "-200", "task": "regression"}
    [run] = rows(screen(log, **options), "runs")
    assert run["excluded"] == {"no_label": 1, "no_weight": 1}
    assert run["label_mean"] == approx(20.5 / 5)
    log["p"] = list(map(float, log["p"]))
    assert metric(evaluate(log, score="p", **options), "mae") == approx(3 / 4)


def test_a_spreadsheets_file_with_decimal_commas_and_units(spark, tmp_path):
    x, share = ["1,5", "2,5", "-200,0", "3,5", "-200,0", "4,5"], ["10%", "-999%", "30%"] * 2
    lines = [f"{a};{b};{row % 2}\n" for row, (a, b) in enumerate(zip(x, share, strict=True))]
    (tmp_path / "log.csv").write_text("x;share;y\n" + "".join(lines))
    result = logsieve.screen(tmp_path / "log.csv", "y", missing=["-200", "share=-999%"])
    assert feature(result)["mean"] == approx(3.0)
    assert feature(result, "share")["mean"] == approx(0.2)
