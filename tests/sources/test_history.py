"""--history against a loop over all pairs of rows."""

from unittest import mock

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from pytest import approx

import logsieve
from logsieve import session
from logsieve.options.enriching import seconds_of
from logsieve.options.log import LogSettings
from logsieve.sources.preparing import open_log

START = 1_714_521_600


def added(spark, data, **options):
    """The new columns, in the order of the column `row`."""
    if isinstance(data, pd.DataFrame):
        data = session.frame_of(spark, pa.Table.from_pandas(data, preserve_index=False))
    label = {} if "clicks" in options else {"label": "y"}
    log = open_log(spark, data, LogSettings(**label | {"time": "t"} | options))
    slots = [log.single("row", "").slot, *log.added.values()]
    made = log.frame.select(*slots).toDF("row", *log.added).toPandas().astype(float)
    return made.sort_values("row").reset_index(drop=True)


def by_loop(log, key, windows, delay, weight, total):
    t, is_labelled = log.t.to_numpy(float), ~np.isnan(weight + total)
    longest = np.inf if "all" in windows else max(map(seconds_of, windows))
    rows = []
    for at in range(len(log)):
        row = {}
        rows.append(row)
        if log[[*key, "t"]].iloc[at].isna().any():
            continue
        same = np.logical_and.reduce([log[k].eq(log[k][at]).fillna(False) for k in key])
        end = t[at] - delay
        hour, hours = end // 3_600, max(np.ceil(longest / 3_600), 24)
        everyone = is_labelled & (t // 3_600 < hour) & (t // 3_600 >= hour - hours)
        for window in windows:
            start = -np.inf if window == "all" else end - seconds_of(window)
            past = same & is_labelled & (t >= start) & (t < end)
            n, s = weight[past].sum(), total[past].sum()
            rate = s / n if n else np.nan
            if weight[everyone].sum():
                rate = (s + 20 * total[everyone].sum() / weight[everyone].sum()) / (n + 20)
            found = {"rows": n, "sum": s, "rate": rate}
            row |= {f"past_{what}_{window}": value for what, value in found.items()}
        gaps = t[at] - t[same & (t < t[at]) & (t >= t[at] - longest)]
        row["since_last"] = gaps.min() if len(gaps) else np.nan
    return pd.DataFrame(rows).add_prefix("_".join(key) + "_")


def drawn(seed, n=400):
    """Three days in steps of ten minutes, so that ties and exact bounds are common."""
    rng = np.random.default_rng(seed)

    def holed(values, dtype):
        return pd.Series(values, dtype=dtype).mask(rng.random(n) < 0.05)

    shown = rng.integers(1, 5, n)
    return pd.DataFrame(
        {
            "row": np.arange(n),
            "t": holed(START + 600 * rng.integers(0, 432, n), float),
            "user": holed(np.where(rng.random(n) < 0.5, 0, rng.integers(1, 12, n)), "Int64"),
            "site": holed(rng.choice(["a", "b", "c"], n), object),
            "y": holed(rng.random(n) < 0.3, float),
            "amount": holed(rng.normal(3, 5, n), float),
            "w": holed(rng.random(n) * (rng.random(n) < 0.9), float),
            "shown": shown,
            "clicked": rng.binomial(shown, 0.3),
        }
    )


def one(log):
    return np.ones(len(log))


# The options, and each row's weight and weighted label.
COUNTINGS = {
    "plain": ({}, lambda log: (one(log), log.y)),
    "weights": ({"weight": "w"}, lambda log: (log.w, log.w * log.y)),
    "continuous": ({"label": "amount"}, lambda log: (one(log), log.amount)),
    "merged": ({"impressions": "shown", "clicks": "clicked"}, lambda log: (log.shown, log.clicked)),
    "sampled": ({"negative_rate": 0.1}, lambda log: (10 - 9 * log.y, log.y)),
}


@pytest.mark.parametrize(
    ("counting", "windows", "delay", "least_heavy"),
    [
        pytest.param("plain", ["1h", "1d", "all"], "30m", 10**6, marks=pytest.mark.smoke),
        ("plain", ["1h", "1d", "all"], "0s", 20),
        ("weights", ["10m", "30h"], "5h", 20),
        ("continuous", ["6h"], "10m", 20),
        ("merged", ["2d", "all"], "0s", 10**6),
        ("sampled", ["3h"], "1d", 10**6),
    ],
)
def test_every_value_equals_the_loop(spark, counting, windows, delay, least_heavy):
    log, (options, amounts) = drawn(len(counting) + least_heavy), COUNTINGS[counting]
    options = options | {"history_window": windows, "label_delay": delay}
    with mock.patch("logsieve.sources.history.sums.LEAST_HEAVY_ROWS", least_heavy):
        made = added(spark, log, history=["user", "user,site"], **options)
    weight, total = (np.asarray(own, float) for own in amounts(log))
    keys = (["user"], ["user", "site"])
    loops = [by_loop(log, key, windows, seconds_of(delay), weight, total) for key in keys]
    expected = pd.concat([log.row.astype(float), *loops], axis=1)
    pd.testing.assert_frame_equal(made, expected, check_like=True, rtol=1e-9, atol=1e-9)


def test_later_rows_never_change_an_earlier_one(spark):
    log, cut = drawn(0), START + 100_200
    changed = log.copy()
    later = log.t > cut
    changed.loc[log.t >= cut - 1_800, "y"] = 1.0  # These labels were not known yet.
    changed.loc[later, "user"] = 3
    changed.loc[later, "t"] += 7_777
    options = {"history": "user", "history_window": "1h,all", "label_delay": "30m"}
    before, after = (added(spark, one, **options) for one in (log, changed))
    pd.testing.assert_frame_equal(before[log.t <= cut], after[log.t <= cut])
    assert not before[later].equals(after[later])


def test_a_worked_example(spark):
    log = pd.DataFrame({"row": range(5), "t": [0, 10, 10, 20, 40], "y": [1, 0, 1, 1, 0], "u": "a"})
    made = added(spark, log, history="u", history_window="20s,all")
    assert made.u_past_rows_all.tolist() == [0, 1, 1, 3, 4]
    assert made.u_past_sum_all.tolist() == [0, 1, 1, 2, 3]
    assert made.u_past_rows_20s.tolist() == [0, 1, 1, 3, 1]
    assert made.u_past_sum_20s.tolist() == [0, 1, 1, 2, 1]
    assert made.u_since_last.tolist() == approx([np.nan, 10, 10, 10, 20], nan_ok=True)
    delayed = added(spark, log, history="u", history_window="all", label_delay="10s")
    assert delayed.u_past_rows_all.tolist() == [0, 0, 0, 1, 4]
    assert delayed.u_past_sum_all.tolist() == [0, 0, 0, 1, 3]


def test_a_text_file_gives_the_values_of_a_typed_one(spark, tmp_path):
    log, options = drawn(1), {"history": "user", "history_window": "1d"}
    written = log.assign(t=pd.to_datetime(log.t, unit="s"), y=log.y.map({0: "no", 1: "Yes"}))
    written.to_csv(tmp_path / "log.csv", index=False, sep=";")
    made = added(spark, tmp_path / "log.csv", **options)
    pd.testing.assert_frame_equal(made, added(spark, log, **options))


def test_milliseconds_and_dates_written_as_numbers_are_times(spark):
    log, options = drawn(1).dropna(subset="t"), {"history": "user", "history_window": "1h"}
    written = pd.to_datetime(log.t, unit="s").dt.strftime("%Y%m%d%H%M%S").astype(int)
    expected = added(spark, log, **options)
    for time in (log.t * 1_000, written):
        pd.testing.assert_frame_equal(added(spark, log.assign(t=time), **options), expected)


def test_where_filters_afterwards_and_a_short_warm_up_is_a_warning(spark):
    log, options = drawn(2), {"history": "user", "history_window": "1d", "label_delay": "0s"}
    whole = added(spark, log, **options)
    late = added(spark, log, where=f"t >= {START + 90_000}", **options)
    pd.testing.assert_frame_equal(late, whole[log.t >= START + 90_000].reset_index(drop=True))

    def warnings(**more):
        result = logsieve.screen(log, "y", time="t", features="user_*", **options, **more)
        return [one for one in result.runs.warnings[0] if "less history" in one]

    assert "from 2024-05-02 00:" in warnings()[0]
    assert not warnings(where=f"t >= {START + 90_000}")


def test_one_shuffle_for_each_key(spark):
    settings = LogSettings(
        label="y", time="t", history=["user", "site"], history_window="1h,1d,all"
    )
    log = open_log(spark, drawn(0), settings)
    plan = log.frame._jdf.queryExecution().executedPlan().toString()
    assert plan.count("Exchange hashpartitioning") == 2


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"time": "none"}, "--time"),
        ({"label_delay": None}, "such as --label-delay 30m, or 0s"),
        ({"history": "y"}, "holds the row's own label"),
        ({"history": "usr"}, "Column 'usr' not found .--history."),
        ({"history_window": "1week"}, "a whole number and a unit"),
        ({"history_window": "0h"}, "longer than 0"),
        ({"label": "site"}, "has 3 classes. Name the one to count with --positive"),
        ({"derive": "far=t * 100", "time": "far"}, "too large for seconds"),
        ({"derive": "d=141021 + row % 9", "time": "d"}, "which spell dates"),
        ({"derive": "day=row % 30", "time": "day"}, "less than a window"),
        ({"derive": "user_since_last=1"}, "there is a column 'user_since_last' already"),
    ],
)
def test_mistakes(spark, options, message):
    usual = {"label": "y", "time": "t", "history": "user", "label_delay": "0s"}
    with pytest.raises(logsieve.InputError, match=message):
        logsieve.screen(drawn(0), **usual | options)


def test_a_delay_of_zero_is_recorded():
    settings = LogSettings(label="y", history="user", label_delay=0)
    assert not settings.conflicts()
    assert settings.model_dump(exclude_defaults=True)["label_delay"] == "0s"
    assert "must know when a label arrives" in LogSettings(label="y", history="u").conflicts()[0]
