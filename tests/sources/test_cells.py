"""Quotes, numbers and dates as people and programs write them."""

import pandas as pd
import pyarrow as pa
import pytest
from pytest import approx

import logsieve
from logsieve import InputError
from logsieve.columns.spec import Column
from logsieve.columns.spelling import parse
from logsieve.computed.preparing import open_log
from logsieve.measures.inferred_type import read_as
from logsieve.options.log import LogSettings
from logsieve.sources.text.affixes import shared_affix
from logsieve.state.spellings import MOST_WORDS, Spellings
from tests.sparkless import feature, rows


@pytest.fixture
def seen(spark, tmp_path):
    """The columns as SQL sees them."""

    def read(content, name="log.csv", **options):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        log = open_log(spark, tmp_path / name, LogSettings(label="y", **options))
        found = log.frame.select(*log.view(), "_logsieve_flaw").collect()
        assert not any(row[-1] for row in found)
        return {name: [row[name] for row in found] for name in log.names}

    return read


BROKEN = '"x",y\r\n"a\nb",0\r\n"c",1\r\n'


@pytest.mark.parametrize(
    ("content", "options", "x"),
    [
        ('x,y\n"say \\"hi\\", ok",0\nC:\\a,1\n', {}, ['say "hi", ok', "C:\\a"]),
        ('x,y\n"C:\\",0\n"a ""b""",1\n', {}, ["C:\\", 'a "b"']),
        ('x\ty\n"27 inch\t0\n"b" c\t1\n', {}, ['"27 inch', '"b" c']),
        ('x, y\n" a, b ", 0\n"a, b", 1\n', {"sep": ", "}, ["a, b", "a, b"]),
        ("Title,\n,\nx,y\n,\na,0\nb,1\n,\n,,,\n", {}, ["a", "b"]),
        ("x,y,\na,0,\nb,1,\n", {}, ["a", "b"]),
        ('y,x\n0,c\n1,"a\nb"\n', {}, ["c", "a\nb"]),
        ("\ufeff" + BROKEN, {}, ["a\nb", "c"]),
        (BROKEN.encode("utf-16"), {"encoding": "UTF-16"}, ["a\nb", "c"]),
        (BROKEN.encode("utf-16-le"), {"encoding": "utf-16le"}, ["a\nb", "c"]),
        ("x,y\né,0\n€,1\n".encode("cp1252"), {"encoding": "windows-1252"}, ["é", "€"]),
        ("x;y\n1\u00a0234,5;0\n−2,5;1\n", {}, [1234.5, -2.5]),
        ("x;y\n12,5%;0\n-3 %;1\n", {}, [0.125, -0.03]),
        ('x,y\n"$1,200.50",0\n-$3.00,1\n', {}, [1200.5, -3]),
        ("x;y\n1.200,50 €;0\n\\N;1\n", {}, [1200.5, None]),
    ],
)
def test_spellings_give_the_clean_values(seen, content, options, x):
    assert seen(content, **options) == {"x": x, "y": [0, 1]}


def test_sql_takes_no_word_for_a_number(seen):
    found = seen('x,y\n1.5,0\n2.5,0\n3.5,0\n"1,5",1\n5d,1\n')
    assert found["x"] == [1.5, 2.5, 3.5, None, None]


def test_sql_sees_every_date_as_iso_8601(seen):
    spelled = {
        "31.01.2024": "2024-01-31",
        "2024/1/31 7:05": "2024-01-31 07:05:00",
        "Jan 31, 2024 12:05 AM": "2024-01-31 00:05:00",
        "31-Jan-99 1:05:07.25 pm UTC": "1999-01-31 13:05:07.25Z",
        "31/1/24 10:00+0530": "2024-01-31 10:00:00+05:30",
        "2024-01-31T10:00:00Z": "2024-01-31 10:00:00Z",
        "soon": "soon",
    }
    assert seen("x;y\n" + "".join(f"{text};0\n" for text in spelled))["x"] == [*spelled.values()]


def test_json_numbers_in_strings_and_pythons_nan(spark, tmp_path):
    table = pd.DataFrame({"price": ["1.5", "2.25", "3"], "id": ["1", "2", "3"], "y": [0, 1, 0]})
    lines = table.to_json(orient="records", lines=True).replace("}", ',"x":NaN}', 1)
    (tmp_path / "log.json").write_text(lines + '{"y":1,"x":4}')
    result = logsieve.screen(tmp_path / "log.json", "y")
    assert (feature(result, "price")["mean"], feature(result, "id")["type"]) == (2.25, "text")
    [warning] = rows(result, "runs")[0]["warnings"]
    assert (feature(result, "x")["mean"], warning[:34]) == (4, "Column 'id' holds numbers as text ")


@pytest.mark.parametrize("later", ['"k"', "k"])
def test_a_quote_that_is_not_closed_swallows_no_rows(spark, tmp_path, later):
    (tmp_path / "log.csv").write_text(f'"y",x,z\n0,1,"a\nb"\n1,2,"27 inch\n0,3,c\n1,4,{later}\n')
    with pytest.raises(InputError, match=r"seems to hold whole rows.*27 inch⏎0,3,c"):
        logsieve.screen(tmp_path / "log.csv", "y")


def test_a_line_break_far_down_asks_for_multiline(spark, tmp_path):
    (tmp_path / "log.csv").write_text("x,y\n" + "a,0\nb,1\n" * 1_500 + '"c\nd",1\n')
    with pytest.raises(InputError, match="--multiline"):
        logsieve.screen(tmp_path / "log.csv", "y")
    result = logsieve.screen(tmp_path / "log.csv", "y", multiline=True)
    assert (rows(result, "runs")[0]["rows_used"], feature(result)["levels"]) == (3_001, 3)


def test_one_unit_is_removed_and_several_are_reported(spark, tmp_path):
    table = pd.DataFrame(
        {
            "one": f"{i} kg",
            "some": f"{i}{' kg' * (i % 3 > 0)}",
            "term": f"{36 + i % 2 * 24} months",
            "y": ["Yes", "NO", "yes", "no"][i % 4],
        }
        for i in range(40)
    )
    table.to_csv(tmp_path / "log.csv", index=False)
    result = logsieve.screen(tmp_path / "log.csv", "y")
    [run] = rows(result, "runs")
    assert (run["task"], run["label_mean"]) == ("binary", 0.5)
    assert feature(result, "one")["mean"] == approx(19.5)
    assert [warning.partition(",")[0] for warning in run["warnings"]] == [
        "Column 'one' is read as numbers",
        "Column 'some' is read as a category",
    ]


@pytest.mark.parametrize("form", ["{}a", "u{}", "Site {}", "{}x250", "{} Main St", "{}G"])
def test_ids_have_no_unit(form):
    values = [form.format(i) for i in range(100, 150)]
    assert (shared_affix(set(values)), reading_of(values).note) == (None, None)


def reading_of(values):
    column = Column("x", "x", "integer", from_text=True)
    spelling = parse(pa.array(values), column).spelling
    counts = pd.Series(spelling).value_counts().reindex(range(5), fill_value=0).to_numpy(float)
    words = {value for value, kind in zip(values, spelling, strict=True) if kind == 4}
    return read_as(
        column, Spellings(counts, sorted(words)[:MOST_WORDS]), len({*values} - words), True
    )


NUMBERS = [str(i) for i in range(100)]


@pytest.mark.parametrize(
    ("values", "kind", "note"),
    [
        ([*NUMBERS, "5 kg"], "integer", "'5 kg'), read as missing"),
        ([*NUMBERS[:10], *(f"{i} kg" for i in range(30))], "text", "units that differ"),
        ([f"{i} {'kg' if i % 2 else 'g'}" for i in range(30)], "text", "units that differ"),
        ([*NUMBERS[:10], *(f"({i})" for i in range(30))], "text", "signs or units"),
        (["0", "1"] * 50 + ["oops", "hm"], "text", "'hm', 'oops'"),
        (["7"] * 50 + ["oops"], "text", "'oops'"),
        ([*NUMBERS, *["1^2^3"] * 20], "text", "--lists 'x=^'"),
        ([*NUMBERS, "007"], "text", "1 value such as 007"),
        ([f"{i:02}" for i in range(24)], "text", None),
        (["32010"] * 50 + ["a73ee510", "7cc72ec2"], "text", None),
    ],
)
def test_numbers_never_become_a_category_in_silence(values, kind, note):
    found = reading_of(values)
    assert found.type == kind
    assert note in found.note if note else found.note is None
