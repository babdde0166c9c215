"""A log with a recipe's columns beside its own. Fitting and applying both read through it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

from pyspark.sql import DataFrame

from logsieve.columns.spec import Column, ColumnType
from logsieve.jobs.transform import vocabularies
from logsieve.jobs.transform.recipe import Kind, Recipe, Transform
from logsieve.jobs.transform.sql.inputs import Source
from logsieve.jobs.transform.sql.level_ops import LEVEL_OPS
from logsieve.jobs.transform.sql.number_ops import NUMBER_OPS
from logsieve.jobs.transform.sql.query import Query
from logsieve.sources.log import Log

_WHOLE = ("binarize", "bin", "ordinal", "one_hot", "hash", "count", "count_rank")


def output_type(op: str, reads: str) -> ColumnType:
    if op == "hierarchical" or (op, reads) == ("cross", "level"):
        return "text"
    return "integer" if op in _WHOLE else "float"


class Sheet:
    """Builds only the columns that are asked for, and those that they rest on."""

    def __init__(
        self, log: Log, recipe: Recipe, tables: Mapping[int, DataFrame], out_of_fold: bool
    ) -> None:
        self.query = Query(log.frame)
        self._log, self._recipe, self._tables = log, recipe, tables
        self._folds = recipe.folds if out_of_fold else None
        self._types = dict(log.frame.dtypes)
        self._makers = {name: one for one in recipe.transforms for name in one.outputs}
        self._sources: dict[str, Source] = {}

    def source(self, name: str) -> Source:
        if name in self._sources:
            return self._sources[name]
        if name in self._makers:
            self._make(self._makers[name])
        else:
            column, fitted = self._log.single(name, "--fitted"), self._recipe.inputs[name]
            own = [marker for marker in column.missing if marker not in self._recipe.not_missing]
            column = replace(column, missing=tuple(dict.fromkeys([*own, *fitted.missing])))
            self._sources[name] = self.unfitted(column, fitted.kind)
        return self._sources[name]

    def unfitted(self, column: Column, kind: Kind) -> Source:
        return Source(self.query, column, self._types[column.slot], kind)

    def fold(self) -> str | None:
        if not self._folds:
            return None
        levels = ", ".join(self.source(name).level() for name in self._folds.columns)
        seed, count = int(self._folds.seed), int(self._folds.count)
        return self.query.let(f"int(pmod(xxhash64({seed}, {levels}), {count}))")

    def _make(self, transform: Transform) -> None:
        op, params, as_numbers = transform.op, transform.params, transform.reads == "number"
        sources = [self.source(name) for name in transform.columns]
        values = [source.number() if as_numbers else source.level() for source in sources]
        if op in vocabularies.ENCODED:
            fold = self.fold() if "missing_folds" in params else None
            spark = self._log.frame.sparkSession
            made = [vocabularies.encoded(self.query, spark, params, self._tables, values[0], fold)]
        else:
            made = (NUMBER_OPS if as_numbers else LEVEL_OPS)[op](self.query, params, values)
        kind = output_type(op, transform.reads)
        for name, sql in zip(transform.outputs, made, strict=True):
            if kind == "float":
                sql = f"nanvl(double({sql}), null)"
            elif op in vocabularies.ENCODED:
                sql = f"bigint({sql})"
            column = Column(name, self.query.let(sql), kind)
            read_as: tuple[str, Kind] = ("string", "text") if kind == "text" else ("", "number")
            self._sources[name] = Source(self.query, column, *read_as)
