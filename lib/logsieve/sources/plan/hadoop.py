"""Asks Hadoop how Spark reaches an input's files, so that pyarrow can do the same."""

from collections.abc import Iterable

from pyspark.sql import SparkSession

from logsieve.sources.file_systems import FileSystems, hdfs_arguments, root_of
from logsieve.sources.plan import jvm
from logsieve.sources.plan.s3 import s3_arguments
from logsieve.sources.splits import WhyNot


def file_systems(spark: SparkSession, uris: Iterable[str]) -> FileSystems:
    """Return what opens these files as the session would, or raise WhyNot.

    The settings are those of Hadoop's live file system, in which a bucket's own have already won.
    """
    remote = {}
    for root in {root_of(uri) for uri in uris if not uri.startswith("file:")}:
        path = jvm.java_class(spark, "org.apache.hadoop.fs.Path")(f"{root}/")
        system = path.getFileSystem(spark._jsparkSession.sessionState().newHadoopConf())
        kind, settings = (root.partition(":")[0], system.getClass().getName()), system.getConf()
        if kind == ("hdfs", "org.apache.hadoop.hdfs.DistributedFileSystem"):
            remote[root] = hdfs_arguments(root)
        elif kind != ("s3a", "org.apache.hadoop.fs.s3a.S3AFileSystem"):
            raise WhyNot(f"the files are on {kind[0]}://, which only Spark can open")
        elif settings.get("hadoop.security.credential.provider.path"):
            raise WhyNot("S3's keys may be in a credential store, which only Spark opens")
        else:
            remote[root] = s3_arguments(jvm.plain(spark, settings.getPropsWithPrefix("fs.s3a.")))
    return FileSystems(remote)
