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
def spark(tmp_path_factory, request):
    """Replaces the suite's plain session with one that knows Delta, Iceberg and, on 3.5, S3."""
    s3 = request.getfixturevalue("s3") if services.SPARK_VERSION == "3.5" else None
    settings = services.spark_settings(tmp_path_factory.mktemp("warehouse"), s3)
    with services.spark_session(settings) as session:
        yield session
