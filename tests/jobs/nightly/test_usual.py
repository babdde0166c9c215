"""Which values of a series alert, night after night, as each joins the earlier ones."""

from dataclasses import replace
from datetime import date, timedelta

import numpy as np
import pytest

from logsieve.jobs.nightly.alerts import alerts_of
from logsieve.state.day import Gauge

MONDAY, SUNDAY = date(2024, 4, 1), date(2024, 3, 31)
WEEK = [2_000] * 5 + [800] * 2


def raised(measure, values, error, first=MONDAY):
    """Return the sentence of each night that alerts, by its number."""
    series, found = [], {}
    for number, value in enumerate(values):
        when, gauge = first + timedelta(number), Gauge(measure, float(value), error)
        alerts = alerts_of([gauge], when, {gauge.series: series[-28:]})
        if alerts:
            found[number] = alerts[0].why
        series.append((when, replace(gauge, alerted=bool(alerts))))
    return found


def wavering(values, share=0.04):
    return values * np.random.default_rng(0).normal(1, share, len(values))


def test_only_the_first_weekend_alerts():
    assert raised("rows", wavering(WEEK * 8), 0.03).keys() == {5, 6}


@pytest.mark.parametrize(
    ("night", "rows", "why"),
    [
        (26, 2_000, "The volume rose to 2,000 rows. On 3 earlier Saturdays it was 800 rows."),
        (26, 300, "The volume fell to 300 rows. On 3 earlier Saturdays it was 800 rows."),
        (23, 800, "The volume fell to 800 rows. On 17 earlier days it was 2,000 rows."),
    ],
)
def test_a_day_is_compared_with_like_days(night, rows, why):
    found = raised("rows", [*(WEEK * 4)[:night], rows, *(WEEK * 6)[night + 1 :]], 0.03)
    assert (found.keys(), found[night]) == ({5, 6, night}, why)


def test_the_rhythm_outlasts_a_lasting_change():
    found = raised("rows", wavering(WEEK * 4 + [4 * rows for rows in WEEK] * 3), 0.03)
    assert found.keys() == {5, 6, 28, 29, 30}


@pytest.mark.parametrize("sunday", [0.1, 0.5])
@pytest.mark.parametrize("days", [8, 15])
def test_an_unusual_first_sunday_hides_no_change(sunday, days):
    rates = wavering(([sunday] + [0.25] * 6) * 3)[:days]
    assert raised("label_mean", [*rates, 0.45], 0.01, SUNDAY).keys() == {days}


def test_a_restless_model_alerts_once_it_is_no_better_than_chance():
    aucs = np.random.default_rng(0).normal(0.68, 0.05, 28)
    assert raised("auc", [*aucs, 0.56, 0.5], 0.02).keys() == {29}


def test_a_restless_rate_alerts_when_it_all_but_vanishes():
    rates = np.random.default_rng(0).lognormal(-1.6, 0.4, 28)
    assert raised("label_mean", [*rates, 0.1, 0.005], 0.01).keys() == {29}
