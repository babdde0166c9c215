"""Inputs from pandas, Polars and Arrow, with columns that Spark has no type for."""

from datetime import date, datetime, time
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import logsieve
from logsieve.computed.preparing import open_log
from logsieve.options.log import LogSettings
from tests.sparkless import assert_same_tables, feature, rows

LATE = ["2024-05-01 23:30:00.000000999", "2024-05-02 00:30:00.000000000"]
# Each column, and its two values as they must arrive.
COLUMNS = {
    "uint8": (np.array([1, 255], np.uint8), [1, 255]),
    "nullable": (pd.array([2**32 - 1, None], "UInt32"), [2**32 - 1, None]),
    "uint64": (np.array([1, 2], np.uint64), [1, 2]),
    "huge": (np.array([1, 2**64 - 1], np.uint64), [Decimal(1), Decimal(2**64 - 1)]),
    "python_int": ([1, 2**70], ["1", str(2**70)]),
    "float16": (np.array([0.3, np.nan], np.float16), [0.3, None]),
    "cut": (pd.cut([1, 9], [0.5, 5.5]), ["(0.5, 5.5]", None]),
    "category": (pd.Categorical(np.array([3, 4], np.uint8)), [3, 4]),
    "mixed": (["a", 1.5], ["a", "1.5"]),
    "mixed_too": ([1, "b"], ["1", "b"]),
    "sparse": (pd.arrays.SparseArray([0.0, 2.0], fill_value=0.0), [0, 2]),
    "period": (pd.PeriodIndex(["2024-05", None], freq="M"), ["2024-05", None]),
    "complex": ([1j, 2j], ["1j", "2j"]),
    "nothing": ([None, None], [None, None]),
    "list": ([np.array([1], np.uint8), None], [[1], None]),
    "naive": (pd.to_datetime(LATE), [datetime(2024, 5, 1, 23, 30), datetime(2024, 5, 2, 0, 30)]),
    7: ([1, 2], [1, 2]),
}


def test_every_column_arrives_with_its_values(spark):
    table = pd.DataFrame({name: values for name, (values, _) in COLUMNS.items()})
    table = table.assign(clock=[time(1), time(2)], wait=pd.to_timedelta([1, 2], "ns"))
    table["zoned"] = pd.to_datetime(["2024-05-01 08:00", None]).tz_localize("Asia/Tokyo")
    log = open_log(spark, table, LogSettings(label="y", derive="utc=unix_seconds(zoned)"))
    found = log.frame.collect()
    arrived = {column.name: [row[column.slot] for row in found] for column in log.columns}
    for name, (_, expected) in COLUMNS.items():
        assert arrived[str(name)] == expected, name
    assert arrived["utc"] == [pd.Timestamp("2024-04-30 23:00", tz="UTC").timestamp(), None]


def test_repeated_names_and_times_without_a_zone(spark):
    """The session's zone is eight hours ahead of UTC, where both times would fall on one day."""
    table = pd.DataFrame({"a": 1, "b": 2, "at": pd.to_datetime(LATE).repeat(2), "y": [0, 1] * 2})
    table.columns = ["x", "x", "at", "y"]
    result = logsieve.screen(table, "y", exclude="x", features="at", time="at")
    assert rows(result, "runs")[0]["rows_used"] == 4
    assert feature(result, "at")["min"] == pd.Timestamp("2024-05-01 23:30", tz="UTC").timestamp()
    with pytest.raises(logsieve.InputError, match="Several columns are named 'x'"):
        logsieve.screen(table, "y")


def arrived(spark, table):
    log = open_log(spark, table, LogSettings(label="y", time="none"))
    found = log.frame.collect()
    return {column.name: [row[column.slot] for row in found] for column in log.columns}


def test_polars_and_arrow_columns_arrive_with_their_values(spark):
    columns = {
        "text": (["é", None], pl.String),
        "category": (["a", "b"], pl.Categorical),
        "enum": (["b", None], pl.Enum(["a", "b"])),
        "id": ([2**62 + 1, None], pl.UInt64),
        "day": ([date(2024, 5, 1), None], pl.Date),
        "at": ([datetime(2024, 5, 1, 23, 30), None], pl.Datetime("ns")),
        "tags": ([["a"], None], pl.List(pl.Categorical)),
        "price": ([Decimal("1.25"), None], pl.Decimal(9, 2)),
        "nothing": ([None, None], pl.Null),
    }
    frame = pl.DataFrame([pl.Series(name, *column) for name, column in columns.items()])
    expected = {name: values for name, (values, _) in columns.items()}
    for table in (frame, frame.lazy(), frame.to_arrow().combine_chunks().to_batches()[0]):
        assert arrived(spark, table) == expected
    odd = {
        "view": pa.array(["a", None], pa.string_view()),
        "half": pa.array(np.array([0.3, 2], np.float16)),
        "months": pa.array([(1, 0, 0), None], pa.month_day_nano_interval()),
    }
    found = arrived(spark, pa.table(odd))
    assert (found["view"], found["half"], found["months"][1]) == (["a", None], [0.3, 2], None)


def test_polars_gives_the_tables_that_pandas_gives_and_may_be_a_side_table(spark):
    rng = np.random.default_rng(0)
    log = pd.DataFrame({"site": rng.choice([*"abc"], 200), "y": rng.integers(0, 2, 200)})
    sites = pd.DataFrame({"site": [*"ab"], "size": [1.5, 2.5]})
    results = (
        logsieve.screen(kind(log), "y", join={"input": kind(sites), "key": "site"})
        for kind in (pd.DataFrame, pl.from_pandas)
    )
    assert_same_tables(*results)
