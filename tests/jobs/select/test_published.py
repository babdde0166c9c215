"""Published selections, from the files as their makers saved them where time allows."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx

import logsieve
from tests.jobs.select.planted import select, steps

# Those that repeat another, which in Guyon's design are the 20 that bear on the class.
MADELON = {28, 48, 64, 105, 128, 153, 241, 281, 318, 336, 338, 378, 433, 442, 451, 453, 455, 472}
MADELON |= {475, 493}


def genes(*numbers):
    return [f"v{number}" for number in numbers]


def test_peng_colon(data):
    table = pd.read_csv(data / "peng-mrmr" / "test_colon_s3.csv")
    result = select(dict(table.items()), "class", method="mrmr,mrmr-quotient", relevance="mi")
    by_difference = genes(765, 1582, 1672, 513, 1671, 1325, 1381, 1972, 1423, 1412)
    by_quotient = genes(765, 1123, 1772, 286, 467, 377, 513, 1325, 1972, 1412)
    assert steps(result, method="mrmr") == by_difference
    assert steps(result, method="mrmr-quotient") == by_quotient


def test_peng_lung(data):
    table = pd.read_csv(data / "peng-mrmr" / "test_lung_s3.csv")
    options = {"task": "classification", "method": "mrmr", "relevance": "mi"}
    found = steps(select(dict(table.items()), "class", **options))
    assert found == genes(23, 126, 244, 133, 243, 30, 151, 167, 19, 270)


@pytest.mark.parametrize(
    ("name", "merit", "columns"),
    [
        ("vote", 0.708862, [4]),
        ("soybean", 0.752028, [1, 3, 4, 7, 12, 13, 14, 15, 19, 21, 22, 26, 29, 30]),
    ],
)
def test_weka_cfs(spark, data, name, merit, columns):
    path = data / "weka" / f"{name}.csv"
    result = logsieve.select(path, "class", method="cfs", relevance="mi", missing="?")
    header = pd.read_csv(path, nrows=0).columns.tolist()
    assert sorted(header.index(feature) + 1 for feature in steps(result)) == columns
    assert steps(result, "score")[-1] == approx(merit, abs=1e-6)


def test_a_tree_wrapper_finds_madelon(data):
    x = np.loadtxt(data / "madelon" / "madelon_train.data")
    columns = {str(index): values for index, values in enumerate(x.T)}
    columns["y"] = np.loadtxt(data / "madelon" / "madelon_train.labels")
    result = select(columns, method="forward", model="tree", top=6, budget=600)
    assert len(MADELON.intersection(map(int, steps(result)))) >= 5
    assert steps(result, "subsets")[0] <= 600
    assert "102 of 500 features" in result.runs.warnings[0][0]
