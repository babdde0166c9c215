"""Where each challenger stands against the baseline. The decisions and --fail-on follow it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from math import log
from typing import Any

import pyarrow as pa

from logsieve.measures.model_metrics import METRICS
from logsieve.report.decision import Row
from logsieve.report.text import headlines, metric_title

_DECIDING_METRICS = 2
# With fewer stretches of time than this, an interval over them is very wide.
FEW_STRETCHES = 5
# The chance that a challenger which is nowhere worse is called worse in some segment or day.
_ALPHA = 0.05
# Two days pass this if one's loss is at most 2.4 times the other's.
_DAYS_AGREE = 0.25


@dataclass(frozen=True)
class Standing:
    # The comparisons over all rows, the most important first, and those of them that decide.
    rows: Sequence[Row]
    deciding: Sequence[Row]
    # By segment or by day, the deciding comparisons that are clearly worse there.
    worse_segments: dict[str, list[Row]]
    worse_days: dict[str, list[Row]]
    # For each day, whether the challenger is ahead on the first metric.
    ahead: dict[str, bool]

    def titles(self, verdict: str) -> list[str]:
        return [metric_title(row) for row in self.deciding if row["verdict"] == verdict]

    @property
    def worse_so_far(self) -> list[str]:
        """The metrics in which it loses on these days, which are too few for a verdict."""
        rows = (row for row in self.deciding if row["verdict"] == "cannot tell")
        return [metric_title(row) for row in rows if _loses_so_far(row, _ALPHA / 2)]

    @property
    def losses(self) -> list[str]:
        ways = {
            "overall": self.titles("worse") or self.worse_so_far,
            "segment": self.worse_segments,
        }
        return [way for way, found in ways.items() if found]


def standings(comparisons: pa.Table, by_day: pa.Table | None = None) -> list[Standing]:
    """Return the challengers, the best first. Two headline metrics and calibration decide."""
    by_model = defaultdict[str, list[Row]](list)
    for row in headlines(comparisons):
        if row["difference"] is not None:
            by_model[row["model"]].append(row)
    segments = comparisons.filter(comparisons["segment"].is_valid()).to_pylist()
    days = by_day.to_pylist() if by_day else []
    found = []
    for rows in sorted(by_model.values(), key=lambda rows: -_lead(rows[0])):
        deciding = [row for row in rows if row["metric"] != "calibration"][:_DECIDING_METRICS]
        deciding += [row for row in rows if row["metric"] == "calibration"]
        first = [
            row for row in days if key_of(row) == key_of(rows[0]) and row["difference"] is not None
        ]
        worse = _worse(segments, deciding, "segment"), _worse(days, deciding, "day")
        found.append(
            Standing(rows, deciding, *worse, {row["day"]: _lead(row) > 0 for row in first})
        )
    return found


def _worse(rows: Sequence[Row], deciding: Sequence[Row], part: str) -> dict[str, list[Row]]:
    """Correct for the number of parts. Where a run stored no p-values, its verdicts count."""
    wanted, found = {key_of(row) for row in deciding}, defaultdict[str, list[Row]](list)
    rows = [row for row in rows if key_of(row) in wanted and row["ci_low"] is not None]
    for row in sorted(rows, key=lambda row: row["p_value"] or 0):
        alpha = _ALPHA / len(rows)
        is_clear = row["verdict"] == "worse" and (row["p_value"] or 0) / 2 <= alpha
        if is_clear or _loses_so_far(row, alpha):
            found[row[part]].append(row)
    return dict(found)


def _loses_so_far(row: Row, alpha: float) -> bool:
    """A few days prove next to nothing of others, and yet a gate must stop what loses on them."""
    if not (row["stretches"] or FEW_STRETCHES) < FEW_STRETCHES or row["p_value"] is None:
        return False
    return _lead(row) < 0 and row["p_value_within"] / 2 <= alpha and row["p_value"] <= _DAYS_AGREE


def key_of(row: Row) -> tuple[Any, ...]:
    return tuple(row[name] for name in ("model", "metric", "at", "threshold", "class"))


def _lead(row: Row) -> float:
    if row["metric"] == "calibration" and min(row["value"], row["baseline_value"]) > 0:
        return abs(log(row["baseline_value"])) - abs(log(row["value"]))
    return row["difference"] * METRICS[row["metric"]].better
