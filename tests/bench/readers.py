"""Times a catalog table, a row filter and a single row group against the same rows as paths."""

import argparse
import sys
import tempfile
from functools import partial

import pyarrow as pa
import pyarrow.parquet as pq

import logsieve
from tests.bench import harness, logs

DAY, OTHER_DAY = "2024-05-01", "2024-05-02"


def write_days(table, folder):
    """The whole log is one day. The other day has a few rows, which every filter leaves out."""
    for day, rows in ((DAY, table), (OTHER_DAY, table[:1_000])):
        (folder / f"dt={day}").mkdir(exist_ok=True)
        size = -(-len(table) // logs.FILES)
        for start in range(0, len(rows), size):
            pq.write_table(rows[start : start + size], folder / f"dt={day}" / f"{start}.parquet")


def write_mixed(table, folder):
    """Every row group has some rows that the filter `kept` leaves out."""
    size = -(-len(table) // logs.FILES)
    for start in range(0, len(table), size):
        rows = pa.concat_tables([table[start : start + size], table[:1_000]])
        kept = pa.array(range(len(rows))).to_numpy() < len(rows) - 1_000
        pq.write_table(rows.append_column("kept", pa.array(kept)), folder / f"{start}.parquet")


def write_one_group(table, folder):
    pq.write_table(table, folder / "log.parquet", row_group_size=len(table))


def run(spark, rows, rounds):
    paths = logs.cached("clicks", rows, logs.clicks_part)
    days, mixed, one_group = (
        logs.recut(f"clicks-{rows}-{write.__name__[6:]}", paths, write)
        for write in (write_days, write_mixed, write_one_group)
    )
    stored = spark.read.parquet(paths).schema.add("dt", "string")
    spark.catalog.createTable("clicks_by_day", days, "parquet", stored)
    spark.catalog.recoverPartitions("clicks_by_day")
    screen = partial(logsieve.screen, label="click", reader="direct")

    def night(data):
        with tempfile.TemporaryDirectory() as out:
            logsieve.nightly(data, "click", date=DAY, date_column="dt", out=out, reader="direct")

    contenders = {
        "paths": partial(screen, paths),
        "table": partial(screen, "table:clicks_by_day", where=f"dt = '{DAY}'", exclude="dt"),
        "row filter": partial(screen, mixed, where="kept", exclude="kept"),
        "one row group": partial(screen, one_group),
        "night on paths": partial(night, days),
        "night on a table": partial(night, "table:clicks_by_day"),
    }
    times = harness.medians(contenders, rounds)
    print(f"clicks: {rows:,} rows")
    harness.report_times(times)
    pairs = [("table", "paths"), ("row filter", "paths"), ("night on a table", "night on paths")]
    met = [harness.report(f"{a} / {b}", times[a] / times[b], most=1.25) for a, b in pairs]
    return all(met)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=1.0, help="share of the usual rows")
    parser.add_argument("--rounds", type=int, default=3)
    given = parser.parse_args()
    sys.exit(not run(harness.start_spark(), int(4_000_000 * given.scale), given.rounds))
