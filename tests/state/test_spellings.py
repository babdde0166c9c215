"""Every shard knows how a text column is spelled, and measures only what the driver will use."""

import pyarrow as pa
import pytest

from logsieve.columns.spec import Column
from logsieve.engine.job import Shard
from logsieve.jobs.nightly.day_task import DayPlan
from logsieve.jobs.screen.task import ScreenJob
from logsieve.measures.target import LabelRules
from logsieve.state.entries import Roles
from logsieve.state.features import Feature
from logsieve.state.segments import WHOLE

JOB = ScreenJob(
    [(Roles(Column("y", "y", "integer")), LabelRules("y"))],
    [Feature(Column("x", "x", "integer", from_text=True), as_number=True, as_category=True)],
)


def chunk(last):
    return pa.table({"y": [0, 1] * 10, "x": [*map(str, range(19)), last]})


@pytest.mark.parametrize(("last", "levels"), [("19", 20), ("word", 20), ("0.5", 0)])
def test_no_shard_measures_the_levels_of_a_column_with_fractions(last, levels):
    shards = [JOB.summarise(own, Shard()) for own in JOB.accumulate(chunk(last)).split(3)]
    found = JOB.join_shards(shards).by_label[0].segments[WHOLE]
    assert sum(own.table.levels for own in found.levels.values()) == levels
    assert found.spellings["x"].rows.sum() == found.numbers["x"].buckets["rows"].sum() == 20


def test_a_day_stores_the_spellings_once():
    job, stored = DayPlan("2024-05-01", JOB, None, None, 100).job, []
    for number, state in enumerate(job.accumulate(chunk("0.5")).split(3)):
        job.summarise(state, shard := Shard(number, 3))
        stored += [row["subject"][0].as_py() for rows in shard.emitted for row in rows]
    assert stored.count("spellings x") == 1
