"""What the terminal shows of a night: the window's features and models, and then the alerts."""

from collections.abc import Iterator, Mapping

import pyarrow as pa
from rich.console import Console, RenderableType
from rich.text import Text

from logsieve.errors import AlertsRaised, counted
from logsieve.jobs.evaluate.view import view as evaluation_view
from logsieve.jobs.nightly.main import Nights
from logsieve.jobs.nightly.options import NightlySettings
from logsieve.jobs.screen.view import view as screen_view
from logsieve.jobs.terminal import show_result
from logsieve.report.text import blend_advice, more, plain
from logsieve.state.day import LEAST_DAYS

_MOST_ALERTS = 8


def view(tables: Mapping[str, pa.Table], width: int, lines: int) -> Iterator[RenderableType]:
    [run], alerts = tables["runs"].to_pylist(), tables["alerts"].to_pylist()
    first, last = run["dates"][0], run["dates"][-1]
    yield Text(f"The window of {last}: {counted(len(run['dates']), 'day')} from {first}.\n")
    lines -= min(len(alerts), _MOST_ALERTS) + 4
    has_models = bool(tables.get("metrics"))
    yield from screen_view(tables, width, lines * 2 // 3 if has_models else lines)
    if has_models:
        yield Text()
        yield from evaluation_view(tables, width, lines // 3)
    if rows := tables["blend"].to_pylist() if "blend" in tables else []:
        shares = ", ".join(f"{row['weight']:.0%} {row['model']}" for row in rows if row["weight"])
        yield plain(("" if rows[0]["weight"] == 1 else f"Blend {shares}. ") + blend_advice(rows))
    yield Text()
    for alert in alerts[:_MOST_ALERTS]:
        yield Text.assemble((f"{alert['alert']} ", "bold red"), plain(alert["why"]))
    yield from more(len(alerts) - _MOST_ALERTS, "alerts")
    if run["history_days"] < LEAST_DAYS:
        yield Text(
            f"Figures are compared with earlier days once {LEAST_DAYS} days are stored.", "dim"
        )
    elif not alerts:
        yield Text(f"No alerts on {last}.", "green")


def show_nights(nights: Nights, settings: NightlySettings, console: Console) -> None:
    """Print the last date in full, after a line of alerts for each earlier date of a backfill."""
    for date, alerts in list(nights.alerts.items())[:-1]:
        raised = ", ".join(f"{name} ({count:,})" for name, count in alerts.items())
        console.print(plain(f"{date}: {f'alerts on {raised}' if raised else 'no alerts'}"))
    show_result(nights.last, settings, console)
    if nights.unsent:
        console.print(Text.assemble(("warning ", "yellow"), nights.unsent))
    if nights.failed_on:
        raise AlertsRaised(f"--fail-on names the alerts raised on {', '.join(nights.failed_on)}.")
