"""A real standalone master and two workers on loopback, whose Python has no logsieve."""

import os
import socket
import subprocess
import sys
import sysconfig
import time
from contextlib import ExitStack
from pathlib import Path

import pyarrow.parquet as pq
import pyspark
import pytest

from logsieve import Result
from logsieve.pipelines.demo import write_demo_log
from tests import sparkless

SPARK = Path(pyspark.__file__).parent
JOB = Path(__file__).parents[2] / "jobs" / "screen_features.py"


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def wait_for(text, log):
    deadline = time.monotonic() + 120
    while text not in log.read_text():
        assert time.monotonic() < deadline, log.read_text()
        time.sleep(0.2)


@pytest.fixture
def submit(tmp_path):
    # Without `site`, Python skips the .pth file through which logsieve is installed.
    bare = tmp_path / "python"
    packages = sysconfig.get_path("purelib")
    bare.write_text(
        f'#!/bin/sh\nPYTHONPATH="$PYTHONPATH:{packages}" exec "{sys.executable}" -S "$@"\n'
    )
    bare.chmod(0o755)
    environment = {key: value for key, value in os.environ.items() if key != "PYTHONPATH"}
    environment |= {"SPARK_HOME": str(SPARK), "SPARK_LOCAL_IP": "127.0.0.1"}
    environment |= {"PYSPARK_PYTHON": str(bare), "PYSPARK_DRIVER_PYTHON": sys.executable}
    environment["JAVA_TOOL_OPTIONS"] = "-XX:TieredStopAtLevel=1"
    options = {"env": environment, "cwd": tmp_path, "stderr": subprocess.STDOUT}
    assert subprocess.run(
        [bare, "-c", "import logsieve"], stdout=subprocess.PIPE, **options
    ).returncode

    port = free_port()
    master = f"spark://127.0.0.1:{port}"
    with ExitStack() as running:

        def start(name, role, *arguments):
            log = tmp_path / f"{name}.log"
            command = [SPARK / "bin" / "spark-class", f"org.apache.spark.deploy.{role}"]
            command += ["--host", "127.0.0.1", "--webui-port", "0", *arguments]
            process = subprocess.Popen(
                command, stdout=running.enter_context(log.open("w")), **options
            )
            running.callback(process.wait)
            running.callback(process.terminate)
            return log

        wait_for("ALIVE", start("master", "master.Master", "--port", str(port)))
        sizes = ["--cores", "1", "--memory", "1g"]
        workers = [
            start(n, "worker.Worker", *sizes, "--work-dir", tmp_path / n, master) for n in "ab"
        ]
        for log in workers:
            wait_for("Successfully registered", log)

        def run(*arguments):
            command = [SPARK / "bin" / "spark-submit", "--master", master]
            command += ["--conf", "spark.ui.enabled=false", "--conf", "spark.driver.host=127.0.0.1"]
            done = subprocess.run(
                [*command, JOB, *arguments],
                stdout=subprocess.PIPE,
                text=True,
                timeout=400,
                **options,
            )
            assert done.returncode == 0, done.stdout

        yield run


def test_a_cluster_gives_the_tables_of_local_mode(submit, tmp_path):
    log, out = tmp_path / "log.parquet", tmp_path / "out"
    write_demo_log(log, rows=20_000)
    submit(log, "--label", "click", "--out", out, "--shards", "2", "--reader", "direct")
    written = Result({table.name: pq.read_table(table) for table in out.iterdir()})
    sparkless.assert_same_tables(written, sparkless.screen(pq.read_table(log), "click"))
