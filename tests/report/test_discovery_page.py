"""The section of `discover`, from what the job really writes."""

import numpy as np
from playwright.sync_api import expect

from tests.jobs.discover.test_without_time import ROWS, discover, loans
from tests.report.chromium import assert_fits_any_window, chart, column


def test_the_lift_is_drawn_as_features_are_added_and_each_has_its_rates(opened):
    result = discover(loans(ROWS), exclude="risk")
    found, page = result.discovered, opened(result)
    expect(page.locator(".lead").first).to_have_text(str(result.decisions[0].lead))
    expect(page.locator(".lead .name").first).to_have_text(found.feature[0])
    assert column(page, "discovered", "Feature") == list(found.feature)
    line = chart(page, "lift-path").locator('path[stroke-width="1.8"]').first.get_attribute("d")
    heights = [float(point.replace(",", " ").split()[1]) for point in line[1:].split("L")]
    assert np.corrcoef(heights, [0, *found.total_lift])[0, 1] < -0.9999
    page.locator('[data-name="discovered"]').get_by_text("shop_count").click()
    expect(chart(page, "feature-shop_count")).to_be_visible()
    expect(page.locator("#discovered .why")).to_have_text(
        found.set_index("feature").meaning["shop_count"]
    )
    assert_fits_any_window(page)
    assert result.plot().name == "discovered"
    assert result.plot(feature="shop_count").name == "rates"
