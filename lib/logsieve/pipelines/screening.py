"""The screen, from top to bottom."""

from __future__ import annotations

from dataclasses import fields, replace
from typing import Any

from logsieve.config import ScreenSettings, load_settings
from logsieve.errors import InputError
from logsieve.measures.feature import Findings, findings_of, refined
from logsieve.measures.summary import ScreenJob, ScreenSummary
from logsieve.measures.verdict import Thresholds
from logsieve.pipelines.result import Result
from logsieve.pipelines.run import Progress, Run
from logsieve.pipelines.screen_tables import TABLES, screen_tables
from logsieve.sources.roles import choose_features, choose_roles, skipped_columns


def screen(data: Any, label: str | None = None, **options: Any) -> Result:
    """Measure every feature of a log against its label, in one scan.

    `data` is a Spark or pandas DataFrame, a path, a glob, a list of paths, `"table:db.name"` or
    `"sql:SELECT ..."`. The options are those of `logsieve screen --help`, with underscores:
    `screen(df, label="click", negative_rate=0.1, exclude=["id"])`.

    Raises `InputError` for a mistake in the input or the options.
    """
    return run_screen(data, load_settings(ScreenSettings, {"label": label, **options}))


def run_screen(data: Any, settings: ScreenSettings, progress: Progress | None = None) -> Result:
    run = Run("screen", data, settings, TABLES, progress)
    roles, rules = choose_roles(run.log, settings)
    features = choose_features(run.log, settings, taken=roles.columns)

    job = ScreenJob(roles, rules, features, settings.buckets)
    shards = run.scan(job)
    with run.step("measure"):
        summary, target = job.gather(shards)
        findings = [findings_of(feature, summary, target) for feature in features]
    if any(found.is_coarse for found in findings):
        summary = _refine(run, job, summary, findings)
        findings = [findings_of(feature, summary, target) for feature in features]

    with run.step("measure"):
        thresholds = Thresholds(*(getattr(settings, field.name) for field in fields(Thresholds)))
        tables = screen_tables(findings, target, thresholds)
    run.warnings += skipped_columns(run.log, settings)
    run.warnings += [f"Column {f.name!r} {f.reading.note}" for f in findings if f.reading.note]
    run.warnings += [
        f"Column {name!r} holds {marker!r}, read as missing. If it is a value, add --not-missing "
        f"{marker}."
        for name, marker in run.log.marked.items()
        if name in {found.name for found in findings}
    ]
    return run.finish(tables, rules.name, summary.tally, target)


def _refine(
    run: Run, job: ScreenJob, summary: ScreenSummary, findings: list[Findings]
) -> ScreenSummary:
    """Count the columns with a crowded bin again, all in one scan, with finer bins just there."""
    job = replace(job, features=[refined(f.feature, f) for f in findings if f.is_coarse])
    finer, _ = job.gather(run.scan(job, "refine"))
    if finer.tally.rows_used != summary.tally.rows_used:
        raise InputError(
            "The input changed between two scans. Wait until it is written, or cache a DataFrame "
            "that is drawn at random."
        )
    return replace(summary, numbers=summary.numbers | finer.numbers)
