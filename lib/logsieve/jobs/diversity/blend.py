"""The best blend of all the models, found on a row sample and judged on rows held out from it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from scipy import optimize

from logsieve.jobs.evaluate.clustering import Spread, spans_stretches, spread_of
from logsieve.jobs.tables import Rows
from logsieve.kernels.arrays import Floats, Ints, Mask, sum_by
from logsieve.measures.target import Target
from logsieve.models.examples import sampled_weights
from logsieve.state.sample import Sample
from logsieve.state.scores import LEAST_PROBABILITY

_FOLDS, _LEAST_ROWS = 5, 20
_BLOCKS = 4_096
# A blend that removes less of the loss is not worth serving several models.
_LEAST_GAIN = 0.001
_LEAST_WEIGHT = 0.005


def blend_rows(sample: Sample, names: Sequence[str], target: Target, copies: float) -> Rows:
    """Return the rows of `blend`. There are none unless the scores are probabilities or numbers.

    `copies` is how many times the copies in the sample overstate its evidence.
    """
    columns, is_binary = sample.columns, target.task == "binary"
    scores = np.array([columns[f"score {name}"] for name in names])
    is_usable = ((scores >= 0) & (scores <= 1)) if is_binary else np.isfinite(scores)
    if len(sample) < _LEAST_ROWS or not is_usable.all():
        return []
    weight = sampled_weights(sample, target)
    # Each model's chance of the true class, or its error. A blend's is their weighted mean.
    values = scores / 2 - columns["y"] / 2
    scale = 1.0 if is_binary else 2 * float(np.abs(values).max()) or 1.0
    values /= scale / 2
    if is_binary:
        is_positive = target.class_of.take(columns["label"]) == 1
        values = np.clip(np.where(is_positive, scores, 1 - scores), LEAST_PROBABILITY, 1)
    stretch = columns.get("stretch", np.zeros(len(sample), np.int8))
    # This order does not depend on how the log was split.
    order = np.random.default_rng(0).permutation(np.lexsort([stretch, weight, *values]))
    values, weight = values[:, order], weight[order] / weight.sum()
    stretch = stretch[order].astype(np.intp)

    def losses(own: Floats) -> Floats:
        return -np.log(own) if is_binary else own**2

    alone = losses(values) @ weight
    best, held_out = int(alone.argmin()), np.empty(len(weight))
    shares = _best_shares(values, weight, np.full(len(names), 1 / len(names)), is_binary)
    for taught, tested in _splits(stretch, weight):
        own = _best_shares(values[:, taught], weight[taught], shares, is_binary)
        held_out[tested] = own @ values[:, tested]
    removed = (losses(values[best]) - losses(held_out)) / (alone[best] or 1)
    gain = float(removed @ weight)
    spread = _spread(weight * (removed - gain), weight, stretch, copies)
    reach = spread.reach
    shares[shares < min(_LEAST_WEIGHT, shares.max())] = 0
    blend_loss = losses(held_out) @ weight
    if gain <= max(reach, _LEAST_GAIN):
        shares, blend_loss = np.arange(len(names)) == best, alone[best]
    common: dict[str, Any] = {"gain": gain, "ci_low": gain - reach, "ci_high": gain + reach}
    common["rows"] = len(sample)
    if not is_binary:
        alone, blend_loss = scale * np.sqrt(alone), scale * np.sqrt(blend_loss)
    common |= {"blend_loss": blend_loss, "basis": "time" if spread.stretches else "rows"}
    by_model = zip(names, shares / shares.sum(), alone, strict=True)
    found = [{"model": name, "weight": w, "loss": loss, **common} for name, w, loss in by_model]
    return sorted(found, key=lambda row: (-row["weight"], row["loss"]))


def _splits(stretch: Ints, weight: Floats) -> Iterator[tuple[Mask, Mask]]:
    """Yield the rows that teach and the rows that test. Every row is tested once.

    With a time, each fold is tested on what the earlier ones teach. The first has only later ones.
    """
    shares = sum_by(stretch, weight, stretch.max() + 1)
    if not spans_stretches(shares):
        fold = np.arange(len(weight)) % _FOLDS
        yield from ((fold != at, fold == at) for at in range(_FOLDS))
        return
    fold = ((np.cumsum(shares) - shares / 2) * _FOLDS).astype(np.intp).take(stretch)
    first, *later = np.unique(fold)
    yield fold > first, fold == first
    yield from ((fold < at, fold == at) for at in later)


def _spread(pulls: Floats, weight: Floats, stretch: Ints, copies: float) -> Spread:
    """The rows are in random order, so their places deal them to the blocks of their stretch."""
    block = stretch * _BLOCKS + np.arange(len(weight)) % _BLOCKS
    size = (stretch.max() + 1) * _BLOCKS
    pulls, weight = (sum_by(block, own, size).reshape(-1, _BLOCKS) for own in (pulls, weight))
    return spread_of(pulls, weight, has_units=False, copies=copies)


def _best_shares(values: Floats, weight: Floats, start: Floats, is_binary: bool) -> Floats:
    """Minimise the loss, which is convex, over shares that are not negative and add up to 1."""
    weight = weight / weight.sum()
    scale = 1.0 if is_binary else float((values**2 @ weight).min()) or 1.0

    def loss(shares: Floats) -> tuple[float, Floats]:
        blend = shares @ values
        if not is_binary:
            return weight @ blend**2 / scale, values @ (2 * weight * blend) / scale
        blend = np.maximum(blend, LEAST_PROBABILITY)
        return -weight @ np.log(blend), values @ (-weight / blend)

    whole = optimize.LinearConstraint(np.ones(len(values)), 1, 1)
    limits = {"bounds": optimize.Bounds(0, 1), "constraints": whole, "tol": 1e-10}
    shares = optimize.minimize(loss, start, method="SLSQP", jac=True, **limits).x.clip(0)
    return shares / shares.sum()
