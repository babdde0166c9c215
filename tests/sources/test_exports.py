"""Text as warehouses and spreadsheets export it: escapes, placeholders, totals and side files."""

import pytest

import logsieve
from logsieve import InputError
from logsieve.columns.spec import Column
from logsieve.computed.preparing import open_log
from logsieve.options.log import LogSettings, Reading
from logsieve.sources.text.dialect import find_dialect
from logsieve.sources.text.guessing import guess_columns
from tests import sparkless
from tests.sparkless import assert_same_tables, rows

# Each value as it is unloaded, and what it stands for.
UNLOADED = {r"a\|b": "a|b", r"c\\": "c\\", r"say \"hi\"": 'say "hi"', r"\N": None, r"\\N": None}
MANY = "x|site|y\n" + "1|a|0\n2|b|1\n" * 1_100


def read(spark, path, **options):
    log = open_log(spark, path, LogSettings(label="y", **options))
    return log, [tuple(row) for row in log.frame.select(*(c.slot for c in log.columns)).collect()]


def test_an_unload_with_escapes_and_its_manifest(spark, tmp_path):
    lines = [f"{n}|{site}|{n % 2}\n" for n, site in enumerate([*UNLOADED] * 6)]
    (tmp_path / "log_0000_part_00").write_text("".join(["x|site|y\n", *lines[:20], "||\n"]))
    (tmp_path / "log_0001_part_00").write_text("".join(["x|site|y\n", *lines[20:]]))
    (tmp_path / "log_manifest").write_text('{\n  "entries": [\n' + '{"url":"s3://b/log"},\n' * 99)
    expected = {"x": range(30), "site": [*UNLOADED.values()] * 6, "y": [0, 1] * 15}
    assert_same_tables(logsieve.screen(tmp_path, "y"), sparkless.screen(expected))


def test_the_first_lines_are_unescaped_as_the_scan_does():
    dialect = find_dialect(["site|y", *(f"{site}|1" for site in UNLOADED)], None, True, "y")
    assert [site for site, _ in dialect.rows] == ["a|b", "c\\", 'say "hi"', r"\N", r"\N"]


def test_a_backslash_that_ends_a_path_escapes_nothing():
    lines = ["path|y", "C:\\logs\\|1", "C:\\old\\|0", "D:|1"]
    assert find_dialect(lines, None, True, "y").rows[0] == ["C:\\logs\\", "1"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (MANY + "3|a\\|b|1\n", "backslash stands before a separator"),
        (MANY + "3|a\\\nb|1\n", "escapes a line break"),
        ("x|site|y\n1|a|0\n3|a\\\nb|1\n2|b|1\n1|a|0\n", "escapes a line break"),
    ],
    ids=["late separator", "late break", "break"],
)
def test_an_escape_that_cannot_be_read_is_named(spark, tmp_path, text, cause):
    (tmp_path / "log").write_text(text)
    with pytest.raises(InputError, match=cause):
        logsieve.screen(tmp_path, "y")


def test_athenas_side_files_are_no_data(spark, tmp_path):
    (tmp_path / "ship_manifest.csv").write_text('"x","y"\n"1","0"\n')
    (tmp_path / "ship_manifest.csv.metadata").write_bytes(b"\n\x1b\0\x91" * 50)
    (tmp_path / "0b1c2d3e-aaaa-bbbb-cccc-0123456789ab-manifest.csv").write_text("s3://b/a.csv\n")
    (tmp_path / "README.md").write_text("The log, as of May.\n")
    assert read(spark, tmp_path)[1] == [("1", "0")]
    (tmp_path / "manifest").write_text("x,y\n2,1\n")
    assert read(spark, tmp_path / "manifest")[1] == [("2", "1")]


@pytest.mark.parametrize(
    ("count", "total", "encoding"),
    [
        (3, "Total;;3", "utf-8"),
        (3_000, ";Grand Total:;4500,5\r\n;;", "utf-16"),
        (3, "合计;3", "gbk"),
    ],
)
def test_a_row_of_totals_is_left_out(spark, tmp_path, count, total, encoding):
    text = "site;x;y\r\n" + "a;1;1,5\r\n" * count + total + "\r\n"
    (tmp_path / "log.csv").write_bytes(text.encode(encoding))
    log, found = read(spark, tmp_path, encoding=encoding)
    assert found == [("a", "1", "1,5")] * count
    assert "left out as a row of totals" in log.cautions[0]


def test_a_level_named_total_is_no_row_of_totals(spark, tmp_path):
    (tmp_path / "log.csv").write_text("brand,y\nTotal,1\nShell,0\nTotal,1\n")
    log, found = read(spark, tmp_path)
    assert (len(found), log.cautions) == (3, [])


def test_placeholders_among_numbers_are_missing_however_many_they_are(spark, tmp_path):
    x = [None if n % 3 else n / 4 for n in range(90)]
    cells = [["?", "None", "#DIV/0!"][n // 30] if v is None else v for n, v in enumerate(x)]
    lines = (f"{cell},{['?', 'a', 'b'][n % 3]},{n % 2}\n" for n, cell in enumerate(cells))
    (tmp_path / "log.csv").write_text("".join(["x,word,y\n", *lines]))
    result = logsieve.screen(tmp_path, "y")
    expected = sparkless.screen({"x": x, "word": ["?", "a", "b"] * 30, "y": [0, 1] * 45})
    assert_same_tables(result, expected)
    [warning] = rows(result, "runs")[0]["warnings"]
    assert "--not-missing" in warning


@pytest.mark.parametrize(
    ("others", "options"),
    [(range(20), {"not_missing": "?"}), (range(5), {}), ([*range(20), "pending"], {})],
)
def test_a_placeholder_stays_a_value_on_request_or_among_levels(others, options):
    samples = {"x": ["?", *map(str, others)]}
    [guess] = guess_columns([Column("x", "x", "text")], samples, Reading(**options))
    assert "?" not in guess.column.missing


def test_a_null_that_was_unloaded_among_words_is_missing(spark, tmp_path):
    (tmp_path / "log.csv").write_text("site,y\n" + "a,0\n\\\\N,1\nb,1\n\\N,0\n" * 5)
    expected = sparkless.screen({"site": ["a", None, "b", None] * 5, "y": [0, 1, 1, 0] * 5})
    assert_same_tables(logsieve.screen(tmp_path, "y"), expected)
