"""Plans how a log's chunks get the computed columns that a scan asks for, and no others."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import pyarrow as pa
from pyspark import TaskContext
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.types import DataType, DoubleType, LongType, StructField, StructType

from logsieve import session
from logsieve.columns.chunk import Chunk
from logsieve.columns.spec import FIELDS_SLOT, FLAW_SLOT, UNSEEN_SLOT
from logsieve.engine import passes
from logsieve.engine.batches import JOINED, Packs, read_packed
from logsieve.engine.parcels import PARCELS
from logsieve.engine.passes import NUMBER, Read, ReadShare, Shuffle
from logsieve.engine.shards import estimated_bytes, shard_count, shard_keys
from logsieve.features.lookups import Lookup
from logsieve.features.stages import (
    Exchange,
    Makers,
    RowStage,
    SqlStage,
    Stage,
    needed,
    sees_all_rows,
)
from logsieve.shipping import ship_package
from logsieve.sources.lineage import stand_in, unexpanded
from logsieve.sources.log import Log
from logsieve.sources.rows import RowSource
from logsieve.sources.splits import WhyNot

_PACKED_TYPES = ("boolean", "tinyint", "smallint", "int", "bigint", "float", "double", "string")
_LEAST_IN_PACK, _MOST_IN_PACK = 4, 200
_LEAST_WANTED_SHARE = 0.75
# A reducer of a history holds about 250 bytes for each of its rows.
_LEAST_SHARD_ROWS, _MOST_SHARD_ROWS = 100_000, 1_000_000


@dataclass(frozen=True)
class Flow:
    """Chunks that Spark can make: `read` turns each of the frame's partitions into them."""

    frame: DataFrame
    read: Read


@dataclass(frozen=True)
class Route:
    """The stages that give some slots of a log, and the slots of its frame that those need."""

    log: Log
    slots: Sequence[str]
    stages: Sequence[Stage]
    stored: Sequence[str]

    @staticmethod
    def of(log: Log, slots: Sequence[str], is_direct: bool = False) -> Route:
        """The direct reader computes a column of --derive itself, even if the frame has it."""
        stages, stored = list(log.stages), set(log.frame.columns)
        if is_direct:
            stored -= {slot for stage in stages for slot in stage.makes}
            stages = [getattr(stage, "in_arrow", None) or stage for stage in stages]
        slots = list(dict.fromkeys([*slots, *(s for s in (FLAW_SLOT, UNSEEN_SLOT) if s in stored)]))
        route = Route(log, slots, *needed(stages, [*slots, *log.kept], stored))
        if is_direct and any(
            isinstance(one, SqlStage) and one.sees_all_rows for one in route.stages
        ):
            raise WhyNot("a window of --derive needs Spark to bring rows together")
        return route

    @property
    def is_plain(self) -> bool:
        return not (self.stages or self.log.kept)

    @property
    def is_one_pass(self) -> bool:
        return all(isinstance(stage, RowStage) for stage in self.stages)

    def finishing(self, read: Callable[[Any], Iterator[Chunk]]) -> Callable[[Any], Iterator[Chunk]]:
        if self.is_plain:
            return read
        return partial(passes.finished, read, Makers(self.stages), self.log.kept)

    def general(self, is_numbered: bool = False) -> Flow:
        frame, packs = packed(self.log.frame, self.stored, self.log.fields)
        return self._passed(_unpacking(frame, packs, is_numbered or not self.is_one_pass), None, 0)

    def direct(self, read_share: ReadShare, shares: int) -> Flow:
        tasks = self.log.frame.sparkSession.range(shares, numPartitions=shares)
        return self._passed(
            Flow(tasks, partial(passes.read_shares, read_share)), read_share, shares
        )

    def _passed(self, flow: Flow, read_share: ReadShare | None, shares: int) -> Flow:
        """Take the flow through each stage that needs Spark, those that are ready together."""
        route, have, rounds = self, list(self.stored), self._rounds()
        for at, stages in enumerate(rounds):
            later = [stage for own in rounds[at + 1 :] for stage in own]
            made = [slot for stage in stages for slot in stage.makes]
            # What tells the kept rows is worked out once, and then carried along.
            telling = route._telling(have)
            told = [slot for stage in telling for slot in stage.makes]
            wanted = [*self.slots, *self.log.kept, *(s for one in later for s in one.needs)]
            carried = needed(route.stages, wanted, {*have, *made, *told})[1]
            carried = [s for s in carried if not (s in made or (read_share and s in self.stored))]
            if in_sql := [stage for stage in stages if isinstance(stage, SqlStage)]:
                frame = route._by_spark(flow, in_sql, [*carried, *[NUMBER] * bool(read_share)])
                flow = (
                    Flow(frame, partial(passes.from_rows, read_share))
                    if read_share
                    else _unpacking(*packed(frame), is_numbered=bool(later))
                )
            else:
                shuffle = route._shuffle(stages, later, have, carried, read_share, shares)
                flow = Flow(self._shuffled(flow, shuffle), shuffle.receive)
            have += [*made, *told]
            route = replace(route, stages=[one for one in route.stages if one not in telling])
        return replace(flow, read=route.finishing(flow.read))

    def _telling(self, have: Collection[str]) -> list[Stage]:
        """Return the row stages that make slots of `kept`, if they need no other kind first."""
        chains = (needed(self.stages, [slot], have)[0] for slot in self.log.kept)
        return [own[-1] for own in chains if own and all(isinstance(s, RowStage) for s in own)]

    def _rounds(self) -> list[list[Stage]]:
        """Each stage comes as early as it can. But the columns of a history that no later round
        reads wait for the last shuffle, since an earlier one may have to answer every row.
        """
        depth = defaultdict[str, int](int)
        rounds = defaultdict[tuple[int, bool], list[Stage]](list)
        for stage in self.stages:
            own = max((depth[slot] for slot in stage.needs), default=0)
            if not isinstance(stage, RowStage):
                own += 1
                rounds[own, isinstance(stage, Exchange)].append(stage)
            depth.update(dict.fromkeys(stage.makes, own))
        *earlier, last = [rounds[at] for at in sorted(rounds) if at[1]] or [[]]
        needs = [slot for own in rounds.values() for stage in own for slot in stage.needs]
        made = {slot for own in earlier for stage in own for slot in stage.makes}
        read = set(needed(self.stages, [*needs, *self.log.kept], made)[1])
        for stages in earlier:
            for stage in [one for one in stages if isinstance(one, Exchange) and one.sees_all_rows]:
                stages.remove(stage)
                for round_, slots in ((stages, read), (last, made - read)):
                    round_ += [] if slots.isdisjoint(stage.makes) else [stage.only(slots)]
        return [stages for _, stages in sorted(rounds.items()) if stages]

    def _by_spark(self, flow: Flow, stages: Sequence[SqlStage], kept: Sequence[str]) -> DataFrame:
        read = partial(passes.finished, flow.read, Makers(self.stages), ())
        slots = [*kept, *(slot for stage in stages for slot in stage.needs)]
        frame = _as_rows(self.log, replace(flow, read=read), slots, all_cast=NUMBER in kept)
        for stage in stages:
            named = [F.col(slot).alias(stand_in(name)) for name, slot in stage.inputs.items()]
            made = F.expr(unexpanded(stage.sql)).alias(stage.makes[0])
            frame = frame.select("*", *named).select(*frame.columns, made)
        return frame.select(*kept, *(stage.makes[0] for stage in stages))

    def _shuffle(
        self,
        stages: Sequence[Stage],
        later: Sequence[Stage],
        have: Collection[str],
        carried: Sequence[str],
        read_share: ReadShare | None,
        shares: int,
    ) -> Shuffle:
        units: list[Exchange] = []
        for stage in stages:
            assert isinstance(stage, Exchange)
            at = next((at for at, unit in enumerate(units) if unit.joined(stage)), None)
            if at is None:
                units.append(stage)
            else:
                units[at] = units[at].joined(stage) or stage
        # A row that is left out needs no answer, unless a later stage sees all rows.
        told = {*have, *(slot for stage in self._telling(have) for slot in stage.makes)}
        kept = [slot for slot in self.log.kept if slot in told]
        made = {slot for unit in units for slot in unit.makes}
        seeing = [slot for stage in later if sees_all_rows(stage) for slot in stage.needs]
        of_all = set(needed(self.stages, seeing, {*have, *made})[1])
        asks_all = [not of_all.isdisjoint(unit.makes) for unit in units]

        spark, rows = self.log.frame.sparkSession, self.log.rows
        count = reducers(spark, rows or 0)
        if any(isinstance(unit, Lookup) for unit in units):
            sides = (self.log.sides[one.subject].frame for one in units if isinstance(one, Lookup))
            sizes = [estimated_bytes(frame) for frame in (self.log.frame, *sides)]
            count = max(
                count, shard_count(spark, None if None in sizes else sum(filter(None, sizes)))
            )
        keys, homes = shard_keys(count), shard_keys(shares or count)
        makers, keeps_all = Makers(self.stages), bool(seeing)
        return Shuffle(units, makers, kept, asks_all, keeps_all, carried, keys, homes, read_share)

    def _shuffled(self, flow: Flow, shuffle: Shuffle) -> DataFrame:
        sent = flow.frame.mapInArrow(partial(shuffle.send, flow.read), PARCELS)
        for unit, stage in enumerate(shuffle.stages):
            if isinstance(stage, Lookup):
                side = Route.of(self.log.sides[stage.subject], stage.theirs).general(True)
                task = partial(shuffle.send_facts, unit, side.read)
                sent = sent.union(side.frame.mapInArrow(task, PARCELS))
        sent = sent.repartition(len(shuffle.shards), "to")
        sent = sent.sortWithinPartitions("to", "unit", "number", "piece")
        answered = sent.mapInArrow(shuffle.answer, PARCELS).repartition(len(shuffle.homes), "to")
        return answered.sortWithinPartitions("number", "unit", "piece")


def reducers(spark: SparkSession, rows: int) -> int:
    """Return how many reducers should share the events of so many rows."""
    cores = session.cores(spark)
    waves = -(-rows // (_MOST_SHARD_ROWS * cores))
    return max(min(cores * waves, rows // _LEAST_SHARD_ROWS), 1)


def frame_of(log: Log, slots: Sequence[str]) -> DataFrame:
    """Return these slots of the log's rows as a DataFrame, computed ones too."""
    route = Route.of(log, slots)
    if route.is_plain:
        return log.frame.selectExpr(*slots)
    ship_package(log.frame.sparkSession)
    return _as_rows(log, route.general(), slots)


def in_frame(log: Log) -> Log:
    """Return the log with its stages done by Spark, so that its frame holds exactly its rows."""
    frame = frame_of(log, [slot for slot in log.types if slot != FIELDS_SLOT])
    return replace(log, frame=frame, fields=(), stages=(), stage_types={}, kept=())


def table_of(frame: DataFrame) -> pa.Table:
    """Collect a small frame with the Arrow types that a task would see, on any version of Spark.

    `session.table_of` needs no Python on the executors, but it fails on a null struct whose fields
    are declared not null, such as a row's flaw.
    """
    ship_package(frame.sparkSession)
    blobs = session.rows_of(frame.mapInArrow(passes.to_blob, "blob binary"))
    tables = [pa.ipc.open_stream(bytes(row["blob"])).read_all() for row in blobs]
    return pa.concat_tables(tables or [pa.table(dict.fromkeys(frame.columns, pa.nulls(0)))])


def _as_rows(log: RowSource, flow: Flow, slots: Sequence[str], all_cast: bool = False) -> DataFrame:
    """The sums of a history, which are no columns of the log, are doubles."""
    known: dict[str, DataType] = log.types | {NUMBER: LongType()}
    fields = [StructField(slot, known.get(slot, DoubleType())) for slot in dict.fromkeys(slots)]
    from_spark = set() if all_cast else set(log.frame.columns)
    types = {
        f.name: None if f.name in from_spark else session.arrow_type(f.dataType) for f in fields
    }
    return flow.frame.mapInArrow(partial(passes.to_rows, flow.read, types), StructType(fields))


def _unpacking(frame: DataFrame, packs: Packs, is_numbered: bool) -> Flow:
    read: Read = partial(read_packed, packs, None)
    return Flow(frame, partial(passes.numbered, read, TaskContext.get) if is_numbered else read)


def packed(
    frame: DataFrame, slots: Sequence[str] | None = None, fields: Sequence[str] = ()
) -> tuple[DataFrame, Packs]:
    """Select slots, by default all. Those of one type share an array, which reaches Python faster.

    Strings are the slowest, so they travel concatenated, beside an array of their lengths. A run
    of `RowSource.fields` that is nearly all wanted is cut from their array, and so costs Spark one
    expression to plan and compile, not hundreds.
    """
    types, packs, added = dict(frame.dtypes), dict[str, Sequence[str]](), []
    left = {slot: types[slot] for slot in (types if slots is None else slots)}

    def pack(items: Sequence[str], array: str, strings: str | None = None) -> None:
        packs[name := f"_logsieve_pack_{len(packs)}"] = items
        if strings:
            added.append(f"concat_ws('', {strings}) AS {name}{JOINED}")
        added.append(f"{array} AS {name}")
        for slot in items:
            left.pop(slot, None)

    for start in range(0, len(fields), _MOST_IN_PACK):
        items = fields[start : start + _MOST_IN_PACK]
        if sum(slot in left for slot in items) >= _LEAST_WANTED_SHARE * len(items):
            run = f"slice({FIELDS_SLOT}, {start + 1}, {len(items)})"
            pack(items, f"transform({run}, field -> octet_length(field))", run)
    for kind in _PACKED_TYPES:
        alike = [slot for slot, own in left.items() if own == kind]
        for start in range(0, len(alike) - _LEAST_IN_PACK + 1, _MOST_IN_PACK):
            items = alike[start : start + _MOST_IN_PACK]
            if kind == "string":
                lengths = ", ".join(f"octet_length({slot})" for slot in items)
                pack(items, f"array({lengths})", ", ".join(items))
            else:
                pack(items, f"array({', '.join(items)})")
    return frame.selectExpr(*left, *added), packs
