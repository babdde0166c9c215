"""Searches the row sample for pairs that say together what neither says alone."""

from __future__ import annotations

import math
from collections.abc import Container, Iterator
from itertools import combinations

import numpy as np

from logsieve.jobs.screen.measures.pairs import Pairs
from logsieve.kernels.arrays import Floats, Ints, ratio, sum_by
from logsieve.measures.gain_scale import GainScale
from logsieve.measures.target import Target
from logsieve.state.folds import part_of

_NUMBER_BUCKETS = 4
# A category keeps its 15 commonest levels, and the rest share one place.
_PLACES = 16
_SHRINKAGES = 4.0 ** np.arange(5)


def interactions(
    pairs: Pairs, scale: GainScale, noise_nats: float, left_out: Container[str]
) -> dict[tuple[str, str], float]:
    """Return each pair's gain beyond its two main effects, for the pairs that beat chance.

    The best pair comes first. The bar rises with the logarithm of the number of pairs tried. If the
    log has a time, a pair must also gain in each period with what the earlier ones taught.
    """
    target, period = scale.target, None
    if "time" in scale.rules.held_out:
        period = np.unique(part_of(pairs.sample.columns["fold"], "time"), return_inverse=True)[1]
    places = {
        index: _coarse(pairs.levels(index, _NUMBER_BUCKETS).codes)
        for index, name in enumerate(pairs.names)
        if name not in left_out
    }
    residuals = list(_residuals(pairs, target))
    loss = sum(own_loss for *_, own_loss in residuals)
    squares, curvature = sum(r @ r for r, *_ in residuals), sum(h.sum() for _, h, _ in residuals)
    if not squares or not loss:
        return {}
    # The copies of an event err together, as one row of their summed weight does.
    squares *= pairs.copies
    bar = (noise_nats + math.log(max(math.comb(len(places), 2), 1))) * squares / curvature
    shrinkages = _SHRINKAGES[:, None, None] * pairs.weight.mean() / target.units.weight
    sums = [(r, h, r * r * pairs.copies) for r, h, _ in residuals]
    found = {}
    for a, b in combinations(places, 2):
        cell, removed = places[a] * _PLACES + places[b], np.zeros(len(shrinkages))
        for each in sums:
            g, h, s = (sum_by(cell, v, _PLACES**2).reshape(_PLACES, -1) for v in each)
            g, steps = _beyond_main_effects(g, h), h + shrinkages
            removed += ((g * g - s) / steps - h * (g / steps) ** 2 / 2).sum(axis=(1, 2))
        least = bar
        if period is not None and removed.max() > bar:
            removed = np.sum([_later(cell, period, r, h, shrinkages) for r, h, _ in sums], axis=0)
            least = noise_nats * squares / curvature
        if removed.max() > least:
            found[pairs.names[a], pairs.names[b]] = min(float(removed.max() / loss), 1.0)
    return dict(sorted(found.items(), key=lambda item: -item[1]))


def _beyond_main_effects(g: Floats, h: Floats) -> Floats:
    """Backfit the effects of a table's rows and columns (its last axes), and remove them."""
    for axis in (-2, -1) * 4:
        g = g - h * ratio(g.sum(axis, keepdims=True), h.sum(axis, keepdims=True))
    return g


def _later(cell: Ints, period: Ints, r: Floats, h: Floats, shrinkages: Floats) -> Floats:
    """Return the loss that a pair removes when each period is predicted from those before it."""
    shape = (int(period.max()) + 1, _PLACES, _PLACES)
    g, h = (sum_by(period * _PLACES**2 + cell, v, math.prod(shape)).reshape(shape) for v in (r, h))
    earlier_g, earlier_h = g.cumsum(axis=0)[:-1], h.cumsum(axis=0)[:-1]
    learned, tested = _beyond_main_effects(earlier_g, earlier_h), _beyond_main_effects(g[1:], h[1:])
    step = learned / (earlier_h + shrinkages[..., None])
    return (step * (tested - h[1:] * step / 2)).sum(axis=(1, 2, 3))


def _coarse(codes: Ints) -> Ints:
    rank = np.argsort(np.argsort(-np.bincount(codes), kind="stable"))
    return np.minimum(rank, _PLACES - 1).take(codes)


def _residuals(pairs: Pairs, target: Target) -> Iterator[tuple[Floats, Floats, float]]:
    """Yield the residuals, curvatures and starting loss: once, or per class against the rest."""
    columns, weight = pairs.sample.columns, pairs.weight / target.units.weight
    if "r" in columns:
        stands_for = pairs.sample.represented() / target.units.weight
        loss = float(target.labels.totals["loss"].sum()) / target.units.weight
        yield columns["r"] * stands_for, columns["h"] * stands_for, loss
    elif target.task == "continuous":
        error = (columns["y"] - target.mean) / target.units.label
        yield weight * error, weight, float(weight @ error**2 / 2)
    else:
        for label in [1] if target.task == "binary" else range(len(target.classes)):
            p = target.shares[label]
            loss = -weight.sum() * (p * np.log(p) + (1 - p) * np.log1p(-p))
            yield weight * ((pairs.classes == label) - p), weight * p * (1 - p), float(loss)
