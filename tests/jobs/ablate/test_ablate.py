"""`ablate` on planted logs, and against LightGBM trained directly."""

from contextlib import nullcontext
from functools import partial
from unittest import mock

import lightgbm
import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss, roc_auc_score
from sklearn.model_selection import StratifiedKFold, cross_val_predict

import logsieve
from logsieve.models.packed import Packed
from logsieve.models.trials import Trials
from tests import sparkless
from tests.sparkless import feature, rows

SMALL = {"n_estimators": 30, "num_leaves": 8, "learning_rate": 0.25}


def ablate(columns, label="y", parts=1, shards=1, **options):
    """Run it without Spark, with a small LightGBM unless the options name a model."""
    in_this_process = mock.patch.multiple(
        "logsieve.jobs.ablate.training",
        shared=lambda _, function: nullcontext(function),
        spread=lambda _, function, trials: list(map(function, trials)),
        session=mock.Mock(cores=lambda _: 1),
    )
    options = options if "model" in options else {"model_option": SMALL} | options
    with in_this_process:
        label = None if "clicks" in options else label
        return sparkless.run(
            partial(logsieve.ablate, **options), columns, label, parts=parts, shards=shards
        )


def planted(n=6_000, seed=0):
    """`a` and `twin` are the same. `left` and `right` matter only together."""
    rng = np.random.default_rng(seed)
    a, site, left, right = rng.normal(size=n), rng.integers(0, 12, n), *rng.normal(size=(2, n))
    gap = np.where(rng.random(n) < 0.4, np.nan, rng.normal(size=n))
    signal = a + np.sin(site * 2.0) + 1.2 * np.sign(left * right) + np.isnan(gap) + 0.7 * left - 1
    columns = {"a": a, "twin": 2 * a, "site": np.char.add("s", site.astype(str)), "gap": gap}
    columns |= {"left": left, "right": right, "noise": rng.normal(size=n), "flat": np.ones(n)}
    return pd.DataFrame(columns | {"y": (rng.random(n) < expit(signal)).astype(int)})


IN_USE = ["a", "twin", "site", "left", "noise"]
lifted = partial(feature, table="ablation")


@pytest.fixture(scope="module")
def result():
    return ablate(planted(), in_use=IN_USE)


def retrained(log, names, metric=log_loss):
    model = lightgbm.LGBMClassifier(**SMALL, n_jobs=1, verbose=-1)
    x, folds = (
        log.astype({"site": "category"})[names],
        StratifiedKFold(5, shuffle=True, random_state=1),
    )
    return metric(log.y, cross_val_predict(model, x, log.y, cv=folds, method="predict_proba")[:, 1])


def test_each_interval_holds_the_lift_of_an_independent_retraining(result):
    log = planted()
    for row in rows(result, "ablation"):
        others = [name for name in IN_USE if name != row["feature"]]
        without, with_it = retrained(log, others), retrained(log, [*others, row["feature"]])
        assert row["ci_low"] - 1e-9 <= 1 - with_it / without <= row["ci_high"] + 1e-9, row
        assert row["loss_with"] == approx(with_it, rel=0.02)
        assert row["lift"] == approx(1 - row["loss_with"] / row["loss_without"])
        assert row["change"] == ("drop" if row["feature"] in IN_USE else "add")


def test_verdicts(result):
    verdicts = dict(zip(result.ablation.feature, result.ablation.verdict, strict=True))
    assert {verdicts[name] for name in ("right", "site", "left")} == {"helps"}
    assert {verdicts[name] for name in ("a", "twin", "flat")} == {"no effect"}
    assert lifted(result, "right")["gain"] < 0.01 < 0.1 < lifted(result, "right")["lift"]
    assert result.runs.scans[0] == 1
    assert " can go" in repr(result)


def test_pruning_keeps_one_of_two_twins(result):
    pruning = result.pruning
    assert pruning.step.tolist() == [1, 2, 3, 4, 5]
    assert set(pruning.feature[pruning["drop"]]) in ({"noise", "a"}, {"noise", "twin"})
    assert pruning.loss_added[1] <= 0.001 < pruning.ci_low[2]
    log = planted()
    entropy = log_loss(log.y, np.full(len(log), log.y.mean()))
    assert pruning.ci_low[4] < entropy / retrained(log, IN_USE) - 1 < pruning.ci_high[4]


def test_a_group_moves_as_one():
    groups = {"pair": "left,right", "twins": ["a", "twin"]}
    result = ablate(planted(), in_use="a,twin,site", features="gap", together=groups)
    assert set(result.ablation.feature) == {"pair", "twins", "site", "gap"}
    assert lifted(result, "pair")["lift"] > 0.15
    assert lifted(result, "twins")["verdict"] == "helps"
    assert lifted(result, "twins")["columns"] == ["a", "twin"]


def test_a_small_sample_says_how_many_rows_would_do():
    result = ablate(planted(), in_use="a", features="noise,gap", sample_rows=200, model="linear")
    unclear = rows(result, "ablation", verdict="cannot tell")
    assert unclear
    assert all(row["rows_needed"] >= 2 * row["rows"] * 0.95 for row in unclear)
    assert "Raise --sample-rows" in result.runs.warnings[0][-1]


def test_neither_the_tasks_nor_the_parts_of_a_sample_change_the_result(result):
    with (
        mock.patch("logsieve.jobs.ablate.scans._VALUES_IN_A_PART", 500_000),
        mock.patch("logsieve.jobs.ablate.scans.shard_count", return_value=3),
    ):
        sparkless.assert_same_tables(ablate(planted(), in_use=IN_USE, parts=4), result)


def test_units_and_days_are_held_out_whole():
    rng, n = np.random.default_rng(0), 4_000
    user = rng.integers(0, 100, n)
    log = {"user": user, "name": np.char.add("u", user.astype(str)), "x": rng.normal(size=n)}
    log |= {
        "y": rng.random(n) < expit(2 * rng.normal(size=100)[user] + log["x"]),
        "day": user // 10,
    }
    options = {"in_use": "x", "features": "name"}
    assert lifted(ablate(log, **options), "name")["lift"] > 0.2
    for held_out, basis in (({"unit": "user"}, "units"), ({"time": "day"}, "time")):
        row = lifted(ablate(log, **options, **held_out), "name")
        assert (row["basis"], row["ci_low"] < 0) == (basis, True)


def test_other_models_metrics_and_labels():
    log, options = planted(3_000), {"in_use": "site", "features": "a"}
    by_auc = lifted(ablate(log, metric="auc", **options), "a")
    assert by_auc["loss_with"] == approx(
        1 - retrained(log, ["site", "a"], roc_auc_score), abs=0.015
    )
    own = lifted(ablate(log, model=LogisticRegression(), **options), "a")
    assert (own["model"], own["verdict"]) == ("LogisticRegression", "helps")
    amount = log.assign(y=10 * log.a + 10 * log.noise)
    squared = lifted(ablate(amount, **options), "a")
    assert (squared["lift"], squared["loss_with"]) == approx((0.5, 100), rel=0.12)
    classes = log.assign(y=np.array(["low", "mid", "high"])[np.digitize(amount.y, [-5, 5])])
    assert lifted(ablate(classes, **options), "a")["verdict"] == "helps"


def test_hopeless_trials_end_early():
    log, rng = planted(3_000), np.random.default_rng(1)
    log = log.assign(**{f"n{at}": rng.normal(size=len(log)) for at in range(30)})
    result = ablate(log, in_use="a,left")
    assert lifted(result, "right")["folds"] == 5
    assert result.ablation.folds[result.ablation.feature.str.match(r"n\d")].mean() < 3


def test_many_features_are_pruned_in_batches():
    log, rng = planted(3_000), np.random.default_rng(1)
    log = log.assign(**{f"n{at}": rng.normal(size=len(log)) for at in range(30)})
    pruning = ablate(log, in_use="*", model="linear").pruning
    kept = set(pruning.feature[~pruning["drop"]])
    assert len(pruning) == 38
    assert {"site", "left", "gap"} < kept
    assert len(kept & {"a", "twin"}) == 1
    assert len(kept) < 10


@pytest.mark.parametrize(
    ("options", "saves"),
    [
        ({"model": "lightgbm"}, True),
        ({"model_option": SMALL | {"n_estimators": 5, "subsample": 0.7, "bagging_freq": 1}}, True),
        ({"model_option": SMALL | {"n_estimators": 5, "feature_fraction": 0.7}}, False),
        ({"model_option": SMALL | {"n_estimators": 5, "extra_trees": True}}, False),
    ],
    ids=str,
)
def test_a_feature_that_no_tree_split_on_is_dropped_without_retraining(options, saves):
    log, found = planted(600)[["a", "twin", "noise", "flat", "y"]], []
    every = mock.patch.object(
        Trials, "held_out_and_idle", lambda self, *trial: (self.held_out(*trial), [])
    )
    for way in (nullcontext(), every):
        with way, mock.patch("lightgbm.train", wraps=lightgbm.train) as train:
            result = ablate(log, in_use="a,twin,noise,flat", **options)
        tables = (result.ablation, result.pruning)
        found.append((train.call_count, [one.drop(columns="run_id").to_csv() for one in tables]))
    (fewer, ours), (fits, retrained) = found
    assert ours == retrained
    assert (fewer < fits) == saves


def test_packing_keeps_the_order_of_many_values():
    numbers = np.append(np.random.default_rng(0).normal(size=100_000), [np.nan, np.inf, np.nan])
    packed = Packed.of_numbers(numbers)
    unpacked = packed.values[packed.codes]
    assert packed.codes.dtype == np.uint16
    assert np.array_equal(np.isnan(unpacked), np.isnan(numbers))
    assert (np.diff(unpacked[np.argsort(numbers)][:-2]) >= 0).all()
    assert np.median(np.abs(unpacked[:-3] - numbers[:-3])) < 1e-4
    assert np.isnan(Packed.of_numbers(np.full(3, np.nan)).values).all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"in_use": []}, "Name the features that the model has"),
        ({"in_use": "y"}, "'y' is not a feature"),
        ({"in_use": "sites"}, "Did you mean 'site'"),
        ({"together": "g=a,gap"}, "mixes candidates with features in use"),
        ({"together": ["g=gap,left", "h=left"]}, "'left' is in two groups"),
        ({"together": "site=gap,left"}, "names a feature"),
        ({"together": "gap,left"}, "NAME=COLS"),
        ({"model_option": "num_leafs=3"}, "has no parameter 'num_leafs'. Did you mean"),
        ({"model_option": "num_leaves=1"}, "cannot be fitted"),
        ({"metric": "rmse"}, "does not fit the label"),
        ({"label": "flat"}, "only one class"),
        ({"sample_rows": 10**9}, "--sample-rows can be 20,000,000 at most"),
    ],
)
def test_mistakes(options, message):
    with pytest.raises(logsieve.InputError, match=message):
        ablate(planted(300), **{"in_use": "a"} | options)


def test_without_lightgbm_the_message_gives_the_way_out():
    broken = mock.patch(
        "logsieve.models.fitted_model.import_module", side_effect=OSError("libgomp")
    )
    with broken, pytest.raises(logsieve.InputError, match=r"(?s)libgomp.*--model gbdt"):
        ablate(planted(300), in_use="a")
