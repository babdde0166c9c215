"""Paired intervals, by seeded simulation against the difference in a large population."""

import numpy as np
import pytest
from pytest import approx
from scipy import stats
from scipy.special import expit

from tests.sparkless import evaluate, metric

METRICS = ("auc", "log_loss", "accuracy", "pr_auc", "group_auc")


def clicks(rng, users, user_spread):
    """Each model misjudges each user in its own way, so one user's rows err together."""
    user = np.repeat(np.arange(users), 15)
    logit = rng.normal(-0.7, 1, len(user))

    def scored(noise):
        by_user = rng.normal(0, user_spread, users)[user]
        return expit(logit + by_user + rng.normal(0, noise, len(user)))

    y = rng.random(len(user)) < expit(logit)
    return {"y": y, "user": user, "old": scored(0.8), "p": scored(0.6)}


def coverage(user_spread, names, runs, **options):
    rng = np.random.default_rng(0)
    population = evaluate(clicks(rng, 100_000, user_spread), score="p,old", group="user")
    truth = {name: metric(population, name) - metric(population, name, "old") for name in names}
    covered = []
    for _ in range(runs):
        result = evaluate(clicks(rng, 200, user_spread), score="p", baseline="old", **options)
        found = [metric(result, name, table="comparisons") for name in names]
        covered.append([row["ci_low"] <= truth[row["metric"]] <= row["ci_high"] for row in found])
    return dict(zip(names, np.mean(covered, axis=0), strict=True))


@pytest.fixture(autouse=True)
def short_curves(monkeypatch):
    monkeypatch.setattr("logsieve.jobs.evaluate.measures.curves.CURVE_POINTS", 2)


@pytest.mark.slow
def test_intervals_cover_95_percent_on_independent_rows():
    assert coverage(0, METRICS[:4], 200) == approx(dict.fromkeys(METRICS[:4], 0.95), abs=0.035)


@pytest.mark.slow
def test_intervals_cover_95_percent_by_unit_and_far_less_without():
    found = coverage(1.2, METRICS, 200, unit="user", group="user")
    assert found == approx(dict.fromkeys(METRICS, 0.95), abs=0.035)
    assert coverage(3, ["log_loss"], 60)["log_loss"] < 0.8


def test_with_few_units_it_is_the_paired_t_interval():
    rng = np.random.default_rng(1)
    y = rng.normal(size=600)
    log = {"y": y, "p": y + rng.normal(size=600), "old": y + rng.normal(0, 2, 600)}
    result = evaluate(
        log | {"day": np.arange(600) // 100}, score="p", baseline="old", unit="day", parts=3
    )
    by_day = (abs(log["p"] - y) - abs(log["old"] - y)).reshape(6, 100).mean(axis=1)
    row = metric(result, "mae", table="comparisons")
    expected = stats.ttest_1samp(by_day, 0).confidence_interval()
    assert (row["ci_low"], row["ci_high"], row["verdict"]) == (*map(approx, expected), "better")


def test_equal_rows_are_not_taken_for_one_unit():
    rng, n = np.random.default_rng(2), 40_000
    y = rng.integers(0, 2, n)
    log = {"y": y, "p": y ^ (rng.random(n) < 0.2), "old": y ^ (rng.random(n) < 0.3)}
    row = metric(
        evaluate(log, score="p", baseline="old", parts=20), "accuracy", table="comparisons"
    )
    error = stats.sem((log["p"] == y).astype(int) - (log["old"] == y))
    assert row["ci_high"] - row["ci_low"] == approx(2 * 1.96 * error, rel=0.2)


def test_the_verdict_is_said_in_words():
    log = clicks(np.random.default_rng(3), 1_000, 0)
    log |= {"same": log["old"], "bad": log["old"][::-1], "half": log["user"] // 500}
    result = evaluate(log, score="p,same,bad", baseline="old")
    for name in ("auc", "log_loss"):
        verdicts = [metric(result, name, m, "comparisons")["verdict"] for m in ("p", "same", "bad")]
        assert verdicts == ["better", "cannot tell", "worse"]
    decided = [(one.tag, *one.subjects) for one in result.decisions[:3]]
    assert decided == [("Wins", "p"), ("Unclear", "same"), ("Loses", "bad")]
    row = metric(evaluate(log, score="p", baseline="old", unit="half"), "auc", table="comparisons")
    assert (row["ci_low"], row["reason"], row["verdict"]) == (None, "too_few_units", "cannot tell")
