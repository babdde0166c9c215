"""What the executors answer does not depend on how the rows are dealt to tasks and shards."""

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from logsieve.columns.spec import Column
from logsieve.engine.batches import chunks
from logsieve.engine.job import Shard
from logsieve.engine.parcels import from_bytes
from logsieve.engine.tasks import REDUCED, map_task, reduce_task
from logsieve.jobs.transform.emitted import ToCheckpoint
from logsieve.jobs.transform.fit.statistics import Request
from logsieve.jobs.transform.fit.task import FitJob
from logsieve.jobs.transform.held_out.task import RowsJob, repeats
from logsieve.measures.target import LabelRules
from logsieve.state.codec import decode
from logsieve.state.copies import SAMPLED_ROWS, Fingerprints
from logsieve.state.entries import Roles

X, WORD = Column("x", "x", "float"), Column("word", "word", "text")
SHARES = [0, 0.29, 0.5, 1]
JOB = FitJob(
    [
        Request("0", "clip", "numbers", [X], shares=SHARES),
        Request("1", "woe", "numbers", [X], {"buckets": 16}, is_supervised=True),
        Request("2", "count", "levels", [WORD]),
        Request("3", "target", "levels", [WORD], {"smoothing": 2}, is_supervised=True),
    ],
    label=(Roles(Column("y", "y", "integer")), LabelRules("y")),
    fold=Column("fold", "fold", "integer"),
    sources=[[1, 2], [0, 2], [0]],
)


def answered(table, ends, shards):
    pieces = [table.take(rows) for rows in np.split(np.arange(len(table)), ends)]
    blobs = [b for p in pieces for b in map_task(JOB, chunks, range(shards), iter(p.to_batches()))]
    schema = pa.schema([*REDUCED, *ToCheckpoint.columns])
    rows = pa.Table.from_batches(reduce_task(JOB, schema, range(shards), iter(blobs))).to_pylist()
    summaries = [decode(row["blob"]).result for row in rows if row["blob"]]
    numbers = {key: one for s in summaries for key, one in s.statistics.items() if key in "01"}
    entries = [row for row in rows if not row["part"]]
    for row in (row for row in rows if row["pack"]):
        entries += [
            one | {"vocabulary": row["part"]} for one in from_bytes(row["pack"]).to_pylist()
        ]
    levels = {(row["vocabulary"], row["level"]): row["value"] for row in entries}
    assert {name for name, _ in levels} == {2, 3, "values 3"}
    return numbers, levels


@given(st.integers(0, 2**32), st.lists(st.integers(0, 300), max_size=4), st.integers(1, 4))
def test_any_dealing_gives_the_answers_of_the_whole(seed, ends, shards):
    rng, n = np.random.default_rng(seed), 300
    x = np.where(rng.random(n) < 0.3, rng.choice([np.nan, np.inf], n), 1e9 + rng.random(n))
    words = pa.array(rng.zipf(1.5, n).astype(str), mask=rng.random(n) < 0.1)
    labels = pa.array(rng.integers(0, 2, n), mask=rng.random(n) < 0.1)
    table = pa.table({"x": x, "word": words, "y": labels, "fold": rng.integers(0, 3, n)})
    whole, whole_levels = answered(table, [], 1)
    dealt, dealt_levels = answered(table.take(rng.permutation(n)), sorted(ends), shards)

    finite = x[np.isfinite(x)]
    assert dealt["0"]["quantiles"] == pytest.approx(np.quantile(finite, SHARES), rel=1e-15)
    assert dealt["0"]["std"] == pytest.approx(np.std(finite - 1e9))
    assert np.isfinite(dealt["1"]["edges"]).all()
    for key, answer in whole.items():
        for name, value in answer.items():
            assert dealt[key][name] == pytest.approx(value, rel=1e-9), name
    assert dealt_levels.keys() == whole_levels.keys()
    for key, values in whole_levels.items():
        assert dealt_levels[key] == pytest.approx(values, rel=1e-9)


@pytest.mark.parametrize("shards", [1, 3, 40])
def test_equal_rows_are_counted_and_drawn_alike_by_any_shards(shards):
    rng = np.random.default_rng(0)
    keys = rng.integers(-(2**63), 2**63, 30_000).take(rng.integers(0, 30_000, 40_000))
    rows = pa.table({"key": keys, "hash_0": keys, "label": rng.integers(0, 2, len(keys))})
    state = RowsJob({name: name for name in rows.column_names}, repeats).accumulate(rows)
    found = [repeats(own.columns, Shard(at, shards)) for at, own in enumerate(state.split(shards))]

    distinct, sizes = np.unique(keys.view(np.uint64), return_counts=True)
    expected = [len(keys), sizes[sizes > 1].sum(), sizes[(sizes > 1) & (sizes % 2 == 1)].sum()]
    assert sum(own["repeats"] for own in found).tolist() == expected
    is_drawn = np.cumsum(sizes) <= SAMPLED_ROWS
    lowest = np.repeat(distinct[is_drawn], sizes[is_drawn]).astype(np.uint32)
    assert Fingerprints.merge([own["sample"] for own in found]).values[:, 0].tolist() == [*lowest]
