"""Reads a chunk's scores and segments, for the jobs that judge models."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from logsieve import limits
from logsieve.columns.decode import Coded, read_coded, read_quantity
from logsieve.columns.spec import Column
from logsieve.errors import InputError
from logsieve.kernels.arrays import Floats
from logsieve.state.entries import Entries, Roles, read_entries
from logsieve.state.periods import Periods
from logsieve.state.segments import by_period, by_segment
from logsieve.state.sieve import Sieve
from logsieve.state.tally import Tally


@dataclass(frozen=True)
class Model:
    """One column of scores or predicted classes, or one of probabilities for each class."""

    name: str
    columns: tuple[Column, ...]

    @property
    def names_classes(self) -> bool:
        return self.columns[0].type == "text"


@dataclass(frozen=True)
class Scoring:
    """Which columns hold the label, the scores and the segment."""

    roles: Roles
    models: tuple[Model, ...]
    segment: Sequence[Column] = ()
    # The share of negatives that the models were trained on, if their scores are to be corrected.
    trained_rate: float | None = None
    # Whether a row without a score stays, as an item that the model did not return.
    keep_unscored: bool = False
    # With these, the segments are the days.
    days: Periods | None = None

    @property
    def columns(self) -> list[Column]:
        scores = [column for model in self.models for column in model.columns]
        time = [self.days.column] if self.days else []
        return [*self.roles.columns, *scores, *self.segment, *time]


@dataclass(frozen=True)
class Scored:
    """The rows that every model scored. `scores` is by slot, with a value for each chunk row."""

    tally: Tally
    entries: Entries
    scores: dict[str, Floats]
    classes: dict[str, Coded]
    segments: list[tuple[str, Entries]]


def read_scored(sieve: Sieve, scoring: Scoring) -> Scored:
    scores, classes = {}, {}
    unscored = np.zeros(len(sieve.chunk), bool)
    for model in scoring.models:
        absent = np.zeros(len(sieve.chunk), bool)
        for column in model.columns:
            if model.names_classes:
                coded = classes[column.slot] = read_coded(sieve.chunk, column)
                _refuse_too_many(coded, column)
                absent |= coded.codes == len(coded.keys) - 1
            else:
                scores[column.slot] = _read_score(sieve, column, scoring.trained_rate)
                absent |= np.isnan(scores[column.slot])
        sieve.note(f"no_score:{model.name}", absent)
        unscored |= absent
    if not scoring.keep_unscored:
        sieve.exclude("no_score", unscored)
    if scoring.days:
        periods, entries = scoring.days.read(sieve), read_entries(sieve, scoring.roles)
        segments = by_period(entries, periods, scoring.days)
    else:
        entries = read_entries(sieve, scoring.roles)
        segments = by_segment(sieve, entries, scoring.segment)
    return Scored(sieve.tally, entries, scores, classes, segments)


def _refuse_too_many(coded: Coded, column: Column) -> None:
    if np.count_nonzero(np.bincount(coded.codes)[: len(coded.keys) - 1]) > limits.CLASSES:
        raise InputError(
            f"The score {column.name!r} is text, so it is read as predicted classes, and it has "
            f"more than {limits.CLASSES:,}. If it holds numbers, cast it to a number."
        )


def _read_score(sieve: Sieve, column: Column, trained_rate: float | None) -> Floats:
    score, words = read_quantity(sieve.chunk, column)
    sieve.refuse(f"The score {column.name!r} is not a number", words, column)
    if trained_rate is None:
        return score
    outside = (score < 0) | (score > 1)
    sieve.refuse(f"--trained-rate needs scores in [0, 1]; {column.name!r} is not", outside, column)
    score = np.clip(score, 0, 1)
    return score * trained_rate / (score * trained_rate + (1 - score))
