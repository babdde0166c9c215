"""An additive model that grows by one feature at a time, trained on every split at once.

It is a ridge-penalised logistic, softmax or linear regression, with an effect for each level of a
category and a curve for a number. Arrays run over examples × splits × outcomes.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from scipy.special import expit, logsumexp

from logsieve.jobs.select.candidates import Candidates, Path
from logsieve.jobs.select.examples import Examples
from logsieve.jobs.select.methods.shapes import Coded, Shape
from logsieve.kernels.arrays import Floats, Ints

# Bounds the model's memory where there are many classes.
_MOST_OUTCOMES = 400_000
# Newton's method overshoots on a logistic loss from further away than this.
_LONGEST_STEP = 1.5
_SETTLED = 0.1
_MOST_STEPS = 10
# What a further term of the same feature must promise.
_LEAST_NATS = 1.0
# Up to this many features, all effects are refitted at each step; later, ever more rarely.
_REFIT_ALWAYS = 8


@dataclass(frozen=True)
class Ground:
    """What all models of one run share."""

    candidates: Candidates
    examples: Examples
    # The weights of the training rows and of the held-out rows, 0 elsewhere.
    trained: Floats
    held: Floats
    coded: dict[int, Coded] = field(default_factory=dict)

    @staticmethod
    def of(candidates: Candidates) -> Ground:
        examples = candidates.examples
        examples = examples.thinned(_MOST_OUTCOMES // examples.outcomes.shape[1])
        trained, held = np.zeros((2, len(examples), len(examples.splits), 1))
        for index, split in enumerate(examples.splits):
            trained[split.train, index, 0] = examples.weight[split.train]
            held[split.test, index, 0] = examples.weight[split.test]
        return Ground(candidates, examples, trained, held)

    def feature(self, index: int) -> Coded:
        if index not in self.coded:
            self.coded[index] = Coded(self.candidates, index, self.examples.place)
        return self.coded[index]

    @cached_property
    def tested(self) -> tuple[Ints, Ints]:
        """The row and the split of each held-out prediction."""
        rows, splits = np.nonzero(self.held[..., 0])
        return rows, splits

    def derivatives(self, margins: Floats, *weights: Floats) -> Floats:
        """Under each of the weights, the loss's gradient and curvature, side by side."""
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
    feature: Coded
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
        """It predicts the baseline, or the overall rate."""
        ground = Ground.of(candidates)
        examples = ground.examples
        margins = np.zeros((*ground.held.shape[:2], examples.outcomes.shape[1]))
        if examples.offset is not None:
            margins += examples.offset[:, None, None]
        # Later days get their own intercept, or a drift of the overall rate would count as gain.
        parts = [(ground.trained, np.ones(1, bool))]
        if examples.day is not None:
            parts = [(rows, rows > 0) for rows in (ground.trained, ground.held)]
        for weight, reach in parts:
            for _ in range(_MOST_STEPS):
                g, h = np.split(ground.derivatives(margins, weight).sum(axis=0), 2)
                step = ground.bounded(g / (h + 1e-3))
                margins += step.reshape(margins.shape[1:]) * reach
                if np.abs(step).max() < 1e-3:
                    break
        return Additive(ground, margins)

    @cached_property
    def loss(self) -> float:
        """Of the held-out rows, in nats."""
        examples, (rows, splits) = self.ground.examples, self.ground.tested
        margins, y = self.margins[rows, splits], examples.outcomes.take(rows, axis=0)
        if examples.classes > 2:
            losses = logsumexp(margins, axis=1) - (margins * y).sum(axis=1)
        elif examples.classes:
            losses = (np.logaddexp(0, margins) - margins * y)[:, 0]
        else:
            losses = (margins - y)[:, 0] ** 2 / 2
        return float(examples.weight.take(rows) @ losses)

    def promise(self, index: int) -> float:
        """About what the feature would remove of the loss, for far less work than adding it."""
        return self.ground.feature(index).best_shape(self._tables)[0]

    def adding(self, index: int) -> Additive:
        """The other features' effects stay as they are. One that does not help gets no effect."""
        feature = self.ground.feature(index)
        model = self._with_term(feature, 0.0)
        # A number may need a curve, and then a jump at one value.
        if feature.is_number and model is not self:
            model = model._with_term(feature, _LEAST_NATS)
        return replace(model, features=self.features + 1)

    def refitted(self) -> Additive:
        """One round of backfitting, so that effects make room for those that came later.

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
        model, losses = self, [self.loss]
        for index in features:
            model = model.extended([index])
            losses.append(model.loss)
        return Path("additive", losses)

    @cached_property
    def _tables(self) -> Floats:
        return self.ground.derivatives(self.margins, self.ground.trained, self.ground.held)

    def _with_term(self, feature: Coded, least: float) -> Additive:
        promised, shape = feature.best_shape(self._tables)
        if promised <= least:
            return self
        margins = self.margins.copy()
        term = self._fitted(Term(feature, shape), margins, _MOST_STEPS)
        grown = replace(self, margins=margins, terms=(*self.terms, term))
        return grown if grown.loss < self.loss else self

    def _fitted(self, term: Term, margins: Floats, steps: int) -> Term:
        """Moves `margins` along with the term."""
        ground, feature, shape = self.ground, term.feature, term.shape
        for _ in range(steps if ground.examples.classes else 1):
            g, h = np.split(feature.sums(ground.derivatives(margins, ground.trained)), 2, axis=1)
            step = ground.bounded(shape.step(g, h, term.coefficients))
            margins += shape.effect(step).take(feature.codes, axis=0).reshape(margins.shape)
            term = replace(term, coefficients=term.coefficients + step)
            if np.abs(step).max() < _SETTLED:
                break
        return term
