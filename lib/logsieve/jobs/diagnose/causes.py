"""Why a slice is bad: an input that changed within it, or only a shift in the mix of traffic."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from logsieve.columns.spelling import number_text
from logsieve.errors import percent
from logsieve.jobs.diagnose.buckets import Slice
from logsieve.jobs.diagnose.excess import JUDGED, LEAST_ROWS, REFERENCE, SUMS, D, W, summed
from logsieve.jobs.diagnose.sampled import Sampled, by_bucket, scaled
from logsieve.kernels.arrays import Floats, Ints, Mask, Values, ratio

# A fault must reach this share of a slice's rows to be its cause.
_LEAST_SHARE = 0.1
# A changed link to the label must cost this share of the rise in the loss.
_LEAST_COST = 0.2
_BY_CHANCE = 1e-4
_SCORE_BUCKETS = 20
# A change must be this many times the greatest by which a period of the reference stands out.
_BEYOND_USUAL, _MOST_REHEARSALS = 1.5, 14


@dataclass(frozen=True)
class Cause:
    feature: str
    view: int
    # Faults outrank shifts, which outrank a changed link to the label.
    strength: float
    what: str
    # The share of the rows that a fault broke.
    broken: float = 0.0


@dataclass(frozen=True)
class Mix:
    # It is None where the scores moved, and no single input explains as much.
    feature: str | None
    codes: Ints


def cause_of(sample: Sampled, conditions: Slice) -> Cause | None:
    """Find the input that changed since the slice's own reference rows, and so raised its loss.

    Without a reference there is no change to see. Other rows differ from a slice's in many ways.
    """
    if sample.against != "reference":
        return None
    now, causes = sample.rows_of(conditions) & sample.sides[JUDGED], []
    for at, view in enumerate(sample.views):
        if not sample.may_be_input(at):
            continue
        # A slice such as `x IS NULL` may be defined by the very input that broke.
        others = _besides(sample, conditions, view.column.name)
        before, alike = _like(sample, others), sample.rows_of(others) & sample.sides[JUDGED]
        if min(now.sum(), before.sum()) < LEAST_ROWS:
            continue
        # New traffic has its own values, and so has each hour or weekday. Only a gap is a fault
        # there, or values of a model's input that all of the reference lacks.
        is_new, of_time = not sample.rows_of(others)[before].all(), at in sample.of_time
        only_nulls = of_time or (is_new and not sample.in_use)
        # A slice's own condition sets its values apart. That is a fault only if they became common.
        growth = _growth(sample, conditions) if (is_own := others != conditions) else np.inf
        found = _fault(sample, at, before, now, only_nulls) if growth > 1.5 else None
        if not (found or is_new or of_time):
            # Traffic that left a slice has not harmed the rows that stayed.
            found = _shift(sample, at, before, alike, is_own) if growth > 1 else None
            found = found or _changed_link(sample, at, before, alike)
        causes += [found] if found else []
    return max(causes, key=lambda cause: cause.strength, default=None)


def _rehearsals(sample: Sampled, before: Mask) -> Iterator[tuple[Mask, Mask]]:
    """Yield some of the reference's periods, each after the rest of it, as if it were judged."""
    if sample.period is None:
        return
    rows = np.bincount(sample.period[before])
    periods = np.flatnonzero((rows >= LEAST_ROWS) & (rows <= rows.sum() - LEAST_ROWS))
    for period in periods[-_MOST_REHEARSALS:]:
        own = before & (sample.period == period)
        yield before & ~own, own


def is_passing_value(sample: Sampled, conditions: Slice) -> bool:
    """Tell whether a slice is new only as every period has new values of a number, as of weather.

    Its rows then lie together in time, and are one piece of evidence.
    """
    before = sample.sides[REFERENCE]

    def has_new_values(codes: Ints, old: Mask, new: Mask) -> bool:
        is_new = by_bucket(codes, old) < LEAST_ROWS
        return bool(is_new.take(codes)[new].mean() >= _LEAST_SHARE)

    for one in (one for one in conditions if sample.views[one.view].buckets.is_number):
        new = [has_new_values(sample.codes[one.view], *p) for p in _rehearsals(sample, before)]
        if 2 * sum(new) > len(new):
            return not cause_of(sample, conditions)
    return False


def _excesses(sample: Sampled, before: Mask) -> Floats:
    """Return each row's loss beyond the mean of these reference rows."""
    loss, weight = sample.sums[:, D], sample.weight
    return loss - weight * (before @ loss) / (before @ weight)


def _holds_the_excess(sample: Sampled, before: Mask, now: Mask, changed: Mask) -> bool:
    """Tell whether the rows that a change reached hold at least half of the rise in the loss."""
    excess = _excesses(sample, before)
    return bool(excess[now & changed].sum() >= excess[now].sum() / 2)


def most_changed(sample: Sampled) -> list[int]:
    """Return the views that changed in all rows beyond chance and periods, the greatest first."""
    if sample.against != "reference":
        return []
    before, now = sample.sides
    moved = {}
    for at, codes in enumerate(sample.codes):
        is_suspect = sample.may_be_input(at) and at not in sample.of_time
        if is_suspect and (own := _distance(sample, codes, before, now)):
            usual = (_distance(sample, codes, *pair) for pair in _rehearsals(sample, before))
            if all(own >= _BEYOND_USUAL * one for one in usual):
                moved[at] = own
    return sorted(moved, key=lambda at: -moved[at])


def as_change_of(sample: Sampled, conditions: Slice, view: int) -> Sampled:
    """Replace each row's loss by how much commoner its value in a view has become in a slice."""
    others = _besides(sample, conditions, sample.views[view].column.name)
    codes = sample.codes[view]
    sides = (_like(sample, others), sample.rows_of(others) & sample.sides[JUDGED])
    old, new = (by_bucket(codes, rows) for rows in sides)
    scale = new.sum() / old.sum()
    is_clear = (new - scale * old) ** 2 > 6 * scale * (old + new)
    change = (is_clear * ratio(new - scale * old, new + scale * old)).take(codes)
    return sample.with_figure(change)


def _besides(sample: Sampled, conditions: Slice, name: str) -> Slice:
    return tuple(one for one in conditions if sample.views[one.view].column.name != name)


def _like(sample: Sampled, conditions: Slice) -> Mask:
    """Return the reference's rows that meet the conditions, or all of them if those are few."""
    reference = sample.sides[REFERENCE]
    rows = reference & sample.rows_of(conditions)
    return rows if rows.sum() >= LEAST_ROWS else reference


def _growth(sample: Sampled, conditions: Slice) -> float:
    """Return how many times the slice's share of the rows has grown since the reference."""
    shares = ratio(*(sample.sums_of(sample.rows_of(own))[:, W] for own in (conditions, ())))
    return float(shares[JUDGED] / shares[REFERENCE]) if shares[REFERENCE] else np.inf


def _fault(
    sample: Sampled, at: int, before: Mask, now: Mask, only_nulls: bool = False
) -> Cause | None:
    """Look for the ways in which a pipeline breaks a column."""
    view, values, weight = sample.views[at], sample.values[at], sample.weight
    name, is_number = view.column.name, view.buckets.is_number
    absent = np.isnan(values) if is_number else values == 0

    def outside(old: Mask) -> Mask:
        if not (known := values[old & ~absent]).size:
            return np.zeros(len(values), bool)
        low, high = np.quantile(known, [0.005, 0.995], method="nearest")
        return (values < low) | (values > high)

    def unseen(old: Mask) -> Mask:
        """Some levels of an id are always new: as many as occur just once in the reference."""
        known = sample.sides[REFERENCE] & (old | ~before)
        levels, counts = np.unique(values[known], return_counts=True)
        is_once = np.isin(values, levels[counts == 1])
        return np.where(known, is_once, ~np.isin(values, levels)) & ~absent

    def shares(marked: Mask, old: Mask, new: Mask) -> Floats:
        return np.array([np.average(marked[own], weights=weight[own]) for own in (old, new)])

    def fault(rank: float, marks: Callable[[Mask], Mask], what: str) -> Cause | None:
        marked = marks(before)
        (was, has), pooled = shares(marked, before, now), marked[before | now].mean()
        error = (pooled * (1 - pooled) * (1 / before.sum() + 1 / now.sum())) ** 0.5
        if (rise := has - was) < max(_LEAST_SHARE, 4 * error):
            return None
        usual = (np.ptp(shares(marks(old), old, new)) for old, new in _rehearsals(sample, before))
        is_unusual = rise >= _BEYOND_USUAL * max(usual, default=0)
        if not (is_unusual and _holds_the_excess(sample, before, now, marked)):
            return None
        said = f"{what} in {percent(has)} of these rows, against {percent(was)} before"
        return Cause(name, at, rank + rise, said, rise)

    if (nulls := fault(2.5, lambda _: absent, "is null")) or only_nulls:
        return nulls
    if not is_number:
        return None if view.is_whole else fault(2, unseen, "has new levels")

    def factor_of(old: Mask, new: Mask) -> str | None:
        return _factor(values[old & ~absent], values[new & ~absent])

    factor = factor_of(before, now)
    if factor and any(factor_of(*pair) for pair in _rehearsals(sample, before)):
        factor = None
    what = f"looks rescaled about {factor} times: it " if factor else ""
    found = fault(2, outside, f"{what}lies outside its usual range")
    if found or not factor:
        return found
    return Cause(name, at, 2, f"looks rescaled, by about {factor} times", float(float(factor) < 1))


def _factor(old: Values, new: Values) -> str | None:
    """Return by how much a number grew, if its size and its spread moved far, and alike."""
    if min(len(old), len(new)) < LEAST_ROWS:
        return None
    with np.errstate(all="ignore"):
        low, high = (np.quantile(np.abs(own), [0.25, 0.9], method="nearest") for own in (old, new))
        size, spread = high[1] / low[1], np.ptp(high) / np.ptp(low)
        is_alike = 0.5 < size / spread < 2
    return number_text(float(f"{size:.2g}")) if is_alike and not 0.2 < size < 5 else None


def _distance(sample: Sampled, codes: Ints, before: Mask, now: Mask) -> float:
    """Return the share of the rows that moved to other buckets, or 0 if chance explains it."""
    weight = sample.weight
    old, new = (sample.shares(codes, rows) for rows in (before, now))
    noise = sum(by_bucket(codes, r, weight**2) / weight[r].sum() ** 2 for r in (before, now))
    floor = (old + new) / 2 * (1 / before.sum() + 1 / now.sum())
    chi2 = ratio((new - old) ** 2, np.maximum(noise, floor)).sum()
    is_clear = special.chdtrc(max(np.count_nonzero(old + new) - 1, 1), chi2) < _BY_CHANCE
    return float(np.abs(new - old).sum() / 2) if is_clear else 0.0


def _shift(sample: Sampled, at: int, before: Mask, now: Mask, is_own: bool) -> Cause | None:
    """One input's shift moves the others within a slice of it. Only its own shows in all rows."""
    moved = _distance(sample, codes := sample.codes[at], before, now)
    if moved < (_LEAST_SHARE / 5 if is_own else _LEAST_SHARE):
        return None
    usual = (_distance(sample, codes, old, new) for old, new in _rehearsals(sample, before))
    old, new = (sample.shares(codes, rows) for rows in (before, now))
    if moved < _BEYOND_USUAL * max(usual, default=0):
        return None
    if not _holds_the_excess(sample, before, now, (new > old).take(codes)):
        return None
    shows = _distance(sample, codes, *sample.sides) > 0
    what = (
        f"has shifted: {percent(moved)} of {'such' if is_own else 'these'} rows have other values"
    )
    return Cause(sample.views[at].column.name, at, 1 + (2 * shows + is_own + moved) / 4, what)


def _changed_link(sample: Sampled, at: int, before: Mask, now: Mask) -> Cause | None:
    """Shuffled codes may keep their shares. The label's mean at each of them still changes."""
    if not (strength := _link_change(sample, at, before, now)):
        return None
    if any(_link_change(sample, at, *pair) >= strength for pair in _rehearsals(sample, before)):
        return None
    what = "no longer bears on the label as it did"
    return Cause(sample.views[at].column.name, at, strength, what)


def _link_change(sample: Sampled, at: int, before: Mask, now: Mask) -> float:
    """Return how clearly the label's means by bucket moved: below 1, and 0 if it may be chance."""
    codes, weight, gaps, noise = sample.codes[at], sample.weight, [], []
    for rows in (before, now):
        error = sample.y - np.average(sample.y[rows], weights=weight[rows])
        size, variance = (
            by_bucket(codes, rows, weight),
            np.average(error**2, weights=weight * rows),
        )
        is_known = by_bucket(codes, rows) >= LEAST_ROWS
        gaps.append(np.where(is_known, ratio(by_bucket(codes, rows, weight * error), size), np.nan))
        noise.append(variance * ratio(by_bucket(codes, rows, weight**2), size**2))
    is_shared = ~np.isnan(change := gaps[1] - gaps[0]) & (noise[0] + noise[1] > 0)
    if is_shared.sum() < 2:
        return 0.0
    # A shift in the mix moves the overall mean, and so every gap alike.
    change, precision = change[is_shared], 1 / (noise[0] + noise[1])[is_shared]
    terms = precision * (change - np.average(change, weights=precision)) ** 2
    if special.chdtrc(len(terms) - 1, terms.sum()) >= _BY_CHANCE:
        return 0.0
    # To second order, this is the loss of a model that still goes by the old means.
    sizes = by_bucket(codes, now, weight)[is_shared]
    cost = sizes @ ((terms - 1) / precision)
    cost /= 2 * variance if variance and np.isin(sample.y, (0, 1)).all() else 1
    if cost < _LEAST_COST * _excesses(sample, before)[now].sum():
        return 0.0
    return float(1 - len(terms) ** 0.5 / (terms.sum() - len(terms) + len(terms) ** 0.5))


def mix_in(sample: Sampled, rows: Mask, among: Mask) -> Mix | None:
    """Return the shift of traffic towards harder rows that explains these rows' excess, if any.

    Within its buckets the loss must be as it was, and the input must not look broken.
    """
    before, now = rows & sample.sides
    if sample.against != "reference" or min(before.sum(), now.sum()) < LEAST_ROWS:
        return None
    judge, excess = sample.judge(among), sample.excess(rows, among)
    broken = [_fault(sample, at, before, now) for at in range(len(sample.views))]
    names = {cause.feature for cause in broken if cause}
    mixes = [Mix(v.column.name, codes) for v, codes in zip(sample.views, sample.codes, strict=True)]
    mixes = [mix for mix in mixes if mix.feature not in names]
    if not names:
        cuts = np.quantile(sample.p[rows], np.arange(1, _SCORE_BUCKETS) / _SCORE_BUCKETS)
        mixes.append(Mix(None, np.searchsorted(cuts, sample.p)))

    best, most = None, 0.0
    for mix in mixes:
        if not _distance(sample, mix.codes, before, now):
            continue
        cell, cells = 2 * mix.codes[rows] + sample.side[rows], 2 * int(mix.codes.max()) + 2
        sums = summed(cell, cells, sample.sums[rows].T).reshape(-1, 2, len(SUMS))
        within, has_past = judge.excess(sums), sums[:, REFERENCE, W] > 0
        means = ratio(sums[:, REFERENCE, D], sums[:, REFERENCE, W])
        mean = sums[:, REFERENCE, D].sum() / sums[:, REFERENCE, W].sum()
        explained = float(sums[has_past, JUDGED, W] @ (means[has_past] - mean))
        odd = np.maximum(np.abs(within.value) - 2.5 * within.variance**0.5, 0) @ within.is_known
        left = excess.value - explained
        is_enough = explained >= left or left < 2.5 * excess.variance**0.5
        # An input is a better answer than the score, so the score must explain far more.
        is_better = explained > most * (1 if mix.feature else 2)
        if (
            is_enough
            and odd < explained / 2
            and is_better
            and _label_follows(sample, mix.codes, before, now)
        ):
            best, most = mix, explained
    return best


def _label_follows(sample: Sampled, codes: Ints, before: Mask, now: Mask) -> bool:
    """Tell whether the label's mean moved as the mix predicts. Recoded rows keep theirs."""
    weight = sample.weight
    old, new = (by_bucket(codes, rows, weight) for rows in (before, now))
    was, has = (np.average(sample.y[rows], weights=weight[rows]) for rows in (before, now))
    means = np.where(old > 0, ratio(by_bucket(codes, before, weight * sample.y), old), was)
    predicted = new @ means / new.sum()
    rarity = sum((weight[rows] ** 2).sum() / weight[rows].sum() ** 2 for rows in (before, now))
    error = np.sqrt(sample.y[before | now].var() * rarity)
    return bool(abs(has - predicted) <= max(abs(has - was), 3 * error))


def without_mix(sample: Sampled, codes: Ints) -> Sampled:
    """Weigh the reference's rows so that these buckets have the shares that they have now."""
    old, new = (sample.shares(codes, rows) for rows in sample.sides)
    factor = np.maximum(ratio(new, old), 1e-3).take(codes)
    return replace(sample, sums=scaled(sample.sums, np.where(sample.sides[REFERENCE], factor, 1)))
