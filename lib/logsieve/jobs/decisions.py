"""A run's decisions. Each job has a module `decisions`, whose function `decide` yields its own.

They follow from the tables alone, so a stored run of any release has them.
"""

from collections.abc import Iterator
from dataclasses import replace
from importlib import import_module
from importlib.util import find_spec
from typing import Any

from logsieve.errors import counted, percent
from logsieve.report.decision import Decision, Row, say
from logsieve.report.text import Tables, by_label, run_of


def of_job(tables: Tables, module: str, name: str) -> Any:
    """Return something that the run's job defines, or None for a job of a later release."""
    job = f"logsieve.jobs.{run_of(tables)['command']}"
    return getattr(import_module(f"{job}.{module}"), name) if find_spec(job) else None


def decisions_of(tables: Tables) -> list[Decision]:
    """Return the decisions label by label, the most urgent first."""
    decide, found = of_job(tables, "decisions", "decide"), []
    for label, own in by_label(tables).items():
        decided = [*(decide(own) if decide else ()), *_cautions(run_of(own))]
        found += [replace(one, label=label) for one in decided]
    return found


def _cautions(run: Row) -> Iterator[Decision]:
    warnings = [say("{}", warning) for warning in run["warnings"]]
    lead = say("The run gave {}.", counted(len(warnings), "warning"))
    if run["rows_excluded"]:
        share = percent(run["rows_excluded"] / run["rows_read"])
        causes = (f"{rows:,} with {why.replace('_', ' ')}" for why, rows in run["excluded"])
        lead = say("{} of the rows were left out: {}.", share, ", ".join(causes))
    if warnings or run["rows_excluded"]:
        yield Decision("care", "Note", lead, warnings, table="runs")
