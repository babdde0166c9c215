"""Measures of a level × class table, from sums that add up over its levels."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import lru_cache
from typing import Any

import numpy as np

from logsieve.kernels.arrays import Floats, Mask, ratio, sum_by
from logsieve.measures.target import Target
from logsieve.measures.value import CONSTANT, Undefined
from logsieve.state.cells import Cells
from logsieve.state.codec import Storable

LEAST_EXPECTED = 5
EMPTY_CELL = 0.5
PURE_RATE = 0.98
PURE_ROWS = 20
# Above this variance the hypergeometric law is smooth enough for quadrature, to about 1e-7.
_SMOOTH_VARIANCE = 400
_NODES, _NODE_WEIGHTS = np.polynomial.hermite_e.hermegauss(9)
# Distributions are evaluated this many at a time, each batch as wide as its widest needs.
_BLOCK = 256
_KNOWN_SIZES = 1 << 14


@dataclass(frozen=True)
class TableSums(Storable, tag="TableSums"):
    """The sums of a level × class table that add up over shards of its levels.

    Missing counts as a level. The χ² sums count events, and the others count weight.
    """

    levels: int
    entropy: float
    mi: float
    expected_mi: float
    # Σ over levels of (Σ w(y − ȳ))² / Σw.
    explained: float
    chi2: float
    # A level is full if it expects 5 events of every class. These are the number of such levels
    # and, by class, their events and Σ (observed − expected)² / the level's events.
    full_levels: int
    full_events: Floats
    full_deviation: Floats

    @staticmethod
    def of(cells: Cells, levels: int, target: Target) -> TableSums:
        """Sum a table. `cells` are labelled by class, and fill every row below `levels`."""
        weight, events = cells.by_row("weight", levels), cells.by_row("events", levels)
        shares = weight / target.weight
        full = events * target.events.min() >= LEAST_EXPECTED * target.events.sum()
        full_cells = cells.select(full.take(cells.row))
        explained = 0.0
        if target.task == "continuous":
            excess = cells.by_row("y", levels)
            explained = float(excess @ (excess / weight))
        deviation = _deviation(cells, events, events.sum(), target)
        return TableSums(
            levels=levels,
            entropy=float(-shares @ np.log(shares)),
            mi=mutual_information(cells, levels, target),
            expected_mi=expected_mi(events, target.events, target.shares),
            explained=explained,
            chi2=float((deviation / target.events).sum() * target.events.sum()),
            full_levels=int(full.sum()),
            full_events=full_cells.by_label("events", len(target.classes)),
            full_deviation=_deviation(full_cells, events, events[full].sum(), target),
        )

    @staticmethod
    def merge(parts: Sequence[TableSums]) -> TableSums:
        names = [field.name for field in fields(TableSums)]
        totals: list[Any] = [sum(getattr(part, name) for part in parts) for name in names]
        return TableSums(*totals)


def mutual_information(cells: Cells, levels: int, target: Target) -> float:
    """Σ p(x,y) ln(p(x,y) / (p(x) p(y))), in nats."""
    weight = cells["weight"]
    rate = weight / cells.by_row("weight", levels).take(cells.row)
    return float(weight @ np.log(rate / target.shares.take(cells.label))) / target.weight


def smoothed_shares(cells: Cells, levels: int, target: Target) -> tuple[Floats, Floats, Mask]:
    """Return each level's share of the negatives and of the positives, and if a cell was empty.

    Such a level gets 0.5 added to both its cells, and the totals stay as they were.
    """
    negative, positive = cells.dense("weight", levels, 2).T
    empty = (negative == 0) | (positive == 0)
    negatives, positives = target.weights
    added = empty * EMPTY_CELL
    return (negative + added) / negatives, (positive + added) / positives, empty


def pure_share(cells: Cells, levels: int, target: Target) -> float:
    """Return the share of the rarer class that lies in levels of ≥ 20 events and ≥ 98% of it."""
    if target.task != "binary":
        return 0.0
    rarer = int(target.shares[1] <= target.shares[0])
    held = sum_by(cells.row, cells["weight"] * (cells.label == rarer), levels)
    pure = held >= PURE_RATE * cells.by_row("weight", levels)
    pure &= cells.by_row("events", levels) >= PURE_ROWS
    return float(held[pure].sum() / target.weights[rarer])


def pooled_chi2(table: TableSums, target: Target) -> tuple[float, int] | Undefined:
    """χ² and its degrees of freedom, with the sparse levels pooled into one.

    If even their pool is sparse it is left out, and the other levels are tested among themselves.
    """
    if table.levels < 2:
        return CONSTANT
    share = target.events / target.events.sum()
    pool = target.events - table.full_events
    deviation, events, levels = table.full_deviation, table.full_events, table.full_levels
    if pool.sum() * share.min() >= LEAST_EXPECTED:
        deviation = deviation + (pool - pool.sum() * share) ** 2 / pool.sum()
        events, levels = target.events, levels + 1
    seen = events > 0
    if levels < 2 or seen.sum() < 2:
        return Undefined("sparse_levels")
    # Re-centre on the class shares of the levels that are tested.
    deviation = deviation - (events - events.sum() * share) ** 2 / events.sum()
    chi2 = float((deviation[seen] / events[seen]).sum() * events.sum())
    return max(chi2, 0.0), (levels - 1) * (int(seen.sum()) - 1)


def _deviation(cells: Cells, level_events: Floats, events: float, target: Target) -> Floats:
    """By class, Σ (observed − expected)² / the level's events, over levels of `events` in all."""
    classes, share = len(target.classes), target.events / target.events.sum()
    size = level_events.take(cells.row)
    filled = (cells["events"] - size * share.take(cells.label)) ** 2 / size
    in_empty_cells = np.maximum(events - sum_by(cells.label, size, classes), 0)
    return sum_by(cells.label, filled, classes) + in_empty_cells * share**2


def expected_mi(level_events: Floats, class_events: Floats, class_weights: Floats) -> float:
    """Return these levels' part of the MI that shuffled labels would show.

    A level holds a hypergeometric number of a class's events (Vinh, Epps and Bailey, 2010). Each
    event weighs its class's mean weight, so the result is exact under negative sampling, and all
    of a row id's MI is put down to chance under any weights.
    """
    sizes, levels = np.unique(np.maximum(np.round(level_events), 1), return_counts=True)
    in_class = np.maximum(np.round(class_events), 1)
    # Small levels are the costly ones, and every feature of a label has the same small sizes.
    known = _known_sizes(in_class.tobytes(), class_weights.tobytes())
    place = np.minimum(sizes, len(known) - 1).astype(np.intp)
    each = known.take(place)
    if (is_new := np.isnan(each)).any():
        each[is_new] = _expected_by_size(sizes[is_new], in_class, class_weights)
        known[place], known[-1] = each, np.nan
    return float(levels @ each)


@lru_cache(64)
def _known_sizes(class_events: bytes, class_weights: bytes) -> Floats:
    """Return the table of `_expected_by_size` for these classes. NaN is not yet computed."""
    return np.full(_KNOWN_SIZES, np.nan)


def _expected_by_size(sizes: Floats, in_class: Floats, class_weights: Floats) -> Floats:
    """Return the expected MI of one level of each size."""
    total, weight = in_class.sum(), class_weights.sum()
    size = np.repeat(np.minimum(sizes, total), len(in_class))
    drawn, class_weight = (np.tile(v, len(sizes)) for v in (in_class, class_weights))

    share = drawn / total
    variance = size * share * (1 - share) * (total - size) / (total - 1)
    order = np.argsort(variance)
    rough, smooth = np.split(order, [np.searchsorted(variance[order], _SMOOTH_VARIANCE)])
    expected = np.zeros(len(size))
    for places, law in ((rough, _exact_law), (smooth, _smooth_law)):
        for start in range(0, len(places), _BLOCK):
            at = places[start : start + _BLOCK, None]
            count, chance = law(size[at], drawn[at], total, variance[at])
            own = count * class_weight[at] / drawn[at]
            others = (size[at] - count) * (weight - class_weight[at]) / (total - drawn[at])
            lift = ratio(own * weight, (own + others) * class_weight[at])
            information = own * np.log(np.where(own > 0, lift, 1))
            expected[at[:, 0]] = (chance * information).sum(axis=1)
    return expected.reshape(len(sizes), len(in_class)).sum(axis=1) / float(weight)


def _exact_law(
    size: Floats, drawn: Floats, total: float, variance: Floats
) -> tuple[Floats, Floats]:
    """Every count within reach of the mean, and its chance, by the ratio of neighbouring terms."""
    reach = int(8 * np.sqrt(variance.max())) + 12
    least, most = np.maximum(size + drawn - total, 0), np.minimum(size, drawn)
    count = np.maximum(np.floor(size * drawn / total) - reach, least) + np.arange(2 * reach + 1)
    possible = count <= most
    step = (size - count + 1) * (drawn - count + 1), count * (total - size - drawn + count)
    log_step = np.log(np.where(possible & (count > least), ratio(*step), 1))
    log_chance = np.cumsum(log_step, axis=1)
    chance = np.exp(log_chance - log_chance.max(axis=1, keepdims=True)) * possible
    return np.minimum(count, most), chance / chance.sum(axis=1, keepdims=True)


def _smooth_law(
    size: Floats, drawn: Floats, total: float, variance: Floats
) -> tuple[Floats, Floats]:
    """Gauss-Hermite nodes, reweighted to match the skew."""
    spread = np.sqrt(variance)
    skew = (1 - 2 * drawn / total) * (total - 2 * size) / (total - 2) / spread
    chance = _NODE_WEIGHTS / _NODE_WEIGHTS.sum() * (1 + skew / 6 * (_NODES**3 - 3 * _NODES))
    return size * drawn / total + spread * _NODES, chance
