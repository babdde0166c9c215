"""The nightly job: which dates it reads, and where their states and tables go."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date, timedelta
from itertools import chain
from typing import Any

import pyarrow as pa

from logsieve import session
from logsieve.errors import InputError
from logsieve.jobs.nightly.addresses import address_of
from logsieve.jobs.nightly.day_input import open_day
from logsieve.jobs.nightly.notifying import notify
from logsieve.jobs.nightly.one_date import Night
from logsieve.jobs.nightly.options import NightlySettings
from logsieve.jobs.nightly.tables import TABLES
from logsieve.jobs.result import Result, output_folder
from logsieve.jobs.run import FROM_PYTHON, Launch, Run
from logsieve.jobs.saving import save_report
from logsieve.jobs.tables import Rows
from logsieve.jobs.transform.main import with_fitted
from logsieve.locations import is_table
from logsieve.report.decision import Decision
from logsieve.report.text import dated, run_of
from logsieve.sources.opening import start_spark
from logsieve.state.day import LEAST_DAYS
from logsieve.store.catalog import NightCatalog
from logsieve.store.days import DayStore
from logsieve.store.directories import NightDirectory
from logsieve.store.folders import open_folder, writing


@dataclass(frozen=True)
class Nights:
    """What a run over one date or several found."""

    # The last date's tables. After a backfill, `alerts` holds every date's, with their `date`.
    last: Result
    # By date, the rows of `alerts`.
    alerts: dict[str, Rows]
    # The decisions of every date, if --fail-on may need them.
    decisions: list[Decision]
    # Why --notify could not deliver the alerts, if it could not.
    unsent: str | None


def run_nightly(data: Any, settings: NightlySettings, launch: Launch = FROM_PYTHON) -> Nights:
    by_date, decisions, unsent = dict[str, pa.Table](), list[Decision](), None
    try:
        for result in _run_nights(data, settings, Launch(launch.progress)):
            day = run_of(result.tables)["dates"][-1]
            by_date[day] = dated(result.tables["alerts"], day)
            decisions += result.decisions if settings.fail_on else []
    finally:  # The alerts of the dates that were stored go out even if a later step fails.
        alerts = {day: table.to_pylist() for day, table in by_date.items()}
        if settings.webhook and (news := [*chain(*alerts.values())]):
            unsent = notify(settings.webhook, settings.out or "", news)
    if len(settings.dates) > 1:
        result = Result(
            result.tables | {"alerts": pa.concat_tables(by_date.values())}, session.active()
        )
    return Nights(result, alerts, decisions, unsent)


def _run_nights(data: Any, settings: NightlySettings, launch: Launch) -> Iterator[Result]:
    """Yield the result of each asked date that has rows, as soon as it is published."""
    spark, out, asked = start_spark(data, settings), settings.out or "", settings.dates
    names = [table.name for table in TABLES]
    output: NightCatalog | NightDirectory
    with writing(out):
        if is_table(out):
            output = NightCatalog(spark, out, names)
        else:
            output = NightDirectory(output_folder(spark, out), out, names)
        folder = open_folder(spark, settings.states or output.default_states())
        monitor = {
            role: address_of(spark, given, folder.location(""))
            for role, given in (("out", out), ("input", data))
        }
        store = DayStore(folder, output, monitor, settings.moved)
        store.recover()

    restated = [asked[0] - timedelta(back) for back in range(settings.restate, 0, -1)]
    empty: list[str] = []
    for day in restated + asked:
        run = Run("nightly", data, settings, None, launch)
        with writing(out):
            result = _night(run, data, settings, store, day, empty)
        if not result:
            empty.append(str(day))
            continue
        if day in asked:
            yield result
        with writing(out):
            if settings.keep and day == asked[-1]:
                kept = max(settings.keep, settings.window + settings.restate)
                store.remove_before(str(day - timedelta(kept - 1)))
            if settings.report and day == asked[-1]:
                save_report(output_folder(spark, out), out)
        run.track(result)
    if str(asked[-1]) in empty:
        raise InputError(
            f"The input has no rows of {', '.join(day for day in empty if day >= str(asked[0]))} "
            f"in {settings.date_column!r}, so nothing was stored for that. Run it again once the "
            "log is there."
        )


def _night(
    run: Run, data: Any, settings: NightlySettings, store: DayStore, day: date, empty: list[str]
) -> Result | None:
    """Run one date, and return None if it has no rows. `empty` are the earlier dates without."""
    with run.step("open", "Opening the input"):
        log = open_day(run.spark, data, settings, day)
    if not log:
        return None
    run.log, leaks = with_fitted(log, settings.fitted) if settings.fitted else (log, [])
    run.warnings += leaks
    if settings.keep and max(settings.keep, settings.window + settings.restate) < LEAST_DAYS:
        run.warnings.append(f"--keep leaves under {LEAST_DAYS} days, so no figure can alert.")
    if empty:
        run.warnings.append(f"The input has no rows of {', '.join(empty)}.")
    with store.new_run(str(day), run.id) as directory:
        return Night(run, data, settings, store, day).stored(directory)
