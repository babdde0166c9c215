"""`transform fit` and `transform apply`, from top to bottom."""

from __future__ import annotations

import os
from contextlib import nullcontext
from dataclasses import dataclass, replace
from typing import Any

from pyspark.sql import DataFrame, SparkSession

from logsieve.engine.scan import Scanned, known_causes
from logsieve.errors import InputError
from logsieve.jobs.run import FROM_PYTHON, Launch, Run
from logsieve.jobs.transform import storage, view
from logsieve.jobs.transform.apply import leak_warnings, notes_on, transformed, with_transforms
from logsieve.jobs.transform.fit.fitting import Fit, Learnt
from logsieve.jobs.transform.fit.planning import Plan, plan
from logsieve.jobs.transform.fit.task import FitJob, FitSummary
from logsieve.jobs.transform.options import ApplySettings, FitSettings, for_opening
from logsieve.jobs.transform.recipe import SUPERVISED, Recipe
from logsieve.jobs.transform.steps import read_step
from logsieve.jobs.transform.vocabularies import Keep, ToVocabularies
from logsieve.sources.log import Log
from logsieve.sources.opening import open_log
from logsieve.store.folders import unglobbed
from logsieve.store.staging import Stage

_SCANS = {
    "scan": "Scanning",
    "chain": "Scanning again, for steps that use fitted columns",
    "refine": "Scanning again, for columns with crowded values",
}
_OF_THE_LABEL = ("positive", "task", "weight", "negative_rate", "folds", "unit")


class Fitted:
    """What `logsieve.transform.fit` learnt. Give it to `logsieve.transform.apply`."""

    def __init__(self, learnt: Learnt, spark: SparkSession) -> None:
        self._learnt, self._spark = learnt, spark

    @property
    def columns(self) -> list[str]:
        """The names of the new columns."""
        return self._learnt.recipe.outputs

    @property
    def warnings(self) -> list[str]:
        return list(self._learnt.recipe.record["warnings"])

    def write(self, out: str | os.PathLike[str], overwrite: bool = False) -> None:
        """Write the directory that `apply` and `--fitted` take."""
        stage = Stage(self._spark, os.fspath(out), storage.CONTENT, overwrite)
        with stage.writing():
            storage.save(self._learnt, stage)
        self._learnt = storage.load(self._spark, stage.target)

    def __repr__(self) -> str:
        return view.of_fit(self._learnt.recipe)


@dataclass(frozen=True)
class Applied:
    frame: DataFrame
    columns: list[str]
    warnings: list[str]


def run_fit(data: Any, settings: FitSettings, launch: Launch = FROM_PYTHON) -> Fitted:
    first = [name for step in settings.transforms[:1] for name in read_step(step)[0].columns]
    try:
        run = Run("transform fit", data, for_opening(settings, *first[:1]), [], launch)
    except InputError as mistake:
        lines = [str(mistake), *settings.later_mistakes({"transforms": settings.transforms})]
        raise InputError("\n".join(lines)) from None
    spark, planned = run.spark, plan(run.log, settings)
    if settings.out is None:
        return Fitted(_fit(run, planned, settings, lambda frame: frame.localCheckpoint()), spark)
    stage = Stage(spark, settings.out, storage.CONTENT, settings.overwrite)
    with stage.writing():
        learnt = _fit(run, planned, settings, storage.keeping_in(stage))
        with run.step("write", "Writing the transforms"):
            storage.save(learnt, stage)
    return Fitted(storage.load(spark, stage.target), spark)


def _fit(run: Run, planned: Plan, settings: FitSettings, keep: Keep) -> Learnt:
    def scan(log: Log, job: FitJob, purpose: str) -> Scanned[FitSummary]:
        # Level counts grow with the log. Histograms do not.
        growth = 1 if any(ask.state == "levels" for ask in job.asks) else 0.1
        sink = ToVocabularies(keep)
        scanned = run.scan(job, purpose, sink, log=log, growth=growth, doing=_SCANS[purpose])
        if mistakes := [summary.mistake for summary in scanned.results if summary.mistake]:
            raise InputError(min(mistakes))
        return scanned

    learnt = Fit(run.log, planned, scan, keep, settings.seed).run()
    recipe = learnt.recipe
    warnings = [
        *_idle_options(recipe, settings),
        *notes_on(run.log, recipe, recipe.inputs),
        *recipe.record["warnings"],
    ]
    record = {"input": run.log.description, **recipe.record}
    record |= {"scans": run.scans, "warnings": warnings}
    return replace(learnt, recipe=replace(recipe, record=record))


def _idle_options(recipe: Recipe, settings: FitSettings) -> list[str]:
    idle = [name for name in _OF_THE_LABEL if getattr(settings, name) is not None]
    if not idle or any(one.op in SUPERVISED for one in recipe.transforms):
        return []
    return [f"Only woe and target use {', '.join(idle)}, and no step has those ops."]


def run_apply(
    data: Any,
    settings: ApplySettings,
    launch: Launch = FROM_PYTHON,
    fitted: Fitted | None = None,
) -> Applied:
    run = Run("transform apply", data, for_opening(settings), None, launch)
    spark = run.spark
    with run.step("open"):
        learnt = fitted._learnt if fitted else storage.load(spark, settings.fitted or "")
        log = open_log(spark, data, for_opening(settings, next(iter(learnt.recipe.inputs))))
    if settings.out_of_fold and leak_warnings(learnt.recipe):
        raise InputError("--out-of-fold needs a fit with folds. Fit again with --unit or --folds.")
    stage = None
    if settings.out is not None:
        stage = Stage(spark, settings.out, "transformed rows", settings.overwrite)
    with stage.writing() if stage else nullcontext():
        with run.step("check", "Checking the columns"):
            frame, warnings = transformed(log, learnt, settings.out_of_fold)
        if stage:
            with run.step("write", "Writing the rows"), known_causes(log.description):
                frame.write.mode("append").parquet(stage.path)
    if stage:
        frame = spark.read.schema(frame.schema).parquet(unglobbed(stage.target))
    return Applied(frame, learnt.recipe.outputs, warnings)


def with_fitted(log: Log, fitted: str) -> tuple[Log, list[str]]:
    """The log with the columns of the fit in this directory, for a job that judges them.

    woe and target are out of fold, if the fit has folds. Also return warnings.
    """
    learnt = storage.load(log.frame.sparkSession, fitted)
    return with_transforms(log, learnt, out_of_fold=True), leak_warnings(learnt.recipe)
