"""Every method on logs whose truth is known."""

import numpy as np
import pyarrow as pa
import pytest
from pytest import approx
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss

from logsieve.jobs.select.options import EMBEDDED, METHODS
from tests.jobs.select.planted import SIGNALS, chosen, planted, select, steps
from tests.sparkless import assert_same_tables, rows

ONE_OF_EACH_KIND = ["gain", "mrmr", "cfs", "forward", "lasso", "tree"]
BY_MODELS = ["gain", "forward", "lasso", "gbdt"]


def as_signals(names):
    return {"slope" if name == "copy" else name for name in names}


@pytest.mark.parametrize("task", ["binary", "continuous", "multiclass"])
@pytest.mark.slow
def test_every_method_finds_the_signals_and_drops_the_copy(task):
    result = select(planted(task, 1_500), method=METHODS, top=4, exclude="user")
    found = {method: as_signals(steps(result, method=method)) for method in METHODS}
    assert found == dict.fromkeys(METHODS, SIGNALS)
    assert all(row["exact"] and row["rows"] == 1_500 for row in rows(result, "selection"))
    assert result.runs.scans[0] == 1


@pytest.mark.slow
def test_more_features_stop_helping_after_the_signals():
    methods = [*BY_MODELS, "mrmr", "cfs"]
    result = select(planted(), method=methods, top=50)
    [repeat] = [row["feature"] for row in rows(result, "features", verdict="redundant")]
    for method in methods:
        assert as_signals(steps(result, method=method, helps=True)) == SIGNALS, method
    assert steps(result, "step", method="gain") == list(range(1, 9))
    assert "constant" not in steps(result)
    for method in ("gain", "lasso", "gbdt"):
        assert steps(result, method=method)[-1] == repeat


def test_in_noise_nothing_helps():
    log = planted() | {"y": np.random.default_rng(5).integers(0, 2, 3_000)}
    assert not any(steps(select(log, method=ONE_OF_EACH_KIND, top=3), "helps"))


def test_gain_is_what_the_true_model_removes():
    rng = np.random.default_rng(0)
    x, site = rng.uniform(-2, 2, 20_000), rng.integers(0, 10, 20_000)
    y = rng.random(20_000) < expit(x + np.linspace(-1, 1, 10)[site] - 1)
    design, start = np.column_stack([x, np.eye(10)[site]]), log_loss(y, np.full(20_000, y.mean()))
    fits = [LogisticRegression().fit(d, y).predict_proba(d) for d in (design[:, :1], design)]
    removed = [1 - log_loss(y, predicted) / start for predicted in fits]
    result = select({"site": site.astype(str), "x": x, "y": y})
    assert steps(result, "gain") == approx(removed, abs=0.002)
    assert steps(result, "score") == approx(np.diff([0, *removed]), abs=0.002)


def test_gain_takes_from_the_scan_what_the_sample_cannot_show():
    """A user has 20 rows in the log, and hardly ever two in the sample."""
    rng, n = np.random.default_rng(0), 200_000
    user, x = rng.integers(0, n // 20, n), rng.normal(size=n)
    y = rng.random(n) < expit(rng.normal(size=n // 20)[user] + 0.5 * x)
    columns = {"noise": rng.normal(size=n), "x": x, "user": user.astype(str), "y": y}
    result = select(columns | {"device": (user + 1).astype(str)}, sample_rows=1_000, top=2)
    assert steps(result) in (["user", "x"], ["device", "x"])
    exact = result.features.set_index("feature").gain
    assert steps(result, "score") == approx([exact["user"], exact["x"]], rel=0.1)
    assert not any(steps(result, "exact"))


@pytest.mark.parametrize("task", ["binary", "continuous"])
@pytest.mark.slow
def test_a_baseline_or_a_feature_in_use_leaves_nothing_for_its_copy(task):
    log = planted(task)
    score = expit(log["slope"] / 3 - 2) if task == "binary" else log["slope"]
    for options in ({"baseline": "score"}, {"in_use": "slope", "exclude": "score"}):
        result = select(log | {"score": score}, method=BY_MODELS, top=3, **options)
        for method in BY_MODELS:
            assert set(steps(result, method=method)) == SIGNALS - {"slope"}
    over_slope = steps(select(log, in_use="slope", top=3), "gain")[-1]
    over_score = steps(select(log | {"score": score}, baseline="score", top=3), "gain")[-1]
    assert over_score == approx(over_slope, abs=0.01)


@pytest.mark.parametrize(("option", "basis"), [("unit", "units"), ("time", "time")])
def test_what_holds_only_within_a_user_or_a_day_is_dropped(option, basis):
    rng, n = np.random.default_rng(0), 6_000
    key, x = rng.integers(0, 60, n), rng.normal(size=n)
    y = rng.random(n) < expit(1.5 * rng.normal(size=60)[key] + 0.7 * x)
    columns = {"session": np.char.add("s", key.astype(str)), "x": x, "y": y}
    assert chosen(columns, method=BY_MODELS, top=1) == ["session"] * 4
    result = select(columns | {"key": key}, method=BY_MODELS, top=1, **{option: "key"})
    assert steps(result) == ["x"] * 4
    assert set(steps(result, "gain_basis")) == {basis}


def test_weights_decide_which_rows_count():
    rng, n = np.random.default_rng(0), 4_000
    a, b, heavy = rng.normal(size=n), rng.normal(size=n), rng.random(n) < 0.25
    columns = {"a": a, "b": b, "y": rng.random(n) < expit(2 * np.where(heavy, b, a))}
    methods = [*ONE_OF_EACH_KIND, "svm", "gbdt"]
    assert set(chosen(columns, method=methods, top=1)) == {"a"}
    weighted = columns | {"w": np.where(heavy, 30.0, 1.0)}
    assert set(chosen(weighted, weight="w", method=methods, top=1)) == {"b"}


def test_weights_add_no_evidence():
    log, options = planted(), {"method": ["gain", "forward", "lasso"], "top": 5}
    plain = select(log, **options)
    heavy = select(log | {"w": np.full(3_000, 1e4)}, weight="w", **options)
    for method in options["method"]:
        assert sum(steps(heavy, "helps", method=method)) == 4
        last = (steps(result, "gain", method=method)[-1] for result in (plain, heavy))
        assert next(last) == approx(next(last), abs=0.005)


def test_a_sample_of_rare_clicks_and_sampled_negatives_give_the_whole_log_s_gain():
    rng, n = np.random.default_rng(0), 200_000
    x = rng.normal(size=n)
    y = rng.random(n) < expit(x - 5)
    whole = select({"x": x, "y": y}, sample_rows=4_000, method="gain,forward")
    kept = y | (rng.random(n) < 0.02)
    sampled = select({"x": x[kept], "y": y[kept]}, negative_rate=0.02, method="gain,forward")
    truth = 1 - log_loss(y, expit(x - 5)) / log_loss(y, np.full(n, y.mean()))
    assert steps(whole, "gain") + steps(sampled, "gain") == approx([truth] * 4, rel=0.12)


def test_a_merged_row_is_never_tested_on_itself():
    rng, n = np.random.default_rng(0), 600
    x = rng.normal(size=n)
    clicks = rng.binomial(200, expit(0.5 * x + rng.normal(size=n) - 1))
    columns = {"id": np.char.add("r", np.arange(n).astype(str)), "x": x}
    columns |= {"shown": np.full(n, 200), "clicks": clicks}
    result = select(columns, impressions="shown", clicks="clicks", method=BY_MODELS)
    assert steps(result) == ["x", "id"] * 4
    assert steps(result, "helps") == [True, False] * 4


def test_trees_find_what_shows_only_together():
    rng, n = np.random.default_rng(0), 1_500
    columns = {name: rng.choice(["on", "off"], n) for name in "abcde"}
    columns["y"] = rng.random(n) < np.where(columns["b"] == columns["d"], 0.8, 0.2)
    result = select(columns, method="exhaustive,backward,forest", model="tree", top=2)
    assert sorted(steps(result)) == ["b"] * 3 + ["d"] * 3
    assert all(steps(result, "helps"))


@pytest.mark.slow
def test_importances_do_not_favour_many_levels():
    """By its splits in training, a forest puts a weak flag behind every one of these."""
    rng, n = np.random.default_rng(0), 4_000
    flag = rng.integers(0, 2, n)
    columns = {f"id{k}": rng.integers(0, k, n).astype(str) for k in (30, 300, 3_000)}
    columns |= {"float": rng.random(n), "flag": flag, "y": rng.random(n) < 0.3 + 0.15 * flag}
    result = select(columns, method=EMBEDDED, top=2)
    for method in EMBEDDED:
        first, second = steps(result, "score", method=method)
        assert steps(result, method=method)[0] == "flag"
        assert second < first / 2


def test_a_weight_is_the_standardised_coefficient():
    rng = np.random.default_rng(0)
    a, b = rng.normal(size=(2, 20_000))
    columns = {"a": 1e3 * a, "b": b / 1e3, "y": 3 * a - 2 * b + rng.normal(size=20_000)}
    assert steps(select(columns, method="lasso,svm"), "score") == approx([3, 2] * 2, rel=0.03)


@pytest.mark.slow
def test_a_whole_sample_does_not_depend_on_the_order_of_rows():
    options = {"method": ONE_OF_EACH_KIND, "top": 5}
    first = select(planted(), **options)
    assert_same_tables(first, select(planted(), parts=5, shards=3, **options))
    assert steps(select(planted(), seed=1, **options), "gain") != steps(first, "gain")


def test_lists_vectors_and_maps():
    rng, n = np.random.default_rng(0), 3_000
    vector = rng.normal(size=(n, 5)) * (rng.random((n, 5)) < 0.5)
    tag, city, age = rng.integers(0, 2, n), rng.integers(0, 3, n), rng.random(n) < 0.5
    columns = {
        "v": list(vector),
        "tags": [f"{'ab'[t]}1^{'ab'[t]}2" for t in tag],
        "text": pa.array(
            [{"city": "xyz"[c], "os": "x"} for c in city], pa.map_(pa.string(), pa.string())
        ),
        "counts": pa.array(
            [{"age": 1.0} if a else {} for a in age], pa.map_(pa.string(), pa.float64())
        ),
        "noise": rng.normal(size=n),
        "y": rng.random(n) < expit(1.5 * vector[:, 3] + 1.5 * tag + city + 1.5 * age - 2.5),
    }
    signals, options = (
        {"v[3]", "tags", "text[city]", "counts[age]"},
        {"lists": "tags=^", "parts": 3},
    )
    result = select(columns, method=ONE_OF_EACH_KIND, top=4, **options)
    for method in ONE_OF_EACH_KIND:
        assert set(steps(result, method=method)) == signals
    assert list(result.runs.scan_purposes[0]) == ["scan", "sample"]
    rest = chosen(columns, in_use="v,text[city]", top=2, **options)
    assert set(rest) == {"tags", "counts[age]"}


def test_crosses_and_several_labels():
    rng, n = np.random.default_rng(0), 2_000
    a, b = rng.choice(["on", "off"], (2, n))
    labels = {"y": (a == b) ^ (rng.random(n) < 0.3), "z": (a == "on") ^ (rng.random(n) < 0.3)}
    result = select({"a": a, "b": b, **labels}, ["y", "z"], cross="a,b", top=1)
    assert (steps(result, label="y"), steps(result, label="z")) == (["a*b"], ["a"])


@pytest.mark.parametrize("task", ["binary", "continuous"])
def test_awkward_columns_and_few_rows(task):
    inf, nan = np.inf, np.nan
    columns = {
        "huge": [1e150, -1e150, 0, 1, 2, 3, 4, 5],
        "infinite": [inf, -inf, inf, nan, nan, inf, nan, -inf],
        "lone": [nan] * 7 + [1.0],
        "id": list("abcdefgh"),
        "f": [0, 0, 0, 1, 0, 1, 1, 1],
        "y": [0] * 7 + [1] if task == "binary" else [1.5, 2, 3, 4, 5, 6, 7, 9],
    }
    result = select(columns, method=[m for m in METHODS if m != "forest"], top=2)
    assert np.isfinite(steps(result, "score") + steps(result, "gain")).all()


def test_many_classes_are_pooled_for_models():
    rng = np.random.default_rng(0)
    y = rng.integers(0, 40, 2_000)
    columns = {"noise": rng.normal(size=2_000), "x": y + rng.normal(size=2_000), "y": y}
    result = select(columns, task="classification", method="gain,mrmr,svm", top=1)
    assert steps(result) == ["x"] * 3
    assert any("31 commonest classes" in text for text in result.runs.warnings[0])
