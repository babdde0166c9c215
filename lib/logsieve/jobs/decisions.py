"""A run's decisions. Each job has a module `decisions`, whose function `decide` yields its own.

They follow from the tables alone, so a stored run of any release has them.
"""

from collections.abc import Iterator
from dataclasses import replace
from importlib import import_module
from importlib.util import find_spec

from logsieve.errors import counted, percent
from logsieve.report.decision import Decision, Row, say
from logsieve.report.text import Tables, by_label


def decisions_of(tables: Tables) -> list[Decision]:
    """Return the decisions label by label, the most urgent first."""
    found = []
    for own in by_label(tables):
        [run] = own["runs"].to_pylist()
        job = f"logsieve.jobs.{run['command']}"
        # A later release may add a job within the same format.
        of_job = import_module(f"{job}.decisions").decide(own) if find_spec(job) else ()
        found += [replace(one, label=run["label"]) for one in (*of_job, *_cautions(run))]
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
