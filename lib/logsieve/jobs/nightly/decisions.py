"""The decisions of a night: what broke, and then those on the window's models and features."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from logsieve.errors import counted
from logsieve.jobs.diversity import decisions as diversity
from logsieve.jobs.evaluate import decisions as evaluate
from logsieve.jobs.screen import decisions as screen
from logsieve.report.decision import Decision, Row, Span, listed, named, say
from logsieve.report.text import Tables, run_of
from logsieve.state.day import LEAST_DAYS


def decide(tables: Tables) -> Iterator[Decision]:
    run, alerts = run_of(tables), tables["alerts"].to_pylist()
    date, earlier = run["dates"][-1], run["history_days"]
    # After a backfill the table holds every date's alerts.
    before = [alert["date"] for alert in alerts if alert.get("date", date) != date]
    alerts = [alert for alert in alerts if alert.get("date", date) == date]
    if alerts:
        yield replace(alerted(alerts, date), failed_on=run["failed_on"])
    elif earlier < LEAST_DAYS:
        lead = say("It is too early to say whether anything broke on {}.", date)
        needs = say(f"A day is compared with earlier days once {LEAST_DAYS} days are stored.")
        yield Decision("plain", "Early", lead, [needs])
    else:
        usual = say("Its figures are in line with the {} before it.", counted(earlier, "day"))
        yield Decision("good", "Quiet", say("No alert was raised on {}.", date), [usual])
    if before:
        lead = say("{} raised {}.", listed(dict.fromkeys(before), 4), counted(len(before), "alert"))
        yield Decision("care", "Earlier", lead)
    if tables.get("metrics"):
        yield from evaluate.decide(tables)
    yield from screen.decide(tables, {alert["feature"] for alert in alerts})
    if tables.get("diversity_pairs"):
        yield from diversity.decide(tables)


def alerted(alerts: Sequence[Row], date: str) -> Decision:
    """Sum up one label's rows of the table `alerts` for one date."""
    first: dict[tuple[str | None, str | None], int] = {}
    for at, alert in enumerate(alerts):
        first.setdefault((alert["feature"] or alert["model"], alert["segment"]), at)
    places = []
    for (name, segment), at in first.items():
        text = named(name).text if name else "the day as a whole"
        text += f" in {named(segment).text}" if segment else ""
        places.append(Span(text, is_name=bool(name), link=("alert", at)))
    lead = say("{} on {}, for {}.", counted(len(alerts), "alert"), date, listed(places, 4))
    details = [say("{}: {}", alert["alert"], alert["why"]) for alert in alerts]
    subjects = list(dict.fromkeys(name for name, _ in first if name))
    return Decision("bad", "Alert", lead, details, subjects, "alerts")
