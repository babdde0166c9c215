"""The stages for scikit-learn and for Spark ML."""

import pickle
import tempfile

import numpy as np
import pandas as pd
import pytest
from pyspark.ml import Pipeline, PipelineModel
from pyspark.ml.classification import LogisticRegression as SparkLogisticRegression
from pyspark.ml.linalg import Vectors
from pyspark.sql import DataFrameWriter, Row
from pytest import approx
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator

from logsieve.jobs.transform import main
from logsieve.transform import Selector, SparkSelector, SparkTransformer, Transformer, load

STEPS = [{"op": "target", "columns": ["site", "user"]}, {"op": "scale", "columns": ["x", "noise"]}]


@pytest.fixture(scope="module")
def log():
    rng, n = np.random.default_rng(0), 3_000
    site, x = rng.integers(0, 8, n), rng.normal(size=n)
    columns = {"site": np.char.add("s", site.astype(str)), "x": x, "noise": rng.normal(size=n)}
    columns["user"] = np.char.add("u", rng.integers(0, 1_500, n).astype(str))
    return pd.DataFrame(columns | {"y": (x + site / 2 + rng.logistic(size=n) > 2).astype(int)})


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("estimator", [Transformer, Selector])
def test_scikit_learns_own_checks(spark, estimator):
    check_estimator(estimator())


def test_a_scikit_learn_pipeline_is_out_of_fold_and_pickles(spark, log):
    x, y = log.drop(columns="y").set_axis(log.index[::-1]), log.y
    transformer = Transformer(STEPS).set_output(transform="pandas")
    trained = transformer.fit_transform(x, y)
    assert list(trained) == ["site_target", "user_target", "x_scale", "noise_scale"]
    assert trained.index.equals(x.index)
    assert trained.x_scale.tolist() == approx(((x.x - x.x.mean()) / x.x.std(ddof=0)).tolist())
    assert roc_auc_score(y, trained.user_target) < 0.55
    assert roc_auc_score(y, transformer.transform(x).user_target) > 0.8

    pipeline = make_pipeline(transformer, Selector(), LogisticRegression()).fit(x, y)
    assert pipeline[:-1].get_feature_names_out().tolist() == ["site_target", "x_scale"]
    again = pickle.loads(pickle.dumps(pipeline))
    assert again.predict_proba(x[:5]) == approx(pipeline.predict_proba(x[:5]))
    assert Selector(top=1).fit(x, y).transform(x).shape == (len(x), 1)


def test_a_spark_pipeline_is_out_of_fold_and_is_saved(spark, log, tmp_path):
    frame = spark.createDataFrame(log)
    stages = [
        SparkTransformer(STEPS, label="y"),
        SparkSelector(label="y", features="*_target,*_scale", outputCol="features"),
        SparkLogisticRegression(labelCol="y", maxIter=5),
    ]
    Pipeline(stages=stages).save(str(tmp_path / "pipeline"))
    model = Pipeline.load(str(tmp_path / "pipeline")).fit(frame)
    assert set(model.stages[1].columns) == {"site_target", "x_scale"}
    model.save(str(tmp_path / "model"))
    made, again = (
        one.transform(frame).select("x", "site_target", "probability").orderBy("x").collect()
        for one in (model, PipelineModel.load(str(tmp_path / "model")))
    )
    assert made == again
    assert len({row.site_target for row in made}) == 8 * 5
    later = model.transform(frame.withColumn("x", frame.x + 1))
    assert later.select("site_target").distinct().count() == 8


def test_a_stage_leaves_no_gap_in_the_first_period(spark, log):
    x = log[["site"]].assign(ts=pd.date_range("2024-05-01", periods=len(log), freq="5min"))
    made = Transformer([{"op": "target", "columns": "site"}]).fit_transform(x, log.y)
    assert made[:288, 0] == approx(log.y.mean())
    first = log[:288].assign(excess=log.y - log.y[:288].mean()).groupby("site").excess
    expected = log.y[:288].mean() + first.sum() / (first.size() + 20)
    assert made[288:576, 0] == approx(log.site[288:576].map(expected).to_numpy())


def test_a_text_output_leaves_the_numbers_as_numbers(spark, log):
    steps = [{"op": "cross", "columns": "site,user"}, {"op": "target", "columns": "site"}]
    transformer = Transformer(steps).set_output(transform="pandas")
    x, y = log[:300].drop(columns="y").set_axis(range(300, 0, -1)), log.y[:300]
    for made in (transformer.fit_transform(x, y), transformer.transform(x)):
        assert made.site_target.dtype == float
        assert made.site_user_cross.equals(x.site + " × " + x.user)


def test_executors_need_not_see_the_drivers_folders(spark, tmp_path, monkeypatch):
    write, ours = DataFrameWriter.parquet, tmp_path / "driver"
    ours.mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(ours))

    def on_their_own_disk(writer, path, **options):
        write(writer, path.replace(str(ours), str(tmp_path / "executor")), **options)

    def track_fit(experiment, settings, write):
        write(f"file://{ours}/logged")

    monkeypatch.setattr(DataFrameWriter, "parquet", on_their_own_disk)
    monkeypatch.setattr(main, "track_fit", track_fit)
    x, steps = pd.DataFrame({"user": np.arange(24_000) // 2}), [{"op": "count", "columns": "user"}]
    pytest.importorskip("mlflow")
    assert (Transformer(steps, {"mlflow": "clicks"}).fit(x).transform(x) == 2).all()
    assert (load(ours / "logged").transform(x).user_count == 2).all()


def test_the_spark_selector_finds_dimensions_fields_and_dotted_names(spark):
    rng, n = np.random.default_rng(0), 1_500
    x = rng.normal(size=(n, 6)) * (rng.random((n, 6)) < 0.8)
    y = x[:, :5].sum(axis=1) + rng.logistic(size=n) / 2 > 0
    rows = [
        (
            Vectors.sparse(3, {1: a}) if a and not is_click else Vectors.dense(0, a, 0),
            Row(age=b, noise=f),
            c,
            [0.0, d],
            {"k": e} if e else {},
            Vectors.dense(f),
            is_click,
        )
        for (a, b, c, d, e, f), is_click in zip(x.tolist(), y.tolist(), strict=True)
    ]
    frame = spark.createDataFrame(rows, ["emb", "user", "site.size", "list", "map", "idle", "y"])
    model = SparkSelector(label="y", outputCol="emb").fit(frame)
    names = ["emb[1]", "user.age", "site.size", "list[1]", "map[k]"]
    assert sorted(model.columns) == sorted(names)
    made = model.transform(frame)
    assert made.columns == ["user", "site.size", "list", "map", "y", "emb"]
    x[x[:, 4] == 0, 4] = np.nan
    expected = x[:, [names.index(name) for name in model.columns]]
    np.testing.assert_array_equal([row.emb.toArray() for row in made.collect()], expected)
