"""An evaluation that also judges each day by itself, in the same scan. Executors run this."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

from logsieve import limits
from logsieve.columns.spec import Column
from logsieve.engine.job import Joined, JoinedJob, Shard
from logsieve.jobs.evaluate.measures.assessment import Assessment
from logsieve.jobs.evaluate.task import EvaluationJob
from logsieve.state.periods import DAY, Periods
from logsieve.state.subjects import SubjectStates


def with_days(whole: EvaluationJob, days: EvaluationJob) -> JoinedJob:
    """Return the job whose result holds the summary of all rows, and then that of each day."""
    return whole.join(days).summarised_by(partial(_without_curves, whole, days))


def _without_curves(
    whole: EvaluationJob, days: EvaluationJob, states: list[SubjectStates], shard: Shard
) -> Joined:
    summary = days.summarise(states[1], shard)
    for by_day in summary.assessments.values():  # Their curves would only burden the driver.
        by_day.update({day: Assessment(found.metrics) for day, found in by_day.items()})
    return Joined([whole.summarise(states[0], shard), summary])


def for_each_day(job: EvaluationJob, time: Column, periods: Periods | None) -> EvaluationJob:
    """Segment by calendar day or whole number, or by the run's periods if there are too many."""
    if periods is None:  # All rows share one instant.
        periods = Periods(time, width=1)
    width = DAY if periods.form or time.type == "time" else 1
    if len({step * periods.width // width for step in periods.steps}) <= limits.SEGMENTS:
        periods = replace(periods, width=width, starts=())
    return replace(job, scoring=replace(job.scoring, days=periods))
