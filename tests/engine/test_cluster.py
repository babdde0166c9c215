"""A real standalone master and two workers on loopback, whose Python has no logsieve."""

import json
import os
import re
import signal
import socket
import subprocess
import sys
import sysconfig
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from types import SimpleNamespace

import pyarrow as pa
import pyarrow.parquet as pq
import pyspark
import pytest

import logsieve
from logsieve import Result
from logsieve.store.folders import LocalFolder
from logsieve.store.loading import read_result
from tests import sparkless
from tests.jobs.nightly.warehouse import all_days, clicks, day, nightly, write_partitions

SPARK = Path(pyspark.__file__).parent
ROOT = Path(__file__).parents[2]
DAYS = {day(n): clicks(n, 4_000) for n in range(2)}


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def wait_for(text, log):
    deadline = time.monotonic() + 120
    while text not in log.read_text():
        assert time.monotonic() < deadline, log.read_text()
        time.sleep(0.2)


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    tmp_path = tmp_path_factory.mktemp("cluster")
    write_partitions(DAYS, tmp_path / "log")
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
    environment["SPARK_LOCAL_DIRS"] = str(tmp_path / "shuffle")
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

        def submit(job, *arguments, settings=()):
            command = [SPARK / "bin" / "spark-submit", "--master", master]
            command += ["--properties-file", ROOT / "conf" / "spark-defaults.conf"]
            settings = [*settings, "executor.cores=1", "executor.memory=1g", "ui.enabled=false"]
            for setting in [*settings, "driver.host=127.0.0.1"]:
                command += ["--conf", f"spark.{setting}"]
            command += [ROOT / "jobs" / f"{job}.py", *arguments]
            done = subprocess.run(
                command, stdout=subprocess.PIPE, text=True, timeout=900, **options
            )
            assert done.returncode == 0, done.stdout

        yield SimpleNamespace(submit=submit, folder=tmp_path, log=tmp_path / "log")


def result_in(out):
    return Result(read_result(LocalFolder(out), "out")[0])


def test_a_screen_gives_the_tables_of_local_mode_though_an_executor_is_killed(cluster, tmp_path):
    log, out = tmp_path / "log", tmp_path / "out"
    log.mkdir()
    for part, batch in enumerate(all_days(DAYS).drop_columns("dt").to_batches(400)):
        pq.write_table(pa.table(batch), log / f"{part}.parquet")
    flags = [log, "--label", "click", "--out", out, "--shards", "2"]
    a_task_each = ["sql.files.maxPartitionBytes=1m"]
    with ThreadPoolExecutor() as pool:
        job = pool.submit(cluster.submit, "screen_features", *flags, settings=a_task_each)
        # Once a task has ended, its executor holds states that the job needs.
        while not (ended := executor_that_ended_a_task(cluster.folder)):
            assert not job.done(), job.result()
            time.sleep(0.02)
        os.kill(ended, signal.SIGKILL)
        job.result()
    started = "".join(file.read_text() for file in cluster.folder.glob("[ab]/*/*/stderr"))
    assert re.search(r"Running task (\d+\.1 in stage 1\.0|\S+ in stage 1\.1)", started), (
        "no task had to run again"
    )
    sparkless.assert_same_tables(result_in(out), sparkless.screen(pq.read_table(log), "click"))


def executor_that_ended_a_task(folder):
    for log in folder.glob("[ab]/*/*/stderr"):
        # Stage 0 only reads the files' footers.
        if re.search(r"Finished task \S+ in stage 1\.", text := log.read_text()):
            return int(re.search(r"process name: (\d+)@", text)[1])
    return None


def test_nights(cluster, tmp_path):
    flags = ["--label", "click", "--score", "old,new", "--unit", "user", "--shards", "2"]
    flags += ["--date", f"{day(0)}..{day(1)}", "--date-column", "dt", "--reader", "direct"]
    cluster.submit("nightly", cluster.log, *flags, "--out", tmp_path / "out")
    local = nightly(DAYS, tmp_path / "local", score="old,new", unit="user")
    sparkless.assert_same_tables(result_in(tmp_path / "out"), local)


@pytest.mark.parametrize(
    ("job", "local"),
    [("evaluate_models", sparkless.evaluate), ("measure_diversity", sparkless.diversity)],
)
def test_the_jobs_of_models(cluster, tmp_path, job, local):
    cluster.submit(
        job, cluster.log, "--label", "click", "--score", "old,new", "--out", tmp_path / "out"
    )
    expected = local(all_days(DAYS), "click", score="old,new")
    sparkless.assert_same_tables(result_in(tmp_path / "out"), expected)


def test_a_wrapper_trains_its_subsets_on_the_workers(spark, cluster, tmp_path):
    options = {"method": "forward,mrmr", "top": "2", "features": "site,slot,price,luck"}
    flags = [f"--{name}={value}" for name, value in options.items()]
    cluster.submit(
        "select_features", cluster.log, "--label=click", *flags, "--out", tmp_path / "out"
    )
    local = logsieve.select(cluster.log, "click", **options)
    chosen = [result.selection for result in (result_in(tmp_path / "out"), local)]
    assert chosen[0]["feature"].tolist() == chosen[1]["feature"].tolist()
    assert chosen[0]["score"].tolist() == pytest.approx(chosen[1]["score"].tolist(), rel=0.05)


def test_transforms_are_fitted_and_applied(spark, cluster, tmp_path):
    steps = [{"op": "woe", "columns": ["user"]}, {"op": "scale", "columns": ["price"]}]
    config, fitted, out = (tmp_path / name for name in ("steps.yaml", "fitted", "out"))
    config.write_text(json.dumps({"label": "click", "transforms": steps}))
    cluster.submit("transform_features", "fit", cluster.log, "--config", config, "--out", fitted)
    cluster.submit("transform_features", "apply", cluster.log, "--fitted", fitted, "--out", out)
    local = logsieve.transform.apply(
        cluster.log, logsieve.transform.fit(cluster.log, config=config)
    )
    for found, expected in zip(
        *(
            frame.orderBy("luck").select("user_woe", "price_scale").toPandas().values.T
            for frame in (spark.read.parquet(str(out)), local)
        ),
        strict=True,
    ):
        assert found == pytest.approx(expected, rel=1e-9)
