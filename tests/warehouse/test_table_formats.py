"""Delta and Iceberg tables as input: the direct reader gets Spark's rows, of one version.

The cases are divided between Spark 3.5 and 4.1, so that each reads and pins each format.
"""

import random
from unittest import mock

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import logsieve
from logsieve.jobs import run as run_module
from logsieve.sources.plan.tables import partitions_in_metadata, pinned
from logsieve.sources.splits import WhyNot
from tests.engine.both_readers import assert_same_rows, direct_rows, spark_rows
from tests.sources.test_plan import SCHEMA, condition, setting, write_table

DAYS = ["2024-05-01", "2024-05-02"]
# By name: the database, the provider, and the table's properties.
FORMATS = {
    "delta": ("default", "delta", "'delta.columnMapping.mode' = 'name'"),
    "delta_by_id": ("default", "delta", "'delta.columnMapping.mode' = 'id'"),
    "iceberg": ("iceberg.db", "iceberg", "'read.split.target-size' = '2000'"),
    "iceberg_3": ("iceberg.db", "iceberg", "'format-version' = '3'"),
}
MERGE_ON_READ = {
    "delta": "'delta.enableDeletionVectors' = 'true'",
    "iceberg": "'write.delete.mode' = 'merge-on-read'",
}


def clicks(spark, rows, days=DAYS):
    day = f"array{tuple(days * 2)}[int(id % 2)] AS dt"
    return spark.range(rows, numPartitions=1).selectExpr(
        "int(id % 3 = 0) AS click", "id % 7 AS x", "(id % 5 + 1) / 7 AS old", day
    )


def latest_version(spark, table, provider):
    if provider == "delta":
        return str(spark.sql(f"DESCRIBE HISTORY {table} LIMIT 1").first().version)
    return str(spark.sql(f"SELECT snapshot_id FROM {table}.refs").first()[0])


def assert_read_alike(frame):
    rows = spark_rows(frame)
    assert rows
    assert_same_rows(direct_rows(pinned(frame)[0]), rows)


def on_spark_4(value):
    return pytest.param(value, marks=pytest.mark.spark_4)


@pytest.mark.parametrize(
    "name", [on_spark_4("delta"), "delta_by_id", "iceberg", on_spark_4("iceberg_3")]
)
def test_the_direct_reader_gets_the_rows_of_spark_as_a_table_evolves(spark, tmp_path, name):
    database, provider, properties = FORMATS[name]
    table, rng = f"{database}.evolving_{name}", random.Random(name)
    write_table(rng, tmp_path)
    spark.read.schema(SCHEMA).parquet(str(tmp_path)).coalesce(1).createOrReplaceTempView("drawn")
    spark.sql(
        f"CREATE TABLE {table} USING {provider} PARTITIONED BY (site) TBLPROPERTIES ({properties}) "
        "AS SELECT *, id AS first, -id AS second FROM drawn"
    )
    first_version = latest_version(spark, table, provider)
    if name != "delta_by_id":
        spark.sql(f"DELETE FROM {table} WHERE id % 11 = 3 AND site = 'a'")
        spark.sql(f"ALTER TABLE {table} DROP COLUMN second")
        spark.sql(f"INSERT INTO {table} SELECT *, 7 FROM drawn WHERE id < 20")
        assert_read_alike(spark.sql(f"SELECT * FROM {table} VERSION AS OF {first_version}"))
    # No write follows these. The old files still hold a column of each name, with other values.
    spark.sql(f"ALTER TABLE {table} RENAME COLUMN first TO {'third' if 'id' in name else 'second'}")
    spark.sql(f"ALTER TABLE {table} ADD COLUMN first bigint")
    frame = spark.table(table)
    assert_read_alike(frame)

    conditions = [
        condition(rng, rng.choice([0, 1])) for _ in range(12 if provider == "iceberg" else 4)
    ]
    # Without ANSI mode, Spark 3.5 compares a date with a list of strings as text.
    with setting(spark, "spark.sql.ansi.enabled", "true"):
        judged = spark_rows(
            frame.selectExpr("id", *(f"({c}) AS c{n}" for n, c in enumerate(conditions)))
        )
        for place, text in enumerate(conditions, 1):
            expected = [row[:1] for row in judged if row[place] or row[0] == 0]
            assert_same_rows(direct_rows(frame.where(f"({text}) OR id = 0").select("id")), expected)


@pytest.fixture(scope="module", params=["delta", "iceberg"])
def provider(request):
    return request.param


@pytest.fixture(scope="module")
def table(spark, provider):
    """A log of two days, from which rows would be deleted without rewriting their files."""
    name = f"{FORMATS[provider][0]}.clicks"
    clicks(spark, 400).createOrReplaceTempView("made")
    spark.sql(
        f"CREATE TABLE {name} USING {provider} PARTITIONED BY (dt) "
        f"TBLPROPERTIES ({MERGE_ON_READ[provider]}) AS SELECT * FROM made"
    )
    return name


def record(result, *columns):
    [row] = result.tables["runs"].select(columns).to_pylist()
    return tuple(row.values())


def test_a_night_reads_its_partition_directly(spark, table, provider, tmp_path):
    options = {"date": DAYS[1], "date_column": "dt", "out": tmp_path / "out"}
    result = logsieve.nightly(f"table:{table}", "click", **options)
    version = latest_version(spark, table, provider)
    assert record(result, "rows_read", "reader", "input_version") == (200, "direct", version)


@pytest.mark.parametrize("reader", [on_spark_4("direct"), "general"])
def test_all_scans_of_a_run_read_one_version(spark, table, provider, reader):
    scan, seen = run_module.scan, []

    def scan_and_append(*arguments, **options):
        scanned = scan(*arguments, **options)
        if not seen:
            clicks(spark, 10).writeTo(table).append()
        seen.append(scanned)
        return scanned

    # A DataFrame is pinned like a table's name.
    data = f"table:{table}" if reader == "direct" else spark.table(table).drop("dt")
    rows, version = spark.table(table).count(), latest_version(spark, table, provider)
    with mock.patch.object(run_module, "scan", scan_and_append):
        result = logsieve.screen(data, "click", baseline="old", time="none", reader=reader)
    assert record(result, "scans", "rows_read", "input_version") == (2, rows, version)
    assert spark.table(table).count() == rows + 10


@pytest.mark.spark_4
def test_a_frame_is_pinned_to_what_spark_would_read_now(spark, table, provider):
    frame = spark.table(table)
    clicks(spark, 10).writeTo(table).append()
    rows, (kept, version) = frame.select("x").count(), pinned(frame)
    assert version == latest_version(spark, table, provider)
    assert partitions_in_metadata(kept, "dt") == DAYS
    clicks(spark, 10).writeTo(table).append()
    assert len(direct_rows(kept)) == kept.count() == rows


# Each release of a format marks these in its own way, and to miss them would give wrong rows.
@pytest.mark.spark_3
@pytest.mark.spark_4
def test_deleted_rows_that_stay_in_their_files_are_left_to_spark(spark, table, provider):
    spark.sql(f"DELETE FROM {table} WHERE x = 3 AND dt = '{DAYS[0]}'")
    result = logsieve.screen(f"table:{table}", "click")
    rows, reader, why = record(result, "rows_read", "reader", "reader_why")
    assert (rows, reader) == (spark.table(table).count(), "general")
    assert {"delta": "deletion vectors", "iceberg": "delete files"}[provider] in why
    if provider == "iceberg":  # Its deletes belong to partitions.
        untouched = spark.table(table).where(f"dt = '{DAYS[1]}'")
        assert_read_alike(untouched)
        with pytest.raises(WhyNot, match="not stored in the files"):
            direct_rows(untouched.select("_file"))


@pytest.mark.spark_4
def test_a_delta_table_by_its_path(spark, tmp_path):
    clicks(spark, 50).write.format("delta").save(str(tmp_path / "a b"))
    clicks(spark, 30).write.format("delta").mode("overwrite").save(str(tmp_path / "a b"))
    result = logsieve.screen(tmp_path / "a b", "click", format="delta")
    assert record(result, "rows_read", "reader", "input_version") == (30, "direct", "1")


def test_iceberg_files_that_iceberg_did_not_write_are_left_to_spark(spark, tmp_path):
    (folder := tmp_path / "dt=1").mkdir()
    pq.write_table(pa.table({"x": [1, 2]}), folder / "part.parquet")
    spark.sql(
        "CREATE TABLE iceberg.db.added (x bigint, dt string) USING iceberg PARTITIONED BY (dt)"
    )
    spark.sql(f"CALL iceberg.system.add_files('db.added', '`parquet`.`{tmp_path}`')")
    with pytest.raises(WhyNot, match="has no field ids"):
        direct_rows(spark.table("iceberg.db.added"))
    with pytest.raises(WhyNot, match="not Parquet"):
        direct_rows(spark.table("iceberg.db.added.files").select("record_count"))


@pytest.mark.spark_4
def test_an_iceberg_table_is_sharded_by_its_size_on_disk(spark):
    """Decoded, these rows would take 40 MB and several shards."""
    words = [f"string(id % 3) AS word{number}" for number in range(10)]
    rows = spark.range(200_000, numPartitions=1).selectExpr("id % 2 AS y", *words)
    rows.writeTo("iceberg.db.compressible").create()
    runs = logsieve.screen("table:iceberg.db.compressible", "y", where="word0 <> '1'").runs
    assert (runs.reader[0], runs.shards[0]) == ("direct", 1)
