"""Alerts and trends, from what `nightly` really stores."""

import numpy as np
import pytest
from playwright.sync_api import expect

from logsieve.store.folders import open_folder
from logsieve.store.loading import read_result
from tests.jobs.nightly.warehouse import clicks, day, nightly, with_column
from tests.report.chromium import assert_fits_any_window, chart, column, marks, saved_rows

OPTIONS = {"window": 3, "score": "new", "baseline": "old"}


def broken_week():
    """The fifth day is missing, and on the last one prices are in cents and `luck` is gone."""
    days = {day(n): clicks(n) for n in (0, 1, 2, 3, 5, 6, 7)}
    last = days[day(7)].drop_columns("luck")
    return days | {day(7): with_column(last, "price", last["price"].to_numpy() * 100)}


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    """Each night's result, and the nights as the report reads them."""
    out, days = tmp_path_factory.mktemp("nights"), broken_week()
    results = {date: nightly({date: log}, out, **OPTIONS) for date, log in days.items()}
    return results, read_result(open_folder(None, str(out)), str(out))[1]


def test_the_page_opens_with_what_broke_and_draws_its_trend(stored, opened):
    results, nights = stored
    page = opened(results[day(7)], nights)
    first = page.locator(".decisions li").first
    expect(first).to_contain_text(f"alerts on {day(7)}, for luck and price.")
    expect(first).to_contain_text("The PSI of price rose to")
    expect(page.locator("#decisions")).to_contain_text("new beats old")
    expect(page.locator("#decisions")).to_contain_text("First look into what changed in price.")
    assert column(page, "alerts", "Date")[-1] == day(5)
    assert column(page, "alerts", "Alert")[-1] == "missing day"

    page.locator("#nights tr", has_text="The PSI of price").click()
    figure = chart(page, "trend-feature-psi")
    expect(figure).to_be_in_viewport()
    drawn = saved_rows(page, figure.get_by_text("CSV"))
    assert {row["feature"] for row in drawn} == {"price"}
    dots = marks(figure, 'circle[r="2.6"]', "cx", "cy")
    assert np.corrcoef([y for _, y in dots], [float(r["value"]) for r in drawn])[0, 1] < -0.9999
    assert marks(figure, 'circle[r="6"]', "cx", "cy")[1:] == dots[-1:]
    assert_fits_any_window(page)


def test_a_missing_day_is_a_gap_and_no_zero(stored, opened):
    results, nights = stored
    figure = chart(opened(results[day(7)], nights), "trend-day-rows")
    assert figure.locator('path[stroke-width="1.8"]').count() == 2
    steps = np.diff(np.ravel(marks(figure, 'circle[r="2.6"]', "cx")))
    assert np.round(steps / steps[0]).tolist() == [1, 1, 1, 2, 1, 1]


@pytest.mark.parametrize(
    ("number", "sentence"),
    [(0, "It is too early to say"), (3, "No alert was raised on"), (7, "The column luck is gone")],
)
def test_one_nights_result_has_its_alerts_and_no_trends(stored, opened, number, sentence):
    page = opened(stored[0][day(number)])
    expect(page.locator(".decisions li").first).to_contain_text(sentence)
    assert page.locator("#nights figure").count() == 0
