import numpy as np
import pandas as pd
import pytest

import logsieve
from logsieve.cli.main import main
from tests import sparkless
from tests.sparkless import assert_same_tables, rows


@pytest.fixture(scope="module")
def log():
    rng, n = np.random.default_rng(0), 4_000
    chance = rng.random(n)
    y = np.where(rng.random(n) < chance, "yes", "no")
    guess, user = np.where(chance > 0.5, "Yes", "No"), rng.integers(0, 300, n)
    columns = {"y": y, "new": chance, "old": (chance + rng.random(n)) / 2, "guess": guess}
    return pd.DataFrame(columns | {"user": user, "site": user % 2})


def test_both_readers_give_the_same_tables_in_one_scan_and_one_shuffle(spark, log, tmp_path):
    log.to_parquet(tmp_path / "log.parquet", row_group_size=1_500)
    grouped = {"baseline": "old", "group": "user", "at": [1, 5]}
    for name, extra in (("evaluate", grouped), ("diversity", {})):
        options = {"score": "new,old", "segment_by": "site", **extra}
        expected = getattr(sparkless, name)(log, **options)
        for reader in ("direct", "general"):
            spark.sparkContext.setJobGroup(name + reader, "")
            result = getattr(logsieve, name)(
                tmp_path / "log.parquet", "y", reader=reader, shards=3, **options
            )
            assert_same_tables(result, expected)
            assert rows(result, "runs")[0]["scans"] == 1
        context = spark.sparkContext
        context._jsc.sc().listenerBus().waitUntilEmpty()
        tracker, store = context.statusTracker(), context._jsc.sc().statusStore()
        jobs = map(tracker.getJobInfo, tracker.getJobIdsForGroup(name + "general"))
        stages = [
            store.lastStageAttempt(stage) for stage in {s for job in jobs for s in job.stageIds}
        ]
        assert sum(stage.inputRecords() for stage in stages) == len(log)
        assert sum(stage.shuffleWriteRecords() > 0 for stage in stages) == 1
    spark.sparkContext.setJobGroup("", "")


def test_the_commands_on_a_csv(spark, log, tmp_path, capfd):
    log.to_csv(tmp_path / "log.csv", index=False)
    common = [
        str(tmp_path / "log.csv"),
        "--label",
        "y",
        "--out",
        str(tmp_path / "out"),
        "--overwrite",
    ]
    assert (
        main(["evaluate", *common, "--score", "new", "--score", "guess", "--baseline", "old"]) == 0
    )
    assert "new beats old on AUC" in capfd.readouterr().out
    accuracy = pd.read_parquet(tmp_path / "out" / "metrics").query("metric == 'accuracy'")
    by_model = dict(zip(accuracy.model, accuracy.value, strict=True))
    assert by_model["guess"] == by_model["new"] == (log.guess.str.lower() == log.y).mean()
    assert (
        main(["diversity", *common, "--score", "new", "--score", "old", "--threshold", "rate"]) == 0
    )
    assert {path.name for path in (tmp_path / "out").iterdir()} == {
        "blend",
        "diversity",
        "diversity_pairs",
        "runs",
    }


def test_a_word_among_scores_is_refused(spark, tmp_path):
    (tmp_path / "log.csv").write_text("p,y\n0.1,0\n0.2,1\ntimeout,1\n")
    with pytest.raises(logsieve.InputError, match=r"not a number in 1 row.*p = timeout"):
        logsieve.evaluate(tmp_path / "log.csv", "y", score="p")
