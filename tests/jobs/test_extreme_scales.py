"""Weights or a continuous label near 1e200 or 1e-200 give the results of ordinary ones."""

import math

import numpy as np
import pytest
from pytest import approx

import logsieve
from logsieve.jobs.tables import FLOAT, UNDEFINED, Field, Table
from tests import sparkless
from tests.sparkless import diversity, evaluate, feature, metric, rows, screen

_rng = np.random.default_rng(0)
X, C = _rng.normal(size=300), _rng.integers(0, 4, 300)
V, W = X + C + _rng.normal(size=300), _rng.uniform(0.5, 2, 300)
LOG = {"x": X, "c": [f"c{c}" for c in C], "u": _rng.integers(0, 40, 300)}
CLICKS = LOG | {"y": V > 1.5, "p": 1 / (1 + np.exp(-X)), "q": 1 / (1 + np.exp(1.5 - C))}
MODELS = {"score": ["p", "q"]}
COMPARED = {"baseline": "p", "unit": "u", **MODELS}


def amounts(scale):
    return LOG | {"y": V * scale, "p": X * scale, "q": (X + C) * scale}


def select(columns, **options):
    """Folds and blocks follow a row's content unless there is a unit, so these runs name one."""
    options |= {"method": ["mrmr", "gain", "lasso"], "features": "x,c", "unit": "u"}
    return sparkless.run(logsieve.select, columns, "y", **options)


def weighted(job, log, **options):
    return lambda scale: job(log | {"w": W * scale}, weight="w", **options)


RUNS = {
    "weights: screen": weighted(screen, CLICKS, unit="u", baseline="p", parts=3),
    "weights: screen of amounts": weighted(screen, amounts(1), features="x,c"),
    "weights: select": weighted(select, CLICKS),
    "weights: evaluate": weighted(evaluate, CLICKS, exact_auc=True, **COMPARED),
    "weights: diversity": weighted(diversity, CLICKS, **MODELS),
    "label: screen": lambda scale: screen(amounts(scale), features="x,c", unit="u", parts=3),
    "label: baseline": lambda scale: screen(amounts(scale), features="c", baseline="p"),
    "label: diversity": lambda scale: diversity(amounts(scale), parts=3, **MODELS),
    "label: select": lambda scale: select(amounts(scale)),
    "label: evaluate": lambda scale: evaluate(amounts(scale), **COMPARED),
}
# These depend on the scale by their definitions, as IV does through the 0.5 of an empty cell.
NOT_COMPARED = {"iv", "woe", "sum_yy", "seconds"}


@pytest.mark.parametrize("name", RUNS)
def test_each_number_stays_or_grows_with_the_scale(name):
    plain = RUNS[name](1.0)
    for scale in (2.0**664, 2.0**-664):
        extreme = RUNS[name](scale)
        for table in plain.tables:
            for row, usual in zip(rows(extreme, table), rows(plain, table), strict=True):
                assert row.get("verdict") == usual.get("verdict")
                assert not any(isinstance(v, float) and math.isnan(v) for v in row.values())
                for column in row.keys() - NOT_COMPARED:
                    if isinstance(usual[column], float) and row.get("metric") != "rmsle":
                        same = approx(usual[column], rel=1e-6, abs=1e-9)
                        found = row[column]
                        assert found is not None, (table, column, row)
                        assert same in (found, found / scale), (table, column, row)


def test_results_keep_the_scale_of_the_log():
    result = screen(amounts(1e200) | {"w": np.ones(300)}, features="x", weight="w")
    assert rows(result, "runs")[0]["label_mean"] == approx(V.mean() * 1e200)
    sums = feature(result, table="moments")
    assert sums["sum_xy"] == approx(X @ V * 1e200)
    assert (sums["sum_yy"], sums["undefined"]["sum_yy"]) == (None, "overflow")
    rates = rows(result, "feature_rates")
    assert sum(r["count"] * r["label_mean"] for r in rates) == approx(V.sum() * 1e200)
    rmse = metric(evaluate(amounts(1e-200), score="p"), "rmse")
    assert rmse * 1e200 == approx(np.sqrt(np.mean((V - X) ** 2)))


def test_tasks_that_met_different_magnitudes_merge():
    """With 40 parts, most tasks see neither the heavy rows nor the large labels."""
    is_rare = np.arange(300) < 12
    log = amounts(np.where(is_rare, 1e40, 1)) | {"w": W * np.where(is_rare, 1e40, 1)}
    whole, merged = (feature(screen(log, features="x", weight="w", parts=n)) for n in (1, 40))
    for measure in ("gain", "gain_evidence", "pearson"):
        assert merged[measure] == approx(whole[measure])
    covariance = np.cov(X, log["y"], aweights=log["w"])
    assert merged["pearson"] == approx(covariance[0, 1] / np.sqrt(np.diag(covariance).prod()))


def test_a_table_turns_nan_into_null_with_a_reason():
    table = Table("t", "row", (Field("a b", FLOAT, ""), UNDEFINED))
    [row] = table.build([{"a": np.float64("nan"), "b": math.inf}], "run", "y").to_pylist()
    assert (row["a"], row["b"], row["undefined"]) == (None, math.inf, [("a", "overflow")])
