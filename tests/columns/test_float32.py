"""A float32 stands for its shortest decimal, so 0.3 is one number in every format."""

from unittest import mock

import numpy as np
import pyarrow as pa
import pytest

from logsieve.columns.spec import Column
from logsieve.kernels.float32 import as_written, from_widened
from logsieve.state.entries import Roles, read_entries
from logsieve.state.features import Decoded, Feature
from logsieve.state.sieve import Sieve
from tests.jobs.nightly.warehouse import nightly
from tests.sparkless import evaluate, feature, metric, rows, screen

X = [0.1, 0.3, 0.7, 0.9] * 4
Y = [0, 0, 1, 1] * 4


def narrow(values):
    return np.array(values, np.float32)


def test_as_written_agrees_with_numpys_shortest_text():
    rng = np.random.default_rng(0)
    any_bits = rng.integers(0, 2**32, 20_000, dtype=np.uint32).view(np.float32)
    ordinary = rng.normal(size=20_000) * 10.0 ** rng.integers(-9, 9, 20_000)
    edges = [*2.0 ** np.arange(-149, 128), 0, -0.0, np.inf, -np.inf, np.nan]
    values = np.concatenate([any_bits[np.isfinite(any_bits)], narrow(ordinary), narrow(edges)])
    expected = np.array([float(str(value)) for value in values])
    np.testing.assert_array_equal(as_written(values), expected)
    np.testing.assert_array_equal(from_widened(values.astype(np.float64)), expected)
    np.testing.assert_array_equal(from_widened(expected), expected)


def test_bounds_quantiles_and_rules_of_a_screen():
    result = screen({"x": narrow(X), "y": Y})
    found = feature(result)
    assert (found["min"], found["max"], found["quantiles"]["p50"]) == (0.1, 0.9, 0.3)
    assert {row["lower"] for row in rows(result, "contingency")} == set(X)
    assert feature(result, table="feature_confusion")["rule"] == "x >= 0.7"


def test_a_vectors_dimensions():
    vectors = pa.array([[x] for x in X], pa.list_(pa.float32()))
    found = feature(screen({"x": vectors, "y": Y}), "x[0]")
    assert (found["min"], found["max"]) == (0.1, 0.9)


def test_levels_segments_and_classes():
    log = {"x": narrow(X), "s": narrow([0.2] * 8 + [0.6] * 8), "y": narrow([0.1, 0.9] * 8)}
    result = screen(log, categorical="x", segment_by="s", positive="0.9")
    assert {row["level"] for row in rows(result, "contingency")} == {"0.1", "0.3", "0.7", "0.9"}
    assert {row["segment"] for row in rows(result, "features")} == {None, "0.2", "0.6"}
    assert rows(result, "runs")[0]["classes"] == ["0.1", "0.9"]


def test_a_score_reaches_the_threshold_that_it_spells():
    result = evaluate({"p": narrow(X), "y": Y}, score="p", threshold=0.7)
    assert metric(result, "recall") == 1


@pytest.mark.parametrize("as_number", [True, False])
def test_a_features_state_keeps_the_widened_values_that_stored_days_hold(as_number):
    chunk = pa.table({"x": narrow(X), "y": Y})
    entries = read_entries(Sieve(chunk), Roles(Column("y", "y", "integer")))
    column = Column("x", "x", "float", is_float32=True)
    [state] = Decoded(chunk, Feature(column, as_number, not as_number)).states(entries).values()
    held = state.zones[0].ranges.lower if as_number else state.keys.to_numpy().view(np.float64)
    assert sorted(held) == narrow(X[:4]).tolist()


def test_a_day_that_was_stored_with_widened_values_merges(tmp_path):
    day = pa.table({"x": narrow(X), "click": narrow([0.1, 0.1, 0.9, 0.9] * 4)})
    with mock.patch("logsieve.columns.decode.as_written", lambda values: values.astype(float)):
        nightly({"2024-05-01": day}, tmp_path, window=2)
    result = nightly({"2024-05-02": day}, tmp_path, window=2)
    assert rows(result, "runs")[0]["classes"] == ["0.1", "0.9"]
    assert [feature(result)[name] for name in ("days", "levels", "max")] == [2, 4, 0.9]
