"""A value means the same to every option, however a file spells or stores it."""

import json
from datetime import date

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import logsieve
import logsieve.transform
from logsieve.columns.decode import key_texts, read_cross, read_hashes, read_keys
from logsieve.columns.spec import Column
from logsieve.computed.preparing import open_log
from logsieve.engine.flow import frame_of
from logsieve.jobs.nightly.day_input import _of_days, open_day
from logsieve.jobs.nightly.options import NightlySettings
from logsieve.options.log import RecipeSettings
from logsieve.state.periods import DAY, read_times
from logsieve.state.sieve import Sieve
from tests import sparkless
from tests.sparkless import rows


def csv(path, *lines):
    path.parent.mkdir(exist_ok=True)
    path.write_text("\n".join(lines) + "\n")
    return path


def parquet(path, **columns):
    pq.write_table(pa.table(columns), path)
    return path


def opened(spark, data, **options):
    return open_log(spark, data, RecipeSettings(**{"label": "y", "time": "none"} | options))


def values(log, *names):
    """Return each named column, in the order of the column `n`."""
    order, *slots = (log.find(name, "").slot for name in ("n", *names))
    found = sorted(frame_of(log, [order, *slots]).selectExpr(f"double({order})", *slots).collect())
    return [list(own) for own in zip(*found, strict=True)][1:]


@pytest.mark.parametrize("mark", ".,")
def test_a_key_drops_only_a_fraction_of_zeros(mark):
    same = {"7": "7", "7.0": "7", "7.00": "7", "-7.0": "-7", "0.0": "0", None: None, "NA": None}
    same["9007199254740993.0"] = "9007199254740993"
    same |= {text: text for text in ("70", "007", "07.0", "1.1", "1.10", "1.01", "1.0.0", "v1.0")}
    texts, keys = ([one and one.replace(".", mark) for one in own] for own in (same, same.values()))
    column = Column("u", "u", "integer", from_text=True, missing=("NA",), decimal=mark)
    chunk = pa.table({"u": texts})

    coded = read_keys(chunk, column)
    assert key_texts(coded.keys.take(coded.codes), column) == keys
    assert coded.is_present.tolist() == [key is not None for key in keys]
    typed, _ = read_hashes(pa.table({"u": [7]}), Column("u", "u", "integer"))
    assert (read_hashes(chunk, column)[0] == typed).tolist() == [key == "7" for key in keys]
    assert len(set(read_cross(chunk, [column, column]).codes[:3])) == 1
    assert len(set(read_keys(chunk, Column("u", "u", "text")).codes[:3])) == 3


@pytest.fixture
def two_files(tmp_path):
    csv(tmp_path / "log" / "a.csv", "n,user,y", "0,7,1", "1,8,0", "2,1.1,1")
    csv(tmp_path / "log" / "b.csv", "n,user,y", "3,7.0,0", "4,,1", "5,1.10,0")
    return tmp_path / "log"


def test_7_and_7_point_0_are_one_segment(spark, two_files):
    result = logsieve.evaluate(two_files, "y", score="n", segment_by="user", time="none")
    segments = {row["segment"] for row in rows(result, "metrics")}
    assert segments == {None, "7", "8", "1.1", "1.10", "(missing)"}


def test_7_and_7_point_0_are_one_unit(spark, tmp_path):
    rng = np.random.default_rng(0)
    log = {"user": np.arange(600) % 60, "p": rng.random(600), "old": rng.random(600)}
    log["y"] = (rng.random(600) < log["p"]).astype(int)
    lines = [",".join(map(str, row)) for row in zip(*log.values(), strict=True)]
    csv(tmp_path / "log" / "a.csv", "user,p,old,y", *lines[:300])
    csv(
        tmp_path / "log" / "b.csv", "user,p,old,y", *(n.replace(",", ".0,", 1) for n in lines[300:])
    )
    options = {"score": "p", "baseline": "old", "unit": "user"}
    results = (
        logsieve.evaluate(tmp_path / "log", "y", **options),
        sparkless.evaluate(log, **options),
    )
    found, typed = (sparkless.metric(one, "log_loss", table="comparisons") for one in results)
    assert found["ci_low"] == pytest.approx(typed["ci_low"])


def test_7_and_7_point_0_are_one_level_alone_and_in_a_cross(spark, two_files):
    options = {"categorical": "user", "derive": "one='a'", "cross": "user,one"}
    result = logsieve.screen(two_files, "y", **options)
    # They are 7, 8, 1.1 and 1.10. A cross puts the last two in one band, and counts the null.
    assert [sparkless.feature(result, name)["levels"] for name in ("user", "user*one")] == [4, 4]


def test_7_and_7_point_0_have_one_history(spark, two_files):
    options = {"history": "user", "history_window": "all", "label_delay": "0s", "time": "n"}
    log = opened(spark, two_files, **options)
    assert values(log, "user_past_rows_all") == [[0, 0, 0, 1, None, 0]]


def test_7_and_7_point_0_join_a_column_of_strings(spark, two_files, tmp_path):
    side = parquet(tmp_path / "users.parquet", user=["7", "8.0", "1.10"], age=[70, 80, 10])
    log = opened(spark, two_files, join=f"{side} on user")
    assert values(log, "age") == [[70, 80, None, 70, None, 10]]


@pytest.mark.parametrize(("categorical", "last"), [([], "a"), (["us*", "made_later"], None)])
def test_categorical_keys_keep_their_fractions(spark, two_files, tmp_path, categorical, last):
    side = csv(tmp_path / "users.csv", "user,kind", "1.1,a", "7,b")
    log = opened(spark, two_files, join=f"{side} on user", categorical=categorical)
    assert values(log, "kind") == [["b", None, "a", "b", None, last]]


def test_text_stored_as_binary_is_the_same_key(spark, tmp_path):
    users = [b"ab", "点击".encode(), "\ufffd".encode(), b"\xff", b"\xfe", b"?", None]
    data = parquet(tmp_path / "log.parquet", n=range(7), user=users, y=[0] * 7)
    texts = parquet(tmp_path / "a.parquet", user=["ab", "点击", "\ufffd", "?"], a=[0, 1, 2, 5])
    raw = parquet(tmp_path / "b.parquet", user=users[3:5], b=[3, 4])
    log = opened(spark, data, join=[f"{texts} on user", f"{raw} on user"], missing="user=?")
    assert values(log, "a", "b") == [[0, 1, 2, *[None] * 4], [None, None, None, 3, 4, None, None]]


# Each time, and the day of May 2024 that it has in UTC.
TIMES = {
    "2024-05-01T23:30:00-05:00": 2,
    "2024-05-01T18:59:59-05:00": 1,
    "2024-05-01T19:00:00.000-0500": 2,
    "2024-05-03T05:29:00+05:30": 2,
    "2024-05-03T05:30:00+05:30": 3,
    "2024-05-02 07:00:00+08": 1,
    "2024-05-02T12:00:00+08:00": 2,
    "1 May 2024 11:30 PM -05:00": 2,
    "2024-05-02T23:30:00Z": 2,
    "2024-05-02 00:30": 2,
    "2024-05-02": 2,
    "2024-05-01": 1,
}


def test_a_time_with_an_offset_belongs_to_its_utc_day(spark, tmp_path):
    data = csv(tmp_path / "log.csv", "n,at,y", *(f"{n},{at},0" for n, at in enumerate(TIMES)))
    settings = NightlySettings(label="y", date_column="at", date="2024-05-02", out=tmp_path / "out")
    [found] = values(open_day(spark, data, settings, date(2024, 5, 2)), "at")
    assert found == [at for at, day in TIMES.items() if day == 2]


def test_so_does_the_time_of_a_screen():
    times = read_times(Sieve(pa.table({"at": list(TIMES)})), Column("at", "at", "time", True))
    assert (times // DAY - (date(2024, 4, 30) - date(1970, 1, 1)).days).tolist() == [
        *TIMES.values()
    ]


@pytest.mark.parametrize("day", [1, 2, 3])
def test_so_does_a_partition(day):
    wanted = sorted(at for at in TIMES if TIMES[at] == day)
    assert _of_days(TIMES, [date(2024, 5, day)], None) == wanted


def test_markers_of_a_text_file_are_null_in_sql(spark, tmp_path):
    data = csv(
        tmp_path / "log.csv",
        "n,x,word,code,at,y",
        "0,-200,?,7,1970-01-01,0",
        "1,-2e+2,a,007,1970-01-01T08:00:00+08:00,0",
        "2,3.5,7.0,7.0,1970-01-01 08:00:00,0",
        "3,1,c,x,2024-05-01,0",
    )
    missing = ["x=-200", "?", "word=7", "code=7", "at=1970-01-01 00:00", "twice=2"]
    derive = ["twice=x * 2", "more=twice + 1", "w=word", "c=code", "t=at is null"]
    log = opened(spark, data, missing=missing, derive=derive)
    assert values(log, "twice", "more", "w", "c", "t") == [
        [None, None, 7, 2],
        [None, None, 8, None],
        [None, "a", None, "c"],
        [None, 7, None, None],
        [True, True, False, False],
    ]
    log = opened(spark, data, missing=missing[:1], where="x < 2")
    assert values(log, "n") == [["3"]]


def test_typed_markers_are_null_in_sql(spark, tmp_path):
    columns = {"long": [2**53 + 1, 2**53], "narrow": np.float32([-999.9, 0.7])}
    columns |= {"ad": [{"price": -200, "id": -200}, {"price": 1, "id": 2}], "raw": [b"?", b"a"]}
    data = parquet(tmp_path / "log.parquet", n=[0, 1], y=[0, 1], **columns)
    missing = [f"long={2**53 + 1}", "narrow=-999.9", "ad.price=-200", "raw=?"]
    derive = ["a=long", "b=narrow", "c=ad.price", "d=ad.id", "e=string(raw)"]
    found = values(opened(spark, data, missing=missing, derive=derive), *"abcde")
    assert found == [[None, 2**53], [None, 0.7], [None, 1], [-200, 2], [None, "a"]]


def test_the_direct_reader_filters_by_marked_columns(spark, tmp_path):
    columns = {"x": [-200, 1, 2, None, 3, 4], "z": [1, 2, 3, 4, -200.0, 5], "s": list("abcab?")}
    data = parquet(tmp_path / "log.parquet", y=[0, 1] * 3, **columns)
    options = {"missing": ["-200", "?"], "derive": "t=s", "reader": "direct", "sample_rows": 0}
    where = "x < 9 and z is not null and (s != 'q' or x = 4)"
    result = logsieve.screen(data, "y", where=where, features="t", **options)
    assert rows(result, "runs")[0]["rows_read"] == 3
    assert rows(result, "features")[0]["coverage"] == pytest.approx(2 / 3)


def test_sql_sees_a_float32_as_the_scan_does(spark, tmp_path):
    written = [129018470.0, 0.7, 2.1474836e9, 1e-20, 0.0, float("inf"), None]
    x = pa.array(written, pa.float32())
    data = parquet(
        tmp_path / "log.parquet", n=range(7), x=x, ad=pa.StructArray.from_arrays([x], ["x"])
    )
    assert values(opened(spark, data, derive=["a=x", "b=ad.x"]), "a", "b") == [written, written]
    assert values(opened(spark, data, where="x in (129018470, 0.7)"), "n") == [[0, 1]]


def test_a_server_derives_from_markers_and_float32_as_apply_does(spark, tmp_path):
    data = parquet(tmp_path / "log.parquet", x=[-200, 3], f=np.float32([129018470, 0.7]))
    options = {"missing": "x=-200", "derive": ["twice=2 * x", "g=f"], "out": tmp_path / "fit"}
    logsieve.transform.fit(data, [{"op": "identity", "columns": ["twice", "g"]}], **options)
    served = logsieve.transform.load(tmp_path / "fit").transform(pq.read_table(data))
    assert served.select(["twice", "g"]).to_pydict() == {"twice": [None, 6], "g": [129018470, 0.7]}


VARIABLE = "${env:HOME}"


def test_a_variable_in_a_name_stays_text(spark, tmp_path):
    data = parquet(tmp_path / "log.parquet", n=[0, 1, 2], **{VARIABLE: [1, 2, 3]})
    total = f"sum(`{VARIABLE}`) over (order by n)"
    derive = [f"{VARIABLE} sum={total}", f"twice=2 * `{VARIABLE} sum`"]
    log = opened(spark, data, derive=derive, where=f"`{VARIABLE}` > 1")
    assert values(log, "twice") == [[6, 12]]
    assert log.derived["twice"].reach(VARIABLE) is not None


def test_and_so_in_a_catalog_table(spark, tmp_path):
    data = parquet(tmp_path / "log.parquet", **{VARIABLE: [1.0]})
    fit = logsieve.transform.fit(data, [{"op": "square", "columns": [VARIABLE]}])
    try:
        made = logsieve.transform.apply(data, fit, out="table:default.with_variable")
        assert made.columns == [VARIABLE, f"{VARIABLE}_square"]
        assert spark.conf.get("spark.sql.variable.substitute") == "true"
    finally:
        spark.sql("DROP TABLE IF EXISTS default.with_variable")


def test_a_fit_repeats_these_rules_and_an_earlier_fit_its_own(spark, tmp_path):
    data = parquet(tmp_path / "log.parquet", x=[-200, 3], f=np.float32([129018470, 0.7]))
    steps = [{"op": "identity", "columns": ["twice", "g"]}]
    options = {"missing": "x=-200", "derive": ["twice=2 * x", "g=f"], "out": tmp_path / "fit"}
    logsieve.transform.fit(data, steps, **options)

    def applied():
        made = logsieve.transform.apply(data, tmp_path / "fit").orderBy("x")
        return tuple(made.select("twice_identity", "g_identity").first())

    assert applied() == (None, 129018470)
    stored = tmp_path / "fit" / "transforms.json"
    document = json.loads(stored.read_text())
    del document["reading"], document["missing"]
    stored.write_text(json.dumps(document))
    by_java = spark.sql("SELECT double(string(float(129018470)))").first()[0]
    assert applied() == (-400, by_java)


@pytest.mark.parametrize(("name", "kind"), [("null", int), ("True", np.float32), (VARIABLE, int)])
def test_a_slice_s_condition_selects_its_rows(spark, tmp_path, name, kind):
    rng = np.random.default_rng(0)
    x = rng.choice([0.7, 2.1, 3.3], 3_000).astype(kind)
    log = {name: x, "p": np.full(len(x), 0.2), "y": rng.random(len(x)) < np.where(x < 1, 0.8, 0.2)}
    [found] = rows(sparkless.run(logsieve.diagnose, log, label="y", score="p"), "slices")
    selected = opened(spark, parquet(tmp_path / "log.parquet", **log), where=found["slice"])
    assert selected.frame.count() == found["rows"] == (x < 1).sum()
