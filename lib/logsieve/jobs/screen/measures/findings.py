"""Puts one feature's summaries together into its findings. Runs on the driver."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np

from logsieve.columns.decode import key_bytes, key_texts
from logsieve.columns.spelling import parse
from logsieve.jobs.screen.measures.level_summary import LevelSummary
from logsieve.jobs.screen.measures.number_summary import NumberSummary, summarise_numbers
from logsieve.jobs.screen.measures.significance import log10_p
from logsieve.jobs.screen.measures.summary import SegmentSummary, scale_for
from logsieve.measures.association import TableSums, pooled_chi2, table_measures
from logsieve.measures.gain_scale import Gains, GainScale
from logsieve.measures.inferred_type import InferredType, read_as
from logsieve.measures.roc import auc
from logsieve.measures.target import Target
from logsieve.measures.value import CATEGORICAL, Undefined
from logsieve.state.features import Feature
from logsieve.state.histogram import COARSE_SHARE
from logsieve.state.numbers import Numbers

_OF_TWO_LEVELS = ["pearson", "pearson_buckets", "spearman", "fisher", "anova_f"]
_OF_NUMBERS = ["mean", "std", "min", "max", "quantiles", "best_transform", "pearson_transformed"]


@dataclass(frozen=True)
class Findings:
    feature: Feature
    inferred: InferredType
    # Either may be absent. An integer has both.
    number: NumberSummary | None
    category: LevelSummary | None
    kind: str
    table: TableSums
    gains: Gains
    pure_share: float
    measures: dict[str, Any]

    @property
    def name(self) -> str:
        return self.feature.name

    @property
    def is_coarse(self) -> bool:
        return bool(self.number and self.number.finer_cuts)


def findings_of(feature: Feature, summary: SegmentSummary, scale: GainScale) -> Findings:
    name, target, scale = feature.name, scale.target, scale_for(feature, scale)
    number, category = summary.numbers.get(name), summary.levels.get(name)
    inferred = InferredType("text" if feature.column.from_text else feature.column.type)
    if number and name in summary.spellings:
        inferred = read_as(feature.column, summary.spellings[name], number.bins, bool(category))
        number = None if inferred.type == "text" else number
        category = category if inferred.type in ("text", "integer") else None

    by_level = category and scale.gains(category.losses_removed, category.table.mi)
    measures: dict[str, Any] = dict.fromkeys(_OF_NUMBERS + _OF_TWO_LEVELS, CATEGORICAL)
    measures |= {"infinite": 0, "eta_squared": Undefined("numeric")}
    if number:
        measures |= number.measures
    if category and by_level and (not number or _beats(by_level, number.gains, feature)):
        kind, table, gains, pure = "category", category.table, by_level, category.pure_share
        measures |= _category_measures(category, target)
        if number and _is_crowded_by_single_ids(number, category, feature, target):
            number = replace(number, finer_cuts=[])
        if not number and category.values <= 2 and not scale.fractional:
            measures |= _two_level_measures(category, feature, scale)
    else:
        assert number
        kind, table, gains, pure = "number", number.table, number.gains, number.pure_share
    if category:
        measures["levels"] = category.values
        measures["eta_squared"] = Undefined("class_label")
        if target.task == "continuous":
            measures["eta_squared"] = min(category.table.explained / target.totals["yy"].sum(), 1.0)

    test = pooled_chi2(table, target)
    measures["log10_p"] = test if isinstance(test, Undefined) else log10_p(*test)
    measures |= table_measures(table, target)
    if scale.fractional:
        measures["mi_adjusted"] = Undefined("list_feature")
    if table.levels < 2:
        nothing = {s: [replace(g, share=0.0) for g in each] for s, each in gains.views.items()}
        gains = Gains(nothing)
    measures |= _gain_measures(gains, scale)
    return Findings(feature, inferred, number, category, kind, table, gains, pure, measures)


def _beats(as_category: Gains, as_number: Gains, feature: Feature) -> bool:
    """A tie goes to the number, and so does a column that the user capped."""
    ahead = as_category.deciding.share - as_number.deciding.share
    return feature.cap is None and ahead > 1e-9 * abs(as_number.deciding.share) + 1e-13


def _is_crowded_by_single_ids(
    number: NumberSummary, category: LevelSummary, feature: Feature, target: Target
) -> bool:
    """A popular id fills its bin by itself. A second scan would find nothing more in there."""
    if not number.finer_cuts:
        return False
    ids = parse(key_bytes(category.top.keys, feature.column), feature.column).floats()
    weights = target.by_class(category.top.cells).by_row("weight", len(ids))
    most = COARSE_SHARE * target.weight * cast(float, number.measures["coverage"])
    return all(
        weight - weights[(lower <= ids) & (ids <= upper)].max(initial=0) <= most
        for lower, upper, weight in zip(*number.coarse_bins, strict=True)
    )


def _gain_measures(gains: Gains, scale: GainScale) -> dict[str, Any]:
    rules = scale.rules
    within_groups = rules.has_groups and not rules.has_baseline
    gain = gains.held_out("offset" if within_groups else "alone")
    basis = gains.deciding.basis
    return {
        "gain": gain.share,
        "gain_basis": "groups" if rules.has_groups and basis == "rows" else basis,
        "gain_rows": gains.views["alone"][0].share,
        "gain_over_baseline": gains.deciding.share
        if rules.has_baseline
        else Undefined("no_baseline"),
        "gain_evidence": gains.deciding.evidence,
    }


def _category_measures(category: LevelSummary, target: Target) -> dict[str, Any]:
    top = target.by_class(category.top.cells)
    missing = top.by_row("weight", len(category.present))[~category.present].sum()
    measures: dict[str, Any] = {"auc": target.not_binary}
    measures["coverage"] = 1 - float(missing) / target.weight if category.values else 0.0
    if rates := category.rates:
        measures["auc"] = auc(*rates.cells.dense("weight", len(rates.ranges), 2).T)
    return measures


def _two_level_measures(
    category: LevelSummary, feature: Feature, scale: GainScale
) -> dict[str, Any]:
    """Read the level that sorts last as 1, and the other as 0."""
    texts = [(text or "").casefold() for text in key_texts(category.top.keys, feature.column)]
    last = max(range(len(texts)), key=lambda row: (category.present[row], texts[row]))
    values = (np.arange(len(texts)) == last).astype(np.int64)
    origins = scale.target.labels.least_values
    numbers = Numbers.of_cells(values, category.present, category.top.cells, origins)
    # The top levels' cells have lost their folds, which these measures do not need.
    plain = replace(scale, rules=replace(scale.rules, held_out=()))
    found = summarise_numbers(numbers, plain, buckets=2).measures
    return {name: found[name] for name in _OF_TWO_LEVELS}


def refined(feature: Feature, findings: Findings) -> Feature:
    """The feature as a second scan must count it, to see inside its coarse bins."""
    assert findings.number
    cuts = tuple(sorted({*feature.cuts, *findings.number.finer_cuts}))
    return replace(feature, as_category=False, cuts=cuts)
