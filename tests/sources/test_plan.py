"""Holds the direct reader to Spark's rows, and its allow-list to what is proven."""

import random
from contextlib import contextmanager
from datetime import date, datetime, timezone
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from logsieve.sources.plan import scans
from logsieve.sources.splits import WhyNot
from tests.engine.both_readers import assert_same_rows, direct_rows, spark_rows

NAN, INF = float("nan"), float("inf")
TIMES = [datetime(2024, 5, 1), datetime(2024, 4, 30, 16), datetime(1970, 1, 1)]
TIME_LITERALS = [f"TIMESTAMP'{time}'" for time in TIMES]
FLOAT_LITERALS = ["0", "0.1", "double('NaN')", "-0.0D", "float(0.1)", "double('inf')"]
TEXT_LITERALS = ["''", "'a'", "'a b'", "'é'", "'😀'", "'007'"]
# By name: the type in Spark and in Arrow, the values, and literals to compare them with.
COLUMNS = {
    "tiny": ("tinyint", pa.int8(), [-128, 0, 3, 127], ["0", "3", "300", "2.5", "3D"]),
    "unsigned": ("smallint", pa.uint8(), [0, 3, 255], ["3", "255", "-1"]),
    "long": ("bigint", pa.int64(), [-1, 3, 2**53 + 1], ["3", "9007199254740992D", "2.5"]),
    "huge": ("decimal(20,0)", pa.uint64(), [3, 2**64 - 1], ["3", "18446744073709551615"]),
    "single": ("float", pa.float32(), [0.0, -0.0, 0.1, NAN, INF], FLOAT_LITERALS),
    "double": ("double", pa.float64(), [0.0, -0.0, 0.1, NAN, -INF], FLOAT_LITERALS),
    "price": ("decimal(9,2)", pa.decimal128(9, 2), [Decimal("0.10"), Decimal(3)], ["0.1", "0.105"]),
    "flag": ("boolean", pa.bool_(), [True, False], ["true", "false"]),
    "text": ("string", pa.string(), ["", "a", "B", "é", "\uffee", "😀"], TEXT_LITERALS),
    "day": ("date", pa.date32(), [date(2024, 5, 1), date(1969, 1, 1)], ["DATE'2024-05-01'"]),
    "at": ("timestamp", pa.timestamp("ms", "UTC"), TIMES, TIME_LITERALS),
    "site": ("string", None, ["a", "a b", "007", "x:y/z"], TEXT_LITERALS),
    "dt": ("date", None, [date(2024, 5, 1), date(2024, 5, 2)], ["DATE'2024-05-01'"]),
}
PAIRS = [
    ("single", "double"),
    ("tiny", "long"),
    ("text", "site"),
    ("day", "dt"),
    ("long", "double"),
]
SCHEMA = ", ".join(["id bigint", *(f"`{name}` {kind}" for name, (kind, *_) in COLUMNS.items())])


@contextmanager
def setting(spark, name, value):
    before = spark.conf.get(name, None)
    spark.conf.set(name, value)
    try:
        yield
    finally:
        if before is None:
            spark.conf.unset(name)
        else:
            spark.conf.set(name, before)


def write_table(rng, folder):
    """Files that differ in their columns, their order and case, row groups and encodings."""
    for number in range(8):
        columns = {"id": pa.array(range(30 * number, 30 * number + 30))}
        stored = [name for name, (_, kind, *_) in COLUMNS.items() if kind]
        for name in rng.sample(stored, len(stored) - 1):
            _, kind, values, _ = COLUMNS[name]
            column = pa.array(rng.choices([*values, None], k=30), kind)
            if kind == pa.string():
                column = rng.choice([column, column.dictionary_encode(), column.cast("large_utf8")])
            columns[rng.choice([name, name, name.upper()])] = column
        partition = folder
        for name in ("site", "dt"):
            value = str(rng.choice([*COLUMNS[name][2], "__HIVE_DEFAULT_PARTITION__"]))
            partition /= f"{name}={value.replace(':', '%3A').replace('/', '%2F')}"
        partition.mkdir(parents=True, exist_ok=True)
        pq.write_table(
            pa.table(columns),
            partition / f"{number}.parquet",
            row_group_size=rng.choice([7, 30]),
            use_dictionary=rng.random() < 0.5,
            use_deprecated_int96_timestamps=rng.random() < 0.5,
        )


def condition(rng, depth):
    if depth:
        left, right = condition(rng, depth - 1), condition(rng, rng.randrange(depth))
        return rng.choice(["({}) AND ({})", "({}) OR ({})", "NOT (({}) OR ({}))"]).format(
            left, right
        )
    name = rng.choice([*COLUMNS, "single", "double"])
    literals, operator = COLUMNS[name][3], rng.choice(["=", "!=", "<", "<=", ">", ">=", "<=>"])
    members = rng.sample(literals, min(2, len(literals))) + rng.choice([[], ["NULL"]])
    one, other = rng.choice(PAIRS)
    return rng.choice(
        [
            f"`{name}` {operator} {rng.choice(literals)}",
            f"{rng.choice(literals)} {operator} `{name}`",
            f"`{name}` {rng.choice(['IN', 'NOT IN'])} ({', '.join(members)})",
            f"`{name}` IS {rng.choice(['', 'NOT'])} NULL",
            f"`{one}` {operator} `{other}`",
        ]
    )


MANY = ", ".join(map(str, range(3, 20)))
CHOSEN = [
    "flag",
    "at >= '2024-05-01' AND day < '2024-05-02'",
    "isnan(`double`) OR NOT isnan(single)",
    "`double` > double('inf')",
    "single = 0 OR `double` = double('NaN')",
    "tiny BETWEEN 0 AND 3",
    f"`long` NOT IN ({MANY})",
    f"(`long` IN ({MANY}, NULL)) IS NULL",
    f"text IN ('é', {', '.join(repr(letter) for letter in 'abcdefghijkl')})",
    f"price IN ({MANY})",
    "substr(site, 1, 1) = 'a' AND dt = '2024-05-01'",
]


@pytest.mark.parametrize("seed", range(2))
def test_the_direct_reader_gets_the_rows_of_spark(spark, tmp_path, seed):
    rng = random.Random(seed)
    write_table(rng, tmp_path)
    frame = spark.read.schema(SCHEMA).parquet(str(tmp_path))
    conditions = [*CHOSEN[seed::2], *(condition(rng, rng.choice([0, 0, 1, 2])) for _ in range(40))]
    # One job gives Spark's rows, and its verdict on each of them for every condition.
    verdicts = [f"({text}) AS c{number}" for number, text in enumerate(conditions)]
    judged, width = spark_rows(frame.selectExpr("*", *verdicts)), len(frame.columns)
    with setting(spark, "spark.sql.files.maxPartitionBytes", 2_000):
        assert_same_rows(direct_rows(frame), [row[:width] for row in judged])
    for place, text in enumerate(conditions, width):
        # A frame that the optimiser knows to be empty has no files, so this one never is.
        some = frame.where(text if text in CHOSEN else f"({text}) OR id = 0").select("id")
        expected = {row[0] for row in judged if row[place] or (row[0] == 0 and text not in CHOSEN)}
        assert sorted(direct_rows(some)) == [(number,) for number in sorted(expected)], text


def test_partition_values_of_every_type(spark, tmp_path):
    spelled = {
        "boolean": "true",
        "tinyint": "-128",
        "smallint": "300",
        "int": "007",
        "bigint": str(2**53 + 1),
        "float": "0.1",
        "double": "NaN",
        "decimal(20,10)": "1.000E-7",
        "string": "YWI%3D",
        "binary": "ab",
        "date": "1969-12-31",
        "timestamp": "2024-05-01 20%3A00%3A00.000001",
        "timestamp_ntz": "2024-05-01 20%3A00%3A00",
        "interval day to second": "INTERVAL '1 02%3A03%3A04' DAY TO SECOND",
    }
    for values in (spelled.values(), ["__HIVE_DEFAULT_PARTITION__"] * len(spelled)):
        folder = tmp_path.joinpath(*(f"p{at}={value}" for at, value in enumerate(values)))
        folder.mkdir(parents=True)
        pq.write_table(pa.table({"id": [1]}), folder / "part.parquet")
    schema = ", ".join(["id bigint", *(f"p{at} {kind}" for at, kind in enumerate(spelled))])
    frame = spark.read.schema(schema).parquet(str(tmp_path))
    rows = direct_rows(frame)
    assert_same_rows(rows, spark_rows(frame))
    assert any(b"ab" in row for row in rows)


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    path = tmp_path_factory.mktemp("plain") / "log.parquet"
    at = [datetime(9999, 12, 31, tzinfo=timezone.utc), None]
    table = pa.table({"y": [0, 1], "t": ["a", "b"], "at": at, "tags": [[1], []]})
    pq.write_table(table, path, use_deprecated_int96_timestamps=True)
    return str(path)


def test_renamed_columns_unions_and_unread_expressions_stay_direct(spark, path):
    frame = spark.read.parquet(path).selectExpr("y AS `a AS b#1`", "at", "hash(t) AS unread")
    other = spark.read.parquet(path).where("t = 'b'").selectExpr("7L", "NULL", "1")
    both = frame.union(other).drop("unread")
    assert sorted(direct_rows(both)) == [(0, 253_402_214_400 * 10**6), (1, None), (7, None)]


def test_whatever_is_not_proven_equal_is_left_to_spark(spark, path):
    frame = spark.read.parquet(path).select("y", "t")
    with_default = spark.read.parquet(path).select("y").schema
    with_default.add("new", "integer", metadata={"EXISTS_DEFAULT": "5"})
    for other, why in [
        (frame.where("t LIKE '%a%b'"), "only Spark can compute t LIKE"),
        (frame.where("int(t) > 1"), "the text .a. is not a plain int"),
        (frame.where("rand(1) < 0.5"), "only Spark can compute rand"),
        (frame.selectExpr("mask(t) AS t"), "only Spark can compute mask"),
        (frame.limit(1), "Limit step"),
        (frame.sample(0.5), "Sample step"),
        (frame.distinct(), "Aggregate step"),
        (spark.range(3), "the input is a Range"),
        (spark.read.text(path), "the format is TextFileFormat"),
        (spark.read.parquet(path), "'tags' has no plain type"),
        (spark.read.parquet(path).select("_metadata.file_size"), "not stored in the files"),
        (spark.read.schema(with_default).parquet(path), "'new' has a default value"),
        (spark.read.schema("t int").parquet(path), "stores 't' as string"),
        (spark.read.option("ignoreCorruptFiles", True).parquet(path), "option ignoreCorruptFiles"),
    ]:
        with pytest.raises(WhyNot, match=f"(?i){why}"):
            direct_rows(other)
    name = "spark.sql.parquet.int96TimestampConversion"
    with setting(spark, name, "true"), pytest.raises(WhyNot, match=name):
        direct_rows(frame.select("y"))


def test_a_surprise_in_the_plan_is_a_reason_and_no_error(spark, path, monkeypatch):
    monkeypatch.setitem(scans._LEAVES, "FileSourceScanExec", lambda _, node: node.renamed())
    assert "was not understood" in str(scans.frame_splits(spark.read.parquet(path).select("y")))


def test_more_files_and_columns_take_no_more_calls_to_the_jvm(spark, tmp_path, monkeypatch):
    client, calls = spark.sparkContext._gateway._gateway_client, []
    send = client.send_command
    monkeypatch.setattr(client, "send_command", lambda c, **k: calls.append(c[0]) or send(c, **k))
    counts = []
    for size in (2, 2, 20):
        (folder := tmp_path / str(len(counts))).mkdir()
        for number in range(size):
            pq.write_table(pa.table({f"c{n}": [n] for n in range(size)}), folder / f"{number}.pq")
        frame = spark.read.schema(", ".join(f"c{n} long" for n in range(size))).parquet(str(folder))
        renamed = frame.toDF(*(f"d{n}" for n in range(size)))
        calls.clear()
        assert len(scans.frame_splits(renamed).scans[0].splits) == size
        assert len(scans.listed_files(frame)[0]) == size
        counts.append(calls.count("c"))
    assert counts[1] == counts[2]
