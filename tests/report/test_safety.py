"""Names and values from a log stay text: in the page, its files, a notebook and a terminal."""

import csv
import re
from xml.etree import ElementTree

import numpy as np
import pytest
from playwright.sync_api import expect

from logsieve.errors import printable
from tests.report.chromium import assert_fits_any_window, column, saved, saved_rows
from tests.sparkless import diversity, evaluate, rows, screen

ODD = [
    "</script><script>alert(1)</script>",
    '"><img src=x onerror=alert(1)>',
    "{{ 7 }} {0} &amp; <!--",
    "__proto__",
    "\x1b[2J\u202e[red]价格🙂",
    "=1+1",
    "a;@SUM(1)",
    "long " * 60,
]
LABEL, SEGMENT = "<i>y</i>", "<i>s</i>"


@pytest.fixture(scope="module")
def odd_log():
    rng = np.random.default_rng(0)
    y = rng.random(2_000) < 0.4
    values = [*ODD, "-1", "+x", " \t-x", "line\n=1"]
    log = {name: rng.choice(values, 2_000, p=[1 / 12] * 12) for name in ODD}
    log = {name: np.where(y & (rng.random(2_000) < 0.2), "-1", x) for name, x in log.items()}
    return log | {LABEL: np.where(y, "<i>yes", "<i>no"), SEGMENT: rng.choice(ODD[:2], 2_000)}


@pytest.fixture(scope="module")
def odd(odd_log):
    return screen(odd_log, LABEL, segment_by=SEGMENT)


def assert_no_markup_got_in(page):
    assert page.locator("img, i").count() == 0
    assert page.locator("script:not([type])").count() == 1
    assert not re.search("[\x1b\u202e]", page.locator("body").text_content())


def test_odd_names_stay_text_in_the_page_and_in_saved_charts(odd, opened):
    page = opened(odd)
    names = [printable(row["feature"]) for row in rows(odd, "features", segment=None)]
    assert column(page, "features", "Feature") == names
    expect(page.locator("#decisions")).to_contain_text(ODD[0])
    for place in range(len(names)):
        page.locator("#features tbody tr").nth(place).click()
        page.locator("#features .bucket").first.hover()
        drawing = saved(page, page.locator("#features").get_by_text("SVG"))
        assert re.fullmatch(r"[\w.-]{1,80}", drawing.suggested_filename)
        tags = {node.tag.partition("}")[2] for node in ElementTree.parse(drawing.path()).iter()}
        assert tags == {"svg", "rect", "text", "path", "circle"}
    page.get_by_label("Segment by").select_option(ODD[1])
    expect(page.locator("#features h2")).to_contain_text(f" = {ODD[1]}")
    assert_no_markup_got_in(page)


def test_odd_model_names_stay_text(opened):
    rng = np.random.default_rng(0)
    names = ODD[:2] + ODD[3:4]
    log = {name: rng.random(300) for name in names} | {"y": rng.random(300) < 0.5}
    for result in (evaluate(log, score=names[1:], baseline=names[0]), diversity(log, score=names)):
        page = opened(result)
        expect(page.locator("#sections")).to_contain_text(ODD[1])
        assert_no_markup_got_in(page)


def test_every_table_exports_whole_and_no_cell_is_a_formula(odd, opened):
    page = opened(odd)
    for name, table in odd.tables.items():
        if not len(table):
            continue
        file = saved(page, page.get_by_label(f"Save {name} as CSV")).path()
        assert file.read_bytes().startswith(b"\xef\xbb\xbf")
        for separator in ";\t,":
            with open(file, encoding="utf-8-sig", newline="") as text:
                lines = list(csv.reader(text, delimiter=separator))
            risky = {c for line in lines for c in line if re.match(r'[\s"]*[=+\-@]', c)}
            assert all(re.fullmatch(r"-[\d.]+(e-?\d+)?", cell) for cell in risky)
        assert (lines[0], len(lines) - 1) == (table.column_names, len(table))
    levels = {
        row["level"] for row in saved_rows(page, page.get_by_label("Save contingency as CSV"))
    }
    assert {"'=1+1", "a;'@SUM(1)", "'+x", "-1", ODD[1], ODD[4]} <= levels


def test_a_notebook_shows_the_page_in_a_frame_of_its_own(odd, opened):
    page = opened(f'<meta charset="utf-8"><link rel="icon" href="data:,">{odd._repr_html_()}')
    frame = page.frame_locator("iframe")
    frame.locator("#decisions").get_by_role("link", name="__proto__").click()
    expect(frame.locator('figure[data-name="feature-__proto__"] svg')).to_be_visible()
    assert saved(page, frame.locator("#features").get_by_text("PNG")).path().stat().st_size
    assert page.locator("script, style, img, i").count() == 0
    expect(page.locator("details")).to_contain_text("Keep 8 of 8 features")


def test_the_terminal_shows_no_control_character(odd):
    assert "\\x1b[2J\\u202e[red]" in repr(odd)
    assert not re.search("[\x1b\u202e]", repr(odd))


def test_without_scripts_the_decisions_and_verdicts_still_show(odd, opened):
    page = opened(odd, scripts=False)
    expect(page.locator(".lead").first).to_be_visible()
    assert page.locator("noscript tr").count() == 1 + len(ODD)
    assert page.locator("img, i").count() == 0


def test_nothing_is_wider_than_the_window(odd, lifted, evaluated, ensemble, opened):
    for result in (odd, lifted, evaluated, ensemble):
        assert_fits_any_window(opened(result))
