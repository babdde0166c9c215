"""Fits an embedding to the row sample, with scikit-learn, on the driver."""

from __future__ import annotations

import warnings
from typing import Any

import numpy as np

from logsieve.errors import InputError, listing
from logsieve.jobs.transform.recipe import Transform
from logsieve.kernels.arrays import Floats


def fit_embedding(
    transform: Transform, rows: Floats, seed: int
) -> tuple[dict[str, Any], list[str]]:
    """Return the parameters, and scikit-learn's own warnings."""
    params, subject = transform.params, f"{transform.op} of {listing(transform.columns, 3)}"
    # Sorted, so that the order in which the rows came changes no sum.
    known = np.ma.masked_invalid(rows[np.lexsort(rows.T)])
    known = known[known.count(axis=1) > 0]
    needed = int(max(params["neighbors"], params["dimensions"] + 1, params.get("perplexity", 0)))
    points = center = spread = np.zeros(0)
    if len(known):
        center, spread = known.mean(axis=0).filled(0), known.std(axis=0).filled(0)
        spread = np.where((spread > 0) & params["standardize"], spread, 1)
        # Equal rows must get one place, and would be each other's only neighbours.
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
    learnt = {"center": center, "spread": spread, "points": points, "places": places}
    notes = [f"The {subject}: {warning.message}" for warning in raised]
    return {name: values.astype(float).tolist() for name, values in learnt.items()}, notes


def _model(op: str, params: dict[str, Any], seed: int) -> Any:
    from sklearn import manifold

    shared = {"n_components": params["dimensions"], "random_state": seed}
    if op == "tsne":
        return manifold.TSNE(perplexity=params["perplexity"], **shared)
    kind = manifold.LocallyLinearEmbedding if op == "lle" else manifold.SpectralEmbedding
    return kind(n_neighbors=params["neighbors"], **shared)
