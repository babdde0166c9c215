"""Lists, maps and vectors give what their flat spelling gives."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from pytest import approx

from tests.sparkless import assert_same_tables, feature, measured, rows, screen

N = 6_000


@pytest.fixture(scope="module")
def baskets():
    rng = np.random.default_rng(0)
    items = [[f"i{i}" for i in rng.integers(0, 12, size)] for size in rng.integers(0, 5, N)]
    return items, [int(rng.random() < 0.2 + 0.4 * ("i3" in basket)) for basket in items]


def test_each_of_m_items_gets_a_share_of_one_in_m(baskets):
    items, y = baskets
    row = measured(items, y, parts=3, shards=2)
    flat = pd.DataFrame({"x": items, "y": y, "w": [1 / max(len(b), 1) for b in items]}).explode("x")
    expected = measured(pa.array(flat.x, from_pandas=True), flat.y.to_numpy(), w=flat.w.to_numpy())
    for name in ("mi", "iv", "auc", "coverage", "levels"):
        assert row[name] == approx(expected[name]), name
    assert (row["type"], row["verdict"]) == ("list", "keep")


def test_a_delimited_list_is_the_same_list(baskets):
    items, y = baskets
    delimited = screen({"x": [" ^".join(b) or None for b in items], "y": y}, lists="x=^")
    assert_same_tables(delimited, screen({"x": items, "y": y}))


def test_an_item_repeated_in_its_row_is_no_evidence():
    assert measured([[i, i, i] for i in range(400)], [0, 1] * 200)["gain"] == 0


def test_lists_of_noise_are_noise():
    rng = np.random.default_rng(1)
    lists = {
        f"l{i}": [list(rng.integers(0, 3 + i**3, n)) for n in rng.integers(0, 4, 2_000)]
        for i in range(20)
    }
    assert (
        screen(lists | {"y": rng.integers(0, 2, 2_000)}).features.verdict == "noise"
    ).mean() >= 0.95


@pytest.mark.parametrize(
    "options", [{}, {"weight": "w", "baseline": "p", "unit": "u"}, {"label": "amount"}], ids=str
)
@pytest.mark.parametrize("shape", ["vector", "numbers", "words"])
def test_dimensions_are_measured_like_columns(shape, options):
    rng = np.random.default_rng(2)
    values = np.stack([rng.normal(size=N), rng.integers(1, 4, N), np.ones(N)], axis=1)
    absent = rng.random(values.shape) < [0.1, 0.5, 0.9]
    signal = (values * ~absent).sum(axis=1) + rng.normal(size=N)
    rest = {
        "y": signal > 2,
        "amount": signal,
        "w": rng.exponential(size=N),
        "p": rng.random(N),
        "u": np.arange(N) // 9,
    }
    void = np.arange(N) % 50 == 0
    if shape == "vector":
        column = pa.array((values * ~absent).tolist(), mask=void)
        flat = np.where(void[:, None], np.nan, values * ~absent).T
    else:
        values = values if shape == "numbers" else np.char.add("v", values.round().astype(str))
        pairs = [
            [(i, v) for i, v in enumerate(row) if not gone[i]]
            for row, gone in zip(values.tolist(), absent, strict=True)
        ]
        column = pa.array(pairs, pa.map_(pa.int32(), pa.array(values[0]).type), mask=void)
        flat = [pa.array(v, mask=gone | void) for v, gone in zip(values.T, absent.T, strict=True)]
    options = options | {"features": "x*", "sample_rows": 0}
    assert_same_tables(
        screen({"x": column, **rest}, parts=4, shards=2, **options),
        screen({f"x[{i}]": one for i, one in enumerate(flat)} | rest, **options),
    )


def test_of_many_dimensions_the_promising_ones_are_listed():
    rng, n = np.random.default_rng(3), 20_000
    keys = rng.integers(10, 1_000_000, (n, 10)) // 10 * 10 + np.arange(10)
    values = np.ones(keys.shape)
    keys[:, 0], values[:, 0] = 0, rng.integers(1, 3_000, n)
    keys[:, 1], values[:, 1] = 1, rng.integers(1, 4, n)
    keys[:, 2] = np.where(rng.random(n) < 0.02, 2, keys[:, 2])
    chance = 0.05 + values[:, 0] / 20_000 + 0.1 * (values[:, 1] == 2) + 0.3 * (keys[:, 2] == 2)
    column = pa.MapArray.from_arrays(np.arange(n + 1) * 10, keys.ravel(), values.ravel())
    columns = {"x": column, "y": rng.random(n) < chance}
    result = screen(columns, top_dimensions=20, parts=3, shards=3)
    assert set(result.features.feature[:3]) == {"x[0]", "x[1]", "x[2]"}
    assert f"Of the {len(np.unique(keys)):,} dimensions" in rows(result, "runs")[0]["warnings"][0]
    assert feature(result, "x[2]")["verdict"] == "keep"
    assert_same_tables(result, screen(columns, top_dimensions=20))
