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
from logsieve.kernels import KERNEL
from logsieve.options.fields import flag
from logsieve.store.folders import LocalFolder
from logsieve.store.loading import read_result
from tests import jvm, sparkless
from tests.jobs.nightly.warehouse import all_days, clicks, day, nightly, write_partitions

SPARK = Path(pyspark.__file__).parent
ROOT = Path(__file__).parents[2]
JOBS = ROOT / "jobs"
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
    environment["JAVA_TOOL_OPTIONS"] = jvm.options()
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

        def submit(script, *arguments, settings=()):
            command = [SPARK / "bin" / "spark-submit", "--master", master]
            command += ["--properties-file", ROOT / "conf" / "spark-defaults.conf"]
            settings = [*settings, "executor.cores=1", "executor.memory=1g", "ui.enabled=false"]
            for setting in [*settings, "driver.host=127.0.0.1"]:
                command += ["--conf", f"spark.{setting}"]
            command += [script, *arguments]
            done = subprocess.run(
                command, stdout=subprocess.PIPE, text=True, timeout=900, **options
            )
            assert done.returncode == 0, done.stdout
            return done.stdout

        yield SimpleNamespace(submit=submit, folder=tmp_path, log=tmp_path / "log")


def result_in(out):
    return Result(read_result(LocalFolder(out), "out")[0])


def test_a_history_gives_the_tables_of_local_mode_though_an_executor_is_killed(
    spark, cluster, tmp_path
):
    log, out, rows = tmp_path / "log", tmp_path / "out", all_days(DAYS).drop_columns("dt")
    log.mkdir()
    rows = rows.append_column(
        "ts", [pa.array(range(0, 20 * len(rows), 20), pa.timestamp("s", "UTC"))]
    )
    for part, batch in enumerate(rows.to_batches(400)):
        pq.write_table(pa.table(batch), log / f"{part}.parquet")
    options = {"label": "click", "history": "site", "label_delay": "5m", "reader": "general"}
    flags = [log, "--out", out, "--shards=2", *(f"{flag(n)}={v}" for n, v in options.items())]
    a_task_each = ["sql.files.maxPartitionBytes=1m"]
    earlier = executor_logs(cluster)
    with ThreadPoolExecutor() as pool:
        job = pool.submit(cluster.submit, JOBS / "screen_features.py", *flags, settings=a_task_each)
        while not (sender := executor_that_sent_requests(executor_logs(cluster) - earlier)):
            assert not job.done(), job.result()
            time.sleep(0.02)
        os.kill(sender, signal.SIGKILL)
        job.result()
    started = "".join(file.read_text() for file in executor_logs(cluster) - earlier)
    assert re.search(r"Running task (\d+\.1 in stage|\S+ in stage \d+\.1)", started), (
        "no task had to run again"
    )
    assert result_in(out).runs.scan_purposes[0].tolist() == ["history", "span", "scan"]
    sparkless.assert_same_tables(result_in(out), logsieve.screen(log, **options), ["feature_pairs"])
    assert result_in(out).runs.kernel[0] == KERNEL, "the executors did not get the compiled code"


def executor_logs(cluster):
    return set(cluster.folder.glob("[ab]/*/*/stderr"))


def executor_that_sent_requests(logs):
    """The third stage with a task for each file is the main scan's first. Its output is needed."""
    ended = {
        log: re.findall(r"Finished task (\d+)\.\d in stage (\d+)\.", log.read_text())
        for log in logs
    }
    by_file = sorted({int(stage) for own in ended.values() for task, stage in own if int(task) > 3})
    for log, own in ended.items():
        if by_file[2:] and str(by_file[2]) in dict(map(reversed, own)):
            return int(re.search(r"process name: (\d+)@", log.read_text())[1])
    return None


SELECTION = {"method": "forward,mrmr", "top": "2", "features": "site,slot,price,luck"}
STEPS = [{"op": "woe", "columns": ["user"]}, {"op": "scale", "columns": ["price"]}]


@pytest.fixture(scope="module")
def out_of(cluster, tmp_path_factory):
    """Runs the other jobs on the cluster. Returns a function from a job's name to its OUT."""
    folder, log = tmp_path_factory.mktemp("jobs"), cluster.log
    config, statuses = folder / "steps.yaml", folder / "statuses.json"
    config.write_text(json.dumps({"label": "click", "transforms": STEPS}))
    scored = [log, "--label=click", "--score=old,new"]
    nights = [f"--date={day(0)}..{day(1)}", "--date-column=dt", "--unit=user"]
    selection = [f"--{name}={value}" for name, value in SELECTION.items()]
    jobs = {
        "nightly": ["nightly.py", *scored, *nights, "--shards=2"],
        "evaluate": ["evaluate_models.py", *scored],
        "diversity": ["measure_diversity.py", *scored],
        "select": ["select_features.py", log, "--label=click", *selection],
        "discover": ["discover_features.py", log, "--label=click", "--in-use=site", "--time=none"],
        "ablate": ["ablate_features.py", log, "--label=click", "--in-use=site", "--features=slot"],
        "diagnose": [
            "diagnose_model.py",
            log,
            "--label=click",
            "--score=old",
            "--features=slot,price",
        ],
        "fit": ["transform_features.py", "fit", log, "--config", config],
        "apply": ["transform_features.py", "apply", log, "--fitted", folder / "fit"],
    }
    commands = {
        name: [JOBS / script, *arguments, "--out", folder / name]
        for name, (script, *arguments) in jobs.items()
    }
    assert {command[0] for command in commands.values()} | {JOBS / "screen_features.py"} == {
        *JOBS.glob("*.py")
    }, "The manual says that every job runs here."
    runner = Path(__file__).with_name("several_jobs.py")
    printed = cluster.submit(runner, json.dumps(commands, default=str), statuses)

    def out(name):
        assert json.loads(statuses.read_text())[name] == 0, printed
        return folder / name

    return out


def test_nights(out_of, tmp_path):
    local = nightly(DAYS, tmp_path / "local", score="old,new", unit="user")
    sparkless.assert_same_tables(result_in(out_of("nightly")), local)
    assert result_in(out_of("nightly")).tables["runs"]["reader"].to_pylist() == ["direct"]


@pytest.mark.parametrize("job", ["evaluate", "diversity"])
def test_the_jobs_of_models(out_of, job):
    expected = getattr(sparkless, job)(all_days(DAYS), "click", score="old,new")
    sparkless.assert_same_tables(result_in(out_of(job)), expected)


def test_a_wrapper_trains_its_subsets_on_the_workers(spark, cluster, out_of):
    local = logsieve.select(cluster.log, "click", **SELECTION)
    chosen = [result.selection for result in (result_in(out_of("select")), local)]
    assert chosen[0]["feature"].tolist() == chosen[1]["feature"].tolist()
    assert chosen[0]["score"].tolist() == pytest.approx(chosen[1]["score"].tolist(), rel=0.05)


def test_an_ablation_trains_on_the_workers(spark, cluster, out_of):
    local = logsieve.ablate(cluster.log, "click", in_use="site", features="slot").ablation
    found = result_in(out_of("ablate")).ablation
    assert found.feature.tolist() == local.feature.tolist()
    assert found.lift.tolist() == pytest.approx(local.lift.tolist(), abs=0.005)


def test_a_discovery(spark, cluster, out_of):
    local = logsieve.discover(cluster.log, "click", in_use="site", time="none")
    found = result_in(out_of("discover"))
    assert found.runs.candidates[0] == local.runs.candidates[0] > 0


def test_a_diagnosis(spark, cluster, out_of):
    local = logsieve.diagnose(cluster.log, "click", score="old", features="slot,price")
    sparkless.assert_same_tables(result_in(out_of("diagnose")), local)


def test_transforms_are_fitted_and_applied(spark, cluster, out_of):
    assert out_of("fit").is_dir()
    fitted = logsieve.transform.fit(cluster.log, STEPS, label="click")
    local = logsieve.transform.apply(cluster.log, fitted)
    for found, expected in zip(
        *(
            frame.orderBy("luck").select("user_woe", "price_scale").toPandas().values.T
            for frame in (spark.read.parquet(str(out_of("apply"))), local)
        ),
        strict=True,
    ):
        assert found == pytest.approx(expected, rel=1e-9)
