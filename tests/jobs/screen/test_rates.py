"""`feature_rates` against scipy, and against the rows themselves."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy import special, stats
from sklearn.linear_model import LogisticRegression

from tests.sparkless import rows, screen


def rates(result, **matching):
    return rows(result, "feature_rates", **{"feature": "x", "segment": None} | matching)


def ends(row):
    return approx((row["ci_low"], row["ci_high"]), abs=1e-9)


def wilson(positives, events):
    return tuple(stats.binomtest(int(positives), int(events)).proportion_ci(method="wilson"))


@pytest.fixture
def rng():
    return np.random.default_rng(5)


def test_the_interval_of_a_rate_is_wilsons(rng):
    x = rng.choice(["a", "b", "never", "always"], 500)
    y = np.select([x == "never", x == "always"], [0, 1], rng.random(500) < 0.3)
    found = rates(screen({"x": x, "y": y}, parts=3, shards=2))
    assert len(found) == 4
    for row in found:
        own = y[x == row["level"]]
        assert (row["count"], row["label_mean"]) == approx((len(own), own.mean()))
        assert wilson(own.sum(), len(own)) == ends(row)
        assert row["baseline_mean"] is None


def test_merged_rows_equal_their_events():
    log = {"x": ["a", "a", "b"], "shown": [100, 300, 50], "clicked": [7, 13, 0]}
    a, b = rates(screen(log, impressions="shown", clicks="clicked"))
    assert wilson(20, 400) == ends(a)
    assert wilson(0, 50) == ends(b)


def test_sampled_negatives_move_the_odds_and_add_no_evidence():
    [row] = rates(screen({"x": ["a"] * 100, "y": [1] * 40 + [0] * 60}, negative_rate=0.1))
    assert row["label_mean"] == approx(40 / 640)
    assert tuple(p / (p + 10 * (1 - p)) for p in wilson(40, 100)) == ends(row)


@pytest.mark.parametrize("task", ["binary", "continuous"])
def test_intervals_cover_the_truth_under_uneven_weights(rng, task):
    size = 12_000
    y = rng.random(size) < 0.3 if task == "binary" else rng.normal(0.3, 2, size)
    log = {f"x{i}": rng.integers(0, 20, size) for i in range(30)}
    result = screen(log | {"y": y, "w": rng.exponential(50, size)}, weight="w", categorical="x*")
    found = rows(result, "feature_rates")
    assert 0.92 < np.mean([row["ci_low"] < 0.3 < row["ci_high"] for row in found]) < 0.98


def test_a_continuous_label_has_its_mean_and_students_interval(rng):
    x = np.append(rng.choice(["a", "b"], 300), "once")
    y = 1e6 + rng.normal(0, 1, 301) + (x == "a")
    *found, once = rates(screen({"x": x, "y": y}, parts=3))
    for row in found:
        own = y[x == row["level"]]
        assert row["label_mean"] == approx(own.mean(), abs=1e-8)
        assert tuple(stats.ttest_1samp(own, 0).confidence_interval()) == ends(row)
    assert (once["label_mean"], once["ci_low"]) == (approx(y[-1], abs=1e-8), None)


def test_each_of_the_heaviest_classes_has_its_share(rng):
    x, y = rng.choice(["a", "b"], 900), np.repeat(list("ABCDEFGHIJ"), [110] * 8 + [10] * 2)
    found = rates(screen({"x": x, "y": y}), level="a")
    assert [row["class"] for row in found] == list("ABCDEFGH")
    for row in found:
        assert wilson((y[x == "a"] == row["class"]).sum(), (x == "a").sum()) == ends(row)


def test_the_baselines_mean_is_that_of_the_recalibrated_scores(rng):
    x, z = rng.choice(["a", "b", "c"], 4_000), rng.normal(-1, 1, 4_000).round(2)
    z += x == "a"
    y = rng.random(4_000) < special.expit(z + (x == "b"))
    log = {"x": x, "y": y, "p": special.expit(z / 2)}
    fit = LogisticRegression(C=1e9, tol=1e-10).fit(z[:, None], y).predict_proba(z[:, None])[:, 1]
    found = {row["level"]: row["baseline_mean"] for row in rates(screen(log, baseline="p"))}
    assert found == approx({level: fit[x == level].mean() for level in "abc"}, abs=1e-5)
    within_groups = screen(log | {"g": np.arange(4_000) // 10}, baseline="p", group="g")
    assert {row["baseline_mean"] for row in rates(within_groups)} == {None}


def test_segments_share_the_buckets_of_all_rows(rng):
    size = 20_000
    side = rng.choice(["left", "right"], size)
    x = np.where(rng.random(size) < 0.1 * (side == "left"), np.nan, rng.normal(side == "left", 1))
    ids = np.minimum(rng.zipf(1.5, size), 60) * np.where(side == "left", 7, 14)
    log = pd.DataFrame({"x": x, "id": ids, "side": side, "y": rng.random(size) < ids % 5 / 6})
    result = screen(dict(log.items()), segment_by="side", categorical="id", parts=3, shards=2)
    listed = [int(row["level"]) for row in rates(result, feature="id", bucket_kind="value")]
    assert len(listed) == 30
    for name, own in log.groupby("side"):
        for column in ("x", "id"):
            found = rates(result, feature=column, segment=name)
            assert sum(row["count"] for row in found) == len(own)
            for row in found:
                [whole] = rates(result, feature=column, bucket_index=row["bucket_index"])
                assert (row["lower"], row["level"]) == (whole["lower"], whole["level"])
                if row["bucket_kind"] != "value":
                    inside = own.x.isna() if column == "x" else ~own.id.isin(listed)
                elif column == "x":
                    inside = own.x.between(row["lower"], row["upper"])
                else:
                    inside = own.id == int(row["level"])
                assert row["count"] == inside.sum()
                assert row["label_mean"] == approx(own.y[inside].mean())
