"""A window from stored states against a rescan, and what reruns, gaps and settings do to it."""

import numpy as np
import pyarrow as pa
import pytest
from pytest import approx

from logsieve import InputError
from logsieve.jobs.nightly.day_task import most_frequent
from logsieve.state.cells import Cells
from logsieve.state.levels import Levels
from tests import sparkless
from tests.jobs.nightly.warehouse import (
    all_days,
    assert_same_rows,
    clicks,
    day,
    nightly,
    with_column,
    written,
)
from tests.sparkless import feature, metric, rows

OF_FEATURES = ("features", "moments", "contingency", "feature_rates")
OF_MODELS = ("metrics", "curves", "confusion", "calibration", "comparisons")
DAYS = {day(n): clicks(n, 1_200) for n in range(4)}


def rescan(days, label="click", **options):
    return sparkless.screen(all_days(days), label, time="dt", sample_rows=0, **options)


def only(days, *numbers):
    return {day(n): days[day(n)] for n in numbers}


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"segment_by": "slot", "unit": "user", "cross": ["site,ad"], "cap": "age=40"},
        {"weight": "luck", "negative_rate": 0.5, "categorical": "age"},
        {"label": "price"},
        {"label": "site", "features": "ad,age,user"},
    ],
    ids=str,
)
def test_a_window_equals_a_rescan_whatever_the_days_shards(tmp_path, monkeypatch, options):
    monkeypatch.setattr("logsieve.jobs.nightly.window.PIECE_BYTES", 12_000)
    for n, shards in enumerate([1, 2, 3, 8]):
        if n == 2:  # The day before is stored whole, so the window must split it.
            monkeypatch.setattr("logsieve.jobs.nightly.day_task.STORED_PIECE_BYTES", 3_000)
        sizes = {"shards": shards, "parts": 2, "window": 3, "sample_rows": 0}
        result = nightly(DAYS, tmp_path, day(n), **sizes, **options)
    assert_same_rows(result, rescan(only(DAYS, 1, 2, 3), **options), OF_FEATURES, ["undefined"])
    assert rows(result, "runs")[0]["dates"] == [day(1), day(2), day(3)]


def test_lists_and_maps_merge_too(tmp_path):
    def nested(table):
        pairs = list(zip(table["site"].to_pylist(), table["age"].to_pylist(), strict=True))
        bag = [age and [(site, age)] for site, age in pairs]
        return pa.table(
            {
                "click": table["click"],
                "tags": [[site, str(age)] for site, age in pairs],
                "bag": pa.array(bag, pa.map_(pa.string(), pa.float64())),
                "vector": [age and [age, 0.0, age % 3] for _, age in pairs],
            }
        )

    days = {when: nested(table) for when, table in only(DAYS, 0, 1).items()}
    result = nightly(days, tmp_path, shards=3)
    assert_same_rows(result, rescan(days), OF_FEATURES, ["undefined"])


def test_one_scan_gives_the_models_and_their_diversity_as_a_rescan_would(tmp_path):
    # A user lasts a day, so that the groups of a rescan are those of the days.
    days = {
        when: with_column(table, "user", [f"{when}{u}"[:12] for u in table["user"].to_pylist()])
        for when, table in only(DAYS, 0, 1, 2).items()
    }
    options = {"score": ["old", "new"], "threshold": 0.3, "segment_by": "slot"}
    result = nightly(days, tmp_path, group="user", at=3, shards=2, **options)
    log = all_days(days)
    rescanned = sparkless.evaluate(log, "click", group="user", at=3, **options)
    assert_same_rows(result, rescanned, OF_MODELS[:-1])
    votes = sparkless.diversity(log, "click", **options)
    assert_same_rows(result, votes, ["diversity", "diversity_pairs"])
    assert rows(result, "runs")[0]["scans"] == 1
    assert {"old", "new", "user"}.isdisjoint(row["feature"] for row in rows(result, "features"))


def test_a_baseline_ranks_the_features_and_is_compared_with(tmp_path):
    options = {"baseline": "old", "unit": "user"}
    result = nightly(DAYS, tmp_path, score="new", **options)
    compared = sparkless.evaluate(all_days(DAYS), "click", score="new", time="dt", **options)
    assert_same_rows(result, compared, OF_MODELS)
    # Each day recalibrates its own scores, where a rescan fits once.
    whole = feature(rescan(DAYS, exclude="new", **options), "price")["gain_over_baseline"]
    assert feature(result, "price")["gain_over_baseline"] == approx(whole, abs=0.002)
    assert rows(result, "runs")[0]["scan_purposes"] == ["recalibrate", "scan"]
    assert f"On {day(3)}, the baseline predicts" in repr(result)


def drifting(number):
    """`new` is far ahead, except on every fourth day, when the models change places."""
    table = clicks(number, 1_500)
    if number % 4 == 3:
        return with_column(with_column(table, "old", table["new"]), "new", table["old"])
    return table


def compared(result, name="log_loss"):
    [row] = rows(result, "comparisons", metric=name, segment=None)
    return row


@pytest.mark.parametrize(
    "options",
    [
        {"unit": "user", "segment_by": "slot", "weight": "price"},
        {"group": "query", "at": 3},
        {"group": "query", "task": "ranking"},
        {"unit": "user", "label": "price"},
        {"unit": "user", "score": "guess"},
    ],
    ids=str,
)
def test_a_windows_intervals_are_those_of_evaluate_on_its_days(tmp_path, options):
    days = {}
    for n in (0, 2):
        table = drifting(n)
        # A query lasts a day, so that the groups of a rescan are those of the days.
        table = with_column(table, "query", np.arange(len(table)) // 10 + 1_000 * n)
        days[day(n)] = with_column(table, "guess", (table["new"].to_numpy() > 0.3).astype(int))
    options = {"label": "click", "score": "new", "baseline": "old"} | options
    result = nightly(days, tmp_path, features="site", shards=2, **options)
    assert_same_rows(
        result, sparkless.evaluate(all_days(days), time="dt", **options), ["comparisons"]
    )
    assert {row["stretches"] for row in rows(result, "comparisons", segment=None)} - {None} == {2}


def test_a_lead_that_changes_sides_by_day_is_no_verdict(tmp_path):
    days, models = {day(n): drifting(n) for n in range(1, 6)}, {"score": "new", "baseline": "old"}
    result = nightly(days, tmp_path, features="site", **models)
    own = compared(result)
    direct, timeless = (
        compared(sparkless.evaluate(all_days(days), "click", time=time, **models))
        for time in ("dt", "none")
    )
    assert (own["verdict"], own["basis"], own["stretches"]) == ("cannot tell", "time", 5)
    assert (own["ci_low"], own["ci_high"]) == approx((direct["ci_low"], direct["ci_high"]))
    assert timeless["verdict"] == "better"
    first = [row for row in written(tmp_path, "comparisons") if row["date"] == day(1)]
    assert {(row["basis"], row["stretches"]) for row in first} == {("sample", None)}


def test_a_long_window_joins_neighbouring_days(tmp_path, monkeypatch):
    monkeypatch.setattr("logsieve.jobs.nightly.window.MOST_PERIODS", 2)
    options = {"score": "new", "baseline": "old", "unit": "user"}
    result = nightly(DAYS, tmp_path, features="site", **options)
    halves = [with_column(t, "half", [n // 2] * len(t)) for n, t in enumerate(DAYS.values())]
    direct = sparkless.evaluate(pa.concat_tables(halves), "click", time="half", **options)
    assert_same_rows(result, direct, ["comparisons"])
    assert compared(result)["stretches"] == 2


def test_a_copy_is_redundant_by_the_newest_days_sample(tmp_path):
    days = {w: with_column(t, "cents", t["price"].to_numpy() * 100) for w, t in DAYS.items()}
    result = nightly(only(days, 0, 1), tmp_path, features="price,cents")
    assert sorted(row["verdict"] for row in rows(result, "features")) == ["keep", "redundant"]


def test_a_rerun_replaces_its_day(tmp_path):
    nightly(only(DAYS, 0, 1), tmp_path)
    again = {day(0): DAYS[day(0)], day(1): DAYS[day(3)]}
    result = nightly(again, tmp_path, day(1), sample_rows=0)
    assert_same_rows(result, rescan(again), OF_FEATURES, ["undefined"])
    assert [run["rows_read"] for run in written(tmp_path, "runs")] == [
        len(again[day(0)]),
        len(all_days(again)),
    ]
    assert len(list((tmp_path / "_states" / f"date={day(1)}").iterdir())) == 1


def test_restating_counts_late_clicks_and_judges_days_as_they_first_looked(tmp_path):
    def early(table):
        return with_column(table, "click", table["click"].to_numpy() * (np.arange(len(table)) % 2))

    days = {day(n): clicks(n).select(["click", "site"]) for n in range(5)}
    for n in range(5):
        seen = {day(back): days[day(back)] for back in range(n)} | {day(n): early(days[day(n)])}
        result = nightly(seen, tmp_path, day(n), restate=1)
    assert_same_rows(result, rescan(seen), ["contingency"])
    assert not written(tmp_path, "alerts")
    unrestated = nightly({day(5): days[day(4)], day(4): days[day(4)]}, tmp_path, day(5), window=2)
    assert rows(unrestated, "runs")[0]["label_mean"] == approx(
        np.mean([*early(days[day(4)])["click"].to_numpy(), *days[day(4)]["click"].to_numpy()])
    )


def test_a_missing_day_is_reported_and_not_taken_for_zeros(tmp_path):
    days = only(DAYS, 0, 1, 3)
    result = nightly(days | {day(2): DAYS[day(2)].slice(0, 0)}, tmp_path, window=4, sample_rows=0)
    assert_same_rows(result, rescan(days), OF_FEATURES, ["undefined"])
    [run], [alert] = rows(result, "runs"), rows(result, "alerts")
    assert run["missing_dates"] == [day(2)]
    assert any(day(2) in warning for warning in run["warnings"])
    assert (alert["alert"], alert["value"]) == ("missing_day", 1)

    before = written(tmp_path, "features")
    with pytest.raises(InputError, match=f"no rows of {day(3)}"):
        nightly({}, tmp_path, day(3))
    assert written(tmp_path, "features") == before


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"negative_rate": 0.5}, "--negative-rate not set, where it is now as 0.5"),
        ({"segment_by": "slot"}, "--segment-by not set"),
        ({"categorical": "ad"}, "--categorical of 'ad' not set, where it is now set"),
        ({"missing": "age=30"}, "--missing of 'age'"),
        ({"label": "slot"}, "--label as 'click', where it is now as 'slot'"),
    ],
)
def test_days_stored_under_other_settings_are_refused_until_they_are_read_again(
    tmp_path, options, reason
):
    days = {when: table.select(["click", "ad", "age", "slot"]) for when, table in DAYS.items()}
    nightly(only(days, 0, 1, 2), tmp_path)
    with pytest.raises(InputError, match=rf"{reason}.*--date {day(1)}\.\.{day(3)}"):
        nightly(days, tmp_path, day(3), window=3, **options)
    assert not list((tmp_path / "_states").glob(f"date={day(3)}/*"))
    result = nightly(only(days, 1, 2, 3), tmp_path, window=3, sample_rows=0, **options)
    assert_same_rows(result, rescan(only(days, 1, 2, 3), **options), ["contingency"])


def test_columns_that_come_go_or_change_are_judged_on_their_own_days(tmp_path):
    days = {when: table.drop_columns(["old", "new"]) for when, table in DAYS.items()}
    for n in (0, 1):
        days[day(n)] = days[day(n)].drop_columns("price")
        # As a table shows a column that was added later.
        days[day(n)] = with_column(days[day(n)], "age", pa.nulls(len(days[day(n)]), pa.float64()))
    for n in (2, 3):
        slots = [f"slot {slot}" for slot in days[day(n)]["slot"].to_pylist()]
        days[day(n)] = with_column(days[day(n)].drop_columns(["site", "luck"]), "slot", slots)
    result = nightly(days, tmp_path, exclude="luck", categorical="site", sample_rows=0)

    own_days = {"price": (2, 3), "age": (2, 3), "slot": (2, 3), "site": (0, 1), "ad": (0, 1, 2, 3)}
    for name, numbers in own_days.items():
        own = {when: table.select(["click", name]) for when, table in only(days, *numbers).items()}
        expected, found = feature(rescan(own), name), feature(result, name)
        for measure in ("gain", "gain_rows", "coverage", "mi", "chi2"):
            assert found[measure] == approx(expected[measure], rel=1e-9), (name, measure)
        assert (found["days"], found["last_date"]) == (len(numbers), day(numbers[-1]))
    listed = rows(result, "features")
    assert [row["rank"] for row in listed] == list(range(1, 7))
    assert [row["gain"] for row in listed] == sorted((row["gain"] for row in listed), reverse=True)
    assert {(a["date"], a["alert"], a["feature"]) for a in written(tmp_path, "alerts")} == {
        (day(2), "column_added", "price"),
        (day(2), "column_added", "age"),
        (day(2), "column_dropped", "site"),
        (day(2), "column_retyped", "slot"),
    }


def test_a_new_model_starts_the_models_window_anew(tmp_path):
    nightly(only(DAYS, 0, 1), tmp_path, score="old", features="site")
    result = nightly(only(DAYS, 2, 3), tmp_path, score=["old", "new"], features="site")
    alone = sparkless.evaluate(all_days(only(DAYS, 2, 3)), "click", score="old")
    assert metric(result, "auc", "old") == approx(metric(alone, "auc", "old"))
    assert feature(result, "site")["days"] == 4
    assert [(a["alert"], a["model"]) for a in written(tmp_path, "alerts")] == [
        ("model_added", "new")
    ]


@pytest.mark.parametrize("shards", [1, 2])
@pytest.mark.parametrize("column", ["user", "ad"])
def test_rare_levels_are_stored_as_one_and_the_results_say_so(tmp_path, shards, column):
    days = {when: table.select(["click", column, "slot"]) for when, table in DAYS.items()}
    options = {"categorical": column, "segment_by": "slot", "features": f"{column},slot"}
    result = nightly(days, tmp_path, kept_levels=8, shards=shards, **options)
    [cut], [whole] = (rows(result, "features", feature=n, segment=None) for n in (column, "slot"))
    assert (cut["levels_cut"], whole["levels_cut"]) == (True, False)
    assert any("most frequent levels" in warning for warning in rows(result, "runs")[0]["warnings"])
    buckets = rows(result, "contingency", feature=column, segment=None)
    assert sum(row["count"] for row in buckets) == len(all_days(days))
    assert buckets[-1]["bucket_kind"] == "other"
    exact = rows(rescan(days, **options), "contingency", feature=column, segment=None)
    assert [row["count"] for row in buckets[:2]] == [row["count"] for row in exact[:2]]


def test_the_cut_keeps_the_most_frequent_levels_of_all_segments_and_the_missing_one():
    def counted(counts):
        row = np.repeat(np.arange(len(counts)), list(counts.values()))
        return Levels.of(pa.array(list(counts)), Cells.of(row, np.zeros_like(row), {}))

    segments = {"a": counted({1: 9, 2: 4, 3: 5, None: 1}), "b": counted({2: 4, 4: 2})}
    kept, other = most_frequent(segments, 2)
    assert {key: levels.keys.to_pylist() for key, levels in kept.items()} == {
        "a": [1, 2, None],
        "b": [2],
    }
    assert {key: levels.cells["events"].sum() for key, levels in other.items()} == {"a": 5, "b": 2}
    assert most_frequent(segments, 4) == (segments, {})
