"""The sampled rows as models see them: label, weight, baseline, and which rows to hold out."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from logsieve.errors import InputError
from logsieve.kernels.arrays import Floats, Ints, Values, factorize, ratio, sum_by
from logsieve.kernels.hashing import Hashes, mixed
from logsieve.measures.gain_scale import GainScale
from logsieve.measures.target import Target
from logsieve.state.folds import UNIT_FOLDS, part_of
from logsieve.state.residuals import Baseline
from logsieve.state.sample import Sample

FOLDS = UNIT_FOLDS
# A model's memory and time grow with the classes, so the rarest beyond these count as one.
MOST_CLASSES = 32
# A row's hash leaves out these columns, which say how it was drawn or follow from the others.
_NOT_CONTENT = ("priority", "row", "r", "h", "hz", "segment", "origin")
# The two examples of a merged row differ in these columns.
_OF_ONE_CLASS = ("label", "y", "weight")
# The shares of the rows at which a held-out stretch of periods begins.
_LATER_FROM = (0.8, 0.6, 0.4)
_MOST_HELD_WITHIN = 0.6
_BY_ROW = ("place", "y", "weight", "offset", "row", "fold", "day", "label")


@dataclass(frozen=True)
class Split:
    train: Ints
    test: Ints


@dataclass(frozen=True)
class Examples:
    """Arrays with one entry for each example. The examples are in random order."""

    # Each row's place in the sample.
    place: Ints
    # The class's number, or a continuous label in multiples of `unit` about its mean.
    y: Values
    # The number of classes, or 0 for a continuous label.
    classes: int
    unit: float
    weight: Floats
    # The recalibrated baseline: a logit, or on the scale of y.
    offset: Floats | None
    # The clicks and the other events of a merged row are two examples of one physical row.
    row: Ints
    fold: Ints
    by_unit: bool
    # The period of the log's time, which may be longer or shorter than a day.
    day: Ints | None
    # A continuous label as the log has it, and its mean. The user's own model is trained on these,
    # and on weights of the log's own size.
    label: Floats | None = None
    centre: float = 0.0
    mean_weight: float = 1.0
    # How many times the copies of events among the examples overstate their evidence.
    copies: float = 1.0

    @property
    def weight_unit(self) -> float:
        """What a `weight` of 1 is in the log's own weights."""
        return self.mean_weight / float(self.weight.mean())

    def __len__(self) -> int:
        return len(self.y)

    @property
    def basis(self) -> str:
        if self.day is None:
            return "units" if self.by_unit else "rows"
        return "units_and_time" if self.by_unit else "time"

    @cached_property
    def period(self) -> Ints:
        """Each example's period, numbered from 0. Without a time, all are of one."""
        day = np.zeros(len(self), np.intp) if self.day is None else self.day
        return np.unique(day, return_inverse=True)[1]

    @cached_property
    def periods(self) -> int:
        return int(self.period.max()) + 1

    @cached_property
    def outcomes(self) -> Floats:
        """The label as a matrix: one column, or one 0/1 column for each of several classes."""
        if self.classes <= 2:
            return self.y.astype(np.float64)[:, None]
        return (self.y[:, None] == np.arange(self.classes)).astype(np.float64)

    @cached_property
    def nats(self) -> float:
        """The loss of predicting the overall rate or mean: all the evidence that there is."""
        if not self.classes:
            return float(self.weight @ self.y**2 / 2)
        weights = sum_by(self.y, self.weight, self.classes)
        weights = weights[weights > 0]
        return float(-weights @ np.log(weights / weights.sum()))

    @cached_property
    def splits(self) -> list[Split]:
        """No held-out row shares a unit with a training row, or comes before one."""
        folds = [self.fold == fold for fold in range(FOLDS)]
        if self.day is None:
            masks = [(~held, held) for held in folds]
        else:
            day, ordered = self.day, np.sort(self.day)
            second = np.unique(day)[:2][-1]
            starts = [max(ordered[int(share * len(day))], second) for share in _LATER_FROM]
            if self.by_unit:
                masks = [((day < starts[1]) & ~held, (day >= starts[1]) & held) for held in folds]
            else:
                ends = [ordered[-1] + 1, *starts[:-1]]
                stretches = zip(starts, ends, strict=True)
                masks = [(day < start, (day >= start) & (day < end)) for start, end in stretches]
        splits = [Split(np.flatnonzero(a), np.flatnonzero(b)) for a, b in masks]
        if not (splits := [split for split in splits if len(split.train) and len(split.test)]):
            few = self.basis.replace("_and_", " or ").replace("time", "periods")
            raise InputError(
                f"The {len(self):,} sampled rows hold too few {few} to train on some and test on "
                "others. Raise --sample-rows, or give more data."
            )
        return splits

    def within(self, split: Split) -> Split:
        """Divide a split's training rows again, into most of them and the latest, or one fold."""
        train = split.train
        held = self.fold.take(train) == self.fold.take(train).min()
        if self.day is not None and np.ptp(day := self.day.take(train)):
            start = np.quantile(day, _LATER_FROM[0], method="higher")
            latest = day >= max(start, np.unique(day)[1])
            if latest.mean() <= _MOST_HELD_WITHIN:
                # Units that go on from earlier rows would reward a model for knowing them.
                unseen = self.fold.take(train) % 2 == 0 if self.by_unit else latest
                return Split(train[~latest & ~unseen], train[latest & unseen])
        return Split(train[~held], train[held])

    def by_period(self, rows: Ints, values: Floats) -> Floats:
        """Sum the values of these rows by period."""
        return sum_by(self.period.take(rows), values, self.periods)

    def thinned(self, most: int) -> Examples:
        """Keep `most` rows. Common classes lose rows first, and their other rows weigh more."""
        if len(self) <= most:
            return self
        group = self.y if self.classes else np.zeros(len(self), np.intp)
        counts = np.bincount(group)
        turn = np.empty(len(self), np.intp)
        turn[np.argsort(group, kind="stable")] = np.concatenate([np.arange(n) for n in counts])
        kept = np.sort(np.argsort(turn, kind="stable")[:most])
        before, after = (sum_by(group[at], self.weight[at], len(counts)) for at in (..., kept))
        own = self.take(kept)
        return replace(
            own, weight=own.weight * ratio(before, after).take(group[kept])
        ).as_evidence()

    def take(self, kept: Ints) -> Examples:
        own = {n: v.take(kept) for n, v in vars(self).items() if n in _BY_ROW and v is not None}
        return replace(self, **own)

    def beyond_baseline(self) -> Examples:
        """Make the baseline's error the label. For classes, that is a Newton step's target."""
        if self.offset is None:
            return self
        if not self.classes:
            return replace(self, y=self.y - self.offset)
        p = np.exp(-np.logaddexp(0, -self.offset))
        # A score that is sure and wrong would otherwise make a huge error.
        curvature = np.maximum(p * (1 - p), np.mean(p * (1 - p)) / 20 + 1e-9)
        return replace(self, y=(self.y - p) / curvature, classes=0, weight=self.weight * curvature)

    def as_evidence(self) -> Examples:
        """Scale the weights so that a loss counts nats of evidence, as for plain rows.

        Weights add no evidence, so a penalty must hold back a heavy row as it does a light one.
        """
        weight = self.weight / self.weight.mean()
        mean = np.average(self.outcomes, axis=0, weights=weight)
        error = self.outcomes - mean
        by_row = np.array([sum_by(self.row, weight * each, 0) for each in error.T])
        expected, seen = weight @ (error**2).sum(axis=1), (by_row**2).sum()
        # Merged rows that all have the same rate do not scatter at all.
        scale = expected / seen if seen > 1e-9 * expected else 1.0
        return replace(self, weight=weight * scale / self.copies)


def standard_error(saved: Floats, losses: Floats) -> float:
    """Return the error of a loss saved in all, from what it saves of each period's loss.

    The rows of one period move together, so a feature may well gain on a few periods by luck. The
    error is 0 if only one period is held out, or the log has no time.
    """
    if (periods := np.count_nonzero(losses)) < 2:
        return 0.0
    apart = saved - losses * (saved.sum() / losses.sum())
    return float(apart @ apart * periods / (periods - 1)) ** 0.5


def sampled_weights(sample: Sample, target: Target) -> Floats:
    """Return the weight of the log that each sampled row stands for."""
    is_negative = target.class_of.take(sample.columns["label"]) == 0
    restored = np.where(is_negative, target.negative_weight, 1)
    return sample.represented() * sample.columns["weight"] * restored


def examples_of(sample: Sample, scale: GainScale, baseline: Baseline | None) -> Examples:
    target, rules = scale.target, scale.rules
    columns, size = sample.columns, len(sample)
    logged = sampled_weights(sample, target)
    offset, label, unit, classes = None, None, 1.0, 0
    y: Values
    if baseline:
        score = ratio(columns["hz"], columns["h"]) * target.units.label
        offset = baseline.intercept + baseline.slope * score
    if target.task == "continuous":
        label, y = columns["y"], columns["y"] - target.mean
        offset = None if offset is None else offset - target.mean
        error = y if offset is None else y - offset
        largest = np.abs(error).max() or 1.0
        unit = largest * np.average((error / largest) ** 2, weights=logged) ** 0.5 or 1.0
        y, offset = y / unit, None if offset is None else offset / unit
    else:
        y, classes = (
            _pooled(target.class_of.take(columns["label"]), target),
            min(len(target.classes), MOST_CLASSES),
        )

    row: Ints = np.arange(size)
    if "weight_xy" in target.labels.totals.sums:
        # A merged row's two examples must share a fold, or each would be tested on the other.
        content = content_hashes(sample, _OF_ONE_CLASS)
        row = factorize((content + columns["row"].astype(np.uint64)).view(np.int64))[1]
        fold = row % FOLDS
    else:
        fold = np.empty(size, np.intp)
        fold[np.argsort(y if classes else row, kind="stable")] = row % FOLDS
    if "units" in rules.held_out:
        fold = part_of(columns["fold"], "units")
    elif rules.copies > 1:
        fold = (content_hashes(sample, _OF_ONE_CLASS) % FOLDS).astype(np.intp)
    # Folds that only keep an event's copies together still hold out rows like any others.
    by_unit = "units" in rules.held_out and rules.units == "units"
    day = part_of(columns["fold"], "time") if "time" in rules.held_out else None
    # A segment's rows may all be of one period.
    day = day if day is not None and np.ptp(day) else None
    weight, rows = logged / target.units.weight, float(sample.represented().sum())
    return Examples(
        np.arange(size),
        y,
        classes,
        float(unit),
        weight,
        offset,
        row,
        fold,
        by_unit,
        day,
        label=label,
        centre=target.mean,
        mean_weight=float(logged.sum()) / rows,
        # The smaller the sample, the more seldom it holds a row's copy too.
        copies=1 + (rules.copies - 1) * size / rows,
    ).as_evidence()


def _pooled(classes: Ints, target: Target) -> Ints:
    if len(target.classes) <= MOST_CLASSES:
        return classes
    rank = np.argsort(np.argsort(-target.weights, kind="stable"))
    return np.minimum(rank, MOST_CLASSES - 1).take(classes)


def content_hashes(sample: Sample, without: tuple[str, ...] = ()) -> Hashes:
    """Hash each row by what the log holds in it."""
    hashes = np.zeros(len(sample), np.uint64)
    for name in sorted(sample.columns.keys() - {*_NOT_CONTENT, *without}):
        values = sample.columns[name]
        hashes = mixed(hashes + values.astype(f"{values.dtype.kind}8", copy=False).view(np.uint64))
    return hashes
