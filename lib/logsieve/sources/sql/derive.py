"""--derive and --where, over any input's columns under their real names.

Spark adds a derived column to the log's frame. It also becomes a stage, by which the direct reader
and a server compute it. One that reads a history or a join is only a stage.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

from pyspark.errors import AnalysisException
from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql.types import DataType, DoubleType, FloatType, StringType, StructField, StructType

from logsieve.columns.reading import Reading
from logsieve.columns.spec import FLAW_SLOT, Column, Kind, backticked
from logsieve.features.derived import Derived, as_seen
from logsieve.features.expressions import arrow_type, to_json
from logsieve.features.recipe import Derivation
from logsieve.features.stages import RowStage, SqlStage, Stage
from logsieve.sources.failures import reading_mistakes
from logsieve.sources.lineage import Lineage, has_window, mentions, stand_in, trace, unexpanded
from logsieve.sources.log import Log
from logsieve.sources.plan.expressions import is_repeatable, tree_of
from logsieve.sources.splits import WhyNot
from logsieve.sources.sql.visible import visible
from logsieve.sources.typed import with_typed_columns

_OF_FILES = "it reads the files' own metadata"


def with_derived(log: Log, derive: Sequence[str]) -> Log:
    """A derived column may use earlier ones."""
    for given in derive:
        name, sql = name_and_sql(given)
        log.check_free(name, "--derive")
        slot = f"_logsieve_derived_{len(log.derived)}"
        with reading_mistakes(f"--derive {name}", "use"):
            checked = _Checked.of(log, sql)
            log, part = checked.added_as(name, slot)
        derived, added = log.derived | {name: checked.lineage}, log.added | {name: slot}
        log = replace(log, derived=derived, added=added, recipe=(*log.recipe, part))
        log = with_typed_columns(log, [name], [slot])
    return log


def with_where(log: Log, where: str | None) -> Log:
    if not where:
        return log
    with reading_mistakes("--where", "use"):
        checked = _Checked.of(log, where, is_condition=True)
        if checked.reads_a_stage or log.needs_all_rows:
            slot = log.next_kept
            log = replace(checked.added_as("--where", slot)[0], kept=(*log.kept, slot))
        else:
            condition = F.expr(unexpanded(where))
            if FLAW_SLOT in log.frame.columns:
                # A row that could not be read must still be reported.
                condition = F.col(FLAW_SLOT).isNotNull() | condition
            log = replace(log, frame=checked.frame.where(condition).select(*log.frame.columns))
    return replace(log, filtered=" that meet --where")


def with_condition(log: Log, sql: str, flag: str) -> tuple[Log, Column]:
    """Add whether each row meets a condition, as a column that only the caller knows of."""
    column = Column(flag, "_logsieve_condition", "boolean")
    with reading_mistakes(flag, "use"):
        return _Checked.of(log, sql, is_condition=True).added_as(flag, column.slot)[0], column


def name_and_sql(derive: str) -> tuple[str, str]:
    name, _, sql = derive.partition("=")
    return name.strip(), sql.strip()


@dataclass(frozen=True)
class _Checked:
    """An expression that Spark accepts."""

    log: Log
    sql: str
    # The log's frame with each column under its name. Those of stages are null there.
    frame: DataFrame
    lineage: Lineage
    # The columns that it names, with the types in which it sees them.
    inputs: dict[str, DataType]

    @staticmethod
    def of(log: Log, sql: str, is_condition: bool = False) -> _Checked:
        """Each column costs calls to the JVM, so Spark is shown only those that the SQL names."""
        try:
            return _Checked._among(log, sql, is_condition, shows_all=False)
        except AnalysisException:  # Among all columns, Spark can suggest one for a mistyped name.
            return _Checked._among(log, sql, is_condition, shows_all=True)

    @staticmethod
    def _among(log: Log, sql: str, is_condition: bool, shows_all: bool) -> _Checked:
        frame, named = visible(log, sql, shows_all)
        for name, slot in log.added.items():
            if (own := log.stage_types.get(slot)) and (shows_all or mentions(sql, name)):
                is_narrow = isinstance(own, FloatType) and not log.reads_as_stored
                named.append(F.lit(None).cast(DoubleType() if is_narrow else own).alias(name))
        fields = frame.select(*named).schema.fields
        if any("${" in field.name for field in fields):
            named = [v.alias(stand_in(f.name)) for v, f in zip(named, fields, strict=True)]
        frame = frame.select("*", *named)
        tried = frame.where if is_condition else frame.select
        tried(F.expr(unexpanded(sql))).schema  # noqa: B018  Spark Connect checks only when asked.
        lineage = trace(sql, [*log.names, *log.added], log.derived)
        inputs = {field.name: field.dataType for field in fields if mentions(sql, field.name)}
        return _Checked(log, sql, frame, lineage, inputs)

    @property
    def reads_a_stage(self) -> bool:
        return any(self.log.added.get(name) in self.log.stage_types for name in self.inputs)

    def added_as(self, name: str, slot: str) -> tuple[Log, Derivation]:
        log, value = self.log, F.expr(unexpanded(self.sql)).alias(slot)
        slots = {own: f"{slot}_of_{at}" for at, own in enumerate(self.inputs)}
        stages, types, seen = list[Stage](), dict[str, DataType](), []
        for own, own_type in self.inputs.items():
            if (source := log.added.get(own, "")) not in log.stage_types:
                seen.append(F.col(backticked(stand_in(own))).alias(slots[own]))
            elif (plain := arrow_type(own_type.jsonValue())) is None:
                slots[own] = source
            else:
                as_sql = partial(as_seen, self._reading(own, own_type, is_stored=False), plain)
                stages.append(RowStage([source], [slots[own]], as_sql))
                types[slots[own]] = own_type

        made = self.frame.select(value)
        stage = SqlStage(self.sql, slots, [slot], self._has_own_window)
        part = Derivation(name, self.sql, [self._reading(*one) for one in self.inputs.items()])
        try:
            derived = self._in_arrow(name, made)
            readings = [self._reading(one, self.inputs.get(one)) for one in derived.inputs]
            part = replace(part, inputs=readings, tree=to_json(derived.expression))
            if derived.inputs and derived.inputs.keys() <= slots.keys():
                stage = replace(stage, in_arrow=derived.stage(slots, slot))
        except WhyNot as obstacle:
            part = replace(part, why=str(obstacle))

        if self.reads_a_stage:
            types[slot] = made.schema[0].dataType
        else:
            seen.append(value)
        # Spark's own value must stand if a second try might differ, or would see other rows.
        if self.reads_a_stage or stage.in_arrow or self._suits_the_direct_reader(part, made):
            stages.append(stage)
        frame = self.frame.select(*log.frame.columns, *seen)
        return replace(log, frame=frame).computing(stages, types), part

    @property
    def _has_own_window(self) -> bool:
        return has_window(self.sql)

    def _suits_the_direct_reader(self, part: Derivation, made: DataFrame) -> bool:
        is_of_rows = self.inputs and not (self._has_own_window or part.why == _OF_FILES)
        return bool(is_of_rows) and is_repeatable(made)

    def _in_arrow(self, name: str, made: DataFrame) -> Derived:
        """Plan the expression over columns whose origin Spark cannot see, and translate that."""
        if self._has_own_window:
            raise WhyNot("it has a window over other rows")
        if mentions(self.sql, "_metadata"):
            raise WhyNot(_OF_FILES)
        names = {f"_logsieve_{at}": own for at, own in enumerate(self.inputs)}
        schema = StructType([StructField(slot, self.inputs[own]) for slot, own in names.items()])
        opaque = made.sparkSession.range(1).mapInArrow(lambda rows: rows, schema)
        named = opaque.toDF(*map(stand_in, self.inputs))
        return Derived(name, tree_of(named.select(F.expr(unexpanded(self.sql))), names))

    def _reading(self, name: str, seen: DataType | None, is_stored: bool = True) -> Reading:
        """Describe how a column's stored values become those that SQL sees."""
        log = self.log
        column = next((one for one in log.columns if one.name.casefold() == name.casefold()), None)
        kind: Kind = "text" if isinstance(seen, StringType) else "number"
        if not column:
            return Reading(name, kind)
        if column.type == "time" or column.type == "boolean":
            kind = column.type
        markers = () if log.reads_as_stored else log.markers.get(column.name, ())
        if column.from_text and is_stored:
            return replace(Reading.of(column, kind), name=name, missing=column.missing)
        is_iso = column.from_text and column.type == "time"
        return Reading(name, kind, markers, "time" if is_iso else None)
