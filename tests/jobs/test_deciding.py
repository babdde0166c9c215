"""What a pipeline gates on: calibration, segments, days, the blend, and the change between runs."""

import subprocess
import sys
import zlib
from pathlib import Path

import numpy as np
import pandas as pd
from pytest import approx
from scipy.optimize import minimize
from scipy.special import expit, softmax
from sklearn.metrics import log_loss, roc_auc_score

import logsieve
from logsieve.cli.main import main
from tests import sparkless
from tests.jobs.select.planted import select
from tests.sparkless import metric, rows

RELEASED = Path(__file__).parents[1] / "stored_format" / "format-1" / "results"
AGAINST = {"score": "new", "baseline": "old"}


def scored(seed=0, n=30_000):
    rng = np.random.default_rng(seed)
    a, b, day = rng.normal(size=n), rng.normal(size=n), rng.integers(0, 4, n)
    log = pd.DataFrame({"a": a, "b": b, "country": rng.choice([*"ABCDEFGH"], n)})
    log["ts"] = pd.Timestamp("2024-05-01") + pd.to_timedelta(day * 24 + rng.integers(0, 24, n), "h")
    log["y"] = (rng.random(n) < expit(0.7 * a + 0.7 * b - 2)).astype(int)
    return log.assign(
        old=expit(0.65 * a - 1.83), other=expit(0.65 * b - 1.83), new=expit(0.7 * (a + b) - 2)
    )


def failed_on(result):
    return rows(result, "runs")[0]["failed_on"]


def test_a_challenger_that_overpredicts_does_not_simply_win():
    log = scored()
    result = sparkless.evaluate(
        log.assign(new=np.minimum(1.27 * log.new, 1)), fail_on="any", **AGAINST
    )
    row = metric(result, "calibration", "new", "comparisons")
    assert (row["verdict"], row["difference"]) == ("worse", approx(0.27, abs=0.02))
    assert metric(result, "auc", "new", "comparisons")["verdict"] == "better"
    assert failed_on(result) == ["overall"]
    assert [(d.tag, d.failed_on) for d in result.decisions if d.failed_on] == [
        ("Mixed", ["overall"])
    ]
    assert f"Calibration is {row['value']:.3f} against" in " ".join(repr(result).split())
    assert "but loses on calibration" in result._repr_html_()
    fair = sparkless.evaluate(log, fail_on="worse", segment_by="country", **AGAINST)
    assert (metric(fair, "calibration", "new", "comparisons")["verdict"], failed_on(fair)) == (
        "cannot tell",
        [],
    )


def test_a_loss_in_one_segment_is_named_and_fails():
    log = scored()
    log["new"] = (log.new * np.where(log.country == "C", 1.4, 0.95)).clip(upper=0.8)
    result = sparkless.evaluate(log, fail_on="segment", segment_by="country", **AGAINST)
    assert failed_on(result) == ["segment"]
    said = " ".join(repr(result).split())
    assert "overall, but is worse in calibration for country = C" in said
    assert "It is worse in 'C' (calibration 1." in said


def test_equal_models_rarely_fail_in_some_segment(monkeypatch):
    monkeypatch.setattr("logsieve.jobs.evaluate.measures.curves.CURVE_POINTS", 2)

    def fails(seed):
        log = scored(seed, 4_000)
        options = {
            "score": "other",
            "baseline": "old",
            "segment_by": "country",
            "fail_on": "segment",
        }
        return bool(failed_on(sparkless.evaluate(log, **options)))

    assert sum(map(fails, range(30))) <= 3


def test_each_day_is_judged_as_a_log_of_its_own():
    log = scored()
    is_third = log.ts.dt.day == 3
    log["new"] = log.new.mask(is_third, log.new[::-1].to_numpy())
    result = sparkless.evaluate(log, time="ts", parts=3, shards=2, **AGAINST)
    [row] = rows(result, "by_day", day="2024-05-03", model="new", metric="auc")
    own = log[is_third]
    assert (row["value"], row["baseline_value"]) == approx(
        [roc_auc_score(own.y, own[n]) for n in ("new", "old")], abs=1e-3
    )
    assert "ahead in AUC on 3 of 4 days, and clearly worse on '2024-05-03'" in " ".join(
        repr(result).split()
    )
    assert list(result.runs.scan_purposes[0]) == ["span", "scan"]
    sparkless.assert_same_tables(
        result,
        sparkless.evaluate(log, **AGAINST),
        ignoring=["by_day", "ci_low", "ci_high", "p_value", "p_value_within", "verdict"],
    )


def test_the_command_exits_with_3_after_writing(spark, tmp_path, capsys):
    scored(n=5_000).to_parquet(tmp_path / "log.parquet", coerce_timestamps="us")
    words = [
        "evaluate",
        str(tmp_path / "log.parquet"),
        "--label",
        "y",
        "--fail-on",
        "any",
        "--time",
        "ts",
    ]
    assert main([*words, "--score", "new", "--baseline", "old", "--out", str(tmp_path / "a")]) == 0
    assert main([*words, "--score", "old", "--baseline", "new", "--out", str(tmp_path / "b")]) == 3
    assert "error: --fail-on overall: old loses to new on AUC" in capsys.readouterr().err
    assert logsieve.load(tmp_path / "b").by_day.day.nunique() == 4


def test_the_blend_is_the_best_of_all_models():
    log, names = scored(), ["old", "other", "third"]
    log["third"] = expit(0.4 * (log.a + log.b) - 1.7)
    blend = sparkless.diversity(log, score=names, parts=3).blend.set_index("model").loc[names]
    best = minimize(lambda free: log_loss(log.y, log[names] @ softmax(free)), np.zeros(3), tol=1e-9)
    assert blend.weight.tolist() == approx(softmax(best.x), abs=0.01)
    assert blend.loss.tolist() == approx([log_loss(log.y, log[name]) for name in names])
    assert best.fun - 1e-6 <= blend.blend_loss.iloc[0] < best.fun + 3e-4

    pair = sparkless.diversity(log, score="old,other")
    assert pair.blend.weight.tolist() == approx([0.5, 0.5], abs=0.1)
    assert 0 < pair.blend.ci_low[0] < pair.blend.gain[0] < pair.blend.ci_high[0]
    enough = sparkless.diversity(log, score="old,other,new")
    assert (enough.blend.model[0], enough.blend.weight.tolist()) == ("new", [1, 0, 0])
    assert "One model is enough: new." in repr(enough)
    numbers = sparkless.diversity(
        {"y": 0.7 * log.a + 0.3 * log.b, "a": log.a, "b": log.b}, score="a,b"
    )
    assert numbers.blend.weight.tolist() == approx([0.7, 0.3], abs=1e-4)


def test_compare_says_what_changed_beyond_noise(tmp_path, capsys):
    def compared(job, first, second, *options):
        for name, log, own in (("before", first, options[0]), ("after", second, options[-1])):
            job(log, **own).write(tmp_path / name, overwrite=True)
        assert main(["compare", str(tmp_path / "before"), str(tmp_path / "after")]) == 0
        return capsys.readouterr().out

    first, second, screening = scored(0), scored(1), {"features": "a,b,country"}
    assert "Features: no change beyond noise" in compared(
        sparkless.screen, first, second, screening
    )
    assert "Metrics: no change beyond noise" in compared(sparkless.evaluate, first, second, AGAINST)
    broken = second.assign(b=second.b[::-1].to_numpy(), new=second.old)
    said = compared(sparkless.screen, first, broken, screening, {"features": "a,b", "buckets": 8})
    assert all(
        part in said for part in ("buckets: 16 → 8", "Gone: 'country'", "b: keep → noise; gain 5")
    )
    assert "  a:" not in said
    holed = second.assign(a=second.a.mask(second.country == "A"))
    assert "a: coverage 100% → 87." in compared(sparkless.screen, first, holed, screening)
    said = compared(sparkless.evaluate, first, broken, AGAINST)
    assert "new: AUC 0.7" in said
    assert "old:" not in said


def test_the_releases_runs_load_and_compare_without_java():
    runs = [str(RELEASED / job / "out") for job in ("screen", "evaluate")]
    code = "import sys, logsieve; from logsieve.cli.main import main\n"
    code += (
        "print(len(logsieve.load(sys.argv[1]).features), repr(logsieve.load(sys.argv[2]))[:3])\n"
    )
    code += "sys.exit(sum(main(['compare', one, one]) for one in sys.argv[1:]))"
    done = subprocess.run(
        [sys.executable, "-c", code, *runs], capture_output=True, text=True, env={}
    )
    assert (done.returncode, done.stdout[:2]) == (0, "3 "), done.stderr
    assert "Metrics: no change beyond noise" in done.stdout


def test_select_within_segments_and_groups(tmp_path):
    log = scored(n=8_000)[["a", "b", "country"]].assign(country=lambda log: log.country < "E")
    noise = np.random.default_rng(1).logistic(size=len(log))
    log["y"] = np.where(log.country, 2 * log.a, 2 * log.b) > noise
    result = select(log, segment_by="country", top=1, method="gain,mrmr")
    chosen = {
        (row["segment"], row["feature"]) for row in rows(result, "selection") if row["segment"]
    }
    assert chosen == {("true", "a"), ("false", "b")}

    log["query"] = log.index // 10
    log["a"] = log.groupby("query").a.transform("first")
    log["y"] = 3 * log.a + log.b > noise
    options = {"features": "a,b", "top": 2, "method": "gain,forward,gbdt"}
    assert {row["feature"] for row in rows(select(log, **options), "selection", step=1)} == {"a"}
    within = select(log, group="query", **options)
    assert not rows(within, "selection", method="gain", feature="a")[0]["helps"]
    assert {row["feature"] for row in rows(within, "selection", step=1)} == {"b"}


def test_select_hands_its_choice_to_transform(spark, tmp_path):
    log, config = scored(n=4_000), tmp_path / "steps.yaml"
    logsieve.select(log, "y", features="a,b,country", in_use="country", write_transforms=config)
    made = logsieve.transform.fit(log, config=config).columns
    assert [name.partition("_")[0] for name in made] in (
        ["country", "a", "b"],
        ["country", "b", "a"],
    )


def test_mlflow_gets_the_run_and_a_model_that_it_loads(spark, tmp_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{tmp_path}/mlflow.db")
    monkeypatch.chdir(tmp_path)
    import mlflow

    log, client = scored(n=2_000).rename(columns={"new": "new (v2)!"}), mlflow.MlflowClient()
    result = logsieve.evaluate(log, "y", score="new*", baseline="old", mlflow="clicks")
    experiment = client.get_experiment_by_name("clicks").experiment_id
    [run] = client.search_runs([experiment])
    assert (run.info.status, run.data.params["baseline"]) == ("FINISHED", "old")
    logged = f"new _v2__-{zlib.crc32(b'new (v2)!'):08x}/auc"
    assert run.data.metrics[logged] == metric(result, "auc", "new (v2)!")
    stored = Path(client.download_artifacts(run.info.run_id, "."))
    assert len(pd.read_parquet(stored / "tables" / "metrics.parquet")) == len(result.metrics)
    assert "Model evaluation" in (stored / "report.html").read_text("utf-8")

    steps = [{"op": "target", "columns": "country"}]
    logsieve.transform.fit(log, steps, label="y", mlflow="clicks", out=tmp_path / "fit")
    [model] = client.search_logged_models([experiment])
    rows_in = log[["country"]][:5]
    expected = logsieve.transform.load(tmp_path / "fit").transform(rows_in)
    rows_in.to_csv(tmp_path / "rows.csv", index=False)
    predict = ["models", "predict", "-m", model.model_uri, "-i", "rows.csv", "-t", "csv"]
    done = subprocess.run(
        [sys.executable, "-m", "mlflow", *predict, "--env-manager", "local"],
        capture_output=True,
        text=True,
    )
    assert str(expected.country_target[0]) in done.stdout, done.stderr
