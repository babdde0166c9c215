"""What executors do for a diversity run: chunks to vote counts."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from logsieve import limits
from logsieve.columns.chunk import Chunk
from logsieve.columns.decode import key_texts
from logsieve.columns.spec import Column
from logsieve.engine.job import Job
from logsieve.errors import InputError
from logsieve.jobs.evaluate.copies import fingerprints
from logsieve.jobs.evaluate.scored_rows import Scored, Scoring, read_scored
from logsieve.jobs.evaluate.stretches import Stretches
from logsieve.kernels.arrays import Floats, Ints, factorize
from logsieve.kernels.hashing import seeded_by
from logsieve.measures.target import LabelRules, class_key
from logsieve.measures.task import resolve_target
from logsieve.state.contract import Statistic
from logsieve.state.entries import Entries
from logsieve.state.labels import Labels
from logsieve.state.sample import Sample
from logsieve.state.segments import WHOLE
from logsieve.state.sieve import Sieve
from logsieve.state.subjects import SubjectStates
from logsieve.state.votes import Votes, agreement, blend_losses, named_class_sums

ENSEMBLE = "ensemble"
# At most this many scores are worked on at a time, which bounds the memory.
_BATCH_VALUES = 1 << 21


@dataclass(frozen=True)
class EnsembleJob(Job[SubjectStates, SubjectStates]):
    """Counts whole numbers both as scores and as classes, since only the full label tells which."""

    scoring: Scoring
    label: LabelRules
    threshold: float
    # What --classes says.
    classes: Sequence[str] = ()
    # Of the row sample, on which the blend of all models is found.
    sample_rows: int = 0
    sample_quota: int = 0
    stretches: Stretches | None = None
    seeks_copies: bool = False

    @property
    def columns(self) -> list[Column]:
        return self.scoring.columns + ([self.stretches.periods.column] if self.stretches else [])

    def accumulate(self, chunk: Chunk) -> SubjectStates:
        sieve = Sieve(chunk)
        scored = read_scored(sieve, self.scoring)
        sides = self._possible_sides(scored.entries.labels)
        step = max(_BATCH_VALUES // len(self.scoring.models) // 1_024, 1) * 1_024
        states: dict[str, Statistic] = {}
        for key, entries in scored.segments:
            batches = [
                (label, entries.take(np.arange(start, min(start + step, span.stop))))
                for label, span in enumerate(entries.spans)
                for start in range(span.start, span.stop, step)
            ]
            parts = [self._votes(scored, label, rows, sides[label]) for label, rows in batches]
            if parts:
                states[key] = Votes.merge(parts)
        subjects = {ENSEMBLE: states, "sample": self._sample(chunk, scored)}
        if self.seeks_copies:
            subjects |= fingerprints(sieve, self.scoring)
        return SubjectStates(scored.tally, scored.entries.labels, subjects)

    def _sample(self, chunk: Chunk, scored: Scored) -> dict[str, Statistic]:
        if not (self.sample_rows and scored.scores and len(scored.entries.row)):
            return {}
        scores = {f"score {m.name}": scored.scores[m.columns[0].slot] for m in self.scoring.models}
        rng = seeded_by(next(iter(scores.values()))[:: len(scored.entries.row) // 4_096 + 1], 0)
        sample = Sample.draw(scored.entries, rng, self.sample_rows, self.sample_quota)
        sample.columns.update(
            {name: own.take(sample.columns["row"]) for name, own in scores.items()}
        )
        if self.stretches:
            stretch = self.stretches.read(chunk).take(sample.columns["row"])
            sample.columns["stretch"] = stretch.astype(np.int8)
        return {WHOLE: sample}

    def _possible_sides(self, labels: Labels) -> list[Sequence[int]]:
        """Return the classes (0, 1) that each label may turn out to be. Only those get blends."""
        try:
            target = resolve_target(labels, self.label)
        except InputError:
            return [(0, 1)] * len(labels)
        if len(set(target.class_of)) == 1 and self.label.positive is None:
            return [(0, 1)] * len(labels)
        return [(side,) if target.task == "binary" else () for side in target.class_of.tolist()]

    def _votes(self, scored: Scored, label: int, entries: Entries, sides: Sequence[int]) -> Votes:
        weight, weights = entries.sums.get("weight"), entries.weights
        columns = [model.columns[0] for model in self.scoring.models]
        sums: dict[str, Floats] = {}
        named: tuple[Ints, list[str]] | None
        if scored.classes:
            scores = np.zeros((len(columns), len(weights)))
            named = _named_by_text(scored, columns, entries.row)
        else:
            scores = np.array([scored.scores[column.slot].take(entries.row) for column in columns])
            named = _named_by_number(scores)
            sums = agreement("yes", (scores >= self.threshold).astype(np.float64), weights)
            sums["outside"] = ((scores < 0) | (scores > 1)) @ weights
            for side in sides:
                sums[f"blend_{side}"] = blend_losses(scores if side else 1 - scores, weight)
        if named is None or entries.offset is not None:
            sums["unnamed"] = weights.sum()
        else:
            keys = [self._key(name) for name in (*named[1], entries.labels.names[label])]
            names, place = np.unique(keys, return_inverse=True)
            if self.label.positive is not None and not scored.classes:
                # The keys no longer show the other values, which tell classes from scores.
                sums |= {f"value={name}": weights.sum() for name in named[1]}
            sums |= named_class_sums(place.take(named[0]), place[-1], names.tolist(), weights)
        values = np.vstack([scores, entries.label_values()])
        values /= entries.labels.units.label
        return Votes.of_label(label, values, weights, sums)

    def _key(self, name: str) -> str:
        """Spellings of one class share a key. With --positive, so do all the other classes."""
        key = class_key(name)
        is_other = self.label.positive is not None and key != class_key(self.label.positive)
        return "" if is_other else key


def _named_by_text(scored: Scored, columns: Sequence[Column], rows: Ints) -> tuple[Ints, list[str]]:
    named, names = [], list[str]()
    for column in columns:
        coded = scored.classes[column.slot]
        used, place = factorize(coded.codes.take(rows))
        named.append(place + len(names))
        names += [text or "" for text in key_texts(coded.keys.take(used), column)]
    return np.array(named), names


def _named_by_number(scores: Floats) -> tuple[Ints, list[str]] | None:
    if not ((scores == np.round(scores)) & (np.abs(scores) < 2**53)).all():
        return None
    values, place = factorize(scores.astype(np.int64).ravel())
    if len(values) > limits.CLASSES:
        return None
    return place.reshape(scores.shape), [str(value) for value in values.tolist()]
