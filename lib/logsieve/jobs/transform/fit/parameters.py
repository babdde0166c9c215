"""Turns a scan's statistics into each op's fitted parameters. Runs on the driver."""

import warnings
from collections.abc import Sequence
from fractions import Fraction
from typing import Any

import numpy as np
import pyarrow as pa

from logsieve.errors import InputError, listing
from logsieve.features.steps.pipeline import SUPERVISED, Params, Transform
from logsieve.jobs.transform.fit.rounding import as_decimal, interpolated, is_one_value
from logsieve.jobs.transform.fit.statistics import LISTED_LEVELS, Statistics, most_frequent
from logsieve.jobs.transform.steps import MOST_DEPTH, MOST_ONE_HOT
from logsieve.jobs.transform.vocabularies import in_order
from logsieve.kernels.arrays import Floats, sum_by

_QUARTILES = [0.25, 0.5, 0.75]


def wanted_shares(transform: Transform) -> list[float]:
    """Return the probabilities of the quantiles that the transform needs."""
    op, params = transform.op, transform.params
    if op == "clip":
        return list(params["quantiles"])
    if op == "bin" and params["method"] == "quantile":
        return (np.arange(params["bins"] + 1) / params["bins"]).tolist()
    by_quartiles = params.get("method") in ("robust", "median")
    return _QUARTILES if by_quartiles or params.get("outliers") is not None else []


def of_numbers(transform: Transform, found: Statistics) -> Params:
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
        shares = (Fraction(edge, params["bins"]) for edge in range(params["bins"] + 1))
        edges = np.unique(quantiles or [interpolated(low, high, share) for share in shares])
        return {"edges": edges[1:-1].tolist()}
    if op == "scale":
        center, spread = found["mean"], found["std"]
        if params["method"] == "min_max":
            center, spread = low, high - low
        elif params["method"] == "robust":
            center, spread = quantiles[1], quantiles[2] - quantiles[0]
        return {"center": center, "spread": spread or 1.0}
    fitted: Params = {}
    if params["value"] is None:
        fitted["value"] = quantiles[1] if params["method"] == "median" else found["mean"]
    # With an interquartile range of 0, every value but the median would be an outlier.
    if params["outliers"] is not None and quantiles[0] < quantiles[2]:
        reach = as_decimal(params["outliers"])
        fences = [interpolated(quantiles[0], quantiles[2], share) for share in (-reach, 1 + reach)]
        fitted |= {"median": quantiles[1], "fences": fences}
    return fitted


def of_buckets(found: Statistics) -> Params:
    """Each array's first column is what serving gives, and the others are those of the folds."""
    fitted = {"edges": found["edges"]}
    for name in ("values", "missing", "unseen"):
        fitted[name] = found[name][..., 0].tolist()
        fitted[f"{name}_folds"] = _listed(found[name][..., 1:])
    return fitted


def of_levels(transform: Transform, shards: Sequence[Statistics], as_numbers: bool) -> Params:
    """Fit a vocabulary. Leave out `levels` and `values` if there are too many levels to list."""
    op, size = transform.op, sum(shard["size"] for shard in shards)
    unseen = shards[0]["unseen"]
    missing = next((shard["missing"] for shard in shards if "missing" in shard), unseen)
    of_counts: dict[str, Params] = {
        "ordinal": {"missing": None, "unseen": -1},
        "count": {"missing": int(missing), "unseen": 0},
        "count_rank": {"missing": None, "unseen": size + 1},
    }
    fitted = of_counts.get(op) or {
        "missing": float(missing),
        "unseen": float(unseen),
        "unseen_folds": _listed(shards[0]["unseen_folds"]),
        "held_size": sum(shard["held_size"] for shard in shards),
    }
    fitted["size"] = size
    if size > LISTED_LEVELS:
        return fitted
    levels = [level for shard in shards for level in shard["levels"].to_pylist()]
    order = in_order(levels, as_numbers)
    values = np.concatenate([shard["values"] for shard in shards])[order]
    fitted["levels"] = [levels[place] for place in order]
    if op in SUPERVISED:
        return fitted | {"values": values.tolist()}
    whole = np.arange(size) if op == "ordinal" else values
    if op == "count_rank":
        counts, ranks = count_ranks(shards)
        whole = ranks[np.searchsorted(counts, whole)]
    return fitted | {"values": whole.astype(np.int64).tolist()}


def count_ranks(shards: Sequence[Statistics]) -> tuple[Floats, Floats]:
    """Return the distinct counts, ascending, and their ranks: 1 + the more frequent levels."""
    counts, place = np.unique(np.concatenate([s["counts"] for s in shards]), return_inverse=True)
    levels = sum_by(place, np.concatenate([s["levels_by_count"] for s in shards]), len(counts))
    return counts, 1 + levels.sum() - np.cumsum(levels)


def of_one_hot(transform: Transform, shards: Sequence[Statistics], as_numbers: bool) -> Params:
    size, top = sum(shard["size"] for shard in shards), transform.params["top"]
    if top is None and size > MOST_ONE_HOT:
        raise InputError(
            f"one_hot: column {transform.columns[0]!r} has {size:,} levels; the limit is "
            f"{MOST_ONE_HOT:,}. Keep the commonest with `top: N`, or use hash or target."
        )
    texts = pa.concat_arrays([shard["levels"] for shard in shards])
    counts = np.concatenate([shard["values"] for shard in shards])
    levels = texts.take(most_frequent(texts, counts, top or size)).to_pylist()
    return {"levels": [levels[place] for place in in_order(levels, as_numbers)]}


def of_paths(transform: Transform, shards: Sequence[Statistics]) -> Params:
    depth = max(1, *(shard["depth"] for shard in shards))
    if depth > MOST_DEPTH:
        raise InputError(
            f"hierarchical: column {transform.columns[0]!r} has paths of {depth:,} levels; the "
            f"limit is {MOST_DEPTH}. Keep the first ones with `depth: N`."
        )
    return {"depth": depth}


def of_embedding(transform: Transform, rows: Floats, seed: int) -> tuple[Params, list[str]]:
    """Fit an embedding to sampled rows. Return the parameters and scikit-learn's warnings."""
    params, subject = transform.params, f"{transform.op} of {listing(transform.columns, 3)}"
    # Sorting makes the sums independent of the order in which the rows arrived.
    known = np.ma.masked_invalid(rows[np.lexsort(rows.T)])
    known = known[known.count(axis=1) > 0]
    needed = int(max(params["neighbors"], params["dimensions"] + 1, params.get("perplexity", 0)))
    points = center = spread = np.zeros(0)
    if len(known):
        center, spread = known.mean(axis=0).filled(0), known.std(axis=0).filled(0)
        is_constant = is_one_value(known.min(axis=0).filled(0), known.max(axis=0).filled(0))
        spread = np.where((spread > 0) & ~is_constant & params["standardize"], spread, 1)
        # Duplicates must get the same place, and would be each other's only neighbours.
        points = np.unique((np.ma.filled(known - center, 0)) / spread, axis=0)
    if len(points) <= needed:
        lower = "neighbors and perplexity" if "perplexity" in params else "neighbors"
        raise InputError(
            f"The {subject} needs more than {needed:,} different rows, and the sample has "
            f"{len(points):,}. Lower {lower}."
        )
    with warnings.catch_warnings(record=True) as raised:
        warnings.simplefilter("ignore")
        warnings.simplefilter("always", UserWarning)
        try:
            places = _model(transform.op, params, seed).fit_transform(points)
        except (ValueError, RuntimeError) as error:
            raise InputError(f"The {subject} failed: {error} Try more neighbors.") from None
    fitted = {"center": center, "spread": spread, "points": points, "places": places}
    notes = [f"The {subject}: {warning.message}" for warning in raised]
    return {name: values.astype(float).tolist() for name, values in fitted.items()}, notes


def _model(op: str, params: Params, seed: int) -> Any:
    from sklearn import manifold

    shared = {"n_components": params["dimensions"], "random_state": seed}
    if op == "tsne":
        return manifold.TSNE(perplexity=params["perplexity"], **shared)
    kind = manifold.LocallyLinearEmbedding if op == "lle" else manifold.SpectralEmbedding
    return kind(n_neighbors=params["neighbors"], **shared)


def _listed(values: Floats) -> Any:
    """JSON has no NaN, so None stands for the mean of no rows."""
    return np.where(np.isnan(values), None, values).tolist()  # type: ignore[call-overload]
