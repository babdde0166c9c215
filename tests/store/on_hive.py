"""Runs in a process and a directory of its own, where Hive's embedded metastore will be."""

from pathlib import Path

from pyspark.sql import SparkSession

from logsieve.cli.main import main

# Only --out speaks of the catalog here, and that must be enough to bring Hive in.
assert main(["screen", "absent.csv", "--label", "click", "--out", "table:default.first"]) == 2
spark = SparkSession.active()
assert spark.conf.get("spark.sql.catalogImplementation") == "hive"

spark.sql("CREATE DATABASE ads")
spark.sql("CREATE TABLE ads.log (site string, click int) PARTITIONED BY (dt string) STORED AS ORC")


def load(date, rows, more=""):
    spark.sql(
        f"INSERT OVERWRITE TABLE ads.log PARTITION (dt = '{date}') "
        f"SELECT 's' || id % 3, int(id % 3 = 0 OR id % 7 = 0){more} FROM range({rows})"
    )


def night(date):
    flags = ["--label", "click", "--date-column", "dt", "--out", "table:ads.sieve"]
    return main(["nightly", "table:ads.log", "--date", date, *flags])


def selected(query):
    return [tuple(row) for row in spark.sql(query).collect()]


load("20240101", 100)
assert night("2024-01-01") == 0
for file in Path("spark-warehouse/ads.db/log/dt=20240101").glob("part*"):
    file.write_text("The second night must not read this.")
spark.sql("ALTER TABLE ads.log ADD COLUMNS (price double)")
load("20240102", 200, ", id")
assert night("2024-01-02") == 0
assert selected("SELECT alert, feature FROM ads.sieve_alerts") == [("column_added", "price")]

load("20240102", 300, ", NULL")
assert night("2024-01-02") == 0
runs = selected("SELECT string(date), rows_read FROM ads.sieve_runs ORDER BY date")
assert runs == [("2024-01-01", 100), ("2024-01-02", 400)]
assert selected("SELECT count(*) FROM ads.sieve_moments WHERE n > 0") == [(0,)]
newest = "FROM ads.sieve_features JOIN ads.sieve_runs r USING (run_id) WHERE r.date = '2024-01-02'"
assert selected(f"SELECT feature, days, coverage {newest} ORDER BY rank") == [
    ("site", 2, 1.0),
    ("price", 1, 0.0),
]

flags = ["--label", "click", "--where", "dt > '20240101'", "--out", "table:ads.once"]
assert main(["screen", "table:ads.log", *flags]) == 0
assert selected("SELECT rows_read FROM ads.once_runs") == [(300,)]
