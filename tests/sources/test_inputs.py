"""One small log, saved in every way that should give the same tables."""

import bz2
import gzip
import json
from decimal import Decimal

import pandas as pd
import pyarrow as pa
import pyarrow.orc
import pyarrow.parquet as pq
import pytest

import logsieve
from logsieve import InputError
from logsieve.engine.flow import Route, table_of
from logsieve.engine.shards import estimated_bytes
from logsieve.options.log import LogSettings
from logsieve.sources.opening import open_input
from logsieve.sources.text import jsonl
from tests import sparkless
from tests.sparkless import assert_same_tables, feature, rows

CODES = ["00123", "123", "623049e6", "623049000000"]
LOG = pa.Table.from_pylist(
    [
        {
            "code": CODES[i % 4],
            "long id": str(10**19 + i % 5),
            "count": None if i % 7 == 0 else i % 6,
            "unit.price": i % 9 / 4 + 0.125,
            "城市": ["北京", 'say "hi", ok', "x;y"][i % 3],
            "y": int(i % 4 == 0 or i % 11 == 0),
        }
        for i in range(60)
    ]
)
FRAME = LOG.to_pandas(integer_object_nulls=True)
CSV = FRAME.to_csv(index=False)
HEADER, BODY = CSV.split("\n", 1)
JSONL = "\n".join(
    json.dumps({key: value for key, value in row.items() if value is not None})
    for row in [*LOG.to_pylist()[1:], LOG.to_pylist()[0]]
)
SAVED = {
    "plain.csv": (CSV.encode(), {}),
    "log.csv.gz": (gzip.compress(CSV.encode()), {}),
    "log.tsv.bz2": (bz2.compress(FRAME.to_csv(index=False, sep="\t").encode()), {}),
    "windows.csv": (("\ufeff" + CSV.replace("\n", "\r\n\r\n")).encode(), {}),
    "spreadsheet.csv": (
        f"Clicks;;;;;\n;;;;;\n{FRAME.to_csv(index=False, sep=';', decimal=',')}".encode(),
        {},
    ),
    "titled.csv": (f"Exported, by hand\n\n{CSV}".encode(), {}),
    "spaced.txt": (
        FRAME.to_csv(index=False, sep="|", na_rep="\\N").replace("|", " | ").encode(),
        {},
    ),
    "gbk.csv": (CSV.encode("gbk"), {"encoding": "GBK"}),
    "utf16.csv": (CSV.encode("utf-16"), {"encoding": "utf-16"}),
    # JSON tells text from numbers, so quoted digits get a remark unless they are declared.
    "log.jsonl": (JSONL.encode(), {"categorical": "code"}),
    "json-without-ending": (JSONL.encode(), {"categorical": "code"}),
}


@pytest.fixture(scope="module")
def expected(spark):
    return sparkless.screen(LOG, categorical="code")


@pytest.fixture
def screen_text(spark, tmp_path):
    def screen(text, name="log.csv", label="y", **options):
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return logsieve.screen(tmp_path / name, label, **options)

    return screen


@pytest.mark.parametrize("name", SAVED)
def test_text_files(expected, screen_text, name):
    content, options = SAVED[name]
    result = screen_text(content, name, **options)
    assert_same_tables(result, expected)
    assert (rows(result, "runs")[0]["rows_used"], feature(result, "code")["levels"]) == (60, 4)


def test_typed_files_tables_queries_and_frames(spark, expected, tmp_path):
    pyarrow.orc.write_table(LOG, tmp_path / "log.orc")
    pq.write_table(LOG, tmp_path / "000000_0")
    spark.read.orc(str(tmp_path / "log.orc")).write.saveAsTable("clicks", mode="overwrite")
    for data in (tmp_path / "log.orc", tmp_path / "000000_0", "table:default.clicks", FRAME):
        assert_same_tables(logsieve.screen(data, "y", categorical="code"), expected)
    twice = "sql:SELECT *, '{a}' AS part FROM clicks UNION ALL SELECT *, 'b' FROM clicks;"
    options = {"where": "part = 'b'", "exclude": "part", "categorical": "code"}
    assert_same_tables(logsieve.screen(twice, "Y", **options), expected)
    with pytest.raises(InputError, match="Cannot read sql:DROP"):
        logsieve.screen("sql:DROP TABLE clicks", "y")
    spark.sql("DROP TABLE clicks")


@pytest.mark.parametrize("kind", ["parquet", "csv", "json"])
def test_partitioned_directories_keep_their_values_as_spelled(spark, expected, tmp_path, kind):
    frame = spark.createDataFrame(LOG.to_pylist()).coalesce(1)
    frame.write.partitionBy("code", "count").save(
        str(tmp_path / "log"), kind, header=True, escape='"'
    )
    assert_same_tables(logsieve.screen(tmp_path / "log", "y"), expected)


def test_several_files_and_globs(expected, tmp_path):
    lines = BODY.splitlines(keepends=True)
    for name, part in (("a.csv", lines[:25]), ("b.csv", lines[25:]), ("c.csv", [])):
        (tmp_path / name).write_text("".join([HEADER, "\n", *part]), "utf-8")
    assert_same_tables(logsieve.screen(f"{tmp_path}/*.csv", "y"), expected)


def test_wide_whole_decimals_keep_their_identity():
    ids = pa.array([Decimal(10**19 + i) for i in range(6)], pa.decimal128(20, 0))
    assert sparkless.measured(ids, [0, 1] * 3)["levels"] == 6


def test_a_type_is_decided_by_all_rows(screen_text):
    n = 3_000
    table = pd.DataFrame({"y": [0, 1] * (n // 2)})
    first = {"late_fraction": "1", "late_code": "1", "late_words": "1", "late_number": ""}
    last = {"late_fraction": "1.5", "late_code": "01", "late_words": "a", "late_number": "4"}
    for name in first:
        table[name] = [first[name]] * (n - 500) + [last[name]] * 500
    table["stray"] = [*(i / 7 for i in range(n - 1)), "oops"]
    table["flag"] = ["TRUE", "false", "True"] * (n // 3)
    table["region"] = ["NA", "EU", "APAC"] * (n // 3)
    result = screen_text(table.to_csv(index=False))
    assert dict(zip(result.features.feature, result.features.type, strict=True)) == {
        "late_fraction": "float",
        "late_code": "text",
        "late_words": "text",
        "late_number": "integer",
        "stray": "float",
        "flag": "boolean",
        "region": "text",
    }
    assert feature(result, "stray")["coverage"] == pytest.approx(1 - 1 / n)
    late, region, stray = sorted(rows(result, "runs")[0]["warnings"])
    assert "'late_words' is read as a category" in late
    assert "'stray' has 1 value that no number matches ('oops')" in stray
    assert "--not-missing NA" in region


def test_quoted_line_breaks_and_odd_header_names(screen_text):
    result = screen_text(',a,a,y\n1,"x\ny",3,0\n2,"x\ny",4,1\n3,z,5,1\n')
    levels = dict(zip(result.features.feature, result.features.levels, strict=True))
    assert levels == {"_c0": 3, "a_c1": 2, "a_c2": 3}


def test_where_compares_the_numbers_of_a_text_file_as_numbers(screen_text):
    result = screen_text(CSV, where="`unit.price` > 1 and count < 10 and code != '123'")
    kept = FRAME[(FRAME["unit.price"] > 1) & FRAME["count"].notna() & (FRAME.code != "123")]
    assert rows(result, "runs")[0]["rows_read"] == len(kept)


def test_sql_sees_the_name_of_a_text_file(screen_text):
    result = screen_text(CSV, where="_metadata.file_name = 'log.csv'")
    assert rows(result, "runs")[0]["rows_read"] == len(FRAME)


def test_json_fields_that_first_appear_far_down_are_read(screen_text, monkeypatch):
    monkeypatch.setattr(jsonl, "_LATE_LINES", 2)
    text = '{"y":0,"ad":{"id":1},"tags":[[1]]}\n' * 2_100 + '{"y":1,"late":3}\n' * 3
    result = screen_text(text + '{"y":1,"ad":{"size":2.5},"seen":["a","b"]}\n', "a.json")
    [run] = rows(result, "runs")
    assert (feature(result, "late")["mean"], feature(result, "ad.size")["mean"]) == (3, 2.5)
    assert feature(result, "seen")["levels"] == 2
    assert (run["scan_purposes"], len(run["warnings"])) == (["fields", "fields", "scan"], 1)
    assert "'tags' was skipped" in run["warnings"][0]


def test_json_partitions_that_are_filtered_out_are_not_searched(spark, tmp_path):
    (tmp_path / "line=1").mkdir()
    (tmp_path / "line=1" / "a.json").write_text('{"y":0,"x":1}\n' * 2_100 + '{"y":1,"late":3}\n')
    [run] = rows(logsieve.screen(tmp_path, "y", where="line = 1"), "runs")
    assert (run["scan_purposes"], "'late'" in run["warnings"][0]) == (["scan"], True)
    named = logsieve.screen(tmp_path, "y", where="line = 1", json_field="late")
    assert feature(named, "late")["mean"] == 3


def test_ambiguous_spellings_need_their_flag(screen_text):
    text = "day;n;y\n01/02/2024;1,234;0\n03/02/2024;2,500;1\n"
    with pytest.raises(InputError, match="--date-order"):
        screen_text(text)
    with pytest.raises(InputError, match="--decimal"):
        screen_text(text, date_order="dmy")
    result = screen_text(text, date_order="dmy", decimal=",", time="none")
    assert (feature(result, "day")["std"], feature(result, "n")["max"]) == (86_400, 2.5)


MANY = "x,y\n" + "1,0\n2,1\n" * 1_500


@pytest.mark.parametrize(
    ("name", "content", "options", "message"),
    [
        ("a.csv", "", {}, "is empty"),
        ("a.csv", "x,y\n", {}, "is empty"),
        ("a.csv", "x,y\n1,0\n", {"where": "x > 5"}, "no rows that meet --where"),
        ("a.csv", "x,y\n1,0\n", {"where": "z > 5"}, "`z` cannot be resolved"),
        ("a.csv", "price,y\n1,0\n", {"where": "prize > 5"}, "Did you mean.*`price`"),
        ("a.csv", "x,y\n1,0\n2\n3,1\n", {}, "2 names, but this row has 1 field"),
        (
            "a.csv",
            MANY + "3,1,9\n4\n",
            {"features": "x"},
            "fields is not 2 in 2 rows.*'3,1,9' in a",
        ),
        ("a.csv", MANY + "3,maybe\n", {}, "holds numbers, and also 'maybe'"),
        ("a.csv", "1,0\n2,1\n", {"label": "_c1"}, "--no-header"),
        ("a.csv", "x,y\n北京,0\n".encode("gbk"), {}, "--encoding"),
        ("a.csv", (MANY + "北京,0\n").encode("gbk"), {}, "'x' holds bytes.*--encoding"),
        ("a.json", '[{"x": 1},\n{"x": 2}]', {}, "one whole object on each line"),
        ("a.json", '{"x":1,"y":0}\n' * 2_100 + '{"x":', {}, "not a JSON object in 1 row"),
        ("a.parquet", "x,y\n1,0\n", {}, "Cannot read"),
        ("a.csv.gz", gzip.compress(MANY.encode())[:-20], {}, "Cannot read"),
        ("a.xlsx", "PK", {}, "save it as CSV"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 30 else "",
)
def test_a_bad_file_names_its_cause(screen_text, name, content, options, message):
    with pytest.raises(InputError, match=message):
        screen_text(content, name, **options)


def test_a_bad_location_names_its_cause(spark, tmp_path):
    for data, message in [
        (tmp_path / "absent", "does not exist"),
        (tmp_path, "is empty"),
        ("table:absent", "cannot be found"),
        ("nosuch://bucket/log", "No FileSystem for scheme"),
        (spark.range(0).selectExpr("id as x", "id as y"), "is empty"),
    ]:
        with pytest.raises(InputError, match=message):
            logsieve.screen(data, "y")
    pq.write_table(LOG, tmp_path / "part.parquet")
    (tmp_path / "_delta_log").mkdir()
    with pytest.raises(InputError, match="Delta table"):
        logsieve.screen(tmp_path, "y")


def test_text_may_hold_the_replacement_character_but_no_bad_byte_beside_it(screen_text):
    text = "x,y\ncaf\ufffd,1\n" + "a,0\nb,1\n" * 1_100
    assert screen_text(text).features.levels[0] == 3
    with pytest.raises(InputError, match="is not utf-8 text"):
        screen_text(text.encode() + b"\xff,0\n", "late.csv")


@pytest.mark.parametrize(
    ("name", "part"),
    [("a.json", '{"label":0,"x":1}\n{"label":1,"x":2}\n'), ("a.svm", "0 1:1\n1 1:2\n")],
)
def test_files_joined_by_cat_keep_no_byte_order_mark(screen_text, name, part):
    [run] = rows(screen_text(f"\ufeff{part}" * 3, name, label="label"), "runs")
    assert (run["rows_used"], run["label_mean"]) == (6, 0.5)


def test_a_wide_file_reaches_the_tasks_as_runs_of_fields(spark, tmp_path):
    names = [f"c{at}" for at in range(449)]
    cells = [[f"{row}-{at}" for at in range(len(names))] for row in range(3)]
    cells[0][5], cells[1][205], cells[2][448] = '" quoted "', "", '"a,b"'
    lines = [["price", *names], *([f"${row}", *own] for row, own in enumerate(cells))]
    (tmp_path / "log.csv").write_text("".join(",".join(line) + "\n" for line in lines))
    cells[0][5], cells[1][205], cells[2][448] = "quoted", None, "a,b"
    written = {"price": ["0", "1", "2"], **dict(zip(names, zip(*cells, strict=True), strict=True))}
    log = open_input(spark, tmp_path / "log.csv", LogSettings(label="c0"))
    assert 0.5 < estimated_bytes(log.frame) / (tmp_path / "log.csv").stat().st_size < 2
    # All the columns; and all of one run, half of the next, and none of the last.
    for columns, runs in ((log.columns, 3), (log.columns[:300], 1)):
        flow = Route.of(log, [column.slot for column in columns]).general()
        plan = flow.frame._jdf.queryExecution().analyzed().simpleString(100)
        assert plan.count("transform(slice(") == runs
        [chunk] = flow.read(iter(table_of(flow.frame).to_batches()))
        for column in columns:
            assert chunk.column(column.slot).to_pylist() == list(written[column.name])
