"""Rounding errors are not spread, and a value that is on an edge in decimals is on that edge."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from logsieve.columns.spec import Column
from logsieve.engine.job import Shard
from logsieve.features.steps.pipeline import Transform
from logsieve.jobs.transform.fit import parameters
from logsieve.jobs.transform.fit.statistics import Request
from logsieve.jobs.transform.fit.task import FitJob
from logsieve.jobs.transform.steps import read_step

NOISY = [0.3, 0.1 + 0.2]


def fitted(values, op, **options):
    step = read_step({"op": op, "columns": "x", **options})[0]
    transform = Transform(op, ["x"], ["made"], "number", step.model_dump())
    shares = parameters.wanted_shares(transform)
    job = FitJob([Request("0", op, "numbers", [Column("x", "x", "float")], shares=shares)])
    summary = job.summarise(job.accumulate(pa.table({"x": np.array(values, float)})), Shard())
    return parameters.of_numbers(transform, summary.statistics["0"])


@pytest.mark.parametrize("method", ["standard", "min_max", "robust"])
@pytest.mark.parametrize("size", [1, -1e-30, 1e30])
def test_scale_divides_by_1_where_values_differ_only_by_rounding(method, size):
    values = size * 0.3 + np.spacing(size * 0.3) * np.array([0, 1, 1, 3])
    found = fitted(values, "scale", method=method)
    assert found == {"center": pytest.approx(size * 0.3, rel=1e-15, abs=0), "spread": 1}


@pytest.mark.parametrize("values", [[1e15, 1e15 + 1], [0, 1e-100], 2.0**52 + np.arange(100)])
def test_a_small_spread_that_is_real_is_kept(values):
    assert fitted(values, "scale")["spread"] == pytest.approx(
        np.std(values - np.min(values)), abs=0
    )
    assert fitted(values, "scale", method="min_max")["spread"] == np.ptp(values)


def test_quartiles_that_differ_only_by_rounding_are_equal():
    values = [0, *NOISY * 4, 9]
    assert fitted(values, "scale", method="robust") == {"center": 0.3, "spread": 1}
    assert "fences" not in fitted(values, "impute", outliers=True)


@pytest.mark.parametrize("method", ["quantile", "width"])
def test_no_edge_parts_values_that_differ_only_by_rounding(method):
    assert fitted(NOISY * 4, "bin", method=method)["edges"] == []


@given(st.integers(-999, 999), st.integers(1, 99), st.integers(2, 40), st.integers(0, 6))
def test_evenly_spaced_decimals_are_the_edges(start, step, bins, places):
    values = [float(f"{start + step * index}e-{places}") for index in range(bins + 1)]
    for method in ("width", "quantile"):
        assert fitted(values, "bin", method=method, bins=bins)["edges"] == values[1:-1]
    # Between two rows, too.
    assert fitted([values[0], values[-1]], "bin", bins=bins)["edges"] == values[1:-1]


def test_a_value_on_a_fence_is_no_outlier():
    assert fitted([0, 3, 6, 9, 11], "impute", outliers=0.2)["fences"] == [1.8, 10.2]


def test_an_embedding_does_not_magnify_a_column_of_rounding_errors():
    rows = np.column_stack([np.arange(20.0), NOISY * 10])
    options = read_step({"op": "spectral", "columns": "a,b"})[0].model_dump()
    found, _ = parameters.of_embedding(Transform("spectral", [], [], "number", options), rows, 0)
    assert_allclose(found["spread"], [np.std(np.arange(20)), 1])


def test_the_columns_that_come_of_it(applied):
    log = pd.DataFrame({"id": range(11), "tenths": np.arange(11) / 10, "y": [0, 1] * 5 + [0]})
    log = log.assign(same=[*NOISY * 5, None], other=0.3)
    later = log.assign(same=[*NOISY * 5, 0.4])
    steps = [{"op": op, "columns": "same"} for op in ("scale", "rank", "woe")]
    steps.append({"op": "bin", "columns": "tenths", "method": "width", "bins": 10})
    steps.append({"op": "row_stats", "columns": "same,other", "stats": "skewness", "name": "skews"})
    made = applied(log, steps, later, label="y")
    assert made.tenths_bin.tolist() == [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 9]
    assert_allclose(made.same_scale, [0] * 10 + [0.1], atol=1e-15)
    assert made.same_rank.tolist() == [0.5] * 10 + [1]
    assert made.same_woe.nunique() == 1
    assert made.skews[:10].isna().all()
