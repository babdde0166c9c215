"""--history and --join in each job."""

import shlex

import pandas as pd
import pytest
from pytest import approx

import logsieve
from logsieve.cli.main import main
from logsieve.jobs.demo.sample_log import write_sample_log
from tests.sparkless import feature

HISTORY = {"time": "ts", "history": "user", "history_window": "1h,1d", "label_delay": "0s"}


@pytest.fixture(scope="module")
def log(tmp_path_factory):
    folder = tmp_path_factory.mktemp("history") / "log"
    write_sample_log(folder, rows_a_day=3_000)
    return folder


@pytest.fixture(scope="module")
def join(log):
    sites = pd.read_parquet(log).groupby("site").model_old.mean().rename("quality").reset_index()
    sites.to_csv(log.with_name("sites.csv"), index=False)
    return f"{log.with_name('sites.csv')} on site"


def test_the_planted_effect_is_found_and_chosen(spark, tmp_path):
    write_sample_log(log := tmp_path / "log")
    options = HISTORY | {"features": "user_*", "baseline": "model_new"}
    first = logsieve.screen(log, "click", **options).features.iloc[0]
    assert first.feature in ("user_since_last", "user_past_rows_1h")
    assert first.verdict == "keep"
    chosen = logsieve.select(log, "click", top=1, **options).selection.feature[0]
    assert chosen in ("user_since_last", "user_past_rows_1h")


def test_a_night_gives_the_values_of_a_screen_and_reads_only_its_days(spark, log, join, tmp_path):
    options = HISTORY | {"join": join, "features": "user_*,quality"}
    screened = logsieve.screen(log, "click", where="dt = '2024-05-04'", **options)
    for day in sorted(log.glob("dt=*")):
        (tmp_path / "log" / day.name).mkdir(parents=True)
        for file in day.iterdir():
            is_needed = day.name in ("dt=2024-05-03", "dt=2024-05-04")
            content = file.read_bytes() if is_needed else b"damaged"
            (tmp_path / "log" / day.name / file.name).write_bytes(content)
    night = {"date": "2024-05-04", "date_column": "dt", "out": tmp_path / "out"}
    result = logsieve.nightly(tmp_path / "log", "click", **night, **options)
    assert len(result.features) == 8
    for name in screened.features.feature:
        for measure in ("coverage", "auc", "pearson"):
            assert feature(result, name)[measure] == approx(feature(screened, name)[measure])
    later = night | {"date": "2024-05-05", "window": 2}
    with pytest.raises(logsieve.InputError, match="--label-delay"):
        logsieve.nightly(log, "click", **later, **options | {"label_delay": "1h"}, moved=True)
    with pytest.raises(logsieve.InputError, match=r"--history-window of 'user' as '1d'.* 'all'"):
        logsieve.nightly(log, "click", **later, **options | {"history_window": "last3"}, moved=True)


@pytest.mark.parametrize("is_fitted", [False, True], ids=["own", "fitted"])
def test_a_night_looks_back_over_every_day_for_a_window_that_is_no_span(
    spark, log, tmp_path, is_fitted
):
    options = HISTORY | {"history_window": "all,last3,decay1d"}
    screened = logsieve.screen(
        log, "click", where="dt = '2024-05-04'", features="user_*", **options
    )

    def night(date, **options):
        if is_fitted:
            fit = {"label": "click", "out": tmp_path / "fit", "overwrite": True}
            logsieve.transform.fit(log, [], **fit, **options)
            options = {"fitted": tmp_path / "fit"}
        where = {"date": date, "date_column": "dt", "out": tmp_path / "out"}
        return logsieve.nightly(log, "click", features="user_*", **where, **options)

    result = night("2024-05-04", **options)
    assert set(result.features.feature) == set(screened.features.feature)
    for name in screened.features.feature:
        for measure in ("coverage", "mean", "max", "pearson"):
            assert feature(result, name)[measure] == approx(feature(screened, name)[measure])
    rows = pd.read_parquet(log).astype({"dt": str})
    earlier = rows.groupby("user").ts.rank(method="min") - 1
    expected = earlier[rows.dt == "2024-05-04"].mean()
    assert feature(result, "user_past_rows_all")["mean"] == approx(expected)
    with pytest.raises(logsieve.InputError, match="--label-delay of 'user' as '0s'"):
        night("2024-05-05", **options | {"label_delay": "1h"})


def test_the_training_data_holds_the_values_that_were_screened(spark, log, join, tmp_path):
    config, fitted, out = (str(tmp_path / name) for name in ("steps.yaml", "fitted", "rows"))
    options = HISTORY | {"join": join, "features": "user_*,quality", "label_delay": "10m"}
    screened = logsieve.screen(log, "click", write_transforms=config, **options)
    assert main(["transform", "fit", str(log), "--config", config, "--out", fitted]) == 0
    assert main(["transform", "apply", str(log), "--fitted", fitted, "--out", out]) == 0
    again = logsieve.screen(out, "click", time="ts", features=[*screened.features.feature])
    for name in screened.features.feature:
        for measure in ("gain", "auc", "pearson"):
            assert feature(again, name)[measure] == approx(feature(screened, name)[measure])

    # Earlier rows serve as warm-up here too, and a log with one class reads as the fit's did.
    last = "dt = '2024-05-05'"
    late = logsieve.transform.apply(log, fitted, where=last).toPandas()
    whole = spark.read.parquet(out).where(last).toPandas()
    assert late.user_past_rate_1d.sum() == approx(whole.user_past_rate_1d.sum())
    unclicked = logsieve.transform.apply(spark.read.parquet(str(log)).where("click = 0"), fitted)
    assert unclicked.selectExpr("max(user_past_sum_1d)").first()[0] == 0


def test_a_model_is_judged_by_a_joined_segment(spark, log, join):
    options = {"join": join, "derive": "is_good=quality > 0.1", "segment_by": "is_good"}
    result = logsieve.evaluate(log, "click", score="model_new", **options)
    assert set(result.metrics.segment.dropna()) == {"true", "false"}


PUBLIC = {
    "taobao-ad/train_sample.csv": "--label clk --time time_stamp --history userid",
    "open-bandit/men.csv": "--label click --time timestamp --history item_id --features item_id*",
    "avazu/train.csv": "--label click --time hour --history site_id --features site_id*",
}


@pytest.mark.parametrize("name", PUBLIC)
def test_public_logs(spark, data, tmp_path, name):
    flags = shlex.split(f"{PUBLIC[name]} --history-window 1h,7d,all --label-delay 30m")
    assert main(["screen", str(data / name), *flags, "--out", str(tmp_path / "out")]) == 0
    assert pd.read_parquet(tmp_path / "out" / "features").feature.str.contains("_past_").sum() == 9
