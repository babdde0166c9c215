"""The interval of a lift on later rows."""

import numpy as np
import pytest

from logsieve.jobs.discover.promise import drift, interval


def share_held(spread, widened):
    """Four stretches give an interval around the last one's lift. Does it hold the true next?"""
    rng, error, held = np.random.default_rng(0), 0.005, []
    for true in 0.1 * rng.lognormal(0, spread, (2_000, 5)):
        seen = true[:4] + rng.normal(0, error, 4)
        low, high = interval(seen[-1], 1.96 * error, drift(seen, error) * widened)
        held.append(low < true[4] < high)
    return np.mean(held)


def test_it_holds_the_lift_of_a_later_stretch_where_chance_alone_does_not():
    assert share_held(0.25, widened=False) < 0.35
    assert share_held(0.25, widened=True) > 0.85
    assert share_held(0, widened=True) > 0.95


def test_only_chance_decides_whether_it_holds_zero():
    assert interval(0.1, 0.02, 0) == pytest.approx((0.08, 0.12))
    assert interval(0.1, 0.02, 5)[0] > 0 > interval(0.01, 0.02, 0)[0]
