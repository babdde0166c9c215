"""`ablate` says no more than its rows can show."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from scipy.special import expit

from tests.jobs.ablate.test_ablate import SMALL, ablate, lifted, planted
from tests.jobs.select.planted import IDS_OF_TIME, by_day
from tests.jobs.test_copies import REPEATS, events, repeated
from tests.sparkless import rows

DEFAULT = {"model": "lightgbm"}


@pytest.mark.parametrize("model", [DEFAULT, {"model_option": SMALL}, {"model": "tree"}], ids=str)
@pytest.mark.parametrize("seed", range(3))
def test_forty_rows_show_no_feature_to_be_useless(model, seed):
    result = ablate(planted(40, seed), in_use="a,site", features="left", **model)
    for row in rows(result, "ablation"):
        assert row["verdict"] != "no effect"
        assert row["ci_high"] - row["ci_low"] > 0.1
    assert not result.pruning["drop"].any()
    assert "40 rows are too few" in result.runs.warnings[0][-1]


def test_merged_rows_count_by_their_impressions():
    rng = np.random.default_rng(0)
    x, other, noise = rng.normal(size=(3, 20))
    clicks = rng.binomial(100_000, expit(0.8 * x - 4))
    log = {"x": x, "other": other, "noise": noise, "shown": np.full(20, 100_000), "n": clicks}
    options = {"impressions": "shown", "clicks": "n", "in_use": "x,other"}
    result = ablate(log, **options, **DEFAULT)
    assert lifted(result, "x")["lift"] > 0.02
    assert lifted(result, "x")["verdict"] in ("helps", "cannot tell")
    assert "x" not in set(result.pruning.feature[result.pruning["drop"]])
    # This model cannot split 20 rows, so all of its trials agree.
    stuck = ablate(log, **options, model_option=SMALL)
    assert set(stuck.ablation.verdict) == {"cannot tell"}
    assert not stuck.pruning["drop"].any()


def test_the_default_model_does_not_overfit_a_small_sample():
    rng, n = np.random.default_rng(0), 1_500
    log = pd.DataFrame(rng.normal(size=(n, 3)), columns=["a", "b", "noise"])
    p = expit(0.5 * log.a + 0.5 * log.b - 1)
    log["y"] = rng.random(n) < p
    best = -np.log(np.where(log.y, p, 1 - p)).mean()
    options = {"in_use": "a,noise", "features": "b"}
    own = lifted(ablate(log, **options, **DEFAULT), "b")
    fixed = ablate(log, **options, model_option="n_estimators=100")
    assert own["loss_with"] < 1.05 * best < 1.1 * best < lifted(fixed, "b")["loss_with"]
    assert own["verdict"] == "helps"
    assert "overfits" in fixed.runs.warnings[0][0]


@pytest.mark.parametrize("share", REPEATS.values(), ids=REPEATS)
@pytest.mark.parametrize("days", [0, 2])
def test_rows_delivered_twice_do_not_make_noise_help(share, days):
    once, options = events(days=days), {"in_use": "site", "features": "id,noise,real"}
    # Small leaves let the model learn single rows, as a larger one would.
    options["model_option"] = {"n_estimators": 10, "num_leaves": 60, "min_child_samples": 2}
    clean, copied = ablate(once, **options), ablate(repeated(once, share), **options)
    assert [lifted(copied, name)["verdict"] == "helps" for name in ("id", "noise")] == [False] * 2
    own, truth = lifted(copied, "real"), lifted(clean, "real")
    assert own["verdict"] == "helps"
    assert own["ci_high"] - own["ci_low"] > 0.7 * (truth["ci_high"] - truth["ci_low"])
    assert own["basis"] == truth["basis"]


def test_rows_that_are_merely_alike_are_not_held_out_together():
    rng, n = np.random.default_rng(0), 3_000
    a, b = rng.integers(0, 2, (2, n))
    result = ablate({"a": a, "b": b, "y": rng.random(n) < 0.2 + 0.6 * (a ^ b)}, in_use="a")
    assert lifted(result, "b")["lift"] == pytest.approx(0.278, abs=0.03)
    assert result.runs.copies[0] == 0


def test_a_row_without_a_unit_is_a_unit_of_its_own():
    log, options = events(), {"in_use": "site", "features": "real"}
    user = pa.array(np.arange(3_000) // 3, mask=np.arange(3_000) >= 300)
    own = lifted(ablate(log | {"user": user}, unit="user", **options), "real")
    by_row = lifted(ablate(log, **options), "real")
    assert (own["lift"], own["basis"]) == (pytest.approx(by_row["lift"], abs=0.015), "units")
    # As one unit, they would be predicted from the other 300 rows alone.
    assert own["loss_with"] == pytest.approx(by_row["loss_with"], rel=0.02)


@pytest.mark.parametrize("step", ["1D", "20min", "120D"])
def test_by_default_later_periods_judge_and_what_varies_by_day_can_help(step):
    result = ablate(by_day(step=step), in_use="by_row", features="weather,luck")
    assert set(result.ablation.feature[result.ablation.verdict == "helps"]) == {"by_row", "weather"}
    assert set(result.ablation.basis) == {"time"}


def test_no_id_of_time_helps():
    result = ablate(by_day(drift=6), in_use="by_row,weather", features=sorted(IDS_OF_TIME))
    # The rate drifts, so a model does gain by knowing which rows are the latest.
    assert lifted(result, "row_number")["ci_low"] > 0
    assert "helps" not in {lifted(result, name)["verdict"] for name in IDS_OF_TIME}
    [said] = [text for text in result.runs.warnings[0] if "when a row was logged" in text]
    assert all(repr(name) in said for name in IDS_OF_TIME)


def test_two_days_cannot_judge_what_is_constant_within_a_day():
    result = ablate(by_day(days=2, rows=3_000), in_use="by_row,weather", features="luck")
    assert lifted(result, "by_row")["verdict"] == "helps"
    assert lifted(result, "weather")["verdict"] == "cannot tell"
    assert not result.pruning["drop"].any()


@pytest.mark.slow
def test_intervals_allow_for_rows_of_one_day_moving_together():
    """The effect of `x` changes from day to day. Its lift over many days is known."""
    options = {"in_use": "flat", "features": "x", "model": "linear"}

    def log(days, seed):
        rng, day = np.random.default_rng(seed), np.arange(days * 200) // 200
        x, noise = rng.normal(size=(2, len(day)))
        y = x * rng.normal(0.5, 0.5, days)[day] + noise
        return {"dt": np.datetime64("2024-01-01") + day, "x": x, "flat": np.ones(len(x)), "y": y}

    found = [lifted(ablate(log(40, seed), **options), "x") for seed in range(30)]
    assert sum(row["ci_low"] < 0.25 / 1.5 < row["ci_high"] for row in found) >= 25
    assert sum(row["verdict"] == "helps" for row in found) >= 15
