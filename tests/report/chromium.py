"""Drives the Chromium on PATH, for the tests, the benchmark and the README's picture."""

import csv
import shutil
from contextlib import contextmanager

from playwright.sync_api import sync_playwright

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
_QUIET = "gpu quic background-networking component-update sync"


@contextmanager
def launched():
    with sync_playwright() as playwright:
        flags = [f"--disable-{name}" for name in _QUIET.split()]
        browser = playwright.chromium.launch(executable_path=CHROMIUM, args=flags)
        yield browser
        browser.close()


def wait_until_drawn(page):
    page.locator("#run").wait_for()
    page.evaluate("new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))")


def saved(page, button):
    """The file that a click on the button saves."""
    with page.expect_download() as download:
        button.click()
    return download.value


def saved_rows(page, button):
    with open(saved(page, button).path(), encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def column(page, table, title):
    """The texts of one column of a table, on the page that it shows."""
    card = page.locator(f'.card[data-name="{table}"]')
    place = card.locator("th").all_text_contents().index(title)
    return card.locator(f"tbody td:nth-child({place + 1})").all_text_contents()


def chart(page, name):
    found = page.locator(f'figure[data-name="{name}"]')
    found.locator("svg").wait_for()
    return found


def pick(page, feature):
    page.get_by_label("Search features").fill(feature)
    page.locator("#features tbody").get_by_text(feature, exact=True).click()
    return chart(page, f"feature-{feature}")


def marks(figure, selector, *attributes):
    """These attributes of each mark, as numbers."""
    read = "(nodes, names) => nodes.map(node => names.map(name => +node.getAttribute(name)))"
    return figure.locator(selector).evaluate_all(read, attributes)


def assert_fits_any_window(page):
    clipped = """() => [...document.querySelectorAll("figure text")].filter((text) => {
        const [own, all] = [text, text.ownerSVGElement].map((n) => n.getBoundingClientRect());
        return Math.max(all.left - own.left, own.right - all.right, own.bottom - all.bottom) > 2;
    }).map((text) => text.textContent)"""
    for width in (340, 768, 1024, 1920):
        page.set_viewport_size({"width": width, "height": 900})
        wait_until_drawn(page)
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        assert not page.evaluate(clipped), page.evaluate(clipped)
