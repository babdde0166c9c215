"""`discover` on a log with a time, and its configuration through `transform`."""

import re
from unittest import mock

import numpy as np
import pandas as pd
import pytest
import yaml

import logsieve
from logsieve.columns.spec import Column
from logsieve.jobs.discover.candidates import parts_of_time
from logsieve.jobs.discover.funnel import Funnel
from logsieve.jobs.discover.search import Search
from tests.jobs.discover.planted import PLANTED, clicks
from tests.jobs.discover.test_without_time import discover, loans, training_here

WITH_TIME = {"rate", "count", "gap", "time", "side table", "past value", "against its past"}
WITH_TIME |= {"distinct", "residual", "arithmetic", "cross", "event count"}


class Watched:
    """A run, with its sample, and the first candidate of each kind that it tried."""

    def __init__(self, run):
        self.values, kinds, consider = {}, set(), Search.consider

        def watching(search, candidates):
            self.search, self.sampled = search, search.column.__self__
            for one in candidates:
                if (kind := (one.family, one.op, one.operator)) not in kinds:
                    kinds.add(kind)
                    self.values[one] = self.sampled[one]
            consider(search, candidates)

        with mock.patch.object(Search, "consider", watching), training_here():
            self.result = run()
        self.configuration = yaml.safe_load(self.sampled.recipe.document(list(self.values)))

    def assert_made(self, applied, ignoring=()):
        """`applied` has the sample's rows, in its order."""
        for one, raw in self.values.items():
            if raw.values is None:
                pairs = set(zip(raw.codes, applied[one.name], strict=True))
                assert len(pairs) == len(set(raw.codes)) == applied[one.name].nunique(dropna=False)
            elif one.op not in ignoring:
                made = applied[one.name].astype(float)
                np.testing.assert_allclose(raw.values, made, 1e-4, 1e-3, err_msg=one.name)


@pytest.fixture(scope="module")
def log():
    log = clicks(6_000, idle=0).drop_duplicates("ts", ignore_index=True)
    signed_up = pd.Timestamp("2023-01-01", tz="UTC") + pd.to_timedelta(log.user_id, "D")
    return log.assign(signed_up=signed_up, click=log.click.map({0: "no", 1: "Yes"}))


@pytest.fixture(scope="module")
def watched(spark, log, tmp_path_factory):
    folder = tmp_path_factory.mktemp("discover")
    items = pd.DataFrame({"item": [f"i{at}" for at in range(12)], "mass": np.arange(12) ** 1.5})
    items.to_parquet(folder / "items.parquet")
    log.to_parquet(folder / "log.parquet")
    options = {"join": f"{folder}/items.parquet on item", "label_delay": "10m", "top": 12}
    # So few sampled rows that they are drawn from some of the log's, and ask for some of its keys.
    options |= {"out": folder / "found", "sample_rows": 4_000, "where": "price > 1"}
    with mock.patch("logsieve.jobs.discover.sampling._MOST_THINNED", 0.9):
        watched = Watched(lambda: logsieve.discover(folder / "log.parquet", "click", **options))
    watched.folder = folder
    return watched


@pytest.fixture(scope="module")
def every_family(watched):
    """The folder of a fit of a few candidates of each family."""
    out = watched.folder / "every"
    logsieve.transform.fit(watched.folder / "log.parquet", **watched.configuration, out=out)
    return out


def applied(path, fitted):
    made = logsieve.transform.apply(path, fitted).selectExpr("*", "unix_seconds(ts) AS seconds")
    return made.toPandas().set_index("seconds").sort_index()


@pytest.fixture(scope="module")
def made(watched, every_family):
    return applied(watched.folder / "log.parquet", every_family)


def test_planted_histories_are_found_and_the_file_makes_them(watched, log):
    found, folder = watched.result.discovered, watched.folder
    # So few rows cannot tell a user's last visit from the recent prices, which show it too.
    for what in PLANTED.keys() - {"a user's last visit"}:
        assert any(re.search(PLANTED[what], name) for name in found.feature), what
    assert found.ci_low.iloc[-1] > 0.03
    assert watched.result.runs.basis[0] == "time"
    path = folder / "log.parquet"
    fitted = logsieve.transform.fit(path, config=folder / "found" / "transforms.yaml")
    added = logsieve.transform.apply(path, fitted).columns[len(log.columns) :]
    assert sorted(added) == sorted(found.feature)


def test_the_search_saw_the_values_that_transform_makes(watched, made):
    assert {one.family for one in watched.values} == WITH_TIME
    watched.assert_made(made.loc[watched.sampled.seconds.astype(int)])


@pytest.mark.parametrize("reader", ["direct", "general"])
def test_a_long_log_is_scanned_for_the_values_that_the_driver_computes_in_a_short_one(
    watched, reader
):
    sampled = watched.sampled
    assert "histories" not in watched.result.runs.scan_purposes[0]
    sampled.keep_only([])
    settings = sampled.run._settings.model_copy(update={"reader": reader})
    with (
        mock.patch("logsieve.jobs.discover.sampling._VALUES_ON_THE_DRIVER", 0),
        mock.patch.object(sampled.run, "_settings", settings),
    ):
        sampled.fetch(watched.values, "")
    assert sampled.run.scans[-1].items() >= {"purpose": "histories", "reader": reader}.items()
    for one, raw in watched.values.items():
        np.testing.assert_array_equal(sampled[one].values, raw.values, one.name)


def test_no_value_changes_with_later_rows_or_its_own_label(watched, log, every_family, made):
    # A step that learns from its fit's rows would have seen the later ones.
    assert {step["op"] for step in watched.configuration["transforms"]} == {"cross"}
    earlier, path = log[:3_000].copy(), watched.folder / "earlier.parquet"
    earlier.loc[2_999, "click"] = {"no": "Yes", "Yes": "no"}[earlier.click[2_999]]
    earlier.to_parquet(path)
    part = applied(path, every_family)[[one.name for one in watched.values]]
    pd.testing.assert_frame_equal(made.loc[part.index, part.columns], part, check_exact=True)


def test_every_family_is_served(watched, log, every_family, made, tmp_path):
    log[:-1].to_parquet(path := tmp_path / "before.parquet")
    logsieve.transform.snapshot(path, every_family, out=tmp_path / "snapshot")
    fit = logsieve.transform.load(every_family, snapshot=tmp_path / "snapshot")
    names = [one.name for one in watched.values]
    served = fit.transform(log[-1:].drop(columns="click")).iloc[0]
    assert served[names].tolist() == pytest.approx(made.iloc[-1][names].tolist(), nan_ok=True)


def test_the_search_holds_out_the_latest_fifth(watched):
    seconds, searched = watched.sampled.seconds, watched.sampled.searched
    test = watched.sampled.examples.splits[0].test
    assert seconds[searched].max() < seconds[test].min()
    assert len(test) == watched.result.runs.test_rows[0] == pytest.approx(len(seconds) / 5, rel=0.1)


def test_the_driver_reads_the_keys_and_times_of_a_text_file(spark, tmp_path):
    log = clicks(2_000, idle=0).drop_duplicates("ts", ignore_index=True)
    # Most of these codes look like numbers, but they are a category.
    log["item"] = log.item.str[1:].replace({"3": "2A", "4": "2B"})
    log.to_csv(path := tmp_path / "log.csv", index=False)
    watched = Watched(lambda: logsieve.discover(path, "click", label_delay="0s", top=2))
    assert any("_past_item_distinct" in one.name for one in watched.search.tried)
    [gap] = (one for one in watched.values if one.family == "gap")
    expected = log.groupby(list(gap.key)).ts.diff().dt.total_seconds()
    in_order = np.argsort(watched.sampled.seconds)
    np.testing.assert_array_equal(watched.values[gap].values[in_order], expected)


@pytest.fixture(scope="module")
def timeless(spark):
    log = loans(1_500).assign(kind=lambda rows: rows.index % 7).drop(columns="risk")
    return log, Watched(lambda: discover(log, in_use="debt,income"))


def test_the_families_without_a_time_are_those_of_transform(timeless):
    log, watched = timeless
    families = {one.family for one in watched.values}
    assert families == {"unused column", "frequency", "target mean", "arithmetic", "cross"}
    sampled = watched.sampled
    [age] = (one.parts[0] for one in watched.values if one.name == "age_identity")
    rows = log.set_index("age", drop=False).loc[sampled[age].values].reset_index(drop=True)
    fitted = logsieve.transform.fit(rows.iloc[sampled.searched], **watched.configuration)
    made = logsieve.transform.apply(rows, fitted).toPandas().set_index("age").loc[rows.age]
    # The rows of a fit are dealt to other folds than those of the search.
    watched.assert_made(made, ignoring=["target"])
    test = sampled.examples.splits[0].test
    for one in (one for one in watched.values if one.op == "target"):
        np.testing.assert_allclose(watched.values[one].values[test], made[one.name].iloc[test])


def test_no_value_without_a_time_changes_with_its_own_label(timeless):
    log, watched = timeless
    flipped = log.assign(y=log.y.where(log.index != 0, 1 - log.y))
    made, changed = (
        logsieve.transform.apply(rows, logsieve.transform.fit(rows, **watched.configuration))
        .toPandas()
        .set_index("age")
        .loc[log.age, [one.name for one in watched.values]]
        for rows in (log, flipped)
    )
    pd.testing.assert_series_equal(made.iloc[0], changed.iloc[0], check_exact=True)
    # The rows of other folds do learn from that label.
    assert not made.equals(changed)


def test_a_pair_is_tried_though_every_pair_of_a_drifting_key_seems_to_persist(spark):
    log, tried = clicks(8_000, idle=0), set()
    rng = np.random.default_rng(0)
    # With more values than the genre, these come before it among the keys.
    log = log.assign(**{f"idle{at}": rng.choice([*"abcde"], len(log)) for at in range(14)})
    with mock.patch.object(Funnel, "_past_values", lambda funnel: tried.update(funnel.keys) or []):
        Watched(lambda: logsieve.discover(log, "click", label_delay="0s", top=2))
    assert {"user_id", "genre"} in map(set, tried)


def test_long_windows_count_no_ids_for_heavy_keys(spark):
    log = clicks(2_000, idle=0)
    limits = {"LEAST_HEAVY_ROWS": 150, "_MOST_HEAVY_ROWS": 500, "_MOST_LEVELS": 20}
    with mock.patch.multiple("logsieve.jobs.discover.funnel", **limits):
        watched = Watched(lambda: logsieve.discover(log, "click", label_delay="0s", top=2))
    tried = {one.name for one in watched.search.tried}
    assert "item_past_user_id_distinct_all" not in tried
    assert "item_past_user_id_distinct_last10" in tried
    assert {"item_past_genre_distinct_all", "user_id_past_item_distinct_all"} <= tried


def test_the_parts_of_a_time_that_is_a_number(spark):
    times = pd.Series(pd.date_range("2024-02-26 22:47", periods=40, freq="317min"))
    seconds, at = times.astype("datetime64[s]").astype("int64"), times.dt
    spelled = {"s": seconds, "ms": 1_000 * seconds, "us": 10**6 * seconds}
    spelled["yyMMddHH"] = at.strftime("%y%m%d%H").astype("int64")
    spelled["yyyyMMddHHmmss"] = at.strftime("%Y%m%d%H%M%S").astype("int64")
    spelled["yyyyMMdd"] = at.strftime("%Y%m%d").astype("int64")
    truth = {"hour": at.hour, "minute_of_day": 60 * at.hour + at.minute}
    truth |= {"weekday": at.day_of_week, "day_of_month": at.day}
    parts = [one for form in spelled for one in parts_of_time(Column(form, "", "integer"), form)]
    frame = spark.createDataFrame(pd.DataFrame(spelled))
    made = frame.selectExpr(*(f"{one.sql} AS {one.name}" for one in parts)).toPandas()
    assert len(made.columns) == 12
    for name in made:
        assert list(made[name]) == list(truth[name.partition("_")[2]]), name
