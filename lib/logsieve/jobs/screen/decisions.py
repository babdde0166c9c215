"""The decisions of a screen: which features to keep, to check and to drop."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from math import hypot

import pyarrow as pa
import pyarrow.compute as pc

from logsieve.errors import counted, percent
from logsieve.measures.value import IN_THE_MODEL
from logsieve.report.decision import (
    Decision,
    Row,
    Sentence,
    joined,
    linked,
    listed,
    named,
    names_of,
    say,
)
from logsieve.report.text import Tables, held_out, of_all_rows

_MOST_EXPLAINED = 3
_MOST_SEARCHED_FOR_REVERSALS = 100
# To test two buckets for a reversal, this share of each must lie in segments that hold both.
_COMPARED_SHARE = 0.8
_DOUBTS = {
    "needed": ("Needed", "matters as part of a cross", "matter as parts of a cross"),
    "suspect": ("Check", "may leak the label", "may leak the label"),
    "unstable": ("Unstable", "does not hold up", "do not hold up"),
}
_DROPPED = {
    "weak": "Real but tiny",
    "redundant": "Already said by a stronger feature",
    IN_THE_MODEL: "Already in the model",
    "sparse": "Almost always missing",
    "noise": "No better than chance",
    "constant": "Never varying",
}


def decide(tables: Tables, alerted: Collection[str] = ()) -> Iterator[Decision]:
    """`alerted` are the features on which a night raised an alert."""
    if features := of_all_rows(tables["features"]):
        yield _keep(tables, features, alerted)
        yield from doubts(tables)
        yield from _drop(features)
        yield from _crosses(tables["feature_pairs"], features)


def _keep(tables: Tables, features: list[Row], alerted: Collection[str]) -> Decision:
    kept = [row for row in features if row["verdict"] == "keep"]
    everything = counted(len(features), "feature")
    over_baseline = features[0]["gain_over_baseline"] is not None
    if not kept:
        merit = "adds clearly to the baseline" if over_baseline else "is clearly worth keeping"
        if any(row["verdict"] == "needed" for row in features):
            merit += " by itself"
        return Decision("care", "Keep", say("Of {}, none {}.", everything, merit))
    gain = "gain_over_baseline" if over_baseline else "gain"
    gains = listed(say("{} ({})", linked(row), percent(row[gain])) for row in kept)
    meaning = say(
        "Each figure is the share of {} error that this one feature removes, {}.",
        "the baseline model’s" if over_baseline else "the prediction",
        _where(kept[0]["gain_basis"], tables),
    )
    lead = say("Keep {} of {}: {}.", f"{len(kept):,}", everything, gains)
    shaken = listed(linked(row) for row in kept if row["feature"] in alerted)
    caveat = [say("First look into what changed in {}.", shaken)] if shaken else []
    doubted = [row for row in kept if row["caveat"]][:_MOST_EXPLAINED]
    caveat += [say("{}: {}", linked(row), row["caveat"]) for row in doubted]
    return Decision("good", "Keep", lead, [meaning, *caveat], names_of(kept))


def _where(basis: str, tables: Tables) -> str:
    if basis == "groups":
        return "within groups"
    return f"on {held_out(basis, tables)}"


def doubts(tables: Tables) -> Iterator[Decision]:
    """Yield the features that need a second look, whether or not they are kept."""
    features = of_all_rows(tables["features"])
    for verdict, (tag, of_one, of_several) in _DOUBTS.items():
        if not (rows := [row for row in features if row["verdict"] == verdict]):
            continue
        lead = say("{} {}.", listed(map(linked, rows), 5), of_several if rows[1:] else of_one)
        details = [
            say("{}: {}", linked(r), r["why"]) if rows[1:] else say("{}", r["why"]) for r in rows
        ]
        yield Decision(
            "bad" if verdict == "suspect" else "care",
            tag,
            lead,
            details,
            names_of(rows),
            "features",
        )
    if rates := tables.get("feature_rates"):
        yield from _reversals(rates, features, tables["runs"].to_pylist()[0])


def _drop(features: list[Row]) -> Iterator[Decision]:
    groups = {verdict: [r for r in features if r["verdict"] == verdict] for verdict in _DROPPED}
    if total := sum(map(len, groups.values())):
        over_baseline = features[0]["gain_over_baseline"] is not None
        causes = (
            say("{}: {}.", _DROPPED[verdict], listed(map(linked, rows), 4))
            for verdict, rows in groups.items()
            if rows
        )
        verb = "adds" if total == 1 else "add"
        to = " to the baseline" if over_baseline else ""
        lead = say("{} {} little or nothing{}.", counted(total, "feature"), verb, to)
        # The baseline may be built on these very features, and must not lose them.
        tag = "Skip" if over_baseline else "Drop"
        dropped = names_of(row for row in features if row["verdict"] in _DROPPED)
        yield Decision("plain", tag, lead, [joined(causes)], dropped)


def _crosses(pairs: pa.Table, features: list[Row]) -> Iterator[Decision]:
    suspects = {row["feature"] for row in features if row["verdict"] == "suspect"}
    found = pairs.filter(pc.greater(pairs["interaction_gain"], 0))
    ranked = found.sort_by([("interaction_gain", "descending")]).to_pylist()
    screened = {frozenset(row["feature"].split("*")) for row in features}
    ranked = [r for r in ranked if frozenset((r["feature_a"], r["feature_b"])) not in screened]
    if best := [row for row in ranked if not {row["feature_a"], row["feature_b"]} & suspects]:
        both, flags = [], []
        for row in best[:_MOST_EXPLAINED]:
            a, b = named(row["feature_a"]), named(row["feature_b"])
            both.append(say("{} with {} ({})", a, b, percent(row["interaction_gain"])))
            flags.append(say("--cross {},{}", row["feature_a"], row["feature_b"]))
        meaning = "Each figure is what the pair gains in the sample, beyond the two alone."
        detail = say("{} To measure it on all rows, add {}.", meaning, joined(flags))
        crosses = [f"{row['feature_a']}*{row['feature_b']}" for row in best]
        yield Decision("plain", "Try", say("Try crossing {}.", listed(both)), [detail], crosses)


def _reversals(rates: pa.Table, features: list[Row], run: Row) -> Iterator[Decision]:
    """Simpson's paradox: one bucket leads another over all rows, and trails in every segment."""
    if run["task"] == "multiclass" or rates["segment"].null_count == len(rates):
        return
    searched = [row for row in features if row["verdict"] != "constant"]
    found = []
    for feature in searched[:_MOST_SEARCHED_FOR_REVERSALS]:
        own = rates.filter(pc.equal(rates["feature"], feature["feature"]))
        if pair := _reversed_pair(own.filter(pc.equal(own["bucket_kind"], "value"))):
            found.append((feature, *pair))
    for feature, high, low, segments in found[:_MOST_EXPLAINED]:
        shown = percent if run["task"] == "binary" else "{:.4g}".format
        detail = say(
            "Over all rows {} is ahead of {} ({} against {}), yet it is behind in {} that hold "
            "both. So its lead comes from the mix of segments.",
            _bucket(high),
            _bucket(low),
            shown(high["label_mean"]),
            shown(low["label_mean"]),
            "the two segments" if segments == 2 else f"all {segments:,} segments",
        )
        lead = say("{} points the other way within segments.", linked(feature))
        yield Decision("care", "Check", lead, [detail], [feature["feature"]])


def _reversed_pair(rates: pa.Table) -> tuple[Row, Row, int] | None:
    """Test a feature's two heaviest levels, or its two end buckets. Return them if they reverse."""
    buckets = [row for row in of_all_rows(rates) if row["ci_low"] is not None]
    if len(buckets) < 2:
        return None
    pair = [buckets[0], buckets[-1]]
    if all(row["level"] is not None for row in buckets):
        pair = sorted(buckets, key=lambda row: -row["count"])[:2]
    low, high = sorted(pair, key=lambda row: row["label_mean"])
    reach = hypot(high["label_mean"] - high["ci_low"], low["ci_high"] - low["label_mean"])
    if high["label_mean"] - low["label_mean"] <= reach:
        return None
    sides = (rates.filter(pc.field("bucket_index") == b["bucket_index"]) for b in (high, low))
    highs, lows = ({row["segment"]: row for row in side.to_pylist()} for side in sides)
    both = (highs.keys() & lows.keys()) - {None}
    covered = min(sum(s[key]["count"] for key in both) / s[None]["count"] for s in (highs, lows))
    behind = all(highs[key]["label_mean"] < lows[key]["label_mean"] for key in both)
    is_reversed = behind and len(both) > 1 and covered >= _COMPARED_SHARE
    return (high, low, len(both)) if is_reversed else None


def _bucket(row: Row) -> Sentence:
    if row["level"] is not None:
        return say("the value {}", named(row["level"]))
    return say("its {} bucket", "highest" if row["bucket_index"] else "lowest")
