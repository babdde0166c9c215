"""Everything that is said of one classifier on one segment."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from logsieve.columns.decode import key_texts
from logsieve.columns.spelling import number_text
from logsieve.errors import InputError, listing
from logsieve.jobs.evaluate.measures.confusion import Confusion
from logsieve.jobs.evaluate.measures.curves import Curve
from logsieve.jobs.evaluate.scored_rows import Model
from logsieve.kernels.arrays import Floats, Ints, ratio
from logsieve.measures.jackknife import Jackknife, Metric, over
from logsieve.measures.target import Target
from logsieve.measures.value import Undefined
from logsieve.state.cells import Cells
from logsieve.state.codec import Storable
from logsieve.state.scores import ModelState, Scores

_NEED_PROBABILITIES = ("log_loss", "normalised_entropy", "calibration")
_OUTSIDE = Undefined("scores_outside_0_1")


@dataclass(frozen=True)
class Assessment(Storable, tag="Assessment"):
    metrics: list[Metric] = field(default_factory=list)
    # The rows of the tables of these names.
    confusion: list[dict[str, Any]] = field(default_factory=list)
    curves: list[dict[str, Any]] = field(default_factory=list)
    calibration: list[dict[str, Any]] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class ClassRules:
    thresholds: Sequence[float]
    buckets: int
    # The class of each probability column, if that is not the classes' own order.
    order: Sequence[str] = ()

    def classes_of(self, model: Model, target: Target) -> list[int]:
        """The class that each column scores; past the last if the label lacks it."""
        if len(model.columns) == 1:
            return [1]
        listed = self.order or target.classes
        found = [target.class_named(name) for name in listed]
        if len(listed) != len(model.columns) or set(range(len(target.classes))) - set(found):
            raise InputError(
                f"The model {model.name!r} has {len(model.columns)} columns, and the label has "
                f"the classes {listing(target.classes)}. Name each column's class with --classes."
            )
        return found


def class_names(model: Model, state: ModelState, target: Target) -> list[str] | None:
    """If the model's one column holds classes and not scores, the class of each of its rows."""
    if state.predicted and not state.columns:
        return [text or "" for text in key_texts(state.predicted.keys, model.columns[0])]
    ranges = state.columns[0].coarse.ranges
    whole = np.array_equal(ranges.lower, np.round(ranges.upper)) and ranges.is_exact
    names = [number_text(value) for value in ranges.lower] if whole else []
    if len(state.columns) > 1 or target.task == "binary":
        return names if len(state.columns) == 1 and target.names_classes(names) else None
    if not whole:
        raise InputError(
            f"The label has {len(target.classes)} classes, but {model.name!r} holds one score. "
            "Give predicted classes, a column for each class (--score NAME=A,B,C), or --positive."
        )
    return names


def assess(
    model: Model, state: ModelState, target: Target, rules: ClassRules, as_classes: bool
) -> Assessment:
    cells = state.predicted.cells if state.predicted else state.columns[0].coarse.cells
    jackknife, found = Jackknife.of(cells, state.blocks, target), Assessment()
    if as_classes:
        names = class_names(model, state, target) or []
        predicted = np.array([target.class_named(name) for name in names], np.intp)
        if unknown := [
            n for n, c in zip(names, predicted, strict=True) if c == len(target.classes)
        ]:
            found.warnings.append(f"predicts {listing(unknown)}, which the label never is.")
        _add_predictions(found, cells, predicted, jackknife)
        undefined = Undefined("predicted_classes")
        found.metrics.extend(
            Metric.of(n, undefined) for n in ("auc", "pr_auc", *_NEED_PROBABILITIES)
        )
        return found

    classes = rules.classes_of(model, target)
    if target.task == "binary":
        _add_scores(found, state.columns[classes.index(1)], 1, jackknife, rules, {})
        return found
    assert state.predicted
    _add_predictions(found, cells, np.array(classes)[state.predicted.keys.to_numpy()], jackknife)
    columns = [state.columns[classes.index(index)] for index in range(len(target.classes))]
    for index, scores in enumerate(columns):
        _add_scores(found, scores, index, jackknife, rules, {"class": target.classes[index]})
    _add_joint_metrics(found, columns, jackknife)
    return found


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
        found.metrics.extend(
            Metric.of(k, rate, why, **keys) for k, (rate, why) in one.rates().items()
        )
        found.confusion.append(one.row(**keys))


def _add_scores(
    found: Assessment,
    scores: Scores,
    index: int,
    jackknife: Jackknife,
    rules: ClassRules,
    keys: dict[str, Any],
) -> None:
    """Class `index` against the rest."""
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
    loss = sum(
        jackknife.sum(scores.sums, "loss_if_positive", jackknife.classes(scores.sums), classes)[
            :, index
        ]
        for index, scores in enumerate(columns)
    )
    weights = jackknife.sum(sums, "weight", jackknife.classes(sums), classes)
    found.metrics.extend(_log_loss(np.asarray(loss), weights))


def _log_loss(loss: Floats, class_weights: Floats, **keys: Any) -> list[Metric]:
    weight = class_weights.sum(axis=1)
    shares = ratio(class_weights, weight[:, None])
    entropy = -(shares * np.log(np.where(shares > 0, shares, 1))).sum(axis=1)
    return [
        Metric.of("log_loss", over(loss, weight), **keys),
        Metric.of("normalised_entropy", over(loss, weight * entropy), "one_class", **keys),
    ]
