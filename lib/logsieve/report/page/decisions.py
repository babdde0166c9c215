"""The sentences that open the page, the most urgent first."""

from __future__ import annotations

from collections.abc import Iterator

from markupsafe import Markup

from logsieve.errors import counted, percent
from logsieve.report.page import feature_decisions as of_features
from logsieve.report.page import model_decisions as of_models
from logsieve.report.page.sentences import Decision, Row, and_more, linked, listed, named, say
from logsieve.report.text import Tables, exclusions
from logsieve.state.day import LEAST_DAYS

_MOST_ALERTS = _MOST_WARNINGS = 5


def decisions(tables: Tables, run: Row, features: list[Row]) -> list[Decision]:
    """Of one label's tables. `features` are those of all rows, by rank."""
    held = {name: table for name, table in tables.items() if len(table)}
    found: list[Decision] = []
    alerts = tables["alerts"].to_pylist() if "alerts" in tables else []
    if "alerts" in tables:
        found.append(_alerts(alerts, run, features))
    if "comparisons" in held:
        found += of_models.challengers(held["comparisons"])
    elif "metrics" in held:
        found += of_models.leader(held["metrics"])
    if "selection" in tables:
        found.append(of_features.selection(tables["selection"], features))
    elif features:
        found.append(of_features.keep(features, {alert["feature"] for alert in alerts}))
    found += of_features.doubts(features)
    if "feature_rates" in held:
        found += of_features.reversals(held["feature_rates"], features, run)
    if "selection" not in tables:
        found += of_features.drop(features)
    if "feature_pairs" in held:
        found += of_features.crosses(held["feature_pairs"], features)
    if "diversity_pairs" in held:
        found += of_models.blend(held["diversity_pairs"], tables["diversity"])
    return [*found, *_cautions(run)]


def _alerts(alerts: list[Row], run: Row, features: list[Row]) -> Decision:
    date = run["dates"][-1]
    if not alerts and run["history_days"] < LEAST_DAYS:
        lead = say("It is too early to say whether anything broke on {}.", date)
        needs = say("A day is held against its history once {} days are stored.", LEAST_DAYS)
        return Decision("plain", "Early", lead, [needs])
    if not alerts:
        held = say("Its figures are in line with the {} days before it.", run["history_days"])
        return Decision("good", "Quiet", say("No alert was raised on {}.", date), [held])
    by_name = {row["feature"]: row for row in features}

    def subject(alert: Row) -> Markup:
        if alert["feature"] in by_name:
            return linked(by_name[alert["feature"]])
        name = alert["feature"] or alert["model"]
        return named(name) if name else Markup("the day as a whole")

    subjects = listed(dict.fromkeys(map(subject, alerts)), 4)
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
