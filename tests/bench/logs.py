"""The benchmark logs, generated once and kept in build/bench."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

FOLDER = Path(__file__).parents[2] / "build" / "bench"
FILES = 8


def cached(name, rows, make_part, files=FILES):
    """A directory of Parquet files, each made by `make_part(rng, rows)`."""
    folder = FOLDER / f"{name}-{rows}"
    if not (folder / "_SUCCESS").exists():
        folder.mkdir(parents=True, exist_ok=True)
        for part in range(files):
            table = make_part(np.random.default_rng(part), rows // files)
            pq.write_table(table, folder / f"part-{part}.parquet")
        (folder / "_SUCCESS").touch()
    return str(folder)


def recut(name, source, write):
    """Another log's rows, which `write(table, folder)` saves in its own way."""
    folder = FOLDER / name
    if not (folder / "_SUCCESS").exists():
        folder.mkdir(exist_ok=True)
        write(pq.read_table(source), folder)
        (folder / "_SUCCESS").touch()
    return str(folder)


def draw_clicks(rng, logit):
    return (rng.random(len(logit)) < 1 / (1 + np.exp(-logit))).astype(np.int32)


def clicks_part(rng, rows):
    """13 nullable counts, and 26 Zipf-distributed hashes of 3 to 1M levels."""
    columns, logit = {}, np.full(rows, -2.0)
    for index in range(13):
        counts = np.floor(rng.lognormal(index / 2, 1.5, rows)).astype(np.int64)
        columns[f"i{index}"] = pa.array(counts, mask=rng.random(rows) < 0.05 + index / 30)
        logit += 0.1 * (index % 3 == 0) * (np.log1p(counts) - index / 2)
    for index, levels in enumerate(np.geomspace(3, 1e6, 26).round().astype(int)):
        reach = np.cumsum(1 / np.arange(1, levels + 1) ** 1.05)
        level = np.searchsorted(reach, rng.random(rows) * reach[-1])
        fixed = np.random.default_rng(1_000 + index)
        hashes = fixed.choice(2**32, levels, replace=False).astype(">u4").tobytes().hex()
        names = pa.array(np.frombuffer(hashes.encode(), "S8")).cast(pa.string())
        columns[f"c{index}"] = names.take(level)
        logit += (index % 4 == 0) * fixed.normal(0, 0.3, levels)[level]
    return pa.table({"click": draw_clicks(rng, logit), **columns})


def scored_part(rng, rows):
    """`clicks_part` with a model's score, one of 200,000 users, and one of 7 days in order."""
    log = clicks_part(rng, rows)
    logit = 0.3 * log["click"].to_numpy() + rng.normal(-2, 0.5, rows)
    log = log.append_column("score", pa.array(1 / (1 + np.exp(-logit))))
    log = log.append_column("user", pa.array(rng.integers(0, 200_000, rows)))
    return log.append_column("day", pa.array(np.sort(rng.integers(0, 7, rows))))


def wide_part(rng, rows, columns=200):
    """Normal doubles, of which the first 20 bear on the label."""
    values = rng.standard_normal((columns, rows))
    click = draw_clicks(rng, np.linspace(0.4, 0.02, 20) @ values[:20] - 1.5)
    return pa.table({"click": click, **{f"x{i}": column for i, column in enumerate(values)}})
