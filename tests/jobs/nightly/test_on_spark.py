"""`nightly` as users run it: on partitioned files, text, frames and Hadoop's file systems."""

import re
from datetime import date, datetime, timedelta, timezone

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pytest

import logsieve
from logsieve import InputError
from logsieve.cli.main import main
from logsieve.engine.scan import scan
from logsieve.jobs.nightly import state_files
from logsieve.jobs.nightly.day_input import date_pattern
from logsieve.jobs.nightly.earlier_days import shaping_settings
from tests import sparkless
from tests.jobs.nightly.warehouse import (
    all_days,
    assert_same_rows,
    clicks,
    day,
    with_column,
    write_partitions,
    written,
)
from tests.sparkless import feature, rows

DAYS = {day(n): clicks(n, 2_000).select(["click", "site", "price", "new"]) for n in range(4)}
OF_FEATURES = ("features", "moments", "contingency")


def rescan(*numbers):
    log = all_days({day(n): DAYS[day(n)] for n in numbers})
    return sparkless.screen(log, "click", time="dt", exclude="new", sample_rows=0)


def nightly(data, out, dates, **options):
    options = {"date_column": "dt", "sample_rows": 0, "exclude": "new"} | options
    return logsieve.nightly(data, "click", date=dates, out=out, **options)


def test_a_window_touches_no_other_days_log_and_a_break_exits_with_3(spark, tmp_path, capsys):
    log, out = tmp_path / "log", tmp_path / "out [1] 50%"
    write_partitions(DAYS, log)
    flags = [str(log), "--label", "click", "--date-column", "DT", "--score", "new"]
    flags += ["--out", str(out), "--window", "3", "--shards", "2", "--fail-on", "psi,volume"]
    assert main(["nightly", *flags, "--date", f"{day(0)}..{day(2)}"]) == 0
    assert f"{day(1)}: no alerts" in capsys.readouterr().out

    for n in range(3):
        (log / f"dt={day(n)}" / "part-0.parquet").write_text("gone")
    assert main(["nightly", *flags, "--date", day(3), "--report"]) == 0
    assert (out / "report.html").exists()
    features = spark.read.parquet(str(out / "features").replace("[", "?").replace("]", "?"))
    newest = features.where(f"date = '{day(3)}'").collect()
    expected = {row["feature"]: row["gain"] for row in rows(rescan(1, 2, 3), "features")}
    assert {row.feature: row.gain for row in newest} == pytest.approx(expected)
    assert {(run["scans"], run["reader"]) for run in written(out, "runs")} == {(1, "direct")}

    in_cents = with_column(DAYS[day(3)], "price", DAYS[day(3)]["price"].to_numpy() * 100)
    write_partitions({day(4): in_cents}, log)
    capsys.readouterr()
    assert main(["nightly", *flags, "--date", day(4)]) == 3
    printed = capsys.readouterr()
    assert "The PSI of price rose" in printed.out
    assert f"error: --fail-on psi: 1 alert on {day(4)}, for price." in printed.err
    assert main(["nightly", *flags, "--date", day(5)]) == 2
    assert f"no rows of {day(5)}" in capsys.readouterr().err

    # A backfill fails for any of its dates, though the last one is healthy.
    write_partitions({day(5): DAYS[day(2)]}, log)
    assert main(["nightly", *flags, "--date", f"{day(4)}..{day(5)}"]) == 3
    [failure] = (line for line in capsys.readouterr().err.split("\n") if "error:" in line)
    assert day(4) in failure


def test_days_of_text_files_merge_though_their_first_lines_suggest_other_types(spark, tmp_path):
    whole = with_column(DAYS[day(0)], "price", DAYS[day(0)]["price"].to_numpy().round())
    days = {day(0): whole, day(1): DAYS[day(1)]}
    for when, table in days.items():
        folder = tmp_path / "log" / f"dt={when.replace('-', '')}" / "hour=07"
        folder.mkdir(parents=True)
        pyarrow.csv.write_csv(table, folder / "clicks.csv")
    options = {"where": "dt > '2'", "exclude": "new,hour"}
    result = nightly(tmp_path / "log", tmp_path / "out", f"{day(0)}..{day(1)}", **options)
    expected = sparkless.screen(all_days(days), "click", time="dt", exclude="new")
    assert_same_rows(result, expected, ["moments", "contingency"])
    assert not rows(result, "alerts")


def test_every_core_picks_its_own_blobs_of_a_large_window(spark, tmp_path, monkeypatch):
    write_partitions(DAYS, tmp_path / "log")
    nightly(tmp_path / "log", tmp_path / "out", day(1), shards=3)
    monkeypatch.setattr(state_files, "_WORTH_PLANNING", 0)
    monkeypatch.setattr("logsieve.jobs.nightly.window.PIECE_BYTES", 500)
    monkeypatch.setattr("logsieve.engine.readers._LEAST_TASK_BYTES", 1)
    monkeypatch.setattr("logsieve.engine.readers._LONG_GROUP_ROWS", 1)
    scans = []
    monkeypatch.setattr(
        state_files, "scan", lambda *a, **k: scans.append(scan(*a, **k)) or scans[-1]
    )
    result = nightly(tmp_path / "log", tmp_path / "out", day(2))
    assert_same_rows(result, rescan(1, 2), OF_FEATURES, ["undefined"])
    assert scans[0].reader.task.keywords == {"is_whole": True}


def test_a_timestamps_day_is_its_utc_day_and_states_rest_on_any_hadoop_file_system(spark, tmp_path):
    log = all_days({day(n): DAYS[day(n)] for n in range(3)}).to_pandas()
    ends = [timedelta(0), timedelta(days=1, microseconds=-1)]
    log["dt"] = [
        datetime(d.year, d.month, d.day, tzinfo=timezone.utc) + ends[n % 2]
        for n, d in enumerate(log["dt"])
    ]
    spark.conf.set("fs.viewfs.mounttable.nights.link./data", tmp_path.as_uri())
    frame = spark.createDataFrame(pa.Table.from_pandas(log))
    result = nightly(frame, "viewfs://nights/data/out", (day(1), day(2)))
    assert_same_rows(result, rescan(1, 2), OF_FEATURES, ["undefined"])
    assert len(written(tmp_path / "out", "runs")) == 2
    assert not list(tmp_path.rglob("part=summaries"))


def test_a_derived_window_sees_the_other_days_folders(spark, tmp_path, monkeypatch):
    rng = np.random.default_rng(0)
    log = pd.DataFrame({"ts": range(600), "user": rng.integers(0, 40, 600)})
    log["click"] = (rng.random(600) < log.user / 40).astype(int)
    log["dt"] = [day(n) for n in log.ts // 200]
    days = {when: pa.table(own.drop(columns="dt")) for when, own in log.groupby("dt")}
    write_partitions(days, tmp_path / "log")
    window = "partition by user order by ts rows between unbounded preceding and 1 preceding"
    options = {"derive": f"past=coalesce(sum(click) over ({window}), 0)", "exclude": "ts,user"}

    def as_released(*arguments):
        return {k: v for k, v in shaping_settings(*arguments).items() if k != "window past"}

    with monkeypatch.context() as patch:
        patch.setattr("logsieve.jobs.nightly.one_date.shaping_settings", as_released)
        nightly(tmp_path / "log", tmp_path / "out", day(1), **options)
    result = nightly(tmp_path / "log", tmp_path / "out", day(2), **options)

    log["past"] = log.groupby("user").click.cumsum() - log.click
    both = log[log.dt > day(0)].assign(dt=lambda log: pd.to_datetime(log.dt).dt.date)
    direct = sparkless.screen(both[["click", "past", "dt"]].to_dict("list"), "click", time="dt")
    for measure in ("mean", "max", "auc", "gain"):
        assert feature(result, "past")[measure] == pytest.approx(feature(direct, "past")[measure])
    assert f"again with --date {day(1)}..{day(2)}" in " ".join(rows(result, "runs")[0]["warnings"])


@pytest.mark.parametrize("as_frame", [False, True], ids=["folders", "frame"])
def test_a_history_by_the_evident_time_finds_the_past_of_late_rows(spark, tmp_path, as_frame):
    rng = np.random.default_rng(0)
    log = pd.DataFrame({"user": rng.integers(0, 20, 1_200), "click": rng.integers(0, 2, 1_200)})
    log["dt"] = [day(n // 200) for n in log.index]
    log["ts"] = pd.to_datetime(log.dt, utc=True) + pd.to_timedelta(rng.random(1_200), "D")
    log.loc[1_150:, "ts"] -= timedelta(3)
    log.loc[1_149, "ts"] = pd.Timestamp(0, tz="UTC")
    log["ts"] = log.ts.astype("datetime64[us, UTC]")
    days = {
        when: pa.table(own.drop(columns="dt").reset_index(drop=True))
        for when, own in log.groupby("dt")
    }
    write_partitions(days, tmp_path / "log")
    data = spark.read.parquet(str(tmp_path / "log")) if as_frame else tmp_path / "log"
    options = {"history": "user", "history_window": "1d", "label_delay": "0s", "exclude": []}
    result = nightly(data, tmp_path / "out", day(5), **options)

    past = [
        ((log.user == row.user) & log.ts.between(row.ts - timedelta(1), row.ts, "left")).sum()
        for row in log[1_000:].itertuples()
    ]
    assert feature(result, "user_past_rows_1d")["mean"] == pytest.approx(np.mean(past))
    [run] = rows(result, "runs")
    assert (run["time"], run["rows_read"]) == ("ts", 200)
    assert any("1 row of this day" in warning for warning in run["warnings"])
    assert not rows(result, "features", feature="ts")


def test_a_night_asks_for_a_time_only_if_it_needs_one(spark, tmp_path):
    stamps = {
        name: [datetime(year, 1, 1) + timedelta(hours=n) for n in range(200)]
        for name, year in (("event_time", 2024), ("created_at", 2020))
    }
    days = {day(n): DAYS[day(n)][:200] for n in range(2)}
    write_partitions(days, tmp_path / "plain")
    for name, values in stamps.items():
        days = {when: with_column(table, name, values) for when, table in days.items()}
    write_partitions(days, tmp_path / "log")
    result = nightly(tmp_path / "log", tmp_path / "out", day(0))
    assert set(stamps) < set(result.features.feature)
    history = {"history": "site", "history_window": "1d", "label_delay": "0s"}
    with pytest.raises(InputError, match="Name the right one with --time"):
        nightly(tmp_path / "log", tmp_path / "out", day(1), **history)

    # With no other time, the folders' dates serve, also on a first night, which has one folder.
    result = nightly(
        tmp_path / "plain", tmp_path / "by_date", (day(0), day(1)), window=1, **history
    )
    before = days[day(0)]["site"].to_pandas().value_counts()
    past = days[day(1)]["site"].to_pandas().map(before).mean()
    assert feature(result, "site_past_rows_1d")["mean"] == pytest.approx(past)
    with pytest.raises(InputError, match=r"--label-delay of 'site' as '0s'"):
        nightly(tmp_path / "plain", tmp_path / "by_date", day(1), **history | {"label_delay": "1h"})


def test_a_row_whose_date_cannot_be_read_stops_the_run(spark, tmp_path):
    log = tmp_path / "log.csv"
    log.write_text("dt,x,new,click\n27/02/2024,a,1,1\n27/02/2024 23:59,b,1,0\n28/02/2024,a,1,0\n")
    with pytest.raises(InputError, match=r"'dt' is not a date in 3 rows.*--date-order"):
        nightly(log, tmp_path / "out", day(0))
    [run] = rows(nightly(log, tmp_path / "out", day(0), date_order="dmy"), "runs")
    assert run["rows_read"] == 2
    with pytest.raises(InputError, match="no rows of 2024-03-01"):
        nightly(log, tmp_path / "out", day(3), date_order="dmy")


@pytest.mark.parametrize(
    "spelled",
    [
        "2024-03-01",
        "2024/3/1",
        "20240301",
        "2024030123",
        "24030123",
        "2024-03-01T23:59:59+08:00",
        "1.3.2024",
        "01-Mar-24",
        "March 1, 2024",
        "2024年3月1日",
        "03/01/2024 7:00",
    ],
)
def test_each_spelling_names_its_own_day_and_no_other(spelled):
    days = [date(2023, 1, 1) + timedelta(n) for n in range(800)]
    assert [d for d in days if re.match(date_pattern(d, "mdy"), spelled)] == [date(2024, 3, 1)]
    assert re.match(date_pattern(None, "mdy"), spelled)
    assert not re.match(date_pattern(None, "mdy"), "1709251200")


def test_ten_nights_of_avazu(spark, data, tmp_path):
    log = tmp_path / "avazu.csv"
    log.write_text("row," + (data / "avazu" / "avazu_1w.txt").read_text())
    options = {"date_column": "hour", "exclude": "row,id", "window": 10}
    result = nightly(log, tmp_path / "out", "2014-10-21..2014-10-30", **options)

    table = pd.read_csv(log)
    daily = pd.read_parquet(tmp_path / "out" / "daily").query("measure == 'label_mean'")
    rates = table.groupby(table["hour"] // 100)["click"].mean()
    assert daily["value"].tolist() == pytest.approx(rates.tolist())
    assert rows(result, "runs")[0]["rows_used"] == 10_000
    rescanned = logsieve.screen(log, "click", sample_rows=0, exclude="row,id")
    assert_same_rows(result, rescanned, OF_FEATURES, ["undefined"])
    assert feature(result, "site_id")["verdict"] == "keep"
    # These days are healthy, though a fixed threshold on PSI would fire again and again.
    psi = [row["value"] for row in written(tmp_path / "out", "daily") if row["measure"] == "psi"]
    assert sum(value > 0.25 for value in psi) > 25
    assert not written(tmp_path / "out", "alerts")
