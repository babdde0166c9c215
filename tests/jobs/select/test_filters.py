"""mRMR and CFS against their definitions, worked out the slow way with scikit-learn."""

from itertools import combinations
from unittest import mock

import numpy as np
import pytest
from pytest import approx
from sklearn.metrics import adjusted_mutual_info_score, mutual_info_score
from sklearn.metrics.cluster import contingency_matrix, expected_mutual_information

from logsieve.jobs.screen.measures.pairs import Pairs
from tests.jobs.select.planted import chosen, planted, select, steps
from tests.sparkless import feature


def tangled(seed, rows=1_500, features=9):
    """Categories that are all noisy views of three causes of the label."""
    rng = np.random.default_rng(seed)
    causes = rng.normal(size=(3, rows))
    views = (rng.normal(size=(features, 3)) ** 3 / 2) @ causes + rng.normal(size=(features, rows))
    columns = {f"f{i}": np.clip(view, -3, 3).round().astype(str) for i, view in enumerate(views)}
    return columns, (causes.sum(axis=0) + rng.normal(size=rows) > 0).astype(int)


def adjusted_mi(a, b):
    chance = expected_mutual_information(contingency_matrix(a, b, sparse=True), len(a))
    return max(mutual_info_score(a, b) - chance, 0)


def slow_mrmr(columns, y, measure, quotient, start=(), top=6):
    order, scores = list(start), []
    while len(order) < top:
        now = {}
        for name in (name for name in columns if name not in order):
            shared = np.mean([measure(columns[name], columns[other]) for other in order] or [0])
            own = measure(columns[name], y)
            now[name] = own / (shared + 1e-4 * np.log(2)) if quotient and order else own - shared
        order.append(max(now, key=now.get))
        scores.append(now[order[-1]])
    return order[len(start) :], scores


@pytest.mark.parametrize("method", ["mrmr", "mrmr-quotient"])
@pytest.mark.parametrize("start", [[], ["f2", "f5"]])
def test_textbook_mrmr(method, start):
    columns, y = tangled(1)
    options = {"method": method, "relevance": "mi", "in_use": start, "top": 6 - len(start)}
    result = select(columns | {"y": y}, **options)
    order, scores = slow_mrmr(columns, y, mutual_info_score, method != "mrmr", start)
    assert (steps(result), steps(result, "score")) == (order, approx(scores))


def test_shuffles_come_close_to_the_exact_chance():
    columns, y = tangled(2)
    result = select(columns | {"y": y}, method="mrmr", top=6)
    # The features that the screen calls noise wait for all the others.
    clear = {name: x for name, x in columns.items() if feature(result, name)["verdict"] != "noise"}
    first, scores = slow_mrmr(clear, y, adjusted_mi, False, top=len(clear))
    rest, others = slow_mrmr(columns, y, adjusted_mi, False, start=first)
    assert steps(result) == first + rest
    assert steps(result, "score") == approx(scores + others, abs=1.5e-3)


def test_chance_corrected_merit():
    columns, y = tangled(3)
    result = select(columns | {"y": y}, method="cfs")
    own = [columns[name] for name in steps(result)]
    shared = sum(max(adjusted_mutual_info_score(*pair), 0) for pair in combinations(own, 2))
    merit = sum(adjusted_mutual_info_score(x, y) for x in own) / np.sqrt(len(own) + 2 * shared)
    assert len(own) > 1
    assert steps(result, "score")[-1] == approx(merit, rel=0.01)


def test_pearson_merit_is_the_correlation_of_the_sum():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(3, 2_000)) + 0.5 * rng.normal(size=2_000)
    x[2] = x[2] > 0
    y = x.sum(axis=0) + rng.normal(size=2_000)
    columns = {"a": 1e12 + x[0], "b": -x[1], "c": np.where(x[2], "yes", "no"), "y": y}
    columns["site"] = rng.choice(list("abc"), 2_000)
    result = select(columns, method="cfs", relevance="pearson")
    total = (x / x.std(axis=1, keepdims=True)).sum(axis=0)
    assert sorted(steps(result)) == ["a", "b", "c"]
    assert steps(result, "score")[-1] == approx(np.corrcoef(total, y)[0, 1], rel=1e-4)
    assert any("'site'" in text and "Pearson" in text for text in result.runs.warnings[0])


@pytest.mark.parametrize("method", ["mrmr", "mrmr-quotient"])
def test_only_plain_mi_picks_the_id(method):
    assert chosen(planted(), method=method, relevance="mi", top=1) == ["id"]
    assert chosen(planted(), method=method, top=1) in (["slope"], ["copy"])


def test_ties_go_to_the_earlier_column():
    log = planted()
    for first, second in (("slope", "copy"), ("copy", "slope")):
        columns = {name: log[name] for name in (first, second, "y")}
        assert chosen(columns, method="mrmr", top=2) == [first, second]


def test_cfs_drops_the_copy_that_the_textbook_merit_rewards():
    rng = np.random.default_rng(0)
    a, b = rng.integers(0, 2, (2, 4_000))
    y = rng.random(4_000) < 0.1 + 0.45 * a + 0.33 * b
    columns = {"a": a, "copy": 1 - a, "b": b, "y": y}
    assert len(chosen(columns, method="cfs", relevance="mi")) == 3
    assert sorted(chosen(columns, method="cfs")) in (["a", "b"], ["b", "copy"])


def test_a_weight_is_that_many_copies():
    columns, y = tangled(4, rows=400)
    weight = np.random.default_rng(0).integers(1, 5, 400)
    copies = {name: np.repeat(values, weight) for name, values in (columns | {"y": y}).items()}
    options = {"method": "mrmr,cfs", "relevance": "mi", "top": 4}
    weighted = select(columns | {"y": y, "w": weight}, weight="w", **options)
    copied = select(copies, **options)
    assert steps(weighted) == steps(copied)
    assert steps(weighted, "score") == approx(steps(copied, "score"))


def test_pairs_are_worked_out_only_as_the_search_asks():
    rng = np.random.default_rng(0)
    x = rng.integers(0, 2, (60, 3_000)).astype(float)
    columns = {f"x{i}": values for i, values in enumerate(x)} | {"y": x[:5].sum(axis=0) > 2}
    counting = {"autospec": True, "side_effect": Pairs.information}
    with mock.patch.object(Pairs, "information", **counting) as pairs:
        found = chosen(columns, method="mrmr", relevance="mi", top=5)
    assert sorted(found) == [f"x{i}" for i in range(5)]
    assert pairs.call_count == 10
