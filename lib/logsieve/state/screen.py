"""The state of a whole screen: the label, and a few states for each feature."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import pyarrow as pa

from logsieve.columns.decode import read_coded, read_floats
from logsieve.columns.spec import Column
from logsieve.columns.spelling import parse
from logsieve.state.codec import Storable
from logsieve.state.entries import Entries, Roles, Sieve, read_entries
from logsieve.state.labels import Labels
from logsieve.state.levels import Levels
from logsieve.state.numbers import Numbers
from logsieve.state.spellings import Spellings
from logsieve.state.tally import Tally


@dataclass(frozen=True)
class Feature:
    """A column to screen, and which states it gets. An integer may be an id, so it gets both."""

    column: Column
    as_number: bool
    as_category: bool
    cap: int | None = None
    cuts: tuple[float, ...] = ()


@dataclass(frozen=True)
class ScreenState(Storable):
    """The dictionaries are keyed by feature name."""

    tally: Tally
    labels: Labels
    numbers: dict[str, Numbers]
    levels: dict[str, Levels]
    spellings: dict[str, Spellings]

    @property
    def nbytes(self) -> int:
        numbers = sum(state.nbytes for state in self.numbers.values())
        return numbers + sum(state.nbytes for state in self.levels.values())

    @staticmethod
    def of(chunk: pa.Table, roles: Roles, features: Sequence[Feature]) -> ScreenState:
        sieve = Sieve(chunk)
        entries = read_entries(sieve, roles)
        state = ScreenState(sieve.tally, entries.labels, {}, {}, {})
        for feature in features:
            state._add(feature, chunk, entries)
        return state

    def _add(self, feature: Feature, chunk: pa.Table, entries: Entries) -> None:
        column, name = feature.column, feature.column.name
        if not (feature.as_category or column.spelled or column.type == "integer"):
            self.numbers[name] = Numbers.of_rows(read_floats(chunk, column), entries, feature.cuts)
            return
        coded = read_coded(chunk, column)
        cells = entries.count(coded.codes)
        if feature.as_category:
            self.levels[name] = Levels.of(coded.keys, cells)
        if not feature.as_number:
            return
        if column.spelled:
            parsed = parse(coded.keys, column)
            values, present = parsed.values, parsed.is_number
            self.spellings[name] = Spellings.of(coded.keys, parsed.spelling, cells)
        else:
            values = coded.keys.fill_null(0).to_numpy()
            present = coded.keys.is_valid().to_numpy(zero_copy_only=False)
        self.numbers[name] = Numbers.of_cells(values, present, cells, self.labels, feature.cuts)

    @staticmethod
    def merge(parts: Sequence[ScreenState]) -> ScreenState:
        labels, moves = Labels.merge([part.labels for part in parts])
        moved = list(zip(parts, moves, strict=True))
        return ScreenState(
            Tally.merge([part.tally for part in parts]),
            labels,
            {
                name: Numbers.merge([part.numbers[name].relabelled(m) for part, m in moved])
                for name in parts[0].numbers
            },
            {
                name: Levels.merge([part.levels[name].relabelled(m) for part, m in moved])
                for name in parts[0].levels
            },
            {
                name: Spellings.merge([part.spellings[name] for part in parts])
                for name in parts[0].spellings
            },
        )

    def split(self, shards: int) -> list[ScreenState]:
        """Every shard gets the label totals, a share of each level table, and some numbers."""
        parts = [ScreenState(self.tally, self.labels, {}, {}, {}) for _ in range(shards)]
        for index, (name, numbers) in enumerate(self.numbers.items()):
            home = parts[index % shards]
            home.numbers[name] = numbers
            if name in self.spellings:
                home.spellings[name] = self.spellings[name]
        for name, levels in self.levels.items():
            for part, share in zip(parts, levels.split(shards), strict=True):
                part.levels[name] = share
        return parts
