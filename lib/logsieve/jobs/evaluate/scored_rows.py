"""Reads a chunk's scores, segments and units, for the jobs that judge models."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from logsieve import limits
from logsieve.columns.chunk import Chunk
from logsieve.columns.decode import Coded, read_coded, read_hashes, read_quantity
from logsieve.columns.spec import Column
from logsieve.errors import InputError
from logsieve.kernels.arrays import Floats, Ints
from logsieve.kernels.hashing import mixed, seeded_by
from logsieve.state.entries import Entries, Roles, read_entries
from logsieve.state.segments import by_segment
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
    roles: Roles
    models: tuple[Model, ...]
    segment: Column | None = None
    # The share of negatives that the models were trained on, if their scores are to be corrected.
    trained_rate: float | None = None
    # A row without a score stays, as an item that the model did not return.
    keep_unscored: bool = False

    @property
    def columns(self) -> list[Column]:
        scores = [column for model in self.models for column in model.columns]
        return [*self.roles.columns, *scores, *filter(None, [self.segment])]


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
                refuse_too_many_predicted(coded, column)
                absent |= coded.codes == len(coded.keys) - 1
            else:
                scores[column.slot] = _read_score(sieve, column, scoring.trained_rate)
                absent |= np.isnan(scores[column.slot])
        sieve.note(f"no_score:{model.name}", absent)
        unscored |= absent
    if not scoring.keep_unscored:
        sieve.exclude("no_score", unscored)
    entries = read_entries(sieve, scoring.roles)
    return Scored(
        sieve.tally, entries, scores, classes, by_segment(sieve, entries, scoring.segment)
    )


def deal_blocks(chunk: Chunk, scored: Scored, unit: Column | None, blocks: int, seed: int) -> Ints:
    """A block for each row: by its unit's hash, or at random if it has no unit.

    A hash of the row's content would not do, since it sends all equal rows to one block.
    """
    if blocks == 1:
        return np.zeros(len(chunk), np.intp)
    columns = [*scored.scores.values(), *(coded.codes for coded in scored.classes.values())]
    block = seeded_by(columns[0], seed).integers(0, blocks, len(chunk))
    if unit:
        hashes, present = read_hashes(chunk, unit)
        by_unit = mixed(hashes + np.uint64(seed)) % np.uint64(blocks)
        block = np.where(present, by_unit.astype(np.intp), block)
    return block


def in_blocks(entries: Entries, block: Ints, blocks: int) -> Entries:
    """Number the labels label × blocks + block, and keep only the sums that count rows."""
    sums = entries.row_sums()
    label = entries.label.astype(np.intp) * blocks + block.take(entries.row)
    return replace(entries, label=label, sums=sums)


def refuse_too_many_predicted(coded: Coded, column: Column) -> None:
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
