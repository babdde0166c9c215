"""Trains a model on a subset of features, and scores it on held-out rows. Executors run this."""

from __future__ import annotations

import warnings
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from logsieve.errors import InputError, shortened
from logsieve.kernels.arrays import Floats, Ints, Mask, Values, factorize, sum_by
from logsieve.measures.gain import LONGER_SHRINKAGES
from logsieve.models.boosting import Boosted, Boosting
from logsieve.models.column_options import BASELINE, ColumnOptions
from logsieve.models.examples import FOLDS, Examples, Split

HIGHER_IS_BETTER = ("auc", "pr_auc", "accuracy", "f1")
# Without a time, splits are trained until this many rows are held out.
_ENOUGH_HELD_OUT = 4_000
Matrix = NDArray[np.floating[Any]]

# Trees also get a flag for each of a category's commonest levels, since a level that matters only
# along with another feature has no rate of its own to show it.
_FLAGS = 8
# A level is common from this share of the training rows on.
_COMMON = 0.02
_LEAST_NATS = 1.0
_RATED_CLASSES = 8
_CLIPPED = 0.005
# The built-in LightGBM stops after this many rounds that bring nothing.
PATIENCE = 10
# The rows that stop it may be of an odd time, such as a new cohort's first weeks. So it also gets
# the rounds that cannot overfit a sample of this size: one for so many nats, up to a limit.
_NATS_A_ROUND, _SAFE_ROUNDS = 1_000, 30


@dataclass(frozen=True)
class Raw:
    """One feature's values in the examples, before it is encoded for a split."""

    # Each example's level, or a number's bucket.
    codes: Ints
    # A number's values, with NaN for missing. It is None for a category.
    values: Matrix | None

    @staticmethod
    def of(codes: Ints, values: Floats | None, model: Model) -> Raw:
        """LightGBM gets the values themselves. Single precision would merge close ones, so for
        other models they are ranked or standardised first.
        """
        codes = factorize(codes)[1].astype(np.int32)
        if values is None or model.is_native:
            return Raw(codes, values)
        present, kept = ~np.isnan(values), np.full(len(values), np.nan, np.float32)
        if model.is_trees:
            kept[present] = np.unique(values[present], return_inverse=True)[1]
        elif (finite := values[np.isfinite(values)]).size:
            low, high = np.quantile(finite, [_CLIPPED, 1 - _CLIPPED], method="nearest")
            low, high = (low, high) if low < high else (finite.min(), finite.max())
            shifted = np.clip(values[present], low, high) / 2 - low / 2
            kept[present] = _standard(shifted / (shifted.max() or 1))
        return Raw(codes, kept)


def encoded(raw: Raw, examples: Examples, split: Split, for_trees: bool) -> Matrix:
    """Return a feature's columns of the model's matrix.

    A category becomes its level's label rate, worked out from other rows. So an id offers a tree
    no more splits than a number does, and one that predicts nothing gets no column at all.
    """
    columns: list[NDArray[np.floating]] = []
    if raw.values is not None:
        missing = np.isnan(raw.values)
        columns.append(np.where(missing, np.float32(-1 if for_trees else 0), raw.values))
        if missing.any() and not for_trees:
            columns.append(_standard(missing.astype(np.float64)))
    counts = np.bincount(raw.codes.take(split.train), minlength=raw.codes.max() + 1)
    is_common = counts >= max(_COMMON * len(split.train), 5)
    if len(counts) == 2 and raw.values is None:
        columns.append(_standard(raw.codes.astype(np.float64)))
    elif len(counts) > 2 and (raw.values is None or not for_trees):
        columns += map(_standard, _rates(raw.codes, is_common, examples, split))
        if for_trees:
            commonest = np.argsort(-counts, kind="stable")[:_FLAGS]
            columns += [1.0 * (raw.codes == level) for level in commonest if is_common[level]]
    return np.array(columns, np.float32).reshape(len(columns), len(examples)).T


def _rates(codes: Ints, is_common: Mask, examples: Examples, split: Split) -> Iterator[Floats]:
    """Yield the levels' shrunk rate or mean, for each common outcome that they predict.

    A training row of a rare level gets the rate in the other folds. Any other row gets the rate in
    all training rows, since a model could tell a common level's folds apart and infer the label.
    """
    train, levels = split.train, int(codes.max()) + 1
    fold = examples.fold.take(train)
    if examples.day is not None and not examples.by_unit:
        days, day = np.unique(examples.day.take(train), return_inverse=True)
        fold = day % FOLDS if len(days) > 1 else fold
    cell, weight = codes.take(train) * FOLDS + fold, examples.weight.take(train)

    def by_cell(values: Floats) -> Floats:
        return sum_by(cell, values, levels * FOLDS).reshape(levels, FOLDS)

    outcomes, sizes = examples.outcomes.take(train, axis=0), by_cell(weight)
    size, means = sizes.sum(axis=1, keepdims=True), weight @ outcomes / weight.sum()
    for outcome in np.argsort(-means, kind="stable")[:_RATED_CLASSES]:
        mean, sums = means[outcome], by_cell(weight * (outcomes[:, outcome] - means[outcome]))
        spread = mean * (1 - mean) if examples.classes else 1.0
        if spread < 1e-12:
            continue
        total, strengths = sums.sum(axis=1, keepdims=True), LONGER_SHRINKAGES / 4 / spread
        shifts = [(total - sums) / (size - sizes + strength) for strength in strengths]
        removed = [np.vdot(shift, sums - sizes * shift / 2) for shift in shifts]
        if removed[best := int(np.argmax(removed))] > _LEAST_NATS * spread:
            shift = (total / (size + strengths[best]))[:, 0].take(codes)
            rare = ~is_common.take(codes.take(train))
            shift[train[rare]] = shifts[best].ravel().take(cell[rare])
            yield np.log((mean + shift) / (1 - mean - shift)) if examples.classes else shift


def _standard(values: Floats) -> Floats:
    return (values - values.mean()) / (values.std() or 1)


@dataclass(frozen=True)
class Model:
    name: str
    # A scikit-learn estimator, not yet fitted.
    estimator: Any
    is_trees: bool
    # The share of the overall rate that is mixed into its probabilities, since a leaf may say 0.
    caution: float = 1e-4
    # Whether it takes categories and missing values as they are, which LightGBM does.
    is_native: bool = False
    # Whether the user described it, so that it must see the log's own label and weights. Any other
    # model sees a standardised label, and weights that count evidence.
    as_logged: bool = False
    # Whether it is a LightGBM whose number of rounds is chosen for each fit.
    suits_sample: bool = False
    columns: ColumnOptions = field(default_factory=ColumnOptions)


@dataclass(frozen=True)
class Trials:
    examples: Examples
    model: Model
    metric: str
    features: Mapping[int, Raw]
    # The features in use, and the baseline, are in every subset.
    in_use: Sequence[int]
    # The subsets for which a LightGBM that suits the sample need not find its number of rounds.
    known_rounds: Mapping[frozenset[int], int] = field(default_factory=dict)
    # By split: each feature's encoded columns, or for LightGBM its bins.
    _blocks: dict[int, dict[int, Matrix]] = field(default_factory=dict, init=False)
    _boosting: dict[int, Boosting] = field(default_factory=dict, init=False)
    _used: set[int] = field(default_factory=set, init=False)

    @property
    def splits(self) -> list[Split]:
        if self.examples.day is not None:  # Many rows cannot make up for few periods.
            return self.examples.splits
        held = np.cumsum([len(split.test) for split in self.examples.splits])
        return self.examples.splits[: int(np.searchsorted(held, _ENOUGH_HELD_OUT)) + 1]

    def only(self, features: Iterable[int]) -> Trials:
        """Return a copy without caches or other features, which is small enough to ship."""
        kept = {index: self.features[index] for index in (*self.in_use, *features)}
        return replace(self, examples=replace(self.examples), features=kept)

    def keep_only(self, split: int) -> None:
        """Free what was prepared for the other splits."""
        for cache in (self._blocks, self._boosting):
            for other in cache.keys() - {split}:
                del cache[other]

    def owners(self, subset: Iterable[int]) -> list[int]:
        """Return the features that a model of this subset gets."""
        baseline = [] if self.examples.offset is None else [BASELINE]
        given = dict.fromkeys((*subset, *self.in_use, *baseline))
        return [index for index in given if index not in self.model.columns.unused]

    def matrix(
        self, subset: Iterable[int], split: int, rows: Ints | slice = slice(None)
    ) -> tuple[Matrix, list[int]]:
        """Return the model's matrix, and the feature to which each of its columns belongs."""
        blocks = {index: self._block(index, split)[rows] for index in self.owners(subset)}
        owners = [index for index, block in blocks.items() for _ in range(block.shape[1])]
        nothing = np.zeros((len(self.examples), 0), np.float32)[rows]
        return np.hstack([nothing, *blocks.values()]), owners

    def _block(self, index: int, split: int) -> Matrix:
        if index == BASELINE:
            offset = self.examples.offset
            assert offset is not None
            return (offset - offset.mean()).astype(np.float32)[:, None]
        if self.model.is_native:
            raw = self.features[index]
            return (raw.codes.astype(np.float32) if raw.values is None else raw.values)[:, None]
        if index not in (blocks := self._blocks.setdefault(split, {})):
            raw, rows = self.features[index], self.examples.splits[split]
            blocks[index] = encoded(raw, self.examples, rows, self.model.is_trees)
        return blocks[index]

    def _is_category(self, index: int) -> bool:
        """Whether the model is told that the column holds codes. Only LightGBM gets text's."""
        if index != BASELINE and self.features[index].values is None:
            return self.model.is_native
        return index in self.model.columns.categories

    def column(self, index: int, rows: Ints | slice = slice(None)) -> tuple[Matrix, bool]:
        """Return a feature as LightGBM takes it, and whether it is a category."""
        return self._block(index, 0)[rows, 0], self._is_category(index)

    def _labelled(self, rows: Ints) -> tuple[Values, Floats]:
        """Return these rows' labels and weights, as the model takes them."""
        examples = self.examples
        if not self.model.as_logged:
            return examples.y.take(rows), examples.weight.take(rows)
        y = examples.y if examples.label is None else examples.label
        return y.take(rows), examples.weight.take(rows) * examples.weight_unit

    @contextmanager
    def _fitting(self) -> Iterator[None]:
        with warnings.catch_warnings():
            # A fit that stops short of convergence is judged on held-out rows like any other.
            warnings.simplefilter("ignore")
            try:
                yield
            except Exception as error:  # Each package has errors of its own.
                cause = shortened(" ".join(str(error).split()), 400)
                raise InputError(f"The model {self.model.name} cannot be fitted: {cause}") from None

    def fitted(
        self, x: Matrix, split: Split, owners: Sequence[int] = (), /, **parameters: Any
    ) -> Any:
        """Fit a scikit-learn estimator. Return None if there are no columns or only one class."""
        from sklearn.base import clone
        from sklearn.utils.validation import has_fit_parameter

        model, (y, weight) = self.model, self._labelled(split.train)
        if not x.shape[1] or not np.ptp(y):
            return None
        if model.columns.categories and (coded := [*map(self._is_category, owners)]) and any(coded):
            parameters["categorical_features"] = coded
        is_weighted = has_fit_parameter(model.estimator, "sample_weight")
        given = {"sample_weight": weight} if is_weighted and not np.allclose(weight, 1) else {}
        rows = x.take(split.train, axis=0)
        # In float32, older scikit-learn crashes when its Newton solver falls back to L-BFGS.
        rows = rows.astype(np.float64) if model.name == "linear" else rows
        with model.columns.written(owners) as by_column, self._fitting():
            estimator = clone(model.estimator).set_params(**parameters | by_column)
            return estimator.fit(rows, y, **given)

    def boosted(self, subset: Iterable[int], index: int, **changes: Any) -> Boosted | None:
        """Fit LightGBM on one split. Return None if there are no columns or only one class."""
        owners = self.owners(subset)
        if not owners or not np.ptp(self.examples.y.take(self.examples.splits[index].train)):
            return None
        if self.model.suits_sample and "n_estimators" not in changes:
            known = self.known_rounds.get(frozenset(owners))
            changes["n_estimators"] = known or self.rounds(owners, index, **changes)
        elif self.model.estimator.get_params().get("early_stopping_round"):
            if within := self._within(index):
                return self._boost(owners, index, within, **changes)
            changes["early_stopping_round"] = 0
        return self._boost(owners, index, None, **changes)

    def rounds(self, subset: Iterable[int], index: int, **changes: Any) -> int:
        """Let some of a split's training rows choose LightGBM's number of rounds."""
        if (owners := self.owners(subset)) and (within := self._within(index)):
            stopped = self._boost(owners, index, within, early_stopping_round=PATIENCE, **changes)
            return max(int(stopped.booster.best_iteration), self.safe_rounds)
        return self.safe_rounds

    @property
    def safe_rounds(self) -> int:
        return int(np.clip(self.examples.nats / _NATS_A_ROUND, 1, _SAFE_ROUNDS))

    def _within(self, index: int) -> Split | None:
        """Return the rows to train on and those to stop by, unless there are too few."""
        within, y = self.examples.within(self.examples.splits[index]), self.examples.y
        seen, test = np.unique(y.take(within.train)), within.test
        test = test[np.isin(y.take(test), seen)] if self.examples.classes else test
        return Split(within.train, test) if len(seen) > 1 and len(test) else None

    def _boost(
        self, owners: Sequence[int], index: int, within: Split | None, **changes: Any
    ) -> Boosted:
        model, train = self.model, self.examples.splits[index].train
        column = partial(self.column, rows=train)
        places = [train.searchsorted(own) for own in (within.train, within.test)] if within else []
        with self._fitting():
            if index not in self._boosting:
                labelled, has_classes = self._labelled(train), bool(self.examples.classes)
                made = Boosting.of(model.estimator, model.columns, *labelled, has_classes)
                self._boosting[index] = made
            fitted = self._boosting[index].fit(owners, column, places, **changes)
        self._used.update(fitted.used)
        return fitted

    def predicted(self, fitted: Any, x: Matrix, split: Split) -> Floats:
        """Return predicted numbers, or probabilities as rows × classes."""
        examples, train = self.examples, split.train
        y, weight = examples.y.take(train), examples.weight.take(train)
        if not examples.classes:
            mean = np.full(len(x), np.average(y, weights=weight))
            if fitted is None:
                return mean
            centre, unit = (examples.centre, examples.unit) if self.model.as_logged else (0, 1)
            return (np.asarray(fitted.predict(x), np.float64) - centre) / unit
        by_class = sum_by(y, weight, examples.classes) + 1e-3
        overall: Floats = np.tile(by_class / by_class.sum(), (len(x), 1))
        if fitted is None:
            return overall
        own: Floats = np.zeros_like(overall)
        own[:, fitted.classes_] = fitted.predict_proba(x)
        return own + self.model.caution * (overall - own)

    def losses(self, predicted: Floats, split: Split) -> Floats:
        """Return each held-out row's log loss or half its squared error, in nats."""
        y, weight = self.examples.y.take(split.test), self.examples.weight.take(split.test)
        if self.examples.classes:
            return -weight * np.log(predicted[np.arange(len(y)), y])
        return weight * (predicted - y) ** 2 / 2

    def loss(self, predicted: Floats, split: Split) -> float:
        return float(self.losses(predicted, split).sum())

    def held_out(self, subset: Iterable[int], index: int) -> Floats:
        """Train on one split, and return the predictions for its held-out rows."""
        split, subset = self.examples.splits[index], sorted(subset)
        if self.model.is_native:
            x, _ = self.matrix(subset, index, split.test)
            return self.predicted(self.boosted(subset, index), x, split)
        x, owners = self.matrix(subset, index)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # Some packages miss names that they made up.
            return self.predicted(self.fitted(x, split, owners), x[split.test], split)

    def held_out_and_idle(self, subset: Collection[int], index: int) -> tuple[Floats, list[int]]:
        """Also return the features without which the predictions are known to be the same."""
        self._used.clear()
        predicted = self.held_out(subset, index)
        return predicted, [one for one in subset if self._used and one not in self._used]

    def scored(self, subset: Collection[int]) -> Floats:
        """Return the subset's metric on the held-out rows, and then their loss in each period."""
        splits = self.splits
        predictions = [self.held_out(subset, index) for index in range(len(splits))]
        rows = np.concatenate([split.test for split in splits])
        losses = np.concatenate(list(map(self.losses, predictions, splits)))
        return np.append(self.judged(predictions, splits), self.examples.by_period(rows, losses))

    def judged(self, predictions: Sequence[Floats], splits: Sequence[Split]) -> float:
        """Return the metric of each split's predictions together."""
        from sklearn import metrics

        examples, rows = self.examples, np.concatenate([split.test for split in splits])
        loss = sum(map(self.loss, predictions, splits))
        y, weight, predicted = examples.y[rows], examples.weight[rows], np.concatenate(predictions)
        if self.metric == "log_loss":
            return loss / float(weight.sum())
        if self.metric == "rmse":
            return examples.unit * float(2 * loss / weight.sum()) ** 0.5
        if self.metric == "mae":
            return examples.unit * float(np.average(np.abs(predicted - y), weights=weight))
        if self.metric == "accuracy":
            return float(np.average(predicted.argmax(axis=1) == y, weights=weight))
        classes = [1] if examples.classes == 2 else np.unique(y).tolist()
        if self.metric == "f1":
            options = {"labels": classes, "average": "macro", "zero_division": 0}
            return metrics.f1_score(y, predicted.argmax(axis=1), sample_weight=weight, **options)
        # Each split's model has its own scale, so their scores are not ranked together.
        area = metrics.roc_auc_score if self.metric == "auc" else metrics.average_precision_score
        areas = [
            area(is_own, own[:, label], sample_weight=examples.weight[split.test])
            for own, split in zip(predictions, splits, strict=True)
            for label in classes
            if 0 < (is_own := examples.y[split.test] == label).sum() < len(own)
        ]
        if not areas:
            raise InputError(f"The held-out rows have one class, so --metric {self.metric} fails.")
        return float(np.mean(areas))
