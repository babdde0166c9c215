"""`select` on logs in time order, and on rows that came twice."""

import numpy as np
import pytest
from pytest import approx
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss

from logsieve.jobs.select.options import METHODS
from tests.jobs.select.planted import IDS_OF_TIME, by_day, select, steps
from tests.jobs.test_copies import REPEATS, events, repeated

KINDS = ["gain", "mrmr", "cfs", "forward", "lasso", "tree"]
OTHERS = [method for method in METHODS if method not in KINDS]


@pytest.mark.parametrize("methods", [KINDS, pytest.param(OTHERS, marks=pytest.mark.slow)], ids=len)
def test_no_method_picks_an_id_of_time_and_each_finds_the_weather(methods):
    result = select(by_day(), features=["*", "ts"], method=methods)
    assert not IDS_OF_TIME & set(steps(result))
    assert set(steps(result, "gain_basis")) == {"time"}
    for method in methods:
        assert set(steps(result, method=method, helps=True)) == {"by_row", "weather"}, method


def test_a_row_number_is_left_out_in_any_order_of_the_rows_and_without_a_time():
    log = by_day()
    shuffled = log.sample(frac=1, random_state=0)
    for rows in (log.drop(columns=["ts", "week", "month"]), shuffled):
        assert "row_number" not in steps(select(rows, method="gain,mrmr"))


def test_no_cross_with_an_id_of_time_is_found_or_chosen():
    log = by_day(days=30)
    log["side"] = np.arange(len(log)) % 2
    log["y"] ^= (log.side == 1) & (log.month == 1)
    result = select(log, features="side,month,by_row", cross="side,week", search_crosses=True)
    assert not [name for name in steps(result) if "month" in name or "week" in name]


@pytest.mark.parametrize("baseline", [None, "score"])
def test_gain_is_that_of_a_model_which_knows_only_earlier_days(baseline):
    log = by_day(days=50, rows=200, drift=2).assign(score=lambda rows: expit(rows.by_row / 3))
    day, known = np.arange(len(log)) // 200, ["by_row"] if baseline else ["flat"]

    def later_loss(names):
        x, loss = log.assign(flat=0)[names], 0
        for start in (20, 30, 40):
            model = LogisticRegression().fit(x[day < start], log.y[day < start])
            later = (day >= start) & (day < start + 10)
            loss += log_loss(log.y[later], model.predict_proba(x[later]))
        return loss

    truth = 1 - later_loss([*known, "weather"]) / later_loss(known)
    result = select(log, features="weather", baseline=baseline)
    assert steps(result, "gain") == approx([truth], abs=0.02)
    assert truth > 0.05


@pytest.mark.slow
def test_noise_that_is_drawn_by_day_seldom_helps():
    helping = []
    for seed in range(10):
        log, rng = by_day(days=30, rows=300, seed=seed), np.random.default_rng(seed + 99)
        log = log.assign(**{f"luck{at}": rng.normal(size=30).repeat(300) for at in range(4)})
        helping += steps(select(log, features="by_row,luck*"), helps=True)
    assert helping.count("by_row") == 10
    assert len(helping) - 10 <= 5  # Of 50 such features.


@pytest.mark.parametrize("share", REPEATS.values(), ids=REPEATS)
@pytest.mark.parametrize("days", [0, 2])
def test_rows_delivered_twice_do_not_get_noise_chosen(share, days):
    result = select(repeated(events(days=days), share), method=KINDS, top=4)
    for method in KINDS:
        # CFS leaves out a feature that is much weaker than the others.
        expected = {"real"} if method == "cfs" else {"real", "site"}
        assert set(steps(result, method=method, helps=True)) == expected, method


def test_mrmr_takes_correlated_signals_before_noise():
    rng, n = np.random.default_rng(0), 4_000
    hidden, noise, *own = rng.normal(size=(5, n))
    log = {"noise": noise} | {f"x{at}": hidden + error for at, error in enumerate(own)}
    log["y"] = rng.random(n) < expit(hidden)
    assert steps(select(log, method="mrmr"))[-1] == "noise"
    assert steps(select(log, method="mrmr", relevance="mi"))[1] == "noise"


def test_an_outcome_is_not_chosen_over_its_twin():
    rng, n = np.random.default_rng(0), 4_000
    planned, delay = rng.uniform(0, 1_000, n), rng.exponential(20, n)
    cancelled = np.where(rng.random(n) < 0.03, np.nan, 0)
    late = rng.random(n) < expit(planned / 300 + delay / 40 - 3)
    log = {"planned": planned, "actual": planned + 3 * delay + cancelled, "y": late + cancelled}
    result = select(log, method=["gain", "mrmr", "tree"], top=1)
    assert steps(result) == ["planned"] * 3
    assert "Left out 'actual'" in result.runs.warnings[0][-1]
    labelled = {name: values[cancelled == 0] for name, values in log.items()}
    assert steps(select(labelled, top=1)) == ["actual"]
