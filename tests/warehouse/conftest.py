"""One Spark, one S3 server and one HDFS for every test here. `make test-warehouse` runs them."""

import pytest

from tests.warehouse import services


@pytest.fixture(scope="session")
def s3():
    with services.s3_server() as server:
        yield server


@pytest.fixture(scope="session")
def hdfs(tmp_path_factory):
    with services.hadoop_cluster(tmp_path_factory.mktemp("hadoop")) as cluster:
        yield cluster


@pytest.fixture(scope="session")
def spark(tmp_path_factory, s3):
    """Replaces the suite's plain session with one that knows Delta, Iceberg and S3."""
    settings = services.spark_settings(tmp_path_factory.mktemp("warehouse"), s3)
    with services.spark_session(settings) as session:
        yield session
