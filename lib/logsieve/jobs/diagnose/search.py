"""Searches the sample for slices, each on one half of the rows and tested on the other."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations

import numpy as np
from scipy import sparse, special

from logsieve.jobs.diagnose.buckets import Condition, Slice, View
from logsieve.jobs.diagnose.causes import as_change_of, cause_of, mix_in, most_changed, without_mix
from logsieve.jobs.diagnose.excess import JUDGED, LEAST_ROWS, ROWS, SUMS, Judge
from logsieve.jobs.diagnose.sampled import Sampled
from logsieve.kernels.arrays import Floats, Ints, Mask

MOST_SLICES = 10
_MOST_CONDITIONS, _BEAM = 3, 4
# So many of the inputs that changed most are followed to where they changed.
_LEADS = 3
# A further condition must raise the squared evidence by this much.
_PRICE = 8
# In standard errors: to be worth a test, to pass it, and then to hold on all rows.
_NOMINATED, _HELD, _CONFIRMED = 3.0, 2.6, 3.0
# The chance that a healthy log shows a slice among those that are tested on all rows at once.
_ALPHA = 0.01
# A slice may stand for another if it has this share of its excess, and of its evidence.
_MOST = 0.75


@dataclass(frozen=True)
class Candidate:
    slice: Slice
    # The evidence that it needs on all rows.
    bar: float

    @property
    def is_held(self) -> bool:
        return self.bar == _CONFIRMED


class Conditions:
    """Every single condition, as ranges of all the views' buckets laid end to end."""

    def __init__(self, views: Sequence[View]) -> None:
        self.offsets = np.cumsum([0, *(len(view.buckets.sums) for view in views)])
        listed = [(at, *one) for at, view in enumerate(views) for one in _ranges(view)]
        self.view, self.start, self.stop, self.cost = np.array(listed, np.intp).reshape(-1, 4).T

    def __getitem__(self, at: int) -> Condition:
        return Condition(int(self.view[at]), int(self.start[at]), int(self.stop[at]))

    def sums(self, by_bucket: Floats) -> Floats:
        running = np.concatenate([0 * by_bucket[:1], np.cumsum(by_bucket, axis=0)])
        offset = self.offsets.take(self.view)
        return running[offset + self.stop] - running[offset + self.start]

    def first_of_each_view(self, order: Ints) -> Ints:
        return order[np.sort(np.unique(self.view[order], return_index=True)[1])]

    def cost_of(self, conditions: Slice) -> int:
        costs = (self.cost[self._is(one)] for one in conditions)
        return sum(int(cost[0]) for cost in costs)

    def wider(self, one: Condition) -> Ints:
        holds = (self.view == one.view) & (self.start <= one.start) & (self.stop >= one.stop)
        return np.flatnonzero(holds & ~self._is(one))

    def _is(self, one: Condition) -> Mask:
        return (self.view == one.view) & (self.start == one.start) & (self.stop == one.stop)


def _ranges(view: View) -> Iterator[tuple[int, int, int]]:
    """Yield each condition's start, stop and cost. A range with two ends counts as two."""
    buckets, count = view.buckets, len(view.buckets)
    yield count + 1, count + 2, 1
    if buckets.lower is None or buckets.upper is None:
        yield from ((at, at + 1, 1) for at in range(count))
        return
    for start, stop in combinations(range(count + 1), 2):
        is_single = buckets.lower[start] == buckets.upper[stop - 1]
        yield start, stop, 1 if is_single or start == 0 or stop == count else 2


def exact_candidates(views: Sequence[View], judge: Judge) -> list[Candidate]:
    """Return each view's worst condition on all rows, if it is clear for the number tried."""
    conditions = Conditions(views)
    evidence = judge.evidence(conditions.sums(np.concatenate([v.buckets.sums for v in views])))
    bar = _bar(len(evidence) + sum(view.buckets.tried for view in views), judge)
    order = np.argsort(_PRICE * conditions.cost - evidence * np.abs(evidence), kind="stable")
    clear = conditions.first_of_each_view(order[evidence[order] >= bar])
    return [Candidate((conditions[at],), bar) for at in clear[:MOST_SLICES]]


def bar_among(views: Sequence[View], judge: Judge) -> float:
    """Return the evidence that the worst of all single conditions needs."""
    return _bar(sum(1 for view in views for _ in _ranges(view)), judge)


def _bar(tried: float, judge: Judge) -> float:
    return float(-special.ndtri(_ALPHA / tried / (2 if judge.against == "calibration" else 1)))


@dataclass(frozen=True)
class Search:
    sample: Sampled
    conditions: Conditions
    # Rows × all the views' buckets.
    flags: sparse.csr_array

    @staticmethod
    def of(sample: Sampled) -> Search:
        conditions = Conditions(sample.views)
        places = (sample.codes.T + conditions.offsets[:-1]).astype(np.int32)
        bounds = np.arange(len(places) + 1) * places.shape[1]
        shape = (len(places), conditions.offsets[-1])
        flags = sparse.csr_array((np.ones(places.size), places.ravel(), bounds), shape)
        return Search(sample, conditions, flags)

    def candidates(self) -> list[Candidate]:
        """Take the worst slice, leave its rows out, and search again."""
        search, found = self, list[Candidate]()
        left, mixed = np.ones(len(self.sample.half), bool), set[Slice]()
        if broken := self._where_an_input_broke(left):
            found.append(Candidate(broken, _CONFIRMED))
            left &= ~self.sample.rows_of(broken)
        for _ in range(MOST_SLICES - len(found)):
            best, is_held = search._next(left)
            if not best:
                break
            if mix := mix_in(search.sample, left & self.sample.rows_of(best), left):
                search = replace(search, sample=without_mix(search.sample, mix.codes))
                if best in mixed:  # The mix moved only within it, so weighing all rows was no use.
                    left &= ~self.sample.rows_of(best)
                mixed.add(best)
                continue
            tried = float(len(self.conditions.view)) ** len(best)
            bar = _bar(tried, self.sample.judge(left))
            is_held = (
                is_held or search.sample.evidence(left & self.sample.rows_of(best), left) > bar
            )
            if not is_held:
                return [*found, Candidate(best, bar)]
            found.append(Candidate(search._located(best, left), _CONFIRMED))
            left &= ~self.sample.rows_of(best) & ~self.sample.rows_of(found[-1].slice)
        return found

    def _where_an_input_broke(self, left: Mask) -> Slice:
        """Return the traffic in which the most changed inputs changed, if its loss rose with that.

        The loss takes no part in choosing it, so this finds faults that are too faint to stand out
        among all slices, and those that only move rows from one slice to another.
        """
        sample = self.sample
        for view in most_changed(sample)[:_LEADS]:
            name = sample.views[view].column.name
            changed = replace(self, sample=as_change_of(sample, (), view))
            if not (found := changed._best(left, self._views_of(name))[-1]):
                continue
            rows = sample.rows_of(found)
            is_changed = changed.sample.evidence(rows, left) >= 2 * _CONFIRMED
            if is_changed and sample.evidence(rows, left) >= _CONFIRMED + 0.5:
                cause = cause_of(sample, found)
                if not mix_in(sample, rows, left) and (not cause or cause.feature == name):
                    return found
        return ()

    def _next(self, left: Mask) -> tuple[Slice, bool]:
        """Return the worst slice, and whether it holds on rows that did not find it."""
        sample, held = self.sample, []
        for half in (0, 1):
            finding, testing = (left & (sample.half == own) for own in (half, 1 - half))
            for one in dict.fromkeys(filter(None, self._best(finding))):
                sign = np.sign(sample.excess(finding & sample.rows_of(one), finding).value)
                rows = testing & sample.rows_of(one)
                is_alike = sign * sample.excess(rows, testing).value > 0
                if is_alike and sample.evidence(rows, testing) >= _HELD:
                    held.append(one)
        # All the rows place its bounds better than half of them did.
        if not (best := self._best(left)[-1]):
            return (), False
        rows = left & sample.rows_of(best := self._widened(best, left))
        if not held or any(2 * (rows & sample.rows_of(one)).sum() > rows.sum() for one in held):
            return best, bool(held)
        one = max(held, key=lambda one: sample.evidence(left & sample.rows_of(one), left))
        is_part = 2 * (rows & sample.rows_of(one)).sum() > (left & sample.rows_of(one)).sum()
        return best if is_part else self._widened(one, left), True

    def _located(self, best: Slice, left: Mask) -> Slice:
        """Replace a slice by the traffic in which its cause changed, if that holds it and is bad.

        An input shows where it broke far more clearly than the loss does. And `device = 'ios'` says
        more than `x IS NULL`, which has no reference rows to be compared with.
        """
        sample = self.sample
        if sample.apart is not None:
            return self._where_models_part(best, left, sample.apart)
        if sample.against != "reference" or not (cause := cause_of(sample, best)):
            return best
        changed = replace(self, sample=as_change_of(sample, best, cause.view))
        barred = self._views_of(cause.feature)
        rows = left & sample.rows_of(best) & sample.sides[JUDGED]

        def is_bad(other: Slice) -> bool:
            return (
                bool(other)
                and sample.evidence(sample.rows_of(other) & left, left) >= _CONFIRMED + 0.5
            )

        holds = sample.rows_of(other := changed._best(left, barred)[-1])
        is_changed = changed.sample.evidence(holds & left, left) >= 2 * _CONFIRMED
        if is_changed and (holds & rows).sum() >= 0.6 * rows.sum() and is_bad(other):
            return other
        if cause.broken:
            return best
        # An input may keep its values and lose their meaning. Its own bounds then say nothing.
        options = []
        for name in dict.fromkeys(sample.views[one.view].column.name for one in best):
            views = self._views_of(name)
            shorter = tuple(one for one in best if one.view not in views)
            for other in filter(is_bad, dict.fromkeys((self._best(left, views)[-1], shorter))):
                own = cause_of(sample, other)
                if name in (cause.feature, own and own.feature):
                    options.append(self._widened(other, left))
        return min(dict.fromkeys(options), key=lambda one: self._unsolved(one, left), default=best)

    def _where_models_part(self, best: Slice, left: Mask, apart: Floats) -> Slice:
        """Replace a slice by the rows on which the two scores differ most, if those hold its loss.

        Rows on which they agree add neither excess nor variance, so the loss cannot leave them out.
        """
        sample, parted = self.sample, replace(self, sample=self.sample.with_figure(apart))
        if not (other := parted._best(left)[-1]):
            return best
        old, new = (left & sample.rows_of(one) for one in (best, other))
        holds_it = sample.excess(old & new, left).value >= _MOST * sample.excess(old, left).value
        is_as_clear = sample.evidence(new, left) >= max(_MOST * sample.evidence(old, left), _HELD)
        return other if holds_it and is_as_clear else best

    def _unsolved(self, one: Slice, left: Mask) -> tuple[float, int]:
        """Return the evidence of the worst slice outside this one, and then this one's size."""
        rows = self.sample.rows_of(one)
        worst = self._best(rest := left & ~rows)[-1]
        evidence = self.sample.evidence(rest & self.sample.rows_of(worst), rest) if worst else 0
        return max(evidence, _CONFIRMED + 1), int((left & rows).sum())

    def _views_of(self, name: str) -> list[int]:
        return [at for at, view in enumerate(self.sample.views) if view.column.name == name]

    def _best(self, rows: Mask, barred: Sequence[int] = ()) -> tuple[Slice, Slice]:
        """Return the worst single condition, and the worst slice that a beam search finds."""
        judge, conditions = self.sample.judge(rows), self.conditions
        scores: dict[Slice, float] = {}
        beam: list[tuple[Slice, int]] = [((), 0)]
        single: Slice = ()
        while beam:
            grown: dict[Slice, tuple[float, int]] = {}
            for parent, spent in beam:
                evidence = judge.evidence(self._sums(rows & self.sample.rows_of(parent)))
                cost = spent + conditions.cost
                is_free = ~np.isin(conditions.view, [*barred, *(one.view for one in parent)])
                score = evidence * np.abs(evidence) - _PRICE * (cost - 1)
                allowed = np.flatnonzero(is_free & (cost <= _MOST_CONDITIONS) & (evidence > 0))
                order = allowed[np.argsort(-score[allowed], kind="stable")]
                for at in conditions.first_of_each_view(order)[:_BEAM]:
                    grown[tuple(sorted((*parent, conditions[at])))] = score[at], cost[at]
            ranked = sorted(grown, key=lambda one: -grown[one][0])
            scores |= {one: grown[one][0] for one in ranked if grown[one][0] >= _NOMINATED**2}
            if beam[0][0] == () and ranked and ranked[0] in scores:
                single = ranked[0]
            beam = [(one, grown[one][1]) for one in ranked if grown[one][1] < _MOST_CONDITIONS]
            beam = beam[:_BEAM]
        return single, max(scores, key=scores.__getitem__, default=())

    def _widened(self, best: Slice, left: Mask) -> Slice:
        """Loosen or drop conditions while the rows that this adds are clearly bad themselves.

        A fault hurts some of its rows more than others, and the search favours those.
        """
        sample, judge = self.sample, self.sample.judge(left)
        while True:
            own, options = sample.sums_of(left & sample.rows_of(best)), dict[Slice, Floats]()
            for one in best:
                others = tuple(other for other in best if other != one)
                rows = left & sample.rows_of(others)
                sums, room = self._sums(rows), _MOST_CONDITIONS - self.conditions.cost_of(others)
                options |= {others: sample.sums_of(rows)} if others else {}
                if others and self._are_alike(options[others], own, judge):
                    return self._widened(others, left)
                for at in self.conditions.wider(one):
                    if self.conditions.cost[at] <= room:
                        options[tuple(sorted((*others, self.conditions[at])))] = sums[at]
            if not options:
                return best
            wider = np.array(list(options.values()))
            evidence = judge.evidence(wider - own, judge.whole - wider)
            evidence *= judge.excess(wider - own).value * judge.excess(own).value > 0
            if evidence.max() < _HELD:
                return best
            best = list(options)[int(evidence.argmax())]

    @staticmethod
    def _are_alike(wider: Floats, own: Floats, judge: Judge) -> bool:
        """Tell whether a condition leaves out too few rows to judge, and is not needed."""
        added = wider[JUDGED, ROWS] - own[JUDGED, ROWS]
        is_few = added < min(LEAST_ROWS, own[JUDGED, ROWS] / 10)
        return bool(is_few and judge.evidence(wider) >= _MOST * judge.evidence(own))

    def _sums(self, rows: Mask) -> Floats:
        """Return the sums of those of the rows that meet each single condition."""
        at, (values, used) = np.flatnonzero(rows), self._values
        by_bucket = np.zeros((self.flags.shape[1], 2 * len(SUMS)))
        by_bucket[:, used] = self.flags[at].T @ values[at]
        return self.conditions.sums(by_bucket.reshape(-1, 2, len(SUMS)))

    @cached_property
    def _values(self) -> tuple[Floats, Ints]:
        sums, sides = self.sample.sums, self.sample.sides.T
        values = (sums[:, None, :] * sides[:, :, None]).reshape(len(sums), -1)
        used = np.flatnonzero(values.any(axis=0))
        return values.take(used, axis=1), used
