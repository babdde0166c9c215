"""Pages that once misled: what they say now, and how they work on a phone and by keyboard."""

import re

import numpy as np
import pyarrow as pa
import pytest
from playwright.sync_api import expect

import logsieve
from logsieve.jobs.saving import page_of, save_report
from logsieve.store.folders import open_folder
from tests.jobs.ablate import test_ablate
from tests.jobs.diagnose import test_diagnose
from tests.jobs.evaluate.test_days import served
from tests.report.chromium import chart, column, wait_until_drawn
from tests.report.logs import clicks
from tests.sparkless import diversity, evaluate, rows, screen


def decided(result):
    """The decisions' text, which needs no browser."""
    section = page_of(result.tables).partition('<section id="decisions"')[2]
    return " ".join(re.sub("<[^>]*>", "", section.partition("</section>")[0]).split())


def test_the_page_says_which_time_was_used_and_what_was_held_out():
    result = screen(served(np.random.default_rng(0), 1, 2_000), features="p")
    assert "because its name says so" in page_of(result.tables).partition("</header>")[0]
    assert "on later hours" in decided(result)


def test_a_diagnosis_names_what_it_is_held_against():
    log = test_diagnose.broken("null", n=6_000)[0].assign(old=test_diagnose.healthy(n=6_000).p)
    said = decided(test_diagnose.diagnose(log, baseline="old"))
    assert "p loses to old " in said
    said = decided(test_diagnose.diagnose(test_diagnose.healthy(n=3_000), reference="before"))
    assert "does not do clearly badly in any slice" in said
    assert "The reference is the rows where before." in said


def test_a_users_own_page_is_not_overwritten(ensemble, tmp_path):
    ensemble.write(tmp_path / "out")
    (page := tmp_path / "out" / "report.html").write_text("mine")
    with pytest.raises(logsieve.InputError, match="did not write"):
        save_report(open_folder(None, str(page.parent)), str(page.parent))
    assert page.read_text() == "mine"


def test_an_ablation_gives_advice(opened):
    result = test_ablate.ablate(
        test_ablate.planted(3_000), in_use="a,twin,site,left", tolerance=0.01
    )
    assert re.search("(a|twin) must then stay, as it stands in for (a|twin)", decided(result))
    assert "within the tolerance of 1%" in decided(result)
    assert re.search(r"Add right \([\d.]+%; [\d.]+% to [\d.]+%\)", decided(result))

    lifts = rows(result, "ablation")
    made_up = {"noise": ("add", "cannot tell", 0.01), "left": ("drop", "hurts", -0.02)}
    for row in lifts:
        row.update(
            zip(("change", "verdict", "lift"), made_up.get(row["feature"], ()), strict=False)
        )
    table = pa.Table.from_pylist(lifts, result.tables["ablation"].schema)
    page = opened(logsieve.Result({**result.tables, "ablation": table}))
    advice = dict(zip(*(column(page, "ablation", c) for c in ("Feature", "Advice")), strict=True))
    assert advice["site"].startswith("keep: dropping it costs ")
    assert advice["left"] == "drop: dropping it gains 2%"
    assert advice["noise"] == "unclear: cannot tell"
    assert {advice[name].partition(":")[0] for name in ("a", "twin")} == {"keep", "prune"}
    expect(page.locator("#decisions")).to_contain_text("The model is better without left (2%;")
    assert "right" in page.locator('[data-name="ablation"] code').inner_text().split(",")


def test_the_two_tables_agree_at_the_runs_threshold(opened):
    rng = np.random.default_rng(0)
    score = np.append(rng.random(100_000) * 0.45, rng.uniform(0.5, 0.6, 30))
    page = opened(evaluate({"y": rng.random(len(score)) < score, "p": score}, score="p"))
    page.get_by_label("All metrics").check()
    [listed], [typed] = (
        column(page, "metrics", "Precision @0.5"),
        column(page, "thresholds", "Precision"),
    )
    assert (listed.endswith(" of 30 rows"), column(page, "thresholds", "Flagged")) == (True, ["30"])
    assert float(typed[:-1]) == pytest.approx(100 * float(listed.split()[0]), abs=0.06)


def test_a_loss_in_a_segment_names_its_metric_and_links_to_it(opened):
    log = clicks()
    log["SEX"] = np.where(np.arange(len(log["y"])) % 8, 1, 2)
    log["new"] = np.minimum(log["new"] * np.where(log["SEX"] == 2, 1.3, 0.94), 0.95)
    page = opened(evaluate(log, score="new", baseline="old", segment_by="SEX"))
    expect(page.locator(".lead").first).to_contain_text("worse in calibration for SEX = 2")
    page.locator(".lead").get_by_role("link", name="calibration").first.click()
    expect(chart(page, "differences")).to_contain_text("A calibration of 1 is ideal")
    page.get_by_label("Segment by").select_option("2")
    expect(page.locator("#models h2")).to_have_text("Models for SEX = 2")
    for button in page.get_by_role("button", name="Table", exact=True).all():
        button.click()
    titles = set(page.locator("figure th").all_text_contents())
    assert {"95% interval", "Observed"} <= titles
    assert not titles & {"Ci low", "Tp", "Bucket index"}


def test_a_blend_that_loses_to_the_best_model_is_not_dark(opened):
    page = opened(diversity(clicks(8_000), score=["old", "other", "new"]))
    figure = chart(page, "diversity")
    expect(figure).to_contain_text("Gain over the best model")
    assert figure.locator(".cell").first.get_attribute("fill") == "rgb(243,246,251)"


def test_a_link_shows_its_own_row_or_says_that_there_is_none(screened, opened):
    page = opened(screened)
    page.get_by_label("Search features").fill("age")
    page.evaluate("location.hash = 'features?feature=dice'")
    expect(page.locator('#features tr[aria-current="true"]')).to_contain_text("dice")
    page.evaluate("location.hash = 'features?feature=gone&segment=moon'")
    expect(page.locator("#features")).to_contain_text("This page has no feature “gone”")
    expect(page.locator("header")).to_contain_text("This page has no segment “moon”")
    assert page.locator("#features figure").count() == 0


def test_a_phone_and_a_keyboard_reach_everything(opened):
    rng = np.random.default_rng(0)
    log = {f"campaign_past_rate_{n}_days": rng.normal(size=6_000) for n in range(12)}
    page = opened(screen(log | {"y": sum(log.values()) > 0}), width=360, has_touch=True)
    heights = "nodes => nodes.map(node => node.offsetHeight)"
    assert min(page.locator("button:visible, select").evaluate_all(heights)) >= 44
    lines = """node => [...node.childNodes].filter(part => part.data).map(part => {
        const range = new Range();
        range.selectNode(part);
        return range.getClientRects().length;
    })"""
    assert set(page.locator("#features td bdi").first.evaluate(lines)) == {1}

    shortlist = page.locator("#features .copyable")
    shortlist.get_by_text("Show all").click()
    assert shortlist.locator("code").evaluate("node => node.scrollHeight <= node.clientHeight + 1")
    copy = page.get_by_label("Copy the shortlist")
    copy.click()
    expect(copy).not_to_have_text("Copy")
    expect(copy).to_have_text("Copy")

    page.locator("#features tbody tr").nth(2).press("Space")
    wait_until_drawn(page)
    expect(page.locator("#features tbody tr").nth(2)).to_have_attribute("aria-current", "true")
    expect(page.locator(":focus figure")).to_be_in_viewport()
