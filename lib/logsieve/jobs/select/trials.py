"""Trains a model on a subset of features, and scores it on held-out rows. Executors run this."""

from __future__ import annotations

import warnings
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from logsieve.errors import InputError, shortened
from logsieve.jobs.select.column_options import BASELINE, ColumnOptions
from logsieve.jobs.select.examples import FOLDS, Examples, Split
from logsieve.kernels.arrays import Floats, Ints, Mask, factorize, sum_by
from logsieve.measures.gain import LONGER_SHRINKAGES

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
_PATIENCE = 10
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
    blocks: dict[tuple[int, int], Matrix] = field(default_factory=dict)

    @property
    def splits(self) -> list[Split]:
        if self.examples.day is not None:  # Many rows cannot make up for few periods.
            return self.examples.splits
        held = np.cumsum([len(split.test) for split in self.examples.splits])
        return self.examples.splits[: int(np.searchsorted(held, _ENOUGH_HELD_OUT)) + 1]

    def only(self, features: Iterable[int]) -> Trials:
        """Return a copy without caches or other features, which is small enough to ship."""
        kept = {index: self.features[index] for index in (*self.in_use, *features)}
        return replace(self, examples=replace(self.examples), features=kept, blocks={})

    def matrix(self, subset: Sequence[int], split: int) -> tuple[Matrix, list[int]]:
        """Return the model's matrix, and the feature to which each of its columns belongs."""
        examples, unused = self.examples, self.model.columns.unused
        blocks = {at: self._block(at, split) for at in (*subset, *self.in_use) if at not in unused}
        blocks[BASELINE] = np.zeros((len(examples), 0), np.float32)
        if (offset := examples.offset) is not None:
            blocks[BASELINE] = (offset - offset.mean()).astype(np.float32)[:, None]
        owners = [index for index, block in blocks.items() for _ in range(block.shape[1])]
        return np.hstack(list(blocks.values())), owners

    def _block(self, index: int, split: int) -> Matrix:
        if self.model.is_native:
            raw = self.features[index]
            return (raw.codes.astype(np.float32) if raw.values is None else raw.values)[:, None]
        if (index, split) not in self.blocks:
            raw, rows = self.features[index], self.examples.splits[split]
            self.blocks[index, split] = encoded(raw, self.examples, rows, self.model.is_trees)
        return self.blocks[index, split]

    def fitted(
        self, x: Matrix, split: Split, owners: Sequence[int] = (), /, **parameters: Any
    ) -> Any:
        """Return the fitted estimator, or None if there are no columns or only one class."""
        if not x.shape[1] or not np.ptp(self.examples.y.take(split.train)):
            return None
        model, own = self.model, self.model.estimator.get_params()
        given: dict[str, Any] = {}
        if categories := self._categories(owners):
            told, name = (given, "") if model.is_native else (parameters, "s")
            told[f"categorical_feature{name}"] = categories
        with warnings.catch_warnings(), model.columns.written(owners) as by_column:
            # A fit that stops short of convergence is judged on held-out rows like any other.
            warnings.simplefilter("ignore")
            parameters |= by_column
            if model.suits_sample:
                return self._stopped_early(x, split, parameters, given)
            if model.is_native and own.get("early_stopping_round"):
                if within := self._within(split):
                    return self._fit(x, within, parameters, given, watched=True)
                parameters["early_stopping_round"] = 0
            return self._fit(x, split, parameters, given)

    def _categories(self, owners: Sequence[int]) -> list[int]:
        """Return the columns that hold a category's codes. Only LightGBM gets those of text."""
        declared, is_native = self.model.columns.categories, self.model.is_native

        def is_coded(index: int) -> bool:
            return is_native if self.features[index].values is None else index in declared

        wanted = is_native or declared
        return [at for at, one in enumerate(owners) if wanted and one != BASELINE and is_coded(one)]

    def _stopped_early(
        self, x: Matrix, split: Split, parameters: dict[str, Any], given: dict[str, Any]
    ) -> Any:
        """Let some of the training rows choose the number of rounds, then train on all of them."""
        rounds = int(np.clip(self.examples.nats / _NATS_A_ROUND, 1, _SAFE_ROUNDS))
        if within := self._within(split):
            patient = parameters | {"early_stopping_round": _PATIENCE}
            rounds = max(self._fit(x, within, patient, given, watched=True).best_iteration_, rounds)
        return self._fit(x, split, parameters | {"n_estimators": rounds}, given)

    def _within(self, split: Split) -> Split | None:
        """Return the rows to train on and those to stop by, unless there are too few."""
        within, y = self.examples.within(split), self.examples.y
        seen, test = np.unique(y.take(within.train)), within.test
        test = test[np.isin(y.take(test), seen)] if self.examples.classes else test
        return Split(within.train, test) if len(seen) > 1 and len(test) else None

    def _fit(
        self,
        x: Matrix,
        split: Split,
        parameters: dict[str, Any],
        given: dict[str, Any],
        watched: bool = False,
    ) -> Any:
        """Fit on a split's training rows. If `watched`, LightGBM also measures its other rows."""
        from sklearn.base import clone
        from sklearn.utils.validation import has_fit_parameter

        examples, model = self.examples, self.model
        y, weight = examples.y, examples.weight
        if model.as_logged:
            y, weight = (
                y if examples.label is None else examples.label,
                weight * examples.weight_unit,
            )
        estimator, given = clone(model.estimator).set_params(**parameters), dict(given)
        if not np.allclose(weight, 1) and has_fit_parameter(estimator, "sample_weight"):
            given["sample_weight"] = weight.take(split.train)
        if watched:
            held = (x.take(split.test, axis=0), y.take(split.test))
            # LightGBM 4.7 replaced `eval_set`.
            is_newer = has_fit_parameter(estimator, "eval_X")
            given |= {"eval_X": held[0], "eval_y": held[1]} if is_newer else {"eval_set": [held]}
            given["eval_sample_weight"] = [weight.take(split.test)]
        rows = x.take(split.train, axis=0)
        # In float32, older scikit-learn crashes when its Newton solver falls back to L-BFGS.
        rows = rows.astype(np.float64) if model.name == "linear" else rows
        try:
            return estimator.fit(rows, y.take(split.train), **given)
        except Exception as error:  # Each package has errors of its own.
            cause = shortened(" ".join(str(error).split()), 400)
            raise InputError(f"The model {model.name} cannot be fitted: {cause}") from None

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
        split, (x, owners) = self.examples.splits[index], self.matrix(sorted(subset), index)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # LightGBM misses names that it made up itself.
            return self.predicted(self.fitted(x, split, owners), x[split.test], split)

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
