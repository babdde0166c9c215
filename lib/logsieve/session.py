"""Finds or starts a Spark session, and answers questions about it."""

import inspect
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
from pyspark.sql.pandas.types import from_arrow_schema, to_arrow_schema, to_arrow_type
from pyspark.sql.pandas.utils import require_minimum_pandas_version, require_minimum_pyarrow_version
from pyspark.sql.types import DataType

from logsieve.errors import InputError

# From each version of Spark on: the oldest and the newest Java that it supports.
_JAVA_OF_SPARK = {(3, 5): (8, 17), (4, 0): (17, 21), (4, 2): (17, 25)}
_INSTALL_JAVA = (
    "Install Java 17: `apt-get install openjdk-17-jre-headless` on Debian or Ubuntu, "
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
        return _connect(builder.remote(master))
    if "SPARK_REMOTE" in os.environ and not master:
        return _connect(builder)
    settings = {
        # Spark 4 otherwise reads only a handful of encodings, and GBK is not among them.
        "spark.sql.legacy.javaCharsets": "true",
        "spark.hadoop.parquet.page.verify-checksum.enabled": "true",
        "spark.ui.showConsoleProgress": "false",
    }
    if not is_submitted():
        require_java()
        os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
        settings |= _own_settings(master)
    if master:
        settings["spark.master"] = master
    if catalog:
        builder = builder.enableHiveSupport()
    spark = builder.config(map=dict(settings)).getOrCreate()
    if is_submitted():
        jvm: Any = spark._jvm
        _check_java(jvm.System.getProperty("java.version"), "spark-submit's Java")
    else:
        spark.sparkContext.setLogLevel("OFF")
    _require_libraries()
    return spark


def is_submitted() -> bool:
    """Whether spark-submit started the JVM, with the user's own master, memory and logging."""
    return "PYSPARK_GATEWAY_PORT" in os.environ


def _connect(builder: SparkSession.Builder) -> SparkSession:
    _require_libraries()
    try:
        return builder.getOrCreate()
    except ImportError as error:
        raise InputError(
            f"Spark Connect needs more packages: {error}\n"
            f"Install them with `pip install 'pyspark[connect]=={pyspark.__version__}'`."
        ) from None


def _require_libraries() -> None:
    """Run PySpark's own checks now. It would run them only when the scan is planned."""
    try:
        require_minimum_pandas_version()
        require_minimum_pyarrow_version()
    except ImportError as error:
        raise InputError(
            f"Spark {pyspark.__version__} cannot use the installed packages: {error}\n"
            f"Run `pip install setuptools 'pyspark[sql]=={pyspark.__version__}'`."
        ) from None


def _own_settings(master: str | None) -> dict[str, str]:
    """Return settings for a laptop, or none if the user named a cluster or configured Spark."""
    configured = {"SPARK_CONF_DIR", "SPARK_HOME", "PYSPARK_SUBMIT_ARGS"} & set(os.environ)
    if configured or not (master or "local").startswith("local"):
        return {}
    return {
        "spark.driver.memory": os.environ.get("SPARK_DRIVER_MEMORY", "4g"),
        # Java would only interpret the long methods that Spark generates for many columns.
        "spark.driver.extraJavaOptions": "-XX:-DontCompileHugeMethods",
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
    version = re.search(r'version "([^"]+)"', answer.stderr)
    if not version:
        raise InputError(f"Spark needs Java, and {java} does not run. {_INSTALL_JAVA}")
    _check_java(version[1], java)


def _check_java(version: str, name: str) -> None:
    # Java 8 calls itself 1.8.0.
    java = int(re.findall(r"\d+", version.removeprefix("1."))[0])
    spark = tuple(map(int, pyspark.__version__.split(".")[:2]))
    oldest, newest = _JAVA_OF_SPARK[max(first for first in _JAVA_OF_SPARK if first <= spark)]
    # A vendor's build, such as 3.5.2+amzn.1, may have been patched for a later Java.
    is_patched = not re.fullmatch(r"[\d.]+", pyspark.__version__)
    if java < oldest or (java > newest and not is_patched):
        raise InputError(
            f"Spark {pyspark.__version__} needs Java {oldest} to {newest}, and {name} is "
            f"Java {java}. {_INSTALL_JAVA}"
        )


def frame_of(spark: SparkSession, table: pa.Table) -> DataFrame:
    """Make a DataFrame of an Arrow table.

    Spark 3.5 takes no Arrow table, and Connect no empty one, so those pass as Python rows.
    """
    # A time without a zone would otherwise be placed in the session's zone.
    schema = from_arrow_schema(table.schema, prefer_timestamp_ntz=True)
    if hasattr(DataFrame, "toArrow") and len(table):
        return spark.createDataFrame(table, schema)
    columns = [
        [None if pairs is None else dict(pairs) for pairs in column.to_pylist()]
        if pa.types.is_map(column.type)
        else column.to_pylist()
        for column in table.columns
    ]
    rows = list(zip(*columns, strict=True))
    return spark.createDataFrame(rows, schema, verifySchema=False)


def rows_of(frame: DataFrame) -> list[dict[str, Any]]:
    """Collect the rows, through Arrow from Spark 4 on: that is several times as fast for blobs."""
    if hasattr(DataFrame, "toArrow"):
        return frame.toArrow().to_pylist()
    return [row.asDict() for row in frame.collect()]


def table_of(frame: DataFrame) -> pa.Table:
    """Collect a small frame as an Arrow table."""
    if hasattr(DataFrame, "toArrow"):
        return frame.toArrow()
    return pa.Table.from_pylist(rows_of(frame), to_arrow_schema(frame.schema))


def arrow_type(of: DataType) -> pa.DataType:
    """Return the type in which a task hands Spark such values. A newer Spark needs a zone."""
    has_zone = "timezone" in inspect.signature(to_arrow_type).parameters
    return to_arrow_type(of, timezone="UTC") if has_zone else to_arrow_type(of)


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
