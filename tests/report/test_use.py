"""Links, the keyboard, themes, phones, paper and a real notebook, on the page of every job."""

import re
import shlex
import zipfile
from pathlib import Path

import nbformat
import numpy as np
import pytest
from nbclient import NotebookClient
from nbconvert import HTMLExporter
from playwright.sync_api import expect
from pytest import approx

import logsieve
from logsieve.cli.main import main
from logsieve.store.folders import open_folder
from logsieve.store.loading import read_result
from tests.jobs.ablate import test_ablate
from tests.jobs.diagnose import test_diagnose
from tests.jobs.nightly.test_segments import traffic
from tests.jobs.nightly.warehouse import day, nightly
from tests.jobs.select.planted import planted, select
from tests.jobs.test_deciding import scored
from tests.report.chromium import (
    assert_fits_any_window,
    chart,
    column,
    marks,
    pick,
    wait_until_drawn,
)
from tests.report.logs import clicks
from tests.sparkless import assert_same_tables, diversity, evaluate, rows, screen

AXE = Path(__file__).parents[2] / "build" / "axe-core.jar"


def every_job(out):
    """Each page's result, and its nights if it has any. The break in DE lasts two nights."""
    days = {day(n): traffic(n, flipped=["DE"] * (n >= 4)) for n in range(6)}
    nightly(days, out, window=2, score="p", segment_by="country")
    tables, nights = read_result(open_folder(None, str(out)), str(out))
    log, models = clicks(8_000), ["old", "new", "other", "bad"]
    results = {
        "screen": screen(log, baseline="old", exclude=models[1:], segment_by="channel"),
        "select": select(planted(), top=6, in_use="gap"),
        "ablate": test_ablate.ablate(test_ablate.planted(3_000), in_use=test_ablate.IN_USE),
        "evaluate": evaluate(
            scored(), score="new", baseline="old", time="ts", segment_by="country"
        ),
        "diversity": diversity(scored(), score="old,other", threshold="rate"),
        "diagnose": test_diagnose.diagnose(test_diagnose.broken("null")[0], reference="before"),
    }
    pages = {job: (result, None) for job, result in results.items()}
    return pages | {"nightly": (logsieve.Result(tables), nights)}


@pytest.fixture(scope="module")
def pages(tmp_path_factory):
    return every_job(tmp_path_factory.mktemp("nights"))


@pytest.mark.parametrize("theme", ["light", "dark"])
def test_axe_finds_nothing_serious_and_every_column_has_a_hint(pages, opened, theme):
    if not AXE.exists():
        pytest.skip("`make test-all` fetches axe-core")
    for job, (result, nights) in pages.items():
        page = opened(result, nights, color_scheme=theme, bypass_csp=True)
        page.get_by_role("button", name="Table", exact=True).first.click()
        page.evaluate(zipfile.ZipFile(AXE).read("axe.min.js").decode())
        found = page.evaluate("axe.run({resultTypes: ['violations']})")["violations"]
        grave = [one for one in found if one["impact"] in ("serious", "critical")]
        assert not grave, (job, [(one["id"], one["nodes"][0]["html"]) for one in grave])
        assert page.locator("th:not([title])").all_text_contents() == [], job
        assert not re.search(
            "NaN|None|undefined|null[^ ]", page.locator("#sections").inner_text()
        ), job
        paper = page.locator(".card").first.evaluate("n => getComputedStyle(n).backgroundColor")
        assert (paper == "rgb(255, 255, 255)") == (theme == "light")


def test_the_new_jobs_have_their_decisions_and_sections(pages, opened):
    page = opened(*pages["ablate"])
    expect(page.locator("#decisions")).to_contain_text("Add right (")
    assert column(page, "pruning", "Feature") == pages["ablate"][0].pruning.feature.tolist()
    places = np.ravel(marks(chart(page, "lifts"), 'circle[r="4.5"]', "cx"))
    assert np.corrcoef(places, pages["ablate"][0].ablation.lift)[0, 1] > 0.9999
    assert_fits_any_window(page)
    page = opened(*pages["diagnose"])
    expect(page.locator(".lead").first).to_have_text(f"p got worse where {test_diagnose.IOS_DE}.")
    assert_fits_any_window(page)
    assert chart(opened(*pages["evaluate"]), "by-day").locator(".interval").count() == 4
    assert column(opened(*pages["diversity"]), "blend", "Own loss")[0].startswith("0.4")


def test_a_selections_table_shows_the_choice(pages, opened):
    page, result = opened(*pages["select"]), pages["select"][0]
    choice = dict(zip(*(column(page, "features", c) for c in ("Feature", "Choice")), strict=True))
    chosen = {row["feature"] for row in rows(result, "selection", helps=True)}
    assert {name for name, word in choice.items() if word == "chosen"} == chosen
    assert (choice["gap"], choice["noise"]) == ("in use", "left out")


def test_a_link_survives_a_reload_and_back_works(pages, opened):
    page = opened(*pages["screen"])
    page.get_by_label("Segment by channel").select_option("app")
    pick(page, "dice")
    assert page.url.endswith("#features?segment=app&feature=dice")
    expect(page.locator("header")).to_contain_text(
        "That is all rows. The sections show channel = app."
    )
    expect(page.locator("#decisions")).to_contain_text("for all rows, not for channel = app")
    page.reload()
    expect(chart(page, "feature-dice")).to_be_in_viewport()
    expect(page.locator("#features h2")).to_have_text("Features for channel = app")
    page.go_back()
    expect(page.locator('figure[data-name="feature-dice"]')).to_have_count(0)
    page.go_back()
    expect(page.locator("#features h2")).to_have_text("Features")


def test_choosing_a_segment_keeps_the_controls_the_colours_and_the_focus(pages, opened):
    page = opened(*pages["screen"])
    colours = "nodes => nodes.map(node => node.getAttribute('fill'))"
    site = pick(page, "age").locator(".rate").evaluate_all(colours)[-1]
    page.get_by_label("Search features").fill("s")
    page.get_by_label("Verdict").select_option(label="already in the model (3)")
    page.get_by_label("Segment by").focus()
    page.get_by_label("Segment by").select_option("site")
    assert set(column(page, "features", "Verdict")) == {"already in the model"}
    assert set(column(page, "features", "Feature")) == {"position", "slot"}
    assert chart(page, "feature-age").locator(".rate").evaluate_all(colours)[-1] == site
    expect(page.get_by_label("Segment by")).to_be_focused()

    page = opened(*pages["evaluate"])
    page.locator("#differences tr", has_text="Log loss").click()
    page.get_by_label("Segment by").select_option("C")
    expect(chart(page, "differences")).to_contain_text(
        "Log loss: difference from old for country = C"
    )


def test_a_chart_is_read_by_keyboard_and_as_a_table(pages, opened):
    page, result = opened(*pages["screen"]), pages["screen"][0]
    page.locator("#features tbody tr", has_text="position").focus()
    page.keyboard.press("Enter")
    expect(page.locator("#features tbody tr", has_text="position")).to_be_focused()
    figure = chart(page, "feature-position")
    page.get_by_label("By segment").press("Space")
    expect(page.get_by_label("By segment")).to_be_focused()
    page.keyboard.press("Shift+Tab")
    for key in ("ArrowRight", "ArrowRight"):
        page.keyboard.press(key)
    counts = [
        f"{r['count']:,.0f}"
        for r in rows(result, "feature_rates", feature="position", segment=None)
    ]
    expect(page.locator("#spoken")).to_contain_text(
        re.compile(f"^2. Observed: .* of {counts[1]} rows")
    )
    expect(page.locator("#tip")).to_be_visible()
    figure.get_by_role("button", name="Table").press("Enter")
    assert column(page, "feature-position figures", "Rows") == counts


def test_a_tooltip_on_a_phone_goes_away(pages, opened):
    page = opened(*pages["screen"], width=390, has_touch=True)
    for leave in (lambda: page.locator("#features h2").dispatch_event("pointerdown"), lambda: None):
        chart(page, "feature-age").scroll_into_view_if_needed()
        wait_until_drawn(page)
        page.locator(".bucket").first.tap()
        expect(page.locator("#tip")).to_be_visible()
        leave()
        expect(page.locator("#tip")).to_be_hidden()


def test_the_shortlist_is_copied_and_a_search_finds_leaks(screened, opened):
    page = opened(screened, permissions=["clipboard-read", "clipboard-write"])
    page.get_by_label("Copy the shortlist").click()
    kept = [row["feature"] for row in rows(screened, "features", segment=None, verdict="keep")]
    expect(page.get_by_label("Copy the shortlist")).to_have_text("Copied")
    assert page.evaluate("navigator.clipboard.readText()") == ",".join(kept)
    page.get_by_label("Search features").fill("leak")
    assert column(page, "features", "Feature") == ["dwell"]


def test_a_threshold_is_typed_and_a_thin_precision_shows_its_rows(opened):
    score = np.linspace(0, 0.503, 500).round(4)
    y = np.random.default_rng(0).random(500) < score
    page = opened(evaluate({"y": y, "p": score}, score="p"))
    page.get_by_label("All metrics").check()
    assert column(page, "metrics", "Precision @0.5")[0].endswith(" of 4 rows")
    assert "AUC at" not in page.locator("#models").inner_text()
    page.get_by_label("Threshold", exact=True).fill("0.25")
    assert column(page, "thresholds", "Flagged") == [str((score >= 0.25).sum())]
    [precision] = column(page, "thresholds", "Precision")
    assert float(precision[:-1]) == approx(100 * y[score >= 0.25].mean(), abs=0.05)


def test_seconds_since_1970_show_as_dates(opened):
    when = np.random.default_rng(0).integers(1_704_067_200, 1_735_689_600, 2_000)
    figure = chart(
        opened(screen({"created_at": when * 1_000, "y": when % 2}, time="none")),
        "feature-created_at",
    )
    expect(figure).to_contain_text("from 2024-01-01")


def test_an_alert_that_lasts_links_to_its_own_evidence(pages, opened):
    page = opened(*pages["nightly"])
    assert column(page, "alerts", "Date") == [day(5), day(4)]
    page.locator("#decisions").get_by_role("link", name="x in DE").click()
    figure = chart(page, "trend-feature-gain")
    expect(figure).to_be_in_viewport()
    expect(figure).to_contain_text("for country = DE")
    assert len(marks(figure, 'circle[r="6"]', "cx")) == 1 + 2
    page.reload()
    expect(chart(page, "trend-feature-gain")).to_be_in_viewport()


def test_each_of_several_labels_has_its_decisions_and_links(opened):
    rng = np.random.default_rng(0)
    a, b, noise = rng.normal(size=(3, 3_000))
    log = {
        "a": a,
        "b": b,
        "y": a + noise > 0,
        "kind": np.array([*"uvw"])[np.digitize(b + 2 * noise, [-1, 1])],
    }
    page = opened(screen(log, ["y", "kind"]))
    page.locator('[data-label="1"]').get_by_role("link", name="b").first.click()
    assert page.url.endswith("#features?label=kind&feature=b")
    figure = chart(page, "feature-b")
    expect(figure).to_contain_text("Share of each class in kind")
    assert figure.locator(".rate").count() == 3 * 16


def test_a_printed_page_is_light_and_has_no_controls(pages, opened):
    page = opened(*pages["evaluate"], color_scheme="dark")
    page.emulate_media(media="print")
    assert (
        page.locator("figure svg rect").first.evaluate("n => getComputedStyle(n).fill")
        == "rgb(255, 255, 255)"
    )
    assert page.locator(".tools button:visible").count() == 0
    assert 2 <= len(re.findall(rb"/Type /Page\b", page.pdf())) <= 6


def test_the_command_shown_gives_the_same_run(spark, opened, tmp_path):
    scored(n=2_000).assign(a=lambda log: log.a.round()).to_csv(
        tmp_path / "my log.tsv", sep="\t", index=False
    )
    options = {
        "sep": "tab",
        "missing": ["-1", "b=0"],
        "cross": "a,country",
        "derive": "c=a > 0",
        "buckets": 4,
    }
    options |= {"where": "country <> 'A'", "features": "a,c", "time": "ts", "history": "country,a"}
    options["label_delay"] = "0s"
    result = logsieve.screen(tmp_path / "my log.tsv", "y", out=tmp_path / "out", **options)
    words = shlex.split(opened(result).locator("#run code").inner_text())
    assert main([*words[1:], "--out", str(tmp_path / "again")]) == 0
    assert_same_tables(logsieve.load(tmp_path / "again"), result)


def test_a_real_notebook_shows_the_page(screened, opened, tmp_path):
    screened.write(tmp_path / "out")
    cell = nbformat.v4.new_code_cell(f"import logsieve\nlogsieve.load({str(tmp_path / 'out')!r})")
    notebook = NotebookClient(nbformat.v4.new_notebook(cells=[cell])).execute()
    text, _ = HTMLExporter(template_name="basic").from_notebook_node(notebook)
    frame = opened(f'<meta charset="utf-8"><link rel="icon" href="data:,">{text}').frame_locator(
        "iframe"
    )
    frame.locator("#decisions").get_by_role("link", name="banner").first.click()
    expect(frame.locator('figure[data-name="feature-banner"] svg')).to_be_visible()
    frame.get_by_label("Segment by channel").select_option("app")
    expect(frame.locator("#features h2")).to_have_text("Features for channel = app")
