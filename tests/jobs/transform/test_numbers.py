"""The ops on numbers, against scikit-learn, scipy and pandas."""

import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from sklearn import manifold, preprocessing
from sklearn.impute import SimpleImputer
from sklearn.neighbors import KNeighborsRegressor

import logsieve


def sklearn(transformer):
    return lambda x: transformer.fit_transform(x.to_frame()).ravel()


def on_present(function):
    return lambda x: pd.Series(function(x.dropna()), x.dropna().index).reindex(x.index)


def bins(count, strategy):
    model = preprocessing.KBinsDiscretizer(count, encode="ordinal", strategy=strategy)
    if "quantile_method" in model.get_params():
        model.set_params(quantile_method="linear")
    return on_present(sklearn(model))


def without_outliers(x):
    low, high = x.quantile([0.25, 0.75])
    reach = 1.5 * (high - low)
    return x.mask((x < low - reach) | (x > high + reach), x.median()).fillna(x.mean())


CASES = {
    "identity": ({}, lambda x: x),
    "clip": ({}, lambda x: x.clip(*x.quantile([0.01, 0.99]))),
    "clip quantiles": ({"quantiles": [0, 0.8]}, lambda x: x.clip(upper=x.quantile(0.8))),
    "clip values": ({"lower": 2, "upper": 6.5}, lambda x: x.clip(2, 6.5)),
    "clip upper": ({"upper": 4}, lambda x: x.clip(upper=4)),
    "binarize": ({"threshold": 3}, on_present(sklearn(preprocessing.Binarizer(threshold=3)))),
    "bin": ({"bins": 7}, bins(7, "quantile")),
    "bin width": ({"method": "width", "bins": 33}, bins(33, "uniform")),
    "bin edges": ({"edges": [1, 3, 7.5]}, on_present(lambda x: np.digitize(x, [1, 3, 7.5]))),
    "scale": ({}, sklearn(preprocessing.StandardScaler())),
    "scale min_max": ({"method": "min-max"}, sklearn(preprocessing.MinMaxScaler())),
    "scale robust": ({"method": "robust"}, sklearn(preprocessing.RobustScaler())),
    "log1p": ({}, lambda x: np.log1p(x.where(x > -1))),
    "expm1": ({}, np.expm1),
    "sqrt": ({}, lambda x: np.sqrt(x.where(x >= 0))),
    "square": ({}, np.square),
    "impute": ({}, sklearn(SimpleImputer())),
    "impute median": ({"method": "median"}, sklearn(SimpleImputer(strategy="median"))),
    "impute constant": ({"value": -7}, sklearn(SimpleImputer(strategy="constant", fill_value=-7))),
    "impute outliers": ({"outliers": True}, without_outliers),
}


@pytest.fixture(scope="module")
def made(applied, table):
    steps = [
        {"op": case.split()[0], "columns": ["x", "visits"], "name": "{column} " + case, **options}
        for case, (options, _) in CASES.items()
    ]
    return applied(table, [*steps, {"op": "rank", "columns": "x,visits"}], shards=3)


@pytest.mark.parametrize("column", ["x", "visits"])
@pytest.mark.parametrize("case", CASES)
def test_op_agrees_with_its_reference(made, table, case, column):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)
        expected = CASES[case][1](table[column].astype(float))
    assert_allclose(made[f"{column} {case}"].astype(float), expected, rtol=1e-10, atol=1e-12)


def test_input_columns_are_kept(made, table):
    pd.testing.assert_frame_equal(made[table.columns], table)


def test_rank_is_the_mid_rank(made, table):
    for column, tolerance in (("visits", 1e-12), ("x", 1 / 256)):
        expected = (table[column].rank() - 0.5) / table[column].count()
        assert_allclose(made[f"{column}_rank"], expected, atol=tolerance)


def test_values_at_the_edges_of_each_op(applied):
    inf, nan = np.inf, np.nan
    log = pd.DataFrame({"x": [1.0, 2, 3, 6, inf, nan], "same": 0.1, "none": nan})
    later = pd.DataFrame({"id": range(5), "x": [nan, -inf, inf, -1, 2.5], "same": 1.1, "none": 1.0})
    ops = ["clip", "bin", "scale", "impute", "rank"]
    steps = [{"op": op, "columns": ["x", "same", "none"]} for op in ops]
    steps[0]["quantiles"], steps[1]["bins"] = [0, 1], 2
    made = applied(log, [*steps, {"op": "log1p", "columns": "x"}], later)
    expected = {
        "x_clip": [nan, 1, 6, 1, 2.5],
        "x_bin": [nan, 0, 1, 0, 1],
        "x_scale": (later.x - 3) / np.sqrt(3.5),
        "x_impute": [3, -inf, inf, -1, 2.5],
        "x_rank": [nan, 0, 1, 0, 0.5],
        "x_log1p": [nan, nan, inf, nan, np.log(3.5)],
        **{"same_scale": 1, "same_bin": 0, "same_clip": 0.1, "same_rank": 1},
        **{"none_scale": nan, "none_rank": nan, "none_bin": 0, "none_clip": 1, "none_impute": 1},
    }
    for name, values in expected.items():
        assert_allclose(made[name].astype(float), values, err_msg=name)


def test_several_numbers(applied):
    rng = np.random.default_rng(1)
    log = pd.DataFrame(rng.integers(0, 5, (300, 5)) / 10, columns=list("abcde"))
    log = log.mask(rng.random(log.shape) < 0.2)
    log.loc[0], log.loc[1] = np.nan, 0.1
    steps = [
        {"op": "row_stats", "columns": list("abcde")},
        {"op": "row_stats", "columns": ["a", "b"], "stats": "max"},
        {"op": "cross", "columns": ["a", "b"], "operator": ["+", "−", "*", "÷"]},
    ]
    made = applied(log.assign(id=log.index), steps)
    varied = log.where(log.nunique(axis=1) > 1, axis=0).dropna(how="all")
    expected = {
        **{f"row_stats_{s}": getattr(log, s)(axis=1) for s in ("mean", "median", "max", "min")},
        "row_stats_mode": log.mode(axis=1)[0],
        "row_stats_skewness": varied.apply(lambda row: stats.skew(row.dropna()), axis=1),
        "row_stats_kurtosis": varied.apply(lambda row: stats.kurtosis(row.dropna()), axis=1),
        "a_b_row_stats": log[["a", "b"]].max(axis=1),
        "a_b_cross_add": log.a + log.b,
        "a_b_cross_subtract": log.a - log.b,
        "a_b_cross_multiply": log.a * log.b,
        "a_b_cross_divide": log.a / log.b.where(log.b != 0),
    }
    for name, values in expected.items():
        assert_allclose(made[name], values.reindex(log.index), atol=1e-12, err_msg=name)


def test_a_chain_scans_again_only_after_a_fitted_step(applied, table):
    steps = [
        {"op": "log1p", "columns": "amount"},
        {"op": "scale", "columns": "amount_log1p", "name": "scaled"},
        {"op": "expm1", "columns": "amount_log1p", "name": "back"},
        {"op": "impute", "columns": "x"},
        {"op": "scale", "columns": "*_impute"},
    ]
    assert "in 1 scan" in repr(logsieve.transform.fit(table, steps[:4]))
    assert "no scan" in repr(logsieve.transform.fit(table, steps[:1]))
    fitted = logsieve.transform.fit(table, steps)
    assert "in 2 scans" in repr(fitted)
    assert "'x_impute_scale' learnt from fitted columns" in repr(fitted)
    made = logsieve.transform.apply(table, fitted).toPandas().sort_values("id")
    assert_allclose(made.scaled, stats.zscore(np.log1p(table.amount)))
    assert_allclose(made.back, table.amount)
    assert_allclose(made.x_impute_scale, stats.zscore(table.x.fillna(table.x.mean())), atol=1e-12)


def test_quantiles_of_many_values_and_of_crowded_ones(spark, tmp_path):
    rng, n = np.random.default_rng(2), 200_000
    junk = rng.random(n) < 0.5
    stamp = np.where(junk, 10 ** rng.uniform(-20, 20, n), 1.7e12 + rng.random(n) * 1e6)
    log = pd.DataFrame({"x": rng.lognormal(0, 2, n), "stamp": stamp})
    log.to_parquet(tmp_path / "log.parquet")
    step = {"op": "clip", "columns": "*", "quantiles": [0.5, 0.8]}
    fitted = logsieve.transform.fit(tmp_path / "log.parquet", [step])
    assert "crowded values were scanned again" in repr(fitted)
    ends = pd.DataFrame({"x": [-np.inf, np.inf], "stamp": [-np.inf, np.inf]})
    made = logsieve.transform.apply(ends, fitted).toPandas()
    for name in log:
        shares = [(log[name] <= bound).mean() for bound in made[f"{name}_clip"]]
        assert_allclose(shares, [0.5, 0.8], atol=1e-4)


@pytest.mark.parametrize(
    ("op", "model"),
    [
        ("tsne", manifold.TSNE(perplexity=30, random_state=4)),
        ("lle", manifold.LocallyLinearEmbedding(n_neighbors=10, random_state=4)),
        ("spectral", manifold.SpectralEmbedding(n_neighbors=10, random_state=4)),
    ],
)
def test_embeddings(applied, table, op, model):
    columns = ["z", "amount", "ad"]
    log = table[columns].astype(float)
    log.loc[599] = np.nan
    known = log[:150].sort_values(columns[::-1]).to_numpy()
    scaled = (log.to_numpy() - known.mean(axis=0)) / known.std(axis=0)
    points = np.unique(scaled[:150], axis=0)
    places = model.fit_transform(points).astype(float)
    expected = KNeighborsRegressor(10, weights="distance").fit(points, places).predict(scaled[:599])
    made = applied(log[:150], [{"op": op, "columns": columns}], log.assign(id=log.index), seed=4)
    found = made[[f"z_amount_ad_{op}_{axis}" for axis in (1, 2)]].to_numpy()
    assert_allclose(found[:599], expected, atol=1e-6)
    assert np.isnan(found[599]).all()


def test_an_embedding_of_a_sample_unrolls_the_other_rows(applied):
    turn = np.random.default_rng(3).uniform(2, 11, 3_000)
    log = pd.DataFrame({"id": range(3_000), "a": turn * np.cos(turn), "b": turn * np.sin(turn)})
    step = {"op": "spectral", "columns": "a,b", "dimensions": 1, "sample_rows": 400, "name": "e"}
    assert abs(stats.spearmanr(applied(log, [step]).e_1, turn)[0]) > 0.99
