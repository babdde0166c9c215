"""Each expression that Arrow computes gives Spark's value, or leaves the row to Spark."""

import json
import math
from datetime import date, datetime, timedelta, timezone
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyspark.sql import functions as F

from logsieve.columns.decode import contiguous
from logsieve.engine.flow import table_of
from logsieve.features.expressions import BRANCHING, Call, evaluate, from_json, to_json
from logsieve.features.functions import FUNCTIONS, Unsure
from logsieve.sources.plan.expressions import tree_of
from logsieve.sources.splits import WhyNot
from tests.sources.test_plan import setting

UTC = timezone.utc
# Around the changes of the clocks in Los Angeles, and of the year, and long ago and ahead.
TIMES = [
    start + timedelta(minutes=minutes, microseconds=minutes % 7)
    for start in (
        datetime(2024, 3, 10),
        datetime(2024, 11, 3),
        datetime(1969, 12, 31),
        datetime(2060, 7, 1),
    )
    for minutes in (0, 90, 150, 479, 510, 570, 600, 1_439)
]
FLOATS = [
    0.0,
    -0.0,
    1.0,
    -1.0,
    0.5,
    2.5,
    -2.5,
    1.005,
    0.285,
    1e-9,
    1234.5678,
    1e300,
    np.nan,
    np.inf,
]
INTEGERS = [0, 1, -1, 2, 7, -7, 100, 86_400, 1_714_521_600]
POOLS = {
    "i": pa.array([*INTEGERS, 2**31 - 1, -(2**31)], pa.int32()),
    "n": pa.array([*INTEGERS, 2**63 - 1, -(2**63), 2**53 + 1], pa.int64()),
    "k": pa.array([0, 1, 2, 3, 7, 400], pa.int32()),
    "x": pa.array(FLOATS),
    "y": pa.array([*FLOATS, -np.inf]),
    "f": pa.array([0.1, 0.7, 3.0, np.nan], pa.float32()),
    "m": pa.array(
        map(Decimal, ["0", "7", "-7", "2.5", "0.000000000001", "1714521600"]), pa.decimal128(38, 12)
    ),
    "b": pa.array([True, False]),
    "s": pa.array(
        ["", " a ", "a/b/c", "/", "Straße", "İ", "点击/x", "12", "-3", "1.50", "1e3", "word"]
    ),
    "iso": pa.array(
        [
            "2024-03-10",
            "2024-03-10 02:30",
            "2024-11-03T01:30:00.5",
            "2024-05-01T23:30:00-05:00",
            "2024-05-01 10:00:00Z",
            "no",
        ]
    ),
    "t": pa.array([time.replace(tzinfo=UTC) for time in TIMES], pa.timestamp("us", "UTC")),
    "w": pa.array(TIMES, pa.timestamp("us")),
    "d": pa.array([date(2024, 2, 29), date(1969, 12, 31), date(2021, 1, 3), date(2024, 3, 10)]),
}
EXPRESSIONS = """
    i + k; n - i; n * k; -n; abs(i); x + y; x * y; x - f; f * f; abs(x); -x; x / y; i / k; n div i
    n % i; x % y; pmod(n, k); pmod(x, 3); try_divide(x, y); if(k = 0, null, i / k)
    k <> 0 and i / k > 1; m + 1; m * 2; m * m; m / 3; m % 7; m / m; -m; floor(m); round(m, 1)
    m > 2; m * x; int(m); bigint(k * 1.5); x < y; x <= y; x = y; x <=> y; x > 0 or y >= 0; not b
    x is null; x is not null; isnan(x); nanvl(x, y); i between 0 and k; k in (1, 2, null)
    n in (0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11); nullif(k, 1)
    case when x > 1 then 'a' when b then s end; coalesce(x, y, 0); greatest(x, y); least(i, k, 5)
    floor(x); ceil(x); round(x); round(x, 2); round(i); sqrt(x); ln(x); log10(x); log2(x)
    log1p(x); exp(x); expm1(x); sin(x); cos(x); sign(x); pow(x, y); double(n); float(x); int(n)
    int(x); int(b); boolean(k); string(n); string(b); string(d); decimal(i); try_cast(s as int)
    try_cast(s as double); try_cast(s as decimal(38, 12)); int(s); timestamp(k); timestamp(m)
    bigint(t); double(t); date(t); date(w); timestamp(w); timestamp(d); cast(t as timestamp_ntz)
    timestamp(iso); date(iso); hour(iso); try_cast(iso as timestamp_ntz); hour(t); hour(w)
    minute(t); second(w); year(t); quarter(d); month(w); day(t); dayofweek(t); weekday(d)
    dayofyear(t); weekofyear(d); datediff(t, d); date_add(d, k); date_sub(d, k); trunc(d, 'mm')
    date_trunc('hour', t); date_trunc('day', t); date_trunc('week', t); t + interval 90 minutes
    t + k * interval 1 second; w + interval 3 days; unix_seconds(t); unix_millis(t)
    unix_micros(t); unix_date(d); unix_timestamp(t); to_unix_timestamp(t); timestamp_seconds(i)
    timestamp_seconds(x); timestamp_millis(i); timestamp_micros(i)
    from_utc_timestamp(t, 'America/New_York'); to_utc_timestamp(t, 'Asia/Kolkata'); lower(s)
    upper(s); length(s); substring(s, 2, 2); substring(s, -2); substring(s, -9, 7); left(s, 1)
    substring_index(s, '/', 1); substring_index(s, '/', -2); s || '-' || k; concat_ws('/', s, iso)
    replace(s, '/', '--'); trim(s); ltrim(s); rtrim(s); s like 'a%'; s like '%x'; contains(s, '/')
"""
EXPRESSIONS = [one.strip() for line in EXPRESSIONS.strip().splitlines() for one in line.split(";")]
# Java's and the C library's versions of these may differ in the last bit.
INEXACT = ("ln(", "log", "exp", "sin(", "cos(", "pow(")


def functions_in(tree):
    own = [tree.function] if isinstance(tree, Call) else []
    return {*own, *(name for one in getattr(tree, "arguments", ()) for name in functions_in(one))}


def computed(tree, rows):
    """The value of each row, or Unsure for a row that is left to Spark."""
    try:
        found = evaluate(tree, lambda column: contiguous(rows[column.name]))
        assert found.type == tree.type
        return plain(found)
    except Unsure:
        half = len(rows) // 2
        return computed(tree, rows[:half]) + computed(tree, rows[half:]) if half else [Unsure]


def plain(array):
    return (array.cast(pa.int64()) if pa.types.is_timestamp(array.type) else array).to_pylist()


@pytest.mark.parametrize(
    ("zone", "is_ansi"),
    [pytest.param("America/Los_Angeles", "true", marks=pytest.mark.smoke), ("UTC", "false")],
)
def test_arrow_gives_sparks_values(spark, tmp_path, zone, is_ansi):
    rng, count = np.random.default_rng(len(zone)), 150
    picks = {name: rng.integers(0, len(pool) + 1, count) for name, pool in POOLS.items()}
    rows = pa.table(
        {n: POOLS[n].take(pa.array(at, mask=at == len(POOLS[n]))) for n, at in picks.items()}
    )
    pq.write_table(rows, tmp_path / "rows.parquet")
    with (
        setting(spark, "spark.sql.session.timeZone", zone),
        setting(spark, "spark.sql.ansi.enabled", is_ansi),
    ):
        schema = spark.read.parquet(str(tmp_path / "rows.parquet")).schema
        opaque, names = (
            spark.range(1).mapInArrow(lambda rows: rows, schema),
            {name: name for name in POOLS},
        )
        trees = [tree_of(opaque.selectExpr(sql), names) for sql in EXPRESSIONS]
        trees = [
            from_json(json.loads(json.dumps(to_json(tree), allow_nan=False))) for tree in trees
        ]
        found = [computed(tree, rows) for tree in trees]
        # Spark computes each value that Arrow gave, and fails if it has none.
        sure = {f"sure{at}": [one is not Unsure for one in own] for at, own in enumerate(found)}
        pq.write_table(
            pa.table(
                {**rows.to_pydict(), **sure},
                pa.schema([*rows.schema, *((n, pa.bool_()) for n in sure)]),
            ),
            tmp_path / "sure.parquet",
        )
        values = [
            F.expr(f"if(sure{at}, {sql}, null) as v{at}") for at, sql in enumerate(EXPRESSIONS)
        ]
        expected = table_of(spark.read.parquet(str(tmp_path / "sure.parquet")).select(*values))
        with pytest.raises(WhyNot, match="the present time"):
            tree_of(opaque.selectExpr("datediff(current_date(), d)"), names)
        with pytest.raises(WhyNot, match="only Spark can compute"):
            tree_of(opaque.selectExpr("regexp_extract(s, '(a+)')"), names)

    wrong = []
    for sql, own, theirs in zip(EXPRESSIONS, found, expected.columns, strict=True):
        if sum(one is not Unsure and one is not None for one in own) < count // 10:
            wrong.append((sql, "is left to Spark in nearly all rows"))
        for at, (one, other) in enumerate(zip(own, plain(theirs), strict=True)):
            is_near = (
                isinstance(one, float)
                and other is not None
                and math.isclose(one, other, rel_tol=1e-15)
            )
            if (
                one is not Unsure
                and repr(one) != repr(other)
                and not (is_near and sql.startswith(INEXACT))
            ):
                wrong.append(
                    (sql, one, other, {n: v for n, v in rows.to_pylist()[at].items() if n in sql})
                )
                break
    assert not wrong, "\n".join(map(str, wrong))
    assert set().union(*map(functions_in, trees)) >= {*FUNCTIONS, *BRANCHING}
