"""Writes a slice as SQL, and the findings in words."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from dataclasses import replace

from logsieve.columns.spelling import marker_values, number_text
from logsieve.errors import counted, percent
from logsieve.jobs.diagnose.buckets import Condition, View
from logsieve.jobs.diagnose.causes import Cause, Mix
from logsieve.jobs.diagnose.confirmed import Chosen, Confirmed
from logsieve.jobs.diagnose.excess import JUDGED, D, P, W
from logsieve.jobs.screen.typed_text import sql_name
from logsieve.sources.log import Log
from logsieve.sources.sql.query import text


def condition_sql(
    log: Log, view: View, one: Condition, markers: Sequence[str], has_nan: bool
) -> str:
    """`markers` are those of --missing. Plain SQL sees them, and NaN, as values."""
    column, buckets = view.column, view.buckets
    name = f"nanvl({sql_name(log, column)}, NULL)" if has_nan else sql_name(log, column)
    marked = replace(column, missing=tuple(m for m in column.missing if m in markers))
    is_text = column.type == "text" or (
        column.from_text and buckets.lower is None and not view.is_whole
    )
    is_number = column.type in ("integer", "float")

    # --where sees a float32 as a double, and plain SQL as it is stored. This serves both.
    name = f"float({name})" if column.is_float32 else name

    def number(value: float) -> str:
        """SQL would widen a float32 to compare it with 0.7, which it then does not equal."""
        return f"float({_number(value)})" if column.is_float32 else _number(value)

    numbers = map(number, marker_values(marked)) if is_number else ()
    for marker in map(_string, marked.missing) if is_text and not is_number else numbers:
        name = f"nullif({name}, {marker})"
    if one.start > len(buckets):
        return f"{name} IS NULL"
    if buckets.lower is None or buckets.upper is None:
        level = buckets.texts[one.start]
        is_bare = column.type != "text" and re.fullmatch(r"-?[\d.]+|true|false", level)
        return f"{name} = {level if is_bare else _string(level)}"
    if (least := buckets.lower[one.start]) == buckets.upper[one.stop - 1]:
        return f"{name} = {str(bool(least)).lower() if column.type == 'boolean' else number(least)}"
    edges = buckets.edges(view.is_whole)
    bounds = [f"{name} >= {number(edges[one.start - 1])}"] if one.start else []
    bounds += [f"{name} < {number(edges[one.stop - 1])}"] if one.stop < len(buckets) else []
    return " AND ".join(bounds) or f"{name} IS NOT NULL"


def _number(value: float) -> str:
    return number_text(value) if math.isfinite(value) else f"double('{value}')"


def _string(value: str) -> str:
    if not value.isprintable() or "${" in value:
        return text(value)
    return "'" + re.sub(r"['\\]", r"\\\g<0>", value) + "'"


def finding(confirmed: Confirmed, chosen: Chosen, cause: Cause | None, is_in_use: bool) -> str:
    """A change is called a cause only if the model is known to use that input."""
    judge, sums, loss = confirmed.judge(), confirmed.sums(chosen), confirmed.mean_loss(chosen)
    own, name = sums[JUDGED], confirmed.loss_name
    predicted = own[P] / own[W]
    if confirmed.against == "calibration":
        shown = percent if confirmed.is_binary else "{:.4g}".format
        seen = shown(predicted + own[D] / own[W])
        said = f"The model predicts {shown(predicted)} on average, and the label's mean is {seen}."
    elif confirmed.against == "baseline":
        said = f"The {name} is {loss:.4g}, against {loss - own[D] / own[W]:.4g} for the baseline."
    else:
        old = judge.reference_of(sums)
        said = f"The {name} rose from {old[D] / old[W]:.4g} to {loss:.4g}."
        if judge.is_new(sums):
            said = f"These rows are new. Their {name} is {loss:.4g}, against {old[D] / old[W]:.4g}"
            said += " in all of the reference."
    called = "The likely cause" if is_in_use else "What changed"
    return said + (f" {called}: {cause.feature} {cause.what}." if cause else "")


def summary(row: dict[str, float], confirmed: Confirmed, slices: int, mix: Mix | None) -> str:
    name, loss = confirmed.loss_name, row["loss"]
    if confirmed.against == "calibration":
        found = counted(slices, "slice") if slices else "no slice"
        return f"The {name} is {loss:.4g}. The model is clearly miscalibrated in {found}."
    verdict = "worse" if row["ci_low"] > 0 else "better" if row["ci_high"] < 0 else ""
    gap = f"which is clearly {verdict}" if verdict else "a gap that may be chance"
    said = f"The {name} is {loss:.4g} against the {confirmed.against}'s {row['expected_loss']:.4g}"
    said += f", {gap}."
    if not slices:
        said += " No slice is clearly worse."
    elif verdict == "worse":
        held = row["in_slices"] / row["excess"]
        others = ": the other rows did better" if held > 1.005 else ""
        said += f" {percent(held)} of that lies in {counted(slices, 'slice')}{others}."
    else:
        said += f" It is clearly worse in {counted(slices, 'slice')}."
    if mix:
        towards = f"values of {mix.feature}" if mix.feature else "rows"
        said += f" The mix of traffic shifted towards {towards} that were always harder to predict."
    return said
