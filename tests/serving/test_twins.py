"""Every step gives the same values without Spark as with it."""

import json
import pickle
import subprocess
import sys
from datetime import date, datetime, timedelta, timezone
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx
from sklearn.utils import murmurhash3_32

import logsieve
from logsieve.features.steps.level_ops import murmur3
from logsieve.jobs.transform.steps import OPS

STORED = Path(__file__).parents[1] / "jobs" / "transform" / "stored"
WITHOUT_PACKAGES = """
import json, sys
class Absent:
    def find_spec(self, name, *_):
        if name in ("pyspark", "py4j", "pandas", "sklearn", "scipy", "rich", "jinja2"):
            raise ModuleNotFoundError(name)
sys.meta_path.insert(0, Absent())
import logsieve
fit = logsieve.transform.load(sys.argv[1])
"""
NOON = datetime(2024, 5, 1, 12, tzinfo=timezone.utc)
ODD_NUMBERS = [np.nan, np.inf, -np.inf, -0.0, -1.0, -200.0, 1e-5, 1.5e7 + 0.5, 1e19, 0.3]
# By column: its type, the values that the fit sees, and those that only later rows have.
COLUMNS = {
    "x": (pa.float64(), [*np.linspace(-3, 9, 40).round(3), np.nan], ODD_NUMBERS),
    "z": (pa.float64(), [0.0, 1.0, 2.0, 2.5, 1e-5, 3e8 + 0.25], ODD_NUMBERS),
    "f": (pa.float32(), [0.1, 0.3, 0.7, 2.0, 1e-4], [np.nan, np.inf, 0.30000004, -200.0]),
    "n": (pa.int64(), [0, 1, 2, 7, -200, 2**63 - 1, 2**53 + 1], [2**63 - 2, 2**53, -(2**63), 3]),
    "s": (
        pa.string(),
        ["a", "B", "a/b/c", "点击/x", "", "?", "a × b"],
        ["é~\\", "(missing)", "//"],
    ),
    "b": (pa.bool_(), [True, False], []),
    "d": (pa.date32(), [date(2024, 5, 1), date(1969, 12, 31)], [date(2030, 1, 1)]),
    "t": (
        pa.timestamp("us", "UTC"),
        [NOON, NOON + timedelta(seconds=0.25)],
        [NOON.replace(hour=0)],
    ),
    "m": (pa.decimal128(12, 2), [Decimal("7.00"), Decimal("0.30")], [Decimal("-200.00")]),
    "raw": (pa.binary(), [b"\x00\xff", b"ab"], [b""]),
}
NUMBERS, ALL = ["x", "f", "n", "b", "t", "m"], [name for name in COLUMNS if name != "x"]
STEPS = [
    *({"op": op, "columns": NUMBERS} for op in ("identity", "log1p", "expm1", "sqrt", "square")),
    *({"op": op, "columns": NUMBERS} for op in ("rank", "clip", "binarize", "bin", "scale")),
    {"op": "impute", "columns": ["x", "z"], "outliers": 0.2},
    {"op": "cross", "columns": ["x", "z", "f"], "operator": ["+", "-", "*", "/"]},
    {"op": "row_stats", "columns": ["x", "z", "f", "b"]},
    *({"op": op, "columns": ["x", "u"], "sample_rows": 60} for op in ("tsne", "lle", "spectral")),
    *({"op": op, "columns": ALL} for op in ("ordinal", "count", "hash")),
    {"op": "count_rank", "columns": ["s", "id"]},
    {"op": "one_hot", "columns": ["n", "b"]},
    {"op": "one_hot", "columns": "s", "top": 2},
    {"op": "hierarchical", "columns": "s", "separator": "/", "depth": 3},
    {
        "op": "hierarchical",
        "columns": ["s", "n"],
        "lengths": [1, 3],
        "prefixes": False,
        "name": "{column}_part",
    },
    {"op": "cross", "columns": ["s", "n", "x_bin"], "name": "three"},
    {"op": "target", "columns": ["three", "s", "x", "t", "id"]},
    {"op": "woe", "columns": ["n", "z"]},
    {"op": "scale", "columns": "s_target"},
]


def drawn(seed, rows, is_later):
    rng, columns = np.random.default_rng(seed), {}
    for name, (kind, seen, later) in COLUMNS.items():
        pool = pa.array([*seen, *(later * 2 if is_later else []), None], kind)
        columns[name] = pool.take(rng.integers(0, len(pool), rows))
    others = {"id": np.arange(rows) * (1 + is_later), "u": rng.normal(size=rows)}
    return pa.table(columns | others | {"y": rng.integers(0, 2, rows)})


def by_spark(spark, rows, fitted, folder):
    pq.write_table(rows, folder / "rows.parquet")
    made = logsieve.transform.apply(folder / "rows.parquet", fitted, out_of_fold=False)
    return [row.asDict() for row in made.orderBy("id").collect()]


def assert_same(rows, expected, names):
    for row, other in zip(rows, expected, strict=True):
        for name in names:
            value = other[name]
            close = approx(value, rel=1e-9, abs=1e-9) if isinstance(value, float) else value
            assert row[name] == close, (name, {key: row[key] for key in row if key not in names})


@pytest.fixture(scope="module")
def fitted(spark, tmp_path_factory):
    folder = tmp_path_factory.mktemp("twins")
    pq.write_table(drawn(0, 12_000, is_later=False), folder / "log.parquet")
    options = {"label": "y", "missing": ["-200", "?"], "out": folder / "fit"}
    logsieve.transform.fit(folder / "log.parquet", STEPS, **options)
    assert (folder / "fit" / "vocabularies").exists()
    return folder / "fit"


def test_every_step_is_served_as_it_is_applied(spark, fitted, tmp_path):
    assert {step["op"] for step in STEPS} == set(OPS)
    rows, loaded = drawn(1, 400, is_later=True), logsieve.transform.load(fitted)
    expected = by_spark(spark, rows, fitted, tmp_path)
    assert_same(loaded.transform(rows).to_pylist(), expected, loaded.columns)
    again = pickle.loads(pickle.dumps(loaded))
    narrowed = (row | {"f": row["f"] and np.float32(row["f"])} for row in rows.to_pylist())
    assert_same(map(again.transform, narrowed), expected, loaded.columns)

    frame = rows.to_pandas(integer_object_nulls=True).set_axis(np.arange(len(rows))[::-1])
    made = loaded.transform(frame.astype({"s": "category"}))
    assert made.index.equals(frame.index)
    assert_same(
        made.astype(object).where(made.notna(), None).to_dict("records"), expected, loaded.columns
    )
    assert len(loaded.transform(rows[:0])) == len(loaded.transform(frame[:0])) == 0


def beside_the_parameters(seed, n):
    """Rows for the stored fit, which holds every op. Two ways differ first at the edges."""
    document = json.loads((STORED / "v1" / "transforms.json").read_text("utf-8"))
    params = [one["params"] for one in document["transforms"]]
    keys = ("edges", "knots", "fences", "lower", "upper", "threshold")
    edges = np.hstack([own[key] for own in params for key in keys if key in own])
    rng = np.random.default_rng(seed)
    beside = [np.nextafter(edges, end) for end in (-np.inf, np.inf)]
    numbers = [*np.hstack([edges, *beside, ODD_NUMBERS, rng.normal(5, 5, 30)]), None]
    paths = ["".join(rng.choice([*"abxy/×~\\点 "], size)) for size in rng.integers(0, 9, 60)]
    pools = {"x": numbers, "z": numbers, "twice": numbers, "ad": [*range(-3, 40), 2**63 - 1, None]}
    pools["site"] = [*paths, *["a/x", "a/y", "b", None] * 10]
    rows = {name: pa.array(own).take(rng.integers(0, len(own), n)) for name, own in pools.items()}
    return pa.table(rows | {"id": np.arange(n) * 20})


@pytest.fixture(scope="module")
def every_op():
    return logsieve.transform.load(STORED / "v1", supplied=["twice"])


@pytest.mark.smoke
def test_every_op_is_served_as_it_is_applied_beside_its_parameters(spark, every_op, tmp_path):
    rows = beside_the_parameters(0, 1_000)
    expected = by_spark(spark, rows, STORED / "v1", tmp_path)
    assert_same(every_op.transform(rows).to_pylist(), expected, every_op.columns)


@given(st.integers(0, 2**32), st.sampled_from([1, 10, 80]))
def test_a_row_gets_the_same_values_alone_as_in_a_table(every_op, seed, n):
    """A task of `apply` computes a table, and small arrays take shorter ways than large ones."""
    rows = beside_the_parameters(seed, n)
    alone = map(every_op.transform, rows[:5].to_pylist())
    assert_same(alone, every_op.transform(rows)[:5].to_pylist(), every_op.columns)


def test_values_that_arrive_as_text_equal_those_of_spark(spark, tmp_path):
    steps = [{"op": op, "columns": ["z", "n", "b", "t"]} for op in ("identity", "ordinal", "hash")]
    logsieve.transform.fit(
        drawn(0, 200, False).to_pandas(), steps, missing="-200", out=tmp_path / "fit"
    )
    texts = {"z": ["2.50", "1e-5", "-2e2", None], "n": ["7", "7.0", "007", "-200"]}
    texts |= {"b": ["TRUE", "false", None, "true"], "t": ["2024-05-01T12:00:00Z", "1 May 2024"] * 2}
    rows, loaded = pa.table(texts | {"id": range(4)}), logsieve.transform.load(tmp_path / "fit")
    expected = by_spark(spark, rows, tmp_path / "fit", tmp_path)
    for made in (loaded.transform(rows).to_pylist(), map(loaded.transform, rows.to_pylist())):
        assert [[row[n] for n in loaded.columns] for row in made] == [
            [row[n] for n in loaded.columns] for row in expected
        ]
    with pytest.warns(UserWarning, match="'z' has 1 word .'many'."):
        assert loaded.transform(rows.to_pylist()[0] | {"z": "many"})["z_identity"] is None
    with pytest.raises(logsieve.InputError, match="'z' has 4 words"):
        loaded.transform(rows.set_column(0, "z", [["many"] * 4]))


def test_a_fit_of_release_one_gives_the_columns_that_it_gave():
    rows = pd.read_csv(STORED / "v1-log.csv").assign(twice=lambda rows: 2 * rows.z)
    loaded = logsieve.transform.load(STORED / "v1", supplied=["twice"])
    made = [loaded.transform(row) for row in rows.to_dict("records")]
    assert len(loaded.columns) > 30
    for name, values in json.loads((STORED / "v1-columns.json").read_text("utf-8"))["all"].items():
        close = [approx(value, rel=1e-9) if isinstance(value, float) else value for value in values]
        assert name not in loaded.columns or [row[name] for row in made] == close, name


def test_the_hash_is_scikit_learns():
    rng = np.random.default_rng(0)
    texts = [rng.bytes(length) for length in rng.integers(0, 40, 200)]
    assert murmur3(pa.array(texts, pa.large_binary())).tolist() == [
        murmurhash3_32(text) for text in texts
    ]


def test_it_runs_without_pyspark_pandas_or_scikit_learn(fitted):
    row = dict.fromkeys((*COLUMNS, "u", "id")) | {"s": "a", "x": 1.5}
    code = WITHOUT_PACKAGES + f"print(json.dumps(fit.transform({row})))"
    done = subprocess.run([sys.executable, "-c", code, fitted], capture_output=True, env={})
    assert json.loads(done.stdout or "null") == logsieve.transform.load(fitted).transform(row), (
        done.stderr
    )


def test_mistakes(spark, fitted, tmp_path):
    loaded, [row] = logsieve.transform.load(fitted), drawn(1, 1, True).to_pylist()
    upper = {name.upper(): value for name, value in row.items()}
    assert loaded.transform(upper)["s_hash"] == loaded.transform(row)["s_hash"]
    for rows, message in (
        ({name: row[name] for name in row if name != "s"}, "lack the column 's'"),
        (loaded.transform(row), "already"),
        (row | {"x": [1]}, "'x' holds a list"),
        ([row], "not a list"),
    ):
        with pytest.raises(logsieve.InputError, match=message):
            loaded.transform(rows)
    with pytest.raises(logsieve.InputError, match=r"holds no transforms\.json"):
        logsieve.transform.load(tmp_path)

    log = spark.range(9).selectExpr("id", "named_struct('w', id) as box")
    derive = ["twice=bit_count(id)", "unused=bit_count(id)"]
    steps = [{"op": "identity", "columns": ["twice", "box.w"]}]
    logsieve.transform.fit(log, steps, derive=derive, out=tmp_path / "fit")
    with pytest.raises(logsieve.InputError, match=r"derives 'twice' by SQL.*supplied=\['twice'\]"):
        logsieve.transform.load(tmp_path / "fit")
    loaded, row = (
        logsieve.transform.load(tmp_path / "fit", ["twice"]),
        {"twice": 4, "box": {"w": 2}},
    )
    made = row | {"twice_identity": 4, "box.w_identity": 2}
    assert (
        loaded.transform(row)
        == loaded.transform(pa.Table.from_pylist([row])).to_pylist()[0]
        == made
    )
