"""Adds a fitted pipeline's columns to a log."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from pyspark.sql import Column as Expression
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from logsieve.columns.spec import FLAW_SLOT, UNSEEN_SLOT, Column
from logsieve.engine.scan import scan
from logsieve.engine.sinks import TO_DRIVER
from logsieve.errors import InputError, listing
from logsieve.jobs.transform.fit.fitting import check_words
from logsieve.jobs.transform.fit.task import FitJob
from logsieve.jobs.transform.held_out.recognising import Recognised, recognise
from logsieve.jobs.transform.pipeline import FittedPipeline, Pipeline
from logsieve.jobs.transform.recipe import with_recipe
from logsieve.jobs.transform.sql.columns import ColumnBuilder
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
    log, found = _prepare(log, fitted, None if pipeline.held_out else bool(pipeline.folds))
    builder = ColumnBuilder(log, fitted, found.fold)
    columns = [*log.columns, *(builder.column(name).spec for name in pipeline.outputs)]
    unjoined = log.frame if found.rows and log.unjoined is None else log.unjoined
    log = replace(log, frame=builder.query.frame(), columns=columns, unjoined=unjoined)
    if pipeline.held_out or pipeline.folds or not pipeline.supervised_outputs:
        return log, found.warnings
    return log, [
        f"An earlier release fitted {listing(pipeline.supervised_outputs, 3)} to the label without "
        "folds. On the rows of that fit they leak it, so fit again."
    ]


def transformed(log: Log, fitted: FittedPipeline, out_of_fold: bool | None, fills: bool) -> Applied:
    """Make a frame of the log's own columns and the new ones."""
    pipeline = fitted.pipeline
    log, found = _prepare(log, fitted, out_of_fold)
    builder = ColumnBuilder(log, fitted, found.fold, fills)
    # The text columns that a transform reads as numbers.
    read = [name for one in pipeline.transforms if one.reads == "number" for name in one.columns]
    specs = [builder.column(name).spec for name in read if name in pipeline.inputs]
    numeric = {s.name: replace(s, from_text=True) for s in specs if s.from_text or s.type == "text"}
    # A text file's columns are written in the type of their values, unless they must stay text.
    decoded = [column.name for column in log.columns if column.shape == "single" and column.decoded]
    typed, checked = set(), dict(numeric)
    for name in decoded:
        column = builder.column(name)
        may_be_typed = column.spec.from_text and (column.kind != "text" or name in numeric)
        if may_be_typed and name not in log.worded and name not in log.ambiguous:
            typed.add(name)
            checked[name] = column.spec
        elif name not in numeric:
            checked[name] = replace(column.spec, type="text", from_text=False)

    spellings, warnings = _check_text(log, list(checked.values())) if checked else ({}, [])
    warnings += check_words({name: spellings[name] for name in numeric})
    if FLAW_SLOT in log.frame.columns:
        warnings += reading_notes(log, pipeline, [])

    columns = _own_columns(log)
    for name in decoded:
        sql = builder.column(name).as_output(spellings[name] if name in typed else None)
        columns[name] = F.expr(sql).alias(name)
    outputs = [builder.column(name).spec.slot for name in pipeline.outputs]
    frame = builder.query.frame(unwanted=[FLAW_SLOT, UNSEEN_SLOT]).select(
        *columns.values(), *outputs
    )
    frame = frame.toDF(*columns, *pipeline.outputs)
    return Applied(frame, pipeline.outputs, warnings + found.warnings + log.cautions, found.rows)


def reading_notes(log: Log, pipeline: Pipeline, names: Collection[str]) -> list[str]:
    """Return warnings about how the named columns were read. No names means all columns."""
    marked = {
        name: marker
        for name, marker in log.marked.items()
        if not (name in pipeline.inputs and marker in pipeline.not_missing)
    }
    return reading_warnings(replace(log, marked=marked), Features(features=list(names)))


def _prepare(log: Log, fitted: FittedPipeline, out_of_fold: bool | None) -> tuple[Log, Recognised]:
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
    return log, recognise(log, fitted, out_of_fold)


def _added(log: Log) -> dict[str, Expression]:
    """Return the columns that `Log.view` leaves out. A derived struct gives its fields."""
    slots = {c.name: c.slot for c in log.columns if c.slot.startswith("_logsieve_derived_")}
    slots = {name: slot for name, slot in log.added.items() if name not in log.derived} | slots
    return {name: F.col(slot).alias(name) for name, slot in slots.items()}


def _own_columns(log: Log) -> dict[str, Expression]:
    view = log.view()
    names = log.frame.select(*view).columns
    uses = Counter(name.casefold() for name in names)
    if repeated := dict.fromkeys(name for name in names if uses[name.casefold()] > 1):
        raise InputError(f"Several columns are named {listing(repeated)}. Rename one.")
    columns = dict(zip(names, view, strict=True))
    # A partition directory such as hour=07 keeps its spelling.
    from_text = (column for column in log.columns if column.from_text and column.name in columns)
    return columns | {c.name: F.col(c.slot).alias(c.name) for c in from_text} | _added(log)


def _check_text(log: Log, columns: Sequence[Column]) -> tuple[dict[str, Spellings], list[str]]:
    """Scan the text columns: only all rows show whether a file is intact, and its true types."""
    job = FitJob([], columns)
    [summary] = scan(log, job, TO_DRIVER, reader="auto", shards=1, size=None).results
    summary.tally.refuse_if_unusable()
    unseen = summary.tally.unseen
    late = f"The fields {listing(unseen)} first appear far down the file, and were not written."
    return summary.spellings, [f"{late} Name each with --json-field."] if unseen else []
