"""The decisions that open the page, from tables alone: here on alerts and on features."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator
from math import hypot

import pyarrow as pa
import pyarrow.compute as pc
from markupsafe import Markup

from logsieve.errors import counted, percent
from logsieve.measures.value import IN_THE_MODEL
from logsieve.report import ablation_decisions, model_decisions
from logsieve.report.phrases import Decision, Row, and_more, linked, listed, named, say
from logsieve.report.text import Tables, exclusions, held_out, of_all_rows
from logsieve.state.day import LEAST_DAYS

_MOST_ALERTS = _MOST_WARNINGS = 5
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


def decisions(tables: Tables, run: Row, features: list[Row]) -> list[Decision]:
    """Return one label's decisions, the most urgent first. `features` is in the order of rank."""
    filled = {name: table for name, table in tables.items() if len(table)}
    found: list[Decision] = []
    alerts = tables["alerts"].to_pylist() if "alerts" in tables else []
    if "alerts" in tables:
        found.append(_alerts(alerts, run))
    if "comparisons" in filled:
        found += model_decisions.challengers(tables)
    elif "metrics" in filled:
        found += model_decisions.leader(filled["metrics"])
    if "diagnosis" in filled:
        found += model_decisions.diagnosis(tables)
    if "ablation" in filled:
        found += ablation_decisions.ablation(tables)
    if "selection" in tables:
        found.append(_selection(tables["selection"], features))
    elif features:
        found.append(_keep(tables, features, {alert["feature"] for alert in alerts}))
    found += _doubts(features)
    if "feature_rates" in filled:
        found += _reversals(filled["feature_rates"], features, run)
    if "selection" not in tables:
        found += _drop(features)
    if "feature_pairs" in filled:
        found += _crosses(filled["feature_pairs"], features)
    if "diversity_pairs" in filled:
        found += model_decisions.blend(tables)
    return [*found, *_cautions(run)]


def _alerts(alerts: list[Row], run: Row) -> Decision:
    date = run["dates"][-1]
    if not alerts and run["history_days"] < LEAST_DAYS:
        lead = say("It is too early to say whether anything broke on {}.", date)
        needs = say("A day is held against its history once {} days are stored.", LEAST_DAYS)
        return Decision("plain", "Early", lead, [needs])
    if not alerts:
        usual = say("Its figures are in line with the {} days before it.", run["history_days"])
        return Decision("good", "Quiet", say("No alert was raised on {}.", date), [usual])
    first: dict[Markup, int] = {}
    for place, alert in enumerate(alerts):
        name = alert["feature"] or alert["model"]
        subject = named(name) if name else Markup("the day as a whole")
        first.setdefault(
            say("{} in {}", subject, named(alert["segment"])) if alert["segment"] else subject,
            place,
        )
    subjects = listed(
        (say('<a href="#nights" data-alert="{}">{}</a>', at, text) for text, at in first.items()), 4
    )
    lead = say("{} on {}, for {}.", counted(len(alerts), "alert"), date, subjects)
    details = [say("{}", alert["why"]) for alert in alerts[:_MOST_ALERTS]]
    return Decision("bad", "Alert", lead, details + and_more(len(alerts) - _MOST_ALERTS, "Nights"))


def _cautions(run: Row) -> Iterator[Decision]:
    details = [say("{}", warning) for warning in run["warnings"][:_MOST_WARNINGS]]
    details += and_more(len(run["warnings"]) - _MOST_WARNINGS, "The run")
    if run["rows_excluded"]:
        share = percent(run["rows_excluded"] / run["rows_read"])
        lead = say("{} of the rows were left out: {}.", share, exclusions(run))
        yield Decision("care", "Note", lead, details)
    elif details:
        lead = say("The run gave {}.", counted(len(run["warnings"]), "warning"))
        yield Decision("care", "Note", lead, details)


def _keep(tables: Tables, features: list[Row], alerted: set[str]) -> Decision:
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
    return Decision("good", "Keep", lead, [meaning, *caveat])


def _where(basis: str, tables: Tables) -> str:
    if basis == "groups":
        return "within groups"
    return (
        "on rows that it did not learn from" if basis == "rows" else f"on {held_out(basis, tables)}"
    )


def _doubts(features: list[Row]) -> Iterator[Decision]:
    for verdict, (tag, of_one, of_several) in _DOUBTS.items():
        if not (rows := [row for row in features if row["verdict"] == verdict]):
            continue
        details = [say("{}", rows[0]["why"])]
        if len(rows) > 1:
            details = [say("{}: {}", linked(row), row["why"]) for row in rows[:_MOST_EXPLAINED]]
            details += and_more(len(rows) - _MOST_EXPLAINED, "Features")
        lead = say("{} {}.", listed(map(linked, rows), 5), of_several if rows[1:] else of_one)
        yield Decision("bad" if verdict == "suspect" else "care", tag, lead, details)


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
        yield Decision("plain", tag, lead, [Markup(" ").join(causes)])


def _crosses(pairs: pa.Table, features: list[Row]) -> Iterator[Decision]:
    suspects = {row["feature"] for row in features if row["verdict"] == "suspect"}
    found = pairs.filter(pc.greater(pairs["interaction_gain"], 0))
    ranked = found.sort_by([("interaction_gain", "descending")]).to_pylist()
    screened = {frozenset(row["feature"].split("*")) for row in features}
    ranked = [r for r in ranked if frozenset((r["feature_a"], r["feature_b"])) not in screened]
    if best := [row for row in ranked if not {row["feature_a"], row["feature_b"]} & suspects]:
        both = []
        for row in best[:_MOST_EXPLAINED]:
            a, b = named(row["feature_a"]), named(row["feature_b"])
            both.append(say("{} with {} ({})", a, b, percent(row["interaction_gain"])))
        meaning = say("Each figure is what the pair gains in the sample, beyond the two alone.")
        yield Decision("plain", "Try", say("Try crossing {}.", listed(both)), [meaning])


def _selection(table: pa.Table, features: list[Row]) -> Decision:
    by_name = {row["feature"]: row for row in features}
    chosen, steps, last = defaultdict[str, list[Markup]](list), Counter[str](), dict[str, Row]()
    for row in sorted(of_all_rows(table), key=lambda row: row["step"]):
        name, names = row["feature"], chosen[row["method"]]
        steps[row["method"]] += 1
        if row["helps"]:
            names.append(linked(by_name[name]) if name in by_name else named(name))
            last[row["method"]] = row
    if not last:
        return Decision("care", "Select", say("No choice of features clearly helps."))
    outcomes = {method: _outcome(row, steps[method]) for method, row in last.items()}
    first, *others = chosen.values()
    if not others:
        lead = say("Use {}: {}.", counted(len(first), "feature"), listed(first, 12))
        return Decision("good", "Select", lead, list(outcomes.values()))
    paths = [
        say("{} chooses {}. {}", named(method), listed(names, 12), outcomes[method])
        if names
        else say("{} finds none that clearly helps.", named(method))
        for method, names in chosen.items()
    ]
    if agreed := [name for name in first if all(name in other for other in others)]:
        methods = f"All {len(chosen)}" if others[1:] else "Both"
        lead = say("{} methods choose {}.", methods, listed(agreed, 12))
        return Decision("good", "Select", lead, paths)
    return Decision("care", "Select", say("No feature is chosen by every method."), paths)


def _outcome(last: Row, steps: int) -> Markup:
    """Describe a method's result. `last` is the last of its `steps` that helps."""
    subject = "Together they remove" if last["step"] > 1 else "It removes"
    rest = steps - last["step"]
    after = f"; {counted(rest, 'more feature')} brought no clear gain"
    after = after if rest else ", and the last step still helps"
    return say("{} {} of the error on held-out rows{}.", subject, percent(last["gain"]), after)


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
        yield Decision("care", "Check", lead, [detail])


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


def _bucket(row: Row) -> Markup:
    if row["level"] is not None:
        return say("the value {}", named(row["level"]))
    return say("its {} bucket", "highest" if row["bucket_index"] else "lowest")
