"""A model's classes count even if the label lacks one: in `evaluate`, `diversity` and `nightly`."""

import numpy as np
import pyarrow as pa
import pytest
from pytest import approx
from scipy.special import softmax
from sklearn import metrics as sk

from logsieve import InputError
from tests.jobs.nightly.warehouse import day, nightly
from tests.sparkless import assert_same_tables, diversity, evaluate, metric, rows

NAMES = np.array(list("abcd"))


def warnings(result):
    return " ".join(rows(result, "runs")[0]["warnings"])


def simulated(label_classes, seed=0, n=300):
    """The label has some of four classes, and two models know all four."""
    rng = np.random.default_rng(seed)
    truth = rng.choice(label_classes, n)
    chance, other = softmax(rng.normal(size=(2, n, 4)) + np.eye(4)[truth], axis=2)
    return truth, chance, other, rng.exponential(size=n)


def assert_predictions(result, model, truth, guess, weight=None, **keys):
    expected = sk.accuracy_score(truth, guess, sample_weight=weight)
    assert metric(result, "accuracy", model, **keys) == approx(expected)
    for average in ("macro", "micro"):
        expected = sk.precision_recall_fscore_support(
            truth, guess, average=average, sample_weight=weight, zero_division=0
        )
        names = [f"{name}_{average}" for name in ("precision", "recall", "f1")]
        assert [metric(result, name, model, **keys) for name in names] == approx(expected[:3])


def test_a_third_column_of_probabilities_is_a_class():
    log = {
        "y": list("aabbab"),
        "a": [0.7, 0.2, 0.1, 0.3, 0.5, 0.2],
        "b": [0.2, 0.3, 0.8, 0.3, 0.4, 0.7],
        "c": [0.1, 0.5, 0.1, 0.4, 0.1, 0.1],
    }
    result = evaluate(log, score="p=a,b,c", classes="a,b,c")
    found = metric(result, "accuracy"), metric(result, "log_loss")
    assert found == approx((0.666667, 0.740509), abs=1e-6)
    # The label still has two classes, so the positive one's metrics keep their place.
    assert metric(result, "auc") == approx(sk.roc_auc_score(log["y"], log["b"]))


def test_a_third_predicted_class_is_wrong_for_both_labels():
    result = evaluate({"y": list("xxxyyy"), "p": list("xxzyyx")}, score="p")
    assert metric(result, "accuracy") == approx(4 / 6)
    assert (metric(result, "precision"), metric(result, "recall")) == approx((1, 2 / 3))
    assert "predicts 'z', which the label never is" in warnings(result)


def test_with_positive_every_other_class_is_negative():
    log = {"y": list("xxxyyy"), "p": list("xxzyyx"), "q": list("xxxyyx")}
    result = evaluate(log, score="p", positive="y")
    assert (metric(result, "accuracy"), warnings(result)) == (approx(5 / 6), "")
    pairs = rows(diversity(log, score="p,q", positive="y"), "diversity_pairs")
    assert [pair["disagreement"] for pair in pairs] == [0, 0]


@pytest.mark.parametrize("label_classes", [[0, 1], [1, 3], [0, 2, 3]], ids=str)
def test_against_scikit_learn_whichever_classes_the_label_lacks(label_classes):
    truth, chance, other, w = simulated(label_classes)
    guess, second, site = chance.argmax(axis=1), other.argmax(axis=1), np.arange(len(w)) % 2
    log = {"y": NAMES[truth], "text": NAMES[guess], "second": NAMES[second], "w": w, "site": site}
    log |= dict(zip(NAMES, chance.T, strict=True))
    options = {"score": ["m=d,a,b,c", "text"], "classes": "d,a,b,c", "segment_by": "site"}
    result = evaluate(log, weight="w", **options)
    assert_same_tables(result, evaluate(log, weight="w", parts=5, shards=2, **options))
    for segment, own in ((None, site >= 0), ("1", site == 1)):
        for model in ("m", "text"):
            assert_predictions(result, model, truth[own], guess[own], w[own], segment=segment)
        loss = sk.log_loss(truth[own], chance[own], sample_weight=w[own], labels=range(4))
        assert metric(result, "log_loss", "m", segment=segment) == approx(loss)
    aucs = [sk.roc_auc_score(truth == c, chance[:, c], sample_weight=w) for c in label_classes]
    assert metric(result, "auc_macro", "m") == approx(np.mean(aucs))

    votes = diversity(log, score="text,second", weight="w", parts=3)
    [pair] = rows(votes, "diversity_pairs", basis="prediction")
    assert pair["disagreement"] == approx(np.average(guess != second, weights=w))
    assert pair["kappa"] == approx(sk.cohen_kappa_score(guess, second, sample_weight=w))
    assert "which the label never is" in warnings(votes)


def test_a_model_with_a_third_class_is_compared_with_one_that_has_two():
    truth, chance, _, _ = simulated([0, 1])
    log = {"y": NAMES[truth], "new": NAMES[chance.argmax(1)], "old": NAMES[chance[:, :2].argmax(1)]}
    result = evaluate(log, score="new", baseline="old")
    for name, score in (("accuracy", np.mean), ("recall", lambda right: right[truth == 1].mean())):
        expected = score(log["new"] == log["y"]) - score(log["old"] == log["y"])
        assert metric(result, name, "new", "comparisons")["difference"] == approx(expected)


def test_exact_auc_of_a_model_with_a_third_class(monkeypatch):
    monkeypatch.setattr("logsieve.state.scores.SCORE_BINS", 16)
    truth, chance, _, _ = simulated([1, 3])
    log = {"y": NAMES[truth], **dict(zip(NAMES, chance.T, strict=True))}
    result = evaluate(log, score="p=a,b,c,d", classes="a,b,c,d", exact_auc=True, shards=2)
    aucs = [sk.roc_auc_score(truth == c, chance[:, c]) for c in (1, 3)]
    assert rows(result, "runs")[0]["scan_purposes"] == ["scan", "exact_auc"]
    assert (metric(result, "auc_macro"), metric(result, "auc")) == approx((np.mean(aucs), aucs[1]))


@pytest.mark.parametrize("lowest", [0, 1])
def test_whole_numbers_beyond_the_label_are_scores_with_a_warning_that_names_the_way_out(lowest):
    y, p, q = np.array([[0, 0, 0, 1, 1, 1], [0, 0, 2, 1, 1, 0], [0, 1, 1, 1, 2, 0]]) + lowest
    log, classes = {"y": y, "p": p, "q": q}, f"{lowest},{lowest + 1},{lowest + 2}"
    as_scores = evaluate(log, score="p")
    assert metric(as_scores, "auc") == approx(sk.roc_auc_score(y, p))
    for result in (as_scores, diversity(log, score="p,q")):
        assert "read as scores" in warnings(result)
        assert f"--classes={classes}." in warnings(result)
    assert_predictions(evaluate(log, score="p", classes=classes), "p", y, p)
    pair = rows(diversity(log, score="p,q", classes=classes), "diversity_pairs")[0]
    assert (pair["disagreement"], pair["threshold"]) == (approx(np.mean(p != q)), None)


def test_with_positive_both_jobs_read_ratings_as_scores():
    log = {"y": [1, 1, 2, 2], "p": [1, 2, 3, 4], "q": [1, 3, 2, 4]}
    options = {"score": "p,q", "positive": 2, "threshold": 3}
    assert metric(evaluate(log, **options), "auc") == 1
    pair = rows(diversity(log, **options), "diversity_pairs")[0]
    assert (pair["threshold"], pair["n11"], pair["n00"]) == (3, 1, 1)


@pytest.mark.parametrize("p", [[0, 1] * 50, range(100), [0.0, 1.0, 0.5, 2.0] * 25], ids=type)
def test_flags_counts_and_fractions_get_no_such_warning(p):
    assert "read as scores" not in warnings(evaluate({"y": [0, 1] * 50, "p": p}, score="p"))


def test_a_label_of_one_class_does_not_hide_the_models_classes():
    log = {"y": [1, 1], "a": [0.5, 0.1], "b": [0.4, 0.4], "c": [0.1, 0.5]}
    result = evaluate(log, score="p=a,b,c", classes="0,1,2")
    assert (metric(result, "accuracy"), metric(result, "log_loss")) == approx((0, -np.log(0.4)))


def test_a_class_named_twice_is_refused():
    with pytest.raises(InputError, match="names a class twice"):
        evaluate({"y": list("ab"), "p": [0.1, 0.2]}, score="m=p,p,p", classes="a,A,b")


@pytest.mark.parametrize("job", [evaluate, diversity])
def test_named_classes_are_not_judged_as_a_regression(job):
    with pytest.raises(InputError, match="Add --task classification"):
        job({"y": [0, 1, 2], "p": [0, 2, 1], "q": [0, 1, 1]}, score="p,q", classes="0,1,2")


def test_a_night_and_its_window_count_the_models_classes(tmp_path):
    days, seen = {}, []
    for n, label_classes in enumerate(([0, 1, 2], [0, 1])):
        truth, chance, other, x = simulated(label_classes, seed=n)
        seen.append((truth, chance.argmax(axis=1), other.argmax(axis=1)))
        days[day(n)] = pa.table([*(NAMES[one] for one in seen[-1]), x], ["y", "p", "q", "x"])
    for window in (1, 2):
        result = nightly(days, tmp_path / str(window), label="y", score="p,q", window=window)
        truth, p, q = np.concatenate(seen[-window:], axis=1)
        assert_predictions(result, "p", truth, p)
        [pair] = rows(result, "diversity_pairs", basis="prediction")
        assert pair["kappa"] == approx(sk.cohen_kappa_score(p, q))
        [daily] = rows(result, "daily", model="p", measure="accuracy")
        assert daily["value"] == approx(sk.accuracy_score(*seen[-1][:2]))
