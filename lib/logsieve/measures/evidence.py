"""How much evidence a run's rows hold, given their weights, impressions and negative sampling."""

from __future__ import annotations

from math import sqrt

from logsieve.measures.target import Target


def effective_rows(target: Target) -> float:
    """Kish's (Σw)² ÷ Σw² over physical rows. A merged row weighs as all of its impressions."""
    totals = target.totals
    squares = totals["weight_sq"].sum() + 2 * totals["weight_xy"].sum()
    return float((target.weight / target.units.weight) ** 2 / squares)


def label_mean_error(target: Target) -> float | None:
    """The standard error of the label's mean: √Σ(w·(y − mean))² ÷ Σw over physical rows.

    A few merged rows can agree by chance, so it is at least the error of their single events.
    """
    totals, weight = target.totals, target.weight / target.units.weight
    if target.task == "multiclass":
        return None
    if target.task == "continuous":
        return sqrt(max(totals["yy_w"].sum(), 0)) / weight * target.units.label
    spread = target.mean * (1 - target.mean)
    squares = totals["weight_sq"] @ (totals.label - target.mean) ** 2
    of_rows = (squares - 2 * spread * totals["weight_xy"].sum()) / weight**2
    of_events = spread**2 * sum(1 / events for events in target.events if events)
    return sqrt(max(of_rows, of_events))
