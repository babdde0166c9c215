"""The nightly job: which days it reads, and where they go."""

from __future__ import annotations

from collections.abc import Iterator
from datetime import date, timedelta
from typing import Any

from logsieve.errors import InputError
from logsieve.jobs.diversity import main as diversity
from logsieve.jobs.evaluate import main as evaluate
from logsieve.jobs.nightly.day_input import open_day
from logsieve.jobs.nightly.one_date import Night
from logsieve.jobs.nightly.options import NightlySettings
from logsieve.jobs.result import Result, output_folder
from logsieve.jobs.run import Progress, Run
from logsieve.jobs.screen import tables as screen
from logsieve.locations import is_table
from logsieve.options.loading import load_settings
from logsieve.report.saving import save_report
from logsieve.sources.opening import start_spark
from logsieve.store.catalog import DatedCatalog
from logsieve.store.dated import DatedFolder
from logsieve.store.days import DayStore
from logsieve.store.folders import open_folder, writing

TABLES = (*screen.TABLES, *evaluate.TABLES, *diversity.TABLES, "alerts", "daily", "runs")
# How many of the newest dates are looked over for what a killed run left.
_SETTLED_DATES = 60


def nightly(data: Any, label: str | None = None, **options: Any) -> Result:
    """Read one day of a log, store its states, and write the tables of the window that it ends.

    `data` is as for `screen`. The options are those of `logsieve nightly --help`:
    `nightly("logs/", label="click", date="2024-05-01", date_column="dt", window=7, out="sieve/")`.

    Returns the last date's tables. `runs.failed_on` lists its alerts that `fail_on` names.
    """
    settings = load_settings(NightlySettings, {"label": label, **options})
    for result in run_nights(data, settings):
        last = result
    return last


def run_nights(
    data: Any, settings: NightlySettings, progress: Progress | None = None
) -> Iterator[Result]:
    """Yields each asked date that has rows, once it is published."""
    if progress:
        progress("start", None, "")
    spark, out, asked = start_spark(data, settings), settings.out or "", settings.dates
    shelf: DatedCatalog | DatedFolder
    with writing(out):
        if is_table(out):
            shelf = DatedCatalog(spark, out, TABLES)
        else:
            shelf = DatedFolder(output_folder(spark, out), out, TABLES)
        store = DayStore(open_folder(spark, settings.states or shelf.states))
        store.settle(store.dates()[-_SETTLED_DATES:], shelf.replace)

    restated = [asked[0] - timedelta(back) for back in range(settings.restate, 0, -1)]
    empty: list[str] = []
    for day in restated + asked:
        with writing(out):
            result = _night(data, settings, store, day, progress, empty)
            store.settle([str(day)], shelf.replace)
            if result and settings.report and day == asked[-1]:
                save_report(output_folder(spark, out), out)
        if result and day in asked:
            yield result
    if str(asked[-1]) in empty:
        raise InputError(
            f"The input has no rows of {', '.join(day for day in empty if day >= str(asked[0]))} "
            f"in {settings.date_column!r}, so nothing was stored for that. Run it again once the "
            "log is there."
        )


def _night(
    data: Any,
    settings: NightlySettings,
    store: DayStore,
    day: date,
    progress: Progress | None,
    empty: list[str],
) -> Result | None:
    """Adds the date to `empty` if it has no rows."""
    run = Run("nightly", data, settings, None, progress)
    with run.step("open"):
        log = open_day(run.spark, data, settings, day)
    result = None
    if log:
        run.log = log
        if empty:
            run.warnings.append(f"The input has no rows of {', '.join(empty)}.")
        directory = store.begin(str(day), run.id)
        try:
            result = Night(run, settings, store, day).stored(directory)
        finally:
            if not result:
                store.abandon(directory)
        if result and store.standing(str(day)) != directory:
            store.abandon(directory)
            raise InputError(f"A later run for {day} has ended first, and its results stand.")
    empty += [str(day)] * (not result)
    return result
