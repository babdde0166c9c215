"""A short scan of the label and, if there is one, the baseline's score, before a job's own scan."""

from dataclasses import dataclass

from logsieve.columns.chunk import Chunk
from logsieve.columns.spec import Column
from logsieve.engine.job import Job
from logsieve.state.contract import Statistic
from logsieve.state.entries import Roles, read_entries
from logsieve.state.numbers import Numbers
from logsieve.state.residuals import logit, read_baseline
from logsieve.state.segments import WHOLE
from logsieve.state.sieve import Sieve
from logsieve.state.subjects import SubjectStates


@dataclass(frozen=True)
class PrescanJob(Job[SubjectStates, SubjectStates]):
    roles: Roles
    baseline: Column | None = None

    @property
    def columns(self) -> list[Column]:
        return self.roles.columns + ([self.baseline] if self.baseline else [])

    def accumulate(self, chunk: Chunk) -> SubjectStates:
        sieve, scales = Sieve(chunk), {}
        if self.baseline:
            score = read_baseline(sieve, self.baseline)
            scales = {"score": score, "logit": logit(score)}
        entries = read_entries(sieve, self.roles)
        states: dict[str, dict[str, Statistic]] = {
            name: {WHOLE: Numbers.of_rows(x, entries)} for name, x in scales.items()
        }
        return SubjectStates(sieve.tally, entries.labels, states)
