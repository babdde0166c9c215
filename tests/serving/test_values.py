"""A served value means the same in every form in which it may arrive."""

from datetime import datetime, timedelta, timezone
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

import logsieve
from logsieve import InputError
from logsieve.features.steps.pipeline import Input, Pipeline, Transform
from logsieve.serving.loaded import Loaded


def fit_of(kind, levels, missing=(), **options):
    """A fit of one column, whose `code` is a level's place and whose `number` is its value."""
    params = {"levels": levels, "values": [*range(len(levels))], "missing": None, "unseen": -1}
    steps = [Transform("ordinal", ["x"], ["code"], "level", params)]
    if kind != "text":
        steps.append(Transform("identity", ["x"], ["number"], "number", {}))
    options = {"float32": "decimal", "reading": 2} | options
    return Loaded(Pipeline({"x": Input(kind, list(missing))}, steps, **options))


def served(fit, values, column="code"):
    """Serve the values as dicts, each alone in pandas, and together, which must all agree."""

    def by_pandas(own):
        made = fit.transform(pd.DataFrame({"x": pd.Series(own, dtype=object)}))[column]
        return [None if pd.isna(value) else value for value in made]

    made = [fit.transform({"x": value})[column] for value in values]
    assert made == by_pandas(values) == [by_pandas([value])[0] for value in values]
    return made


@given(st.integers(-(2**63) + 1, 2**63 - 1))
def test_an_integer_in_any_form(value):
    forms = [value, np.int64(value), Decimal(value), str(value), str(value).encode()]
    forms += [float(value), f"{value}.0"] if abs(value) < 2**53 else []
    fit = fit_of("number", [str(value + 1), str(value)])
    assert served(fit, forms) == [1] * len(forms)
    assert served(fit, forms, "number") == [float(value)] * len(forms)
    assert served(fit_of("number", [], [str(value)]), forms, "number") == [None] * len(forms)


@given(st.datetimes(datetime(1900, 1, 1), datetime(2100, 1, 1)), st.integers(-12, 12))
def test_a_time_in_any_form(time, hours):
    zoned = time.replace(tzinfo=timezone.utc).astimezone(timezone(timedelta(hours=hours)))
    forms = [time, zoned, zoned.isoformat(), pd.Timestamp(time), np.datetime64(time, "ns")]
    fit = fit_of("time", [str(time).removesuffix(" 00:00:00")])
    assert served(fit, forms) == [0] * len(forms)
    seconds = pytest.approx(zoned.timestamp(), rel=0, abs=1e-6)
    assert served(fit, forms, "number") == [seconds] * len(forms)


@given(st.text(st.characters(exclude_categories=["Cs"])))
def test_a_text_in_any_form(text):
    forms = [text, text.encode(), bytearray(text.encode())]
    fit = fit_of("text", [text + "!", text])
    assert served(fit, forms) == [1, 1, 1]
    assert fit.transform(pa.table({"x": [text.encode()]}))["code"].to_pylist() == [1]


@pytest.mark.parametrize(
    ("kind", "levels"),
    [
        ("boolean", ["false", "true"]),
        ("number", ["0", "1"]),
        ("text", ["f", "t"]),
        ("text", ["No", "Yes"]),
    ],
)
def test_true_and_false_in_any_spelling(kind, levels):
    fit = fit_of(kind, levels)
    for truth, forms in enumerate(
        [[False, 0, 0.0, "0", "false", "F"], [True, 1, 1.0, "1.0", "True", "t"]]
    ):
        assert served(fit, forms) == [truth] * 6
        assert kind == "text" or served(fit, forms, "number") == [truth] * 6
    assert served(fit, [2, None]) == [-1, None]


def test_levels_that_only_look_like_truths_stay_apart():
    assert served(fit_of("text", ["f", "m"]), ["f", False, "0"]) == [0, -1, -1]
    assert served(fit_of("text", ["1", "t", "true"]), [1, "t", True, "y"]) == [0, 1, 2, -1]
    assert served(fit_of("number", ["0", "1", "true"]), [1, True]) == [1, 2]
    assert served(fit_of("boolean", ["false", "true"], ["n"]), ["n"], "number") == [None]


@pytest.mark.parametrize("kind", ["number", "boolean", "time"])
def test_a_blank_is_missing_unless_the_column_is_text(kind):
    blanks = ["", "NULL", np.datetime64("NaT"), pd.NA, np.nan]
    assert served(fit_of(kind, []), blanks) == [None] * 5
    assert served(fit_of(kind, []), blanks, "number") == [None] * 5
    assert served(fit_of("text", [""]), ["", "NULL"]) == [0, -1]


def test_odd_values_that_have_a_meaning():
    assert served(fit_of("number", ["1", "2", str(10**30)]), [1, "2", Decimal(10**30)]) == [0, 1, 2]
    days = [np.datetime64("2024-05-01"), datetime.max]
    assert served(fit_of("time", ["2024-05-01"]), days) == [0, -1]


@pytest.mark.parametrize(
    ("value", "message"),
    [
        (10**400, "a number too large"),
        (Decimal("-1e5000"), "a number too large"),
        ("a\ud800", "text with a lone surrogate"),
        (np.datetime64("20000-01-01"), "the time 20000-01-01"),
        (np.timedelta64(1, "ns"), "a timedelta"),
    ],
    ids=["integer", "decimal", "surrogate", "time", "duration"],
)
@pytest.mark.parametrize("kind", ["number", "text"])
def test_odd_values_that_have_none(kind, value, message):
    for rows in ({"x": value}, pd.DataFrame({"x": pd.Series([value, "1"], dtype=object)})):
        with pytest.raises(InputError, match=f"Column 'x' holds {message}"):
            fit_of(kind, ["1"]).transform(rows)


def test_an_earlier_fit_keeps_the_hexadecimal_levels_of_its_bytes():
    assert served(fit_of("text", ["00FF", "6162"], reading=1), [b"\0\xff", b"ab"]) == [0, 1]
    assert served(fit_of("text", ["6162", "news"], reading=1), [b"news"]) == [1]
    assert served(fit_of("text", ["00FF", "ab"]), [b"\0\xff", b"ab"]) == [0, 1]


def test_apply_reads_other_spellings_as_serving_does(spark, tmp_path):
    truths = [False, True, True] * 4
    ones, letters = [*map(int, truths)], ["ft"[truth] for truth in truths]
    log = {"id": range(12), "b": truths, "n": ones, "s": letters, "c": letters, "k": ["7", ""] * 6}
    steps = [{"op": op, "columns": ["b", "n", "s", "k"]} for op in ("ordinal", "hash")]
    steps += [{"op": "identity", "columns": "b"}, {"op": "cross", "columns": "c,b", "name": "both"}]
    steps += [{"op": "count", "columns": "both"}]
    pq.write_table(pa.table(log | {"k": [7, None] * 6}), tmp_path / "log.parquet")
    logsieve.transform.fit(tmp_path / "log.parquet", steps, out=tmp_path / "fit")
    fit = logsieve.transform.load(tmp_path / "fit")
    expected = fit.transform(pq.read_table(tmp_path / "log.parquet")).select(fit.columns)
    assert expected["s_ordinal"].to_pylist() == ones

    later = pa.table(log | {"b": ones, "n": truths, "s": truths, "c": ones})
    assert fit.transform(later).select(fit.columns) == expected
    pq.write_table(later, tmp_path / "later.parquet")
    later.to_pandas().to_csv(tmp_path / "later.csv", index=False)
    for name in ("later.parquet", "later.csv"):
        rows = logsieve.transform.apply(tmp_path / name, tmp_path / "fit").orderBy("id")
        assert [row.asDict() for row in rows.select(fit.columns).collect()] == expected.to_pylist()
