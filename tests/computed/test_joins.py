"""--join against pandas' merges."""

from datetime import datetime
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pytest import approx

import logsieve
from logsieve.computed.preparing import open_log
from logsieve.options.log import LogSettings
from tests.computed.collecting import scanned
from tests.sources.test_plan import setting
from tests.sparkless import feature


@pytest.fixture(scope="module")
def log():
    rng, n = np.random.default_rng(0), 1_500
    user = rng.integers(0, 100, n)
    columns = {"row": np.arange(n), "user": user, "age": rng.integers(0, 9, n)}
    ts = pd.Timestamp("2024-05-01") + pd.to_timedelta(rng.integers(0, 100, n), "h")
    return pd.DataFrame(columns | {"ts": ts, "y": rng.random(n) < 0.1 + 0.4 * (user % 2)})


@pytest.fixture(scope="module")
def users():
    return pd.DataFrame({"user": range(90), "odd": np.arange(90) % 2, "age": np.arange(90) + 100})


def joined(spark, data, name, **options):
    log = open_log(spark, data, LogSettings(label="y", **options))
    return scanned(log, [name])[name]


@pytest.mark.parametrize("kind", ["parquet", "strings", "floats", "csv", "jsonl", "sql"])
def test_any_format_and_type_of_key_gives_the_left_join(spark, log, users, tmp_path, kind):
    source = path = tmp_path / f"users.{kind if kind in ('csv', 'jsonl') else 'parquet'}"
    if kind == "csv":
        users.to_csv(path, index=False, sep=";")
    elif kind == "jsonl":
        users.to_json(path, orient="records", lines=True)
    else:
        users.astype({"user": {"strings": str, "floats": float}.get(kind, int)}).to_parquet(path)
    if kind == "sql":
        source = f"sql:SELECT * FROM parquet.`{path}`"
    made = joined(spark, log, "odd", join=f"{source} on user")
    assert made.tolist() == approx(log.merge(users, "left", "user").odd.tolist(), nan_ok=True)


@pytest.mark.parametrize("task_values", [10**7, 500], ids=["in each task", "shuffled"])
def test_asof_takes_the_newest_version_strictly_before(spark, log, task_values, monkeypatch):
    monkeypatch.setattr("logsieve.computed.joins.TASK_VALUES", task_values)
    rng, n = np.random.default_rng(1), 900
    updated = pd.Timestamp("2024-05-01") + pd.to_timedelta(rng.integers(-5, 110, n), "h")
    item = np.where(rng.random(n) < 0.3, 7, rng.integers(0, 95, n))
    prices = pd.DataFrame({"item": item, "updated": updated, "price": rng.random(n)})
    prices = prices.drop_duplicates(["item", "updated"]).sort_values("updated")
    sides = {"left_on": "ts", "right_on": "updated", "left_by": "user", "right_by": "item"}
    expected = pd.merge_asof(log.sort_values("ts"), prices, allow_exact_matches=False, **sides)
    join = {"input": prices, "key": "user=item", "asof": "updated"}
    made = joined(spark, log, "price", join=join, time="ts")
    assert made.tolist() == approx(expected.sort_values("row").price.tolist(), nan_ok=True)


LOS_ANGELES, SHANGHAI = "America/Los_Angeles", "Asia/Shanghai"
# Each turns a time in the session's zone into what a file may hold.
SPELLINGS = {
    "timestamp": lambda time: time,
    "no zone": lambda time: time.replace(tzinfo=None),
    "date": datetime.date,
    "text": lambda time: f"{time:%Y-%m-%d %H:%M}",
    "text with offset": datetime.isoformat,
    "seconds": datetime.timestamp,
    "milliseconds": lambda time: int(time.timestamp()) * 10**3,
    "milliseconds as text": lambda time: f"{time.timestamp():.0f}000",
    "nanoseconds": lambda time: int(time.timestamp()) * 10**9,
    "yyyyMMdd": lambda time: int(f"{time:%Y%m%d}"),
    "yyyyMMddHH": lambda time: int(f"{time:%Y%m%d%H}"),
}


@pytest.fixture
def versions_seen(spark, tmp_path):
    """Return a function that gives, for each time of a log, the number of the version it gets."""

    def seen(times, versions, kind="parquet"):
        rows = pa.table({"row": range(len(times)), "t": times, "y": [0] * len(times)})
        facts = pa.table({"version": range(len(versions)), "since": versions})
        for name, table in (("log", rows), ("facts", facts)):
            table = table.append_column("k", pa.repeat(1, len(table)))
            if kind == "csv":
                table.to_pandas().to_csv(tmp_path / f"{name}.csv", index=False)
            else:
                pq.write_table(table, tmp_path / f"{name}.parquet")
        join = f"{tmp_path}/facts.{kind} on k asof since"
        found = joined(spark, tmp_path / f"log.{kind}", "version", join=join, time="t")
        return found.fillna(-1).tolist()

    return seen


@pytest.mark.parametrize(
    ("zone", "ours", "theirs"),
    [
        (LOS_ANGELES, "timestamp", "date"),
        (SHANGHAI, "timestamp", "no zone"),
        (SHANGHAI, "no zone", "timestamp"),
        (LOS_ANGELES, "text with offset", "text"),
        (SHANGHAI, "text", "nanoseconds"),
        (LOS_ANGELES, "milliseconds", "seconds"),
        (LOS_ANGELES, "milliseconds as text", "yyyyMMdd"),
        (LOS_ANGELES, "yyyyMMddHH", "date"),
    ],
)
def test_asof_compares_times_however_they_are_spelled(spark, versions_seen, zone, ours, theirs):
    def spelled(how, *days_and_hours):
        times = (datetime(2024, 5, *one, tzinfo=ZoneInfo(zone)) for one in days_and_hours)
        return list(map(SPELLINGS[how], times))

    times = spelled(ours, (1, 0), (1, 20), (2, 0), (2, 1), (2, 23))
    with setting(spark, "spark.sql.session.timeZone", zone):
        assert versions_seen(times, spelled(theirs, (1, 0), (2, 0), (3, 0))) == [-1, 0, 0, 1, 1]


def test_text_that_may_be_in_utc_sees_no_future_either(spark, versions_seen):
    versions = [datetime(2024, 5, 1, hour, tzinfo=ZoneInfo("UTC")) for hour in (1, 13)]
    with setting(spark, "spark.sql.session.timeZone", LOS_ANGELES):
        assert versions_seen(["2024-05-01 12:00"], versions) == [0]
        # In the session's zone, the clocks skipped the hour from two to three of this night.
        assert versions_seen(["2024-03-10 02:30"], ["2024-03-10 02:10", "2024-03-10 03:10"]) == [0]


@pytest.mark.parametrize("kind", ["parquet", "csv"])
def test_integer_nanoseconds_compare_exactly(versions_seen, kind):
    times = [1_714_521_600 * 10**9 + tick for tick in range(4)]
    assert versions_seen(times, times[:3], kind) == [-1, 0, 1, 2]


def test_counters_and_stand_ins_for_always_and_never(versions_seen):
    assert versions_seen([0.5, 1, 2.25, 9], [1, 2]) == [-1, -1, 1, 1]
    days = [19700101, 20240601, 99991231]
    assert versions_seen([1_714_521_600_000, 1_720_000_000_000], days) == [0, 1]


def test_a_log_that_turns_to_a_finer_unit_sees_no_future(versions_seen, monkeypatch):
    monkeypatch.setattr("logsieve.computed.clocks._FIRST_ROWS", 1)
    assert versions_seen([1_714_521_600, 1_714_521_600_000], [0, 1_720_000_000]) == [0, -1]


@pytest.mark.parametrize(
    ("times", "versions", "message"),
    [
        ([1_714_521_600_000], [19_844], "milliseconds since 1970, but .* such as 19844"),
        ([3], [datetime(2024, 5, 1)], "such as 3, which spell no date, but .* holds dates"),
        (
            [1_714_521_600],
            [*range(17 * 10**11, 18 * 10**11, 10**9), 1_720_000_000],
            "mixes seconds",
        ),
    ],
)
def test_times_that_share_no_scale_are_refused(versions_seen, times, versions, message):
    with pytest.raises(logsieve.InputError, match=message):
        versions_seen(times, versions)


@pytest.mark.smoke
def test_a_screen_reports_the_match_rate_and_the_risk_of_a_leak(spark, log, users, tmp_path):
    users.to_parquet(tmp_path / "users.parquet")
    options = {"join": f"{tmp_path}/users.parquet on user", "derive": "even=1 - odd"}
    result = logsieve.screen(log, "y", exclude="row,ts,user", **options)
    [run] = result.tables["runs"].to_pylist()
    assert run["rows_read"] == len(log)
    assert dict(run["match_rates"]) == {"users": approx((log.user < 90).mean())}
    assert not [one for one in run["warnings"] if "matches only" in one]
    assert set(result.features.feature) == {"age", "users_age", "odd", "even"}
    assert "If users holds today's values" in result.features.why[0]
    assert "today's values" not in feature(result, "age")["why"]


def test_a_large_table_is_joined_on_the_direct_reader(spark, log, users, tmp_path, monkeypatch):
    monkeypatch.setattr("logsieve.computed.joins.TASK_VALUES", 50)
    log.to_parquet(path := tmp_path / "log.parquet")
    options = {"join": {"input": users, "key": "user", "columns": "o*"}, "where": "odd = 1"}
    result = logsieve.screen(
        path, "y", features="*age,odd", reader="direct", time="none", **options
    )
    assert set(result.features.feature) == {"age", "odd"}
    assert result.runs.rows_read[0] == ((log.user < 90) & (log.user % 2 == 1)).sum()
    with pytest.raises(logsieve.InputError, match="the key '89' has 2 rows"):
        logsieve.screen(path, "y", join={"input": pd.concat([users, users[89:]]), "key": "user"})


def test_a_low_match_rate_shows_a_key_of_each_side(spark, log, users):
    padded = users.assign(user=users.user.map("u{}".format))
    result = logsieve.screen(log, "y", join={"input": padded, "key": "user"}, features="age")
    [warning] = [one for one in result.runs.warnings[0] if "matches only 0%" in one]
    assert "The key '0' finds no row there; the table's keys look like 'u0'." in warning


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda users: pd.concat([users, users[7:8]]), {}, "the key '7' has 2 rows"),
        (lambda users: users.assign(user=pd.Timestamp("2024")), {}, "numbers, but .* holds dates"),
        (lambda users: users.drop(columns="user"), {}, "'user' not found"),
        (lambda users: users[["user"]], {}, "no column besides its key"),
        (lambda users: users, {"key": "y=user"}, "holds the row's own label"),
    ],
)
def test_mistakes(spark, log, users, change, options, message):
    with pytest.raises(logsieve.InputError, match=message):
        logsieve.screen(log, "y", join={"input": change(users), "key": "user"} | options)


def test_asof_needs_a_time(spark, log, users):
    join = {"input": users, "key": "user", "asof": "age"}
    with pytest.raises(logsieve.InputError, match="Name its column with --time"):
        logsieve.screen(log.drop(columns="ts"), "y", join=join)


def test_a_join_must_name_its_key():
    with pytest.raises(logsieve.InputError, match="INPUT on KEY"):
        logsieve.screen("log", "y", join="users.parquet")
