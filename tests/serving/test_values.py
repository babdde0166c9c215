"""A served value means the same in every form in which it may arrive."""

from dataclasses import replace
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


VALUES = st.sampled_from([7, 7.0, "7", "7.0", True, -200, "-200", "", None, 0.5, np.nan, 2**70])


@given(st.lists(VALUES, min_size=1, max_size=40), st.sampled_from([[], ["-200"]]))
@pytest.mark.parametrize("kind", ["number", "text"])
def test_a_value_means_the_same_beside_any_others_in_its_row(kind, values, missing):
    alone = fit_of(kind, ["7", "0.5", str(2**70), ""], missing)
    names, steps = [f"x{at}" for at in range(len(values))], alone._pipeline.transforms
    own = [
        replace(step, columns=[name], outputs=[f"{name} {step.outputs[0]}"])
        for name in names
        for step in steps
    ]
    inputs = dict.fromkeys(names, alone._pipeline.inputs["x"])
    wide = Loaded(replace(alone._pipeline, inputs=inputs, transforms=own))
    made = wide.transform(dict(zip(names, values, strict=True)))
    for column in alone.columns:
        # A name in another letter case is found by the way that reads each value alone.
        expected = [alone.transform({"X": value})[column] for value in values]
        assert [made[f"{name} {column}"] for name in names] == expected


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


def both_ways(path, fitted, rows, **loading):
    """Return the new columns that `apply` gives a file, once a server gives the same for `rows`."""
    fit = logsieve.transform.load(fitted, **loading)
    made = logsieve.transform.apply(path, fitted).orderBy("id").select(fit.columns).collect()
    made = [row.asDict() for row in made[-len(rows) :]]
    for row, expected in zip(rows, made, strict=True):
        assert fit.transform(row) == row | expected
        if "snapshot" in loading:
            fit.observe(row)
    return {name: [row[name] for row in made] for name in fit.columns}


def test_keys_markers_and_times_of_text_files(spark, tmp_path):
    header = "id,ts,user,version,word,x,y"
    first = ["0,2024-05-01T10:00:00Z,7,1.10,a,1,1", r"1,2024-05-01T11:00:00Z,8,1.1,\\N,2,0"]
    first += ["2,2024-05-01T12:00:00Z,7.0,1.10,a,3,0"]
    later = [r"3,2024-05-01T23:30:00-05:00,7.0,1.1,\\N,-200,0", "4,2024-05-02T05:00Z,8,1.10,a,4,1"]
    files = {"first": [header, *first], "all": [header, *first, *later]}
    files |= {
        "versions": ["version,age", "1.1,9", "1.10,1"],
        "users": ["user,tier", "7,x", "8.0,y"],
    }
    for name, lines in files.items():
        (tmp_path / f"{name}.csv").write_text("\n".join(lines))
    steps = [{"op": "count", "columns": "user,version"}, {"op": "ordinal", "columns": "word"}]
    fitted = logsieve.transform.fit(
        tmp_path / "first.csv",
        [*steps, {"op": "identity", "columns": "ts"}],
        label="y",
        categorical="user,version",
        missing="x=-200",
        derive="twice=2 * x",
        history="user",
        history_window="all",
        label_delay="0s",
        join=[f"{tmp_path}/versions.csv on version", f"{tmp_path}/users.csv on user"],
        out=tmp_path / "fit",
    )
    logsieve.transform.snapshot(tmp_path / "first.csv", fitted, out=tmp_path / "snapshot")
    rows = [dict(zip(header.split(","), line.split(","), strict=True)) for line in later]
    made = both_ways(tmp_path / "all.csv", tmp_path / "fit", rows, snapshot=tmp_path / "snapshot")
    assert made["user_count"] == made["user_past_rows_all"] == [2, 1]
    assert made["tier"] == ["x", "y"]
    assert (made["version_count"], made["age"]) == ([1, 2], [9, 1])
    assert (made["word_ordinal"], made["twice"]) == ([None, 0], [None, 8])
    assert made["ts_identity"][0] == pd.Timestamp("2024-05-02T04:30Z").timestamp()


def test_a_fit_knows_its_rows_after_pandas_has_written_their_ids(spark, tmp_path):
    log = pd.DataFrame({"id": range(40), "user": [7, 8] * 20, "y": [0, 1, 1, 1] * 10})
    log.assign(version="7.0").to_csv(tmp_path / "a.csv", index=False)
    log.assign(version="7.0").astype({"user": float}).to_csv(tmp_path / "b.csv", index=False)
    steps = [{"op": "target", "columns": "user"}]
    steps += [{"op": "hierarchical", "columns": "version", "separator": ".", "depth": 2}]
    fitted = logsieve.transform.fit(
        tmp_path / "a.csv", steps, label="y", categorical="user,version"
    )
    one, other = (
        logsieve.transform.apply(tmp_path / name, fitted).orderBy("id").toPandas()
        for name in ("a.csv", "b.csv")
    )
    assert one.user_target.nunique() > 2
    assert one.user_target.equals(other.user_target)
    assert set(one.version_hierarchical_2) == {"7.0"}


def test_binary_text_and_float32(spark, tmp_path):
    big = np.float32([129018470, 0.7])
    log = pa.table({"id": [0, 1], "site": ["a", "点击"], "x": big})
    pq.write_table(log, tmp_path / "log.parquet")
    pq.write_table(log.set_column(1, "site", log["site"].cast("binary")), tmp_path / "raw.parquet")
    options = {"derive": "z=x", "out": tmp_path / "fit"}
    logsieve.transform.fit(
        tmp_path / "log.parquet", [{"op": "ordinal", "columns": "site"}], **options
    )
    rows = [{"site": site.encode(), "x": x} for site, x in zip(["a", "点击"], big, strict=True)]
    made = both_ways(tmp_path / "raw.parquet", tmp_path / "fit", rows)
    assert made == {"z": [129018470, 0.7], "site_ordinal": [0, 1]}
