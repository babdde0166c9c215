"""A fit and its application read the same levels and numbers, whatever the formats."""

import json
from datetime import date, datetime, timezone
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_allclose

import logsieve
from logsieve import InputError

BIG = 1_700_000_000_000_000_001
UTC = timezone.utc
TYPED = {
    "id": [0, 1, 2, 3, 4],
    "big": [BIG, BIG + 1, BIG, None, -1],
    "whole": [7.0, 7.0, 1200.0, None, -1.0],
    "price": [1234.5, 0.1, 0.1, float("nan"), 1e-05],
    "code": ["007", "7", "007", None, "1e5"],
    "flag": [True, False, True, None, True],
    "day": [date(2024, 1, 31), date(2024, 1, 31), date(1969, 2, 1), None, date(2024, 3, 1)],
    "at": [datetime(2024, 1, 31, hour, 5, 6, tzinfo=UTC) for hour in (23, 23, 0, 1)] + [None],
    "a.`b`": ["x", "?", "it's", "x", "${x}"],
}
TEXT = f"""Report
id;big;whole;price;code;flag;day;at;a.`b`
0;{BIG};7;1.234,50;007;TRUE;31.01.2024;2024-02-01T00:05:06+01:00;x
1;{BIG + 1};7,0;0,1;7;false;2024-01-31;2024-01-31 23:05:06;?
2;{BIG};1.200;0,10;007;true;1-Feb-69;2024-01-31 00:05:06;it's
3;;NA;;;;;2024-01-31 01:05:06;x
4;-1;-1;1e-05;1e5;True;2024/3/1;;${{x}}
"""
NUMBERS = ["big", "whole", "price", "flag", "day", "at"]
STEPS = [
    {"op": "count", "columns": [*NUMBERS, "code", "a.`b`"]},
    {"op": "ordinal", "columns": [*NUMBERS, "code", "a.`b`"]},
    {"op": "cross", "columns": ["big", "flag", "day", "at"], "name": "levels"},
    {"op": "scale", "columns": NUMBERS[1:]},
]


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("formats")
    pq.write_table(pa.table(TYPED), folder / "log.parquet")
    (folder / "log.csv").write_text(TEXT, "utf-8")
    return folder


@pytest.mark.parametrize(("fit", "apply"), [("parquet", "csv"), ("csv", "parquet")])
def test_a_fit_on_one_format_applies_to_another(applied, files, fit, apply):
    missing = {"big": -1, "whole": -1, "a.`b`": "?"}
    made = applied(files / f"log.{fit}", STEPS, files / f"log.{apply}", missing=missing)
    counts = {
        **{"big": [2, 1, 2, 2, 2], "whole": [2, 2, 1, 2, 2], "price": [1, 2, 2, 1, 1]},
        **{"flag": [3, 1, 3, 1, 3], "day": [2, 2, 1, 1, 1], "at": [2, 2, 1, 1, 1]},
        **{"code": [2, 1, 2, 1, 1], "a.`b`": [2, 1, 1, 2, 1]},
    }
    assert {name: made[f"{name}_count"].tolist() for name in counts} == counts
    assert_allclose(made.price_ordinal, [2, 1, 1, np.nan, 0])
    assert_allclose(made.big_ordinal, [0, 1, 0, np.nan, np.nan])
    assert made.levels[0] == f"{BIG} × true × 2024-01-31 × 2024-01-31 23:05:06"
    assert made.levels[2] == f"{BIG} × true × 1969-02-01 × 2024-01-31 00:05:06"
    for name in NUMBERS[1:]:
        values = pd.Series(TYPED[name])
        if name in ("day", "at"):
            values = (pd.to_datetime(values, utc=True) - pd.Timestamp(0, tz=UTC)).dt.total_seconds()
        values = values.astype(float).replace(-1, np.nan)
        assert_allclose(made[f"{name}_scale"], (values - values.mean()) / values.std(ddof=0))


def test_a_text_files_own_columns_are_written_in_their_types(spark, files, tmp_path):
    fitted = logsieve.transform.fit(files / "log.csv", [{"op": "sqrt", "columns": "id"}])
    logsieve.transform.apply(files / "log.csv", fitted, out=tmp_path / "out")
    written = pq.read_table(tmp_path / "out", coerce_int96_timestamp_unit="us").sort_by("id")
    for name in ("big", "whole", "code", "flag", "a.`b`"):
        assert written[name].equals(pa.chunked_array([TYPED[name]])), name
    assert written["price"].to_pylist() == [1234.5, 0.1, 0.1, None, 1e-05]
    assert written["at"][0].as_py().replace(tzinfo=UTC) == TYPED["at"][0]


def test_narrow_and_wide_types_meet_their_markers_and_levels(spark, applied, tmp_path):
    wide = [Decimal(10**20 + 1), Decimal(10**20 + 2), Decimal(10**20 + 1)]
    columns = {
        "id": [0, 1, 2],
        "single": pa.array([0.1, 0.3, 0.3], pa.float32()),
        "wide": pa.array(wide, pa.decimal128(25, 0)),
        "money": pa.array([Decimal("1.50"), Decimal("2.00"), Decimal("1.50")]),
        "naive": pa.array([datetime(2024, 3, 31, 2, 30, 0, 250_000)] * 3, pa.timestamp("us")),
        "raw": [b"\xff", b"\xfe", b"\xff"],
    }
    (tmp_path / "log" / "hour=07").mkdir(parents=True)
    pq.write_table(pa.table(columns), tmp_path / "log" / "hour=07" / "0.parquet")
    names = [*list(columns)[1:], "hour"]
    steps = [
        {"op": "cross", "columns": names, "name": "levels"},
        {"op": "count", "columns": names},
        {"op": "scale", "columns": ["single", "naive", "hour"]},
    ]
    made = applied(tmp_path / "log", steps, missing="single=0.1", categorical="single,money")
    assert made.levels[1] == f"0.3 × {10**20 + 2} × 2 × 2024-03-31 02:30:00.250000 × FE × 07"
    assert made.filter(like="_count").loc[0].tolist() == [1, 2, 2, 3, 2, 3]
    assert_allclose(made.filter(like="_scale"), [[np.nan, 0, 0], [0, 0, 0], [0, 0, 0]])
    assert made.hour.tolist() == ["07"] * 3


def test_what_the_first_lines_do_not_show(applied, tmp_path):
    rows = [f"{row},{row % 7},,1.1{'0' * (row % 2)}" for row in range(2_100)]
    path = tmp_path / "log.csv"
    path.write_text("\n".join(["id,n,late,version", *rows, "2100,oops,2.5,1.1"]))
    steps = [{"op": "impute", "columns": "n,late"}, {"op": "count", "columns": "n,version"}]
    with pytest.warns(UserWarning, match=r"'n' has 1 word \('oops'\)"):
        made = applied(path, steps, categorical="version")
    assert made.loc[2_100, ["n", "n_impute", "n_count", "late"]].tolist() == ["oops", 3, 1, 2.5]
    assert set(made.late_impute) == {2.5}
    assert made.loc[1, ["version", "version_count"]].tolist() == ["1.10", 1_050]

    path.write_text("\n".join(["id,n,late,version", *rows, *["0,oops,1,1"] * 200]))
    with pytest.raises(InputError, match=r"200 words .* name them with --missing"):
        logsieve.transform.fit(path, steps)


def test_derived_columns_and_json_fields(applied, tmp_path):
    path = tmp_path / "log.jsonl"
    rows = [{"id": i, "ad": {"price": i / 2}, "tags": ["a"], "land": "NA"} for i in range(4)]
    path.write_text("\n".join(map(json.dumps, rows)))
    steps = [{"op": "impute", "columns": "twice"}, {"op": "count", "columns": "land"}]
    made = applied(path, steps, derive=["half=`ad.price`", "twice=2 * half"], where="id > 0")
    assert made.twice_impute.tolist() == [0, 1, 2, 3]
    assert made.land_count.tolist() == [3] * 4
    assert list(made)[:6] == ["id", "ad.price", "tags", "land", "half", "twice"]


def test_tables_too_large_for_a_task_give_the_same_values(spark, table, monkeypatch):
    log = pd.concat([table] * 20, ignore_index=True).assign(id=lambda log: log.index)
    steps = [{"op": "count", "columns": "id"}, {"op": "target", "columns": ["id", "site"]}]
    fitted = logsieve.transform.fit(log, steps, label="y")
    in_tasks = logsieve.transform.apply(log, fitted)
    monkeypatch.setattr("logsieve.jobs.transform.columns.TASK_LEVELS", 0)
    monkeypatch.setattr("logsieve.jobs.transform.held_out.recognising.TASK_ROWS", 0)
    shuffled = logsieve.transform.apply(log, fitted)
    plans = [one._jdf.queryExecution().executedPlan().toString() for one in (in_tasks, shuffled)]
    assert ["Exchange" in plan for plan in plans] == [False, True]
    one, other = (f.toPandas().sort_values("id", ignore_index=True) for f in (in_tasks, shuffled))
    pd.testing.assert_frame_equal(one, other)


def test_executors_need_no_pandas(spark, applied, tmp_path, monkeypatch):
    blocker = tmp_path / "modules" / "pandas.py"
    blocker.parent.mkdir()
    blocker.write_text("raise ImportError('pandas is not installed')")
    monkeypatch.setitem(spark.sparkContext.environment, "PYTHONPATH", str(blocker.parent))
    with pytest.raises(Exception, match="pandas is not installed"):
        spark.sparkContext.range(1, numSlices=1).map(lambda _: __import__("pandas")).count()

    path = tmp_path / "log.csv"
    path.write_text("id,x,z\n" + "".join(f"{i},{i / 2},{i % 7}\n" for i in range(30)))
    steps = [
        {"op": "count", "columns": "x"},
        {"op": "spectral", "columns": "x,z,x_count", "dimensions": 1, "name": "place"},
    ]
    made = applied(path, steps)
    assert made.x.tolist() == [i / 2 for i in range(30)]
    assert set(made.x_count) == {1}
    assert abs(made.place_1.corr(made.x)) > 0.5


def test_columns_of_any_type_pass_through_python_unchanged(spark):
    log = spark.range(3).selectExpr(
        "id",
        "timestamp'1500-03-31 02:30:00.25' as at",
        "timestamp_ntz'2024-03-31 02:30:00' as naive",
        "map('a', array(id, null)) as nested",
        "named_struct('a.b', 1.50) as fields",
        "null as nothing",
        "interval 2 days as gap",
        "string(id * id) as x",
    )
    fitted = logsieve.transform.fit(pd.DataFrame({"x": [1.0]}), [{"op": "sqrt", "columns": "x"}])
    made = logsieve.transform.apply(log, fitted).orderBy("id").collect()
    assert made == [(*row, row.id) for row in log.collect()]
