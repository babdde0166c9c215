"""`result.plot`: one chart of the report by itself."""

from typing import get_args

import numpy as np
import pytest
from playwright.sync_api import expect

import logsieve
from logsieve.report.chart import ChartName
from tests.jobs.ablate import test_ablate
from tests.jobs.diagnose import test_diagnose
from tests.jobs.discover.test_without_time import discover, loans
from tests.jobs.select.planted import planted, select
from tests.report.chromium import marks
from tests.sparkless import rows


def test_every_chart_is_drawn_alone(screened, evaluated, ensemble, opened):
    charts = [
        select(planted(), top=3).plot(),
        test_ablate.ablate(test_ablate.planted(1_000), in_use="a", features="site").plot(),
        test_diagnose.diagnose(test_diagnose.broken("null", n=6_000)[0], reference="before").plot(),
        screened.plot(),
        screened.plot(feature="age"),
        screened.plot("redundancy"),
        evaluated.plot(),
        *map(evaluated.plot, ("roc", "precision-recall", "calibration")),
        ensemble.plot(),
        discover(loans(), exclude="risk").plot(),
    ]
    assert sorted(chart.name for chart in charts) == sorted(get_args(ChartName))
    for chart in charts:
        page = opened(chart.html)
        expect(page.locator("figure svg")).to_have_count(1)
        assert page.locator("header, nav, #decisions").count() == 0


def test_the_ranking_places_each_gain_and_keeps_a_leak_off_the_scale(screened, opened):
    figure = opened(screened.plot("ranking", segment="app").html).locator("figure")
    expect(figure).to_contain_text("Gain for channel = app")
    expect(figure).to_contain_text("suspect, with ")
    gains = [
        r["gain"] for r in rows(screened, "features", segment="app") if r["verdict"] != "suspect"
    ]
    assert np.corrcoef(np.ravel(marks(figure, 'circle[r="4.5"]', "cx")), gains)[0, 1] > 0.9999


def test_a_notebook_shows_a_features_rates_in_a_frame(screened, opened):
    cell = screened.plot(feature="dice")._repr_html_()
    page = opened(f'<meta charset="utf-8"><link rel="icon" href="data:,">{cell}')
    expect(page.frame_locator("iframe").locator('[data-name="feature-dice"] svg')).to_be_visible()


@pytest.mark.parametrize(
    ("asked", "message"),
    [
        ({"feature": "agee"}, "no feature 'agee'. Did you mean 'age'"),
        ({"chart": "lifts"}, "no chart 'lifts'. It has 'ranking', 'rates', 'redundancy'"),
        ({"segment": "tv"}, "no segment 'tv'. It has "),
        ({"label": "click"}, "no label 'click'. It has 'y'"),
        ({"chart": "ranking", "feature": "age"}, "Only the chart 'rates'"),
    ],
)
def test_what_the_result_lacks_is_refused(screened, asked, message):
    with pytest.raises(logsieve.InputError, match=message):
        screened.plot(**asked)
