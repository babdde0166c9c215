"""Derived columns and real log shapes, through Spark."""

import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from pyspark.ml.linalg import Vectors
from pyspark.sql import Row
from pytest import approx
from sklearn.datasets import load_svmlight_file

import logsieve
from logsieve import InputError
from logsieve.engine.batches import whole_groups
from tests import sparkless
from tests.sparkless import assert_same_tables, feature

RECORDS = [
    {"y": i % 2, "ad": {"size": i % 3, "owner": {"name": f"o{i % 4}"}}, "tags": ["a", "b"][: i % 3]}
    for i in range(24)
]


def test_structs_lists_maps_and_ml_vectors(spark):
    def record(i, one):
        ad = Row(size=one["ad"]["size"], owner=Row(**one["ad"]["owner"]))
        vector = Vectors.sparse(10**6, {999_999: i % 5}) if i % 2 else Vectors.dense([0, i])
        return Row(**one | {"ad": ad, "m": {"k": float(i)} if i % 4 else {}, "v": vector})

    result = logsieve.screen(
        spark.createDataFrame([record(*one) for one in enumerate(RECORDS)]), "y"
    )
    assert set(result.features.feature) == {
        "ad.size",
        "ad.owner.name",
        "tags",
        "m[k]",
        "v[1]",
        "v[999999]",
    }
    assert feature(result, "v[1]")["mean"] == approx(sum(range(0, 24, 2)) / 24)
    assert feature(result, "m[k]")["coverage"] == 0.75
    assert feature(result, "ad.owner.name")["mi"] == approx(np.log(2))


def test_nested_json_equals_nested_parquet(spark, tmp_path):
    pd.DataFrame(RECORDS).to_parquet(tmp_path / "log.parquet")
    (tmp_path / "log.jsonl").write_text("\n".join(map(json.dumps, RECORDS)))
    results = [logsieve.screen(tmp_path / name, "y") for name in ("log.parquet", "log.jsonl")]
    assert_same_tables(*results)
    late = {"y": 1, "ad": {"owner": {"city": "x"}}}
    (tmp_path / "log.jsonl").write_text("\n".join(map(json.dumps, [*RECORDS * 100, late])))
    assert feature(logsieve.screen(tmp_path / "log.jsonl", "y"), "ad.owner.city")["levels"] == 1


@pytest.mark.parametrize("kind", ["csv", "parquet"])
def test_derived_columns(spark, tmp_path, kind):
    table = pd.DataFrame({"a b": np.arange(40), "price": np.arange(40) / 4, "seconds": [0, 9] * 20})
    getattr(table, f"to_{kind}")(tmp_path / f"log.{kind}", index=False)
    derive = ["y = seconds >= 5", "total=`a b` * price", "big=total > 100"]
    result = logsieve.screen(tmp_path / f"log.{kind}", "y", derive=derive, where="total > 0")
    total = (table["a b"] * table.price)[1:]
    assert [feature(result, name)["mean"] for name in ("total", "big")] == approx(
        [total.mean(), (total > 100).mean()]
    )
    for wrong, message in (
        ("z=prise + 1", "--derive z.*`prise`"),
        ("price=1", "already"),
        ("z=1 +", "--derive z"),
    ):
        with pytest.raises(InputError, match=message):
            logsieve.screen(tmp_path / f"log.{kind}", "seconds", derive=wrong)


def test_a_window_that_ends_before_the_row_does_not_leak(spark):
    frame = "range between unbounded preceding and interval 1 hour preceding"
    over = f"over (partition by user order by cast(ts as timestamp) {frame})"
    past = f"earlier_clicks=coalesce(sum(click) {over}, 0)"
    leaky = "all_clicks=sum(click) over (partition by user)"
    rng, n = np.random.default_rng(0), 6_000
    log = pd.DataFrame(
        {"user": rng.integers(0, 3_000, n), "ts": pd.to_datetime(rng.integers(0, 4, n), unit="D")}
    )
    log["click"] = (rng.random(n) < 0.1).astype(int)
    result = logsieve.screen(log, "click", derive=[past, leaky], features="*_clicks")
    assert feature(result, "earlier_clicks")["verdict"] == "noise"
    assert feature(result, "all_clicks")["gain"] > 0.3
    before = log.merge(log, on="user").query("ts_y < ts_x").click_y.sum()
    assert feature(result, "earlier_clicks", "moments")["sum_x"] == approx(before)


def test_libsvm_mistakes_are_named(spark, tmp_path):
    for line, message in (
        ("1 2:x", "'2:x' is not a LibSVM item"),
        ("1 2:1 2:3", "twice"),
        ("2:1", "not LibSVM"),
    ):
        (tmp_path / "log.svm").write_text(f"# a comment\n0 1:1\n1\n{line}\n")
        with pytest.raises(InputError, match=message):
            logsieve.screen(tmp_path / "log.svm", format="libsvm")


def test_agaricus(spark, data):
    result = logsieve.screen(data / "agaricus-libsvm" / "agaricus.txt.test", "label")
    top = result.features.nlargest(2, "mi")
    assert (len(result.features), top.feature.tolist()) == (116, ["features[29]", "features[27]"])
    assert (top.mi / np.log(2)).tolist() == approx([0.530468, 0.331408], abs=1e-6)


def test_on_mq2008_the_lists_length_ranks_nothing(spark, data):
    path = data / "ltr" / "mq2008_fold1_test.txt"
    options = {"format": "libsvm", "derive": "length=count(*) over (partition by qid)"}
    by_row, within = logsieve.screen(path, **options), logsieve.screen(path, group="qid", **options)
    assert feature(by_row, "length")["gain"] > 0.05
    assert (feature(within, "length")["verdict"], feature(within, "length")["gain"]) == ("noise", 0)
    assert (within.features.verdict[0], within.runs.scans[0]) == ("keep", 1)
    x, y = load_svmlight_file(str(path))
    expected = np.corrcoef(x[:, 38].toarray().ravel(), y)[0, 1]
    assert feature(within, "features[39]")["pearson"] == approx(expected)


def test_taobaos_click_sequence(spark, data):
    path = data / "taobao-ad" / "test_sample.csv"
    items = pd.read_csv(path, dtype=str).click_sequence.dropna().str.split("^").explode()
    row = feature(logsieve.screen(path, "clk", lists={"click_sequence": "^"}), "click_sequence")
    assert (row["type"], row["levels"]) == ("list", items.nunique())


def test_groups_arrive_whole_however_spark_cuts_the_batches(spark):
    keys = pa.table({"q": [None, None, None, 1, 1, 2, 2, 2, 2, 2, 3]})
    for size in range(1, 6):
        cut = [batch["q"].to_pylist() for batch in whole_groups("q", iter(keys.to_batches(size)))]
        assert [key for batch in cut for key in batch] == keys["q"].to_pylist()
        assert sum(len(set(batch)) for batch in cut) == 4
    rng = np.random.default_rng(1)
    log = pd.DataFrame({"q": rng.integers(0, 50, 2_000), "x": rng.normal(size=2_000)})
    log["y"] = (log.x + log.q / 20 + rng.normal(size=len(log)) > 2).astype(int)
    assert_same_tables(logsieve.screen(log, "y", group="q"), sparkless.screen(log, group="q"))


def test_7_and_7_point_0_are_one_group(spark, tmp_path):
    rng = np.random.default_rng(2)
    log = pd.DataFrame({"q": rng.integers(0, 50, 600), "x": rng.integers(0, 9, 600)})
    log["y"] = (log.x + log.q / 5 + rng.normal(size=len(log)) > 9).astype(int)
    log[:300].to_csv(tmp_path / "a.csv", index=False)
    log[300:].astype({"q": float}).to_csv(tmp_path / "b.csv", index=False)
    # Spark would otherwise join so few rows into one task, however they were shuffled.
    coalescing = "spark.sql.adaptive.coalescePartitions.enabled"
    spark.conf.set(coalescing, "false")
    try:
        found = logsieve.screen(tmp_path, "y", group="q")
    finally:
        spark.conf.unset(coalescing)
    expected = sparkless.screen(log, group="q")
    assert sparkless.feature(found)["gain"] == approx(sparkless.feature(expected)["gain"])
