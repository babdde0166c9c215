"""Finds or starts a Spark session, and answers questions about it."""

import os
import re
import shutil
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyspark
from pyspark.errors import PySparkRuntimeError
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.pandas.types import from_arrow_schema

from logsieve.errors import InputError

_INSTALL_JAVA = (
    "Install Java 17 or 21: `apt-get install openjdk-17-jre-headless` on Debian or Ubuntu, "
    "`brew install openjdk@17` on macOS. Then put `java` on PATH, or set JAVA_HOME."
)


def active() -> SparkSession | None:
    with suppress(PySparkRuntimeError):
        return SparkSession.active()
    return None


def active_or_new(master: str | None, catalog: bool = False) -> SparkSession:
    """Return the caller's session unchanged, or start one. `catalog` gives a new one Hive."""
    if spark := active():
        return spark
    builder = SparkSession.Builder().appName("logsieve")
    if master and master.startswith("sc://"):
        return builder.remote(master).getOrCreate()
    if "SPARK_REMOTE" in os.environ and not master:
        return builder.getOrCreate()
    settings = {
        # Spark 4 otherwise reads only a handful of encodings, and GBK is not among them.
        "spark.sql.legacy.javaCharsets": "true",
        "spark.ui.showConsoleProgress": "false",
    }
    # Under spark-submit the JVM is already up, with the master and memory that the user chose.
    if "PYSPARK_GATEWAY_PORT" not in os.environ:
        require_java()
        os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
        settings |= _own_settings(master)
    if master:
        settings["spark.master"] = master
    if catalog:
        builder = builder.enableHiveSupport()
    spark = builder.config(map=dict(settings)).getOrCreate()
    spark.sparkContext.setLogLevel("OFF")
    return spark


def _own_settings(master: str | None) -> dict[str, str]:
    """Return settings for a laptop, or none if the user named a cluster or configured Spark."""
    configured = {"SPARK_CONF_DIR", "SPARK_HOME", "PYSPARK_SUBMIT_ARGS"} & set(os.environ)
    if configured or not (master or "local").startswith("local"):
        return {}
    return {
        "spark.driver.memory": os.environ.get("SPARK_DRIVER_MEMORY", "4g"),
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.ui.enabled": "false",
    }


def require_java() -> None:
    home = os.environ.get("JAVA_HOME")
    java = shutil.which(Path(home, "bin", "java") if home else "java")
    if not java:
        where = f"JAVA_HOME ({home}) holds none" if home else "there is none on PATH"
        raise InputError(f"Spark needs Java, and {where}. {_INSTALL_JAVA}")
    answer = subprocess.run([java, "-version"], capture_output=True, text=True, check=False)
    version = re.search(r'version "(?:1\.)?(\d+)', answer.stderr)
    needed = 8 if pyspark.__version__.startswith("3.") else 17
    if not version or int(version[1]) < needed:
        found = f"is Java {version[1]}" if version else "does not run"
        raise InputError(f"Spark needs Java {needed} or later, and {java} {found}. {_INSTALL_JAVA}")


def frame_of(spark: SparkSession, table: pa.Table) -> DataFrame:
    """Make a DataFrame of an Arrow table.

    Spark 3.5 takes no Arrow table, and Connect no empty one, so those pass as Python rows.
    """
    if hasattr(DataFrame, "toArrow") and len(table):
        return spark.createDataFrame(table)
    columns = [
        [None if pairs is None else dict(pairs) for pairs in column.to_pylist()]
        if pa.types.is_map(column.type)
        else column.to_pylist()
        for column in table.columns
    ]
    rows = list(zip(*columns, strict=True))
    return spark.createDataFrame(rows, from_arrow_schema(table.schema), verifySchema=False)


def rows_of(frame: DataFrame) -> list[dict[str, Any]]:
    """Collect the rows, through Arrow from Spark 4 on: that is several times as fast for blobs."""
    if hasattr(DataFrame, "toArrow"):
        return frame.toArrow().to_pylist()
    return [row.asDict() for row in frame.collect()]


def is_connect(spark: SparkSession) -> bool:
    return ".connect." in type(spark).__module__


def is_local(spark: SparkSession) -> bool:
    """Whether the executors share this machine's files."""
    return not is_connect(spark) and bool(re.match(r"local($|\[)", spark.sparkContext.master or ""))


def shuffle_partitions(spark: SparkSession) -> int:
    setting = spark.conf.get("spark.sql.shuffle.partitions") or ""
    return int(setting) if setting.isdigit() else 200


def cores(spark: SparkSession) -> int:
    """How many tasks run at once, or a fair guess where Spark does not say."""
    return 8 if is_connect(spark) else spark.sparkContext.defaultParallelism


if __name__ == "__main__":  # The Makefile runs this check before anything that needs Spark.
    try:
        require_java()
    except InputError as absent:
        sys.exit(str(absent))
