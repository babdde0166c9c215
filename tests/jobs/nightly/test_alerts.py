"""Planted breaks alert on their day, and healthy days do not, in seeded simulation."""

import shutil

import numpy as np
import pyarrow as pa
import pytest
from pytest import approx

from tests.jobs.nightly.warehouse import clicks, day, nightly, with_column, written
from tests.sparkless import feature, rows

ROWS = 6_000
QUICK = {"window": 1, "sample_rows": 0, "score": ["old", "new"]}


def permuted(table, name):
    order = np.random.default_rng(0).permutation(len(table))
    return with_column(table, name, table[name].combine_chunks().take(order))


def nulled(table, name, share):
    lost = np.random.default_rng(0).random(len(table)) < share
    kept = pa.array(np.arange(len(table)), mask=lost)
    return with_column(table, name, table[name].combine_chunks().take(kept))


def scaled(table, name, factor):
    return with_column(table, name, table[name].to_numpy() * factor)


def renamed_sites(table):
    return with_column(table, "site", [site.upper() for site in table["site"].to_pylist()])


# Each break, the alert that it must raise, and of which feature or model.
BREAKS = {
    "permuted number": (lambda t: permuted(t, "price"), "gain", "price"),
    "permuted category": (lambda t: permuted(t, "site"), "gain", "site"),
    "changed unit": (lambda t: scaled(t, "price", 100), "psi", "price"),
    "changed unit of noise": (lambda t: scaled(t, "luck", 2.54), "psi", "luck"),
    "surge of nulls": (lambda t: nulled(t, "age", 0.3), "coverage", "age"),
    "all null": (lambda t: nulled(t, "user", 1), "coverage", "user"),
    "new spelling": (renamed_sites, "unseen_levels", "site"),
    "lost clicks": (lambda t: scaled(t, "click", np.arange(len(t)) % 2), "label_rate", None),
    "no clicks": (lambda t: scaled(t, "click", 0), "label_rate", None),
    "lost labels": (lambda t: nulled(t, "click", 0.5), "missing_labels", None),
    "halved scores": (lambda t: scaled(t, "new", 0.5), "model_metric", "new"),
    "half a day": (lambda t: t.slice(0, len(t) // 3), "volume", None),
    "stale model": (lambda t: permuted(t, "new"), "model_metric", "new"),
    "model outage": (lambda t: nulled(t, "new", 1), "coverage", "new"),
}


@pytest.fixture(scope="module", params=[0, 1])
def three_days(request, tmp_path_factory):
    out = tmp_path_factory.mktemp("three")
    nightly({day(n): clicks(n, ROWS, request.param) for n in range(3)}, out, **QUICK)
    return out, request.param


@pytest.mark.parametrize("name", BREAKS)
def test_a_planted_break_alerts_on_its_day(three_days, tmp_path, name):
    (stored, seed), (broken, alert, owner) = three_days, BREAKS[name]
    out = shutil.copytree(stored, tmp_path / "out")
    days = {day(3): broken(clicks(3, ROWS, seed))}
    result = nightly(days, out, fail_on=alert, **QUICK | {"window": 2})
    [raised] = rows(result, "alerts")
    assert (raised["alert"], raised["feature"] or (owner and raised["model"])) == (alert, owner)
    assert rows(result, "runs")[0]["failed_on"] == [alert]


def test_one_cause_is_one_alert_with_its_symptoms_and_a_short_command(three_days, tmp_path):
    out = shutil.copytree(three_days[0], tmp_path / "out")
    days = {day(n): clicks(n, ROWS, three_days[1]) for n in (3, 4)}
    days[day(3)] = days[day(3)].slice(0, ROWS // 3)
    # A join fails for the same rows of two columns, and the model suffers.
    days[day(4)] = permuted(nulled(nulled(days[day(4)], "site", 0.6), "price", 0.6), "new")
    days = {when: with_column(own, "dt", [when] * len(own)) for when, own in days.items()}
    result = nightly(days, out, **QUICK)
    volume, join = rows(result, "alerts")
    assert [(one["date"], one["alert"]) for one in (volume, join)] == [
        (day(3), "volume"),
        (day(4), "coverage"),
    ]
    assert (join["feature"], join["model"]) == ("site", "new")
    assert {"coverage of price", "AUC of new"} <= {
        s[4:].split(" fell")[0] for s in join["symptoms"]
    }
    where = f'dt >= "{day(0)}" AND dt < "{day(5)}" AND left(string(dt), 10) NOT IN ("{day(3)}")'
    assert f"--where '{where}' --score new --reference 'dt < \"{day(4)}\"'" in join["why"]
    assert [one.tag for one in result.decisions[:2]] == ["Alert", "Earlier"]


def test_volume_coverage_and_drift_count_the_rows_without_a_label(tmp_path):
    def daily(name, is_lost):
        days = {}
        for n in range(2):
            log = clicks(n).select(["click", "site", "slot", "ad", "age", "luck"]).to_pandas()
            # The loss is not at random, and takes all of one site.
            lost = is_lost & ((log.site == f"s{n}") | (log.age.isna() & (log.ad % 2 == n)))
            days[day(n)] = pa.Table.from_pandas(
                log.assign(click=log.click.mask(lost), age=log.age // 20)
            )
        options = {
            "segment_by": "slot",
            "weight": "luck",
            "categorical": "ad",
            "shards": 2,
            "parts": 2,
        }
        found = rows(nightly(days, tmp_path / name, **options), "daily")
        return {(g["measure"], g["feature"], g["segment"]): g["value"] for g in found}, lost

    (whole, _), (holed, lost) = daily("whole", False), daily("holed", True)
    assert holed["unlabelled_share", None, None] == approx(lost.mean())
    alike = [key for key in whole if key[0] in ("rows", "coverage", "psi", "unseen_share")]
    assert len(alike) > 30
    assert {key: holed[key] for key in alike} == approx({key: whole[key] for key in alike})


@pytest.mark.slow
def test_under_one_in_a_hundred_healthy_feature_days_alert(tmp_path):
    alerted, judged = set(), 0
    for seed in range(6):
        out, days = tmp_path / str(seed), 11
        nightly({day(n): clicks(n, 1_500 * (seed + 1), seed) for n in range(days)}, out, **QUICK)
        alerted |= {(seed, a["date"], a["feature"], a["model"]) for a in written(out, "alerts")}
        judged += (days - 3) * 7
        # These days are restless enough to fail a fixed threshold.
        psi = [g["value"] for g in written(out, "daily") if g["measure"] == "psi"]
        assert np.mean(np.array(psi) > 0.25) > 0.1
    assert len(alerted) < judged / 100, alerted


def test_the_day_after_a_break_is_quiet_and_a_lasting_change_alerts_three_times(tmp_path):
    days = {day(n): clicks(n, ROWS).select(["click", "site", "price", "age"]) for n in range(10)}
    days[day(4)] = permuted(days[day(4)], "site")
    days |= {day(n): nulled(scaled(days[day(n)], "price", 100), "age", 0.5) for n in range(5, 10)}
    nightly(days, tmp_path, window=1)
    dates = {}
    for alert in written(tmp_path, "alerts"):
        dates.setdefault(alert["feature"], set()).add(alert["date"])
    lasting = {day(5), day(6), day(7)}
    assert dates == {"site": {day(4)}, "price": lasting, "age": lasting}


@pytest.mark.parametrize("window", [1, 3])
def test_an_empty_column_alerts_whatever_type_its_writer_gave_it(tmp_path, window):
    days = {day(n): clicks(n).select(["click", "price"]) for n in range(4)}
    days[day(3)] = with_column(days[day(3)], "price", pa.nulls(len(days[day(3)]), pa.string()))
    result = nightly(days, tmp_path, window=window)
    assert [row["alert"] for row in rows(result, "alerts")] == ["coverage"]


def test_a_number_s_typical_size_is_the_geometric_mean_of_its_sizes(tmp_path):
    log = pa.table({"x": [-8.0, 0.0, 2.0, None, np.inf, 4.0], "click": [0, 1] * 3})
    [size] = rows(nightly({day(0): log}, tmp_path), "daily", measure="magnitude")
    assert (size["feature"], size["value"]) == ("x", approx(4))


def test_nulls_are_no_unseen_level(tmp_path):
    days = {day(0): clicks(0), day(1): nulled(clicks(1), "site", 0.5)}
    result = nightly(days, tmp_path, features="site")
    assert rows(result, "daily", measure="unseen_share")[0]["value"] == 0


def test_nothing_is_judged_before_three_days_are_stored(tmp_path):
    days = {day(n): clicks(n).select(["click", "price"]) for n in range(3)}
    assert not rows(nightly(days | {day(2): scaled(days[day(2)], "price", 9)}, tmp_path), "alerts")


def test_the_daily_figures_equal_those_worked_by_hand(tmp_path):
    def counted(**levels):
        """Each level's clicks and other rows."""
        x = [name for name, counts in levels.items() for _ in range(sum(counts))]
        y = [label for k, j in levels.values() for label in [1] * k + [0] * j]
        return pa.table({"x": [None if name == "none" else name for name in x], "click": y})

    before = counted(a=(300, 200), b=(100, 300), none=(20, 80))
    after = counted(a=(60, 140), b=(400, 200), none=(100, 90), c=(5, 5))
    result = nightly({day(0): before, day(1): after}, tmp_path)
    daily = {row["measure"]: row["value"] for row in rows(result, "daily")}
    # c is pooled, and the pool gets half an event on both days.
    a, b = np.array([[500, 400, 100, 0.5], [200, 600, 190, 10.5]]) / 1_000
    assert daily["psi"] == feature(result)["psi"] == approx((a - b) @ np.log(a / b))
    assert (daily["rows"], daily["label_mean"]) == (1_000, approx(0.565))
    assert (daily["coverage"], daily["unseen_share"]) == (approx(0.81), approx(0.01))

    # The rates turned round, so the earlier day's do harm: about this much, by the exact loss.
    lift = np.log(np.array([1.5, 1 / 3, 0.25]) / (420 / 580))
    p = 1 / (1 + 435 / 565 * np.exp(-np.append(lift, 0)))
    loss = -np.array([60, 400, 100, 5]) @ np.log(p) - np.array([140, 200, 90, 5]) @ np.log(1 - p)
    start = -565 * np.log(0.565) - 435 * np.log(0.435)
    assert daily["gain"] == approx(1 - loss / start, rel=0.15)
    assert daily["gain"] < -0.1
