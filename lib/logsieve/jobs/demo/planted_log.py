"""A made-up click log whose truth is known."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

# What each column was planted as, and the verdict that it should therefore get.
PLANTED = {
    "position": ("strong: lower slots get fewer clicks", "keep"),
    "site": ("strong: 200 sites with their own rates", "keep"),
    "past_clicks": ("curved: the rate follows its logarithm", "keep"),
    "age": ("curved: U-shaped, so Pearson misses it", "keep"),
    "campaign": ("an id written as an integer", "keep"),
    "on_wifi": ("real, but tiny", "weak"),
    "dwell_seconds": ("a leak: measured after the click", "suspect"),
    "request_id": ("unique on every row", "noise"),
    "browser": ("noise", "noise"),
    "temperature": ("noise", "noise"),
    "coupon": ("noise, and almost always missing", "sparse"),
    "api_version": ("never varies", "constant"),
}


def write_demo_log(path: Path) -> None:
    rng, rows = np.random.default_rng(7), 300_000
    position = rng.integers(1, 11, rows)
    site = np.minimum(rng.zipf(1.3, rows), 200) - 1
    past_clicks = np.floor(rng.lognormal(1.0, 1.5, rows)).astype(np.int64)
    age = rng.uniform(18, 70, rows)
    campaign = rng.integers(0, 600, rows)
    on_wifi = rng.random(rows) < 0.5
    logit = (
        -3.2
        - 0.17 * position
        + rng.normal(0, 0.7, 200)[site]
        + 0.4 * np.log1p(past_clicks)
        + 1.3 * ((age - 44) / 26) ** 2
        + rng.normal(0, 0.5, 600)[campaign]
        + 0.12 * on_wifi
    )
    click = rng.random(rows) < 1 / (1 + np.exp(-logit))
    columns = {
        "click": click.astype(np.int8),
        "position": position,
        "site": np.char.add("site-", site.astype(str)),
        "past_clicks": past_clicks,
        "age": age,
        "campaign": rng.permutation(90_000)[campaign] + 10_000,
        "on_wifi": on_wifi,
        "dwell_seconds": click * (rng.random(rows) < 0.9) * rng.exponential(40, rows).round(1),
        "request_id": np.char.mod("%016x", rng.integers(0, 2**63, rows)),
        "browser": rng.choice(["chrome", "safari", "firefox", "edge"], rows),
        "temperature": rng.normal(15, 8, rows),
        "coupon": pa.array(rng.integers(5, 50, rows), mask=rng.random(rows) > 0.003),
        "api_version": np.full(rows, "v2"),
    }
    pq.write_table(pa.table(columns), path, row_group_size=rows // 4)
