"""Input on S3: the direct reader uses the session's own settings, and shows no secret."""

import pyarrow.parquet as pq

import logsieve
from tests.engine.both_readers import assert_same_rows as assert_same_input
from tests.engine.both_readers import direct_rows, spark_rows
from tests.jobs.nightly.warehouse import assert_same_rows, clicks, day, nightly
from tests.sources.test_plan import setting

TABLES = ["features", "contingency"]


def upload(s3, days, url):
    for date, table in days.items():
        path = f"{url.removeprefix('s3a://')}/dt={date}/part 0%3A.parquet"
        pq.write_table(table, path, row_group_size=400, filesystem=s3.files())
    return url


def test_a_night_reads_s3_directly_and_writes_there(spark, s3, tmp_path):
    days = {day(n): clicks(n, 1_000) for n in range(2)}
    log, out = upload(s3, days, s3.new_url()), s3.new_url()
    result = logsieve.nightly(log, "click", date=day(1), date_column="dt", out=out)
    [run] = result.tables["runs"].to_pylist()
    assert (run["reader"], run["rows_read"]) == ("direct", len(days[day(1)]))
    assert_same_rows(result, nightly(days, tmp_path, day(1)), TABLES)

    queries = spark._jsparkSession.sharedState().statusStore().executionsList()
    plans = "".join(queries.apply(n).physicalPlanDescription() for n in range(queries.size()))
    assert "MapInArrow" in plans
    for secret in (s3.access_key, s3.secret_key):
        assert secret not in plans + str(run)


def test_a_buckets_own_settings_win_and_a_custom_provider_is_left_to_spark(spark, s3):
    s3.files().create_dir("guarded")
    rows = clicks(0, 100)
    log = upload(s3, {day(0): rows}, "s3a://guarded/log")
    provider = "com.amazonaws.auth.SystemPropertiesCredentialsProvider"
    spark._jvm.System.setProperty("aws.accessKeyId", s3.access_key)
    spark._jvm.System.setProperty("aws.secretKey", s3.secret_key)
    with setting(spark, "fs.s3a.bucket.guarded.aws.credentials.provider", provider):
        [run] = logsieve.screen(log, "click").tables["runs"].to_pylist()
    assert (run["reader"], run["rows_read"]) == ("general", len(rows))
    assert provider in run["reader_why"]


def test_delta_and_iceberg_tables_on_s3(spark, s3):
    rows = spark.range(50, numPartitions=1).selectExpr("id", "concat('a b', id % 2) AS site")
    rows.write.format("delta").partitionBy("site").save(delta := s3.new_url())
    catalog = "spark.sql.catalog.remote"
    spark.conf.set(catalog, "org.apache.iceberg.spark.SparkCatalog")
    spark.conf.set(f"{catalog}.type", "hadoop")
    spark.conf.set(f"{catalog}.warehouse", s3.new_url())
    rows.writeTo("remote.db.rows").partitionedBy("site").create()
    for frame in (spark.read.format("delta").load(delta), spark.table("remote.db.rows")):
        assert_same_input(direct_rows(frame), spark_rows(rows))
