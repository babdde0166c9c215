"""Tells copies of one event from rows that are merely alike.

Rows are equal by chance where the columns have few levels, and then their label may well agree too.
So only rare rows are asked: those whose values are too uncommon to meet twice in the log. If such
rows do come again, a few times each and with the same label, the log has copies.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from logsieve.errors import percent
from logsieve.kernels.arrays import Floats, Ints, Mask, run_starts
from logsieve.kernels.hashing import mixed
from logsieve.measures.gain import BUCKET_COUNTS
from logsieve.measures.gain_scale import Gain, Gains, GainScale
from logsieve.state.copies import Fingerprints

# A row is rare if chance would give it fewer equals than this in the whole log.
_RARE = 0.01
# Rare rows must repeat this often, and this many times as often as chance would have them.
_LEAST_REPEATED, _BEYOND_CHANCE = 10, 5
# Their labels must agree by this many nats, and differ in at most this share of the groups in which
# those of separate events would.
_LEAST_NATS, _MOST_DIFFERING = 12, 0.25
# If no more than this share of the rare rows repeat, it is enough that their labels agree by this
# many standard errors more than chance. Some of them are then copies, and some separate events.
_FEW, _CLEARLY = 0.05, 5
# At least this share of the events must have the same number of rows, unless there are so many
# events, each so unlikely, that they cannot be the levels of one id.
_USUAL, _MANY_EVENTS, _UNLIKELY = 0.45, 500, 1e-6
_MOST_COPIES = 12
_LEAST_PROBES = 20


@dataclass(frozen=True)
class Copies:
    # The share of the rows that repeat an earlier one.
    share: float
    # How many times the copies overstate evidence: Σm² ÷ Σm, over events that have m rows each.
    factor: float

    @property
    def warning(self) -> str:
        return (
            f"About {percent(self.share)} of the rows are copies: they repeat another row in the "
            "label and in all the columns that were compared. The copies of an event count as "
            "one piece of evidence, but counts and means include them all."
        )


def copies_in(drawn: Fingerprints, rows: int) -> Copies | None:
    """Measure the copies in a log of so many rows, or return None if it shows none."""
    first = np.flatnonzero(run_starts(drawn.hashes))
    sizes = np.diff(np.append(first, len(drawn.hashes)))
    if np.count_nonzero(sizes > 1) < _LEAST_REPEATED:
        return None
    values, frequencies = _free_columns(drawn.values[first, :-1])
    by_chance = rows * frequencies.prod(axis=1)
    is_rare = by_chance < _RARE
    expected = np.maximum(by_chance, _by_neighbours(values, frequencies, sizes))[is_rare].sum()
    first, sizes, by_chance = first[is_rare], sizes[is_rare], by_chance[is_rare]
    if np.count_nonzero(sizes > 1) < max(_LEAST_REPEATED, _BEYOND_CHANCE * expected):
        return None

    # A group's rows are sorted by label, so its first and last show whether all agree.
    _, label, counts = np.unique(drawn.values[:, -1], return_inverse=True, return_counts=True)
    agrees = label[first] == label[first + sizes - 1]
    events = np.where(agrees, sizes, 1)
    if not _share_labels(agrees, sizes, counts / len(label), label[first]):
        return None
    if not _is_like_a_delivery(events, by_chance):
        return None
    # One row that came a thousand times must not void the evidence of all the others.
    capped = np.minimum(events, _MOST_COPIES)
    return Copies(float(1 - len(events) / events.sum()), float(capped @ capped / capped.sum()))


def discounted(gains: Gains, scale: GainScale, levels: int | None) -> Gains:
    """Count the copies of an event once in a category's gains, or without `levels` in a number's.

    Held-out folds keep copies together, so only their evidence is too high. By rows, each copy also
    predicts the others, which is worth up to factor − 1 nats for each rate that is estimated.
    """
    if (factor := scale.rules.copies) == 1:
        return gains
    rates = len(scale.target.classes) - 1 if scale.target.task == "multiclass" else 1
    from_copies = (factor - 1) * rates * (levels or BUCKET_COUNTS[-1])

    def with_share(gain: Gain, start: str, share: float) -> Gain:
        # The scatter between folds may have lowered the evidence enough already.
        evidence = share * scale.independent_nats(start, gain.basis) / factor
        return replace(gain, share=share, evidence=min(gain.evidence, evidence, key=abs))

    views = {}
    for start, (by_rows, *held_out) in gains.views.items():
        left = by_rows.share * (1 - from_copies / max(by_rows.evidence, from_copies))
        # That bound is loose, and what holds on other folds is not owed to copies.
        left = min(max([left, *(gain.share for gain in held_out)]), by_rows.share)
        views[start] = [with_share(by_rows, start, left)]
        views[start] += [with_share(gain, start, gain.share) for gain in held_out]
    return replace(gains, views=views)


def _share_labels(agrees: Mask, sizes: Ints, shares: Floats, label: Ints) -> bool:
    """Tell whether equal rows agree on the label as copies do. `shares` are those of the labels."""
    repeated = sizes > 1
    if -np.log(shares.take(label[repeated & agrees])).sum() < _LEAST_NATS:
        return False
    # Had they been separate events, each group's labels would differ with this chance.
    distinct, place = np.unique(sizes[repeated], return_inverse=True)
    chances = 1 - (shares ** distinct[:, None]).sum(axis=1).take(place)
    differing, spread = np.count_nonzero(~agrees), (chances @ (1 - chances) + 1) ** 0.5
    is_clear = repeated.mean() <= _FEW and chances.sum() - differing >= _CLEARLY * spread
    # Where only one class is copied, its groups agree although few would differ by chance.
    own = (1 - shares.take(label) ** (sizes - 1)).sum()
    return bool(is_clear or differing <= _MOST_DIFFERING * own)


def _is_like_a_delivery(sizes: Ints, by_chance: Floats) -> bool:
    """Most events come once, or the same few times. The levels of an id vary far more."""
    is_usual = np.bincount(sizes).max() >= _USUAL * len(sizes)
    are_unlikely = len(sizes) >= _MANY_EVENTS and np.median(by_chance) < _UNLIKELY
    return bool((is_usual or are_unlikely) and np.median(sizes) <= _MOST_COPIES)


def _free_columns(values: NDArray[np.uint32]) -> tuple[NDArray[np.uint32], Floats]:
    """Drop the columns that follow from another, and give each value's share of the other rows."""
    rows, free = len(values), {}
    columns = [np.unique(own, return_inverse=True, return_counts=True)[1:] for own in values.T]
    follows = (values == values[0]).all(axis=0)
    for at in sorted(range(len(columns)), key=lambda at: -len(columns[at][1])):
        if follows[at]:
            continue
        codes, counts = columns[at]
        # A value that was seen once has the frequency that Good and Turing give it.
        once, twice = (int(np.count_nonzero(counts == times)) for times in (1, 2))
        others = np.where(counts > 1, counts - 1, min(2 * (twice + 1) / max(once, 1), 1))
        free[at] = others.take(codes) / rows
        last = np.empty(len(counts), np.intp)
        last[codes] = np.arange(rows)
        paired = np.flatnonzero(last[codes] != np.arange(rows))
        if len(paired) >= _LEAST_PROBES:
            follows |= (values[paired] == values[last[codes[paired]]]).all(axis=0)
    return values[:, list(free)], np.array(list(free.values())).reshape(-1, rows).T


def _by_neighbours(values: NDArray[np.uint32], frequencies: Floats, sizes: Ints) -> Floats:
    """Estimate each row's equals by chance from the rows that differ from it in just one column.

    Where columns go together, as the votes of a party do, rows meet far more often than their
    values' frequencies say. They then nearly meet even more often, which copies do not.
    """
    columns = values.shape[1]
    words = mixed(values + (np.arange(columns, dtype=np.uint64) << np.uint64(32)))
    equals = np.zeros(len(values))
    for without, frequency in zip(words.sum(axis=1) - words.T, frequencies.T, strict=True):
        place = np.unique(without, return_inverse=True)[1]
        neighbours = np.bincount(place, sizes).take(place) - sizes
        equals += neighbours * frequency / (1 - frequency) / columns
    return np.minimum(equals, 1)
