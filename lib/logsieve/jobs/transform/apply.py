"""Adds a fit's columns to a log."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import replace

from pyspark.sql import Column as Expression
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from logsieve.columns.spec import FLAW_SLOT, Column
from logsieve.engine.scan import scan
from logsieve.engine.shipping import ship_package
from logsieve.engine.sinks import TO_DRIVER
from logsieve.errors import InputError, listing
from logsieve.jobs.transform.fit.fitting import Learnt
from logsieve.jobs.transform.fit.task import FitJob
from logsieve.jobs.transform.recipe import SUPERVISED, Recipe
from logsieve.jobs.transform.sql.sheet import Sheet
from logsieve.jobs.transform.text_checks import as_typed, stray_words
from logsieve.options.features import Features
from logsieve.sources.failures import reading_mistakes
from logsieve.sources.features import reading_warnings
from logsieve.sources.log import Log
from logsieve.sources.roles import refuse_ambiguous
from logsieve.sources.typed import with_typed_columns
from logsieve.state.spellings import Spellings


def with_transforms(log: Log, learnt: Learnt, out_of_fold: bool) -> Log:
    """The log with the new columns, for any job to scan. Nothing is read or written."""
    log, sheet = _opened(log, learnt, out_of_fold)
    made = [sheet.source(name).column for name in learnt.recipe.outputs]
    return replace(
        log,
        frame=sheet.query.frame(),
        columns=[*log.columns, *made],
        parquet_files=[],
        why_not_files="--fitted adds columns",
    )


def transformed(log: Log, learnt: Learnt, out_of_fold: bool) -> tuple[DataFrame, list[str]]:
    """The log's own columns and the new ones, under their names. Also return warnings."""
    recipe = learnt.recipe
    log, sheet = _opened(log, learnt, out_of_fold)
    is_text_file = FLAW_SLOT in log.frame.columns
    sources = {
        column.name: sheet.source(column.name)
        if column.name in recipe.inputs
        else sheet.unfitted(column, "number")
        for column in log.columns
        if is_text_file and column.shape == "single" and column.decoded
    }
    numeric = {
        source.column.name: source.column
        for one in recipe.transforms
        for name in one.columns
        if one.reads == "number" and name in recipe.inputs
        if (source := sheet.source(name)).column.from_text or source.column.type == "text"
    }
    typed = {
        name
        for name, source in sources.items()
        if source.column.from_text and (source.kind != "text" or name in numeric)
        if name not in log.worded and name not in log.ambiguous
    }
    checked = [replace(column, from_text=True) for column in numeric.values()] + [
        replace(source.column, from_text=True)
        if name in typed
        else replace(source.column, type="text", from_text=False)
        for name, source in sources.items()
        if name not in numeric
    ]
    spellings, warnings = _check(log, checked) if checked else ({}, [])
    warnings += stray_words({name: spellings[name] for name in numeric})
    warnings += notes_on(log, recipe, []) if is_text_file else []

    columns = _own_columns(log)
    for name, source in sources.items():
        sql = as_typed(source, spellings[name] if name in typed else None)
        columns[name] = F.expr(sql).alias(name)
    made = [sheet.source(name).column.slot for name in recipe.outputs]
    frame = sheet.query.frame().select(*columns.values(), *made)
    return frame.toDF(*columns, *recipe.outputs), warnings


def notes_on(log: Log, recipe: Recipe, names: Collection[str]) -> list[str]:
    """What the user should know of how these columns were read. With no names, of all."""
    marked = {
        name: marker
        for name, marker in log.marked.items()
        if not (name in recipe.inputs and marker in recipe.not_missing)
    }
    return reading_warnings(replace(log, marked=marked), Features(features=list(names)))


def leak_warnings(recipe: Recipe) -> list[str]:
    """For a job that judges the new columns against the label."""
    leaky = [name for one in recipe.transforms if one.op in SUPERVISED for name in one.outputs]
    if recipe.folds or not leaky:
        return []
    return [
        f"The columns {listing(leaky, 3)} were fitted to the label without folds. On the rows of "
        "that fit they leak it: fit with --unit or --folds."
    ]


def _opened(log: Log, learnt: Learnt, out_of_fold: bool) -> tuple[Log, Sheet]:
    recipe = learnt.recipe
    log = _with_derived(log, recipe.derive)
    needed = [name for one in recipe.transforms for name in one.columns if name in recipe.inputs]
    needed += recipe.folds.columns if out_of_fold and recipe.folds else []
    mistakes = []
    for name in dict.fromkeys(needed):
        try:
            column = log.single(name, "--fitted")
            refuse_ambiguous(log, [column] * (recipe.inputs[name].kind != "text"))
        except InputError as mistake:
            mistakes.append(str(mistake))
    present = {name.casefold() for name in log.names}
    if taken := [name for name in recipe.outputs if name.casefold() in present]:
        mistakes.append(
            f"The input has {listing(taken)} already, which the transforms would add. Apply them "
            "to the log as it was, or rename those columns."
        )
    if mistakes:
        raise InputError("\n".join(mistakes))
    ship_package(log.frame.sparkSession)
    return log, Sheet(log, recipe, learnt.tables, out_of_fold)


def _with_derived(log: Log, derive: Sequence[str]) -> Log:
    """Compute the fit's --derive columns again, unless the log has them."""
    for index, given in enumerate(derive):
        name, _, sql = (part.strip() for part in given.partition("="))
        if not log.matching(name):
            slot = f"_logsieve_refitted_{index}"
            with reading_mistakes(f"the fit's --derive {name}", "use"):
                named = log.frame.select("*", *log.view(), *_derived(log).values())
                frame = named.select(*log.frame.columns, F.expr(sql).alias(slot))
                log = with_typed_columns(replace(log, frame=frame), [name], [slot])
    return log


def _derived(log: Log) -> dict[str, Expression]:
    """`view` lacks them."""
    return {
        column.name: F.col(column.slot).alias(column.name)
        for column in log.columns
        if column.slot.startswith(("_logsieve_derived_", "_logsieve_refitted_"))
    }


def _own_columns(log: Log) -> dict[str, Expression]:
    view = log.view()
    names = log.frame.select(*view).columns
    if len({name.casefold() for name in names}) < len(names):
        lowered = [name.casefold() for name in names]
        repeated = dict.fromkeys(name for name in names if lowered.count(name.casefold()) > 1)
        raise InputError(f"Several columns are named {listing(repeated)}. Rename one.")
    columns = dict(zip(names, view, strict=True))
    # A directory such as hour=07 keeps its spelling.
    from_text = (column for column in log.columns if column.from_text and column.name in columns)
    return columns | {c.name: F.col(c.slot).alias(c.name) for c in from_text} | _derived(log)


def _check(log: Log, columns: Sequence[Column]) -> tuple[dict[str, Spellings], list[str]]:
    """Only all its rows tell whether a text file is whole, and which columns hold numbers."""
    [summary] = scan(
        log, FitJob([], columns), TO_DRIVER, reader="auto", shards=1, size=None
    ).results
    summary.tally.refuse_if_unusable()
    unseen = summary.tally.unseen
    late = f"The fields {listing(unseen)} first appear far down the file, and were not written."
    return summary.spellings, [f"{late} Name each with --json-field."] * bool(unseen)
