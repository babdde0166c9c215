"""Classification and regression metrics: known answers, and scikit-learn however it is split."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy.special import expit, softmax
from sklearn import metrics as sk

from logsieve import InputError
from tests.sparkless import assert_same_tables, evaluate, metric, rows

N = 3_000


@pytest.fixture(params=[(1, 1), (7, 3)], ids=str)
def split(request):
    return dict(zip(("parts", "shards"), request.param, strict=True))


@pytest.fixture(scope="module")
def log():
    rng = np.random.default_rng(0)
    logit = rng.normal(-1, 1.5, N)
    return pd.DataFrame(
        {
            "y": (rng.random(N) < expit(logit)).astype(int),
            "p": expit(logit + rng.normal(0, 0.5, N)),
            "tied": expit(logit).round(1).clip(0.1, 0.9),
            "w": rng.exponential(size=N),
            "site": rng.choice(["a", "b", None], N),
        }
    )


def test_small_scores_are_told_apart():
    assert (
        metric(evaluate({"p": [0.001, 0.002, 0.003, 0.004], "y": [0, 0, 1, 1]}, score="p"), "auc")
        == 1
    )


def test_ties_count_half():
    assert (
        metric(evaluate({"p": [0.2, 0.5, 0.5, 0.9], "y": [0, 1, 0, 1]}, score="p"), "auc") == 0.875
    )


def test_merged_rows():
    merged = {"p": [0.1, 0.3], "n": [100, 100], "k": [10, 30]}
    result = evaluate(merged, score="p", impressions="n", clicks="k")
    assert (metric(result, "auc"), metric(result, "log_loss")) == approx(
        (0.65625, 0.467974), abs=1e-6
    )


def test_wmae_is_not_the_weighted_mae():
    result = evaluate(
        {"p": [11, 23], "y": [10, 20], "w": [1, 3]}, score="p", weight="w", task="regression"
    )
    assert (metric(result, "wmae"), metric(result, "mae")) == (5, 2.5)


def test_mape_leaves_out_zeros():
    result = evaluate({"p": [1, 110], "y": [0, 100]}, score="p", task="regression")
    assert (metric(result, "mape"), metric(result, "mape_excluded")) == approx((10, 1))


@pytest.mark.parametrize(
    "options", [{}, {"weight": "w"}, {"negative_rate": 0.2}, {"positive": 0}], ids=str
)
def test_two_classes(log, split, options):
    result = evaluate(
        log, score="p,tied", threshold=[0.3, 0.5], segment_by="site", **options, **split
    )
    log = log.assign(site=log.site.fillna("(missing)"))
    for segment, part in [(None, log), *log.groupby("site")]:
        y = 1 - part.y if "positive" in options else part.y
        w = part.w if "weight" in options else np.where(y, 1, 1 / options.get("negative_rate", 1))
        weighted = {"sample_weight": w}
        for model in ("p", "tied"):
            p, loss = part[model], sk.log_loss(y, part[model], **weighted)
            auc = sk.roc_auc_score(y, p, **weighted)
            expected = {
                **dict.fromkeys(["auc", "auc_low", "auc_high"], auc),
                "pr_auc": sk.average_precision_score(y, p, **weighted),
                "log_loss": loss,
                "normalised_entropy": loss
                / sk.log_loss(y, np.full(len(y), np.average(y, weights=w)), **weighted),
                "calibration": (w * p).sum() / (w * y).sum(),
            }
            assert {k: metric(result, k, model, segment=segment) for k in expected} == approx(
                expected
            )
            for threshold in (0.3, 0.5):
                keys, called = {"segment": segment, "threshold": threshold}, p >= threshold
                tn, fp, fn, tp = sk.confusion_matrix(y, called, **weighted).ravel()
                [counts] = rows(result, "confusion", model=model, **keys)
                assert [counts[k] for k in ("tn", "fp", "fn", "tp")] == approx([tn, fp, fn, tp])
                expected = {
                    "precision": sk.precision_score(y, called, **weighted),
                    **dict.fromkeys(["recall", "tpr"], sk.recall_score(y, called, **weighted)),
                    "f1": sk.f1_score(y, called, **weighted),
                    "accuracy": sk.accuracy_score(y, called, **weighted),
                    "error_rate": sk.zero_one_loss(y, called, **weighted),
                    "fpr": fp / (fp + tn),
                }
                assert {k: metric(result, k, model, **keys) for k in expected} == approx(expected)


def test_curves_and_calibration(log, split):
    result = evaluate(log, score=["p", "tied"], **split)
    for model, points in (("tied", 9), ("p", range(500, 1_001))):
        curve = result.curves.query("model == @model").set_index("threshold")
        fpr, tpr, cuts = sk.roc_curve(log.y, log[model], drop_intermediate=False)
        precision, _, ascending = sk.precision_recall_curve(log.y, log[model])
        assert len(curve) == points or len(curve) in points
        assert curve.fpr.tolist() == approx(pd.Series(fpr, cuts)[curve.index].tolist())
        assert curve.tpr.tolist() == approx(pd.Series(tpr, cuts)[curve.index].tolist())
        assert curve.precision.tolist() == approx(
            pd.Series(precision[:-1], ascending)[curve.index].tolist()
        )
        assert (curve.tpr.iloc[-1], curve.fpr.iloc[-1]) == (1, 1)
    found, expected = result.calibration.query("model == 'p'"), log.groupby(pd.qcut(log.p, 10))
    assert found.mean_score.tolist() == approx(expected.p.mean().tolist())
    assert found.rate.tolist() == approx(expected.y.mean().tolist())


@pytest.mark.parametrize("kind", ["plain", "near_one", "crowded"])
def test_auc_is_bracketed_and_exact_on_request(kind):
    rng, n = np.random.default_rng(1), 400_000
    logit = rng.normal(size=n)
    y, site = rng.random(n) < expit(logit), rng.integers(0, 2, n)
    p = {
        "plain": expit(logit - 3),
        "near_one": expit(logit + 16),
        "crowded": np.where(rng.random(n) < 0.5, 0.3 + logit * 1e-9, expit(logit)),
    }[kind]
    columns, exact = {"p": p, "y": y, "site": site}, sk.roc_auc_score(y, p)
    result = evaluate(columns, score="p", parts=3)
    low, high = metric(result, "auc_low"), metric(result, "auc_high")
    assert low < exact < high
    assert (high - low > 1e-4) == bool(rows(result, "runs")[0]["warnings"]) == (kind == "crowded")
    result = evaluate(columns, score="p", exact_auc=True, segment_by="site", parts=3, shards=4)
    assert [metric(result, k) for k in ("auc", "auc_low", "auc_high")] == approx(
        [exact] * 3, abs=1e-13
    )
    in_site = sk.roc_auc_score(y[site == 1], p[site == 1])
    assert metric(result, "auc", segment="1") == approx(in_site, abs=1e-13)
    assert rows(result, "runs")[0]["scan_purposes"] == ["scan", "exact_auc"]


@pytest.mark.parametrize("form", ["probabilities", "names", "numbers"])
def test_several_classes(log, split, form):
    rng, names = np.random.default_rng(2), np.array(["ant", "bee", "cat", "dog"])
    truth = rng.choice(4, N, p=[0.5, 0.3, 0.15, 0.05])
    chance = softmax(rng.normal(size=(N, 4)) + 1.5 * np.eye(4)[truth], axis=1)
    guess, weighted = chance.argmax(axis=1), {"sample_weight": log.w}
    columns, options = {
        "probabilities": (
            {"y": names[truth], **dict(zip("abcd", chance.T, strict=True))},
            {"score": "p=d,a,b,c", "classes": "dog,ant,bee,cat"},
        ),
        "names": ({"y": names[truth], "p": np.char.upper(names[guess])}, {"score": "p"}),
        "numbers": ({"y": truth, "p": guess * 1.0}, {"score": "p", "task": "classification"}),
    }[form]
    result = evaluate({**columns, "w": log.w}, weight="w", **options, **split)
    assert metric(result, "accuracy") == approx(sk.accuracy_score(truth, guess, **weighted))
    for average in ("macro", "micro"):
        expected = sk.precision_recall_fscore_support(truth, guess, average=average, **weighted)
        found = [metric(result, f"{name}_{average}") for name in ("precision", "recall", "f1")]
        assert found == approx(expected[:3])
    cat = {"class": "2" if form == "numbers" else "cat", "threshold": None}
    [counts] = rows(result, "confusion", **cat)
    expected = sk.multilabel_confusion_matrix(truth, guess, **weighted)[2].ravel()
    assert [counts[k] for k in ("tn", "fp", "fn", "tp")] == approx(expected)
    assert metric(result, "f1", **cat) == approx(sk.f1_score(truth == 2, guess == 2, **weighted))
    if form == "probabilities":
        assert metric(result, "log_loss") == approx(sk.log_loss(truth, chance, **weighted))
        expected = sk.roc_auc_score(truth, chance, multi_class="ovr", **weighted)
        assert metric(result, "auc_macro") == approx(expected)
    else:
        assert metric(result, "log_loss") == "predicted_classes"


@pytest.mark.parametrize("values", [["no", "yes"], [1, 2], [-1, 1], [False, True], [0, 1]])
def test_predicted_classes_of_a_binary_label(values):
    y, p = (np.array(values)[list(bits)] for bits in ([0, 0, 1, 1, 1], [0, 1, 1, 1, 0]))
    [counts] = rows(evaluate({"y": y, "p": p}, score="p", parts=3), "confusion")
    assert [counts[k] for k in ("tn", "fp", "fn", "tp")] == [1, 1, 1, 2]


def test_a_flag_for_one_class_against_the_rest_is_a_score():
    result = evaluate({"y": [0, 1, 2, 2], "p": [0, 0, 1, 1]}, score="p", positive=2)
    assert (metric(result, "accuracy"), metric(result, "auc")) == (1, 1)


def test_regression(log, split):
    y, weighted = np.exp(3 * log.p), {"sample_weight": log.w}
    p = y * np.exp(log.tied - 0.4)
    result = evaluate(
        {"y": y, "p": p, "below": p - 5, "w": log.w}, score="p,below", weight="w", **split
    )
    expected = {
        "mae": sk.mean_absolute_error(y, p, **weighted),
        "wmae": (log.w * abs(y - p)).mean(),
        "rmse": sk.root_mean_squared_error(y, p, **weighted),
        "rmsle": sk.root_mean_squared_log_error(y, p, **weighted),
        "mape": 100 * sk.mean_absolute_percentage_error(y, p, **weighted),
    }
    assert {name: metric(result, name) for name in expected} == approx(expected)
    assert metric(result, "rmsle", "below") == "value_not_above_minus_one"


def test_scores_outside_0_1_keep_their_rank_metrics(log):
    p = np.log(log.p / (1 - log.p)).to_numpy().copy()
    expected = sk.roc_auc_score(log.y, p)
    p[p.argmax()] = np.inf
    result = evaluate({"y": log.y, "p": p}, score="p")
    assert (metric(result, "auc"), metric(result, "log_loss")) == (
        approx(expected),
        "scores_outside_0_1",
    )


def test_models_are_judged_on_the_same_rows(log):
    holed = log.assign(p=log.p.where(log.index % 10 > 0), tied=log.tied.where(log.index % 4 > 0))
    result, both = evaluate(holed, score="p,tied", parts=3), holed.dropna(subset=["p", "tied"])
    assert [metric(result, "null_scores", model) for model in ("p", "tied")] == [N / 10, N / 4]
    assert rows(result, "runs")[0]["excluded"] == {"no_score": N - len(both)}
    assert metric(result, "auc") == approx(sk.roc_auc_score(both.y, both.p))


def test_scores_trained_on_a_sample_are_corrected(log):
    inflated = log.p / (log.p + (1 - log.p) * 0.1)
    result = evaluate({"y": log.y, "p": inflated}, score="p", trained_rate=0.1)
    assert metric(result, "log_loss") == approx(sk.log_loss(log.y, log.p))


def test_what_is_undefined_says_why():
    result = evaluate(
        {"y": [0, 0, 1], "p": [0.1, 0.2, 0.0], "s": list("aab")}, score="p", segment_by="s"
    )
    assert metric(result, "precision") == "nothing_called_positive"
    assert metric(result, "auc", segment="a") == "one_class"
    assert "clipped" in rows(result, "runs")[0]["warnings"][0]
    lone = evaluate({"y": [0, 0], "p": [0.1, 0.7]}, score="p")
    assert (metric(lone, "auc"), metric(lone, "accuracy")) == ("one_class", 0.5)


def test_no_table_depends_on_the_order_of_rows(log):
    log = log.assign(user=log.index // 7)
    options = {"score": "tied", "baseline": "p", "group": "user", "at": 3, "segment_by": "site"}
    assert_same_tables(
        evaluate(log, weight="w", **options),
        evaluate(log, weight="w", parts=9, shards=4, **options),
    )


@pytest.mark.parametrize(
    ("columns", "options", "message"),
    [
        ({}, {"score": []}, "--score"),
        ({}, {"score": "q"}, "'q' not found"),
        ({}, {"score": "y"}, "is the label"),
        ({}, {"baseline": "p"}, "needs a challenger"),
        ({}, {"at": 3}, "need --group"),
        ({}, {"threshold": "high"}, "--threshold must be"),
        ({"y": list("abc")}, {}, "holds one score"),
        ({"y": list("abc"), "q": [1, 1, 1]}, {"score": "m=p,q"}, "--classes"),
        ({"y": [1, 2, 3], "p": list("abc")}, {}, "--task classification"),
        ({"p": [np.nan] * 3}, {}, "3 rows with no score"),
        ({"p": [0, 1, 2]}, {"trained_rate": 0.5}, r"scores in \[0, 1\].*1 row"),
    ],
)
def test_bad_input_names_its_cause(columns, options, message):
    with pytest.raises(InputError, match=message):
        evaluate({"y": [0, 1, 1], "p": [0.1, 0.5, 0.9], **columns}, **{"score": "p", **options})


def test_too_many_segments_are_refused():
    with pytest.raises(InputError, match="more than 1,000 values"):
        evaluate(
            {"y": [0, 1] * 600, "p": [0.5] * 1_200, "s": range(1_200)}, score="p", segment_by="s"
        )
