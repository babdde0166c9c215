"""The ways in which warehouses lay out files. Both readers must get the rows that Spark gets."""

import json
import re
from datetime import date, datetime, timedelta

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import logsieve
from logsieve import InputError
from logsieve.computed.preparing import open_log
from logsieve.jobs.nightly.day_input import open_day
from logsieve.jobs.nightly.options import NightlySettings
from tests import sparkless
from tests.engine.both_readers import direct_rows, rows_by_both, spark_rows
from tests.sources.test_plan import setting
from tests.sparkless import assert_same_tables, feature, rows

DAY = date(2024, 5, 1)


def write(path, count=10, **columns):
    path.parent.mkdir(parents=True, exist_ok=True)
    count = len(next(iter(columns.values()))) if columns else count
    pq.write_table(pa.table({"y": np.arange(count) % 2, **columns}), path)
    return path


def settings(**options):
    return NightlySettings(label="y", date=str(DAY), date_column="dt", out="out", **options)


def opened(spark, data, **options):
    return open_log(spark, data, settings(**options))


def night(spark, data, **options):
    return open_day(spark, data, settings(**options), DAY)


def test_a_streams_output_is_the_files_in_its_log(spark, tmp_path):
    logged = [write(tmp_path / f"dt={day}" / "a.parquet") for day in (DAY, "2024-05-02")]
    write(tmp_path / f"dt={DAY}" / "orphan.parquet")
    entry = {"isDir": False, "modificationTime": 1, "blockReplication": 1, "blockSize": 1 << 25}
    entries = [
        json.dumps({"path": f"file:{path}", "size": path.stat().st_size, **entry, "action": "add"})
        for path in logged
    ]
    (tmp_path / "_spark_metadata").mkdir()
    (tmp_path / "_spark_metadata" / "0").write_text("\n".join(["v1", *entries]))
    assert len(rows_by_both(night(spark, tmp_path))) == 10


@pytest.mark.parametrize(
    "folders", [["", "late"], ["HIVE_UNION_SUBDIR_1", "HIVE_UNION_SUBDIR_2"]], ids=["late", "union"]
)
def test_the_folders_inside_a_partition_belong_to_it(spark, tmp_path, folders):
    for folder, count in zip(folders, (10, 5), strict=True):
        write(tmp_path / f"dt={DAY}" / folder / "a.parquet", count)
    for log in (night(spark, tmp_path), opened(spark, tmp_path)):
        assert (len(rows_by_both(log)), log.cautions) == (15, [])


def test_data_that_spark_would_pass_over_is_refused_with_ways_out_that_work(spark, tmp_path):
    write(tmp_path / "by day" / f"dt={DAY}" / "a.parquet")
    write(tmp_path / "by day" / "stray.parquet", 5)
    write(tmp_path / "flat" / "a.parquet")
    write(tmp_path / "flat" / "late" / "b.parquet", 5)
    write(tmp_path / "tables" / "clicks" / "a.parquet")
    for folder, named, counts in (
        ("by day", "stray.parquet", [10]),
        ("flat", "late/b.parquet", [15, 10]),
        ("tables", "clicks/a.parquet", [10]),
    ):
        with pytest.raises(InputError, match=f"pass over 1 file .*{named}") as refusal:
            opened(spark, tmp_path / folder)
        globs = re.findall(r"'([^']*\*[^']*)'", str(refusal.value))
        assert [len(rows_by_both(opened(spark, glob))) for glob in globs] == counts


def test_folders_named_by_date_are_one_table(spark, tmp_path):
    for folder in ("2024/05/01/23", "2024/05/02/00", "2025/01/01/00"):
        write(tmp_path / folder / "a.parquet")
    assert len(rows_by_both(opened(spark, tmp_path))) == 30
    assert len(rows_by_both(opened(spark, tmp_path / "2024" / "05"))) == 20


def test_what_is_no_data_may_lie_below_the_input(spark, tmp_path):
    write(tmp_path / "a.parquet", x=range(10))
    sparkless.screen({"x": [1, 2], "y": [0, 1]}, out=tmp_path / "screened", report=True)
    log = opened(spark, tmp_path)
    assert (len(rows_by_both(log)), log.cautions) == (10, [])
    (tmp_path / "raw").mkdir()
    (tmp_path / "raw" / "a.csv").write_text("y\n1\n")
    assert "raw/a.csv" in opened(spark, tmp_path).cautions[0]


def test_summary_files_are_no_data(spark, tmp_path):
    schema = pq.read_schema(write(tmp_path / "a.parquet"))
    footer = pq.read_metadata(tmp_path / "a.parquet")
    footer.set_file_path("a.parquet")
    pq.write_metadata(schema, tmp_path / "_metadata", [footer])
    pq.write_metadata(schema, tmp_path / "_common_metadata")
    assert len(rows_by_both(opened(spark, tmp_path))) == 10


@pytest.mark.parametrize(
    ("kind", "marker", "folder"),
    [
        ("Delta", "_delta_log/0.json", f"dt={DAY}"),
        ("Delta", "_delta_log/0.json", "a7"),
        ("Iceberg", "metadata/v1.metadata.json", f"data/dt={DAY}"),
        ("Iceberg", "metadata/v1.metadata.json", "data/0101/0110/1001"),
        ("Hudi", ".hoodie/hoodie.properties", f"dt={DAY}"),
    ],
)
def test_a_path_inside_a_table_is_refused(spark, tmp_path, kind, marker, folder):
    root = tmp_path / "table"
    file = write(root / folder / "a.parquet")
    (root / marker).parent.mkdir()
    (root / marker).write_text("{}")
    for data in (root, root / folder, file, f"{tmp_path}/*/{folder}/*.parquet"):
        with pytest.raises(InputError, match=f"table is a {kind} table"):
            opened(spark, data)


def test_partition_columns_are_kept_however_the_folders_are_named(spark, tmp_path):
    root = tmp_path / "env=prod" / "a log %3A"
    for hour in ("2024050100", "2024050101", "2024050200"):
        for site in ("a b", "c%3Ad"):
            write(root / f"dt={hour}" / f"site={site}" / "a.parquet", 1)
    expected = [(hour, site) for hour in ("2024050100", "2024050101") for site in ("a b", "c:d")]
    for log in (
        night(spark, root, where="length(dt) = 10"),
        opened(spark, [root / "dt=2024050100", root / "dt=2024050101"]),
        opened(spark, f"{root}/dt=20240501*"),
        opened(spark, root, where="dt < 2024050200", derive="unread=hash(y)"),
    ):
        assert log.names[:3] == ["y", "dt", "site"]
        assert sorted(rows_by_both(log, "dt", "site")) == expected


def test_a_night_finds_its_date_in_several_inputs_or_below_another_partition(spark, tmp_path):
    for site in "ab":
        for day in (DAY, "2024-05-02"):
            write(tmp_path / f"site={site}" / f"dt={day}" / "a.parquet")
    for data in (tmp_path, [tmp_path / "site=a", tmp_path / "site=b"]):
        assert len(rows_by_both(night(spark, data, where=f"dt = '{DAY}'"))) == 20
    (tmp_path / "empty" / f"dt={DAY}").mkdir(parents=True)
    assert night(spark, tmp_path / "empty") is None


def test_files_may_disagree_on_types_that_hold_the_same_values(spark, tmp_path):
    write(tmp_path / "a.parquet", n=pa.array([1, 2], "int32"), x=[1, 2], t=["a", "b"], z=[0.5, 1])
    write(tmp_path / "b.parquet", n=[2**40, 4], x=[0.5, None], t=[None, None], z=[None, None])
    assert sorted(rows_by_both(opened(spark, tmp_path)), key=lambda row: row[1]) == [
        (0, 1, 1.0, "a", 0.5),
        (1, 2, 2.0, "b", 1.0),
        (1, 4, None, None, None),
        (0, 2**40, 0.5, None, None),
    ]


def test_a_column_that_is_null_in_one_file_is_missing_there(spark, tmp_path):
    for name, x in (("a", [1, 2, 3, 4]), ("b", [None, None])):
        pd.DataFrame({"y": [0, 1] * (len(x) // 2), "x": x}).to_parquet(tmp_path / f"{name}.parquet")
    result = logsieve.screen(tmp_path, "y")
    assert [rows(result, "runs")[0][name] for name in ("rows_read", "reader")] == [6, "direct"]
    assert feature(result)["coverage"] == pytest.approx(2 / 3)


def test_a_column_that_cannot_be_read_is_named_and_the_rest_are_read(spark, tmp_path):
    clock = pa.array([1, 2], pa.time32("ms"))
    write(tmp_path / "a.parquet", x=[1, 2], clock=clock, tags=[[], []], f=np.float32([0.3, 1]))
    write(tmp_path / "b.parquet", x=["a", "b"], clock=clock, tags=[["a"], []], f=[0.3, 1])
    log = opened(spark, tmp_path)
    assert log.unusable == {
        "x": "has types that conflict: int64 in a.parquet, string in b.parquet",
        "clock": "is of type time32[ms], which is not supported",
    }
    assert len(rows_by_both(log, "y")) == 4
    assert sorted(spark_rows(log.frame))[:2] == [(0, [], 0.3), (0, ["a"], 0.3)]
    with pytest.raises(InputError, match="--label: column 'x' has types that conflict"):
        logsieve.screen(tmp_path, "x")


@pytest.mark.parametrize("unit", ["us", "ns"])
def test_a_time_without_a_zone_belongs_to_the_day_that_it_names(spark, tmp_path, unit):
    times = [datetime(2024, 4, 30) + timedelta(minutes=6 * n, microseconds=7) for n in range(720)]
    naive, zoned = (pa.array(times, pa.timestamp(unit, zone)) for zone in (None, "UTC"))
    path = write(tmp_path / "a.parquet", dt=naive, at=zoned, small=np.arange(720).astype("uint8"))
    micros = naive.cast(pa.timestamp("us")).cast(pa.int64()).to_pylist()
    with setting(spark, "spark.sql.session.timeZone", "America/Los_Angeles"):
        found = rows_by_both(night(spark, path), "dt", "at", "small")
    assert sorted(found) == [(micros[n], micros[n], n % 256) for n in range(240, 480)]


def test_every_float16_is_read_as_the_decimal_that_numpy_prints(spark, tmp_path):
    halves = np.arange(2**16, dtype=np.uint16).view(np.float16)
    log = opened(spark, write(tmp_path / "a.parquet", x=halves))
    if spark.version.startswith("3."):
        assert "needs Spark 4" in log.unusable["x"]
        assert len(direct_rows(log.frame)) == len(halves)
        return
    read = np.array([x for _, x in spark_rows(log.frame)], np.float64)
    np.testing.assert_array_equal(read, halves.astype(str).astype(np.float64))


@pytest.mark.parametrize("kind", ["parquet", "csv"])
def test_files_without_the_label_are_refused_if_they_are_another_table(spark, tmp_path, kind):
    def beside_the_log(**columns):
        log = {"ad": [1, 2], "user": [1, 1], "y": [0, 1]}
        for name, table in (("log", log), ("ads", columns)):
            getattr(pd.DataFrame(table), f"to_{kind}")(tmp_path / f"{name}.{kind}", index=False)
        return opened(spark, tmp_path)

    with pytest.raises(InputError, match=f"different tables: ads.{kind} has 'size'.*--join"):
        beside_the_log(ad=[1, 2], size=[3, 4])
    for more in ({}, {"new": [5, 6]}):
        [warning] = beside_the_log(ad=[1, 2], user=[1, 1], **more).warnings("y")
        assert warning.startswith(f"The label 'y' is not in 1 of the 2 files, such as ads.{kind}")


@pytest.fixture(scope="module")
def table(spark, tmp_path_factory):
    """A catalog table, one of whose partitions lies in a folder that is named for another."""
    folder = tmp_path_factory.mktemp("partitions")
    spark.sql(
        "CREATE TABLE days (y long, t string) USING parquet PARTITIONED BY (dt string, n int)"
    )
    for number, day in enumerate(["20240430", "20240501", "20240501"]):
        write(folder / "dt=1" / str(number) / "a.parquet", t=["a", "b", "c", f"only {number}"] * 5)
        place = f"(dt = '{day}', n = {number}) LOCATION '{folder}/dt=1/{number}'"
        spark.sql(f"ALTER TABLE days ADD PARTITION {place}")
    yield "table:days"
    spark.sql("DROP TABLE days")


def test_a_night_asks_the_metastore_for_its_partitions_by_a_plain_comparison(spark, table):
    renamed = spark.table("days").toDF("y", "t", "DT", "n").where("n < 9")
    for data in (table, "sql:SELECT * FROM days", renamed):
        log = night(spark, data)
        assert set(rows_by_both(log, "dt", "n")) == {("20240501", 1), ("20240501", 2)}
        plan = log.frame._jdf.queryExecution().optimizedPlan().toString()
        assert "= 20240501" in plan
        assert "RLIKE" not in plan
    shifted = spark.table("days").selectExpr("y", "if(n = 0, '2024-05-01', '2024-05-02') AS dt")
    assert night(spark, shifted).frame.count() == 20


def test_both_readers_screen_a_filtered_table_alike(spark, table):
    options = {"where": "n > 0 AND t != 'c'", "segment_by": "n", "features": "t,dt"}
    results = [logsieve.screen(table, "y", reader=name, **options) for name in ("auto", "general")]
    assert_same_tables(*results)
    assert [rows(results[0], "runs")[0][name] for name in ("rows_read", "reader")] == [30, "direct"]


def test_a_pandas_time_without_a_zone_belongs_to_the_day_that_it_names(spark):
    times = pd.date_range("2024-04-30 17:00", periods=400, freq="6min")
    frame = pd.DataFrame({"y": [0, 1] * 200, "dt": times, "small": np.uint8(200)})
    with setting(spark, "spark.sql.session.timeZone", "America/Los_Angeles"):
        found = spark_rows(night(spark, frame).frame)
    assert (len(found), {row[2] for row in found}) == (240, {200})
