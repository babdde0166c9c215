"""What is checked before Spark starts, and which of Spark's failures are the user's mistake."""

import os
import socket
import subprocess
import sys

import pyarrow as pa
import pyspark
import pytest
from pyspark.errors import PySparkException

from logsieve import session
from logsieve.errors import InputError
from logsieve.sources.failures import reading_mistakes


@pytest.fixture
def require_java(monkeypatch, tmp_path):
    def require(spark, java):
        (tmp_path / "bin").mkdir()
        (program := tmp_path / "bin" / "java").write_text(
            f"#!/bin/sh\necho 'openjdk version \"{java}\" 2025-04-15' >&2\n"
        )
        program.chmod(0o755)
        monkeypatch.setenv("JAVA_HOME", str(tmp_path))
        monkeypatch.setattr(pyspark, "__version__", spark)
        session.require_java()

    return require


@pytest.mark.parametrize(
    ("spark", "java", "message"),
    [
        ("3.5.1", "21.0.2", "Spark 3.5.1 needs Java 8 to 17, and .* is Java 21"),
        ("3.5.1", "1.7.0_80", "is Java 7"),
        ("4.0.0", "11.0.2", "needs Java 17 to 21, and .* is Java 11"),
        ("4.1.2", "25", "needs Java 17 to 21, and .* is Java 25"),
        ("4.0.0+vendor.1", "11.0.2", "is Java 11"),
    ],
)
def test_a_java_that_spark_cannot_use_is_refused(require_java, spark, java, message):
    with pytest.raises(InputError, match=f"{message}. Install Java 17"):
        require_java(spark, java)


@pytest.mark.parametrize(
    ("spark", "java"),
    [
        ("3.5.1", "1.8.0_402"),
        ("3.5.10", "17.0.15"),
        ("3.5.2+vendor.1", "21.0.2"),
        ("4.1.2", "21-ea"),
        ("4.3.0", "25.0.1"),
    ],
)
def test_a_java_that_spark_can_use_passes(require_java, spark, java):
    require_java(spark, java)


@pytest.fixture
def dead_port():
    """A port that this test holds, and on which nothing listens."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield held.getsockname()[1]


def test_an_old_pyarrow_is_named_before_spark_is_called(monkeypatch, dead_port):
    monkeypatch.setattr(session, "active", lambda: None)
    monkeypatch.setattr(pa, "__version__", "3.0.0")
    with pytest.raises(InputError, match=r"(?s)PyArrow >= .*pip install .*pyspark\[sql\]"):
        session.active_or_new(f"sc://127.0.0.1:{dead_port}")


def test_connect_without_its_packages_says_what_to_install(tmp_path, dead_port):
    (tmp_path / "grpc.py").write_text("raise ImportError")
    command = [sys.executable, "-m", "logsieve", "screen", "log", "--label=y", "--out=out"]
    command += ["--master", f"sc://127.0.0.1:{dead_port}"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=120)
    assert done.returncode == 2
    assert f"pip install 'pyspark[connect]=={pyspark.__version__}'" in done.stderr
    assert "Traceback" not in done.stderr


@pytest.mark.parametrize(
    "cause",
    [
        "java.net.SocketTimeoutException: Read timed out",
        "java.lang.OutOfMemoryError: Java heap space",
        "org.apache.hadoop.hdfs.BlockMissingException: Could not obtain block",
    ],
)
def test_a_file_that_the_cluster_fails_to_read_is_no_mistake(cause):
    heading = "[FAILED_READ_FILE.NO_HINT] Encountered error while reading file a.parquet."
    with pytest.raises(InputError, match="Cannot read log"), reading_mistakes("log"):
        raise PySparkException(heading)
    with pytest.raises(PySparkException), reading_mistakes("log"):
        raise PySparkException(f"{heading}\nCaused by: {cause}")


@pytest.mark.spark
def test_a_metastore_that_is_down_exits_with_1(tmp_path, dead_port):
    (tmp_path / "spark-defaults.conf").write_text(
        f"spark.hadoop.hive.metastore.uris thrift://127.0.0.1:{dead_port}\n"
        "spark.hadoop.hive.metastore.connect.retries 1\n"
        "spark.hadoop.hive.metastore.client.connect.retry.delay 0\n"
        "spark.ui.enabled false\n"
    )
    environment = os.environ | {"SPARK_CONF_DIR": str(tmp_path), "SPARK_LOCAL_IP": "127.0.0.1"}
    command = [sys.executable, "-m", "logsieve", "screen", "table:db.log", "--label=y", "--out=out"]
    done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert done.returncode == 1, done.stderr
    assert "MetaStoreClient" in done.stderr
