"""Tells rows apart: by their content, to find copies of one event, and by their unit.

A row sample cannot show copies, since it seldom draws both. `Fingerprints` draws rows by a hash of
their content instead, so that it holds all the copies of a row or none, wherever they lie.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from copy import copy
from dataclasses import dataclass, replace
from itertools import chain, zip_longest

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from logsieve.columns.chunk import Chunk, number_of
from logsieve.columns.decode import read_hashes
from logsieve.columns.spec import Column
from logsieve.kernels import loops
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
    def all(self) -> list[Feature]:
        return [*self.compared, *map(_as_feature, self.labels)]

    @property
    def columns(self) -> list[Column]:
        return [one.column for one in self.all]

    def read(self, chunk: Chunk) -> Hashes:
        """Return each row's fingerprint. It leaves out the label, on which no fold may depend."""
        return _row_hashes(len(chunk), (Decoded(chunk, feature) for feature in self.compared))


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


@dataclass(frozen=True)
class Candidates(Storable, Statistic, tag="Candidates"):
    """The rows that may become `Fingerprints`, with their hashes in some of the compared columns.

    A job that is divided by columns needs this, as no part of it knows a row's whole fingerprint.
    All parts keep the same rows, since those depend only on the fingerprints' upper bits.
    """

    upper: Ints
    # The number of each row's chunk, by which the parts' rows are put in the same order.
    chunk: Ints
    # By the column's place in `Identity.all`.
    values: dict[str, Hashes]

    @property
    def nbytes(self) -> int:
        return self.upper.nbytes * (2 + len(self.values))

    @staticmethod
    def merge(parts: Sequence[Candidates]) -> Candidates:
        upper = np.concatenate([part.upper for part in parts])
        chunk = np.concatenate([part.chunk for part in parts])
        kept = np.flatnonzero(upper <= _lowest_left_out(upper, SAMPLED_ROWS))
        kept = kept.take(np.argsort(chunk.take(kept), kind="stable"))
        values = {n: np.concatenate([p.values[n] for p in parts])[kept] for n in parts[0].values}
        return Candidates(upper.take(kept), chunk.take(kept), values)

    def relabelled(self, move: Relabel) -> Candidates:
        return self

    @staticmethod
    def side_by_side(parts: Sequence[Candidates], identity: Identity) -> Fingerprints:
        values = {int(at): hashes for part in parts for at, hashes in part.values.items()}
        compared = [values.pop(at) for at in range(len(identity.compared))]
        label = _stirred([values[at] for at in sorted(values)])
        table = np.array([(own * _ODD >> _HALF).astype(np.uint32) for own in (*compared, label)]).T
        hashes = _fingerprints(parts[0].upper, compared)
        drawn = Fingerprints(SAMPLED_ROWS, identity.quota, _NO_LIMIT, hashes, table)
        return drawn.cut_to(SAMPLED_ROWS)


class Fingerprinter:
    """Draws a chunk's `Fingerprints` while a job decodes its features, so none is read twice."""

    def __init__(self, chunk: Chunk, identity: Identity, usable: Mask) -> None:
        self._chunk, self._identity, self._all = chunk, identity, identity.all
        self._held = {one.name: Decoded(chunk, one) for one in identity.features[:_DRAWN_BY]}
        self._values: dict[Feature, Hashes] = {}
        hashes = _row_hashes(len(chunk), self._held.values())
        # These are the upper bits of the rows' hashes. All the compared columns give the lower.
        hashes *= _ODD
        hashes >>= np.uint64(33)
        upper = hashes.view(np.int64)
        last = _lowest_left_out(upper if usable.all() else upper[usable], SAMPLED_ROWS)
        self._rows = np.flatnonzero((upper <= last) & usable)
        self._upper = upper.take(self._rows)

    def decoded(self, feature: Feature) -> Decoded:
        """Decode one of the job's features."""
        decoded = self._held.pop(feature.name, None) or Decoded(self._chunk, feature)
        if feature in self._identity.features:
            self._values[feature] = decoded.hashes(self._rows)
        return decoded

    def state(self) -> Fingerprints:
        drawn = self.candidates(range(len(self._all)))
        return Candidates.side_by_side([drawn], self._identity)

    def candidates(self, places: Iterable[int]) -> Candidates:
        """Return the drawn rows with some of the columns of `Identity.all`."""
        values = {str(at): self._hashes(self._all[at]) for at in places}
        return Candidates(self._upper, np.full(len(self._rows), number_of(self._chunk)), values)

    def bound(self) -> None:
        """Keep the candidates few even if many rows agree in their upper bits, by reading more."""
        if len(self._rows) > 2 * SAMPLED_ROWS:
            hashes = _fingerprints(self._upper, [*map(self._hashes, self._identity.compared)])
            kept = np.sort(np.argpartition(hashes, SAMPLED_ROWS)[: SAMPLED_ROWS + 1])
            self._rows, self._upper = self._rows.take(kept), self._upper.take(kept)

    def for_part(self, chunk: Chunk) -> Fingerprinter:
        """Return one that draws the same rows for another part's chunk, and holds no values yet."""
        other = copy(self)
        other._chunk, other._held, other._values = chunk, {}, {}
        return other

    def _hashes(self, feature: Feature) -> Hashes:
        if feature in self._values:
            return self._values[feature]
        slot = feature.column.slot
        rows = pa.table({slot: self._chunk.column(slot).take(self._rows)})
        return Decoded(rows, feature).hashes()


def _fingerprints(upper: Ints, compared: Sequence[Hashes]) -> Ints:
    return upper << 32 | (_stirred(compared) * _ODD >> _HALF).view(np.int64)


def _as_feature(column: Column) -> Feature:
    is_number = column.type in ("float", "time") and not column.from_text
    return Feature(column, as_number=is_number, as_category=not is_number)


def _spread(features: Sequence[Feature]) -> list[Feature]:
    """Order features so that the first few lie far apart, as neighbours tend to be related."""
    order = np.argsort(np.arange(len(features), dtype=np.uint64) * _ODD)
    return [features[at] for at in order]


def _row_hashes(rows: int, columns: Iterable[Decoded]) -> Hashes:
    """Hash every row's values in these columns."""
    hashes = np.zeros(rows, np.uint64)
    for column in columns:
        column.stir_into(hashes)
    return hashes


def _stirred(columns: Sequence[Hashes]) -> Hashes:
    """As `_row_hashes`, given the hashes of some rows' values in one or more columns."""
    hashes = np.zeros(len(columns[0]), np.uint64)
    for values in columns:
        loops.stir(hashes, values, None)
    return hashes


def _lowest_left_out(hashes: Ints, size: int) -> int:
    """Return the lowest hash that is left out if `size` of them stay."""
    if len(hashes) > 16 * size:
        # Selecting is slow, so first drop what a thin slice shows to lie far too high.
        likely = hashes[hashes <= _lowest_left_out(hashes[::16], size // 8 + 16)]
        hashes = likely if len(likely) > size else hashes
    return int(np.partition(hashes, size)[size]) if len(hashes) > size else _NO_LIMIT
