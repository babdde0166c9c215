"""A float32 is the number that it spells, so it meets a typed number as that text would."""

import numpy as np
import pyarrow as pa
from pytest import approx

from tests.jobs.nightly.warehouse import day, nightly
from tests.sparkless import assert_same_tables, diversity, evaluate, metric, rows

# As float32, 0.7 and 0.9 lie below the float64 of the same spelling, and 0.1 and 0.3 above it.
LOG = {
    "y": [0, 0, 1, 0, 1, 1],
    "p": [0.1, 0.3, 0.7, 0.7, 0.9, 0.9],
    "q": [0.7, 0.1, 0.9, 0.3, 0.7, 0.3],
    "w": [0.1, 0.7, 0.3, 0.9, 0.7, 0.1],
    "s": [0.1, 0.7, 0.1, 0.7, 0.1, 0.7],
}


def narrow(log):
    return {name: np.float32(values) for name, values in log.items()}


def test_a_score_that_spells_the_threshold_is_positive():
    result = evaluate(narrow(LOG), score="p", threshold=0.7)
    [counts] = rows(result, "confusion")
    assert [counts[name] for name in ("tp", "fp", "fn", "tn")] == [3, 1, 0, 2]
    assert [point["threshold"] for point in rows(result, "curves")] == [0.9, 0.7, 0.3, 0.1]
    [pair] = rows(diversity(narrow(LOG), score="p,q", threshold=0.7), "diversity_pairs")[:1]
    assert [pair[name] for name in ("n11", "n10", "n01", "n00")] == [2, 2, 1, 1]


def test_every_table_equals_that_of_float64():
    shared = {"score": "p,q", "threshold": 0.7, "weight": "w", "segment_by": "s"}
    for job, options in ((evaluate, shared | {"group": "s", "at": 2}), (diversity, shared)):
        assert_same_tables(job(narrow(LOG), **options), job(LOG, **options))


def test_positive_names_a_float32_label():
    log = narrow(LOG | {"y": [0.1, 0.3, 0.7, 0.1, 0.7, 0.7]})
    result = evaluate(log, score="p", positive=0.7, threshold=0.7)
    assert (rows(result, "runs")[0]["positive"], metric(result, "precision")) == ("0.7", 0.75)


def test_a_night_calls_such_a_score_positive_too(tmp_path):
    days = {day(0): pa.table(narrow(LOG)), day(1): pa.table(LOG)}
    result = nightly(days, tmp_path, label="y", score="p,q", threshold=0.7)
    assert metric(result, "precision") == approx(0.75)
    assert [row["threshold"] for row in rows(result, "curves", model="p")] == [0.9, 0.7, 0.3, 0.1]
    assert rows(result, "diversity_pairs", basis="prediction")[0]["n11"] == 4
