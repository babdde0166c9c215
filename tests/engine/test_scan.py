import subprocess
import sys
from datetime import date, datetime, timezone
from decimal import Decimal
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from chispa import assert_approx_df_equality
from pyspark.sql import functions as F

import logsieve
from logsieve import InputError
from logsieve.engine import batches, readers, scan, tasks
from logsieve.engine.flow import packed
from logsieve.engine.shards import shard_keys
from logsieve.shipping import ship_package
from logsieve.sources.plan.scans import frame_splits
from logsieve.sources.splits import WhyNot
from logsieve.state.cells import Cells
from logsieve.state.codec import decode
from logsieve.state.contract import merged
from logsieve.state.labels import Totals
from logsieve.store.folders import unglobbed
from tests import sparkless
from tests.engine.both_readers import change_number
from tests.sparkless import assert_same_tables, feature, rows

ODD_NAMES = ["a.b", "a b", "点击", "back`tick", "it's, {odd}"]


def every_type(n=600):
    rng = np.random.default_rng(0)
    code = rng.integers(0, 40, n)

    def holed(values, kind=None):
        return pa.array(values, kind, mask=rng.random(n) < 0.1)

    return pa.table(
        {
            "y": holed((rng.random(n) < code / 50).astype(np.int8)),
            "tiny": holed(code.astype(np.int8)),
            "long": holed(code + 17 * 10**17),
            "single": holed(rng.normal(size=n).astype(np.float32)),
            "double": holed(np.where(code == 3, np.nan, rng.normal(size=n))),
            "flag": holed(code > 20),
            "price": holed([Decimal(int(c)) / 10 for c in code], pa.decimal128(9, 2)),
            "day": holed([date(9999, 12, 31) if c < 2 else date(2024, 1, c // 2) for c in code]),
            "at": holed([datetime(2024, 1, 1, 0, c, tzinfo=timezone.utc) for c in code]),
            "local": holed([datetime(2024, 1, 1, 0, c) for c in code], pa.timestamp("ms")),
            "bytes": holed([bytes([255, c]) for c in code]),
            "id": holed([f"{i:05}" for i in range(n)]),
            **{name: holed([f"v{c}" for c in code]) for name in ODD_NAMES},
        }
    )


@pytest.fixture(scope="module")
def parquet(tmp_path_factory):
    folder = tmp_path_factory.mktemp("log [1] 100%")
    table = every_type()
    pq.write_table(table[:400], folder / "a.parquet", row_group_size=150)
    pq.write_table(table[400:].select(table.column_names[::-1]), folder / "b 点.parquet")
    pq.write_table(table[:0], folder / "empty.parquet")
    return folder


def test_both_readers_give_the_same_tables(spark, parquet, tmp_path):
    screen = partial(logsieve.screen, parquet, "y", time="none")
    direct = screen(out=tmp_path / "direct")
    general = screen(reader="general", shards=3, out=tmp_path / "general")
    assert [rows(r, "runs")[0]["reader"] for r in (direct, general)] == ["direct", "general"]
    assert_same_tables(direct, general)
    assert_same_tables(direct, sparkless.screen(every_type(), time="none"))
    written = [
        spark.read.parquet(str(tmp_path / reader / "contingency")).drop("run_id")
        for reader in ("direct", "general")
    ]
    assert_approx_df_equality(*written, 1e-9)

    assert set(ODD_NAMES) < set(direct.features.feature)
    new_year = datetime(2024, 1, 1, tzinfo=timezone.utc).timestamp()
    assert [feature(direct, name)["min"] for name in ("day", "at", "local")] == [new_year] * 3
    assert feature(direct, "price")["max"] == 3.9
    assert feature(direct, "long")["levels"] == 40


def test_an_odd_file_that_only_a_task_meets_hands_the_scan_to_spark(spark, tmp_path):
    marks = {"org.apache.spark.version": "2.4.8"}
    table = pa.table({"y": [0, 1], "day": [date(1500, 1, 10), date(2024, 1, 1)]}, metadata=marks)
    pq.write_table(table, tmp_path / "old.parquet")
    result = logsieve.screen(tmp_path / "old.parquet", "y", time="none")
    [run] = rows(result, "runs")
    assert (run["reader"], run["rows_read"]) == ("general", 2)
    assert "'day' holds dates before 1900" in run["reader_why"]
    # In the Julian calendar, that day was the first of January.
    assert feature(result, "day")["min"] == datetime(1500, 1, 1, tzinfo=timezone.utc).timestamp()
    with pytest.raises(InputError, match=r"--reader direct cannot be used: only Spark can compute"):
        logsieve.screen(
            tmp_path / "old.parquet", "y", reader="direct", where="hash(y) > 0", time="none"
        )


@pytest.mark.parametrize("reader", ["auto", "general"])
def test_a_changed_byte_in_a_file_from_spark_is_refused(spark, tmp_path, reader):
    made = spark.range(100, numPartitions=1).selectExpr("id % 2 AS y", "id / 3 AS x")
    made.write.parquet(str(tmp_path / "log"), compression="none")
    # Only a local disk has these, and they would be checked in place of the pages' own checksums.
    for beside in (tmp_path / "log").glob(".*.crc"):
        beside.unlink()
    change_number(*(tmp_path / "log").glob("*.parquet"), 50 / 3)
    with pytest.raises(InputError, match=r"part-0.*\.parquet|checksum"):
        logsieve.screen(tmp_path / "log", "y", reader=reader)


def test_one_row_group_is_split_by_columns_and_gives_the_same_tables(spark, tmp_path, monkeypatch):
    pq.write_table(every_type(), tmp_path / "log.parquet")
    options = {"where": "tiny > 3", "segment_by": "flag", "sample_rows": 200, "shards": 2}
    options["time"] = "none"
    whole = logsieve.screen(tmp_path / "log.parquet", "y", **options)
    planned = []
    monkeypatch.setattr(readers, "_LEAST_TASK_BYTES", 1)
    monkeypatch.setattr(
        scan, "direct_reader", lambda *a: planned.append(readers.direct_reader(*a)) or planned[-1]
    )
    assert_same_tables(logsieve.screen(tmp_path / "log.parquet", "y", **options), whole)
    assert planned[0].frame.rdd.getNumPartitions() == 2
    assert rows(whole, "runs")[0]["reader"] == "direct"


def test_tasks_of_whole_columns_give_the_same_tables(spark, tmp_path, monkeypatch):
    pq.write_table(every_type(), tmp_path / "log.parquet", row_group_size=100)
    screen = partial(logsieve.screen, tmp_path / "log.parquet", "y", segment_by="flag", shards=2)
    by_rows, planned = screen(time="none"), []
    monkeypatch.setattr(readers, "_LEAST_TASK_BYTES", 1)
    monkeypatch.setattr(readers, "_LONG_GROUP_ROWS", 1)
    monkeypatch.setattr("logsieve.jobs.screen.task._LEAST_FEATURES", 2)
    monkeypatch.setattr("logsieve.jobs.screen.task._PART_VALUES", 1_000)
    monkeypatch.setattr(
        scan, "direct_reader", lambda *a: planned.append(readers.direct_reader(*a)) or planned[-1]
    )
    assert_same_tables(screen(time="none"), by_rows)
    assert planned[0].task.keywords == {"is_whole": True}
    assert len(planned[0].task.args[0]) > 2


def test_a_wide_log_is_split_by_rows_and_columns_and_its_sample_keeps_rows_whole(
    spark, tmp_path, monkeypatch
):
    """The files have the same labels, so their rows draw the same priorities."""
    rng = np.random.default_rng(0)
    for part in range(4):
        x = rng.normal(size=500)
        columns = {"y": np.arange(500) % 2, "a": x, "b": 2 * x, "c": -x}
        pq.write_table(pa.table(columns), tmp_path / f"{part}.parquet")
    whole = logsieve.screen(tmp_path, "y")
    planned = []
    monkeypatch.setattr(readers, "_LEAST_TASK_BYTES", 1)
    monkeypatch.setattr(readers, "_MOST_COLUMNS", 2)
    monkeypatch.setattr(readers, "task_bytes", lambda columns: 1)
    monkeypatch.setattr(
        scan, "direct_reader", lambda *a: planned.append(readers.direct_reader(*a)) or planned[-1]
    )
    split = logsieve.screen(tmp_path, "y", shards=2)
    assert planned[0].frame.rdd.getNumPartitions() == 4 * 2
    assert_same_tables(split, whole)
    sampled = logsieve.screen(tmp_path, "y", sample_rows=300)
    assert sampled.feature_pairs.pearson.abs().tolist() == pytest.approx([1, 1, 1])


@pytest.mark.parametrize("kind", ["frame", "parquet", "csv", "json"])
def test_the_number_of_columns_adds_no_scan_and_no_job(spark, tmp_path, kind):
    context, n = spark.sparkContext, 6_000
    jobs = []
    for width in (5, 200):
        values = [f"id % {i + 2} as c{i}" for i in range(width - 1)]
        data = spark.range(n, numPartitions=2).selectExpr("id % 2 as y", "rand(1) as r", *values)
        if kind != "frame":
            data.write.save(str(tmp_path / str(width)), kind, header=True)
            data = tmp_path / str(width)
        context.setJobGroup(f"{kind}{width}", "")
        result = logsieve.screen(data, "y", reader="general", shards=2)
        context._jsc.sc().listenerBus().waitUntilEmpty()
        tracker, store = context.statusTracker(), context._jsc.sc().statusStore()
        jobs.append(tracker.getJobIdsForGroup(f"{kind}{width}"))
        context.setJobGroup("", "")
        stages = {stage for job in jobs[-1] for stage in tracker.getJobInfo(job).stageIds}
        read = sum(store.lastStageAttempt(stage).inputRecords() for stage in stages)
        # A text input's first 2,000 lines are read once more, for its header.
        purposes = ["fields", "scan"] if kind == "json" else ["scan"]
        assert 0 <= read - n * len(purposes) <= (2_010 if kind in ("csv", "json") else 0)
        assert (len(result.features), rows(result, "runs")[0]["scan_purposes"]) == (width, purposes)
    assert len(jobs[0]) == len(jobs[1])


def test_the_callers_session_is_left_as_it_was(spark):
    frame = spark.range(50).selectExpr("id % 2 as y", "id as x").cache()
    before = spark.sql("SET").collect(), spark.catalog.listTables()
    logsieve.screen(frame, "y")
    assert (spark.sql("SET").collect(), spark.catalog.listTables()) == before
    assert frame.storageLevel.useMemory
    frame.unpersist()


def test_a_mistake_found_in_a_task_reaches_the_caller_plainly(spark):
    frame = spark.range(5_000).selectExpr("concat('user', id) as y", "id as x")
    with pytest.raises(InputError, match=r"^The label has more than 1,000 classes"):
        logsieve.screen(frame, "y")


def test_no_filter_stands_above_a_scan_that_stores_nothing(spark, monkeypatch, capsys):
    """The optimiser would derive constraints from every column of a wide text file for it."""
    collected = scan.collected
    monkeypatch.setattr(scan, "collected", lambda blobs: blobs.explain() or collected(blobs))
    logsieve.screen(spark.range(9).selectExpr("id % 2 as y", "id as x"), "y")
    above, scanning, _ = capsys.readouterr().out.partition("MapInArrow")
    assert scanning
    assert "Filter" not in above


def test_each_shard_gets_a_partition_of_its_own(spark):
    keys = spark.createDataFrame([(key,) for key in shard_keys(13)], "shard int")
    placed = keys.repartition(13, "shard").select(F.spark_partition_id()).collect()
    assert sorted(row[0] for row in placed) == list(range(13))


def test_tasks_that_merge_and_flush_early_give_the_same_tables(monkeypatch):
    whole = sparkless.screen(every_type())
    monkeypatch.setattr(batches, "CHUNK_ROWS", 1)
    monkeypatch.setattr(tasks, "STATE_BYTES", 30_000)
    in_pieces = pa.Table.from_batches(every_type().to_batches(max_chunksize=25))
    assert_same_tables(whole, sparkless.screen(in_pieces, shards=2))


def test_the_column_parts_of_a_shard_share_the_reducers_memory(monkeypatch):
    state = Totals(Cells(np.zeros(1, np.int32), np.zeros(1, np.int32), {"events": np.ones(1)}))
    blobs = [next(tasks._blobs(state, [0], part)) for _ in range(40) for part in range(10)]
    lengths = []
    monkeypatch.setattr(tasks, "STATE_BYTES", 50 * state.nbytes)
    monkeypatch.setattr(tasks, "merged", lambda held: lengths.append(len(held)) or merged(held))
    [(_, parts, _)] = tasks._merged_by_shard(iter(blobs), set())
    assert [part.cells["events"].tolist() for part in parts] == [[40]] * 10
    assert max(lengths) == 7  # The merged state, a tenth of the 50, and the one that overflows.


def test_many_tasks_and_shards_reach_the_driver_as_a_few_summaries(spark, monkeypatch):
    values = ["int(id % 7 < 2) as y", "id % 50 as n", "string(id % 700) as level"]
    frame = spark.range(3_000, numPartitions=30).selectExpr(*values, "map(id % 40, id / 9) as m")
    received = []
    monkeypatch.setattr(scan, "decode", lambda blob: received.append(blob) or decode(blob))
    in_a_tree = logsieve.screen(frame, "y", shards=20, top_dimensions=5)
    assert len(received) <= 3
    assert rows(in_a_tree, "runs")[0]["shards"] == 20
    assert_same_tables(in_a_tree, logsieve.screen(frame.coalesce(1), "y", top_dimensions=5))


def test_packed_columns_come_apart_as_they_were(spark):
    kinds = ["string", "bigint", "float", "boolean", "date"]
    source = {"date": "date_from_unix_date(int(id))"}
    values = [
        f"if(id % 5 = {n}, null, cast({source.get(kind, f'id % {n + 2}')} as {kind})) as {kind}{n}"
        for kind in kinds
        for n in range(205 if kind == "bigint" else 4)
    ]
    frame = spark.range(30, numPartitions=1).selectExpr(*values)
    together, packs = packed(frame)
    assert sorted(map(len, packs.values())) == [4, 4, 4, 5, 200]
    [chunk] = batches.read_packed(packs, None, iter(together.toArrow().to_batches(7)))
    assert chunk.select(frame.columns).to_pydict() == frame.toArrow().to_pydict()


@pytest.mark.parametrize("texts", [[None] * 4, [b""] * 4, [b"", None, b"\xe4\0", "年".encode()]])
def test_packed_texts_keep_their_bytes(spark, texts):
    stored = [texts[shift:] + texts[:shift] for shift in range(4)]
    frame = spark.createDataFrame(stored, "a binary, b binary, c binary, d binary")
    together, packs = packed(frame.selectExpr(*(f"string({c}) AS {c}" for c in "abcd")))
    table = together.toArrow().combine_chunks()
    large = table.set_column(0, table.column_names[0], table[0].cast(pa.large_string()))
    for handed in (table, large):
        [chunk] = batches.read_packed(packs, None, iter(handed.to_batches(3)))
        assert [chunk[c].cast(pa.large_binary()).to_pylist() for c in "abcd"] == stored


def test_executors_load_only_numpy_and_pyarrow():
    code = (
        "import sys, logsieve.engine.parquet, logsieve.jobs.screen.task;"
        "print(*{'pyspark', 'scipy', 'pandas', 'pydantic', 'rich'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == ""


def test_an_executor_settles_the_reader_on_a_cluster(spark, parquet, monkeypatch):
    monkeypatch.setattr(readers.session, "is_local", lambda _: False)
    frame = spark.read.schema("tiny tinyint").parquet(unglobbed(str(parquet)))
    splits = frame_splits(frame)
    pieces = [(0, split) for split in splits.scans[0].splits]
    ship_package(spark)
    assert sum(map(len, readers._surveyed(spark, splits, pieces))) == 4
    unmounted = pieces[0][1]._replace(uri=(parquet / "not mounted").as_uri())
    with pytest.raises(WhyNot, match=r"on an executor, pyarrow cannot read .*not mounted"):
        readers._surveyed(spark, splits, [(0, unmounted)])
