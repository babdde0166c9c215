"""The example DAG in real Airflow. A script that exits as told stands in for spark-submit."""

import os
import re
import subprocess
from datetime import datetime, timedelta, timezone

import pytest

from tests.warehouse.services import BUILD, ROOT


@pytest.fixture(scope="module")
def airflow(tmp_path_factory):
    home = tmp_path_factory.mktemp("airflow")
    dag = (ROOT / "conf" / "airflow_dag.py").read_text()
    (home / "dags").mkdir()
    (home / "dags" / "logsieve_dag.py").write_text(
        dag.replace("/opt/logsieve", str(ROOT)).replace("minutes=30", "seconds=0")
    )
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"} | {
        "AIRFLOW_HOME": str(home),
        "AIRFLOW__CORE__LOAD_EXAMPLES": "false",
        "AIRFLOW__METRICS__OTEL_ON": "false",
        "AIRFLOW__METRICS__STATSD_ON": "false",
        "AIRFLOW__TRACES__OTEL_ON": "false",
        "DO_NOT_TRACK": "1",
        "SCARF_ANALYTICS": "false",
    }

    def run(*arguments, path=home, program="airflow"):
        return subprocess.run(
            [BUILD / "airflow" / "bin" / program, *arguments],
            env=environment | {"PATH": f"{path}{os.pathsep}{os.environ['PATH']}"},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=600,
        )

    migrated = run("db", "migrate")
    assert migrated.returncode == 0, migrated.stdout
    return run


@pytest.mark.parametrize(
    ("date", "statuses", "succeeds"),
    [("2025-05-01", [2, 1, 0], True), ("2025-05-02", [3], False)],
    ids=["a late log and a crash are retried", "an alert fails at once"],
)
def test_the_dag(airflow, tmp_path, date, statuses, succeeds):
    calls, submit = tmp_path / "calls", tmp_path / "spark-submit"
    submit.write_text(
        "#!/usr/bin/env bash\n"
        f"statuses=(0 {' '.join(map(str, statuses))})\n"
        f'echo "$*" >>"{calls}"\n'
        f'exit "${{statuses[$(wc -l <"{calls}")]:-0}}"\n'
    )
    submit.chmod(0o755)
    done = airflow("dags", "test", "logsieve_nightly", f"{date}T03:30:00+00:00", path=tmp_path)
    assert (done.returncode == 0) == succeeds, done.stdout
    submitted = calls.read_text().splitlines()
    assert len(submitted) == len(statuses)
    assert f"--master yarn jobs/nightly.py hdfs:///logs/clicks --date {date} " in submitted[0]


def test_a_run_takes_the_last_whole_day_however_it_was_triggered(airflow, tmp_path):
    calls, submit = tmp_path / "calls", tmp_path / "spark-submit"
    submit.write_text(f'#!/bin/sh\necho "$*" >>"{calls}"\n')
    submit.chmod(0o755)
    due = datetime(2025, 6, 10, 3, 30, tzinfo=timezone.utc)
    noon = due.replace(hour=12)
    # By the schedule, by hand with the form's default, and by hand with no logical date.
    runs = [(due, due - timedelta(1)), (noon, noon), (noon + timedelta(hours=1), None)]
    script = f"""
import datetime, os, runpy
dag = runpy.run_path(os.environ["AIRFLOW_HOME"] + "/dags/logsieve_dag.py")["dag"]
for run_after, logical_date in {runs!r}:
    dag.test(run_after=run_after, logical_date=logical_date)
"""
    done = airflow("-c", script, path=tmp_path, program="python")
    assert done.returncode == 0, done.stdout
    assert re.findall(r"--date (\S+)", calls.read_text()) == ["2025-06-09"] * 3
