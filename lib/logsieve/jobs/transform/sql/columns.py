"""Builds the SQL of a pipeline's columns."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property

from logsieve.columns.spec import Column, Kind
from logsieve.jobs.transform import vocabularies
from logsieve.jobs.transform.inputs import LaterInput, later_inputs
from logsieve.jobs.transform.pipeline import (
    ENCODINGS,
    UNKNOWN_FOLD,
    FittedPipeline,
    Params,
    Transform,
)
from logsieve.jobs.transform.sql import ops
from logsieve.sources.log import Log
from logsieve.sources.sql.column import SqlColumn
from logsieve.sources.sql.query import Query, number, text

# Returns the slot of each row's fold, which is null for a row that took no part in the fit.
FoldOf = Callable[["ColumnBuilder"], str]
# Kinds, with the types that can spell true and false only as the fit did.
_AS_FITTED = {("number", "integer"), ("number", "float"), ("boolean", "boolean")}


def kind_in(log: Log, column: Column, fitted: Kind) -> Kind:
    """Return how to read a column of this log. A text file may write the fit's booleans as 0/1."""
    if fitted != "boolean" or not column.from_text or column.type != "integer":
        return fitted
    suggested = dict(log.frame.select(*log.view()).dtypes).get(column.name, "string")
    return fitted if suggested == "string" else "number"


class ColumnBuilder:
    """Builds the SQL of a pipeline's input and output columns, each when it is first needed.

    A row with no earlier rows has no `target`. With `fills`, it gets that of an unseen level.
    While `is_fitting`, levels are taken as they are spelled, since the fit is yet to learn them.
    """

    def __init__(
        self,
        log: Log,
        fitted: FittedPipeline,
        fold_of: FoldOf | None,
        fills: bool = False,
        is_fitting: bool = False,
    ) -> None:
        self.log, self.query = log, Query(log.frame)
        self._fitted, self._pipeline = fitted, fitted.pipeline
        self._fold_of, self._fills = fold_of, fills
        self._types = dict(log.frame.dtypes)
        self._makers = {name: one for one in self._pipeline.transforms for name in one.outputs}
        self._inputs, self._is_fitting = later_inputs(self._pipeline), is_fitting
        self._built: dict[str, SqlColumn] = {}

    def column(self, name: str) -> SqlColumn:
        if name not in self._built and name in self._makers:
            self._build_outputs(self._makers[name])
        elif name not in self._built:
            spec = self.log.single(name, "--fitted")
            if fitted := self._inputs.get(name):
                own = [one for one in spec.missing if one not in self._pipeline.not_missing]
                blanks = fitted.blanks if spec.type == "text" else ()
                spec = replace(spec, missing=tuple(dict.fromkeys([*own, *fitted.missing, *blanks])))
            kind = kind_in(self.log, spec, fitted.kind) if fitted else "number"
            widens = self._pipeline.float32 == "widened"
            sql_type, as_stored = self._types[spec.slot], bool(fitted and fitted.is_hexadecimal)
            self._built[name] = SqlColumn(self.query, spec, sql_type, kind, widens, as_stored)
        return self._built[name]

    def level(self, name: str) -> str:
        """Return the SQL of a column's level, as the fit would have spelled it."""
        column, fitted = self.column(name), self._inputs.get(name, LaterInput("text"))
        level, own_type = column.as_level(), column.spec.type
        is_as_fitted = not column.spec.from_text and (fitted.kind, own_type) in _AS_FITTED
        if self._is_fitting or is_as_fitted or not fitted.truths:
            return level
        pairs = ", ".join(f"{text(other)}, {text(own)}" for other, own in fitted.truths.items())
        return self.query.let(f"coalesce(try_element_at(map({pairs}), lower({level})), {level})")

    @cached_property
    def fold(self) -> str | None:
        return self._fold_of(self) if self._fold_of else None

    def _encoded(self, params: Params, key: str) -> str:
        query, spark, tables = self.query, self.log.frame.sparkSession, self._fitted.tables
        served = vocabularies.encoded(query, spark, params, tables, key, None)
        if "unseen_folds" not in params or not (fold := self.fold):
            return served
        if "held_table" in params:
            table = self._fitted.held_tables[params["held_table"]]
            held = vocabularies.held_out(query, params, table, key, fold)
        else:
            held = vocabularies.encoded(query, spark, params, tables, key, fold)
        unseen = number(params["unseen"])
        held = f"nanvl({held}, {unseen})" if self._fills else held
        return f"if({fold} is null, {served}, if({fold} = {UNKNOWN_FOLD}, {unseen}, {held}))"

    def _build_outputs(self, transform: Transform) -> None:
        params, output_type = transform.params, transform.output_type
        values = [
            self.column(name).as_number() if transform.reads == "number" else self.level(name)
            for name in transform.columns
        ]
        if transform.op in ENCODINGS:
            made = [self._encoded(params, values[0])]
        else:
            made = ops.expressions(self.query, transform, values)
        for name, sql in zip(transform.outputs, made, strict=True):
            if output_type == "float":
                sql = f"nanvl(double({sql}), null)"
            elif transform.op in ENCODINGS:
                sql = f"bigint({sql})"
            spec = Column(name, self.query.let(sql), output_type)
            if output_type == "text":
                self._built[name] = SqlColumn(self.query, spec, "string", "text")
            else:
                self._built[name] = SqlColumn(self.query, spec, "", "number")
