"""The screen, from top to bottom."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from logsieve.config.loading import load_settings
from logsieve.config.screen import ScreenSettings
from logsieve.pipelines.result import Result
from logsieve.pipelines.run import Progress, Run
from logsieve.pipelines.screen_scan import scan_features
from logsieve.pipelines.screen_tables import TABLES
from logsieve.pipelines.transforming import with_fitted
from logsieve.transforms.suggesting import Suggestions


def screen(data: Any, label: str | Sequence[str] | None = None, **options: Any) -> Result:
    """Measure every feature of a log against its label, in one scan.

    `data` is a Spark or pandas DataFrame, a path, a glob, a list of paths, `"table:db.name"` or
    `"sql:SELECT ..."`. The options are those of `logsieve screen --help`, with underscores:
    `screen(df, label="click", negative_rate=0.1, exclude=["id"])`.

    Raises `InputError` for a mistake in the input or the options.
    """
    return run_screen(data, load_settings(ScreenSettings, {"label": label, **options}))


def run_screen(
    data: Any, settings: ScreenSettings, progress: Progress | None = None, startup: float = 0
) -> Result:
    run = Run("screen", data, settings, TABLES, progress, startup)
    suggestions = Suggestions(run.log, settings) if settings.write_transforms else None
    if settings.fitted:
        run.log, leaks = with_fitted(run.log, settings.fitted)
        run.warnings += leaks
    found = scan_features(run, settings)
    with run.step("pairs"):
        outcomes = [label.outcome(settings) for label in found]
    result = run.finish(outcomes)
    if suggestions:
        [outcome] = outcomes
        suggestions.write(outcome.tables["features"], found[0].job.features, outcome.target.task)
    return result
