"""Remembers the rows that were observed before their label, so that nothing is counted twice.

A row may be observed when it happens, and again when its label arrives. The second time, only what
it lacked at first is counted. Rows are matched by their time, their keys and all their fields.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

import numpy as np

from logsieve.errors import InputError
from logsieve.features.history.exchange import History, Stream
from logsieve.features.history.online import written
from logsieve.features.stages import Rows, as_floats, as_numpy
from logsieve.kernels.arrays import Ints, Mask
from logsieve.kernels.hashing import mixed

# Rows are forgotten only when there are more than this many.
_LEAST_FORGOTTEN = 100_000


class Marks:
    """Reads which of a recipe's values each row brings, as the bits of an integer."""

    def __init__(self, histories: Sequence[History]) -> None:
        streams = [stream for history in histories for stream in history.streams if stream.total]
        self._bits = {own: at for at, own in enumerate(dict.fromkeys(map(_value_of, streams)))}
        self._slots = [histories[0].time, *dict.fromkeys(history.key for history in histories)]
        # With one value, no row is observed twice.
        self.are_needed = 1 < len(self._bits) < 63
        late = {self._bits[_value_of(stream)] for stream in streams if stream.delay or stream.lag}
        self.late_bits = sum(1 << bit for bit in late)

    @property
    def needs(self) -> list[str]:
        return [*self._slots, *(slot for own in self._bits for slot in own if slot)]

    def of(self, rows: Rows) -> tuple[Ints, Ints, Mask]:
        """Return each row's hash, its bits, and whether it has some values but lacks others."""
        marks, bits = np.zeros(len(rows), np.uint64), np.zeros(len(rows), np.int64)
        for slot in self._slots:
            marks = mixed(marks ^ as_numpy(rows[slot]).view(np.uint64))
        for slots, bit in self._bits.items():
            bits |= ~np.isnan(sum(as_floats(rows[slot]) for slot in slots if slot)) << bit
        return marks.view(np.int64), bits, (bits > 0) & (bits < (1 << len(self._bits)) - 1)

    def holding(self, bits: Ints, stream: Stream) -> Mask:
        bit = self._bits.get(_value_of(stream))
        return np.zeros(len(bits), bool) if bit is None else bits >> bit & 1 == 1


def _value_of(stream: Stream) -> tuple[str | None, str | None]:
    return stream.total, stream.lag


class Waiting:
    """For each hash, the time, the bits and the fields of the rows that still lack something."""

    def __init__(self, marks: Ints, times: Ints, bits: Ints, late: Collection[str]) -> None:
        """These rows are a snapshot's, whose fields are not known. `late` names late columns."""
        self._late = {name.casefold() for name in late}
        self._rows: dict[int, list[tuple[int, int, Mapping[str, Any]]]] = {}
        for mark, time, own in zip(marks.tolist(), times.tolist(), bits.tolist(), strict=True):
            self._rows.setdefault(mark, []).append((time, own, {}))
        self._forgotten_until, self._most = -(2**63), max(2 * len(marks), _LEAST_FORGOTTEN)

    def counted(
        self,
        marks: Ints,
        times: Ints,
        bits: Ints,
        is_partial: Mask,
        late_bits: int,
        row: Callable[[int], dict[str, Any]],
    ) -> Ints:
        """Take note of these rows, and return the bits of each that were counted before."""
        if (old := times[(bits > 0) & (times > -(2**63))]).min(
            initial=2**62
        ) <= self._forgotten_until:
            raise InputError(
                f"An event of {written(int(old.min()))} is too old to tell whether it was observed "
                "before its label arrived. Make a new snapshot to count it."
            )
        found = np.zeros(len(marks), np.int64)
        involved = self._rows.keys() & marks.tolist() | set(marks[is_partial].tolist())
        for at in np.flatnonzero(np.isin(marks, list(involved))).tolist() if involved else ():
            mark, own = int(marks[at]), int(bits[at])
            fields = {str(n).casefold(): v for n, v in row(at).items() if v is not None and v == v}
            earlier = self._rows.pop(mark, [])
            for place, (_, had, then) in enumerate(earlier):
                is_later = (fields.keys() - then.keys()) & self._late or own & ~had & late_bits
                brings_more = is_later or not then
                if brings_more and all(fields.get(name, v) == v for name, v in then.items()):
                    found[at] = earlier.pop(place)[1]
                    break
            if is_partial[at]:
                earlier.append((int(times[at]), own | int(found[at]), fields))
            self._rows |= {mark: earlier} if earlier else {}
        return found

    def forget(self, before: Callable[[], int]) -> None:
        if len(self._rows) > self._most:
            limit = before()
            old = {mark: rows[0][0] for mark, rows in self._rows.items() if rows[0][0] < limit}
            self._forgotten_until = max([self._forgotten_until, *old.values()])
            self._rows = {mark: rows for mark, rows in self._rows.items() if mark not in old}
            self._most = max(2 * len(self._rows), _LEAST_FORGOTTEN)
