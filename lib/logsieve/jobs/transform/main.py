"""`transform fit` and `transform apply`, from top to bottom."""

import os
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from typing import Any

from pyspark.sql import SparkSession

from logsieve.computed.preparing import Step, open_log
from logsieve.engine.scan import known_causes
from logsieve.errors import InputError
from logsieve.features.steps.pipeline import Pipeline
from logsieve.jobs.run import FROM_PYTHON, Launch, Run
from logsieve.jobs.tracking import track_fit
from logsieve.jobs.transform import storage, view
from logsieve.jobs.transform.apply import Applied, reading_notes, transformed, with_transforms
from logsieve.jobs.transform.columns import FittedPipeline
from logsieve.jobs.transform.fit.binding import Binder
from logsieve.jobs.transform.fit.fitting import Fitter
from logsieve.jobs.transform.options import ApplySettings, FitSettings, log_settings
from logsieve.jobs.transform.recipe import with_recipe
from logsieve.jobs.transform.steps import read_step
from logsieve.locations import is_table
from logsieve.redaction import redacted
from logsieve.sources.log import Log
from logsieve.store.catalog import RowCatalog
from logsieve.store.directories import FileDirectory

_LABEL_OPTIONS = (
    "positive",
    "task",
    "weight",
    "negative_rate",
    "folds",
    "unit",
    "label_delay",
    "label_time",
)


class Fitted:
    """The result of `logsieve.transform.fit`. Pass it to `logsieve.transform.apply`."""

    def __init__(self, fitted: FittedPipeline, spark: SparkSession) -> None:
        self._fitted, self._spark = fitted, spark

    @property
    def columns(self) -> list[str]:
        """The names of the new columns: derived, joined, history, and those of the steps."""
        return self._fitted.pipeline.columns

    @property
    def warnings(self) -> list[str]:
        return list(self._fitted.pipeline.record["warnings"])

    def write(self, out: str | os.PathLike[str], overwrite: bool = False) -> None:
        """Write the directory that `apply` and `--fitted` take."""
        directory = FileDirectory(self._spark, os.fspath(out), storage.CONTENT, overwrite)
        with directory.publishing():
            storage.save(self._fitted, directory)
        self._fitted = storage.load(self._spark, directory.path)

    def __repr__(self) -> str:
        return view.describe(self._fitted.pipeline)


def run_fit(data: Any, settings: FitSettings, launch: Launch = FROM_PYTHON) -> Fitted:
    first = [name for step in settings.transforms[:1] for name in read_step(step)[0].columns]
    try:
        run = Run("transform fit", data, log_settings(settings, *first[:1]), [], launch)
    except InputError as mistake:
        lines = [str(mistake), *settings.later_mistakes({"transforms": settings.transforms})]
        raise InputError("\n".join(lines)) from None
    pipeline, label = Binder(run.log, settings).bind()
    run.warnings += [
        f"A server cannot compute {one.name!r}, as {one.why}. It must be passed in with each row."
        for one in pipeline.derivations
        if one.tree is None
    ]
    run.warnings += _unused_options(pipeline, settings)
    run.warnings += reading_notes(run.log, pipeline, pipeline.inputs) + run.log.cautions
    spark, fitter = run.spark, partial(Fitter, run, pipeline, label, settings)
    if settings.out is None:
        fitted = fitter(lambda frame: frame.localCheckpoint()).fit()
    else:
        directory = FileDirectory(spark, settings.out, storage.CONTENT, settings.overwrite)
        with directory.publishing():
            fitted = fitter(storage.checkpoint_in(directory)).fit()
            with run.step("write", "Writing the transforms"):
                storage.save(fitted, directory)
        fitted = storage.load(spark, directory.path)
    if settings.mlflow:
        with run.step("track", "Logging to MLflow"):
            track_fit(
                settings.mlflow, settings.model_dump(), partial(storage.save_for_serving, fitted)
            )
    return Fitted(fitted, spark)


def _unused_options(pipeline: Pipeline, settings: FitSettings) -> list[str]:
    given = [name for name in _LABEL_OPTIONS if getattr(settings, name) is not None]
    if not given or pipeline.supervised_outputs or settings.history:
        return []
    return [f"Only woe and target use {', '.join(given)}, and no step has those ops."]


def run_apply(
    data: Any,
    settings: ApplySettings,
    launch: Launch = FROM_PYTHON,
    fitted: Fitted | None = None,
    fills: bool = False,
) -> Applied:
    """`fills` is for a model that takes no nulls: see `ColumnBuilder`."""
    # Spark starts with Hive support if OUT is a catalog table.
    opening = log_settings(settings).model_copy(update={"out": settings.out})
    run = Run("transform apply", data, opening, None, launch)
    spark = run.spark
    with run.step("open", "Opening the input"):
        loaded = fitted._fitted if fitted else storage.load(spark, settings.fitted or "")
        pipeline = loaded.pipeline
        reading = log_settings(settings, known_name(pipeline))
        log = open_log(spark, data, reading, lambda log: _over_all_rows(log, pipeline))
    out: RowCatalog | FileDirectory | None = None
    if settings.out is not None:
        publisher = RowCatalog if is_table(settings.out) else FileDirectory
        out = publisher(spark, settings.out, "transformed rows", settings.overwrite)
    with out.publishing() if out else nullcontext():
        with run.step("check", "Checking the columns"):
            applied = transformed(log, loaded, settings.has_fitted_rows, fills)
        if out:
            with run.step("write", "Writing the rows"), known_causes(log.description):
                out.stage_rows(applied.frame)
    frame = out.read_rows(applied.frame) if out else applied.frame
    return replace(applied, frame=frame, warnings=redacted(applied.warnings))


def known_name(pipeline: Pipeline) -> str:
    """Return a name that a text file's header must hold, by which the header is found."""
    own = (name for name in pipeline.inputs if name not in pipeline.added)
    return str(pipeline.enriching.get("time") or next(own, ""))


def _over_all_rows(log: Log, pipeline: Pipeline) -> Log:
    """A fit's history must see the rows that --where leaves out."""
    return with_recipe(log, pipeline) if pipeline.enriching or pipeline.joined else log


def fitted_columns_step(fitted: str | None) -> Step | None:
    """Return what a job must do before its --where, if it later calls `with_fitted`."""
    if not fitted:
        return None
    return lambda log: _over_all_rows(log, storage.load(log.frame.sparkSession, fitted).pipeline)


def with_fitted(log: Log, fitted: str) -> tuple[Log, list[str]]:
    """Add the columns of the fit in this directory, as `apply` would. Also return warnings."""
    return with_transforms(log, storage.load(log.frame.sparkSession, fitted))
