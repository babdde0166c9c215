"""Whether two models' scores are worth combining."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from logsieve.jobs.diversity.agreement import label_factors
from logsieve.kernels.arrays import Floats
from logsieve.measures.linear import correlation
from logsieve.measures.target import Target
from logsieve.measures.value import CONSTANT, Measure, Undefined, finite
from logsieve.state.votes import BLEND_WEIGHTS, Votes, pooled_moments

SCORE_MEASURES = ("score_correlation", "residual_correlation", "blend_gain", "blend_weight")


@dataclass(frozen=True)
class Blends:
    # [T, T] centred sums of products, of the scores and of the residuals.
    scores: Floats
    residuals: Floats
    # [11, T, T]: the loss of each blend of a < b. NaN for a model that has no such loss.
    losses: Floats

    @staticmethod
    def of(votes: Votes, target: Target) -> Blends:
        factor, means = label_factors(votes, target), votes.mean.copy()
        side = target.class_of.take(votes.label)
        if target.task == "binary":
            means[:, -1] = side
        scaled = votes.products * factor[:, None, None]
        weight, mean, products = pooled_moments(votes.weight * factor, means, scaled)
        with np.errstate(invalid="ignore", over="ignore"):
            scores, with_y = products[:-1, :-1], products[-1, :-1]
            residuals = scores - with_y[:, None] - with_y + products[-1, -1]
            if target.task == "continuous":
                bias = mean[:-1] - mean[-1]
                squares = residuals + weight * np.outer(bias, bias)
                s, own = BLEND_WEIGHTS[:, None, None], np.diag(squares)
                losses = s**2 * own[:, None] + 2 * s * (1 - s) * squares + (1 - s) ** 2 * own
                return Blends(scores, residuals, losses)
        losses = sum(
            f * votes.sums[f"blend_{s}"][i]
            for i, (f, s) in enumerate(zip(factor, side, strict=True))
        )
        outside = votes.sums["outside"].sum(axis=0) > 0
        return Blends(scores, residuals, np.where(outside[:, None] | outside, np.nan, losses))

    def measures(self, a: int, b: int) -> dict[str, Measure]:
        losses = self.losses[:, a, b]
        blend: tuple[Measure, Measure]
        if np.isnan(losses).any():
            blend = (Undefined("scores_outside_0_1"),) * 2
        elif (alone := min(losses[0], losses[-1])) <= 0:
            blend = (Undefined("no_loss"),) * 2
        else:
            # Among equals, the better model alone comes first.
            order = np.array([-1, 0, *range(1, len(losses) - 1)])
            best = order[np.argmin(np.round(losses[order] / alone, 11))]
            blend = finite(max(1 - losses[best] / alone, 0.0)), round(float(BLEND_WEIGHTS[best]), 6)
        found = (_correlation(self.scores, a, b), _correlation(self.residuals, a, b), *blend)
        return dict(zip(SCORE_MEASURES, found, strict=True))


def _correlation(products: Floats, a: int, b: int) -> Measure:
    if products[a, a] <= 0 or products[b, b] <= 0:
        return CONSTANT
    return correlation(products[a, a], products[b, b], products[a, b])
