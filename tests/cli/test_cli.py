import io
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pyspark
import pytest
from rich.cells import cell_len
from rich.console import Console

from logsieve.cli.arguments import COMMANDS
from logsieve.cli.main import main
from logsieve.jobs import terminal
from logsieve.jobs.demo.planted_log import PLANTED
from logsieve.jobs.screen.options import ScreenSettings
from logsieve.options.fields import flag
from logsieve.options.loading import load_settings
from tests.sparkless import screen

ROOT = Path(__file__).parents[2]


@pytest.fixture
def log(tmp_path):
    path = tmp_path / "log.csv"
    path.write_text("x,z,click\n" + "1,a,no\n2,b,yes\n3,a,no\n" * 10)
    return str(path)


@pytest.mark.smoke
def test_the_demo_finds_the_planted_truth(spark, tmp_path):
    assert main(["demo", "--out", str(tmp_path / "out")]) == 0
    found = pd.read_parquet(tmp_path / "out" / "features").set_index("feature")
    assert found.verdict.to_dict() == {name: verdict for name, (_, verdict) in PLANTED.items()}


def test_flags_win_over_the_configuration(spark, log, tmp_path):
    config = tmp_path / "screen.yaml"
    config.write_text(f"label: click\npositive: no\nexclude: [z]\nout: {tmp_path / 'out'}\n")
    assert main(["screen", "--config", str(config), log, "--exclude", "x"]) == 0
    assert pd.read_parquet(tmp_path / "out" / "features").feature.tolist() == ["z"]
    assert pd.read_parquet(tmp_path / "out" / "runs").positive[0] == "no"


@pytest.mark.parametrize(
    ("command", "purpose"),
    [("screen", "copies"), ("select --search-crosses --unit id", "crosses")],
)
def test_a_second_scan_is_announced(spark, tmp_path, capfd, command, purpose):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(rng.normal(size=(1_000, 3)), columns=["a", "b", "id"])
    rows["y"] = rows.a * rows.b > 0
    pd.concat([rows, rows[:500]]).to_parquet(tmp_path / "log.parquet")
    arguments = [str(tmp_path / "log.parquet"), "--label", "y", "--out", str(tmp_path / "out")]
    assert main([*command.split(), *arguments]) == 0
    assert purpose in pd.read_parquet(tmp_path / "out" / "runs").scan_purposes[0]
    assert "Scanning again..." in capfd.readouterr().err


def test_the_example_configuration_is_valid():
    assert load_settings(ScreenSettings, {"config": ROOT / "conf" / "screen.yaml"}).label


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--label clik --out OUT", "Did you mean 'click'?"),
        ("--label click --out OUT --where x=1", "only one class"),
        ("--label click --out .", "already exists"),
        ("--label click", "--out"),
        ("--out OUT", "--label"),
        ("--lable click --out OUT", "Did you mean '--label'?"),
        ("--label click --out OUT --buckets 1 --negative-rate 2", "--negative-rate must be"),
        ("--label click --out OUT --cap x", "COL=N"),
        ("--clicks x --out OUT", "go together"),
        ("--config absent.yaml", "Cannot read the configuration"),
    ],
)
def test_a_mistake_exits_2_with_one_message(spark, log, tmp_path, capfd, flags, message):
    out = tmp_path / "out"
    assert main(["screen", log, *flags.replace("OUT", str(out)).split()]) == 2
    printed = capfd.readouterr()
    assert message in printed.err
    assert (printed.out, printed.err.count("error:"), out.exists()) == ("", 1, False)


@pytest.mark.parametrize("command", COMMANDS)
def test_help_and_the_docs_list_every_option(capsys, command):
    with pytest.raises(SystemExit):
        main([*command.split(), "--help"])
    printed = capsys.readouterr().out
    docs = "".join(page.read_text("utf-8") for page in (ROOT / "docs").rglob("*.md"))
    fields = COMMANDS[command].settings.offered()
    for name in (flag(name) for name, field in fields.items() if field.description):
        assert name in printed
        assert name in docs


def test_a_command_of_two_words_lists_all_its_second_words(capsys):
    assert main(["transform"]) == 2
    with pytest.raises(SystemExit):
        main(["transform", "--help"])
    for printed in capsys.readouterr():
        assert all(f"logsieve transform {word}" in printed for word in ("fit", "apply", "snapshot"))


def test_the_run_of_a_job_that_a_later_release_added_still_prints():
    runs = screen({"x": [1, 2], "y": [0, 1]}).tables["runs"]
    runs = runs.set_column(runs.column_names.index("command"), "command", [["forecast"]])
    assert terminal.as_text({"runs": runs}).startswith("2 rows; y = 1 in 50%")


def run(*command, **environment):
    inherited = {
        k: v for k, v in os.environ.items() if k != "JAVA_HOME" or "PATH" not in environment
    }
    return subprocess.run(command, capture_output=True, text=True, env=inherited | environment)


def test_a_missing_java_says_what_to_install(log, tmp_path):
    arguments = ["screen", log, "--label", "click", "--out", tmp_path / "out"]
    done = run(sys.executable, "-m", "logsieve", *arguments, PATH=str(tmp_path))
    assert done.returncode == 2
    assert "Install Java 17" in done.stderr


@pytest.mark.spark
def test_the_command_starts_spark_quietly_and_records_the_time(log, tmp_path):
    done = run(
        sys.executable, "-m", "logsieve", "screen", log, "--label", "click", "--out", tmp_path / "o"
    )
    assert done.returncode == 0
    assert all(line.endswith("...") for line in done.stderr.splitlines())
    assert done.stdout.startswith("30 rows; click = yes in 33.3%")
    [record] = pd.read_parquet(tmp_path / "o" / "runs").to_dict("records")
    assert list(dict(record["timings"]))[:3] == ["start", "open", "scan"]


@pytest.mark.spark
def test_spark_submit_keeps_sparks_log(log, tmp_path):
    submit = Path(pyspark.__file__).parent / "bin" / "spark-submit"
    job = [ROOT / "jobs" / "screen_features.py", log, "--label", "click", "--out", tmp_path / "out"]
    environment = {"PYSPARK_PYTHON": sys.executable, "SPARK_HOME": str(submit.parents[1])}
    done = run(submit, "--master", "local[2]", *job, SPARK_LOCAL_IP="127.0.0.1", **environment)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "INFO DAGScheduler" in done.stderr
    assert len(pd.read_parquet(tmp_path / "out" / "features")) == 2


@pytest.mark.parametrize("width", [40, 60, 80, 100, 130, 200])
def test_the_table_fits_the_screen(width):
    columns = {f"{'很长的名字' * (i % 9)}{i}": [i % 3, 1, 2, 3] for i in range(100)}
    console = Console(file=io.StringIO(), width=width, height=30, force_terminal=True, record=True)
    terminal.show(screen({**columns, "y": [0, 1, 0, 1]}).tables, console)
    lines = console.export_text().splitlines()
    assert len(lines) <= 28
    assert max(map(cell_len, lines)) <= width
    assert all(word in "".join(lines) for word in ("verdict", "gain", "noise"))


def test_names_stay_text():
    result = screen({"[red]\x1b[2J<b>": [1, 2], "y": [0, 1]})
    assert "[red]\\x1b[2J<b>" in repr(result)
    assert "<b>" not in result._repr_html_()
