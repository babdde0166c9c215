"""On a log in time order, the advice is what a model of earlier rows would find on later ones."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy.special import expit, logit

import logsieve
from logsieve import InputError
from tests.sparkless import assert_same_tables, feature, rows, screen

DAYS, A_DAY = 60, 1_000
N = DAYS * A_DAY
START = pd.Timestamp("2024-01-01", tz="UTC")
FORMS = {
    "classes": {},
    "baseline": {"baseline": "p"},
    "weights": {"weight": "w"},
    "continuous": {"label": "amount"},
}


def verdicts(result):
    return {row["feature"]: row["verdict"] for row in rows(result, "features")}


def share(result, name):
    row = feature(result, name)
    return row["gain"] if row["gain_over_baseline"] is None else row["gain_over_baseline"]


def made(effect, seed=0, **columns):
    """A log whose label follows `effect` and a score that knows nothing of it."""
    rng = np.random.default_rng(seed)
    known = rng.normal(size=N) / 2
    ts = START + pd.to_timedelta(np.arange(N) * 86_400 // A_DAY, "s")
    y, amount = rng.random(N) < expit(known + effect - 1), known + effect + 2 * rng.normal(size=N)
    roles = {
        "ts": ts,
        "y": y,
        "amount": amount,
        "p": expit(known - 1),
        "w": rng.exponential(size=N),
    }
    return pd.DataFrame(roles | columns)


@pytest.mark.parametrize("form", FORMS)
def test_a_feature_of_the_day_gains_as_much_as_one_of_the_row(form):
    rng = np.random.default_rng(1)
    by_row, by_day = rng.normal(size=N), rng.normal(size=DAYS)
    by_day = np.repeat(by_day / by_day.std(), A_DAY)
    log = made(0.6 * (by_row + by_day), by_row=by_row, by_day=by_day)
    result = screen(log, features="by_*", **FORMS[form])
    assert verdicts(result) == {"by_row": "keep", "by_day": "keep"}
    assert share(result, "by_day") == approx(share(result, "by_row"), rel=0.25)
    assert feature(result, "by_day")["gain_basis"] == "time"


@pytest.mark.parametrize("form", FORMS)
def test_a_name_of_the_time_gains_nothing_however_the_rate_drifts(form):
    rng, day = np.random.default_rng(2), np.arange(N) // A_DAY
    names = {
        "id_date": [f"day {one}" for one in day],
        "id_week": [f"week {one // 7}" for one in day],
        "id_month": day // 30,
        "id_row": np.arange(N),
        "id_arrival": np.arange(N) + rng.normal(0, 100, N),
    }
    log = made(np.cumsum(rng.normal(0, 0.3, DAYS)).take(day), **names)
    result = screen(log, features="id_*", **FORMS[form])
    assert {name: share(result, name) for name in names} == dict.fromkeys(names, 0)
    assert set(verdicts(result).values()) <= {"unstable", "noise"}
    assert "one stretch of time" in feature(result, "id_week")["why"]


def test_a_rare_flag_and_one_that_starts_late_are_no_names_of_the_time():
    rng = np.random.default_rng(3)
    rare, late = rng.random(N) < 0.01, (rng.random(N) < 0.3) & (np.arange(N) > 0.8 * N)
    result = screen(made(2.0 * rare + late, rare=rare, late=late), features="rare,late")
    assert verdicts(result) == {"rare": "keep", "late": "keep"}


@pytest.mark.parametrize("form", ["classes", "baseline"])
@pytest.mark.parametrize("days", [6, 60])
def test_the_rows_of_a_day_are_one_piece_of_evidence_for_a_feature_of_the_day(form, days):
    rng, day = np.random.default_rng(4), np.arange(N) * days // N
    idle = {f"idle{i}": rng.integers(0, 2 + i % 3, days).take(day) for i in range(40)}
    log = made(rng.normal(0, 0.6, days).take(day), **idle)
    log["ts"] = START + pd.to_timedelta(day, "D")
    result = screen(log, features="idle*", sample_rows=0, **FORMS[form])
    assert (result.features.verdict == "keep").mean() <= 0.05


def test_gain_over_a_baseline_is_that_of_tables_refitted_on_the_earlier_days():
    rng, day = np.random.default_rng(5), np.arange(N) * 30 // N
    x = rng.integers(0, 3, DAYS).take(day) + rng.integers(0, 2, N)
    log = made(0.3 * x + day / DAYS, x=x.astype(str), day=day).drop(columns="ts")
    losses = np.zeros(9)
    for today in range(1, 30):
        train, test = log[log.day < today], log[log.day == today]
        line = np.polyfit(logit(train.p), train.amount, 1)
        left, later = (own.amount - np.polyval(line, logit(own.p)) for own in (train, test))
        sums = left.groupby(train.x).agg(["sum", "size"]).reindex(test.x).fillna(0).to_numpy()
        steps = [0, *(sums[:, 0] / (sums[:, 1] + 4**power) for power in range(8))]
        losses += [((later - step) ** 2).sum() for step in steps]
    result = screen(log.assign(p=logit(log.p)), "amount", features="x", baseline="p", parts=3)
    assert share(result, "x") == approx(1 - losses[1:].min() / losses[0], rel=1e-3)


def small(seconds, **columns):
    rng = np.random.default_rng(6)
    x = rng.normal(size=len(seconds))
    return {"x": x, "y": rng.random(len(x)) < expit(x)} | columns


SECONDS = np.sort(np.random.default_rng(7).integers(0, 10 * 86_400, 3_000))
TIMES = START + pd.to_timedelta(SECONDS, "s")
EPOCH = SECONDS + int(START.timestamp())
SHUFFLED = np.random.default_rng(8).permutation(len(SECONDS))


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("ts", TIMES[SHUFFLED]),
        ("eventTime", TIMES.strftime("%Y-%m-%dT%H:%M:%SZ")[SHUFFLED]),
        ("InvoiceDate", TIMES.date[SHUFFLED]),
        ("timestamp", EPOCH[SHUFFLED]),
        ("time_ms", EPOCH[SHUFFLED] * 1_000),
        ("ts", EPOCH[SHUFFLED] * 10**9),
        ("ds", TIMES.strftime("%Y%m%d")[SHUFFLED]),
        ("hour", TIMES.strftime("%y%m%d%H").astype(int)[SHUFFLED]),
    ],
)
def test_a_time_is_evident_by_its_name_in_any_spelling(name, values):
    result = screen(small(SECONDS, **{name: values}), parts=3)
    named = screen(small(SECONDS, when=TIMES[SHUFFLED]), time="when")
    assert_same_tables(result, named)
    assert feature(result)["gain_basis"] == "time"


@pytest.mark.parametrize(
    ("columns", "time"),
    [
        ({"wann": TIMES}, "wann"),
        ({"wann": TIMES[::-1]}, "wann"),
        ({"wann": TIMES[np.argsort(SHUFFLED % 30, kind="stable")]}, "wann"),
        ({"timestamp": SECONDS}, "timestamp"),
        ({"dt": TIMES.date, "ts": TIMES}, "ts"),
        ({"ts": TIMES, "signup_date": TIMES - pd.Timedelta("90D")}, "ts"),
        ({"ts": TIMES, "date": [pd.Timestamp("2025-01-01")] * len(TIMES)}, "ts"),
        ({"ts": TIMES, "click_time": TIMES.where(SHUFFLED < 300) + pd.Timedelta("9D")}, "ts"),
        ({"day": SECONDS // 86_400}, "day"),
        ({"day": SECONDS // 86_400, "ts": TIMES}, "ts"),
        ({"day": SECONDS // 86_400 % 7}, None),
        ({"wann": TIMES[SHUFFLED]}, None),
        ({"birth_date": TIMES}, None),
        ({"hour": SECONDS // 3_600 % 24, "day": SHUFFLED % 7, "time": SHUFFLED / 7}, None),
    ],
)
def test_which_column_is_the_time(columns, time):
    result = screen(small(SECONDS, **columns))
    assert rows(result, "runs")[0]["time"] == time
    assert feature(result)["gain_basis"] == ("time" if time else "rows")
    assert columns.keys() - verdicts(result).keys() == {time, "dt"} & columns.keys()


@pytest.mark.parametrize(
    ("folders", "time", "purposes"),
    [
        ({"p": TIMES.strftime("%Y-%m-%d")}, "p", ["scan"]),
        ({"year": TIMES.year, "month": TIMES.month, "day": TIMES.day}, "year,month,day", None),
    ],
)
def test_a_date_partition_is_the_time(spark, tmp_path, folders, time, purposes):
    pd.DataFrame(small(SECONDS, **folders)).to_parquet(tmp_path, partition_cols=list(folders))
    result = logsieve.screen(tmp_path, "y")
    [run] = rows(result, "runs")
    assert (run["time"], run["scan_purposes"]) == (time, purposes or ["span", "scan"])
    assert time in repr(result)
    named = screen(small(SECONDS, when=TIMES), time="when")
    assert feature(result)["gain"] == approx(feature(named)["gain"])


def test_times_that_disagree_are_asked_about():
    log = small(SECONDS, ts=TIMES, order_date=TIMES[SHUFFLED])
    with pytest.raises(InputError, match=r"'ts'.*'order_date'.*disagree.*--time none"):
        screen(log)
    assert feature(screen(log, time="ts"))["gain_basis"] == "time"
    unordered = screen(log, time="none")
    assert feature(unordered)["gain_basis"] == "rows"
    assert verdicts(unordered).keys() == {"x", "ts", "order_date"}


def test_a_time_that_nobody_named_loses_no_row():
    log = small(SECONDS, ts=TIMES.where(SHUFFLED >= 30))
    assert rows(screen(log), "runs")[0]["rows_excluded"] == 0
    assert rows(screen(log, time="ts"), "runs")[0]["excluded"] == {"no_time": 30}


@pytest.mark.parametrize(
    ("span", "later"),
    [("10min", "minutes"), ("1D", "hours"), ("7305D", "days"), ("0s", None)],
)
def test_any_span_works(span, later):
    times = START + pd.to_timedelta(SECONDS / SECONDS[-1] * pd.Timedelta(span).total_seconds(), "s")
    row = feature(screen(small(SECONDS, ts=times.floor("s")), parts=4))
    assert row["verdict"] == "keep"
    assert row["gain"] == approx(row["gain_rows"], rel=0.2)
    assert f"on later {later}" in row["why"] if later else row["gain_basis"] == "rows"


def test_a_stand_in_for_an_unknown_time_does_not_stretch_the_span():
    epoch = np.where(SHUFFLED < 5, 0, EPOCH[0] + SECONDS // 10)
    assert "later hours" in feature(screen(small(SECONDS, ts=epoch)))["why"]


@pytest.mark.parametrize("options", [{}, {"sample_rows": 0}], ids=str)
def test_a_row_number_is_never_kept_and_a_sorted_id_is_none(options):
    rng = np.random.default_rng(9)
    user, item = np.repeat(np.arange(20), 500), np.tile(np.arange(500), 20)
    y = rng.random(len(user)) < expit(user / 10 + item / 250 - 2)
    result = screen({"row": np.arange(len(y)), "item": item, "y": y}, **options)
    assert verdicts(result) == {"row": "unstable", "item": "keep"}
    assert "row number" in feature(result, "row")["why"]
    assert "row number" not in feature(result, "item")["why"]


def test_the_search_offers_no_cross_that_only_names_days():
    rng, day = np.random.default_rng(10), np.arange(N) // A_DAY
    dest, a, b = rng.integers(0, 4, (3, N))
    effect = rng.normal(size=(DAYS, 4))[day, dest] + (a % 2 ^ b % 2)
    columns = {"dest": dest, "a": a, "b": b, "week": day // 7}
    columns["temp"] = rng.normal(size=DAYS).take(day)
    result = screen(made(effect, **columns), features=list(columns), search_crosses=True)
    pairs = result.feature_pairs.dropna(subset="interaction_gain")
    assert [{*pair} for pair in zip(pairs.feature_a, pairs.feature_b, strict=True)] == [{"a", "b"}]


def test_of_two_twins_the_one_that_is_missing_with_the_label_is_the_outcome():
    rng = np.random.default_rng(11)
    planned, delay = rng.uniform(0, 1_000, 6_000), rng.exponential(20, 6_000)
    cancelled = rng.random(6_000) < 0.03
    late = np.where(cancelled, np.nan, rng.random(6_000) < expit(planned / 300 + delay / 40 - 3))
    log = {
        "planned": planned,
        "actual": np.where(cancelled, np.nan, planned + 3 * delay),
        "y": late,
    }
    assert verdicts(screen(log, parts=3)) == {"planned": "keep", "actual": "suspect"}
    # Rows that are empty altogether accuse nothing.
    log["planned"] = np.where(cancelled, np.nan, planned)
    assert verdicts(screen(log)) == {"planned": "redundant", "actual": "keep"}
