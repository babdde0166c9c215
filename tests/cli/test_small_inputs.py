import os

import pytest

from logsieve.cli.small_inputs import prefer_quick_start


@pytest.mark.parametrize(
    ("inputs", "is_quick"),
    [
        (["small.csv"], True),
        (["s*.csv"], True),
        (["small.csv", "log"], False),
        (["many"], False),
        (["small.csv", "hdfs:///log"], False),
        (["table:db.log"], False),
    ],
)
def test_only_inputs_known_to_be_small_forgo_the_optimising_compiler(
    monkeypatch, tmp_path, inputs, is_quick
):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SPARK_SUBMIT_OPTS", "-Dmine=1")
    (tmp_path / "small.csv").write_text("y\n1\n")
    for folder in ("log/day=1", "many"):
        (tmp_path / folder).mkdir(parents=True)
    (tmp_path / "log/day=1/part").write_bytes(bytes(33 << 20))
    for name in range(600):
        (tmp_path / "many" / str(name)).touch()
    prefer_quick_start(inputs)
    expected = "-XX:TieredStopAtLevel=1 -Dmine=1" if is_quick else "-Dmine=1"
    assert os.environ["SPARK_SUBMIT_OPTS"] == expected
