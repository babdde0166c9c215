import os
import sys
from pathlib import Path

import pytest
from hypothesis import settings

DATA = Path(os.environ.get("LOGSIEVE_TEST_DATA") or Path(__file__).parents[2] / "shared" / "data")

settings.register_profile("quick", max_examples=40, derandomize=True, deadline=None, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def spark(tmp_path_factory):
    from pyspark.sql import SparkSession

    from logsieve.session import require_java

    require_java()
    os.environ["PYSPARK_PYTHON"] = sys.executable
    options = {
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        # These inputs are tiny, so the optimising compiler would only take a core away.
        "spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1",
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.sql.legacy.javaCharsets": "true",
        "spark.sql.session.timeZone": "Asia/Shanghai",
        "spark.sql.warehouse.dir": str(tmp_path_factory.mktemp("warehouse")),
    }
    builder = SparkSession.builder.config(map=options)
    if os.environ.get("LOGSIEVE_TEST_CONNECT"):
        os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"
        builder = builder.config("spark.connect.grpc.binding.address", "127.0.0.1")
        session = builder.remote("local[2]").getOrCreate()
    else:
        session = builder.master("local[2]").getOrCreate()
        session.sparkContext.setLogLevel("OFF")
    yield session
    session.stop()


@pytest.fixture(scope="session")
def data():
    """The folder of public data sets, which is not part of the repository."""
    if not DATA.is_dir():
        reason = f"the public data sets are not in {DATA}; set LOGSIEVE_TEST_DATA"
        if os.environ.get("CI"):
            pytest.fail(reason)
        pytest.skip(reason)
    return DATA
