"""A loaded fit against category_encoders on the same 20 steps, and one with a snapshot."""

import sys
import tempfile
import warnings
from functools import partial

import category_encoders as encoders
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from sklearn.pipeline import make_pipeline

import logsieve
from tests.bench import harness, history, logs

# Five columns each, of 3 to 47,000 levels.
PEERS = {
    "ordinal": encoders.OrdinalEncoder,
    "count": encoders.CountEncoder,
    "target": encoders.TargetEncoder,
    "woe": encoders.WOEEncoder,
}
COLUMNS = {op: [f"c{index}" for index in range(at, 20, 4)] for at, op in enumerate(PEERS)}


def with_a_snapshot(folder):
    """Return the milliseconds of `transform` and `observe`, for 21 history columns and a join."""
    log = history.part(np.random.default_rng(0), 1_020_000).sort_by("ts")
    items = pa.table({"item": range(20_000), "price": np.arange(20_000) / 7})
    pq.write_table(log[:1_000_000], f"{folder}/log.parquet")
    options = {"history": ["user", "item", "category"], "join": {"input": items, "key": "item"}}
    fit = logsieve.transform.fit(
        f"{folder}/log.parquet", label="click", label_delay="30m", **options
    )
    saved = logsieve.transform.snapshot(
        f"{folder}/log.parquet", fit, join=options["join"], out=f"{folder}/s"
    )
    fit.write(f"{folder}/with-history")
    served, took = logsieve.transform.load(f"{folder}/with-history", snapshot=f"{folder}/s"), []
    for row in log[1_000_000:].to_pylist():
        took.append(
            [harness.seconds(partial(one, row)) for one in (served.transform, served.observe)]
        )
    print(f"  a snapshot of a million rows: {saved.bytes / 1e6:.0f} MB")
    print(f"  the 99th percentiles, in milliseconds: {np.percentile(took, 99, axis=0) * 1_000}")
    return np.mean(took, axis=0) * 1_000


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    names = [f"c{index}" for index in range(20)]
    train = (
        logs.clicks_part(np.random.default_rng(0), 200_000).select(["click", *names]).to_pandas()
    )
    rows = logs.clicks_part(np.random.default_rng(1), 1_000_000).select(names).to_pandas()
    spark = harness.start_spark()
    with tempfile.TemporaryDirectory() as folder:
        steps = [{"op": op, "columns": own} for op, own in COLUMNS.items()]
        logsieve.transform.fit(train, steps, label="click", out=f"{folder}/fit")
        ours = logsieve.transform.load(f"{folder}/fit")
        served, observed = with_a_snapshot(folder)
    spark.stop()
    theirs = make_pipeline(*(PEERS[op](cols=own) for op, own in COLUMNS.items()))
    theirs.fit(train[names], train.click)

    row, frame = rows.iloc[0].to_dict(), rows[:1]
    one = harness.medians(
        {"ours": lambda: ours.transform(row), "theirs": lambda: theirs.transform(frame)}, 50
    )
    contenders = {"a million rows": ours, "by category_encoders": theirs}
    many = harness.medians(
        {name: lambda own=own: own.transform(rows) for name, own in contenders.items()}, 1
    )
    harness.report_times(many)
    met = [
        harness.report("a row with histories and a join, ms", served, most=1),
        harness.report("observing it, ms", observed, most=1),
        harness.report("one row, in milliseconds", one["ours"] * 1_000, most=1),
        harness.report("category_encoders / one row", one["theirs"] / one["ours"], least=10),
        harness.report(
            "category_encoders / a million rows", np.divide(*[*many.values()][::-1]), least=2
        ),
    ]
    sys.exit(not all(met))
