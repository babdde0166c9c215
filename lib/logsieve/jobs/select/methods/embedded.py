"""Embedded methods: one model of all the features, and each feature's part in it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np

from logsieve.jobs.select.candidates import Candidates, Choice, Path, trials_of
from logsieve.jobs.select.methods.additive import Additive
from logsieve.kernels.arrays import Floats, ratio, steadied
from logsieve.models.estimators import named_model
from logsieve.models.examples import Examples, Split
from logsieve.models.trials import Matrix, Model, Trials

MOST_FEATURES = 2_000
_DEFAULT_ROWS = 50_000
_MOST_VALUES = 4_000_000
# The L1 penalties to try, as shares of the least one that keeps every weight at 0.
_PENALTIES = np.geomspace(0.8, 0.001, 16)
_SVM_COST = 0.01


def by_model(
    method: str,
    candidates: Candidates,
    top: int,
    all_rows: bool,
    additive: Callable[[], Additive],
    tell: Callable[[str], None],
) -> Choice:
    """Rank by one fitted model. Copies stay out of it, or they would split their importance."""
    firsts, repeats = candidates.by_promise
    pool, warnings = firsts[:MOST_FEATURES], []
    if len(pool) < len(firsts):
        warnings.append(f"{method} saw the {len(pool):,} of {len(firsts):,} that gain most alone.")
    most = _MOST_VALUES // (len(pool) + len(candidates.in_use))
    examples = candidates.examples.thinned(most if all_rows else min(most, _DEFAULT_ROWS))
    is_linear, seed = method in ("lasso", "svm"), candidates.seed

    def trials_on(rows: Examples, features: Sequence[int]) -> Trials:
        model = (_linear_model if is_linear else named_model)(method, rows, seed)
        return trials_of(candidates, rows, features, model, "log_loss" if rows.classes else "rmse")

    tell("fitting")
    # As a mere input, the baseline would share its part with the features that it knows.
    trials, ties = trials_on(examples.beyond_baseline(), pool), np.zeros(len(pool))
    if method == "lasso":
        scores, ties = _lasso(trials, pool, top)
    elif method == "svm":
        x, blocks = _matrix(trials, pool, 0)
        scores = _spreads(x, blocks, _weights(trials, x, examples.splits[0])[0], examples)
    else:
        scores = _permutation_losses(trials, pool, seed)
    order = np.lexsort((-steadied(ties), -steadied(scores)))
    chosen = ([pool[at] for at in order] + repeats)[:top]
    scores = np.append(scores[order], np.zeros(len(repeats)))[:top]

    tell("measuring each step")
    if is_linear:
        name, path = "weight", additive().path(chosen)
    else:
        trials = trials_on(examples, chosen)
        path = Path(method, [trials.scored(chosen[:n])[1:] for n in range(len(chosen) + 1)])
        name, scores = "importance", ratio(scores, np.array(path.losses[0]))
    return Choice(chosen, scores.tolist(), name, path, len(examples), warnings=warnings)


def _matrix(trials: Trials, pool: Sequence[int], split: int) -> tuple[Matrix, list[slice]]:
    """Return the model's matrix, and which of its columns belong to each of the pool."""
    x, owners = trials.matrix(pool, split)
    widths = Counter(owners)
    ends = np.cumsum([0, *(widths[index] for index in pool)]).tolist()
    return x, [slice(*pair) for pair in pairwise(ends)]


def _permutation_losses(trials: Trials, pool: Sequence[int], seed: int) -> Floats:
    """Return how much the held-out loss rises when each feature's columns are shuffled together.

    Counting a tree's splits instead would favour the features with many values.
    """
    rng, rises = np.random.default_rng(seed), np.zeros(len(pool))
    for index, split in enumerate(trials.splits):
        x, blocks = _matrix(trials, pool, index)
        fitted, held = trials.fitted(x, split), x[split.test]
        loss = trials.loss(trials.predicted(fitted, held, split), split)
        used = getattr(fitted, "feature_importances_", np.ones(x.shape[1])) > 0
        order = rng.permutation(len(held))
        for at, block in enumerate(blocks):
            if used[block].any():
                own = held[:, block].copy()
                held[:, block] = own[order]
                rises[at] += trials.loss(trials.predicted(fitted, held, split), split) - loss
                held[:, block] = own
    return rises


def _lasso(trials: Trials, pool: Sequence[int], top: int) -> tuple[Floats, Floats]:
    """Return each feature's weight at the penalty that does best on held-out rows.

    Also return how early each enters as the penalty falls, which orders those that have no weight.
    """
    examples, split = trials.examples, trials.examples.splits[0]
    x, blocks = _matrix(trials, pool, 0)
    best, least, worse = np.zeros(len(pool)), np.inf, 0
    earliness = np.zeros(len(pool))
    for parameters in _penalties(x, examples, split):
        weights, intercepts = _weights(trials, x, split, **parameters)
        spreads = _spreads(x, blocks, weights, examples)
        earliness += spreads > 0
        margins, y = x[split.test] @ weights.T + intercepts, examples.outcomes[split.test]
        losses = np.logaddexp(0, margins) - margins * y if examples.classes else (margins - y) ** 2
        loss = examples.weight[split.test] @ losses.sum(axis=1)
        best, least, worse = (spreads, loss, 0) if loss < least else (best, least, worse + 1)
        if worse >= 2 and np.count_nonzero(earliness) >= min(top, len(pool)):
            break
    return best, earliness


def _penalties(x: Matrix, examples: Examples, split: Split) -> Iterator[dict[str, float]]:
    y, weight = examples.outcomes[split.train], examples.weight[split.train]
    error = weight[:, None] * (y - np.average(y, axis=0, weights=weight))
    if largest := float(np.abs(error.T @ x[split.train]).max(initial=0)):
        for penalty in largest * _PENALTIES:
            yield {"C": 1 / penalty} if examples.classes else {"alpha": penalty / weight.sum()}


def _weights(trials: Trials, x: Matrix, split: Split, **parameters: float) -> tuple[Floats, Floats]:
    """Return the weights as outcomes × columns, and the intercepts. Classes are one-vs-rest."""
    outcomes = trials.examples.outcomes
    weights, intercepts = np.zeros((outcomes.shape[1], x.shape[1])), np.zeros(outcomes.shape[1])
    for index, y in enumerate(outcomes.T):
        own = replace(trials, examples=replace(trials.examples, y=y))
        if (fitted := own.fitted(x, split, **parameters)) is not None:
            weights[index], intercepts[index] = fitted.coef_.ravel(), np.sum(fitted.intercept_)
    return weights, intercepts


def _spreads(x: Matrix, blocks: Sequence[slice], weights: Floats, examples: Examples) -> Floats:
    """Return the standard deviation of what each feature's columns add to the prediction.

    For one column that is its standardised weight. Summing abs(weight) would favour many columns.
    """
    shares, spreads = examples.weight / examples.weight.sum(), []
    for block in blocks:
        part = x[:, block] @ weights[:, block].T
        spreads.append(np.sqrt((shares @ (part - shares @ part) ** 2).sum()))
    return np.array(spreads) * examples.unit


def _linear_model(method: str, examples: Examples, seed: int) -> Model:
    from sklearn import linear_model, svm

    # liblinear penalises the intercept too, but less where its column is large.
    common: dict[str, Any] = {"random_state": seed % 2**32, "intercept_scaling": 10}
    if method == "svm" and examples.classes:
        estimator = svm.LinearSVC(C=_SVM_COST, dual=False, **common)
    elif method == "svm":
        loss = "squared_epsilon_insensitive"
        estimator = svm.LinearSVR(C=_SVM_COST, epsilon=0.1, loss=loss, dual=False, **common)
    elif examples.classes:
        estimator = linear_model.LogisticRegression(solver="liblinear", tol=1e-3, **common)
        # scikit-learn 1.8 replaced `penalty` by `l1_ratio`.
        is_older = estimator.get_params().get("penalty") == "l2"
        estimator.set_params(**{"penalty": "l1"} if is_older else {"l1_ratio": 1.0})
    else:
        estimator = linear_model.Lasso()
    return Model(method, estimator, is_trees=False)
