"""The states that a screen keeps of each feature."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from logsieve.columns.chunk import Chunk
from logsieve.columns.decode import read_coded, read_cross, read_floats, read_keys
from logsieve.columns.nested import read_dimensions, read_list
from logsieve.columns.spec import Column
from logsieve.columns.spelling import parse
from logsieve.kernels import loops
from logsieve.kernels.arrays import Floats, Ints, Values
from logsieve.kernels.hashing import Hashes, mixed, sampled_levels
from logsieve.state.contract import Statistic
from logsieve.state.entries import Entries
from logsieve.state.levels import Levels
from logsieve.state.numbers import Numbers
from logsieve.state.sparse import Sparse
from logsieve.state.spellings import Spellings


@dataclass(frozen=True)
class Feature:
    """A column to screen, and which states it gets. An integer may be an id, so it gets both."""

    column: Column
    as_number: bool
    as_category: bool
    cap: int | None = None
    # Values that no histogram bin may straddle.
    cuts: tuple[float, ...] = ()
    # The columns that a cross combines. Its own `column` is then only a name.
    parents: tuple[Column, ...] = ()

    @property
    def name(self) -> str:
        return self.column.name

    @property
    def kinds(self) -> list[str]:
        """The kinds of state that the scan keeps of this feature."""
        if self.column.shape not in ("single", "list"):
            return ["sparse"]
        spellings = self.as_number and self.column.from_text
        wanted = {"numbers": self.as_number, "levels": self.as_category, "spellings": spellings}
        return [kind for kind, kept in wanted.items() if kept]


def subject(kind: str, name: str) -> str:
    return f"{kind} {name}"


class Decoded:
    """One feature's column of a chunk, read once for all labels and segments.

    A float32 is only widened here, which is fast and is what stored days hold. Its bins are turned
    into the decimals that they stand for when they are summarised (`Numbers.as_written`).
    """

    def __init__(self, chunk: Chunk, feature: Feature) -> None:
        self._feature, column = feature, feature.column
        self._floats = self._coded = self._list = self._dimensions = self._parsed = None
        if feature.parents:
            self._coded = read_cross(chunk, feature.parents)
        elif column.shape == "list":
            self._list = read_list(chunk, column)
        elif column.shape != "single":
            self._dimensions = read_dimensions(chunk, column)
        elif not feature.as_number:
            self._coded = read_keys(chunk, column)
        elif column.from_text or column.type == "integer":
            self._coded = read_coded(chunk, column)
            if column.from_text:
                self._parsed = parse(self._coded.keys, column)
        else:
            self._floats = read_floats(chunk, column, widen=True)

    def states(self, entries: Entries) -> dict[str, Statistic]:
        """Return the feature's states for these entries, by kind."""
        feature = self._feature
        if self._floats is not None:
            cuts = feature.cuts
            if feature.column.is_float32:
                cuts = tuple(float(np.float32(cut)) for cut in cuts)
            return {"numbers": Numbers.of_rows(self._floats, entries, cuts)}
        if self._dimensions:
            return {"sparse": Sparse.of(self._dimensions, entries)}
        if self._list:
            items, share = self._list
            spread, item = entries.spread(items.bounds)
            cells = spread.scaled(share.take(item)).cells(items.keys.codes.take(item))
            return {"levels": Levels.of(items.keys.keys, cells)}
        assert self._coded
        keys, cells = self._coded.keys, entries.count(self._coded.codes)
        found: dict[str, Statistic] = {}
        if feature.as_category:
            found["levels"] = Levels.of(keys, cells)
        if self._parsed:
            rows = cells.by_row("rows", len(keys))
            found["spellings"] = Spellings.of(keys, self._parsed.spelling, rows)
            values, present = self._parsed.values, self._parsed.is_number
        elif feature.as_number:
            values, present = keys.fill_null(0).to_numpy(), keys.is_valid().to_numpy(False)
        else:
            return found
        origins = entries.labels.least_values
        return found | {"numbers": Numbers.of_cells(values, present, cells, origins, feature.cuts)}

    def sampled(self, rows: Ints) -> dict[str, Values]:
        """Return these rows' numbers and their levels' hashes, by kind. Lists give none."""
        if self._floats is not None:
            return {"numbers": self._floats.take(rows)}
        if not self._coded:
            return {}
        found: dict[str, Values] = {}
        keys, codes = self._coded.keys, self._coded.codes.take(rows)
        if self._feature.as_category:
            found["levels"] = _hashed(keys, codes)
        if self._parsed:
            found["numbers"] = self._parsed.floats().take(codes)
        elif self._feature.as_number:
            found["numbers"] = keys.cast(pa.float64(), safe=False).to_numpy(False).take(codes)
        return found

    def missing(self, rows: Ints) -> int:
        """Count those of these rows that lack a single value."""
        if self._floats is not None:
            return int(np.isnan(self._floats.take(rows)).sum())
        assert self._coded
        return int(np.count_nonzero(self._coded.codes.take(rows) == len(self._coded.keys) - 1))

    def stir_into(self, hashes: Hashes) -> None:
        """Mix each row's word of `hashes()` into the rows' hashes."""
        if self._coded:
            loops.stir(hashes, sampled_levels(self._coded.keys).view(np.uint64), self._coded.codes)
        else:
            loops.stir(hashes, self.hashes(), None)

    def hashes(self, rows: Ints | None = None) -> Hashes:
        """Return a word for each row, or for these, that equal values share. Missing gives 0."""
        if self._floats is not None:
            return _bits(self._floats if rows is None else self._floats.take(rows))
        if self._coded:
            keys, codes = self._coded.keys, self._coded.codes
            return _hashed(keys, codes if rows is None else codes.take(rows)).view(np.uint64)
        items = self._list[0] if self._list else self._dimensions
        assert items
        words = sampled_levels(items.keys.keys).view(np.uint64).take(items.keys.codes)
        if self._dimensions and pa.types.is_floating(self._dimensions.values.type):
            words = mixed(words + _bits(self._dimensions.values.to_numpy()))
        elif self._dimensions:
            words = mixed(words + mixed(sampled_levels(self._dimensions.values).view(np.uint64)))
        sums = np.diff(np.append(np.uint64(0), np.cumsum(words)).take(items.bounds))
        return sums if rows is None else sums.take(rows)


def _hashed(keys: pa.Array, codes: Ints) -> Ints:
    """Hash the keys of these codes. Hashing a key takes a quarter of the time of copying it."""
    if len(keys) < 4 * len(codes):
        return sampled_levels(keys).take(codes)
    return sampled_levels(keys.take(codes))


def _bits(values: Floats) -> Hashes:
    """Return the bits inverted, which leaves 0 for NaN, and the same for 0.0 and −0.0."""
    bits = (values + 0.0).view(np.uint64)
    np.invert(bits, out=bits)
    bits[np.isnan(values)] = 0
    return bits
