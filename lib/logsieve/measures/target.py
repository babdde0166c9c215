"""Decides from the label's values what the task is, and reads cells in its terms."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np

from logsieve import limits
from logsieve.arrays import Floats, Ints
from logsieve.columns.spelling import spelled_number
from logsieve.errors import InputError, listing, suggestion
from logsieve.measures.buckets import quantile_buckets, spans_of
from logsieve.measures.value import Undefined
from logsieve.state.cells import Cells, Relabel
from logsieve.state.labels import CONTINUOUS_BINS, Labels
from logsieve.state.moments import Moments
from logsieve.state.tally import Tally

Task = Literal["binary", "multiclass", "continuous"]
LABEL_BUCKETS = 16
_TRUTHS = {"yes": 1, "y": 1, "true": 1, "t": 1, "no": 0, "n": 0, "false": 0, "f": 0}
_NEGATIONS = ("no ", "no_", "no-", "not ", "not_", "not-", "non-", "non_")


@dataclass(frozen=True)
class LabelRules:
    """What the user said of the label."""

    name: str
    task: str | None = None
    positive: str | None = None
    negative_rate: float | None = None
    # A model can be judged on one class, if that says by itself whether it is the positive one.
    one_class_ok: bool = False
    # The rows that gain is also measured on: "units", "time", both or neither.
    held_out: tuple[str, ...] = ()
    has_baseline: bool = False
    has_groups: bool = False

    @property
    def bins(self) -> int:
        wants_classes = self.task == "classification" or self.positive is not None
        return limits.CLASSES if wants_classes else CONTINUOUS_BINS


@dataclass(frozen=True)
class Target:
    """With two classes, class 1 is positive. A continuous label's classes are quantile buckets."""

    task: Task
    labels: Labels
    classes: list[str]
    class_of: Ints
    negative_weight: float = 1.0
    # With --positive, every other value is negative.
    against_rest: bool = False

    @cached_property
    def totals(self) -> Cells:
        return self.by_class(self.labels.totals)

    @cached_property
    def weights(self) -> Floats:
        return self.totals.by_label("weight", len(self.classes))

    @cached_property
    def events(self) -> Floats:
        return self.totals.by_label("events", len(self.classes))

    @cached_property
    def weight(self) -> float:
        return float(self.weights.sum())

    @cached_property
    def shares(self) -> Floats:
        return self.weights / self.weight

    @cached_property
    def entropy(self) -> float:
        return float(-self.shares @ np.log(self.shares))

    @property
    def is_weighted(self) -> bool:
        """Whether rows differ in weight, other than by negative sampling."""
        return "weight" in self.labels.totals.sums

    @cached_property
    def mean_weight(self) -> float:
        totals = self.labels.totals
        return float(totals["weight"].sum() / totals["events"].sum())

    @cached_property
    def mean(self) -> float:
        """The positive rate, or a continuous label's mean."""
        if self.task != "continuous":
            return float(self.shares[-1])
        return float(self.labels.numbers.lower[0] - self._from_mean[0])

    @cached_property
    def _from_mean(self) -> Floats:
        """Each label bin's least value, as a distance from the mean."""
        if self.task != "continuous":
            return np.zeros(len(self.labels))
        totals, lower = self.labels.totals, self.labels.numbers.lower
        rise = lower - lower[0]
        total = totals["weight"] @ rise[totals.label] + totals["y"].sum()
        return rise - total / totals["weight"].sum()

    @property
    def not_binary(self) -> Undefined:
        return Undefined(f"{self.task}_label")

    def class_named(self, name: str) -> int:
        """The class that a prediction names, or the number of classes if there is none such."""
        return self._class_by_key.get(
            class_key(name), 0 if self.against_rest else len(self.classes)
        )

    def names_classes(self, values: Sequence[str]) -> bool:
        """Whether a column of these whole numbers predicts the two classes, and is no score."""
        known = {class_key(name) for name in self.labels.names}
        named, flags = set(map(class_key, values)), {"0", "1"}
        is_flag = named <= flags and (flags <= known or known <= flags)
        return bool(named) and named <= known and not is_flag

    @cached_property
    def _class_by_key(self) -> dict[str, int]:
        return {class_key(name): index for index, name in enumerate(self.classes)}

    def by_class(self, cells: Cells) -> Cells:
        return self.folded_by_class(cells.unfolded())

    def of_segment(self, totals: Cells) -> Target | None:
        """The same classes for the rows of one segment; None if it has but one of them."""
        present, place = np.unique(self.class_of.take(totals.label), return_inverse=True)
        if len(present) < 2:
            return None
        class_of = np.zeros_like(self.class_of)
        class_of[totals.label] = place
        classes = [self.classes[index] for index in present]
        labels = replace(self.labels, totals=totals)
        return replace(self, labels=labels, classes=classes, class_of=class_of)

    def folded_by_class(self, cells: Cells) -> Cells:
        """Relabel by class, and undo negative sampling. The sums of y are then about its mean."""
        cells = cells.relabelled(
            Relabel(self.class_of, self._from_mean, np.zeros(len(self.classes)))
        )
        if not np.array_equal(self.class_of, np.arange(len(self.class_of))):
            cells = Cells.merge([cells])
        if self.negative_weight == 1:
            return cells
        factor = np.where(cells.label == 0, self.negative_weight, 1)
        restored = {
            "weight": cells["weight"] * factor,
            "weight_sq": cells["weight_sq"] * factor**2,
            "weight_xy": cells["weight_xy"] * self.negative_weight,
        }
        return replace(cells, sums=cells.sums | restored)

    def moments_by_class(self, moments: Moments) -> Moments:
        """Pool moments by class. For classes, y is then the class's number."""
        label = self.class_of.take(moments.label)
        if self.task == "continuous":
            return replace(moments, label=label).pooled()
        factor = np.where(label == 0, self.negative_weight, 1)
        weighted = {"weight": moments.weight * factor, "m2_x": moments.m2_x * factor}
        return replace(moments, label=label, origin_y=label.astype(float), **weighted).pooled()


def usable_target(tally: Tally, labels: Labels, rules: LabelRules) -> Target:
    tally.refuse_if_unusable()
    return resolve_target(labels, rules)


def class_key(name: str) -> str:
    """The same for all spellings of one class, as a label or as a prediction."""
    folded = name.strip().casefold()
    if folded in ("yes", "true", "no", "false"):
        return str(_TRUTHS[folded])
    _, number, word = _sort_key(folded, as_truth=False)
    return word or spelled_number(number)


def resolve_target(labels: Labels, rules: LabelRules) -> Target:
    numbers = labels.numbers
    exact = numbers.is_exact
    if len(labels) < 2 and exact and not rules.one_class_ok:
        raise _one_class(rules, labels.names)
    wants_classes = rules.bins == limits.CLASSES
    if rules.task in ("regression", "ranking") and labels.words:
        raise InputError(
            f"--task {rules.task} needs a numeric label, but {rules.name!r} holds "
            f"{listing(labels.words, 3)}."
        )
    if not exact and wants_classes:
        raise InputError(
            f"The label {rules.name!r} has more than {limits.CLASSES:,} values, too many for "
            "classes. For a continuous label, leave out --task classification and --positive."
        )
    if labels.words and len(numbers) and not wants_classes and not _all_truths(labels):
        raise InputError(
            f"The label {rules.name!r} holds numbers, and also {listing(labels.words, 3)}. If that "
            "means no label, name it with --missing; if it is a class, add --task classification; "
            "if it is a header, check --no-header."
        )
    is_number = not labels.words and not wants_classes and (len(labels) > 2 or not exact)
    if is_number or rules.task in ("regression", "ranking"):
        target = _continuous(labels)
    else:
        target = _classes(labels, rules)
    if rules.negative_rate is None:
        return target
    if target.task != "binary":
        raise InputError(
            f"--negative-rate needs a label with two classes, but {rules.name!r} is {target.task}."
        )
    return replace(target, negative_weight=1 / rules.negative_rate)


def _continuous(labels: Labels) -> Target:
    class_of = quantile_buckets(labels.totals.by_label("weight", len(labels)), LABEL_BUCKETS)
    first, last = spans_of(class_of)
    names = [
        spelled_number(low) if low == high else f"{spelled_number(low)}..{spelled_number(high)}"
        for low, high in zip(labels.numbers.lower[first], labels.numbers.upper[last], strict=True)
    ]
    return Target("continuous", labels, names, class_of)


def _classes(labels: Labels, rules: LabelRules) -> Target:
    """Spellings that differ only in letter case are one class, as are 1, yes and true."""
    names = labels.names
    as_truth = _all_truths(labels)
    keys = [_sort_key(name, as_truth) for name in names]
    ordered = sorted(set(keys))
    classes = [names[keys.index(key)] for key in ordered]
    class_of = np.array([ordered.index(key) for key in keys])
    if len(classes) < 2:
        if not rules.one_class_ok or not classes or not (as_truth or rules.positive):
            raise _one_class(rules, classes)
        positive = rules.positive or "1"
        if class_key(classes[0]) == class_key(positive) or (not rules.positive and keys[0][1]):
            negative = "0" if class_key(positive) == "1" else f"not {positive}"
            return Target("binary", labels, [negative, classes[0]], class_of + 1, against_rest=True)
        return Target("binary", labels, [classes[0], positive], class_of, against_rest=True)
    if rules.positive is None:
        return Target("binary" if len(classes) == 2 else "multiclass", labels, classes, class_of)

    wanted = _sort_key(rules.positive.strip(), as_truth)
    if wanted not in ordered:
        raise InputError(
            f"--positive {rules.positive!r} is not a value of the label {rules.name!r}, which "
            f"holds {listing(classes)}.{suggestion(rules.positive, classes)}"
        )
    positive = classes.pop(ordered.index(wanted))
    negative = classes[0] if len(classes) == 1 else f"not {positive}"
    is_positive = class_of == ordered.index(wanted)
    return Target(
        "binary", labels, [negative, positive], is_positive.astype(np.intp), against_rest=True
    )


def _all_truths(labels: Labels) -> bool:
    return set(labels.numbers.lower) <= {0, 1} and all(
        word.casefold() in _TRUTHS or word in ("0", "1") for word in labels.words
    )


def _sort_key(name: str, as_truth: bool) -> tuple[int, float, str]:
    """Numbers by value, then words such as no_click, then other words."""
    folded = name.casefold()
    if as_truth and folded in _TRUTHS:
        return (0, _TRUTHS[folded], "")
    try:
        number = float(folded)
    except ValueError:
        number = np.nan
    if not np.isfinite(number):
        return (1 if folded.startswith(_NEGATIONS) else 2, 0, folded)
    # 007 and 7 stay two classes, while 1.0 and +1 are 1.
    plain = folded.removeprefix("+").removesuffix(".0") == spelled_number(number)
    return (0, number, "" if plain else folded)


def _one_class(rules: LabelRules, names: list[str]) -> InputError:
    return InputError(
        f"The label {rules.name!r} has only one class ({listing(names)}), so there is nothing to "
        "predict. Check the label column and any filter on the rows."
    )
