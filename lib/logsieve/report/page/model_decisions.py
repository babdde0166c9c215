"""Whether a challenger wins, and which models are worth blending."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator
from math import floor, log10

import pyarrow as pa
import pyarrow.compute as pc
from markupsafe import Markup

from logsieve.errors import counted, percent
from logsieve.measures.model_metrics import DIRECTIONS
from logsieve.report.page.sentences import Decision, Row, listed, named, say
from logsieve.report.text import headlines, metric_title, of_all_rows

_MOST_CHALLENGERS = 3
_DECIDING_METRICS = 2
# A blend that removes less of the loss is not worth serving two models.
_LEAST_BLEND_GAIN = 0.001
_OF_ONE_PAIR = "No other pair gains more, though another model may be better than both."
_NO_UNITS = (
    "The intervals take rows as independent. If users repeat they are too narrow: name the --unit."
)


def challengers(comparisons: pa.Table) -> Iterator[Decision]:
    by_model = defaultdict[str, list[Row]](list)
    for row in headlines(comparisons):
        if row["difference"] is not None:
            by_model[row["model"]].append(row)
    if not by_model:
        yield Decision("care", "Unclear", say("No metric is defined for both sides to compare."))
    ranked = sorted(by_model.values(), key=lambda r: -r[0]["difference"] * _direction(r[0]))
    for rows in ranked[:_MOST_CHALLENGERS]:
        yield _challenger(rows, comparisons, is_first=rows is ranked[0])
    if rest := ranked[_MOST_CHALLENGERS:]:
        verdicts = Counter(rows[0]["verdict"] for rows in rest)
        words = {"better": "better", "worse": "worse", "cannot tell": "too close to call"}
        counts = listed(f"{verdicts[key]:,} {word}" for key, word in words.items() if verdicts[key])
        more = counted(len(rest), "more challenger")
        yield Decision("plain", "Others", say("{}: {}.", more, counts))


def _challenger(rows: list[Row], comparisons: pa.Table, is_first: bool) -> Decision:
    """`rows` are its headline metrics, the most important first."""
    deciding, first = rows[:_DECIDING_METRICS], rows[0]
    model, baseline = named(first["model"]), named(first["baseline"])
    better, worse = _titles(deciding, "better"), _titles(deciding, "worse")
    details = [Markup(" ").join(map(_difference, deciding))]
    if not worse and (also := _titles(rows[_DECIDING_METRICS:], "worse")):
        details.append(say("It is worse on {}.", also))
    if not worse and (segments := _worse_segments(comparisons, deciding)):
        details.append(say("It is worse within {}.", listed(map(named, segments), 5)))
    if is_first and first["basis"] != "units":
        details.append(say(_NO_UNITS))
    if better and worse:
        lead = say("{} beats {} on {}, but loses on {}.", model, baseline, better, worse)
        return Decision("care", "Mixed", lead, details)
    if better:
        return Decision("good", "Wins", say("{} beats {} on {}.", model, baseline, better), details)
    if worse:
        lead = say("{} loses to {} on {}.", model, baseline, worse)
        return Decision("bad", "Loses", lead, details)
    lead = say("These rows cannot tell {} from {}.", model, baseline)
    return Decision("care", "Unclear", lead, details)


def _titles(rows: list[Row], verdict: str) -> Markup:
    return listed(metric_title(row) for row in rows if row["verdict"] == verdict)


def _difference(row: Row) -> Markup:
    interval = "no interval"
    if row["ci_low"] is not None:
        interval = f"95% interval {_signed(row, 'ci_low')} to {_signed(row, 'ci_high')}"
    title = metric_title(row)
    figures = f"{row['value']:#.4g} against {row['baseline_value']:#.4g}"
    change = f"{_signed(row, 'difference')}; {interval}"
    return say("{} is {} ({}).", title[0].upper() + title[1:], figures, change)


def _signed(row: Row, key: str) -> str:
    """To two digits of the interval's width, so that its ends differ."""
    width = (row["ci_high"] or 0) - (row["ci_low"] or 0) or abs(row["difference"]) or 1
    places = min(max(1 - floor(log10(width)), 0), 12)
    return f"{row[key]:+.{places}f}".replace("-", "−")


def _worse_segments(comparisons: pa.Table, deciding: list[Row]) -> list[str]:
    keys = ("model", "metric", "at", "threshold", "class")
    wanted = [[row[key] for key in keys] for row in deciding]
    own = pc.equal(comparisons["model"], deciding[0]["model"])
    worse = comparisons.filter(pc.and_(own, pc.equal(comparisons["verdict"], "worse"))).to_pylist()
    found = {row["segment"] for row in worse if [row[key] for key in keys] in wanted}
    return sorted(found - {None})


def leader(metrics: pa.Table) -> Iterator[Decision]:
    """With no baseline there are no intervals, so this only says who is ahead."""
    rows = [r for r in headlines(metrics) if r["value"] is not None and r["metric"] in DIRECTIONS]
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
    return DIRECTIONS[row["metric"]]


def blend(pairs: pa.Table, ensemble: pa.Table) -> Iterator[Decision]:
    rows = [row for row in of_all_rows(pairs) if row["basis"] == "prediction"]
    whole = {row["measure"]: row["value"] for row in of_all_rows(ensemble)}
    details = []
    if whole.get("mean_accuracy") is not None:
        vote, mean = percent(whole["majority_vote_accuracy"]), percent(whole["mean_accuracy"])
        votes = "The majority vote is right on {} of rows, and the average model on {}."
        details.append(say(votes, vote, mean))
    best = max(rows, key=lambda row: (row["blend_gain"] or 0, row["disagreement"] or 0))
    a, b = named(best["model_a"]), named(best["model_b"])
    if best["blend_gain"] is None:
        if best["disagreement"] is not None:
            most, share = " most" * (len(rows) > 1), percent(best["disagreement"])
            lead = say("{} and {} disagree{}: on {} of rows.", a, b, most, share)
            yield Decision("plain", "Blend", lead, details)
    elif best["blend_gain"] < _LEAST_BLEND_GAIN:
        lead = say("No blend of two models does much better than the better one alone.")
        yield Decision("plain", "Blend", lead, details)
    else:
        shares = [f"{share:.0%}" for share in (best["blend_weight"], 1 - best["blend_weight"])]
        lead = say(
            "Blending {} ({}) with {} ({}) removes {} of the better one’s error.",
            *(a, shares[0], b, shares[1], percent(best["blend_gain"])),
        )
        others = [say(_OF_ONE_PAIR)] * (len(rows) > 1)
        yield Decision("good", "Blend", lead, [Markup(" ").join(others + details)])
