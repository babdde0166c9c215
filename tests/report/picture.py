"""Makes docs/report.png from the demo."""

import tempfile
from pathlib import Path

from logsieve.cli.main import main
from tests.report.chromium import chart, launched, wait_until_drawn

PICTURE = Path(__file__).parents[2] / "docs" / "report.png"
WIDTH = 1180

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        out = Path(folder, "demo")
        assert main(["demo", "--out", str(out)]) == main(["report", str(out)]) == 0
        with launched() as browser:
            size = {"width": WIDTH, "height": 1200}
            page = browser.new_page(viewport=size, device_scale_factor=1.5)
            page.goto((out / "report.html").as_uri())
            wait_until_drawn(page)
            page.locator("#features tbody").get_by_text("age", exact=True).click()
            chart(page, "feature-age")
            # The demo's log lies in a temporary folder, whose name would only distract.
            page.locator(".maker bdi").evaluate("input => input.textContent = 'clicks.parquet'")
            box = page.locator("#features").bounding_box()
            bottom = box["y"] + box["height"] + 20
            page.screenshot(path=PICTURE, clip={"x": 0, "y": 0, "width": WIDTH, "height": bottom})
