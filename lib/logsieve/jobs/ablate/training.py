"""Runs trials as Spark tasks, each of them once, and compares their losses."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

import numpy as np

from logsieve import session
from logsieve.engine.remote_calls import shared, spread
from logsieve.errors import counted
from logsieve.jobs.run import Run
from logsieve.jobs.screen.outcome import LabelFindings
from logsieve.kernels.arrays import Floats, Ints
from logsieve.models.examples import FOLDS, Examples
from logsieve.models.intervals import ALL, Evidence, Gap, Subset
from logsieve.models.losses import BLOCKS, Losses, Trial
from logsieve.models.packed import Packed
from logsieve.models.trials import Trials
from logsieve.state.segments import WHOLE

_SECONDS_BETWEEN_REPORTS = 15


@dataclass
class Trainer:
    run: Run
    # Runs trials on the executors, and returns each one's losses and idle features.
    train: Callable[[Sequence[Trial]], Iterable[Sequence[Floats]]]
    cores: int
    evidence: Evidence
    _losses: dict[Trial, Floats] = field(default_factory=dict)
    # The features that each trained model split on.
    _used: dict[Trial, Subset] = field(default_factory=dict)
    _seconds: float = 0.0

    @property
    def held_out(self) -> Sequence[int]:
        return self.evidence.held_out

    def splits_for(self, rows: int) -> int:
        """Return how many splits hold out this many rows. It is at least two, if there are two."""
        enough = int(np.searchsorted(np.cumsum(self.held_out), rows)) + 1
        return min(max(enough, 2), len(self.held_out))

    def ensure(self, subsets: Iterable[Subset], splits: int, doing: str, later: int) -> None:
        """Train the subsets on the first `splits`. Up to about `later` trials will follow."""
        subsets = list(dict.fromkeys(subsets))
        due = [(s, at) for at in range(splits) for s in subsets if not self._is_known(s, at)]
        while due:
            done = len(self._used)
            each = self._seconds / max(done, 1)
            title = f"{doing}: {counted(done, 'model')} trained"
            size = 4 * self.cores
            if each:
                title += time_left(each * (len(due) + later))
                size = self.cores * max(int(_SECONDS_BETWEEN_REPORTS / each / self.cores), 1)
            wave, due, start = due[:size], due[size:], time.perf_counter()
            with self.run.step("train", title):
                for trial, (losses, idle) in zip(wave, self.train(wave), strict=True):
                    self._losses[trial] = losses
                    self._used[trial] = trial[0].difference(idle.astype(int).tolist())
            self._seconds += time.perf_counter() - start

    def _is_known(self, subset: Subset, split: int) -> bool:
        """A model that lacks only features which a trained one never split on is that model."""
        if (subset, split) in self._losses:
            return True
        for (larger, at), used in self._used.items():
            if at == split and used <= subset <= larger:
                self._losses[subset, split] = self._losses[larger, split]
                return True
        return False

    def gap(self, above: Subset, below: Subset, splits: int, blocks: slice = ALL) -> Gap:
        a, b = (np.array([self._losses[s, at] for at in range(splits)]) for s in (above, below))
        return self.evidence.gap(a, b, above ^ below, blocks)


@contextmanager
def training(run: Run, trials: Trials, unit: Ints, columns: Sequence[Packed]) -> Iterator[Trainer]:
    """Send the sample to the executors, once for all trials."""
    evidence = Evidence.of(trials.examples, unit, columns)
    losses = Losses(trials, (unit // FOLDS % BLOCKS).astype(np.int8))
    with shared(run.spark, losses) as sent:

        def train(wave: Sequence[Trial]) -> Iterable[Sequence[Floats]]:
            return [np.split(own, [losses.width]) for own in spread(run.spark, sent, wave)]

        yield Trainer(run, train, session.cores(run.spark), evidence)


def units_of(found: LabelFindings, examples: Examples) -> Ints:
    """Return a number for each example, which those of one unit or of one event share."""
    assert found.sample
    columns, has_copies = found.sample.columns, found.scales[WHOLE].rules.copies > 1
    return columns.get("unit", columns["content"] if has_copies else examples.row)


def time_left(seconds: float) -> str:
    return f", up to about {_duration(seconds)} left"


def _duration(seconds: float) -> str:
    if seconds < 90:
        return counted(max(round(seconds, -1), 10), "second")
    return counted(round(seconds / 60), "minute") if seconds < 5_400 else f"{seconds / 3_600:.1f} h"
