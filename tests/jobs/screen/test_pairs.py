"""Crosses, the row sample, and what is said of pairs."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from pytest import approx
from scipy.special import expit
from sklearn import metrics

from logsieve.columns.spec import Column
from logsieve.jobs.screen.task import ScreenJob
from logsieve.measures.target import LabelRules
from logsieve.state.entries import Roles
from logsieve.state.subjects import LabelStates
from tests.sparkless import feature, rows, screen

N = 16_000


@pytest.fixture(scope="module")
def log():
    rng = np.random.default_rng(0)
    x, other, level = rng.normal(size=N), rng.normal(size=N), rng.integers(0, 30, N)
    return pd.DataFrame(
        {
            "y": (rng.random(N) < expit(x + other + rng.normal(size=30)[level] - 3)).astype(int),
            "x": x,
            "x_scaled": 1e9 - 3 * x + rng.normal(0, 0.5, N),
            "x_cubed": x**3,
            "mix": np.where(rng.random(N) < 0.1, np.nan, x + other),
            "level": [f"v{value}" for value in level],
            "level_id": rng.permutation(1_000)[level],
            "w": rng.exponential(size=N),
        }
    )


def pair(result, *names):
    [row] = [
        r for r in rows(result, "feature_pairs") if {r["feature_a"], r["feature_b"]} == set(names)
    ]
    return row


def test_a_small_input_gives_exact_pairs(log):
    result = screen(log, exclude="w", parts=5, shards=2)
    row, buckets = pair(result, "x", "mix"), pd.qcut(log.x, 16, labels=False)
    assert (row["pearson"], row["exact"]) == (approx(log.x.corr(log.mix)), True)
    assert pair(result, "x", "x_scaled")["pearson"] == approx(log.x.corr(log.x_scaled))
    row = pair(result, "x", "level")
    assert row["mi"] == approx(metrics.mutual_info_score(buckets, log.level))
    assert row["su"] == approx(metrics.normalized_mutual_info_score(buckets, log.level))
    assert row["undefined"]["pearson"] == "categorical"


@pytest.mark.parametrize("sample_rows", [None, 2_000])
def test_a_repeat_is_redundant_with_its_stronger_twin(log, sample_rows):
    result = screen(log, exclude="w", sample_rows=sample_rows, parts=3)
    twins = {row["feature"]: row["redundant_with"] for row in rows(result, "features")}
    assert twins == dict.fromkeys(twins) | {"x_scaled": "x", "x_cubed": "x", "level_id": "level"}
    assert feature(result, "x_scaled")["verdict"] == "redundant"
    assert feature(result, "x_scaled")["why"].startswith("It repeats x (r = -0.99)")


def test_the_user_sets_how_close_a_twin_is(log):
    assert feature(screen(log, exclude="w", redundant_from=0.999), "x_scaled")["verdict"] == "keep"


def test_unrelated_columns_of_many_levels_are_no_twins():
    rng = np.random.default_rng(1)
    a, b = rng.integers(0, 5_000, (2, 200_000))
    y = rng.random(len(a)) < expit(rng.normal(size=5_000)[a] + rng.normal(size=5_000)[b])
    result = screen({"a": a, "b": b, "copy": -a, "y": y}, sample_rows=800)
    assert pair(result, "a", "b")["su"] > 0.95
    assert {row["feature"]: row["verdict"] for row in rows(result, "features")} == {
        "a": "keep",
        "b": "keep",
        "copy": "redundant",
    }


def test_the_sample_is_bounded_seeded_and_unbiased(log):
    log = log.assign(y=(log.x + log.x_scaled - 1e9 > 3.5).astype(int), w=log.w * np.exp(-log.x))
    options = {"features": "x,mix", "weight": "w", "sample_rows": 1_000, "parts": 6}
    found = [pair(screen(log, seed=seed, **options), "x", "mix") for seed in (0, 0, *range(1, 15))]
    assert (found[0]["pearson"], found[0]["exact"]) == (found[1]["pearson"], False)
    spread = np.cov(log.dropna()[["x", "mix"]].T, aweights=log.dropna().w)
    expected = spread[0, 1] / np.sqrt(spread[0, 0] * spread[1, 1])
    assert np.mean([row["pearson"] for row in found]) == approx(expected, abs=0.012)
    assert 1_000 <= rows(screen(log, **options), "runs")[0]["sample_rows"] <= 1_500


def test_tasks_that_hand_on_only_a_share_still_weigh_the_rows_rightly():
    job = ScreenJob(
        [(Roles(Column("y", "y", "integer")), LabelRules("y"))],
        [],
        sample_rows=2_000,
        sample_quota=300,
    )
    rng = np.random.default_rng(3)
    chunks = [pa.table({"y": (rng.random(n) < 0.05).astype(int)}) for n in (200, 9_000, 40_000)]
    merged = LabelStates.merge([job.accumulate(chunk).split(1)[0] for chunk in chunks])
    sample = merged.by_label[0].states["sample"][""]
    by_class = np.bincount(sample.columns["label"], sample.represented())
    assert by_class == approx(np.bincount(pa.concat_tables(chunks)["y"]), rel=0.2)
    assert len(sample) < 600


def test_equal_rows_are_sampled_one_by_one():
    result = screen(
        {"a": [0, 1] * 5_000, "b": [0, 1, 1, 1] * 2_500, "y": [0] * 9_999 + [1]}, sample_rows=999
    )
    assert rows(result, "runs")[0]["sample_rows"] == approx(1_000, abs=1)
    assert pair(result, "a", "b")["pearson"] == approx(3**-0.5, abs=0.06)


@pytest.fixture(scope="module")
def xor():
    rng = np.random.default_rng(2)
    columns = {f"n{i}": rng.normal(size=N) for i in range(20)}
    columns |= {"a": rng.choice(["l", "r"], N), "b": rng.normal(size=N)}
    columns |= {"strong": rng.integers(0, 4, N), "also": rng.integers(0, 4, N)}
    hit = (columns["a"] == "l") ^ (columns["b"] > 0)
    return columns | {
        "y": rng.random(N) < expit(hit + (columns["strong"] + columns["also"]) / 4 - 1.3)
    }


def test_a_cross_is_judged_against_its_better_parent(xor):
    result = screen(
        xor, features="also", cross=["a,b", "strong,n0", ["strong", "a"]], parts=3, shards=2
    )
    assert [feature(result, name)["verdict"] for name in ("a*b", "a", "b")] == [
        "keep",
        "needed",
        "needed",
    ]
    for name in ("strong*n0", "strong*a"):
        row = feature(result, name)
        assert (row["verdict"], row["redundant_with"]) == ("redundant", "strong")
        assert row["gain_over_parent"] == approx(row["gain"] - feature(result, "strong")["gain"])
    joined = np.char.add(xor["strong"].astype(str), xor["a"])
    assert feature(result, "strong*a")["mi"] == approx(metrics.mutual_info_score(joined, xor["y"]))


def test_a_cross_keeps_all_combinations_apart():
    columns = {
        "a": ["x × y", "x", "(missing)", None],
        "b": ["z", "y × z", "1", "1"],
        "y": [0, 1, 0, 1],
    }
    assert feature(screen(columns, cross="a,b"), "a*b")["levels"] == 4


def test_the_search_finds_an_xor_and_nothing_else(xor):
    result = screen(xor, search_crosses=True, pairs=0, parts=3)
    assert [{r["feature_a"], r["feature_b"]} for r in rows(result, "feature_pairs")] == [{"a", "b"}]
    assert "add --cross" in " ".join(repr(result).split())
