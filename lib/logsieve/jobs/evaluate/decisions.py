"""The decisions on models: whether a challenger beats the baseline, or else which is ahead."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from math import floor, log10

import pyarrow as pa

from logsieve.errors import counted, listing
from logsieve.jobs.evaluate.standings import FEW_STRETCHES, Standing, key_of, standings
from logsieve.measures.model_metrics import METRICS
from logsieve.report.decision import Decision, Row, Sentence, Span, joined, listed, named, say
from logsieve.report.text import (
    Tables,
    headlines,
    metric_title,
    of_all_rows,
    period_noun,
    run_of,
    setting,
)

_MOST_CHALLENGERS = 3


def decide(tables: Tables) -> Iterator[Decision]:
    if not tables["comparisons"]:
        yield from _leader(tables["metrics"])
        return
    if not (ranked := standings(tables["comparisons"], tables.get("by_day"))):
        yield Decision("care", "Unclear", say("No metric is defined for both sides to compare."))
        return
    failed_on = run_of(tables)["failed_on"] or ()
    judged = [
        replace(
            _verdict(one, tables),
            details=[*_evidence(one), *[_interval_basis(one.rows[0], tables)] * (one is ranked[0])],
            subjects=[one.rows[0]["model"]],
            failed_on=[way for way in one.losses if way in failed_on],
        )
        for one in ranked
    ]
    yield from judged[:_MOST_CHALLENGERS]
    if rest := judged[_MOST_CHALLENGERS:]:
        lead = say("{} ranked lower.", counted(len(rest), "more challenger"))
        models = [one.subjects[0] for one in rest]
        leads, ways = [one.lead for one in rest], {way for one in rest for way in one.failed_on}
        yield Decision(
            "plain", "Others", lead, leads, models, "comparisons", failed_on=sorted(ways)
        )


def _verdict(standing: Standing, tables: Tables) -> Decision:
    model, baseline = (named(standing.rows[0][side]) for side in ("model", "baseline"))
    better, worse = (listed(standing.titles(verdict)) for verdict in ("better", "worse"))
    behind, beats = listed(standing.worse_so_far), say("{} beats {} on {}", model, baseline, better)
    if better and worse:
        return Decision("care", "Mixed", say("{}, but loses on {}.", beats, worse))
    if better and behind:
        return Decision("care", "Mixed", say("{}, but so far loses on {}.", beats, behind))
    if better and (losses := _losses(standing, tables)):
        return Decision("care", "Mixed", say("{} overall, but is worse {}.", beats, losses))
    if better:
        return Decision("good", "Wins", say("{}.", beats))
    if worse:
        return Decision("bad", "Loses", say("{} loses to {} on {}.", model, baseline, worse))
    if behind:
        lead = say("So far, {} loses to {} on {}.", model, baseline, behind)
        return Decision("bad", "Loses", lead)
    return Decision("care", "Unclear", say("These rows cannot tell {} from {}.", model, baseline))


def _evidence(standing: Standing) -> Iterator[Sentence]:
    shown = (
        r for r in standing.deciding if r["metric"] != "calibration" or r["verdict"] == "worse"
    )
    yield joined(map(_difference, shown))
    others = [metric_title(row) for row in standing.rows if row["verdict"] == "worse"]
    if others and not standing.titles("worse"):
        yield say("It is worse on {}.", listed(others))
    if standing.worse_so_far:
        yield say(
            "It is clearly worse in {} on these rows, though they cover too little time to say "
            "that this will last.",
            listed(standing.worse_so_far),
        )
    if standing.worse_segments:
        places = (
            f"{listing([segment])} ({', '.join(f'{metric_title(r)} {_values(r)}' for r in rows)})"
            for segment, rows in standing.worse_segments.items()
        )
        yield say("It is worse in {}.", listed(places, 3))
    if standing.ahead:
        ahead = f"{sum(standing.ahead.values()):,} of {counted(len(standing.ahead), 'day')}"
        days = listing(standing.worse_days, 5) or "none"
        title = metric_title(standing.rows[0])
        yield say("It is ahead in {} on {}, and clearly worse on {}.", title, ahead, days)


def _interval_basis(row: Row, tables: Tables) -> Sentence:
    """Say which rows the interval of a comparison lets move together, and what follows."""
    has_units, stretches = row["basis"].startswith("units"), row["stretches"]
    noun = period_noun(tables)
    groups = ["unit"] * has_units + [noun.removesuffix("s")] * row["basis"].endswith("time")
    said = "The intervals take rows as independent."
    if groups:
        said = f"The intervals allow for the rows of one {' or '.join(groups)} moving together."
    if stretches and stretches < FEW_STRETCHES:
        said += f" {stretches} {noun} say little about other {noun}, so they are wide."
    elif stretches and noun in ("hours", "minutes"):
        said += " The log is too short to show how days differ."
    return say("{}{}", said, "" if has_units else " If users repeat, name the --unit.")


def _losses(standing: Standing, tables: Tables) -> Sentence:
    """Name the segments and days in which it is worse, with links that draw each metric."""
    overall = [key_of(row) for row in of_all_rows(tables["comparisons"])]

    def linked_metric(row: Row) -> Span:
        return Span(metric_title(row), link=("comparison", overall.index(key_of(row))))

    column = setting(tables, "segment_by")
    places = [
        (say("for {}", named(f"{column} = {s}")), r) for s, r in standing.worse_segments.items()
    ]
    places += [(say("on {}", named(day)), rows) for day, rows in standing.worse_days.items()]
    return listed((say("in {} {}", listed(map(linked_metric, r)), at) for at, r in places), 3)


def _difference(row: Row) -> Sentence:
    interval = f"no interval: {(row['reason'] or 'unknown').replace('_', ' ')}"
    if row["ci_low"] is not None:
        interval = f"95% interval {_signed(row, 'ci_low')} to {_signed(row, 'ci_high')}"
    title = metric_title(row)
    change = f"{_signed(row, 'difference')}; {interval}"
    return say("{} is {} ({}).", title[0].upper() + title[1:], _values(row), change)


def _values(row: Row) -> str:
    return f"{row['value']:#.4g} against {row['baseline_value']:#.4g}"


def _signed(row: Row, key: str) -> str:
    """Format a value to two digits of the interval's width, so that the two ends differ."""
    width = (row["ci_high"] or 0) - (row["ci_low"] or 0) or abs(row["difference"]) or 1
    places = min(max(1 - floor(log10(width)), 0), 12)
    return f"{row[key]:+.{places}f}".replace("-", "−")


def _leader(metrics: pa.Table) -> Iterator[Decision]:
    """With no baseline there are no intervals, so this only says who is ahead."""
    rows = [r for r in headlines(metrics) if r["value"] is not None and _direction(r)]
    if not rows:
        return
    title = metric_title(rows[0])
    best, *others = sorted(
        (row for row in rows if metric_title(row) == title),
        key=lambda row: -row["value"] * _direction(row),
    )
    if not others:
        own = [row for row in rows if row["model"] == best["model"]][:3]
        figures = listed(f"{metric_title(row)} {row['value']:#.4g}" for row in own)
        yield Decision(
            "plain", "Model", say("{} has {}.", named(best["model"]), figures), (), [best["model"]]
        )
        return
    behind = listed((say("{} has {}", named(r["model"]), f"{r['value']:#.4g}") for r in others), 4)
    lead = say("{} has the best {}, {}.", named(best["model"]), title, f"{best['value']:#.4g}")
    caveat = "{}. To learn whether a gap is more than chance, name a --baseline."
    yield Decision("plain", "Models", lead, [say(caveat, behind)], [best["model"]])


def _direction(row: Row) -> int:
    return METRICS[row["metric"]].better
