"""The screen writes a configuration, and screens what a fit of it would add."""

import numpy as np
import pandas as pd
import pytest
import yaml

import logsieve
from logsieve import InputError
from logsieve.cli.main import main
from tests.sparkless import feature


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    rng, n = np.random.default_rng(0), 6_000
    views, site = rng.lognormal(2, 1.5, n).round(3), rng.integers(0, 12, n)
    age = rng.integers(18, 70, n) + 0.5
    logit = ((age - 44) / 20) ** 2 + 0.8 * (np.log1p(views) - 2) + 1.2 * (site % 2) - 1
    log = {
        "id": range(n),
        "clicked": np.where(rng.random(n) < 1 / (1 + np.exp(-logit)), "yes", "no"),
        "views": np.where(rng.random(n) < 0.02, -1, views),
        "site": [f"s{index}" for index in site],
        "age": age,
        "noise": rng.random(n).round(3),
    }
    path = tmp_path_factory.mktemp("loop") / "log.csv"
    pd.DataFrame(log).to_csv(path, index=False)
    return path


def test_from_the_screen_to_a_fit_and_back(spark, path, tmp_path, capsys):
    config, fitted = tmp_path / "keep.yaml", tmp_path / "fitted"
    options = {"positive": "no", "missing": "views=-1"}
    first = logsieve.screen(path, "clicked", cross="site,views", write_transforms=config, **options)
    best = feature(first, "views")["best_transform"]
    steps = yaml.safe_load(config.read_text())["transforms"]
    assert {"op": best, "columns": ["views"]} in steps
    assert {"op": "woe", "columns": ["site"]} in steps
    bucketed = [step for step in steps if "buckets" in step]
    assert bucketed == [{"op": "woe", "columns": ["age"], "buckets": 16}]
    assert "noise" not in config.read_text()
    with pytest.raises(InputError, match="already exists"):
        logsieve.screen(path, "clicked", write_transforms=config)
    with pytest.raises(InputError, match="No screen wrote"):
        logsieve.screen(path, "clicked", write_transforms=path, overwrite=True)

    assert main(["transform", "fit", str(path), f"--config={config}", f"--out={fitted}"]) == 0
    assert "12 levels" in capsys.readouterr().out
    again = logsieve.screen(path, "clicked", fitted=fitted, **options)
    promised = feature(first, "views")["pearson_transformed"]
    assert feature(again, f"views_{best}")["pearson"] == pytest.approx(promised, abs=2e-3)
    held_out = feature(again, "site_woe")["auc"]
    assert held_out == pytest.approx(feature(first, "site")["auc"], abs=0.02)
    assert not any("leak" in warning for warning in again.runs.warnings[0])
