"""Each job end to end. `make compat` runs these again on Spark 3.5 and through Spark Connect."""

import numpy as np
import pandas as pd
import pytest

import logsieve
from tests import sparkless
from tests.jobs.nightly.warehouse import clicks, day, nightly, write_partitions
from tests.sparkless import assert_same_tables

pytestmark = pytest.mark.smoke


@pytest.fixture(scope="module")
def log():
    rng, n = np.random.default_rng(0), 1_000
    chance = rng.random(n).round(6)
    columns = {"y": (rng.random(n) < chance).astype(int), "p": chance, "q": rng.random(n).round(6)}
    return pd.DataFrame(
        columns | {"a.b": rng.choice(["007", "7", "x"], n), "user": np.arange(n) // 9}
    )


@pytest.mark.parametrize("kind", ["parquet", "csv", "json"])
def test_screen(spark, log, tmp_path, kind):
    path = tmp_path / f"log.{kind}"
    options = (
        {"orient": "records", "lines": True, "double_precision": 15}
        if kind == "json"
        else {"index": False}
    )
    getattr(log, f"to_{kind}")(path, **options)
    result = logsieve.screen(path, "y", unit="user", baseline="p", out=tmp_path / "out", shards=2)
    assert_same_tables(result, sparkless.screen(log, unit="user", baseline="p"))
    assert spark.read.parquet(str(tmp_path / "out" / "features")).count() == 2


def test_frames_groups_and_derived_columns(spark, log):
    result = logsieve.screen(log, "y", derive="twice=2 * p", where="q < 2", group="user")
    assert_same_tables(result, sparkless.screen(log.assign(twice=2 * log.p), group="user"))
    options = {"score": "q", "baseline": "p", "group": "user", "at": 3}
    assert_same_tables(logsieve.evaluate(log, "y", **options), sparkless.evaluate(log, **options))


def test_diversity(spark, log):
    result = logsieve.diversity(log, "y", score="p,q")
    assert_same_tables(result, sparkless.diversity(log, score="p,q"))


def test_transforms_are_fitted_stored_and_applied(spark, log, tmp_path):
    steps = [{"op": "scale", "columns": "p"}, {"op": "count", "columns": "a.b", "name": "n"}]
    logsieve.transform.fit(log, steps, out=tmp_path / "fitted")
    made = logsieve.transform.apply(log, tmp_path / "fitted").toPandas()
    scaled = (made.p - log.p.mean()) / log.p.std(ddof=0)
    assert made.p_scale.tolist() == pytest.approx(scaled.tolist())
    assert made.n.tolist() == made["a.b"].map(log["a.b"].value_counts()).tolist()
    assert len(made) == len(log)


def test_nights_in_the_catalog(spark, tmp_path):
    days = {day(n): clicks(n, 500).select(["click", "site", "price"]) for n in range(2)}
    write_partitions(days, tmp_path / "log")
    options = {"date": (day(0), day(1)), "date_column": "dt", "shards": 2}
    result = logsieve.nightly(tmp_path / "log", "click", out="table:nights", **options)
    assert_same_tables(result, nightly(days, tmp_path / "local"))
    stored = spark.table("nights_features").where(f"date = '{day(1)}'").orderBy("rank").collect()
    for row, expected in zip(stored, sparkless.rows(result, "features"), strict=True):
        assert {name: row[name] for name in expected} == expected


def test_a_wrapper_trains_in_spark_tasks(spark, log):
    result = logsieve.select(log, "y", method="forward,mrmr", top=1, features="p,q")
    assert result.selection["feature"].tolist() == ["p", "p"]


def test_mistakes_stay_plain(spark, tmp_path):
    many = spark.range(3_000).selectExpr("concat('user', id) as y", "id as x")
    for data, options, message in (
        (tmp_path / "absent", {}, "does not exist"),
        (many, {}, "^The label has more than 1,000 classes"),
        (many, {"where": "z > 1"}, "`z` cannot be resolved"),
    ):
        with pytest.raises(logsieve.InputError, match=message):
            logsieve.screen(data, "y", **options)


def test_history_and_side_tables(spark, log):
    timed = log.assign(t=1_714_521_600 + 60 * np.arange(len(log)), team=log.user % 5)
    teams = pd.DataFrame({"team": ["0", "1", "2", "3"], "since": 0, "size": [3, 1, 4, 1]})
    join = {"input": teams, "key": "team", "asof": "since"}
    options = {"time": "t", "history": "team", "history_window": "all", "join": join}
    options["label_delay"] = "0s"
    made = logsieve.transform.fit(timed, [{"op": "scale", "columns": "p"}], label="y", **options)
    rows = logsieve.transform.apply(timed, made, time="t", join=join).toPandas().sort_values("t")
    assert rows.team_past_sum_all.tolist() == (timed.groupby("team").y.cumsum() - timed.y).tolist()
    assert rows["size"].sum() == timed.team.map(dict(enumerate(teams["size"]))).sum()


def test_ablate_and_diagnose(spark, log):
    options = {"in_use": "q", "features": "p", "model_option": "n_estimators=10"}
    assert logsieve.ablate(log, "y", **options).ablation.verdict[0] == "helps"
    broken = log.assign(p=log.p.mask((log.user >= 55) & (log["a.b"] == "x"), 1 - log.p))
    found = logsieve.diagnose(broken, "y", score="p", reference="user < 55").slices
    assert found.slice.tolist() == ["`a.b` = 'x'"]
