"""The label once its task is known: its classes, their spellings and their totals."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np

from logsieve import limits
from logsieve.columns.spelling import number_text
from logsieve.kernels.arrays import Floats, Ints
from logsieve.measures.value import Undefined
from logsieve.state.cells import Cells, Relabel
from logsieve.state.labels import CONTINUOUS_BINS, Labels
from logsieve.state.moments import Moments
from logsieve.state.units import SQUARED_WEIGHT_SUMS, Units

Task = Literal["binary", "multiclass", "continuous"]
TRUTHS = {"yes": 1, "y": 1, "true": 1, "t": 1, "no": 0, "n": 0, "false": 0, "f": 0}
_NEGATIONS = ("no ", "no_", "no-", "not ", "not_", "not-", "non-", "non_")


@dataclass(frozen=True)
class LabelRules:
    """What the options say about the label."""

    name: str
    task: str | None = None
    positive: str | None = None
    negative_rate: float | None = None
    # Whether a label with one class is accepted, if its name shows that it is positive or negative.
    one_class_ok: bool = False
    # The held-out bases on which gain is also measured: "units", "time", both or neither.
    held_out: tuple[str, ...] = ()
    # What the periods of the basis "time" are called.
    periods: str = "days"
    # What the units of the basis "units" are called.
    units: str = "units"
    # How many times copies of events overstate the evidence: see `measures.copies`.
    copies: float = 1.0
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
    # The class of each of the `labels`.
    class_of: Ints
    negative_weight: float = 1.0
    # With --positive, every other value is negative.
    against_rest: bool = False
    # For a segment, the units of all rows, in which its sums were counted.
    shared_units: Units | None = None

    @cached_property
    def units(self) -> Units:
        return self.shared_units or self.labels.units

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
        """The mean weight of an event, in the weight's unit."""
        totals = self.labels.totals
        return float(totals["weight"].sum() / totals["events"].sum()) / self.units.weight

    @cached_property
    def mean(self) -> float:
        """The positive rate, or a continuous label's mean."""
        if self.task != "continuous":
            return float(self.shares[-1])
        return float(self.labels.numbers.lower[0] - self._from_mean[0] * self.units.label)

    @cached_property
    def _from_mean(self) -> Floats:
        """Each label bin's least value, as a distance from the mean in the label's unit."""
        if self.task != "continuous":
            return np.zeros(len(self.labels))
        totals, lower = self.labels.totals, self.labels.numbers.lower / self.units.label
        rise = lower - lower[0]
        total = totals["weight"] @ rise[totals.label] + totals["y"].sum()
        return rise - total / totals["weight"].sum()

    @property
    def not_binary(self) -> Undefined:
        return Undefined(f"{self.task}_label")

    def class_named(self, name: str) -> int:
        """The class that a prediction names, or the number of classes if there is none such."""
        unknown = 0 if self.against_rest else len(self.classes)
        return self._class_by_key.get(class_key(name), unknown)

    def names_classes(self, values: Sequence[str]) -> bool:
        """Return whether these whole numbers name the label's classes, and so are not scores."""
        known = {class_key(name) for name in self.labels.names}
        named, flags = set(map(class_key, values)), {"0", "1"}
        is_flag = named <= flags and (flags <= known or known <= flags)
        return bool(named) and named <= known and not is_flag

    @cached_property
    def _class_by_key(self) -> dict[str, int]:
        return {class_key(name): index for index, name in enumerate(self.classes)}

    @cached_property
    def _are_labels_classes(self) -> bool:
        is_same = np.array_equal(self.class_of, np.arange(len(self.class_of)))
        return is_same and not self._from_mean.any()

    def by_class(self, cells: Cells) -> Cells:
        return self.by_class_and_fold(cells.over_all_folds())

    def in_units(self, cells: Cells) -> Cells:
        """Express the plain sums of weights in their unit too, so that they can be multiplied."""
        if self.units.weight == 1:
            return cells
        plain = cells.sums.keys() - {"events", "rows", *SQUARED_WEIGHT_SUMS}
        return replace(cells, sums=cells.sums | {n: cells[n] / self.units.weight for n in plain})

    def of_segment(self, totals: Cells) -> Target | None:
        """Return the target for one segment's rows, or None if they hold only one class."""
        present, place = np.unique(self.class_of.take(totals.label), return_inverse=True)
        if len(present) < 2:
            return None
        class_of = np.zeros_like(self.class_of)
        class_of[totals.label] = place
        classes = [self.classes[index] for index in present]
        labels = replace(self.labels, totals=totals)
        return replace(
            self, labels=labels, classes=classes, class_of=class_of, shared_units=self.units
        )

    def by_class_and_fold(self, cells: Cells) -> Cells:
        """Relabel by class, and undo negative sampling. The sums of y are then about its mean."""
        if not self._are_labels_classes:
            move = Relabel(self.class_of, self._from_mean, np.zeros(len(self.classes)))
            cells = Cells.merge([cells.relabelled(move)])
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


def class_key(name: str) -> str:
    """Return a key that all spellings of one class share, as a label or as a prediction."""
    lowered = name.strip().casefold()
    if lowered in ("yes", "true", "no", "false"):
        return str(TRUTHS[lowered])
    _, number, word = sort_key(lowered, as_truth=False)
    return word or number_text(number)


def sort_key(name: str, as_truth: bool) -> tuple[int, float, str]:
    """Order classes: numbers by value, then words such as no_click, then other words."""
    lowered = name.casefold()
    if as_truth and lowered in TRUTHS:
        return (0, TRUTHS[lowered], "")
    try:
        number = float(lowered)
    except ValueError:
        number = np.nan
    if not np.isfinite(number):
        return (1 if lowered.startswith(_NEGATIONS) else 2, 0, lowered)
    # 007 and 7 stay two classes, while 1.0 and +1 are 1.
    plain = lowered.removeprefix("+").removesuffix(".0") == number_text(number)
    return (0, number, "" if plain else lowered)
