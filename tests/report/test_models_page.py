"""Metrics, curves, differences and diversity, in Chromium."""

import re

import numpy as np
from playwright.sync_api import expect
from pytest import approx
from sklearn.metrics import average_precision_score, roc_auc_score

from tests.report.chromium import chart, column, marks, saved_rows
from tests.report.logs import MODELS, clicks
from tests.sparkless import diversity, evaluate, metric, rows


def lines(figure):
    """Each model's line, in pixels."""
    paths = figure.locator('path[stroke-width="1.8"]').evaluate_all(
        "nodes => nodes.map(node => node.getAttribute('d'))"
    )
    return [np.array([point.split() for point in d[1:].split("L")], float) for d in paths]


def area(x, y):
    return np.diff(x) @ (y[1:] + y[:-1]) / 2


def test_the_areas_under_the_drawn_curves_are_the_metrics(evaluated, opened):
    page, log = opened(evaluated), clicks()
    assert column(page, "metrics", "Model") == MODELS
    aucs = [roc_auc_score(log["y"], log[model]) for model in MODELS]
    assert column(page, "metrics", "AUC") == [f"{auc:.4f}" for auc in aucs]
    for line, auc in zip(lines(chart(page, "roc")), aucs, strict=True):
        assert area(*((line - line[0]) / (line[-1] - line[0])).T) == approx(auc, abs=0.001)
    figure = chart(page, "precision-recall")
    zero = max(y for [y] in marks(figure, 'text[text-anchor="end"]', "y"))
    for line, model in zip(lines(figure), MODELS, strict=True):
        recall = (line[:, 0] - line[0, 0]) / (line[-1, 0] - line[0, 0])
        precision = (zero - line[:, 1]) / (zero - line[-1, 1]) * log["y"].mean()
        expected = average_precision_score(log["y"], log[model])
        assert area(recall, precision) == approx(expected, abs=0.002)
    points = [len(rows(evaluated, "calibration", model=m, segment=None)) for m in MODELS]
    assert [len(line) for line in lines(chart(page, "calibration"))] == points
    chart(page, "roc").locator("svg").hover()
    expect(page.locator("#tip")).to_contain_text("of positives")


def test_a_picked_difference_is_drawn_with_its_segments(evaluated, opened):
    page = opened(evaluated)
    assert column(page, "comparisons", "Verdict")[:3] == ["better", "worse", "worse"]
    page.locator("#differences tr", has_text="Log loss").filter(has_text="other").click()
    figure = chart(page, "differences")
    expect(figure).to_contain_text("Log loss: difference from old")
    drawn = saved_rows(page, figure.get_by_text("CSV"))
    assert [row["model"] + row["segment"] for row in drawn[:3]] == [
        "other",
        "otherapp",
        "othersite",
    ]
    found = metric(evaluated, "log_loss", "other", "comparisons")
    assert float(drawn[0]["ci_low"]) == found["ci_low"]
    places = np.ravel(marks(figure, 'circle[r="4.5"]', "cx"))
    assert np.corrcoef(places, [float(row["difference"]) for row in drawn])[0, 1] > 0.9999
    assert figure.locator(".interval").count() == 5


def test_the_diversity_matrix_shows_each_measure_on_each_basis(ensemble, opened):
    page = opened(ensemble)
    assert chart(page, "diversity").locator(".cell").count() == 6
    page.get_by_label("Measure", exact=True).select_option("Q")
    for basis in ("prediction", "correctness"):
        page.get_by_label("On", exact=True).select_option(basis)
        pairs = rows(ensemble, "diversity_pairs", basis=basis)
        expected = {f"{pair['q']:.3f}".replace("-", "−") for pair in pairs}
        assert expected <= set(chart(page, "diversity").locator("text").all_text_contents())


def test_many_models_are_drawn_a_few_at_a_time_with_the_baseline(opened):
    log = clicks(2_000)
    log |= {f"m{i}": log["new"] ** (1 + i / 10) for i in range(10)}
    page = opened(evaluate(log, score="m?", baseline="old"))
    assert len(lines(chart(page, "roc"))) == 8
    page.get_by_label("Curves of").select_option("m7, m8, m9, old")
    assert len(lines(chart(page, "roc"))) == 4
    expect(page.locator("#decisions")).to_contain_text("7 more challengers")


def test_each_of_several_classes_has_its_curves(opened):
    rng = np.random.default_rng(0)
    y, scores = rng.integers(0, 3, 600), rng.dirichlet([1, 1, 1], 600)
    log = {"y": np.array(list("abc"))[y], **dict(zip("abc", scores.T, strict=True))}
    page = opened(evaluate(log, score="m=a,b,c", classes="a,b,c"))
    page.get_by_label("Class", exact=True).select_option("c")
    [line] = lines(chart(page, "roc"))
    drawn = area(*((line - line[0]) / (line[-1] - line[0])).T)
    assert drawn == approx(roc_auc_score(y == 2, scores[:, 2]), abs=0.001)


def test_every_task_has_a_page(opened):
    rng = np.random.default_rng(0)
    grade, kind = rng.integers(0, 4, 400), rng.choice(list("abc"), 400)
    log = {"grade": grade, "kind": kind, "query": np.arange(400) // 8, "none": np.zeros(400)}
    log |= {"p": grade + rng.normal(size=400), "q": rng.random(400), "r": rng.random(400)}
    log |= {"guess": np.roll(kind, 1), "truth": kind}
    shown = {
        "RMSE": evaluate(log, "grade", score="p", baseline="q"),
        "NDCG @10": evaluate(log, "grade", score="p", baseline="q", group="query", task="ranking"),
        "Accuracy": evaluate(log, "kind", score="truth", baseline="guess"),
        "only one class": evaluate(log, "none", score="q", baseline="r"),
        "Residual r": diversity(log, "grade", score=["p", "q"]),
        "Disagreement": diversity(log, "kind", score=["guess", "truth"]),
    }
    for text, result in shown.items():
        main = opened(result).locator("main")
        expect(main).to_contain_text(text)
        assert not re.search("NaN|None|(?<!are )undefined", main.inner_html())
