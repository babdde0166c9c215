"""What a wrapper's score means, and the rows that it is measured on."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx
from sklearn import metrics
from sklearn.ensemble import ExtraTreesClassifier

from logsieve import InputError
from logsieve.models.examples import Examples
from tests.jobs.select.planted import planted, select, steps


def examples(rng, rows, by_unit, days):
    y, fold = (rng.random(rows) < 0.1).astype(int), rng.integers(0, 5, rows)
    day = rng.integers(-3, days - 3, rows) if days else None
    place = np.arange(rows)
    return Examples(place, y, 2, 1.0, rng.random(rows) + 1, None, place, fold, by_unit, day)


@given(st.integers(0, 99), st.booleans(), st.sampled_from([0, 2, 3, 30]))
def test_held_out_rows_are_of_other_units_and_later_days(seed, by_unit, days):
    rows = examples(np.random.default_rng(seed), 200, by_unit, days)
    tested = np.concatenate([split.test for split in rows.splits])
    assert len(set(tested)) == len(tested) >= 40
    for split in rows.splits:
        if by_unit or not days:
            assert not set(rows.fold[split.train]) & set(rows.fold[split.test])
        if days:
            assert rows.day[split.train].max() < rows.day[split.test].min()


def test_one_sampled_day_is_refused():
    with pytest.raises(InputError, match="too few periods"):
        examples(np.random.default_rng(0), 200, False, 1).splits  # noqa: B018


def test_thinning_keeps_the_rare_class_and_the_rate():
    whole = examples(np.random.default_rng(0), 5_000, False, 0)
    thin = whole.thinned(1_500)
    assert (len(thin), thin.y.sum()) == (1_500, whole.y.sum())
    assert np.average(thin.y, weights=thin.weight) == approx(
        np.average(whole.y, weights=whole.weight)
    )


CLASS_METRICS = {
    "log_loss": metrics.log_loss,
    "auc": metrics.roc_auc_score,
    "pr_auc": metrics.average_precision_score,
    "accuracy": lambda y, p, **weight: metrics.accuracy_score(y, p >= 0.5, **weight),
    "f1": lambda y, p, **weight: metrics.f1_score(y, p >= 0.5, **weight),
}


@pytest.mark.parametrize("metric", CLASS_METRICS)
def test_a_score_is_the_metric_of_the_true_model(metric):
    rng, n = np.random.default_rng(0), 4_000
    level, weight = rng.integers(0, 3, n), rng.uniform(1, 2, n)
    p = np.array([0.1, 0.3, 0.8])[level]
    y = rng.random(n) < p
    columns = {"noise": rng.normal(size=n), "x": level, "w": weight, "y": y}
    result = select(columns, weight="w", method="forward", metric=metric, top=1)
    assert (steps(result), steps(result, "score_name")) == (["x"], [metric])
    expected = CLASS_METRICS[metric](y, p, sample_weight=weight)
    assert steps(result, "score") == approx([expected], abs=0.005)


def test_errors_are_in_the_label_s_own_units():
    rng = np.random.default_rng(0)
    x, error = rng.normal(size=4_000), 7 * rng.normal(size=4_000)
    columns = {"noise": rng.normal(size=4_000), "x": x, "y": 1e9 + 20 * x + error}
    for metric, expected in (("rmse", error.std()), ("mae", abs(error).mean())):
        result = select(columns, method="forward", metric=metric, top=1)
        assert steps(result, "score") == approx([expected], rel=0.02)


def test_the_model_is_the_user_s_choice():
    log, options = planted(rows=800), {"method": "forward", "top": 1, "features": "slope,noise"}
    own = ExtraTreesClassifier(n_estimators=5, max_depth=2)
    by_object = select(log, model=own, **options)
    parameters = {"n_estimators": 5, "max_depth": 2, "max_leaf_nodes": "None"}
    path = "sklearn.ensemble.ExtraTreesClassifier"
    by_path = select(log, model=path, model_option=parameters, **options)
    assert steps(by_object, "score") == steps(by_path, "score")
    assert steps(by_path, "gain_model") == ["ExtraTreesClassifier"]
    assert own.random_state is None
    stump = select(log, model="GBDT", model_option=["max_iter=1", "learning_rate=1e-9"], **options)
    assert steps(stump, "gain") == approx([0], abs=1e-6)
