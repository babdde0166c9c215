"""Certified and published figures, from the files as their makers saved them."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx

import logsieve
from tests.sparkless import feature, measured, rows, screen

ANOVA = {
    "SmLs01": (21, 0.482758620689655),
    "SmLs03": (2001, 0.470712773465067),
    "SmLs04": (21, 0.482758620689655),
    "SmLs06": (2001, 0.470712773465067),
    "AtmWtAg": (15.9467335677930, 0.257426544538321),
    "SiRstv": (1.18046237440255, 0.190999039051129),
}


@pytest.mark.parametrize("parts", [1, 7])
@pytest.mark.parametrize("name", ANOVA)
def test_nist_anova(data, name, parts):
    group, response = np.loadtxt(data / "nist-strd" / f"{name}.dat", skiprows=60).T
    f = measured(response, group, task="classification", parts=parts)["anova_f"]
    r2 = measured(group, response, categorical="x", parts=parts)["eta_squared"]
    assert (f, r2) == approx(ANOVA[name], rel=1e-9)


def test_nist_regression(data):
    y, x = np.loadtxt(data / "nist-strd" / "Norris.dat", skiprows=60).T
    assert measured(x, y, parts=3)["pearson"] ** 2 == approx(0.999993745883712, rel=1e-13)


def test_german_credit(spark, data):
    result = logsieve.screen(data / "german-credit" / "german.data", "_c20", no_header=True)
    found = [feature(result, name)["iv"] for name in ("_c0", "_c2", "_c3", "_c5")]
    published = [0.6660115033513336, 0.29323354739082624, 0.16919506567307835, 0.19600955690422667]
    assert found == approx(published, rel=1e-13)


def test_wine_quality(spark, data):
    result = logsieve.screen(data / "wine-quality" / "winequality-red.csv", "quality")
    expected = {"alcohol": 0.476166, "volatile acidity": -0.390558, "sulphates": 0.251397}
    expected |= {"citric acid": 0.226373, "residual sugar": 0.013732}
    assert {name: feature(result, name)["pearson"] for name in expected} == approx(
        expected, abs=1e-6
    )


def test_weka(spark, data):
    vote = logsieve.screen(data / "weka" / "vote.csv", "Class", missing="?")
    row = feature(vote, "physician-fee-freeze")
    found = (row["rank"], row["mi"] / np.log(2), row["chi2"], row["su"])
    assert found == approx((1, 0.7400327, 363.039663, 0.708862), abs=1e-6)


def test_weka_soybean_merit(spark, data):
    """CFS's merit of the published subset, from the SU of each pair among it and the class."""
    table = pd.read_csv(data / "weka" / "soybean.csv", dtype=str, keep_default_na=False)
    subset = [table.columns[c - 1] for c in (1, 3, 4, 7, 12, 13, 14, 15, 19, 21, 22, 26, 29, 30)]
    relevance = logsieve.screen(data / "weka" / "soybean.csv", "class", features=subset).features.su
    redundancy = sum(screen(table[subset], name).features.su.sum() for name in subset)
    assert relevance.sum() / np.sqrt(len(subset) + redundancy) == approx(0.752028, abs=1e-6)


def test_bank_marketing(spark, data):
    result = logsieve.screen(data / "bank-marketing" / "bank-additional.csv", "y")
    row = feature(result, "duration")
    assert (row["auc"], row["pearson"]) == approx((0.821632, 0.418565), abs=1e-6)
    assert feature(result, "emp.var.rate")["type"] == "float"


def test_adult(spark, data):
    result = logsieve.screen(data / "adult" / "adult.data", "_c14", no_header=True, missing="?")
    [run] = rows(result, "runs")
    assert (run["rows_read"], run["label_mean"]) == (32_561, approx(7_841 / 32_561))
    assert feature(result, "_c1")["coverage"] == approx(1 - 1_836 / 32_561)
    assert "suspect" not in set(result.features.verdict)


def test_criteo(spark, data):
    path = data / "criteo" / "train.txt"
    result = logsieve.screen(path, "_c0", no_header=True)
    fields = np.array([line.split("\t") for line in path.read_text().splitlines()])
    for index in range(1, 40):
        row = feature(result, f"_c{index}")
        assert row["levels"] == len(set(fields[:, index]) - {""})
        assert row["coverage"] == approx((fields[:, index] != "").mean())
        assert row["type"] == ("integer" if index <= 13 else "text")
    assert rows(result, "runs")[0]["warnings"] == []


def test_avazu(spark, data):
    result = logsieve.screen(data / "avazu" / "train.csv", "click")
    assert (feature(result, "id")["levels"], feature(result, "id")["verdict"]) == (8_087, "noise")
    # Its one hour is the rows' time, and too short to hold any of it out.
    assert (rows(result, "runs")[0]["time"], feature(result, "id")["gain_basis"]) == (
        "hour",
        "rows",
    )
    with pytest.raises(logsieve.InputError, match=r"24 names.*25 fields"):
        logsieve.screen(data / "avazu" / "avazu_1w.txt", "click")


def test_avazus_ten_days_with_crosses(spark, data, tmp_path):
    (tmp_path / "log.csv").write_text("row," + (data / "avazu" / "avazu_1w.txt").read_text())
    options = {"derive": "day=hour div 100", "time": "day", "cross": ["site_id,app_id", "C1,C15"]}
    result = logsieve.screen(tmp_path / "log.csv", "click", exclude="row,id", **options)
    cross = feature(result, "site_id*app_id")
    assert (cross["rank"], cross["verdict"], cross["gain_basis"]) == (1, "keep", "time")
    combinations = pd.read_csv(tmp_path / "log.csv")[["C1", "C15"]].drop_duplicates()
    assert feature(result, "C1*C15")["levels"] == len(combinations)


def test_open_bandit(spark, data):
    result = logsieve.screen(data / "open-bandit" / "men.csv", "click")
    assert rows(result, "runs")[0]["time"] == "timestamp"
    assert feature(result, "propensity_score")["verdict"] == "constant"
    assert feature(result, "_c0")["levels"] == 10_000
