import os
import sys
from pathlib import Path

import pytest
from hypothesis import settings

from tests import jvm

DATA = Path(os.environ.get("LOGSIEVE_TEST_DATA") or Path(__file__).parents[2] / "shared" / "data")

# Every process that a test starts inherits these. The test processes already fill the cores, so
# the thread pools of numpy and scikit-learn would only compete with them.
os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", SPARK_SUBMIT_OPTS=jvm.options())

settings.register_profile("quick", max_examples=40, derandomize=True, deadline=None, database=None)
settings.load_profile("quick")

# These tests have a virtualenv of their own, and run only when their folder is named.
collect_ignore = ["warehouse"]

MARK_OF_FIXTURE = {"spark": "spark", "cluster": "cluster", "browser": "browser", "data": "slow"}


def pytest_itemcollected(item):
    for fixture in MARK_OF_FIXTURE.keys() & item.fixturenames:
        item.add_marker(MARK_OF_FIXTURE[fixture])
    if item.path.is_relative_to(Path(__file__).with_name("warehouse")):
        item.add_marker("warehouse")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return failed_if_skipped_in_ci((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return failed_if_skipped_in_ci((yield))


def failed_if_skipped_in_ci(report):
    if report.skipped and os.environ.get("CI"):
        report.outcome, report.longrepr = "failed", f"No test may skip in CI: {report.longrepr}"
    return report


@pytest.fixture(scope="session")
def spark(tmp_path_factory):
    from pyspark.sql import SparkSession

    from logsieve.session import require_java

    require_java()
    os.environ["PYSPARK_PYTHON"] = sys.executable
    options = {
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.sql.legacy.javaCharsets": "true",
        "spark.sql.session.timeZone": "Asia/Shanghai",
        "spark.sql.warehouse.dir": str(tmp_path_factory.mktemp("warehouse")),
        # These only lower the fixed cost of a query. Code generation and adaptive execution stay
        # on, because they decide what runs.
        "spark.buffer.pageSize": "1m",
        "spark.sql.shuffle.partitions": "8",
        "spark.sql.ui.explainMode": "simple",
    }
    builder = SparkSession.builder.config(map=options)
    if os.environ.get("LOGSIEVE_TEST_CONNECT"):
        os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"
        builder = builder.config("spark.connect.grpc.binding.address", "127.0.0.1")
        session = builder.remote("local[2]").getOrCreate()
    else:
        # With isolation, generated code asks the driver for each class that it might name.
        builder = builder.config("spark.sql.artifact.isolation.enabled", "false")
        session = builder.master("local[2]").getOrCreate()
        session.sparkContext.setLogLevel("OFF")
    yield session
    session.stop()


@pytest.fixture(scope="session")
def data():
    """The folder of public data sets, which is not part of the repository."""
    if not DATA.is_dir():
        pytest.skip(f"the public data sets are not in {DATA}; set LOGSIEVE_TEST_DATA")
    return DATA
