"""The result tables of both releases load in today's form, and lose nothing.

`format-1/runs/<release>/<job>` was written by that release's own code, and is never written again.
Its log has 3,000 synthetic rows. The label follows the features `known` and `new`, but not `dice`.
The score `old` follows `known`, and the score `fresh` both.
"""

import shutil
from importlib import import_module
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import logsieve
from logsieve.cli.main import main
from logsieve.jobs.upgrade import upgraded
from logsieve.store.loading import PART
from tests import sparkless

FOLDER = Path(__file__).parent / "format-1"
RUNS = [*sorted(FOLDER.glob("results/*/out")), *sorted(FOLDER.glob("runs/*/*"))]
OVER_A_BASELINE = FOLDER / "runs" / "d31d0b8" / "screen"
each_run = pytest.mark.parametrize("out", RUNS, ids=lambda out: "-".join(out.parts[-2:]))


def stored(out):
    return {file.parent.name: pq.ParquetFile(file).read() for file in out.glob(f"*/{PART}")}


@each_run
def test_a_released_run_gets_todays_columns_and_keeps_its_values(out):
    loaded, before = logsieve.load(out).tables, stored(out)
    [run] = loaded["runs"].to_pylist()
    declared = import_module(f"logsieve.jobs.{run['command']}.tables").TABLES
    schemas = {table.name: table.schema for table in declared}
    assert set(run["tables"]) == loaded.keys() >= before.keys()
    for name, table in loaded.items():
        assert table.select(schemas[name].names).schema == schemas[name]
    for name, table in before.items():
        for column in set(table.column_names) - {"tables" if name == "runs" else None}:
            if (out, name, column) != (OVER_A_BASELINE, "features", "verdict"):
                assert loaded[name][column].equals(table[column]), (name, column)
        for column in set(loaded[name].column_names) - set(table.column_names):
            assert loaded[name][column].null_count == len(table), (name, column)


@each_run
def test_a_released_run_is_shown_compared_and_written_again(out, tmp_path):
    old = shutil.copytree(out, tmp_path / "old")
    result = logsieve.load(old)
    assert " rows; " in repr(result)
    assert result.decisions[0].tag != "Note"
    result.write(tmp_path / "new", report=True)
    assert main(["report", str(old)]) == 0
    assert (old / "report.html").read_text() == (tmp_path / "new" / "report.html").read_text()
    assert main(["compare", str(old), str(tmp_path / "new")]) == 0


def test_noise_that_the_baseline_knows_becomes_already_in_the_model():
    def verdicts(tables):
        return {row["feature"]: row["verdict"] for row in tables["features"].to_pylist()}

    before = {"new": "keep", "known": "noise", "dice": "noise"}
    assert verdicts(stored(OVER_A_BASELINE)) == before
    after = verdicts(logsieve.load(OVER_A_BASELINE).tables)
    assert after == before | {"known": "already in the model"}


def test_todays_tables_and_what_a_later_release_adds_stay_as_they_are():
    tables = sparkless.screen({"x": [1, 2, 3, 4], "y": [0, 1, 0, 1]}).tables
    runs = tables["runs"].append_column("later", pa.array([1]))
    of_a_new_job = {"runs": pa.table({"command": ["later"]})}
    for given in (tables, tables | {"runs": runs, "later": runs}, of_a_new_job):
        assert upgraded(given) == given
