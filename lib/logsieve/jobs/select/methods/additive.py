"""An additive model that grows by one feature at a time, trained on every split at once.

It is a ridge-penalised logistic, softmax or linear regression, with an effect for each level of a
category and a curve for a number. Margins are examples × splits × outcomes. Sums by level are
levels × columns, with a column for each split and outcome.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property, lru_cache

import numpy as np
from scipy import sparse
from scipy.special import expit, logsumexp

from logsieve.jobs.select.candidates import Candidates, Path
from logsieve.kernels.arrays import Floats, Ints, factorize, sum_by
from logsieve.measures.gain import LONGER_SHRINKAGES
from logsieve.models.examples import Examples

# Bounds the model's memory where there are many classes.
_MOST_OUTCOMES = 400_000
# Newton's method overshoots on a logistic loss from further away than this.
_LONGEST_STEP = 1.5
_SETTLED = 0.1
_MOST_STEPS = 10
# A feature gets a further term only if that promises to remove this much loss.
_LEAST_NATS = 1.0
# Up to this many features, all effects are refitted at each step; later, ever more rarely.
_REFIT_ALWAYS = 8
_BUCKETS = 64
# A number's effect may be a line through its buckets, or a curve with 5 or 17 knots.
_KNOTS = (2, 5, 17)
_CURVE_SHRINKAGES = LONGER_SHRINKAGES[::2][:3]


@dataclass(frozen=True)
class Shape:
    """A form that one feature's effect may take."""

    # Levels × coefficients. None gives each level a coefficient of its own.
    basis: Floats | None
    shrinkage: float

    def step(self, g: Floats, h: Floats, coefficients: Floats | float = 0.0) -> Floats:
        """Return the Newton step of the coefficients, under a ridge penalty."""
        pull = self.shrinkage * coefficients
        if self.basis is None:
            return (g - pull) / (h + self.shrinkage)
        curvature = (self.basis.T * h.T[:, None, :]) @ self.basis
        curvature += self.shrinkage * np.eye(self.basis.shape[1])
        slope: Floats = (self.basis.T @ g - pull).T[..., None]
        return np.asarray(np.linalg.solve(curvature, slope)[..., 0].T)

    def effect(self, coefficients: Floats) -> Floats:
        return coefficients if self.basis is None else self.basis @ coefficients


class BucketedFeature:
    """A feature as each example's level or bucket."""

    def __init__(self, candidates: Candidates, index: int, place: Ints) -> None:
        self.is_number = candidates.findings[index].kind == "number"
        self._has_missing = False
        codes = candidates.pairs.levels(index, _BUCKETS if self.is_number else None).codes
        if self.is_number:
            self._has_missing = bool(np.isnan(candidates.pairs.values(index)).any())
            self.levels, self.codes = int(codes.max()) + 1, codes.take(place).astype(np.int32)
        else:
            # A level of one row can tell no other row anything, so all such share level 0, unused.
            codes = codes.take(place)
            repeated = np.bincount(codes).take(codes) > 1
            distinct, numbered = factorize(codes[repeated])
            self.levels, self.codes = len(distinct) + 1, np.zeros(len(codes), np.int32)
            self.codes[repeated] = numbered + 1

    def sums(self, values: Floats) -> Floats:
        """Sum an array of examples × columns by level."""
        ones, starts = _ones_and_starts(len(self.codes))
        by_level = sparse.csc_array((ones, self.codes, starts), (self.levels, len(ones))) @ values
        if not self.is_number:
            by_level[0] = 0
        return by_level

    def best_shape(self, tables: Floats) -> tuple[float, Shape]:
        """Return the most held-out loss that one step removes, to second order, and its shape.

        `tables` holds the gradient and the curvature of the training rows, then of the held-out.
        """
        g, h, held_g, held_h = (part.copy() for part in np.split(self.sums(tables), 4, axis=1))

        def removed(shape: Shape) -> float:
            effect = shape.effect(shape.step(g, h))
            return float(np.vdot(effect, held_g - held_h * effect / 2))

        return max(((removed(shape), shape) for shape in self._shapes()), key=lambda s: s[0])

    def _shapes(self) -> Iterator[Shape]:
        yield from (Shape(None, shrinkage) for shrinkage in LONGER_SHRINKAGES)
        buckets = self.levels - self._has_missing
        for knots in _KNOTS:
            if self.is_number and knots < buckets:
                basis = _hats(buckets, knots, self._has_missing)
                yield from (Shape(basis, shrinkage) for shrinkage in _CURVE_SHRINKAGES)


@cache
def _hats(buckets: int, knots: int, has_missing: bool) -> Floats:
    """Return the basis of a piecewise linear curve, with a separate coefficient for missing."""
    basis = np.zeros((buckets + has_missing, knots + has_missing))
    position = np.linspace(0, knots - 1, buckets)[:, None]
    basis[:buckets, :knots] = np.maximum(1 - np.abs(position - np.arange(knots)), 0)
    basis[buckets:, knots:] = 1
    return basis


@lru_cache(maxsize=1)
def _ones_and_starts(rows: int) -> tuple[Floats, Ints]:
    return np.ones(rows), np.arange(rows + 1, dtype=np.int32)


@dataclass(frozen=True)
class Ground:
    """The examples, splits and bucketed features that all models of one run share."""

    candidates: Candidates
    examples: Examples
    # The weights of the training rows and of the held-out rows, 0 elsewhere.
    trained: Floats
    held: Floats
    bucketed: dict[int, BucketedFeature] = field(default_factory=dict)

    @staticmethod
    def of(candidates: Candidates) -> Ground:
        examples = candidates.examples
        examples = examples.thinned(_MOST_OUTCOMES // examples.outcomes.shape[1])
        trained, held = np.zeros((2, len(examples), len(examples.splits), 1))
        for index, split in enumerate(examples.splits):
            trained[split.train, index, 0] = examples.weight[split.train]
            held[split.test, index, 0] = examples.weight[split.test]
        return Ground(candidates, examples, trained, held)

    def feature(self, index: int) -> BucketedFeature:
        if index not in self.bucketed:
            self.bucketed[index] = BucketedFeature(self.candidates, index, self.examples.place)
        return self.bucketed[index]

    @cached_property
    def tested(self) -> tuple[Ints, Ints]:
        """The row and the split of each held-out prediction."""
        rows, splits = np.nonzero(self.held[..., 0])
        return rows, splits

    def derivatives(self, margins: Floats, *weights: Floats) -> Floats:
        """Return the loss's gradient and curvature under each of the weights, side by side."""
        classes, predicted = self.examples.classes, margins
        if classes == 2:
            predicted = expit(margins)
        elif classes:
            predicted = np.exp(margins - margins.max(axis=2, keepdims=True))
            predicted /= predicted.sum(axis=2, keepdims=True)
        error = self.examples.outcomes[:, None, :] - predicted
        # All classes step at once, which is safe only with twice the curvature of each.
        curvature = predicted * (1 - predicted) * min(classes - 1, 2) if classes else 1.0
        sums = np.empty((len(margins), 2 * len(weights), *margins.shape[1:]))
        for index, weight in enumerate(weights):
            np.multiply(weight, error, out=sums[:, 2 * index])
            np.multiply(weight, curvature, out=sums[:, 2 * index + 1])
        return sums.reshape(len(margins), -1)

    def bounded(self, step: Floats) -> Floats:
        return np.clip(step, -_LONGEST_STEP, _LONGEST_STEP) if self.examples.classes else step


@dataclass(frozen=True)
class Term:
    feature: BucketedFeature
    shape: Shape
    coefficients: Floats | float = 0.0


@dataclass(frozen=True)
class Additive:
    ground: Ground
    margins: Floats
    terms: tuple[Term, ...] = ()
    features: int = 0

    @staticmethod
    def of_nothing(candidates: Candidates) -> Additive:
        """Return the model without features, which predicts the baseline or the overall rate."""
        ground = Ground.of(candidates)
        examples = ground.examples
        margins = np.zeros((*ground.held.shape[:2], examples.outcomes.shape[1]))
        basis = np.ones((len(examples), 1))
        if (offset := examples.offset) is not None:
            margins += offset[:, None, None]
            basis = np.column_stack([basis, offset - offset.mean()])
        # Only the training rows set the rate, and the baseline's slope: a held-out period's own
        # labels would erase whatever tells a bad day from a good one.
        line = Shape(basis, 1e-3)
        for _ in range(_MOST_STEPS):
            g, h = np.split(ground.derivatives(margins, ground.trained), 2, axis=1)
            step = ground.bounded(line.step(g, h))
            margins += line.effect(step).reshape(margins.shape)
            if np.abs(step).max() < 1e-3:
                break
        return Additive(ground, margins)

    @cached_property
    def losses(self) -> Floats:
        """The loss on the held-out rows of each period, in nats."""
        examples, (rows, splits) = self.ground.examples, self.ground.tested
        margins, y = self.margins[rows, splits], examples.outcomes.take(rows, axis=0)
        if examples.classes > 2:
            losses = logsumexp(margins, axis=1) - (margins * y).sum(axis=1)
        elif examples.classes:
            losses = (np.logaddexp(0, margins) - margins * y)[:, 0]
        else:
            losses = (margins - y)[:, 0] ** 2 / 2
        return examples.by_period(rows, examples.weight.take(rows) * losses)

    @cached_property
    def loss(self) -> float:
        return float(self.losses.sum())

    def promise(self, index: int) -> Floats:
        """Estimate the loss that a feature would remove in each period, without adding it."""
        feature, examples = self.ground.feature(index), self.ground.examples
        removed, shape = feature.best_shape(self._tables)
        if examples.periods == 1:
            return np.array([removed])
        g, h, held_g, held_h = np.split(self._tables, 4, axis=1)
        effect = shape.effect(shape.step(feature.sums(g), feature.sums(h)))
        effect = effect.take(feature.codes, axis=0)
        by_row = (effect * (held_g - held_h * effect / 2)).sum(axis=1)
        return sum_by(examples.period, by_row, examples.periods)

    def adding(self, index: int) -> Additive:
        """Add a feature without refitting the others. If it does not help, it gets no effect."""
        feature = self.ground.feature(index)
        model = self._with_term(feature, 0.0)
        # A number may need a curve, and then a jump at one value.
        if feature.is_number and model is not self:
            model = model._with_term(feature, _LEAST_NATS)
        return replace(model, features=self.features + 1)

    def refitted(self) -> Additive:
        """Backfit once, so that effects make room for those that came later.

        With less noise left, a number may also show more of its shape.
        """
        every = 1 << (self.features // _REFIT_ALWAYS).bit_length()
        if self.features < 2 or self.features % every:
            return self
        margins = self.margins.copy()
        terms = tuple(self._fitted(term, margins, 1) for term in self.terms)
        model = replace(self, margins=margins, terms=terms)
        model = model if model.loss < self.loss else self
        for feature in dict.fromkeys(term.feature for term in terms if term.feature.is_number):
            model = model._with_term(feature, _LEAST_NATS)
        return model

    def extended(self, features: Sequence[int]) -> Additive:
        model = self
        for index in features:
            model = model.adding(index).refitted()
        return model

    def path(self, features: Sequence[int]) -> Path:
        model, losses = self, [self.losses]
        for index in features:
            model = model.extended([index])
            losses.append(model.losses)
        return Path("additive", losses)

    @cached_property
    def _tables(self) -> Floats:
        return self.ground.derivatives(self.margins, self.ground.trained, self.ground.held)

    def _with_term(self, feature: BucketedFeature, least: float) -> Additive:
        promised, shape = feature.best_shape(self._tables)
        if promised <= least:
            return self
        margins = self.margins.copy()
        term = self._fitted(Term(feature, shape), margins, _MOST_STEPS)
        grown = replace(self, margins=margins, terms=(*self.terms, term))
        return grown if grown.loss < self.loss else self

    def _fitted(self, term: Term, margins: Floats, steps: int) -> Term:
        """Fit a term by Newton steps, and update `margins` in place."""
        ground, feature, shape = self.ground, term.feature, term.shape
        for _ in range(steps if ground.examples.classes else 1):
            g, h = np.split(feature.sums(ground.derivatives(margins, ground.trained)), 2, axis=1)
            step = ground.bounded(shape.step(g, h, term.coefficients))
            margins += shape.effect(step).take(feature.codes, axis=0).reshape(margins.shape)
            term = replace(term, coefficients=term.coefficients + step)
            if np.abs(step).max() < _SETTLED:
                break
        return term
