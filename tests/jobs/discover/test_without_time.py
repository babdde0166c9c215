"""`discover` on logs without a time, which need no Spark."""

from contextlib import nullcontext
from unittest import mock

import lightgbm
import numpy as np
import pandas as pd
import pytest
import yaml
from pytest import approx
from scipy.special import expit
from sklearn.metrics import log_loss

import logsieve
from logsieve.jobs.discover.sampling import Sampled
from logsieve.jobs.discover.search import Search
from tests import sparkless

# Enough for the test's fifth of them to show a lift of 10% clearly.
ROWS = 6_000


def training_here():
    return mock.patch.multiple(
        "logsieve.jobs.ablate.training",
        shared=lambda _, function: nullcontext(function),
        spread=lambda _, function, trials: list(map(function, trials)),
        session=mock.Mock(cores=lambda _: 1),
    )


def discover(columns, label="y", **options):
    with training_here():
        return sparkless.run(logsieve.discover, columns, label, **{"top": 4} | options)


def loans(n=3_000, seed=0):
    """Debt counts against income, which varies far more. So does how common the shop is."""
    rng = np.random.default_rng(seed)
    income, strain = rng.lognormal(8, 2, n), rng.normal(size=n)
    shop = np.where(rng.random(n) < 0.5, rng.integers(0, n // 30, n), rng.integers(n, n * 1.4, n))
    log = pd.DataFrame({"debt": income * np.exp(strain / 8), "income": income})
    log = log.assign(shop=np.char.add("s", shop.astype(str)), age=rng.uniform(18, 80, n))
    log["risk"] = 1.5 * strain + 1.5 * (shop >= n) - 1 + (log.age - 50) / 30
    return log.assign(y=(rng.random(n) < expit(log.risk)).astype(int))


@pytest.fixture(scope="module")
def found():
    return discover(loans(ROWS), exclude="risk")


def test_a_ratio_and_a_frequency_are_found_and_explained(found):
    first, second = found.discovered.to_dict("records")
    assert first["feature"] in ("debt_over_income", "income_over_debt")
    assert first["meaning"] in ("debt divided by income.", "income divided by debt.")
    assert (second["feature"], second["family"]) == ("shop_count", "frequency")
    assert found.discovered.lift.min() > 0.02
    assert found.discovered.lift.cumsum().tolist() == approx(found.discovered.total_lift.tolist())
    assert yaml.safe_load(found.runs.transforms[0])["columns"] == list(found.discovered.feature)
    assert found.decisions[0].tag == "Add"
    assert first["meaning"] in repr(found)
    rates = found.feature_rates.query("feature == 'shop_count'")
    assert rates["count"].sum() == ROWS
    assert rates.label_mean.iloc[0] > rates.label_mean.iloc[-1] + 0.15


def test_the_list_is_cut_where_the_rest_adds_little(found):
    with mock.patch.multiple("logsieve.jobs.discover.search", _SHORTER_LISTS=(1,), _FORGONE=0.6):
        cut = discover(loans(ROWS), exclude="risk").discovered
    assert len(found.discovered) == 2
    assert list(cut.feature) == list(found.discovered.feature[:1])


def test_the_rare_values_of_a_number_that_is_mostly_zero_get_their_target_mean():
    """Each of them decides the label, and no order among them tells which way."""
    rng = np.random.default_rng(0)
    code = np.where(rng.random(2 * ROWS) < 0.85, 0, rng.integers(1, 120, 2 * ROWS))
    rate = np.append(0.3, rng.choice([0.02, 0.98], 119))[code]
    log = pd.DataFrame({"code": code, "age": rng.normal(size=len(code))})
    log["y"] = (rng.random(len(log)) < expit(np.log(rate / (1 - rate)) + log.age)).astype(int)
    found = discover(log).discovered
    assert found.feature[0] == "code_target"
    assert found.lift[0] > 0.005


def test_the_promised_lift_is_that_on_new_rows(found):
    log = pd.concat([loans(ROWS), loans(ROWS, 1)], ignore_index=True).drop(columns="risk")
    y, counts = log.pop("y"), log.groupby([log.shop, log.index < ROWS]).shop.transform("size")
    wider = log.assign(ratio=log.debt / log.income, counts=counts)

    def loss(x):
        x = x.drop(columns="shop")
        model = lightgbm.LGBMClassifier(verbose=-1).fit(x[:ROWS], y[:ROWS])
        by_rounds = (model.predict_proba(x[ROWS:], num_iteration=n) for n in (30, 60, 100))
        return min(log_loss(y[ROWS:], own) for own in by_rounds)

    last = found.discovered.iloc[-1]
    assert last.ci_low < 1 - loss(wider) / loss(log) < last.ci_high < last.ci_low + 0.2


@pytest.mark.parametrize("seed", range(4))
def test_a_shuffled_label_gives_an_empty_list_and_says_so(seed, tmp_path):
    log = loans(2_000, seed)
    log["y"] = np.random.default_rng(seed).permutation(log.y)
    result = discover(log, out=tmp_path / "found")
    assert result.discovered.empty
    assert "Found nothing to add" in repr(result)
    assert not (tmp_path / "found" / "transforms.yaml").exists()


def test_the_file_is_published_and_replaced_with_the_tables(found, tmp_path):
    out, file = tmp_path / "found", tmp_path / "found" / "transforms.yaml"
    found.write(out)
    assert file.read_text() == logsieve.load(out).runs.transforms[0]
    other = sparkless.screen(loans(100))
    other.write(out, overwrite=True)
    assert not file.exists()
    file.write_text("my own")
    with pytest.raises(logsieve.InputError, match="yaml', which no earlier run wrote"):
        discover(loans(), out=out, overwrite=True)
    assert file.read_text() == "my own"


def test_a_baseline_that_knows_everything_leaves_nothing_to_find():
    log = loans().assign(score=lambda rows: expit(rows.risk))
    assert discover(log, baseline="score", exclude="risk").discovered.empty
    partial = log.assign(score=expit((log.age - 50) / 30))
    assert "income" in discover(partial, baseline="score", exclude="risk").discovered.feature[0]


def test_the_model_may_be_a_fitted_one_and_a_column_that_it_lacks_is_offered():
    log = loans()
    own = lightgbm.LGBMClassifier(n_estimators=20, verbose=-1).fit(log[["debt", "income"]], log.y)
    result = discover(log, model=own, features="risk")
    assert list(result.runs.in_use[0]) == ["debt", "income"]
    assert list(result.discovered.feature) == ["risk_identity"]


def test_the_labels_of_the_test_take_no_part_in_the_choice():
    log, chosen, drawn = loans(1_500), [], Sampled.drawn

    def with_test_flipped(*arguments):
        sampled = drawn(*arguments)
        test = sampled.examples.splits[0].test
        sampled.examples.y[test] = 1 - sampled.examples.y[test]
        return sampled

    for draw in (drawn, with_test_flipped):
        with (
            mock.patch.object(Sampled, "drawn", draw),
            mock.patch("logsieve.jobs.discover.main._tested", return_value=[]) as tested,
        ):
            discover(log, exclude="risk", top=10)
        chosen.append(tested.call_args.args[2])
    assert chosen[0] == chosen[1]


def test_a_suspect_is_no_ingredient():
    log = loans().assign(repaid=lambda rows: rows.y * 3 + rows.age / 100)
    with mock.patch.object(Search, "consider", autospec=True) as consider:
        result = discover(log, exclude="risk")
    tried = [one.name for call in consider.call_args_list for one in call.args[1]]
    assert tried
    assert not any("repaid" in name for name in (*tried, *result.runs.in_use[0]))
    assert "Nothing was built on 'repaid'" in result.runs.warnings[0][0]


@pytest.mark.parametrize("label", ["amount", "grade"])
def test_numbers_and_many_classes_as_the_label(label):
    log = loans(2_000)
    amount = 1e6 + 1e3 * (log.risk + np.random.default_rng(1).normal(size=len(log)))
    y = amount if label == "amount" else pd.qcut(amount, 3, ["a", "b", "c"]).astype(str)
    result = discover(log.assign(y=y), exclude="risk", top=2)
    assert "income" in result.discovered.feature[0]
    assert result.discovered.lift.min() > 0
    assert result.discovered.ci_low.iloc[-1] > 0.05
    assert len(result.feature_rates)


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda log: log[:200], {}, "has 200 usable rows, and `discover` needs 500"),
        (lambda log: log.assign(y=log.index < 9), {}, "'true' has 9 rows"),
        (lambda log: log[["y"]].assign(flat=1), {}, "No column is left to build on"),
        (lambda log: log.assign(ts=log.index + 1.7e9), {}, "give --label-delay 30m"),
        (lambda log: log, {"label_delay": "1h"}, "Name its column with --time"),
        (lambda log: log, {"history": "shop"}, "--history is not an option"),
        (lambda log: log, {"in_use": "y"}, "'y' is not a feature"),
        (lambda log: log, {"model_option": "nun_leaves=3"}, "Did you mean 'num_leaves'"),
    ],
)
def test_mistakes_are_named_before_the_search(change, options, message):
    with (
        mock.patch("logsieve.jobs.discover.main.Search", side_effect=AssertionError),
        pytest.raises(logsieve.InputError, match=message),
    ):
        discover(change(loans(600)), **options)
