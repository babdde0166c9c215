"""Runs each method that was asked for, on the same candidates."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

from pyspark.sql import SparkSession

from logsieve.errors import listing
from logsieve.jobs.select.candidates import Candidates, Choice
from logsieve.jobs.select.methods.additive import Additive
from logsieve.jobs.select.methods.embedded import by_model
from logsieve.jobs.select.methods.filters import Association, cfs, mrmr
from logsieve.jobs.select.methods.greedy import by_gain
from logsieve.jobs.select.methods.wrappers import by_wrapper
from logsieve.jobs.select.options import DEFAULT_TOP, FILTERS, MOST_CHOSEN, WRAPPERS, SelectSettings


@dataclass(frozen=True)
class Chooser:
    candidates: Candidates
    settings: SelectSettings
    spark: SparkSession

    def choose(self, method: str, tell: Callable[[str], None]) -> Choice:
        """`tell` is told how far the method has come."""
        candidates, settings = self.candidates, self.settings
        top = settings.top or (MOST_CHOSEN if method == "cfs" else DEFAULT_TOP)
        if method == "gain":
            return by_gain(candidates, self._empty, self._start, top, tell)
        if method in FILTERS:
            return self._by_filter(method, top)
        if method in WRAPPERS:
            return by_wrapper(method, candidates, top, settings, self.spark, tell)
        all_rows = settings.sample_rows is not None
        return by_model(method, candidates, top, all_rows, lambda: self._start, tell)

    @cached_property
    def _empty(self) -> Additive:
        return Additive.of_nothing(self.candidates)

    @cached_property
    def _start(self) -> Additive:
        """The strongest go in first, so that the order in which they were named does not matter."""
        in_use = sorted(self.candidates.in_use, key=lambda index: -self.candidates.gains[index])
        return self._empty.extended(in_use)

    def _by_filter(self, method: str, top: int) -> Choice:
        candidates, measure = self.candidates, self.settings.relevance
        association = Association(candidates, measure, scaled=method == "cfs")
        if method == "cfs":
            family = candidates.family.tolist() if measure == "mi_adjusted" else None
            name, (chosen, scores) = "merit", cfs(association, top, family)
        else:
            name, (chosen, scores) = "mrmr", mrmr(association, top, method == "mrmr-quotient")
        warnings = []
        if association.undefined:
            warnings.append(
                f"{listing(association.undefined)} have no Pearson r, so were left out."
            )
        if self.settings.baseline:
            warnings.append(
                f"{method} does not choose by --baseline, though its gain is measured over it."
            )
        path = self._start.path(chosen)
        return Choice(chosen, scores, name, path, len(candidates.examples), warnings=warnings)
