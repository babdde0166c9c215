"""A monitor deletes only what it wrote, and merges only days of its own log."""

import shutil
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from logsieve import InputError
from logsieve.jobs.nightly.addresses import address_of
from logsieve.state.codec import decode
from logsieve.store.days import is_same
from tests.jobs.nightly import stored_sample, warehouse
from tests.jobs.nightly.warehouse import day, nightly, written
from tests.sparkless import rows
from tests.store.test_results import contents


def log_of(values=(0, 1), size=200):
    return pa.table({"click": np.resize(values, size), "x": np.arange(size) % 7, "p": [0.5] * size})


DAYS = {day(n): log_of() for n in range(6)}


def put(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(log_of(), path)
    return path


@pytest.mark.parametrize("folder", ["date={}", "dt={}", "date={}/run=1-2-a", "_delta_log/{}"])
def test_a_foreign_folder_is_refused_as_states_before_the_scan(tmp_path, folder):
    for when in DAYS:
        put(tmp_path / "log" / folder.format(when) / "part-0.parquet")
    before = contents(tmp_path)
    with pytest.raises(InputError, match=r"did not write.*--states"):
        nightly({}, tmp_path / "out", day(5), states=tmp_path / "log", window=2, keep=4, moved=True)
    assert contents(tmp_path) == before


def test_keep_and_reruns_spare_what_users_put_beside_the_days_and_tables(tmp_path):
    nightly(DAYS, tmp_path, f"{day(0)}..{day(1)}")
    places = [f"_states/date={when}" for when in (day(0), day(1), "2020-01-01", "0")]
    places += [f"metrics/date={day(n)}" for n in (0, 1, 2)]
    mine = [put(tmp_path / place / "mine.parquet") for place in places]
    nightly(DAYS, tmp_path, f"{day(1)}..{day(2)}", window=1, keep=1)
    assert all(file.exists() for file in mine)
    assert [run.parent.name for run in tmp_path.glob("_states/*/run=*")] == [f"date={day(2)}"]
    assert [run["date"] for run in written(tmp_path, "runs")] == [day(2)]
    with pytest.raises(InputError, match=f"'metrics/date={day(2)}', which no earlier run wrote"):
        nightly(DAYS, tmp_path, day(2), window=1, score="p")
    assert all(file.exists() for file in mine)


def test_keep_removes_the_days_of_an_earlier_release(tmp_path):
    shutil.copytree(stored_sample.FOLDER / "states", tmp_path / "states")
    (tmp_path / "states" / "_lock").mkdir()
    nightly(DAYS, tmp_path / "out", day(2), states=tmp_path / "states", window=1, keep=1)
    assert [one.name for one in (tmp_path / "states").glob("date=*")] == [f"date={day(2)}"]


@pytest.mark.parametrize(
    ("other", "named", "role"),
    [("b", "shop", "--out"), ("a", "blog", "INPUT"), ("b", None, "--out")],
)
def test_a_second_monitor_is_refused_unless_the_first_has_moved(tmp_path, other, named, role):
    shared = {"states": tmp_path / "states", "window": 3}
    nightly(DAYS, tmp_path / "a", day(0), named="shop", **shared)
    before = contents(tmp_path)
    for date in (day(0), day(1)):
        with pytest.raises(InputError, match=f"a monitor whose {role} is .*--moved"):
            nightly(DAYS, tmp_path / other, date, named=named, keep=1, **shared)
    assert contents(tmp_path) == before
    nightly(DAYS, tmp_path / other, day(1), named=named, moved=True, **shared)
    result = nightly(DAYS, tmp_path / other, day(2), named=named, **shared)
    assert rows(result, "runs")[0]["rows_used"] == 600


def test_a_project_may_be_moved_whole_and_a_frame_may_stand_for_its_log(tmp_path):
    nightly(DAYS, tmp_path / "old" / "out", day(0), named=tmp_path / "old" / "log")
    new = (tmp_path / "old").rename(tmp_path / "new")
    nightly(DAYS, new / "out", day(1), named=new / "log")
    assert rows(nightly(DAYS, new / "out", day(2)), "runs")[0]["rows_used"] == 600
    with pytest.raises(InputError, match="whose INPUT is"):
        nightly(DAYS, new / "out", day(3), named=new / "other")


@pytest.mark.parametrize(
    ("first", "second", "same"),
    [
        ("log", "./log/", True),
        ("log", "file://{}/log", True),
        ("log", "link", True),
        ("log", "log/dt=2024-05-02/hour=*/*.parquet", True),
        ("in/clicks_20240430.csv", "in/clicks_20240501.csv", True),
        ("in/clicks-30.4.2024.csv", "in/clicks-1.5.2024.csv", True),
        ("in/year=2024/month=12/day=31/a", "in/year=2025/month=1/day=1/a", True),
        ("in/2024/12/31", "in/2025/01/01", True),
        ("in/run__2024-05-01T03:30:00/a", "in/run__2024-05-02T14:07:11.52/a", True),
        (["in/240501/a7.gz", "in/240501/c1.gz"], ["in/240502/0e.gz", "in/240502/9b.gz"], True),
        ("in/2024-05-01/part-00000-ab.csv", "in/2024-05-02/part-00000-cd.csv", True),
        (["a/log", "b/log"], ["b/log", "a/log"], True),
        ("s3a://id:one@logs/clicks/", "s3a://id:two@logs/clicks", True),
        ("https://host/a.csv?sig=one", "https://host/a.csv?sig=two", True),
        ("table:Ads.`clicks`", "table: spark_catalog.ads.clicks", True),
        ("sql:FROM t WHERE dt > '2024-04-01'", "sql:FROM t\n WHERE dt > '2024-04-02';", True),
        ("shop1", "shop2", False),
        ("campaign_2001", "campaign_2002", False),
        ("in/2024-05-01/shop=1", "in/2024-05-01/shop=2", False),
        ("in/2024-05-01/a.csv", "in/2024-05-01/b.csv", False),
        (["a/log"], ["a/log", "b/log"], False),
        ("s3a://one/clicks", "s3a://two/clicks", False),
        ("table:ads.clicks", "table:ads.views", False),
        ("sql:FROM t WHERE country = 'DE'", "sql:FROM t WHERE country = 'FR'", False),
    ],
)
def test_which_addresses_are_the_same(tmp_path, monkeypatch, first, second, same):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "link").symlink_to("log")
    second = second.format(tmp_path) if isinstance(second, str) else second
    assert is_same(*(address_of(None, one, "states") for one in (first, second))) == same


def joining(monkeypatch, join):
    """Pass the column `x` off as joined. tests/jobs/test_history_everywhere.py has real joins."""
    open_log = warehouse.open_log
    monkeypatch.setattr(
        warehouse, "open_log", lambda *given: replace(open_log(*given), joined={join: ["x"]})
    )


def test_days_that_joined_another_table_are_refused(tmp_path, monkeypatch):
    def night(number, join, **options):
        joining(monkeypatch, join)
        return rows(nightly(DAYS, tmp_path, day(number), **options), "runs")[0]["rows_used"]

    night(0, "ads/dt=2024-02-27 on ad")
    assert night(1, "./ads/dt=2024-02-28/ on ad") == 400
    for join in ("sites on ad", "ads on site", "ads on ad asof since"):
        with pytest.raises(InputError, match=rf"--join of 'x'.*--date {day(0)}\.\..*--moved"):
            night(2, join)
    assert night(2, "table:db.ads on ad", moved=True) == 600
    assert night(3, "DataFrame on ad") == 800
    assert night(4, "table:db.ads on ad") == 1_000


def test_stored_days_hold_no_secret(tmp_path, monkeypatch):
    for number, secret in enumerate(["hunter1", "hunter2"]):
        joining(monkeypatch, f"s3a://id:{secret}@logs/ads on ad")
        result = nightly(DAYS, tmp_path, day(number), named=f"https://host/log?sig={secret}")
    assert rows(result, "runs")[0]["rows_used"] == 400
    stored = [repr(decode(file.read_bytes()).settings) for file in tmp_path.rglob("day.v*")]
    text = " ".join([*stored, (tmp_path / "_states" / "_monitor.json").read_text()])
    assert all(part in text for part in ("logs/ads", "host/log"))
    assert "hunter" not in text


@pytest.mark.parametrize(
    ("then", "now", "options", "merges"),
    [
        ((0, 1), (-1, 1), {}, False),
        ((0, 1), (1, 2), {"task": "classification"}, False),
        ((0, 1), (0, 1, -1, 1), {}, False),
        ((0, 1), ("click", "skip"), {}, False),
        (("a", "b", "c"), ("a", "b", "see"), {}, False),
        ((0, 1), (False, True), {}, True),
        ((0, 1), ("no", "yes"), {}, True),
        ((0, 1), (0,), {}, True),
        (("a", "b", "c"), ("a", "b"), {}, True),
        ((0, 1), (-1, 1), {"positive": "1"}, True),
        ((0, 1), (0, 1, 2), {"task": "regression"}, True),
        ((1.5, 2.5, 4.0), (1.25, 2.75, 5.0), {}, True),
        (("a", "b", "c"), ("a", "b", "c", "d"), {}, True),
    ],
    ids=str,
)
def test_a_label_that_is_coded_anew_alerts_and_is_not_merged(tmp_path, then, now, options, merges):
    days = {day(0): log_of(then), day(1): log_of(now)}
    result = nightly(days, tmp_path, fail_on="column_retyped", sample_rows=0, **options)
    [run] = rows(result, "runs")
    assert run["dates"] == [day(0)] * merges + [day(1)]
    alerts = [(alert["alert"], alert["feature"]) for alert in rows(result, "alerts")]
    assert alerts == ([] if merges else [("column_retyped", "click")])
    assert bool(run["failed_on"]) == any("other classes" in w for w in run["warnings"]) != merges


def test_once_the_label_is_mended_the_window_lacks_only_the_broken_day(tmp_path):
    result = nightly({day(0): log_of(), day(1): log_of((-1, 1)), day(2): log_of()}, tmp_path)
    [run] = rows(result, "runs")
    assert (run["dates"], run["task"], run["label_mean"]) == ([day(0), day(2)], "binary", 0.5)
    assert "missing_day" not in {alert["alert"] for alert in written(tmp_path, "alerts")}
