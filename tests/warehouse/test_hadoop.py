"""Nights on HDFS and on YARN, submitted as the examples in conf/ and the manual submit them."""

import os
import re
import subprocess
import sys
import sysconfig
from types import SimpleNamespace

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import logsieve
from tests.engine.both_readers import assert_same_rows as assert_same_input
from tests.engine.both_readers import direct_rows, spark_rows
from tests.jobs.nightly.warehouse import assert_same_rows, clicks, day, nightly, write_partitions
from tests.jobs.nightly.webhook import serve_webhook  # noqa: F401
from tests.warehouse.services import ROOT, SPARK_JARS

TABLES = ["features", "contingency", "metrics"]
OPTIONS = {"score": "model_old,model_new", "unit": "user", "threshold": 0.1}


def log_of(number):
    return clicks(number, 1_500).rename_columns({"old": "model_old", "new": "model_new"})


def night_in(hdfs, out, date, folder):
    """Read a date's tables as any reader of the files would."""
    hdfs.download(out, folder)
    paths = {name: folder / name / f"date={date}" for name in [*TABLES, "runs"]}
    return logsieve.Result({n: pq.read_table(p, partitioning=None) for n, p in paths.items()})


def test_the_direct_reader_asks_for_the_name_node_and_the_files_that_spark_reads(
    spark, hdfs, tmp_path, monkeypatch
):
    """Hadoop's jars hold no libhdfs, so a local copy of the files stands in for that client."""
    write_partitions({day(0): log_of(0)}, tmp_path / "a log")
    hdfs.upload(tmp_path / "a log", f"{hdfs.url}/a log")

    def connect(host, port):
        assert f"{host}:{port}" == hdfs.url
        return SimpleNamespace(open_input_file=lambda path: pa.OSFile(f"{tmp_path}{path}"))

    monkeypatch.setattr("pyarrow.fs.HadoopFileSystem", connect)
    frame = spark.read.parquet(f"{hdfs.url}/a log")
    assert_same_input(direct_rows(frame), spark_rows(frame))


def test_a_night_reads_and_writes_hdfs_and_finds_the_day_before_there(
    spark, hdfs, tmp_path, monkeypatch
):
    # Without these, pyarrow cannot use libhdfs even on a machine that has it.
    for name in ("ARROW_LIBHDFS_DIR", "HADOOP_HOME", "CLASSPATH"):
        monkeypatch.delenv(name, raising=False)
    days = {day(n): log_of(n) for n in range(2)}
    log, out = hdfs.new_url(), hdfs.new_url()
    write_partitions(days, tmp_path / "log")
    hdfs.upload(tmp_path / "log", log)
    # The second date runs twice, so that a night also replaces one.
    for date in (day(0), day(1), day(1)):
        logsieve.nightly(log, "click", date=date, date_column="dt", out=out, report=True, **OPTIONS)
    found = night_in(hdfs, out, day(1), tmp_path / "out")
    assert_same_rows(found, nightly(days, tmp_path / "local", **OPTIONS), TABLES)
    assert spark.read.parquet(f"{out}/runs").count() == 2
    [run] = found.tables["runs"].to_pylist()
    assert run["reader"] == "general"
    assert "With libhdfs in ARROW_LIBHDFS_DIR" in run["reader_why"]
    assert "<html" in (tmp_path / "out" / "report.html").read_text()


@pytest.fixture(scope="module")
def site(hdfs, tmp_path_factory):
    """A machine at the edge of a YARN cluster, with logsieve and the site's own Spark settings."""
    home = tmp_path_factory.mktemp("site")
    for name in ("conf", "jobs"):
        (home / name).symlink_to(ROOT / name)
    # The executors' Python. Without `site` it skips the .pth file that installs logsieve.
    bare, packages = home / "python", sysconfig.get_path("purelib")
    bare.write_text(
        f'#!/bin/sh\nPYTHONPATH="$PYTHONPATH:{packages}" exec "{sys.executable}" -S "$@"\n'
    )
    bare.chmod(0o755)
    (home / "spark-defaults.conf").write_text(
        f"spark.yarn.jars local:{SPARK_JARS}/*\n"
        "spark.executor.instances 1\n"
        "spark.driver.host 127.0.0.1\n"
        "spark.ui.enabled false\n"
        "spark.yarn.tags from-the-site\n"
        "spark.logConf true\n"
    )
    environment = os.environ | {
        "HADOOP_CONF_DIR": str(hdfs.start_yarn()),
        "JAVA_TOOL_OPTIONS": "-XX:TieredStopAtLevel=1",
        "PATH": f"{SPARK_JARS.parent}/bin{os.pathsep}{os.environ['PATH']}",
        "PYSPARK_DRIVER_PYTHON": sys.executable,
        "PYSPARK_PYTHON": str(bare),
        "SPARK_CONF_DIR": str(home),
        "SPARK_HOME": str(SPARK_JARS.parent),
        "SPARK_LOCAL_IP": "127.0.0.1",
    }

    def run(line):
        options = {"env": environment, "cwd": home, "timeout": 600}
        return subprocess.run(line, shell=True, capture_output=True, text=True, **options)

    return SimpleNamespace(run=run, home=home)


def test_the_crontab_runs_a_night_on_yarn_and_keeps_the_sites_settings(hdfs, site, tmp_path):
    days = {day(n): log_of(n) for n in range(2)}
    write_partitions(days, tmp_path / "log")
    hdfs.upload(tmp_path / "log", f"{hdfs.url}/logs/clicks")
    line = (ROOT / "conf" / "crontab").read_text().splitlines()[-1].split(maxsplit=5)[-1]
    done = site.run(line.replace("/opt/logsieve", str(site.home)).replace("yesterday", day(1)))
    printed = (site.home / "nightly.log").read_text()
    assert "logsieve nightly exited" not in done.stderr, printed
    assert hdfs.applications()[-1] == ("SUCCEEDED", 1)
    assert "spark.yarn.tags=from-the-site" in printed
    assert "spark.executor.memoryOverhead=7g" in printed
    assert "INFO DAGScheduler" in printed
    found = night_in(hdfs, f"{hdfs.url}/sieve", day(1), tmp_path / "out")
    assert_same_rows(found, nightly(days, tmp_path / "local", **OPTIONS), TABLES)


def test_in_cluster_mode_an_alert_fails_one_attempt_and_the_night_is_stored(
    hdfs, site, webhook, tmp_path
):
    log, out = hdfs.new_url(), hdfs.new_url()
    write_partitions({day(0): log_of(0), day(1): log_of(1).drop_columns("age")}, tmp_path / "log")
    hdfs.upload(tmp_path / "log", log)
    manual = (ROOT / "docs" / "how-to" / "run-on-a-cluster.md").read_text()
    line = re.search(r"conf/submit --master yarn --deploy-mode cluster.*?\n\n", manual, re.S)[0]
    for written, here in {
        "--archives logsieve-env.tar.gz#env": "",
        "./env/bin/python": sys.executable,
        "table:ads.clicks": log,
        "yesterday": day(1),
        "hdfs:///sieve": out,
    }.items():
        assert written in line
        line = line.replace(written, here)
    (events := tmp_path / "events").mkdir()
    logging = f"--conf spark.eventLog.enabled=true --conf spark.eventLog.dir={events.as_uri()}"
    line = line.replace("--files", f"{logging} --conf spark.eventLog.compress=false --files")
    done = site.run(
        f"unset PYSPARK_DRIVER_PYTHON PYSPARK_PYTHON; LOGSIEVE_NOTIFY={webhook.url} {line}"
    )
    [post] = webhook.posts
    assert "column_dropped" in {alert["alert"] for alert in post["alerts"]}
    logged = "".join(file.read_text() for file in events.rglob("*application_*") if file.is_file())
    assert "LOGSIEVE_NOTIFY_FILE" in logged
    assert "s3cret" not in logged + done.stdout + done.stderr
    assert done.returncode == 1
    assert "exited with status 3" in done.stderr or "exited with 3" in done.stderr, done.stderr
    assert hdfs.applications()[-1] == ("FAILED", 1)
    [run] = night_in(hdfs, out, day(1), tmp_path / "out").tables["runs"].to_pylist()
    assert run["failed_on"] == ["column_dropped"]
