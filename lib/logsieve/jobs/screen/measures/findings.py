"""Joins one feature's summaries into its findings, on the driver."""

from __future__ import annotations

import math
import re
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import special

from logsieve.columns.decode import key_bytes, key_texts
from logsieve.columns.spelling import parse
from logsieve.jobs.screen.measures.distribution import Distribution
from logsieve.jobs.screen.measures.feature_summary import (
    LevelSummary,
    NumberSummary,
    histogram_measures,
)
from logsieve.jobs.screen.measures.registry import MEASURES
from logsieve.jobs.screen.measures.summary import SegmentSummary, scale_for
from logsieve.measures.association import TableSums, pooled_chi2
from logsieve.measures.copies import discounted
from logsieve.measures.gain_scale import Gains, GainScale
from logsieve.measures.inferred_type import InferredType, read_as
from logsieve.measures.target import Target
from logsieve.measures.value import CATEGORICAL, Measure, Undefined
from logsieve.state.features import Feature
from logsieve.state.histogram import COARSE_SHARE
from logsieve.state.numbers import Numbers
from logsieve.state.periods import TICKS_PER_SECOND, time_form

_NAMES_A_TIME = re.compile(r"(?i)time|date|stamp|epoch|(\b|_)(ts|at|t)(\b|_)")
_NEARLY_ALL = 0.98
_FEW_ROWS = 20


@dataclass(frozen=True)
class Findings:
    """What the log says of one feature in one segment."""

    feature: Feature
    scale: GainScale
    inferred: InferredType
    # An integer has both summaries, and `summary` is the one that gains more.
    number: NumberSummary | None
    category: LevelSummary | None
    summary: NumberSummary | LevelSummary
    gains: Gains
    # Whether --derive ties the feature to its own row's label.
    knows_label: bool = False
    # If it is missing just where the label is, as an outcome would be: in how many rows.
    missing_with_label: int = 0
    # Why a gain of this feature may not be what it seems.
    caveat: str | None = None
    # The better parent of a cross, which the shortlist sets.
    parent: Findings | None = None

    @staticmethod
    def of(feature: Feature, segment: SegmentSummary, scale: GainScale) -> Findings:
        name, column, scale = feature.name, feature.column, scale_for(feature, scale)
        number, category = segment.numbers.get(name), segment.levels.get(name)
        inferred = InferredType("text" if column.from_text else column.type)
        if number and name in segment.spellings:
            inferred = read_as(column, segment.spellings[name], number.bins, bool(category))
            number = None if inferred.type == "text" else number
            category = category if inferred.type in ("text", "integer") else None

        summary: NumberSummary | LevelSummary
        by_level = category and scale.gains(category.losses_removed, lambda: category.table.mi)
        if category and by_level and (not number or _beats(by_level, number.gains, feature)):
            summary, gains = category, by_level
            if number and _is_crowded_by_single_ids(number, category, feature, scale.target):
                number = replace(number, finer_cuts=[])
        else:
            assert number
            summary, gains = number, number.gains
        gains = discounted(gains, scale, None if summary is number else summary.table.levels)
        if summary.table.levels < 2:
            views = gains.views.items()
            gains = Gains({start: [replace(g, share=0.0) for g in each] for start, each in views})
        return Findings(feature, scale, inferred, number, category, summary, gains)

    @property
    def name(self) -> str:
        return self.feature.name

    @property
    def kind(self) -> str:
        return "number" if self.summary is self.number else "category"

    @property
    def target(self) -> Target:
        return self.scale.target

    @property
    def table(self) -> TableSums:
        return self.summary.table

    @property
    def share(self) -> float:
        """The gain that ranks the feature: over the baseline, on the hardest held-out basis."""
        return self.gains.deciding.share

    @property
    def is_constant(self) -> bool:
        return self.table.levels < 2

    @property
    def is_coarse(self) -> bool:
        return bool(self.number and self.number.finer_cuts)

    @property
    def time_unit(self) -> str | None:
        """The unit of a time since 1970. A number counts if both its name and its values say so."""
        if self.inferred.type == "time":
            return "s"
        least, most = self.measures["min"], self.measures["max"]
        if isinstance(least, Undefined | None) or not _NAMES_A_TIME.search(self.name):
            return None
        form = time_form(np.array([least, most], np.float64))
        return form if form in TICKS_PER_SECOND else None

    @property
    def is_unique(self) -> bool:
        """Whether it holds whole numbers or words, and another in nearly every row."""
        rows = self.target.totals["rows"].sum()
        return bool(self.category and self.category.values >= max(_NEARLY_ALL * rows, _FEW_ROWS))

    @property
    def coverage(self) -> float:
        if isinstance(summary := self.summary, NumberSummary):
            return summary.coverage
        weight = self.target.by_class(summary.top.cells).by_row("weight", len(summary.present))
        missing = float(weight[~summary.present].sum())
        return 1 - missing / self.target.weight if summary.values else 0.0

    @cached_property
    def measures(self) -> dict[str, Any]:
        """Every declared measure, by its column's name."""
        known = (self.number.measures if self.number else self._as_flag()) | self.summary.measures
        return {
            name: one.compute(self) if one.source == "findings" else known.get(name, CATEGORICAL)
            for name, one in MEASURES.items()
        }

    def pooled_log10_p(self) -> Measure:
        test = pooled_chi2(self.table, self.target)
        if isinstance(test, Undefined):
            return test
        return log10_p(test[0] / self.scale.rules.copies, test[1])

    def _as_flag(self) -> dict[str, Any]:
        """Measure a category of two levels as a number, in which the level that sorts last is 1."""
        category = self.category
        if not category or category.values > 2 or self.scale.fractional:
            return {}
        texts = [(t or "").casefold() for t in key_texts(category.top.keys, self.feature.column)]
        last = max(range(len(texts)), key=lambda row: (category.present[row], texts[row]))
        values = (np.arange(len(texts)) == last).astype(np.int64)
        origins = self.target.labels.least_values
        numbers = Numbers.of_cells(values, category.present, category.top.cells, origins)
        found = histogram_measures(Distribution(numbers, self.target, buckets=2, cap=None))
        return {name: value for name, value in found.items() if MEASURES[name].two_levels}


def _beats(as_category: Gains, as_number: Gains, feature: Feature) -> bool:
    """A tie goes to the number, and so does a column that the user capped."""
    ahead = as_category.deciding.share - as_number.deciding.share
    return feature.cap is None and ahead > 1e-9 * abs(as_number.deciding.share) + 1e-13


def _is_crowded_by_single_ids(
    number: NumberSummary, category: LevelSummary, feature: Feature, target: Target
) -> bool:
    """Tell whether one popular id explains each coarse bin, so that a second scan cannot help."""
    if not number.finer_cuts:
        return False
    ids = parse(key_bytes(category.top.keys, feature.column), feature.column).floats()
    weights = target.by_class(category.top.cells).by_row("weight", len(ids))
    most = COARSE_SHARE * target.weight * number.coverage
    return all(
        weight - weights[(lower <= ids) & (ids <= upper)].max(initial=0) <= most
        for lower, upper, weight in zip(*number.coarse_bins, strict=True)
    )


def log10_p(chi2: float, dof: int) -> float:
    """Return log10 of the upper tail Q(dof/2, χ²/2), which is finite however large χ² is."""
    a, x = dof / 2, chi2 / 2
    tail = float(special.gammaincc(a, x))
    if tail > 1e-280:
        return math.log10(tail)
    # Q = x^a e^−x / Γ(a) / (x+1−a − 1(1−a)/(x+3−a − 2(2−a)/(x+5−a − ...))). This far out the
    # fraction settles within a few terms.
    rest = 0.0
    for term in range(60, 0, -1):
        rest = term * (term - a) / (x + 2 * term + 1 - a - rest)
    return (a * math.log(x) - x - math.lgamma(a) - math.log(x + 1 - a - rest)) / math.log(10)
