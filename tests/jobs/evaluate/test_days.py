"""Intervals when the rows of one day move together, by simulation and on the flights."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy import stats
from scipy.special import expit
from sklearn.metrics import roc_auc_score

from tests.bench import real_logs
from tests.sparkless import assert_same_tables, diversity, evaluate, metric, rows

AGAINST = {"score": "p", "baseline": "old"}
START = pd.Timestamp("2004-05-01")


@pytest.fixture(autouse=True)
def short_curves(monkeypatch):
    monkeypatch.setattr("logsieve.jobs.evaluate.measures.curves.CURVE_POINTS", 2)


def served(rng, days, n=3_000, by_day=0.5, by_user=0.0, users=100, uneven=0.0):
    """Two equal models, each of which is better on some days, and for some users."""
    volume = rng.lognormal(0, uneven, days)
    day, user = rng.choice(days, n, p=volume / volume.sum()), rng.integers(0, users, n)
    logit = rng.normal(-0.7, 1, n)
    tilt = rng.normal(0, by_day, days)[day] + rng.normal(0, by_user, users)[user]
    log = {"ts": START + pd.to_timedelta(day + rng.random(n), "D").floor("s"), "user": user}
    for name, sign in (("p", 1), ("old", -1)):
        log[name] = expit(logit + rng.normal(size=n) * 2 * expit(sign * tilt))
    return pd.DataFrame(log | {"y": rng.random(n) < expit(logit)})


def compared(log, name="log_loss", **options):
    return metric(evaluate(log, **AGAINST, **options), name, table="comparisons")


def width(row):
    return row["ci_high"] - row["ci_low"]


def coverage(runs, days, options=None, names=("auc", "log_loss"), **world):
    """How often each interval holds the true difference, which is 0."""
    rng, held = np.random.default_rng(days), []
    for _ in range(runs):
        result = evaluate(served(rng, days, **world), **AGAINST, **(options or {}))
        held.append(
            [metric(result, n, table="comparisons")["verdict"] == "cannot tell" for n in names]
        )
    return np.mean(held, axis=0)


@pytest.mark.slow
@pytest.mark.parametrize("days", [2, 7, 60])
def test_intervals_cover_with_days_and_with_users_too(days):
    assert coverage(100, days).min() >= 0.9
    assert coverage(100, days, {"unit": "user"}, by_user=0.7, uneven=0.3).min() >= 0.9


def test_equal_models_are_told_apart_only_if_the_time_is_ignored():
    world = {"n": 20_000, "by_day": 1}
    assert coverage(6, 7, **world).min() > 0.8
    assert coverage(6, 7, {"time": "none"}, **world).max() < 0.6


@pytest.mark.parametrize("days", [2, 7, 30])
def test_it_is_the_paired_t_interval_over_days(days):
    rng, day = np.random.default_rng(days), np.arange(days * 200) // 200
    y, noise = rng.normal(size=(2, len(day)))
    log = {"y": y, "p": y + noise * (1 + day % 2), "old": y + noise[::-1]}
    row = compared(log | {"dt": START + pd.to_timedelta(day, "D")}, "mae", parts=3)
    by_day = (abs(log["p"] - y) - abs(log["old"] - y)).reshape(days, -1).mean(axis=1)
    test = stats.ttest_1samp(by_day, 0)
    assert (row["ci_low"], row["ci_high"]) == approx(tuple(test.confidence_interval()))
    assert (row["p_value"], row["basis"], row["stretches"]) == (approx(test.pvalue), "time", days)


def test_users_and_days_both_widen_the_interval():
    log = served(np.random.default_rng(0), 30, 40_000, by_day=0.5, by_user=0.5, users=30)
    both = compared(log, unit="user")
    days, users = compared(log), compared(log, unit="user", time="none")
    assert both["basis"] == "units_and_time"
    assert width(both) == approx(np.hypot(width(days), width(users)), rel=0.25)
    assert width(both) > 1.1 * max(width(days), width(users))
    assert compared(log.assign(user=log.user % 3), unit="user")["reason"] == "too_few_units"


@pytest.mark.parametrize(
    ("days", "noun", "named"), [(1, "hour", 1), (400, "day", 400), (7_300, "day", 16)]
)
def test_any_span_works(days, noun, named):
    log = served(np.random.default_rng(0), days, 6_000)
    result = evaluate(log, **AGAINST)
    assert f"rows of one {noun} moving together" in " ".join(repr(result).split())
    assert metric(result, "auc", table="comparisons")["stretches"] == (24 if days == 1 else 16)
    assert not rows(result, "by_day")
    by_day = rows(evaluate(log, score="p", time="ts"), "by_day", metric="log_loss")
    assert (len(by_day), by_day[0]["day"][:7]) == (named, "2004-05")


@pytest.mark.parametrize(
    ("values", "names"),
    [
        ([20240501, 20240502], ["20240501", "20240502"]),
        (["2024-05-01", "2024-05-02"], ["2024-05-01", "2024-05-02"]),
        (["2024-05-01"] * 2, ["2024-05-01"]),
        ([1_714_521_600, 1_714_611_600], ["2024-05-01", "2024-05-02"]),
        ([9.5, 10.5], ["9", "10"]),
        ([7, 7], ["7"]),
    ],
)
def test_days_are_named_as_the_column_spells_them(values, names):
    log = served(np.random.default_rng(0), 1, 400).assign(ts=values * 200)
    result = evaluate(log, time="ts", **AGAINST)
    assert [row["day"] for row in rows(result, "by_day", model="p", metric="auc")] == names


@pytest.mark.parametrize("options", [{}, {"time": "ts"}])
def test_rows_without_a_time_stay_in_the_metrics(options):
    log = served(np.random.default_rng(0), 7)
    log["ts"] = log.ts.mask(log.index % 20 == 0)
    result = evaluate(log, **AGAINST, **options)
    assert (result.runs.rows_used[0], result.runs.time[0]) == (len(log), "ts")
    assert_same_tables(result, evaluate(log, time="none", **AGAINST), ["comparisons", "by_day"])
    assert diversity(log, score="p,old", **options).blend.rows[0] == len(log)


def test_a_calibration_is_not_worse_for_a_few_busy_days():
    """Over many days the two are off by as much, to either side."""
    rng, day = np.random.default_rng(0), np.arange(20_000) // 4_000
    rate = 0.2 * np.array([1.4, 0.8, 1.3, 0.9, 1.2])[day]
    log = {"dt": START + pd.to_timedelta(day, "D"), "y": rng.random(len(day)) < rate}
    score = 0.2 * rng.uniform(0.9, 1.1, len(day))
    log |= {"p": score / 1.05, "old": score * 1.05}
    assert compared(log, "calibration")["verdict"] == "cannot tell"
    assert compared(log, "calibration", time="none")["verdict"] == "worse"


def test_the_gate_stops_a_model_that_loses_on_both_of_two_days():
    def gated(*errors):
        rng, day = np.random.default_rng(0), np.arange(4_000) % 2
        y, a, b = rng.normal(size=(3, len(day)))
        log = {"y": y, "p": y + a * np.take(errors, day), "old": y + b}
        return evaluate(log | {"dt": START + pd.to_timedelta(day, "D")}, fail_on="any", **AGAINST)

    result = gated(1.3, 1.5)
    assert metric(result, "rmse", table="comparisons")["verdict"] == "cannot tell"
    assert list(result.runs.failed_on[0]) == ["overall"]
    said = " ".join(repr(result).split())
    assert "2 days say little about other days" in said
    assert "It is clearly worse in RMSE and MAE on these rows" in said
    assert not len(gated(0.9, 1.6).runs.failed_on[0])


def test_a_unit_that_is_the_day_counts_once():
    log = served(np.random.default_rng(0), 12).assign(dt=lambda log: log.ts.dt.floor("D"))
    assert width(compared(log, unit="dt")) == approx(width(compared(log)), rel=0.25)


def test_rows_that_lie_in_one_day_of_many_keep_their_interval():
    log = served(np.random.default_rng(0), 30, 30_000, by_day=0)
    log["launch"] = log.ts < START + pd.Timedelta(days=1)
    result = evaluate(log, segment_by="launch", **AGAINST)
    row = metric(result, "log_loss", table="comparisons", segment="true")
    assert (row["basis"], row["stretches"]) == ("sample", None)
    assert width(row) == approx(width(compared(log[log.launch], time="none")), rel=0.4)


def test_metrics_by_group_allow_for_days():
    log = served(np.random.default_rng(0), 20, 30_000, by_day=1.5, users=60)
    log["query"] = log.ts.dt.day * 100 + log.user
    by_query = [compared(log, "group_auc", group="query", time=t) for t in ("ts", "none")]
    assert width(by_query[0]) > 2 * width(by_query[1])
    # A user's rows span all days, and must not all count in the first.
    assert compared(log, "group_auc", group="user", parts=3)["stretches"] > 15


@pytest.mark.parametrize("time", ["ts", "none"])
def test_copies_narrow_no_interval(time):
    log = served(np.random.default_rng(0), 30, 3_000, by_day=0)
    copied = pd.concat([log] * 4, ignore_index=True)
    once, often = (compared(own, time=time, parts=2) for own in (log, copied))
    assert width(often) == approx(width(once), rel=0.25)
    once, often = (diversity(own, score="p,old", time=time) for own in (log, copied))
    assert width(often.blend.iloc[0]) == approx(width(once.blend.iloc[0]), rel=0.25)
    assert (once.runs.copies[0], often.runs.copies[0]) == (0, approx(0.75, abs=0.02))


def test_a_blend_is_judged_on_later_days():
    """Each model is the better one in half of the log, so the past gives the wrong weights."""
    rng, n = np.random.default_rng(0), 20_000
    y, is_late = rng.normal(size=n), np.arange(n) >= n / 2
    log = {"y": y, "dt": START + pd.to_timedelta(np.arange(n) // 1_000, "D")}
    log["a"] = y + rng.normal(size=n) * np.where(is_late, 2, 0.2)
    log["b"] = y + rng.normal(size=n) * np.where(is_late, 0.2, 2)
    [timed, shuffled] = (
        rows(diversity(log, score="a,b", time=t), "blend")[0] for t in ("dt", "none")
    )
    assert (timed["basis"], shuffled["basis"]) == ("time", "rows")
    assert shuffled["gain"] == approx(0.5, abs=0.02)
    assert timed["gain"] < 0.42
    assert width(timed) > 5 * width(shuffled)


@pytest.mark.slow
def test_the_interval_on_flights_is_that_of_a_bootstrap_by_days():
    flights = real_logs.flights()
    earlier, later = flights.split()
    later = later[later.ts < later.ts.min().ceil("D") + pd.Timedelta(days=29)]
    inputs = {"old": real_logs.SCHEDULE, "p": real_logs.SCHEDULE + real_logs.WEATHER}
    scores = {n: real_logs.predictions(earlier[::4], later, "late", f) for n, f in inputs.items()}
    log = pd.DataFrame({"ts": later.ts, "y": later.late, **scores})
    day, rng = pd.factorize(log.ts.dt.floor("D"))[0], np.random.default_rng(0)
    gaps = []
    for weight in rng.multinomial(30, np.full(30, 1 / 30), 200)[:, day]:
        new, old = (roc_auc_score(log.y, log[n], sample_weight=weight) for n in ("p", "old"))
        gaps.append(new - old)
    assert width(compared(log, "auc")) == approx(3.92 * np.std(gaps), rel=0.25)
    assert width(compared(log, "auc", time="none")) < 0.5 * 3.92 * np.std(gaps)
