"""Adds a pipeline's steps to a log as stages. Spark joins only the largest vocabularies."""

from __future__ import annotations

from bisect import bisect
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from itertools import accumulate

import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql.types import ByteType, DataType, DoubleType, IntegerType, LongType, StringType

from logsieve.columns.decode import contiguous
from logsieve.columns.reading import Reading
from logsieve.columns.spec import Column
from logsieve.computed.joins import looking_up
from logsieve.engine.flow import table_of
from logsieve.features.lookups import KEY, Lookup, Table
from logsieve.features.stages import Made, RowStage
from logsieve.features.steps import held_out
from logsieve.features.steps.chain import Chain
from logsieve.features.steps.inputs import later_inputs
from logsieve.features.steps.pipeline import ENCODINGS, Params, Pipeline, Transform
from logsieve.jobs.transform.emitted import frame_in, tables_in
from logsieve.jobs.transform.packs import values_part
from logsieve.sources.log import Log

# All tasks are sent the smallest vocabularies, up to so many levels together.
TASK_LEVELS = 3_000_000
_TYPES: dict[str, DataType] = {
    "float": DoubleType(),
    "integer": IntegerType(),
    "text": StringType(),
}
_HELD_VALUES = {"level": StringType(), "value": DoubleType()}


@dataclass(frozen=True)
class FittedPipeline:
    pipeline: Pipeline
    # The vocabularies that are too large for the JSON, by their transform's `params["table"]`.
    tables: dict[int, DataFrame]
    # The fit's rows with their folds, and each level's value in each fold that holds it. A copy
    # that was made for serving has none.
    packs: DataFrame | None = None


class Steps:
    """Gives `log` the columns of a pipeline's steps.

    `fold` is the slot of each row's fold, which is null for a row that took no part in the fit. A
    row with no earlier rows has no `target`. With `fills`, it gets that of an unseen level. While
    `is_fitting`, levels are taken as they are spelled, since the fit is yet to learn them.
    """

    def __init__(
        self,
        log: Log,
        fitted: FittedPipeline,
        fold: str | None = None,
        fills: bool = False,
        is_fitting: bool = False,
    ) -> None:
        self._log, self._fitted, self._fold, self._fills = log, fitted, fold, fills
        self._inputs = later_inputs(fitted.pipeline)
        if is_fitting:
            self._inputs = {name: replace(one, truths={}) for name, one in self._inputs.items()}
        self._chain, self._types = Chain(self.source), dict[str, DataType]()
        self._columns: dict[str, Column] = {}
        # The tables that every task is sent, by a vocabulary's number or by the name of its packs.
        self._small: dict[int | str, pa.Table] = {}

    @property
    def log(self) -> Log:
        return self._log.computing(self._chain.stages.values(), self._types)

    def source(self, name: str) -> tuple[str, Reading]:
        """Return an input's slot, and how to read it as the fit did."""
        column, fitted = self._log.single(name, "--fitted"), self._inputs[name]
        own = [one for one in column.missing if one not in self._fitted.pipeline.not_missing]
        of_file = Reading.of(column, fitted.kind)
        return column.slot, replace(
            fitted,
            missing=tuple(dict.fromkeys([*own, *fitted.missing])),
            blanks=() if column.from_text else fitted.blanks,
            suggested=of_file.suggested,
            decimal=of_file.decimal,
            day_first=of_file.day_first,
        )

    def column(self, name: str) -> Column:
        """Describe an output that has been added, or an input as it is stored."""
        return self._columns.get(name) or self._log.single(name, "--fitted")

    def level(self, name: str) -> str:
        slot = self._chain.read(name, "level")
        self._types[slot] = StringType()
        return slot

    def add(self, names: Sequence[str]) -> None:
        """Add the steps that give these columns. Any other name is that of an input."""
        wanted, due = set(names), {}
        for at, one in reversed([*enumerate(self._fitted.pipeline.transforms)]):
            if wanted.intersection(one.outputs):
                wanted.update(one.columns)
                due[at] = one
        self._collect([one.params for one in due.values()])
        for at, one in sorted(due.items()):
            self._add(at, one)

    def _add(self, at: int, one: Transform) -> None:
        chain, params, slot = self._chain, one.params, f"_logsieve_step_{at}"
        key = chain.read(one.columns[0], one.reads)
        if (small := self._small.get(params.get("table", -1))) is not None:
            listed = {"levels": contiguous(small["level"]), "values": small["value"].to_numpy()}
            chain.add_step(at, replace(one, params=params | listed))
        elif "table" in params:
            found = self._looked_up(key, self._fitted.tables[params["table"]], "value", slot)
            served = chain.add(slot, [key, found], partial(held_out.of_table, params))
            chain.outputs[one.outputs[0]] = served, True
        else:
            chain.add_step(at, one)
        if "unseen_folds" in params and (fold := self._fold):
            needs = [chain.outputs[one.outputs[0]][0], self._held(one, key, fold, slot), fold]
            own = chain.add(f"{slot}_own", needs, partial(held_out.by_fold, params, self._fills))
            chain.outputs[one.outputs[0]] = own, True

        own_type = _TYPES[one.output_type]
        if one.output_type == "integer" and one.op in (*ENCODINGS, "one_hot"):
            own_type = ByteType() if one.op == "one_hot" else LongType()
        for name in one.outputs:
            self._columns[name] = Column(name, chain.outputs[name][0], one.output_type)
            self._types[chain.outputs[name][0]] = own_type

    def _held(self, one: Transform, key: str, fold: str, slot: str) -> str:
        chain, params, slot = self._chain, one.params, f"{slot}_held"
        if "held_table" in params:
            assert self._fitted.packs is not None
            cell = chain.add(f"{slot}_cell", [key, fold], held_out.cell_of)
            part = values_part(params["held_table"])
            table = frame_in(self._fitted.packs, part, _HELD_VALUES)
            found = self._looked_up(cell, table, "value", slot, self._small.get(part))
            return chain.add(slot, [found, fold], partial(held_out.of_cells, params))
        if "table" in params:
            found = self._looked_up(key, self._fitted.tables[params["table"]], "folds", slot)
            return chain.add(slot, [key, found, fold], partial(held_out.of_lists, params))
        return chain.add(slot, [key, fold], partial(held_out.of_listed, params))

    def _looked_up(
        self, key: str, table: DataFrame, column: str, slot: str, small: pa.Table | None = None
    ) -> str:
        side = Log(frame=table.select(F.col("level").alias(KEY), column), columns=[])
        lookup = Lookup(key, None, {f"{slot}_found": column}, slot)
        whole = None if small is None else Table(small.rename_columns([KEY, column]), slot)
        self._log = looking_up(self.log, lookup, side, whole)
        return f"{slot}_found"

    def _collect(self, steps: Sequence[Params]) -> None:
        """Fetch the tables that fit in a task: the vocabularies in one job, the packs in one."""
        sizes = {own["table"]: own["size"] for own in steps if "table" in own}
        for own in steps:
            if self._fold and "held_table" in own:
                sizes[values_part(own["held_table"])] = own["held_size"]
        names = sorted(sizes, key=sizes.__getitem__)
        names = names[: bisect(list(accumulate(sizes[name] for name in names)), TASK_LEVELS)]
        tables, packs = self._fitted.tables, self._fitted.packs
        if packs is not None and (parts := [name for name in names if name not in tables]):
            self._small.update(tables_in(packs, parts))
        if numbers := [name for name in names if name in tables]:
            frames = [tables[at].selectExpr(f"{at} as at", "level", "value") for at in numbers]
            rows = table_of(reduce(lambda some, more: some.union(more), frames))
            self._small |= {at: rows.filter(pc.field("at") == at) for at in numbers}


def with_stage(
    log: Log, slot: str, of: DataType, function: Callable[..., Made], *needs: str
) -> Log:
    return log.computing([RowStage(needs, [slot], function)], {slot: of})
