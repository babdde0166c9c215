"""Each limit is refused with its cause, and before the scan wherever that can be known."""

import gzip
import re
from pathlib import Path
from unittest import mock

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import logsieve
from logsieve import InputError, limits
from logsieve.sources.text import first_lines
from tests import sparkless

LONG = "7" * (limits.LINE_BYTES + 1)


def test_the_page_states_every_limit():
    page = (Path(__file__).parents[2] / "docs/reference/limits.md").read_text("utf-8")
    stated = set(re.findall(r"^\|[^|]+\| ([\d,]+)", page, re.MULTILINE))
    assert {f"{value:,}" for name, value in vars(limits).items() if name.isupper()} <= stated


@pytest.fixture
def no_scan():
    with mock.patch("logsieve.jobs.run.scan", side_effect=AssertionError("it was scanned")):
        yield


@pytest.mark.parametrize("local", [True, False])
def test_a_long_first_line(spark, no_scan, tmp_path, monkeypatch, local):
    monkeypatch.setattr(first_lines, "_is_at_hand", lambda *_: local)
    (tmp_path / "log.json.gz").write_bytes(gzip.compress(f"[{LONG}]".encode()))
    with pytest.raises(InputError, match=r"longer than the limit of 10 MB in .*log\.json\.gz"):
        logsieve.screen(tmp_path / "log.json.gz", "y")


@pytest.mark.parametrize(
    ("name", "start", "line"),
    [("a.csv", "x,y\n", "{},1\n"), ("a.json", "", '{{"x":"{}","y":1}}\n')],
)
def test_a_long_line_far_down(spark, tmp_path, name, start, line):
    (tmp_path / name).write_text(
        start + line.format(1) * first_lines.HEAD_LINES + line.format(LONG)
    )
    with pytest.raises(InputError, match="longer than the limit of 10 MB in 1 row"):
        logsieve.screen(tmp_path / name, "y")


def test_a_long_value_below_the_limit(spark, tmp_path):
    (tmp_path / "a.csv").write_text(f"x,y\n{'a' * 200_000},1\nb,0\n")
    assert logsieve.screen(tmp_path / "a.csv", "y").features.levels[0] == 2


def test_too_many_text_columns(spark, no_scan, tmp_path):
    (tmp_path / "a.csv").write_text("y" + ",x" * limits.TEXT_COLUMNS)
    with pytest.raises(InputError, match="20,001 columns; the limit is 20,000"):
        logsieve.screen(tmp_path / "a.csv", "y")


@pytest.mark.parametrize(
    ("job", "count", "options", "message"),
    [
        (logsieve.screen, limits.FEATURES, {}, "20,001 features"),
        (logsieve.evaluate, limits.MODELS, {"score": "c*"}, "201 models"),
    ],
)
def test_too_many_features_or_models(spark, no_scan, job, count, options, message):
    table = pa.table({name: [0.0, 1.0] for name in ("y", *(f"c{i}" for i in range(count + 1)))})
    with pytest.raises(InputError, match=message):
        job(sparkless.Frame(table), "y", **options)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"label": "id"}, "more than 1,000 classes"),
        ({"segment_by": "id"}, "--segment-by has more than 1,000"),
    ],
)
def test_too_many_values_stop_the_scan_at_its_first_chunk(monkeypatch, options, message):
    def only_the_first(batches):
        yield pa.Table.from_batches(batches)
        raise AssertionError("the scan went on")

    monkeypatch.setattr(sparkless, "chunks", only_the_first)
    number = np.arange(1_001)
    log = {"id": [f"u{i}" for i in number], "number": number, "x": number % 3, "y": number % 2}
    with pytest.raises(InputError, match=message):
        sparkless.screen(log, **options)


def test_the_general_reader_takes_fewer_columns_than_the_direct_one(spark, tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "GENERAL_READER_COLUMNS", 3)
    log = tmp_path / "log.parquet"
    pq.write_table(pa.table({name: [0.0, 1.0] * 10 for name in "yabc"}), log)
    with pytest.raises(InputError, match="4 columns; the limit is 3 with the general reader"):
        logsieve.screen(log, "y", reader="general")
    assert len(logsieve.screen(log, "y", reader="direct").features) == 3
