"""A number is the same number as a float32, as a float64 and in any spelling of a text file."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import logsieve

STORED = Path(__file__).parent / "stored"
LABELS = [int(digit) for digit in "0001001101111110"]


@pytest.mark.parametrize(("fit", "apply"), [("parquet", "csv"), ("csv", "parquet")])
def test_float32_and_text_give_the_same_columns(applied, tmp_path, fit, apply):
    values = np.array([0.1, 0.3, 0.7, 0.9])
    log = pd.DataFrame({"id": range(16), "x": values.repeat(4), "y": LABELS})
    log.to_csv(tmp_path / "log.csv", index=False)
    log.astype({"x": "float32"}).to_parquet(tmp_path / "log.parquet")
    steps = [{"op": op, "columns": "x"} for op in ("woe", "rank", "ordinal", "identity")]
    steps += [
        {"op": "target", "columns": "x", "smoothing": 0},
        {"op": "bin", "columns": "x", "bins": 3},
        {"op": "binarize", "columns": "x", "threshold": 0.3},
        {"op": "impute", "columns": "x", "outliers": 0.3},
        {"op": "scale", "columns": "x", "method": "min_max"},
        {"op": "bin", "columns": "twice", "edges": [0.6, 1.4]},
    ]
    train, later = tmp_path / f"log.{fit}", tmp_path / f"log.{apply}"
    made = applied(train, steps, later, label="y", derive="twice=2 * x")[::4]
    clicks = np.array([1, 2, 3, 3])
    assert_allclose(made.x_woe, np.log(clicks / 9 / ((4 - clicks) / 7)))
    assert_allclose(made.x_target, clicks / 4)
    assert made.x_rank.tolist() == [0.125, 0.375, 0.625, 0.875]
    assert made.x_bin.tolist() == made.twice_bin.tolist() == [0, 1, 2, 2]
    assert made.x_ordinal.tolist() == [0, 1, 2, 3]
    assert made.x_binarize.tolist() == [0, 0, 1, 1]
    # 0.1 and 0.9 lie exactly on the fences.
    assert made.x_identity.tolist() == made.x_impute.tolist() == values.tolist()
    assert made.x_scale.tolist() == ((values - 0.1) / (0.9 - 0.1)).tolist()


def test_sql_reads_a_float32_as_its_shortest_decimal(applied):
    rng = np.random.default_rng(0)
    spread_out = rng.choice([-1, 1], 20_000) * 10 ** rng.uniform(-13, 28, 20_000)
    special = [0, np.inf, -np.inf, np.nan, 1e-30, 3e38, 3e10, 2**25 + 16, 2**20 + 0.25]
    values = np.array([*spread_out, *2.0 ** np.arange(-43, 87), *special], np.float32)
    log = pd.DataFrame({"id": range(len(values)), "x": values})
    made = applied(log, [{"op": "identity", "columns": "x"}])
    assert_array_equal(made.x_identity, [float(str(value)) for value in values])


def test_a_float32_fit_of_the_first_release_gives_the_columns_that_it_gave(spark):
    """Its edges are widened float32 values, such as 0.30000001192092896."""
    log = pd.DataFrame({"id": range(4), "x": np.array([0.1, 0.3, 0.7, 3e10], np.float32)})
    rows = logsieve.transform.apply(log, STORED / "v1-float32").orderBy("id").collect()
    expected = json.loads((STORED / "v1-float32-columns.json").read_text())
    assert {name: [row[name] for row in rows] for name in expected} == expected


def test_a_marker_is_missing_in_every_spelling(applied, tmp_path):
    points, commas = tmp_path / "points.csv", tmp_path / "commas.csv"
    text = "id;x;n;code\n0;1.5;1;a\n1;2.5;2;a\n2;-200.0;-200.0;-200.0\n3;3.5;3;b\n"
    text += "4;-2.0e2;-200;-200\n5;4.5;3;b\n"
    points.write_text(text)
    commas.write_text(text.replace(".", ","))
    steps = [{"op": "impute", "columns": "x,n"}, {"op": "ordinal", "columns": "x,n,code"}]
    made = applied(points, steps, commas, missing=-200)
    assert made.x_impute.tolist() == [1.5, 2.5, 3, 3.5, 3, 4.5]
    assert made.n_impute.tolist() == [1, 2, 2.25, 3, 2.25, 3]
    assert_allclose(made.x_ordinal, [0, 1, np.nan, 2, np.nan, 3])
    assert_allclose(made.n_ordinal, [0, 1, np.nan, 2, np.nan, 2])
    assert_allclose(made.code_ordinal, [0, 0, np.nan, 1, np.nan, 1])
    for name in ("x", "n", "code"):
        assert made.index[made[name].isna()].tolist() == [2, 4]
