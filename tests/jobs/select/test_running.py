"""Mistakes, the terminal, and real Spark tasks."""

from unittest import mock

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pytest import approx

import logsieve
from logsieve import InputError
from logsieve.cli.main import main
from tests.jobs.select.planted import planted, select, steps

FORWARD = {"method": "forward"}
WEIGHED = FORWARD | {"negative_rate": 0.5}
BY_SHOP = {"segment_by": "shop", "top": 1}
BEFORE_THE_SCAN = [
    ({"method": "mrnr"}, r"--method must be among gain, .*did you mean 'mrmr'"),
    ({"top": 0}, "--top must be at least 1, not 0"),
    ({"budget": 10}, "--budget acts only on --method exhaustive"),
    ({"method": "tree", "model": "gbdt"}, "--model acts only on"),
    ({"relevance": "mi"}, "--relevance acts only on --method mrmr"),
    ({"in_use": "slop"}, "Did you mean 'slope'"),
    ({"in_use": "y"}, "'y' is not a feature"),
    ({"in_use": "slope", "exclude": "slope"}, "--exclude leaves it out"),
    ({"sample_rows": 10**7}, "--sample-rows can be 2,777,777 at most"),
    ({"method": "exhaustive", "top": 4, "budget": 100}, "4 of 9 features has 126 subsets.*to 135"),
    (FORWARD | {"top": 5, "budget": 14}, "needs to train 15 subsets"),
    (FORWARD | {"model": "forrest"}, "Did you mean 'forest'"),
    (FORWARD | {"model": "sklearn.tree.Nothing"}, "cannot be imported"),
    (FORWARD | {"model": "json.JSONDecoder"}, "or a scikit-learn estimator"),
    (FORWARD | {"model_option": "depth"}, "must be NAME=VALUE"),
]
AFTER_THE_SCAN = [
    (FORWARD | {"metric": "rmse"}, "does not fit the label, which has classes"),
    (FORWARD | {"model": "tree", "model_option": "maxdepth=3"}, "Did you mean 'max_depth'"),
    (FORWARD | {"model": "tree", "model_option": "max_depth=-3"}, "cannot be fitted.*max_depth"),
    (FORWARD | {"model": "sklearn.svm.LinearSVC"}, "classifier with predict_proba"),
    (WEIGHED | {"model": "sklearn.neighbors.KNeighborsClassifier"}, "takes no sample_weight"),
    ({"features": "constant"}, "nothing to choose from"),
    ({"features": "site", "method": "cfs", "relevance": "pearson"}, "needs numeric features"),
]


@pytest.mark.parametrize(("options", "message"), BEFORE_THE_SCAN)
def test_mistakes_that_need_no_scan(options, message):
    no_scan = mock.patch("logsieve.jobs.run.Run.scan", side_effect=AssertionError)
    with no_scan, pytest.raises(InputError, match=message):
        select(planted(rows=60), **options)


@pytest.mark.parametrize(("options", "message"), AFTER_THE_SCAN)
def test_mistakes_that_show_in_the_rows(options, message):
    with pytest.raises(InputError, match=message):
        select(planted(rows=300), **options)


def test_a_glob_in_use_may_take_in_the_label_and_excluded_columns():
    log = planted(rows=600)
    log |= {"slope_label": log.pop("y")}
    by_glob = select(log, "slope_label", in_use="s*", exclude="site", top=2)
    assert list(by_glob.runs.in_use[0]) == ["slope"]
    assert steps(by_glob) == steps(
        select(log, "slope_label", in_use="slope", exclude="site", top=2)
    )


def test_a_vast_exhaustive_search_is_counted():
    columns = {f"x{i}": [0.0, 1.0] for i in range(200)} | {"y": [0, 1]}
    with pytest.raises(InputError, match="has 22,451,004,309,013,280 subsets"):
        select(columns, method="exhaustive")


def test_the_terminal_shows_where_features_stop_helping():
    log = planted() | {"[bold]leak\x1b[2J": planted()["y"]}
    lines = repr(select(log, top=6, exclude="*leak*")).splitlines()
    [rule] = [at for at, line in enumerate(lines) if "enough" in line]
    assert (lines[rule - 1].split()[0], lines[rule + 1].split()[0]) == ("4", "5")
    assert "Select  Use 4 features: " in "".join(lines)
    assert "all 3,000 rows" in "".join(lines)

    text = repr(select(log, method="Gain, mrmr_quotient", top=3, sample_rows=500))
    assert text.splitlines()[2].split() == ["#", "gain", "gain", "mrmr-quotient", "gain"]
    assert "500 sampled rows" in text
    assert r"suspects a leak in '[bold]leak\x1b[2J'" in text
    assert "\x1b" not in text


def test_from_the_command_line_with_subsets_as_spark_tasks(spark, tmp_path, capfd):
    log = planted()
    pq.write_table(pa.table(log), tmp_path / "log.parquet")
    (tmp_path / "select.yaml").write_text("method: [gain, forward]\nmetric: auc\nin_use: site\n")
    arguments = [tmp_path / "log.parquet", "--label", "y", "--config", tmp_path / "select.yaml"]
    assert main(["select", *map(str, [*arguments, "--top", 3, "--out", tmp_path / "out"])]) == 0
    assert "forward: training" in capfd.readouterr().err

    written = pd.read_parquet(tmp_path / "out" / "selection")
    expected = select(log, method="gain,forward", metric="auc", in_use="site", top=3)
    assert written.feature.tolist() == steps(expected)
    assert written.score.tolist() == approx(steps(expected, "score"), rel=1e-4)
    assert len(pd.read_parquet(tmp_path / "out" / "features")) == 9


def test_a_model_that_fails_on_an_executor_is_the_user_s_mistake(spark):
    options = {"method": "forward", "model": "tree", "model_option": "max_depth=-3"}
    with pytest.raises(InputError, match="cannot be fitted"):
        logsieve.select(
            pd.DataFrame({"x": np.sin(np.arange(50)), "y": [0, 1] * 25}), "y", **options
        )


def test_libsvm(spark, data):
    path = data / "agaricus-libsvm" / "agaricus.txt.test"
    result = logsieve.select(path, format="libsvm", method="gain,mrmr", relevance="mi", top=5)
    assert [name[-4:] for name in steps(result, step=1)] == ["[29]"] * 2
    assert steps(result, "score", method="mrmr")[0] / np.log(2) == approx(0.530468, abs=1e-6)
    assert steps(result, "gain", method="gain")[-1] > 0.85


def test_fitted_columns_are_candidates(spark, tmp_path):
    log = pd.DataFrame(planted())[["site", "noise", "y"]]
    logsieve.transform.fit(log, [{"op": "woe", "columns": "site"}], label="y", out=tmp_path / "f")
    result = logsieve.select(log, "y", fitted=tmp_path / "f", exclude="site", top=1)
    assert steps(result) == ["site_woe"]


def test_a_segment_of_too_few_rows_gets_no_choice_and_a_warning():
    rng = np.random.default_rng(0)
    x, noise = rng.normal(size=(2, 1_000))
    log = {"x": x, "noise": noise, "y": rng.logistic(size=1_000) < 2 * x}
    result = select(log | {"shop": np.where(np.arange(1_000) < 40, "few", "many")}, **BY_SHOP)
    assert steps(result, segment="many") == ["x"]
    assert not steps(result, segment="few")
    assert any("segments 'few', which have under 100" in one for one in result.runs.warnings[0])
