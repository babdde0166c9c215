"""The public functions follow the options' declarations, for people and for type checkers."""

import inspect
import subprocess
import sys
from functools import reduce
from importlib import import_module

import pytest

import logsieve
from logsieve.cli.arguments import COMMANDS
from logsieve.options.loading import load_settings
from tests import sparkless
from tests.docs.reference import tables_of

JOBS = [name for name in COMMANDS if " " not in name]
# mypy must refuse exactly the lines that end in `# wrong`.
PROGRAM = """
import datetime, pathlib
import logsieve

result = logsieve.screen("log", "click", exclude=["id"], positive=1, out=pathlib.Path("out"))
logsieve.screen("log", ["a", "b"], cap={"x": 10}, cross=[["a", "b"]], missing=[-1, "?"])
logsieve.evaluate("log", "y", score="p", threshold=[0.1, 0.5], at=5, fail_on="any").comparisons
logsieve.nightly("log", "y", date=datetime.date.today(), join={"input": "side", "key": "id"})
logsieve.transform.fit("log", [{"op": "bin", "columns": "x"}], seed=1).write("fitted")
logsieve.load("out").features
result.plot("ranking"), result.features, result.decisions[0].subjects
logsieve.screen("log", "click", negative_rat=0.1)  # wrong
logsieve.screen("log", "click", negative_rate="high")  # wrong
logsieve.screen("log", "click", task="clustering")  # wrong
logsieve.ablate("log", "click", segment_by="site")  # wrong
logsieve.transform.apply("log", "fitted", ot="rows")  # wrong
logsieve.scren("log", "click")  # wrong
result.metrics  # wrong
result.plot("pie")  # wrong
"""


@pytest.mark.parametrize("name", COMMANDS)
def test_a_function_has_its_commands_options_as_keywords(name):
    function, offered = reduce(getattr, name.split(), logsieve), COMMANDS[name].settings.offered()
    assert inspect.signature(function).parameters.keys() == {"data", "config", *offered}
    assert offered["where"].description in inspect.getdoc(function)


@pytest.mark.parametrize("job", JOBS)
def test_a_result_names_its_jobs_tables(job):
    kind = getattr(logsieve, inspect.signature(getattr(logsieve, job)).return_annotation)
    declared = import_module(f"logsieve.jobs.{job}.tables").TABLES
    assert sorted(tables_of(kind)) == sorted(table.name for table in declared)


def test_dir_lists_the_jobs_and_a_result_its_tables():
    assert {*JOBS, "load", "transform"} <= set(dir(logsieve))
    assert all(hasattr(logsieve, name) for name in dir(logsieve))
    result = sparkless.screen({"x": [1, 2, 3, 4], "y": [0, 1, 0, 1]})
    assert isinstance(result, logsieve.ScreenResult)
    assert "features" in dir(result)
    with pytest.raises(AttributeError, match="Did you mean 'features'"):
        result.feature  # noqa: B018


@pytest.mark.slow
def test_mypy_refuses_a_wrong_keyword_value_or_table(tmp_path, pytestconfig):
    (program := tmp_path / "program.py").write_text(PROGRAM)
    command = [sys.executable, "-m", "mypy", "--follow-imports=silent", "lib/logsieve/__init__.py"]
    done = subprocess.run(
        [*command, program], cwd=pytestconfig.rootpath, capture_output=True, text=True
    )
    refused = {int(line.split(":")[1]) for line in done.stdout.splitlines() if ": error:" in line}
    lines = enumerate(PROGRAM.split("\n"), 1)
    assert refused == {at for at, line in lines if line.endswith("# wrong")}, done.stdout


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"threshold": list(range(1_001))}, "--threshold takes at most 1,000 values, not 1,001."),
        ({"history_window": [f"{n + 1}h" for n in range(13)]}, "takes at most 12 values, not 13."),
        ({"negative_rate": 2}, "--negative-rate must be at most 1, not 2."),
        ({"shards": 1.5}, "--shards must be a whole number, not 1.5."),
        ({"exact_auc": "maybe"}, "--exact-auc must be true or false, not 'maybe'."),
        ({"negative_rat": 1}, "Unknown option 'negative_rat'. Did you mean 'negative_rate'?"),
    ],
)
def test_a_wrong_option_is_refused_in_plain_words(options, message):
    with pytest.raises(logsieve.InputError) as refused:
        logsieve.evaluate("log", "y", score="p", **options)
    assert str(refused.value).endswith(message)


@pytest.mark.parametrize("name", COMMANDS)
def test_no_value_of_any_option_gives_pydantics_words_or_a_traceback(name):
    settings, said = COMMANDS[name].settings, []
    for option in settings.offered():
        for value in (
            object(),
            "x",
            -1.5,
            10**30,
            float("nan"),
            {"a": {}},
            [[None]],
            ["x"] * 2_000,
        ):
            try:
                load_settings(settings, {option: value})
            except logsieve.InputError as mistake:
                said += str(mistake).splitlines()
    words = ("should", "valid ", "validation", "Value error", "instance of", "another kind")
    assert [line for line in said if any(map(line.__contains__, words)) or len(line) > 500] == []
