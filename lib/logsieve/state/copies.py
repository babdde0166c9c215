"""Tells rows apart: by their content, to find copies of one event, and by their unit.

A row sample cannot show copies, since it seldom draws both. `Fingerprints` draws rows by a hash of
their content instead, so that it holds all the copies of a row or none, wherever they lie.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain, zip_longest

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from logsieve.columns.chunk import Chunk, number_of
from logsieve.columns.decode import read_hashes
from logsieve.columns.spec import Column
from logsieve.kernels.arrays import Ints, Mask
from logsieve.kernels.hashing import Hashes, mixed, seeded_by
from logsieve.state.cells import Relabel
from logsieve.state.codec import Storable
from logsieve.state.contract import Statistic
from logsieve.state.features import Decoded, Feature

SAMPLED_ROWS = 8_192
# Rows are compared on this many features. Every row is hashed on only the first few of them.
_COMPARED, _DRAWN_BY = 32, 4
# The types that tend to have the most values, and are the cheapest to hash, come first.
_TYPES = ("float", "integer", "text", "time", "boolean")
_ODD, _HALF = np.uint64(0x9E3779B97F4A7C15), np.uint64(32)
_SEEDING_ROWS = 4_096
_NO_LIMIT = 2**63 - 1


@dataclass(frozen=True)
class Identity:
    """The columns in which the copies of an event are equal."""

    features: Sequence[Feature]
    # Other columns that the job reads, such as the unit, the time and the scores.
    context: Sequence[Column]
    labels: Sequence[Column]
    # The most rows that one task hands on.
    quota: int = SAMPLED_ROWS

    @staticmethod
    def of(
        features: Sequence[Feature], context: Sequence[Column], labels: Sequence[Column]
    ) -> Identity:
        """Choose features of every type and shape, from all over a wide log."""
        plain = [one for one in features if not one.parents]
        plain = plain or [_as_feature(column) for one in features for column in one.parents]
        kinds: dict[tuple[bool, int], list[Feature]] = {}
        for one in plain:
            kind = (one.column.shape != "single", _TYPES.index(one.column.type))
            kinds.setdefault(kind, []).append(one)
        spread = [_spread(kinds[kind]) for kind in sorted(kinds)]
        in_turn = [one for one in chain(*zip_longest(*spread)) if one]
        return Identity(in_turn[:_COMPARED], list(dict.fromkeys(context)), labels)

    @property
    def compared(self) -> list[Feature]:
        return [*self.features, *map(_as_feature, self.context)]

    @property
    def columns(self) -> list[Column]:
        return [one.column for one in self.compared] + list(self.labels)

    def read(self, chunk: Chunk) -> Hashes:
        """Return each row's fingerprint. It leaves out the label, on which no fold may depend."""
        hashes = np.zeros(len(chunk), np.uint64)
        for feature in self.compared:
            _stir(hashes, Decoded(chunk, feature).hashes())
        return hashes


def read_units(
    chunk: Chunk, unit: Column | None, seed: int, varying: Column, copies: Identity | None = None
) -> Hashes:
    """Return a random number for each row, which the rows of one unit share.

    A row without a unit is a unit of its own, together with its `copies` if the log has such.
    Otherwise its number is drawn, since a hash would make one unit of all rows that are alike.
    `varying` is any column of the job, such as the label. It makes the draw differ between chunks.
    """
    hashes, is_known = np.zeros(len(chunk), np.uint64), np.zeros(len(chunk), bool)
    if unit:
        hashes, is_known = read_hashes(chunk, unit)
    if not is_known.all():
        if copies:
            own = copies.read(chunk)
        else:
            first = pa.table({varying.slot: chunk.column(varying.slot).slice(0, _SEEDING_ROWS)})
            content = Decoded(first, _as_feature(varying)).hashes()
            rng = seeded_by(np.append(content, [len(chunk), number_of(chunk)]), 0)
            own = rng.integers(0, 2**64, len(chunk), np.uint64)
        hashes = np.where(is_known, hashes, own)
    return mixed(hashes + np.uint64(seed))


@dataclass(frozen=True)
class Fingerprints(Storable, Statistic, tag="Fingerprints"):
    """The rows whose content has the lowest hashes: at most `size`, and equal rows all or none."""

    size: int
    quota: int
    # It holds every row whose hash is below this.
    limit: int
    # Ascending. The label has no part in them.
    hashes: Ints
    # Rows × `Identity.compared`, and then the label: each value's hash, or 0 if it is missing.
    values: NDArray[np.uint32]

    @property
    def nbytes(self) -> int:
        return self.hashes.nbytes + self.values.nbytes

    @staticmethod
    def merge(parts: Sequence[Fingerprints]) -> Fingerprints:
        return replace(
            parts[0],
            limit=min(part.limit for part in parts),
            hashes=np.concatenate([part.hashes for part in parts]),
            values=np.concatenate([part.values for part in parts]),
        ).cut_to(parts[0].size)

    def relabelled(self, move: Relabel) -> Fingerprints:
        return self

    def split(self, shards: int) -> list[Fingerprints]:
        return [self.cut_to(self.quota)]

    def lack(self, column: Column, identity: Identity) -> bool:
        """Tell whether some row has no value in this column of the context."""
        return not self.values[:, len(identity.features) + identity.context.index(column)].all()

    def cut_to(self, size: int) -> Fingerprints:
        limit = min(self.limit, _lowest_left_out(self.hashes, size))
        kept = np.flatnonzero(self.hashes < limit)
        kept = kept.take(np.lexsort((self.values[kept, -1], self.hashes.take(kept))))
        return replace(self, limit=limit, hashes=self.hashes.take(kept), values=self.values[kept])


class Fingerprinter:
    """Draws a chunk's `Fingerprints` while a job decodes its features, so none is read twice."""

    def __init__(self, chunk: Chunk, identity: Identity, usable: Mask) -> None:
        self._chunk, self._identity = chunk, identity
        self._held = {one.name: Decoded(chunk, one) for one in identity.features[:_DRAWN_BY]}
        self._values: dict[str, Hashes | None] = {one.name: None for one in identity.features}
        hashes = np.zeros(len(chunk), np.uint64)
        for decoded in self._held.values():
            _stir(hashes, decoded.hashes())
        # These are the upper bits of the rows' hashes. All the compared columns give the lower.
        upper = (hashes * _ODD >> np.uint64(33)).view(np.int64)
        last = _lowest_left_out(upper if usable.all() else upper[usable], SAMPLED_ROWS)
        self._rows = np.flatnonzero((upper <= last) & usable)
        self._upper = upper.take(self._rows)

    def decoded(self, feature: Feature) -> Decoded:
        """Decode one of the job's features."""
        decoded = self._held.pop(feature.name, None) or Decoded(self._chunk, feature)
        if feature.name in self._values:
            self._values[feature.name] = decoded.hashes(self._rows)
        return decoded

    def state(self) -> Fingerprints:
        identity = self._identity
        known = ((one, self._values[one.name]) for one in identity.features)
        values = [self._read(one) if hashes is None else hashes for one, hashes in known]
        values += [self._read(_as_feature(column)) for column in identity.context]
        lower, label = np.zeros((2, len(self._rows)), np.uint64)
        for hashes in values:
            _stir(lower, hashes)
        for column in identity.labels:
            _stir(label, self._read(_as_feature(column)))
        table = np.array([(own * _ODD >> _HALF).astype(np.uint32) for own in (*values, label)]).T
        both = self._upper << 32 | (lower * _ODD >> _HALF).view(np.int64)
        drawn = Fingerprints(SAMPLED_ROWS, identity.quota, _NO_LIMIT, both, table)
        return drawn.cut_to(SAMPLED_ROWS)

    def _read(self, feature: Feature) -> Hashes:
        slot = feature.column.slot
        rows = pa.table({slot: self._chunk.column(slot).take(self._rows)})
        return Decoded(rows, feature).hashes()


def _as_feature(column: Column) -> Feature:
    is_number = column.type in ("float", "time") and not column.from_text
    return Feature(column, as_number=is_number, as_category=not is_number)


def _spread(features: Sequence[Feature]) -> list[Feature]:
    """Order features so that the first few lie far apart, as neighbours tend to be related."""
    order = np.argsort(np.arange(len(features), dtype=np.uint64) * _ODD)
    return [features[at] for at in order]


def _stir(hashes: Hashes, values: Hashes) -> None:
    """Add a column to the rows' hashes, in place."""
    hashes ^= values
    hashes ^= hashes >> _HALF
    hashes *= _ODD
    hashes += _HALF


def _lowest_left_out(hashes: Ints, size: int) -> int:
    """Return the lowest hash that is left out if `size` of them stay."""
    if len(hashes) > 16 * size:
        # Selecting is slow, so first drop what a thin slice shows to lie far too high.
        likely = hashes[hashes <= _lowest_left_out(hashes[::16], size // 8 + 16)]
        hashes = likely if len(likely) > size else hashes
    return int(np.partition(hashes, size)[size]) if len(hashes) > size else _NO_LIMIT
