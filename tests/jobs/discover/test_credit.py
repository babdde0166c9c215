"""The gains of a model's features on held-out rows, against LightGBM's own predictions."""

import lightgbm
import numpy as np
import pytest
from scipy.special import softmax

from logsieve.jobs.discover.credit import credited
from logsieve.models.boosting import Boosted

ROWS, ROUNDS = 4_000, 25


@pytest.mark.parametrize("classes", [0, 2, 3])
def test_the_gains_add_up_to_the_fall_of_the_loss_and_noise_gains_nothing(classes):
    rng = np.random.default_rng(classes)
    x, weight = rng.normal(size=(2 * ROWS, 3)), rng.uniform(0.5, 2, 2 * ROWS)
    y = 5 + 2 * x[:, 0] + (x[:, 1] > 0) + 2 * rng.normal(size=len(x))
    y = np.digitize(y, [4, 7][: classes - 1]) if classes else y
    options = {"objective": ["regression", "", "binary", "multiclass"][classes], "verbose": -1}
    options |= {"num_class": 3} if classes == 3 else {}
    booster = lightgbm.train(
        options, lightgbm.Dataset(x[ROWS:], y[ROWS:], weight=weight[ROWS:]), 40
    )
    model = Boosted(booster, np.arange(classes) if classes else None, [])
    x, y, weight = x[:ROWS], y[:ROWS], weight[:ROWS]
    found = credited(model, ROUNDS, x, y, weight)

    theirs = booster.predict(x, num_iteration=ROUNDS)
    np.testing.assert_allclose(found.predictions, theirs.reshape(ROWS, -1), 1e-4)
    if classes:
        overall = softmax(np.log(np.bincount(y, weight)))[y]
        fall = weight @ np.log(found.predict_proba(x)[np.arange(ROWS), y] / overall)
    else:
        fall = weight @ ((y - np.average(y, weights=weight)) ** 2 - (y - theirs) ** 2) / 2
    assert found.gains.sum() == pytest.approx(fall, rel=0.05)
    assert found.gains[0] > found.gains[1] > 30
    assert found.gains[2] < 3 < 30 < booster.feature_importance("gain", ROUNDS)[2] / 2
