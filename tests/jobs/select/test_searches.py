"""The searches on made-up costs, where the best subset is known."""

from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from logsieve.jobs.select.methods import searches
from logsieve.jobs.select.methods.searches import Costs, needed
from logsieve.jobs.select.options import WRAPPERS


def searched(method, cost, features, top, budget):
    asked = []

    def evaluate(subsets):
        asked.extend(subsets)
        return [(cost(subset),) for subset in subsets]

    return searches.search(method, Costs(evaluate, budget), range(features), top, seed=0), asked


def rugged(seed, features):
    pairs = np.random.default_rng(seed).normal(size=(features, features))
    return lambda subset: pairs[np.ix_(list(subset), list(subset))].sum()


@given(st.sampled_from(WRAPPERS), st.integers(1, 11), st.integers(1, 11), st.integers(0, 99))
def test_a_search_keeps_its_budget_and_trains_each_subset_once(method, features, top, seed):
    top = min(top, features)
    budget = needed(method, features, top)
    order, asked = searched(method, rugged(seed, features), features, top, budget)
    assert len(set(order)) == len(order) == top
    assert len(set(asked)) == len(asked) <= budget
    assert all(frozenset(order[:step]) in asked for step in range(1, top + 1))


@pytest.mark.parametrize("seed", range(3))
def test_exhaustive_finds_the_best(seed):
    cost = rugged(seed, 13)
    order, _ = searched("exhaustive", cost, 13, 5, 2_000)
    assert tuple(sorted(order)) == min(combinations(range(13), 5), key=cost)


@pytest.mark.parametrize("method", ["forward", "backward", "bidirectional", "random"])
def test_separate_merits_are_found_in_order(method):
    merits = np.random.default_rng(0).permutation(40)
    order, _ = searched(method, lambda subset: -merits[list(subset)].sum(), 40, 5, 2_000)
    assert order == np.argsort(-merits)[:5].tolist()


def test_only_forward_is_stuck_with_an_early_choice():
    """Feature 0 is the best alone, and is a blurred view of what 1 and 2 say together."""

    def cost(subset):
        together = 10 if {1, 2} <= subset else 5 * (0 in subset) + 2 * len(subset & {1, 2})
        return -together - 0.5 * (3 in subset) - 0.4 * (4 in subset)

    found = {method: set(searched(method, cost, 8, 4, 500)[0]) for method in WRAPPERS}
    assert found.pop("forward") == {0, 1, 2, 3}
    assert all(subset == {1, 2, 3, 4} for subset in found.values())
