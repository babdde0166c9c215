"""Files that an earlier release stored still open whole, and give the values that it computed."""

import json
import pkgutil
from importlib import import_module
from pathlib import Path

import pyarrow.parquet as pq
import pytest

import logsieve
from logsieve.state.codec import Storable, decode
from logsieve.store.folders import LocalFolder
from logsieve.store.loading import read_result
from tests.stored_format import samples

TESTS = Path(__file__).parents[1]
# The tags of classes that only travel between tasks. No finished run leaves them in a file.
NEVER_STORED = {
    "Assessment", "Cut", "DaySummary", "Drift", "EvaluationSummary", "FeatureShare", "FitSummary",
    "Gain", "Gains", "LabelSummary", "LevelSummary", "Lists", "Metric", "NumberSummary",
    "RangeCounts", "Sample", "LabelStates", "ScreenSummary", "SegmentSummary", "SortedScores",
    "TableSums", "Undefined", "Answer", "StoredDays", "Merged",
    "Joined", "Packed", "Drawn", "Buckets", "Surveyed", "Fingerprints", "Span", "Candidates",
    "Condensed", "Keys", "Pasts", "SnapshotCounts", "Survey", "Fetched",
    "DistinctRows", "RowFigures",
}  # fmt: skip
# The releases took each day's own mean off before they measured these on later days. Today's values
# are held to those of a day that today's code stored.
BY_LATER_DAYS = ("gain", "gain_evidence", "rank")


def stored_blobs(folder=TESTS):
    """Return the day files and the blobs of states under a folder. By default, of all samples."""
    blobs = [file.read_bytes() for file in sorted(folder.rglob("day.v*.arrow"))]
    for file in sorted(folder.rglob("part=states/*.parquet")):
        blobs += pq.ParquetFile(file).read()["blob"].to_pylist()
    return blobs


def storable_classes():
    for module in pkgutil.walk_packages(logsieve.__path__, "logsieve."):
        if not module.name.endswith("__main__"):
            import_module(module.name)
    return {cls for cls in Storable.__subclasses__() if cls.__module__.startswith("logsieve.")}


def classes_in(value):
    if isinstance(value, Storable):
        return {type(value)} | classes_in(vars(value))
    if isinstance(value, dict):
        return classes_in(list(value.values()))
    return set().union(*map(classes_in, value)) if isinstance(value, list) else set()


def assert_expected_values(tables, sample, redefined=()):
    """A later release may add tables, columns and rows, but every expected row must be there."""
    expected = json.loads((sample / "expected.json").read_text())
    for name, table in samples.values(tables, expected).items():
        found = [dict(zip(table["columns"], row, strict=True)) for row in table["rows"]]
        for row in expected[name]["rows"]:
            wanted = dict(zip(expected[name]["columns"], map(close_to, row), strict=True))
            kept = wanted.keys() - set(redefined)
            assert any(all(one[c] == wanted[c] for c in kept) for one in found), (name, wanted)


def assert_as_if_stored_today(result, name, folder):
    fresh = samples.both_nights(name, folder / "fresh")
    for column in ("feature", *BY_LATER_DAYS):
        expected = fresh.tables["features"][column].to_pylist()
        assert result.tables["features"][column].to_pylist() == close_to(expected), column


def close_to(value):
    if isinstance(value, list):
        return [close_to(item) for item in value]
    is_float = isinstance(value, float)
    return pytest.approx(value, rel=1e-7, abs=1e-9, nan_ok=True) if is_float else value


def test_every_class_that_can_be_stored_occurs_in_a_sample():
    sampled = classes_in([decode(blob) for blob in stored_blobs()])
    assert {cls.stored_form.tag for cls in storable_classes() - sampled} == NEVER_STORED


@pytest.mark.parametrize("name", [name for name in samples.DAYS if name != "text"])
def test_a_stored_day_gives_the_values_of_the_release_that_stored_it(name, tmp_path, monkeypatch):
    # The releases' intervals did not allow for days. Those that do are tested next.
    monkeypatch.setattr("logsieve.jobs.nightly.window.MOST_PERIODS", 1)
    result = samples.next_night(name, tmp_path)
    assert_expected_values(result.tables, samples.day_folder(name), BY_LATER_DAYS)
    assert_as_if_stored_today(result, name, tmp_path)
    written = classes_in([decode(blob) for blob in stored_blobs(tmp_path)])
    assert not {cls.stored_form.tag for cls in written} & NEVER_STORED


def test_a_stored_day_is_a_stretch_of_the_intervals_as_if_stored_today(tmp_path):
    stored = samples.next_night("weighted", tmp_path)
    fresh = samples.both_nights("weighted", tmp_path / "fresh")
    own, wanted = (
        samples.values(r.tables, ["comparisons"])["comparisons"] for r in (stored, fresh)
    )
    assert own["rows"] == close_to(wanted["rows"])
    assert 2 in stored.tables["comparisons"]["stretches"].to_pylist()


def test_a_stored_day_of_a_text_file_gives_the_values_of_its_release(spark, tmp_path):
    result = samples.next_night("text", tmp_path)
    assert_expected_values(result.tables, samples.FOLDER / "days" / "text", BY_LATER_DAYS)
    assert_as_if_stored_today(result, "text", tmp_path)


@pytest.mark.parametrize("job", ["screen", "evaluate"])
def test_stored_result_tables_open_whole(job):
    sample = samples.FOLDER / "results" / job
    tables, _ = read_result(LocalFolder(sample / "out"), "out")
    assert_expected_values(tables, sample)
    assert "run_id" in tables["runs"].column_names
    assert repr(logsieve.load(sample / "out"))
