"""Mistakes are named together and early, and a failure leaves an earlier OUT whole."""

import json
import shutil
from pathlib import Path
from unittest import mock

import pandas as pd
import pytest

import logsieve
from logsieve import InputError
from logsieve.jobs.transform.steps import read_step

SCALE = [{"op": "scale", "columns": "x"}]


@pytest.mark.parametrize(
    ("step", "message"),
    [
        ("scale", "Write it as {op"),
        ({"columns": "x"}, "Name its op"),
        ({"op": "scale"}, "Name its columns"),
        ({"op": "one-hott", "columns": "x", "top": 3}, "Did you mean 'one_hot'"),
        ({"op": "bin", "columns": "x", "bin": 3}, "Unknown option 'bin'. Did you mean 'bins'"),
        ({"op": "bin", "columns": "x", "edges": [2, 1]}, "rising numbers"),
        ({"op": "bin", "columns": "x", "edges": [1], "bins": 3}, "take the place of"),
        ({"op": "clip", "columns": "x", "quantiles": [1, 0]}, "two rising shares"),
        ({"op": "clip", "columns": "x", "lower": 2, "upper": 1}, "not be above upper"),
        ({"op": "clip", "columns": "x", "lower": "nan"}, "lower must be a finite number"),
        ({"op": "impute", "columns": "x", "method": "constant"}, "needs a value"),
        ({"op": "impute", "columns": "x", "method": "mean", "value": 1}, "does not go with"),
        ({"op": "cross", "columns": "x,z", "operator": "%"}, "operator must be 'add'"),
        ({"op": "hierarchical", "columns": "x"}, "either a separator"),
        ({"op": "tsne", "columns": "x,z", "sample_rows": 20}, "perplexity must be below"),
        ({"op": "scale", "columns": {"x": {}}, "name": ["a"]}, "must be text"),
    ],
)
def test_a_step_with_a_mistake(step, message):
    mistakes = read_step(step)[1]
    assert mistakes
    assert all(message in mistake for mistake in mistakes)


def test_all_mistakes_are_reported_at_once_before_any_scan(spark, table):
    steps = [
        {"op": "scael", "columns": "x"},
        {"op": "bin", "columns": "x_scael"},
        {"op": "clip", "columns": ["amuont", "site"], "lower": "low"},
        {"op": "woe", "columns": "site"},
        {"op": "log1p", "columns": "z", "name": "ID"},
        {"op": "sqrt", "columns": "z,ad", "name": "root"},
        {"op": "cross", "columns": "w,ad"},
        {"op": "row_stats", "columns": "z"},
        {"op": "one_hot", "columns": "ad"},
        {"op": "scale", "columns": "ad_one_hot_1"},
    ]
    scan = mock.patch("logsieve.jobs.run.Run.scan")
    with scan as scanned, pytest.raises(InputError) as raised:
        logsieve.transform.fit(table, steps)
    expected = [
        "Step 1: Unknown op 'scael'. Did you mean 'scale'?",
        "Step 3 (clip): lower must be a number",
        "Step 3 (clip): Column 'amuont' not found (columns). Did you mean 'amount'?",
        "Step 3 (clip): It needs numbers, and column 'site' holds text.",
        "Step 4 (woe): It needs --label",
        "Step 5 (log1p): There is a column 'ID' already.",
        "Step 6 (sqrt): For several columns, its name must hold {column}.",
        "Step 7 (cross): Column 'w' holds fractions.",
        "Step 8 (row_stats): It needs two or more",
        "Step 10 (scale): Column 'ad_one_hot_1' would be named only by the scan",
    ]
    for line, start in zip(str(raised.value).split("\n"), expected, strict=True):
        assert line.startswith(start)
    assert not scanned.called
    for data, options in ((table, {"folds": 1}), ("absent.csv", {})):
        with pytest.raises(InputError, match=r"(--folds must|does not exist).*\nStep 1: Unknown"):
            logsieve.transform.fit(data, steps, **options)


@pytest.mark.parametrize(
    ("step", "options", "message"),
    [
        ({"op": "target", "columns": "ad"}, {"label": "site"}, "5 classes. .* --positive"),
        ({"op": "woe", "columns": "ad"}, {"label": "amount"}, "two classes, and this one is a"),
        ({"op": "woe", "columns": "ad"}, {"label": "y", "unit": "one"}, "into one fold"),
        ({"op": "one_hot", "columns": "row"}, {}, "1,200 levels; the limit is 1,000"),
        ({"op": "lle", "columns": "y,one"}, {}, "more than 10 different rows"),
        ({"op": "scale", "columns": "huge"}, {}, "too large"),
        ({"op": "scale", "columns": "x"}, {"where": "id < 0"}, "no rows that meet --where"),
    ],
)
def test_what_only_the_scan_can_find(spark, table, step, options, message):
    log = pd.concat([table, table]).assign(row=range(1_200), one=1, huge=[1e300, -1e300] * 600)
    with pytest.raises(InputError, match=message):
        logsieve.transform.fit(log, [step], **options)


def test_the_limit_of_new_columns(spark):
    """Steps that name their columns are refused before the scan, and one_hot after it."""
    log = spark.range(1_000)
    paths = [
        {"op": "hierarchical", "columns": "id", "lengths": [*range(1, 21)], "name": f"p{at}"}
        for at in range(500)
    ]
    assert len(logsieve.transform.fit(log, paths).columns) == 10_000
    with pytest.raises(InputError, match=r"10,001 new columns; the limit is 10,000\. Split"):
        logsieve.transform.fit(log, [*paths, {"op": "identity", "columns": "id"}])
    with pytest.raises(InputError, match=r"10,020 new columns; the limit is 10,000\. Give one_hot"):
        logsieve.transform.fit(log, [*paths[:451], {"op": "one_hot", "columns": "id"}])


def test_a_log_that_does_not_suit_the_fit(spark, table):
    steps = [*SCALE, {"op": "woe", "columns": "site"}]
    fitted = logsieve.transform.fit(table, steps, label="y")
    with pytest.raises(InputError, match=r"'x' not found.*\n.*'site' not found.*\n.*'x_scale' al"):
        logsieve.transform.apply(table[["id"]].assign(X_scale=1), fitted)
    with pytest.raises(InputError, match="--label-delay needs rows of different times"):
        logsieve.transform.fit(table, steps, label="y", label_delay="1h")


def test_a_fit_stores_no_secret(spark, table, tmp_path):
    table[["ad"]].drop_duplicates().assign(size=1).to_parquet(ads := tmp_path / "ads;token=hunter2")
    table.to_parquet(log := tmp_path / "log;token=hunter2")
    join, out = f"{ads} on ad", tmp_path / "fit"
    logsieve.transform.fit(log, [{"op": "scale", "columns": "size"}], join=join, out=out)
    assert "hunter2" not in (out / "transforms.json").read_text("utf-8")
    with pytest.raises(InputError, match=r"did not store the secret.*--join"):
        logsieve.transform.apply(table, out)
    assert "size_scale" in logsieve.transform.apply(table, out, join=join).columns


def test_folds_that_follow_the_levels_are_warned_of(spark, table):
    steps = [{"op": "woe", "columns": "site"}]
    [warning] = logsieve.transform.fit(table, steps, label="y", unit="site").warnings
    assert "lie in one fold each" in warning


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_a_failed_run_leaves_the_earlier_out_whole(spark, tmp_path):
    good, bad, results = tmp_path / "good.csv", tmp_path / "bad.csv", tmp_path / "results"
    good.write_text("x,z\n" + "1,2\n3,4\n" * 1_100)
    bad.write_text(good.read_text() + "5,6,7\n")
    fitted, out = results / "fitted", results / "out"
    logsieve.transform.fit(good, SCALE, out=fitted)
    logsieve.transform.apply(good, fitted, out=out)
    before = contents(results)
    with pytest.raises(InputError, match="number of fields is not 2"):
        logsieve.transform.fit(bad, SCALE, out=fitted, overwrite=True)
    with pytest.raises(InputError, match="number of fields is not 2"):
        logsieve.transform.apply(bad, fitted, out=out, overwrite=True)
    failing = spark.range(9).selectExpr("if(id = 8, raise_error('lost'), id) as x")
    with pytest.raises(Exception, match="lost"):
        logsieve.transform.apply(failing, fitted, out=out, overwrite=True)
    with pytest.raises(InputError, match="already exists"):
        logsieve.transform.apply(good, fitted, out=out)
    with pytest.raises(InputError, match="does not hold transformed rows"):
        logsieve.transform.apply(good, fitted, out=fitted, overwrite=True)
    assert contents(results) == before


def test_a_damaged_or_newer_artefact(spark, table, tmp_path):
    fitted = tmp_path / "fitted"
    shutil.copytree(Path(__file__).parent / "stored" / "v1", fitted)
    recipe = fitted / "transforms.json"
    document = json.loads(recipe.read_text("utf-8"))
    next(fitted.glob("vocabularies/*/*.parquet")).unlink()
    for text, message in (
        (json.dumps(document), "files in vocabularies/table=.* are not the fit's"),
        (json.dumps(document)[:99], "is damaged"),
        (json.dumps(document | {"transforms": [{}]}), "is damaged"),
        (json.dumps({"format_version": 3}), "newer logsieve"),
    ):
        recipe.write_text(text)
        with pytest.raises(InputError, match=message):
            logsieve.transform.apply(table, fitted)
    with pytest.raises(InputError, match=r"holds no transforms\.json"):
        logsieve.transform.apply(table, tmp_path)
