"""--history against a loop over all pairs of rows."""

from functools import partial
from unittest import mock

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import logsieve
from logsieve import session
from logsieve.computed.preparing import open_log
from logsieve.engine.flow import Route, frame_of
from logsieve.features.history.windows import Window, seconds_of
from logsieve.features.stages import Exchange
from logsieve.options.log import LogSettings, RecipeSettings
from tests.computed.collecting import scanned
from tests.features.by_definition import shares

START = 1_714_521_600


def added(spark, data, reader="auto", **options):
    """The new columns, in the order of the column `row`."""
    if isinstance(data, pd.DataFrame):
        data = session.frame_of(spark, pa.Table.from_pandas(data, preserve_index=False))
    label = {} if "clicks" in options else {"label": "y"}
    delay = {} if "label_time" in options else {"label_delay": "0s"}
    log = open_log(spark, data, RecipeSettings(**label | delay | {"time": "t"} | options))
    return scanned(log, log.added, reader)


def saved(log, folder):
    """Several files, of which one has many row groups."""
    log[:100].to_parquet(folder / "a.parquet", row_group_size=30)
    log[100:].to_parquet(folder / "b.parquet")
    return folder


def by_loop(log, key, windows, known, total, weight=None, of=None, delay=0, refresh=None):
    """Without a subject `of`, the history is the label's."""
    t, known, total = (np.asarray(own, float) for own in (log.t, known, total))
    weight = np.ones(len(log)) if weight is None else np.asarray(weight, float)
    is_event, windows = ~np.isnan(t + known + weight + total), [*map(Window.named, windows)]
    spans = [one.size / 1e6 if one.kind == "span" else np.inf for one in windows]
    hours, rows = max(np.ceil(max(spans) / 3_600), 24), []
    for at in range(len(log)):
        rows.append(row := {})
        if log[[*key, "t"]].iloc[at].isna().any():
            continue
        same = np.logical_and.reduce([t > 0, *(log[k].eq(log[k][at]).fillna(False) for k in key)])
        now, own = t[at] // refresh * refresh if refresh else t[at], same & is_event
        hour, ended = (known - delay) // 3_600, (now - delay) // 3_600
        everyone = is_event & (hour < ended) & (hour >= ended - hours)
        for window in windows:
            counts = shares(window, known[own] * 1e6, now * 1e6).astype(float)
            n, s, inside = counts @ weight[own], counts @ total[own], total[own][counts > 0]
            found = {"rows": n, "sum": s, "rate": s / n if n else np.nan}
            if of:
                ends = {"min": min(inside, default=np.nan), "max": max(inside, default=np.nan)}
                found = {"sum": s, "mean": found["rate"]} | ({} if window.kind == "decay" else ends)
                found = {"distinct": len(set(inside))} if of == "site" else found
                found = {} if of == "site" and window.kind == "decay" else found
            elif weight[everyone].sum():
                found["rate"] = (s + 20 * total[everyone].sum() / weight[everyone].sum()) / (n + 20)
            stem = f"past_{of}" if of else "past"
            row |= {f"{stem}_{what}_{window.name}": value for what, value in found.items()}
        gaps = now - t[same & (t < now) & (t >= now - max(spans))]
        row |= {} if of else {"since_last": min(gaps, default=np.nan)}
    return pd.DataFrame(rows).add_prefix(("_".join(key) or "all") + "_")


def assert_columns(made, log, *expected):
    expected = pd.concat([log.row, *expected], axis=1).astype(float)
    pd.testing.assert_frame_equal(made, expected, check_like=True, rtol=1e-9, atol=1e-9)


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
    ("counting", "windows", "delay", "least_heavy", "reader"),
    [
        pytest.param("plain", ["1h", "1d", "all"], "30m", 10**6, "direct", marks=pytest.mark.smoke),
        ("plain", ["1h", "last3", "decay2h"], "0s", 20, "general"),
        ("weights", ["10m", "30h"], "5h", 20, "direct"),
        ("continuous", ["6h"], "10m", 20, "direct"),
        ("merged", ["2d", "all"], "0s", 10**6, "general"),
        ("sampled", ["3h"], "1d", 10**6, "direct"),
    ],
)
def test_every_value_equals_the_loop(
    spark, tmp_path, counting, windows, delay, least_heavy, reader
):
    log, (options, amounts) = drawn(len(counting) + least_heavy), COUNTINGS[counting]
    options = options | {"history_window": windows, "label_delay": delay}
    with mock.patch("logsieve.computed.histories.LEAST_HEAVY_ROWS", least_heavy):
        made = added(spark, saved(log, tmp_path), reader, history=["user", "user,site"], **options)
    (weight, total), wait = amounts(log), seconds_of(delay)
    given = windows, log.t + wait, total, weight, None, wait
    assert_columns(
        made, log, by_loop(log, ["user"], *given), by_loop(log, ["user", "site"], *given)
    )


@pytest.mark.parametrize(("reader", "refresh"), [("direct", None), ("general", "6h")])
def test_any_column_counts_from_when_it_was_known(spark, tmp_path, reader, refresh):
    """The surprise reads the label and an earlier history, so it waits for the label too."""
    log, windows = drawn(3), ["3h", "last2", "decay1d"]
    wait = np.random.default_rng(0).choice([np.nan, -600, 0, 600, 9_000, 50_000], (2, len(log)))
    log = log.assign(arrived=log.t + wait[0], paid=log.t + wait[1])
    histories = ["*", "user of surprise", "site", "user of amount known paid", "user of site"]
    options = {"label_time": "arrived", "history_window": windows, "history_refresh": refresh}
    derive = ["surprise=y - site_past_rate_3h", "odd=bit_count(bigint(all_past_rows_3h))"]
    made = added(spark, saved(log, tmp_path), reader, history=histories, derive=derive, **options)

    loop = partial(by_loop, log, windows=windows, refresh=refresh and seconds_of(refresh))
    arrived, paid = (np.maximum(log.t, log[name]) for name in ("arrived", "paid"))
    of_site, of_all = (loop(key, known=arrived, total=log.y) for key in (["site"], []))
    surprise = (log.y - of_site.site_past_rate_3h).rename("surprise")
    odd = of_all.all_past_rows_3h.map(lambda n: int(n).bit_count(), "ignore").rename("odd")
    subjects = [
        loop(["user"], known=arrived, total=surprise, of="surprise"),
        loop(["user"], known=paid, total=log.amount, of="amount"),
        loop(["user"], known=log.t, total=log.site.map({"a": 0, "b": 1, "c": 2}), of="site"),
    ]
    assert_columns(made, log, of_site, of_all, surprise, odd, *subjects)


def test_what_is_known_only_later_is_no_feature(spark):
    log = drawn(0).assign(arrived=lambda log: log.t + 600)[
        ["t", "y", "user", "w", "amount", "arrived"]
    ]
    histories = ["user of amount known arrived", "user of w"]
    result = logsieve.screen(log, "y", time="t", history=histories, history_window="decay1d")
    of_past = {
        f"user_past_{name}_{what}_decay1d" for name in ("amount", "w") for what in ("mean", "sum")
    }
    assert set(result.features.feature) == {"user", "w", *of_past}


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


def test_a_text_file_gives_the_values_of_a_typed_one(spark, tmp_path):
    log, options = drawn(1), {"history": "user", "history_window": "1d"}
    written = log.assign(t=pd.to_datetime(log.t, unit="s"), y=log.y.map({0: "no", 1: "Yes"}))
    written.to_csv(tmp_path / "log.csv", index=False, sep=";")
    made = added(spark, tmp_path / "log.csv", **options)
    pd.testing.assert_frame_equal(made, added(spark, log, **options))


def test_a_text_column_of_numbers_and_words_is_not_added_up_in_silence(spark, tmp_path):
    log, path = drawn(1), tmp_path / "log.csv"
    log["code"] = [f"{row % 40}{'A' * (row % 10 == 0)}" for row in log.row]
    log["size"] = ["big" if row % 100 == 0 else row for row in log.row]
    log.to_csv(path, index=False)
    options = {"history": "user of code", "history_window": "1d"}
    with pytest.raises(logsieve.InputError, match=r"'code' has 40 words .* --categorical"):
        added(spark, path, **options)
    made = added(spark, path, categorical="code", **options)
    pd.testing.assert_frame_equal(made, added(spark, log.drop(columns="size"), **options))
    settings = RecipeSettings(history="user of size", time="t", history_window="all")
    [warning] = open_log(spark, path, settings).cautions
    assert warning.startswith("Column 'size' has 4 words ('big') among its numbers")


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


def test_all_keys_share_two_shuffles_and_a_scan_of_other_columns_needs_none(spark):
    settings = LogSettings(
        label="y", time="t", label_delay="0s", history=["user", "site"], history_window="1h,all"
    )
    log = open_log(spark, drawn(0), settings)
    for slots, shuffles in ((list(log.added.values()), 2), ([log.single("y", "").slot], 0)):
        plan = frame_of(log, slots)._jdf.queryExecution().executedPlan().toString()
        assert plan.count("Exchange ") == shuffles


def test_an_earlier_shuffle_makes_only_what_a_later_one_reads(spark):
    """It answers every row, even where few are kept."""
    options = {"history": ["site", "site of amount", "user of surprise"], "label_delay": "0s"}
    options |= {"derive": "surprise=y - site_past_sum_1h", "history_window": "1h,all"}
    log = open_log(spark, drawn(0), LogSettings(label="y", time="t", **options))
    rounds = Route.of(log, list(log.added.values()))._rounds()
    made = [
        [slot for one in own if isinstance(one, Exchange) for slot in one.makes] for own in rounds
    ]
    first, last = filter(None, made)
    assert [slot.endswith("_total_1h") for slot in first] == [True]
    assert len(last) == 20


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"time": "none"}, "--time"),
        ({"label_delay": None}, "such as --label-delay 30m, or 0s"),
        ({"history": "y"}, "holds the row's own label"),
        ({"history": "usr"}, "Column 'usr' not found .--history."),
        ({"history_window": "1week"}, "a whole number and a unit"),
        ({"history": "user of y", "label_delay": None}, "'y' holds the label. .* --label-time"),
        ({"history": "user of site", "history_window": "decay1d"}, "category cannot decay"),
        ({"label_time": "t"}, "Give only one"),
        ({"derive": "early=t - 7200", "label_time": "early", "label_delay": None}, "hour before"),
        ({"label_time": "shown", "label_delay": None}, "such as 1, which spell no date"),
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


@pytest.mark.parametrize(
    ("given", "parts"),
    [
        ("day of week", (("day of week",), None, None)),
        ("day of week of price", (("day of week",), "price", None)),
        ("user,day of week", (("user,day of week",), None, None)),
        ("* OF day of week known ts", ((), "day of week", "ts")),
    ],
)
def test_a_name_may_hold_a_keyword(given, parts):
    [history] = LogSettings(history=given).history
    history = history.among(["user", "Day of week", "price", "ts"])
    assert (history.key, history.of, history.known) == parts
