"""Metrics within groups: group AUC, precision@K, AP@K, DCG and NDCG.

Tied scores share the expected value over their orders, so a constant model earns nothing. An item
of weight w fills w places of its list.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from logsieve.errors import InputError
from logsieve.kernels import loops
from logsieve.kernels.arrays import Floats, Ints, Mask, ratio, run_starts, sum_by
from logsieve.measures.jackknife import Metric, over, replicated, weighed
from logsieve.measures.target import Target
from logsieve.state.lists import Lists
from logsieve.state.units import unit_of

Sums = dict[str, Floats]


@dataclass(frozen=True)
class RankingRules:
    at: Sequence[int]
    ap_divisor: str
    gain: str
    empty_queries: str
    group_weight: str


@dataclass(frozen=True)
class _Ties:
    """The ties, or runs of equal scores, in ordered lists: each item's tie and each tie's group."""

    of_item: Ints
    group: Ints
    groups: int

    def total(self, item_values: Floats) -> Floats:
        return sum_by(self.of_item, item_values, len(self.group))

    def by_group(self, values: Floats) -> Floats:
        return sum_by(self.group, values, self.groups)

    def before(self, values: Floats) -> Floats:
        """For each tie, sum the values of the earlier ties in its group."""
        return loops.training_sums(run_starts(self.group), None, values, only_earlier=True)


def _grades(target: Target) -> Floats:
    """Return each label's relevance grade. A negative grade counts as 0."""
    if target.task == "binary":
        return target.class_of.astype(np.float64)
    if target.labels.words or not target.labels.numbers.is_exact:
        raise InputError(
            "Metrics by --group need two classes, or a label of at most 64 numeric grades."
        )
    return np.maximum(target.labels.numbers.lower, 0)


def group_sums(lists: Lists, target: Target, rules: RankingRules, blocks: int) -> Sums:
    """Return the groups' metrics, summed by block. These sums add up across shards."""
    if not len(lists):
        return {}
    lists = lists.ordered()
    grade = _grades(target).take(lists["label"])
    weight = lists["weight"] * np.where(grade == 0, target.negative_weight, 1)
    group_starts, tie_starts = run_starts(lists["group"]), lists.tie_starts()
    group, first = np.cumsum(group_starts) - 1, np.flatnonzero(group_starts)
    ties = _Ties(np.cumsum(tie_starts) - 1, group[tie_starts], len(first))
    returned = ~np.isnan(lists["score"])

    found = {"groups": np.ones(len(first))}
    if target.task == "binary":
        found |= _group_auc(ties, weight * returned, grade > 0, rules)
    if rules.at:
        unreturned = np.maximum.reduceat(lists["unreturned"], first)
        gain = grade if rules.gain == "linear" else np.exp2(np.minimum(grade, 1_000)) - 1
        found |= _precision(ties, weight, returned, grade > 0, unreturned, rules)
        found |= _dcg(ties, weight, returned, gain, unreturned, rules.at)
    block = np.minimum.reduceat(lists["block"], first) % blocks
    return {name: sum_by(block, values, blocks) for name, values in found.items()}


def group_metrics(by_block: Sums, rules: RankingRules) -> list[Metric]:
    sums = {name: replicated(values[by_block["groups"] > 0]) for name, values in by_block.items()}
    groups = sums["groups"]
    found = [Metric.of("groups", groups[0])]
    if "auc" in sums:
        mean = over(sums["auc"], sums["auc_weight"])
        found.append(Metric.of("group_auc", mean, "no_group_with_both_classes"))
        found.append(Metric.of("group_auc_skipped", groups[0] - sums["both_classes"][0]))
    if rules.at:
        judged = sums["with_relevant"] if rules.empty_queries == "skip" else groups
        found.append(Metric.of("queries_without_relevant", groups[0] - sums["with_relevant"][0]))
        found.append(Metric.of("map", over(sums["map@inf"], judged), "nothing_relevant"))
        found += [
            Metric.of(name, over(sums[f"{name}@{k}"], judged), "nothing_relevant", at=k)
            for k in rules.at
            for name in ("precision_at_k", "map", "dcg", "ndcg")
        ]
    return weighed(found, by_block["groups"])


def _group_auc(ties: _Ties, weight: Floats, is_positive: Mask, rules: RankingRules) -> Sums:
    scale = unit_of(weight)
    weight = weight / scale
    negative, positive = ties.total(weight * ~is_positive), ties.total(weight * is_positive)
    negatives, positives = ties.by_group(negative), ties.by_group(positive)
    concordant = ties.by_group(negative * (ties.before(positive) + positive / 2))
    both = ((negatives > 0) & (positives > 0)).astype(np.float64)
    counts = both * ((negatives + positives) * scale if rules.group_weight == "rows" else 1)
    auc = ratio(concordant, negatives * positives)
    return {"auc": auc * counts, "auc_weight": counts, "both_classes": both}


def _precision(
    ties: _Ties,
    weight: Floats,
    returned: Mask,
    is_relevant: Mask,
    unreturned: Floats,
    rules: RankingRules,
) -> Sums:
    """In a tie of n items with r relevant, after s items with R relevant, place j adds to AP

    (r/n) · (R + 1 + (j − 1)(r − 1)/(n − 1)) / (s + j),

    which sums over j in harmonic numbers.
    """
    relevant = ties.by_group(ties.total(weight * is_relevant)) + unreturned
    size, hits = ties.total(weight * returned), ties.total(weight * returned * is_relevant)
    length, start, earlier_hits = ties.by_group(size), ties.before(size), ties.before(hits)
    useful = hits > 0
    size, hits, start, earlier_hits = (v[useful] for v in (size, hits, start, earlier_hits))
    ties = _Ties(ties.of_item, ties.group[useful], ties.groups)
    share = hits / size
    others = np.where(size > 1, np.clip(ratio(hits - 1, size - 1), 0, 1), share)

    found = {"with_relevant": (relevant > 0).astype(np.float64)}
    for k in (*rules.at, np.inf):
        shown = np.clip(k - start, 0, size)
        inverse = _harmonic(start + shown) - _harmonic(start)
        within_tie = others * (shown - (start + 1) * inverse)
        precision = share * ((earlier_hits + 1) * inverse + within_tie)
        divisors = {"min": np.minimum(relevant, k), "returned": np.minimum(length, k)}
        divisor = divisors.get(rules.ap_divisor, relevant)
        found[f"map@{k}"] = ratio(ties.by_group(precision), divisor)
        found[f"precision_at_k@{k}"] = ties.by_group(share * shown) / k
    return found


def _dcg(
    ties: _Ties, weight: Floats, returned: Mask, gain: Floats, unreturned: Floats, at: Sequence[int]
) -> Sums:
    size = ties.total(weight * returned)
    actual = _discounted(ties, size, ratio(ties.total(weight * returned * gain), size))
    # The ideal list also holds the items that --unreturned counts. Their grade and gain are 1.
    useful, counted = gain > 0, np.flatnonzero(unreturned)
    group = np.concatenate([ties.group[ties.of_item[useful]], counted, np.arange(ties.groups)])
    gain = np.concatenate([gain[useful], np.ones(len(counted)), np.zeros(ties.groups)])
    size = np.concatenate([weight[useful], unreturned[counted], np.zeros(ties.groups)])
    order = np.lexsort((-gain, group))
    ideal = _discounted(_Ties(order, group[order], ties.groups), size[order], gain[order])
    found = {f"dcg@{k}": actual(k) for k in at}
    return found | {f"ndcg@{k}": ratio(found[f"dcg@{k}"], ideal(k)) for k in at}


def _discounted(ties: _Ties, size: Floats, gain: Floats) -> Callable[[int], Floats]:
    start = ties.before(size)

    def up_to(k: int) -> Floats:
        places = np.arange(k + 1)
        reached = np.append(0, np.cumsum(1 / np.log2(places[1:] + 1)))
        discount = np.interp(start + size, places, reached) - np.interp(start, places, reached)
        return ties.by_group(gain * discount)

    return up_to


def _harmonic(x: Floats) -> Floats:
    """H(x) up to a constant, for real x ≥ 0: the asymptotic series, taken 16 steps further out."""
    far = x + 16
    square = 1 / (far * far)
    series = square * (1 / 12 - square * (1 / 120 - square * (1 / 252 - square / 240)))
    return np.log(far) + 0.5 / far - series - sum(1 / (x + step) for step in range(1, 17))
