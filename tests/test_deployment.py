"""The example files, as far as they can be checked with no Docker engine and no scheduler."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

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
    flags = re.search(r'jobs/nightly.py ([^>"]*)', text)[1].replace("{{ ds }}", "2024-05-01")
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


def test_the_source_avoids_the_function_that_unity_catalog_refuses():
    assert not [p for p in (ROOT / "lib").rglob("*.py") if b"input_file_name" in p.read_bytes()]
