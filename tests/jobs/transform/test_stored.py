"""A stored artefact gives the same columns in another process, and in every later release.

`stored/v1` and `stored/v2` must never be written again: a new format gets a new directory.
"""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import logsieve
from logsieve.jobs.transform.document import read_document
from logsieve.jobs.transform.steps import OPS
from logsieve.store.folders import LocalFolder

ROOT, STORED = Path(__file__).parents[3], Path(__file__).parent / "stored"


@pytest.mark.parametrize("held_out", [False, True])
def test_format_1_still_gives_the_columns_that_it_gave(spark, held_out):
    options = {"out_of_fold": True} if held_out else {}
    made = logsieve.transform.apply(STORED / "v1-log.csv", STORED / "v1", **options)
    expected = json.loads((STORED / "v1-columns.json").read_text("utf-8"))
    expected = expected["all"] | (expected["out_of_fold"] if held_out else {})
    rows = made.orderBy("id").collect()
    assert made.columns[-len(expected) :] == list(expected)
    for name, values in expected.items():
        close = [pytest.approx(v, rel=1e-9) if isinstance(v, float) else v for v in values]
        assert [row[name] for row in rows] == close, name


def test_format_2_still_knows_its_rows(spark):
    """The log has a column of each kind, and its last rows took no part in the fit."""
    made = logsieve.transform.apply(STORED / "v2-log.csv", STORED / "v2").toPandas()
    expected = pd.read_csv(STORED / "v2-columns.csv")
    np.testing.assert_allclose(made.sort_values("id")[expected.columns], expected)


def test_a_history_of_format_1_keeps_its_delay_of_zero(tmp_path):
    document = json.loads((STORED / "v1-float32" / "transforms.json").read_text("utf-8"))
    document["enriching"] = {"time": "ts", "history": [["user"]]}
    (tmp_path / "transforms.json").write_text(json.dumps(document))
    assert read_document(LocalFolder(tmp_path), "fit")[0].enriching["label_delay"] == "0s"


def test_the_stored_sample_holds_every_op():
    recipe = json.loads((STORED / "v1" / "transforms.json").read_text("utf-8"))
    assert {transform["op"] for transform in recipe["transforms"]} == set(OPS)


def test_the_example_gives_the_same_columns_in_a_new_process(spark, tmp_path):
    rng, n = np.random.default_rng(0), 24_000
    log = pd.DataFrame(
        {
            "request_id": range(n),
            "click": rng.integers(0, 2, n),
            "age": rng.integers(-1, 90, n),
            "past_clicks": rng.poisson(1, n),
            "past_views": rng.poisson(3, n),
            "device": rng.choice(["phone", "pc"], n),
            "zip_code": [f"{code:05}" for code in rng.integers(0, 99_999, n)],
            "user": rng.integers(0, 20_000, n),
            "site": rng.choice([f"s{index}" for index in range(50)], n),
        }
    )
    path = tmp_path / "log.parquet"
    log.to_parquet(path)
    fitted = logsieve.transform.fit(path, config=ROOT / "conf" / "transforms.yaml")
    here = logsieve.transform.apply(path, fitted).toPandas()
    fitted.write(tmp_path / "fitted")
    assert (tmp_path / "fitted" / "vocabularies").exists()

    job = [sys.executable, ROOT / "jobs" / "transform_features.py", "apply", "log.parquet"]
    job += ["--fitted", "fitted", "--out", "out"]
    done = subprocess.run(job, cwd=tmp_path, capture_output=True, text=True)
    assert done.stdout.splitlines() == [
        "Wrote 24,000 rows with 19 new columns to out",
        "24,000 of them took part in the fit, and were held out.",
    ], done.stderr
    there = pd.read_parquet(tmp_path / "out")
    here, there = (frame.sort_values("request_id", ignore_index=True) for frame in (here, there))
    pd.testing.assert_frame_equal(here, there, check_exact=True, check_dtype=False)
