import numpy as np
import pytest
from pytest import approx
from sklearn.metrics import roc_auc_score

from logsieve import InputError
from tests.sparkless import feature, measured, rows, screen


@pytest.mark.parametrize("kind", ["plain", "weights", "merged", "sampled", "continuous", "classes"])
@pytest.mark.slow
def test_noise_is_called_noise(kind):
    rng, n = np.random.default_rng(5), 4_000
    columns = {f"f{i}": rng.normal(size=n) for i in range(20)}
    columns |= {f"c{i}": rng.integers(0, 2 + i * i * 3, n) for i in range(40)}
    y, shown = (rng.random(n) < 0.15).astype(int), rng.integers(1, 30, n)
    extra, options = {
        "plain": ({"y": y}, {}),
        "weights": ({"y": y, "w": rng.lognormal(3, 1, n)}, {"weight": "w"}),
        "merged": (
            {"n": shown, "k": rng.binomial(shown, 0.1)},
            {"impressions": "n", "clicks": "k"},
        ),
        "sampled": ({"y": y}, {"negative_rate": 0.02}),
        "continuous": ({"y": rng.lognormal(5, 1, n)}, {}),
        "classes": ({"y": rng.choice(list("abcd"), n)}, {}),
    }[kind]
    assert (screen(columns | extra, **options).features.verdict == "noise").mean() >= 0.95


@pytest.mark.parametrize("leaked", [1, 0])
def test_a_partial_leak_is_suspect_by_its_pure_levels(leaked):
    rng = np.random.default_rng(6)
    rare = rng.random(20_000) < 0.05
    x = np.where(rare & (rng.random(len(rare)) < 0.35), "refund", "none")
    row = measured(x, np.where(rare, leaked, 1 - leaked))
    assert row["gain"] < 0.5
    assert row["verdict"] == "suspect"
    assert f"of class {leaked}" in row["why"]
    assert measured(x, np.where(rare, leaked, 1 - leaked), suspect_share=0.5)["verdict"] == "keep"


def test_a_rare_feature_with_clear_gain_is_not_sparse():
    x = [1.0] * 50 + [None] * 9_950
    y = [1] * 40 + [0] * 9_000 + [1] * 960
    assert measured(x, y)["verdict"] == "keep"
    assert measured(x, y, weak_gain=0.2)["verdict"] == "weak"
    assert measured(x, y, noise_nats=500)["verdict"] == "sparse"
    assert measured(x, y, noise_nats=500, sparse_coverage=0.001)["verdict"] == "noise"


def test_an_integer_is_scored_both_ways():
    rng = np.random.default_rng(7)
    x = rng.integers(0, 1_000, 40_000)
    as_id = screen({"x": x, "y": rng.random(len(x)) < rng.random(1_000)[x] / 2})
    assert feature(as_id)["kind"] == "category"
    assert feature(as_id)["pearson"] is not None
    assert feature(as_id, table="moments")["sum_x"] == approx(x.sum())
    assert measured(x, rng.random(len(x)) < x / 2_000)["kind"] == "number"
    assert measured(x % 3, rng.random(len(x)) < (x % 3 == 1) / 2)["kind"] == "number"
    assert measured(x, x > 500, categorical="x")["undefined"]["pearson"] == "categorical"


@pytest.mark.parametrize("whole", [False, True])
def test_a_cluster_among_outliers_is_refined_in_one_shared_scan(whole):
    rng, n = np.random.default_rng(8), 400_000
    x = 1.7e9 + rng.random(n) * 86_400
    y = (rng.random(n) < (x - 1.7e9) / 200_000).astype(int)
    x = np.where(rng.random(n) < 0.03, rng.random(n) * 4e9, x)
    x = x.astype(np.int64) if whole else x
    result = screen({"x": x, "twin": -x, "plain": rng.normal(size=n), "y": y}, parts=3)
    assert rows(result, "runs")[0]["scan_purposes"] == ["scan", "refine"]
    assert feature(result)["auc"] == approx(roc_auc_score(y, x), abs=1e-3)
    assert feature(result, "twin")["auc"] == approx(roc_auc_score(y, -x), abs=1e-3)
    assert not feature(result)["coarse"]


def test_popular_integer_ids_need_no_second_scan():
    rng = np.random.default_rng(11)
    item = np.minimum(rng.zipf(1.2, 100_000), 50_000) - 1
    y = rng.random(len(item)) < rng.random(50_000)[item] / 2
    result = screen({"x": rng.integers(0, 2**40, 50_000)[item], "y": y}, parts=3, shards=2)
    assert (feature(result)["kind"], feature(result)["coarse"]) == ("category", False)
    assert rows(result, "runs")[0]["scans"] == 1


def test_a_column_that_stays_coarse_is_never_noise():
    rng = np.random.default_rng(9)
    x = np.concatenate([1e9 + 1 + rng.random(20_000) * scale for scale in (1e-3, 1e4, 1e10)])
    row = measured(x, rng.integers(0, 2, len(x)))
    assert (row["coarse"], row["verdict"]) == (True, "weak")


def test_a_dominant_value_has_a_bucket_of_its_own():
    rng = np.random.default_rng(10)
    x = np.where(rng.random(20_000) < 0.96, 999, rng.integers(0, 2_000, 20_000)).astype(float)
    buckets = rows(
        screen({"x": x, "y": rng.integers(0, 2, len(x))}), "contingency", **{"class": "1"}
    )
    assert (999, 999) in [(row["lower"], row["upper"]) for row in buckets]
    assert 14 <= len(buckets) <= 16


@pytest.mark.parametrize(
    ("values", "options", "positive"),
    [
        ([0, 1], {}, "1"),
        ([-1.0, 1.0], {}, "1"),
        ([False, True], {}, "true"),
        (["no", "yes"], {}, "yes"),
        (["9", "10"], {}, "10"),
        (["<=50K", ">50K"], {}, ">50K"),
        (["no_click", "click"], {}, "click"),
        ([2, 1], {"positive": 1}, "1"),
        (["good", "bad"], {"positive": "BAD"}, "bad"),
        ([True, False], {"positive": 0}, "false"),
    ],
)
def test_which_class_is_positive(values, options, positive):
    result = screen({"x": [1, 2, 3], "y": [values[0], values[0], values[1]]}, **options)
    [run] = rows(result, "runs")
    assert (run["positive"], run["label_mean"]) == (positive, approx(1 / 3))
    assert feature(result)["auc"] == 1


@pytest.mark.parametrize(
    ("y", "options", "task"),
    [
        (["Yes", "no", "YES", " No"], {}, "binary"),
        ([1, 2, 3, 3], {}, "continuous"),
        ([1, 2, 3, 3], {"task": "classification"}, "multiclass"),
        ([1, 2, 3, 3], {"positive": 2}, "binary"),
        (["1", "2", "3", "3"], {}, "multiclass"),
        (["1", "2", "3", "3"], {"task": "regression"}, "continuous"),
        ([0, 1, 0, 1], {"task": "regression"}, "continuous"),
        ([0, 1, 0, -1], {"missing": "y=-1"}, "binary"),
    ],
)
def test_the_task_follows_from_all_the_rows(y, options, task):
    assert rows(screen({"x": [1, 2, 3, 4], "y": y}, parts=4, **options), "runs")[0]["task"] == task


@pytest.mark.parametrize(
    ("y", "task"),
    [
        ([0, 1] * 50 + [50], "regression"),
        ([0] * 1_980 + [1] * 20 + [-1, -1], "regression"),
        (["yes", "YES", "no", "no"] * 25 + ["Total"], "classification"),
    ],
)
def test_a_stray_third_label_is_refused_until_it_is_explained(y, task):
    log = {"x": range(len(y)), "y": y}
    with pytest.raises(InputError, match=f"--missing y={y[-1]}.*--task {task}"):
        screen(log, parts=3)
    assert rows(screen(log, missing=f"y={y[-1]}"), "runs")[0]["task"] == "binary"
    assert rows(screen(log, task=task), "runs")[0]["task"] != "binary"


def test_revenue_that_is_nearly_always_zero_has_no_strays():
    y = [0.0] * 5_000 + [9.5, 20.0, 31.25]
    [run] = rows(screen({"x": range(len(y)), "y": y}), "runs")
    assert (run["task"], run["warnings"]) == ("continuous", [])


@pytest.mark.parametrize(
    ("columns", "options", "message"),
    [
        ({"y": [1, 1, 1]}, {}, "only one class"),
        ({"y": ["a", "A", None]}, {}, "only one class"),
        ({"y": [np.nan] * 3}, {}, "3 rows with no label"),
        ({"y": [0, 1, np.inf]}, {}, "infinite in 1 row of 3"),
        ({"y": [0, 1, 1]}, {"positive": "2"}, "not a value of the label"),
        ({"y": [0, 1, 2]}, {"negative_rate": 0.5}, "two classes"),
        ({"y": list("abc")}, {"task": "regression"}, "numeric label"),
        ({"y": [0, 1, 1], "w": [1, -2, -2]}, {"weight": "w"}, "negative in 2 rows.*w = -2"),
        ({"y": [0, 1, 1], "w": ["1", "x", "2"]}, {"weight": "w"}, "not a finite number.*w = x"),
        ({"n": [5, 5, 5], "k": [1, 6, 0]}, {"impressions": "n", "clicks": "k"}, "n = 5, k = 6"),
        ({"click": [0, 1, 1]}, {"label": "clik"}, "'clik' not found.*Did you mean 'click'"),
        ({"y": [0, 1, 1]}, {"exclude": "x,z*"}, r"'z\*' not found"),
        ({"y": [0, 1, 1]}, {"exclude": "x"}, "No column is left"),
        ({"y": [0, 1, 1]}, {"weight": "y"}, "different columns"),
        ({"y": [0, 1, 1], "s": list("abc")}, {"cap": "s=3"}, "is a category"),
        ({"y": [0, 1, 1], "s": [[[1]], [], []]}, {"features": "s"}, "type array"),
    ],
)
def test_bad_input_names_its_cause(columns, options, message):
    with pytest.raises(InputError, match=message):
        screen({"x": [1, 2, 3], **columns}, parts=2, **options)


def test_rows_without_weight_are_counted():
    result = screen({"x": range(4), "y": [0, 1, 0, 1], "w": [1, 2, 0, None]}, weight="w")
    assert rows(result, "runs")[0]["excluded"] == {"no_weight": 1, "zero_weight": 1}
