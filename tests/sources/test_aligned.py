"""Tables whose columns are lined up with runs of spaces."""

import pytest
from pytest import approx

import logsieve
from logsieve import InputError
from logsieve.sources.text.dialect import ALIGNED, find_dialect
from tests.sparkless import feature, rows

DESCRIPTION = "".join(f"Note {n}:   the {'very ' * (n % 5)}old y\n" for n in range(40))
ROWS = [[str(n * 7), str(n % 2)] for n in range(60)]
BODY = "".join(f"{x:>6}  {y:>4}\n" for x, y in ROWS)


@pytest.mark.parametrize(
    ("text", "label", "names"),
    [
        ("     x     y\n" + BODY, "y", ["x", "y"]),
        ("x y\n" + BODY.replace("\n", "  \n"), "y", ["x", "y"]),
        (BODY, None, ["_c0", "_c1"]),
        (DESCRIPTION + "Data:   x     y\n" + BODY, "y", ["x", "y"]),
        (DESCRIPTION + "Data:   x     y\n" + BODY, "", ["x", "y"]),
        (DESCRIPTION + '  "x 1"     y\n' + BODY, "y", ["x 1", "y"]),
    ],
    ids=["header", "trailing", "bare", "described", "no label", "quoted"],
)
def test_the_table_is_found(text, label, names):
    dialect = find_dialect(text.splitlines(), None, label is not None, label or "")
    assert (dialect.sep, dialect.names, dialect.rows) == (ALIGNED, names, ROWS)


def test_a_tab_and_quoted_names_among_the_spaces():
    lines = ['18.0   8   307.0\t"ford torino"', '9.0    8   ?    \t"fiat"']
    assert find_dialect(lines, None, False, "").rows == [
        ["18.0", "8", "307.0", "ford torino"],
        ["9.0", "8", "?", "fiat"],
    ]


@pytest.mark.parametrize(
    ("text", "sep"),
    [
        ("a b y\n1  0\n2 3 1\n 4 0\n", " "),
        ("a\ty\nbig  cat\t0\nold  dog\t1\n", "\t"),
        ("a,  y\n1,  0\n2,  1\n", ","),
        ("a;y\nbig  cat;0\nold  dog;1\n", ";"),
    ],
)
def test_spaces_in_other_files_are_not_taken_for_it(text, sep):
    assert find_dialect(text.splitlines(), None, True, "y").sep == sep


def test_an_empty_cell_is_refused_since_its_column_cannot_be_told():
    with pytest.raises(InputError, match="NA in each empty cell"):
        find_dialect(("   x    y\n" + BODY + "        1\n" + BODY).splitlines(), None, True, "y")


def test_the_scan_reads_what_the_first_lines_show(spark, tmp_path):
    (tmp_path / "a.dat").write_text(DESCRIPTION + "Data:   x     y\n" + BODY + "    \n")
    (tmp_path / "b.dat").write_text('\ufeff y\t  x\r\n  1   "-200.0"\r\n  0    1000\r\n')
    result = logsieve.screen(tmp_path, "y", missing="-200")
    assert rows(result, "runs")[0]["rows_used"] == 62
    assert feature(result)["mean"] == approx((7 * 59 * 30 + 1000) / 61)

    (tmp_path / "b.dat").write_text("   x    y\n" + BODY * 40 + "   1\n")
    with pytest.raises(InputError, match="number of fields is not 2 in 1 row"):
        logsieve.screen(tmp_path / "b.dat", "y", sep="spaces")
