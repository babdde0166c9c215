"""The declared metrics and diversity measures are exactly those that the jobs report."""

import numpy as np

from logsieve.measures.model_metrics import ENSEMBLE_MEASURES, METRICS, PAIR_MEASURES
from tests.sparkless import diversity, evaluate

RNG = np.random.default_rng(0)
LOG = {
    "y": RNG.integers(0, 2, 60),
    "kind": RNG.choice(list("abc"), 60),
    "price": RNG.random(60),
    "query": np.arange(60) // 6,
    **dict(zip("abc", RNG.dirichlet([1, 1, 1], 60).T, strict=True)),
}


def test_every_reported_metric_is_declared_and_every_declared_one_reported():
    results = [
        evaluate(LOG, score="a", group="query", at=3),
        evaluate(LOG, "kind", score="m=a,b,c"),
        evaluate(LOG, "price", score="a"),
    ]
    reported = {name for one in results for name in one.tables["metrics"]["metric"].to_pylist()}
    assert reported == set(METRICS)


def test_every_declared_diversity_measure_has_a_value():
    tables = diversity(LOG, score="a,b,c", threshold=0.3).tables
    assert all(tables["diversity_pairs"][name].null_count == 0 for name in PAIR_MEASURES)
    assert set(tables["diversity"]["measure"].to_pylist()) - set(PAIR_MEASURES) == set(
        ENSEMBLE_MEASURES
    )
