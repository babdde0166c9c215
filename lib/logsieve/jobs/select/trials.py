"""Trains a model on a subset of features, and scores it on held-out rows. Executors run this."""

from __future__ import annotations

import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pyarrow as pa

from logsieve.engine.batches import Batches
from logsieve.engine.tasks import mistakes_marked
from logsieve.errors import InputError, shortened
from logsieve.jobs.select.design_matrix import Matrix, Raw, encoded
from logsieve.jobs.select.examples import Examples, Split
from logsieve.kernels.arrays import Floats, sum_by

HIGHER_IS_BETTER = ("auc", "pr_auc", "accuracy", "f1")
# More splits are trained until this many rows are held out.
_ENOUGH_HELD_OUT = 4_000


@dataclass(frozen=True)
class Model:
    name: str
    # A scikit-learn estimator, not yet fitted.
    estimator: Any
    is_trees: bool
    # The share of the overall rate that is mixed into its probabilities, since a leaf may say 0.
    caution: float = 1e-4


@dataclass(frozen=True)
class Trials:
    examples: Examples
    model: Model
    metric: str
    features: Mapping[int, Raw]
    # These, and the baseline, are in every subset.
    in_use: Sequence[int]
    blocks: dict[tuple[int, int], Matrix] = field(default_factory=dict)

    @property
    def splits(self) -> list[Split]:
        held = np.cumsum([len(split.test) for split in self.examples.splits])
        return self.examples.splits[: int(np.searchsorted(held, _ENOUGH_HELD_OUT)) + 1]

    def only(self, features: Iterable[int]) -> Trials:
        """With no more than a task needs."""
        kept = {index: self.features[index] for index in (*self.in_use, *features)}
        return replace(self, examples=replace(self.examples), features=kept, blocks={})

    def matrix(self, subset: Sequence[int], split: int) -> tuple[Matrix, list[slice]]:
        """Also return the columns of each feature of the subset."""
        examples, features = self.examples, [*subset, *self.in_use]
        for index in features:
            if (index, split) not in self.blocks:
                raw, rows = self.features[index], examples.splits[split]
                self.blocks[index, split] = encoded(raw, examples, rows, self.model.is_trees)
        blocks = [self.blocks[index, split] for index in features]
        blocks.append(np.zeros((len(examples), 0), np.float32))
        if examples.offset is not None:
            blocks.append((examples.offset - examples.offset.mean()).astype(np.float32)[:, None])
        ends = np.cumsum([0, *(block.shape[1] for block in blocks)]).tolist()
        return np.hstack(blocks), [slice(*ends[at : at + 2]) for at in range(len(subset))]

    def fitted(self, x: Matrix, split: Split, **parameters: Any) -> Any:
        """None where there is nothing to learn from."""
        from sklearn.base import clone

        y, weight = self.examples.y.take(split.train), self.examples.weight.take(split.train)
        if not x.shape[1] or y.min() == y.max():
            return None
        weighted = {} if np.allclose(weight, 1) else {"sample_weight": weight}
        estimator = clone(self.model.estimator).set_params(**parameters)
        with warnings.catch_warnings():
            # A fit that stops short of convergence is judged on held-out rows like any other.
            warnings.simplefilter("ignore")
            try:
                return estimator.fit(x.take(split.train, axis=0), y, **weighted)
            except (ValueError, TypeError) as error:
                cause = shortened(" ".join(str(error).split()), 400)
                raise InputError(f"The model {self.model.name} cannot be fitted: {cause}") from None

    def predicted(self, fitted: Any, x: Matrix, split: Split) -> Floats:
        """Numbers, or rows × classes of probabilities."""
        examples, train = self.examples, split.train
        y, weight = examples.y.take(train), examples.weight.take(train)
        if not examples.classes:
            mean = np.full(len(x), np.average(y, weights=weight))
            return mean if fitted is None else fitted.predict(x)
        by_class = sum_by(y, weight, examples.classes) + 1e-3
        overall: Floats = np.tile(by_class / by_class.sum(), (len(x), 1))
        if fitted is None:
            return overall
        own: Floats = np.zeros_like(overall)
        own[:, fitted.classes_] = fitted.predict_proba(x)
        return own + self.model.caution * (overall - own)

    def loss(self, predicted: Floats, split: Split) -> float:
        """Log loss or half the squared error, in nats."""
        y, weight = self.examples.y.take(split.test), self.examples.weight.take(split.test)
        if self.examples.classes:
            return float(-weight @ np.log(predicted[np.arange(len(y)), y]))
        return float(weight @ (predicted - y) ** 2 / 2)

    def scored(self, subset: Iterable[int]) -> tuple[float, float]:
        """The metric and the loss."""
        splits, predictions = self.splits, []
        for index, split in enumerate(splits):
            x = self.matrix(sorted(subset), index)[0]
            predictions.append(self.predicted(self.fitted(x, split), x[split.test], split))
        loss = sum(map(self.loss, predictions, splits))
        return self._metric(predictions, loss), loss

    def _metric(self, predictions: list[Floats], loss: float) -> float:
        from sklearn import metrics

        examples, rows = self.examples, np.concatenate([split.test for split in self.splits])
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
            for own, split in zip(predictions, self.splits, strict=True)
            for label in classes
            if 0 < (is_own := examples.y[split.test] == label).sum() < len(own)
        ]
        if not areas:
            raise InputError(f"The held-out rows have one class, so --metric {self.metric} fails.")
        return float(np.mean(areas))


def trial_task(trials: Trials, dealt: Sequence[Sequence[Sequence[int]]], ids: Batches) -> Batches:
    """Each id is that of a hand of subsets, and gets a row of their metrics and losses."""
    for hand in _each(ids):
        with mistakes_marked():
            scores = [value for subset in dealt[hand] for value in trials.scored(subset)]
        yield pa.RecordBatch.from_pydict({"hand": [hand], "scores": [scores]})


def _each(ids: Batches) -> Iterator[int]:
    for batch in ids:
        yield from batch.column(0).to_pylist()
