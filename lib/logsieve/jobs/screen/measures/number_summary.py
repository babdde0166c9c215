"""Reduces a numeric column's state to the little that the driver needs."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from logsieve.jobs.screen.measures import correlations
from logsieve.kernels.arrays import Floats, Ints, Values
from logsieve.measures.association import TableSums, mutual_information, pure_share
from logsieve.measures.buckets import capped_buckets, quantile_buckets, quantiles, spans_of
from logsieve.measures.gain import BUCKET_COUNTS
from logsieve.measures.gain_scale import Gains, GainScale
from logsieve.measures.linear import linear_measures, raw_sums
from logsieve.measures.roc import auc, best_cut
from logsieve.measures.target import Target
from logsieve.measures.value import NO_ROWS, Measure, Undefined
from logsieve.state.cells import Cells
from logsieve.state.codec import Storable
from logsieve.state.histogram import COARSE_SHARE, Histogram
from logsieve.state.numbers import Numbers
from logsieve.state.ranges import Ranges

QUANTILES = {"p01": 0.01, "p05": 0.05, "p25": 0.25, "p50": 0.5, "p75": 0.75, "p95": 0.95}
QUANTILES |= {"p99": 0.99}


@dataclass(frozen=True)
class Cut(Storable, tag="Cut"):
    """Calls a row positive if `x <operator> value`. Missing is called negative."""

    operator: str
    value: float
    tp: float
    fp: float


@dataclass(frozen=True)
class NumberSummary(Storable, tag="NumberSummary"):
    measures: dict[str, Measure | str | dict[str, float]]
    sums: dict[str, Measure]
    table: TableSums
    gains: Gains
    pure_share: float
    cut: Cut | None
    # The count table by class. Its row after the last bucket is the missing one.
    buckets: Cells
    lower: Values
    upper: Values
    # The same, in the buckets of all rows, where segments can be compared.
    shared_buckets: Cells
    # Cuts around the bins that hide too much; empty if none does.
    finer_cuts: list[float]
    # Those bins' least values, greatest values and weights.
    coarse_bins: list[Values]
    bins: int


def summarise_numbers(
    numbers: Numbers,
    scale: GainScale,
    buckets: int,
    cap: int | None = None,
    whole: NumberSummary | None = None,
) -> NumberSummary:
    """For a segment, `whole` is the summary of all rows."""
    target, histogram = scale.target, Histogram.chained(numbers.zones)
    ranges, bins = histogram.ranges, len(histogram.ranges)
    by_fold = [target.by_class_and_fold(cells) for cells in (histogram.cells, numbers.missing)]
    cells, missing = (per_fold.over_all_folds() for per_fold in by_fold)
    response = correlations.Response.of(cells, bins, target)
    moments = target.moments_by_class(numbers.moments)

    def tabulated(bucket: Ints) -> tuple[Cells, int]:
        count = int(bucket.max(initial=-1)) + 1
        return Cells.merge(by_fold, [bucket, np.array([count])]), count + bool(missing)

    gains, purity = [], []
    for count in sorted({min(count, bins) for count in BUCKET_COUNTS}):
        per_fold, levels = tabulated(quantile_buckets(response.weight, count))
        table = (per_fold.over_all_folds(), levels, target)
        gains.append(
            scale.gains(scale.losses_removed(per_fold, levels), mutual_information(*table))
        )
        purity.append(pure_share(*table))

    bucket, bucket_values = quantile_buckets(response.weight, buckets), None
    if cap is not None:
        bucket, bucket_values = capped_buckets(ranges, cap)
    counts, levels = tabulated(bucket)
    shared = counts = counts.over_all_folds()
    if whole:
        # A segment's bins are at least as fine as those of all rows, so each lies in one bucket.
        within = np.searchsorted(whole.lower[1:], ranges.lower, "right")
        shared = Cells.merge([cells, missing], [within, np.array([len(whole.lower)])])
    first, last = spans_of(bucket)
    by_class = cells.dense("weight", bins, 2).T if target.task == "binary" else None
    is_heavy = response.weight > COARSE_SHARE * response.weight.sum()
    coarse = np.flatnonzero(is_heavy & (ranges.lower != ranges.upper))
    return NumberSummary(
        measures={
            **_describe(ranges, response.weight, cells, missing),
            **linear_measures(moments, target),
            **_correlations(histogram, response, bucket, bucket_values, target),
            "auc": target.not_binary if by_class is None else auc(*by_class),
        },
        sums=raw_sums(moments, target),
        table=TableSums.of(counts, levels, target),
        gains=Gains.best(gains),
        pure_share=max(purity),
        cut=None if by_class is None or not bins else _cut(ranges, by_class, target),
        buckets=counts,
        lower=ranges.lower[first],
        upper=ranges.upper[last],
        shared_buckets=shared,
        finer_cuts=_cuts_around(coarse, ranges),
        coarse_bins=[ranges.lower[coarse], ranges.upper[coarse], response.weight[coarse]],
        bins=bins,
    )


def _describe(
    ranges: Ranges, weight: Floats, cells: Cells, missing: Cells
) -> dict[str, Measure | dict[str, float]]:
    finite = np.isfinite(ranges.lower)
    described: dict[str, Measure | dict[str, float]] = {
        "coverage": float(weight.sum() / (weight.sum() + missing["weight"].sum())),
        "levels": len(ranges) if ranges.is_exact else Undefined("not_counted"),
        "infinite": int(cells.by_row("rows", len(ranges))[~finite].sum()),
    }
    if not finite.any():
        return described | dict.fromkeys(["min", "max", "quantiles"], NO_ROWS)
    lower, upper = ranges.lower[finite].astype(float), ranges.upper[finite].astype(float)
    found = quantiles(lower, upper, weight[finite], list(QUANTILES.values())).tolist()
    named = dict(zip(QUANTILES, found, strict=True))
    return described | {"min": float(lower[0]), "max": float(upper[-1]), "quantiles": named}


def _correlations(
    histogram: Histogram,
    response: correlations.Response,
    bucket: Ints,
    bucket_values: Floats | None,
    target: Target,
) -> dict[str, Measure | str]:
    names = ["spearman", "pearson_buckets", "best_transform", "pearson_transformed"]
    if target.task == "multiclass":
        return dict.fromkeys(names, target.not_binary)
    spearman = correlations.spearman(histogram.cells, response, target)
    finite = np.isfinite(histogram.ranges.lower)
    lower, upper = (
        v[finite].astype(float) for v in (histogram.ranges.lower, histogram.ranges.upper)
    )
    bucket, response = bucket[finite], response.select(finite)
    x = lower / 2 + upper / 2 if bucket_values is None else bucket_values[bucket]
    best = correlations.best_transform(lower, upper, response)
    transform = (best, best) if isinstance(best, Undefined) else best
    found = [spearman, correlations.pearson_buckets(x, bucket, response), *transform]
    return dict(zip(names, found, strict=True))


def _cut(ranges: Ranges, by_class: Floats, target: Target) -> Cut:
    if np.isin(ranges.lower, (0, 1)).all():
        called, rule = slice(np.count_nonzero(ranges.lower == 0), None), ("=", 1)
    else:
        called = best_cut(by_class[0], by_class[1], target.weights)
        from_top = called.stop == len(ranges)
        bound = ranges.lower[called.start] if from_top else ranges.upper[called.stop - 1]
        rule = (">=" if from_top else "<=", bound.item())
    fp, tp = by_class[:, called].sum(axis=1).tolist()
    return Cut(*rule, tp, fp)


def _cuts_around(coarse: Ints, ranges: Ranges) -> list[float]:
    starts = np.union1d(coarse, coarse + 1)
    return ranges.lower[starts[(starts > 0) & (starts < len(ranges))]].tolist()
