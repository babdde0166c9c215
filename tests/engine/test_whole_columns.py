"""Tasks that see all the rows of a few columns give the tables of tasks that divide the rows."""

from collections import defaultdict
from unittest import mock

import numpy as np
import pyarrow as pa
import pytest

from logsieve.columns.spec import Column
from logsieve.engine import tasks
from logsieve.errors import InputError
from logsieve.jobs.screen import task as screen_task
from logsieve.state.features import Feature
from tests import sparkless
from tests.sparkless import assert_same_tables, rows

CHUNK_ROWS = 400


class Numbered:
    """A chunk as the direct reader gives it. It notes which columns are read."""

    def __init__(self, table, number, reads):
        self.table, self.number, self.reads = table, number, reads
        self.column_names = table.column_names

    def __len__(self):
        return len(self.table)

    def column(self, slot):
        self.reads[slot] += 1
        return self.table.column(slot)


def screen(columns, cores, passes, **options):
    """Return the result, the subjects that were shuffled, and how often each slot was read."""
    sent, reads = set(), defaultdict(int)

    def shuffled(table, job, shards, *_):
        def read(share):
            reads_here = reads if isinstance(job, screen_task.ScreenJob) else defaultdict(int)
            for start in range(0, len(table), CHUNK_ROWS):
                yield Numbered(table.slice(start, CHUNK_ROWS), start, reads_here)

        parts, by_shard = job.by_columns(cores * passes), defaultdict(list)
        for own in np.array_split(np.arange(len(parts)), cores):
            numbers = [pa.record_batch({"id": own})]
            readers = [read] * len(parts)
            for row in tasks.map_column_parts(parts, readers, range(shards), numbers, cores > 1):
                by_shard[row["shard"][0].as_py()].append(row)
                if row["column_part"][0].as_py() >= 0 and len(parts) > 1:
                    for label in tasks.decode(row["blob"][0].as_py()).by_label:
                        sent.update(name for name, held in label.states.items() if held)
        return by_shard.values()

    with mock.patch.object(sparkless, "shuffled", shuffled):
        return sparkless.screen(columns, shards=2, **options), sent, reads


def log(levels=1_000, rows=1_200):
    rng = np.random.default_rng(0)
    y = rng.integers(0, 2, rows)
    columns = {
        "y": pa.array(y, mask=np.arange(rows) % 50 == 0),
        "day": rng.integers(0, 3, rows),
        "user": rng.integers(0, 90, rows),
        "score": rng.uniform(0.1, 0.9, rows),
        "side": rng.integers(0, 2, rows),
        "a": rng.integers(0, levels, rows) / 4,
        "b": rng.integers(0, levels, rows) + y,
        "c": pa.array(rng.integers(0, levels, rows).astype(str), mask=np.arange(rows) % 25 == 0),
        "d": rng.integers(0, levels, rows) / 2,
        "e": rng.integers(0, 10**6, rows),
        "f": rng.integers(0, 10**6, rows) / 8,
    }
    return pa.table(columns)


@pytest.mark.parametrize(
    "options",
    [
        {"time": "day", "unit": "user", "baseline": "score", "cross": ["b,c"]},
        {"label": ["y", "side"], "segment_by": "day"},
    ],
)
def test_only_the_sample_is_shuffled_and_the_tables_are_the_same(options):
    options |= {"sample_rows": 100}
    result, sent, _ = screen(log(), 2, 2, **options)
    assert_same_tables(result, screen(log(), 1, 1, **options)[0])
    assert sent == {"totals", "sample", "fingerprints"}


def test_the_parts_of_a_task_read_the_label_once():
    once, thrice = (screen(log(), 2, passes)[2] for passes in (1, 3))
    assert once["_logsieve_0"] == thrice["_logsieve_0"] > 0


def test_a_task_that_runs_short_of_memory_shuffles_its_states(monkeypatch):
    expected, *_ = screen(log(), 1, 1, time="day")
    monkeypatch.setattr(tasks, "STATE_BYTES", 60_000)
    monkeypatch.setattr(screen_task, "_SHARED_BYTES", 1)
    result, sent, _ = screen(log(), 2, 2, time="day")
    assert_same_tables(result, expected)
    assert any(name.startswith("levels") for name in sent)


@pytest.mark.parametrize("levels", [1, 1_000], ids=["rows tie in their upper bits", "few do"])
def test_the_same_copies_are_found(levels, monkeypatch):
    monkeypatch.setattr("logsieve.state.copies.SAMPLED_ROWS", 150)
    table = log(levels, 900).select(["y", "a", "b", "c", "d", "e", "f"])
    table = pa.concat_tables([table, table.slice(100, 300)])
    monkeypatch.setattr("logsieve.state.copies._DRAWN_BY", 1)
    found, expected = (rows(screen(table, n, n)[0], "runs")[0]["copies"] for n in (2, 1))
    assert found == expected > 0


def test_the_cores_get_columns_of_equal_cost():
    columns = [Column(f"x{at}", f"x{at}", "text") for at in range(40)]
    job = screen_task.ScreenJob([], [Feature(column, False, True) for column in columns])
    # Dealt out in turn, all the wide columns would go to one core.
    widths = {column.slot: 0.5 + 8 * (at % 2) for at, column in enumerate(columns)}
    parts = job.whole_column_parts(10**6, 2, widths)
    assert [sum(widths[column.slot] for column in part.columns) for part in parts] == [90, 90]
    assert sorted(column.slot for part in parts for column in part.columns) == sorted(widths)
    assert not job.whole_column_parts(10**6, 2, widths | {"x0": 500})


def test_a_label_of_one_class_gets_its_usual_error():
    with pytest.raises(InputError, match="one"):
        screen(log().set_column(0, "y", pa.array([1] * 1_200)), 2, 1)
