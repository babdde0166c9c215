"""The stored form of a state depends on its declared tag and version, and not on Python names."""

import dataclasses
import json
import subprocess
import sys
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pytest

from logsieve import InputError
from logsieve.jobs.nightly.window_task import WindowJob
from logsieve.state import codec
from logsieve.state.codec import Storable, decode, encode
from logsieve.store.days import DayStore
from tests.stored_format.test_samples import NEVER_STORED, storable_classes, stored_blobs

# The version and the stored field names of each tag, as they are in users' files. If you renamed
# a field, leave this table alone and declare `stored_names`. An entry changes only together with
# a new version and a migration.
STORED = {
    "BySegment": (1, "states"),
    "Cells": (1, "row label sums fold"),
    "Day": (
        3,
        "date settings files sizes names columns head models scored group_sums gauges other_labels "
        "unlabelled",
    ),
    "DayColumn": (1, "type spelled shape as_number as_category cap parents held coverage is_cut"),
    "Gauge": (2, "measure value error feature model kind alerted segment"),
    "Histogram": (1, "ranges cells"),
    "Labels": (1, "numbers words totals"),
    "Levels": (1, "keys cells"),
    "ModelState": (1, "folds columns predicted"),
    "Moments": (1, "label events weight origin_x mean_x m2_x origin_y mean_y m2_y cross"),
    "Numbers": (1, "moments zones missing"),
    "Ranges": (1, "limit shift lower upper"),
    "Scores": (1, "low high coarse calls sums"),
    "Sparse": (1, "keys dimension values cells crowded void origins"),
    "Spellings": (1, "rows words"),
    "SubjectStates": (1, "tally labels states"),
    "Tally": (1, "rows_read excluded wrong examples noted unseen"),
    "Totals": (1, "cells"),
    "Votes": (1, "label weight mean products sums"),
}


@pytest.fixture
def new_release(monkeypatch):
    """Return a function that forgets all tags, as if another release had started."""
    return lambda: monkeypatch.setattr(codec, "_CLASS_BY_TAG", {})


@pytest.fixture
def first_blob(new_release):
    """Return a blob that an imagined first release stored, and start the next release."""
    new_release()

    @dataclass(frozen=True)
    class Counts(Storable, tag="Counts"):
        rows: np.ndarray

    blob = encode(Counts(np.array([1, 2])))
    new_release()
    return blob


def layout(blob):
    return json.loads(pa.ipc.open_stream(blob).read_all()["layout"][0].as_py())


def test_tags_versions_and_stored_field_names_are_frozen():
    declared = {}
    for cls in storable_classes():
        form, names = cls.stored_form, [field.name for field in dataclasses.fields(cls)]
        assert set(form.stored_names) <= set(names)
        if form.tag not in NEVER_STORED:
            declared[form.tag] = (form.version, sorted(form.stored_names.get(n, n) for n in names))
    assert declared == {tag: (v, sorted(names.split())) for tag, (v, names) in STORED.items()}


def test_released_states_are_written_again_as_they_were():
    storable_classes()
    for blob in stored_blobs():
        then, now = layout(blob), layout(encode(decode(blob)))
        # An earlier day is migrated, which `test_samples.py` checks by its values.
        assert now == then or (then["class"] == "Day" and then.get("version", 1) < now["version"])


def test_renaming_a_class_and_its_field_changes_no_byte(first_blob):
    @dataclass(frozen=True)
    class Renamed(Storable, tag="Counts", stored_names={"total": "rows"}):
        total: np.ndarray

    assert encode(Renamed(np.array([1, 2]))) == first_blob
    assert decode(first_blob).total.tolist() == [1, 2]


def test_migrations_run_in_order_from_the_stored_version(first_blob, new_release):
    def add_weight(fields):
        return fields | {"weight": fields["rows"] * 1.0}

    def weight_in_percent(fields):
        return fields | {"weight": fields["weight"] * 100}

    @dataclass(frozen=True)
    class Second(Storable, tag="Counts", version=2, migrations={1: add_weight}):
        rows: np.ndarray
        weight: np.ndarray

    second_blob = encode(Second(np.array([1]), np.array([0.5])))
    new_release()
    steps, names = {1: add_weight, 2: weight_in_percent}, {"total": "rows"}

    @dataclass(frozen=True)
    class Third(Storable, tag="Counts", version=3, migrations=steps, stored_names=names):
        total: np.ndarray
        weight: np.ndarray

    assert decode(first_blob).weight.tolist() == [100, 200]
    assert decode(second_blob).weight.tolist() == [50]
    assert decode(encode(decode(second_blob))).weight.tolist() == [50]


def test_a_newer_version_and_an_unknown_tag_are_refused(new_release):
    new_release()

    @dataclass(frozen=True)
    class Newer(Storable, tag="Counts", version=2, migrations={1: dict}):
        rows: int

    blob = encode(Newer(1))
    new_release()
    with pytest.raises(InputError, match=r"unknown kind 'Counts'.*Upgrade"):
        decode(blob)

    @dataclass(frozen=True)
    class Older(Storable, tag="Counts"):
        rows: int

    with pytest.raises(InputError, match=r"'Counts' was stored at version 2.*Upgrade"):
        decode(blob)


def test_a_wrong_declaration_fails_at_import(new_release):
    new_release()
    type("First", (Storable,), {}, tag="Counts")
    with pytest.raises(TypeError, match="is taken by"):
        type("Second", (Storable,), {}, tag="Counts")
    with pytest.raises(TypeError, match="one migration from each version"):
        type("Third", (Storable,), {}, tag="Other", version=3, migrations={2: dict})
    with pytest.raises(TypeError, match="tag"):
        type("Untagged", (Storable,), {})


@pytest.mark.parametrize(
    ("reader", "reads_day_files"), [(WindowJob, False), (DayStore, True)], ids=["task", "driver"]
)
def test_a_new_process_knows_the_classes_that_it_reads(reader, reads_day_files, tmp_path):
    """An executor imports only the module of its task, and that must declare every stored tag."""
    for number, blob in enumerate(stored_blobs()):
        if (layout(blob)["class"] == "Day") == reads_day_files:
            (tmp_path / str(number)).write_bytes(blob)
    script = (
        f"import pathlib, {reader.__module__}\n"
        f"from {decode.__module__} import decode\n"
        "assert [decode(file.read_bytes()) for file in pathlib.Path().iterdir()]"
    )
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
