"""What executors do for a screen: chunks to states, and one shard's state to its summary."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import pyarrow as pa

from logsieve.columns.spec import Column
from logsieve.errors import InputError
from logsieve.measures.level_summary import LevelSummary
from logsieve.measures.number_summary import NumberSummary, summarise_numbers
from logsieve.measures.target import LabelRules, Target, usable_target
from logsieve.state.codec import Storable
from logsieve.state.entries import Roles
from logsieve.state.labels import Labels
from logsieve.state.screen import Feature, ScreenState
from logsieve.state.spellings import Spellings
from logsieve.state.tally import Tally


@dataclass(frozen=True)
class ScreenSummary(Storable):
    tally: Tally
    labels: Labels
    numbers: dict[str, NumberSummary]
    levels: dict[str, LevelSummary]
    spellings: dict[str, Spellings]


@dataclass(frozen=True)
class ScreenJob:
    roles: Roles
    rules: LabelRules
    features: Sequence[Feature]
    buckets: int

    @property
    def columns(self) -> list[Column]:
        return self.roles.columns + [feature.column for feature in self.features]

    def accumulate(self, chunk: pa.Table) -> ScreenState:
        return ScreenState.of(chunk, self.roles, self.features)

    def finish(self, state: ScreenState) -> ScreenSummary:
        try:
            target = usable_target(state.tally, state.labels, self.rules)
        except InputError:
            # The driver raises it again, without a failed task in between.
            return ScreenSummary(state.tally, state.labels, {}, {}, {})
        caps = {feature.column.name: feature.cap for feature in self.features}
        return ScreenSummary(
            state.tally,
            state.labels,
            {
                name: summarise_numbers(numbers, target, self.buckets, caps[name])
                for name, numbers in state.numbers.items()
            },
            {name: LevelSummary.of(levels, target) for name, levels in state.levels.items()},
            state.spellings,
        )

    def gather(self, shards: Sequence[ScreenSummary]) -> tuple[ScreenSummary, Target]:
        """Join the shards' summaries. Each holds the whole tally and the whole label totals."""
        first = shards[0]
        target = usable_target(first.tally, first.labels, self.rules)
        whole = ScreenSummary(
            first.tally,
            first.labels,
            {name: found for shard in shards for name, found in shard.numbers.items()},
            {
                name: LevelSummary.merge([shard.levels[name] for shard in shards], target)
                for name in first.levels
            },
            {name: found for shard in shards for name, found in shard.spellings.items()},
        )
        return whole, target
