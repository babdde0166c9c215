"""JVM options for the many short-lived Sparks that the tests start.

A new JVM spends most of its first job loading Spark's classes. `python -m tests.jvm` saves them
in a class-data sharing archive, which later JVMs map into memory instead.
"""

import os
import tempfile
from importlib.metadata import version
from pathlib import Path

ARCHIVE = Path(__file__).parents[1] / "build" / f"classes-{version('pyspark')}.jsa"

_FOR_TINY_INPUTS = [
    # The optimising compiler and a parallel collector would only take a core from other tests.
    "-XX:TieredStopAtLevel=1",
    "-XX:+UseSerialGC",
    # Without that compiler the code cache is 48 MB by default, which is little for a long session.
    "-XX:ReservedCodeCacheSize=256m",
    # By default, loading Spark's classes sets off several full collections.
    "-XX:MetaspaceSize=256m",
]


def options():
    flags = list(_FOR_TINY_INPUTS)
    if ARCHIVE.exists():
        # A JVM that cannot use the archive ignores it. Its warning would mix with a job's output.
        flags += [f'-XX:SharedArchiveFile="{ARCHIVE}"', "-Xlog:cds*=off"]
    return " ".join(flags)


def save_classes():
    """Run a few typical jobs in a JVM that writes the archive when it exits."""
    from pyspark import SparkContext

    import logsieve

    ARCHIVE.parent.mkdir(exist_ok=True)
    ARCHIVE.unlink(missing_ok=True)
    saving = [f'-XX:ArchiveClassesAtExit="{ARCHIVE}"', "-Xlog:cds*=off"]
    os.environ["SPARK_SUBMIT_OPTS"] = " ".join([*_FOR_TINY_INPUTS, *saving])
    with tempfile.TemporaryDirectory() as folder:
        text, typed = Path(folder, "log.csv"), Path(folder, "typed")
        text.write_text("x,y\n" + "1,0\n2,1\n" * 10)
        fitted = logsieve.transform.fit(text, [{"op": "count", "columns": "x"}])
        logsieve.transform.apply(text, fitted, out=typed)
        logsieve.screen(typed, "y", shards=2)
    jvm = SparkContext._gateway.proc
    SparkContext.getOrCreate().stop()
    jvm.communicate()  # The JVM exits when its input is closed.
    assert ARCHIVE.exists()


if __name__ == "__main__":
    save_classes()
