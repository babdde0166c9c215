"""The selection path, from what `select` really writes."""

import numpy as np
from playwright.sync_api import expect

from tests.jobs.select.planted import SIGNALS, planted, select, steps
from tests.report.chromium import assert_fits_any_window, chart, column, marks


def test_the_path_is_drawn_up_to_and_past_the_last_step_that_helps(opened):
    result = select(planted(), method="mrmr", top=6, exclude="copy")
    page = opened(result)
    first = page.locator(".decisions li").first
    expect(first).to_contain_text("Use 4 features: ")
    expect(first).to_contain_text("brought no clear gain")
    assert set(first.get_by_role("link").all_text_contents()) == SIGNALS
    assert column(page, "selection", "Feature") == steps(result)
    figure = chart(page, "selection-path")
    dots = marks(figure, 'circle[r="2.6"]', "cx", "cy")
    assert np.corrcoef([y for _, y in dots], [0, *steps(result, "gain")])[0, 1] < -0.9999
    assert marks(figure, 'circle[r="6"]', "cx", "cy")[1:] == [dots[4]]


def test_several_methods_are_shown_side_by_side(opened):
    page = opened(select(planted(), method=["gain", "mrmr", "tree"], top=6, exclude="copy"))
    expect(page.locator(".lead").first).to_contain_text("All 3 methods choose ")
    assert chart(page, "selection-path").locator('path[stroke-width="1.8"]').count() == 3
    assert_fits_any_window(page)


def test_a_selection_among_noise_chooses_nothing(opened):
    for method in ("gain", "mrmr"):
        page = opened(select(planted(), method=method, features="noise,id"))
        expect(page.locator(".lead").first).to_have_text("No choice of features clearly helps.")
