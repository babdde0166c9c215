"""`ablate` says no more than its rows can show."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from tests.jobs.ablate.test_ablate import SMALL, ablate, lifted, planted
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
