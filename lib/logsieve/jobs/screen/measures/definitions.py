"""Every measure of a feature. To add one, add a function with `@measure` to this file.

The function's name becomes a column of the table `features`, in the order of this file, and the
first paragraph of its docstring becomes the column's meaning. Its source says what it is given:

- "histogram": a number's `Distribution`, on an executor. The column is null for a category and for
  a number with no finite values, and `undefined` gives that reason.
- "counts": the cells of the level × class table, the number of levels and the label, on an
  executor. A shard may hold only some levels and the shards' results are added up, so the measure
  must be a sum over levels. A number's levels are its buckets, and missing is a level.
- "findings": the feature's `Findings`, on the driver.

Executors import this module, so it may use only numpy and pyarrow.
"""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from logsieve.jobs.screen.measures.distribution import Distribution, mid_ranks
from logsieve.jobs.screen.measures.registry import measure
from logsieve.jobs.tables import BOOL, FLOAT, INT, TEXT
from logsieve.measures import linear
from logsieve.measures.association import smoothed_shares
from logsieve.measures.target import Target
from logsieve.measures.value import CONSTANT, Measure, Undefined, finite
from logsieve.state.cells import Cells

if TYPE_CHECKING:
    from logsieve.jobs.screen.measures.findings import Findings


@measure("findings")
def gain(found: Findings) -> Measure:
    """The share of the label's loss that the feature alone removes, on held-out rows."""
    rules = found.scale.rules
    within_groups = rules.has_groups and not rules.has_baseline
    return found.gains.held_out("offset" if within_groups else "alone").share


@measure("findings", TEXT)
def gain_basis(found: Findings) -> str:
    """What was held out: `rows`, `units`, `time` or `groups`."""
    basis = found.gains.deciding.basis
    return "groups" if found.scale.rules.has_groups and basis == "rows" else basis


@measure("findings")
def gain_rows(found: Findings) -> Measure:
    """The gain when each row is predicted from all other rows."""
    return found.gains.views["alone"][0].share


@measure("findings")
def gain_over_baseline(found: Findings) -> Measure:
    """The share of the baseline's loss that the feature removes."""
    return found.share if found.scale.rules.has_baseline else Undefined("no_baseline")


@measure("findings")
def gain_over_parent(found: Findings) -> Measure:
    """A cross's gain minus that of its better parent."""
    return found.share - found.parent.share if found.parent else Undefined("not_a_cross")


@measure("findings")
def gain_evidence(found: Findings) -> Measure:
    """The loss removed, in nats on the scale of unweighted rows."""
    return found.gains.deciding.evidence


@measure("findings")
def coverage(found: Findings) -> Measure:
    """The share of the weight where the feature is present."""
    return found.coverage


@measure("findings", INT)
def levels(found: Findings) -> Measure:
    """The number of distinct values. It is null for a float or time with more than 4,096."""
    if found.category:
        return found.category.values
    return found.number.bins if found.number and found.number.is_exact else Undefined("not_counted")


@measure("findings", INT)
def infinite(found: Findings) -> Measure:
    """The number of rows that hold ±inf."""
    return found.number.infinite if found.number else 0


@measure("histogram")
def mean(x: Distribution) -> Measure:
    """The weighted mean of the finite values. Times are seconds since 1970."""
    return finite(x.moments.origin_x[0] + x.moments.mean_x[0])


@measure("histogram")
def std(x: Distribution) -> Measure:
    """The standard deviation of the finite values. The variance divides by n."""
    return finite(math.sqrt(x.moments.m2_x[0] / x.moments.weight[0]))


@measure("histogram", column="min")
def least(x: Distribution) -> Measure:
    """The least finite value."""
    return float(x.finite.lower[0])


@measure("histogram", column="max")
def greatest(x: Distribution) -> Measure:
    """The greatest finite value."""
    return float(x.finite.upper[-1])


@measure("histogram", pa.map_(TEXT, FLOAT))
def quantiles(x: Distribution) -> dict[str, float]:
    """The percentiles `p01`, `p05`, `p25`, `p50`, `p75`, `p95` and `p99`."""
    percents = (1, 5, 25, 50, 75, 95, 99)
    values = x.quantiles([percent / 100 for percent in percents])
    return {f"p{percent:02}": value for percent, value in zip(percents, values, strict=True)}


@measure("histogram", two_levels=True)
def pearson(x: Distribution) -> Measure:
    """Pearson's r with the label, row by row. Of two levels, the one that sorts last is 1."""
    if x.target.task == "multiclass":
        return x.target.not_binary
    return linear.correlation(x.moments.m2_x[0], x.moments.m2_y[0], x.moments.cross[0])


@measure("histogram", two_levels=True, without_finite=True)
def pearson_buckets(x: Distribution) -> Measure:
    """The r between a bucket's mean value and its label rate: how straight the trend is."""
    return x.target.not_binary if x.target.task == "multiclass" else x.bucket_correlation()


@measure("histogram", two_levels=True, without_finite=True)
def spearman(x: Distribution) -> Measure:
    """Pearson's r between the mid-ranks of the feature and of the label."""
    if x.target.task == "multiclass":
        return x.target.not_binary
    label = x.ranked_label() if x.target.task == "continuous" else x.response
    return label.correlation(mid_ranks(label.weight))


@measure("histogram", TEXT, without_finite=True)
def best_transform(x: Distribution) -> str | Undefined:
    """Which of `identity`, `clip`, `log1p`, `sqrt`, `square` and `rank` gives the best abs(r)."""
    return x.best_transform if isinstance(x.best_transform, Undefined) else x.best_transform[0]


@measure("histogram", without_finite=True)
def pearson_transformed(x: Distribution) -> Measure:
    """Pearson's r with the label after `best_transform`."""
    return x.best_transform if isinstance(x.best_transform, Undefined) else x.best_transform[1]


@measure("histogram", two_levels=True)
def fisher(x: Distribution) -> Measure:
    """The Fisher score: the variance between the classes over that within them."""
    return x.target.not_binary if x.target.task == "continuous" else linear.fisher(x.class_moments)


@measure("histogram", two_levels=True)
def anova_f(x: Distribution) -> Measure:
    """The F statistic of n events in k classes: `fisher` × (n − k) ÷ (k − 1)."""
    score, classes = fisher(x), len(x.class_moments)
    if isinstance(score, Undefined):
        return score
    return score * float(x.moments.events[0] - classes) / (classes - 1)


@measure("findings")
def eta_squared(found: Findings) -> Measure:
    """The share of a continuous label's variance that lies between the levels."""
    if not found.category:
        return Undefined("numeric")
    if found.target.task != "continuous":
        return Undefined("class_label")
    return min(found.category.table.explained / float(found.target.totals["yy"].sum()), 1.0)


@measure("findings")
def chi2(found: Findings) -> Measure:
    """Pearson's χ² of the count table, with no continuity correction."""
    return CONSTANT if isinstance(dof(found), Undefined) else found.table.chi2


@measure("findings", INT)
def dof(found: Findings) -> Measure:
    """The degrees of freedom of `chi2`."""
    return (found.table.levels - 1) * (len(found.target.classes) - 1) or CONSTANT


@measure("findings")
def log10_p(found: Findings) -> Measure:
    """The log10 of the χ² test's p-value, after pooling levels with an expected cell below 5."""
    return found.pooled_log10_p()


@measure("findings")
def cramers_v(found: Findings) -> Measure:
    """Cramér's V: √(χ² ÷ (n × (min(levels, classes) − 1)))."""
    most = found.target.events.sum() * (min(found.table.levels, len(found.target.classes)) - 1)
    return min(math.sqrt(found.table.chi2 / most), 1.0) if most else CONSTANT


@measure("findings")
def mi(found: Findings) -> float:
    """The mutual information with the label, in nats."""
    return 0.0 if found.is_constant else max(found.table.mi, 0.0)


@measure("findings")
def mi_adjusted(found: Findings) -> Measure:
    """`mi` minus its expectation under shuffled labels. A row id scores 0."""
    if found.scale.fractional:
        return Undefined("list_feature")
    return 0.0 if found.is_constant else mi(found) - found.table.expected_mi


@measure("findings")
def su(found: Findings) -> Measure:
    """Symmetric uncertainty: 2 × `mi` ÷ (H(feature) + H(label))."""
    entropies = found.table.entropy + found.target.entropy
    return min(2 * mi(found) / entropies, 1.0) if mi(found) else 0.0


@measure("counts")
def iv(cells: Cells, levels: int, target: Target) -> Measure:
    """The information value: Σ (share of positives − share of negatives) × WoE."""
    if target.task != "binary":
        return target.not_binary
    negative, positive, _ = smoothed_shares(cells, levels, target)
    return float((positive - negative) @ np.log(positive / negative))


@measure("findings")
def auc(found: Findings) -> Measure:
    """The AUC of a number's value, or of a level's own label rate, so that an id reads near 1."""
    return found.summary.auc if found.target.task == "binary" else found.target.not_binary


@measure("findings", BOOL)
def coarse(found: Findings) -> bool:
    """Whether many values share one histogram bin, so that the feature may gain more."""
    return found.is_coarse
