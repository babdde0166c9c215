"""Turns one model's state into its metrics and table rows, as a classifier or a regressor."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from logsieve.columns.decode import key_texts
from logsieve.columns.spelling import number_text
from logsieve.errors import InputError, listing
from logsieve.jobs.evaluate import model_classes
from logsieve.jobs.evaluate.measures.curves import Curve
from logsieve.jobs.evaluate.scored_rows import Model
from logsieve.kernels.arrays import Floats, Ints, Mask, ratio
from logsieve.measures.jackknife import Jackknife, Metric, over, weighed
from logsieve.measures.target import Target
from logsieve.measures.value import Undefined
from logsieve.state.cells import Cells
from logsieve.state.codec import Storable
from logsieve.state.scores import ModelState, Scores
from logsieve.state.segments import WHOLE

_NEED_PROBABILITIES = ("log_loss", "normalised_entropy", "calibration")
_OUTSIDE = Undefined("scores_outside_0_1")


@dataclass(frozen=True)
class Assessment(Storable, tag="Assessment"):
    """What was found for one model on one segment."""

    metrics: list[Metric] = field(default_factory=list)
    # The rows of the tables of these names.
    confusion: list[dict[str, Any]] = field(default_factory=list)
    curves: list[dict[str, Any]] = field(default_factory=list)
    calibration: list[dict[str, Any]] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def values(self, name: str) -> list[float]:
        """Return the defined values of a metric: one, or one for each class."""
        return [m.value for m in self.metrics if m.name == name and isinstance(m.value, float)]


@dataclass(frozen=True)
class ClassRules:
    thresholds: Sequence[float]
    buckets: int
    # What --classes says: the class of each probability column. Empty means the sorted classes.
    order: Sequence[str] = ()
    # Whether --positive makes every other class negative, also one that only a model names.
    against_rest: bool = False

    def judged_on(self, model: Model, target: Target, predicted: Sequence[str] = ()) -> Target:
        """Return the target with the model's classes: its columns', or those that it predicts."""
        if self.against_rest:
            return target
        return model_classes.with_classes(target, self.order if model.columns[1:] else predicted)

    def classes_of(self, model: Model, target: Target) -> list[int]:
        """Return each column's class, in the target that `judged_on` returned."""
        if len(model.columns) == 1:
            return [1]
        listed = self.order or target.classes
        found = [target.class_named(name) for name in listed]
        if len(listed) != len(model.columns) or len(set(found)) < len(target.classes):
            raise InputError(
                f"The model {model.name!r} has {len(model.columns)} columns, for the classes "
                f"{listing(target.classes)}. Name each column's class with --classes."
            )
        return found


@dataclass(frozen=True)
class Confusion:
    """The counts of one class against the rest, by jackknife replicate and perhaps by class."""

    tp: Floats
    fp: Floats
    fn: Floats
    tn: Floats

    @staticmethod
    def of_calls(cells: Cells, called: Mask, actual: Mask, jackknife: Jackknife) -> Confusion:
        tn, fn, fp, tp = jackknife.sum(cells, "weight", 2 * called + actual, 4).T
        return Confusion(tp, fp, fn, tn)

    @staticmethod
    def of_classes(cells: Cells, predicted: Ints, jackknife: Jackknife) -> Confusion:
        """`predicted` is each cell's predicted class."""
        actual, classes = jackknife.classes(cells), len(jackknife.target.classes)
        right = predicted == actual

        def by_class(place: Ints, counted: Mask) -> Floats:
            place = np.where(counted, place, classes)
            return jackknife.sum(cells, "weight", place, classes + 1)[:, :-1]

        tp, fp, fn = by_class(actual, right), by_class(predicted, ~right), by_class(actual, ~right)
        return Confusion(tp, fp, fn, np.maximum((tp + fn).sum(axis=1)[:, None] - tp - fp - fn, 0))

    def of_class(self, index: int) -> Confusion:
        return Confusion(*(count[:, index] for count in vars(self).values()))

    def row(self, **keys: Any) -> dict[str, Any]:
        return keys | {name: float(count[0]) for name, count in vars(self).items()}

    def rates(self) -> dict[str, tuple[Floats, str]]:
        """Return each rate, with the reason to give where it is undefined."""
        tp, fp, fn, tn = self.tp, self.fp, self.fn, self.tn
        return {
            "precision": (over(tp, tp + fp), "nothing_called_positive"),
            "recall": (over(tp, tp + fn), "no_positives"),
            "tpr": (over(tp, tp + fn), "no_positives"),
            "fpr": (over(fp, fp + tn), "no_negatives"),
            "f1": (over(2 * tp, 2 * tp + fp + fn), "no_positives"),
        }

    def rate_metrics(self, **keys: Any) -> list[Metric]:
        return [Metric.of(name, *rate, **keys) for name, rate in self.rates().items()]

    def metrics(self, **keys: Any) -> list[Metric]:
        return self.rate_metrics(**keys) + _accuracy(self.tp + self.tn, self.fp + self.fn, **keys)

    def averaged_metrics(self) -> list[Metric]:
        """Average over the classes that occur or are predicted. An undefined rate counts as 0."""
        occurs = self.tp + self.fp + self.fn > 0
        pooled = Confusion(*(count.sum(axis=1) for count in vars(self).values()))
        found = _accuracy(pooled.tp, pooled.fn)
        for name in ("precision", "recall", "f1"):
            total = np.nan_to_num(self.rates()[name][0]).sum(axis=1)
            found.append(Metric.of(f"{name}_macro", over(total, occurs.sum(axis=1))))
            found.append(Metric.of(f"{name}_micro", over(pooled.tp, pooled.tp + pooled.fn)))
        return found


def assess(
    model: Model, segments: dict[str, ModelState], target: Target, rules: ClassRules
) -> dict[str, Assessment]:
    """Assess the model on each segment. All the rows together decide how its columns are read."""
    if target.task == "continuous":
        if model.names_classes or len(model.columns) > 1 or rules.order:
            raise InputError(
                f"The model {model.name!r} predicts classes, but the label is read as continuous. "
                "Add --task classification."
            )
        return {key: _regressor(state, target) for key, state in segments.items()}

    values = _values(model, segments[WHOLE])
    if target.task == "multiclass" and len(model.columns) == 1 and not values:
        raise InputError(
            f"The label has {len(target.classes)} classes, but {model.name!r} holds one score. "
            "Give predicted classes, a column for each class (--score NAME=A,B,C), or --positive."
        )
    if values and (model.names_classes or model_classes.are_classes(values, target, rules.order)):
        judged = rules.judged_on(model, target, values)
        found = {key: _predictor(model, state, judged) for key, state in segments.items()}
        found[WHOLE].warnings.extend(model_classes.never_in_label(judged, target))
    else:
        judged = rules.judged_on(model, target)
        found = {key: _scorer(model, state, judged, rules) for key, state in segments.items()}
        found[WHOLE].warnings.extend(model_classes.read_as_scores(values, target))
    return found


def _values(model: Model, state: ModelState) -> list[str]:
    """Return the distinct values of a model's one column, if they are text or whole numbers."""
    if state.predicted and model.names_classes:
        return [text or "" for text in key_texts(state.predicted.keys, model.columns[0])]
    ranges = state.columns[0].coarse.ranges
    whole = np.array_equal(ranges.lower, np.round(ranges.upper)) and ranges.is_exact
    return [number_text(value) for value in ranges.lower] if whole and not state.predicted else []


def _regressor(state: ModelState, target: Target) -> Assessment:
    sums = state.columns[0].sums
    jackknife = Jackknife.of(sums, state.blocks, target)
    total = partial(jackknife.total, sums)
    weight = total("weight")
    rmse, rmsle = (
        np.sqrt(over(np.maximum(total(n), 0), weight)) for n in ("squared", "log_squared")
    )
    no_log = Undefined("value_not_above_minus_one")
    metrics = [
        Metric.of("mae", over(total("absolute"), weight)),
        Metric.of("wmae", over(total("absolute"), total("events"))),
        Metric.of("rmse", rmse * target.units.label),
        Metric.of("rmsle", no_log if sums["without_log"].any() else rmsle),
        Metric.of("mape", 100 * over(total("relative"), total("nonzero")), "all_labels_zero"),
        Metric.of("mape_excluded", weight[0] - total("nonzero")[0]),
    ]
    return Assessment(weighed(metrics, jackknife.block_weights(sums)))


def _predictor(model: Model, state: ModelState, target: Target) -> Assessment:
    """Assess a column of predicted classes."""
    cells = state.predicted.cells if state.predicted else state.columns[0].coarse.cells
    predicted = np.array([target.class_named(name) for name in _values(model, state)], np.intp)
    jackknife, found = Jackknife.of(cells, state.blocks, target), Assessment()
    _add_predictions(found, cells, predicted, jackknife)
    for name in ("auc", "pr_auc", *_NEED_PROBABILITIES):
        found.metrics.append(Metric.of(name, Undefined("predicted_classes")))
    return replace(found, metrics=weighed(found.metrics, jackknife.block_weights(cells)))


def _scorer(model: Model, state: ModelState, target: Target, rules: ClassRules) -> Assessment:
    """Assess a column of scores, or a column of probabilities for each class."""
    cells = state.predicted.cells if state.predicted else state.columns[0].coarse.cells
    jackknife, found = Jackknife.of(cells, state.blocks, target), Assessment()
    classes = rules.classes_of(model, target)
    if target.task == "binary":
        _add_scores(found, state.columns[classes.index(1)], 1, jackknife, rules, {})
    else:
        assert state.predicted
        predicted = np.array(classes)[state.predicted.keys.to_numpy()]
        _add_predictions(found, cells, predicted, jackknife)
        columns = [state.columns[classes.index(index)] for index in range(len(target.classes))]
        for index, scores in enumerate(columns):
            _add_scores(found, scores, index, jackknife, rules, {"class": target.classes[index]})
        _add_joint_metrics(found, columns, jackknife)
    return replace(found, metrics=weighed(found.metrics, jackknife.block_weights(cells)))


def _add_predictions(
    found: Assessment, cells: Cells, class_of_row: Ints, jackknife: Jackknife
) -> None:
    target = jackknife.target
    confusion = Confusion.of_classes(cells, class_of_row.take(cells.row), jackknife)
    if target.task == "binary":
        found.metrics.extend(confusion.of_class(1).metrics())
        found.confusion.append(confusion.of_class(1).row(**{"class": target.classes[1]}))
        return
    found.metrics.extend(confusion.averaged_metrics())
    for index, name in enumerate(target.classes):
        one, keys = confusion.of_class(index), {"class": name}
        found.metrics.extend(one.rate_metrics(**keys))
        found.confusion.append(one.row(**keys))


def _add_scores(
    found: Assessment,
    scores: Scores,
    index: int,
    jackknife: Jackknife,
    rules: ClassRules,
    keys: dict[str, Any],
) -> None:
    """Judge one column of scores, for the class `index` against the rest."""
    named = {"class": jackknife.target.classes[index]}
    calls = scores.calls
    for reached, threshold in enumerate(rules.thresholds):
        actual = jackknife.classes(calls) == index
        confusion = Confusion.of_calls(calls, calls.row > reached, actual, jackknife)
        found.metrics.extend(confusion.metrics(threshold=threshold, **keys))
        found.confusion.append(confusion.row(threshold=threshold, **named))

    curve = Curve.of(scores.histogram(), index, jackknife.target)
    found.metrics.extend(curve.rank_metrics(scores.coarse, index, jackknife, **keys))
    found.curves.extend(curve.points(**named))
    if not curve.is_probability:
        found.metrics.extend(Metric.of(name, _OUTSIDE, **keys) for name in _NEED_PROBABILITIES)
        return
    found.calibration.extend(curve.calibration(rules.buckets, **named))
    side = (jackknife.classes(scores.sums) == index).astype(np.intp)
    weights, if_positive, if_negative = (
        jackknife.sum(scores.sums, name, side, 2)
        for name in ("weight", "loss_if_positive", "loss_if_negative")
    )
    found.metrics.extend(_log_loss(if_positive[:, 1] + if_negative[:, 0], weights, **keys))
    calibration = over(jackknife.total(scores.sums, "score"), weights[:, 1])
    found.metrics.append(Metric.of("calibration", calibration, "no_positives", **keys))
    lower, upper = curve.ranges.lower, curve.ranges.upper
    if (upper[0] == 0 and curve.positive[0]) or (lower[-1] == 1 and curve.negative[-1]):
        found.warnings.append("gives 0 to something that happened, so its log loss is clipped.")


def _add_joint_metrics(found: Assessment, columns: Sequence[Scores], jackknife: Jackknife) -> None:
    """Add the metrics that need every class's column: macro means and the joint log loss."""
    for name in ("auc", "pr_auc"):
        each = [
            np.append(metric.value, metric.left_out)
            for metric in found.metrics
            if metric.name == name and isinstance(metric.value, float)
        ]
        mean = np.mean(each, axis=0) if each else np.nan
        found.metrics.append(Metric.of(f"{name}_macro", mean, "one_class"))
    if any(metric.value == _OUTSIDE for metric in found.metrics):
        found.metrics.extend(Metric.of(name, _OUTSIDE) for name in _NEED_PROBABILITIES[:2])
        return
    sums, classes = columns[0].sums, len(columns)
    weights = jackknife.sum(sums, "weight", jackknife.classes(sums), classes)
    loss = np.zeros(len(weights))
    for index, own in enumerate(scores.sums for scores in columns):
        loss += jackknife.sum(own, "loss_if_positive", jackknife.classes(own), classes)[:, index]
    found.metrics.extend(_log_loss(loss, weights))


def _log_loss(loss: Floats, class_weights: Floats, **keys: Any) -> list[Metric]:
    weight = class_weights.sum(axis=1)
    shares = ratio(class_weights, weight[:, None])
    entropy = -(shares * np.log(np.where(shares > 0, shares, 1))).sum(axis=1)
    return [
        Metric.of("log_loss", over(loss, weight), **keys),
        Metric.of("normalised_entropy", over(loss, weight * entropy), "one_class", **keys),
    ]


def _accuracy(right: Floats, wrong: Floats, **keys: Any) -> list[Metric]:
    return [
        Metric.of("accuracy", over(right, right + wrong), **keys),
        Metric.of("error_rate", over(wrong, right + wrong), **keys),
    ]
