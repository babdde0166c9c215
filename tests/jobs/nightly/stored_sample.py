"""Wrote the sample of format 1, which every later release must read. It is never written again."""

import tempfile
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from tests.jobs.nightly.warehouse import clicks, day, nightly, with_column

FOLDER = Path(__file__).parent / "format-1"
OPTIONS = {"score": "old,new", "unit": "user", "segment_by": "slot", "sample_rows": 0}


def small_day(number):
    """With a column for each kind of state."""
    table = clicks(number, 150).drop_columns(["luck", "age"])
    sites = table["site"].to_pylist()
    table = with_column(table, "slot", table["slot"].to_numpy() > 0)
    table = with_column(table, "tags", [[site, site[-1]] for site in sites])
    bags = pa.array([[(site[:2], len(site))] for site in sites], pa.map_(pa.string(), pa.float64()))
    return with_column(table, "bag", bags)


if __name__ == "__main__":
    FOLDER.mkdir()
    days = [small_day(number) for number in range(3)]
    log = pa.concat_tables(with_column(t, "dt", [n] * len(t)) for n, t in enumerate(days))
    pq.write_table(log, FOLDER / "log.parquet")
    with tempfile.TemporaryDirectory() as out:
        nightly({day(0): days[0], day(1): days[1]}, out, states=FOLDER / "states", **OPTIONS)
