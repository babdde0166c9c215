"""The first scan's result as the search sees it: the views, and each sampled row's buckets."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from logsieve.jobs.diagnose.buckets import Buckets, Slice, View, sums_of
from logsieve.jobs.diagnose.excess import (
    DD,
    JUDGED,
    REFERENCE,
    ROWS,
    SUMS,
    WD,
    WW,
    Against,
    D,
    Excess,
    Judge,
    V,
    W,
    summed,
)
from logsieve.jobs.diagnose.over_time import (
    asked_side,
    follows_time,
    never_recurs,
    runs_with_time,
    sway_of_slices,
)
from logsieve.jobs.diagnose.task import Surveyed
from logsieve.kernels.arrays import Floats, Ints, Mask, Values, sum_by
from logsieve.kernels.float32 import from_widened
from logsieve.kernels.hashing import mixed
from logsieve.measures.inferred_type import read_as
from logsieve.measures.target import Target
from logsieve.models.examples import content_hashes
from logsieve.state.cells import Cells
from logsieve.state.features import Feature, subject
from logsieve.state.residuals import logit
from logsieve.state.sample import Sample
from logsieve.state.segments import WHOLE
from logsieve.state.spellings import Spellings

_DATE = re.compile(r"\d{4}-\d\d-\d\d|(19|20)\d{6}$")
_POWERS_OF_WEIGHT = np.array([0, *(2 if n in ("dd", "wd", "ww", "v") else 1 for n in SUMS[1:])])


@dataclass(frozen=True)
class Sampled:
    against: Against
    views: Sequence[View]
    # By view, each row's number or the hash of its level, and its bucket.
    values: Sequence[Values]
    codes: Ints
    side: Ints
    half: Ints
    y: Floats
    p: Floats
    # Rows × SUMS, scaled to stand for the log. Only ROWS still counts sampled rows.
    sums: Floats
    # Each row's period, numbered from 0, if the log has a time.
    period: Ints | None
    # How far each row's score lies from the baseline's, if there is one.
    apart: Floats | None
    # The views that follow from the time but recur, as an hour or a weekday does.
    of_time: frozenset[int]
    # The model's inputs, if they are known.
    in_use: frozenset[str]

    @staticmethod
    def of(
        shards: Sequence[Surveyed],
        features: Sequence[Feature],
        judge: Judge,
        target: Target,
        has_copies: bool,
        named: Collection[str],
        in_use: frozenset[str],
    ) -> Sampled:
        """Ids of time are left out, unless they are `named`."""
        samples = [one for s in shards for one in s.kept.segments("sample", Sample).values()]
        columns = {n: np.concatenate([s.columns[n] for s in samples]) for n in samples[0].columns}
        stands_for = np.concatenate([sample.represented() for sample in samples])
        if has_copies:
            # One sampled row stands for each event, with all the copies that the sample holds.
            content = content_hashes(replace(samples[0], columns=columns), without=("half",))
            _, events, copies = np.unique(content, return_index=True, return_counts=True)
            columns = {name: own.take(events) for name, own in columns.items()}
            stands_for = stands_for.take(events) * copies
        period = order = None
        if "period" in columns:
            period = np.unique(columns["period"], return_inverse=True)[1]
            # Rows of one time come in random order, as they may lie sorted by any column.
            order = np.lexsort((mixed(columns["priority"].view(np.uint64)), columns["time"]))
        side, views, values, of_time = columns["fold"], list[View](), [], set()
        for name, view in _views(shards, features, judge):
            own = columns[name]
            own = from_widened(own) if view.buckets.is_number and view.column.is_float32 else own
            is_clock = judge.against == "reference" and _is_clock(view, own, side)
            if period is not None and order is not None and view.column.name not in named:
                is_clock = is_clock or _is_id_of_time(view, own, period, order)
            if is_clock:
                continue
            if order is not None and follows_time(view.codes(own), order):
                of_time.add(len(views))
            views.append(view)
            values.append(own)

        by_name = {name[4:]: own for name, own in columns.items() if name.startswith("sum ")}
        by_name = {"events": np.ones(len(side))} | by_name | {"rows": np.ones(len(side))}
        cells = Cells(np.arange(len(side)), 0 * side, by_name, 0 * side)
        sums = scaled(sums_of(cells, len(side))[:, 0], stands_for)
        y = target.class_of[columns["label"]] * 1.0 if target.task == "binary" else columns["y"]
        codes = np.array([view.codes(own) for view, own in zip(views, values, strict=True)], "i2")
        p, q, apart = columns["p"], columns.get("q"), None
        if q is not None:
            apart = np.abs(logit(p) - logit(q) if target.task == "binary" else p - q)
        by_row = (codes, side, columns["half"], y, p, sums, period, apart)
        return Sampled(judge.against, views, values, *by_row, frozenset(of_time), in_use)

    def with_figure(self, figure: Floats) -> Sampled:
        """Put another figure in the place of each row's loss."""
        sums = self.sums.copy()
        sums[:, D], sums[:, WD] = sums[:, W] * figure, sums[:, WW] * figure
        sums[:, DD], sums[:, V] = sums[:, WD] * figure, sums[:, WW] * figure.var()
        return replace(self, sums=sums)

    @cached_property
    def sway(self) -> float:
        """The variance of a slice's mean from period to period, as far as the sample shows it."""
        if self.period is None:
            return 0.0
        rows = np.flatnonzero(self.side == asked_side(self.against))
        period, sums = self.period.take(rows), self.sums[rows].T.copy()

        def by_period(codes: Ints) -> Floats:
            shape = (int(period.max()) + 1, int(codes.max()) + 1)
            cell = period * shape[1] + codes.take(rows)
            return summed(cell, shape[0] * shape[1], sums).reshape(*shape, len(SUMS))

        return sway_of_slices(map(by_period, self.codes))

    @cached_property
    def sides(self) -> Mask:
        """The reference's rows, and the judged ones."""
        return self.side == [[REFERENCE], [JUDGED]]

    @property
    def weight(self) -> Floats:
        return self.sums[:, W]

    def shares(self, codes: Ints, rows: Mask) -> Floats:
        """Return each bucket's share of these rows' weight."""
        return by_bucket(codes, rows, self.weight) / self.weight[rows].sum()

    def may_be_input(self, view: int) -> bool:
        return not self.in_use or self.views[view].column.name in self.in_use

    def rows_of(self, conditions: Slice) -> Mask:
        rows = np.ones(len(self.side), bool)
        for one in conditions:
            rows &= one.holds(self.codes[one.view])
        return rows

    def sums_of(self, rows: Mask) -> Floats:
        return np.array([own @ self.sums for own in rows & self.sides])

    def judge(self, rows: Mask) -> Judge:
        return Judge(self.against, self.sums_of(rows))

    def excess(self, rows: Mask, among: Mask) -> Excess:
        return self.judge(among).excess(self.sums_of(rows))

    def evidence(self, rows: Mask, among: Mask) -> float:
        return float(self.judge(among).evidence(self.sums_of(rows)))


def by_bucket(codes: Ints, rows: Mask, values: Floats | None = None) -> Floats:
    """Add up these rows' values in each bucket, or else count the rows."""
    own = np.ones(np.count_nonzero(rows)) if values is None else values[rows]
    return sum_by(codes[rows], own, int(codes.max()) + 1)


def scaled(sums: Floats, factor: Floats) -> Floats:
    """Multiply each row's weight."""
    return sums * factor[:, None] ** _POWERS_OF_WEIGHT


def _views(
    shards: Sequence[Surveyed], features: Sequence[Feature], judge: Judge
) -> Iterator[tuple[str, View]]:
    """Yield the views of each feature, with the name of their column in the sample."""
    for feature in features:
        column = feature.column
        kind: str = column.type if feature.as_number else "text"
        of_numbers, of_levels = subject("numbers", column.name), subject("levels", column.name)
        numbers = next((s.buckets[of_numbers] for s in shards if of_numbers in s.buckets), None)
        for shard in shards:
            spelled = shard.kept.segments(subject("spellings", column.name), Spellings).get(WHOLE)
            if spelled and numbers is not None:
                kind = read_as(column, spelled, len(numbers), feature.as_category).type
        is_ranged = False
        levels = [shard.buckets[of_levels] for shard in shards if of_levels in shard.buckets]
        if numbers is not None and levels and kind == "integer" and _are_long(numbers):
            is_ranged = True
        elif numbers is not None and kind != "text":
            yield of_numbers, View(column, numbers, kind != "float")
            is_ranged = not np.array_equal(numbers.lower, numbers.upper)  # type: ignore[arg-type]
        if levels and (kind == "text" or (kind == "integer" and is_ranged)):
            yield of_levels, View(column, Buckets.of_shards(levels, judge), kind == "integer")


def _are_long(numbers: Buckets) -> bool:
    """Tell whether integers are too long for a float to tell them apart, as ids may be."""
    assert numbers.lower is not None
    assert numbers.upper is not None
    return bool(np.abs([numbers.lower, numbers.upper]).max(initial=0) >= 2**53)


def _is_id_of_time(view: View, values: Values, period: Ints, order: Ints) -> bool:
    """Tell whether a column names stretches of time, as a week's name or a row number does."""
    if view.buckets.is_number and runs_with_time(values, period):
        return True
    codes = view.codes(values)
    # A column that went missing in all rows has broken, and an id's rare levels share a bucket.
    if (codes > len(view.buckets)).any() or not follows_time(codes, order):
        return False
    return never_recurs(codes, order[codes.take(order) < len(view.buckets)])


def _is_clock(view: View, values: Values, side: Ints) -> bool:
    """Tell whether a column only says which side a row is on, as a date or a row's number does."""
    rows = view.buckets.sums[:-2, :, ROWS]
    shares = rows / np.maximum(rows.sum(axis=0), 1)
    if not rows.sum(axis=0).all() or shares.min(axis=1).sum() > 0.2:
        return False
    if not view.buckets.is_number:
        return view.is_whole or all(map(_DATE.match, view.buckets.texts))
    sides = [values[(side == own) & np.isfinite(values)] for own in (REFERENCE, JUDGED)]
    if not all(map(len, sides)):
        return False
    # A column that was rescaled in every row also parts the sides, but its spread moves with it.
    sizes, spreads = ([float(how(np.abs(own))) for own in sides] for how in (np.mean, np.std))
    return not any(sizes[a] > 3 * sizes[1 - a] and spreads[a] > 3 * spreads[1 - a] for a in (0, 1))
