"""The feature table and its charts, in Chromium."""

import struct
from datetime import datetime, timedelta
from xml.etree import ElementTree

import numpy as np
import pytest
from playwright.sync_api import expect
from pytest import approx

from logsieve.cli.main import main
from logsieve.jobs.saving import page_of
from logsieve.report.page import packed_tables
from tests.report.chromium import chart, column, marks, pick, saved, saved_rows, wait_until_drawn
from tests.sparkless import rows, screen


@pytest.fixture(scope="module")
def wide():
    rng = np.random.default_rng(1)
    log = {f"f{i}": rng.normal(size=600) for i in range(40)}
    y = log["f7"] + log["f31"] / 2 + rng.normal(size=600) > 0
    return screen(log | {"y": y, "s": rng.choice(["a", "b"], 600)}, segment_by="s")


def test_the_command_writes_the_page_from_stored_tables(screened, opened, tmp_path):
    screened.write(tmp_path / "out")
    assert main(["report", str(tmp_path / "out")]) == 0
    text = (tmp_path / "out" / "report.html").read_text("utf-8")
    assert text == page_of(screened.tables)
    page = opened(text)
    wait_until_drawn(page)
    assert column(page, "features", "Feature") == [
        row["feature"] for row in rows(screened, "features", segment=None)
    ]


def test_sorting_searching_and_paging(wide, opened):
    page = opened(wide)
    table = page.locator('.card[data-name="features"]')
    assert column(page, "features", "Feature")[:2] == ["f7", "f31"]
    table.get_by_label("Search features").fill("f3")
    assert column(page, "features", "Feature")[:2] == ["f3", "f31"]
    table.get_by_label("Search features").clear()
    table.get_by_role("button", name="Feature").click()
    assert column(page, "features", "Feature") == [f"f{i}" for i in range(15)]
    table.get_by_label("Next page").click()
    assert column(page, "features", "Feature") == [f"f{i}" for i in range(15, 30)]
    table.get_by_role("button", name="Feature").click()
    assert column(page, "features", "Feature")[0] == "f39"
    table.get_by_label("Search features").fill("F3")
    assert column(page, "features", "Feature") == [f"f{i}" for i in [*range(39, 29, -1), 3]]
    table.get_by_label("Verdict").select_option("keep (2)")
    assert column(page, "features", "Feature") == ["f31"]
    [exported] = saved_rows(page, table.get_by_text("CSV"))
    assert float(exported["gain"]) == rows(wide, "features", feature="f31")[0]["gain"]
    table.get_by_label("Search features").fill("no such")
    expect(table).to_contain_text("Nothing matches.")


def test_undefined_measures_sort_last_either_way(opened):
    log = {"up": [1, 2, 3, 4], "word": list("abca"), "down": [4, 3, 2, 1], "y": [0, 0, 1, 1]}
    page = opened(screen(log))
    page.get_by_label("All measures").check()
    for order in (["up", "down", "word"], ["down", "up", "word"]):
        page.get_by_role("button", name="Pearson r").click()
        assert column(page, "features", "Feature") == order


def test_the_chart_draws_the_tables_figures(lifted, opened):
    page = opened(lifted)
    figure = pick(page, "age")
    assert figure.locator(".rate").count() == figure.locator(".diamond").count() - 1 == 3 * 17
    page.get_by_label("By segment").uncheck()
    figure = chart(page, "feature-age")
    found = rows(lifted, "feature_rates", feature="age", segment=None)
    means, heights = [row["label_mean"] for row in found], marks(figure, ".rate", "cy")
    slope, origin = np.polyfit(means, np.ravel(heights), 1)
    assert slope < 0

    def spans(selector):
        read = "nodes => nodes.map(n => n.getBBox()).map(box => [box.y + box.height, box.y])"
        return (np.array(figure.locator(selector).evaluate_all(read)) - origin) / slope

    assert (np.ravel(heights) - origin) / slope == approx(means, abs=2e-4)
    assert spans(".interval") == approx(
        np.array([[r["ci_low"], r["ci_high"]] for r in found]), abs=2e-4
    )
    assert spans(".diamond")[1:].mean(1) == approx([r["baseline_mean"] for r in found], abs=2e-4)
    bars = np.ravel(marks(figure, ".volume", "height"))
    assert bars / bars.sum() == approx([row["count"] / 30_000 for row in found], rel=0.01)
    figure.locator(".bucket").last.hover()
    expect(page.locator("#tip")).to_contain_text("(missing)")
    expect(page.locator("#tip")).to_contain_text(f"of {found[-1]['count']:,.0f} rows")


def test_a_decision_leads_to_the_picture_of_its_reversal(screened, opened):
    page = opened(screened)
    page.locator("li", has_text="the other way").get_by_role("link").click()
    figure = chart(page, "feature-banner")
    expect(figure).to_be_in_viewport()
    assert figure.locator("text").all_text_contents()[-2:] == ["side", "top"]
    whole, apps, sites = np.reshape(marks(figure, ".rate", "cy"), (3, 2))
    top_is_higher = [bool(top < side) for side, top in (whole, apps, sites)]
    assert top_is_higher == [True, False, False]


def test_a_tiny_bucket_does_not_flatten_the_others(opened):
    x = [0] * 5_000 + [1] * 5_000 + [7] * 2
    y = [1] * 500 + [0] * 4_500 + [1] * 600 + [0] * 4_400 + [1, 0]
    figure = chart(opened(screen({"x": x, "y": y})), "feature-x")
    [low], [high] = marks(figure, ".rate", "cy")
    assert low - high > 50


def test_choosing_a_segment_or_a_label_redraws_the_sections(opened):
    rng = np.random.default_rng(2)
    a, b, noise = rng.normal(size=(3, 4_000))
    side = rng.choice(["left", "right"], 4_000, p=[0.7, 0.3])
    log = {"a": a, "b": b, "side": side, "y": np.where(side == "left", a, b) + noise > 0}
    page = opened(screen(log | {"spend": b + 2 * noise}, ["y", "spend"], segment_by="side"))
    assert column(page, "features", "Feature") == ["a", "b"]
    page.get_by_label("Segment by").select_option("right")
    assert column(page, "features", "Feature") == ["b", "a"]
    page.get_by_label("Label", exact=True).select_option("spend")
    expect(pick(page, "b")).to_contain_text("Mean of spend, by side")


def test_every_kind_of_feature_has_a_chart(opened):
    size = 240
    log = {
        "when": [datetime(2024, 3, 1) + timedelta(days=i) for i in range(size)],
        "huge": [np.inf, -np.inf, 1e300, 1e-300] * 60,
        "close": [1e12 + i / 100 for i in range(size)],
        "flag": [True, False, None] * 80,
        "empty": np.full(size, np.nan),
        "same": ["v"] * size,
        "id": [f"user-{i}" for i in range(size)],
        "tags": [["a", "b"], [], ["c"]] * 80,
    }
    labels = {"when": "from 2024-03-16", "flag": "(missing)", "id": "(other)", "huge": "∞"}
    for y in ([0, 1] * 120, list("abc") * 80, np.arange(size) / 7):
        page = opened(screen(log | {"y": y}, time="none"))
        for name in log:
            figure = pick(page, name)
            assert figure.locator(".rate").count()
            assert "NaN" not in figure.inner_html()
            expect(figure).to_contain_text(labels.get(name, name))


def test_a_chart_is_saved_as_svg_and_png(screened, opened):
    page = opened(screened, width=390)
    figure = pick(page, "age")
    drawing = saved(page, figure.get_by_text("SVG"))
    assert drawing.suggested_filename == "feature-age.svg"
    root = ElementTree.parse(drawing.path()).getroot()
    assert root.tag == "{http://www.w3.org/2000/svg}svg"
    assert {"age", "(missing)", "app", "site"} <= set(root.itertext())
    picture = saved(page, figure.get_by_text("PNG")).path().read_bytes()
    assert picture.startswith(b"\x89PNG")
    assert struct.unpack(">II", picture[16:24]) == (1_720, 2 * int(root.get("height")))
    assert len(picture) > 30_000, "a blank picture is far smaller"


def test_the_heat_map_outlines_a_redundant_pair(screened, opened):
    page = opened(screened)
    figure = chart(page, "redundancy")
    assert figure.locator(".cell").count() == 10
    figure.locator('.cell[stroke-width="2"]').hover()
    expect(page.locator("#tip")).to_contain_text("position and slot")
    page.get_by_label("With noise").check()
    expect(chart(page, "redundancy").locator(".cell")).to_have_count(15)


def test_a_result_too_large_is_cut_between_features_and_says_so(wide, opened, monkeypatch):
    monkeypatch.setattr("logsieve.report.page._MOST_ROWS", 750)
    kept = {table.name: table.kept for table in packed_tables(wide.tables, 750)}
    assert kept["feature_rates"] == 40 * 16 + 3 * 2 * 16
    page = opened(wide)
    assert pick(page, "f7").locator(".rate").count() == 3 * 16
    last = rows(wide, "features", segment=None)[-1]["feature"]
    assert pick(page, last).locator(".rate").count() == 16
    expect(page.locator("#features")).to_contain_text("only part of feature_rates")
    part = saved(page, page.get_by_label("Save feature_rates as CSV"))
    assert part.suggested_filename == "feature_rates-part.csv"
