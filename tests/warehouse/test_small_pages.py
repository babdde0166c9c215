"""This runs here because the warehouse's virtualenv has the oldest pyarrow."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import logsieve


def test_a_column_of_many_small_pages_is_read_directly(spark, tmp_path):
    rng = np.random.default_rng(0)
    for rows in range(32_000, 36_000, 500):
        table = pa.table({"x": rng.random(rows), "y": rng.integers(0, 2, rows)})
        options = {"data_page_size": 1_000, "use_dictionary": False, "compression": "none"}
        pq.write_table(table, tmp_path / f"{rows}.parquet", **options)
    assert logsieve.screen(tmp_path, "y", reader="direct").runs.rows_read[0] == 270_000
