import subprocess
import sys
from pathlib import Path

import pyarrow as pa
import pytest

import logsieve
from logsieve import InputError, session
from logsieve.errors import WriteError
from logsieve.store.catalog import NightCatalog, RowCatalog, TableCatalog


def test_a_run_replaces_only_its_own_tables_and_only_once_the_new_ones_are_whole(
    spark, monkeypatch
):
    spark.sql("CREATE DATABASE results")
    spark.sql("CREATE TABLE results.first_notes (text string) USING parquet")
    spark.sql("CREATE TABLE results.taken_diversity (text string) USING parquet")
    log = spark.sql("SELECT id % 2 AS y, id % 3 AS a, id % 4 AS b, id % 5 AS c FROM range(40)")
    log = log.selectExpr("y", *(f"{name} / 5 AS {name}" for name in "abc"))
    logsieve.diversity(log, "y", score="a,b", out="table:results.first")
    with pytest.raises(InputError, match="already exists"):
        logsieve.diversity(log, "y", score="a,b", out="table:results.first")
    with pytest.raises(InputError, match="did not write the tables 'taken_diversity'"):
        logsieve.diversity(log, "y", score="a,b", out="table:results.taken", overwrite=True)

    result, frame_of = logsieve.diversity(log, "y", score="a,b,c"), session.frame_of
    with monkeypatch.context() as patch:
        failing = "CAST(raise_error('disk full') AS string)"
        patch.setattr(
            session, "frame_of", lambda *given: frame_of(*given).selectExpr(f"{failing} x")
        )
        with pytest.raises(WriteError, match=r"Cannot write to table:results.*disk full"):
            result.write("table:results.first", overwrite=True)
    assert spark.table("results.first_diversity_pairs").count() == 2
    result.write("table:results.first", overwrite=True)
    assert spark.table("results.first_diversity_pairs").count() == 6
    names = {table.name for table in spark.catalog.listTables("results") if not table.isTemporary}
    assert names == {f"first_{name}" for name in (*result.tables, "notes")} | {"taken_diversity"}


def test_transformed_rows_replace_only_their_own_table(spark):
    spark.sql("CREATE DATABASE rows")
    spark.sql("CREATE TABLE rows.taken (text string) USING parquet")
    log = spark.sql("SELECT id AS x, array(named_struct('a b', id)) AS `odd``{y}` FROM range(1, 4)")
    fitted = logsieve.transform.fit(log, [{"op": "square", "columns": "x"}])
    with pytest.raises(InputError, match="did not write the tables 'taken'"):
        logsieve.transform.apply(log, fitted, out="table:rows.taken", overwrite=True)
    logsieve.transform.apply(log, fitted, out="table:rows.made")
    with pytest.raises(InputError, match="already exists"):
        logsieve.transform.apply(log, fitted, out="table:rows.made")
    failing = spark.range(9).selectExpr("if(id = 8, raise_error('lost'), id) as x")
    with pytest.raises(Exception, match="lost"):
        logsieve.transform.apply(failing, fitted, out="table:rows.made", overwrite=True)
    made = sorted(tuple(row) for row in spark.table("rows.made").collect())
    assert made == [(x, [(x,)], x * x) for x in (1, 2, 3)]

    own = spark.table("rows.made").select("x").where("x = 2")
    assert logsieve.transform.apply(
        own, fitted, out="table:rows.made", overwrite=True
    ).collect() == [(2, 4)]
    tables = spark.sql("SHOW TABLES IN rows").where("NOT isTemporary").collect()
    assert {table.tableName for table in tables} == {"made", "taken"}


def test_a_prefix_that_spark_takes_for_a_secret_is_known_again(spark):
    """SHOW TBLPROPERTIES hides a value that holds "url". Earlier releases wrote no other owner."""
    spark.sql("CREATE DATABASE ads")
    runs = {"format_version": [1], "tables": [["confusion", "runs"]]}
    keys = {"run_id": ["1"], "label": ["y"], "segment": ["a"]}
    tables = {"confusion": pa.table(keys), "runs": pa.table(keys | runs)}
    night = NightCatalog(spark, "table:ads.hourly_feature", tables)
    with night.publishing(date="2024-05-01"):
        night.stage_tables(tables)
    for is_of_an_earlier_release in (False, True):
        for name in tables if is_of_an_earlier_release else ():
            table = f"ads.hourly_feature_{name}"
            spark.sql(f"ALTER TABLE {table} UNSET TBLPROPERTIES ('logsieve.owner_hex')")
        night.prepare()
        for other in (
            TableCatalog(spark, "table:ads.hourly_feature", tables, overwrite=True),
            NightCatalog(spark, "table:ads.hourly", ["feature_confusion"]),
            RowCatalog(spark, "table:ads.hourly_feature_runs", "rows", overwrite=True),
        ):
            with pytest.raises(InputError, match="did not write the tables"):
                other.prepare()


@pytest.mark.parametrize("out", ["table:a b", "table:db.x`; DROP TABLE y", "table:", "table:no.x"])
def test_a_name_that_is_none_is_refused_before_the_scan(spark, out):
    with pytest.raises(InputError, match=r"must be table:db\.prefix|Cannot write to table:no"):
        logsieve.screen("absent.csv", "y", out=out)


@pytest.mark.spark
def test_hive_tables_in_and_out(tmp_path):
    script = Path(__file__).with_name("on_hive.py")
    done = subprocess.run([sys.executable, script], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-3_000:] + done.stderr[-3_000:]
    assert (tmp_path / "metastore_db").is_dir()
