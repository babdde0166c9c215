"""Reads a chunk's scores, segments and units, for the jobs that judge models."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from logsieve import limits
from logsieve.arrays import Floats, Ints, Mask
from logsieve.columns.decode import Coded, key_texts, read_coded, read_quantity
from logsieve.columns.hashing import Hashes, mixed, stable_hash
from logsieve.columns.spec import Column
from logsieve.errors import InputError
from logsieve.state.entries import Entries, Roles, Sieve, read_entries
from logsieve.state.tally import Tally

# The segment of all rows. Real segments are keyed by their name behind a mark, so none collides.
WHOLE = ""
NO_SEGMENT = "(missing)"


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
    segment: Ints | None
    segment_names: list[str]

    def segments(self) -> Iterator[tuple[str, Entries]]:
        if self.segment is None:
            yield WHOLE, self.entries
            return
        segment = self.segment.take(self.entries.row).astype(np.int16)
        order = np.argsort(segment, kind="stable")
        ends = np.cumsum(np.bincount(segment, minlength=len(self.segment_names)))
        for name, places in zip(self.segment_names, np.split(order, ends[:-1]), strict=True):
            if len(places):
                yield "=" + name, self.entries.take(places)


def segment_name(key: str) -> str | None:
    return None if key == WHOLE else key[1:]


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
    return Scored(sieve.tally, entries, scores, classes, *_read_segments(sieve, scoring.segment))


def read_hashes(chunk: pa.Table, column: Column) -> tuple[Hashes, Mask]:
    """Each row's hash, and whether it has a value."""
    coded = read_coded(chunk, column)
    return stable_hash(coded.keys).take(coded.codes), coded.codes < len(coded.keys) - 1


def deal_folds(chunk: pa.Table, scored: Scored, unit: Column | None, folds: int, seed: int) -> Ints:
    """A fold for each row: by its unit's hash, or at random if it has no unit.

    A hash of the row's content would not do, since it sends all equal rows to one fold. The draw
    is seeded by the chunk's content, so that a retried task repeats it.
    """
    if folds == 1:
        return np.zeros(len(chunk), np.intp)
    columns = [*scored.scores.values(), *(coded.codes for coded in scored.classes.values())]
    content = columns[0].astype(np.float64).view(np.uint64) + np.arange(len(chunk), dtype=np.uint64)
    fold = np.random.default_rng([seed, int(mixed(content).sum())]).integers(0, folds, len(chunk))
    if unit:
        hashes, present = read_hashes(chunk, unit)
        by_unit = mixed(hashes + np.uint64(seed)) % np.uint64(folds)
        fold = np.where(present, by_unit.astype(np.intp), fold)
    return fold


def folded(entries: Entries, fold: Ints, folds: int) -> Entries:
    """Number the labels label × folds + fold, and keep only the sums that count rows."""
    sums = entries.row_sums()
    label = entries.label.astype(np.intp) * folds + fold.take(entries.row)
    return replace(entries, label=label, sums=sums)


def refuse_too_many_segments(count: int) -> None:
    if count > limits.SEGMENTS:
        raise InputError(
            f"--segment-by has more than {limits.SEGMENTS:,} values, which is the limit. Segment "
            "by a coarser column."
        )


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


def _read_segments(sieve: Sieve, column: Column | None) -> tuple[Ints | None, list[str]]:
    if column is None:
        return None, []
    coded = read_coded(sieve.chunk, column)
    used = np.flatnonzero(np.bincount(coded.codes[sieve.usable]))
    refuse_too_many_segments(len(used))
    texts = [NO_SEGMENT if t is None else t for t in key_texts(coded.keys.take(used), column)]
    names, position = np.unique(np.array(texts, object), return_inverse=True)
    segment = np.zeros(len(coded.keys), np.intp)
    segment[used] = position
    return segment.take(coded.codes), names.tolist()
