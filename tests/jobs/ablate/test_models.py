"""`ablate` trains the model that was described: it has the losses of that model called directly."""

import json
from unittest import mock

import lightgbm
import numpy as np
import pandas as pd
import pytest
from pytest import approx
from sklearn.base import clone
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.metrics import log_loss, mean_squared_error
from sklearn.tree import DecisionTreeRegressor

import logsieve
from logsieve.models.trials import Trials
from tests.jobs.ablate.test_ablate import ablate, lifted
from tests.jobs.select.planted import select, steps

QUICK = {"num_iterations": 8, "num_threads": 1, "verbosity": -1}
# --in-use names them in another order than the log has.
IN_USE, CANDIDATE = ["c", "a"], "b"


def amounts(n=900):
    """Two days, so that there is one split: the first day trains, and the second tests."""
    rng = np.random.default_rng(0)
    a, b, c = rng.normal(size=(3, n)).round(2)
    c = np.where(rng.random(n) < 0.3, 0, c)
    y = (
        5_000
        + 700 * a
        + 500 * b
        - 400 * c
        + 300 * a * b
        + 900 * rng.normal(size=n) * (1 + (c == 0))
    )
    columns = {"a": a, "b": b, "c": c, "y": y.clip(1).round(), "w": rng.uniform(250, 750, n)}
    return pd.DataFrame(columns | {"day": np.arange(n) >= n * 2 // 3}).astype({"day": int})


def directly(log, names, options, weight=None):
    earlier, later = log[log.day == 0], log[log.day == 1]
    rows = lightgbm.Dataset(earlier[names], earlier.y, weight=earlier.get(weight))
    predicted = lightgbm.train(QUICK | options, rows).predict(later[names])
    loss = log_loss if options.get("objective") == "binary" else mean_squared_error
    return loss(later.y, predicted, sample_weight=later.get(weight))


def losses(log, **options):
    """The losses of the models of (c, a, b), (c, a), (a) and (c)."""
    result = ablate(log, in_use=IN_USE, features=CANDIDATE, time="day", **options)
    without = [lifted(result, name)["loss_without"] for name in (CANDIDATE, *IN_USE)]
    return [lifted(result, CANDIDATE)["loss_with"], *without]


SUBSETS = (["c", "a", "b"], ["c", "a"], ["a"], ["c"])


@pytest.mark.parametrize(
    ("options", "weight"),
    [
        ({"objective": "poisson"}, None),
        ({"objective": "tweedie", "tweedie_variance_power": 1.2}, "w"),
        ({"application": "gamma"}, None),
        ({"objective": "huber", "alpha": 900}, None),
        ({"objective": "mape"}, None),
        ({"min_split_gain": 2e7}, None),
        ({"min_child_weight": 30_000}, "w"),
        ({"lambda": 50_000, "l1_regularization": 3e6}, "w"),
        ({"max_delta_step": 300}, None),
        ({"eta": 0.01}, None),
        ({"max_leaf_nodes": 3, "min_data": 90}, None),
        ({"linear_tree": True, "linear_lambda": 100}, None),
        ({"zero_as_missing": True}, None),
        ({"boost_from_average": False}, None),
    ],
    ids=str,
)
def test_an_option_means_what_it_does_to_lightgbm(options, weight):
    log = amounts()
    expected = [directly(log, names, options, weight) for names in SUBSETS]
    assert expected != approx([directly(log, names, {}, weight) for names in SUBSETS], rel=1e-4)
    assert losses(log, model_option=QUICK | options, weight=weight) == approx(expected, rel=1e-5)


def test_classes_with_weights():
    log = amounts().assign(y=lambda rows: (rows.y > 5_500).astype(int))
    options = {"objective": "binary", "min_hessian": 5_000, "scale_pos_weight": 2}
    expected = [directly(log, names, options, "w") for names in SUBSETS]
    assert losses(log, model_option=QUICK | options, weight="w") == approx(expected, rel=1e-4)


def test_class_weights_and_an_objective_of_one_s_own_act_as_in_the_estimator():
    def squared(y, predicted):
        return predicted - y, np.full(len(y), 2.0)

    quick = {"n_estimators": 8, "n_jobs": 1, "verbose": -1}
    log = amounts()
    earlier, later = log[log.day == 0], log[log.day == 1]
    own = lightgbm.LGBMRegressor(objective=squared, **quick)
    predicted = clone(own).fit(earlier[SUBSETS[0]], earlier.y).predict(later[SUBSETS[0]])
    assert losses(log, model=own)[0] == approx(mean_squared_error(later.y, predicted), rel=1e-5)

    own = lightgbm.LGBMClassifier(class_weight={0: 1, 1: 5}, **quick)
    p = clone(own).fit(earlier[SUBSETS[0]], earlier.y > 5_500).predict_proba(later[SUBSETS[0]])
    found = losses(log.assign(y=(log.y > 5_500).astype(int)), model=own)
    assert found[0] == approx(log_loss(later.y > 5_500, p), rel=1e-3)


def test_a_trial_bins_only_its_first_column_again():
    log = amounts().assign(d=lambda rows: rows.a * rows.b)
    with (
        mock.patch("lightgbm.Dataset", wraps=lightgbm.Dataset) as made,
        mock.patch("lightgbm.train", wraps=lightgbm.train) as trained,
    ):
        ablate(log, in_use="a,b,c,d,w", time="day", model_option=QUICK)
    assert trained.call_count > 5
    assert made.call_count == trained.call_count + 4


def test_an_estimator_s_aliases_count_and_an_option_overrules_them():
    log, own = amounts(), lightgbm.LGBMRegressor(eta=0.5, num_leaves=20, mc=[1, -1], **QUICK)
    by_name = {"c": 1, "a": -1, "b": 0}
    expected = [
        directly(log, names, {"eta": 0.5, "num_leaves": 3, "mc": [by_name[n] for n in names]})
        for names in SUBSETS
    ]
    assert losses(log, model=own, model_option="max_leaf=3") == approx(expected, rel=1e-5)


@pytest.mark.parametrize(
    ("name", "given", "values"),
    [
        ("monotone_constraints", [1, 0, -1], (1, 0, -1)),
        ("mc", "1,-1", (1, -1, 0)),
        ("monotone_constraints", {"b": -1, "c": 1}, (1, 0, -1)),
        ("feature_contri", "{a: 0.1}", (1, 0.1, 1)),
        ("max_bin_by_feature", np.array([3, 255, 4]), (3, 255, 4)),
        ("cegb_penalty_feature_coupled", [1e9, 0], (1e9, 0, 0)),
        ("cegb_penalty_feature_lazy", {"b": 1e6}, (0, 0, 1e6)),
    ],
)
def test_a_value_follows_its_column(name, given, values):
    log, of = amounts(), dict(zip(SUBSETS[0], values, strict=True))
    expected = [directly(log, names, {name: [of[one] for one in names]}) for names in SUBSETS]
    assert expected[0] != approx(directly(log, SUBSETS[0], {}), rel=1e-4)
    assert losses(log, model_option=QUICK | {name: given}) == approx(expected, rel=1e-5)


@pytest.mark.parametrize(
    ("given", "groups"),
    [
        ("[0,2],[1]", [[0, 2], [1]]),
        ([["c", "a"]], [[0, 1], [2]]),  # A candidate that is not named stands alone.
        ([["a", "b"]], [[1, 2]]),
    ],
)
def test_interaction_constraints_follow_their_columns(given, groups):
    log, name = amounts(), "interaction_constraints"
    found = losses(log, model_option=QUICK | {name: given})
    assert found[0] == approx(directly(log, SUBSETS[0], {name: groups}), rel=1e-5)
    assert found[2] == approx(directly(log, ["a"], {}), rel=1e-5)


def test_forced_splits_forced_bins_and_categories_follow_their_columns(tmp_path):
    def files(name, position):
        splits, bins = tmp_path / f"{name}-splits.json", tmp_path / f"{name}-bins.json"
        splits.write_text(json.dumps({"feature": position, "threshold": 1.2}))
        bins.write_text(json.dumps([{"feature": position, "bin_upper_bound": [-1.5, 1.2]}]))
        return {"forced_splits": str(splits), "forcedbins_filename": str(bins)}

    log, few = amounts(), {"num_leaves": 3, "max_bin": 6}
    expected = [directly(log, names, few | files("own", 0)) for names in SUBSETS]
    expected[2] = directly(log, ["a"], few)
    assert losses(log, model_option=QUICK | few | files("c", 0)) == approx(expected, rel=1e-5)

    log = log.assign(a=(log.a * 2).round() * 7 % 11)
    earlier, later = log[log.day == 0], log[log.day == 1]
    rows = lightgbm.Dataset(earlier[["a"]], earlier.y, categorical_feature=["a"])
    expected = mean_squared_error(later.y, lightgbm.train(QUICK, rows).predict(later[["a"]]))
    assert losses(log, model_option=QUICK | {"cat_feature": 1})[2] == approx(expected, rel=1e-5)


def test_scikit_learn_s_models_get_the_log_s_units_and_their_columns():
    log = amounts()
    earlier, later = log[log.day == 0], log[log.day == 1]
    boosted = HistGradientBoostingRegressor(loss="poisson", max_iter=5, l2_regularization=1e8)
    for own in (boosted, DecisionTreeRegressor(min_impurity_decrease=20_000)):
        own.set_params(monotonic_cst=[1, 0, 1])
        fitted = clone(own).fit(earlier[SUBSETS[0]], earlier.y, sample_weight=earlier.w)
        predicted = fitted.predict(later[SUBSETS[0]])
        expected = mean_squared_error(later.y, predicted, sample_weight=later.w)
        # These get ranks, so a later value may fall on the other side of a threshold.
        assert losses(log, model=own, weight="w")[0] == approx(expected, rel=0.005)


def test_a_wrapper_of_select_trains_the_same_model():
    log, options = amounts(), {"objective": "poisson", "eta": 0.4}
    given = {"model": "lightgbm", "model_option": QUICK | options | {"mc": {"b": -1}}}
    result = select(log, method="forward", in_use="a", features="b,c", time="day", top=2, **given)
    assert steps(result) == ["c", "b"]
    expected = directly(log, ["a", "b", "c"], options | {"mc": [0, -1, 0]})
    assert steps(result, "score")[-1] ** 2 == approx(expected, rel=1e-5)


@pytest.mark.parametrize("options", [{}, {"early_stopping_rounds": 3}])
def test_early_stopping_watches_the_latest_training_rows(options):
    log, fit, seen = amounts().assign(day=np.arange(900) // 30), Trials._boost, []

    def watching(trials, owners, index, within, **changes):
        if within:
            seen.append([set(trials.examples.day[rows]) for rows in (within.train, within.test)])
        return fit(trials, owners, index, within, **changes)

    with mock.patch.object(Trials, "_boost", watching):
        ablate(log, in_use="a", features="b", time="day", model="lightgbm", model_option=options)
    assert all(max(trained) < min(watched) for trained, watched in seen)
    # The three splits test from the days 12, 18 and 24 on.
    assert {max(watched) for _, watched in seen} == {11, 17, 23}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"eta": 0.1, "learning_rate": 0.2}, "eta and learning_rate are one parameter"),
        (
            {"mc": [1]},
            "has 1 value. Give one for each of 'c', 'a', 'b', 'site', or for the first 2",
        ),
        ({"mc": {"sight": 1}}, "'sight' is not a feature. Did you mean 'site'"),
        ({"mc": {"site": 1}}, "'site' is a category"),
        ({"mc": [2, 0]}, "must be -1, 0 or 1, not 2"),
        ({"interaction_constraints": [[0, 4]]}, "4 is not a feature. The features, from 0, are"),
        ({"forced_splits": "nowhere.json"}, "cannot be read"),
        ({"ignore_feature": 1}, "with --exclude"),
        ({"objective": "poisson"}, "add --task regression"),
        ({"objective": len}, "set it in an estimator"),
    ],
)
def test_mistakes(options, message):
    log = amounts(90).assign(y=lambda rows: rows.y > 5_000, site=list("xyz") * 30)
    with pytest.raises(logsieve.InputError, match=message):
        ablate(log, in_use=IN_USE, features="b,site", model_option=options)


@pytest.mark.parametrize("form", ["booster", "file", "estimator", "unnamed"])
def test_a_fitted_model_gives_its_features_categories_and_parameters(form, tmp_path):
    log = amounts().assign(a=lambda rows: (rows.a * 2).round() * 7 % 11)
    log = log.astype({"a": int}).rename(columns={"c": "c c"})
    earlier, later, names = log[log.day == 0], log[log.day == 1], ["c c", "a"]
    x, options = earlier[names], {"eta": 0.4, "max_leaf": 5, "mc": [-1, 0], "objective": "poisson"}
    x = x.to_numpy() if form == "unnamed" else x
    rows = lightgbm.Dataset(x, earlier.y, categorical_feature=[1])
    own = booster = lightgbm.train(QUICK | options, rows)
    if form == "file":
        booster.save_model(own := tmp_path / "model.txt")
    elif form == "estimator":
        own = lightgbm.LGBMRegressor(**QUICK | options).fit(x, earlier.y, categorical_feature=[1])
    in_use = names if form == "unnamed" else []
    result = ablate(log, model=own, in_use=in_use, features="b", time="day")
    assert dict(result.ablation[["feature", "change"]].values) == {
        "b": "add", "a": "drop", "c c": "drop",
    }  # fmt: skip
    expected = mean_squared_error(later.y, booster.predict(later[names].to_numpy()))
    assert lifted(result, "b")["loss_without"] == approx(expected, rel=1e-5)


def test_a_fitted_model_that_cannot_be_used(tmp_path):
    log = amounts(90)
    (text := tmp_path / "notes.txt").write_text("no model")
    mistakes = {
        "'z', which the log lacks": lightgbm.Dataset(log[["a"]].assign(z=log.b), log.y),
        "columns without names": lightgbm.Dataset(log[["a"]].to_numpy(), log.y),
    }
    mistakes = {message: lightgbm.train(QUICK, rows) for message, rows in mistakes.items()}
    mistakes |= {"is no LightGBM model": text, "with --in-use": lightgbm.LGBMRegressor()}
    for message, model in mistakes.items():
        with pytest.raises(logsieve.InputError, match=message):
            ablate(log, model=model)
