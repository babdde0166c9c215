"""Text files that are read together, and were not saved alike."""

import gzip

import pytest
from pyspark.sql import functions as F

import logsieve
from logsieve import InputError, limits
from logsieve.computed.preparing import open_log
from logsieve.options.log import LogSettings
from logsieve.sources.text import first_lines
from tests import sparkless
from tests.sparkless import assert_same_tables, feature, rows

LOG = {"x": list(range(30)), "z": [f"k{i % 3}" for i in range(30)], "y": [0, 1] * 15}


def text(header, start, stop):
    columns = [LOG[name.lower()][start:stop] for name in header.split(",")]
    return "\n".join([header, *(",".join(map(str, row)) for row in zip(*columns, strict=True))])


def save(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        compress = gzip.compress if name.endswith(".gz") else bytes
        (folder / name).write_bytes(compress(content.encode()))
    return folder


@pytest.fixture(params=["local", "remote"])
def place(request, spark, monkeypatch):
    """Files elsewhere have their first lines read by Spark, not by Python."""
    if request.param == "remote":
        monkeypatch.setattr(first_lines, "_is_at_hand", lambda *_: False)


def test_columns_are_matched_by_name(place, tmp_path):
    files = {
        "a.csv": text("x,z,y", 0, 5),
        "b [1].csv": "Exported on Monday\n" + text("Y,z,X", 5, 20),
        "c.csv.gz": "\ufeffExported on Tuesday\n\n" + text("x,z,y", 20, 25),
        "d.csv": text("Y,z,X", 25, 30).partition("\n")[2],
        "e.csv": "",
    }
    assert_same_tables(logsieve.screen(save(tmp_path, files), "y"), sparkless.screen(LOG))


def test_a_column_that_some_files_lack_is_missing_there(place, tmp_path):
    files = {"d=01/e=a%2Fb/a.csv": text("x,z,y", 0, 10), "d=02/e=c d/b.csv": text("y,x", 10, 30)}
    result = logsieve.screen(save(tmp_path, files), "y")
    folders = {"d": ["01"] * 10 + ["02"] * 20, "e": ["a/b"] * 10 + ["c d"] * 20}
    expected = sparkless.screen(LOG | {"z": LOG["z"][:10] + [None] * 20} | folders)
    assert_same_tables(result, expected)
    assert rows(result, "runs")[0]["warnings"] == [
        "Column 'z' is not in 1 of the 2 files, such as b.csv, and is missing in their rows."
    ]


def test_names_that_differ_only_in_case_stay_apart(spark, tmp_path):
    save(tmp_path, {"a.csv": "p,P,y\n1,10,0\n2,20,1\n", "b.csv": "P,p,y\n30,3,1\n"})
    result = logsieve.screen(tmp_path, "y")
    assert (feature(result, "p")["mean"], feature(result, "P")["mean"]) == (2, 20)


@pytest.mark.parametrize(
    ("other", "message"),
    [
        ("x;z;y\n5;k1;1\n", r"b\.csv are separated by ';'"),
        ("Some notes\n", r"fields is not 3.*'Some notes' in b\.csv"),
        ("x,z,y\n1,k1,0\nz,x,y\nk1,1,0\n", r"header differs.*'z,x,y' in b\.csv"),
        ("y,x,z\n1,2\n", r"b\.csv: Rows do not match the header"),
        ("x,z,y\n1,\0,0\n", r"b\.csv holds NUL"),
    ],
)
def test_a_file_that_does_not_fit_is_named(spark, tmp_path, other, message):
    with pytest.raises(InputError, match=message):
        logsieve.screen(save(tmp_path, {"a.csv": text("x,z,y", 0, 30), "b.csv": other}), "y")


def test_past_the_files_whose_tops_are_read_another_order_is_refused(spark, tmp_path, monkeypatch):
    monkeypatch.setattr(first_lines, "_is_at_hand", lambda *_: False)
    monkeypatch.setattr(first_lines, "MOST_REMOTE_TOPS", 1)
    save(tmp_path, {"a.csv": text("x,z,y", 0, 20), "b.csv": text("z,x,y", 20, 30)})
    with pytest.raises(InputError, match=r"header differs.*b\.csv"):
        logsieve.screen(tmp_path, "y")


def test_too_many_headers(spark, tmp_path):
    save(tmp_path, {f"{i}.csv": f"x,y,c{i}\n1,0,1\n" for i in range(limits.HEADERS + 1)})
    with pytest.raises(InputError, match="more than 100 different headers"):
        logsieve.screen(tmp_path, "y")


@pytest.mark.parametrize("names", [["a.csv"], ["d=1/a.csv"], ["d=1/a.csv", "d=2/b.csv"]], ids=str)
def test_a_wide_file_can_be_filtered_renamed_and_joined(spark, tmp_path, names):
    """Spark's optimiser doubles its work for each renamed column that one filter names."""
    header = ["y", *(f"c{i}" for i in range(40))]
    body = "".join(",".join([str(value)] * len(header)) + "\n" for value in range(3))
    orders = zip(names, (header, header[::-1]), strict=False)
    save(tmp_path, {name: f"Title\n{','.join(order)}\n{body}" for name, order in orders})
    log = open_log(spark, tmp_path, LogSettings(label="y", where="c7 > 0"))
    renamed = log.frame.toDF(*(f"n{i}" for i in range(len(log.frame.columns))))
    joined = renamed.where("n1 != '2'").join(spark.range(2), F.expr("n2 = id"))
    assert [row.n3 for row in joined.collect()] == ["1"] * len(names)
