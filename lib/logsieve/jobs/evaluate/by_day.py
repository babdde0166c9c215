"""An evaluation that also judges each day by itself, in the same scan. Executors run this."""

from __future__ import annotations

from dataclasses import dataclass, replace

from logsieve import limits
from logsieve.columns.chunk import Chunk
from logsieve.columns.spec import Column
from logsieve.engine.job import Job, Shard
from logsieve.jobs.evaluate.measures.assessment import Assessment
from logsieve.jobs.evaluate.task import EvaluationJob, EvaluationSummary
from logsieve.state.codec import Storable
from logsieve.state.periods import DAY, Periods
from logsieve.state.subjects import LabelStates


@dataclass(frozen=True)
class WithDays(Storable, tag="WithDays"):
    whole: EvaluationSummary
    days: EvaluationSummary


@dataclass(frozen=True)
class ByDayJob(Job[LabelStates, WithDays]):
    whole: EvaluationJob
    days: EvaluationJob

    @property
    def columns(self) -> list[Column]:
        return self.days.columns

    def accumulate(self, chunk: Chunk) -> LabelStates:
        return LabelStates([job.accumulate(chunk) for job in (self.whole, self.days)])

    def summarise(self, state: LabelStates, shard: Shard) -> WithDays:
        days = self.days.summarise(state.by_label[1], shard)
        for by_day in days.assessments.values():  # Their curves would only burden the driver.
            by_day.update({day: Assessment(found.metrics) for day, found in by_day.items()})
        return WithDays(self.whole.summarise(state.by_label[0], shard), days)


def for_each_day(job: EvaluationJob, time: Column, periods: Periods | None) -> EvaluationJob:
    """Segment by calendar day or whole number, or by the run's periods if there are too many."""
    if periods is None:  # All rows share one instant.
        periods = Periods(time, width=1)
    width = DAY if periods.form or time.type == "time" else 1
    if len({step * periods.width // width for step in periods.steps}) <= limits.SEGMENTS:
        periods = replace(periods, width=width, starts=())
    return replace(job, scoring=replace(job.scoring, days=periods))
