"""Condenses a key's events into a few that give the same values for a stretch of time.

An event must stay as it is only if it enters or leaves a window during that stretch. The events
between those are replaced by a few that add up to the same, and older ones are dropped. This makes
the tiles of a heavy key and a snapshot, and keeps a server's memory bounded.

Events that are added afterwards, however old, still give the right values.
"""

from __future__ import annotations

import numpy as np

from logsieve.features.history.past import FOREVER, Events, Past, spread
from logsieve.kernels import loops
from logsieve.kernels.arrays import Ints, Mask
from logsieve.kernels.hashing import Hashes
from logsieve.kernels.numpy_loops import HALF_LIVES, range_terms

# So many events take no more room than those that would replace them.
_FEW = 4


def condensed_from(past: Past, start: int) -> Events:
    """Return what all keys need from this time on."""
    keys = np.unique(past.events.key)
    return condensed(past, keys, np.full(len(keys), start), np.full(len(keys), FOREVER))[0]


def condensed(past: Past, key: Hashes, start: Ints, end: Ints) -> tuple[Events, Ints]:
    """Return what each key needs from its `start` to before its `end`, and whose each event is."""
    events, (first, last) = past.events, past.ranges(key)
    if not len(events):
        return events, np.zeros(0, np.intp)

    def before(times: Ints) -> Ints:
        return loops.preceding(events.known, first, last, times)

    now, stop = before(start), before(end)
    # The events of these ranges stay apart. Those between the cuts are in the same windows.
    apart, cuts = [(now, stop)], list[tuple[Ints, Ints]]()
    oldest = now
    for window, measure in past.layout.wanted:
        if measure == "gap":
            is_near = start - events.known[now - 1] <= (window.size or FOREVER)
            low = now - ((now > first) & is_near)
        elif window.kind == "decay":
            periods = events.known[now - 1] // window.size - HALF_LIVES
            low = np.minimum(before(periods * window.size), now)
            cuts.append(_among(past.runs(window.size)[0], low, now))
        else:
            low = past.bounds(window, first, last, now, start)[0]
            if window.kind != "all":
                apart.append((low, now if window.kind == "last" else before(end - window.size)))
        oldest = np.minimum(oldest, low)
    instants, instant = past.runs(1)
    is_long = np.diff(instants) > _FEW
    crowded = np.union1d(instants[:-1][is_long], instants[1:][is_long])
    owners = np.arange(len(key))
    for low, high in apart:
        cuts += [(low, owners), (high, owners), _among(crowded, low, high)]

    width = len(events) + 1
    edges = np.unique(np.concatenate([own * width + at for at, own in (*cuts, (oldest, owners))]))
    owner, edges = np.divmod(edges, width)
    is_piece = owner[:-1] == owner[1:]
    owner, low, high = owner[:-1][is_piece], edges[:-1][is_piece], edges[1:][is_piece]
    is_apart = np.any([(a[owner] <= low) & (low < b[owner]) for a, b in apart], axis=0)
    is_joined = (high - low > _FEW) & (~is_apart | (instant[low] == instant[high - 1]))

    places, piece = spread(low[~is_joined], high[~is_joined])
    parts, whose = [events[places]], [owner[~is_joined][piece]]
    if is_joined.any():
        for stand_ins, piece in _stand_ins(past, low[is_joined], high[is_joined]):
            parts.append(stand_ins)
            whose.append(owner[is_joined][piece])
    return Events.together(parts), np.concatenate(whose)


def _among(places: Ints, low: Ints, high: Ints) -> tuple[Ints, Ints]:
    at, owner = spread(places.searchsorted(low), places.searchsorted(high))
    return places[at], owner


def _stand_ins(past: Past, low: Ints, high: Ints) -> list[tuple[Events, Ints]]:
    """Return events that replace each range's. They are known when its last one was."""
    events, layout = past.events, past.layout
    measures = {measure for _, measure in layout.wanted}

    def blank(piece: Ints) -> tuple[Events, Ints]:
        last, values = high[piece] - 1, np.zeros((len(layout.names), len(piece)))
        values[len(layout.amounts) :] = np.nan
        return Events(events.key[last], events.known[last], values), piece

    # The count stays in one event. The other sums take an event for each of their terms.
    head = blank(np.arange(len(low)))
    head[0].values[0] = loops.range_sums(events.values[0], low, high)
    layers, depth = [head[0].values], np.ones(len(low), np.intp)
    for row in range(1, len(layout.amounts)):
        used = np.zeros(len(low), np.intp)
        for terms in range_terms(events.values[row], low, high):
            if used.max() == len(layers):
                layers.append(blank(head[1])[0].values)
            for at, layer in enumerate(layers):
                layer[row] = np.where(used == at, terms, layer[row])
            used += terms != 0
        depth = np.maximum(depth, used)
    found = [head]
    for at, layer in enumerate(layers[1:], 1):
        found.append(blank(np.flatnonzero(depth > at)))
        found[-1][0].values[:] = layer[:, depth > at]

    if measures & {"min", "max"}:
        found.append(blank(head[1]))
        for (own, _), sign in ((head, 1), (found[-1], -1)):
            own.values[-1] = sign * loops.range_maxima(sign * events.values[-1], low, high) + 0.0
    if "distinct" in measures:
        places, piece = spread(low, high)
        is_new: Mask = past.previous[places] < low[piece]
        found.append(blank(piece[is_new]))
        found[-1][0].values[-1] = events.values[-1][places[is_new]]
    return found
