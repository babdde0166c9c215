"""Starts the parts of a warehouse on loopback: an S3 server, HDFS, YARN and Spark.

These are plain context managers, so that a benchmark can use them as the fixtures do.
"""

import logging
import os
import shutil
import sys
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from subprocess import PIPE, Popen

import pyspark
from py4j.java_gateway import GatewayParameters, JavaGateway
from pyarrow.fs import S3FileSystem
from pyspark.sql import SparkSession

ROOT = Path(__file__).parents[2]
BUILD = ROOT / "build"
SPARK_VERSION = pyspark.__version__.rpartition(".")[0]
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


def spark_settings(folder: Path, s3: S3 | None) -> dict[str, str]:
    """Return settings for Delta in the session's catalog, a catalog `iceberg`, and S3A."""
    extensions = (
        "io.delta.sql.DeltaSparkSessionExtension",
        "org.apache.iceberg.spark.extensions.IcebergSparkSessionExtensions",
    )
    return (s3.spark_settings() if s3 else {}) | {
        "spark.master": "local[2]",
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.driver.memory": "2g",
        "spark.driver.extraClassPath": f"{BUILD}/jars/spark-{SPARK_VERSION}/*",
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
        self._jvm, self._hadoop, self._folder = gateway.jvm, gateway.jvm.org.apache.hadoop, folder
        settings = self._hadoop.hdfs.HdfsConfiguration()
        settings.set("hdfs.minidfs.basedir", str(folder / "hdfs"))
        cluster = self._hadoop.hdfs.MiniDFSCluster.Builder(settings).numDataNodes(1).build()
        self._files = cluster.getFileSystem()
        self.url = f"hdfs://127.0.0.1:{cluster.getNameNodePort()}"

    def new_url(self) -> str:
        """Return a folder that no other test uses."""
        return f"{self.url}/{uuid.uuid4().hex[:8]}"

    def upload(self, local: Path, url: str) -> None:
        self._files.copyFromLocalFile(self._hadoop.fs.Path(str(local)), self._hadoop.fs.Path(url))

    def download(self, url: str, local: Path) -> None:
        self._files.copyToLocalFile(self._hadoop.fs.Path(url), self._hadoop.fs.Path(str(local)))

    def start_yarn(self) -> Path:
        """Start a resource manager and one node. Return the folder for HADOOP_CONF_DIR."""
        settings = self._hadoop.yarn.conf.YarnConfiguration()
        for name, value in {
            "fs.defaultFS": self.url,
            # Room for the executors that conf/spark-defaults.conf asks for. They use far less.
            "yarn.minicluster.yarn.nodemanager.resource.memory-mb": "32768",
            "yarn.scheduler.maximum-allocation-mb": "16384",
            "yarn.scheduler.capacity.maximum-am-resource-percent": "1",
            "yarn.scheduler.capacity.root.queues": "default",
            "yarn.scheduler.capacity.root.default.capacity": "100",
            "yarn.nodemanager.disk-health-checker.enable": "false",
            "yarn.nodemanager.vmem-check-enabled": "false",
            "yarn.nodemanager.bind-host": "127.0.0.1",
            "yarn.resourcemanager.bind-host": "127.0.0.1",
            "yarn.nodemanager.env-whitelist": "JAVA_HOME,JAVA_TOOL_OPTIONS,PATH,SPARK_LOCAL_IP",
        }.items():
            settings.set(name, value)
        self._yarn = self._hadoop.yarn.server.MiniYARNCluster("yarn", 1, 1, 1)
        self._yarn.init(settings)
        self._yarn.start()
        assert self._yarn.waitForNodeManagersToConnect(60_000)
        (site := self._folder / "conf").mkdir()
        stream = self._jvm.java.io.FileOutputStream(str(site / "core-site.xml"))
        self._yarn.getConfig().writeXml(stream)
        stream.close()
        (site / "yarn-site.xml").symlink_to("core-site.xml")
        return site

    def applications(self) -> list[tuple[str, int]]:
        """Return the final status and the number of attempts of YARN's applications, in order."""
        found = self._yarn.getResourceManager().getRMContext().getRMApps()
        in_order = sorted(found.values(), key=lambda one: one.getSubmitTime())
        return [(str(a.getFinalApplicationStatus()), len(a.getAppAttempts())) for a in in_order]


@contextmanager
def hadoop_cluster(folder: Path) -> Iterator[Hadoop]:
    """Run the cluster in a JVM of its own, which logs to `hadoop.log` in the folder."""
    java_home = os.environ.get("JAVA_HOME") or Path(shutil.which("java")).resolve().parents[1]
    # YARN's containers inherit these.
    environment = os.environ | {
        "JAVA_HOME": str(java_home),
        "JAVA_TOOL_OPTIONS": " ".join(QUICK_JVM),
        "SPARK_LOCAL_IP": "127.0.0.1",
    }
    command = [f"{java_home}/bin/java", "--add-opens=java.base/java.lang=ALL-UNNAMED"]
    command += ["--add-opens=java.base/java.util.concurrent=ALL-UNNAMED"]
    command += ["-cp", f"{BUILD}/jars/hadoop/*{os.pathsep}{SPARK_JARS}/*"]
    # The JVM prints its port, and exits when its standard input closes.
    command += ["py4j.GatewayServer", "--die-on-broken-pipe", "0"]
    with (
        (folder / "hadoop.log").open("w") as log,
        Popen(command, stdin=PIPE, stdout=PIPE, stderr=log, cwd=folder, env=environment) as jvm,
    ):
        gateway = JavaGateway(gateway_parameters=GatewayParameters(port=int(jvm.stdout.readline())))
        try:
            yield Hadoop(gateway, folder)
        finally:
            gateway.close()
