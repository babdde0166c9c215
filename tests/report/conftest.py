import pytest

from logsieve.jobs.saving import page_of
from tests import sparkless
from tests.report.chromium import CHROMIUM, launched, wait_until_drawn
from tests.report.logs import MODELS, clicks


# Playwright keeps an event loop running, which later tests must not inherit.
@pytest.fixture(scope="module")
def browser():
    if not CHROMIUM:
        pytest.skip("chromium is not on PATH")
    with launched() as running:
        yield running


@pytest.fixture
def opened(browser, tmp_path):
    """Opens a result's page from a file. Any error, dialog or request fails the test."""
    faults, pages = [], []

    def open_page(result, nights=None, width=1360, scripts=True, **device):
        path = tmp_path / f"report-{len(pages)}.html"
        text = result if isinstance(result, str) else page_of(result.tables, nights)
        path.write_text(text, "utf-8")
        size = {"width": width, "height": 900}
        page = browser.new_page(viewport=size, offline=True, java_script_enabled=scripts, **device)
        pages.append(page)
        own = (path.as_uri(), "blob:", "data:")
        page.on("console", lambda message: faults.append(message.text))
        page.on("pageerror", lambda error: faults.append(error.stack))
        page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
        page.on("request", lambda sent: sent.url.startswith(own) or faults.append(sent.url))
        page.goto(path.as_uri())
        if scripts and not isinstance(result, str):
            wait_until_drawn(page)
        return page

    yield open_page
    for page in pages:
        page.close()
    assert not faults


@pytest.fixture(scope="session")
def screened():
    return sparkless.screen(clicks(), exclude=MODELS, segment_by="channel")


@pytest.fixture(scope="session")
def lifted():
    return sparkless.screen(clicks(), baseline="old", exclude=MODELS[1:], segment_by="channel")


@pytest.fixture(scope="session")
def evaluated():
    return sparkless.evaluate(clicks(), score=MODELS[1:], baseline="old", segment_by="channel")


@pytest.fixture(scope="session")
def ensemble():
    return sparkless.diversity(clicks(), score=MODELS, threshold="rate")
