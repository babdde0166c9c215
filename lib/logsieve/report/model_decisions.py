"""The decisions on models: which wins, what to blend, and where one does badly."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from math import floor, log10

import pyarrow as pa
from markupsafe import Markup

from logsieve.errors import counted, percent
from logsieve.measures.model_metrics import METRICS
from logsieve.report.phrases import Decision, Row, and_more, listed, named, say
from logsieve.report.standings import Standing, key_of, standings
from logsieve.report.text import (
    Tables,
    blend_advice,
    headlines,
    interval_basis,
    is_blend_unclear,
    metric_title,
    of_all_rows,
    setting,
)

_MOST_CHALLENGERS = 3
_MOST_SLICES = 3


def challengers(tables: Tables) -> Iterator[Decision]:
    ranked = standings(tables["comparisons"], tables.get("by_day"))
    if not ranked:
        yield Decision("care", "Unclear", say("No metric is defined for both sides to compare."))
    for standing in ranked[:_MOST_CHALLENGERS]:
        yield _challenger(standing, tables, is_first=standing is ranked[0])
    if rest := ranked[_MOST_CHALLENGERS:]:
        verdicts = Counter(standing.rows[0]["verdict"] for standing in rest)
        words = {"better": "better", "worse": "worse", "cannot tell": "too close to call"}
        counts = listed(f"{verdicts[key]:,} {word}" for key, word in words.items() if verdicts[key])
        more = counted(len(rest), "more challenger")
        yield Decision("plain", "Others", say("{}: {}.", more, counts))


def _challenger(standing: Standing, tables: Tables, is_first: bool) -> Decision:
    first = standing.rows[0]
    model, baseline = named(first["model"]), named(first["baseline"])
    better, worse = (listed(standing.titles(verdict)) for verdict in ("better", "worse"))
    shown = [
        r for r in standing.deciding if r["metric"] != "calibration" or r["verdict"] == "worse"
    ]
    details = [Markup(" ").join(map(_difference, shown))]
    others = [metric_title(row) for row in standing.rows if row["verdict"] == "worse"]
    if others and not worse:
        details.append(say("It is worse on {}.", listed(others)))
    basis = interval_basis(first, tables) if is_first else ""
    details += [
        say("{}", said)
        for said in (standing.so_far, standing.of_segments, standing.of_days, basis)
        if said
    ]
    if better and worse:
        lead = say("{} beats {} on {}, but loses on {}.", model, baseline, better, worse)
        return Decision("care", "Mixed", lead, details)
    if better and standing.worse_so_far:
        behind = listed(standing.worse_so_far)
        lead = say("{} beats {} on {}, but so far loses on {}.", model, baseline, better, behind)
        return Decision("care", "Mixed", lead, details)
    if better and (losses := _losses(standing, tables)):
        lead = say("{} beats {} on {} overall, but is worse {}.", model, baseline, better, losses)
        return Decision("care", "Mixed", lead, details)
    if better:
        return Decision("good", "Wins", say("{} beats {} on {}.", model, baseline, better), details)
    if worse:
        lead = say("{} loses to {} on {}.", model, baseline, worse)
        return Decision("bad", "Loses", lead, details)
    if standing.worse_so_far:
        lead = say("So far, {} loses to {} on {}.", model, baseline, listed(standing.worse_so_far))
        return Decision("bad", "Loses", lead, details)
    lead = say("These rows cannot tell {} from {}.", model, baseline)
    return Decision("care", "Unclear", lead, details)


def _losses(standing: Standing, tables: Tables) -> Markup:
    """Name the segments and days in which it is worse, with links that draw each metric."""
    overall = [key_of(row) for row in of_all_rows(tables["comparisons"])]

    def linked_metric(row: Row) -> Markup:
        link = '<a href="#differences" data-comparison="{}">{}</a>'
        return say(link, overall.index(key_of(row)), metric_title(row))

    column = setting(tables, "segment_by")
    places = [
        (say("for {}", named(f"{column} = {s}")), r) for s, r in standing.worse_segments.items()
    ]
    places += [(say("on {}", named(day)), rows) for day, rows in standing.worse_days.items()]
    return listed((say("in {} {}", listed(map(linked_metric, r)), at) for at, r in places), 3)


def _difference(row: Row) -> Markup:
    interval = "no interval"
    if row["ci_low"] is not None:
        interval = f"95% interval {_signed(row, 'ci_low')} to {_signed(row, 'ci_high')}"
    title = metric_title(row)
    figures = f"{row['value']:#.4g} against {row['baseline_value']:#.4g}"
    change = f"{_signed(row, 'difference')}; {interval}"
    return say("{} is {} ({}).", title[0].upper() + title[1:], figures, change)


def _signed(row: Row, key: str) -> str:
    """Format a value to two digits of the interval's width, so that the two ends differ."""
    width = (row["ci_high"] or 0) - (row["ci_low"] or 0) or abs(row["difference"]) or 1
    places = min(max(1 - floor(log10(width)), 0), 12)
    return f"{row[key]:+.{places}f}".replace("-", "−")


def leader(metrics: pa.Table) -> Iterator[Decision]:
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
        yield Decision("plain", "Model", say("{} has {}.", named(best["model"]), figures))
        return
    behind = listed((say("{} has {}", named(r["model"]), f"{r['value']:#.4g}") for r in others), 4)
    lead = say("{} has the best {}, {}.", named(best["model"]), title, f"{best['value']:#.4g}")
    caveat = "{}. To learn whether a gap is more than chance, name a --baseline."
    yield Decision("plain", "Models", lead, [say(caveat, behind)])


def _direction(row: Row) -> int:
    return METRICS[row["metric"]].better


def blend(tables: Tables) -> Iterator[Decision]:
    whole = {row["measure"]: row["value"] for row in of_all_rows(tables["diversity"])}
    details = []
    if whole.get("mean_accuracy") is not None:
        vote, mean = percent(whole["majority_vote_accuracy"]), percent(whole["mean_accuracy"])
        votes = "The majority vote is right on {} of rows, and the average model on {}."
        details.append(say(votes, vote, mean))
    if rows := tables["blend"].to_pylist():
        details.insert(0, say("{}", blend_advice(rows)))
        shares = [
            say("{} of {}", f"{r['weight']:.0%}", named(r["model"])) for r in rows if r["weight"]
        ]
        if is_blend_unclear(rows[0]):
            lead = say("No blend clearly beats {}.", named(rows[0]["model"]))
            yield Decision("care", "Blend", lead, details)
        elif len(shares) == 1:
            lead = say("One model is enough: {}.", named(rows[0]["model"]))
            yield Decision("plain", "Blend", lead, details)
        else:
            yield Decision("good", "Blend", say("Blend {}.", listed(shares)), details)
        return
    rows = [row for row in of_all_rows(tables["diversity_pairs"]) if row["basis"] == "prediction"]
    best = max(rows, key=lambda row: row["disagreement"] or 0, default=None)
    if best and best["disagreement"] is not None:
        a, b = named(best["model_a"]), named(best["model_b"])
        most, share = " most" if len(rows) > 1 else "", percent(best["disagreement"])
        lead = say("{} and {} disagree{}: on {} of rows.", a, b, most, share)
        yield Decision("plain", "Blend", lead, details)


def diagnosis(tables: Tables) -> Iterator[Decision]:
    [whole], slices = tables["diagnosis"].to_pylist(), tables["slices"].to_pylist()
    fault = {
        "reference": say("got worse"),
        "baseline": say("loses to {}", named(setting(tables, "baseline") or "")),
    }.get(whole["against"], say("is miscalibrated"))
    for row in slices[:_MOST_SLICES]:
        where = (
            "in all rows"
            if row["slice"] == "true"
            else say('where <bdi class="name">{}</bdi>', row["slice"])
        )
        lead = say("{} {} {}.", named(whole["model"]), fault, where)
        yield Decision("bad", "Slice", lead, [say("{}", row["why"])])
    details = [say("{}", whole["why"]), *and_more(len(slices) - _MOST_SLICES, "Slices")]
    if whole["against"] != "calibration":
        against = (
            "The baseline is {}."
            if whole["against"] == "baseline"
            else "The reference is the rows where {}."
        )
        details.insert(1, say(against, named(setting(tables, whole["against"]))))
    if slices:
        yield Decision("plain", "Overall", details[0], details[1:])
    else:
        lead = say("{} does not do clearly badly in any slice.", named(whole["model"]))
        yield Decision("care" if whole["mix_feature"] else "good", "Clear", lead, details)
