"""The ops on categories, against scikit-learn, pandas and the screen."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose
from sklearn.feature_extraction import FeatureHasher
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder, TargetEncoder

import logsieve
from logsieve.columns.reading import Reading
from logsieve.features.steps.held_out import dealt
from logsieve.jobs.transform import vocabularies
from tests import sparkless

OPS = ["ordinal", "count", "count_rank", "woe", "target"]


@pytest.fixture(scope="module")
def later(table):
    """The log, then a row of unseen levels and a row of missing ones."""
    more = pd.DataFrame({"id": [600, 601], "site": ["new", None], "ad": [999, None]})
    return pd.concat([table[["id", "site", "ad"]], more], ignore_index=True)


@pytest.fixture(scope="module")
def made(applied, table, later):
    steps = [{"op": op, "columns": ["site", "ad"]} for op in [*OPS, "one_hot"]]
    steps.append({"op": "one_hot", "columns": "site", "top": 2, "name": "top"})
    return applied(table, steps, later, label="y", shards=3)


def woe_of(levels, y, weight=1):
    counts = pd.crosstab(levels.fillna("∅"), y, weight + 0 * y, aggfunc="sum").fillna(0)
    shares = counts.add(0.5 * (counts == 0).any(axis=1), axis=0) / counts.sum()
    return np.log(shares[1] / shares[0])


@pytest.mark.parametrize("name", ["site", "ad"])
def test_vocabularies(made, table, name):
    """`site` is short enough for a map. `ad` is joined, and its later log holds doubles."""
    levels, known = table[name], table[[name]].dropna()
    counts, fit = levels.value_counts(), made[:600]
    ordinal = OrdinalEncoder().fit_transform(known).ravel()
    assert_allclose(fit[f"{name}_ordinal"].dropna(), ordinal)
    assert_allclose(fit[f"{name}_count"], levels.map(counts).fillna(levels.isna().sum()))
    ranks = counts.rank(method="min", ascending=False)
    assert_allclose(fit[f"{name}_count_rank"], levels.map(ranks))
    assert_allclose(fit[f"{name}_woe"], levels.fillna("∅").map(woe_of(levels, table.y)))
    target = TargetEncoder(smooth=20).fit(table[[name]], table.y).transform(table[[name]])
    assert_allclose(fit[f"{name}_target"], target.ravel())

    unseen, missing = (made.loc[row, [f"{name}_{op}" for op in OPS]] for row in (600, 601))
    assert_allclose(unseen.astype(float), [-1, 0, len(counts) + 1, 0, table.y.mean()])
    if name == "ad":  # The fit saw no missing value.
        assert_allclose(missing.astype(float), [np.nan, 0, np.nan, 0, table.y.mean()])


def test_one_hot(made, table, later):
    for name in ("site", "ad"):
        encoder = OneHotEncoder(handle_unknown="ignore").fit(table[[name]].dropna())
        rows = later[[name]].fillna(-99 if name == "ad" else "∅").astype(table[name].dtype)
        assert_allclose(made.filter(like=f"{name}_one_hot"), encoder.transform(rows).toarray())
    # Spark takes B and b for one name.
    assert list(made.filter(like="site_one_hot"))[:3] == [
        f"site_one_hot_{x}" for x in ("B", "a", "b_2")
    ]
    other = later.site.notna() & ~later.site.isin(["a", "b"])
    expected = np.column_stack([later.site == "a", later.site == "b", other])
    assert_allclose(made[["top_a", "top_b", "top_other"]], expected)


def test_hash_is_scikit_learns(applied):
    rng = np.random.default_rng(0)
    words = ["".join(rng.choice(list("ab9é点 '"), size % 14)) for size in range(300)]
    log = pd.DataFrame({"id": range(301), "word": [*words, None], "n": range(-150, 151)})
    steps = [{"op": "hash", "columns": "word"}, {"op": "hash", "columns": "n", "buckets": 1_000}]
    made = applied(log, steps)
    for name, buckets in (("word", 2**20), ("n", 1_000)):
        hasher = FeatureHasher(buckets, input_type="string")
        expected = hasher.transform([[str(level)] for level in log[name].dropna()]).indices
        assert_allclose(made[f"{name}_hash"].dropna(), expected)
    assert pd.isna(made.word_hash[300])


def test_hierarchies_and_crosses(applied):
    log = pd.DataFrame(
        {
            "id": range(4),
            "path": ["a.b.c", ".a..d.", "e", None],
            "zip": ["02139", "941", "9", None],
            "left": ["p × q", "p", "(missing)", None],
            "right": ["r", "q × r", "r", "r"],
        }
    )
    steps = [
        {"op": "hierarchical", "columns": "path", "separator": ".", "name": "p"},
        {"op": "hierarchical", "columns": "path", "separator": ".", "depth": 2, "prefixes": False},
        {"op": "hierarchical", "columns": "zip", "lengths": [1, 3, 5], "name": "z"},
        {"op": "hierarchical", "columns": "zip", "lengths": [1, 3], "prefixes": False},
        {"op": "count", "columns": "z_1"},
        {"op": "cross", "columns": ["left", "right"]},
    ]
    made = applied(log, steps).fillna("-")
    assert made[["p_1", "p_2", "p_3"]].to_numpy().tolist() == [
        ["a", "a.b", "a.b.c"],
        ["a", "a.d", "-"],
        ["e", "-", "-"],
        ["-", "-", "-"],
    ]
    assert made.path_hierarchical_2.tolist() == ["b", "d", "-", "-"]
    assert made.z_2.tolist() == ["021", "941", "-", "-"]
    assert made.zip_hierarchical_2.tolist() == ["21", "41", "-", "-"]
    assert made.z_1_count.tolist() == [1, 2, 2, 1]
    screened = sparkless.screen(log[["left", "right"]].assign(y=[0, 1, 0, 1]), cross="left,right")
    levels = {row["level"] for row in sparkless.rows(screened, "contingency", feature="left*right")}
    assert set(made.left_right_cross) == levels
    assert len(levels) == 4


def test_woe_is_the_screens(applied, table):
    log = table.assign(y=table.y.where(table.id % 50 > 0))
    options = {"weight": "w", "negative_rate": 0.25}
    steps = [{"op": "woe", "columns": ["site", "x"]}, {"op": "count", "columns": "site"}]
    made = applied(log, steps, label="y", **options)
    screened = sparkless.screen(log[["y", "w", "site", "x"]], **options)
    for name in ("site", "x"):
        buckets = sparkless.rows(screened, "contingency", feature=name)
        assert len(buckets) > 12
        for bucket in buckets:
            inside = log[name].isna()
            if bucket["bucket_kind"] == "value" and name == "x":
                inside = log.x.between(bucket["lower"], bucket["upper"])
            elif bucket["bucket_kind"] == "value":
                inside = log.site == bucket["level"]
            assert_allclose(made[f"{name}_woe"][inside], bucket["woe"])
    # Neither weights nor a lost label change a count.
    assert made.site_count[log.site == "a"].iloc[0] == (log.site == "a").sum()


def test_target_of_a_continuous_label_and_of_merged_rows(applied, table):
    step = {"op": "target", "columns": "ad", "smoothing": 3}
    encoder = TargetEncoder(smooth=3, target_type="continuous").fit(table[["ad"]], table.amount)
    made = applied(table, [step], label="amount", shards=2)
    assert_allclose(made.ad_target, encoder.transform(table[["ad"]]).ravel())

    merged = table.groupby("ad", as_index=False).y.agg(["sum", "size"])
    made = applied(merged, [step], table, clicks="sum", impressions="size")
    encoder = TargetEncoder(smooth=3).fit(table[["ad"]], table.y)
    assert_allclose(made.ad_target, encoder.transform(table[["ad"]]).ravel())


def folds_of(ids, count):
    return dealt(count, 0, ids.to_numpy(), Reading("id", "number").levels(pa.array(ids)).hashes())


@pytest.mark.parametrize("label", ["y", "amount"])
def test_out_of_fold_values_come_from_the_other_folds(spark, applied, table, label):
    ops = ["target", "woe"] if label == "y" else ["target"]
    steps = [{"op": op, "columns": ["site", "ad"]} for op in ops]
    steps.append({"op": "target", "columns": "visits", "buckets": 1_000})
    made = applied(table, steps, out_of_fold=True, label=label, unit="id", folds=3, shards=2)
    folds = folds_of(table.id, 3)
    for fold in range(3):
        own, rest, found = table[folds == fold], table[folds != fold], made[folds == fold]
        for name in ("site", "ad", "visits"):
            encoder = TargetEncoder(
                smooth=20, target_type="binary" if label == "y" else "continuous"
            )
            expected = encoder.fit(rest[[name]], rest[label]).transform(own[[name]])
            assert_allclose(found[f"{name}_target"], expected.ravel())
            if f"{name}_woe" in made:
                woe = own[name].fillna("∅").map(woe_of(rest[name], rest.y)).fillna(0)
                assert_allclose(found[f"{name}_woe"], woe)


def test_many_tasks_number_levels_as_one_does(spark, monkeypatch):
    texts = [*map(str, np.random.default_rng(0).permutation(5_000) - 9), "x", "0.5", "007"]
    table = spark.createDataFrame([(text, 1.0) for text in texts], "level string, value double")
    monkeypatch.setattr(vocabularies, "ONE_TASK_LEVELS", 0)

    def keep(frame):
        spark.conf.set("spark.sql.adaptive.coalescePartitions.minPartitionSize", "1k")
        try:
            return frame.localCheckpoint()
        finally:
            spark.conf.unset("spark.sql.adaptive.coalescePartitions.minPartitionSize")

    numbered = vocabularies.numbered(table, len(texts), True, keep)
    assert numbered.selectExpr("spark_partition_id()").distinct().count() > 1
    expected = {texts[at]: place for place, at in enumerate(vocabularies.in_order(texts, True))}
    assert {row.level: row.value for row in numbered.collect()} == expected
    assert [expected[text] for text in ("-9", "0.5", "007", "7", "x")] == [0, 10, 17, 18, 5_002]


def test_large_vocabularies_stay_out_of_the_recipe(spark, tmp_path):
    rng, n = np.random.default_rng(0), 40_000
    log = pd.DataFrame({"id": np.arange(n), "y": rng.integers(0, 2, n)})
    log["user"] = pd.array(rng.integers(-50, 15_000, n), "Int64")
    log.loc[::97, "user"] = None
    path, out = tmp_path / "log.parquet", tmp_path / "fit [1]"
    log.to_parquet(path)
    steps = [{"op": op, "columns": "user"} for op in OPS]
    steps.append({"op": "scale", "columns": "user_count"})
    logsieve.transform.fit(path, steps, label="y", unit="id", shards=3, out=out)
    assert (out / "transforms.json").stat().st_size < 4_000
    assert sorted(p.name for p in out.iterdir()) == [
        "_logsieve.json",
        "held_out",
        "transforms.json",
        "vocabularies",
    ]

    made = logsieve.transform.apply(path, out, out_of_fold=False).toPandas()
    made = made.sort_values("id", ignore_index=True)
    user = log.user.astype(float)
    counts = user.value_counts()
    assert_allclose(made.user_ordinal, user.rank(method="dense") - 1)
    assert_allclose(made.user_count, user.map(counts).fillna(user.isna().sum()))
    assert_allclose(made.user_count_rank, user.map(counts.rank(method="min", ascending=False)))
    assert_allclose(made.user_woe, user.fillna(0.5).map(woe_of(user.fillna(0.5), log.y)))
    assert_allclose(made.user_count_scale.agg(["mean", "std"]), [0, 1], atol=1e-4)

    held = logsieve.transform.apply(path, out).toPandas().sort_values("id")
    own = folds_of(log.id, 5) == 4
    encoder = TargetEncoder(smooth=20).fit(user[~own].to_frame(), log.y[~own])
    assert_allclose(held.user_target[own], encoder.transform(user[own].to_frame()).ravel())
