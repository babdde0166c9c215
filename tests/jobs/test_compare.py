"""`compare` counts impressions and discounts weights, also in runs of earlier releases."""

import numpy as np
import pytest
from pytest import approx
from scipy.special import expit

from logsieve.jobs.compare.changes import changes
from logsieve.jobs.upgrade import upgraded
from tests.jobs.ablate.test_ablate import ablate
from tests.sparkless import evaluate, rows, screen

MERGED = {"impressions": "shown", "clicks": "clicked"}
BASELINE = {"score": "p", "baseline": "old"}
JOBS = {"screen": (screen, {"features": "x,z"}), "evaluate": (evaluate, {"score": "p"})}


def as_recorded(result):
    return result.tables


def as_released(result):
    """The tables as they load if they were stored before `runs` held the evidence."""
    runs = result.tables["runs"].drop_columns(["effective_rows", "label_mean_error"])
    return upgraded({**result.tables, "runs": runs})


def said(before, after):
    found = changes(before, after)
    lines = (line for heading, own in found.items() if heading != "Settings" for line in own)
    return [line for line in lines if not line.startswith(("With gains", "A run from", "Over all"))]


def merged(seed, rate, n=20, shown=1_000_000, spread=0.0):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=n)
    p = rate * np.exp(spread * x)
    log = {"x": x, "z": rng.normal(size=n), "p": p, "shown": np.full(n, shown)}
    return log | {"clicked": rng.binomial(shown, p)}


def weighted(seed, sigma=1.5, n=5_000, slope=1.0, offset=-1.0):
    rng = np.random.default_rng(seed)
    x, z = rng.normal(size=(2, n))
    log = {"x": x, "z": np.where(z > 1, np.nan, z), "p": expit(x - 1)}
    return log | {"w": rng.lognormal(0, sigma, n), "y": rng.random(n) < expit(slope * x + offset)}


@pytest.mark.parametrize("stored", [as_recorded, as_released])
@pytest.mark.parametrize("job", JOBS)
def test_a_rate_that_moves_on_many_impressions_is_reported(job, stored):
    job, options = JOBS[job]
    low, again, high, near = (
        stored(job(merged(seed, rate), **options, **MERGED))
        for seed, rate in enumerate((0.01, 0.01, 0.03, 0.0105))
    )
    assert any(line.startswith("The label's rate: ") for line in said(low, high))
    assert any(line.startswith("The label's rate: ") for line in said(low, near))
    assert not said(low, again)


def test_merged_rows_that_differ_are_a_sample_of_rows():
    logs = [merged(seed, 0.01, 300, 50_000, 0.8) for seed in (0, 1)]
    before, after = (evaluate(log, score="p", **MERGED).tables for log in logs)
    assert not said(before, after)
    assert changes(before, after)["Rows"][0].startswith("Over all impressions, 1.")


@pytest.mark.parametrize("stored", [as_recorded, as_released])
@pytest.mark.parametrize("job", JOBS)
def test_uneven_weights_invent_no_change_and_hide_no_large_one(job, stored):
    job, options = JOBS[job]
    alike = [stored(job(weighted(seed), weight="w", **options)) for seed in range(6)]
    pairs = [(a, b) for at, a in enumerate(alike) for b in alike[:at]]
    assert sum(bool(said(*pair)) for pair in pairs) <= 1
    changed = job(weighted(9, slope=0, offset=0), weight="w", **options).tables
    assert len(said(alike[0], changed)) >= 2


def test_only_unknown_weights_are_guessed_and_that_is_said():
    def caveats(job, stored):
        job, options = JOBS[job]
        before, after = (job(weighted(seed, n=500), weight="w", **options) for seed in (0, 1))
        return sum(
            "count a tenth" in s for s in changes(as_released(before), stored(after))["Rows"]
        )

    assert caveats("evaluate", as_released) == 1
    assert caveats("evaluate", as_recorded) == caveats("screen", as_released) == 0


@pytest.mark.parametrize("scale", [1, 1e-200, 1e200])
def test_the_recorded_evidence_is_that_of_the_textbook(scale):
    log = weighted(0, n=2_000)
    for label, kept in (("y", 1), ("y", 0.1), ("x", 1)):
        options = {"negative_rate": kept} if kept < 1 else {}
        result = evaluate(log | {"w": log["w"] * scale}, label, score="p", weight="w", **options)
        y, w = log[label], log["w"] / np.where(log[label] == 0, kept, 1)
        error = np.linalg.norm(w * (y - np.average(y, weights=w))) / w.sum()
        [run] = rows(result, "runs")
        assert run["effective_rows"] == approx(w.sum() ** 2 / (w**2).sum())
        assert run["label_mean_error"] == approx(error)


def test_a_continuous_labels_mean_is_compared():
    first, second = weighted(0), weighted(1)
    before, alike, after = (
        evaluate(log, "x", score="p", weight="w").tables
        for log in (first, second, second | {"x": second["x"] + 0.5})
    )
    assert not said(before, alike)
    assert said(before, after)[0].startswith("The label's mean: ")


def test_a_lift_and_a_difference_from_the_baseline_are_compared_by_their_intervals():
    logs = [weighted(0), weighted(1), weighted(2, slope=0)]
    for job, options in (
        (ablate, {"in_use": "x,z", "features": "z"}),
        (lambda log, **own: evaluate(log | {"old": log["p"] * 0 + 0.3}, **own), BASELINE),
    ):
        before, alike, after = (job(log, **options).tables for log in logs)
        assert not said(before, alike)
        verdicts = ("(helps) → ", "(better) → ")
        assert any(one in line for line in said(before, after) for one in verdicts)
