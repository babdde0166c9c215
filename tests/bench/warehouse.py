"""Times a screen and a night on warehouse tables, against the same rows as plain paths.

It needs the environment of `make test-warehouse`, which has Delta and Iceberg.
"""

import argparse
import shutil
import sys
import tempfile
from functools import partial
from pathlib import Path

import pyarrow.parquet as pq

import logsieve
from tests.bench import harness, logs
from tests.warehouse import services

DAY, OTHER_DAY = "2024-06-01", "2024-06-02"
TABLES = {"Parquet": "as_parquet", "Delta": "as_delta", "Iceberg": "iceberg.db.clicks"}


def store_by_day(spark, source, folder):
    """Return a folder of two days, and make a table of each format that holds the same rows.

    The Delta table has the very same files. Iceberg needs field ids, so it writes its own.
    """
    for root in (folder / "plain", folder / "delta"):
        shutil.copytree(source, root / f"dt={DAY}")
        (root / f"dt={OTHER_DAY}").mkdir()
        shutil.copy(Path(source, "part-0.parquet"), root / f"dt={OTHER_DAY}")
    columns = ", ".join(map(" ".join, spark.read.parquet(source).dtypes))
    for statement in [
        f"CREATE TABLE as_parquet ({columns}, dt string) USING parquet PARTITIONED BY (dt) "
        f"LOCATION '{folder}/plain'",
        "MSCK REPAIR TABLE as_parquet",
        f"CONVERT TO DELTA parquet.`{folder}/delta` NO STATISTICS PARTITIONED BY (dt string)",
        f"CREATE TABLE as_delta USING delta LOCATION '{folder}/delta'",
        "CREATE TABLE iceberg.db.clicks USING iceberg PARTITIONED BY (dt) TBLPROPERTIES "
        "('write.distribution-mode' = 'none', 'write.spark.fanout.enabled' = 'true', "
        "'write.parquet.compression-codec' = 'snappy') AS SELECT * FROM as_parquet",
    ]:
        spark.sql(statement)
    return folder / "plain"


def one_row_group(table, folder):
    pq.write_table(table, folder / "log.parquet", row_group_size=len(table))


def run(spark, folder, rows, rounds):
    source = logs.cached("clicks", rows, logs.clicks_part)
    plain = store_by_day(spark, source, folder)
    iceberg_files = folder / "iceberg" / "db" / "clicks" / "data" / f"dt={DAY}"
    shutil.copytree(iceberg_files, folder / "rewritten")

    def checked(result):
        assert result.runs.reader[0] == "direct", result.runs.reader_why[0]

    def screen(data, **options):
        checked(logsieve.screen(data, "click", out=folder / "out", overwrite=True, **options))

    def night(data):
        out = tempfile.mkdtemp(dir=folder)
        checked(logsieve.nightly(data, "click", date=DAY, date_column="dt", window=1, out=out))

    of_day = {"where": f"dt = '{DAY}'", "exclude": "dt"}
    contenders = {
        "paths": partial(screen, source),
        "Iceberg's files as paths": partial(screen, folder / "rewritten"),
        **{f"{name} table": partial(screen, f"table:{t}", **of_day) for name, t in TABLES.items()},
        "paths with a row filter": partial(screen, source, where="i0 IS NULL OR i0 < 1000"),
        "one row group": partial(screen, logs.recut(f"one-group-{rows}", source, one_row_group)),
        "night on paths": partial(night, plain),
        "night on the Parquet table": partial(night, "table:as_parquet"),
        "night on the Delta table": partial(night, "table:as_delta"),
    }
    times = harness.medians(contenders, rounds)
    print(f"clicks: {rows:,} rows")
    harness.report_times(times)
    bases = {"Iceberg table": "Iceberg's files as paths"}
    bases |= dict.fromkeys(["Parquet table", "Delta table", "paths with a row filter"], "paths")
    bases |= {name: "night on paths" for name in times if name.startswith("night on the")}
    met = [harness.report(name, times[name] / times[of], most=1.25) for name, of in bases.items()]
    # On one of two cores it would take twice as long.
    met.append(harness.report("one row group", times["one row group"] / times["paths"], most=1.5))
    return all(met)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=4_000_000)
    parser.add_argument("--rounds", type=int, default=3)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as work, services.s3_server() as s3:
        settings = services.spark_settings(Path(work), s3)
        # The tests' settings trade a long run's speed for a quick start.
        del settings["spark.driver.extraJavaOptions"], settings["spark.sql.shuffle.partitions"]
        with services.spark_session(settings | {"spark.driver.memory": "6g"}) as spark:
            sys.exit(not run(spark, Path(work), given.rows, given.rounds))
