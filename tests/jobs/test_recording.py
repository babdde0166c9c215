"""What a run records and prints of itself: its time, its metrics' names, and no secret."""

import base64
import gzip
import json
import re
import traceback
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import logsieve
from logsieve.cli.main import main
from logsieve.jobs import terminal
from logsieve.jobs.upgrade import upgraded
from tests import sparkless
from tests.sparkless import feature, rows

SECRET = "hunter2"
MASTER = f"sc://127.0.0.1:1/;token={SECRET}"
LOG = {"x": np.arange(200) % 7, "y": np.arange(200) % 2}


def unpacked(page):
    """A report's text, and that of the tables which it carries compressed."""
    tables = re.findall(r"H4sI[\w+/]+=*", Path(page).read_text("utf-8"))
    unzipped = b"".join(gzip.decompress(base64.b64decode(table)) for table in tables)
    assert b"command_line" in unzipped
    return Path(page).read_text("utf-8") + unzipped.decode()


def stored_runs(out):
    return str(pq.read_table(out / "runs").to_pylist())


@pytest.fixture
def mlflow(tmp_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    monkeypatch.setenv("MLFLOW_ALLOW_FILE_STORE", "true")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", (tmp_path / "mlruns").as_uri())
    import mlflow

    return mlflow.MlflowClient()


def tracked(mlflow):
    [run] = mlflow.search_runs([mlflow.get_experiment_by_name("clicks").experiment_id])
    return run


def test_a_token_is_in_no_table_page_or_tracked_run(mlflow, tmp_path):
    out = tmp_path / "out"
    result = sparkless.screen(LOG, master=MASTER, out=out, report=True, mlflow="clicks")
    run = tracked(mlflow)
    logged = Path(mlflow.download_artifacts(run.info.run_id, "."))
    for text in (
        str(rows(result, "runs")),
        stored_runs(out),
        unpacked(out / "report.html"),
        str(run.data.params),
        str(pq.read_table(logged / "tables" / "runs.parquet").to_pylist()),
        unpacked(logged / "report.html"),
    ):
        assert (SECRET in text, "token=***" in text) == (False, True)


def test_a_secret_that_an_earlier_release_stored_is_not_shown(tmp_path, capsys):
    sparkless.screen(LOG, out=tmp_path / "new")
    sparkless.screen(LOG, out=tmp_path / "old")
    [file] = (tmp_path / "old" / "runs").glob("*.parquet")
    runs, address = pq.read_table(file), f"s3a://id:{SECRET}@bucket/log"
    [run] = runs.to_pylist()
    query = f'sql:SELECT * FROM users WITH (password = "{SECRET}") on id'
    run |= {
        "input": address,
        "command_line": f"logsieve screen {address} --master '{MASTER}'",
        "settings": json.dumps(json.loads(run["settings"]) | {"master": MASTER, "join": [query]}),
        "warnings": [f"Few rows found a match in {address}."],
        "match_rates": [(address, 0.5)],
    }
    pq.write_table(pa.Table.from_pylist([run], runs.schema), file)

    assert main(["compare", str(tmp_path / "old"), str(tmp_path / "new")]) == 0
    result = logsieve.load(tmp_path / "old")
    assert main(["report", str(tmp_path / "old")]) == 0
    page = unpacked(tmp_path / "old" / "report.html")
    for text in (capsys.readouterr().out, repr(result), str(rows(result, "runs")), page):
        assert (SECRET in text, "id:***@bucket" in text) == (False, True)


def test_secrets_of_inputs_joins_and_outputs_are_not_recorded_or_raised(spark, tmp_path, capfd):
    url = f"'jdbc:postgresql://db/ads?user=ann&password={SECRET}'"
    log = f"sql:SELECT id % 2 AS y, id % 7 AS x FROM range(200) WHERE {url} != ''"
    side = f"sql:SELECT id AS x, id AS z FROM range(2) WHERE {url} != '' on x"
    out = tmp_path / "out"
    arguments = ["--label", "y", "--join", side, "--out", str(out), "--report"]
    assert main(["screen", log, *arguments]) == 0
    texts = [stored_runs(out), unpacked(out / "report.html"), "".join(capfd.readouterr())]
    assert "password=***" in texts[0]

    # No file system has this scheme, so nothing is contacted.
    address = f"nosuch://id:{SECRET}@bucket/log"
    for data, options in [
        (address, {}),
        (log.replace("range", "rnage"), {}),
        (log, {"join": f"{address} on x"}),
        (log, {"join": address}),
        (log, {"out": address}),
        (f"sql:SELECT id % 2 AS y, raise_error({url}) IS NULL AS x FROM range(9)", {}),
    ]:
        with pytest.raises(Exception, match=r"\*\*\*") as raised:
            logsieve.screen(data, "y", **options)
        texts.append("".join(traceback.format_exception(raised.value)))
    assert main(["screen", log, "--label", "y", "--reader", address]) == 2
    texts.append(capfd.readouterr().err)
    assert [text for text in texts if SECRET in text] == []


def test_a_store_that_cannot_work_is_refused_before_the_scan(mlflow, monkeypatch):
    mlflow.delete_experiment(mlflow.create_experiment("clicks"))
    with pytest.raises(logsieve.InputError, match="'clicks' is deleted"):
        sparkless.screen(LOG, "absent", mlflow="clicks")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"nosuch://ann:{SECRET}@store")
    with pytest.raises(logsieve.InputError, match="the store cannot be used") as raised:
        sparkless.screen(LOG, "absent", mlflow="clicks")
    assert SECRET not in str(raised.value)


def test_each_feature_has_a_metric_of_its_own(mlflow):
    names = ["user.age", "user_age", "user*age", "user/age", "user", "..", "x" * 300, "x" * 301]
    rng = np.random.default_rng(0)
    y = rng.integers(0, 2, 2_000)
    log = {name: y * (1 + at / 4) + rng.normal(size=len(y)) for at, name in enumerate(names)}
    result = sparkless.screen(log | {"y": y}, mlflow="clicks")
    gains = {key: v for key, v in tracked(mlflow).data.metrics.items() if key.startswith("gain/")}
    assert sorted(gains.values()) == sorted(result.features.gain)
    for name in ("user.age", "user_age"):
        assert gains[f"gain/{name}"] == feature(result, name)["gain"]


@pytest.mark.parametrize(
    ("time", "used", "said"),
    [
        (None, "ts", "The rows' time is 'ts', because its name says so."),
        ("x", "x", "The rows' time is 'x'."),
        ("none", None, ""),
    ],
)
def test_a_run_says_which_time_it_used(time, used, said):
    log = LOG | {"ts": np.datetime64("2024-05-01", "us") + np.arange(200) * np.timedelta64(1, "h")}
    result = sparkless.screen(log, time=time)
    [run] = rows(result, "runs")
    assert (run["time"], bool(run["time_why"]), run["warnings"]) == (used, not time, [])
    assert repr(result).splitlines()[1].startswith(said)
    assert ("rows' time" in repr(result)) == bool(used)
    earlier = result.tables["runs"].drop_columns(["time", "time_why", "periods"])
    assert "rows' time" not in terminal.as_text(upgraded(result.tables | {"runs": earlier}))
