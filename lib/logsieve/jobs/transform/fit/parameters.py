"""From the answers of a scan to a transform's parameters. Runs on the driver."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from logsieve.errors import InputError
from logsieve.jobs.transform.fit.answers import LISTED_LEVELS, Answer, most_frequent
from logsieve.jobs.transform.recipe import SUPERVISED, Transform
from logsieve.jobs.transform.steps import MOST_DEPTH, MOST_ONE_HOT
from logsieve.jobs.transform.vocabularies import in_order
from logsieve.kernels.arrays import Floats, sum_by

Params = dict[str, Any]

_QUARTILES = [0.25, 0.5, 0.75]


def wanted_shares(transform: Transform) -> list[float]:
    op, params = transform.op, transform.params
    if op == "clip":
        return list(params["quantiles"])
    if op == "bin" and params["method"] == "quantile":
        return (np.arange(params["bins"] + 1) / params["bins"]).tolist()
    by_quartiles = params.get("method") in ("robust", "median")
    return _QUARTILES if by_quartiles or params.get("outliers") is not None else []


def of_numbers(transform: Transform, found: Answer) -> Params:
    """`found` is empty for a column without a finite value."""
    op, params = transform.op, transform.params
    if op == "rank":
        return {name: found.get(name, []) for name in ("knots", "ranks")}
    if not found:
        return {"center": None, "spread": None} if op == "scale" else {}
    quantiles, low, high = found["quantiles"], found["min"], found["max"]
    if op == "clip":
        return {"lower": quantiles[0], "upper": quantiles[1]}
    if op == "bin":
        edges = np.unique(quantiles or np.linspace(low, high, params["bins"] + 1))
        return {"edges": edges[1:-1].tolist()}
    if op == "scale":
        center, spread = found["mean"], found["std"]
        if params["method"] == "min_max":
            center, spread = low, high - low
        elif params["method"] == "robust":
            center, spread = quantiles[1], quantiles[2] - quantiles[0]
        return {"center": center, "spread": spread or 1.0}
    learnt: Params = {}
    if params["value"] is None:
        learnt["value"] = quantiles[1] if params["method"] == "median" else found["mean"]
    # Where the middle half is one value, every other would count as an outlier.
    if params["outliers"] is not None and quantiles[0] < quantiles[2]:
        reach = params["outliers"] * (quantiles[2] - quantiles[0])
        learnt |= {"median": quantiles[1], "fences": [quantiles[0] - reach, quantiles[2] + reach]}
    return learnt


def of_buckets(found: Answer) -> Params:
    values = {name: found[name] for name in ("values", "missing", "unseen")}
    return {"edges": found["edges"], **_with_folds(values)}


def of_levels(transform: Transform, shards: Sequence[Answer], as_numbers: bool) -> Params:
    """Without `levels` if they are too many to list."""
    op, size = transform.op, sum(shard["size"] for shard in shards)
    unseen = shards[0]["unseen"]
    missing = next((shard["missing"] for shard in shards if "missing" in shard), unseen)
    of_counts: dict[str, Params] = {
        "ordinal": {"missing": None, "unseen": -1},
        "count": {"missing": int(missing[0]), "unseen": 0},
        "count_rank": {"missing": None, "unseen": size + 1},
    }
    learnt = of_counts.get(op) or _with_folds({"missing": missing, "unseen": unseen})
    learnt["size"] = size
    if size > LISTED_LEVELS:
        return learnt
    levels = [level for shard in shards for level in shard["levels"].to_pylist()]
    order = in_order(levels, as_numbers)
    values = np.concatenate([shard["values"] for shard in shards])[order]
    learnt["levels"] = [levels[place] for place in order]
    if op in SUPERVISED:
        return learnt | _with_folds({"values": values})
    whole = np.arange(size) if op == "ordinal" else values[:, 0]
    if op == "count_rank":
        counts, ranks = count_ranks(shards)
        whole = ranks[np.searchsorted(counts, whole)]
    return learnt | {"values": whole.astype(np.int64).tolist()}


def count_ranks(shards: Sequence[Answer]) -> tuple[Floats, Floats]:
    """The counts that levels have, rising, and for each 1 + the number of commoner levels."""
    counts, place = np.unique(np.concatenate([s["counts"] for s in shards]), return_inverse=True)
    levels = sum_by(place, np.concatenate([s["levels_by_count"] for s in shards]), len(counts))
    return counts, 1 + levels.sum() - np.cumsum(levels)


def of_one_hot(transform: Transform, shards: Sequence[Answer], as_numbers: bool) -> Params:
    size, top = sum(shard["size"] for shard in shards), transform.params["top"]
    if top is None and size > MOST_ONE_HOT:
        raise InputError(
            f"one_hot: column {transform.columns[0]!r} has {size:,} levels; the limit is "
            f"{MOST_ONE_HOT:,}. Keep the commonest with `top: N`, or use hash or target."
        )
    texts = pa.concat_arrays([shard["levels"] for shard in shards])
    counts = np.concatenate([shard["values"][:, 0] for shard in shards])
    levels = texts.take(most_frequent(texts, counts, top or size)).to_pylist()
    return {"levels": [levels[place] for place in in_order(levels, as_numbers)]}


def of_paths(transform: Transform, shards: Sequence[Answer]) -> Params:
    depth = max(1, *(shard["depth"] for shard in shards))
    if depth > MOST_DEPTH:
        raise InputError(
            f"hierarchical: column {transform.columns[0]!r} has paths of {depth:,} levels; the "
            f"limit is {MOST_DEPTH}. Keep the first ones with `depth: N`."
        )
    return {"depth": depth}


def _with_folds(arrays: dict[str, Floats]) -> Params:
    """Along each array's last axis stands the value from all folds, then that without each."""
    learnt = {name: values[..., 0].tolist() for name, values in arrays.items()}
    if arrays[next(iter(arrays))].shape[-1] > 1:
        learnt |= {f"{name}_folds": values[..., 1:].tolist() for name, values in arrays.items()}
    return learnt
