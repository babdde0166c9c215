"""How fast the report of 2,000 features is built, opens and answers.

The peer is the `features` of all rows alone, as a static HTML table, as pandas writes it.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np

from logsieve.jobs.saving import page_of
from tests import sparkless
from tests.bench.harness import medians, report, report_times
from tests.report.chromium import CHROMIUM, launched, pick, wait_until_drawn

FEATURES, ROWS, ROUNDS = 2_000, 5_000, 3


def screened(features, **options):
    """Three in four are floats, and the rest categories of 60 levels."""
    rng = np.random.default_rng(0)
    log = {
        f"feature_{i}": rng.normal(size=ROWS) if i % 4 else rng.integers(0, 60, ROWS).astype(str)
        for i in range(features)
    }
    logit = sum(log[f"feature_{i}"] for i in (1, 2, 3)) / 2 - 1
    log["y"] = rng.logistic(size=ROWS) < logit
    log["old"] = 1 / (1 + np.exp(1 - log["feature_1"] / 2))
    if "segment_by" in options:
        log["channel"] = rng.choice(["app", "site", "tv"], ROWS)
    return sparkless.screen(log, baseline="old", **options)


def measure(browser, result, folder):
    features = result.features.feature.nunique()
    ours, peer = folder / "report.html", folder / "table.html"
    peer.write_text(result.features.query("segment.isna()").to_html(), "utf-8")
    times = medians({"build": lambda: ours.write_text(page_of(result.tables), "utf-8")}, 3)
    page = browser.new_page(viewport={"width": 1360, "height": 900})

    def open_ours():
        page.goto(ours.as_uri())
        wait_until_drawn(page)
        page.locator("#features .rate").first.wait_for()

    def open_peer():
        page.goto(peer.as_uri(), timeout=0)
        page.evaluate("new Promise(done => requestAnimationFrame(() => setTimeout(done)))")

    times |= medians({"open a static table": open_peer, "open the report": open_ours}, ROUNDS)
    actions = {
        "sort": page.locator('#features th [data-key="feature"]').click,
        "search, and draw a feature": lambda: pick(page, f"feature_{features - 1}"),
    }
    times |= medians(actions, ROUNDS)
    page.close()
    report_times(times)
    print(f"  {'size':<42}{ours.stat().st_size / 1e6:>9.2f} MB")
    return report("seconds to open", times["open the report"], most=2)


def main(features):
    if not CHROMIUM:
        sys.exit("This benchmark needs chromium on PATH.")
    met = []
    with launched() as browser, tempfile.TemporaryDirectory() as folder:
        print(f"Chromium {browser.version}")
        for title, options in (("", {}), (", 3 segments", {"segment_by": "channel"})):
            print(f"\n{features:,} features and a baseline{title}", flush=True)
            met.append(measure(browser, screened(features, **options), Path(folder)))
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main(int(sys.argv[1]) if sys.argv[1:] else FEATURES))
