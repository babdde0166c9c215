"""A stage computes some columns from others. Columns are named by their slots.

A `RowStage` needs only the row itself, so a task computes it when the job asks for its column. An
`Exchange` needs other rows. It sends a few narrow columns to the reducers, and gets answers back.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from logsieve.columns.chunk import Chunk
from logsieve.columns.decode import contiguous
from logsieve.columns.reading import TEXT, LevelTexts
from logsieve.kernels.arrays import Mask, Values

# A column as a stage makes it. In numpy, NaN is missing.
Made: TypeAlias = "pa.Array | Values | LevelTexts"
# The column of a request that holds each row's place in its chunk. The answer repeats it.
ROW = "row"


@dataclass(frozen=True)
class RowStage:
    needs: Sequence[str]
    makes: Sequence[str]
    # Takes a column for each need. Returns the one that it makes, or a list if it makes several.
    function: Callable[..., Any]


@dataclass(frozen=True)
class SqlStage:
    """A column of --derive. `inputs` has the slot of each name in its SQL."""

    sql: str
    inputs: Mapping[str, str]
    makes: Sequence[str]
    # Whether it has a window.
    sees_all_rows: bool = False
    # The same in Arrow, if that knows all its functions. The direct reader then needs no Spark.
    in_arrow: RowStage | None = None

    @property
    def needs(self) -> Sequence[str]:
        return list(self.inputs.values())


class Exchange(ABC):
    # Whether a row's answer depends on the log's other rows.
    sees_all_rows = False

    @property
    @abstractmethod
    def needs(self) -> Sequence[str]: ...

    @property
    @abstractmethod
    def makes(self) -> Sequence[str]: ...

    @abstractmethod
    def only(self, slots: Collection[str]) -> Exchange:
        """Return the stage that makes just these of its columns."""

    def joined(self, other: Exchange) -> Exchange | None:
        """Return one stage that does the work of both with less, if there is one."""
        return None

    @abstractmethod
    def requests(self, rows: Rows, asked: Mask, shards: int) -> Iterator[tuple[int, pa.Table]]:
        """Yield what each shard needs of a chunk. Only the `asked` rows want an answer."""

    @abstractmethod
    def answers(self, requests: Iterator[pa.Table]) -> Iterator[pa.Table | None]:
        """Answer a shard's requests in their order, each with ROW and the new columns."""


Stage: TypeAlias = RowStage | SqlStage | Exchange


def sees_all_rows(stage: Stage) -> bool:
    return getattr(stage, "sees_all_rows", False)


def needed(
    stages: Sequence[Stage], slots: Iterable[str], stored: Collection[str]
) -> tuple[list[Stage], list[str]]:
    """Return the stages that give these slots, in order, and the `stored` slots to read."""
    wanted, chosen = dict.fromkeys(slots), list[Stage]()
    for stage in reversed(stages):
        if made := [slot for slot in stage.makes if slot in wanted and slot not in stored]:
            chosen.append(stage.only(made) if isinstance(stage, Exchange) else stage)
            wanted |= dict.fromkeys(chosen[-1].needs)
    return chosen[::-1], [slot for slot in wanted if slot in stored]


class Makers:
    """Finds the row stage of each slot."""

    def __init__(self, stages: Iterable[Stage]) -> None:
        stages = list(stages)
        self.of = {s: one for one in stages if isinstance(one, RowStage) for s in one.makes}
        uses = Counter(slot for stage in stages for slot in stage.needs)
        self.shared = set(uses)
        self.read_often = {slot for slot, count in uses.items() if count > 1}


class Rows:
    """A chunk with the columns of row stages. Those that no other stage reads are not kept."""

    def __init__(self, chunk: Chunk, makers: Makers, known: Mapping[str, Made] = {}) -> None:
        self.chunk, self._makers, self.known = chunk, makers, dict(known)
        self.number = getattr(chunk, "number", 0)

    @property
    def column_names(self) -> list[str]:
        return [*self.chunk.column_names, *self._makers.of]

    def __len__(self) -> int:
        return len(self.chunk)

    def column(self, slot: str) -> pa.ChunkedArray:
        if slot not in self._makers.of and slot not in self.known:
            return self.chunk.column(slot)
        if isinstance(made := self[slot], LevelTexts) and made.are_distinct:
            codes = pa.array(made.codes, mask=made.codes == len(made.texts) - 1)
            return pa.chunked_array([pa.DictionaryArray.from_arrays(codes, made.texts[:-1])])
        return pa.chunked_array([as_arrow(made)])

    def __getitem__(self, slot: str) -> Made:
        return self.known[slot] if slot in self.known else self.all_of([slot])[0]

    def all_of(self, slots: Iterable[str]) -> list[Made]:
        with np.errstate(all="ignore"):
            return [*map(self._made, slots)]

    def _made(self, slot: str) -> Made:
        if slot in self.known:
            return self.known[slot]
        if not (stage := self._makers.of.get(slot)):
            made = contiguous(self.chunk.column(slot))
            return self.known.setdefault(slot, made) if slot in self._makers.read_often else made
        made = stage.function(*map(self._made, stage.needs))
        if isinstance(made, list):
            self.known.update(zip(stage.makes, made, strict=True))
            return self.known[slot]
        if slot in self._makers.shared:
            self.known[slot] = made
        return made


def as_arrow(made: Made) -> pa.Array:
    if isinstance(made, LevelTexts):
        return made.by_row()
    return pa.array(made, from_pandas=True) if isinstance(made, np.ndarray) else made


def as_numpy(made: Made) -> Values:
    return made if isinstance(made, np.ndarray) else as_arrow(made).to_numpy(zero_copy_only=False)


def as_floats(made: Made) -> Values:
    return np.asarray(as_numpy(made), np.float64)


def as_levels(made: Made) -> LevelTexts:
    return made if isinstance(made, LevelTexts) else LevelTexts.of(as_arrow(made).cast(TEXT))


def field_of(path: Sequence[str], struct: Made) -> pa.Array:
    return pc.struct_field(as_arrow(struct), list(path))
