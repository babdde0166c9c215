"""`screen`: scan the log, measure and judge each feature, and write the tables."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from logsieve.jobs.result import Result
from logsieve.jobs.run import FROM_PYTHON, Launch, Run
from logsieve.jobs.screen.options import ScreenSettings
from logsieve.jobs.screen.outcome import screen_outcome
from logsieve.jobs.screen.scans import plan_screen, scan_features
from logsieve.jobs.screen.suggested_transforms import Suggestions
from logsieve.jobs.screen.tables import TABLES
from logsieve.jobs.transform.main import fitted_columns_step, with_fitted


def run_screen(data: Any, settings: ScreenSettings, launch: Launch = FROM_PYTHON) -> Result:
    run = Run("screen", data, settings, TABLES, launch, fitted_columns_step(settings.fitted))
    suggestions = Suggestions(run.log, settings) if settings.write_transforms else None
    if settings.fitted:
        run.log, leaks = with_fitted(run.log, settings.fitted)
        run.warnings += leaks
    found = scan_features(run, plan_screen(run, settings), settings)
    with run.step("pairs", "Comparing pairs"):
        outcomes = [screen_outcome([label], settings) for label in found]
    result = run.finish(outcomes)
    if suggestions:
        [outcome] = outcomes
        suggestions.write(outcome.tables["features"], found[0].job.features, outcome.target.task)
    return result


def kept_columns(features: Any, columns: Iterable[str]) -> list[str]:
    """Return the columns that a screen's pandas table `features` keeps, strongest first."""
    kept = features[features.segment.isna() & features.verdict.isin(["keep", "needed"])]
    return list(dict.fromkeys(kept.feature[kept.feature.isin(list(columns))]))
