"""What a transform asks of a scan, and the answer that a reducer reads from its state."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from logsieve.columns.decode import key_bytes
from logsieve.columns.spec import Column
from logsieve.errors import InputError
from logsieve.jobs.transform.fit.target_encoding import Encoder
from logsieve.jobs.transform.recipe import SUPERVISED
from logsieve.kernels.arrays import Floats, ratio
from logsieve.measures.buckets import quantile_buckets, spans_of
from logsieve.state.cells import Cells
from logsieve.state.histogram import COARSE_SHARE, Histogram
from logsieve.state.levels import Levels
from logsieve.state.numbers import Numbers
from logsieve.state.ranges import Ranges

# Up to this many levels, a vocabulary goes to the driver, and into the JSON.
LISTED_LEVELS = 10_000
_RANK_BUCKETS = 256
# A level of this many rows is spread over the folds, unless their dealing follows the level.
_SIZEABLE = 20

Answer = dict[str, Any]


@dataclass(frozen=True)
class Ask:
    key: str
    op: str
    state: Literal["numbers", "levels", "sample"]
    columns: Sequence[Column]
    params: dict[str, Any] = field(default_factory=dict)
    # The quantiles that it needs.
    shares: Sequence[float] = ()

    @property
    def is_supervised(self) -> bool:
        return self.op in SUPERVISED

    @property
    def needs_order(self) -> bool:
        return bool(self.shares) or self.op == "rank"

    @property
    def subject(self) -> str:
        """Asks of one subject share a state."""
        if self.state == "sample":
            return f"sample {self.key}"
        return f"{self.state} {'labelled' if self.is_supervised else 'all'} {self.columns[0].name}"


def answer(ask: Ask, state: Any, encoder: Encoder | None) -> tuple[Answer, pa.Table | None]:
    """Also return this shard's part of the ask's vocabulary, if it has one."""
    if ask.state == "sample":
        rows = [state.columns[f"x{at}"] for at in range(len(ask.columns))]
        return {"rows": np.column_stack(rows)}, None
    if ask.state == "levels":
        return _of_levels(ask, state, encoder)
    if encoder and ask.is_supervised:
        return _of_buckets(ask, state, encoder), None
    return _of_numbers(ask, state), None


def _of_numbers(ask: Ask, numbers: Numbers) -> Answer:
    histogram, moments = Histogram.chained(numbers.zones), numbers.moments
    if not len(moments):
        return {}
    ranges = histogram.ranges
    counts = histogram.cells.by_row("events", len(ranges))
    found = {
        "mean": moments.origin_x[0] + moments.mean_x[0],
        "std": np.sqrt(moments.m2_x[0] / moments.weight[0]),
        "min": ranges.lower[0],
        "max": ranges.upper[-1],
        "quantiles": quantiles(ranges, counts, ask.shares).tolist(),
        "cuts": _finer_cuts(ranges, counts) if ask.needs_order else [],
    }
    return found | _knots(ranges, counts) if ask.op == "rank" else found


def quantiles(ranges: Ranges, counts: Floats, shares: Sequence[float]) -> Floats:
    """Between the two nearest rows, as numpy's are. A bin's rows are taken to be evenly spaced."""
    ends = np.cumsum(counts)

    def value_of(row: Floats) -> Floats:
        at = np.searchsorted(ends, row, side="right")
        within = ratio(row - (ends[at] - counts[at]), counts[at] - 1)
        return ranges.lower[at] + within * (ranges.upper[at] - ranges.lower[at])

    rows = np.array(shares) * (ends[-1] - 1)
    # A share such as 0.29 misses its row by a rounding, which would put that row in the wrong bin.
    rows = np.where(np.isclose(rows, np.round(rows), rtol=1e-14, atol=0), np.round(rows), rows)
    below, above = value_of(np.floor(rows)), value_of(np.ceil(rows))
    return below + (rows - np.floor(rows)) * (above - below)


def _knots(ranges: Ranges, counts: Floats) -> Answer:
    """The ends of quantile buckets, each with the share of rows below it, and half its own."""
    first, last = spans_of(quantile_buckets(counts, _RANK_BUCKETS))
    ends, half = np.cumsum(counts), np.where(ranges.lower == ranges.upper, counts, 1) / 2
    knots, at = np.unique(np.append(ranges.lower[first], ranges.upper[last]), return_index=True)
    ranks = np.append((ends - counts + half)[first], (ends - half)[last]) / ends[-1]
    return {"knots": knots.tolist(), "ranks": ranks[at].tolist()}


def _finer_cuts(ranges: Ranges, weights: Floats) -> list[float]:
    """Around the bins that hide too much, by the screen's rule."""
    is_heavy = weights > COARSE_SHARE * weights.sum()
    coarse = np.flatnonzero(is_heavy & (ranges.lower != ranges.upper))
    starts = np.union1d(coarse, coarse + 1)
    return ranges.lower[starts[(starts > 0) & (starts < len(ranges))]].tolist()


def _of_buckets(ask: Ask, numbers: Numbers, encoder: Encoder) -> Answer:
    """The screen's buckets of a number. A row after them is the missing one."""
    histogram = Histogram.chained(numbers.zones)
    ranges = histogram.ranges
    weights = encoder.target.by_class(histogram.cells).by_row("weight", len(ranges))
    bucket = quantile_buckets(weights, ask.params["buckets"])
    count = int(bucket.max(initial=-1)) + 1
    cells = Cells.merge([histogram.cells, numbers.missing], [bucket, np.array([count])])
    values = encoder.values(ask.op, cells, count + 1, ask.params.get("smoothing", 0))
    return {
        # JSON has no infinity, so the largest number parts it from the rest.
        "edges": np.nan_to_num(ranges.lower[spans_of(bucket)[0][1:]]).tolist() if count else [],
        "values": values[:count],
        "missing": values[count],
        "unseen": values[-1],
        "cuts": _finer_cuts(ranges, weights),
    }


def _of_levels(ask: Ask, levels: Levels, encoder: Encoder | None) -> tuple[Answer, pa.Table | None]:
    cells, count = levels.cells, len(levels.keys)
    try:
        texts = key_bytes(levels.keys, ask.columns[0]).cast(pa.large_string())
    except pa.ArrowInvalid:
        name = ask.columns[0].name
        raise InputError(f"Column {name!r} holds bytes that are not UTF-8 text.") from None
    if ask.op == "hierarchical":
        parts = pc.split_pattern(texts, ask.params["separator"])
        filled = pc.list_parent_indices(parts).filter(pc.not_equal(parts.flatten(), ""))
        return {"depth": np.bincount(filled.to_numpy()).max(initial=0)}, None

    rows = cells.by_row("rows", count + 1)
    found: Answer = {"size": count - texts.null_count}
    values = rows[:, None]
    if encoder and ask.is_supervised:
        values = encoder.values(ask.op, cells, count, ask.params.get("smoothing", 0))
        most = np.zeros(count + 1)
        if cells.fold is not None:
            by_fold = Cells.of(cells.row, cells.fold, {"events": cells["rows"]})
            np.maximum.at(most, by_fold.row, by_fold["events"])
        found["rows_in_one_fold"] = rows[(rows >= _SIZEABLE) & (most == rows)].sum()
    found["unseen"] = values[-1]
    if texts.null_count:
        found["missing"] = values[texts.is_null().to_numpy(zero_copy_only=False).argmax()]

    present = np.flatnonzero(texts.is_valid().to_numpy(zero_copy_only=False))
    if ask.op == "one_hot":
        present = present[most_frequent(texts.take(present), rows[present], ask.params["most"])]
    texts, values = texts.take(present), values[present]
    if ask.op == "count_rank":
        # A log of n rows has fewer than √(2n) different counts.
        found["counts"], found["levels_by_count"] = np.unique(values[:, 0], return_counts=True)
    if len(present) <= LISTED_LEVELS:
        found |= {"levels": texts, "values": values}
    if ask.op == "one_hot":
        return found, None
    width = values.shape[1] - 1
    folds = pa.nulls(len(values), pa.list_(pa.float64()))
    if width:
        folds = pa.ListArray.from_arrays(np.arange(len(values) + 1) * width, values[:, 1:].ravel())
    return found, pa.table({"level": texts, "value": values[:, 0], "folds": folds})


def most_frequent(levels: pa.Array, counts: Floats, most: int) -> Any:
    """The places of the commonest levels. Of equally common ones, the first in sort order."""
    if len(levels) <= most:
        return np.arange(len(levels))
    ranking = pa.table({"count": counts, "level": levels})
    order = [("count", "descending"), ("level", "ascending")]
    return pc.select_k_unstable(ranking, most, order).to_numpy().astype(np.intp)
