"""The example files, as far as they can be checked with no Docker engine and no scheduler."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from logsieve import InputError
from logsieve.cli.arguments import COMMANDS, parse_arguments
from logsieve.options.loading import load_settings

ROOT = Path(__file__).parents[1]
COMPOSE = ROOT / "docker-compose.yml"


def settings_of(command, arguments):
    options = parse_arguments([command, *arguments])
    del options["command"], options["inputs"]
    return load_settings(COMMANDS[command].settings, options)


def test_the_compose_file_meets_its_schema_and_opens_ports_to_localhost_alone():
    check = [sys.executable, "-m", "check_jsonschema", "--builtin-schema", "vendor.compose-spec"]
    subprocess.run([*check, COMPOSE], check=True)
    services = yaml.safe_load(COMPOSE.read_text())["services"]
    ports = [port for service in services.values() for port in service.get("ports", [])]
    assert {port.partition(":")[0] for port in ports} == {"127.0.0.1"}
    _, _, _, job, *arguments = services["job"]["command"]
    assert (ROOT / job.removeprefix("/opt/logsieve/")).exists()
    assert settings_of("screen", arguments).out.startswith("/out/")


def test_the_image_copies_only_what_exists_and_is_not_ignored():
    copies = re.findall(r"^COPY (.*) \S+$", (ROOT / "conf" / "Dockerfile").read_text(), re.M)
    sources = {source for line in copies for source in line.split()}
    assert sources == set(re.findall(r"^!(.*)", (ROOT / ".dockerignore").read_text(), re.M))
    assert all((ROOT / source).exists() for source in sources)


@pytest.mark.parametrize("name", ["crontab", "airflow_dag.py"])
def test_the_schedulers_give_valid_flags(name, monkeypatch):
    monkeypatch.chdir(ROOT)
    text = re.sub(r'"\s+"', "", (ROOT / "conf" / name).read_text())
    flags = re.search(r'jobs/nightly.py ([^>"]*)', text)[1].replace(
        "{{ day_of(dag_run) }}", "2024-05-01"
    )
    settings = settings_of("nightly", shlex.split(flags))
    assert (len(settings.dates), settings.window, settings.out) == (1, 7, "hdfs:///sieve")


def run_script(name, *arguments, folder, **programs):
    """Run a script of conf/, with lines of shell in place of the programs that it calls."""
    for program, line in programs.items():
        (path := folder / program.replace("_", "-")).write_text(f"#!/bin/sh\n{line}\n")
        path.chmod(0o755)
    environment = os.environ | {"PATH": f"{folder}{os.pathsep}{os.environ['PATH']}"}
    command = [ROOT / "conf" / name, *arguments]
    return subprocess.run(command, env=environment, cwd=folder, capture_output=True, text=True)


def test_submit_adds_each_setting_before_the_users_own_arguments(tmp_path):
    given = ["--conf", "spark.executor.cores=1", "job.py", "--where", "a = '$b *'"]
    done = run_script("submit", *given, folder=tmp_path, spark_submit=r'printf "%s\n" "$@"; exit 3')
    text = (ROOT / "conf" / "spark-defaults.conf").read_text()
    settings = [["--conf", "=".join(one)] for one in re.findall(r"^(spark\S+) +(.*)", text, re.M)]
    assert ["--conf", "spark.executor.cores=4"] in settings
    assert done.stdout.splitlines() == [word for pair in settings for word in pair] + given
    assert done.returncode == 3


@pytest.mark.parametrize(
    ("submitted", "answer", "status"),
    [(0, "echo 0", 0), (0, "echo 3", 3), (1, "echo 2", 2), (0, "true", 1), (1, "exit 1", 1)],
)
def test_on_kubernetes_the_status_is_that_of_the_drivers_pod(tmp_path, submitted, answer, status):
    programs = {
        "spark_submit": f'echo "$*" >submitted; exit {submitted}',
        "kubectl": f'echo "$3" >pod; {answer}',
    }
    done = run_script("submit-to-kubernetes", "job.py", folder=tmp_path, **programs)
    assert done.returncode == status
    pod = (tmp_path / "pod").read_text().strip()
    assert f"spark.kubernetes.driver.pod.name={pod} " in (tmp_path / "submitted").read_text()


URL = "https://chat.example/hooks/s3cret"


@pytest.mark.parametrize(
    ("given", "own_files"),
    [
        ("--deploy-mode cluster", []),
        ("--deploy-mode=cluster --files a,b", ["a", "b"]),
        ("--files=a --conf spark.submit.deployMode=cluster", ["a"]),
    ],
)
def test_in_cluster_mode_the_webhook_travels_in_a_file(tmp_path, monkeypatch, given, own_files):
    """tests/warehouse follows it to a driver on YARN, and searches the event log."""
    monkeypatch.setenv("LOGSIEVE_NOTIFY", URL)
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    submit = r'printf "%s\n" "$@"; cp tmp.*/logsieve-notify .; exit 3'
    done = run_script("submit", *given.split(), "job.py", folder=tmp_path, spark_submit=submit)
    assert (done.returncode, done.stdout.split()[-1]) == (3, "job.py")
    assert "s3cret" not in done.stdout + done.stderr
    *others, file = re.findall(r"--files[=\n](.*)", done.stdout)[-1].split(",")
    assert others == own_files
    assert not Path(file).parent.exists()

    monkeypatch.delenv("LOGSIEVE_NOTIFY")
    monkeypatch.setenv(*re.search(r"appMasterEnv\.(\w+)=(.*)", done.stdout).groups())
    flags = ["log", "--date", "yesterday", "--config", str(ROOT / "conf" / "nightly.yaml")]
    with pytest.raises(InputError, match="Cannot read the file that LOGSIEVE_NOTIFY_FILE names"):
        settings_of("nightly", flags)
    monkeypatch.chdir(tmp_path)
    assert settings_of("nightly", flags).webhook == URL


@pytest.mark.parametrize("may_create", [True, False])
def test_on_kubernetes_the_webhook_travels_in_a_secret(tmp_path, monkeypatch, may_create):
    monkeypatch.setenv("LOGSIEVE_NOTIFY", URL)
    create = "cat >secret" if may_create else "exit 1"
    programs = {
        "spark_submit": 'echo "$*" >>calls',
        "kubectl": f'echo "$*" >>calls; case $1 in create) {create};; get) echo 3;; esac',
    }
    done = run_script("submit-to-kubernetes", "job.py", folder=tmp_path, **programs)
    calls = (tmp_path / "calls").read_text()
    assert done.returncode == 3
    assert "s3cret" not in calls + done.stdout + done.stderr
    assert ("will post no alerts" in done.stderr) == ("secretKeyRef" not in calls) != may_create
    if may_create:
        name = re.match(r"create secret generic (\S+)", calls)[1]
        assert (tmp_path / "secret").read_text() == URL
        assert f"secretKeyRef.LOGSIEVE_NOTIFY={name}:url job.py" in calls
        assert calls.splitlines()[-1].startswith(f"delete secret {name} ")


def test_the_source_avoids_the_function_that_unity_catalog_refuses():
    assert not [p for p in (ROOT / "lib").rglob("*.py") if b"input_file_name" in p.read_bytes()]
