"""The example files, as far as they can be checked with no Docker engine and no scheduler."""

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
