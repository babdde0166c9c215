"""The histories of a loaded fit: what a snapshot held, and what has been observed since."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Sequence
from functools import partial
from statistics import median_low
from typing import Any

import numpy as np

from logsieve.features.clocks import NO_TIME
from logsieve.features.history.exchange import NO_KEY, History
from logsieve.features.history.online import Store
from logsieve.features.history.waiting import Marks, Waiting
from logsieve.features.stages import Made, Rows, RowStage, as_numpy
from logsieve.kernels.arrays import Floats

# The present is the median of so many of the latest events' times, so a stray one cannot move it.
_LATEST = 101


class Live:
    """What changes as events are observed. `stores` is keyed by each history's first slot."""

    def __init__(self, stores: dict[str, list[Store]], waiting: Waiting, patience: int) -> None:
        self.stores, self.waiting, self.patience = stores, waiting, patience
        self.times: deque[int] = deque(maxlen=_LATEST)


def answering(history: History, live: Live) -> RowStage:
    def values(key: Made, times: Made) -> list[Floats]:
        key, times = as_numpy(key), as_numpy(times)
        at = (key != NO_KEY) & (times != NO_TIME)
        pasts = [store.past(key[at], times[at]) for store in live.stores[history.makes[0]]]
        return history.values(pasts, key, times)

    return RowStage([history.key, history.asked], history.makes, values)


def observe(
    histories: Sequence[History],
    live: Live,
    rows_of: Callable[[], Rows],
    row: Callable[[int], dict[str, Any]],
    asked_at: Callable[[History, int], int],
) -> None:
    """Count some rows. A history may read an earlier one, which must first count them all."""
    rows, marks = rows_of(), Marks(histories)
    # Everything is read once before anything is counted, so that a mistake changes nothing.
    events = [history.events(rows) for history in histories]
    times, counted = as_numpy(rows[histories[0].time]), None
    if marks.are_needed:
        hashes, bits, is_partial = marks.of(rows)
        counted = live.waiting.counted(hashes, times, bits, is_partial, marks.late_bits, row)
    is_stale = len(rows) > 1 or (counted is not None and counted.any())
    rows = rows_of() if len(rows) > 1 else rows
    for history, own in zip(histories, events, strict=True):
        if is_stale:
            own = history.events(rows, None if counted is None else partial(marks.holding, counted))
        for store, more in zip(live.stores[history.makes[0]], own, strict=True):
            store.add(more)

    live.times.extend(np.sort(times[times != NO_TIME])[-_LATEST:].tolist())
    if live.times:

        def start() -> int:
            return median_low(live.times) - live.patience

        live.waiting.forget(start)
        for history in histories:
            for store in live.stores[history.makes[0]]:
                store.condense(lambda history=history: asked_at(history, start()))  # type: ignore[misc]
