"""Chooses among candidates, on the rows of the search alone.

Each round first measures every candidate's gain over the residuals of the model so far, which is
cheap. The best of them then compete with those chosen earlier, inside LightGBM.
"""

from __future__ import annotations

import warnings
from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from heapq import heapify, heappop, heappush
from itertools import islice
from typing import Any, TypeVar

import numpy as np

from logsieve.jobs.discover.candidates import Candidate
from logsieve.jobs.discover.credit import credited
from logsieve.jobs.discover.sampling import THREADS, Sampled
from logsieve.kernels.arrays import Floats, Ints, pieces, sum_by
from logsieve.models.boosting import Boosted, Boosting
from logsieve.models.estimators import named_model
from logsieve.models.examples import FOLDS, Split
from logsieve.models.trials import PATIENCE, Raw, Trials

T = TypeVar("T")

# Quicker than the model of the test, and slower to learn ids by heart.
_PARAMETERS = {"learning_rate": 0.15, "num_leaves": 24}
_PARAMETERS |= {"reg_lambda": 10, "cat_smooth": 50, "cat_l2": 50}
# A tree sees so many of the features, or half if that is more.
_FEATURES_A_TREE = 15
_SPLITS, _ENOUGH_HELD_OUT = 3, 20_000
# Of a wider model, the search keeps only so many features.
_MOST_IN_USE = 40
# A gain of fewer nats than this is often chance.
LEAST_NATS = 3.0
_BUCKETS, _EDGE_ROWS = 16, 2_000
# A bucket's shift is held back as if by so many more rows without a residual.
_SHRINKAGES = (30, 300)
# Of two that gain about as much, the simpler comes first: each part costs a share of the gain.
_FOR_A_PART = 0.97
# So many candidates of a round go on to LightGBM, besides those that were chosen before.
_SURVIVORS = 40
# Each retraining keeps this share of the features.
_KEPT = 1 / 2
# The list is cut to one of these lengths if that clearly gives up less than this share of its gain.
_SHORTER_LISTS, _FORGONE = (4, 6, 9, 14, 21, 32, 48, 72), 0.02


@dataclass
class Residuals:
    """The model's errors on held-out rows, as a Newton step sees them."""

    rows: Ints
    fold: Ints
    # A row for each outcome: weight × (label − prediction), and weight × variance.
    slopes: Floats
    curvatures: Floats

    def buckets(self, column: Raw) -> Ints:
        """Return a number's quantile buckets, with one for missing, or a category's levels."""
        if column.values is None:
            return np.unique(column.codes.take(self.rows), return_inverse=True)[1]
        values = column.values.take(self.rows)
        some = np.sort(values[~np.isnan(values)][:_EDGE_ROWS])
        # A value that most rows have must leave the others some buckets.
        some = some[np.arange(len(some)) - some.searchsorted(some) < _EDGE_ROWS // _BUCKETS // 4]
        # The tails get narrower buckets.
        shares = (1 - np.cos(np.pi * np.arange(1, _BUCKETS) / _BUCKETS)) / 2
        edges = np.unique(some.take((shares * len(some)).astype(int))) if len(some) else some
        bucket = np.isnan(values) * np.uint8(_BUCKETS)
        for edge in edges:
            bucket += values > edge
        return bucket

    def gain(self, bucket: Ints, step: float = 0.0) -> float:
        """Return the nats that a shift for each bucket removes, if other folds estimate it.

        With `step`, also take that share of the shifts out of the residuals.
        """
        cell, cells = bucket.astype(np.intp) * FOLDS + self.fold, (int(bucket.max()) + 1) * FOLDS
        total = 0.0
        for slope, curvature in zip(self.slopes, self.curvatures, strict=True):
            g, h = (sum_by(cell, own, cells).reshape(-1, FOLDS) for own in (slope, curvature))
            all_g, all_h = g.sum(axis=1, keepdims=True), h.sum(axis=1, keepdims=True)
            held_back = np.multiply(_SHRINKAGES, h.sum() / len(cell) + 1e-12)
            shifts = [(all_g - g) / (all_h - h + more) for more in held_back]
            gains = [float(np.vdot(shift, g - h * shift / 2)) for shift in shifts]
            if step:
                shift = (all_g / (all_h + held_back[np.argmax(gains)]))[:, 0]
                slope -= step * curvature * shift.take(bucket)
            total += max(gains)
        return total


@dataclass(frozen=True)
class Fit:
    """LightGBM on the features in use and some chosen ones, trained once for each split."""

    chosen: list[Candidate]
    rounds: int
    # The nats that each feature, in use or chosen, gains on the held-out rows.
    importance: dict[Candidate, float]
    # The loss of each held-out row.
    losses: Floats
    # For a continuous label, a nat is measured against what the model leaves unexplained.
    nats_a_loss: float
    residuals: Residuals

    @property
    def loss(self) -> float:
        return float(self.losses.sum())

    def strongest(self, among: Iterable[Candidate]) -> list[Candidate]:
        return sorted(among, key=lambda one: -self.importance[one])


class Search:
    def __init__(self, sampled: Sampled, in_use: Sequence[Candidate], top: int, seed: int) -> None:
        examples = sampled.examples.take(sampled.searched)
        if examples.day is not None and not np.ptp(examples.day):
            examples = replace(examples, day=None)
        model = named_model("lightgbm", examples, seed)
        model.estimator.set_params(**_PARAMETERS)
        self.column, self._top = sampled.in_search, top
        self._features: dict[int, Raw] = {}
        self._index: dict[Candidate, int] = {}
        self._trials = Trials(examples, model, "log_loss", self._features, [])
        # The splits share each column's bins, which know no label.
        labelled = examples.y, examples.weight, bool(examples.classes)
        self._boosting = Boosting.of(model.estimator, model.columns, *labelled)
        held = np.cumsum([len(split.test) for split in examples.splits])
        enough = max(int(held.searchsorted(_ENOUGH_HELD_OUT)) + 1, _SPLITS)
        self._splits = examples.splits[:enough]
        self._held_out = np.concatenate([split.test for split in self._splits])
        self.tried: set[Candidate] = set()
        self._in_use: list[Candidate] = []
        self._featureless = self._trained([])
        self._in_use = list(in_use)
        self._current = self._trained([])
        if len(in_use) > _MOST_IN_USE:
            self._in_use = self._current.strongest(in_use)[:_MOST_IN_USE]
            self._current = self._trained([])
        # The best so far.
        self.fit = self._current

    def gain(self, column: Raw) -> float:
        return self.fit.residuals.gain(self.fit.residuals.buckets(column))

    def consider(self, candidates: Iterable[Candidate]) -> None:
        """Let the best of these compete with the features that were chosen before."""
        earlier = self.fit.chosen
        new = {one: 1.0 for one in candidates if one not in earlier}
        self.tried.update(new)
        # Taking out only half of each effect leaves room for a few that are alike.
        best_first = self._in_turn(new, self.fit.residuals, step=0.5, least=LEAST_NATS)
        if not (survivors := list(islice(best_first, max(_SURVIVORS, self._top)))):
            return
        # A few more than are wanted stay, for later rounds to build on.
        fit = self._with_needed(self._trained([*earlier, *survivors]), self._top + 10)
        if fit.loss <= self.fit.loss:
            self.fit = fit

    def finish(self) -> list[Candidate]:
        """Return the features that held-out rows need. Each adds most to those before it."""
        best, current = self.fit, self._current
        # They must beat the model. They must also beat no features at all, or else they merely
        # keep a model of noise from learning it.
        rivals = (self._featureless, current)
        if any((one.loss - best.loss) * one.nats_a_loss <= 2 * LEAST_NATS for one in rivals):
            return []
        # The residuals miss what a feature does along with others. Its gain in the model has that.
        worth = {one: max(best.importance[one], 1) for one in best.chosen}
        features = list(self._in_turn(worth, current.residuals, step=1, least=-np.inf))[: self._top]

        def suffices(shorter: list[Candidate]) -> bool:
            forgone = self._trained(shorter, best.rounds).losses - best.losses
            # These rows chose the features, so even a useless one seems to gain a little on them.
            luck = LEAST_NATS * (len(best.chosen) - len(shorter)) / best.nats_a_loss
            allowed = _FORGONE * (current.loss - best.loss) + luck
            return bool(forgone.sum() + _error(forgone) <= allowed)

        # A feature gains even if others could stand in for it, so try shorter lists.
        lists = [features[:length] for length in _SHORTER_LISTS if length < len(features)]
        return [*lists, features][bisect_left(lists, True, key=suffices)]

    def lifts(self) -> tuple[Floats, float]:
        """Return the best fit's lift on each split, and the usual standard error of those."""
        sizes, before = [len(split.test) for split in self._splits], self._current.losses
        by_split = zip(pieces(before - self.fit.losses, sizes), pieces(before, sizes), strict=True)
        shares = [saved / (losses.sum() or 1) for saved, losses in by_split]
        return np.array([own.sum() for own in shares]), float(np.mean([*map(_error, shares)]))

    def _with_needed(self, fit: Fit, most: int) -> Fit:
        """Drop the features that held-out rows need least, some at a time, and retrain."""
        while fit.chosen:
            needed = min(sum(fit.importance[one] > LEAST_NATS for one in fit.chosen), most)
            if needed == len(fit.chosen):
                break
            kept = max(needed, int(len(fit.chosen) * _KEPT))
            fit = self._trained(fit.strongest(fit.chosen)[:kept], fit.rounds)
            if len(fit.chosen) == needed:
                break
        return fit

    def _in_turn(
        self, worth: Mapping[Candidate, float], residuals: Residuals, step: float, least: float
    ) -> Iterator[Candidate]:
        """Yield the best by its gain × its `worth`, take `step` of its effect out of the
        residuals, and so on. Those that gain at most `least` nats at the start are left out.
        """
        residuals = replace(residuals, slopes=residuals.slopes.copy())
        candidates, buckets, queue = list(worth), {}, []

        def entry(at: int, gain: float) -> tuple[float, int]:
            one = candidates[at]
            return -max(gain, 1) * worth[one] * _FOR_A_PART ** len(set(one.with_parts())), at

        for at, one in enumerate(candidates):
            bucket = residuals.buckets(self.column(one))
            if (gain := residuals.gain(bucket)) > least:
                buckets[at] = bucket
                queue.append(entry(at, gain))
        heapify(queue)
        fresh = {at for _, at in queue}
        while queue:
            _, at = heappop(queue)
            if at in fresh:
                residuals.gain(buckets[at], step)
                yield candidates[at]
                fresh.clear()
            else:  # Gains seldom grow as others are taken, so only the head is measured again.
                heappush(queue, entry(at, residuals.gain(buckets[at])))
                fresh.add(at)

    def _trained(self, chosen: list[Candidate], rounds: int | None = None) -> Fit:
        """Without `rounds`, take the splits' mean of those that suit their held-out rows best."""
        trials, features = self._trials, [*self._in_use, *chosen]
        for one in features:
            if one not in self._index:
                self._features[self._index.setdefault(one, len(self._index))] = self.column(one)
        owners = trials.owners(self._index[one] for one in features)
        _at_once(partial(self._boosting.binned, column=trials.column), owners[1:])

        examples, share = trials.examples, np.clip(_FEATURES_A_TREE / (len(owners) or 1), 0.5, 1)
        changes: dict[str, Any] = {"colsample_bytree": float(share)}
        changes |= {"n_estimators": rounds} if rounds else {"early_stopping_round": PATIENCE}

        def train(split: Split) -> Boosted | None:
            if not owners or not np.ptp(examples.y.take(split.train)):
                return None
            within = [split.train] if rounds else [split.train, split.test]
            return self._boosting.fit(owners, trials.column, within, **changes)

        models = _at_once(train, self._splits)
        best = [model.booster.best_iteration for model in models if model]
        count = rounds or max(round(sum(best) / max(len(best), 1)), trials.safe_rounds)

        def test(model: Boosted | None, split: Split) -> tuple[Floats, Floats]:
            x, _ = trials.matrix(owners, 0, split.test)
            y, weight = examples.y.take(split.test), examples.weight.take(split.test)
            found = model and credited(model, count, x, y, weight)
            return trials.predicted(found, x, split), found.gains if found else np.zeros(
                len(owners)
            )

        predictions, gains = zip(*_at_once(test, models, self._splits), strict=True)
        losses = np.concatenate(list(map(trials.losses, predictions, self._splits)))
        weight = examples.weight.take(self._held_out).sum()
        nats_a_loss = 1.0 if examples.classes else weight / (2 * losses.sum() or 1)
        importance = dict(zip(features, (np.sum(gains, 0) * nats_a_loss).tolist(), strict=False))
        residuals = self._residuals(np.concatenate(predictions), nats_a_loss)
        return Fit(chosen, count, importance, losses, nats_a_loss, residuals)

    def _residuals(self, predicted: Floats, nats_a_loss: float) -> Residuals:
        examples, rows = self._trials.examples, self._held_out
        order = np.argsort(rows)
        rows, predicted = rows.take(order), predicted.reshape(len(rows), -1).take(order, axis=0)
        p = predicted[:, 1:] if examples.classes == 2 else predicted
        variance = p * (1 - p) if examples.classes else np.ones_like(p)
        errors = examples.outcomes.take(rows, axis=0) - p
        weight = examples.weight.take(rows) * nats_a_loss
        fold = examples.fold if examples.day is None else examples.day % FOLDS
        fold = fold.take(rows) if np.ptp(fold.take(rows)) else examples.fold.take(rows)
        slopes, curvatures = (np.ascontiguousarray(own.T * weight) for own in (errors, variance))
        return Residuals(rows, fold, slopes, curvatures)


def _at_once(function: Callable[..., T], *arguments: Iterable[Any]) -> list[T]:
    # Threads that each restore the filter of warnings could leave another's behind.
    with warnings.catch_warnings(), ThreadPoolExecutor(THREADS) as threads:
        warnings.simplefilter("ignore")
        return list(threads.map(function, *arguments))


def _error(by_row: Floats) -> float:
    """Return the standard error of a sum over rows."""
    return float(by_row.std() * len(by_row) ** 0.5)
