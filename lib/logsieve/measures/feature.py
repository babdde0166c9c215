"""Puts one feature's summaries together into its findings. Runs on the driver."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from logsieve.columns.decode import key_texts
from logsieve.measures.association import TableSums, pooled_chi2, table_measures
from logsieve.measures.gain import Gain, best_gain
from logsieve.measures.level_summary import LevelSummary
from logsieve.measures.number_summary import NumberSummary, summarise_numbers
from logsieve.measures.reading import Reading, read_as
from logsieve.measures.roc import auc
from logsieve.measures.significance import log10_p
from logsieve.measures.summary import ScreenSummary
from logsieve.measures.target import Target
from logsieve.measures.value import CATEGORICAL, Undefined
from logsieve.state.numbers import Numbers
from logsieve.state.screen import Feature

_OF_TWO_LEVELS = ["pearson", "pearson_buckets", "spearman", "fisher", "anova_f"]
_OF_NUMBERS = ["mean", "std", "min", "max", "quantiles", "best_transform", "pearson_transformed"]


@dataclass(frozen=True)
class Findings:
    feature: Feature
    reading: Reading
    # Either may be absent. An integer has both.
    number: NumberSummary | None
    category: LevelSummary | None
    kind: str
    table: TableSums
    gain: Gain
    pure_share: float
    measures: dict[str, Any]

    @property
    def name(self) -> str:
        return self.feature.column.name

    @property
    def is_coarse(self) -> bool:
        return bool(self.number and self.number.finer_cuts)


def findings_of(feature: Feature, summary: ScreenSummary, target: Target) -> Findings:
    name = feature.column.name
    number, category = summary.numbers.get(name), summary.levels.get(name)
    reading = Reading("text" if feature.column.spelled else feature.column.type)
    if number and name in summary.spellings:
        reading = read_as(feature.column, summary.spellings[name], number.bins, bool(category))
        number = None if reading.type == "text" else number
        category = category if reading.type in ("text", "integer") else None

    by_level = category and best_gain(category.loss_removed, category.table.mi, target)
    measures: dict[str, Any] = dict.fromkeys(_OF_NUMBERS + _OF_TWO_LEVELS, CATEGORICAL)
    measures |= {"infinite": 0, "eta_squared": Undefined("numeric")}
    if number:
        measures |= number.measures
    if category and by_level and (not number or _beats(by_level, number.gain, feature)):
        kind, table, gain, pure = "category", category.table, by_level, category.pure_share
        measures |= _category_measures(category, target)
        if not number and category.values <= 2:
            measures |= _two_level_measures(category, feature, target)
    else:
        assert number
        kind, table, gain, pure = "number", number.table, number.gain, number.pure_share
    if category:
        measures["levels"] = category.values
        measures["eta_squared"] = Undefined("class_label")
        if target.task == "continuous":
            measures["eta_squared"] = min(category.table.explained / target.totals["yy"].sum(), 1.0)

    test = pooled_chi2(table, target)
    measures["log10_p"] = test if isinstance(test, Undefined) else log10_p(*test)
    measures |= table_measures(table, target)
    measures["gain"] = gain.share if table.levels > 1 else 0.0
    return Findings(feature, reading, number, category, kind, table, gain, pure, measures)


def _beats(as_category: Gain, as_number: Gain, feature: Feature) -> bool:
    """A tie goes to the number, and so does a column that the user capped."""
    return feature.cap is None and as_category.share > as_number.share * (1 + 1e-9) + 1e-13


def _category_measures(category: LevelSummary, target: Target) -> dict[str, Any]:
    top = target.by_class(category.top.cells)
    missing = top.by_row("weight", len(category.present))[~category.present].sum()
    measures: dict[str, Any] = {"auc": target.not_binary}
    measures["coverage"] = 1 - float(missing) / target.weight if category.values else 0.0
    if rates := category.rates:
        measures["auc"] = auc(*rates.cells.dense("weight", len(rates.ranges), 2).T)
    return measures


def _two_level_measures(category: LevelSummary, feature: Feature, target: Target) -> dict[str, Any]:
    """Read the level that sorts last as 1, and the other as 0."""
    texts = [(text or "").casefold() for text in key_texts(category.top.keys, feature.column)]
    last = max(range(len(texts)), key=lambda row: (category.present[row], texts[row]))
    values = (np.arange(len(texts)) == last).astype(np.int64)
    numbers = Numbers.of_cells(values, category.present, category.top.cells, target.labels)
    found = summarise_numbers(numbers, target, buckets=2).measures
    return {name: found[name] for name in _OF_TWO_LEVELS}


def refined(feature: Feature, findings: Findings) -> Feature:
    """The feature as a second scan must count it, to see inside its coarse bins."""
    assert findings.number
    cuts = tuple(sorted({*feature.cuts, *findings.number.finer_cuts}))
    return replace(feature, as_category=False, cuts=cuts)
