"""Reduces a column's merged state to the statistics that a transform needs. Runs on executors."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from fractions import Fraction
from itertools import chain
from math import ceil, floor
from typing import Any, Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from logsieve.columns.decode import key_bytes
from logsieve.columns.spec import Column
from logsieve.engine.job import SinkRows
from logsieve.errors import InputError
from logsieve.jobs.transform.fit.rounding import interpolated, is_one_value, joined_bins
from logsieve.jobs.transform.packs import packed, values_part
from logsieve.kernels.arrays import Floats, Ints, ratio, sum_by
from logsieve.measures.association import smoothed_shares
from logsieve.measures.buckets import quantile_buckets, spans_of
from logsieve.measures.target import LabelRules, Target
from logsieve.measures.task import usable_target
from logsieve.state.cells import Cells
from logsieve.state.contract import Statistic
from logsieve.state.histogram import COARSE_SHARE, Histogram
from logsieve.state.labels import Totals
from logsieve.state.levels import Levels
from logsieve.state.numbers import Numbers
from logsieve.state.ranges import Ranges
from logsieve.state.sample import Sample
from logsieve.state.segments import WHOLE
from logsieve.state.subjects import SubjectStates

# A vocabulary of up to this many levels goes to the driver, and is listed in the JSON.
LISTED_LEVELS = 10_000
_RANK_BUCKETS = 256
_BATCH_ROWS = 1 << 16
# A level with this many rows lies in a single fold only if the folds depend on the level.
_SIZEABLE = 20

Statistics = dict[str, Any]


@dataclass(frozen=True)
class Request:
    """What one transform needs from a scan. `key` is the transform's position in the pipeline."""

    key: str
    op: str
    state: Literal["numbers", "levels", "sample"]
    columns: Sequence[Column]
    params: dict[str, Any] = field(default_factory=dict)
    # The probabilities of the quantiles that the transform needs.
    shares: Sequence[float] = ()
    is_supervised: bool = False

    @property
    def needs_quantiles(self) -> bool:
        return bool(self.shares) or self.op == "rank"

    @property
    def subject(self) -> str:
        """Name the state that serves the request. Requests with the same subject share one."""
        if self.state == "sample":
            return f"sample {self.key}"
        return f"{self.state} {'labelled' if self.is_supervised else 'all'} {self.columns[0].name}"


def compute(
    request: Request, state: Statistic, encoder: TargetEncoder | None
) -> tuple[Statistics, Iterable[SinkRows]]:
    """Return the statistics, and this shard's part of the tables that the op has."""
    if isinstance(state, Sample):
        rows = [state.columns[f"x{at}"] for at in range(len(request.columns))]
        return {"rows": np.column_stack(rows)}, []
    if isinstance(state, Levels):
        return _of_levels(request, state, encoder)
    assert isinstance(state, Numbers)
    if encoder and request.is_supervised:
        return _of_buckets(request, state, encoder), []
    return _of_numbers(request, state), []


def _of_numbers(request: Request, numbers: Numbers) -> Statistics:
    histogram, moments = Histogram.chained(numbers.zones), numbers.moments
    if not len(moments):
        return {}
    ranges, index = joined_bins(histogram.ranges)
    counts = sum_by(index, histogram.cells.by_row("events", len(index)), len(ranges))
    knots = _knots(ranges, counts) if request.op == "rank" else {}
    low, high = ranges.lower[0], ranges.upper[-1]
    high = low if is_one_value(low, high) else high
    # A bin that holds one value stands for its lower end, so that no edge falls inside it.
    single = is_one_value(ranges.lower, ranges.upper)
    ranges = replace(ranges, upper=np.where(single, ranges.lower, ranges.upper))
    return knots | {
        "mean": moments.origin_x[0] + moments.mean_x[0],
        "std": np.sqrt(moments.m2_x[0] / moments.weight[0]) if low < high else 0.0,
        "min": low,
        "max": high,
        "quantiles": quantiles(ranges, counts, request.shares),
        "cuts": _finer_cuts(ranges, counts) if request.needs_quantiles else [],
    }


def quantiles(ranges: Ranges, counts: Floats, shares: Sequence[float]) -> list[float]:
    """Interpolate between the two nearest rows, like numpy. Assume even spacing within a bin."""
    ends = np.cumsum(counts)

    def values_of(rows: list[int]) -> Floats:
        at = np.searchsorted(ends, rows, side="right")
        within = ratio(np.array(rows) - (ends[at] - counts[at]), counts[at] - 1)
        return ranges.lower[at] + within * (ranges.upper[at] - ranges.lower[at])

    # As fractions, since 0.29 * 100 is just below 29, which would put row 29 in the wrong bin.
    rows = [Fraction(share).limit_denominator(10**9) * int(ends[-1] - 1) for share in shares]
    below, above = values_of(list(map(floor, rows))), values_of(list(map(ceil, rows)))
    return list(map(interpolated, below, above, [row % 1 for row in rows]))


def _knots(ranges: Ranges, counts: Floats) -> Statistics:
    """Return the ends of the quantile buckets, and the mid-rank of each as a share of the rows."""
    first, last = spans_of(quantile_buckets(counts, _RANK_BUCKETS))
    ends = np.cumsum(counts)
    half = np.where(is_one_value(ranges.lower, ranges.upper), counts, 1) / 2
    knots, at = np.unique(np.append(ranges.lower[first], ranges.upper[last]), return_index=True)
    ranks = np.append((ends - counts + half)[first], (ends - half)[last]) / ends[-1]
    return {"knots": knots.tolist(), "ranks": ranks[at].tolist()}


def _finer_cuts(ranges: Ranges, weights: Floats) -> list[float]:
    """Return cuts around each crowded bin, which a second scan then divides more finely."""
    is_heavy = weights > COARSE_SHARE * weights.sum()
    coarse = np.flatnonzero(is_heavy & ~is_one_value(ranges.lower, ranges.upper))
    starts = np.union1d(coarse, coarse + 1)
    return ranges.lower[starts[(starts > 0) & (starts < len(ranges))]].tolist()


def _of_buckets(request: Request, numbers: Numbers, encoder: TargetEncoder) -> Statistics:
    """Encode a number by the screen's quantile buckets. Missing values form one more bucket."""
    histogram = Histogram.chained(numbers.zones)
    ranges, index = joined_bins(histogram.ranges)
    weights = encoder.target.by_class(histogram.cells).by_row("weight", len(index))
    weights = sum_by(index, weights, len(ranges))
    bucket = quantile_buckets(weights, request.params["buckets"])
    count = int(bucket.max(initial=-1)) + 1
    cells = Cells.merge([histogram.cells, numbers.missing], [bucket[index], np.array([count])])
    folds = [None, *range(len(encoder.sources))]
    values = np.column_stack([encoder.values(request, cells, count + 1, fold) for fold in folds])
    return {
        # JSON has no infinity, so the largest finite number stands in for an infinite edge.
        "edges": np.nan_to_num(ranges.lower[spans_of(bucket)[0][1:]]).tolist() if count else [],
        "values": values[:count],
        "missing": values[count],
        "unseen": values[-1],
        "cuts": _finer_cuts(ranges, weights),
    }


def _of_levels(
    request: Request, levels: Levels, encoder: TargetEncoder | None
) -> tuple[Statistics, Iterable[SinkRows]]:
    cells, count = levels.cells, len(levels.keys)
    try:
        texts = key_bytes(levels.keys, request.columns[0]).cast(pa.large_string())
    except pa.ArrowInvalid:
        name = request.columns[0].name
        raise InputError(f"Column {name!r} holds bytes that are not UTF-8 text.") from None
    if request.op == "hierarchical":
        parts = pc.split_pattern(texts, request.params["separator"])
        filled = pc.list_parent_indices(parts).filter(pc.not_equal(parts.flatten(), ""))
        return {"depth": np.bincount(filled.to_numpy()).max(initial=0)}, []

    rows = cells.by_row("rows", count + 1)
    found: Statistics = {"size": count - texts.null_count}
    values = rows
    emitted: Iterable[SinkRows] = ()
    if encoder and request.is_supervised:
        values = encoder.values(request, cells, count)
        of_folds, table = _held_out(request, cells, texts, encoder)
        found |= of_folds
        emitted = packed(values_part(int(request.key)), table)
    found["unseen"] = values[-1]
    if texts.null_count:
        found["missing"] = values[texts.is_null().to_numpy(zero_copy_only=False).argmax()]

    present = np.flatnonzero(texts.is_valid().to_numpy(zero_copy_only=False))
    if request.op == "one_hot":
        present = present[most_frequent(texts.take(present), rows[present], request.params["most"])]
    texts, values = texts.take(present), values[present]
    if request.op == "count_rank":
        # A log of n rows has fewer than √(2n) different counts.
        found["counts"], found["levels_by_count"] = np.unique(values, return_counts=True)
    if len(present) <= LISTED_LEVELS:
        found |= {"levels": texts, "values": values}
    if request.op != "one_hot":
        emitted = chain(emitted, _vocabulary_rows(int(request.key), texts, values))
    return found, emitted


def _vocabulary_rows(number: int, levels: pa.Array, values: Floats) -> Iterator[SinkRows]:
    for batch in pa.table({"level": levels, "value": values}).to_batches(_BATCH_ROWS):
        vocabulary = pa.repeat(number, len(batch))
        yield {"vocabulary": vocabulary, "level": batch["level"], "value": batch["value"]}


def _held_out(
    request: Request, cells: Cells, texts: pa.Array, encoder: TargetEncoder
) -> tuple[Statistics, pa.Table]:
    """Encode each level for each fold that holds it, so the table is no longer than the log."""
    assert cells.fold is not None
    parts, unseen, folds_of_level = [], [], np.zeros(len(texts), np.int32)
    for fold in range(len(encoder.sources)):
        is_in_fold = np.bincount(cells.row[cells.fold == fold], minlength=len(texts)) > 0
        folds_of_level += is_in_fold
        own = cells.select(np.flatnonzero(is_in_fold.take(cells.row)))
        own = replace(own, row=(np.cumsum(is_in_fold) - 1).take(own.row))
        values = encoder.values(request, own, int(is_in_fold.sum()), fold)
        start, colon = (pa.scalar(text, texts.type) for text in (str(fold), ":"))
        levels = pc.binary_join_element_wise(start, texts.filter(is_in_fold), colon)
        parts.append(pa.table({"level": levels.fill_null(start), "value": values[:-1]}))
        unseen.append(values[-1])
    rows, table = cells.by_row("rows", len(texts)), pa.concat_tables(parts)
    in_one_fold = rows[(rows >= _SIZEABLE) & (folds_of_level == 1)].sum()
    found = {"unseen_folds": np.array(unseen), "held_size": len(table)}
    return found | {"rows_in_one_fold": in_one_fold}, table


def most_frequent(levels: pa.Array, counts: Floats, most: int) -> Ints:
    """Return the indices of the most frequent levels. Ties go to the level that sorts first."""
    if len(levels) <= most:
        return np.arange(len(levels))
    ranking = pa.table({"count": counts, "level": levels})
    order = [("count", "descending"), ("level", "ascending")]
    return pc.select_k_unstable(ranking, most, order).to_numpy().astype(np.intp)


@dataclass(frozen=True)
class TargetEncoder:
    """Computes weights of evidence and target means from label sums by level."""

    target: Target
    # For each fold, the folds that it learns from, and the label in those, if they have rows.
    sources: Sequence[Sequence[int]]
    targets: list[Target | None]

    @staticmethod
    def of(
        states: SubjectStates, rules: LabelRules, sources: Sequence[Sequence[int]]
    ) -> TargetEncoder:
        target = usable_target(states.tally, states.labels, rules)
        if target.task == "multiclass":
            raise InputError(
                f"woe and target need two classes or a number, but {rules.name!r} has "
                f"{len(target.classes):,} classes. Name the one to encode with --positive."
            )
        totals = states.segments("totals", Totals)[WHOLE].cells
        parts = (_in_folds(totals, own).over_all_folds() for own in sources)
        labels = (replace(target.labels, totals=part) for part in parts)
        targets = [replace(target, labels=own) if own.totals else None for own in labels]
        return TargetEncoder(target, sources, targets)

    def values(self, request: Request, cells: Cells, rows: int, fold: int | None = None) -> Floats:
        """Return the value of each level, and last that of an unseen one: served, or in a fold."""
        is_woe = request.op == "woe"
        if is_woe and self.target.task != "binary":
            raise InputError(
                "woe needs a label with two classes, and this one is a number. Use the op target, "
                "or name a class with --positive."
            )
        target = self.target if fold is None else self.targets[fold]
        if not target:
            return np.full(rows + 1, 0.0 if is_woe else np.nan)
        cells = target.by_class(cells if fold is None else _in_folds(cells, self.sources[fold]))
        if is_woe:
            return _woe(target, cells, rows + 1)
        return _mean(target, cells, rows + 1, request.params["smoothing"])


def _in_folds(cells: Cells, folds: Sequence[int]) -> Cells:
    assert cells.fold is not None
    return cells.select(np.flatnonzero(np.isin(cells.fold, folds)))


def _woe(target: Target, cells: Cells, rows: int) -> Floats:
    """ln(share of positives ÷ share of negatives), and 0 where there is no evidence."""
    if not target.weights.all():
        return np.zeros(rows)
    negative, positive, _ = smoothed_shares(cells, rows, target)
    return np.where(cells.by_row("weight", rows) > 0, np.log(positive / negative), 0)


def _mean(target: Target, cells: Cells, rows: int, smoothing: float) -> Floats:
    """(Σwy + m·mean) ÷ (Σw + m). A continuous label's sums are already centred on its mean."""
    if target.task == "continuous":
        excess, unit = cells.by_row("y", rows), target.units.label
    else:
        excess = sum_by(cells.row, cells["weight"] * (cells.label - target.mean), rows)
        unit = 1.0
    return target.mean + ratio(excess, cells.by_row("weight", rows) + smoothing) * unit
