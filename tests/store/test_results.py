import errno
import json
import os
import struct
from stat import S_ISDIR
from unittest import mock

import pandas as pd
import pytest

import logsieve
from logsieve import InputError
from logsieve.cli.main import main
from logsieve.errors import WriteError
from logsieve.store.directories import Directory, TableDirectory
from logsieve.store.folders import LocalFolder
from logsieve.store.hadoop_folder import HadoopFolder
from tests.sparkless import screen
from tests.store.uses import Fit, RealNights, Results, Rows


@pytest.fixture(scope="module")
def results():
    return [screen({"x": [1, 2, top], "y": [0, 1, 1]}) for top in (3, 4)]


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_an_existing_out_is_refused_and_overwrite_spares_other_files(results, tmp_path):
    out = tmp_path / "out"
    results[0].write(out)
    (out / "notes.txt").write_text("mine")
    before = contents(out)
    with pytest.raises(InputError, match="already exists"):
        results[1].write(out)
    assert contents(out) == before
    results[1].write(out, overwrite=True)
    assert pd.read_parquet(out / "features")["max"].tolist() == [4]
    assert sorted(p.name for p in out.iterdir()) == sorted([*results[1].tables, "notes.txt"])


def test_overwrite_renews_an_earlier_runs_report_and_no_other_page(results, tmp_path):
    out, page = tmp_path / "out", tmp_path / "out" / "report.html"
    results[0].write(out, report=True)
    earlier = page.read_text()
    results[1].write(out, overwrite=True)
    assert page.read_text() != earlier
    page.write_text("mine")
    results[0].write(out, overwrite=True)
    assert page.read_text() == "mine"


@pytest.mark.parametrize("name", ["features", "runs"])
def test_overwrite_does_not_replace_what_no_run_wrote(results, tmp_path, name):
    (tmp_path / name).mkdir()
    (tmp_path / name / "part-00000.parquet").write_text("mine")
    with pytest.raises(InputError, match="no earlier run wrote"):
        results[0].write(tmp_path, overwrite=True)
    assert list(contents(tmp_path).values()) == [b"mine"]


def test_a_transforms_overwrite_spares_what_no_run_wrote(tmp_path):
    (tmp_path / "file").write_text("mine")
    for out in (tmp_path, tmp_path / "file"):
        with pytest.raises(InputError, match="will not replace it"):
            Rows().publish(out, 1)
    with pytest.raises(InputError, match="Cannot write to"):
        Rows().publish(tmp_path / "file" / "out", 1)
    (tmp_path / "empty").mkdir()
    Rows().publish(tmp_path / "empty", 1)
    assert Rows().version(tmp_path / "empty") == 1
    assert (tmp_path / "file").read_text() == "mine"


def test_a_fit_does_not_replace_a_users_folder_that_the_earlier_fit_lacked(tmp_path):
    small = Fit()
    small.files = lambda _version: {"transforms.json": b"1"}
    small.publish(tmp_path / "out", 1)
    (tmp_path / "out" / "vocabularies").mkdir()
    (tmp_path / "out" / "vocabularies" / "words.txt").write_text("mine")
    before = contents(tmp_path)
    with pytest.raises(InputError, match="'vocabularies', which no earlier run wrote"):
        Fit().publish(tmp_path / "out", 2)
    assert contents(tmp_path) == before


def test_a_damaged_manifest_deletes_nothing_outside_its_own_files(tmp_path):
    Rows().publish(out := tmp_path / "out", 1)
    for folder in (tmp_path, out):
        (folder / "_mine").write_text("mine")
    manifest = json.loads((out / "_logsieve.json").read_text())
    manifest["names"] += ["../_mine", ""]
    (out / "_logsieve.json").write_text(json.dumps(manifest))
    Rows().publish(out, 2)
    assert len(list(tmp_path.rglob("_mine"))) == 2


@pytest.mark.parametrize("use", [Results(), Fit(), RealNights()], ids=["tables", "fit", "night"])
def test_a_result_is_on_the_disk_before_its_commit_and_before_its_stage_goes(use, tmp_path):
    """What a power cut would keep: each file and listing as it was when it was last synced."""
    durable, checked = {}, []

    def state(place):
        status = os.stat(place)
        return status.st_ino, sorted(os.listdir(place)) if S_ISDIR(
            status.st_mode
        ) else status.st_size

    def fsync(descriptor):
        durable.update([state(descriptor)])

    def checking(method):
        def run(publisher, name, *text):
            if name.startswith("commit_"):
                checked.append(name)
                assert not [p for p in (out, *out.rglob("*")) if state(p) not in durable.items()]
            method(publisher, name, *text)

        return run

    def as_spark_writes(publisher, version):
        for path, content in use.files(version).items():
            (file := out / publisher.staged(path)).parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(content)

    out = tmp_path / "out"
    if isinstance(use, Fit):
        use.stage = as_spark_writes
    with (
        mock.patch("os.fsync", fsync),
        mock.patch("tests.jobs.nightly.warehouse.synced", fsync),
        mock.patch.object(Directory, "_write_entry", checking(Directory._write_entry)),
        mock.patch.object(Directory, "_delete_entry", checking(Directory._delete_entry)),
    ):
        for version in (1, 2):
            use.publish(out, version)
    assert len(checked) == 4


def test_one_changed_byte_in_a_stored_table_is_noticed(results, tmp_path):
    results[0].write(tmp_path / "out")
    file = tmp_path / "out" / "features" / "part-00000.parquet"
    content, number = file.read_bytes(), struct.pack("<d", 3)
    file.write_bytes(content.replace(number, number[:-1] + b"\x50", 1))
    with pytest.raises(InputError, match=r"features/part-00000\.parquet is damaged"):
        logsieve.load(tmp_path / "out")


def test_an_out_that_cannot_be_made_is_a_clear_error(results, tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(InputError, match="Cannot write"):
        results[0].write(tmp_path / "file" / "out")


def test_publishing_through_hadoop(spark, results, tmp_path):
    folder = HadoopFolder(spark, (tmp_path / "out").as_uri())
    for result in results:
        publisher = TableDirectory(folder, "out", result.tables, overwrite=True)
        with publisher.publishing():
            publisher.stage_tables(result.tables)
    assert folder.names("") == sorted(results[1].tables)
    assert spark.read.parquet(str(tmp_path / "out" / "features")).first()["max"] == 4


@pytest.mark.parametrize(
    ("failure", "status"),
    [
        (OSError(errno.ENOSPC, "No space left on device"), 1),
        (OSError(errno.EIO, "Input/output error"), 1),
        (OSError("org.apache.hadoop.hdfs.protocol.DSQuotaExceededException: over quota"), 1),
        (OSError(errno.EACCES, "Permission denied"), 2),
        (OSError(errno.EROFS, "Read-only file system"), 2),
        (OSError("java.nio.file.AccessDeniedException: s3a://bucket/out"), 2),
    ],
)
def test_a_full_disk_is_not_the_users_mistake(results, tmp_path, capsys, failure, status):
    results[0].write(tmp_path / "out")
    with mock.patch.object(LocalFolder, "write", side_effect=failure):
        assert main(["report", str(tmp_path / "out")]) == status
        with pytest.raises(WriteError if status == 1 else InputError):
            results[1].write(tmp_path / "out", overwrite=True)
    assert capsys.readouterr().err == f"error: Cannot write to {tmp_path / 'out'}: {failure}\n"
    assert pd.read_parquet(tmp_path / "out" / "features")["max"].tolist() == [3]


def test_an_out_on_an_unknown_file_system_is_the_users_mistake(spark):
    with pytest.raises(InputError, match="no file system for nosuch://bucket/out"):
        logsieve.screen("absent.csv", "y", out="nosuch://bucket/out")
