"""Adds a fitted pipeline's columns to a log."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import partial

from pyspark.sql import DataFrame
from pyspark.sql.pandas.types import from_arrow_type

from logsieve.columns.spec import FLAW_SLOT, Column, slot_at
from logsieve.engine.flow import frame_of
from logsieve.engine.scan import scan
from logsieve.engine.sinks import TO_DRIVER
from logsieve.errors import InputError, listing
from logsieve.features.steps.inputs import as_typed, type_for
from logsieve.features.steps.pipeline import Pipeline
from logsieve.jobs.transform.columns import FittedPipeline, Steps, with_stage
from logsieve.jobs.transform.fit.task import FitJob
from logsieve.jobs.transform.held_out.recognising import Recognised, recognise
from logsieve.jobs.transform.recipe import with_recipe
from logsieve.measures.inferred_type import check_words
from logsieve.options.features import Features
from logsieve.sources.features import reading_warnings
from logsieve.sources.log import Log
from logsieve.sources.roles import refuse_ambiguous
from logsieve.state.spellings import Spellings


@dataclass(frozen=True)
class Applied:
    frame: DataFrame
    columns: list[str]
    warnings: list[str]
    # How many rows took part in the fit, and so got woe and target that were made without them.
    held_out: int


def with_transforms(log: Log, fitted: FittedPipeline) -> tuple[Log, list[str]]:
    """Return the log with the new columns, for any job to scan, and the warnings."""
    pipeline = fitted.pipeline
    # A fit of format 1 does not know its rows, so if it has folds, all rows count as such.
    found = _prepare(log, fitted, None if pipeline.held_out else bool(pipeline.folds))
    steps = Steps(found.log, fitted, found.fold)
    steps.add(pipeline.outputs)
    columns = [*found.log.columns, *map(steps.column, pipeline.outputs)]
    unwanted = {*pipeline.added, *pipeline.outputs} - {*pipeline.columns, *found.log.time_names}
    log = replace(steps.log, columns=[column for column in columns if column.name not in unwanted])
    if pipeline.held_out or pipeline.folds or not pipeline.supervised_outputs:
        return log, found.warnings
    return log, [
        f"An earlier release fitted {listing(pipeline.supervised_outputs, 3)} to the label without "
        "folds. On the rows of that fit they leak it, so fit again."
    ]


def transformed(log: Log, fitted: FittedPipeline, out_of_fold: bool | None, fills: bool) -> Applied:
    """Make a frame of the log's own columns and the new ones."""
    pipeline = fitted.pipeline
    found = _prepare(log, fitted, out_of_fold)
    steps = Steps(found.log, fitted, found.fold, fills)
    outputs = [name for name in pipeline.outputs if name in pipeline.columns]
    steps.add(outputs)
    # The text columns that a transform reads as numbers.
    read = [name for one in pipeline.transforms if one.reads == "number" for name in one.columns]
    numeric = {}
    for column in (steps.column(name) for name in read if name in pipeline.inputs):
        slot, reading = steps.source(
            next(n for n in read if n.casefold() == column.name.casefold())
        )
        if column.from_text or column.type == "text":
            is_digits = column.type == "integer" and column.name not in log.worded
            own = replace(reading, kind="number") if is_digits else reading
            numeric[column.name] = replace(own.parser, name=column.name, slot=slot, from_text=True)

    slots = _own_columns(found.log, pipeline)
    log, typed, warnings = with_text_typed(steps.log, pipeline, slots, numeric)
    if FLAW_SLOT in log.frame.columns:
        warnings += reading_notes(log, pipeline, [])
    slots |= typed | {name: steps.column(name).slot for name in outputs}
    frame = frame_of(log, list(dict.fromkeys(slots.values())))
    frame = frame.selectExpr(*slots.values()).toDF(*slots)
    return Applied(frame, pipeline.columns, warnings + found.warnings + log.cautions, found.rows)


def with_text_typed(
    log: Log, pipeline: Pipeline, names: Collection[str], numeric: dict[str, Column]
) -> tuple[Log, dict[str, str], list[str]]:
    """Give a text file's columns the type of all their values, unless they must stay text.

    Return the new slot of each of these columns that has one, and warnings. `numeric` has the
    columns that must hold numbers.
    """
    decoded = [c for c in log.columns if c.shape == "single" and c.decoded and c.name in names]
    checked, as_text = dict(numeric), {*log.worded, *log.ambiguous}
    for column in decoded:
        if fitted := pipeline.inputs.get(column.name):
            own = [one for one in column.missing if one not in pipeline.not_missing]
            column = replace(column, missing=tuple(dict.fromkeys([*own, *fitted.missing])))
            as_text |= (
                {column.name} if fitted.kind == "text" and column.name not in numeric else set()
            )
        if not column.from_text:
            as_text.add(column.name)
        as_words = replace(column, type="text", from_text=False)
        checked.setdefault(column.name, as_words if column.name in as_text else column)
    spellings, warnings = _check_text(log, list(checked.values())) if checked else ({}, [])
    warnings += check_words({name: spellings[name] for name in numeric})

    slots = {}
    for column in decoded:
        spec = replace(checked[column.name], type=column.type, from_text=column.from_text)
        own_type = type_for(spec, None if column.name in as_text else spellings[column.name])
        slots[column.name], convert = f"{column.slot}_typed", partial(as_typed, spec, own_type)
        log = with_stage(log, slots[column.name], from_arrow_type(own_type), convert, column.slot)
    return log, slots, warnings


def reading_notes(log: Log, pipeline: Pipeline, names: Collection[str]) -> list[str]:
    """Return warnings about how the named columns were read. No names means all columns."""
    marked = {
        name: marker
        for name, marker in log.marked.items()
        if not (name in pipeline.inputs and marker in pipeline.not_missing)
    }
    return reading_warnings(replace(log, marked=marked), Features(features=list(names)))


def _prepare(log: Log, fitted: FittedPipeline, out_of_fold: bool | None) -> Recognised:
    """Add the fit's derived columns, refuse unsuitable columns, and look for the fit's rows."""
    pipeline = fitted.pipeline
    log = with_recipe(log, pipeline)
    needed = [
        name for one in pipeline.transforms for name in one.columns if name in pipeline.inputs
    ]
    needed += pipeline.folds.columns if out_of_fold and pipeline.folds else []
    mistakes = []
    for name in dict.fromkeys(needed):
        try:
            column = log.single(name, "--fitted")
            if pipeline.inputs[name].kind != "text":
                refuse_ambiguous(log, [column])
        except InputError as mistake:
            mistakes.append(str(mistake))
    present = {name.casefold() for name in log.names}
    if taken := [name for name in pipeline.outputs if name.casefold() in present]:
        mistakes.append(
            f"The input has {listing(taken)} already, which the transforms would add. Apply them "
            "to the log as it was, or rename those columns."
        )
    if mistakes:
        raise InputError("\n".join(mistakes))
    return recognise(log, fitted, out_of_fold)


def _own_columns(log: Log, pipeline: Pipeline) -> dict[str, str]:
    """Return the slots of the log's columns, and of those that the recipe adds, by name."""
    names = log.frame.select(*log.view()).columns
    uses = Counter(name.casefold() for name in names)
    if repeated := dict.fromkeys(name for name in names if uses[name.casefold()] > 1):
        raise InputError(f"Several columns are named {listing(repeated)}. Rename one.")
    slots = {name: slot_at(place) for place, name in enumerate(names)}
    # A partition directory such as hour=07 keeps its spelling.
    slots |= {c.name: c.slot for c in log.columns if c.from_text and c.name in slots}
    for name, slot in log.added.items():
        # A derived struct gives its fields.
        fields = [c for c in log.columns if c.slot.startswith(f"{slot}_") and name in log.derived]
        if name in pipeline.columns or name not in pipeline.added:
            slots |= {c.name: c.slot for c in fields} or {name: slot}
    return slots


def _check_text(log: Log, columns: Sequence[Column]) -> tuple[dict[str, Spellings], list[str]]:
    """Scan the text columns: only all rows show whether a file is intact, and its true types."""
    job = FitJob([], columns)
    [summary] = scan(log, job, TO_DRIVER, reader="auto", shards=1, size=None).results
    summary.tally.refuse_if_unusable()
    unseen = summary.tally.unseen
    late = f"The fields {listing(unseen)} first appear far down the file, and were not written."
    return summary.spellings, [f"{late} Name each with --json-field."] if unseen else []
