from itertools import permutations

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from sklearn import metrics as sk

from logsieve.state import lists
from tests.sparkless import assert_same_tables, evaluate, metric, rows


def ranked(grades, scores, **options):
    columns = {"y": grades, "p": scores, "q": [0] * len(grades)}
    return evaluate(columns, score="p", group="q", task="ranking", **options)


def test_ndcg_with_either_gain():
    assert metric(ranked([1, 3], [2, 1]), "ndcg", at=10) == approx(0.7098, abs=5e-5)
    assert metric(ranked([1, 3], [2, 1], ndcg_gain="linear"), "ndcg", at=10) == approx(
        0.7967, abs=5e-5
    )


def test_booleans_are_grades():
    assert metric(ranked([False, True], [2, 1]), "map", at=10) == approx(0.5)


def test_a_constant_model_earns_nothing():
    result = ranked([1, 0, 0], [5, 5, 5], at="1,3")
    assert [metric(result, "ndcg", at=k) for k in (3, 1)] == approx([0.7103, 0.3333], abs=5e-5)


def test_group_auc_by_rows_and_by_users():
    columns = {"u": list("AABBBBC"), "y": [0, 1, 1, 0, 1, 0, 1], "p": [1, 2, 1, 2, 3, 4, 1]}
    for weight, expected in (("rows", 0.5), ("equal", 0.625)):
        result = evaluate(columns, score="p", group="u", group_weight=weight, parts=3, shards=2)
        assert (metric(result, "group_auc"), metric(result, "group_auc_skipped")) == (expected, 1)


@pytest.mark.parametrize("divisor", ["min", "relevant", "returned"])
@pytest.mark.parametrize("seed", range(4))
def test_ties_share_the_mean_over_all_their_orders(seed, divisor):
    rng = np.random.default_rng(seed)
    y, p = np.append(rng.integers(0, 2, 5), 1), rng.integers(0, 3, 6)
    result = ranked(y, p, at=[1, 4, 9], ap_divisor=divisor)
    orders = np.array(
        [y[list(o)] for o in permutations(range(6)) if (np.diff(p[list(o)]) <= 0).all()]
    )
    precision = orders.cumsum(axis=1) / np.arange(1, 7)
    for k in (1, 4, 9):
        by = {"min": min(y.sum(), k), "relevant": y.sum(), "returned": min(6, k)}[divisor]
        assert metric(result, "map", at=k) == approx((precision * orders)[:, :k].sum(1).mean() / by)
        assert metric(result, "precision_at_k", at=k) == approx(orders[:, :k].sum(1).mean() / k)


@pytest.fixture(scope="module")
def queries():
    rng = np.random.default_rng(0)
    y = rng.choice(4, 1_500, p=[0.8, 0.1, 0.06, 0.04])
    p = y + rng.normal(0, 2, len(y))
    return pd.DataFrame(
        {"q": rng.integers(0, 100, len(y)).astype(str), "y": y, "p": p, "t": p.round()}
    )


@pytest.mark.parametrize("empty", ["skip", "zero"])
def test_against_scikit_learn(queries, empty):
    options = {"task": "ranking", "group": "q", "at": 5, "empty_queries": empty}
    result = evaluate(queries, score="p,t", parts=5, shards=3, **options)
    groups = [g for _, g in queries.groupby("q") if g.y.any() or empty == "zero"]
    assert (
        metric(result, "queries_without_relevant") == (queries.groupby("q").y.max() == 0).sum() > 0
    )
    for name, reference in (("ndcg", sk.ndcg_score), ("dcg", sk.dcg_score)):
        expected = np.mean([reference([2**g.y - 1], [g.t], k=5) for g in groups])
        assert metric(result, name, "t", at=5) == approx(expected)
    each = [sk.average_precision_score(g.y > 0, g.p) if g.y.any() else 0 for g in groups]
    assert metric(result, "map") == approx(np.mean(each))


def test_weights_and_merged_rows_are_copies(queries):
    log = queries.assign(y=(queries.y > 0).astype(int), w=queries.index % 3 + 1)
    options = {"score": "t", "group": "q", "at": 4}
    copied = evaluate(log.loc[log.index.repeat(log.w)], **options)
    merged = evaluate(log.assign(k=log.y * log.w), impressions="w", clicks="k", **options)
    assert_same_tables(evaluate(log, weight="w", parts=3, shards=2, **options), copied)
    assert_same_tables(merged, copied, ignoring=["label"])
    both = [g for _, g in log.groupby("q") if g.y.nunique() == 2]
    each = [sk.roc_auc_score(g.y, g.t, sample_weight=g.w) for g in both]
    assert metric(copied, "group_auc", "t") == approx(
        np.average(each, weights=[g.w.sum() for g in both])
    )


def test_a_huge_group_is_condensed_and_keeps_its_top_exact(monkeypatch):
    rng, n = np.random.default_rng(1), 300_000
    p = 0.25 + rng.random(n) / 8
    log = {
        "p": p,
        "y": (rng.random(n) < p * 2).astype(int),
        "q": np.maximum(np.arange(n) - n + 900, 0) // 9,
    }
    options, sizes, condense = {"score": "p", "group": "q", "at": 20}, [], lists.Lists.condensed

    def watched(self):
        sizes.append(len(condensed := condense(self)))
        return condensed

    with monkeypatch.context() as patch:
        patch.setattr(lists.Lists, "condensed", watched)
        whole = evaluate(log, **options)
    assert max(sizes) < n / 4
    assert_same_tables(whole, evaluate(log, parts=4, shards=2, **options))
    monkeypatch.setattr(lists, "HUGE_GROUP", n)
    exact = evaluate(log, **options)
    for name in ("ndcg", "map", "precision_at_k"):
        assert metric(whole, name, at=20) == approx(metric(exact, name, at=20), rel=1e-9)
    assert metric(whole, "group_auc") == approx(metric(exact, "group_auc"), abs=1e-6)


def test_rows_without_a_group_are_counted():
    result = evaluate(
        {"y": [0, 1, 1], "p": [0.1, 0.2, 0.05], "q": ["a", "a", None]}, score="p", group="q"
    )
    assert (metric(result, "group_auc"), metric(result, "auc")) == (1, 0.5)
    assert "1 row with no group" in rows(result, "runs")[0]["warnings"][0]


def trec(data, judgments, how):
    def read(name, columns):
        return pd.read_csv(data / "trec-eval" / name, sep=r"\s+", names=columns.split())

    run = read("results.test", "q Q0 doc rank score run").sort_values(["score", "doc"])
    # trec_eval breaks ties by the document's id.
    run["p"] = np.arange(len(run), dtype=float)
    judged = read(judgments, "q unused doc y")
    log = run.merge(judged, how, ["q", "doc"]).fillna({"y": 0})
    returned = log[log.p.notna() & (log.y > 0)].groupby("q").size()
    return log.assign(rest=log.q.map(judged[judged.y > 0].groupby("q").size() - returned))


def test_trec_eval_with_a_count_of_unreturned_items(data):
    options = {"score": "p", "group": "q", "task": "ranking", "unreturned": "rest", "parts": 3}
    result = evaluate(trec(data, "qrels.test", "left"), ap_divisor="relevant", **options)
    found = [metric(result, name, at=10) for name in ("ndcg", "map", "precision_at_k")]
    assert [*found, metric(result, "map")] == approx([0.3016, 0.0259, 0.3000, 0.1785], abs=5e-5)
    result = evaluate(trec(data, "qrels.test", "left"), **options)
    assert metric(result, "map", at=10) == approx(0.212116, abs=1e-6)


@pytest.mark.parametrize(("gain", "expected"), [("linear", 0.2656), ("exponential", 0.255303)])
def test_trec_eval_with_graded_items_that_were_not_returned(data, gain, expected):
    options = {"group": "q", "task": "ranking", "null_scores": "unreturned", "ndcg_gain": gain}
    result = evaluate(
        trec(data, "qrels.rel_level", "outer"), score="p", parts=3, shards=2, **options
    )
    assert metric(result, "ndcg", at=10) == approx(expected, abs=5e-5)
