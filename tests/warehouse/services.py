"""Starts the parts of a warehouse on loopback: an S3 server, HDFS, YARN and Spark.

These are plain context managers, so that a benchmark can use them as the fixtures do.
"""

import logging
import os
import sys
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import pyspark
from py4j.java_gateway import GatewayParameters, JavaGateway, launch_gateway
from pyarrow.fs import S3FileSystem
from pyspark.sql import SparkSession

ROOT = Path(__file__).parents[2]
BUILD = ROOT / "build"
SPARK_JARS = Path(pyspark.__file__).parent / "jars"
# These inputs are tiny, so the optimising compiler would only take a core away.
QUICK_JVM = ["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC"]


@dataclass(frozen=True)
class S3:
    endpoint: str
    bucket: str = "warehouse"
    region: str = "us-east-1"
    access_key: str = "test-access-key"
    secret_key: str = "test-secret-key"

    def new_url(self) -> str:
        """Return a folder that no other test uses."""
        return f"s3a://{self.bucket}/{uuid.uuid4().hex[:8]}"

    def files(self) -> S3FileSystem:
        """Open the server without Spark. Paths are `bucket/key`."""
        return S3FileSystem(
            endpoint_override=self.endpoint,
            region=self.region,
            access_key=self.access_key,
            secret_key=self.secret_key,
            allow_bucket_creation=True,
        )

    def spark_settings(self) -> dict[str, str]:
        s3a = {
            "endpoint": self.endpoint,
            "endpoint.region": self.region,
            "access.key": self.access_key,
            "secret.key": self.secret_key,
            "aws.credentials.provider": "org.apache.hadoop.fs.s3a.SimpleAWSCredentialsProvider",
            "path.style.access": "true",
            "connection.ssl.enabled": "false",
            "attempts.maximum": "1",
            "retry.limit": "1",
        }
        return {f"spark.hadoop.fs.s3a.{name}": value for name, value in s3a.items()}


@contextmanager
def s3_server() -> Iterator[S3]:
    """Run moto in a thread of this process, with one empty bucket."""
    # Every AWS client here, and in the processes that this one starts, obeys this.
    os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
    from moto.server import ThreadedMotoServer

    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    server = ThreadedMotoServer("127.0.0.1", port=0, verbose=False)
    server.start()
    try:
        s3 = S3(f"http://127.0.0.1:{server.get_host_and_port()[1]}")
        s3.files().create_dir(s3.bucket)
        yield s3
    finally:
        server.stop()


def spark_settings(folder: Path, s3: S3) -> dict[str, str]:
    """Return settings for Delta in the session's catalog, a catalog `iceberg`, and S3A."""
    extensions = (
        "io.delta.sql.DeltaSparkSessionExtension",
        "org.apache.iceberg.spark.extensions.IcebergSparkSessionExtensions",
    )
    return s3.spark_settings() | {
        "spark.master": "local[2]",
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.driver.memory": "2g",
        "spark.driver.extraClassPath": f"{BUILD}/jars/spark/*",
        "spark.driver.extraJavaOptions": " ".join([*QUICK_JVM, "-XX:ReservedCodeCacheSize=256m"]),
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.sql.extensions": ",".join(extensions),
        "spark.sql.session.timeZone": "Asia/Shanghai",
        "spark.sql.shuffle.partitions": "2",
        "spark.sql.warehouse.dir": str(folder / "session"),
        "spark.sql.catalog.spark_catalog": "org.apache.spark.sql.delta.catalog.DeltaCatalog",
        # Delta otherwise reads even the shortest log with 50 tasks.
        "spark.databricks.delta.snapshotPartitions": "1",
        "spark.sql.catalog.iceberg": "org.apache.iceberg.spark.SparkCatalog",
        "spark.sql.catalog.iceberg.type": "hadoop",
        "spark.sql.catalog.iceberg.warehouse": str(folder / "iceberg"),
    }


@contextmanager
def spark_session(settings: dict[str, str]) -> Iterator[SparkSession]:
    os.environ |= {"PYSPARK_PYTHON": sys.executable, "SPARK_LOCAL_IP": "127.0.0.1"}
    spark = SparkSession.builder.config(map=settings).getOrCreate()
    spark.sparkContext.setLogLevel("OFF")
    try:
        yield spark
    finally:
        spark.stop()


class Hadoop:
    """Hadoop's mini cluster: one name node, one data node and, on request, YARN."""

    def __init__(self, gateway: JavaGateway, folder: Path) -> None:
        self._classes, self._folder = gateway.jvm.org.apache.hadoop, folder
        settings = self._classes.hdfs.HdfsConfiguration()
        settings.set("hdfs.minidfs.basedir", str(folder / "hdfs"))
        builder = gateway.jvm.__getattr__("org.apache.hadoop.hdfs.MiniDFSCluster$Builder")
        self._hdfs = builder(settings).numDataNodes(1).build()
        self.url = f"hdfs://127.0.0.1:{self._hdfs.getNameNodePort()}"

    def new_url(self) -> str:
        """Return a folder that no other test uses."""
        return f"{self.url}/{uuid.uuid4().hex[:8]}"


@contextmanager
def hadoop_cluster(folder: Path) -> Iterator[Hadoop]:
    """Run the cluster in a JVM of its own, which logs to `hadoop.log` in the folder."""
    with (folder / "hadoop.log").open("w") as log:
        port, process = launch_gateway(
            jarpath=str(next(SPARK_JARS.glob("py4j-*.jar"))),
            classpath=f"{BUILD}/jars/hadoop/*{os.pathsep}{SPARK_JARS}/*",
            javaopts=[*QUICK_JVM, "--add-opens=java.base/java.lang=ALL-UNNAMED"],
            java_path=None,
            die_on_exit=True,
            redirect_stdout=log,
            redirect_stderr=log,
            cwd=folder,
            return_proc=True,
        )
        gateway = JavaGateway(gateway_parameters=GatewayParameters(port=port))
        try:
            yield Hadoop(gateway, folder)
        finally:
            gateway.close()
            process.kill()
            process.wait()
